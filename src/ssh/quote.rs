//! Turns text and bytes into `sh` source.

/// One `sh` word that stands for `text`. No word can hold a NUL, so `Shell::run` refuses a script with one.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// One builtin command, on one line, that writes exactly `bytes` to standard output.
pub fn print_bytes(bytes: &[u8]) -> String {
    let mut command = String::from("printf '");
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'\n' => command.push_str(r"\n"),
            b'\\' => command.push_str(r"\\"),
            b'%' => command.push_str("%%"),
            // A leading dash would be read as an option.
            b'-' if index == 0 => command.push_str(r"\055"),
            b' '..=b'~' if byte != b'\'' => command.push(char::from(byte)),
            _ => {
                command.push('\\');
                command.extend([byte >> 6, (byte >> 3) & 7, byte & 7].map(|digit| char::from(b'0' + digit)));
            }
        }
    }
    command.push('\'');
    command
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// `/bin/sh` is dash on some hosts and bash on others.
    fn assert_prints(script: &str, expected: &[u8]) {
        for shell in ["/bin/sh", "/bin/bash"] {
            let output = std::process::Command::new(shell).args(["-c", script]).env("PATH", "").output().unwrap();
            assert_eq!(output.stdout, expected, "{shell}: {script}");
        }
    }

    #[test]
    fn awkward_bytes_are_printed_exactly() {
        let every_byte: Vec<u8> = (0..=255).collect();
        for bytes in [b"".as_slice(), b"-v", b"--", b"\x001", b"%s\\c\\0", b"\n\n", &every_byte] {
            assert_prints(&print_bytes(bytes), bytes);
        }
    }

    proptest! {
        #![proptest_config(crate::ssh::seeded(100))]

        #[test]
        fn any_text_is_one_word(text in r#"([ '"\\$`(){}*?~#;&|!%=\n\r\t-]|[^\x00]){0,40}"#) {
            assert_prints(&format!("set -- {}; printf %s \"$#:$1\"", quote(&text)), format!("1:{text}").as_bytes());
        }

        #[test]
        fn any_bytes_are_printed_exactly(
            bytes in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(b"\\%'07\0c-".as_slice())], 0..200)
        ) {
            assert_prints(&print_bytes(&bytes), &bytes);
        }
    }
}

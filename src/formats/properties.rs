//! `java.util.Properties` files, as Kafka loads them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lines::{self, Joined};
use crate::model::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub key: String,
    /// Unescaped, and trimmed as Kafka does.
    pub value: String,
    pub line: usize,
}

struct Placed {
    entry: Entry,
    value_at: Range<usize>,
    has_separator: bool,
}

/// Every entry in file order, duplicates too. As in Java, a byte order mark is part of the first key.
pub fn entries(bytes: &[u8]) -> Result<Vec<Entry>> {
    Ok(scan(bytes)?.0.into_iter().map(|placed| placed.entry).collect())
}

pub fn parse(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    Ok(entries(bytes)?.into_iter().map(|entry| (entry.key, entry.value)).collect())
}

/// Edits the winning line in place, or appends one.
pub fn set(bytes: &[u8], key: &str, value: &str) -> Result<Vec<u8>> {
    let (placed, ends_continued) = scan(bytes)?;
    let value = java_trim(value);
    let escaped = escape(value, |index, c| index == 0 && matches!(c, '=' | ':'));
    Ok(match placed.into_iter().rfind(|placed| placed.entry.key == key) {
        Some(old) if old.entry.value == value => bytes.to_vec(),
        Some(old) => {
            let separator = if old.has_separator { "" } else { "=" };
            lines::replace(bytes, old.value_at, format!("{separator}{escaped}").as_bytes())
        }
        None => {
            let line = format!("{}={escaped}", escape(key, |_, c| " =:#!".contains(c)));
            // An empty line ends a continuation that would swallow the new one.
            let new_lines: &[&str] = if ends_continued { &["", &line] } else { &[&line] };
            lines::insert(bytes, bytes.len(), new_lines)
        }
    })
}

/// The entries, and whether the file ends in the middle of a continued line.
fn scan(bytes: &[u8]) -> Result<(Vec<Placed>, bool)> {
    let mut placed = Vec::new();
    let mut joined = Joined::default();
    let mut first_line = 0;
    for line in lines::lines(bytes) {
        let indent = skip_blanks(line.text, 0);
        let text = &line.text[indent..];
        if joined.text.is_empty() {
            if matches!(text.first(), None | Some(b'#' | b'!')) {
                continue;
            }
            first_line = line.number;
        }
        joined.push(line.start + indent, &text[..text.len() - usize::from(line.continues())]);
        if !line.continues() {
            placed.push(split(&std::mem::take(&mut joined), first_line)?);
        }
    }
    let ends_continued = !joined.text.is_empty();
    if ends_continued {
        placed.push(split(&joined, first_line)?);
    }
    Ok((placed, ends_continued))
}

fn split(joined: &Joined, line: usize) -> Result<Placed> {
    let text = &joined.text;
    let mut escaped = false;
    let ends_key = |&byte: &u8| {
        let ends = !escaped && (is_blank(byte) || matches!(byte, b'=' | b':'));
        escaped = !escaped && byte == b'\\';
        ends
    };
    let key_end = text.iter().position(ends_key).unwrap_or(text.len());
    let mut start = skip_blanks(text, key_end);
    if matches!(text.get(start), Some(b'=' | b':')) {
        start = skip_blanks(text, start + 1);
    }
    let mut end = text.len() - text[start..].iter().rev().take_while(|&&byte| is_blank(byte)).count();
    if end < text.len() && lines::ends_in_escape(&text[start..end]) {
        end += 1;
    }
    let decode = |text| {
        unescape(text).ok_or_else(|| {
            Error::input(format!("line {line} has a \\u without four hex digits, so Java cannot load the file"))
                .hint("write a literal backslash as \\\\")
        })
    };
    let entry = Entry { key: decode(&text[..key_end])?, value: java_trim(&decode(&text[start..])?).to_owned(), line };
    Ok(Placed { entry, value_at: joined.source(start..end), has_separator: start > key_end })
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\x0c')
}

fn skip_blanks(text: &[u8], from: usize) -> usize {
    from + text[from..].iter().take_while(|&&byte| is_blank(byte)).count()
}

fn java_trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}

fn unescape(text: &[u8]) -> Option<String> {
    if text.is_ascii() && !text.contains(&b'\\') {
        return Some(lines::text(text));
    }
    let mut units = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        units.push(match byte {
            b'\\' => match bytes.next()? {
                b't' => 0x09,
                b'n' => 0x0a,
                b'f' => 0x0c,
                b'r' => 0x0d,
                b'u' => {
                    (0..4).try_fold(0, |unit, _| Some(unit << 4 | char::from(bytes.next()?).to_digit(16)? as u16))?
                }
                other => other.into(),
            },
            latin1 => latin1.into(),
        });
    }
    Some(String::from_utf16_lossy(&units))
}

/// Writes ASCII only, which reads the same in any encoding.
fn escape(text: &str, is_special: impl Fn(usize, char) -> bool) -> String {
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        match c {
            '\t' | '\n' | '\r' | '\\' => escaped.extend(c.escape_default()),
            c if is_special(index, c) => escaped.extend(['\\', c]),
            ' '..='~' => escaped.push(c),
            c => escaped.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}"))),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;
    use proptest::strategy::ValueTree;
    use proptest::test_runner::TestRunner;

    use super::super::{jumble, seeded};
    use super::*;

    const PIECES: &[&str] = &[
        "a",
        "a",
        "b",
        "a=",
        "b : ",
        "=",
        ":",
        " ",
        "\t",
        "\x0c",
        "\n",
        "\n",
        "\r\n",
        "\r",
        "\\",
        "\\\n",
        "\\\r\n",
        "#",
        "!",
        "é",
        "\\u00e9",
        "\\uD83D\\uDE00",
        "\\t",
        "\\ ",
        "\u{feff}",
        "\\u12",
    ];
    const KEYS: &str = "a|b|[a =:#é\\\\]{1,3}";
    const VALUES: &str = "[a-c =:#!é😀\\\\\n\r\t]{0,6}";

    #[test]
    fn edits_keep_every_other_byte() {
        for (before, after) in [
            ("k = 1  \r\nz=2\r\n", "k = v  \r\nz=2\r\n"),
            ("k=1\n  k:2\n#k=3\n", "k=1\n  k:v\n#k=3\n"),
            ("k 1,\\\n   2\nz=2", "k v\nz=2"),
            ("k\n", "k=v\n"),
            ("k=\\u0076 \n", "k=\\u0076 \n"),
            ("", "k=v\n"),
            ("z=1\r\n# end", "z=1\r\n# end\r\nk=v\r\n"),
            ("z=1\\", "z=1\\\n\nk=v\n"),
            ("\u{feff}k=v\n", "\u{feff}k=v\nk=v\n"),
        ] {
            assert_eq!(lines::text(&set(before.as_bytes(), "k", "v").unwrap()), after);
        }
    }

    #[test]
    fn entries_have_their_first_line_and_latin1_text() {
        let found = entries(b"# c\\\na=1,\\\n  2\n\na=\xe9 # x\n").unwrap();
        let found: Vec<_> = found.iter().map(|entry| (entry.value.as_str(), entry.line)).collect();
        assert_eq!(found, [("1,2", 2), ("é # x", 5)]);
    }

    #[test]
    fn a_malformed_escape_names_its_line_and_not_its_value() {
        let error = parse(b"a=1\npassword=C:\\users\n").unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("users"), "{error}");
    }

    #[test]
    fn agrees_with_java() {
        const ORACLE: &str = r#"
            import java.nio.file.*;
            import java.util.*;
            class Oracle {
                static String hex(String text) throws Exception {
                    return HexFormat.of().formatHex(text.replaceAll("\\p{Cs}", "\uFFFD").getBytes("UTF-8"));
                }
                public static void main(String[] args) throws Exception {
                    for (String file : Files.readAllLines(Path.of(args[0]))) {
                        Properties loaded = new Properties();
                        TreeSet<String> pairs = new TreeSet<>();
                        try {
                            loaded.load(new java.io.ByteArrayInputStream(HexFormat.of().parseHex(file)));
                            for (String key : loaded.stringPropertyNames())
                                if (!key.isEmpty()) pairs.add(hex(key) + "=" + hex(loaded.getProperty(key).trim()));
                        } catch (IllegalArgumentException malformed) {
                            pairs.add("malformed");
                        }
                        System.out.println(String.join(" ", pairs));
                    }
                }
            }"#;
        let mut runner = TestRunner::new(seeded());
        let cases = (jumble(PIECES), KEYS, VALUES);
        let mut files = Vec::new();
        for _ in 0..1000 {
            let (file, key, value) = cases.new_tree(&mut runner).unwrap().current();
            files.extend(set(&file, &key, &value));
            files.push(file);
        }
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("Oracle.java"), ORACLE).unwrap();
        let listing: String = files.iter().map(|file| hex::encode(file) + "\n").collect();
        std::fs::write(folder.path().join("files"), listing).unwrap();
        let java = Command::new("java").args(["Oracle.java", "files"]).current_dir(&folder).output();
        let java = java.expect("this test needs a JDK, version 17 or later");
        let answers = lines::text(&java.stdout);
        assert_eq!(answers.lines().count(), files.len(), "{}", lines::text(&java.stderr));
        for (file, answer) in files.iter().zip(answers.lines()) {
            let mut pairs: Vec<String> = parse(file).map_or(vec!["malformed".into()], |parsed| {
                let named = parsed.iter().filter(|(key, _)| !key.is_empty());
                named.map(|(key, value)| format!("{}={}", hex::encode(key), hex::encode(value))).collect()
            });
            pairs.sort();
            assert_eq!(pairs.join(" "), answer, "{:?}", lines::text(file));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_changes_one_key_once(file in jumble(PIECES), key in KEYS, value in VALUES) {
            prop_assume!(parse(&file).is_ok());
            let mut expected = parse(&file).unwrap();
            for (key, value) in &expected {
                prop_assert_eq!(&set(&file, key, value).unwrap(), &file);
            }
            let edited = set(&file, &key, &value).unwrap();
            expected.insert(key.clone(), java_trim(&value).to_owned());
            prop_assert_eq!(parse(&edited).unwrap(), expected);
            prop_assert_eq!(set(&edited, &key, &value).unwrap(), edited);
        }
    }
}

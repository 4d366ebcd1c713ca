//! The files that systemd's `EnvironmentFile=` names. They look like shell, but expand nothing and know no `export`.

use std::ops::Range;

use super::lines::{self, is_break};
use super::shell::{ESCAPED_IN_QUOTES, Quoting};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    pub line: usize,
}

/// The assignments that systemd accepts, in file order. The last one of a name wins.
pub fn assignments(bytes: &[u8]) -> Vec<Assignment> {
    scan(bytes).into_iter().map(|(assignment, _)| assignment).collect()
}

/// Edits the winning assignment in place, or adds one.
pub fn set(bytes: &[u8], name: &str, value: &str) -> Vec<u8> {
    let winner = |bytes: &[u8]| scan(bytes).into_iter().rfind(|(assignment, _)| assignment.name == name);
    match winner(bytes) {
        Some((old, _)) if old.value == value => bytes.to_vec(),
        Some((_, place)) => {
            let text = quote(value, bytes.get(place.start).copied());
            lines::replace(bytes, place, text.as_bytes())
        }
        None => {
            let line = format!("{name}={}", quote(value, None));
            let appended = lines::insert(bytes, bytes.len(), &[&line]);
            // An open quote or a backslash at the end of the file swallows whatever follows it.
            if winner(&appended).is_some() { appended } else { lines::insert(bytes, 0, &[&line]) }
        }
    }
}

pub(super) fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Quotes so that a shell that sources the file reads the same value, in the old value's style where it can.
fn quote(value: &str, old_first_byte: Option<u8>) -> String {
    match old_first_byte {
        Some(b'\'') if !value.contains('\'') => format!("'{value}'"),
        Some(b'"') => format!("\"{}\"", Quoting::Double.spell(value)),
        _ => Quoting::Bare.spell(value),
    }
}

struct Reader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    fn next_if(&mut self, accept: impl Fn(u8) -> bool) -> Option<u8> {
        let byte = self.bytes.get(self.at).copied().filter(|&byte| accept(byte))?;
        self.at += 1;
        Some(byte)
    }

    fn next(&mut self) -> Option<u8> {
        self.next_if(|_| true)
    }

    fn skip(&mut self, accept: impl Fn(u8) -> bool) {
        while self.next_if(&accept).is_some() {}
    }

    /// Reads quoted parts, then plain text to the end of the line, in which quotes mean nothing.
    fn value(&mut self) -> (Vec<u8>, Range<usize>) {
        let mut value = Vec::new();
        self.skip(is_blank);
        let mut place = self.at..self.at;
        while let Some(quote) = self.next_if(|byte| matches!(byte, b'"' | b'\'')) {
            while let Some(byte) = self.next().filter(|&byte| byte != quote) {
                match (quote, byte) {
                    (b'"', b'\\') => match self.next() {
                        None | Some(b'\n') => {}
                        Some(escaped) if ESCAPED_IN_QUOTES.contains(char::from(escaped)) => value.push(escaped),
                        Some(other) => value.extend([byte, other]),
                    },
                    _ => value.push(byte),
                }
            }
            place.end = self.at;
            self.skip(is_blank);
        }
        let mut length = value.len();
        while let Some(byte) = self.next_if(|byte| !is_break(byte)) {
            value.extend(if byte == b'\\' { self.next().filter(|&byte| !is_break(byte)) } else { Some(byte) });
            if !is_blank(byte) {
                (length, place.end) = (value.len(), self.at);
            }
        }
        value.truncate(length);
        (value, place)
    }
}

fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn scan(bytes: &[u8]) -> Vec<(Assignment, Range<usize>)> {
    let mut found = Vec::new();
    let mut reader = Reader { bytes, at: 0 };
    let line_starts: Vec<usize> = lines::lines(bytes).map(|line| line.start).collect();
    loop {
        reader.skip(|byte| is_blank(byte) || is_break(byte));
        let start = reader.at;
        match reader.next() {
            None => return found,
            Some(b'#' | b';') => {
                // Before systemd 254 a backslash continues a comment. Assuming so errs towards writing a line too many.
                while let Some(byte) = reader.next_if(|byte| !is_break(byte)) {
                    reader.next_if(|_| byte == b'\\');
                }
            }
            Some(_) => {
                reader.skip(|byte| byte != b'=' && !is_break(byte));
                let name = lines::text(bytes[start..reader.at].trim_ascii_end());
                if reader.next() == Some(b'=') {
                    let (value, place) = reader.value();
                    let line = line_starts.partition_point(|&line_start| line_start <= start);
                    if is_variable_name(&name) {
                        found.push((Assignment { name, value: lines::text(&value), line }, place));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::super::{jumble, seeded};
    use super::*;

    fn variables(file: &[u8]) -> BTreeMap<String, String> {
        assignments(file).into_iter().map(|found| (found.name, found.value)).collect()
    }

    #[test]
    fn values_are_not_shell() {
        for (file, value) in [
            (" A = -Xms1g -Xmx1g # $B \r\n", Some("-Xms1g -Xmx1g # $B")),
            ("A=\"a\\\"\\n\\\n\nb\" 'c\\' d\"e\"", Some("a\"\\n\nbc\\d\"e\"")),
            ("A=a \\\n b\\ ", Some("a  b ")),
            ("A=1\nA=", Some("")),
            ("export A=1\n;A=2\n# \\\nA=3\nA\n", None),
        ] {
            assert_eq!(variables(file.as_bytes()).get("A").map(String::as_str), value, "{file}");
        }
        assert_eq!(assignments(b"A='\n'\r\n\r\nB=1")[1].line, 4);
    }

    #[test]
    fn edits_keep_every_other_byte() {
        for (before, after) in [
            ("A=1\r\nA = 'x' \r\nB=2", "A=1\r\nA = 'a $b' \r\nB=2"),
            ("A=a $b\n", "A=a $b\n"),
            ("# end", "# end\nA=\"a \\$b\"\n"),
            ("B=\"open\n", "A=\"a \\$b\"\nB=\"open\n"),
        ] {
            assert_eq!(lines::text(&set(before.as_bytes(), "A", "a $b")), after);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_changes_one_variable_once(
            file in jumble(&["A=", "\nA=", "\nB=", "x", " ", "\"", "'", "\\", "#", "\n", "\r\n", "é"]),
            value in "[a \"'\\\\$`#\n\ré]{0,6}",
        ) {
            let edited = set(&file, "A", &value);
            let mut expected = variables(&file);
            expected.insert("A".into(), value.clone());
            prop_assert_eq!(variables(&edited), expected);
            prop_assert_eq!(set(&edited, "A", &value), edited);
        }
    }
}

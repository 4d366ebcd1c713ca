//! systemd unit files and drop-ins.

mod values;

use std::ops::Range;

pub use values::{environment, parse_limit, parse_timespan, quote, words};

use super::lines::{self, Joined};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directive {
    pub section: String,
    pub key: String,
    pub value: String,
    pub line: usize,
}

/// A line with its continuations.
#[derive(Default)]
struct Statement {
    joined: Joined,
    line: usize,
    /// Where the following line starts.
    next: usize,
    /// Whether the file ends while it is still being continued.
    unfinished: bool,
}

/// A section's header, which has no `assignment`, or one of its directives.
struct Item {
    section: std::rc::Rc<str>,
    statement: Statement,
    /// The key, and the value's place in the joined text.
    assignment: Option<(String, Range<usize>)>,
}

/// The directives in file order. Like systemd, it skips what stands before the first section.
pub fn directives(bytes: &[u8]) -> Vec<Directive> {
    let directive = |Item { section, statement, assignment }| {
        let (key, place) = assignment?;
        let value = lines::text(&statement.joined.text[place]);
        Some(Directive { section: section.to_string(), key, value, line: statement.line })
    };
    scan(bytes).into_iter().filter_map(directive).collect()
}

/// Edits the last such directive, or adds one to the section. `value` is in systemd's syntax.
pub fn set(bytes: &[u8], section: &str, key: &str, value: &str) -> Vec<u8> {
    let value = lines::on_one_line(value);
    // A blank keeps a final backslash from continuing the line.
    let written = if lines::ends_in_escape(value.as_bytes()) { format!("{value} ") } else { value.clone() };
    let items = scan(bytes);
    match last_first(&items, section, key).next() {
        Some((joined, place)) if joined.text[place.clone()] == *value.as_bytes() => bytes.to_vec(),
        Some((joined, place)) => lines::replace(bytes, joined.source(place), written.as_bytes()),
        None => add(bytes, &items, section, &format!("{key}={written}")),
    }
}

/// Edits the variable's winning assignment in `[Service]`, or adds one. `value` is literal text.
pub fn set_environment(bytes: &[u8], name: &str, value: &str) -> Vec<u8> {
    let word = values::quote(&format!("{name}={value}"));
    let items = scan(bytes);
    // An empty `Environment=` clears all that came before it.
    for (joined, place) in last_first(&items, "Service", "Environment").take_while(|(_, place)| !place.is_empty()) {
        let mut variables = values::variables(&joined.text[place.clone()]).into_iter();
        match variables.rfind(|variable| variable.name == name) {
            Some(old) if old.value == value => return bytes.to_vec(),
            Some(old) => {
                let source = joined.source(place.start + old.place.start..place.start + old.place.end);
                return lines::replace(bytes, source, word.as_bytes());
            }
            None => {}
        }
    }
    add(bytes, &items, "Service", &format!("Environment={word}"))
}

fn last_first<'a>(items: &'a [Item], section: &str, key: &str) -> impl Iterator<Item = (&'a Joined, Range<usize>)> {
    items.iter().rev().filter_map(move |item| {
        let (found, place) = item.assignment.as_ref()?;
        (*item.section == *section && found == key).then(|| (&item.statement.joined, place.clone()))
    })
}

fn add(bytes: &[u8], items: &[Item], section: &str, directive: &str) -> Vec<u8> {
    // The empty lines also end a continuation that would swallow the new text.
    match items.iter().rfind(|item| *item.section == *section).map(|item| &item.statement) {
        Some(last) if last.unfinished => lines::insert(bytes, last.next, &["", directive]),
        Some(last) => lines::insert(bytes, last.next, &[directive]),
        None if bytes.is_empty() => lines::insert(bytes, 0, &[&format!("[{section}]"), directive]),
        None => lines::insert(bytes, bytes.len(), &["", &format!("[{section}]"), directive]),
    }
}

fn scan(bytes: &[u8]) -> Vec<Item> {
    let mut section = None;
    let item = |statement: Statement| {
        let text = &statement.joined.text;
        let assignment = if let [b'[', header @ ..] = text.trim_ascii() {
            section = header.strip_suffix(b"]").map(|name| lines::text(name).into());
            None
        } else {
            let equals = text.iter().position(|&byte| byte == b'=')?;
            let value = lines::trim(text, equals + 1..text.len());
            // The blanks after an `=` may stand for backslashes, so a missing value belongs before them.
            let value = if value.is_empty() { equals + 1..equals + 1 } else { value };
            Some((lines::text(text[..equals].trim_ascii()), value))
        };
        Some(Item { section: section.clone()?, statement, assignment })
    };
    statements(bytes).into_iter().filter_map(item).collect()
}

fn statements(bytes: &[u8]) -> Vec<Statement> {
    let mut statements: Vec<Statement> = Vec::new();
    for line in lines::lines(bytes) {
        let text = line.text.strip_prefix("\u{feff}".as_bytes()).filter(|_| line.number == 1).unwrap_or(line.text);
        // A comment may stand in the middle of a continued line.
        if matches!(text.trim_ascii_start().first(), Some(b'#' | b';')) {
            continue;
        }
        let continued = statements.pop_if(|last| last.unfinished);
        let mut statement = continued.unwrap_or_else(|| Statement { line: line.number, ..Statement::default() });
        (statement.next, statement.unfinished) = (line.next, line.continues());
        statement.joined.push(line.end() - text.len(), &text[..text.len() - usize::from(statement.unfinished)]);
        if statement.unfinished {
            statement.joined.push(line.end() - 1, b" ");
        }
        statements.push(statement);
    }
    statements
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::super::{jumble, seeded};
    use super::*;

    const PIECES: &[&str] = &[
        "\n[Service]\n",
        "\n[Unit]\r\n",
        "\nEnvironment=",
        "\nEnvironment=",
        "\nK = ",
        " A=1",
        " B=2",
        " \"A=x y\"",
        "\"",
        "'",
        " ",
        "\\",
        "\\\n",
        "#",
        "\n",
        "%",
        "é",
    ];

    fn last_values(file: &[u8]) -> BTreeMap<(String, String), String> {
        directives(file).into_iter().map(|found| ((found.section, found.key), found.value)).collect()
    }

    fn variables(file: &[u8]) -> BTreeMap<String, String> {
        let mut variables = BTreeMap::new();
        for found in directives(file).iter().filter(|found| found.section == "Service" && found.key == "Environment") {
            if found.value.is_empty() {
                variables.clear();
            }
            variables.extend(environment(&found.value));
        }
        variables
    }

    #[test]
    fn continuations_comments_and_a_byte_order_mark() {
        let found = directives("\u{feff}[Service]\r\n A = a\\\r\n# no\\\r\n b # c\r\n;B=1\r\nC=\\\\\r\nD=".as_bytes());
        let found: Vec<_> = found.iter().map(|found| (&*found.key, &*found.value, found.line)).collect();
        assert_eq!(found, [("A", "a  b # c", 2), ("C", "\\\\", 6), ("D", "", 7)]);
        assert_eq!(directives(b"A=1\n[Service]\n"), []);
    }

    #[test]
    fn edits_keep_every_other_byte() {
        for (before, after) in [
            ("", "[Service]\nK=v\n"),
            ("[Unit]\r\nK=1", "[Unit]\r\nK=1\r\n\r\n[Service]\r\nK=v\r\n"),
            ("[Service]\nK=1\nK = 2 \\\n 3\n", "[Service]\nK=1\nK = v\n"),
            ("[Service]\nA=1\n\n# boot\n[Install]\n", "[Service]\nA=1\nK=v\n\n# boot\n[Install]\n"),
            ("[Service]\nA=1\\", "[Service]\nA=1\\\n\nK=v\n"),
        ] {
            assert_eq!(lines::text(&set(before.as_bytes(), "Service", "K", "v")), after);
        }
    }

    #[test]
    fn other_variables_on_the_line_survive() {
        for (before, after) in [
            ("Environment=B=%i \\\n A='x y' C=3\n", "Environment=B=%i \\\n \"A=a %%p\" C=3\n"),
            ("Environment=A=\"a %%p\"\n", "Environment=A=\"a %%p\"\n"),
            ("Environment=A=1\nEnvironment=\n", "Environment=A=1\nEnvironment=\nEnvironment=\"A=a %%p\"\n"),
        ] {
            let edited = set_environment(format!("[Service]\n{before}").as_bytes(), "A", "a %p");
            assert_eq!(lines::text(&edited), format!("[Service]\n{after}"));
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_changes_one_directive_once(file in jumble(PIECES), value in "[a-c \\\\\n\"é]{0,6}") {
            let edited = set(&file, "Service", "K", &value);
            let mut expected = last_values(&file);
            expected.insert(("Service".into(), "K".into()), lines::on_one_line(&value));
            prop_assert_eq!(last_values(&edited), expected);
            prop_assert_eq!(set(&edited, "Service", "K", &value), edited);
        }

        #[test]
        fn an_edit_changes_one_variable_once(file in jumble(PIECES), value in "[ap %$\\\\\n\t\u{1}\"'é]{0,6}") {
            let edited = set_environment(&file, "A", &value);
            let mut expected = variables(&file);
            expected.insert("A".into(), value.clone());
            prop_assert_eq!(variables(&edited), expected);
            prop_assert_eq!(set_environment(&edited, "A", &value), edited);
        }
    }
}

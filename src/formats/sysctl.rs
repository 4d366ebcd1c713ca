//! `sysctl.conf` and `sysctl.d` files, as systemd-sysctl applies them.

use std::ops::Range;

use glob::{MatchOptions, Pattern};

use super::lines;
use crate::model::{Error, Result};

const PAIRS: [[&str; 2]; 2] =
    [["vm.dirty_ratio", "vm.dirty_bytes"], ["vm.dirty_background_ratio", "vm.dirty_background_bytes"]];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Winner {
    pub value: String,
    pub file: String,
    pub line: usize,
}

struct Rule {
    key: String,
    /// A bare `-key` has no value: it keeps the key out of globs.
    value_at: Option<Range<usize>>,
    line: usize,
}

/// The dotted spelling, in which a slash stands for a dot in a name.
pub fn normalize_key(key: &str) -> String {
    let key = key.trim_ascii().trim_start_matches('/');
    if key.matches(['.', '/']).next() == Some("/") { swap_separators(key) } else { key.to_owned() }
}

pub fn proc_path(key: &str) -> Result<String> {
    let path = swap_separators(&normalize_key(key));
    let is_name = |part: &str| {
        !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:@+".contains(c))
    };
    if path.starts_with('-') || !path.split('/').all(is_name) {
        return Err(Error::input(format!("{key:?} is not the name of a kernel setting"))
            .hint("write it as `sysctl -a` prints it, such as vm.swappiness"));
    }
    Ok(format!("/proc/sys/{path}"))
}

/// Compares field by field, as the kernel prints several numbers with tabs between them.
pub fn same_value(a: &str, b: &str) -> bool {
    a.split_ascii_whitespace().eq(b.split_ascii_whitespace())
}

/// `files` holds paths and contents in the order applied. A line for the key itself beats every glob.
pub fn effective(files: &[(&str, &[u8])], key: &str) -> Option<Winner> {
    let key = normalize_key(key);
    let all = || files.iter().flat_map(|&(file, bytes)| rules(bytes).map(move |rule| (file, bytes, rule)));
    let explicit = all().filter(|(_, _, rule)| rule.key == key).last();
    let globbed = || all().filter(|(_, _, rule)| rule.value_at.is_some() && glob_matches(&rule.key, &key)).last();
    let (file, bytes, rule) = explicit.or_else(globbed)?;
    Some(Winner { value: lines::text(&bytes[rule.value_at?]), file: file.to_owned(), line: rule.line })
}

/// The key that the kernel sets to 0 when this one is written.
pub fn partner(key: &str) -> Option<&'static str> {
    let key = normalize_key(key);
    PAIRS.into_iter().find_map(|[ratio, bytes]| (key == ratio).then_some(bytes).or((key == bytes).then_some(ratio)))
}

/// Turns a [`Winner`]'s line into a comment.
pub fn comment_out(bytes: &[u8], line: usize) -> Vec<u8> {
    let start = lines::lines(bytes).find(|it| it.number == line).map(|line| line.start);
    start.map_or(bytes.to_vec(), |start| lines::replace(bytes, start..start, b"# "))
}

/// Edits the key's last explicit line, or appends one.
pub fn set(bytes: &[u8], key: &str, value: &str) -> Vec<u8> {
    let (key, value) = (normalize_key(&lines::on_one_line(key)), lines::on_one_line(value));
    match rules(bytes).filter(|rule| rule.key == key).last().and_then(|rule| rule.value_at) {
        Some(old) if same_value(&lines::text(&bytes[old.clone()]), &value) => bytes.to_vec(),
        Some(old) => lines::replace(bytes, old, value.as_bytes()),
        None => lines::insert(bytes, bytes.len(), &[&format!("{key} = {value}")]),
    }
}

fn rules(bytes: &[u8]) -> impl Iterator<Item = Rule> {
    lines::lines(bytes).filter_map(|line| {
        let equals = line.text.iter().position(|&byte| byte == b'=');
        let key = match line.text[..equals.unwrap_or(line.text.len())].trim_ascii() {
            [b'#' | b';', ..] => return None,
            [b'-', key @ ..] => key,
            key => equals.and(Some(key))?,
        };
        let value_at = equals.map(|equals| lines::trim(bytes, line.start + equals + 1..line.end()));
        Some(Rule { key: normalize_key(&lines::text(key)), value_at, line: line.number })
    })
}

fn glob_matches(glob: &str, key: &str) -> bool {
    let by_folder = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    glob.contains(['*', '?', '['])
        && Pattern::new(&swap_separators(glob)).is_ok_and(|glob| glob.matches_with(&swap_separators(key), by_folder))
}

fn swap_separators(key: &str) -> String {
    key.split('.').map(|part| part.replace('/', ".")).collect::<Vec<_>>().join("/")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{jumble, seeded};
    use super::*;

    fn value(file: &[u8], key: &str) -> Option<String> {
        effective(&[("file", file)], key).map(|winner| winner.value)
    }

    #[test]
    fn both_spellings_lead_to_one_path() {
        for key in ["net.ipv4.conf.eth0/7.rp_filter", "net/ipv4/conf/eth0.7/rp_filter"] {
            assert_eq!(proc_path(key).unwrap(), "/proc/sys/net/ipv4/conf/eth0.7/rp_filter");
        }
        for key in ["", "vm/../../x", "vm.//.x", "vm..x", "vm.*", "vm.a b", "vm.a\nb", "-vm.a"] {
            assert!(proc_path(key).is_err(), "{key}");
        }
    }

    #[test]
    fn the_last_explicit_line_beats_globs() {
        let files: [(&str, &[u8]); 2] = [("a", b"vm.a=1\n"), ("b", b"; c\r\n-vm/a = 2 # x\r\nvm.*=3\r\n#vm.a=4")];
        assert_eq!(effective(&files, "vm.a"), Some(Winner { value: "2 # x".into(), file: "b".into(), line: 2 }));
        assert_eq!(value(b"vm.*=1\nvm.[a-c]=2\nvm.?x=3", "vm.b").unwrap(), "2");
        assert_eq!(value(b"net.*=1", "net.core.a"), None);
        assert_eq!(value(b"-vm.a\nvm.*=1", "vm.a"), None);
    }

    #[test]
    fn edits_keep_every_other_byte() {
        for (before, after) in [
            ("vm.a=0\r\n -vm/a\t= 9 \r\n", "vm.a=0\r\n -vm/a\t= 1 2 \r\n"),
            ("vm.a=1\t2", "vm.a=1\t2"),
            ("vm.*=0\n# end", "vm.*=0\n# end\nvm.a = 1 2\n"),
        ] {
            assert_eq!(lines::text(&set(before.as_bytes(), "vm.a", "1 2")), after);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_changes_one_key_once(
            file in jumble(&["vm.a", "vm/a=", "vm.b = ", "vm.*=", "-", "=", "1", " ", "#", "\n", "\n", "\r\n", "é"]),
            new in "[0-9 \n=#]{0,5}",
        ) {
            let edited = set(&file, "vm.a", &new);
            prop_assert!(same_value(&value(&edited, "vm.a").unwrap(), &new));
            prop_assert_eq!(value(&edited, "vm.b"), value(&file, "vm.b"));
            prop_assert_eq!(set(&edited, "vm.a", &new), edited);
        }
    }
}

//! `limits.conf` and `limits.d`, ranked as pam_limits ranks them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::lines;

#[derive(Clone, Copy, Debug)]
pub struct Account<'a> {
    pub name: &'a str,
    pub uid: u32,
    /// The primary group comes first.
    pub groups: &'a [(String, u32)],
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Winner {
    /// `u64::MAX` stands for unlimited.
    pub value: u64,
    pub file: String,
    pub line: usize,
    /// Whether the line names this user alone, so that editing it affects nobody else.
    pub by_user_name: bool,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Rank {
    Everyone,
    Group,
    User,
}

/// The soft and the hard limit as written: PAM goes on to cut a soft limit down to the hard one.
/// `files` holds paths and contents in PAM's order. An account with an [`exemption`] has neither limit.
pub fn effective(files: &[(&str, &[u8])], account: &Account, item: &str) -> (Option<Winner>, Option<Winner>) {
    if exemption(files, account).is_some() {
        return (None, None);
    }
    let mut held: [Option<(Rank, Winner)>; 2] = [None, None];
    for (file, line, words) in rules(files) {
        let [domain, kind, name, value, ..] = words.as_slice() else { continue };
        let (Some(rank), Some(value)) = (rank(domain, account), parse_value(value)) else { continue };
        let halves = match kind.to_ascii_lowercase().as_str() {
            _ if !name.eq_ignore_ascii_case(item) => continue,
            "soft" => &mut held[..1],
            "hard" => &mut held[1..],
            "-" => &mut held[..],
            _ => continue,
        };
        // PAM drops the hard half of a `-` line too once its soft half is outranked.
        for half in halves.iter_mut().take_while(|half| half.as_ref().is_none_or(|(holder, _)| *holder <= rank)) {
            *half = Some((rank, Winner { value, file: file.to_owned(), line, by_user_name: domain == account.name }));
        }
    }
    held.map(|half| half.map(|(_, winner)| winner)).into()
}

/// The file and line of a rule such as `kafka -`, which makes PAM ignore every other rule for the account.
pub fn exemption(files: &[(&str, &[u8])], account: &Account) -> Option<(String, usize)> {
    let exempts = |words: &[String]| matches!(words, [domain, kind] if kind.starts_with('-') && rank(domain, account) > Some(Rank::Everyone));
    rules(files).find(|(_, _, words)| exempts(words)).map(|(file, line, _)| (file.to_owned(), line))
}

/// Each domain's last hard limit on open files, unless that is `unlimited`, which PAM takes for the kernel's ceiling.
pub fn hard_open_files(files: &[(&str, &[u8])]) -> BTreeMap<String, Winner> {
    let mut limits = BTreeMap::new();
    for (file, line, words) in rules(files) {
        let [domain, kind, name, value, ..] = words.as_slice() else { continue };
        let is_hard = name.eq_ignore_ascii_case("nofile") && (kind == "-" || kind.eq_ignore_ascii_case("hard"));
        let winner = |value| (domain.clone(), Winner { value, file: file.to_owned(), line, by_user_name: false });
        limits.extend(parse_value(value).filter(|_| is_hard).map(winner));
    }
    limits.retain(|_, limit: &mut Winner| limit.value != u64::MAX);
    limits
}

/// Changes the value field of a [`Winner`]'s line.
pub fn set_value(bytes: &[u8], line: usize, value: u64) -> Vec<u8> {
    let field = fields(bytes).find(|(number, _)| *number == line).and_then(|(_, fields)| fields.into_iter().nth(3));
    match field {
        Some(field) if parse_value(&lines::text(&bytes[field.clone()])) != Some(value) => {
            let text = if value == u64::MAX { "unlimited".to_owned() } else { value.to_string() };
            lines::replace(bytes, field, text.as_bytes())
        }
        _ => bytes.to_vec(),
    }
}

fn rules<'a>(files: &'a [(&str, &[u8])]) -> impl Iterator<Item = (&'a str, usize, Vec<String>)> {
    files.iter().flat_map(|&(file, bytes)| {
        fields(bytes).map(move |(line, fields)| {
            (file, line, fields.into_iter().map(|field| lines::text(&bytes[field])).collect())
        })
    })
}

/// Each line's number and the places of its fields. For PAM only LF ends a line, and CR is white space.
fn fields(bytes: &[u8]) -> impl Iterator<Item = (usize, Vec<Range<usize>>)> {
    let mut next = 0;
    (1..).zip(bytes.split(|&byte| byte == b'\n')).map(move |(number, line)| {
        let mut start = next;
        next += line.len() + 1;
        let rule = line.split(|&byte| byte == b'#').next().unwrap_or_default();
        let places = rule.split(u8::is_ascii_whitespace).map(|field| {
            let place = start..start + field.len();
            start = place.end + 1;
            place
        });
        (number, places.filter(|place| !place.is_empty()).collect())
    })
}

fn rank(domain: &str, account: &Account) -> Option<Rank> {
    let within = |id: u32, low: &str, high: &str| {
        let high = if high.is_empty() { Ok(u32::MAX) } else { high.parse() };
        matches!((low.parse(), high), (Ok(low), Ok(high)) if (low..=high).contains(&id))
    };
    let (rank, applies) = match (domain.strip_prefix('@'), domain.split_once(':')) {
        _ if domain == account.name => (Rank::User, true),
        (None, None) => (Rank::Everyone, domain == "*"),
        (None, Some(("", uid))) => (Rank::User, uid.parse() == Ok(account.uid)),
        (None, Some((low, high))) => (Rank::User, within(account.uid, low, high)),
        (Some(group), _) => {
            let mut groups = account.groups.iter();
            let member = match group.split_once(':') {
                None => groups.any(|(name, _)| name == group),
                Some(("", wanted)) => groups.any(|(_, gid)| wanted.parse() == Ok(*gid)),
                Some((low, high)) => groups.next().is_some_and(|(_, primary)| within(*primary, low, high)),
            };
            (Rank::Group, member)
        }
    };
    // Debian skips wildcards and groups for root, so only a line of root's own holds everywhere.
    (applies && (account.uid != 0 || rank == Rank::User)).then_some(rank)
}

/// PAM reads the leading digits and ignores the rest, so `100k` is 100.
fn parse_value(text: &str) -> Option<u64> {
    if ["-1", "-", "unlimited", "infinity"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
        return Some(u64::MAX);
    }
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{jumble, seeded};
    use super::*;

    fn winners(file: &[u8]) -> (Option<Winner>, Option<Winner>) {
        let groups = [("kafka".to_owned(), 500), ("ops".to_owned(), 20)];
        effective(&[("limits.conf", file)], &Account { name: "kafka", uid: 999, groups: &groups }, "nofile")
    }

    #[test]
    fn rank_beats_position_and_position_settles_a_tie() {
        for (file, soft, hard) in [
            ("kafka soft nofile 1\n* soft nofile 2\n* hard nofile 3", Some(1), Some(3)),
            ("@kafka - nofile 9\n@ops - nofile 2\n@other - nofile 5\n* - nofile 7", Some(2), Some(2)),
            ("kafka soft nofile 1\n* - nofile 2", Some(1), None),
            ("kafka hard nofile 1\n* - nofile 2", Some(2), Some(1)),
            ("900: soft nofile 1\n:999 hard nofile 2\n1000:2000 - nofile 3", Some(1), Some(2)),
            ("@:20 soft nofile 1\n@10:30 - nofile 2\n@400:600 hard nofile 3", Some(1), Some(3)),
            ("kafka SOFT NOFILE Unlimited\r\nkafka hard nofile 100k#x\r\n", Some(u64::MAX), Some(100)),
            ("#kafka - nofile 1\nkafka - nproc 2\nkafka - nofile many\nkafka both nofile 3", None, None),
            ("kafka - nofile 1\n@ops -", None, None),
            ("kafka - nofile 1\n* -", Some(1), Some(1)),
        ] {
            let found = winners(file.as_bytes());
            assert_eq!((found.0.map(|soft| soft.value), found.1.map(|hard| hard.value)), (soft, hard), "{file}");
        }
    }

    #[test]
    fn root_needs_a_line_of_its_own() {
        let files: [(&str, &[u8]); 2] = [("a", b"* - nofile 1\n"), ("b", b"\nroot hard nofile 2\n")];
        let hard = Winner { value: 2, file: "b".into(), line: 2, by_user_name: true };
        assert_eq!(effective(&files, &Account { name: "root", uid: 0, groups: &[] }, "nofile"), (None, Some(hard)));
    }

    #[test]
    fn only_the_value_field_changes() {
        assert_eq!(set_value(b"# a\r\nkafka\t-  nofile 10 # 10\r\n", 2, 99), b"# a\r\nkafka\t-  nofile 99 # 10\r\n");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn an_edit_can_be_undone(
            file in jumble(&["\nkafka - nofile 1 ", "\n*\tsoft nofile 2#", "\n@ops hard nofile 3\r", "\n", " ", "é"]),
            value: u64,
        ) {
            if let (Some(old), _) = winners(&file) {
                let edited = set_value(&file, old.line, value);
                prop_assert_eq!(winners(&edited).0, Some(Winner { value, ..old.clone() }));
                prop_assert_eq!(set_value(&edited, old.line, old.value), file);
            }
        }
    }
}

//! The values that this run has taken from a vault. They are found by what they are, whatever key they stand under.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use indexmap::IndexSet;
use sha2::{Digest, Sha256};
use similar::{DiffOp, DiffTag};

use super::secrets::{MASK, cover};

/// A shorter value, such as `3`, is only found as a word of its own.
const SHORTEST_INSIDE_A_WORD: usize = 4;
/// Fewer letters and digits than this would match other text by chance.
const SHORTEST_SKELETON: usize = 6;

#[derive(Default)]
struct Known {
    lines: IndexSet<String>,
    files: HashSet<[u8; 32]>,
    /// Each for a run of `lines`, and over twice the size of the next. A template may make a secret between any two
    /// searches, and one finder for them all would be built anew each time.
    finders: Vec<Arc<Finder>>,
}

impl Known {
    fn finders(&mut self) -> Vec<Arc<Finder>> {
        let mut new = self.finders.last().map_or(0, |last| last.lines.end)..self.lines.len();
        while let Some(last) = self.finders.pop_if(|last| last.lines.len() <= 2 * new.len()) {
            new.start = last.lines.start;
        }
        self.finders.extend((!new.is_empty()).then(|| Arc::new(Finder::new(&self.lines, new))));
        self.finders.clone()
    }
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: LazyLock<Mutex<Known>> = LazyLock::new(Mutex::default);
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Each line counts alone, since diffs, `indent` and the like take a value apart.
pub fn remember(value: &str) {
    let (mut known, value) = (known(), value.trim());
    let lines = value.split(['\n', '\r']).map(str::trim);
    let lines = lines.filter(|line| line.contains(char::is_alphanumeric) || (*line == value && !line.is_empty()));
    known.lines.extend(lines.map(String::from));
}

pub fn remember_file(content: &[u8]) {
    known().files.insert(Sha256::digest(content).into());
    remember(str::from_utf8(content).unwrap_or_default());
}

/// Whether all of it came from one vaulted file.
pub fn is_file(content: &[u8]) -> bool {
    let known = known();
    !known.files.is_empty() && known.files.contains::<[u8; 32]>(&Sha256::digest(content).into())
}

pub fn is_in_use() -> bool {
    !known().lines.is_empty()
}

pub fn is_whole_value(text: &str) -> bool {
    let known = known();
    text.trim().lines().next().is_some() && text.trim().lines().all(|line| known.lines.contains(line.trim()))
}

pub fn is_in(text: &str) -> bool {
    !find(text).is_empty()
}

pub fn mask(text: &str) -> String {
    cover(text, find(text))
}

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let finders = known().finders();
    if finders.is_empty() {
        return Vec::new();
    }
    let (places, bytes): (Vec<usize>, Vec<u8>) = skeleton(text).unzip();
    finders.iter().flat_map(|finder| finder.find(text, &places, &bytes)).collect()
}

struct Finder {
    lines: Range<usize>,
    exact: Option<AhoCorasick>,
    /// Shells, JSON, YAML, systemd and Java each escape in their own way, but all by adding punctuation.
    skeletons: Option<AhoCorasick>,
}

/// The bytes that are not punctuation, each with its place.
fn skeleton(text: &str) -> impl Iterator<Item = (usize, u8)> {
    text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_punctuation() && *byte != b' ')
}

/// As JSON and properties files spell it.
fn escaped(line: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte @ (b'\t' | b' '..=b'~')) if byte != b'\'' => byte.escape_ascii().to_string(),
        Ok(b'\'') => "'".to_owned(),
        _ => format!("\\u{unit:04x}"),
    };
    line.encode_utf16().map(escape).collect()
}

impl Finder {
    fn new(all: &IndexSet<String>, lines: Range<usize>) -> Self {
        let spellings =
            all[lines.clone()].iter().flat_map(|line| [line.clone(), escaped(line), line.replace('\t', "\\t")]);
        let spellings: HashSet<String> = spellings.collect();
        let skeletons = spellings.iter().map(|line| skeleton(line).map(|(_, byte)| byte).collect::<Vec<u8>>());
        let skeletons = skeletons.filter(|skeleton| skeleton.len() >= SHORTEST_SKELETON);
        // Left to itself, it would build a DFA for a few lines, which takes far longer than the searches.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::ContiguousNFA));
        Self {
            lines,
            exact: builder.build(&spellings).ok(),
            skeletons: builder.ascii_case_insensitive(true).build(skeletons).ok(),
        }
    }

    /// `places` and `bytes` are the text's skeleton.
    fn find(&self, text: &str, places: &[usize], bytes: &[u8]) -> Vec<Range<usize>> {
        // With more secrets than can be searched for, everything is one.
        let (Some(exact), Some(skeletons)) = (&self.exact, &self.skeletons) else {
            return std::iter::once(0..text.len()).collect();
        };
        let is_in_word =
            |at: Option<usize>| at.and_then(|at| text.as_bytes().get(at)).is_some_and(u8::is_ascii_alphanumeric);
        let exact = exact.find_overlapping_iter(text).map(|found| found.range()).filter(|found| {
            found.len() >= SHORTEST_INSIDE_A_WORD
                || !(is_in_word(found.start.checked_sub(1)) || is_in_word(Some(found.end)))
        });
        let escaped =
            skeletons.find_overlapping_iter(bytes).map(|found| places[found.start()]..places[found.end() - 1] + 1);
        exact.chain(escaped).collect()
    }
}

/// What a line sets, with its separator.
fn key(line: &str) -> Option<&str> {
    line.get(..=line.find(['=', ':'])?).filter(|key| !is_in(key))
}

/// Masks in `shown` the lines of `old` that a vaulted value replaces: the vault no longer holds what they do.
pub fn mask_replaced(old: &[&str], new: &[&str], operations: &[DiffOp], shown: &mut [String]) {
    if !is_in_use() {
        return;
    }
    let changes = || operations.iter().filter(|it| it.tag() != DiffTag::Equal);
    let (secret, plain): (Vec<&str>, Vec<&str>) =
        changes().flat_map(|it| &new[it.new_range()]).partition(|line| is_in(line));
    let [secret_keys, plain_keys] =
        [&secret, &plain].map(|lines| lines.iter().filter_map(|line| key(line)).collect::<HashSet<_>>());
    for operation in operations {
        // A value of several lines may only have lost some.
        let around = [operation.new_range().start.checked_sub(1), Some(operation.new_range().end)];
        let borders_one = || around.into_iter().filter_map(|at| new.get(at?)).any(|line| is_in(line));
        let is_suspect = operation.tag() != DiffTag::Equal && (!secret.is_empty() || borders_one());
        for at in operation.old_range() {
            let ending = &old[at][old[at].trim_end_matches(['\r', '\n']).len()..];
            match key(old[at]) {
                Some(key) if secret_keys.contains(key) && shown[at].starts_with(key) => {
                    shown[at] = [key, MASK, ending].concat()
                }
                Some(key) if plain_keys.contains(key) && !secret_keys.contains(key) => {}
                _ if is_suspect => shown[at] = [MASK, ending].concat(),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_however_it_is_escaped() {
        ["zq'x\"w\\v%k9", "zwölf\tqqj", "first-zzq\n}\n  second-zzq\n", "q7z"].into_iter().for_each(remember);
        for (text, masked) in [
            ("a=zq'x\"w\\v%k9;", "a=*;"),
            (r#"'zq'"'"'x"w\v%k9' "zq'x\"w\\v%%k9""#, r#"'*' "*""#),
            (r"zw\u00f6lf\tqqj, zw\u00F6lf\tqqj, zwölf\tqqj", "*, *, *"),
            (r"first-zzq\n}\n  second-zzq", r"*\n}\n  *"),
            ("q7z aq7z", "* aq7z"),
        ] {
            assert_eq!(mask(text), masked.replace('*', MASK));
        }
    }

    #[test]
    fn secrets_that_come_one_by_one_are_all_found_by_a_few_finders() {
        let mut known = Known::default();
        for count in 1..=300 {
            known.lines.insert(format!("<secret {count}>"));
            let (text, finders) = (String::from_iter(known.lines.clone()), known.finders());
            assert_eq!(finders.iter().flat_map(|finder| finder.find(&text, &[], &[])).count(), count);
            assert!(finders.len() <= 1 + count.ilog2() as usize);
        }
    }

    #[test]
    fn what_a_vaulted_value_replaces_is_masked_too() {
        remember("fresh-zzq\nmore-zzq");
        for (old, new, expected) in [
            ("a=stale b=1 c=1", "a=fresh-zzq b=2 c=1", "a=* b=1 c=1"),
            ("stale c=1 d=1", "c=1 d=1 fresh-zzq", "* c=1 d=1"),
            ("a=stale c=1", "a=stale c=1 a=fresh-zzq", "a=* c=1"),
            ("more-zzq stale c=1 d=1", "more-zzq c=1", "more-zzq * c=1 d=1"),
        ] {
            let [old, new] = [old, new].map(|text| text.split(' ').collect::<Vec<_>>());
            let mut shown: Vec<String> = old.iter().map(|line| line.to_string()).collect();
            mask_replaced(&old, &new, &similar::capture_diff_slices(similar::Algorithm::Myers, &old, &new), &mut shown);
            assert_eq!(shown.join(" "), expected.replace('*', MASK));
        }
    }
}

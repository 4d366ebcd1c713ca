//! A staged edit as the lines that a plan shows. Secrets are masked here, on both sides and in the context.

use std::fmt::Write;
use std::ops::Range;
use std::time::Duration;

use similar::udiff::UnifiedHunkHeader;
use similar::{DiffOp, DiffTag, TextDiff};

use crate::formats::{secrets, vaulted};
use crate::host::{Edit, Entry, Kind, State, Target};
use crate::model::{Change, ChangeKind};

const CONTEXT_LINES: usize = 2;
/// Past this, a diff is still right but may not be the shortest.
const DIFF_EFFORT: Duration = Duration::from_millis(500);

pub fn target_name(target: &Target) -> String {
    match target {
        Target::Path(name) | Target::Kernel(name) | Target::Enabled(name) | Target::Memo(_, name) => name.clone(),
        Target::SystemdReload => "systemd".to_owned(),
        Target::Topics(_) => "the topics".to_owned(),
        Target::Dynamic(it) => it.name(),
    }
}

pub fn change_of(target: &Target, edit: &Edit) -> Change {
    let (before, after) = (edit.before.value().unwrap_or("unset"), edit.after.value().unwrap_or("unset"));
    let setting = |key: &str| {
        if edit.hidden || vaulted::is_in(after) {
            "changes; hidden\n".to_owned()
        } else {
            let line = |sign, value| format!("{sign}{}\n", secrets::mask(&format!("{key}={value}")));
            line('-', before) + &line('+', after)
        }
    };
    let (kind, diff) = match (target, &edit.before, &edit.after) {
        (_, _, State::Unknown) => (ChangeKind::Unknown, "known after apply\n".to_owned()),
        (_, State::Entry(before), State::Entry(after)) => {
            (kind_of(before, after), entry_diff(before, after, target, edit))
        }
        (Target::Kernel(key), ..) => (ChangeKind::Kernel, setting(key)),
        (Target::Dynamic(it), ..) => (ChangeKind::DynamicConfig, setting(&it.key)),
        (Target::Topics(_), ..) => (ChangeKind::Topic, "will change\n".to_owned()),
        (Target::Enabled(_), ..) => (ChangeKind::Unit, format!("-{before}\n+{after}\n")),
        _ => (ChangeKind::Unit, "will reload its unit files\n".to_owned()),
    };
    Change::new(kind, target_name(target), diff)
}

fn kind_of(before: &Entry, after: &Entry) -> ChangeKind {
    match if after.kind == Kind::Absent { &before.kind } else { &after.kind } {
        Kind::Directory => ChangeKind::Directory,
        Kind::Link(_) => ChangeKind::Link,
        _ => ChangeKind::File,
    }
}

/// Whether a plan shows nothing of a file's content.
pub fn is_hidden(target: &Target, edit: &Edit) -> bool {
    edit.hidden || target.path().is_some_and(secrets::is_secret_file)
}

fn entry_diff(before: &Entry, after: &Entry, target: &Target, edit: &Edit) -> String {
    let mut facts = Vec::new();
    match (&before.kind, &after.kind) {
        (Kind::Directory, _) if edit.emptied => {
            facts.push("removed with all that it holds, which no journal keeps".to_owned())
        }
        (Kind::Absent, _) => facts.push("new".to_owned()),
        (Kind::File, Kind::Absent) if before.content.is_none() => {
            facts.push("removed; the journal keeps it unless it is larger than 32 MiB".to_owned());
        }
        (_, Kind::Absent) => facts.push("removed".to_owned()),
        (Kind::Link(from), now) if *now != before.kind => facts.push(format!("was a link to {from}")),
        (was, now) if was != now => facts.push(format!("was {}", was.noun())),
        _ => {}
    }
    if let Kind::Link(to) = &after.kind {
        facts.push(format!("link to {to}"));
    }
    let (had, has) = (&before.attributes, &after.attributes);
    let mut compare = |what: &str, differs: bool, from: Option<String>, to: Option<String>| {
        facts.extend(
            to.filter(|_| differs)
                .map(|to| from.map_or(format!("{what} {to}"), |from| format!("{what} {from} -> {to}"))),
        );
    };
    let (octal, name) = (
        |mode: Option<u32>| mode.map(|it| format!("{it:04o}")),
        |who: &Option<crate::host::Principal>| who.as_ref().map(|it| it.name.clone()),
    );
    compare("mode", had.mode != has.mode, octal(had.mode), octal(has.mode));
    compare("owner", had.owner != has.owner, name(&had.owner), name(&has.owner));
    compare("group", had.group != has.group, name(&had.group), name(&has.group));

    let (old, new) = (before.content.as_deref().unwrap_or_default(), after.content.as_deref().unwrap_or_default());
    let mut lines = String::new();
    // What a removed file held is not worth the risk of showing it.
    if old != new && after.kind == Kind::File {
        match (is_hidden(target, edit), old.contains(&0) || new.contains(&0)) {
            (true, _) => facts.push("content changes; hidden".to_owned()),
            (_, true) => facts.push(format!("binary content, {} -> {} bytes", old.len(), new.len())),
            _ => lines = unified(&text_of(old), &text_of(new)),
        }
    }
    if facts.is_empty() { lines } else { format!("{}\n{lines}", facts.join(", ")) }
}

/// Bytes that are not UTF-8 show as escapes, so that a change to one still shows.
pub fn text_of(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Two versions of a text. The real lines are compared and the masked ones printed.
pub struct Comparison<'a> {
    real: [Vec<&'a str>; 2],
    /// The old lines and the new, as a diff may show them.
    pub masked: [Vec<String>; 2],
    operations: Vec<DiffOp>,
}

impl<'a> Comparison<'a> {
    pub fn of(old: &'a str, new: &'a str) -> Self {
        let real = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let operations = TextDiff::configure().timeout(DIFF_EFFORT).diff_slices(&real[0], &real[1]).ops().to_vec();
        let [mut old, mut new] = [old, new].map(secrets::mask_lines);
        vaulted::mask_replaced(&real[0], &real[1], &operations, &mut old);
        // A line of context is a secret if it is one on either side.
        let secrecy = |line: &str| (line.matches('*').count(), std::cmp::Reverse(line.len()));
        let context = operations.iter().filter(|it| it.tag() == DiffTag::Equal);
        for (was, is) in context.flat_map(|it| it.old_range().zip(it.new_range())) {
            match secrecy(&old[was]) > secrecy(&new[is]) {
                true => new[is].clone_from(&old[was]),
                false => old[was].clone_from(&new[is]),
            }
        }
        Self { real, masked: [old, new], operations }
    }

    fn secrets(&self, side: usize, lines: Range<usize>) -> impl Iterator<Item = &str> {
        lines.flat_map(move |line| secrets::hidden_in(self.real[side][line], &self.masked[side][line]))
    }

    fn replaces_a_secret(&self, operation: &DiffOp) -> bool {
        let old: Vec<&str> = self.secrets(0, operation.old_range()).collect();
        let new: Vec<&str> = self.secrets(1, operation.new_range()).collect();
        // A secret that only comes or goes shows as a mask that does.
        let is_part = |some: &[&str], all: &[&str]| {
            let mut all = all.iter();
            some.iter().all(|secret| all.any(|other| other == secret))
        };
        !is_part(&old, &new) && !is_part(&new, &old)
    }
}

fn unified(old: &str, new: &str) -> String {
    let comparison = Comparison::of(old, new);
    let ([old, new], mut text) = (&comparison.masked, String::new());
    for hunk in similar::group_diff_ops(comparison.operations.clone(), CONTEXT_LINES) {
        let _ = writeln!(text, "{}", UnifiedHunkHeader::new(&hunk));
        for operation in &hunk {
            let (old, new) = (&old[operation.old_range()], &new[operation.new_range()]);
            let signed = match operation.tag() {
                DiffTag::Equal => [(' ', old), (' ', &[])],
                _ => [('-', old), ('+', new)],
            };
            for (sign, line) in signed.into_iter().flat_map(|(sign, lines)| lines.iter().map(move |it| (sign, it))) {
                let ending = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
                let _ = write!(text, "{sign}{line}{ending}");
            }
            if comparison.replaces_a_secret(operation) {
                let _ = writeln!(text, "{}", secrets::CHANGED);
            }
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_masked_on_both_sides_and_in_the_context() {
        let old = "ssl.key.password=one\nsasl.jaas.config=Module \\\n  password=\"two\";\na=1";
        let diff = unified(old, &old.replace("one", "three").replace("a=1", "a=2\n"));
        assert!(["one", "two", "three"].iter().all(|secret| !diff.contains(secret)), "{diff}");
        assert!(diff.contains("-ssl.key.password=********\n+ssl.key.password=********\n"), "{diff}");
        assert!(diff.ends_with("-a=1\n\\ No newline at end of file\n+a=2\n"), "{diff}");
    }

    #[test]
    fn a_changed_secret_shows_as_changed_even_beside_another_change() {
        let old = "O=-Xmx1g -Da.password=one -Db.token=two\n";
        for (new, is_changed) in [
            ("O=-Xmx2g -Da.password=one -Db.token=two\n", false),
            ("O=-Xmx2g -Da.password=one -Db.token=two -Dc.token=six\n", false),
            ("O=-Xmx2g -Da.password=six -Db.token=two\n", true),
            ("O=-Xmx1g -Da.password=two -Db.token=one\n", true),
        ] {
            assert_eq!(unified(old, new).contains(secrets::CHANGED), is_changed, "{new}");
        }
    }

    #[test]
    fn a_change_to_a_latin_1_byte_shows() {
        assert!(unified(&text_of(b"a=\xe9\n"), &text_of(b"a=\xe8\n")).contains("-a=\\xe9\n+a=\\xe8\n"));
    }
}

//! A staged edit as the lines that a plan shows. Secrets are masked here, on both sides and in the context.

use std::fmt::Write;
use std::time::Duration;

use similar::{ChangeTag, TextDiff};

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
            format!("-{key}={before}\n+{key}={after}\n")
        }
    };
    let (kind, diff) = match (target, &edit.before, &edit.after) {
        (_, _, State::Unknown) => (ChangeKind::Unknown, "known after apply\n".to_owned()),
        (_, State::Entry(before), State::Entry(after)) => (kind_of(before, after), entry_diff(before, after, edit)),
        (Target::Kernel(key), ..) => (ChangeKind::Kernel, setting(key)),
        (Target::Dynamic(it), ..) => (ChangeKind::DynamicConfig, secrets::mask(&setting(&it.key))),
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

fn entry_diff(before: &Entry, after: &Entry, edit: &Edit) -> String {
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
        match (edit.hidden, old.contains(&0) || new.contains(&0)) {
            (true, _) => facts.push("content changes; hidden".to_owned()),
            (_, true) => facts.push(format!("binary content, {} -> {} bytes", old.len(), new.len())),
            _ => lines = unified(&text_of(old), &text_of(new)),
        }
    }
    if facts.is_empty() { lines } else { format!("{}\n{lines}", facts.join(", ")) }
}

/// Bytes that are not UTF-8 show as escapes, so that a change to one still shows.
fn text_of(bytes: &[u8]) -> String {
    bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
}

/// Compares the real lines and prints the masked ones, so that a changed secret shows as changed.
fn unified(old: &str, new: &str) -> String {
    let (old_lines, new_lines): (Vec<&str>, Vec<&str>) =
        (old.split_inclusive('\n').collect(), new.split_inclusive('\n').collect());
    let (mut old_masked, new_masked) = (secrets::mask_lines(old), secrets::mask_lines(new));
    let diff = TextDiff::configure().timeout(DIFF_EFFORT).diff_slices(&old_lines, &new_lines);
    vaulted::mask_replaced(&old_lines, &new_lines, diff.ops(), &mut old_masked);
    let mut text = String::new();
    for hunk in diff.unified_diff().context_radius(CONTEXT_LINES).iter_hunks() {
        let _ = writeln!(text, "{}", hunk.header());
        for change in hunk.iter_changes() {
            let sides = [change.old_index().map(|it| &old_masked[it]), change.new_index().map(|it| &new_masked[it])];
            // A line of context is a secret if it is one on either side.
            let secrecy = |line: &&String| (line.matches('*').count(), std::cmp::Reverse(line.len()));
            let line = sides.into_iter().flatten().max_by_key(secrecy).map_or("", String::as_str);
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            let _ = write!(
                text,
                "{sign}{line}{}",
                if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" }
            );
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
    fn a_change_to_a_latin_1_byte_shows() {
        assert!(unified(&text_of(b"a=\xe9\n"), &text_of(b"a=\xe8\n")).contains("-a=\\xe9\n+a=\\xe8\n"));
    }
}

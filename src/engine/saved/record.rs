//! A change as a saved plan keeps it, and whether a host has since got there.
//!
//! Whatever is hashed is masked first, so a guess at a secret cannot be tried against a digest.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use super::super::diff::{Comparison, is_hidden, text_of};
use crate::formats::secrets::{MASK, mask, mask_lines};
use crate::formats::{sysctl, vaulted};
use crate::host::{Edit, Entry, Kind, State, Target, View, Viewed};
use crate::model::{After, Change, ChangeKind, Content, SavedChange};

/// A larger one is an archive or a program, in which masking finds nothing and takes seconds.
const LARGEST_MASKED_BINARY: usize = 1 << 20;

/// `staged` is the edit of the same name, if there is one.
pub fn record(change: &Change, staged: Option<(&Target, &Edit)>) -> SavedChange {
    let (target, diff) = (vaulted::mask(&change.target), vaulted::mask(&change.diff));
    let mut saved = SavedChange { kind: change.kind, target, diff, before: None, after: None };
    let is_step = matches!(change.kind, ChangeKind::Command | ChangeKind::Unknown | ChangeKind::Unfinished);
    let Some((target, edit)) = staged.filter(|(target, edit)| !is_step && !is_hidden(target, edit)) else {
        return saved;
    };
    // Only a value that the diff shows.
    let value = edit.after.value().filter(|it| saved.diff.ends_with(&format!("{it}\n")) && saved.diff.contains("\n+"));
    let value = value.map(str::to_owned);
    saved.after = match (target, &edit.before, &edit.after) {
        (_, State::Entry(before), State::Entry(after)) => {
            let digests = digests(before, after);
            saved.before = digests.as_ref().map(|(before, _)| before.clone());
            let content = digests.map(|(_, after)| after);
            let is_only_secret = content.as_ref().is_some_and(|it| Some(&it.digest) == saved.before.as_ref());
            Some(path(after, content)).filter(|_| !is_only_secret)
        }
        (Target::Kernel(_), ..) => value.map(After::Kernel),
        (Target::Enabled(_), ..) => value.map(After::Enabled),
        (Target::Dynamic(it), ..) => value.map(|value| After::Dynamic {
            cluster: it.cluster.clone(),
            broker: it.broker,
            key: it.key.clone(),
            value,
        }),
        _ => None,
    };
    // Nothing can be read back under a masked name.
    saved.after.take_if(|_| saved.target != change.target);
    saved
}

fn path(entry: &Entry, content: Option<Content>) -> After {
    let is = match &entry.kind {
        Kind::Link(to) => format!("a link to {}", mask(to)),
        kind => kind.noun().to_owned(),
    };
    let [owner, group] = [&entry.attributes.owner, &entry.attributes.group].map(|who| Some(who.as_ref()?.id));
    After::Path { is, mode: entry.attributes.mode, owner, group, content }
}

pub fn readable(bytes: &[u8]) -> String {
    if bytes.len() > LARGEST_MASKED_BINARY && bytes.contains(&0) {
        return hex::encode(Sha256::digest(bytes));
    }
    // Without its zero bytes, UTF-16 shows its secrets as other text does.
    text_of(bytes).replace('\0', "")
}

fn digest(masked: &[String], without: &BTreeSet<usize>) -> String {
    let mut hasher = Sha256::new();
    masked.iter().enumerate().for_each(|(at, line)| hasher.update(if without.contains(&at) { MASK } else { line }));
    hex::encode(hasher.finalize())
}

/// None of a file that is only removed or given other rights: the plan shows nothing of what that holds.
fn digests(before: &Entry, after: &Entry) -> Option<(String, Content)> {
    let new = after.content.as_deref().filter(|_| before.content != after.content)?;
    let (old, new) = (readable(before.content.as_deref().unwrap_or_default()), readable(new));
    let ([old, shown], alone) = (Comparison::of(&old, &new).masked, mask_lines(&new));
    let without = (0..alone.len()).filter(|at| shown[*at] != alone[*at]).collect();
    Some((digest(&old, &BTreeSet::new()), Content { digest: digest(&alone, &without), without }))
}

/// Whether the change's target on this host is at its "after".
pub fn is_reached(view: &mut View, change: &SavedChange) -> Viewed<bool> {
    Ok(match &change.after {
        Some(After::Path { is, mode, owner, group, content }) => {
            let entry = view.entry(&change.target)?;
            let After::Path { is: now, mode: a, owner: b, group: c, .. } = path(&entry, None) else { return Ok(false) };
            let fits =
                [(mode, a), (owner, b), (group, c)].iter().all(|(wanted, has)| wanted.is_none() || *wanted == has);
            match content {
                _ if *is != now || !fits => false,
                Some(Content { digest: wanted, without }) => {
                    let bytes = view.read(&change.target)?.unwrap_or_default();
                    digest(&mask_lines(&readable(&bytes)), without) == *wanted
                }
                None => true,
            }
        }
        Some(After::Kernel(value)) => view.kernel(&change.target)?.is_some_and(|it| sysctl::same_value(&it, value)),
        Some(After::Enabled(value)) => view.unit_status(&change.target)?.get("UnitFileState") == value,
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::super::super::diff::change_of;
    use super::*;
    use crate::host::Identity;

    fn saved(name: &str, old: &str, new: Option<&str>) -> String {
        let file = |text: &str| Entry { content: Some(text.as_bytes().into()), ..Entry::new(Kind::File) };
        let (before, after) = (State::Entry(file(old)), State::Entry(new.map(file).unwrap_or_default()));
        let edit = Edit { before, after, identity: Identity::Login, hidden: false, emptied: false };
        let target = Target::Path(name.to_owned());
        serde_json::to_string(&record(&change_of(&target, &edit), Some((&target, &edit)))).unwrap()
    }

    /// If nothing in the record depends on a secret, nothing in it can confirm a guess.
    #[test]
    fn a_record_is_the_same_whatever_the_secrets_are() {
        let far = "1\n2\n3\n4\n";
        for (name, old, new) in [
            ("/f", format!("ssl.key.password=OLD\n{far}a=1\n"), Some(format!("ssl.key.password=OLD\n{far}a=2\n"))),
            ("/f", "O=-Dx.token=OLD\n".to_owned(), Some("O=-Dx.token=NEW\n".to_owned())),
            ("/f", format!("sasl.jaas.config=\\\nOLD\n{far}"), Some(format!("OLD\n{far}"))),
            ("/f", "p\0assword=OLD\n".to_owned(), Some("p\0assword=NEW\n".to_owned())),
            ("/jmxremote.password", "admin OLD\n".to_owned(), Some("admin NEW\n".to_owned())),
            ("/f", "OLD\n".to_owned(), None),
        ] {
            let with = |was, is| {
                let fill = |text: &String| text.replace("OLD", was).replace("NEW", is);
                saved(name, &fill(&old), new.as_ref().map(fill).as_deref())
            };
            assert_eq!(with("aaa", "bbb"), with("ccc", "ddd"));
        }
    }

    #[test]
    fn a_record_tells_an_edit_that_its_diff_does_not_show() {
        let with =
            |first: &str| saved("/f", &format!("{first}\n1\n2\n3\na=1\n"), Some(&format!("{first}\n1\n2\n3\na=2\n")));
        assert_ne!(with("b=1"), with("b=2"));
    }
}

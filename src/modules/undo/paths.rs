//! Puts files, folders and links back.

use std::collections::BTreeSet;
use std::iter::successors;

use super::Edit;
use super::later::Later;
use super::verdict::{Verdict, first_rewrite, is_as_left, is_unread, verdict};
use crate::host::{
    Attributes, Edited, Entry, Kind, PastChange, PastEntry, PastState, Principal, SavedEdit, UNIT_FOLDERS, View,
    Viewed, all, is_within, join, parent,
};
use crate::model::Error;
use crate::ssh::quote;

enum Step<'a> {
    Stay,
    Refuse(Edit<'a>),
    Put(&'a str, Entry),
}

fn path_of<'a>(change: &PastChange<'a>) -> &'a str {
    if let Edited::Path(path) = change.edited { path } else { "" }
}

fn kind_of(state: &PastState) -> Kind {
    state.entry().map(PastEntry::kind).unwrap_or_default()
}

/// Whether the run removed a folder with all that it held.
fn is_lost(change: &PastChange) -> bool {
    let emptied = |it: &SavedEdit| it.edit.emptied.unwrap_or(kind_of(&it.edit.after) != Kind::Directory);
    kind_of(change.before) == Kind::Directory && change.edits.iter().any(emptied)
}

/// Stages the reverse of `chosen`, which are among the run's `changes`. Returns what someone has edited since.
pub fn restore<'a>(
    view: &mut View,
    chosen: &[&PastChange<'a>],
    changes: &[PastChange],
    later: &Later,
) -> Viewed<Vec<Edit<'a>>> {
    let lost: BTreeSet<&str> = changes.iter().filter(|change| is_lost(change)).map(path_of).collect();
    lost.iter().for_each(|path| view.note(format!("cannot be undone: {path} was removed with all that it held")));
    // What replaced a lost folder is better than nothing.
    let upwards = |path: &'a str| successors(Some(path), |at| (*at != "/").then(|| parent(at)));
    let chosen = chosen.iter().filter(|change| !upwards(path_of(change)).any(|at| lost.contains(at)));
    let (mut edits, mut folders) = (Vec::new(), Vec::new());
    for step in all(chosen.map(|change| step_for(view, change, later)))? {
        match step {
            Step::Stay => {}
            Step::Refuse(edit) => edits.push(edit),
            Step::Put(path, entry) if view.entry(path)?.kind == Kind::Directory && entry.kind != Kind::Directory => {
                folders.push((path, entry))
            }
            Step::Put(path, entry) => put(view, path, entry)?,
        }
    }
    let listings = all(folders.iter().map(|(path, _)| view.probe(format!("ls -A -- {}", quote(path)))))?;
    for ((path, entry), listing) in folders.into_iter().zip(listings).rev() {
        let is_gone = |name: &str| view.staged_kind(&join(path, name)) == Some(&Kind::Absent);
        match listing.status == 0 && String::from_utf8_lossy(&listing.stdout).lines().all(is_gone) {
            true if entry.kind == Kind::Absent => view.remove_empty_folder(path)?,
            true => put(view, path, entry)?,
            false => view.note(format!("{path} stays, since it holds what the run did not put there")),
        }
    }
    Ok(edits)
}

fn put(view: &mut View, path: &str, entry: Entry) -> Viewed<()> {
    if entry.kind != Kind::Absent {
        view.make_directories(parent(path))?;
    }
    view.put(path, entry)?;
    if UNIT_FOLDERS.iter().any(|folder| is_within(path, folder)) { view.reload_systemd() } else { Ok(()) }
}

fn step_for<'a>(view: &mut View, change: &PastChange<'a>, later: &Later) -> Viewed<Step<'a>> {
    let path = path_of(change);
    let is_elsewhere = view.resolve_folder(path)? != path;
    let mut now = view.entry(path)?;
    let mut edits: Vec<_> = change.edits.iter().map(|it| it.edit.clone()).collect();
    if let Some(first) = first_rewrite(&edits)
        && let PastState::Entry(before) = &mut edits[first].before
        && is_unread(before)
    {
        // The run removed a large file unread, so only the journal's copy can tell whether it is back.
        let Some(content) = view.read(&change.edits[first].old_file())? else {
            view.note(format!("cannot be undone: {path} was larger than 32 MiB"));
            return Ok(Step::Stay);
        };
        before.sha256 = Entry { content: Some(content), ..Entry::new(Kind::File) }.sha256();
    }
    let has_digest = |state: &PastState| state.entry().is_some_and(|entry| entry.sha256.is_some());
    if now.kind == Kind::File && edits.iter().any(|it| has_digest(&it.before) || has_digest(&it.after)) {
        now.content = view.read(path)?;
    }
    let seen = PastEntry::of(&now);
    let by = later.author(change.edited, |after| after.entry().is_some_and(|after| is_as_left(&seen, after)));
    let refusal = Edit { edited: change.edited, by };
    let (content, [mode, uid, gid]) = match verdict(&edits, &seen) {
        Verdict::Restore { content, attributes } if !is_elsewhere => (content, attributes),
        _ => return Ok(Step::Refuse(refusal)),
    };
    let (owner, group) =
        (principal(view, "passwd", uid, &now.attributes.owner), principal(view, "group", gid, &now.attributes.group));
    let old = match content {
        Some(first) => old_entry(view, path, &change.edits[first])?,
        None => Some(now.clone()),
    };
    let attributes = Attributes { mode, owner: owner?, group: group? };
    let entry = old.map(|old| Entry { attributes, ..old }).filter(|entry| *entry != now);
    Ok(match entry {
        None => Step::Stay,
        Some(_) if refusal.by.is_some() => Step::Refuse(refusal),
        Some(entry) => Step::Put(path, entry),
    })
}

/// `None` if the journal could not keep it.
fn old_entry(view: &mut View, path: &str, saved: &SavedEdit) -> Viewed<Option<Entry>> {
    let mut entry = Entry::new(kind_of(&saved.edit.before));
    if entry.kind == Kind::File {
        entry.content = view.read(&saved.old_file())?;
    }
    let expected = saved.edit.before.entry().and_then(|before| before.sha256.clone());
    if expected.is_some() && expected != entry.sha256() {
        let error = Error::task(format!("{}, the journal's copy of {path}, is missing or damaged", saved.old_file()));
        return Err(error.hint("leave this host out with --limit, and put its files back by hand").into());
    }
    if entry.kind != Kind::Special {
        return Ok(Some(entry));
    }
    view.note(format!("cannot be undone: {path} was {}", entry.kind.noun()));
    Ok(None)
}

/// The journal has only the id.
fn principal(view: &mut View, table: &str, id: Option<u32>, now: &Option<Principal>) -> Viewed<Option<Principal>> {
    let Some(id) = id else { return Ok(None) };
    if now.as_ref().is_some_and(|now| now.id == id) {
        return Ok(now.clone());
    }
    let line = view.probe_text(format!("getent {table} {id}"))?;
    Ok(Some(Principal { id, name: line.split_once(':').map_or(id.to_string(), |(name, _)| name.to_owned()) }))
}

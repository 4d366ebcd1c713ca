//! Edits that tasks have made to the view of a host and that no commit has written yet.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;

use super::entry::{Entry, Kind, file_name, join, parent};
use super::remote::Identity;
use super::topics::TopicRequest;
use crate::kafka::Source;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Target {
    /// By resolved path. The order puts a folder ahead of what it holds.
    Path(String),
    Kernel(String),
    SystemdReload,
    /// Whether a unit starts at boot.
    Enabled(String),
    Dynamic(DynamicKey),
    Topics(Arc<TopicRequest>),
    /// Something that later tasks must know about a unit or a file. Never written.
    Memo(Memo, String),
}

impl Target {
    /// No commit writes it: it stays staged, and the engine merges it with the other hosts'.
    pub fn is_the_clusters(&self) -> bool {
        matches!(self, Self::Dynamic(_) | Self::Topics(_))
    }

    pub fn path(&self) -> Option<&str> {
        if let Self::Path(path) = self { Some(path) } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct DynamicKey {
    pub cluster: String,
    /// `None` is the default for all brokers.
    pub broker: Option<i32>,
    pub key: String,
}

impl DynamicKey {
    pub fn name(&self) -> String {
        self.broker.map_or(format!("the cluster's {}", self.key), |id| format!("broker {id}'s {}", self.key))
    }

    pub fn source(&self) -> Source {
        if self.broker.is_some() { Source::DynamicBroker } else { Source::DynamicCluster }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Memo {
    /// Whether it runs, after a start or stop that a preview only pretended.
    Active,
    /// A digest of what it was started with, after a restart that a preview only pretended.
    Restarted,
    /// A task stopped Kafka. If a start follows before any barrier, the two are one restart.
    StopAsked,
    /// The JVM flags that its next process must show.
    ExpectedFlags,
    /// This run started it, as a new node or in a cluster that was down.
    FirstStart,
    /// Its files go back to what its process started with, so its mark goes.
    Settled,
    /// Of a file, by its path: a task has written all of it, so this playbook is what manages it.
    Rendered,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Entry(Entry),
    Value(Option<String>),
    /// Known after apply.
    Unknown,
}

impl State {
    /// One digest for each thing that can change on its own: the content, the mode, the owner and the group.
    pub fn digests(&self, target: &Target) -> [u64; 4] {
        match self {
            Self::Entry(Entry { kind, attributes, content }) => [
                digest((target, 0, kind, content)),
                digest((target, 1, attributes.mode)),
                digest((target, 2, attributes.owner.as_ref().map(|owner| owner.id))),
                digest((target, 3, attributes.group.as_ref().map(|group| group.id))),
            ],
            Self::Value(value) => [digest((target, value)); 4],
            Self::Unknown => [digest(target); 4],
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Entry(entry) => Some(entry),
            _ => None,
        }
    }

    pub fn value(&self) -> Option<&str> {
        match self {
            Self::Value(value) => value.as_deref(),
            _ => None,
        }
    }
}

/// Good for comparisons within one run.
pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Clone, Debug)]
pub struct Edit {
    pub before: State,
    pub after: State,
    /// Who writes it.
    pub identity: Identity,
    /// The content must not be shown (`no_log`, `diff: false`).
    pub hidden: bool,
    /// A directory stood here and was removed, whatever stands here now.
    pub emptied: bool,
}

impl Edit {
    pub fn is_change(&self) -> bool {
        self.emptied || self.before != self.after
    }

    /// Whether nothing that the host has below this path is still there.
    pub(super) fn hides_children(&self) -> bool {
        let is_directory = |state: &State| state.entry().is_some_and(|entry| entry.kind == Kind::Directory);
        self.emptied || !is_directory(&self.before) || !is_directory(&self.after)
    }
}

/// A preview keeps all its edits to the end, so what it does at each barrier must not cost as much as all of them.
#[derive(Clone, Debug, Default)]
pub struct Staged {
    edits: Arc<BTreeMap<Target, Edit>>,
    /// The targets that have been edited since the last barrier.
    recent: BTreeSet<Target>,
}

impl Staged {
    pub fn get(&self, target: &Target) -> Option<&Edit> {
        self.edits.get(target)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Target, &Edit)> {
        self.edits.iter()
    }

    /// The edits that an apply would commit at this barrier, with the memos about their files.
    pub fn recent(&self) -> Self {
        let memos = self.recent.iter().filter_map(|it| Some(Target::Memo(Memo::Rendered, it.path()?.to_owned())));
        let edits =
            self.recent.iter().cloned().chain(memos).filter_map(|it| Some((it.clone(), self.get(&it)?.clone())));
        Self { edits: Arc::new(edits.collect()), recent: BTreeSet::new() }
    }

    pub fn pass_barrier(&mut self) {
        self.recent.clear();
    }

    /// The edits that leave something other than they found.
    pub fn changes(&self) -> impl Iterator<Item = (&Target, &Edit)> {
        self.iter().filter(|(target, edit)| edit.is_change() && !matches!(target, Target::Memo(..)))
    }

    /// The changes that a commit writes to the host.
    pub fn writes(&self) -> impl Iterator<Item = (&Target, &Edit)> {
        self.changes().filter(|(target, _)| !target.is_the_clusters())
    }

    pub fn has_hidden(&self) -> bool {
        self.changes().any(|(_, edit)| edit.hidden)
    }

    /// Adds a later edit. The target keeps its first `before`.
    pub fn add(&mut self, target: Target, mut edit: Edit) {
        if let (Target::Path(path), true) = (&target, edit.emptied) {
            for child in self.below(path).map(|(child, _)| Target::Path(child.to_owned())).collect::<Vec<_>>() {
                Arc::make_mut(&mut self.edits).remove(&child);
            }
        }
        self.recent.insert(target.clone());
        let edits = Arc::make_mut(&mut self.edits);
        let is_unread = |entry: &Entry| entry.kind == Kind::File && entry.content.is_none();
        if let Some(mut earlier) = edits.remove(&target) {
            if let (State::Entry(first), State::Entry(between)) = (&mut earlier.before, &edit.before)
                && is_unread(first)
                && earlier.after.entry().is_some_and(is_unread)
            {
                // A large file is read only once an edit needs its bytes.
                first.content.clone_from(&between.content);
            }
            let was_directory = earlier.before.entry().is_some_and(|entry| entry.kind == Kind::Directory);
            edit.emptied = was_directory && (edit.emptied || earlier.emptied);
            edit.hidden |= earlier.hidden;
            edit.before = earlier.before;
        }
        edits.insert(target, edit);
    }

    pub fn extend(&mut self, later: Self) {
        for (target, edit) in Arc::unwrap_or_clone(later.edits) {
            self.add(target, edit);
        }
    }

    pub fn edits_mut(&mut self) -> impl Iterator<Item = (&Target, &mut Edit)> {
        Arc::make_mut(&mut self.edits).iter_mut()
    }

    pub fn retain(&mut self, keep: impl Fn(&Target) -> bool) {
        Arc::make_mut(&mut self.edits).retain(|target, _| keep(target));
        self.recent.retain(keep);
    }

    pub fn memos(&self, memo: Memo) -> impl Iterator<Item = (&str, &str)> {
        let memos =
            self.edits.range(Target::Memo(memo, String::new())..).map_while(move |(target, edit)| match target {
                Target::Memo(kind, unit) if *kind == memo => Some((unit.as_str(), edit)),
                _ => None,
            });
        memos.filter_map(|(unit, edit)| Some((unit, edit.after.value()?)))
    }

    /// The edits of paths anywhere below `folder`.
    pub(super) fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a Edit)> + use<'a> {
        let prefix = join(folder, "");
        let edits = self.edits.range((Excluded(Target::Path(prefix.clone())), Unbounded));
        edits.map_while(move |(target, edit)| Some((target.path().filter(|path| path.starts_with(&prefix))?, edit)))
    }

    /// The staged names directly inside `folder`.
    pub(super) fn children<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a str> {
        self.below(folder).filter(move |(path, _)| parent(path) == folder).map(|(path, _)| file_name(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the first of these states is taken to hold, once edits have led through them all.
    fn first_content(states: &[(Kind, Option<&str>)], last: (&str, &str)) -> Option<Vec<u8>> {
        let state = |(kind, text): &(Kind, Option<&str>)| {
            let content = text.map(|text| text.as_bytes().into());
            State::Entry(Entry { kind: kind.clone(), attributes: Default::default(), content })
        };
        let last = [(Kind::File, Some(last.0)), (Kind::File, Some(last.1))];
        let (target, mut staged) = (Target::Path("/large".to_owned()), Staged::default());
        for pair in states.windows(2).chain([&last[..]]) {
            let (before, after) = (state(&pair[0]), state(&pair[1]));
            staged
                .add(target.clone(), Edit { before, after, identity: Identity::root(), hidden: false, emptied: false });
        }
        staged.get(&target)?.before.entry()?.content.as_deref().map(Vec::from)
    }

    fn with(paths: &[&str], emptied: bool, mut staged: Staged) -> Staged {
        let [before, after] = [Kind::Directory, Kind::Absent].map(|kind| State::Entry(Entry::new(kind)));
        let edit = Edit { before, after, identity: Identity::root(), hidden: false, emptied };
        paths.iter().for_each(|path| staged.add(Target::Path((*path).to_owned()), edit.clone()));
        staged
    }

    fn paths(staged: &Staged) -> Vec<&str> {
        staged.iter().filter_map(|(target, _)| target.path()).collect()
    }

    #[test]
    fn a_folder_holds_only_what_lies_below_it() {
        let staged = with(&["/", "/a", "/a.d", "/a/b", "/a/b/c", "/a0"], false, Staged::default());
        assert_eq!(staged.children("/").collect::<Vec<_>>(), ["a", "a.d", "a0"]);
        assert_eq!(staged.children("/a").collect::<Vec<_>>(), ["b"]);
        assert_eq!(paths(&with(&["/a"], true, staged)), ["/", "/a", "/a.d", "/a0"]);
    }

    #[test]
    fn a_barrier_sees_what_was_edited_since_the_last() {
        let mut staged = with(&["/a", "/b"], false, Staged::default());
        staged.pass_barrier();
        let later = with(&["/b", "/c"], false, staged.clone());
        assert_eq!((paths(&later.recent()), paths(&staged)), (vec!["/b", "/c"], vec!["/a", "/b"]));
    }

    #[test]
    fn an_unread_file_takes_on_only_its_own_bytes() {
        let unread = (Kind::File, None);
        assert_eq!(first_content(&[unread.clone(), unread.clone()], ("old", "new")), Some("old".into()));
        let replaced = [unread, (Kind::Absent, None), (Kind::File, Some("other"))];
        assert_eq!(first_content(&replaced, ("other", "new")), None);
    }
}

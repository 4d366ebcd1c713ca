//! Files, folders and links in the staged view.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::entry::{Attributes, Entry, Kind, ancestors, join, parent};
use super::observed::{LARGEST_FILE, Read, SMALL_FILE};
use super::staged::{State, Target};
use super::view::{Halt, View, Viewed, all};
use crate::model::Error;

/// As many links as the kernel follows.
const MOST_LINKS: usize = 40;

/// A file's path as it was asked for, and its bytes.
pub type NamedFile = (String, Arc<[u8]>);

/// Files as the readers in `formats` take them.
pub fn borrowed(files: &[NamedFile]) -> Vec<(&str, &[u8])> {
    files.iter().map(|(path, content)| (path.as_str(), &**content)).collect()
}

impl View<'_> {
    /// The path that `path` leads to once every link is followed.
    pub fn resolve(&mut self, path: &str) -> Viewed<String> {
        self.walk(path, true)
    }

    /// Like `resolve`, but a link at the end is itself the result.
    pub fn resolve_folder(&mut self, path: &str) -> Viewed<String> {
        self.walk(path, false)
    }

    fn walk(&mut self, path: &str, follow_last: bool) -> Viewed<String> {
        let names = |path: &str| -> Vec<String> {
            path.rsplit('/').filter(|name| !matches!(*name, "" | ".")).map(str::to_owned).collect()
        };
        let mut ahead = names(&self.absolute(path)?);
        let mut at = "/".to_owned();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                at = parent(&at).to_owned();
                continue;
            }
            let next = join(&at, &name);
            let Some(kind) = self.known_kind(&next)? else {
                let whole = ahead.iter().rev().fold(next, |path, name| join(&path, name));
                return Err(self.read_path(whole, SMALL_FILE));
            };
            match kind {
                Kind::Link(_) if links == MOST_LINKS => {
                    return Err(Error::task(format!("{path} leads through a loop of links")).into());
                }
                Kind::Link(to) if follow_last || !ahead.is_empty() => {
                    links += 1;
                    ahead.extend(names(&to));
                    if to.starts_with('/') {
                        at = "/".to_owned();
                    }
                }
                _ => at = next,
            }
        }
        Ok(at)
    }

    fn absolute(&mut self, path: &str) -> Viewed<String> {
        if path.is_empty() || path.contains('\0') {
            return Err(Error::input("a path is empty or holds a NUL").into());
        }
        Ok(match path.strip_prefix('~') {
            _ if path.starts_with('/') => path.to_owned(),
            Some(rest) => {
                let (user, below) = rest.split_once('/').unwrap_or((rest, ""));
                let plain = user.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
                let home = if plain { self.probe_text(format!("printf %s ~{user}"))? } else { String::new() };
                if !home.starts_with('/') {
                    return Err(Error::task(format!("{path} names a user who does not exist")).into());
                }
                format!("{home}/{below}")
            }
            None => join(&self.probe_text("printf %s \"$PWD\"")?, path),
        })
    }

    fn read_path(&mut self, path: String, content_limit: u64) -> Halt {
        let read = Read::Path { path: path.clone(), content_limit };
        if !self.observed.answered.contains(&read) {
            return self.want(read);
        }
        let limit = if content_limit == LARGEST_FILE { ", or is larger than 32 MiB" } else { "" };
        Error::task(format!("{path} may not be read by {}{limit}", self.identity)).hint("try `become: true`").into()
    }

    /// Whether an edit or a missing folder above `path` settles that the host has nothing there.
    fn is_cut_off(&self, path: &str) -> bool {
        ancestors(parent(path)).any(|folder| {
            self.edits(&Target::Path(folder.to_owned())).any(|edit| edit.hides_children())
                || self.observed.kinds.get(folder).is_some_and(|kind| *kind != Kind::Directory)
        })
    }

    fn known_kind(&self, resolved: &str) -> Viewed<Option<Kind>> {
        Ok(match self.staged_state(&Target::Path(resolved.to_owned()))?.and_then(State::entry) {
            Some(entry) => Some(entry.kind.clone()),
            None if resolved == "/" => Some(Kind::Directory),
            None if self.is_cut_off(resolved) => Some(Kind::Absent),
            None => self.observed.kinds.get(resolved).cloned(),
        })
    }

    fn kind_at(&mut self, resolved: &str) -> Viewed<Kind> {
        self.known_kind(resolved)?.ok_or_else(|| self.read_path(resolved.to_owned(), SMALL_FILE))
    }

    /// What `path` leads to.
    pub fn kind(&mut self, path: &str) -> Viewed<Kind> {
        let resolved = self.resolve(path)?;
        self.kind_at(&resolved)
    }

    pub fn entry(&mut self, resolved: &str) -> Viewed<Entry> {
        let target = Target::Path(resolved.to_owned());
        let content = self.observed.contents.get(resolved).cloned();
        if let Some(entry) = self.staged_state(&target)?.and_then(State::entry) {
            let content = entry.content.clone().or(content.filter(|_| entry.kind == Kind::File));
            return Ok(Entry { content, ..entry.clone() });
        }
        let entry = match (self.kind_at(resolved)?, self.observed.attributes.get(resolved)) {
            (Kind::Absent, _) => Entry::default(),
            (kind, Some(attributes)) => Entry { kind, attributes: attributes.clone(), content },
            (_, None) => return Err(self.read_path(resolved.to_owned(), SMALL_FILE)),
        };
        self.effects.seen.extend(State::Entry(entry.clone()).digests(&target));
        Ok(entry)
    }

    /// The bytes of the file that `path` leads to, or `None` if there is none.
    pub fn read(&mut self, path: &str) -> Viewed<Option<Arc<[u8]>>> {
        let resolved = self.resolve(path)?;
        match self.entry(&resolved)? {
            Entry { kind: Kind::Absent, .. } => Ok(None),
            Entry { kind: Kind::File, content: None, .. } => Err(self.read_path(resolved, LARGEST_FILE)),
            Entry { kind: Kind::File, content, .. } => Ok(content),
            // A link to /dev/null is how a drop-in is masked.
            Entry { kind: Kind::Special, .. } if resolved == "/dev/null" => Ok(Some(Arc::default())),
            Entry { kind, .. } => Err(Error::task(format!("{path} is {}, not a file", kind.noun())).into()),
        }
    }

    /// The names in a folder that end in `suffix`. A missing folder has none.
    pub fn list(&mut self, path: &str, suffix: &'static str) -> Viewed<BTreeSet<String>> {
        let read = Read::Folder { path: path.to_owned(), suffix };
        let unanswered = !self.observed.answered.contains(&read);
        let folder = match self.resolve(path) {
            Err(Halt::Unread) if unanswered => return Err(self.want(read)),
            other => other?,
        };
        if self.kind_at(&folder)? != Kind::Directory {
            return Ok(BTreeSet::new());
        }
        let mut names: BTreeSet<String> = match self.observed.listings.get(&(folder.clone(), suffix.to_owned())) {
            Some(names) => names.iter().cloned().collect(),
            None if self.is_cut_off(&join(&folder, "any")) => BTreeSet::new(),
            None if unanswered => return Err(self.want(read)),
            None => return Err(Error::task(format!("{path} may not be listed by {}", self.identity)).into()),
        };
        let staged = self.staged.children(&folder).chain(self.effects.edits.children(&folder));
        names.extend(staged.filter(|name| name.ends_with(suffix) && !name.starts_with('.')).map(str::to_owned));
        let mut present = BTreeSet::new();
        for name in names {
            if self.kind_at(&join(&folder, &name))? != Kind::Absent {
                present.insert(name);
            }
        }
        Ok(present)
    }

    /// The `.conf` files of several folders, by name. Of two with one name, the earlier folder's counts.
    pub fn drop_ins(&mut self, folders: &[impl AsRef<str>]) -> Viewed<Vec<NamedFile>> {
        let listings = all(folders.iter().map(|folder| self.list(folder.as_ref(), ".conf")))?;
        let mut by_name = std::collections::BTreeMap::new();
        for (folder, names) in folders.iter().zip(listings) {
            for name in names {
                let path = join(folder.as_ref(), &name);
                by_name.entry(name).or_insert(path);
            }
        }
        self.read_all(by_name.into_values())
    }

    /// Those of the files that exist.
    pub fn read_all(&mut self, paths: impl IntoIterator<Item = String>) -> Viewed<Vec<NamedFile>> {
        let files = all(paths.into_iter().map(|path| Ok(self.read(&path)?.map(|content| (path, content)))))?;
        Ok(files.into_iter().flatten().collect())
    }

    /// Makes `entry` stand at a resolved path.
    pub fn put(&mut self, resolved: &str, entry: Entry) -> Viewed<()> {
        let before = self.entry(resolved)?;
        if entry.kind != Kind::Absent && self.kind_at(parent(resolved))? != Kind::Directory {
            let error = Error::task(format!("cannot create {resolved}: there is no directory {}", parent(resolved)));
            return Err(error.hint("create it first, with the file module").into());
        }
        let emptied = before.kind == Kind::Directory && entry.kind != Kind::Directory;
        self.stage(Target::Path(resolved.to_owned()), State::Entry(before), State::Entry(entry), emptied);
        Ok(())
    }

    /// Writes through any link, and keeps the file's attributes. Returns the resolved path.
    pub fn write(&mut self, path: &str, content: &[u8]) -> Viewed<String> {
        self.read(path)?;
        let resolved = self.resolve(path)?;
        let entry = self.entry(&resolved)?;
        if entry.kind == Kind::Special {
            return Err(Error::task(format!("{path} leads to {resolved}, which is not a file")).into());
        }
        self.put(&resolved, Entry { kind: Kind::File, content: Some(content.into()), ..entry })?;
        Ok(resolved)
    }

    /// Edits a file, making it and its folders, readable by all, if they are missing.
    pub fn edit(&mut self, path: &str, change: impl FnOnce(&[u8]) -> Vec<u8>) -> Viewed<()> {
        let old = self.read(path)?;
        for folder in self.make_directories(parent(path))? {
            self.set_mode(&folder, 0o755)?;
        }
        let resolved = self.write(path, &change(old.as_deref().unwrap_or_default()))?;
        if old.is_none() { self.set_mode(&resolved, 0o644) } else { Ok(()) }
    }

    pub fn set_mode(&mut self, resolved: &str, mode: u32) -> Viewed<()> {
        let entry = self.entry(resolved)?;
        self.put(resolved, Entry { attributes: Attributes { mode: Some(mode), ..entry.attributes }, ..entry })
    }

    /// Makes a folder and those above it. Returns the ones that it made.
    pub fn make_directories(&mut self, path: &str) -> Viewed<Vec<String>> {
        let mut missing = Vec::new();
        let mut at = self.resolve(path)?;
        loop {
            match self.kind_at(&at)? {
                Kind::Directory => break,
                Kind::Absent => missing.push(at.clone()),
                other => return Err(Error::task(format!("{at} is {}, not a directory", other.noun())).into()),
            }
            at = parent(&at).to_owned();
        }
        for folder in missing.iter().rev() {
            self.put(folder, Entry::new(Kind::Directory))?;
        }
        Ok(missing)
    }

    /// Whether the staged edits, rather than a probe of the host, say what stands at a resolved path.
    pub fn is_staged(&self, resolved: &str) -> bool {
        self.edits(&Target::Path(resolved.to_owned())).next().is_some() || self.is_cut_off(resolved)
    }

    /// What a staged edit of this very path leaves there.
    pub fn staged_kind(&self, resolved: &str) -> Option<&Kind> {
        Some(&self.edits(&Target::Path(resolved.to_owned())).next()?.after.entry()?.kind)
    }

    /// Removes a folder that the staged edits leave empty. If it is not empty by then, it stays.
    pub fn remove_empty_folder(&mut self, resolved: &str) -> Viewed<()> {
        let before = State::Entry(self.entry(resolved)?);
        self.stage(Target::Path(resolved.to_owned()), before, State::Entry(Entry::default()), false);
        Ok(())
    }

    /// The paths below a resolved folder at which staged edits have left something.
    pub fn staged_below(&self, folder: &str) -> Vec<String> {
        let present =
            self.staged.below(folder).filter(|(_, it)| it.after.entry().is_some_and(|it| it.kind != Kind::Absent));
        present.map(|(path, _)| path.to_owned()).collect()
    }

    /// Whether a staged edit removes something at, above or below a resolved path.
    pub fn removes_near(&self, resolved: &str) -> bool {
        let above = ancestors(resolved).filter_map(|path| self.staged.get(&Target::Path(path.to_owned())));
        let mut edits = above.chain(self.staged.below(resolved).map(|(_, edit)| edit));
        edits.any(|edit| {
            edit.emptied || edit.is_change() && edit.after.entry().is_some_and(|it| it.kind == Kind::Absent)
        })
    }

    /// Records that what stands at `path` is known only after apply.
    pub fn make_unknown(&mut self, path: &str) -> Viewed<()> {
        let resolved = self.resolve(path)?;
        let before = State::Entry(self.entry(&resolved)?);
        self.stage(Target::Path(resolved), before, State::Unknown, false);
        Ok(())
    }
}

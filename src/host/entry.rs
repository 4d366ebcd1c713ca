//! What stands at one path.

use std::sync::Arc;

use sha2::{Digest, Sha256};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    #[default]
    Absent,
    File,
    Directory,
    Link(String),
    /// A device, socket or pipe.
    Special,
}

impl Kind {
    pub fn noun(&self) -> &'static str {
        match self {
            Self::Absent => "missing",
            Self::File => "a file",
            Self::Directory => "a directory",
            Self::Link(_) => "a link",
            Self::Special => "a device, socket or pipe",
        }
    }
}

/// A user or a group. Only the id counts; the name is for people.
#[derive(Clone, Debug, Eq)]
pub struct Principal {
    pub id: u32,
    pub name: String,
}

impl PartialEq for Principal {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// `None` stands for whatever the host gives a new file.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub owner: Option<Principal>,
    pub group: Option<Principal>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Entry {
    pub kind: Kind,
    pub attributes: Attributes,
    /// `None` for anything but a file, and for a file too large to have been read unasked.
    pub content: Option<Arc<[u8]>>,
}

impl Entry {
    pub fn new(kind: Kind) -> Self {
        Self { kind, ..Self::default() }
    }

    pub fn sha256(&self) -> Option<String> {
        self.content.as_ref().map(|content| hex::encode(Sha256::digest(content)))
    }
}

pub fn parent(path: &str) -> &str {
    match path.rsplit_once('/') {
        Some((parent, _)) if !parent.is_empty() => parent,
        _ => "/",
    }
}

/// `path` and the folders above it, short of the root.
pub(super) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |&at| Some(parent(at))).take_while(|&at| at != "/")
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub fn join(folder: &str, path: &str) -> String {
    if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", folder.trim_end_matches('/')) }
}

/// Whether `path` is `folder` or lies below it.
pub fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder.trim_end_matches('/')).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

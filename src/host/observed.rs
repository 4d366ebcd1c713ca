//! What has been read from a host, and the reads that add to it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::entry::{Attributes, Kind, Principal};
use super::record::records;
use crate::ssh::{Output, quote};

/// Files up to this size come along with their attributes, which saves a round trip.
pub const SMALL_FILE: u64 = 256 << 10;
/// The largest file that kmend compares or edits.
pub const LARGEST_FILE: u64 = 32 << 20;

/// A question to a host. None of them changes anything.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Read {
    Path {
        path: String,
        content_limit: u64,
    },
    /// The names in a folder that end in `suffix`, and those files.
    Folder {
        path: String,
        suffix: &'static str,
    },
    /// A read-only shell script.
    Probe(String),
    /// Likewise, but slow, and with an answer that time alone does not change.
    Trial(String),
}

impl Read {
    pub fn script(&self) -> String {
        match self {
            Self::Path { path, content_limit } => format!("k_path {} {content_limit}", quote(path)),
            Self::Folder { path, suffix } => format!("k_folder {} {} {SMALL_FILE}", quote(path), quote(suffix)),
            Self::Probe(script) | Self::Trial(script) => script.clone(),
        }
    }
}

/// Paths are resolved ones: no link stands in their folders.
#[derive(Debug, Default)]
pub struct Observed {
    pub(super) kinds: HashMap<String, Kind>,
    pub(super) attributes: HashMap<String, Attributes>,
    pub(super) contents: HashMap<String, Arc<[u8]>>,
    pub(super) listings: HashMap<(String, String), Vec<String>>,
    pub(super) probes: HashMap<Read, Arc<Output>>,
    /// Asking again would tell nothing new, so what these left open cannot be read.
    pub(super) answered: HashSet<Read>,
}

impl Observed {
    pub fn learn(&mut self, read: Read, output: Output) {
        if let Read::Probe(_) | Read::Trial(_) = read {
            self.probes.insert(read, Arc::new(output));
            return;
        }
        // The first sight of a path stands: it is what the plan shows, and what a commit checks.
        for (record_kind, mut record) in records(&output.stdout) {
            let path = record.field();
            let kind = match record_kind.as_str() {
                "absent" => Kind::Absent,
                "file" => Kind::File,
                "directory" => Kind::Directory,
                "special" => Kind::Special,
                "link" => Kind::Link(record.field()),
                other => {
                    self.learn_detail(other, path, record);
                    continue;
                }
            };
            self.kinds.entry(path).or_insert(kind);
        }
        self.answered.insert(read);
    }

    fn learn_detail(&mut self, record_kind: &str, path: String, mut record: super::record::Record) {
        match record_kind {
            "attributes" => self.attributes.extend(
                parse_attributes(&record.field()).filter(|_| !self.attributes.contains_key(&path)).map(|a| (path, a)),
            ),
            "content" => drop(self.contents.entry(path).or_insert_with(|| record.rest().into())),
            "unreadable" => drop(self.contents.remove(&path)),
            "listing" => drop(self.listings.insert((path, record.field()), Vec::new())),
            "name" => self.listings.entry((path, record.field())).or_default().push(record.field()),
            _ => {}
        }
    }

    /// Forgets processes, units and kernel values, which move by themselves. Files stay as they were reviewed.
    pub fn forget_probes(&mut self) {
        self.probes.retain(|read, output| matches!(read, Read::Trial(_)) && output.status == 0);
    }
}

fn parse_attributes(text: &str) -> Option<Attributes> {
    let [_size, mode, uid, gid, user, group] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
    let principal = |id: &str, name: &str| {
        let name = if name == "UNKNOWN" { id } else { name };
        Some(Principal { id: id.parse().ok()?, name: name.to_owned() })
    };
    Some(Attributes {
        mode: Some(u32::from_str_radix(mode, 8).ok()?),
        owner: Some(principal(uid, user)?),
        group: Some(principal(gid, group)?),
    })
}

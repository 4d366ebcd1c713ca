//! The journal's records as they are stored. `docs/history.md` describes them; a field that is added has a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::entry::{Attributes, Entry, Kind};
use super::process::ProcessId;
use super::staged::{DynamicKey, Edit, State, Target};
use crate::formats::vaulted;

pub(super) const VERSION: u32 = 1;
/// The step by which a roll that failed tells the hosts that were still waiting.
pub const HALTED: &str = "the roll halted before this host's turn";

/// Who runs kmend, when, and with what.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunStamp {
    #[serde(rename = "run")]
    pub id: String,
    pub by: String,
    #[serde(with = "as_text")]
    pub at: Timestamp,
    /// `apply`, `drift`, `undo` and so on. The earliest journals have none, nor any field below.
    pub command: Option<String>,
    pub playbook: Option<String>,
    /// Of the playbook's checkout. It ends in `-dirty` if that held uncommitted changes.
    pub commit: Option<String>,
    pub undoes: Option<String>,
    /// The `id` of the saved plan that the run applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<String>,
    /// The hosts that it changes and that are not among the Kafka hosts, where a later command would not look by itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_hosts: Vec<String>,
}

/// One commit's `manifest.json`, or one line of a run's log.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub(super) version: u32,
    #[serde(flatten)]
    pub stamp: RunStamp,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<PastEdit>,
    /// Kafka's processes at the commit, which therefore started without it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub running: Vec<ProcessId>,
    /// The units that the commit left owing a restart.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub marked: Vec<String>,
    /// The unit whose restart began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarted: Option<String>,
    /// Kafka came back from its restart, and had not failed when the run ended.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub proved: bool,
    /// Something that no journal can put back, such as a command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The cluster that the record is about, if it is not about the host.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<String>,
}

impl Record {
    pub fn new(stamp: &RunStamp) -> Self {
        let (edits, running, marked, restarted, proved, step, cluster) = Default::default();
        Self { version: VERSION, stamp: stamp.clone(), edits, running, marked, restarted, proved, step, cluster }
    }

    pub fn of_step(stamp: &RunStamp, step: &str) -> Self {
        Self { step: Some(vaulted::mask(step)), ..Self::new(stamp) }
    }

    pub fn of_restart(stamp: &RunStamp, unit: &str, step: Option<String>) -> Self {
        Self { restarted: Some(unit.to_owned()), step, ..Self::new(stamp) }
    }

    pub fn of_proof(stamp: &RunStamp) -> Self {
        Self { proved: true, ..Self::new(stamp) }
    }

    pub fn of_edit(stamp: &RunStamp, edit: PastEdit) -> Self {
        Self { edits: vec![edit], ..Self::new(stamp) }
    }

    pub(super) fn line(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Edited {
    Path(String),
    Kernel(String),
    Unit(String),
    Dynamic(DynamicKey),
}

impl Edited {
    pub fn name(&self) -> String {
        match self {
            Self::Path(name) | Self::Kernel(name) | Self::Unit(name) => name.clone(),
            Self::Dynamic(key) => key.name(),
        }
    }

    pub fn target(&self) -> Target {
        match self.clone() {
            Self::Path(path) => Target::Path(path),
            Self::Kernel(key) => Target::Kernel(key),
            Self::Unit(unit) => Target::Enabled(unit),
            Self::Dynamic(key) => Target::Dynamic(key),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastEdit {
    #[serde(flatten)]
    pub edited: Edited,
    pub before: PastState,
    pub after: PastState,
    /// Whether a diff must not show it. The earliest journals do not say.
    pub hidden: Option<bool>,
    /// Whether a folder went with all that it held. The earliest journals do not say.
    pub emptied: Option<bool>,
}

impl PastEdit {
    pub fn new(edited: Edited, edit: &Edit) -> Self {
        // An undo has no vault to tell it what is secret.
        let is_vaulted = |state: &State| match state {
            State::Entry(entry) => {
                entry.content.as_deref().is_some_and(|it| vaulted::is_in(&String::from_utf8_lossy(it)))
            }
            other => other.value().is_some_and(vaulted::is_in),
        };
        let hidden = edit.hidden || vaulted::is_in_use() && (is_vaulted(&edit.before) || is_vaulted(&edit.after));
        let (before, after) = (PastState::of(&edit.before), PastState::of(&edit.after));
        Self { edited, before, after, hidden: Some(hidden), emptied: Some(edit.emptied) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum PastState {
    Entry(PastEntry),
    Value(Option<String>),
}

impl PastState {
    pub fn of(state: &State) -> Self {
        state.entry().map_or_else(|| Self::Value(state.value().map(str::to_owned)), |it| Self::Entry(PastEntry::of(it)))
    }

    /// The same on every laptop. `PastState::of` gives that of a staged edit's side.
    pub fn digest(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(self).unwrap_or_default()))
    }

    pub fn entry(&self) -> Option<&PastEntry> {
        if let Self::Entry(entry) = self { Some(entry) } else { None }
    }

    pub fn value(&self) -> Option<&str> {
        if let Self::Value(value) = self { value.as_deref() } else { None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PastEntry {
    is: String,
    link: Option<String>,
    /// `None` for a large file that the run had no need to read.
    pub sha256: Option<String>,
    pub mode: Option<u32>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
}

impl PastEntry {
    pub fn of(entry: &Entry) -> Self {
        let Attributes { mode, owner, group } = &entry.attributes;
        Self {
            is: entry.kind.noun().to_owned(),
            link: if let Kind::Link(to) = &entry.kind { Some(to.clone()) } else { None },
            sha256: entry.sha256(),
            mode: *mode,
            uid: owner.as_ref().map(|it| it.id),
            gid: group.as_ref().map(|it| it.id),
        }
    }

    pub fn kind(&self) -> Kind {
        let plain = [Kind::Absent, Kind::File, Kind::Directory].into_iter().find(|kind| kind.noun() == self.is);
        self.link.clone().map(Kind::Link).or(plain).unwrap_or(Kind::Special)
    }
}

mod as_text {
    use jiff::Timestamp;
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub fn serialize<S: Serializer>(at: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(at)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Timestamp, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_a_vaulted_value_on_either_side_is_recorded_as_hidden() {
        vaulted::remember("journal-zzq");
        let is_hidden = |sides: [&str; 2]| {
            let file = |text: &str| Entry { content: Some(text.as_bytes().into()), ..Entry::new(Kind::File) };
            let [before, after] = sides.map(|text| State::Entry(file(text)));
            let edit = Edit { before, after, identity: Default::default(), hidden: false, emptied: false };
            PastEdit::new(Edited::Path("/f".into()), &edit).hidden
        };
        let cases = [["a=1", "a=journal-zzq"], ["a=journal-zzq", "a=1"], ["a=1", "a=2"]];
        assert_eq!(cases.map(is_hidden), [true, true, false].map(Some));
    }
}

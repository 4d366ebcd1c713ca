//! A saved plan: the changes that an apply may make. It is a stored format, and all its text is masked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::ChangeKind;

pub const SAVED_VERSION: u64 = 1;
/// Tells the file from the output of `--format json`, which has much the same fields.
pub const SAVED_KIND: &str = "kmend saved plan";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedPlan {
    pub kind: String,
    pub version: u64,
    pub made_by: String,
    pub made_at: String,
    /// Tells this plan's runs from others in a journal. The earliest plans have none, nor `clock`, `inputs` or `marked`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The time that the playbook saw.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<String>,
    pub selection: Selection,
    pub hosts: Vec<SavedHost>,
    pub cluster: Vec<SavedChange>,
    /// A forecast, which binds nothing.
    pub waves: Vec<Vec<String>>,
}

/// The arguments that chose the tasks and the hosts.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Selection {
    pub playbook: Option<PathBuf>,
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub no_restart: bool,
    /// Any of their values may be a secret, so none is kept.
    pub had_extra_vars: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SavedHost {
    pub name: String,
    pub changes: Vec<SavedChange>,
    pub steps: Vec<String>,
    /// The units of Kafka that may be stopped.
    pub units: BTreeSet<String>,
    pub restart: Vec<String>,
    pub restart_pending: Vec<String>,
    /// By a command's text: for each time that it runs, the SHA-256 of all that it is given, with the secrets masked.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Vec<String>>,
    /// The commits of earlier runs that the restart brings in.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub marked: BTreeSet<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SavedChange {
    pub kind: ChangeKind,
    pub target: String,
    pub diff: String,
    /// The SHA-256 of the old file with its secrets masked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// What shows that it is done. A step has none, nor has a change to secrets alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<After>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum After {
    /// `None` stands for anything.
    Path {
        is: String,
        mode: Option<u32>,
        owner: Option<u32>,
        group: Option<u32>,
        content: Option<Content>,
    },
    Kernel(String),
    Enabled(String),
    Dynamic {
        cluster: String,
        broker: Option<i32>,
        key: String,
        value: String,
    },
    Topic {
        cluster: String,
        name: String,
        partitions: Option<usize>,
        replicas: Option<usize>,
        config: BTreeMap<String, Option<String>>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    /// The SHA-256 of the new file with its secrets masked.
    pub digest: String,
    /// Lines, counted from 0, that it leaves out: only the old file showed them to be secret.
    pub without: BTreeSet<usize>,
}

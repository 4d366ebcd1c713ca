//! What the hosts' journals say of past runs. Its JSON form is a public format, and holds no value or content.

use serde::Serialize;

use super::{ChangeKind, Error};

pub const HISTORY_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct History {
    pub version: u32,
    /// Newest first.
    pub runs: Vec<RunSummary>,
    /// How many more there are.
    pub older: usize,
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct RunSummary {
    pub id: String,
    /// In RFC 3339's form.
    pub at: String,
    pub by: String,
    pub command: Option<String>,
    pub playbook: Option<String>,
    pub commit: Option<String>,
    pub undoes: Option<String>,
    pub hosts: Vec<HostSummary>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct HostSummary {
    pub name: String,
    pub changes: Vec<ChangeSummary>,
    /// Units.
    pub restarted: Vec<String>,
    /// What no undo can take back.
    pub steps: Vec<String>,
    pub rolled_back: bool,
    pub undone_by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct ChangeSummary {
    pub kind: ChangeKind,
    pub target: String,
}

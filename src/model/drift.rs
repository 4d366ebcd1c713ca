//! What `kmend drift` found, and what it corrected. Its JSON form is a public format.

use serde::Serialize;

use super::named::named;
use super::{ChangeKind, Error, Failure, Trip};

pub const DRIFT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Drift {
    pub version: u32,
    pub hosts: Vec<HostDrift>,
    /// What is still there.
    pub drift: Vec<Difference>,
    pub corrected: Vec<Difference>,
    /// Hosts, in the order of their restarts.
    pub restarted: Vec<String>,
    pub not_checked: Vec<Unchecked>,
    /// The guards that refused the correction.
    pub guards: Vec<Trip>,
    pub errors: Vec<Error>,
}

impl Drift {
    /// For a run that did not get as far as the hosts.
    pub fn failed(errors: Vec<Error>) -> Self {
        Self { version: DRIFT_VERSION, errors, ..Self::default() }
    }

    pub fn failure(&self) -> Option<Failure> {
        let refused = (!self.guards.is_empty()).then_some(Failure::Refused);
        let found = (!self.drift.is_empty()).then_some(Failure::Found);
        self.errors.first().map(|error| error.failure).or(refused).or(found)
    }

    pub fn hosts_that_are(&self, state: HostState) -> usize {
        self.hosts.iter().filter(|host| host.state == state).count()
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct HostDrift {
    pub name: String,
    pub state: HostState,
}

named! {
    HostState {
        Clean = "clean",
        Drifted = "drifted",
        Unreachable = "unreachable",
        Failed = "failed",
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// `None` is the cluster.
    pub host: Option<String>,
    pub kind: DriftKind,
    pub target: String,
    /// The diff that corrects it, with secrets masked, or a line for each thing that differs.
    pub detail: String,
    /// Why `--fix` leaves it.
    pub left: Option<Left>,
    /// How often kmend has lately corrected it before.
    pub times_corrected: usize,
}

impl Difference {
    pub fn new(host: Option<&str>, kind: DriftKind, target: impl Into<String>, detail: impl Into<String>) -> Self {
        let host = host.map(str::to_owned);
        Self { host, kind, target: target.into(), detail: detail.into(), left: None, times_corrected: 0 }
    }

    /// What stays the same for as long as the difference lasts.
    pub fn identity(&self) -> (Option<&str>, DriftKind, &str) {
        (self.host.as_deref(), self.kind, &self.target)
    }

    pub fn keeps_coming_back(&self) -> bool {
        self.times_corrected >= FIGHT
    }
}

/// After this many corrections of one thing, something else is taken to be reverting it.
pub const FIGHT: usize = 2;

named! {
    DriftKind {
        File = "file",
        Kernel = "kernel",
        Unit = "unit",
        DynamicConfig = "dynamic_config",
        Topic = "topic",
        Restart = "restart_pending",
        Leaders = "leaders",
    }
}

impl DriftKind {
    /// `None` for what only an apply can tell.
    pub fn of(change: ChangeKind) -> Option<Self> {
        match change {
            ChangeKind::File | ChangeKind::Directory | ChangeKind::Link => Some(Self::File),
            ChangeKind::Kernel => Some(Self::Kernel),
            ChangeKind::Unit => Some(Self::Unit),
            ChangeKind::DynamicConfig => Some(Self::DynamicConfig),
            ChangeKind::Topic => Some(Self::Topic),
            ChangeKind::Unfinished => Some(Self::Restart),
            ChangeKind::Command | ChangeKind::Unknown => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Left {
    pub kind: Why,
    pub message: String,
}

named! {
    Why {
        Restart = "needs_restart",
        Held = "held",
        Step = "needs_apply",
        RolledBack = "rolled_back",
        Reverted = "reverted",
        Unchecked = "hosts_unchecked",
        Playbook = "not_in_playbook",
    }
}

impl Why {
    pub fn because(self, message: impl Into<String>) -> Left {
        Left { kind: self, message: message.into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Unchecked {
    pub host: String,
    pub what: String,
}

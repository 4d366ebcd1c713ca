//! What a preview found, as data. Its JSON form is a public format.

use serde::{Deserialize, Serialize};

use super::named::named;
use super::{Error, Failure};

pub const PLAN_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Plan {
    pub version: u32,
    pub hosts: Vec<HostPlan>,
    /// Topics, which change before the roll, and dynamic configs, which change once, after the last wave.
    pub cluster: Vec<Change>,
    /// A forecast: each wave is chosen again from the cluster's state when its turn comes.
    pub waves: Vec<Vec<String>>,
    /// The guards that tripped and were not waived.
    pub guards: Vec<Trip>,
    /// The holds that keep an apply off.
    pub holds: Vec<Error>,
    pub errors: Vec<Error>,
}

impl Plan {
    pub fn has_work(&self) -> bool {
        !self.cluster.is_empty() || self.hosts.iter().any(HostPlan::has_work)
    }

    /// Why this plan cannot be applied, if it cannot.
    pub fn obstacle(&self) -> Option<Failure> {
        let tripped = (!self.guards.is_empty() || !self.holds.is_empty()).then_some(Failure::Refused);
        self.errors.first().map(|error| error.failure).or(tripped)
    }
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct HostPlan {
    pub name: String,
    pub changes: Vec<Change>,
    /// Waits and commands that run but are declared to change nothing.
    pub steps: Vec<String>,
    /// Why this run restarts Kafka here.
    pub restart: Vec<String>,
    /// Why Kafka needs a restart that this run will not make.
    pub restart_pending: Vec<String>,
    pub notes: Vec<String>,
}

impl HostPlan {
    /// Masks the free text. Diffs are masked as they are made, when whole files are still at hand.
    pub fn masked(mut self, mask: impl Fn(&str) -> String) -> Self {
        let targets = self.changes.iter_mut().filter(|it| it.kind == ChangeKind::Command).map(|it| &mut it.target);
        targets.chain(&mut self.steps).chain(&mut self.notes).for_each(|text| *text = mask(text));
        self
    }

    pub fn has_work(&self) -> bool {
        !(self.changes.is_empty() && self.steps.is_empty() && self.restart.is_empty())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Change {
    pub kind: ChangeKind,
    pub target: String,
    /// Unified diff lines, with secrets masked.
    pub diff: String,
    /// What Kafka's clients will notice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clients_notice: Vec<String>,
    /// The settings that the diff changes, where its lines have a known syntax.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub settings: Vec<Setting>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Setting {
    pub name: String,
    pub from: Option<String>,
    pub to: Option<String>,
    /// Only a restart brings it into force.
    pub restarts: bool,
    /// Why the profile sets it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

impl Change {
    pub fn new(kind: ChangeKind, target: impl Into<String>, diff: impl Into<String>) -> Self {
        Self { kind, target: target.into(), diff: diff.into(), clients_notice: Vec::new(), settings: Vec::new() }
    }

    /// Tells the cluster's changes to topics from its dynamic configs.
    pub fn is_about_topics(&self) -> bool {
        matches!(self.kind, ChangeKind::Topic | ChangeKind::Unfinished) || self.target.starts_with("topic ")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    File,
    Directory,
    Link,
    Kernel,
    Unit,
    DynamicConfig,
    Topic,
    Command,
    /// Depends on the result of a step that only an apply runs.
    Unknown,
    /// A restart that an interrupted run began and did not prove.
    Unfinished,
}

/// A guard's objection. `kmend_allow` waives it as `guard` or `guard:topic`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Trip {
    pub guard: Guard,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    pub message: String,
}

impl Trip {
    pub fn new(guard: Guard, message: impl Into<String>) -> Self {
        Self { guard, host: None, topic: None, message: message.into() }
    }

    pub fn about_topic(self, topic: &str) -> Self {
        Self { topic: Some(topic.to_owned()), ..self }
    }

    pub fn waiver(&self) -> String {
        match &self.topic {
            Some(topic) => format!("{}:{topic}", self.guard.name()),
            None => self.guard.name().to_owned(),
        }
    }
}

impl From<Trip> for Error {
    fn from(trip: Trip) -> Self {
        let hint = format!("if you mean it, waive the guard with --allow {}", trip.waiver());
        Self { host: trip.host, ..Self::refused(trip.message).hint(hint) }
    }
}

named! {
    Guard {
        Stop = "stop",
        NoSpareReplica = "no-spare-replica",
        NoSpareVoter = "no-spare-voter",
        Degraded = "degraded",
        Identity = "identity",
        DataLoss = "data-loss",
        UncleanElection = "unclean-election",
        MinIsr = "min-isr",
        LessDurable = "less-durable",
        Racks = "racks",
        Partitions = "partitions",
        DiskSpace = "disk-space",
        InvalidValue = "invalid-value",
        UnknownKey = "unknown-key",
        NoEffect = "no-effect",
        CannotStart = "cannot-start",
        Heap = "heap",
        Lockout = "lockout",
        Managed = "managed",
    }
}

//! Where one host stands in a run, and what its preview found.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};

use crate::host::{Edit, Hold, Identity, Node, Staged, Target};
use crate::model::{Change, Error, Trip};
use crate::playbook::{Learned, Value, Var};

/// Cheap to clone, so that a copy can run ahead and find the reads that later tasks will need.
#[derive(Clone, Default)]
pub struct HostRun {
    pub name: String,
    /// The next instruction of the current play.
    pub at: usize,
    pub learned: Learned,
    pub staged: Staged,
    /// Handlers by index, and whether they are sure to run.
    pub notified: BTreeMap<usize, bool>,
    pub looping: Option<Looping>,
    /// Tries of the current task that `until` has rejected.
    pub tries: u32,
    /// A pause that is due before the next try.
    pub pause: Option<Duration>,
    /// An opaque step has run, so the host may differ from what was read for the preview.
    pub after_opaque: bool,
    /// Who looks at Kafka and writes marks: root, if any task runs as root.
    pub admin: Identity,
    /// Targets that a task with an unknown result has edited.
    pub moved: BTreeSet<Target>,
    /// Units restarted in this play.
    pub restarted: BTreeSet<String>,
    /// Units whose restart `--no-restart` has put off.
    pub deferred: BTreeSet<String>,
    pub commits: usize,
    pub failure: Option<Error>,
}

#[derive(Clone)]
pub struct Looping {
    pub items: Arc<[Var]>,
    /// One for each item done; `None` is known after apply.
    pub results: Vec<Option<Value>>,
}

/// A play's index, and an instruction's.
pub type Place = (usize, usize);

/// What a host's preview found. The plan is drawn from it, and the apply is held to it.
#[derive(Default)]
pub struct Findings {
    pub notes: IndexSet<String>,
    pub trips: Vec<Trip>,
    /// Commands and unit actions, in order.
    pub actions: Vec<Change>,
    pub steps: Vec<String>,
    pub restart: IndexSet<String>,
    pub pending: IndexSet<String>,
    /// By the file or dynamic key that clients will notice a change of.
    pub notices: BTreeMap<String, IndexSet<String>>,
    /// Each target's edit at the first barrier, for those that a later task takes back.
    pub interim: BTreeMap<Target, Edit>,
    /// Everything that was staged, at the end.
    pub staged: Staged,
    /// Digests of every state and action that the preview saw or made.
    pub known: HashSet<u64>,
    /// Tasks whose effect only an apply can tell.
    pub uncertain: HashSet<Place>,
    pub variables: Vec<(Place, String, Var)>,
    pub plays: BTreeMap<usize, PlayFindings>,
    /// Restarts that an earlier run began and did not prove.
    pub unfinished: Vec<Node>,
    pub has_job_at_work: bool,
    pub holds: Vec<Hold>,
    pub trace: super::drift::Trace,
    pub admin: Identity,
}

#[derive(Default)]
pub struct PlayFindings {
    pub has_work: bool,
    /// The nodes that this play may stop, by unit. A host with any waits for its turn.
    pub nodes: IndexMap<String, Node>,
    pub is_marked: bool,
    /// Units whose restart is certain, or would be without `--no-restart`.
    pub certain: BTreeSet<String>,
    /// The units that handlers restart.
    pub handlers: BTreeMap<usize, String>,
    /// Units that are started or restarted while they run no Kafka.
    pub started: BTreeSet<String>,
}

impl PlayFindings {
    /// By the unit's name, since the play may only now be installing it.
    pub fn starts_kafka(&self) -> bool {
        self.started.iter().any(|unit| ["kafka", "confluent"].iter().any(|name| unit.contains(name)))
    }
}

//! Where one host stands in a run, and what its preview found.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};

use super::cursor::{Cursor, Position, Section};
use super::notices::{Cause, Notice};
use super::once::Exit;
use crate::host::{Edit, Hold, Identity, Node, Staged, Target, is_named_like_kafka};
use crate::model::{Change, Error, Trip};
use crate::playbook::{Handlers, Learned, Step, Task, Value, Var};

/// Cheap to clone, so that a copy can run ahead and find the reads that later tasks will need.
#[derive(Clone, Default)]
pub struct HostRun {
    pub name: String,
    /// Its own, or for one item that of a host which delegates to it.
    pub thread: Thread,
    pub staged: Staged,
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

/// A host's way through the playbook, apart from the machine on which its tasks act.
#[derive(Clone, Default)]
pub struct Thread {
    /// Whose it is, by name and by index.
    pub host: String,
    pub index: usize,
    pub cursor: Cursor,
    pub learned: Learned,
    pub handlers: Handlers,
    /// By each handler's key.
    pub notified: BTreeMap<String, Notice>,
    /// What each registered task changed.
    pub registered: Arc<BTreeMap<String, Cause>>,
    pub task: TaskRun,
    /// It has met `end_play`, which the other batches have yet to hear.
    pub has_ended_play: bool,
}

/// The current task so far.
#[derive(Clone, Default)]
pub struct TaskRun {
    pub looping: Option<Looping>,
    /// Tries of the current item that `until` has rejected.
    pub tries: u32,
    /// A pause that is due before the next try or item.
    pub pause: Option<Duration>,
    pub changed: Cause,
    /// What an include will go through, once all its items are judged.
    pub included: Vec<Section>,
}

#[derive(Clone)]
pub struct Looping {
    pub items: Arc<[Var]>,
    /// One for each item done; `None` is known after apply.
    pub results: Vec<Option<Value>>,
    /// That of the first item to fail, while the rest go on towards a `rescue`.
    pub failure: Option<Error>,
}

impl HostRun {
    pub fn is_done(&self) -> bool {
        self.thread.cursor.is_done()
    }

    /// As at any failure, what is staged is dropped, and with it what it has notified.
    pub fn discard_staged(&mut self) {
        (self.staged, self.thread.task) = Default::default();
        self.thread.notified.retain(|_, notice| !notice.is_staged);
    }

    pub fn is_delegate(&self) -> bool {
        self.thread.host != self.name
    }
}

impl Thread {
    /// After a handler has run. A flush that may not happen leaves its handlers for the next.
    pub fn drop_notice(&mut self) {
        if let Some(key) = self.cursor.handler().filter(|_| self.cursor.is_sure()) {
            self.notified.remove(key);
        }
    }

    pub fn current_task(&self) -> Option<&Arc<Task>> {
        match self.cursor.step()? {
            Step::Task(task) => Some(task),
            _ => None,
        }
    }
}

/// A play's index, and a position in it.
pub type Place = (usize, Position);

/// What a host's preview found. The plan is drawn from it, and the apply is held to it.
#[derive(Default)]
pub struct Findings {
    pub notes: IndexSet<String>,
    pub trips: Vec<Trip>,
    /// Commands and unit actions, in order.
    pub actions: Vec<Change>,
    pub steps: Vec<String>,
    /// Each command's text as the plan has it, and its call, in order.
    pub commands: Vec<(String, super::step::Call)>,
    /// The commits that the marks name of the nodes that this run may start again.
    pub marked: BTreeSet<String>,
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
    pub uncertain: BTreeMap<Place, Arc<Task>>,
    /// Those of them that may be barriers.
    pub may_act: HashSet<Place>,
    /// The tasks whose step was noted and not run.
    pub pretended: HashSet<Place>,
    pub variables: Vec<(Place, String, Var)>,
    /// The `run_once` tasks that this host took on, and those of them that it skipped.
    pub ran_once: HashSet<Place>,
    pub skipped_once: HashSet<Place>,
    /// Those of them that did not lead on to the next task.
    pub exits: HashMap<Place, Exit>,
    /// What the playbook needs here and kmend cannot do. The preview goes on, to list it all.
    pub lacks: Vec<Error>,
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
    /// The units that handlers restart, by each handler's key.
    pub handlers: BTreeMap<String, String>,
    /// The names of the `run_once` tasks that have work to do here.
    pub once: IndexSet<String>,
    /// Units that are started or restarted while they run no Kafka.
    pub started: BTreeSet<String>,
}

impl PlayFindings {
    /// By the unit's name, since the play may only now be installing it.
    pub fn starts_kafka(&self) -> bool {
        self.started.iter().any(|unit| is_named_like_kafka(unit))
    }
}

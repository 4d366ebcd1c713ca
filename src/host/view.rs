//! The staged view: a host as it was observed, with the edits of earlier tasks laid over it. It does no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cluster_state::{ClusterState, ClusterStates};
use super::entry::Principal;
use super::node::{Hints, Node};
use super::observed::{Observed, Read};
use super::remote::Identity;
use super::staged::{DynamicKey, Edit, Memo, Staged, State, Target};
use crate::formats::sysctl;
use crate::model::{Error, Trip};
use crate::ssh::{Output, quote};

/// Why pure code could not give its answer.
#[derive(Clone, Debug)]
pub enum Halt {
    /// It needs reads, which the view has recorded. Fetch them and ask again.
    Unread,
    /// It depends on a step that only an apply runs.
    Unknown,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub type Viewed<T> = Result<T, Halt>;

/// Like `collect`, but goes on past an unread item, so that the reads of all items share one round trip.
pub fn all<T>(items: impl IntoIterator<Item = Viewed<T>>) -> Viewed<Vec<T>> {
    items.into_iter().collect::<Vec<_>>().into_iter().collect()
}

/// Lets the caller deal with a failure, while other halts pass on.
pub fn attempt<T>(result: Viewed<T>) -> Viewed<Result<T, Error>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Halt::Failed(error)) => Ok(Err(error)),
        Err(halt) => Err(halt),
    }
}

#[derive(Clone, Debug)]
pub enum Want {
    Host(Identity, Read),
    /// The state of the cluster that this node belongs to.
    Cluster(Identity, Box<Node>),
    /// These configs of all topics, in the cluster with this id.
    Topics(String, BTreeSet<String>),
}

/// What pure code did with a view.
#[derive(Debug, Default)]
pub struct Effects {
    pub edits: Staged,
    pub wants: Vec<Want>,
    pub notes: Vec<String>,
    pub trips: Vec<Trip>,
    /// Digests of the observed states that it looked at.
    pub seen: Vec<u64>,
}

pub struct View<'a> {
    pub host: &'a str,
    pub hints: &'a Hints,
    pub(super) identity: Identity,
    pub(super) observed: &'a Observed,
    clusters: &'a ClusterStates,
    pub(super) staged: &'a Staged,
    pub(super) ignores_edits: bool,
    pub(super) is_limited: bool,
    pub effects: Effects,
}

impl<'a> View<'a> {
    pub fn new(
        host: &'a str,
        hints: &'a Hints,
        identity: Identity,
        observed: &'a Observed,
        clusters: &'a ClusterStates,
        staged: &'a Staged,
    ) -> Self {
        let (ignores_edits, is_limited, effects) = Default::default();
        Self { host, hints, identity, observed, clusters, staged, ignores_edits, is_limited, effects }
    }

    /// Looks at the host as it is now, without any staged edit.
    pub fn unstaged<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.ignores_edits, true);
        let result = look(self);
        self.ignores_edits = outer;
        result
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.effects.notes.push(note.into());
    }

    pub fn trip(&mut self, trip: Trip) {
        self.effects.trips.push(Trip { host: Some(self.host.to_owned()), ..trip });
    }

    pub(super) fn want(&mut self, read: Read) -> Halt {
        self.effects.wants.push(Want::Host(self.identity.clone(), read));
        Halt::Unread
    }

    /// The edits of a target, latest first.
    pub(super) fn edits(&self, target: &Target) -> impl Iterator<Item = &Edit> + use<'_> {
        let edits = [self.effects.edits.get(target), self.staged.get(target)];
        edits.into_iter().flatten().filter(|_| !self.ignores_edits)
    }

    pub(super) fn staged_state(&self, target: &Target) -> Viewed<Option<&State>> {
        match self.edits(target).next().map(|edit| &edit.after) {
            Some(State::Unknown) => Err(Halt::Unknown),
            state => Ok(state),
        }
    }

    pub(super) fn stage(&mut self, target: Target, before: State, after: State, emptied: bool) {
        if before != after {
            let identity = self.identity.clone();
            self.effects.edits.add(target, Edit { before, after, identity, hidden: false, emptied });
        }
    }

    /// The staged value of a target, else the one that the host has.
    pub(super) fn value(&mut self, target: &Target, observed: Option<String>) -> Viewed<Option<String>> {
        if let Some(state) = self.staged_state(target)? {
            return Ok(state.value().map(str::to_owned));
        }
        self.effects.seen.extend(State::Value(observed.clone()).digests(target));
        Ok(observed)
    }

    pub(super) fn set_value(&mut self, target: Target, observed: Option<String>, value: Option<&str>) -> Viewed<()> {
        let before = self.value(&target, observed)?;
        self.stage(target, State::Value(before), State::Value(value.map(str::to_owned)), false);
        Ok(())
    }

    /// The output of a shell script that changes nothing.
    pub fn probe(&mut self, script: impl Into<String>) -> Viewed<Arc<Output>> {
        self.output(Read::Probe(script.into()))
    }

    /// Like `probe`, for a slow script that need not run again just because time has passed.
    pub fn trial(&mut self, script: String) -> Viewed<Arc<Output>> {
        self.output(Read::Trial(script))
    }

    fn output(&mut self, read: Read) -> Viewed<Arc<Output>> {
        self.observed.probes.get(&read).cloned().ok_or_else(|| self.want(read))
    }

    pub fn probe_text(&mut self, script: impl Into<String>) -> Viewed<String> {
        Ok(String::from_utf8_lossy(&self.probe(script)?.stdout).into_owned())
    }

    /// The live value of a kernel parameter, or `None` if this kernel has no such key.
    pub fn kernel(&mut self, key: &str) -> Viewed<Option<String>> {
        let (live, _) = self.live_kernel(key)?;
        self.value(&Target::Kernel(sysctl::normalize_key(key)), live)
    }

    pub fn set_kernel(&mut self, key: &str, value: &str) -> Viewed<()> {
        let Some(current) = self.kernel(key)? else {
            return Err(Error::task(format!("this kernel has no parameter {key}")).hint("check its spelling").into());
        };
        if sysctl::same_value(&current, value) {
            return Ok(());
        }
        let (live, writable) = self.live_kernel(key)?;
        if !writable {
            let hint = "use `become: true`; in a container, set it on the machine that runs the container";
            return Err(Error::task(format!("{key} is {current} and cannot be written here")).hint(hint).into());
        }
        if let Some(partner) = sysctl::partner(key) {
            if value == "0" {
                return Err(Error::task(format!("{key} is in use, and cannot be set to 0"))
                    .hint(format!("set {partner} instead"))
                    .into());
            }
            // The kernel does this by itself. As an edit it shows in the plan, and a rollback brings the old value back.
            let (zeroed, _) = self.live_kernel(partner)?;
            self.set_value(Target::Kernel(partner.to_owned()), zeroed, Some("0"))?;
        }
        self.set_value(Target::Kernel(sysctl::normalize_key(key)), live, Some(value))
    }

    fn live_kernel(&mut self, key: &str) -> Viewed<(Option<String>, bool)> {
        if let Some(partner) = sysctl::partner(key) {
            // A change needs it next, and it can share this round trip.
            let _ = self.output(Read::Kernel(sysctl::proc_path(partner)?));
        }
        let output = self.output(Read::Kernel(sysctl::proc_path(key)?))?;
        let text = String::from_utf8_lossy(&output.stdout);
        let mut lines = text.lines();
        Ok((lines.next().map(str::to_owned), lines.next().is_some()))
    }

    pub fn user(&mut self, name: &str) -> Viewed<Principal> {
        self.principal("user", name, format!("id -u -- {}", quote(name)))
    }

    pub fn group(&mut self, name: &str) -> Viewed<Principal> {
        self.principal("group", name, format!("getent group {} | cut -d: -f3", quote(name)))
    }

    fn principal(&mut self, noun: &str, name: &str, lookup: String) -> Viewed<Principal> {
        let id = match name.parse() {
            Ok(id) => id,
            Err(_) => self.probe_text(lookup)?.trim().parse().map_err(|_| {
                Error::task(format!("there is no {noun} {name}")).hint("create it first, or check its spelling")
            })?,
        };
        Ok(Principal { id, name: name.to_owned() })
    }

    pub fn memo(&self, memo: Memo, unit: &str) -> Viewed<Option<String>> {
        Ok(self.staged_state(&Target::Memo(memo, unit.to_owned()))?.and_then(State::value).map(str::to_owned))
    }

    pub fn set_memo(&mut self, memo: Memo, unit: &str, value: Option<&str>) {
        let after = State::Value(value.map(str::to_owned));
        self.stage(Target::Memo(memo, unit.to_owned()), State::Unknown, after, false);
    }

    /// What Kafka says about the node's cluster, with staged topic changes laid over it. Fails if no broker answers.
    pub fn cluster(&mut self, node: &Node) -> Viewed<Arc<ClusterState>> {
        match self.clusters.get(&node.cluster_id) {
            Some(state) => Ok(self.with_staged_topics(&node.cluster_id, state.clone()?)),
            None => {
                self.effects.wants.push(Want::Cluster(self.identity.clone(), Box::new(node.clone())));
                Err(Halt::Unread)
            }
        }
    }

    /// `None` deletes the value.
    pub fn set_dynamic(&mut self, key: DynamicKey, observed: Option<String>, value: Option<&str>) -> Viewed<()> {
        self.set_value(Target::Dynamic(key), observed, value)
    }
}

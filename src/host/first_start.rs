//! Kafka that has only just been started for the first time, and on which no client can depend yet.

use super::entry::join;
use super::node::Node;
use super::staged::Memo;
use super::view::{View, Viewed, attempt};
use crate::ssh::quote;

/// A broker gives up on ZooKeeper after 18 s.
const SECONDS_TO_START: u64 = 30;

#[derive(Clone, Copy)]
pub enum FirstStart {
    /// No node of its cluster was running when the run began.
    OfCluster,
    /// It had no data.
    OfNode,
}

impl View<'_> {
    pub fn note_first_start(&mut self, unit: &str, kind: FirstStart) {
        let kind = match kind {
            FirstStart::OfCluster => "cluster",
            FirstStart::OfNode => "node",
        };
        self.set_memo(Memo::FirstStart, unit, Some(kind));
    }

    /// Under ZooKeeper, a broker that an earlier run has just installed has yet to write down who it is.
    pub(super) fn await_first_start(&mut self, node: &Node, dirs: &[String]) -> Viewed<()> {
        let is_ours = self.staged.memos(Memo::FirstStart).any(|(unit, _)| unit == node.unit);
        let Some(process) = node.process.as_ref().filter(|_| !node.is_kraft() && !is_ours) else { return Ok(()) };
        let lacks: String =
            dirs.iter().map(|dir| format!("! [ -s {} ] && ", quote(&join(dir, "meta.properties")))).collect();
        // The count is for a container, whose uptime may not be the kernel's.
        let (lives, deadline) = (process.id.test(), process.id.started / 100 + SECONDS_TO_START);
        self.probe(format!(
            "k_tries=0; while {lacks}{lives} && read -r k_line </proc/uptime && [ \"${{k_line%%.*}}\" -lt {deadline} ] \
             && [ $((k_tries += 1)) -le {SECONDS_TO_START} ]; do sleep 1; done"
        ))
        .map(drop)
    }

    /// Whether the unit may be treated as any other service.
    pub fn is_ungated(&mut self, unit: &str) -> Viewed<bool> {
        match self.memo(Memo::FirstStart, unit)?.as_deref() {
            // A new broker writes down who it is before it takes any partition.
            Some("node") => Ok(attempt(self.nodes())?.is_err()),
            kind => Ok(kind.is_some()),
        }
    }
}

//! Kafka that this very run has started, and on which no client can depend yet.

use super::staged::Memo;
use super::view::{View, Viewed, attempt};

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

    /// Whether the unit may be treated as any other service.
    pub fn is_ungated(&mut self, unit: &str) -> Viewed<bool> {
        match self.memo(Memo::FirstStart, unit)?.as_deref() {
            // A new broker writes down who it is before it takes any partition.
            Some("node") => Ok(attempt(self.nodes())?.is_err()),
            kind => Ok(kind.is_some()),
        }
    }
}

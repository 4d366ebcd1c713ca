//! A role that installs Kafka starts it, and then its handlers restart it. That needs no gate, and could not pass one.

use super::barrier::Deed;
use super::host_run::is_named_like_kafka;
use super::review::Review;
use super::step::{Call, Stepper};
use crate::host::{FirstStart, Halt, Staged, Viewed};
use crate::modules::{self, Action, Args, Verb};

impl Stepper<'_> {
    /// In a preview: a unit that is known only after apply will be started all the same, and that decides
    /// whether the hosts go together.
    pub fn foresee_start(&mut self, call: &Call) -> Viewed<()> {
        let args = Args { task: &call.task, scope: &call.scope };
        match self.viewing(&call.identity, None, |view| modules::unit_to_start(&args, view)) {
            Ok((unit, _)) => self.play_findings().started.extend(unit),
            Err(Halt::Unread) if !self.is_lookahead => return Err(Halt::Unread),
            Err(_) => {}
        }
        Ok(())
    }

    /// In an apply: the memo that a start leaves, if no client can depend on what it starts.
    pub fn first_start(&mut self, deed: Option<&Deed>, review: &Review) -> Viewed<Staged> {
        let Some(Deed { action: Action::Unit(Verb::Start, unit), .. }) = deed else { return Ok(Staged::default()) };
        let kind = match review.nodes.iter().find(|node| node.unit == *unit) {
            _ if !is_named_like_kafka(unit) => return Ok(Staged::default()),
            Some(node) if review.ledger.unfinished(node).is_some() => return Ok(Staged::default()),
            _ if self.context.is_cold => FirstStart::OfCluster,
            None => FirstStart::OfNode,
            Some(_) => return Ok(Staged::default()),
        };
        let ((), effects) = self.viewing(&self.run.admin.clone(), None, |view| {
            view.note_first_start(unit, kind);
            Ok(())
        })?;
        Ok(effects.edits)
    }
}

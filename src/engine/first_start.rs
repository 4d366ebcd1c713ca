//! A role that installs Kafka makes its user and its unit, starts it, and then has its handlers restart it.
//! A preview finds none of these on the host, and the restart could not pass a gate.

use super::barrier::Deed;
use super::review::Review;
use super::step::{Call, Stepper};
use crate::host::{FirstStart, Halt, Identity, Staged, Viewed, attempt, is_named_like_kafka};
use crate::modules::{self, Action, Args, Verb};

impl Stepper<'_> {
    /// Whether a task is to run as a user that an earlier step has yet to make, and so cannot look at the host yet.
    pub fn awaits_its_user(&mut self, call: &Call) -> Viewed<bool> {
        let is_early = self.is_lookahead || self.plan.is_none() && self.run.after_opaque;
        let (Identity::Sudo(user), true) = (&call.identity, is_early) else { return Ok(false) };
        if call.identity == Identity::root() {
            return Ok(false);
        }
        match self.viewing(&self.run.admin.clone(), None, |view| attempt(view.user(user.trim_start_matches('#')))) {
            Ok((found, _)) => Ok(found.is_err()),
            Err(Halt::Unread) if self.is_lookahead => Ok(true),
            Err(halt) => Err(halt),
        }
    }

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

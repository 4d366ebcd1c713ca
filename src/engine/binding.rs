//! Holds an apply to its preview: what was reviewed is what is applied.

use super::diff::target_name;
use super::step::Stepper;
use crate::host::{Effects, Staged, Target, digest};
use crate::model::{Error, Guard, Result};
use crate::modules::Action;

pub fn unplanned(what: &str) -> Error {
    Error::refused(format!("{what} is not what the plan showed")).hint("run again to review a fresh plan")
}

impl Stepper<'_> {
    /// In a preview, remembers a task's edits. In an apply, refuses one that the preview did not make, unless the
    /// preview could not know it or an opaque step has moved its target.
    pub fn bind(&mut self, edits: &Staged) -> Result<()> {
        // A dynamic config is the cluster's, and is held to the plan once all hosts have asked.
        for (target, edit) in edits
            .changes()
            .filter(|(target, _)| !matches!(target, Target::SystemdReload | Target::Dynamic(_) | Target::Topics(_)))
        {
            let (before, after) = (edit.before.digests(target), edit.after.digests(target));
            // Several hosts may edit one file of their delegate, and take their turns in another order than the preview's.
            let is_delegated = self.run.thread.current_task().is_some_and(|task| task.delegate_to.is_some());
            let delegated = is_delegated.then(|| digest((self.place(), target)));
            let Some(plan) = self.plan else {
                self.findings.known.extend(after.into_iter().chain(delegated));
                self.findings.plays.entry(self.context.play_index).or_default().has_work = true;
                continue;
            };
            let has_moved = self.run.after_opaque && before.iter().any(|state| !plan.known.contains(state));
            if has_moved || self.is_uncertain() || delegated.is_some_and(|task| plan.known.contains(&task)) {
                self.run.moved.insert(target.clone());
            }
            let is_planned =
                before.iter().zip(after).all(|(before, after)| *before == after || plan.known.contains(&after));
            if !is_planned && !self.run.moved.contains(target) {
                return Err(unplanned(&format!("the change to {}", target_name(target))));
            }
        }
        Ok(())
    }

    pub fn bind_action(&mut self, action: &Action) -> Result<()> {
        let known = digest(action.describe());
        let Some(plan) = self.plan else {
            self.findings.known.insert(known);
            return Ok(());
        };
        let play = plan.plays.get(&self.context.play_index);
        match action {
            // The set of restarts binds, whatever opaque steps have done.
            Action::Restart(restarts) => {
                let is_planned =
                    |unit: &String| play.is_some_and(|it| it.nodes.contains_key(unit) || it.started.contains(unit));
                let stray = restarts.iter().find(|restart| !is_planned(&restart.node.unit));
                stray.map_or(Ok(()), |restart| Err(unplanned(&format!("a restart of {}", restart.node.unit))))
            }
            _ if self.run.after_opaque || plan.known.contains(&known) || self.is_uncertain() => Ok(()),
            _ => Err(unplanned("this step")),
        }
    }

    /// A preview collects the guards that trip; an apply stops at the first.
    pub fn heed(&mut self, effects: &mut Effects) -> Result<()> {
        self.findings.notes.extend(effects.notes.drain(..));
        for trip in effects.trips.drain(..).filter(|trip| !self.waivers.allow(trip)) {
            match self.plan {
                Some(_) => return Err(trip.into()),
                None if self.findings.trips.contains(&trip) => {}
                None if trip.guard == Guard::CannotStart && self.run.after_opaque => {
                    self.findings
                        .notes
                        .insert(format!("as things stand, {}; an earlier step may mend that", trip.message));
                }
                None => self.findings.trips.push(trip),
            }
        }
        Ok(())
    }
}

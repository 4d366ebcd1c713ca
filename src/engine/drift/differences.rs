//! What a check found on one host, as the differences that are reported.

use std::collections::BTreeSet;

use super::decide::Decision;
use super::kafka::Running;
use super::trace::{Act, Traced, name_of};
use crate::engine::Engine;
use crate::engine::diff::{change_of, target_name};
use crate::host::{Staged, State, Target};
use crate::model::{Difference, DriftKind, Left, Why};
use crate::modules::{self, Verb};

impl Engine {
    pub(super) fn differences(&self, host: usize, running: &Running, decision: &Decision) -> Vec<Difference> {
        let (name, findings) = (Some(&*self.runs[host].name), &self.findings[host]);
        let written: BTreeSet<&Target> = findings.staged.writes().map(|(target, _)| target).collect();
        let mut found = self.topic_differences(host, decision);
        // A reload that follows from an edit is no drift of its own.
        let has_files = written.iter().any(|target| target.path().is_some());
        for (target, edit) in findings.staged.changes().filter(|(it, _)| **it != Target::SystemdReload || !has_files) {
            let change = change_of(target, edit);
            let Some(kind) = DriftKind::of(change.kind).filter(|kind| *kind != DriftKind::Topic) else { continue };
            let is_own = written.contains(target) || matches!(target, Target::Dynamic(it) if it.broker.is_some());
            let difference = Difference::new(name.filter(|_| is_own), kind, change.target, change.diff);
            let times_corrected = running.precedent.reverted.get(target).map_or(0, |reverts| reverts.corrections);
            found.push(Difference { left: decision.withheld.get(target).cloned(), times_corrected, ..difference });
        }
        for (_, step) in findings.trace.steps.iter().filter(|((place, _), _)| !findings.uncertain.contains_key(place)) {
            let (unit, state, left) = match &step.act {
                Some(Act::Unit(Verb::Start, unit)) => (unit, "is not running\n", &decision.no_start),
                Some(Act::Unit(Verb::Stop, unit)) => (unit, "should be stopped\n", &decision.no_restart),
                _ => continue,
            };
            found.push(Difference { left: left.clone(), ..Difference::new(name, DriftKind::Unit, unit, state) });
        }
        for node in &findings.unfinished {
            let detail = "an earlier run began its restart and did not prove it\n";
            found.push(Difference::new(name, DriftKind::Restart, &node.unit, detail));
        }
        for node in running.nodes.iter().filter(|it| it.process.is_none() && !findings.trace.stopped.contains(&it.unit))
        {
            if found.iter().all(|it| it.target != node.unit) {
                let why = Why::Playbook.because("no task declares it `started`");
                let difference = Difference::new(name, DriftKind::Unit, &node.unit, "is not running\n");
                found.push(Difference { left: Some(why), ..difference });
            }
        }
        let stopped = findings.actions.iter().filter(|change| {
            change.diff == "will stop\n" && running.nodes.iter().any(|node| node.unit == change.target)
        });
        for change in stopped {
            let why = Why::Step.because("only `kmend apply` stops Kafka");
            let difference = Difference::new(name, DriftKind::Unit, &change.target, "should be stopped\n");
            found.push(Difference { left: Some(why), ..difference });
        }
        found.extend(running.differences.iter().cloned().map(|it| match it.kind {
            DriftKind::Restart => Difference { left: self.why_pending(host, decision), ..it },
            _ => it,
        }));
        found
    }

    /// Nothing, if putting the files back is all that it takes.
    fn why_pending(&self, host: usize, decision: &Decision) -> Option<Left> {
        let findings = &self.findings[host];
        let is_owed = |step: &Traced| step.act == Some(Act::Restart { is_owed: true });
        let is_undone = findings.staged.writes().any(|(target, _)| target.path().is_some())
            && decision.withheld.keys().all(|target| target.path().is_none())
            && findings.pending.is_empty()
            && !findings.trace.steps.values().any(is_owed);
        decision.kafka_stays.clone().filter(|_| !is_undone)
    }

    pub(super) fn not_checked(&self, host: usize) -> Vec<String> {
        let findings = &self.findings[host];
        let tasks = findings.uncertain.values().map(|task| &**task);
        let tasks = tasks.filter(|task| !modules::only_looks(task.module) || modules::is_condition(task.module));
        tasks.map(name_of).chain(unknown_targets(&findings.staged).map(target_name)).collect()
    }
}

pub fn unknown_targets(staged: &Staged) -> impl Iterator<Item = &Target> {
    staged.iter().filter(|(_, edit)| edit.after == State::Unknown).map(|(target, _)| target)
}

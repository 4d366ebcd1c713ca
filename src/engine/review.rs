//! What a barrier finds of Kafka on its host, and what the guards say to it.

use super::step::{Call, Stepper};
use crate::guards::{self, clients_notice, stops_kafka};
use crate::host::{
    Halt, Ledger, Memo, NextStart, Node, Process, PropertyChange, Staged, Target, View, Viewed, all, attempt,
    is_named_like_kafka,
};
use crate::model::{Error, Guard, Trip};
use crate::modules::{Action, Verb};

/// Kafka on a host, as a barrier finds it.
#[derive(Default)]
pub struct Review {
    pub processes: Vec<Process>,
    pub ledger: Ledger,
    pub nodes: Vec<Node>,
    /// For each node, unless nothing is at stake or only an apply can tell.
    pub judged: Vec<Option<(NextStart, Vec<PropertyChange>)>>,
    pub stops: Vec<Node>,
    pub disturbed: Vec<Node>,
}

fn review(view: &mut View, staged: &Staged, action: Option<&Action>) -> Viewed<Review> {
    let (processes, ledger, nodes) = (view.processes(), view.ledger(), attempt(view.nodes()));
    guards::review_host(view, &staged.recent())?;
    let mut review = Review { processes: processes?, ledger: ledger?, ..Review::default() };
    match nodes? {
        Ok(nodes) => review.nodes = nodes,
        Err(error) => view.note(format!("the guards cannot look at Kafka here: {}", error.cause)),
    }
    for (unit, _) in staged.memos(Memo::FirstStart) {
        if view.is_ungated(unit)? {
            review.processes.retain(|process| process.unit.as_deref() != Some(unit));
            review.nodes.retain(|node| node.unit != unit);
        }
    }
    let has_changes = staged.changes().next().is_some();
    review.judged = all(review.nodes.iter().map(|node| {
        let restarts = matches!(action, Some(Action::Restart(all)) if all.iter().any(|it| it.node.unit == node.unit));
        match (has_changes || restarts).then(|| guards::review(view, node, staged, restarts)).transpose() {
            Err(Halt::Unknown) => Ok(None),
            other => other,
        }
    }))?;

    for unit in review.processes.iter().filter_map(|process| process.unit.as_deref()) {
        let node = review.nodes.iter().find(|node| node.unit == unit).cloned();
        let objection = match action {
            _ if view.memo(Memo::StopAsked, unit)?.is_some() => {
                review.stops.extend(node);
                format!("the play stops {unit}, and does not start it before its next command or its end")
            }
            Some(Action::Command(command)) if stops_kafka(&command.text, unit) => {
                format!("a command stops or restarts {unit} unproved; use `systemd` with `state: restarted`")
            }
            Some(Action::Unit(verb @ (Verb::Stop | Verb::Restart), other))
                if view.unit_status(other)?.dependants().any(|it| it == unit) =>
            {
                format!("to {0} {other} would also {0} {unit}, which requires it", verb.word())
            }
            _ => continue,
        };
        review.disturbed.extend(review.nodes.iter().find(|node| node.unit == unit).cloned());
        view.trip(Trip::new(Guard::Stop, objection));
    }
    if let Some(process) = review.processes.iter().find(|process| process.unit.is_none())
        && action.is_some_and(may_stop_kafka_without_a_unit)
    {
        let cause =
            format!("this may stop Kafka (PID {}), which has no unit of its own for kmend to gate", process.id.pid);
        view.trip(Trip::new(Guard::Stop, cause));
    }
    Ok(review)
}

/// In a container, say, or under an init script that moves it to a login session.
fn may_stop_kafka_without_a_unit(action: &Action) -> bool {
    match action {
        Action::Command(command) => stops_kafka(&command.text, "kafka.service"),
        Action::Unit(Verb::Stop | Verb::Restart, unit) => {
            is_named_like_kafka(unit) || ["docker", "containerd"].iter().any(|it| unit.contains(it))
        }
        _ => false,
    }
}

impl Stepper<'_> {
    /// In an apply, the review of a step that has nothing to commit, no mark to leave and no word of stopping Kafka.
    /// It needs only the processes that must outlive the step.
    pub fn review_of_bare_step(&mut self, call: &Call, staged: &Staged, action: &Action) -> Viewed<Option<Review>> {
        let Some(plan) = self.plan else { return Ok(None) };
        let may_notify =
            !call.task.notify.is_empty() || !self.run.thread.notified.is_empty() || self.running_handler().is_some();
        if !matches!(action, Action::Command(_) | Action::Wait(_))
            || staged.changes().next().is_some()
            || [Memo::StopAsked, Memo::FirstStart].into_iter().any(|memo| staged.memos(memo).next().is_some())
            || !self.run.deferred.is_empty()
            || may_notify && plan.plays.get(&self.context.play_index).is_some_and(|play| !play.handlers.is_empty())
        {
            return Ok(None);
        }
        let (processes, _) = self.viewing(&self.run.admin.clone(), None, |view| view.processes())?;
        let may_stop = |process: &Process| match (&process.unit, action) {
            (Some(unit), Action::Command(command)) => stops_kafka(&command.text, unit),
            _ => may_stop_kafka_without_a_unit(action),
        };
        Ok((!processes.iter().any(may_stop)).then(|| Review { processes, ..Review::default() }))
    }

    pub fn review(&mut self, staged: &Staged, action: Option<&Action>) -> Viewed<Review> {
        let admin = self.run.admin.clone();
        let wanted = self.wants.len();
        let (review, mut effects) = match self.viewing(&admin, Some(staged), |view| review(view, staged, action)) {
            Err(Halt::Unread) => {
                let is_thorough = staged.changes().next().is_some() || matches!(action, Some(Action::Restart(_)));
                let look = if is_thorough { "review of changes" } else { "review" };
                self.wants.extend(self.context.site.fleet.recall(&self.run.name, look, &self.wants[wanted..]));
                return if self.is_lookahead { Ok(Review::default()) } else { Err(Halt::Unread) };
            }
            other => other?,
        };
        if self.context.site.options.no_restart && !review.disturbed.is_empty() {
            return Err(Error::input("this play stops Kafka, which --no-restart rules out").into());
        }
        if !review.disturbed.is_empty() || matches!(action, Some(Action::Restart(_))) {
            self.refuse_if_delegated()?;
        }
        if !effects.trips.is_empty() && staged.has_hidden() {
            effects.trips.iter_mut().for_each(|trip| trip.message = concealed(&trip.message));
        }
        self.heed(&mut effects)?;
        self.findings.admin = admin;
        for (node, (_, changes)) in
            review.nodes.iter().zip(&review.judged).filter_map(|(node, it)| Some((node, it.as_ref()?)))
        {
            for (change, notice) in changes.iter().filter_map(|change| Some((change, clients_notice(change)?))) {
                let is_dynamic =
                    staged.changes().any(|(target, _)| matches!(target, Target::Dynamic(it) if it.key == change.key));
                let path =
                    self.viewing(&self.run.admin.clone(), Some(staged), |view| view.resolve(&node.config_path))?.0;
                self.findings
                    .notices
                    .entry(if is_dynamic { change.key.clone() } else { path })
                    .or_default()
                    .insert(notice);
            }
        }
        for node in &review.disturbed {
            self.play_findings().nodes.insert(node.unit.clone(), node.clone());
        }
        let is_marked =
            review.nodes.iter().any(|node| review.ledger.open_mark(node).is_some_and(|mark| !mark.whole_roll));
        self.play_findings().is_marked = is_marked;
        Ok(review)
    }
}

/// Keeps the name of a setting and drops its values, which `no_log` or `diff: false` hides.
pub fn concealed(reason: &str) -> String {
    format!("{} (values hidden)", reason.split(':').next().unwrap_or_default())
}

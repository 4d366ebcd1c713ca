//! Barriers: opaque steps, restarts and the end of a play. Guards speak here, and staged edits become a commit.

use super::binding::unplanned;
use super::host_run::PlayFindings;
use super::judge::{Answer, never_holds};
use super::program::Instruction;
use super::step::{Call, Stepper};
use crate::guards::{self, clients_notice, stops_kafka};
use crate::host::{
    Commit, Halt, Ledger, Memo, NextStart, Node, Process, PropertyChange, Staged, Target, View, Viewed, all, attempt,
};
use crate::model::{Change, ChangeKind, Error, Guard, Trip};
use crate::modules::{Action, Outcome, Restart, Verb};

#[derive(Default)]
pub struct Barrier {
    pub commit: Commit,
    /// What stays staged after the commit.
    pub kept: Staged,
    /// Nodes that a task stops for good, which the admin has allowed.
    pub stops: Vec<Node>,
    /// Nodes that the action itself may stop, which the admin has allowed.
    pub disturbed: Vec<Node>,
    /// Kafka's other processes, which must outlive the action.
    pub watched: Vec<Process>,
    pub deed: Option<Deed>,
}

pub struct Deed {
    pub call: Call,
    pub outcome: Outcome,
    pub action: Action,
    /// Declared to change nothing, so that a preview runs it too.
    pub is_read_only: bool,
}

/// Kafka on a host, as a barrier finds it.
#[derive(Default)]
struct Review {
    processes: Vec<Process>,
    ledger: Ledger,
    nodes: Vec<Node>,
    /// For each node, unless nothing is at stake or only an apply can tell.
    judged: Vec<Option<(NextStart, Vec<PropertyChange>)>>,
    stops: Vec<Node>,
    disturbed: Vec<Node>,
}

fn review(view: &mut View, staged: &Staged, action: Option<&Action>) -> Viewed<Review> {
    let (processes, ledger, nodes) = (view.processes(), view.ledger(), attempt(view.nodes()));
    let mut review = Review { processes: processes?, ledger: ledger?, ..Review::default() };
    match nodes? {
        Ok(nodes) => review.nodes = nodes,
        Err(error) => view.note(format!("the guards cannot look at Kafka here: {}", error.cause)),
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
    Ok(review)
}

impl Stepper<'_> {
    fn play_findings(&mut self) -> &mut PlayFindings {
        self.findings.plays.entry(self.context.play_index).or_default()
    }

    fn review(&mut self, staged: &Staged, action: Option<&Action>) -> Viewed<Review> {
        let admin = self.run.admin.clone();
        let (review, mut effects) = match self.viewing(&admin, Some(staged), |view| review(view, staged, action)) {
            Err(Halt::Unread) if self.is_lookahead => return Ok(Review::default()),
            other => other?,
        };
        if self.context.site.options.no_restart && !review.disturbed.is_empty() {
            return Err(Error::input("this play stops Kafka, which --no-restart rules out").into());
        }
        self.heed(&mut effects)?;
        self.findings.runs_kafka |= !review.processes.is_empty();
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

    /// A task has something to do that the view cannot model.
    pub fn act(&mut self, call: Call, outcome: Outcome, edits: Staged, action: Action) -> Viewed<Option<Barrier>> {
        if let (Action::Restart(restarts), true) = (&action, self.context.site.options.no_restart) {
            for restart in restarts {
                self.findings.pending.extend(self.reasons(&call, restart));
                self.record_restart(&call, restart);
                self.run.deferred.insert(restart.node.unit.clone());
            }
            self.run.staged.extend(edits);
            return self.judge(&call, Answer::Known(Outcome { changed: false, ..outcome }));
        }
        let task = &call.task;
        let is_read_only =
            matches!(action, Action::Command(_)) && task.check_mode == Some(false) && never_holds(&task.changed_when);
        let mut staged = self.run.staged.clone();
        staged.extend(edits);
        let review = self.review(&staged, Some(&action))?;
        self.bind_action(&action)?;
        let runs_now = is_read_only && call.is_sure && review.disturbed.is_empty() && !self.is_lookahead;
        let deed = Deed { call, outcome, action, is_read_only };
        match self.plan {
            Some(_) => Ok(Some(Barrier { deed: Some(deed), ..self.barrier(staged, review)? })),
            None if runs_now => Ok(Some(Barrier { kept: staged, deed: Some(deed), ..Barrier::default() })),
            None => self.pretend(staged, &review, deed),
        }
    }

    pub fn end_of_play(&mut self) -> Viewed<Option<Barrier>> {
        let staged = self.run.staged.clone();
        let is_quiet = staged.iter().next().is_none() && self.run.deferred.is_empty();
        if self.plan.is_some() && is_quiet {
            return Ok(self.advance());
        }
        let review = self.review(&staged, None)?;
        if self.plan.is_some() {
            let barrier = self.barrier(staged, review)?;
            let is_needed =
                !barrier.commit.edits.is_empty() || !barrier.commit.marks.is_empty() || !barrier.stops.is_empty();
            return Ok(if is_needed { Some(barrier) } else { self.advance() });
        }
        self.pretend_stops(&review)?;
        for (node, judged) in review.nodes.iter().zip(&review.judged) {
            if review.ledger.unfinished(node).is_some() {
                self.findings.unfinished.retain(|other| other.unit != node.unit);
                self.findings.unfinished.push(node.clone());
            }
            if judged.is_some() || review.ledger.open_mark(node).is_some() {
                self.note_pending(node)?;
            }
        }
        self.findings.has_job_at_work = review.ledger.jobs.values().any(|job| job.is_at_work());
        self.findings.hold = review.ledger.holds.first().map(|hold| hold.refusal(&self.run.name));
        Ok(self.advance())
    }

    fn note_pending(&mut self, node: &Node) -> Viewed<()> {
        let is_last_play = self
            .context
            .site
            .play_hosts
            .iter()
            .skip(self.context.play_index + 1)
            .all(|hosts| !hosts.contains(&self.run.name));
        if is_last_play && self.run.staged.memos(Memo::Active).all(|(unit, _)| unit != node.unit) {
            match self.viewing(&self.run.admin.clone(), None, |view| view.owed_restart(node)) {
                Ok((owed, _)) => self.findings.pending.extend(owed),
                Err(Halt::Unknown) => {}
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
    }

    /// The commit that an apply makes here.
    fn barrier(&mut self, mut staged: Staged, review: Review) -> Viewed<Barrier> {
        let plan = self.plan.and_then(|plan| plan.plays.get(&self.context.play_index));
        let owned = |(target, edit): (&Target, &crate::host::Edit)| (target.clone(), edit.clone());
        let mut commit =
            Commit { admin: self.run.admin.clone(), edits: staged.writes().map(owned).collect(), ..Commit::default() };
        if self.run.commits == 0 {
            // Once an opaque step has run, its doings cannot be told from someone else's.
            commit.later = self
                .plan
                .iter()
                .flat_map(|plan| plan.staged.writes())
                .filter(|(it, _)| staged.get(it).is_none())
                .map(owned)
                .collect();
        }
        for (node, judged) in review.nodes.iter().zip(&review.judged) {
            let is_expected = plan.is_some_and(|plan| {
                plan.certain.contains(&node.unit) && !self.run.restarted.contains(&node.unit)
                    || self.run.notified.keys().any(|handler| plan.handlers.get(handler) == Some(&node.unit))
            });
            let is_called_for =
                is_expected || judged.as_ref().is_some_and(|(next, _)| next.is_edited && !next.reasons.is_empty());
            let is_put_off = self.run.deferred.contains(&node.unit) && self.run.after_opaque;
            if let Some(mark) =
                review.ledger.next_mark(node).filter(|_| is_called_for && !commit.edits.is_empty() || is_put_off)
            {
                commit.processes.push(mark.process.clone());
                commit.marks.push((node.unit.clone(), mark));
            }
        }
        if let Some(node) =
            review.disturbed.iter().find(|node| plan.is_none_or(|plan| !plan.nodes.contains_key(&node.unit)))
        {
            return Err(unplanned(&format!("a stop of {}", node.unit)).into());
        }
        staged.retain(|target| matches!(target, Target::Dynamic(_) | Target::Memo(Memo::ExpectedFlags, _)));
        let mut watched = review.processes;
        watched.retain(|process| review.disturbed.iter().all(|node| Some(&node.unit) != process.unit.as_ref()));
        Ok(Barrier { commit, kept: staged, stops: review.stops, disturbed: review.disturbed, watched, deed: None })
    }

    fn remember(&mut self, memo: Memo, unit: &str, value: Option<&str>) -> Viewed<()> {
        let ((), effects) = self.viewing(&self.run.admin.clone(), None, |view| {
            view.set_memo(memo, unit, value);
            Ok(())
        })?;
        self.run.staged.extend(effects.edits);
        Ok(())
    }

    fn pretend_stops(&mut self, review: &Review) -> Viewed<()> {
        for node in &review.stops {
            self.remember(Memo::StopAsked, &node.unit, None)?;
            self.remember(Memo::Active, &node.unit, Some("no"))?;
            self.findings.actions.push(Change::new(ChangeKind::Unit, &node.unit, "will stop\n"));
            self.play_findings().has_work = true;
        }
        Ok(())
    }

    /// A preview notes the step, and assumes that it changes nothing.
    fn pretend(&mut self, staged: Staged, review: &Review, deed: Deed) -> Viewed<Option<Barrier>> {
        let Deed { call, outcome, action, is_read_only } = deed;
        for (target, edit) in staged.writes() {
            self.findings.interim.entry(target.clone()).or_insert_with(|| edit.clone());
        }
        self.run.staged = staged;
        self.pretend_stops(review)?;
        self.run.after_opaque |= !is_read_only;
        self.play_findings().has_work = true;
        let will = if call.is_sure { "will" } else { "may" };
        let text = if call.is_secret { format!("{} (hidden by no_log)", call.task.name) } else { action.describe() };
        let mut answer = Answer::Unknown { changes: outcome.changed.then_some(true) };
        match &action {
            Action::Wait(_) => self.findings.steps.push(format!("{will} {text}")),
            Action::Command(_) if never_holds(&call.task.changed_when) => {
                self.findings.steps.push(format!("{will} run: {text}"))
            }
            Action::Command(_) => {
                self.findings.actions.push(Change::new(ChangeKind::Command, text, format!("{will} run\n")))
            }
            Action::Unit(verb, unit) => {
                self.findings.actions.push(Change::new(ChangeKind::Unit, unit, format!("{will} {}\n", verb.word())));
                self.remember(Memo::Active, unit, Some(if *verb == Verb::Stop { "no" } else { "yes" }))?;
                self.play_findings().started.extend((*verb == Verb::Start).then(|| unit.clone()));
            }
            Action::Restart(restarts) => {
                for restart in restarts {
                    let unit = &restart.node.unit;
                    let judged = review.nodes.iter().zip(&review.judged).find(|(node, _)| node.unit == *unit);
                    let digest = judged.and_then(|(_, judged)| Some(judged.as_ref()?.0.digest.clone()));
                    // A restart that may not happen settles nothing that is surely owed.
                    if call.is_sure || restart.owed.is_empty() {
                        self.remember(Memo::Restarted, unit, Some(&digest.unwrap_or_default()))?;
                    }
                    self.findings.restart.extend(self.reasons(&call, restart));
                    self.record_restart(&call, restart);
                    self.play_findings().nodes.insert(unit.clone(), restart.node.clone());
                }
            }
        }
        if call.is_sure && matches!(action, Action::Unit(..) | Action::Restart(_)) {
            answer = Answer::Known(outcome);
        }
        self.judge(&call, answer)
    }

    fn reasons(&self, call: &Call, restart: &Restart) -> Vec<String> {
        let Restart { node, owed, is_certain } = restart;
        let task = format!("`{}` ({})", call.task.name, call.task.location);
        match (call.is_sure && *is_certain, owed.is_empty()) {
            (false, _) => vec![format!("{task} may restart {}; known after apply", node.unit)],
            (true, true) => vec![format!("{task} restarts {}", node.unit)],
            (true, false) if call.is_secret || self.run.staged.changes().any(|(_, edit)| edit.hidden) => owed
                .iter()
                .map(|reason| format!("{} changes", reason.split([':', ' ']).next().unwrap_or_default()))
                .collect(),
            (true, false) if node.is_broker() => owed.clone(),
            (true, false) => owed.iter().map(|reason| format!("controller: {reason}")).collect(),
        }
    }

    fn record_restart(&mut self, call: &Call, restart: &Restart) {
        let unit = restart.node.unit.clone();
        if let Instruction::Handler { index, .. } = self.context.program.instructions[self.run.at] {
            self.play_findings().handlers.insert(index, unit.clone());
        }
        self.play_findings().certain.extend((call.is_sure && restart.is_certain).then_some(unit));
    }

    pub fn record_unknown(&mut self, call: &Call) {
        let change = Change::new(
            ChangeKind::Unknown,
            format!("{} ({})", call.task.name, call.task.location),
            "known after apply\n",
        );
        if self.findings.actions.last() != Some(&change) {
            self.findings.actions.push(change);
        }
    }
}

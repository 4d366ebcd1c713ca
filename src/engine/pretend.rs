//! What a preview does at a barrier: it notes the step, and assumes that it changes nothing.

use super::barrier::{Barrier, Deed};
use super::diff::change_of;
use super::judge::{Answer, never_holds};
use super::review::{Review, concealed};
use super::step::{Call, Stepper};
use crate::formats::secrets;
use crate::host::{Halt, Identity, Memo, Node, Staged, Target, Viewed};
use crate::model::{Change, ChangeKind};
use crate::modules::{self, Action, Args, Restart, Verb};

/// Where and as whom a command runs, if that is out of the ordinary.
fn setting_of(call: &Call) -> String {
    let folder = Args { task: &call.task, scope: &call.scope }.text("chdir").ok().flatten().filter(|_| !call.is_secret);
    let user = Some(&call.identity).filter(|who| ![Identity::Login, Identity::root()].contains(who));
    let parts = folder.map(|it| format!(" in {it}")).into_iter().chain(user.map(|it| format!(" as {it}")));
    secrets::mask(&parts.collect::<String>())
}

impl Stepper<'_> {
    pub fn pretend_end(&mut self, review: &Review) -> Viewed<Option<Barrier>> {
        self.pretend_stops(review)?;
        for (node, judged) in review.nodes.iter().zip(&review.judged) {
            if review.ledger.unfinished(node).is_some() {
                self.findings.unfinished.retain(|other| other.unit != node.unit);
                self.findings.unfinished.push(node.clone());
            }
            if judged.is_some() || review.ledger.open_mark(node).is_some() {
                self.note_pending(node)?;
            }
        }
        if let Some(play) = self.findings.plays.get(&self.context.play_index).filter(|play| !play.nodes.is_empty()) {
            let notes = play.once.iter().map(|task| format!("`{task}` runs once, on the first host that reaches it"));
            self.findings.notes.extend(notes);
        }
        self.note_marks(review);
        self.findings.has_job_at_work = review.ledger.jobs.values().any(|job| job.is_at_work());
        self.findings.holds.clone_from(&review.ledger.holds);
        Ok(self.advance())
    }

    fn note_marks(&mut self, review: &Review) {
        for node in &review.nodes {
            let may_stop = self.findings.plays.values().any(|play| play.nodes.contains_key(&node.unit));
            let mark = review.ledger.open_mark(node).filter(|_| may_stop).or(review.ledger.unfinished(node));
            self.findings.marked.extend(mark.into_iter().flat_map(|mark| mark.journals.clone()));
        }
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
                Ok((owed, _)) if self.run.staged.has_hidden() => {
                    self.findings.pending.extend(owed.iter().map(|it| concealed(it)))
                }
                Ok((owed, _)) => self.findings.pending.extend(owed),
                Err(Halt::Unknown) => {}
                Err(halt) => return Err(halt),
            }
        }
        Ok(())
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

    pub fn pretend_commit(&mut self, staged: Staged, review: &Review) -> Viewed<()> {
        for (target, edit) in staged.recent().writes() {
            self.findings.interim.entry(target.clone()).or_insert_with(|| edit.clone());
        }
        self.run.staged = staged;
        self.run.staged.pass_barrier();
        self.pretend_stops(review)
    }

    pub fn pretend(&mut self, staged: Staged, review: &Review, deed: Deed) -> Viewed<Option<Barrier>> {
        let Deed { call, outcome, action, is_read_only } = deed;
        self.pretend_commit(staged, review)?;
        self.findings.pretended.insert(self.place());
        self.run.after_opaque |= !is_read_only;
        self.play_findings().has_work = true;
        let will = if call.is_sure { "will" } else { "may" };
        let text = if call.is_secret { format!("{} (hidden by no_log)", call.task.name) } else { action.describe() };
        let mut answer = Answer::Unknown { changes: outcome.changed.then_some(true) };
        outcome.variables.iter().for_each(|(name, value)| self.set_variable(name, value.clone()));
        if matches!(action, Action::Command(_)) {
            self.findings.commands.push((text.clone(), call.clone()));
        }
        match &action {
            Action::Wait(_) => self.findings.steps.push(format!("{will} {text}")),
            Action::Command(_) if never_holds(&call.task.changed_when) || modules::only_looks(call.task.module) => {
                self.findings.steps.push(format!("{will} run{}: {text}", setting_of(&call)))
            }
            Action::Command(_) => self.findings.actions.push(Change::new(
                ChangeKind::Command,
                text,
                format!("{will} run{}\n", setting_of(&call)),
            )),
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
        self.note_marks(review);
        if call.is_sure && matches!(action, Action::Unit(..) | Action::Restart(_)) {
            answer = Answer::Known(outcome);
        }
        self.judge(&call, answer)
    }

    pub fn reasons(&self, call: &Call, restart: &Restart) -> Vec<String> {
        let Restart { node, owed, is_certain } = restart;
        let task = format!("`{}` ({})", call.task.name, call.task.location);
        match (call.is_sure && *is_certain, owed.is_empty()) {
            (false, _) => vec![format!("{task} may restart {}; known after apply", node.unit)],
            (true, true) if call.task.module.name == "kafka_roll" => {
                vec![format!("{}: all nodes were asked for", node.unit)]
            }
            (true, true) => vec![format!("{task} restarts {}", node.unit)],
            (true, false) if call.is_secret || self.run.staged.has_hidden() => {
                owed.iter().map(|it| concealed(it)).collect()
            }
            (true, false) if node.is_broker() => owed.clone(),
            (true, false) => owed.iter().map(|reason| format!("controller: {reason}")).collect(),
        }
    }

    pub fn record_restart(&mut self, call: &Call, restart: &Restart) {
        let unit = restart.node.unit.clone();
        if let Some(key) = self.running_handler() {
            self.play_findings().handlers.insert(key, unit.clone());
        }
        let earlier = self.findings.plays.range(..self.context.play_index);
        if earlier.into_iter().any(|(_, play)| play.has_work && play.nodes.is_empty()) {
            self.findings
                .notes
                .insert("what earlier plays change reaches every host before the first restart".to_owned());
        }
        self.play_findings().certain.extend((call.is_sure && restart.is_certain).then_some(unit));
    }

    /// Lists the edits of a rescue that may never run, and keeps them from hiding those of its block.
    pub fn set_aside(&mut self, edits: &mut Staged) {
        for (target, edit) in edits.writes() {
            let change = change_of(target, edit);
            let diff = format!("only if the block fails\n{}", change.diff);
            self.findings.actions.push(Change { kind: ChangeKind::Unknown, diff, ..change });
        }
        edits.retain(|target| matches!(target, Target::Memo(..)));
    }

    pub fn record_unknown(&mut self, call: &Call) {
        self.findings.may_act.insert(self.place());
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

//! One item of a task: its keywords, the call of its module, and what becomes of the module's edits.

use std::sync::Arc;

use super::barrier::Barrier;
use super::judge::{Answer, hidden_if};
use super::notices::Cause;
use super::step::{Call, Stepper, keyword};
use crate::formats::vaulted;
use crate::host::{Effects, Halt, State, Target, Viewed};
use crate::model::{Error, Failure, Gap};
use crate::modules::{self, Action, Args, Outcome};
use crate::playbook::{RenderError, Task, Var};

/// What a task's keywords make of its next item.
enum Next {
    Run,
    Skip,
    HandOver(String),
    EndOfLoop,
}

impl Stepper<'_> {
    pub fn task(&mut self, task: &Arc<Task>, is_sure: bool) -> Viewed<Option<Barrier>> {
        self.item(task, is_sure).map_err(|halt| match halt {
            // Which task first needed the host says nothing about why it cannot be reached.
            Halt::Failed(error) if error.failure != Failure::Unreachable => Halt::Failed(error.at(&task.location)),
            halt => halt,
        })
    }

    fn item(&mut self, task: &Arc<Task>, is_sure: bool) -> Viewed<Option<Barrier>> {
        let mut call = Call {
            task: task.clone(),
            scope: self.scope(Some(task)),
            item: Vec::new(),
            identity: self.run.admin.clone(),
            is_sure: is_sure && self.run.thread.cursor.is_sure(),
            is_secret: task.no_log.is_some(),
        };
        match self.prepare(&mut call) {
            Ok(Next::Run) => {}
            Ok(Next::Skip) => return self.judge(&call, Answer::Skipped),
            Ok(Next::HandOver(_)) if self.keeps_at_home(&call) => {
                return self.judge(&call, Answer::Unknown { changes: None });
            }
            Ok(Next::HandOver(_)) if self.is_lookahead => return self.unknown(&call),
            Ok(Next::HandOver(delegate)) => return self.hand_over(&call, delegate),
            Ok(Next::EndOfLoop) => return self.end_loop(&call),
            Err(Halt::Failed(error)) => return self.stumble(&call, error),
            Err(halt) => return Err(halt),
        }
        if let Some(directive) = &task.directive {
            return self.follow(&call, directive);
        }
        if self.awaits_its_user(&call)? {
            call.identity = self.run.admin.clone();
            return self.unknown(&call);
        }
        self.run_as(&call.identity);
        let module = modules::find(task.module).ok_or_else(|| Error::input("there is no such module"))?;
        let args = Args { task, scope: &call.scope };
        let is_previewed = self.plan.is_none();
        match self.viewing(&call.identity, None, |view| (module.run)(&args, view)) {
            Ok((outcome, _)) if is_previewed && self.run.after_opaque && outcome.found_nothing => self.unknown(&call),
            Ok((outcome, effects)) => self.take(call, outcome, effects),
            Err(Halt::Unknown) if is_previewed => self.unknown(&call),
            Err(_) if self.is_lookahead => self.unknown(&call),
            Err(Halt::Failed(error)) => self.stumble(&call, error),
            Err(halt) => Err(halt),
        }
    }

    fn prepare(&mut self, call: &mut Call) -> Viewed<Next> {
        if !self.next_item(call)? {
            return Ok(Next::EndOfLoop);
        }
        let task = call.task.clone();
        match call.scope.test(&task.when) {
            Ok(true) => {}
            Ok(false) if self.would_settle_a_restart(&task)? => {}
            Ok(false) => return Ok(Next::Skip),
            Err(RenderError::Unknown) if self.plan.is_none() => call.is_sure = false,
            Err(error) => return Err(error.into()),
        }
        call.is_secret = keyword(&call.scope, "no_log", &task.no_log)?.unwrap_or(false);
        if let Some(delegate) = self.delegate_of(call)? {
            return Ok(Next::HandOver(delegate));
        }
        call.identity = self.identity(&call.scope, &task.become_, &task.become_user)?;
        Ok(Next::Run)
    }

    /// Deals with an error of the task's own. A preview lets pass one that the apply may not meet.
    pub fn stumble(&mut self, call: &Call, error: Error) -> Viewed<Option<Barrier>> {
        let may_pass = match error.gap {
            _ if self.plan.is_some() => false,
            Some(Gap::Feature) => {
                self.findings.lacks.push(hidden_if(call, error.clone()).at(&call.task.location));
                true
            }
            Some(Gap::LocalFile) if self.context.has_local_work => true,
            _ => !call.is_sure || self.is_lookahead || self.run.after_opaque && error.failure == Failure::Task,
        };
        if may_pass { self.unknown(call) } else { self.judge(call, Answer::Failed(error)) }
    }

    /// The task, its result and its target are known after apply.
    fn unknown(&mut self, call: &Call) -> Viewed<Option<Barrier>> {
        let (spec, is_here) = (call.task.module, matches!(self.delegate_of(call), Ok(None)));
        let may_change =
            call.task.directive.is_none() && !modules::only_looks(spec) && call.task.check_mode != Some(true);
        if may_change && is_here {
            self.foresee_start(call)?;
        }
        let target = modules::find(spec)
            .and_then(|module| module.target)
            .filter(|_| is_here && may_change && !self.run.thread.cursor.is_doubtful());
        let path = target.and_then(|target| target(&Args { task: &call.task, scope: &call.scope }).ok());
        match path.map(|path| self.viewing(&call.identity, None, |view| view.make_unknown(&path))) {
            Some(Ok(((), effects))) => self.run.staged.extend(effects.edits),
            Some(Err(Halt::Unread)) if !self.is_lookahead => return Err(Halt::Unread),
            _ if !may_change => {}
            _ => {
                self.run.after_opaque = true;
                self.record_unknown(call);
            }
        }
        let names = call.task.args.keys().filter(|_| spec.any_params).map(String::as_str);
        names.chain(modules::variable_of(spec)).for_each(|name| self.set_variable(name, Var::Unknown));
        self.note_uncertain();
        self.judge(call, Answer::Unknown { changes: may_change.then_some(false) })
    }

    /// Takes in what a module returned.
    fn take(&mut self, call: Call, mut outcome: Outcome, mut effects: Effects) -> Viewed<Option<Barrier>> {
        if let Some(Action::Restart(restarts)) = &outcome.action
            && self.is_needless(&call, restarts)?
        {
            (outcome.action, outcome.changed) = (None, false);
        }
        let has_edits = |effects: &Effects| effects.edits.changes().any(|(target, _)| *target != Target::SystemdReload);
        if call.task.check_mode == Some(true) {
            let is_guarded = ["creates", "removes"].iter().any(|name| call.task.args.contains_key(*name));
            if outcome.may_only_read && !is_guarded || matches!(outcome.action.take(), Some(Action::Wait(_))) {
                return self.judge(&call, Answer::Skipped);
            }
            outcome.changed |= has_edits(&std::mem::take(&mut effects));
        }
        if self.restrain(&call, &mut outcome, &mut effects) {
            return self.judge(&call, Answer::Unknown { changes: None });
        }
        outcome.changed |= has_edits(&effects);
        let is_doubtful = self.run.thread.cursor.is_doubtful();
        for (target, edit) in effects.edits.edits_mut() {
            let is_vaulted = edit.after.entry().and_then(|it| it.content.as_deref()).is_some_and(vaulted::is_file);
            edit.hidden = call.is_secret || call.task.diff == Some(false) || is_vaulted;
            if !call.is_sure && !is_doubtful && !matches!(target, Target::Memo(..) | Target::SystemdReload) {
                edit.after = State::Unknown;
            }
        }
        if !call.is_sure {
            self.note_uncertain();
        }
        self.bind(&effects.edits)?;
        self.heed(&mut effects)?;
        if is_doubtful {
            self.set_aside(&mut effects.edits);
        }
        if let Some(check) = outcome.check.take().filter(|_| has_edits(&effects)) {
            // The check may read other files, so it needs them as the earlier tasks leave them.
            if let Some(barrier) = self.commit_so_far()? {
                return Ok(Some(barrier));
            }
            if let Some(failure) = self.run_check(&call, *check)? {
                return self.judge(&call, Answer::Failed(failure));
            }
        }
        let changed = &mut self.run.thread.task.changed;
        changed.add_edits(&effects.edits);
        changed.add(if outcome.action.is_some() { &Cause::Other } else { &Cause::Nothing });
        if call.task.run_once && *changed != Cause::Nothing && call.task.delegate_to.is_none() {
            self.play_findings().once.insert(call.task.name.clone());
        }
        match outcome.action.take() {
            Some(action) => self.act(call, outcome, effects.edits, action),
            None => {
                self.run.staged.extend(effects.edits);
                let answer = if call.is_sure { Answer::Known(outcome) } else { self.doubt(outcome) };
                self.judge(&call, answer)
            }
        }
    }

    fn doubt(&mut self, outcome: Outcome) -> Answer {
        outcome.variables.iter().for_each(|(name, _)| self.set_variable(name, Var::Unknown));
        Answer::Unknown { changes: outcome.changed.then_some(false) }
    }
}

//! Takes one host through one step, or one item of a loop. Pure: reads and effects are left to the driver.

use std::collections::HashMap;
use std::sync::Arc;

use super::barrier::Barrier;
use super::cursor::Kind;
use super::host_run::{Findings, HostRun, Place};
use super::judge::{Answer, hidden_if};
use super::notices::Cause;
use super::program::Program;
use super::site::{Site, flag, identity};
use crate::formats::vaulted;
use crate::guards::Waivers;
use crate::host::{Effects, Halt, Identity, Staged, State, Target, View, Viewed, Want};
use crate::model::{Error, Failure, Gap};
use crate::modules::{self, Action, Args, Outcome};
use crate::playbook::{
    Config, Learned, Play, RenderError, Scope, ScopeRequest, Step, Task, Template, Var, Vars, to_text,
};

/// What all the hosts of a play share during one step.
pub struct Context<'a> {
    pub site: &'a Site,
    pub play_index: usize,
    pub play: &'a Play,
    pub program: &'a Program,
    pub others: Arc<HashMap<String, Learned>>,
    /// A delegated task changes something on the laptop.
    pub has_local_work: bool,
    /// In an apply, no node was running when it began.
    pub is_cold: bool,
}

pub struct Stepper<'a> {
    pub context: &'a Context<'a>,
    pub run: &'a mut HostRun,
    pub findings: &'a mut Findings,
    /// In an apply, what the preview found.
    pub plan: Option<&'a Findings>,
    pub waivers: &'a Waivers,
    /// Only here to find reads: whatever is unread counts as unknown.
    pub is_lookahead: bool,
    pub wants: Vec<Want>,
}

/// One run of a module.
pub struct Call {
    pub task: Arc<Task>,
    pub scope: Scope,
    /// The variables of the loop's item, which `scope` has too.
    pub item: Vec<(String, Var)>,
    pub identity: Identity,
    /// False if only an apply can tell whether the task runs at all.
    pub is_sure: bool,
    pub is_secret: bool,
}

/// What a task's keywords make of its next item.
enum Next {
    Run,
    Skip,
    HandOver(String),
    EndOfLoop,
}

impl Stepper<'_> {
    /// Moves on, or stops short at a barrier, which leaves the host as it was.
    pub fn step(&mut self) -> Viewed<Option<Barrier>> {
        if self.passes_over() {
            return Ok(None);
        }
        let cursor = &mut self.run.thread.cursor;
        match (cursor.step().cloned(), cursor.kind()) {
            (Some(Step::Task(handler)), Some(&Kind::Handlers { is_last })) => {
                match self.is_notified(&handler, is_last)? {
                    Some(is_sure) => self.task(&handler, is_sure),
                    None => Ok(self.advance()),
                }
            }
            (Some(Step::Task(task)), _) => self.task(&task, true),
            (Some(Step::GatherFacts), _) => self.gather_facts().map(|()| None),
            (Some(Step::Block(block)), _) => {
                cursor.enter_block(&block);
                Ok(None)
            }
            (Some(Step::FlushHandlers { is_last }), _) => Ok(self.flush_handlers(true, is_last)),
            (Some(Step::End), _) => self.end_of_play(),
            (None, _) => Ok(None),
        }
    }

    /// Runs a copy of the host on, and returns the reads that it would need.
    pub fn look_ahead(&self) -> Vec<Want> {
        let (mut run, mut findings) = (self.run.clone(), Findings::default());
        let mut ahead = Stepper {
            run: &mut run,
            findings: &mut findings,
            plan: None,
            is_lookahead: true,
            wants: Vec::new(),
            ..*self
        };
        // In an apply, whatever is read beyond the next barrier would be stale by then.
        while !ahead.run.is_done() {
            match ahead.step() {
                Ok(None)
                    if self.plan.is_none() || ahead.findings.actions.is_empty() && ahead.findings.steps.is_empty() => {}
                Ok(_) => break,
                Err(_) => drop(ahead.advance()),
            }
        }
        ahead.wants
    }

    pub fn advance(&mut self) -> Option<Barrier> {
        self.run.thread.task = Default::default();
        self.run.thread.cursor.advance();
        None
    }

    pub fn place(&self) -> Place {
        (self.context.play_index, self.run.thread.cursor.position())
    }

    /// In an apply, whether the preview could not tell what the current task does.
    pub fn is_uncertain(&self) -> bool {
        self.run.thread.cursor.is_uncertain()
            || self.plan.is_some_and(|plan| plan.uncertain.contains_key(&self.place()))
            || self.is_standing_in()
    }

    pub fn note_uncertain(&mut self) {
        let (place, task) = (self.place(), self.run.thread.current_task().cloned());
        self.findings.uncertain.extend(task.map(|task| (place, task)));
    }

    pub fn scope(&self, task: Option<&Task>) -> Scope {
        let scope = self.scope_of(&self.run.thread.host, task, self.run.thread.learned.clone());
        scope.with_all(self.run.thread.cursor.sections().flat_map(|section| section.bound.clone()))
    }

    fn scope_of(&self, host: &str, task: Option<&Task>, learned: Learned) -> Scope {
        let Context { site, play, program, others, .. } = self.context;
        site.variables.scope(ScopeRequest {
            host: Some(host),
            play: Some(play),
            task,
            learned,
            fleet: others.clone(),
            play_hosts: program.hosts.clone(),
        })
    }

    /// Runs pure code on a view, and keeps the reads that it asked for.
    pub fn viewing<T>(
        &mut self,
        who: &Identity,
        staged: Option<&Staged>,
        look: impl FnOnce(&mut View) -> Viewed<T>,
    ) -> Viewed<(T, Effects)> {
        let mut view = self.context.site.fleet.view(&self.run.name, who.clone(), staged.unwrap_or(&self.run.staged))?;
        let result = look(&mut view);
        self.wants.append(&mut view.effects.wants);
        self.findings.known.extend(view.effects.seen.drain(..));
        result.map(|value| (value, view.effects))
    }

    pub fn identity(&self, scope: &Scope, becomes: &Option<Template>, user: &Option<Template>) -> Viewed<Identity> {
        let becomes = keyword(scope, "become", becomes)?.unwrap_or(self.context.site.options.become_);
        let user = user.as_ref().map(|user| scope.render(user)).transpose()?.flatten();
        // How to become another user is for the delegate's own variables to say.
        let delegate = self.run.is_delegate().then(|| self.scope_of(&self.run.name, None, Learned::default()));
        Ok(identity(
            delegate.as_ref().unwrap_or(scope),
            becomes,
            user.as_ref().map(to_text).or(Config::current().become_user.clone()),
        )?)
    }

    fn gather_facts(&mut self) -> Viewed<()> {
        let (scope, play) = (self.scope(None), self.context.play);
        let who = self.identity(&scope, &play.become_, &play.become_user)?;
        self.run_as(&who);
        // Decided up front, so that every barrier of the play keeps its marks in one place.
        for task in self.context.program.tasks.iter().filter(|it| it.become_.is_some() && it.delegate_to.is_none()) {
            if self.run.admin != Identity::root()
                && let Ok(who) = self.identity(&scope, &task.become_, &task.become_user)
            {
                self.run_as(&who);
            }
        }
        if keyword(&scope, "gather_facts", &play.gather_facts)?.unwrap_or(true) {
            match self.viewing(&who, None, |view| view.facts()) {
                Ok((facts, _)) => self.run.thread.learned.set_facts(Some(minijinja::value::Serde(facts).into())),
                Err(Halt::Unread) if self.is_lookahead => self.run.thread.learned.set_facts(None),
                Err(halt) => return Err(halt),
            }
        }
        let with = |vars: &Vars| {
            let mut learned = self.run.thread.learned.clone();
            learned.add_to_play(Vars::new(), vars.clone());
            self.scope_of(&self.run.name, None, learned)
        };
        let vars = play.read_late_vars(with)?;
        self.run.thread.learned.add_to_play(Vars::new(), vars);
        self.advance();
        Ok(())
    }

    fn run_as(&mut self, who: &Identity) {
        if *who == Identity::root() {
            self.run.admin = who.clone();
        }
    }

    fn task(&mut self, task: &Arc<Task>, is_sure: bool) -> Viewed<Option<Barrier>> {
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

    pub fn set_variable(&mut self, name: &str, value: Var) {
        self.findings.variables.push((self.place(), name.to_owned(), value.clone()));
        self.run.thread.learned.set(name, value);
    }
}

pub fn keyword(scope: &Scope, name: &str, template: &Option<Template>) -> Viewed<Option<bool>> {
    let value = template.as_ref().map(|template| scope.render(template)).transpose()?.flatten();
    Ok(value.filter(|value| !value.is_none()).map(|value| flag(name, &value)).transpose()?)
}

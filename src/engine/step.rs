//! Takes one host through one instruction, or one item of a loop. Pure: reads and effects are left to the driver.

use std::collections::HashMap;
use std::sync::Arc;

use super::barrier::Barrier;
use super::host_run::{Findings, HostRun, Looping, Place};
use super::judge::Answer;
use super::program::{Instruction, Program};
use super::site::{Site, flag, identity};
use crate::formats::vaulted;
use crate::guards::Waivers;
use crate::host::{Effects, Halt, Identity, Staged, State, Target, View, Viewed, Want};
use crate::model::{Error, Failure};
use crate::modules::{self, Action, Args, Module, Outcome};
use crate::playbook::{Config, Learned, Play, RenderError, Scope, ScopeRequest, Task, Template, Var, to_text};

/// What all the hosts of a play share during one step.
pub struct Context<'a> {
    pub site: &'a Site,
    pub play_index: usize,
    pub play: &'a Play,
    pub program: &'a Program,
    pub others: Arc<HashMap<String, Learned>>,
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
    pub identity: Identity,
    /// False if only an apply can tell whether the task runs at all.
    pub is_sure: bool,
    pub is_secret: bool,
}

impl Stepper<'_> {
    /// Moves on, or stops short at a barrier, which leaves the host as it was.
    pub fn step(&mut self) -> Viewed<Option<Barrier>> {
        if self.passes_over() {
            return Ok(None);
        }
        match self.context.program.instructions[self.run.at].clone() {
            Instruction::GatherFacts => self.gather_facts().map(|()| None),
            Instruction::Task(task) => self.task(&task, true),
            Instruction::Handler { index, task, is_last_flush } => {
                // The running process, not this run's changes, says whether a restart is owed.
                if is_last_flush && !self.run.notified.contains_key(&index) && self.would_settle_a_restart(&task)? {
                    self.run.notified.insert(index, true);
                }
                match self.run.notified.get(&index) {
                    Some(&is_sure) => self.task(&task, is_sure),
                    None => Ok(self.advance()),
                }
            }
            Instruction::End => self.end_of_play(),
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
        while ahead.run.at < self.context.program.instructions.len() {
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
        (self.run.looping, self.run.tries) = (None, 0);
        self.run.at += 1;
        None
    }

    pub fn place(&self) -> Place {
        (self.context.play_index, self.run.at)
    }

    fn scope(&self, task: Option<&Task>) -> Scope {
        let Context { site, play, program, others, .. } = self.context;
        site.variables.scope(ScopeRequest {
            host: Some(&self.run.name),
            play: Some(play),
            task,
            learned: self.run.learned.clone(),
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

    fn identity(&self, scope: &Scope, becomes: &Option<Template>, user: &Option<Template>) -> Viewed<Identity> {
        let becomes = keyword(scope, "become", becomes)?.unwrap_or(self.context.site.options.become_);
        let user = user.as_ref().map(|user| scope.render(user)).transpose()?.flatten();
        Ok(identity(scope, becomes, user.as_ref().map(to_text).or(Config::current().become_user.clone()))?)
    }

    fn gather_facts(&mut self) -> Viewed<()> {
        let (scope, play) = (self.scope(None), self.context.play);
        let who = self.identity(&scope, &play.become_, &play.become_user)?;
        self.run_as(&who);
        // Decided up front, so that every barrier of the play keeps its marks in one place.
        for task in
            self.context.program.instructions.iter().filter_map(Instruction::task).filter(|task| task.become_.is_some())
        {
            if self.run.admin != Identity::root()
                && let Ok(who) = self.identity(&scope, &task.become_, &task.become_user)
            {
                self.run_as(&who);
            }
        }
        if keyword(&scope, "gather_facts", &play.gather_facts)?.unwrap_or(true) {
            match self.viewing(&who, None, |view| view.facts()) {
                Ok((facts, _)) => self.run.learned.set_facts(Some(minijinja::value::Serde(facts).into())),
                Err(Halt::Unread) if self.is_lookahead => self.run.learned.set_facts(None),
                Err(halt) => return Err(halt),
            }
        }
        self.advance();
        Ok(())
    }

    fn run_as(&mut self, who: &Identity) {
        if *who == Identity::root() {
            self.run.admin = who.clone();
        }
    }

    fn would_settle_a_restart(&mut self, handler: &Task) -> Viewed<bool> {
        let (Some(module), true) = (modules::find(handler.module), modules::manages_units(handler.module)) else {
            return Ok(false);
        };
        // `when: config is changed` asks the same as a notification does. Other conditions stand.
        let changed = Var::Final(minijinja::context! { changed => true, failed => false, skipped => false });
        let earlier =
            self.context.program.instructions[..self.run.at].iter().filter_map(|it| it.task()?.register.as_ref());
        let scope = earlier.fold(self.scope(Some(handler)), |scope, name| scope.with(name, changed.clone()));
        let Ok(who) = self.identity(&scope, &handler.become_, &handler.become_user) else { return Ok(false) };
        if handler.looping.is_some() || !scope.test(&handler.when).unwrap_or(false) {
            return Ok(false);
        }
        match self.viewing(&who, None, |view| (module.run)(&Args { task: handler, scope: &scope }, view)) {
            Ok((Outcome { action: Some(Action::Restart(restarts)), .. }, _)) => {
                Ok(restarts.iter().any(|it| !it.owed.is_empty()))
            }
            Err(Halt::Unread) => Err(Halt::Unread),
            _ => Ok(false),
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
            identity: self.run.admin.clone(),
            is_sure,
            is_secret: true,
        };
        if let Some(looping) = &task.looping {
            if self.run.looping.is_none() {
                let items = match call.scope.items(looping) {
                    Ok(items) => items.into_iter().map(Var::Final).collect(),
                    // As in Ansible, a skipped task's list need not exist.
                    Err(_) if matches!(call.scope.test(&task.when), Ok(false)) => Vec::new(),
                    Err(RenderError::Unknown) if self.plan.is_none() => vec![Var::Unknown],
                    Err(error) => return Err(error.into()),
                };
                self.run.looping = Some(Looping { items: items.into(), results: Vec::new() });
            }
            let (index, item) =
                self.run.looping.as_ref().map_or((0, None), |it| (it.results.len(), it.items.get(it.results.len())));
            let Some(item) = item else { return Ok(self.end_loop(task)) };
            call.is_sure &= !matches!(item, Var::Unknown);
            call.scope = call.scope.with(&looping.var, item.clone());
            if let Some(name) = &looping.index_var {
                call.scope = call.scope.with(name, Var::Final(index.into()));
            }
        }
        match call.scope.test(&task.when) {
            Ok(true) => {}
            Ok(false) if self.would_settle_a_restart(task)? => {}
            Ok(false) => return self.judge(&call, Answer::Skipped),
            Err(RenderError::Unknown) if self.plan.is_none() => call.is_sure = false,
            Err(error) => return Err(error.into()),
        }
        call.identity = self.identity(&call.scope, &task.become_, &task.become_user)?;
        call.is_secret = keyword(&call.scope, "no_log", &task.no_log)?.unwrap_or(false);
        self.run_as(&call.identity);
        if task.check_mode == Some(true) {
            return Err(Error::input("`check_mode: true` on a task is not supported").hint("use `kmend plan`").into());
        }

        let module = modules::find(task.module).ok_or_else(|| Error::input("there is no such module"))?;
        let args = Args { task, scope: &call.scope };
        let is_previewed = self.plan.is_none();
        match self.viewing(&call.identity, None, |view| (module.run)(&args, view)) {
            Ok((outcome, _)) if is_previewed && self.run.after_opaque && outcome.found_nothing => {
                self.unknown(&call, module)
            }
            Ok((outcome, effects)) => self.take(call, outcome, effects),
            Err(Halt::Unknown) if is_previewed => self.unknown(&call, module),
            Err(_) if self.is_lookahead => self.unknown(&call, module),
            Err(Halt::Failed(error))
                if is_previewed && (!call.is_sure || self.run.after_opaque && error.failure == Failure::Task) =>
            {
                self.unknown(&call, module)
            }
            Err(Halt::Failed(error)) => self.judge(&call, Answer::Failed(error)),
            Err(halt) => Err(halt),
        }
    }

    /// The task, its result and its target are known after apply.
    fn unknown(&mut self, call: &Call, module: &Module) -> Viewed<Option<Barrier>> {
        let path = module.target.and_then(|target| target(&Args { task: &call.task, scope: &call.scope }).ok());
        match path.map(|path| self.viewing(&call.identity, None, |view| view.make_unknown(&path))) {
            Some(Ok(((), effects))) => self.run.staged.extend(effects.edits),
            Some(Err(Halt::Unread)) if !self.is_lookahead => return Err(Halt::Unread),
            _ if modules::only_looks(&module.spec) => {}
            _ => {
                self.run.after_opaque = true;
                self.record_unknown(call);
            }
        }
        let names = call.task.args.keys().filter(|_| module.spec.any_params).map(String::as_str);
        names.chain(modules::variable_of(&module.spec)).for_each(|name| self.set_variable(name, Var::Unknown));
        self.findings.uncertain.insert(self.place());
        self.judge(call, Answer::Unknown { changes: (!modules::only_looks(&module.spec)).then_some(false) })
    }

    /// Takes in what a module returned.
    fn take(&mut self, call: Call, mut outcome: Outcome, mut effects: Effects) -> Viewed<Option<Barrier>> {
        if self.restrain(&call, &mut outcome, &mut effects) {
            return self.judge(&call, Answer::Unknown { changes: None });
        }
        outcome.changed |= effects.edits.changes().any(|(target, _)| *target != Target::SystemdReload);
        for (target, edit) in effects.edits.edits_mut() {
            let is_vaulted = edit.after.entry().and_then(|it| it.content.as_deref()).is_some_and(vaulted::is_file);
            edit.hidden = call.is_secret || call.task.diff == Some(false) || is_vaulted;
            if !call.is_sure && !matches!(target, Target::Memo(..) | Target::SystemdReload) {
                edit.after = State::Unknown;
            }
        }
        if !call.is_sure {
            self.findings.uncertain.insert(self.place());
        }
        self.bind(&effects.edits)?;
        self.heed(&mut effects)?;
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
        self.run.learned.set(name, value);
    }
}

pub fn keyword(scope: &Scope, name: &str, template: &Option<Template>) -> Viewed<Option<bool>> {
    let value = template.as_ref().map(|template| scope.render(template)).transpose()?.flatten();
    Ok(value.filter(|value| !value.is_none()).map(|value| flag(name, &value)).transpose()?)
}

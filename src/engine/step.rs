//! Takes one host through one step, or one item of a loop. Pure: reads and effects are left to the driver.

use std::collections::HashMap;
use std::sync::Arc;

use super::barrier::Barrier;
use super::cursor::Kind;
use super::host_run::{Findings, HostRun, Place};
use super::program::Program;
use super::site::{Site, flag, identity};
use crate::guards::Waivers;
use crate::host::{Effects, Halt, Identity, Staged, View, Viewed, Want};
use crate::playbook::{Config, Learned, Play, Scope, ScopeRequest, Step, Task, Template, Var, Vars, to_text};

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
#[derive(Clone)]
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
        while !ahead.run.is_done() {
            let place = ahead.place();
            match ahead.step() {
                Ok(None) => {}
                Ok(Some(_)) => break,
                Err(_) => drop(ahead.advance()),
            }
            // In an apply, whatever is read beyond the next barrier would be stale by then.
            let ends_here = |plan: &Findings| {
                plan.pretended.contains(&place) || plan.may_act.contains(&place) && ahead.place() != place
            };
            if self.plan.is_some_and(|plan| !ahead.findings.pretended.is_empty() || ends_here(plan)) {
                break;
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

    pub fn run_as(&mut self, who: &Identity) {
        if *who == Identity::root() {
            self.run.admin = who.clone();
        }
    }

    pub fn set_variable(&mut self, name: &str, value: Var) {
        let (place, variables) = (self.place(), &mut self.findings.variables);
        // A loop that adds to a list would otherwise keep each length of it. A delegate's entries are another host's.
        let mut own = variables.iter_mut().rev().take_while(|(at, ..)| *at == place && !self.run.is_delegate());
        match own.find(|(_, other, _)| other == name) {
            Some((.., earlier)) => *earlier = value.clone(),
            None => variables.push((place, name.to_owned(), value.clone())),
        }
        self.run.thread.learned.set(name, value);
    }
}

pub fn keyword(scope: &Scope, name: &str, template: &Option<Template>) -> Viewed<Option<bool>> {
    let value = template.as_ref().map(|template| scope.render(template)).transpose()?.flatten();
    Ok(value.filter(|value| !value.is_none()).map(|value| flag(name, &value)).transpose()?)
}

//! What takes a host elsewhere than to the next step: includes, `meta`, and failures.

use std::sync::Arc;

use super::barrier::Barrier;
use super::cursor::{Kind, Section};
use super::judge::Answer;
use super::once::Exit;
use super::step::{Call, Stepper};
use crate::host::Viewed;
use crate::model::Error;
use crate::modules::Outcome;
use crate::playbook::{Directive, Include, Meta, RenderError, Step, Task, Value, Var};

pub const FAILED_TASK: &str = "ansible_failed_task";

impl Stepper<'_> {
    pub fn follow(&mut self, call: &Call, directive: &Directive) -> Viewed<Option<Barrier>> {
        match directive {
            Directive::Include(include) => self.include(call, include),
            Directive::Meta(meta) => self.meta(call, *meta),
        }
    }

    fn include(&mut self, call: &Call, include: &Include) -> Viewed<Option<Barrier>> {
        let unknown = Answer::Unknown { changes: None };
        if !call.is_sure {
            self.note_uncertain();
            // A file that includes itself until something works has been shown once already.
            if self.run.thread.cursor.is_within(&Kind::Include(call.task.location.clone())) {
                return self.judge(call, unknown);
            }
        }
        let included = match include.resolve(&call.task, &call.scope) {
            Err(RenderError::Failed(error)) => return self.stumble(call, error),
            included => included?,
        };
        if let Some(error) = included.errors.last().filter(|_| self.plan.is_some() || included.is_endless) {
            return Err(error.clone().into());
        }
        self.findings.lacks.extend(included.errors.iter().cloned());
        self.trace_include(call);
        let section = Section {
            bound: call.item.clone(),
            cause: self.prompt_of(call),
            ..Section::of(&included.steps, call.is_sure && included.errors.is_empty())
        };
        let thread = &mut self.run.thread;
        thread.task.included.push(section);
        let around = thread.cursor.sections().flat_map(|section| &section.bound);
        let bound: Vec<_> = around.chain(&call.item).cloned().collect();
        thread.handlers.extend(included.handlers.iter().cloned(), &bound);
        if !included.defaults.is_empty() || !included.vars.is_empty() {
            thread.learned.add_to_play(included.defaults.clone(), included.vars.clone());
        }
        self.judge(call, if call.is_sure { Answer::Known(Outcome::default()) } else { unknown })
    }

    fn meta(&mut self, call: &Call, meta: Meta) -> Viewed<Option<Barrier>> {
        match meta {
            Meta::FlushHandlers => return Ok(self.flush_handlers(call.is_sure, false)),
            Meta::Noop => {}
            Meta::ClearFacts => self.run.thread.learned.clear_facts(),
            Meta::EndHost | Meta::EndBatch | Meta::EndPlay if call.is_sure => {
                self.run.thread.has_ended_play = meta == Meta::EndPlay;
                return Ok(self.exit(Exit::Ended));
            }
            Meta::EndHost | Meta::EndBatch | Meta::EndPlay => {
                let note = format!("{} may end the play early; the plan shows it going on", call.task.location);
                self.findings.notes.insert(note);
                self.note_uncertain();
            }
        }
        self.end_task(call, Some(minijinja::context! { changed => false }), None)
    }

    pub fn flush_handlers(&mut self, is_sure: bool, is_last: bool) -> Option<Barrier> {
        let thread = &mut self.run.thread;
        thread.task = Default::default();
        let sections = thread.handlers.iter().map(|(key, handler)| Section {
            bound: handler.bound.clone(),
            handler: Some(key.clone()),
            ..Section::of(&[Step::Task(handler.task.clone())].into(), is_sure)
        });
        thread.cursor.enter(Kind::Handlers { is_last }, sections.collect(), false);
        None
    }

    /// Goes into what the task has included, or else past it.
    pub fn go_on(&mut self, task: &Task) -> Option<Barrier> {
        let sections = std::mem::take(&mut self.run.thread.task).included;
        if sections.is_empty() {
            return self.advance();
        }
        let is_uncertain = self.is_uncertain();
        self.run.thread.cursor.enter(Kind::Include(task.location.clone()), sections, is_uncertain);
        None
    }

    /// A task has failed, and does not ignore that.
    pub fn fail(&mut self, task: &Arc<Task>, error: Error, result: Option<Value>) -> Viewed<Option<Barrier>> {
        let cursor = &self.run.thread.cursor;
        if cursor.has_rescue() {
            self.say(format!("{}: {} (rescued)", task.location, error.cause));
            let failed = minijinja::context! { name => task.name.as_str(), action => task.module.name };
            self.set_failure(Var::Final(failed), result.map_or(Var::Unknown, Var::Final));
        } else if self.plan.is_none() || !cursor.has_always() {
            return Err(error.into());
        }
        let error = error.at(&task.location).on(&self.run.thread.host);
        Ok(self.exit(Exit::Failed(error)))
    }

    /// The task has not failed in the preview, and might in the apply.
    pub fn allow_for_failure(&mut self) {
        if self.run.thread.cursor.has_rescue() {
            self.run.thread.cursor.note_that_it_may_fail();
            self.set_failure(Var::Unknown, Var::Unknown);
        }
    }

    fn set_failure(&mut self, task: Var, result: Var) {
        self.set_variable(FAILED_TASK, task);
        self.set_variable("ansible_failed_result", result);
    }

    pub fn exit(&mut self, exit: Exit) -> Option<Barrier> {
        self.findings.exits.insert(self.place(), exit.clone());
        self.run.thread.task = Default::default();
        match exit {
            Exit::Ended => self.run.thread.cursor.end(),
            Exit::Failed(error) => {
                if !self.run.thread.cursor.has_rescue() {
                    self.run.discard_staged();
                }
                self.run.thread.cursor.fail(error);
            }
        }
        None
    }
}

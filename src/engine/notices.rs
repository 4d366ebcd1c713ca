//! Handlers, and what a restart task has to do with the change that prompts it.

use std::collections::BTreeSet;

use super::step::{Call, Stepper};
use crate::host::{Halt, Staged, Viewed};
use crate::modules::{self, Action, Args, Outcome, Restart, strings};
use crate::playbook::{Scope, Step, Task, Var};

/// What has changed.
#[derive(Clone, Default, PartialEq)]
pub enum Cause {
    #[default]
    Nothing,
    /// This file and nothing else.
    File(String),
    Other,
}

#[derive(Clone, Default)]
pub struct Notice {
    pub is_sure: bool,
    cause: Cause,
    /// It is for edits that no commit has written yet.
    pub is_staged: bool,
}

impl Cause {
    pub fn add(&mut self, more: &Self) {
        if *more != Self::Nothing && self != more {
            *self = if *self == Self::Nothing { more.clone() } else { Self::Other };
        }
    }

    pub fn add_edits(&mut self, edits: &Staged) {
        for (target, _) in edits.changes() {
            self.add(&target.path().map_or(Self::Other, |path| Self::File(path.to_owned())));
        }
    }
}

/// Stands in for a registered result, to ask what a condition would make of it.
pub fn bare_result(changed: bool) -> Var {
    Var::Final(minijinja::context! { changed, failed => false, skipped => false })
}

impl Stepper<'_> {
    /// The keys of the handlers that a task notifies if it changes something.
    pub fn handlers_of(&self, call: &Call) -> Viewed<Vec<String>> {
        let (handlers, mut keys) = (&self.run.thread.handlers, Vec::new());
        for template in &call.task.notify {
            let answering = |name: &str| handlers.answering(name, |handler| Some(self.scope(Some(handler))));
            let rendered = || -> Viewed<Vec<Vec<String>>> {
                let names = call.scope.render(template)?.as_ref().map(strings).unwrap_or_default();
                names.iter().map(|name| Ok(answering(name)?)).collect()
            };
            match (rendered(), handlers.spelt_like(template)) {
                (Err(_), Some(name)) => keys.extend(answering(name)?),
                (found, _) => keys.extend(found?.concat()),
            }
        }
        Ok(keys)
    }

    pub fn notify(&mut self, call: &Call, is_sure: bool) -> Viewed<()> {
        let changed = Some(self.run.thread.task.changed.clone()).filter(|it| is_sure && *it != Cause::Nothing);
        for key in self.handlers_of(call)? {
            let is_staged = self.run.staged.writes().next().is_some();
            let notice = self.run.thread.notified.entry(key).or_insert(Notice { is_staged, ..Notice::default() });
            notice.is_sure |= is_sure;
            notice.cause.add(changed.as_ref().unwrap_or(&Cause::Other));
        }
        Ok(())
    }

    /// The key of the handler that the current task is, or is included by.
    pub fn running_handler(&self) -> Option<String> {
        self.run.thread.cursor.sections().filter_map(|section| section.handler.clone()).last()
    }

    /// Whether a handler is sure to run; `None` if it does not.
    pub fn is_notified(&mut self, handler: &Task, is_last_flush: bool) -> Viewed<Option<bool>> {
        let key = self.run.thread.cursor.handler().cloned().unwrap_or_default();
        // The running process, not this run's changes, says whether a restart is owed.
        if is_last_flush && !self.run.thread.notified.contains_key(&key) && self.would_settle_a_restart(handler)? {
            self.run
                .thread
                .notified
                .insert(key.clone(), Notice { is_sure: true, cause: Cause::Other, is_staged: false });
        }
        Ok(self.run.thread.notified.get(&key).map(|notice| notice.is_sure))
    }

    /// Whether the task, or one that it includes, lacks only a "changed" to make a restart that is owed.
    pub fn would_settle_a_restart(&mut self, task: &Task) -> Viewed<bool> {
        let mut inner = Vec::new();
        task.included().into_iter().flat_map(|it| it.steps.iter()).for_each(|step| step.collect_tasks(&mut inner));
        if task.looping.is_some()
            || !inner.iter().map(|it| &**it).chain([task]).any(|it| modules::manages_units(it.module))
        {
            return Ok(false);
        }
        // `when: config is changed` asks the same as a notification does. Other conditions stand.
        let scope = self.as_if(self.scope(Some(task)), true, |_| true);
        if !scope.test(&task.when).unwrap_or(false) {
            return Ok(false);
        }
        if let Some(included) = task.included() {
            let mut steps = included.steps.to_vec();
            while let Some(step) = steps.pop() {
                match step {
                    Step::Task(task) if self.would_settle_a_restart(&task)? => return Ok(true),
                    Step::Block(block) => steps.extend(block.tasks.iter().chain(&*block.always).cloned()),
                    _ => {}
                }
            }
        }
        let (Some(module), None) = (modules::find(task.module), &task.delegate_to) else { return Ok(false) };
        let Ok(who) = self.identity(&scope, &task.become_, &task.become_user) else { return Ok(false) };
        match self.viewing(&who, None, |view| (module.run)(&Args { task, scope: &scope }, view)) {
            Ok((Outcome { action: Some(Action::Restart(restarts)), .. }, _)) => {
                Ok(restarts.iter().any(|it| !it.owed.is_empty()))
            }
            Err(Halt::Unread) => Err(Halt::Unread),
            _ => Ok(false),
        }
    }

    /// Makes some registered results say that they changed something, or nothing.
    fn as_if(&self, scope: Scope, changed: bool, chosen: impl Fn(&Cause) -> bool) -> Scope {
        let registered = self.run.thread.registered.iter().filter(|(_, cause)| chosen(cause));
        scope.with_all(registered.map(|(name, _)| (name.clone(), bare_result(changed))))
    }

    /// The change without which the call would not run.
    pub fn prompt_of(&self, call: &Call) -> Cause {
        let thread = &self.run.thread;
        if let Some(notice) = thread.cursor.handler().and_then(|key| thread.notified.get(key)) {
            return notice.cause.clone();
        }
        let around = thread.cursor.causes();
        let is_file = |cause: &&Cause| matches!(cause, Cause::File(_));
        let is_needed = |cause: &&Cause| {
            !call.task.when.is_empty()
                && self.as_if(call.scope.clone(), false, |other| other == *cause).test(&call.task.when) == Ok(false)
        };
        let mut files = around.filter(is_file).chain(thread.registered.values().filter(is_file).filter(is_needed));
        files.next().cloned().unwrap_or_default()
    }

    /// A restart is needless if only an edit of Kafka's config file asks for it, and that changed no setting.
    pub fn is_needless(&mut self, call: &Call, restarts: &[Restart]) -> Viewed<bool> {
        if restarts.iter().any(|restart| !restart.is_certain || !restart.owed.is_empty()) {
            return Ok(false);
        }
        let Cause::File(path) = self.prompt_of(call) else { return Ok(false) };
        let mut configs = BTreeSet::new();
        for restart in restarts {
            configs.insert(self.viewing(&call.identity, None, |view| view.resolve(&restart.node.config_path))?.0);
        }
        let is_needless = configs.iter().eq([&path]);
        if is_needless {
            self.findings
                .notes
                .insert(format!("no setting in {path} changes, so `{}` restarts nothing", call.task.name));
        }
        Ok(is_needless)
    }
}

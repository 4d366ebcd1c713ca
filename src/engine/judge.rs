//! Turns what a task did into its result: `changed_when`, `failed_when`, `until`, `register` and `notify`.

use std::time::Duration;

use minijinja::value::Serde;
use serde_json::json;

use super::barrier::Barrier;
use super::program::Instruction;
use super::step::{Call, Stepper, keyword};
use crate::host::{Halt, Viewed};
use crate::model::{Error, Failure};
use crate::modules::{Outcome, command_fields, number, strings};
use crate::playbook::{Condition, RenderError, Scope, Task, Template, Value, Var};
use crate::ssh::Output;

pub enum Answer {
    Skipped,
    Known(Outcome),
    Failed(Error),
    /// `changes` is `Some` if the task may change something, and `Some(true)` if it is sure to.
    Unknown {
        changes: Option<bool>,
    },
}

/// Whether the conditions are false whatever the result.
pub fn never_holds(conditions: &[Condition]) -> bool {
    conditions.iter().any(|condition| condition.literal() == Some(false))
}

impl Stepper<'_> {
    pub fn judge(&mut self, call: &Call, answer: Answer) -> Viewed<Option<Barrier>> {
        let task = &call.task;
        let (outcome, error) = match answer {
            Answer::Skipped => return Ok(self.end_item(task, Some(json!({ "changed": false, "skipped": true })))),
            Answer::Unknown { changes } => {
                let changes = if task.changed_when.is_empty() {
                    changes
                } else {
                    (!never_holds(&task.changed_when)).then_some(false)
                };
                if let Some(is_sure) = changes {
                    self.notify(call, is_sure && call.is_sure)?;
                }
                return Ok(self.end_item(task, None));
            }
            Answer::Failed(error) if error.failure != Failure::Task => return Err(hidden_if(call, error).into()),
            Answer::Failed(error) => {
                (Outcome { failure: Some(error.cause.clone()), ..Outcome::default() }, Some(error))
            }
            Answer::Known(outcome) => (outcome, None),
        };
        for (name, value) in &outcome.variables {
            self.set_variable(name, value.clone());
        }
        match self.judge_known(call, outcome, error) {
            Err(Halt::Unknown) if self.plan.is_none() => self.judge(call, Answer::Unknown { changes: Some(false) }),
            other => other,
        }
    }

    fn judge_known(&mut self, call: &Call, outcome: Outcome, error: Option<Error>) -> Viewed<Option<Barrier>> {
        let (task, mut result) = (&call.task, serde_json::Value::Object(outcome.fields));
        (result["changed"], result["failed"]) = (outcome.changed.into(), outcome.failure.is_some().into());
        result["attempts"] = (self.run.tries + 1).into();
        if let Some(failure) = &outcome.failure {
            result["msg"] = failure.as_str().into();
        }
        let with_result = |result: &serde_json::Value| match &task.register {
            Some(name) => call.scope.with(name, Var::Final(Serde(result).into())),
            None => call.scope.clone(),
        };
        for (field, conditions) in [("changed", &task.changed_when), ("failed", &task.failed_when)] {
            if !conditions.is_empty() {
                result[field] = with_result(&result).test(conditions)?.into();
            }
        }
        let mut cause = outcome.failure.unwrap_or("`failed_when` holds".to_owned());
        let retries_failure = task.until.is_empty() && task.retries.is_some() && result["failed"] == true;
        if retries_failure || !task.until.is_empty() && !with_result(&result).test(&task.until)? {
            if self.plan.is_none() {
                return Err(Halt::Unknown);
            }
            if self.run.tries < count(&call.scope, "retries", &task.retries, 3)? {
                self.run.tries += 1;
                self.run.pause = Some(Duration::from_secs(count(&call.scope, "delay", &task.delay, 5)?.into()));
                return Ok(None);
            }
            if result["failed"] == false {
                (result["failed"], cause) =
                    (true.into(), format!("`until` is still false after {} tries", self.run.tries + 1));
            }
        }

        if result["failed"] == true {
            let error = error.unwrap_or_else(|| Error::task(format!("{}: {cause}", task.name)));
            let error = hidden_if(call, error);
            if !keyword(&call.scope, "ignore_errors", &task.ignore_errors)?.unwrap_or(false) {
                return Err(error.into());
            }
            self.say(format!("{} (ignored)", error.cause));
        } else if result["changed"] == true {
            self.notify(call, true)?;
        }
        if let Some(message) = outcome.message.filter(|_| !call.is_secret) {
            self.say(message);
        }
        if self.plan.is_some() && !self.is_lookahead {
            let state = if result["changed"] == true { "changed" } else { "ok" };
            self.context.site.events.detail(&self.run.name, format!("{state}: {}", task.name));
        }
        Ok(self.end_item(task, Some(result)))
    }

    /// Halts if the task's conditions need a result that another host has yet to get. Asked before an opaque step
    /// runs, since afterwards it is too late to wait.
    pub fn foresee_verdict(&self, call: &Call) -> Viewed<()> {
        let conditions = [&call.task.changed_when, &call.task.failed_when, &call.task.until];
        let scope = call.task.register.iter().fold(call.scope.clone(), |scope, name| {
            scope.with(
                name,
                Var::Final(Serde(command_fields(&Output { status: 0, stdout: vec![], stderr: vec![] }, true)).into()),
            )
        });
        let is_unknown = |condition| matches!(scope.test(std::slice::from_ref(condition)), Err(RenderError::Unknown));
        if conditions.into_iter().flatten().any(is_unknown) { Err(Halt::Unknown) } else { Ok(()) }
    }

    fn say(&mut self, text: String) {
        match self.plan {
            Some(_) => self.context.site.events.done(&self.run.name, text),
            None => drop(self.findings.notes.insert(text)),
        }
    }

    /// The handlers that a task notifies if it changes something.
    pub fn handlers_of(&self, call: &Call) -> Viewed<Vec<usize>> {
        let mut all = Vec::new();
        for template in &call.task.notify {
            for name in call.scope.render(template)?.as_ref().map(strings).unwrap_or_default() {
                let handlers = self.context.play.handlers_for(&name);
                if handlers.is_empty() {
                    return Err(Error::input(format!("no handler answers to `{name}`")).into());
                }
                all.extend(handlers);
            }
        }
        Ok(all)
    }

    fn notify(&mut self, call: &Call, is_sure: bool) -> Viewed<()> {
        for handler in self.handlers_of(call)? {
            *self.run.notified.entry(handler).or_default() |= is_sure;
        }
        Ok(())
    }

    fn end_item(&mut self, task: &Task, result: Option<serde_json::Value>) -> Option<Barrier> {
        self.run.tries = 0;
        let (Some(looping), Some(declared)) = (&mut self.run.looping, &task.looping) else {
            return self.end_task(task, result.map(|result| Serde(result).into()));
        };
        let result = match (result, looping.items.get(looping.results.len())) {
            (Some(mut result), Some(Var::Final(item))) => {
                (result[&declared.var], result["ansible_loop_var"]) = (json!(item), json!(declared.var));
                Some(Serde(result).into())
            }
            _ => None,
        };
        looping.results.push(result);
        None
    }

    pub fn end_loop(&mut self, task: &Task) -> Option<Barrier> {
        let results: Option<Vec<Value>> =
            self.run.looping.take().into_iter().flat_map(|looping| looping.results).collect();
        let result = results.map(|results| {
            let those =
                |field| results.iter().filter(|result| result.get_attr(field).is_ok_and(|it| it.is_true())).count();
            let (changed, failed, skipped) =
                (those("changed") > 0, those("failed") > 0, those("skipped") == results.len());
            Serde(json!({ "changed": changed, "failed": failed, "skipped": skipped, "results": results })).into()
        });
        self.end_task(task, result)
    }

    fn end_task(&mut self, task: &Task, result: Option<Value>) -> Option<Barrier> {
        if let Some(name) = &task.register {
            self.set_variable(name, result.map_or(Var::Unknown, Var::Final));
        }
        if let Instruction::Handler { index, .. } = &self.context.program.instructions[self.run.at] {
            self.run.notified.remove(index);
        }
        self.advance()
    }
}

fn count(scope: &Scope, name: &str, template: &Option<Template>, default: u32) -> Viewed<u32> {
    let value = template.as_ref().map(|template| scope.render(template)).transpose()?.flatten();
    Ok(value.map(|value| number(name, &value)).transpose()?.unwrap_or(default))
}

fn hidden_if(call: &Call, error: Error) -> Error {
    match call.is_secret {
        true => Error { cause: format!("{} failed; `no_log` hides why", call.task.name), hint: None, ..error },
        false => error,
    }
}

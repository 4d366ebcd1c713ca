//! Turns what a task did into its result: `changed_when`, `failed_when`, `until`, `register` and `notify`.

use std::sync::Arc;
use std::time::Duration;

use minijinja::value::Serde;
use serde_json::json;

use super::barrier::Barrier;
use super::notices::Cause;
use super::step::{Call, Stepper, keyword};
use crate::host::{Halt, Viewed};
use crate::model::{Error, Failure, Gap};
use crate::modules::{Outcome, command_fields, number};
use crate::playbook::{Condition, RenderError, Scope, Template, Value, Var};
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
        let is_open =
            matches!(answer, Answer::Unknown { .. }) || self.run.after_opaque && !matches!(answer, Answer::Skipped);
        let cannot_fail =
            task.directive.is_some() || never_holds(&task.failed_when) || ignores_errors(call).unwrap_or(false);
        if self.plan.is_none() && is_open && !cannot_fail {
            self.allow_for_failure();
        }
        let (outcome, error) = match answer {
            Answer::Skipped => return self.end_item(call, Some(json!({ "changed": false, "skipped": true }))),
            Answer::Unknown { changes } => {
                let changes = if task.changed_when.is_empty() {
                    changes
                } else {
                    (!never_holds(&task.changed_when)).then_some(false)
                };
                if let Some(is_sure) = changes {
                    self.notify(call, is_sure && call.is_sure)?;
                }
                return self.end_item(call, None);
            }
            Answer::Failed(error) if error.failure == Failure::Input && error.gap != Some(Gap::Feature) => {
                let result = json!({ "changed": false, "failed": true, "msg": error.cause });
                return self.end_failed(call, error, result);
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
        result["attempts"] = (self.run.thread.task.tries + 1).into();
        if let Some(failure) = &outcome.failure {
            result["msg"] = failure.as_str().into();
        }
        let with_result = |result: &serde_json::Value| match &task.register {
            Some(name) => call.scope.with(name, Var::Final(Serde(result).into())),
            None => call.scope.clone(),
        };
        for (field, conditions) in [("changed", &task.changed_when), ("failed", &task.failed_when)] {
            if !conditions.is_empty() {
                match with_result(&result).test(conditions) {
                    Err(RenderError::Failed(error)) if error.gap != Some(Gap::Feature) => {
                        (result["failed"], result[format!("{field}_when_result")]) = (true.into(), json!(error.cause));
                        return self.end_failed(call, error, result);
                    }
                    holds => result[field] = holds?.into(),
                }
            }
        }
        if !task.failed_when.is_empty() {
            result["failed_when_result"] = result["failed"].clone();
        }
        let mut cause = outcome.failure.unwrap_or("`failed_when` holds".to_owned());
        let retries_failure = task.until.is_empty() && task.retries.is_some() && result["failed"] == true;
        let is_over = match with_result(&result).test(&task.until) {
            Err(RenderError::Failed(error)) if error.gap != Some(Gap::Feature) => {
                result["failed"] = true.into();
                return self.end_failed(call, error, result);
            }
            holds => holds?,
        };
        if retries_failure || !is_over {
            // As at a wait, the host is expected to change by itself.
            self.run.after_opaque = true;
            if self.plan.is_none() {
                return Err(Halt::Unknown);
            }
            if self.run.thread.task.tries < count(&call.scope, "retries", &task.retries, 3)? {
                self.run.thread.task.tries += 1;
                self.run.thread.task.pause =
                    Some(Duration::from_secs(count(&call.scope, "delay", &task.delay, 5)?.into()));
                return Ok(None);
            }
            if result["failed"] == false {
                (result["failed"], cause) =
                    (true.into(), format!("`until` is still false after {} tries", self.run.thread.task.tries + 1));
            }
        }

        if result["failed"] == true {
            return self.end_failed(
                call,
                error.unwrap_or_else(|| Error::task(format!("{}: {cause}", task.name))),
                result,
            );
        }
        if result["changed"] == true {
            self.notify(call, true)?;
        }
        if let Some(message) = outcome.message.filter(|_| !call.is_secret) {
            self.say(message);
        }
        self.end_item(call, Some(result))
    }

    fn end_failed(&mut self, call: &Call, error: Error, mut result: serde_json::Value) -> Viewed<Option<Barrier>> {
        result["exception"] = "(traceback unavailable)".into();
        let (error, thread) = (hidden_if(call, error), &mut self.run.thread);
        match &mut thread.task.looping {
            _ if ignores_errors(call)? => self.say(format!("{}: {} (ignored)", call.task.location, error.cause)),
            // The apply may well get past it, so the preview must show the rest of the block too.
            _ if self.plan.is_none() && self.run.after_opaque && thread.cursor.has_rescue() => {
                return self.judge(call, Answer::Unknown { changes: None });
            }
            // As in Ansible, the other items still run. With nothing to rescue the host, they do not.
            Some(looping) if thread.cursor.has_rescue() => drop(looping.failure.get_or_insert(error)),
            _ => return self.end_task(call, Some(Serde(result).into()), Some(error)),
        }
        self.end_item(call, Some(result))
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

    pub fn say(&mut self, text: String) {
        match self.plan {
            Some(_) => self.context.site.events.done(&self.run.name, text),
            None => drop(self.findings.notes.insert(text)),
        }
    }

    pub fn end_task(&mut self, call: &Call, result: Option<Value>, failure: Option<Error>) -> Viewed<Option<Barrier>> {
        let task = &call.task;
        let says = |field: &&str| result.as_ref().and_then(|it| it.get_attr(field).ok()).is_some_and(|it| it.is_true());
        let status = ["failed", "skipped", "changed"].into_iter().find(says).unwrap_or("ok");
        if self.plan.is_some() && task.directive.is_none() {
            self.context.site.events.detail(&self.run.thread.host, format!("{status}: {}", task.name));
        }
        if let Some(name) = &task.register {
            self.set_variable(name, result.clone().map_or(Var::Unknown, Var::Final));
            let changed = if status == "changed" { self.run.thread.task.changed.clone() } else { Cause::Nothing };
            Arc::make_mut(&mut self.run.thread.registered).insert(name.clone(), changed);
        }
        if task.run_once && status == "skipped" && call.is_sure {
            self.findings.skipped_once.insert(self.place());
        }
        let thread = &mut self.run.thread;
        if thread.task.changed != Cause::Nothing
            && !never_holds(&task.changed_when)
            && (status == "changed" || result.is_none())
        {
            thread.cursor.note_change();
        }
        thread.drop_notice();
        match failure {
            Some(error) => self.fail(task, error, result),
            None => Ok(self.go_on(task)),
        }
    }
}

fn ignores_errors(call: &Call) -> Viewed<bool> {
    Ok(keyword(&call.scope, "ignore_errors", &call.task.ignore_errors)?.unwrap_or(false))
}

fn count(scope: &Scope, name: &str, template: &Option<Template>, default: u32) -> Viewed<u32> {
    let value = template.as_ref().map(|template| scope.render(template)).transpose()?.flatten();
    Ok(value.map(|value| number(name, &value)).transpose()?.unwrap_or(default))
}

pub fn hidden_if(call: &Call, error: Error) -> Error {
    match call.is_secret {
        true => Error { cause: format!("{} failed; `no_log` hides why", call.task.name), hint: None, ..error },
        false => error,
    }
}

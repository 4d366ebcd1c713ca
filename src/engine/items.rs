//! Loops: the variables of each item, and the result of them all.

use std::sync::Arc;
use std::time::Duration;

use minijinja::value::Serde;
use serde_json::json;

use super::barrier::Barrier;
use super::host_run::Looping;
use super::judge::hidden_if;
use super::step::{Call, Stepper};
use crate::host::Viewed;
use crate::model::Error;
use crate::playbook::{Loop, RenderError, Value, Var, to_text};

impl Looping {
    /// The variables of the next item; none after the last.
    fn variables(&self, declared: &Loop, var: String) -> Option<Vec<(String, Var)>> {
        let index = self.results.len();
        let named = |name: &str, value: Value| (name.to_owned(), Var::Final(value));
        let mut variables = vec![(var.clone(), self.items.get(index)?.clone())];
        variables.push(named("ansible_loop_var", var.into()));
        if let Some(name) = &declared.index_var {
            variables.extend([named(name, index.into()), named("ansible_index_var", name.as_str().into())]);
        }
        variables.extend(declared.extended.map(|has_all| ("ansible_loop".to_owned(), self.extended(has_all))));
        Some(variables)
    }

    fn extended(&self, has_all_items: bool) -> Var {
        let (index, length) = (self.results.len(), self.items.len());
        let known = |item: &Var| if let Var::Final(item) = item { Some(item.clone()) } else { None };
        let item = |index: Option<usize>| known(self.items.get(index?)?);
        if item(Some(index)).is_none() {
            return Var::Unknown;
        }
        let entries = [
            ("index", Some((index + 1).into())),
            ("index0", Some(index.into())),
            ("first", Some((index == 0).into())),
            ("last", Some((index + 1 == length).into())),
            ("length", Some(length.into())),
            ("revindex", Some((length - index).into())),
            ("revindex0", Some((length - index - 1).into())),
            ("allitems", has_all_items.then(|| self.items.iter().filter_map(known).collect())),
            ("nextitem", item(Some(index + 1))),
            ("previtem", item(index.checked_sub(1))),
        ];
        Var::Final(Value::from_pairs(entries.into_iter().filter_map(|(name, value)| Some((name, value?)))))
    }
}

impl Stepper<'_> {
    /// Gives the call the variables of the loop's next item. Returns false if there is none left.
    pub fn next_item(&mut self, call: &mut Call) -> Viewed<bool> {
        let Some(declared) = &call.task.looping else { return Ok(true) };
        let looping = match &mut self.run.thread.task.looping {
            Some(looping) => looping,
            unbegun => {
                let items: Arc<[Var]> = match call.scope.items(declared) {
                    Ok(items) => items.into_iter().map(Var::Final).collect(),
                    // As in Ansible, a skipped task's list need not exist.
                    Err(_) if matches!(call.scope.test(&call.task.when), Ok(false)) => [].into(),
                    Err(RenderError::Unknown) if self.plan.is_none() => [Var::Unknown].into(),
                    Err(error) => return Err(error.into()),
                };
                unbegun.insert(Looping { items, results: Vec::new(), failure: None })
            }
        };
        let var = call.scope.render(&declared.var)?.as_ref().map(to_text).unwrap_or_default();
        let Some(variables) = looping.variables(declared, var) else { return Ok(false) };
        call.is_sure &= !variables.iter().any(|(_, value)| matches!(value, Var::Unknown));
        call.scope = call.scope.with_all(variables.clone());
        call.item = variables;
        Ok(true)
    }

    pub fn end_item(&mut self, call: &Call, result: Option<serde_json::Value>) -> Viewed<Option<Barrier>> {
        let task = &call.task;
        let (Some(declared), true) = (&task.looping, self.run.thread.task.looping.is_some()) else {
            return self.end_task(call, result.map(|result| Serde(result).into()), None);
        };
        let result: Option<Value> = result.and_then(|mut result| {
            for (name, value) in &call.item {
                let Var::Final(value) = value else { return None };
                result[name] = json!(value);
            }
            Some(Serde(result).into())
        });
        let seen = result.clone().map_or(Var::Unknown, Var::Final);
        let scope = call.scope.with_all(task.register.clone().map(|name| (name, seen)));
        // A preview that cannot tell goes through every item.
        let is_last = match scope.test(&declared.break_when) {
            Err(RenderError::Unknown) if self.plan.is_none() => false,
            Err(RenderError::Failed(error)) => return self.end_task(call, result, Some(hidden_if(call, error))),
            holds => holds? && !declared.break_when.is_empty(),
        };
        let pause = declared.pause.as_ref().map(|pause| scope.render(pause)).transpose()?.flatten();
        let pause = pause.map(|seconds| {
            let duration = to_text(&seconds).trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
            duration.ok_or_else(|| Error::input("`pause` must be a number of seconds"))
        });
        let (pause, run) = (pause.transpose()?, &mut self.run.thread.task);
        run.tries = 0;
        if let Some(looping) = &mut run.looping {
            looping.results.push(result);
            if is_last {
                looping.items = [].into();
            }
            run.pause = pause.filter(|_| self.plan.is_some() && looping.results.len() < looping.items.len());
        }
        Ok(None)
    }

    pub fn end_loop(&mut self, call: &Call) -> Viewed<Option<Barrier>> {
        let Some(Looping { results, failure, .. }) = self.run.thread.task.looping.take() else { return Ok(None) };
        let result = results.into_iter().collect::<Option<Vec<Value>>>().map(|results| {
            let those =
                |field| results.iter().filter(|result| result.get_attr(field).is_ok_and(|it| it.is_true())).count();
            let (changed, failed, skipped) =
                (those("changed") > 0, those("failed") > 0, those("skipped") == results.len());
            let msg = match (failed, skipped) {
                (true, _) => "One or more items failed",
                (_, true) => "All items skipped",
                _ => "All items completed",
            };
            minijinja::context! { changed, failed, skipped, results, msg }
        });
        self.end_task(call, result, failure)
    }
}

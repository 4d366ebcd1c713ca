//! A task's arguments, rendered when a module asks for them and coerced as Ansible does.

use minijinja::value::ValueKind;

use crate::host::{Halt, Viewed};
use crate::model::{Error, Result};
use crate::playbook::{RenderError, Scope, Task, Value, Var, to_bool, to_text};

impl From<RenderError> for Halt {
    fn from(error: RenderError) -> Self {
        match error {
            RenderError::Unknown => Self::Unknown,
            RenderError::Failed(error) => Self::Failed(error),
        }
    }
}

pub struct Args<'a> {
    pub task: &'a Task,
    pub scope: &'a Scope,
}

impl Args<'_> {
    /// `None` if it was left out; `null` is a value here.
    pub fn given(&self, name: &str) -> Viewed<Option<Value>> {
        Ok(self.task.args.get(name).map(|template| self.scope.render(template)).transpose()?.flatten())
    }

    pub fn value(&self, name: &str) -> Viewed<Option<Value>> {
        Ok(self.given(name)?.filter(|value| !value.is_none()))
    }

    pub fn text(&self, name: &str) -> Viewed<Option<String>> {
        Ok(self.value(name)?.as_ref().map(to_text))
    }

    pub fn required(&self, name: &str) -> Viewed<String> {
        self.text(name)?.ok_or_else(|| Error::input(format!("{} needs `{name}`", self.task.module.name)).into())
    }

    pub fn optional_flag(&self, name: &str) -> Viewed<Option<bool>> {
        let flag = |value: Value| to_bool(&value).ok_or_else(|| wrong(name, &value, "true or false"));
        Ok(self.value(name)?.map(flag).transpose()?)
    }

    pub fn flag(&self, name: &str, default: bool) -> Viewed<bool> {
        Ok(self.optional_flag(name)?.unwrap_or(default))
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Viewed<Option<T>> {
        Ok(self.value(name)?.map(|value| number(name, &value)).transpose()?)
    }

    pub fn choice(&self, name: &str, choices: &[&'static str]) -> Viewed<Option<&'static str>> {
        let choose = |value: Value| {
            let choice = choices.iter().copied().find(|choice| *choice == to_text(&value));
            choice.ok_or_else(|| wrong(name, &value, &format!("one of {}", choices.join(", "))))
        };
        Ok(self.value(name)?.map(choose).transpose()?)
    }

    pub fn list(&self, name: &str) -> Viewed<Vec<String>> {
        Ok(self.value(name)?.as_ref().map(strings).unwrap_or_default())
    }

    /// A list, or text with commas between its items.
    pub fn comma_list(&self, name: &str) -> Viewed<Vec<String>> {
        let Some(value) = self.value(name)? else { return Ok(Vec::new()) };
        let split =
            |text: &str| text.split(',').map(str::trim).filter(|it| !it.is_empty()).map(str::to_owned).collect();
        Ok(value.as_str().map_or_else(|| strings(&value), split))
    }

    /// The keys of a map, with those whose value is `null`.
    pub fn keys(&self, name: &str) -> Viewed<Vec<String>> {
        Ok(self
            .value(name)?
            .iter()
            .flat_map(|map| map.try_iter().into_iter().flatten())
            .map(|key| to_text(&key))
            .collect())
    }

    /// The entries of a map, without those that are `null`.
    pub fn map(&self, name: &str) -> Viewed<Vec<(String, Value)>> {
        let Some(map) = self.value(name)? else { return Ok(Vec::new()) };
        if map.kind() != ValueKind::Map {
            return Err(wrong(name, &map, "a map").into());
        }
        let entries =
            map.try_iter().into_iter().flatten().filter_map(|key| Some((to_text(&key), map.get_item(&key).ok()?)));
        Ok(entries.filter(|(_, value)| !value.is_none()).collect())
    }

    /// As the `to_json` filter writes it.
    pub fn json(&self, value: Value) -> Viewed<String> {
        Ok(to_text(&self.scope.with("it", Var::Final(value)).evaluate("it | to_json")?))
    }
}

pub fn number<T: std::str::FromStr>(name: &str, value: &Value) -> Result<T> {
    to_text(value).trim().parse().map_err(|_| wrong(name, value, "a whole number in range"))
}

/// A list's items, or a lone value as a list of one.
pub fn strings(value: &Value) -> Vec<String> {
    match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            value.try_iter().into_iter().flatten().filter(|item| !item.is_none()).map(|item| to_text(&item)).collect()
        }
        _ => vec![to_text(value)],
    }
}

pub(super) fn wrong(name: &str, value: &Value, expected: &str) -> Error {
    Error::input(format!("`{name}` must be {expected}, not `{}`", to_text(value)))
}

//! Undefined values and `omit`, and turning a result into plain data without either.
//!
//! minijinja's own undefined either refuses `a.b.c | default(1)` or prints a misspelt name as nothing.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use minijinja::value::{Object, ObjectRepr, ValueKind};
use minijinja::{ErrorKind, State, Value};

use super::context::Context;
use super::{Result, budget, carried, describe, invalid, time};
use crate::model::{Error, Location};
use crate::playbook::limits::{MAX_NESTING, MAX_VALUES};
use crate::playbook::python::{is_map, pairs, to_text, type_name};
use crate::playbook::suggest;

#[derive(Clone, Debug)]
pub struct Missing {
    context: Context,
    reason: Reason,
    location: Option<Location>,
}

/// The message is only worded on failure, since most undefined values end in `default`.
#[derive(Clone, Debug)]
enum Reason {
    Variable(String),
    Item { container: Value, key: Value, path: Value },
    Given(Error),
}

impl Missing {
    fn value(context: &Context, reason: Reason) -> Value {
        Value::from_object(Self { context: context.clone(), reason, location: None })
    }

    pub fn variable(context: &Context, name: &str) -> Value {
        Self::value(context, Reason::Variable(name.to_owned()))
    }

    pub fn item(context: &Context, container: &Value, key: &Value, path: &Value) -> Value {
        Self::value(context, Reason::Item { container: container.clone(), key: key.clone(), path: path.clone() })
    }

    pub fn because(context: &Context, error: Error) -> Value {
        Self::value(context, Reason::Given(error))
    }

    /// The undefined value that an `UndefinedError` is about.
    pub fn behind(context: &Context, error: &minijinja::Error) -> Value {
        carried::<Self>(error)
            .map_or_else(|| Self::because(context, describe(error)), |it| Value::from_object(it.clone()))
    }

    /// If `value` is undefined, notes where it was first asked for.
    pub fn locate(value: Value, location: &Location) -> Value {
        match value.downcast_object_ref::<Self>().filter(|missing| missing.location.is_none()) {
            Some(missing) => Value::from_object(Self { location: Some(location.clone()), ..missing.clone() }),
            None => value,
        }
    }

    pub fn error(&self) -> Error {
        let undefined = |what: &str, name: &str, known: Vec<String>| {
            suggest(Error::input(what), name, known.iter().map(String::as_str))
        };
        let error = match &self.reason {
            Reason::Given(error) => error.clone(),
            Reason::Variable(name) => undefined(&format!("`{name}` is undefined"), name, self.context.scope.names()),
            Reason::Item { container, key, path } => {
                let keys = container.try_iter().into_iter().flatten().filter(|_| is_map(container));
                let cause = match path.is_true() {
                    true => format!("`{path}` is undefined"),
                    false => format!("`{key}` is undefined in {}", type_name(container)),
                };
                undefined(&cause, &to_text(key), keys.map(|key| to_text(&key)).collect())
            }
        };
        self.location.iter().fold(error, Error::at)
    }

    fn raised(&self) -> minijinja::Error {
        minijinja::Error::from(ErrorKind::UndefinedError).with_source(self.clone())
    }
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an undefined value")
    }
}

impl std::error::Error for Missing {}

/// The hooks that cannot return an error end the render, should a built-in filter reach one inside a list.
impl Object for Missing {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, _: &Value) -> Option<Value> {
        Some(Value::from_dyn_object(self.clone()))
    }

    fn is_true(self: &Arc<Self>) -> bool {
        self.context.abort(self.error());
        false
    }

    fn call(self: &Arc<Self>, _: &mut State<'_, '_>, _: &[Value]) -> Result {
        Err(self.raised())
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, _: &str, _: &[Value]) -> Result {
        Err(self.raised())
    }

    fn render(self: &Arc<Self>, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.context.abort(self.error());
        Ok(())
    }
}

#[derive(Debug)]
pub struct Omit;

impl Object for Omit {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }
}

pub fn is_undefined(value: &Value) -> bool {
    value.is_undefined() || value.downcast_object_ref::<Missing>().is_some()
}

/// Fails on an undefined value. The nothing that `x if false` gives counts as an empty string.
pub fn defined(state: &mut State, value: &Value) -> Result {
    match value.downcast_object_ref::<Missing>() {
        Some(missing) => Err(missing.raised()),
        None if value.is_undefined() => state.format(value.clone()).map(Value::from),
        None => Ok(value.clone()),
    }
}

/// Renders whatever is still lazy in `value`. None is `omit`, which lists and maps drop.
pub fn plain(value: &Value) -> Result<Option<Value>> {
    plain_within(value, 2 * MAX_NESTING, &mut 0)
}

/// As `plain`, where `omit` makes no sense.
pub fn required(value: &Value) -> Result {
    plain(value)?.ok_or_else(|| invalid("`omit` can only stand for a whole value"))
}

/// What Python's `str()` gives.
pub fn text(value: &Value) -> Result<String> {
    Ok(to_text(&required(value)?))
}

/// Whether there is nothing to render in `value`, so that it can be shared. Adds its values to `count`.
fn is_plain(value: &Value, levels: usize, count: &mut usize) -> bool {
    *count += 1;
    let Some(object) = value.as_object() else {
        return !matches!(value.kind(), ValueKind::Undefined | ValueKind::Invalid);
    };
    let mut is_too = |item| levels > 1 && *count <= MAX_VALUES && is_plain(item, levels - 1, count);
    match object.downcast_ref::<Vec<Value>>() {
        Some(items) => items.iter().all(is_too),
        None => (object.downcast_ref::<IndexMap<Value, Value>>())
            .is_some_and(|entries| entries.iter().all(|(key, item)| is_too(key) && is_too(item))),
    }
}

fn plain_within(value: &Value, levels: usize, count: &mut usize) -> Result<Option<Value>> {
    let before = *count;
    let is_done = is_plain(value, levels, count);
    budget::check_count(*count)?;
    if is_done {
        return Ok(Some(value.clone()));
    }
    *count = before + 1;
    let too_deep = || invalid(format!("the value nests more than {} deep", 2 * MAX_NESTING));
    let levels = levels.checked_sub(1).ok_or_else(too_deep)?;
    Ok(Some(match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            let items = value.try_iter()?.filter_map(|item| plain_within(&item, levels, count).transpose());
            items.collect::<Result>()?
        }
        ValueKind::Map => {
            let mut entries = Vec::new();
            for (key, item) in pairs(value) {
                entries.extend(plain_within(&key, levels, count)?.zip(plain_within(&item, levels, count)?));
            }
            Value::from_pairs(entries)
        }
        ValueKind::Plain if value.downcast_object_ref::<Omit>().is_some() => return Ok(None),
        ValueKind::Plain if !time::is_time(value) => {
            let missing = value.downcast_object_ref::<Missing>();
            return Err(missing.map_or_else(|| invalid("a function is not a value; call it with ()"), Missing::raised));
        }
        ValueKind::Undefined => {
            let cause = "an item or attribute is missing, or an `if` has no `else`";
            return Err(minijinja::Error::new(ErrorKind::UndefinedError, cause));
        }
        ValueKind::Invalid => return Err(invalid(value.to_string())),
        _ => value.clone(),
    }))
}

//! Lists and maps that a template makes and then changes, as in `{% set all = [] %}{{ all.append(x) }}`.
//!
//! Variables from outside the template stay as they are: a change to one would reach other hosts and tasks.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{Environment, ErrorKind, State, Value};

use super::arguments::list;
use super::collections::dict;
use super::{Result, invalid};
use crate::playbook::limits::{MAX_EVALUATIONS, MAX_NESTING};
use crate::playbook::python::{is_list, is_map, pairs};

/// Follows each literal, in a template that calls a method that changes something.
pub const THAW: &str = "<thaw>";
/// Likewise for what a filter or a function has made, whose items may be shared.
pub const THAW_TOP: &str = "<thaw-top>";

const CHANGERS: &str = "append extend insert remove pop clear sort reverse update setdefault";

thread_local!(static THAWS: Cell<u64> = const { Cell::new(0) });

/// Also tells whether `work` may have made a list or a map that can change, and so must not be shared.
pub fn watching<T>(work: impl FnOnce() -> T) -> (T, bool) {
    let before = THAWS.get();
    (work(), THAWS.get() != before)
}

pub fn is_changer(method: &str) -> bool {
    CHANGERS.split(' ').any(|changer| changer == method)
}

pub fn register(environment: &mut Environment) {
    environment.add_filter(THAW, |value: Value| thaw(value, MAX_NESTING));
    environment.add_filter(THAW_TOP, |value: Value| thaw(value, 1));
}

fn thaw(value: Value, levels: usize) -> Value {
    THAWS.set(THAWS.get() + 1);
    let is_thawed = value.downcast_object_ref::<List>().is_some() || value.downcast_object_ref::<Map>().is_some();
    match value.try_iter() {
        _ if levels == 0 || is_thawed || value.is_tuple() || value.is_kwargs() => value,
        Ok(items) if is_list(&value) => {
            Value::from_object(List(Mutex::new(items.map(|it| thaw(it, levels - 1)).collect())))
        }
        _ if is_map(&value) => {
            Value::from_object(Map(Mutex::new(pairs(&value).map(|(key, it)| (key, thaw(it, levels - 1))).collect())))
        }
        _ => value,
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Refuses what would make `container` hold itself, on which printing and comparing would never end.
fn check_fits<T: 'static>(container: &T, length: usize, items: &[Value]) -> Result<()> {
    let mut level = items.to_vec();
    for _ in 0..MAX_NESTING {
        let is_it = |item: &Value| item.downcast_object_ref::<T>().is_some_and(|it| std::ptr::eq(it, container));
        if level.iter().any(is_it) || length + level.len() > MAX_EVALUATIONS {
            break;
        }
        // Only the template's own lists and maps can lead back, and others may not be rendered yet.
        let inner = |item: &Value| match (item.downcast_object_ref::<List>(), item.downcast_object_ref::<Map>()) {
            (Some(list), _) => locked(&list.0).clone(),
            (_, Some(map)) => locked(&map.0).values().cloned().collect(),
            _ if item.is_tuple() => list(item).unwrap_or_default(),
            _ => Vec::new(),
        };
        level = level.iter().flat_map(inner).take(MAX_EVALUATIONS + 1).collect();
        if level.is_empty() {
            return Ok(());
        }
    }
    Err(invalid("the list or map would hold itself, or be too deep or too long"))
}

#[derive(Debug)]
struct List(Mutex<Vec<Value>>);

impl Object for List {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        locked(&self.0).get(key.as_usize()?).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(locked(&self.0).len())
    }

    fn call_method(self: &Arc<Self>, state: &mut State<'_, '_>, method: &str, arguments: &[Value]) -> Result {
        let length = locked(&self.0).len();
        let position =
            |index: &Value| i64::try_from(index.clone()).map(|it| if it < 0 { it + length as i64 } else { it });
        let add = |at: usize, items: &[Value]| {
            check_fits(&**self, length, items).map(|()| drop(locked(&self.0).splice(at..at, items.iter().cloned())))
        };
        match (method, arguments) {
            ("append", [_]) => add(length, arguments)?,
            ("extend", [items]) => add(length, &list(items)?)?,
            ("insert", [index, _]) => add(position(index)?.clamp(0, length as i64) as usize, &arguments[1..])?,
            ("remove", [item]) => {
                let at =
                    Value::from_dyn_object(self.clone()).call_method(state, "index", std::slice::from_ref(item))?;
                return self.call_method(state, "pop", &[at]).map(|_| ().into());
            }
            ("pop", [] | [_]) => {
                let at = usize::try_from(position(arguments.first().unwrap_or(&(-1).into()))?)
                    .ok()
                    .filter(|at| *at < length);
                return at.map(|at| locked(&self.0).remove(at)).ok_or_else(|| invalid("`pop`: there is no such item"));
            }
            ("sort", []) => {
                let mut items = locked(&self.0).clone();
                items.sort();
                *locked(&self.0) = items;
            }
            ("reverse", []) => locked(&self.0).reverse(),
            ("clear", []) => locked(&self.0).clear(),
            _ if is_changer(method) => {
                return Err(invalid(format!("a list's `{method}` does not take these arguments")));
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(().into())
    }
}

#[derive(Debug)]
struct Map(Mutex<IndexMap<Value, Value>>);

impl Object for Map {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // Hashing a list or a map could come back to this one while it is locked.
        key.as_object().is_none().then(|| locked(&self.0).get(key).cloned()).flatten()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(locked(&self.0).keys().cloned().collect())
    }

    fn call_method(self: &Arc<Self>, state: &mut State<'_, '_>, method: &str, arguments: &[Value]) -> Result {
        let put = |key: &Value, value: &Value| {
            let length = locked(&self.0).len();
            check_fits(&**self, length, std::slice::from_ref(value))?;
            if key.as_object().is_some() {
                return Err(invalid("a key must be a string, a number or a boolean"));
            }
            locked(&self.0).insert(key.clone(), value.clone());
            Ok(())
        };
        match (method, arguments) {
            ("update", _) => {
                let given = dict(state, arguments)?;
                pairs(&given).try_for_each(|(key, value)| put(&key, &value))?;
            }
            ("setdefault", [key, fallback @ ..]) if fallback.len() < 2 => {
                let value = self.get_value(key).or(fallback.first().cloned()).unwrap_or(().into());
                return put(key, &value).map(|()| value);
            }
            ("pop", [key, fallback @ ..]) if fallback.len() < 2 => {
                let taken = self.get_value(key).and_then(|_| locked(&self.0).shift_remove(key));
                return taken.or(fallback.first().cloned()).ok_or_else(|| invalid("`pop`: there is no such key"));
            }
            ("clear", []) => locked(&self.0).clear(),
            _ if is_changer(method) => {
                return Err(invalid(format!("a map's `{method}` does not take these arguments")));
            }
            _ => return Err(ErrorKind::UnknownMethod.into()),
        }
        Ok(().into())
    }
}

//! Python's methods on strings, lists and maps.

use minijinja::{State, Value};
use minijinja_contrib::pycompat;

use super::arguments::{list, only};
use super::missing::{defined, text};
use super::{Result, invalid};
use crate::playbook::python::{is_list, is_map};

pub fn call(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result {
    evaluate(state, value, method, arguments).inspect(|made| super::derived::track(method, value, made))
}

fn evaluate(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result {
    // The fallback of `get` may be undefined as long as it is not used.
    for argument in arguments.iter().take(if method == "get" { 1 } else { usize::MAX }) {
        defined(state, argument)?;
    }
    match (method, value.as_str()) {
        ("index", None) if is_list(value) => {
            let wanted = only(arguments, "value")?;
            let position = list(value)?.iter().position(|item| *item == wanted);
            position.map(Value::from).ok_or_else(|| invalid("`index`: the item is not in the list"))
        }
        ("partition" | "rpartition", Some(whole)) => {
            let separator = text(&only(arguments, "sep")?)?;
            let (halves, absent) = match method {
                "partition" => (whole.split_once(&separator), [whole, "", ""]),
                _ => (whole.rsplit_once(&separator), ["", "", whole]),
            };
            Ok(Value::from_iter(halves.map_or(absent, |(before, after)| [before, &separator, after])))
        }
        ("join", Some(_)) => state.apply_filter("join", &[only(arguments, "iterable")?, value.clone()]),
        ("append" | "extend" | "update" | "pop", None) if is_list(value) || is_map(value) => Err(invalid(format!(
            "`{method}` changes a value in place, which is not supported; build a new one with `+` or `combine`"
        ))),
        _ => pycompat::unknown_method_callback(state, value, method, arguments),
    }
}

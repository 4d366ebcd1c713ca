//! The arguments of a filter, which Python takes by position or by name.

use minijinja::value::Kwargs;
use minijinja::{State, Value};

use super::missing::text;
use super::{Result, invalid, raise};
use crate::playbook::limits::MAX_TEXT_BYTES;
use crate::playbook::python::{is_list, is_map, type_name};
use crate::playbook::unknown;

/// A filter or a test: it gets the value before the `|` or `is`, and the arguments.
pub type Filter = fn(&mut State, &Value, &[Value]) -> Result;

/// The positional arguments, and the named ones.
pub fn split(arguments: &[Value]) -> (&[Value], &[Value]) {
    arguments.split_at(arguments.len() - usize::from(arguments.last().is_some_and(Value::is_kwargs)))
}

pub fn bind<const N: usize>(arguments: &[Value], names: [&str; N]) -> Result<[Option<Value>; N]> {
    let (positional, named) = split(arguments);
    if positional.len() > N {
        return Err(invalid(format!("it takes at most {N} arguments")));
    }
    let mut bound = std::array::from_fn(|index| positional.get(index).cloned());
    for named in named {
        let named = Kwargs::try_from(named.clone())?;
        for name in named.args() {
            let index = names.iter().position(|known| *known == name);
            bound[index.ok_or_else(|| raise(unknown("argument", name, names)))?] = Some(named.peek(name)?);
        }
    }
    Ok(bound)
}

pub fn needed(argument: Option<Value>) -> Result {
    argument.ok_or_else(|| invalid("an argument is missing"))
}

/// The one argument of a filter that takes no other.
pub fn only(arguments: &[Value], name: &str) -> Result {
    let [argument] = bind(arguments, [name])?;
    needed(argument)
}

pub fn flag(argument: &Option<Value>) -> bool {
    argument.as_ref().is_some_and(Value::is_true)
}

pub fn flag_or(argument: &Option<Value>, default: bool) -> bool {
    argument.as_ref().map_or(default, Value::is_true)
}

/// A width, a length or a number of times.
pub fn count_or(argument: Option<Value>, default: usize) -> Result<usize> {
    let count = text_or(argument, &default.to_string())?.trim().parse().ok().filter(|count| *count <= MAX_TEXT_BYTES);
    count.ok_or_else(|| invalid(format!("expected a whole number from 0 to {MAX_TEXT_BYTES}")))
}

pub fn text_or(argument: Option<Value>, default: &str) -> Result<String> {
    argument.map_or_else(|| Ok(default.to_owned()), |argument| text(&argument))
}

pub fn list(value: &Value) -> Result<Vec<Value>> {
    match is_list(value) || is_map(value) || value.as_str().is_some() {
        true => Ok(value.try_iter()?.collect()),
        false => Err(invalid(format!("expected a list, found {}", type_name(value)))),
    }
}

pub fn map(value: &Value) -> Result<&Value> {
    is_map(value).then_some(value).ok_or_else(|| invalid(format!("expected a map, found {}", type_name(value))))
}

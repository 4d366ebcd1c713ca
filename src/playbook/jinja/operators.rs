//! The operators that differ from minijinja's, as filters that `compile` calls in their place.

use std::cmp::Ordering;

use minijinja::formatting::{FormatStyle, format};
use minijinja::value::ValueKind;
use minijinja::{Environment, State, Value};

use super::context::Context;
use super::missing::{Missing, defined, required, text};
use super::{Result, invalid, time};
use crate::playbook::python::{integer, is_list, type_name};

pub const REQUIRE: &str = "!";
/// Takes the four operands of a slice as a list, and gives them back ready to unpack.
pub const REQUIRE_SLICED: &str = "[:]";
pub const ITEM: &str = "[]";

type Accepts = fn(Ordering) -> bool;
const ORDERINGS: [(&[&str], Accepts); 4] = [
    (&["<", "lt", "lessthan"], Ordering::is_lt),
    (&["<=", "le"], Ordering::is_le),
    (&[">", "gt", "greaterthan"], Ordering::is_gt),
    (&[">=", "ge"], Ordering::is_ge),
];

pub fn register(environment: &mut Environment) {
    environment.add_filter(REQUIRE, |state: &mut State, value: Value| defined(state, &value));
    environment.add_filter(ITEM, |state: &mut State, container: Value, key: Value, path: Value| {
        item(state, &container, &key, &path)
    });
    environment.add_filter("~", |state: &mut State, left: Value, right: Value| -> Result<String> {
        Ok(text(&defined(state, &left)?)? + &text(&defined(state, &right)?)?)
    });
    environment.add_filter("-", |left: Value, right: Value| {
        let (left, right) = (required(&left)?, required(&right)?);
        time::difference(&left, &right).map_or_else(|| arithmetic(&left, &right, -1), Ok)
    });
    environment.add_filter("%", |left: Value, right: Value| remainder(&required(&left)?, &right));
    environment.add_filter(REQUIRE_SLICED, |state: &mut State, operands: Value| {
        defined(state, &operands.get_item_by_index(0)?)?;
        operands.reverse()
    });
    for (names, accepts) in ORDERINGS {
        let compare = move |left: Value, right: Value| order(&required(&left)?, &required(&right)?).map(accepts);
        environment.add_filter(names[0], compare);
        names.iter().for_each(|name| environment.add_test(*name, compare));
    }
}

pub fn comparison_names() -> impl Iterator<Item = &'static str> {
    ORDERINGS.into_iter().flat_map(|(names, _)| names.iter().copied())
}

/// `container[key]`, where `path` is how the template spelt it, or empty.
pub fn item(state: &mut State, container: &Value, key: &Value, path: &Value) -> Result {
    match container.get_item(&defined(state, key)?) {
        Ok(found) if !found.is_undefined() => Ok(found),
        _ => Ok(Missing::item(&*Context::of(state)?, container, key, path)),
    }
}

fn number(value: &Value) -> Option<Value> {
    match value.kind() {
        ValueKind::Bool => Some(Value::from(u8::from(value.is_true()))),
        ValueKind::Number => Some(value.clone()),
        _ => None,
    }
}

/// Adds, or with a `sign` of -1 subtracts.
pub fn arithmetic(left: &Value, right: &Value, sign: i8) -> Result {
    let Some((a, b)) = number(left).zip(number(right)) else {
        return Err(invalid(format!("cannot do sums with {} and {}; use `| int`", type_name(left), type_name(right))));
    };
    if !a.is_integer() || !b.is_integer() {
        return Ok((f64::try_from(a)? + f64::from(sign) * f64::try_from(b)?).into());
    }
    let (a, b) = (i128::try_from(a)?, i128::try_from(b)?);
    b.checked_mul(sign.into())
        .and_then(|b| a.checked_add(b))
        .map(integer)
        .ok_or_else(|| invalid("the number is too large"))
}

fn order(left: &Value, right: &Value) -> Result<Ordering> {
    match (number(left), number(right)) {
        (Some(left), Some(right)) => Ok(left.cmp(&right)),
        _ if left.kind() == right.kind() && (is_list(left) || left.as_str().is_some() || time::is_time(left)) => {
            Ok(left.cmp(right))
        }
        _ => Err(invalid(format!("cannot compare {} with {}; use `| int`", type_name(left), type_name(right)))),
    }
}

pub fn remainder(left: &Value, right: &Value) -> Result {
    let (is_tuple, right) = (right.is_tuple(), required(right)?);
    if let Some(pattern) = left.as_str() {
        let arguments = if is_tuple { right.try_iter()?.collect() } else { vec![right] };
        return format(FormatStyle::Printf, pattern, &arguments).map(Value::from);
    }
    if !right.is_true() {
        return Err(invalid("division by zero"));
    }
    // Python's result has the sign of the divisor.
    if let (true, Some(left), Some(right)) = (left.is_integer() && right.is_integer(), left.as_i64(), right.as_i64()) {
        let (left, right) = (i128::from(left), i128::from(right));
        return Ok(integer((left % right + right) % right));
    }
    let (left, right) = (f64::try_from(left.clone())?, f64::try_from(right)?);
    Ok(Value::from(left - right * (left / right).floor()))
}

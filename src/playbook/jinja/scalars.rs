//! Filters that choose or convert a single value.

use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::arguments::{Filter, bind, flag, needed, only};
use super::missing::{defined, is_undefined, required, text};
use super::{Result, describe, invalid, raise};
use crate::playbook::python::integer;

pub const FILTERS: &[(&str, Filter)] = &[
    ("default", default),
    ("d", default),
    ("mandatory", mandatory),
    ("ternary", ternary),
    ("bool", boolean),
    ("int", int),
    ("float", float),
    ("string", |_, value, arguments| bind(arguments, []).and(text(value).map(Value::from))),
    ("type_debug", type_debug),
    ("pow", |_, value, arguments| Ok(number(value)?.powf(number(&only(arguments, "y")?)?).into())),
    ("log", |_, value, arguments| {
        let ([base], value) = (bind(arguments, ["base"])?, number(value)?);
        finite(match base.as_ref().map(number).transpose()? {
            Some(10.0) => value.log10(),
            base => value.ln() / base.map_or(1.0, f64::ln),
        })
    }),
    ("root", |_, value, arguments| {
        let ([base], value) = (bind(arguments, ["base"])?, number(value)?);
        finite(
            base.as_ref()
                .map(number)
                .transpose()?
                .filter(|base| *base != 2.0)
                .map_or(value.sqrt(), |base| value.powf(1.0 / base)),
        )
    }),
    ("human_to_bytes", human_to_bytes),
];

fn default(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [fallback, also_if_false] = bind(arguments, ["default_value", "boolean"])?;
    match is_undefined(value) || (flag(&also_if_false) && !value.is_true()) {
        true => Ok(fallback.unwrap_or_else(|| "".into())),
        false => Ok(value.clone()),
    }
}

fn mandatory(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [message] = bind(arguments, ["msg"])?;
    defined(state, value).map_err(|error| match message {
        Some(message) => invalid(message.to_string()),
        None => raise(describe(&error)),
    })
}

fn ternary(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [if_true, if_false, if_none] = bind(arguments, ["true_val", "false_val", "none_val"])?;
    match if_none.filter(|if_none| value.is_none() && !if_none.is_none()) {
        Some(if_none) => Ok(if_none),
        None => needed(if value.is_true() { if_true } else { if_false }),
    }
}

fn boolean(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let is_one = value.is_number() && *value == Value::from(1);
    Ok((is_one || ["yes", "on", "true", "1"].contains(&text(value)?.to_lowercase().as_str())).into())
}

fn to_float(value: &Value) -> Option<f64> {
    match value.kind() {
        ValueKind::Bool => Some(u8::from(value.is_true()).into()),
        ValueKind::Number => f64::try_from(value.clone()).ok(),
        _ => value.as_str()?.trim().replace('_', "").parse().ok(),
    }
}

pub fn number(value: &Value) -> Result<f64> {
    to_float(value).filter(|_| value.is_number()).ok_or_else(|| invalid("expected a number"))
}

fn finite(number: f64) -> Result {
    number.is_finite().then(|| number.into()).ok_or_else(|| invalid("there is no such number"))
}

fn int(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [fallback, base] = bind(arguments, ["default", "base"])?;
    if value.is_integer() {
        return Ok(value.clone());
    }
    let base = base.map_or(Ok(10), u32::try_from)?;
    let prefix = [(2, "0b"), (8, "0o"), (16, "0x")].into_iter().find(|(known, _)| *known == base);
    let exact = value.as_str().filter(|_| (2..=36).contains(&base)).and_then(|text| {
        let digits = text.trim().replace('_', "").to_lowercase();
        i128::from_str_radix(prefix.and_then(|(_, prefix)| digits.strip_prefix(prefix)).unwrap_or(&digits), base).ok()
    });
    let truncated = || to_float(value).filter(|number| number.is_finite()).map(|number| number as i128);
    Ok(exact.or_else(truncated).map(integer).or(fallback).unwrap_or_else(|| 0.into()))
}

fn float(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [fallback] = bind(arguments, ["default"])?;
    Ok(to_float(value).map(Value::from).or(fallback).unwrap_or_else(|| 0.0.into()))
}

fn type_debug(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    Ok(Value::from(match required(value)?.kind() {
        ValueKind::None => "NoneType",
        ValueKind::Bool => "bool",
        ValueKind::Number if value.is_integer() => "int",
        ValueKind::Number => "float",
        ValueKind::String => "str",
        ValueKind::Map => "dict",
        _ => "list",
    }))
}

fn human_to_bytes(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [default_unit, bits] = bind(arguments, ["default_unit", "isbits"])?;
    let written = text(value)?;
    let (amount, unit) = written.split_at(written.find(char::is_alphabetic).unwrap_or(written.len()));
    let unit = default_unit.as_ref().and_then(Value::as_str).filter(|_| unit.is_empty()).unwrap_or(unit.trim());
    let unit = unit.strip_suffix(if flag(&bits) { 'b' } else { 'B' }).unwrap_or(unit).to_uppercase();
    let power = (0..).zip(["", "K", "M", "G", "T", "P", "E"]).find(|(_, known)| *known == unit);
    match (amount.trim().parse::<f64>(), power) {
        (Ok(amount), Some((power, _))) => Ok(integer((amount * 1024f64.powi(power)).round_ties_even() as i128)),
        _ => Err(invalid("expected a size such as 512M or 6 GB")),
    }
}

//! Ansible's tests: what follows `is`.

use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::arguments::{Filter, bind, flag, list, map, needed, only, text_or};
use super::missing::{is_undefined, plain, required, text};
use super::strings::{gave_up, regex};
use super::versions::version;
use super::{Result, invalid, library};
use crate::formats::vaulted;
use crate::playbook::python::{is_list, is_map, to_bool};

pub const TESTS: &[(&str, Filter)] = &[
    ("defined", |_, value, _| Ok((!is_undefined(value)).into())),
    ("undefined", |_, value, _| Ok(is_undefined(value).into())),
    ("iterable", is_collection),
    ("sequence", is_collection),
    ("changed", changed),
    ("change", changed),
    ("failed", failed),
    ("failure", failed),
    ("succeeded", succeeded),
    ("success", succeeded),
    ("successful", succeeded),
    ("skipped", skipped),
    ("skip", skipped),
    ("match", |_, value, arguments| matches(value, arguments, "match")),
    ("search", |_, value, arguments| matches(value, arguments, "search")),
    ("regex", |_, value, arguments| matches(value, arguments, "search")),
    ("version", version),
    ("version_compare", version),
    ("contains", |state, value, arguments| {
        state.perform_test("in", &[only(arguments, "value")?, value.clone()]).map(Value::from)
    }),
    ("subset", |_, value, arguments| is_subset(value, &only(arguments, "b")?)),
    ("superset", |_, value, arguments| is_subset(&only(arguments, "b")?, value)),
    ("issubset", |_, value, arguments| is_subset(value, &only(arguments, "b")?)),
    ("issuperset", |_, value, arguments| is_subset(&only(arguments, "b")?, value)),
    ("reachable", |_, result, _| Ok((!says(result, "unreachable")?).into())),
    ("unreachable", |_, result, _| says(result, "unreachable").map(Value::from)),
    ("any", |_, value, _| Ok(list(value)?.iter().any(Value::is_true).into())),
    ("all", |_, value, _| Ok(list(value)?.iter().all(Value::is_true).into())),
    ("truthy", |_, value, arguments| truthy(value, arguments).map(Value::from)),
    ("falsy", |_, value, arguments| Ok((!truthy(value, arguments)?).into())),
    ("started", |_, result, _| has_got_to(result, "started")),
    ("finished", |_, result, _| has_got_to(result, "finished")),
    ("timedout", |_, result, _| {
        Ok((says(result, "timedout")? && says(&result.get_attr("timedout")?, "period")?).into())
    }),
    ("nan", is_nan),
    ("isnan", is_nan),
    ("filter", |_, name, _| Ok(library::filter_name(&text(name)?).is_ok().into())),
    ("test", |_, name, _| Ok(library::test_name(&text(name)?).is_ok().into())),
    ("callable", |_, value, _| Ok((value.kind() == ValueKind::Plain && plain(value).is_err()).into())),
    ("vault_encrypted", |_, value, _| Ok(value.as_str().is_some_and(vaulted::is_whole_value).into())),
];

fn is_collection(_: &mut State, value: &Value, _: &[Value]) -> Result {
    Ok((is_list(value) || is_map(value) || value.as_str().is_some()).into())
}

fn says(result: &Value, field: &str) -> Result<bool> {
    Ok(map(result)?.get_attr(field)?.is_true())
}

/// A task that was not asynchronous has both started and finished.
fn has_got_to(result: &Value, stage: &str) -> Result {
    Ok((map(result)?.get_attr(stage)?.is_undefined() || says(result, stage)?).into())
}

fn is_nan(_: &mut State, value: &Value, _: &[Value]) -> Result {
    Ok(f64::try_from(value.clone()).is_ok_and(f64::is_nan).into())
}

fn changed(_: &mut State, result: &Value, _: &[Value]) -> Result {
    let items = map(result)?.get_attr("results")?;
    match result.get_attr("changed")?.is_undefined() && is_list(&items) {
        true => Ok(list(&items)?.iter().any(|item| says(item, "changed").unwrap_or(false)).into()),
        false => says(result, "changed").map(Value::from),
    }
}

fn failed(_: &mut State, result: &Value, _: &[Value]) -> Result {
    says(result, "failed").map(Value::from)
}

fn succeeded(_: &mut State, result: &Value, _: &[Value]) -> Result {
    Ok((!says(result, "failed")?).into())
}

fn skipped(_: &mut State, result: &Value, _: &[Value]) -> Result {
    says(result, "skipped").map(Value::from)
}

fn truthy(value: &Value, arguments: &[Value]) -> Result<bool> {
    let [convert] = bind(arguments, ["convert_bool"])?;
    Ok(to_bool(value).filter(|_| flag(&convert)).unwrap_or_else(|| value.is_true()))
}

fn is_subset(part: &Value, whole: &Value) -> Result {
    let whole: indexmap::IndexSet<Value> = list(&required(whole)?)?.into_iter().collect();
    Ok(list(&required(part)?)?.iter().all(|item| whole.contains(item)).into())
}

fn matches(value: &Value, arguments: &[Value], usual: &str) -> Result {
    let [pattern, ignorecase, multiline, how] = bind(arguments, ["pattern", "ignorecase", "multiline", "match_type"])?;
    let (subject, how) = (text(value)?, text_or(how, usual)?);
    let pattern =
        if how == "fullmatch" { Some(format!(r"\A(?:{})\Z", text(&needed(pattern)?)?).into()) } else { pattern };
    let found = regex(pattern, &ignorecase, &multiline)?.find(subject.as_str()).map_err(gave_up)?;
    match how.as_str() {
        "search" | "fullmatch" => Ok(found.is_some().into()),
        "match" => Ok(found.is_some_and(|found| found.start() == 0).into()),
        _ => Err(invalid("match_type must be match, fullmatch or search")),
    }
}

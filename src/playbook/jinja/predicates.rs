//! Ansible's tests: what follows `is`.

use std::cmp::Ordering;
use std::path::Path;

use minijinja::{State, Value};

use super::arguments::{Filter, bind, flag, list, map, needed, only, text_or};
use super::missing::{is_undefined, required, text};
use super::strings::{gave_up, regex};
use super::{Result, invalid};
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
    ("exists", |_, value, _| on_laptop(value, Path::exists)),
    ("file", |_, value, _| on_laptop(value, Path::is_file)),
    ("is_file", |_, value, _| on_laptop(value, Path::is_file)),
    ("directory", |_, value, _| on_laptop(value, Path::is_dir)),
    ("is_dir", |_, value, _| on_laptop(value, Path::is_dir)),
    ("link", |_, value, _| on_laptop(value, Path::is_symlink)),
    ("is_link", |_, value, _| on_laptop(value, Path::is_symlink)),
    ("link_exists", |_, value, _| on_laptop(value, |path| path.symlink_metadata().is_ok())),
    ("is_abs", |_, value, _| on_laptop(value, Path::is_absolute)),
    ("any", |_, value, _| Ok(list(value)?.iter().any(Value::is_true).into())),
    ("all", |_, value, _| Ok(list(value)?.iter().all(Value::is_true).into())),
    ("truthy", |_, value, arguments| truthy(value, arguments).map(Value::from)),
    ("falsy", |_, value, arguments| Ok((!truthy(value, arguments)?).into())),
    ("abs", |_, value, _| Ok(text(value)?.starts_with('/').into())),
];

fn is_collection(_: &mut State, value: &Value, _: &[Value]) -> Result {
    Ok((is_list(value) || is_map(value) || value.as_str().is_some()).into())
}

fn on_laptop(path: &Value, test: fn(&Path) -> bool) -> Result {
    Ok(test(Path::new(&text(path)?)).into())
}

fn says(result: &Value, field: &str) -> Result<bool> {
    Ok(map(result)?.get_attr(field)?.is_true())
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
    let subject = text(value)?;
    let found = regex(pattern, &ignorecase, &multiline)?.find(subject.as_str()).map_err(gave_up)?;
    match text_or(how, usual)?.as_str() {
        "search" => Ok(found.is_some().into()),
        "match" => Ok(found.is_some_and(|found| found.start() == 0).into()),
        _ => Err(invalid("match_type must be match or search")),
    }
}

fn version(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [other, operator, strict, kind] = bind(arguments, ["version", "operator", "strict", "version_type"])?;
    if flag(&strict) || text_or(kind, "loose")? != "loose" {
        return Err(invalid("only loose version comparison is supported yet"));
    }
    let order = compare_versions(&text(value)?, &text(&needed(other)?)?)?;
    Ok(Value::from(match text_or(operator, "eq")?.as_str() {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        other => return Err(invalid(format!("`{other}` is not a comparison"))),
    }))
}

/// Compares runs of digits as numbers and other runs as text, as Python's `LooseVersion` does.
fn compare_versions(left: &str, right: &str) -> Result<Ordering> {
    fn parts(version: &str) -> Vec<&[u8]> {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
        version.split('.').flat_map(|part| part.as_bytes().chunk_by(move |a, b| class(a) == class(b))).collect()
    }
    if left.is_empty() || right.is_empty() {
        return Err(invalid("a version is empty"));
    }
    let number = |part: &[u8]| str::from_utf8(part).ok()?.parse::<u128>().ok();
    let (left, right) = (parts(left), parts(right));
    for (left, right) in left.iter().zip(&right) {
        let order = match (number(left), number(right)) {
            (Some(left), Some(right)) => left.cmp(&right),
            (None, None) => left.cmp(right),
            _ => return Err(invalid("one version has a number where the other has letters")),
        };
        if order.is_ne() {
            return Ok(order);
        }
    }
    Ok(left.len().cmp(&right.len()))
}

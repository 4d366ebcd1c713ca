//! Filters on lists and maps.

use indexmap::{IndexMap, IndexSet};
use minijinja::{State, Value};

use super::arguments::{Filter, bind, flag, list, map, needed, only, split, text_or};
use super::context::Context;
use super::missing::{Missing, defined, required, text};
use super::operators::{arithmetic, item};
use super::{Result, invalid};
use crate::model::Error;
use crate::playbook::limits::MAX_NESTING;
use crate::playbook::python::{is_list, is_map, pairs};

pub const FILTERS: &[(&str, Filter)] = &[
    ("join", join),
    ("sum", sum),
    ("first", |state, value, arguments| end(state, arguments, value.try_iter()?.next())),
    ("last", last),
    ("selectattr", |state, value, arguments| select_by_attribute(state, value, arguments, true)),
    ("rejectattr", |state, value, arguments| select_by_attribute(state, value, arguments, false)),
    ("dict2items", dict2items),
    ("items2dict", items2dict),
    ("combine", combine),
    ("flatten", flatten),
    ("extract", extract),
    ("union", |_, value, arguments| sets(value, arguments, |a, b| a.union(b).collect())),
    ("intersect", |_, value, arguments| sets(value, arguments, |a, b| a.intersection(b).collect())),
    ("difference", |_, value, arguments| sets(value, arguments, |a, b| a.difference(b).collect())),
    ("symmetric_difference", |_, value, arguments| sets(value, arguments, |a, b| a.symmetric_difference(b).collect())),
];

fn join(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [separator, attribute] = bind(arguments, ["d", "attribute"])?;
    let mut items = list(value)?;
    if let Some(path) = attribute {
        items = items.iter().map(|each| follow(state, each, &path)).collect::<Result<_>>()?;
    }
    Ok(items.iter().map(text).collect::<Result<Vec<_>>>()?.join(&text_or(separator, "")?).into())
}

fn sum(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [attribute, start] = bind(arguments, ["attribute", "start"])?;
    let mut terms = vec![start.unwrap_or(0.into())];
    for each in list(value)? {
        terms.push(attribute.as_ref().map_or(Ok(each.clone()), |path| required(&follow(state, &each, path)?))?);
    }
    match is_list(&terms[0]) {
        true => Ok(terms.iter().map(list).collect::<Result<Vec<_>>>()?.concat().into()),
        false => terms[1..].iter().try_fold(terms[0].clone(), |sum, term| arithmetic(&sum, term, 1)),
    }
}

/// Follows a path such as `a.0.b`.
fn follow(state: &mut State, value: &Value, path: &Value) -> Result {
    text(path)?.split('.').try_fold(value.clone(), |value, step| {
        item(state, &value, &step.parse::<usize>().map_or_else(|_| step.into(), Value::from), path)
    })
}

fn select_by_attribute(state: &mut State, value: &Value, arguments: &[Value], wanted: bool) -> Result {
    let (path, test) = arguments.split_first().ok_or_else(|| invalid("name the attribute"))?;
    let mut kept = Vec::new();
    for each in list(value)? {
        let attribute = follow(state, &each, path)?;
        let passes = match test.split_first() {
            Some((name, rest)) => state.perform_test(&text(name)?, &[&[attribute], rest].concat())?,
            None => defined(state, &attribute)?.is_true(),
        };
        kept.extend((passes == wanted).then_some(each));
    }
    Ok(kept.into())
}

/// `dict()`, of maps, lists of pairs and named arguments.
pub fn dict(state: &mut State, arguments: &[Value]) -> Result {
    let mut entries = Vec::new();
    for argument in arguments {
        entries.extend(pairs(argument).filter(|_| is_map(argument)));
        for pair in list(&defined(state, argument)?)?.iter().filter(|_| !is_map(argument)) {
            let [key, value] = list(pair)?.try_into().map_err(|_| invalid("`dict` takes a list of pairs"))?;
            entries.push((key, value));
        }
    }
    Ok(Value::from_pairs(entries))
}

fn last(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    match value.downcast_object_ref::<Vec<Value>>() {
        Some(items) => end(state, arguments, items.last().cloned()),
        None => end(state, arguments, list(value)?.pop()),
    }
}

fn end(state: &mut State, arguments: &[Value], found: Option<Value>) -> Result {
    bind(arguments, [])?;
    let context = Context::of(state)?;
    Ok(found.unwrap_or_else(|| Missing::because(&context, Error::input("an empty list has no first or last item"))))
}

/// Each entry of a map as a map of its own.
pub fn entries(map: &Value, key_name: &str, value_name: &str) -> Vec<Value> {
    pairs(map).map(|(key, value)| Value::from_pairs([(key_name, key), (value_name, value)])).collect()
}

fn entry_names(arguments: &[Value]) -> Result<(String, String)> {
    let [key_name, value_name] = bind(arguments, ["key_name", "value_name"])?;
    Ok((text_or(key_name, "key")?, text_or(value_name, "value")?))
}

fn dict2items(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let (key_name, value_name) = entry_names(arguments)?;
    Ok(entries(map(value)?, &key_name, &value_name).into())
}

fn items2dict(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let (key_name, value_name) = entry_names(arguments)?;
    let mut field = |entry: &Value, name: &str| {
        let found = item(state, entry, &name.into(), &"".into())?;
        defined(state, &found)
    };
    let entries = list(value)?.into_iter().map(|entry| Ok((field(&entry, &key_name)?, field(&entry, &value_name)?)));
    Ok(Value::from_pairs(entries.collect::<Result<Vec<_>>>()?))
}

fn combine(state: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let (others, named) = split(arguments);
    let [recursive, list_merge] = bind(named, ["recursive", "list_merge"])?;
    let list_merge = text_or(list_merge, "replace")?;
    let levels = if flag(&recursive) { MAX_NESTING } else { 0 };
    let terms = flattened([value].into_iter().chain(others).cloned().collect(), 1, true)?;
    let mut merged = Map::new();
    for term in terms {
        merged = merge(merged, map(&defined(state, &term)?)?, levels, &list_merge)?;
    }
    Ok(Value::from_object(merged))
}

type Map = IndexMap<Value, Value>;

fn merge(mut merged: Map, over: &Value, levels: usize, list_merge: &str) -> Result<Map> {
    // A copy takes no hashing, which counts where a loop adds one key at a time.
    if let Some(over) = over.downcast_object_ref::<Map>().filter(|_| merged.is_empty()) {
        return Ok(over.clone());
    }
    for (key, new) in pairs(over) {
        let value = match merged.get(&key) {
            Some(old) if levels > 0 && is_map(old) && is_map(&new) => {
                Value::from_object(merge(pairs(old).collect(), &new, levels - 1, list_merge)?)
            }
            Some(old) if is_list(old) && is_list(&new) => merge_lists(list(old)?, list(&new)?, list_merge)?,
            _ => new,
        };
        merged.insert(key, value);
    }
    Ok(merged)
}

fn merge_lists(mut old: Vec<Value>, new: Vec<Value>, how: &str) -> Result {
    if how.ends_with("_rp") {
        let present: IndexSet<&Value> = new.iter().collect();
        old.retain(|item| !present.contains(item));
    }
    Ok(Value::from(match how {
        "replace" => new,
        "keep" => old,
        "append" | "append_rp" => [old, new].concat(),
        "prepend" | "prepend_rp" => [new, old].concat(),
        _ => return Err(invalid("list_merge must be replace, keep, append, prepend, append_rp or prepend_rp")),
    }))
}

fn flatten(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [levels, skip_nulls] = bind(arguments, ["levels", "skip_nulls"])?;
    let levels = levels.and_then(|levels| levels.as_usize()).unwrap_or(MAX_NESTING).min(MAX_NESTING);
    flattened(list(value)?, levels, skip_nulls.is_none() || flag(&skip_nulls)).map(Value::from)
}

pub fn flattened(items: Vec<Value>, levels: usize, skip_nulls: bool) -> Result<Vec<Value>> {
    let mut flat = Vec::new();
    for item in items {
        if levels > 0 && is_list(&item) {
            flat.extend(flattened(list(&item)?, levels - 1, skip_nulls)?);
        } else if !skip_nulls || !(item.is_none() || matches!(item.as_str(), Some("None" | "null"))) {
            flat.push(item);
        }
    }
    Ok(flat)
}

fn extract(state: &mut State, key: &Value, arguments: &[Value]) -> Result {
    let [container, more] = bind(arguments, ["container", "morekeys"])?;
    let keys = flattened([key.clone()].into_iter().chain(more).collect(), 1, false)?;
    keys.iter().try_fold(needed(container)?, |container, key| item(state, &container, key, &"".into()))
}

type Set = IndexSet<Value>;

/// Keeps the order of the input, where Ansible's varies from run to run.
fn sets(value: &Value, arguments: &[Value], operation: fn(&Set, &Set) -> Value) -> Result {
    let set = |value: &Value| list(value)?.iter().map(required).collect::<Result<Set>>();
    Ok(operation(&set(value)?, &set(&only(arguments, "b")?)?))
}

//! Lists made of other lists, for both the filters and the `with_*` loops of the same names.

use std::sync::LazyLock;

use minijinja::{Value, filters};
use regex::Regex;

use super::arguments::{Filter, bind, count_or, flag, list, map, needed, only, split, text_or};
use super::missing::{required, text};
use super::operators::remainder;
use super::{Result, invalid, raise};
use crate::playbook::limits::{MAX_EVALUATIONS, MAX_NESTING};
use crate::playbook::python::{is_list, is_map, pairs};
use crate::playbook::unknown;

pub const FILTERS: &[(&str, Filter)] = &[
    ("product", |_, value, arguments| {
        let (others, named) = split(arguments);
        let ([repeat], factors) = (bind(named, ["repeat"])?, [std::slice::from_ref(value), others].concat());
        match count_or(repeat, 1)? {
            repeat if repeat > MAX_NESTING => Err(too_many()),
            repeat => Ok(product(&vec![factors; repeat].concat())?.into_iter().collect()),
        }
    }),
    ("batch", |state, value, arguments| {
        let [size, fill] = bind(arguments, ["linecount", "fill_with"])?;
        filters::batch(state, value.clone(), count_or(Some(needed(size)?), 0)?, fill)
    }),
    ("slice", |state, value, arguments| {
        let [parts, fill] = bind(arguments, ["slices", "fill_with"])?;
        filters::slice(state, value.clone(), count_or(Some(needed(parts)?), 0)?, fill)
    }),
    ("combinations", |_, value, arguments| choices(value, Some(only(arguments, "r")?), true)),
    ("permutations", |_, value, arguments| bind(arguments, ["r"]).and_then(|[size]| choices(value, size, false))),
    ("zip_longest", |_, value, arguments| {
        let (others, named) = split(arguments);
        let [fill] = bind(named, ["fillvalue"])?;
        Ok(zip_longest(&[std::slice::from_ref(value), others].concat(), &fill.unwrap_or(().into()))?
            .into_iter()
            .collect())
    }),
    ("subelements", |_, value, arguments| {
        let [path, skips] = bind(arguments, ["subelements", "skip_missing"])?;
        subelements(&required(value)?, &needed(path)?, flag(&skips), false).map(Value::from)
    }),
    ("rekey_on_member", |_, value, arguments| {
        let [key, duplicates] = bind(arguments, ["key", "duplicates"])?;
        let (key, overwrites) = (needed(key)?, text_or(duplicates, "error")? == "overwrite");
        let mut keyed = indexmap::IndexMap::new();
        for member in members(&required(value)?)? {
            if keyed.insert(required(&map(&member)?.get_item(&key)?)?, member).is_some() && !overwrites {
                return Err(invalid("two members have the same key"));
            }
        }
        Ok(Value::from_pairs(keyed))
    }),
];

fn too_many() -> minijinja::Error {
    invalid(format!("the list would have more than {MAX_EVALUATIONS} items"))
}

pub fn product(factors: &[Value]) -> Result<Vec<Vec<Value>>> {
    let mut rows = vec![Vec::new()];
    for factor in factors {
        let items = list(factor)?;
        if rows.len().saturating_mul(items.len()) > MAX_EVALUATIONS {
            return Err(too_many());
        }
        let extended = |row: &Vec<Value>, item| [row.as_slice(), std::slice::from_ref(item)].concat();
        rows = rows.iter().flat_map(|row| items.iter().map(move |item| extended(row, item))).collect();
    }
    Ok(rows)
}

/// Every way to take `size` of the items: in their own order only, or in any.
fn choices(value: &Value, size: Option<Value>, keeps_order: bool) -> Result {
    let items = list(value)?;
    let size = count_or(size.filter(|size| !size.is_none()), items.len())?;
    let mut rows: Vec<Vec<usize>> = vec![Vec::new(); usize::from(size <= items.len())];
    for taken in 1..=size {
        let longer = rows.iter().flat_map(|row| {
            let range = match keeps_order {
                true => row.last().map_or(0, |last| last + 1)..items.len() - (size - taken),
                false => 0..items.len(),
            };
            range.filter(|next| keeps_order || !row.contains(next)).map(|next| [row.as_slice(), &[next]].concat())
        });
        rows = longer.take(MAX_EVALUATIONS / taken + 1).collect();
        if rows.len() * taken > MAX_EVALUATIONS {
            return Err(too_many());
        }
    }
    Ok(rows.iter().map(|row| row.iter().map(|at| items[*at].clone()).collect::<Value>()).collect())
}

pub fn zip_longest(lists: &[Value], fill: &Value) -> Result<Vec<Vec<Value>>> {
    let lists = lists.iter().map(list).collect::<Result<Vec<_>>>()?;
    let row = |index| lists.iter().map(|list| list.get(index).unwrap_or(fill)).cloned().collect();
    Ok((0..lists.iter().map(Vec::len).max().unwrap_or(0)).map(row).collect())
}

fn members(value: &Value) -> Result<Vec<Value>> {
    if is_map(value) { Ok(pairs(value).map(|(_, member)| member).collect()) } else { list(value) }
}

/// Unlike the filter, the lookup passes over skipped results, and takes the list out of its owner.
pub fn subelements(owners: &Value, path: &Value, skips_missing: bool, is_lookup: bool) -> Result<Vec<Value>> {
    let steps = if is_list(path) { list(path)? } else { text(path)?.split('.').map(Value::from).collect() };
    let is_skipped = |value: &Value| is_lookup && value.get_attr("skipped").is_ok_and(|it| it.is_true());
    let mut rows = Vec::new();
    for owner in members(owners)?.iter().filter(|owner| !is_skipped(owners) && !is_skipped(owner)) {
        let step = |value: Value, step| value.get_item(step).ok().filter(|it| !it.is_undefined());
        match steps.iter().try_fold(map(owner)?.clone(), step) {
            None if skips_missing => {}
            Some(items) if is_list(&items) => {
                let owner = if is_lookup { without(owner, &steps) } else { owner.clone() };
                rows.extend(list(&items)?.into_iter().map(|item| Value::from(vec![owner.clone(), item])));
            }
            _ => return Err(invalid(format!("an item has no list under `{path}`"))),
        }
    }
    Ok(rows)
}

fn without(owner: &Value, path: &[Value]) -> Value {
    Value::from_pairs(pairs(owner).filter_map(|(key, value)| match path {
        [last] if *last == key => None,
        [first, rest @ ..] if *first == key => Some((key, without(&value, rest))),
        _ => Some((key, value)),
    }))
}

/// The `sequence` lookup: `start=1 end=9 stride=2 format=%02d`, or `1-9/2:%02d`.
pub fn numbered(term: &str) -> Result<Vec<Value>> {
    const KEYS: [&str; 5] = ["start", "end", "stride", "format", "count"];
    static SHORT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:(\d+)-)?(\d+)(?:/(\d+))?(?::(.+))?$").expect("a fixed pattern"));
    let short = SHORT.captures(term);
    let mut given: [Option<String>; 5] =
        std::array::from_fn(|at| Some(short.as_ref()?.get(at + 1)?.as_str().to_owned()));
    let words = if short.is_some() { Some(Vec::new()) } else { shlex::split(term) };
    for word in words.ok_or_else(|| invalid("a quote is not closed"))? {
        let (key, value) = word.split_once('=').unwrap_or((&word, ""));
        given[KEYS.iter().position(|known| *known == key).ok_or_else(|| raise(unknown("key", key, KEYS)))?] =
            Some(value.to_owned());
    }
    let [start, end, stride, format, count] = given;
    let number = |text: Option<String>| {
        let parsed = text.map(|text| text.parse::<i32>().map(i64::from)).transpose();
        parsed.map_err(|_| invalid("`sequence` takes whole decimal numbers"))
    };
    let (start, stride) = (number(start)?.unwrap_or(1), number(stride)?.unwrap_or(1));
    let end = match (number(end)?, number(count)?) {
        (None, Some(0)) => return Ok(Vec::new()),
        (None, Some(count)) => start + count * stride - 1,
        (Some(end), None) => end,
        _ => return Err(invalid("`sequence` needs either `end` or `count`")),
    };
    let steps = (end - start).checked_div(stride).unwrap_or(-1);
    let format = Value::from(format.unwrap_or("%d".to_owned()));
    match (end - start).signum() * stride.signum() {
        -1 => Err(invalid("the stride leads away from the end")),
        _ if steps >= MAX_EVALUATIONS as i64 => Err(too_many()),
        _ => (0..=steps).map(|step| remainder(&format, &(start + step * stride).into())).collect(),
    }
}

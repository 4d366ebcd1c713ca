//! Filters for URLs, identifiers, sizes and paths.

use std::path::{Component, Path};

use minijinja::{State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::arguments::{Filter, bind, flag, list, only, text_or};
use super::missing::text;
use super::scalars::number;
use super::strings::convert;
use super::{Result, invalid};
use crate::playbook::python::{is_list, is_map, pairs};

pub const FILTERS: &[(&str, Filter)] = &[
    ("urlencode", urlencode),
    ("urldecode", |_, value, arguments| {
        convert(value, arguments, |text| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into())
    }),
    ("to_uuid", to_uuid),
    ("human_readable", human_readable),
    ("normpath", |_, value, arguments| convert(value, arguments, |path| joined(&steps(path)))),
    ("relpath", relpath),
];

fn urlencode(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    bind(arguments, [])?;
    let entries: Vec<Vec<Value>> = match value {
        _ if is_map(value) => pairs(value).map(|(key, value)| vec![key, value]).collect(),
        _ if is_list(value) => list(value)?.iter().map(list).collect::<Result<_>>()?,
        _ => return Ok(utf8_percent_encode(&text(value)?, IN_PATH).to_string().into()),
    };
    let encode = |part: &Value| {
        Ok::<_, minijinja::Error>(utf8_percent_encode(&text(part)?, IN_QUERY).to_string().replace("%20", "+"))
    };
    let entries = entries.iter().map(|entry| match entry.as_slice() {
        [key, value] => Ok(format!("{}={}", encode(key)?, encode(value)?)),
        _ => Err(invalid("expected text, a map or a list of pairs")),
    });
    Ok(entries.collect::<Result<Vec<_>>>()?.join("&").into())
}

fn to_uuid(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [namespace] = bind(arguments, ["namespace"])?;
    let namespace = uuid::Uuid::parse_str(&text_or(namespace, "361E6D51-FAEC-444A-9079-341386DA8E2E")?);
    let namespace = namespace.map_err(|_| invalid("the namespace is not a UUID"))?;
    Ok(uuid::Uuid::new_v5(&namespace, text(value)?.as_bytes()).to_string().into())
}

fn human_readable(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [bits, unit] = bind(arguments, ["isbits", "unit"])?;
    let (size, unit) = (number(value)?, text_or(unit, "")?.to_uppercase());
    let prefixes =
        ["B", "K", "M", "G", "T", "P", "E", "Z", "Y"].into_iter().zip((0..9).map(|power| 1024f64.powi(power)));
    let fits = |(prefix, scale): &(&str, f64)| if unit.is_empty() { size >= *scale } else { *prefix == unit };
    let suffix = match (prefixes.rev().find(fits).unwrap_or(("B", 1.0)), flag(&bits)) {
        (("B", scale), bits) => (scale, if bits { "bits" } else { "Bytes" }.to_owned()),
        ((prefix, scale), bits) => (scale, format!("{prefix}{}", if bits { 'b' } else { 'B' })),
    };
    Ok(format!("{:.2} {}", size / suffix.0, suffix.1).into())
}

/// With `.` and `..` worked out, without a look at any disk.
fn steps(path: &str) -> Vec<Component<'_>> {
    let mut steps = Vec::new();
    for step in Path::new(path).components() {
        match (step, steps.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    steps
}

fn joined(steps: &[Component]) -> String {
    if steps.is_empty() { ".".to_owned() } else { std::path::PathBuf::from_iter(steps).display().to_string() }
}

fn relpath(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let (path, start) = (text(value)?, text(&only(arguments, "start")?)?);
    if !path.starts_with('/') || !start.starts_with('/') {
        return Err(invalid("both paths must be absolute"));
    }
    let (path, start) = (steps(&path), steps(&start));
    let shared = path.iter().zip(&start).take_while(|(a, b)| a == b).count();
    Ok(joined(&[&vec![Component::ParentDir; start.len() - shared], &path[shared..]].concat()).into())
}

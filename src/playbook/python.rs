//! Values as Python prints and converts them.

use minijinja::Value;
use minijinja::value::ValueKind;

/// As Python's `str()` prints it.
pub fn to_text(value: &Value) -> String {
    value.as_str().map_or_else(|| repr(value), str::to_owned)
}

/// As Ansible reads a boolean parameter.
pub fn to_bool(value: &Value) -> Option<bool> {
    match value.kind() {
        ValueKind::Bool => Some(value.is_true()),
        ValueKind::Number => [false, true].into_iter().find(|bit| *value == Value::from(u8::from(*bit))),
        _ => match value.as_str()?.trim().to_lowercase().as_str() {
            "yes" | "y" | "on" | "true" | "t" | "1" => Some(true),
            "no" | "n" | "off" | "false" | "f" | "0" => Some(false),
            _ => None,
        },
    }
}

pub(super) fn integer(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| Value::from(number), Value::from)
}

pub(super) fn is_list(value: &Value) -> bool {
    matches!(value.kind(), ValueKind::Seq | ValueKind::Iterable)
}

pub(super) fn is_map(value: &Value) -> bool {
    value.kind() == ValueKind::Map
}

/// The items of a list, or anything else as the only item.
pub(super) fn spread(value: Value) -> Vec<Value> {
    match value.try_iter() {
        Ok(items) if is_list(&value) => items.collect(),
        _ => vec![value],
    }
}

/// The keys and values of a map.
pub(super) fn pairs(map: &Value) -> impl Iterator<Item = (Value, Value)> + use<> {
    map.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten()
}

/// The strings and numbers in plain data, without the keys of its maps.
pub(super) fn strings_in(value: &Value) -> Vec<String> {
    match value.kind() {
        ValueKind::String | ValueKind::Number => vec![to_text(value)],
        ValueKind::Map => pairs(value).flat_map(|(_, item)| strings_in(&item)).collect(),
        _ if is_list(value) => value.try_iter().into_iter().flatten().flat_map(|item| strings_in(&item)).collect(),
        _ => Vec::new(),
    }
}

/// For messages, which name a value's type and never show the value: it may be a secret.
pub(super) fn type_name(value: &Value) -> &'static str {
    match value.kind() {
        ValueKind::None => "null",
        ValueKind::Bool => "a boolean",
        ValueKind::Number => "a number",
        ValueKind::String => "a string",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        ValueKind::Map => "a map",
        _ => "no value",
    }
}

pub(super) fn repr(value: &Value) -> String {
    match value.kind() {
        ValueKind::None => "None".to_owned(),
        ValueKind::Bool => if value.is_true() { "True" } else { "False" }.to_owned(),
        ValueKind::Number if !value.is_integer() => float_text(f64::try_from(value.clone()).unwrap_or(f64::NAN)),
        ValueKind::String => quoted(value.as_str().unwrap_or_default()),
        ValueKind::Seq | ValueKind::Iterable => {
            let items: Vec<String> = value.try_iter().into_iter().flatten().map(|item| repr(&item)).collect();
            format!("[{}]", items.join(", "))
        }
        ValueKind::Map => {
            let items: Vec<_> = pairs(value).map(|(key, item)| format!("{}: {}", repr(&key), repr(&item))).collect();
            format!("{{{}}}", items.join(", "))
        }
        _ => value.to_string(),
    }
}

fn float_text(number: f64) -> String {
    // Rust switches to an exponent at the same sizes as Python, but neither signs nor pads it.
    let text = format!("{number:?}").to_lowercase();
    match text.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None => text,
    }
}

fn quoted(text: &str) -> String {
    let quote = if text.contains('\'') && !text.contains('"') { '"' } else { '\'' };
    let mut out = String::from(quote);
    for character in text.chars() {
        match character {
            '\n' | '\r' | '\t' | '\\' => out.extend(character.escape_default()),
            _ if character == quote => out.extend(['\\', quote]),
            _ if character.is_control() || character == '\u{a0}' => out += &format!("\\x{:02x}", u32::from(character)),
            _ => out.push(character),
        }
    }
    out.push(quote);
    out
}

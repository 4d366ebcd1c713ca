//! JSON, byte for byte as Python writes it.

use minijinja::Value;
use minijinja::value::{Serde, ValueKind};

use super::arguments::{Filter, bind, flag};
use super::missing::{required, text};
use super::{Result, invalid};
use crate::playbook::limits::MAX_NESTING;
use crate::playbook::python::{pairs, to_text};

pub const FILTERS: &[(&str, Filter)] = &[
    ("to_json", |_, value, arguments| to_json(value, arguments, None)),
    ("to_nice_json", |_, value, arguments| to_json(value, arguments, Some(4))),
    ("tojson", |_, value, arguments| {
        let [indent] = bind(arguments, ["indent"])?;
        let json = text(&to_json(value, &[indent.unwrap_or(().into()), true.into()], None)?)?;
        let escaped = |json: String, sign: char| json.replace(sign, &format!("\\u{:04x}", u32::from(sign)));
        Ok(Value::from_safe_string("<>&'".chars().fold(json, escaped)))
    }),
    ("from_json", |_, value, arguments| {
        bind(arguments, [])?;
        let parsed: serde_json::Value =
            serde_json::from_str(&text(value)?).map_err(|error| invalid(format!("invalid JSON: {error}")))?;
        Ok(Value::from(Serde(parsed)))
    }),
];

struct Style {
    indent: Option<usize>,
    sort_keys: bool,
    ascii: bool,
    comma: String,
    colon: String,
}

fn to_json(value: &Value, arguments: &[Value], nice_indent: Option<usize>) -> Result {
    let [indent, sort_keys, ascii, separators] =
        bind(arguments, ["indent", "sort_keys", "ensure_ascii", "separators"])?;
    let indent = indent.map_or(nice_indent, |indent| indent.as_usize());
    let usual = Value::from_iter([if indent.is_some() { "," } else { ", " }, ": "]);
    let separators = separators.filter(|_| nice_indent.is_none()).unwrap_or(usual);
    let style = Style {
        indent,
        comma: text(&separators.get_item_by_index(0)?)?,
        colon: text(&separators.get_item_by_index(1)?)?,
        sort_keys: sort_keys.map_or(nice_indent.is_some(), |sort| sort.is_true()),
        ascii: ascii.is_none() || flag(&ascii),
    };
    match style.indent {
        Some(indent) if indent > MAX_NESTING => Err(invalid(format!("the indent is larger than {MAX_NESTING}"))),
        _ => Ok(style.write(&required(value)?, 0).into()),
    }
}

impl Style {
    fn write(&self, value: &Value, depth: usize) -> String {
        match value.kind() {
            ValueKind::None => "null".to_owned(),
            ValueKind::Bool => value.is_true().to_string(),
            ValueKind::Number => to_text(value),
            ValueKind::Seq => {
                let items = value.try_iter().into_iter().flatten().map(|item| self.write(&item, depth + 1));
                format!("[{}]", self.join(items.collect(), depth))
            }
            ValueKind::Map => {
                let mut entries: Vec<_> = pairs(value).collect();
                if self.sort_keys {
                    entries.sort();
                }
                let entries = entries.iter().map(|(key, item)| {
                    let key = key.as_str().map_or_else(|| self.write(key, 0), str::to_owned);
                    [self.string(&key), self.write(item, depth + 1)].join(&self.colon)
                });
                format!("{{{}}}", self.join(entries.collect(), depth))
            }
            // A time, which has a `T` between its parts here.
            ValueKind::Plain => self.string(&to_text(value).replacen(' ', "T", 1)),
            _ => self.string(&to_text(value)),
        }
    }

    fn join(&self, items: Vec<String>, depth: usize) -> String {
        let Some(indent) = self.indent.filter(|_| !items.is_empty()) else { return items.join(&self.comma) };
        let (inner, outer) = (" ".repeat(indent * (depth + 1)), " ".repeat(indent * depth));
        format!("\n{inner}{}\n{outer}", items.join(&format!("{}\n{inner}", self.comma)))
    }

    fn string(&self, text: &str) -> String {
        let mut out = String::new();
        for character in serde_json::Value::from(text).to_string().chars() {
            match self.ascii && !character.is_ascii() {
                true => out.extend(character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
                false => out.push(character),
            }
        }
        out
    }
}

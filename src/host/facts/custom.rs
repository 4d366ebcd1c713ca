//! `ansible_local`: the admin's own facts, from the files and programs in `facts.d`.

use serde_json::{Value, json};

use super::Facts;
use crate::formats::ini;
use crate::host::file_name;
use crate::host::record::records;

/// As in Ansible, one that cannot be read is a sentence that says why.
pub fn facts(output: &[u8]) -> Facts {
    let each = records(output).filter(|(kind, _)| kind == "custom" || kind == "failed").map(|(kind, mut record)| {
        let path = record.field();
        let fact = match kind.as_str() {
            "failed" => format!("{path} failed with status {}", record.field()).into(),
            _ => parse(record.rest()).unwrap_or_else(|| format!("{path} gives neither JSON nor INI").into()),
        };
        (file_name(&path).replace(".fact", ""), fact)
    });
    each.collect()
}

fn parse(content: &[u8]) -> Option<Value> {
    let text = str::from_utf8(content).ok()?.trim_start_matches('\u{feff}');
    serde_json::from_str(text).ok().or_else(|| {
        let sections = ini::parse(text, ini::Dialect::default()).ok()?;
        let section = |name: &String| ini::values(&sections, name).map(|(key, value)| (key, json!(value))).collect();
        Some(
            sections
                .keys()
                .filter(|name| *name != ini::SHARED)
                .map(|name| (name, Value::Object(section(name))))
                .collect(),
        )
    })
}

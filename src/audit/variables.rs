//! Merges the variables of many findings, and those that the inventory already has, into one block.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::Value;

use super::finding::Variables;
use crate::formats::secrets;

/// Maps merge by key, and lists of topics by name. Otherwise the later value wins.
pub fn merged<'a>(all: impl IntoIterator<Item = &'a Variables>) -> Variables {
    let (mut whole, mut places) = (Variables::new(), HashMap::new());
    for (name, value) in all.into_iter().flatten() {
        match (whole.entry(name).or_insert(Value::Null), value) {
            (slot, Value::Array(entries)) => {
                let mut list = if let Value::Array(list) = slot.take() { list } else { Vec::new() };
                for entry in entries {
                    let at = *places.entry((name, text(&entry["name"]))).or_insert(list.len());
                    match list.get_mut(at) {
                        Some(known) => merge_value(known, entry),
                        None => list.push(entry.clone()),
                    }
                }
                *slot = Value::Array(list);
            }
            (slot, _) => merge_value(slot, value),
        }
    }
    whole
}

/// YAML gives a topic's name such as `2024` as a number.
fn text(scalar: &Value) -> Cow<'_, str> {
    scalar.as_str().map_or_else(|| scalar.to_string().into(), Cow::Borrowed)
}

fn merge_value(into: &mut Value, from: &Value) {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => {
            for (key, value) in from {
                let known = into.entry(key).or_insert(Value::Null);
                // Two rules may each ask for smaller segments.
                if key != "segment.bytes" || known.as_u64().is_none_or(|known| Some(known) > value.as_u64()) {
                    merge_value(known, value);
                }
            }
        }
        (into, from) => into.clone_from(from),
    }
}

/// Whether a value can be shown, and would be read back as it is and not as a template.
pub fn is_pasteable(key: &str, value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().all(|(key, value)| is_pasteable(key, value)),
        Value::Array(items) => items.iter().all(|item| is_pasteable(key, item)),
        Value::Null => true,
        scalar => {
            let line = format!("{key}={}", text(scalar));
            secrets::mask(&line) == line && !["{{", "{%", "{#"].iter().any(|opening| line.contains(opening))
        }
    }
}

/// One line for each key and each topic. Every string is quoted, since Ansible reads a bare `no` or `010` as no text.
pub fn yaml(variables: &Variables) -> String {
    let mut text = String::new();
    for (name, value) in variables {
        let lines: Vec<String> = match value {
            Value::Object(map) => map.iter().map(pair).collect(),
            Value::Array(items) => items.iter().map(|item| format!("- {}", inline(item))).collect(),
            _ => Vec::new(),
        };
        text += &if lines.is_empty() { pair((name, value)) } else { format!("{name}:\n  {}", lines.join("\n  ")) };
        text.push('\n');
    }
    text
}

fn pair((key, value): (&String, &Value)) -> String {
    let is_bare = key.starts_with(char::is_alphabetic)
        && key.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
        && (key.contains(['.', '_']) || ["name", "config", "partitions"].contains(&key.as_str()));
    format!("{}: {}", if is_bare { key.clone() } else { Value::from(&**key).to_string() }, inline(value))
}

fn inline(value: &Value) -> String {
    match value {
        Value::Object(map) => format!("{{ {} }}", map.iter().map(pair).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::playbook::{self, Inventory, extra_vars};

    #[test]
    fn the_yaml_reads_back_as_the_same_variables() {
        let topics =
            ["no", "010", "1_000", "null", "a.b-c"].map(|name| json!({"name": name, "config": {"a.b": false}}));
        let variables =
            json!({"kmend_topics": topics, "kmend_heap": "6g", "kmend_sysctl": {"on": "a: #b\n\"", "x.y": null}});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, yaml(variables.as_object().unwrap())).unwrap();
        let inventory = Inventory::load(&["host,".to_owned()]).unwrap();
        let given = extra_vars(&[format!("@{}", file.path().display())]).unwrap();
        let scope = playbook::Variables::new(inventory.into(), None, given).unwrap().scope(Default::default());
        for (name, value) in variables.as_object().unwrap() {
            assert_eq!(json!(scope.get(name).unwrap()), *value);
        }
    }

    #[test]
    fn secrets_and_templates_are_not_written_out() {
        let values = [json!({"a.b": [1, "c"]}), json!({"ssl.key.password": 1234}), json!([{"a.b": "{{ c }}"}])];
        assert_eq!(values.map(|value| is_pasteable("kmend_properties", &value)), [true, false, false]);
    }

    #[test]
    fn maps_merge_by_key_and_topics_by_name() {
        let all = [
            json!({"p": {"a": 1, "b": null}, "t": [{"name": "x", "config": {"a": 1}}, {"name": 1}, {"name": 2}]}),
            json!({"p": {"a": 2}, "t": [{"name": "x", "partitions": 3, "config": {"b": 2}}], "heap": "1g"}),
        ];
        let topics = json!([{"name": "x", "config": {"a": 1, "b": 2}, "partitions": 3}, {"name": 1}, {"name": 2}]);
        assert_eq!(
            Value::from(merged(all.iter().filter_map(Value::as_object))),
            json!({"p": {"a": 2, "b": null}, "t": topics, "heap": "1g"})
        );
    }
}

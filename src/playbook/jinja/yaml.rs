//! YAML, byte for byte as Ansible writes it, which is with libyaml.

use std::sync::LazyLock;

use libyaml_safer::{Emitter, Encoding, Event, MappingStyle, ScalarStyle, SequenceStyle};
use minijinja::value::ValueKind;
use minijinja::{State, Value};
use regex::Regex;

use super::arguments::{Filter, bind, flag};
use super::missing::required;
use super::{Result, invalid, raise};
use crate::playbook::python::{is_list, is_map, pairs, to_text};
use crate::playbook::yaml::{parse_data, parse_documents, typed_scalar};

pub const FILTERS: &[(&str, Filter)] = &[
    ("to_yaml", |_, value, arguments| to_yaml(value, arguments, 2, None)),
    ("to_nice_yaml", |_, value, arguments| to_yaml(value, arguments, 4, Some(false))),
    ("from_yaml", from_yaml),
    ("from_yaml_all", |_, value, arguments| {
        bind(arguments, [])?;
        let Some(text) = value.as_str() else {
            return Ok(if value.is_none() { Value::from([(); 0].to_vec()) } else { value.clone() });
        };
        let documents = parse_documents(&"the input of from_yaml_all".into(), text).map_err(raise)?;
        Ok(documents.iter().map(|data| data.constant().cloned().unwrap_or_default()).collect())
    }),
];

fn from_yaml(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let Some(text) = value.as_str() else { return Ok(value.clone()) };
    let data = parse_data(&"the input of from_yaml".into(), text).map_err(raise)?;
    Ok(data.constant().cloned().unwrap_or_default())
}

struct Writer {
    events: Vec<Event>,
    /// Unless it is set, only the innermost lists and maps stand in brackets.
    flow: Option<bool>,
    sorts: bool,
}

fn to_yaml(value: &Value, arguments: &[Value], usual_indent: i32, usual_flow: Option<bool>) -> Result {
    let [indent, width, flow, sorts, start] =
        bind(arguments, ["indent", "width", "default_flow_style", "sort_keys", "explicit_start"])?;
    let mut writer = Writer {
        events: vec![Event::stream_start(Encoding::Utf8), Event::document_start(None, &[], !flag(&start))],
        flow: flow.map_or(usual_flow, |flow| (!flow.is_none()).then(|| flow.is_true())),
        sorts: sorts.is_none() || flag(&sorts),
    };
    writer.write(&required(value)?);
    let (mut bytes, mut emitter) = (Vec::new(), Emitter::new());
    emitter.set_output_string(&mut bytes);
    emitter.set_unicode(true);
    emitter.set_indent(indent.map_or(Ok(usual_indent), i32::try_from)?);
    emitter.set_width(width.map_or(Ok(80), i32::try_from)?);
    for event in writer.events.into_iter().chain([Event::document_end(true), Event::stream_end()]) {
        emitter.emit(event).map_err(|error| invalid(error.to_string()))?;
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

impl Writer {
    fn write(&mut self, value: &Value) {
        let (items, end): (Vec<Value>, _) = if is_map(value) {
            let mut entries: Vec<_> = pairs(value).collect();
            if self.sorts {
                entries.sort();
            }
            (entries.into_iter().flat_map(<[Value; 2]>::from).collect(), Event::mapping_end())
        } else if is_list(value) {
            (value.try_iter().into_iter().flatten().collect(), Event::sequence_end())
        } else {
            return self.events.push(scalar(value));
        };
        let flows = self.flow.unwrap_or_else(|| !items.iter().any(|item| is_list(item) || is_map(item)));
        self.events.push(match is_map(value) {
            true => {
                Event::mapping_start(None, None, true, if flows { MappingStyle::Flow } else { MappingStyle::Block })
            }
            false => {
                Event::sequence_start(None, None, true, if flows { SequenceStyle::Flow } else { SequenceStyle::Block })
            }
        });
        items.iter().for_each(|item| self.write(item));
        self.events.push(end);
    }
}

fn scalar(value: &Value) -> Event {
    static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(<<|=|\d{4}-\d\d-\d\d|\d{4}-\d\d?-\d\d?([Tt]|[ \t]+)\d\d?:\d\d:\d\d(\.\d*)?([ \t]*(Z|[-+]\d\d?(:\d\d)?))?)$")
            .expect("a fixed pattern")
    });
    let text = match (value.kind(), to_text(value)) {
        (ValueKind::None, _) => "null".to_owned(),
        (ValueKind::Bool, text) => text.to_lowercase(),
        (ValueKind::Number, text) if !text.contains('.') => text.replace('e', ".0e"),
        (_, text) => text,
    };
    let reads_back = value.as_str().is_none_or(|text| typed_scalar(text).is_none() && !SPECIAL.is_match(text));
    Event::scalar(None, None, &text, reads_back, true, ScalarStyle::Plain)
}

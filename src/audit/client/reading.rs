//! A client's file, as one library would understand it.

use std::fmt;

use super::settings::{IN_FLIGHT, Kind, Library, SETTINGS, Setting};
use crate::formats::properties::Entry;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    /// In Java's unit.
    Number(f64),
    Word(&'static str),
    /// Free text, or a `${...}` that is filled in later.
    Unknown,
    Invalid,
}

/// A setting in force. It shows only a number or one of kmend's own words, so no secret can pass through it.
#[derive(Clone, Copy)]
pub struct Seen {
    /// As the file spells it.
    pub name: &'static str,
    /// None for a default.
    pub line: Option<usize>,
    pub value: Value,
    pub unit: f64,
}

impl Seen {
    pub fn number(&self) -> Option<f64> {
        if let Value::Number(number) = self.value { Some(number) } else { None }
    }

    pub fn is(&self, word: &str) -> bool {
        matches!(self.value, Value::Word(own) if own == word)
    }

    pub fn is_set(&self) -> bool {
        self.line.is_some()
    }
}

impl fmt::Display for Seen {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value {
            Value::Number(number) => write!(f, "{}={}", self.name, number / self.unit)?,
            Value::Word(word) => write!(f, "{}={word}", self.name)?,
            Value::Unknown | Value::Invalid => f.write_str(self.name)?,
        }
        match self.line {
            Some(line) => write!(f, " (line {line})"),
            None => f.write_str(" (the default)"),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub library: Library,
    pub entries: &'a [Entry],
}

impl Reading<'_> {
    fn entry(&self, setting: &Setting) -> Option<(&'static str, &Entry)> {
        let names = setting.names(self.library);
        self.entries.iter().rev().find_map(|entry| Some((*names.iter().find(|name| **name == entry.key)?, entry)))
    }

    pub fn text(&self, name: &str) -> &str {
        let setting = SETTINGS.iter().find(|setting| setting.name == name);
        setting.and_then(|setting| self.entry(setting)).map_or("", |(_, entry)| &entry.value)
    }

    /// By Java's name.
    pub fn get(&self, name: &str) -> Seen {
        let Some(setting) = SETTINGS.iter().find(|setting| setting.name == name) else {
            return Seen { name: "", line: None, value: Value::Unknown, unit: 1.0 };
        };
        let unit = setting.unit(self.library);
        let (name, line, text) = match self.entry(setting) {
            Some((name, entry)) => (name, Some(entry.line), entry.value.as_str()),
            None => (setting.names(self.library)[0], None, self.default(setting)),
        };
        Seen { name, line, value: self.parse(setting, text), unit }
    }

    /// Idempotence follows the other settings unless it is set itself.
    fn default(&self, setting: &Setting) -> &'static str {
        match setting.name {
            "enable.idempotence" if self.library.is_java() && !self.against_idempotence().is_empty() => "false",
            "enable.idempotence" if self.get("transactional.id").is_set() => "true",
            _ => setting.default(self.library),
        }
    }

    /// The file's settings that an idempotent producer cannot have.
    pub fn against_idempotence(&self) -> Vec<Seen> {
        let (acks, retries, in_flight) = (self.get("acks"), self.get("retries"), self.get(IN_FLIGHT));
        let conflicts = [
            (acks, acks.is("0") || acks.is("1")),
            (retries, retries.number() == Some(0.0)),
            (in_flight, in_flight.is_set() && in_flight.number() > Some(5.0)),
        ];
        conflicts.into_iter().filter_map(|(seen, conflicts)| conflicts.then_some(seen)).collect()
    }

    fn parse(&self, setting: &Setting, text: &str) -> Value {
        let (is_java, lower) = (self.library.is_java(), text.to_ascii_lowercase());
        let value = match setting.kind {
            _ if text.contains("${") || text.contains("{{") => Some(Value::Unknown),
            Kind::Text => Some(Value::Unknown),
            Kind::Number => {
                let takes_fractions = !is_java && setting.name == "linger.ms";
                let number =
                    if takes_fractions { text.parse().ok() } else { text.parse().ok().map(|it: i64| it as f64) };
                let most = if is_java && setting.name == "buffer.memory" { i64::MAX } else { i32::MAX.into() };
                let number = number.filter(|number| (0.0..=most as f64).contains(number));
                number.map(|number| Value::Number(number * setting.unit(self.library)))
            }
            Kind::Flag => match (lower.as_str(), is_java) {
                ("true", _) | ("t" | "1", false) => Some(Value::Word("true")),
                ("false", _) | ("f" | "0", false) => Some(Value::Word("false")),
                _ => None,
            },
            Kind::Word(words) => {
                let text = if is_java && setting.name != "group.protocol" { text } else { &lower };
                let word = words.iter().find(|word| **word == text);
                word.map(|word| Value::Word(if *word == "-1" { "all" } else { word }))
            }
        };
        value.unwrap_or(Value::Invalid)
    }
}

//! Reads YAML with the types that Ansible gives it (YAML 1.1), keeping each value's line.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::Value;
use regex::Regex;
use saphyr_parser::{Event, Parser, ScalarStyle, StrInput, Tag};

use super::limits::{MAX_ALIASED_VALUES, MAX_NESTING};
use super::python::to_text;
use super::template::{Entry, Shape, Template};
use crate::model::{Error, Location, Result};

pub fn parse(file: &Arc<str>, text: &str) -> Result<Template> {
    read(file, text, false)
}

/// For text that is not the user's own, and so holds no templates.
pub fn parse_data(file: &Arc<str>, text: &str) -> Result<Template> {
    read(file, text, true)
}

/// Like `parse_data`, for any number of documents.
pub fn parse_documents(file: &Arc<str>, text: &str) -> Result<Vec<Template>> {
    read_documents(file, text, true, usize::MAX)
}

fn read(file: &Arc<str>, text: &str, is_data: bool) -> Result<Template> {
    let nothing = || Template::scalar((), &Location { file: file.clone(), line: 1 });
    Ok(read_documents(file, text, is_data, 1)?.pop().unwrap_or_else(nothing))
}

fn read_documents(file: &Arc<str>, text: &str, is_data: bool, most: usize) -> Result<Vec<Template>> {
    let start = Location { file: file.clone(), line: 1 };
    // The parser takes a NUL for the end of the text.
    if text.contains('\0') {
        return Err(Error::input("the file holds NUL bytes").at(&start).hint("save it as UTF-8"));
    }
    let mut reader = Reader {
        parser: Parser::new_from_str(text),
        at: start,
        anchors: HashMap::new(),
        values: 0,
        aliased: 0,
        is_data,
    };
    let mut documents = Vec::new();
    loop {
        match reader.next()? {
            Event::StreamEnd => return Ok(documents),
            Event::DocumentStart(_) if documents.len() == most => {
                return Err(reader.error("a second YAML document starts here").hint("remove the `---`"));
            }
            Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd => {}
            event => documents.push(reader.node(event, 0, is_data)?.template),
        }
    }
}

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    at: Location,
    /// Each anchored node, with the number of values in it.
    anchors: HashMap<usize, (Node, usize)>,
    values: usize,
    aliased: usize,
    is_data: bool,
}

#[derive(Clone)]
struct Node {
    template: Template,
    height: usize,
}

impl<'a> Reader<'a> {
    fn error(&self, cause: impl Into<String>) -> Error {
        Error::input(cause).at(&self.at)
    }

    fn next(&mut self) -> Result<Event<'a>> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.at.line = span.start.line();
                Ok(event)
            }
            Some(Err(error)) => {
                self.at.line = error.marker().line();
                // The parser looks ahead through brackets, and so meets its own, higher limit first.
                if error.info() == "recursion limit exceeded" {
                    self.check_depth(usize::MAX)?;
                }
                Err(self
                    .error(format!("invalid YAML: {}", error.info()))
                    .hint("indent with spaces, and quote a value that starts with `{{` or contains `: `"))
            }
            None => Err(self.error("invalid YAML: the file ends too early")),
        }
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        match depth > MAX_NESTING {
            true => Err(self.error(format!("lists and maps nest more than {MAX_NESTING} deep"))),
            false => Ok(()),
        }
    }

    /// `verbatim` holds below `!unsafe`.
    fn node(&mut self, event: Event<'a>, depth: usize, verbatim: bool) -> Result<Node> {
        self.check_depth(depth)?;
        let values_before = self.values;
        self.values += 1;
        let (anchor, node) = match event {
            Event::Alias(anchor) => return self.alias(anchor, depth),
            Event::Scalar(text, style, anchor, tag) => {
                let tag = self.tag(tag.as_deref())?;
                let typed = match tag.as_str() {
                    "" | "unsafe" if style == ScalarStyle::Plain => typed_scalar(&text),
                    "int" | "bool" | "null" => typed_scalar(&text),
                    "float" => text.parse::<f64>().ok().map(Value::from),
                    _ => None,
                };
                let template = match typed {
                    Some(value) => Template::scalar(value, &self.at),
                    None if tag == "vault" => Template::vaulted(&text, &self.at),
                    None if verbatim || tag == "unsafe" => Template::scalar(&*text, &self.at),
                    None => Template::text(&text, &self.at),
                };
                (anchor, Node { template, height: 0 })
            }
            Event::SequenceStart(anchor, tag) => {
                let verbatim = self.tag(tag.as_deref())? == "unsafe" || verbatim;
                (anchor, self.list(depth, verbatim)?)
            }
            Event::MappingStart(anchor, tag) => {
                let verbatim = self.tag(tag.as_deref())? == "unsafe" || verbatim;
                (anchor, self.map(depth, verbatim)?)
            }
            _ => return Err(self.error("invalid YAML: expected a value")),
        };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.values - values_before));
        }
        Ok(node)
    }

    fn tag(&self, tag: Option<&Tag>) -> Result<String> {
        let Some(tag) = tag else { return Ok(String::new()) };
        match (tag.is_yaml_core_schema(), tag.suffix.as_str()) {
            (false, "vault") if self.is_data => Err(self.error("`!vault` is only opened in your own files")),
            (true, "str" | "int" | "float" | "bool" | "null" | "seq" | "map") | (false, "unsafe" | "vault") => {
                Ok(tag.suffix.clone())
            }
            (_, name) => Err(self.error(format!("the YAML tag `!{name}` is not supported yet"))),
        }
    }

    fn alias(&mut self, anchor: usize, depth: usize) -> Result<Node> {
        let (node, values) =
            self.anchors.get(&anchor).cloned().ok_or_else(|| self.error("the alias refers to a value around it"))?;
        self.check_depth(depth + node.height)?;
        self.values += values;
        self.aliased += values;
        match self.aliased > MAX_ALIASED_VALUES {
            true => Err(self.error(format!("aliases expand to more than {MAX_ALIASED_VALUES} values"))),
            false => Ok(node),
        }
    }

    fn list(&mut self, depth: usize, verbatim: bool) -> Result<Node> {
        let (start, mut items, mut height) = (self.at.clone(), Vec::new(), 0);
        loop {
            let item = match self.next()? {
                Event::SequenceEnd => return Ok(Node { template: Template::list(items, &start), height }),
                event => self.node(event, depth + 1, verbatim)?,
            };
            height = height.max(item.height + 1);
            items.push(item.template);
        }
    }

    fn map(&mut self, depth: usize, verbatim: bool) -> Result<Node> {
        let (start, mut height) = (self.at.clone(), 0);
        let (mut merged, mut own) = (IndexMap::new(), IndexMap::<Value, Entry>::new());
        loop {
            let event = match self.next()? {
                Event::MappingEnd => break,
                event => event,
            };
            let is_merge = matches!(&event, Event::Scalar(text, ScalarStyle::Plain, ..) if text == "<<");
            let location = self.at.clone();
            let key = self.node(event, depth + 1, true)?.template;
            let (Shape::Scalar, Some(key)) = (key.shape(), key.constant()) else {
                return Err(key.expected("a name as the key").hint("quote a value that starts with `{{`"));
            };
            let event = self.next()?;
            let Node { template: value, height: below } = self.node(event, depth + 1, verbatim)?;
            height = height.max(below + 1);
            if is_merge {
                for base in value.one_or_many().iter().rev() {
                    let Shape::Map(entries) = base.shape() else { return Err(base.expected("a map to merge")) };
                    merged.extend(entries.clone());
                }
            } else if let Some(first) = own.insert(key.clone(), Entry { location: location.clone(), value }) {
                let cause = format!("the key `{}` is already set on line {}", to_text(key), first.location.line);
                return Err(Error::input(cause).at(&location).hint("remove one of them; Ansible would use the last"));
            }
        }
        merged.extend(own);
        Ok(Node { template: Template::map(merged, &start), height })
    }
}

static INTEGER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^(0b[01_]+|0[0-7_]*|0x[0-9a-fA-F_]+|[1-9][0-9_]*(:[0-5]?[0-9])*)$").expect("a fixed pattern")
});
static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(([0-9][0-9_]*\.[0-9_]*|\.[0-9][0-9_]*)([eE][-+][0-9]+)?|[0-9][0-9_]*(:[0-5]?[0-9])+\.[0-9_]*)$")
        .expect("a fixed pattern")
});

/// What an unquoted scalar means, unless it is a string.
pub fn typed_scalar(text: &str) -> Option<Value> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::from(())),
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Some(Value::from(true)),
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Some(Value::from(false)),
        ".nan" | ".NaN" | ".NAN" => Some(Value::from(f64::NAN)),
        _ => number(text),
    }
}

fn number(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') {
        return None;
    }
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    let digits = unsigned.replace('_', "");
    if INTEGER.is_match(unsigned) {
        let magnitude = match digits.split_at_checked(2) {
            Some(("0b", rest)) => i128::from_str_radix(rest, 2).ok()?,
            Some(("0x", rest)) => i128::from_str_radix(rest, 16).ok()?,
            _ if digits.starts_with('0') => i128::from_str_radix(&digits, 8).ok()?,
            _ => digits.split(':').try_fold(0i128, |sum, part| sum.checked_mul(60)?.checked_add(part.parse().ok()?))?,
        };
        return Some(super::python::integer(magnitude * i128::from(sign)));
    }
    let magnitude = match unsigned {
        ".inf" | ".Inf" | ".INF" => f64::INFINITY,
        _ if FLOAT.is_match(unsigned) && (unsigned == text || !unsigned.starts_with('.')) => {
            digits.split(':').try_fold(0.0, |sum, part| Some(sum * 60.0 + part.parse::<f64>().ok()?))?
        }
        _ => return None,
    };
    Some(Value::from(magnitude * f64::from(sign)))
}

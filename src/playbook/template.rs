//! Data from the user's files. Only text that was loaded as one of these types is ever evaluated.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use minijinja::Value;
use regex::{Captures, Regex};

use super::jinja::{Dialect, compile};
use super::python::{strings_in, to_text, type_name};
use super::vault;
use crate::formats::secrets::regex;
use crate::formats::vaulted;
use crate::model::{Error, Location, Result};

/// Plain data whose strings are still templates. Cheap to clone.
#[derive(Clone)]
pub struct Template(Arc<Node>);

struct Node {
    location: Location,
    shape: Shape,
    /// The value, if there is nothing in it to render.
    constant: Option<Value>,
    /// Whether it is from a vaulted file, so that what it renders to is a secret.
    is_secret: AtomicBool,
}

pub(super) enum Shape {
    Scalar,
    Source(String),
    /// A `!vault` that did not open, which matters only to a run that uses it.
    Locked(Error),
    List(Vec<Template>),
    Map(IndexMap<Value, Entry>),
}

#[derive(Clone)]
pub(super) struct Entry {
    /// Where the key is.
    pub location: Location,
    pub value: Template,
}

#[derive(Clone, Debug)]
pub enum Var {
    Lazy(Template),
    /// Never rendered again.
    Final(Value),
    /// Known after apply.
    Unknown,
}

pub type Vars = IndexMap<String, Var>;

pub(super) fn has_template_syntax(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

impl Template {
    fn new(location: &Location, shape: Shape, constant: Option<Value>) -> Self {
        Self(Arc::new(Node { location: location.clone(), shape, constant, is_secret: false.into() }))
    }

    pub(super) fn scalar(value: impl Into<Value>, location: &Location) -> Self {
        Self::new(location, Shape::Scalar, Some(value.into()))
    }

    pub(super) fn text(text: &str, location: &Location) -> Self {
        match has_template_syntax(text) {
            true => Self::new(location, Shape::Source(text.to_owned()), None),
            false => Self::scalar(text, location),
        }
    }

    /// Opened at once, so that the value is masked even where no task of this run uses it.
    pub(super) fn vaulted(vault: &str, location: &Location) -> Self {
        let text = |bytes| String::from_utf8(bytes).map_err(|_| Error::input("the vaulted value is not UTF-8 text"));
        match vault::decrypt(vault.as_bytes()).and_then(text) {
            Ok(text) => {
                vaulted::remember(&text);
                Self::scalar(text, location)
            }
            Err(error) => Self::new(location, Shape::Locked(error.at(location)), None),
        }
    }

    /// Has every value in it masked from now on.
    pub(super) fn keep_secret(&self) {
        match self.shape() {
            Shape::Scalar => self.constant().into_iter().flat_map(strings_in).for_each(|text| vaulted::remember(&text)),
            Shape::Source(source) => {
                // A password that holds `{{` by chance would show in the error.
                vaulted::remember(source);
                self.0.is_secret.store(true, Ordering::Relaxed);
            }
            Shape::Locked(_) => {}
            Shape::List(items) => items.iter().for_each(Self::keep_secret),
            Shape::Map(entries) => entries.values().for_each(|entry| entry.value.keep_secret()),
        }
    }

    pub(super) fn is_secret(&self) -> bool {
        self.0.is_secret.load(Ordering::Relaxed)
    }

    pub(super) fn list(items: Vec<Template>, location: &Location) -> Self {
        let constant: Option<Vec<Value>> = items.iter().map(|item| item.constant().cloned()).collect();
        Self::new(location, Shape::List(items), constant.map(Value::from))
    }

    pub(super) fn map(entries: IndexMap<Value, Entry>, location: &Location) -> Self {
        let constant: Option<Vec<_>> =
            entries.iter().map(|(key, entry)| Some((key.clone(), entry.value.constant()?.clone()))).collect();
        Self::new(location, Shape::Map(entries), constant.map(Value::from_pairs))
    }

    pub fn location(&self) -> &Location {
        &self.0.location
    }

    /// The value, if there is nothing in it to render.
    pub fn constant(&self) -> Option<&Value> {
        self.0.constant.as_ref()
    }

    /// A string without template syntax.
    pub fn as_literal_str(&self) -> Option<&str> {
        self.constant()?.as_str()
    }

    /// A string as it was written, with or without template syntax.
    pub fn as_written(&self) -> Option<&str> {
        match self.shape() {
            Shape::Source(source) => Some(source),
            _ => self.as_literal_str(),
        }
    }

    /// With plain text in place of each `{{ }}` that `is_replaced` picks.
    pub fn with_expressions_replaced(&self, is_replaced: &impl Fn(&str) -> bool, text: &str) -> Self {
        static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| regex(r"(?s)\{\{.*?\}\}"));
        let within = |part: &Self| part.with_expressions_replaced(is_replaced, text);
        match self.shape() {
            Shape::Source(source) if !self.is_secret() => {
                let replace = |found: &Captures| if is_replaced(&found[0]) { text } else { &found[0] }.to_owned();
                Self::text(&EXPRESSION.replace_all(source, replace), self.location())
            }
            Shape::List(items) => Self::list(items.iter().map(within).collect(), self.location()),
            Shape::Map(entries) => {
                let entry = |it: &Entry| Entry { value: within(&it.value), ..it.clone() };
                Self::map(entries.iter().map(|(key, it)| (key.clone(), entry(it))).collect(), self.location())
            }
            _ => self.clone(),
        }
    }

    /// One condition or a list of them, as `when` takes.
    pub fn as_conditions(&self) -> Result<Vec<Condition>> {
        self.one_or_many().iter().map(Condition::new).collect()
    }

    /// Tells it from every other template that exists at the same time.
    pub(super) fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub(super) fn shape(&self) -> &Shape {
        &self.0.shape
    }

    pub(super) fn is_null(&self) -> bool {
        self.constant().is_some_and(Value::is_none)
    }

    pub(super) fn error(&self, cause: impl Into<String>) -> Error {
        Error::input(cause).at(self.location())
    }

    pub(super) fn expected(&self, wanted: &str) -> Error {
        let found = match self.shape() {
            Shape::Source(_) => "a template",
            Shape::Locked(error) => return error.clone(),
            Shape::List(_) => "a list",
            Shape::Map(_) => "a map",
            Shape::Scalar => self.constant().map_or("nothing", type_name),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }

    pub(super) fn one_or_many(&self) -> &[Template] {
        match self.shape() {
            Shape::List(items) => items,
            _ if self.is_null() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The items of a list; null counts as an empty one.
    pub(super) fn items(&self, wanted: &str) -> Result<&[Template]> {
        match matches!(self.shape(), Shape::List(_)) || self.is_null() {
            true => Ok(self.one_or_many()),
            false => Err(self.expected(wanted)),
        }
    }

    /// The entries of a map; null counts as an empty one.
    pub(super) fn entries(&self, wanted: &str) -> Result<IndexMap<String, Entry>> {
        match self.shape() {
            Shape::Map(entries) => Ok(entries.iter().map(|(key, entry)| (to_text(key), entry.clone())).collect()),
            _ if self.is_null() => Ok(IndexMap::new()),
            _ => Err(self.expected(wanted)),
        }
    }

    /// A name that must be known when the playbook loads.
    pub(super) fn to_name(&self, wanted: &str) -> Result<String> {
        match (self.shape(), self.constant()) {
            (Shape::Scalar, Some(value)) if !value.is_none() => Ok(to_text(value)),
            (Shape::Source(_), _) => Err(self.error(format!("a template as {wanted} is not supported yet"))),
            _ => Err(self.expected(wanted)),
        }
    }

    pub(super) fn to_vars(&self) -> Result<Vars> {
        let entries = self.entries("a map of variables")?;
        Ok(entries.into_iter().map(|(name, entry)| (name, Var::Lazy(entry.value))).collect())
    }

    /// Finds bad syntax and unknown filters without rendering.
    pub(super) fn check(&self) -> Result<()> {
        match self.shape() {
            _ if self.constant().is_some() => Ok(()),
            Shape::Scalar | Shape::Locked(_) => Ok(()),
            Shape::Source(source) => compile(source, Dialect::Value, self.location()).map(drop),
            Shape::List(items) => items.iter().try_for_each(Self::check),
            Shape::Map(entries) => entries.values().try_for_each(|entry| entry.value.check()),
        }
    }
}

/// Shows the place only, since the data may be a password.
impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Template({})", self.location())
    }
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub(super) test: Test,
    pub(super) written: Template,
}

#[derive(Clone, Debug)]
pub(super) enum Test {
    Literal(bool),
    Expression(String),
    /// `"{{ x }}"`, which must give a boolean: its text is never evaluated a second time.
    Rendered,
    NotAll(Vec<Condition>),
}

impl Condition {
    fn new(written: &Template) -> Result<Self> {
        let test = match (written.shape(), written.as_written().map(str::trim), written.constant()) {
            (_, Some(""), _) => return Err(written.error("the condition is empty")),
            (_, Some("true" | "True"), _) => Test::Literal(true),
            (_, Some("false" | "False"), _) => Test::Literal(false),
            (Shape::Source(_), Some(text), _) if text.starts_with('{') && text.ends_with('}') => {
                written.check()?;
                Test::Rendered
            }
            (Shape::Source(_), ..) => {
                return Err(written
                    .error("a condition is already an expression, so it cannot hold `{{ }}`")
                    .hint("write the variable's name without braces, and join strings with `~`"));
            }
            (_, Some(text), _) => {
                compile(text, Dialect::Expression, written.location())?;
                Test::Expression(text.to_owned())
            }
            (Shape::Scalar, _, Some(value)) if !value.is_none() => Test::Literal(value.is_true()),
            _ => return Err(written.expected("a condition").hint("quote a condition that contains `: `")),
        };
        Ok(Self { test, written: written.clone() })
    }

    /// Holds unless all of `conditions` do. None if there are none, since it could then never hold.
    pub(super) fn not_all(conditions: &[Condition]) -> Option<Self> {
        Some(Self { written: conditions.first()?.written.clone(), test: Test::NotAll(conditions.to_vec()) })
    }

    pub fn literal(&self) -> Option<bool> {
        match self.test {
            Test::Literal(value) => Some(value),
            _ => None,
        }
    }
}

/// The condition as it was written.
impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            Test::Literal(value) => write!(f, "{value}"),
            Test::NotAll(all) => {
                write!(f, "not ({})", all.iter().map(Self::to_string).collect::<Vec<_>>().join(" and "))
            }
            Test::Expression(_) | Test::Rendered => f.write_str(self.written.as_written().unwrap_or_default()),
        }
    }
}

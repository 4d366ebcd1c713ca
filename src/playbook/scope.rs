//! Renders templates and tests conditions with the variables of one task on one host.

use std::sync::Arc;

use minijinja::Value;

use super::config::Config;
use super::files::{Place, SourceFile};
use super::jinja::{self, Context, Dialect};
use super::play::{Loop, LoopKind};
use super::python::{is_list, is_map, spread, type_name};
use super::template::{Condition, Template, Test, Var};
use super::variables::Layers;
use crate::model::{Error, Location, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RenderError {
    /// A variable that is only known after apply was looked up.
    Unknown,
    Failed(Error),
}

impl From<Error> for RenderError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Clone)]
pub struct Scope {
    pub(super) layers: Arc<Layers>,
    /// These beat every layer; the last one wins.
    bound: Arc<[(String, Var)]>,
}

impl Scope {
    pub(super) fn new(layers: Layers) -> Self {
        Self { layers: Arc::new(layers), bound: Arc::default() }
    }

    /// Adds a loop's item, or a result for `changed_when`.
    pub fn with(&self, name: &str, value: Var) -> Scope {
        self.with_all([(name.to_owned(), value)])
    }

    pub fn with_all(&self, variables: impl IntoIterator<Item = (String, Var)>) -> Scope {
        let bound = self.bound.iter().cloned().chain(variables).collect();
        Self { layers: self.layers.clone(), bound }
    }

    pub(super) fn find(&self, name: &str) -> Result<Option<Var>> {
        match self.bound.iter().rfind(|(bound, _)| bound == name) {
            Some((_, var)) => Ok(Some(var.clone())),
            None => self.layers.find(name),
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.bound.iter().map(|(name, _)| name.clone()).chain(self.layers.names()).collect()
    }

    /// None if the variable is not defined, or is `omit`. One that refers to something undefined is an error.
    pub fn get(&self, name: &str) -> Result<Option<Value>, RenderError> {
        Context::run(self, None, |context| context.variable(name).map_or(Ok(None), |value| jinja::plain(&value)))
    }

    /// Gives plain data with native types. None is `omit`.
    pub fn render(&self, template: &Template) -> Result<Option<Value>, RenderError> {
        if let Some(constant) = template.constant() {
            return Ok(Some(constant.clone()));
        }
        Context::run(self, Some(template.location()), |context| jinja::plain(&context.resolve(template)))
    }

    /// Whether all of them hold. It stops at the first that does not.
    pub fn test(&self, conditions: &[Condition]) -> Result<bool, RenderError> {
        for condition in conditions {
            let value = match &condition.test {
                Test::Literal(holds) => Value::from(*holds),
                Test::NotAll(conditions) => Value::from(!self.test(conditions)?),
                Test::Expression(source) => self.expression(source, Some(condition.written.location()))?,
                Test::Rendered => self.render(&condition.written)?.unwrap_or_default(),
            };
            // Older Ansible takes "false" as true, and newer refuses all but booleans.
            if value.as_str().is_some() && !Config::current().allows_broken_conditionals {
                let error = condition.written.error(format!("the condition `{condition}` gives a string"));
                return Err(error.hint("add `| bool`, or `| length > 0` to test that it is not empty; or set `allow_broken_conditionals` in ansible.cfg").into());
            }
            if !value.is_true() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// `expression` must be the user's own text, never something that a host said.
    pub fn evaluate(&self, expression: &str) -> Result<Value, RenderError> {
        self.expression(expression, None)
    }

    fn expression(&self, source: &str, location: Option<&Location>) -> Result<Value, RenderError> {
        Context::run(self, location, |context| {
            jinja::required(&jinja::program(source, Dialect::Expression)?.evaluate(context)?)
        })
    }

    pub fn items(&self, looping: &Loop) -> Result<Vec<Value>, RenderError> {
        let value = match looping.kind {
            LoopKind::Lookup(plugin) => Context::run(self, Some(looping.over.location()), |context| {
                jinja::items(context, plugin, &spread(context.resolve(&looping.over)), Some(looping.folder))
            })?
            .into(),
            _ => self.render(&looping.over)?.unwrap_or_else(|| Value::from(Vec::<Value>::new())),
        };
        let refuse = |wanted: &str, found: &Value| {
            looping.over.error(format!("the loop needs {wanted}, not {}", type_name(found))).into()
        };
        match looping.kind {
            LoopKind::Loop if !is_list(&value) => Err(refuse("a list", &value)),
            LoopKind::Loop | LoopKind::List | LoopKind::Lookup(_) => Ok(spread(value)),
            LoopKind::Items => Ok(spread(value).into_iter().flat_map(spread).collect()),
            LoopKind::Dict => {
                let maps = spread(value);
                match maps.iter().find(|map| !is_map(map)) {
                    Some(other) => Err(refuse("a map", other)),
                    None => Ok(maps.iter().flat_map(|map| jinja::entries(map, "key", "value")).collect()),
                }
            }
        }
    }

    /// Adds the variables that tell a template about itself.
    pub fn for_template(&self, src: &str, file: &SourceFile) -> Scope {
        let about = [
            ("template_path", src.to_owned()),
            ("template_fullpath", Place::Disk((*file.name).into()).absolute_name()),
            ("template_host", gethostname::gethostname().to_string_lossy().into_owned()),
        ];
        about.into_iter().fold(self.clone(), |scope, (name, text)| scope.with(name, Var::Final(text.into())))
    }

    /// Renders a file as the `template` module does.
    pub fn render_file(&self, file: &SourceFile) -> Result<String, RenderError> {
        Context::run(self, Some(&file.location(0)), |context| context.print_file(file))
    }
}

//! Lays variables over weaker ones. Under `hash_behaviour = merge`, two maps of one name become one.

use indexmap::IndexMap;
use minijinja::Value;

use super::config::Config;
use super::python::{is_map, pairs};
use super::template::{Entry, Shape, Template, Var, Vars};
use super::{RenderError, Scope};
use crate::model::Location;

pub trait Overlay {
    fn overlay(&mut self, stronger: impl IntoIterator<Item = (String, Var)>);
}

impl Overlay for Vars {
    fn overlay(&mut self, stronger: impl IntoIterator<Item = (String, Var)>) {
        for (name, var) in stronger {
            let var = strongest([var].into_iter().chain(self.get(&name).cloned()));
            self.extend(var.map(|var| (name, var)));
        }
    }
}

/// The value of a name, given what each layer has for it, strongest first.
pub fn strongest(mut layers: impl Iterator<Item = Var>) -> Option<Var> {
    let first = layers.next()?;
    let Some(top) = Config::current().merges_maps.then(|| as_map(&first)).flatten() else { return Some(first) };
    let mut maps = vec![top];
    for var in layers {
        match as_map(&var) {
            Some(map) => maps.push(map),
            None if matches!(var, Var::Unknown) => return Some(var),
            None => break,
        }
    }
    maps.into_iter().rev().reduce(|weaker, stronger| merged(&weaker, &stronger)).map(Var::Lazy)
}

impl Scope {
    /// Lays each map of `vars` over the one that this scope has under its name.
    pub fn merge_into(&self, vars: &mut Vars) -> Result<(), RenderError> {
        for (name, var) in vars {
            match (self.find(name)?, as_map(var)) {
                (Some(Var::Unknown), Some(_)) => *var = Var::Unknown,
                (Some(old), Some(new)) => *var = Var::Lazy(as_map(&old).map_or(new.clone(), |old| merged(&old, &new))),
                _ => {}
            }
        }
        Ok(())
    }
}

/// As in Ansible, `"{{ a_map }}"` is a string at this point.
fn as_map(var: &Var) -> Option<Template> {
    let template = match var {
        Var::Lazy(template) => template.clone(),
        Var::Final(value) => Template::scalar(value.clone(), &Location { file: "a variable".into(), line: 0 }),
        Var::Unknown => return None,
    };
    (matches!(template.shape(), Shape::Map(_)) || template.constant().is_some_and(is_map)).then_some(template)
}

fn entries(map: &Template) -> Option<IndexMap<Value, Entry>> {
    let entry = |value| Entry { location: map.location().clone(), value: Template::scalar(value, map.location()) };
    match map.shape() {
        Shape::Map(entries) => Some(entries.clone()),
        _ => Some(pairs(map.constant().filter(|it| is_map(it))?).map(|(key, value)| (key, entry(value))).collect()),
    }
}

fn merged(weaker: &Template, stronger: &Template) -> Template {
    let (Some(mut all), Some(over)) = (entries(weaker), entries(stronger)) else { return stronger.clone() };
    for (key, mut entry) in over {
        if let Some(under) = all.get(&key) {
            entry.value = merged(&under.value, &entry.value);
        }
        all.insert(key, entry);
    }
    Template::map(all, stronger.location())
}

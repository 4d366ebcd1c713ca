//! Files of variables that are chosen for each host: those of `include_vars`, and `vars_files` with templated names.

use minijinja::Value;

use super::files::{Place, first_file};
use super::merge::Overlay;
use super::play::{Play, Task};
use super::python::spread;
use super::template::{Entry, Template, Var, Vars};
use super::{RenderError, Scope, to_text};
use crate::model::{Error, Location, Result};

pub struct VarsFile {
    pub name: String,
    pub vars: Vars,
}

pub struct VarsFolder {
    /// Each file's own name, how many folders down it is, and the path to read it by. In the order in which they load.
    pub files: Vec<(String, usize, String)>,
}

impl VarsFile {
    /// Gives the variables as one map.
    pub fn nest(vars: Vars, location: &Location) -> Var {
        let entry = |(name, var): (String, Var)| match var {
            Var::Lazy(value) => Some((Value::from(name), Entry { location: location.clone(), value })),
            _ => None,
        };
        Var::Lazy(Template::map(vars.into_iter().filter_map(entry).collect(), location))
    }
}

impl Task {
    pub fn read_vars(&self, name: &str) -> Result<VarsFile> {
        let file = self.read_file("vars", name)?;
        Ok(VarsFile { name: Place::Disk((*file.name).into()).absolute_name(), vars: file.yaml()?.to_vars()? })
    }

    pub fn list_vars(&self, name: &str) -> Result<VarsFolder> {
        let found = self.context.candidates("vars", name).into_iter().find(Place::is_folder);
        let mut folders = vec![(found.ok_or_else(|| Error::input(format!("there is no folder `{name}`")))?, 1)];
        let mut files = Vec::new();
        while let Some((folder, depth)) = folders.pop() {
            let (below, here): (Vec<_>, Vec<_>) =
                folder.list_at(depth)?.into_iter().partition(|it| folder.join(it).is_folder());
            files.extend(here.into_iter().map(|name| (name.clone(), depth, folder.join(&name).absolute_name())));
            folders.extend(below.iter().rev().map(|name| (folder.join(name), depth + 1)));
        }
        Ok(VarsFolder { files })
    }
}

impl Play {
    /// `scope` shows the variables of the files so far, which the next one's name may use.
    pub fn read_late_vars(&self, scope: impl Fn(&Vars) -> Scope) -> Result<Vars, RenderError> {
        let mut vars = Vars::new();
        for entry in &self.late_vars_files {
            let names: Vec<String> =
                scope(&vars).render(entry)?.into_iter().flat_map(spread).map(|it| to_text(&it)).collect();
            vars.overlay(read_first(&names, &self.context.folder).map_err(|error| error.at(entry.location()))?);
        }
        Ok(vars)
    }
}

/// An entry of `vars_files` that is a list stands for the first of its files that exists.
pub(super) fn read_first(names: &[String], folder: &Place) -> Result<Vars> {
    let candidates = names.iter().flat_map(|name| [folder.join("vars").join(name), folder.join(name)]).collect();
    first_file(&names.join("` or `"), candidates)?.read_yaml()?.to_vars()
}

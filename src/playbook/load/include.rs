//! Imports, which are flattened into the play, and includes, which each host enters or not.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use super::keywords::{Fields, Inherited, OF_TASK};
use super::roles::UsedRole;
use super::{Draft, Loader, Rules};
use crate::model::{Error, Gap, Result};
use crate::playbook::files::first_file;
use crate::playbook::limits::MAX_ENTRIES;
use crate::playbook::play::{Directive, ModuleSpec, Param, Step, Steps, Task};
use crate::playbook::template::{Entry, Vars};
use crate::playbook::{RenderError, Scope, to_text};

const fn param(name: &'static str, required: bool, about: &'static str) -> Param {
    Param { name, aliases: &[], required, about }
}

const APPLY: Param = param("apply", false, "keywords for the included tasks");
const OF_FILE: &[Param] = &[APPLY, param("file", true, "a file of tasks")];
const OF_ROLE: &[Param] = &[
    APPLY,
    Param { aliases: &["role"], ..param("name", true, "the role") },
    param("tasks_from", false, "a file in place of `main`"),
    param("handlers_from", false, "a file in place of `main`"),
    param("defaults_from", false, "a file in place of `main`"),
    param("vars_from", false, "a file in place of `main`"),
    param("allow_duplicates", false, "whether it runs again"),
    param("public", false, "whether later tasks see its variables"),
    param("rolespec_validate", false, "has no effect"),
];

pub static INCLUDE_TASKS: ModuleSpec =
    ModuleSpec { name: "include_tasks", aliases: &[], params: OF_FILE, free_form: Some("file"), any_params: false };
pub static IMPORT_TASKS: ModuleSpec =
    ModuleSpec { name: "import_tasks", params: OF_FILE.split_at(1).1, ..INCLUDE_TASKS };
pub static INCLUDE_ROLE: ModuleSpec =
    ModuleSpec { name: "include_role", params: OF_ROLE, free_form: None, ..INCLUDE_TASKS };
pub static IMPORT_ROLE: ModuleSpec = ModuleSpec { name: "import_role", params: OF_ROLE.split_at(1).1, ..INCLUDE_ROLE };

/// The keywords that an include takes for itself.
const OF_INCLUDE: &[&str] = &["when", "tags", "vars", "no_log", "run_once", "ignore_errors", "collections"];

/// The arguments that say what to load, as text.
pub type Names = BTreeMap<String, String>;

pub struct Include {
    /// What it includes, if no name is a template and it is not within itself.
    pub(in crate::playbook) known: Option<Arc<Included>>,
    /// The rest, so that all hosts, and a preview and its apply, get the same tasks.
    loaded: Mutex<HashMap<Names, Arc<Included>>>,
    inner: Inherited,
    used_roles: Vec<Arc<UsedRole>>,
    rules: Arc<Rules>,
}

#[derive(Debug)]
pub struct Included {
    pub steps: Steps,
    pub handlers: Vec<Arc<Task>>,
    /// Of a public role.
    pub defaults: Vars,
    pub vars: Vars,
    /// What is wrong with it. The tasks concerned are not among the steps.
    pub errors: Vec<Error>,
    /// It is past the limit on nesting or on tasks.
    pub is_endless: bool,
}

impl fmt::Debug for Include {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Include").field(&self.known).finish()
    }
}

impl Include {
    /// `task` is the one that holds this include.
    pub fn resolve(&self, task: &Task, scope: &Scope) -> Result<Arc<Included>, RenderError> {
        if let Some(known) = &self.known {
            return Ok(known.clone());
        }
        let mut names = Names::new();
        for (key, template) in &task.args {
            names.extend(scope.render(template)?.filter(|it| !it.is_none()).map(|it| (key.clone(), to_text(&it))));
        }
        let mut loaded = self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        let load = |names: &Names| {
            let before = self.rules.late_entries.load(Ordering::Relaxed).min(MAX_ENTRIES);
            let mut loader = Loader { entries: before, ..Loader::new(self.rules.clone()) };
            let (included, _) = loader.included(task, names, self);
            if !included.is_endless {
                self.rules.late_entries.fetch_add(loader.entries - before, Ordering::Relaxed);
            }
            included.into()
        };
        Ok(loaded.entry(names).or_insert_with_key(load).clone())
    }
}

fn constant_names(task: &Task) -> Option<Names> {
    let given = task.args.iter().filter(|(_, template)| !template.is_null());
    given.map(|(key, template)| Some((key.clone(), to_text(template.constant()?)))).collect()
}

impl Loader {
    pub(super) fn import(
        &mut self,
        draft: &mut Draft,
        spec: &'static ModuleSpec,
        entry: &Entry,
        fields: &mut Fields,
        outer: &Inherited,
    ) -> Result<()> {
        let inner = self.inherit(fields, outer, OF_TASK);
        // The keywords are for its tasks. Those that only a task can have are left in `fields`, to be refused.
        let own = ["name", "args"].into_iter().filter_map(|key| fields.rest.shift_remove_entry(key));
        let mut own = Fields::of(own.collect::<Vec<_>>(), &entry.value, "an import");
        own.location = fields.location.clone();
        let errors_before = self.errors.len();
        let task = self.task(Some((spec, entry)), &mut own, &inner)?;
        match constant_names(&task) {
            _ if self.errors.len() > errors_before => Ok(()),
            Some(names) => self.expand(draft, &task, &names, inner),
            None if outer.in_handlers => Err(Error::input("among handlers, an import's name cannot be a template")),
            None => {
                self.is_incomplete = true;
                let directive = Some(Directive::Include(self.pending(draft, inner)));
                let task = Task { directive, when: Vec::new(), notify: Vec::new(), run_once: false, ..task };
                draft.steps.extend((!outer.left_out).then(|| Step::Task(task.into())));
                Ok(())
            }
        }
    }

    pub(super) fn include(
        &mut self,
        draft: &mut Draft,
        spec: &'static ModuleSpec,
        entry: &Entry,
        fields: &mut Fields,
        outer: &Inherited,
    ) -> Result<()> {
        // Under a `run_once` from further out, every host enters, so that each gets the results.
        let own = self.inherit(fields, &Inherited { run_once: false, ..outer.clone() }, OF_INCLUDE);
        let errors_before = self.errors.len();
        let mut task = self.task(Some((spec, entry)), fields, &own)?;
        if self.errors.len() > errors_before {
            return Ok(());
        }
        // An include's keywords are for the include alone, and its variables are parameters.
        let mut inner = outer.clone();
        if let Some(apply) = task.args.shift_remove("apply") {
            let mut apply = Fields::new(&apply, "`apply`")?;
            inner = self.inherit(&mut apply, outer, OF_TASK);
            self.refuse_rest(apply);
        }
        inner.context.params.extend_from_slice(&own.context.vars[outer.context.vars.len()..]);
        inner.left_out = !outer.in_handlers && !self.is_selected(&own);
        if std::mem::take(&mut inner.in_handlers) {
            inner.tags.push("always".to_owned());
        }
        inner.includes.push(task.location.clone());

        let mut include = self.pending(draft, inner);
        match constant_names(&task).filter(|_| !outer.includes.contains(&task.location)) {
            Some(names) => {
                let (included, mut inside) = self.included(&task, &names, &include);
                let is_certain = own.when.is_empty() && task.looping.is_none() && !include.inner.left_out;
                if is_certain || self.entries > MAX_ENTRIES {
                    self.errors.extend(included.errors.iter().cloned());
                    draft.notified.append(&mut inside.notified);
                    draft.used_roles = inside.used_roles;
                } else {
                    self.deferred.extend(included.errors.iter().cloned());
                }
                draft.included_handlers.extend(included.handlers.iter().cloned().chain(inside.included_handlers));
                include.known = Some(included.into());
            }
            None => self.is_incomplete |= !outer.includes.contains(&task.location),
        }
        self.add(draft, Task { directive: Some(Directive::Include(include)), notify: Vec::new(), ..task }, &own);
        Ok(())
    }

    fn pending(&self, draft: &Draft, inner: Inherited) -> Box<Include> {
        let (used_roles, rules) = (draft.used_roles.clone(), self.rules.clone());
        Box::new(Include { known: None, loaded: Mutex::default(), inner, used_roles, rules })
    }

    /// Also returns what else its draft holds.
    fn included(&mut self, task: &Task, names: &Names, include: &Include) -> (Included, Draft) {
        let mut draft = Draft { used_roles: include.used_roles.clone(), ..Draft::default() };
        let errors_before = self.errors.len();
        let loaded = self.expand(&mut draft, task, names, include.inner.clone());
        self.note(loaded.map_err(|error| error.at(&task.location)));
        let errors = self.errors.split_off(errors_before).into_iter().map(|error| error.lacking(Gap::Feature));
        let included = Included {
            steps: std::mem::take(&mut draft.steps).into(),
            handlers: std::mem::take(&mut draft.handlers),
            defaults: std::mem::take(&mut draft.role_defaults),
            vars: std::mem::take(&mut draft.role_vars),
            errors: errors.collect(),
            is_endless: self.entries > MAX_ENTRIES,
        };
        (included, draft)
    }

    fn expand(&mut self, draft: &mut Draft, task: &Task, names: &Names, mut inner: Inherited) -> Result<()> {
        self.descend(&mut inner)?;
        if task.module.free_form.is_none() {
            if inner.in_handlers {
                return Err(Error::input("a role cannot be imported among handlers").hint("use `include_role`"));
            }
            return self.import_role(draft, names, inner, task.module.name == INCLUDE_ROLE.name);
        }
        let name = names.get("file").ok_or_else(|| Error::input("the task names no file"))?;
        let folders = inner.task_folders.iter().rev().chain([&inner.playbook_folder]);
        let file = first_file(name, folders.map(|folder| folder.join(name)).collect())?;
        inner.task_folders.push(file.parent());
        self.tasks(draft, &file.read_yaml()?, &inner);
        Ok(())
    }
}

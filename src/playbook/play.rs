//! A loaded playbook: plays as flat lists of tasks.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::files::{Place, SourceFile, first_file};
use super::limits::MAX_FILE_BYTES;
use super::template::{Condition, Template, Vars};
use crate::formats::vaulted;
use crate::model::{Location, Result};

#[derive(Debug)]
pub struct ModuleSpec {
    pub name: &'static str,
    /// Other and fully qualified names. `ansible.builtin.X` and `ansible.legacy.X` are accepted for every X.
    pub aliases: &'static [&'static str],
    pub params: &'static [Param],
    /// The parameter that takes free-form text.
    pub free_form: Option<&'static str>,
    pub any_params: bool,
}

impl ModuleSpec {
    pub fn answers_to(&self, key: &str) -> bool {
        self.aliases.iter().chain([&self.name]).any(|name| *name == key || *name == super::unqualified(key))
    }
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub required: bool,
    pub about: &'static str,
}

#[derive(Debug)]
pub struct Playbook {
    pub plays: Vec<Play>,
    pub(super) folder: Place,
}

#[derive(Debug)]
pub struct Play {
    pub name: String,
    pub location: Location,
    /// A pattern, or a list of them.
    pub hosts: Template,
    pub serial: Option<Template>,
    pub gather_facts: Option<Template>,
    pub become_: Option<Template>,
    pub become_user: Option<Template>,
    pub steps: Vec<Step>,
    /// In the order in which they run.
    pub handlers: Vec<Arc<Task>>,
    pub(super) context: Arc<PlayContext>,
}

#[derive(Debug)]
pub(super) struct PlayContext {
    pub folder: Place,
    /// The defaults of all its roles.
    pub defaults: Vars,
    /// `vars`, under `vars_files`, under the variables of all its roles.
    pub vars: Vars,
}

#[derive(Clone, Debug)]
pub enum Step {
    Task(Arc<Task>),
    FlushHandlers,
}

#[derive(Debug)]
pub struct Task {
    /// As written, or the module's name.
    pub name: String,
    pub location: Location,
    pub module: &'static ModuleSpec,
    /// By each parameter's main name.
    pub args: IndexMap<String, Template>,
    pub when: Vec<Condition>,
    pub looping: Option<Loop>,
    pub register: Option<String>,
    pub notify: Vec<Template>,
    pub changed_when: Vec<Condition>,
    pub failed_when: Vec<Condition>,
    pub until: Vec<Condition>,
    pub retries: Option<Template>,
    pub delay: Option<Template>,
    pub ignore_errors: Option<Template>,
    pub check_mode: Option<bool>,
    pub diff: Option<bool>,
    pub no_log: Option<Template>,
    pub become_: Option<Template>,
    pub become_user: Option<Template>,
    /// Outermost first.
    pub environment: Vec<Template>,
    pub(super) listen: Vec<String>,
    pub(super) context: Arc<TaskContext>,
}

/// What a task has from the roles, imports and blocks around it. Each list of layers is outermost first.
#[derive(Clone, Debug, Default)]
pub(super) struct TaskContext {
    pub role: Option<(String, Place)>,
    pub defaults: Vec<Arc<Vars>>,
    pub role_vars: Vec<Arc<Vars>>,
    pub vars: Vec<Arc<Vars>>,
    /// Of roles and includes.
    pub params: Vec<Arc<Vars>>,
    /// Where to look for files, first choice first.
    pub search_path: Vec<Place>,
    pub files: Arc<FileCache>,
}

/// The files that the tasks of one playbook have read, so that a preview and its apply see the same bytes.
#[derive(Debug, Default)]
pub(super) struct FileCache(Mutex<HashMap<Vec<Place>, SourceFile>>);

#[derive(Clone, Debug)]
pub struct Loop {
    pub var: String,
    pub index_var: Option<String>,
    pub label: Option<Template>,
    pub(super) kind: LoopKind,
    pub(super) over: Template,
    /// Where `with_first_found` looks: `files` or `templates`.
    pub(super) folder: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum LoopKind {
    Loop,
    List,
    Items,
    Dict,
    /// Over what the lookup of this name finds.
    Lookup(&'static str),
}

impl Play {
    /// The handlers that a notification queues: one of that name, and all that listen to it.
    pub fn handlers_for(&self, notified: &str) -> Vec<usize> {
        let latest_first = || self.handlers.iter().enumerate().rev();
        // The file loaded last wins, and within it the first of that name.
        let named = latest_first().filter(|(_, handler)| handler.answers_to(notified)).reduce(|best, earlier| {
            let (at, before) = (&best.1.location, &earlier.1.location);
            if before.file == at.file && before.line < at.line { earlier } else { best }
        });
        // A role that is used twice brings its handlers twice.
        let mut seen = HashSet::new();
        let listening = latest_first()
            .filter(|(_, handler)| handler.listen.iter().any(|topic| topic == notified))
            .filter(|(_, handler)| seen.insert((&handler.name, &handler.location.file, handler.location.line)));
        let mut indices: Vec<usize> = named.into_iter().chain(listening).map(|(index, _)| index).collect();
        indices.sort_unstable();
        indices.dedup();
        indices
    }
}

impl Task {
    pub fn role_name(&self) -> Option<&str> {
        self.context.role.as_ref().map(|(name, _)| name.as_str())
    }

    /// Finds `src` as Ansible does; `folder` is `templates` or `files`.
    pub fn read_file(&self, folder: &str, src: &str) -> Result<SourceFile> {
        self.context.read_file(folder, src).map_err(|error| error.at(&self.location))
    }

    fn answers_to(&self, notified: &str) -> bool {
        let qualified = notified.split_once(" : ");
        self.name == notified || self.role_name().is_some_and(|role| qualified == Some((role, &self.name)))
    }
}

impl TaskContext {
    pub fn candidates(&self, folder: &str, src: &str) -> Vec<Place> {
        self.search_path.iter().flat_map(|base| [base.join(folder).join(src), base.join(src)]).collect()
    }

    pub fn read_file(&self, folder: &str, src: &str) -> Result<SourceFile> {
        let candidates = self.candidates(folder, src);
        let mut cache = self.files.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = cache.get(&candidates) {
            return Ok(file.clone());
        }
        let file = first_file(src, candidates.clone())?.read(MAX_FILE_BYTES)?;
        if file.is_vaulted {
            vaulted::remember_file(&file.bytes);
        }
        cache.insert(candidates, file.clone());
        Ok(file)
    }
}

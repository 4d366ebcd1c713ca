//! A loaded playbook: plays as lists of steps, with roles and imports flattened into them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use indexmap::IndexMap;

use super::files::{Place, SourceFile, first_file};
use super::handlers::Handlers;
use super::limits::MAX_FILE_BYTES;
use super::load::{Include, Included};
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
    pub(super) files: Arc<FileCache>,
}

impl Playbook {
    /// After a task has changed something on the laptop.
    pub fn forget_files(&self) {
        self.files.0.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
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
    pub steps: Steps,
    pub handlers: Handlers,
    /// Those from the first whose name is a template onwards, which each host reads for itself.
    pub(super) late_vars_files: Vec<Template>,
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

pub type Steps = Arc<[Step]>;

#[derive(Clone, Debug)]
pub enum Step {
    GatherFacts,
    Task(Arc<Task>),
    Block(Arc<Block>),
    FlushHandlers {
        is_last: bool,
    },
    /// The barrier that ends every play.
    End,
}

/// A block with `rescue` or `always`. Any other is flattened.
#[derive(Debug)]
pub struct Block {
    pub tasks: Steps,
    pub rescue: Steps,
    pub always: Steps,
}

/// What a task does that steers the play, and calls no module.
#[derive(Debug)]
pub enum Directive {
    Include(Box<Include>),
    Meta(Meta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meta {
    Noop,
    FlushHandlers,
    ClearFacts,
    EndHost,
    EndBatch,
    EndPlay,
}

impl Step {
    /// Adds the tasks that it may run, as far as they are known before any host is.
    pub fn collect_tasks(&self, tasks: &mut Vec<Arc<Task>>) {
        let inner = match self {
            Self::Block(block) => vec![&block.tasks, &block.rescue, &block.always],
            Self::Task(task) => {
                tasks.push(task.clone());
                task.included().map(|included| &included.steps).into_iter().collect()
            }
            _ => Vec::new(),
        };
        inner.into_iter().flat_map(|steps| steps.iter()).for_each(|step| step.collect_tasks(tasks));
    }
}

#[derive(Debug)]
pub struct Task {
    /// As written, or the module's name.
    pub name: String,
    pub location: Location,
    pub module: &'static ModuleSpec,
    pub directive: Option<Directive>,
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
    pub delegate_to: Option<Template>,
    pub delegate_facts: bool,
    pub run_once: bool,
    pub throttle: Option<usize>,
    /// A handler's name if it is a template, and the parameters of its role as they were written.
    pub(super) title: Option<(Template, String)>,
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
    pub var: Template,
    pub index_var: Option<String>,
    pub label: Option<Template>,
    pub pause: Option<Template>,
    pub break_when: Vec<Condition>,
    /// Whether there is an `ansible_loop`, and whether that has `allitems`.
    pub extended: Option<bool>,
    pub(super) kind: LoopKind,
    pub(super) over: Template,
    /// Where `with_first_found` looks: `files`, `templates` or `vars`.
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

impl Task {
    pub fn role_name(&self) -> Option<&str> {
        self.context.role.as_ref().map(|(name, _)| name.as_str())
    }

    /// Finds `src` as Ansible does; `folder` is `templates` or `files`.
    pub fn read_file(&self, folder: &str, src: &str) -> Result<SourceFile> {
        self.context.read_file(folder, src).map_err(|error| error.at(&self.location))
    }

    /// What it includes, if that was known when the playbook loaded.
    pub fn included(&self) -> Option<&Included> {
        match &self.directive {
            Some(Directive::Include(include)) => include.known.as_deref(),
            _ => None,
        }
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

//! The keywords that plays, roles and blocks hand down to their tasks, and the refusal of all others.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Loader;
use crate::model::{Error, Location, Result};
use crate::playbook::files::Place;
use crate::playbook::play::TaskContext;
use crate::playbook::template::{Condition, Entry, Template, Vars};
use crate::playbook::{LOCALHOST, to_bool, unknown, unqualified};

/// Those that are inherited. Each narrower list is a tail of this one.
pub const OF_TASK: &[&str] = &[
    "notify",
    "when",
    "delegate_to",
    "delegate_facts",
    "vars",
    "tags",
    "run_once",
    "throttle",
    "connection",
    "collections",
    "become",
    "become_user",
    "become_method",
    "environment",
    "ignore_errors",
    "no_log",
    "check_mode",
    "diff",
    "any_errors_fatal",
];
pub const OF_ROLE: &[&str] = OF_TASK.split_at(1).1;
pub const OF_PLAY: &[&str] = OF_TASK.split_at(5).1;

/// Ansible's keywords that kmend lacks, besides most `with_*` forms.
const UNSUPPORTED: &str = "async become_exe become_flags debugger fact_path force_handlers gather_subset \
    gather_timeout ignore_unreachable module_defaults order poll port remote_user timeout vars_prompt";

pub fn is_unsupported(key: &str) -> bool {
    key.starts_with("with_") || UNSUPPORTED.split(' ').any(|known| known == key)
}

/// The entries of a map that nothing has taken yet.
pub struct Fields {
    pub location: Location,
    pub rest: IndexMap<String, Entry>,
    /// The keys that were asked for, and so would have been right.
    asked: Vec<&'static str>,
    kind: &'static str,
}

impl Fields {
    pub fn new(map: &Template, kind: &'static str) -> Result<Self> {
        Ok(Self::of(map.entries(kind)?, map, kind))
    }

    pub fn of(entries: impl IntoIterator<Item = (String, Entry)>, written: &Template, kind: &'static str) -> Self {
        Self { location: written.location().clone(), rest: entries.into_iter().collect(), asked: Vec::new(), kind }
    }

    /// A null counts as absent.
    pub fn take(&mut self, key: &'static str) -> Option<Template> {
        self.asked.push(key);
        self.rest.shift_remove(key).map(|entry| entry.value).filter(|value| !value.is_null())
    }

    pub fn take_where(&mut self, wanted: impl Fn(&str) -> bool) -> Option<(String, Entry)> {
        self.rest.shift_remove_index(self.rest.keys().position(|key| wanted(key))?)
    }

    pub fn take_name(&mut self, key: &'static str) -> Result<Option<String>> {
        self.take(key).map(|value| value.to_name(&format!("the name in `{key}`"))).transpose()
    }

    pub fn take_bool(&mut self, key: &'static str) -> Result<Option<bool>> {
        let read = |value: Template| {
            value.constant().and_then(to_bool).ok_or_else(|| value.expected(&format!("true or false for `{key}`")))
        };
        self.take(key).map(read).transpose()
    }
}

#[derive(Clone)]
pub struct Inherited {
    pub when: Vec<Condition>,
    pub tags: Vec<String>,
    pub notify: Vec<Template>,
    pub become_: Option<Template>,
    pub become_user: Option<Template>,
    pub environment: Vec<Template>,
    pub ignore_errors: Option<Template>,
    pub no_log: Option<Template>,
    pub check_mode: Option<bool>,
    pub diff: Option<bool>,
    pub delegate_to: Option<Template>,
    pub delegate_facts: bool,
    pub run_once: bool,
    pub throttle: Option<usize>,
    pub context: TaskContext,
    /// From `import_playbook`.
    pub import_vars: Vars,
    pub playbook_folder: Place,
    /// The folders of the task files around, and of the roles around; innermost last.
    pub task_folders: Vec<Place>,
    pub role_folders: Vec<Place>,
    /// The includes around, by where they are written.
    pub includes: Vec<Location>,
    pub depth: usize,
    pub in_handlers: bool,
    /// Below an include that the tags leave out.
    pub left_out: bool,
}

impl Inherited {
    pub fn new(playbook_folder: Place) -> Self {
        Self {
            when: Vec::new(),
            tags: Vec::new(),
            notify: Vec::new(),
            become_: None,
            become_user: None,
            environment: Vec::new(),
            ignore_errors: None,
            no_log: None,
            check_mode: None,
            diff: None,
            delegate_to: None,
            delegate_facts: false,
            run_once: false,
            throttle: None,
            context: TaskContext::default(),
            import_vars: Vars::new(),
            playbook_folder,
            task_folders: Vec::new(),
            role_folders: Vec::new(),
            includes: Vec::new(),
            depth: 0,
            in_handlers: false,
            left_out: false,
        }
    }

    pub fn in_playbook(&self, playbook_folder: Place) -> Self {
        Self { playbook_folder, ..self.clone() }
    }

    pub fn for_handlers(&self) -> Self {
        Self { in_handlers: true, notify: Vec::new(), ..self.clone() }
    }

    /// The roles from the inside out, then the folder of the task's file, then the playbook's.
    pub fn search_path(&self) -> Vec<Place> {
        self.role_folders.iter().rev().chain(self.task_folders.last()).chain([&self.playbook_folder]).cloned().collect()
    }

    fn apply(&mut self, key: &'static str, fields: &mut Fields) -> Result<()> {
        match key {
            "check_mode" => self.check_mode = fields.take_bool(key)?.or(self.check_mode),
            "diff" => self.diff = fields.take_bool(key)?.or(self.diff),
            "run_once" => self.run_once = fields.take_bool(key)?.unwrap_or(self.run_once),
            "delegate_facts" => self.delegate_facts = fields.take_bool(key)?.unwrap_or(self.delegate_facts),
            _ => return fields.take(key).map_or(Ok(()), |value| self.set(key, value)),
        }
        Ok(())
    }

    fn set(&mut self, key: &str, value: Template) -> Result<()> {
        if !matches!(key, "vars" | "when") {
            value.check()?;
        }
        match key {
            "when" => self.when.extend(value.as_conditions()?),
            "vars" => self.context.vars.push(Arc::new(value.to_vars()?)),
            "notify" => self.notify = value.one_or_many().to_vec(),
            "become" => self.become_ = Some(value),
            "become_user" => self.become_user = Some(value),
            "environment" => self.environment.extend_from_slice(value.one_or_many()),
            "ignore_errors" => self.ignore_errors = Some(value),
            "no_log" => self.no_log = Some(value),
            "delegate_to" => self.delegate_to = Some(value),
            "throttle" => {
                let most = value.to_name("a number")?.parse().map_err(|_| value.expected("a number"))?;
                self.throttle = Some(most).filter(|most| *most > 0);
            }
            "connection" => match unqualified(&value.to_name("a connection")?) {
                "local" => self.delegate_to = Some(Template::scalar(LOCALHOST, value.location())),
                "ssh" | "smart" => {}
                other => return Err(value.error(format!("the connection `{other}` is not supported"))),
            },
            "tags" => {
                for tags in value.one_or_many() {
                    self.tags.extend(tags.to_name("a tag")?.split(',').map(|tag| tag.trim().to_owned()));
                }
            }
            "become_method" if value.as_literal_str().map(unqualified) != Some("sudo") => {
                return Err(value.error("a `become_method` other than sudo is not supported"));
            }
            // kmend always uses sudo, always stops at a failure, and knows each module by its short name.
            _ => {}
        }
        Ok(())
    }
}

impl Loader {
    pub(super) fn inherit(&mut self, fields: &mut Fields, outer: &Inherited, keywords: &[&'static str]) -> Inherited {
        let mut inner = outer.clone();
        self.errors.extend(keywords.iter().filter_map(|key| inner.apply(key, fields).err()));
        inner
    }

    /// Takes a keyword whose value is rendered later, and checks its syntax now.
    pub(super) fn template(&mut self, fields: &mut Fields, key: &'static str) -> Option<Template> {
        fields.take(key).inspect(|value| self.errors.extend(value.check().err()))
    }

    pub(super) fn refuse_rest(&mut self, fields: Fields) {
        for (key, entry) in &fields.rest {
            let error = match is_unsupported(key) {
                true => Error::input(format!("the keyword `{key}` is not supported yet")),
                false => {
                    let error = unknown("keyword", key, fields.asked.iter().copied());
                    Error { cause: format!("{} for {}", error.cause, fields.kind), ..error }
                }
            };
            self.errors.push(error.at(&entry.location));
        }
    }
}

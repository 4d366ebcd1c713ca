//! Loads a playbook with its roles and imports, collecting every error on the way.

mod arguments;
mod keywords;
mod roles;
mod tags;
mod tasks;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

pub use tags::TagFilter;

use self::keywords::{Fields, Inherited};
use self::roles::UsedRole;
use super::files::{Place, first_file};
use super::limits::{MAX_ENTRIES, MAX_IMPORT_DEPTH};
use super::merge::Overlay;
use super::play::{ModuleSpec, Play, PlayContext, Playbook, Step, Task};
use super::template::{Template, Vars, has_template_syntax};
use super::{Config, suggest, to_text, unknown, unqualified};
use crate::model::{Error, Result};

type Modules<'a> = &'a [&'static ModuleSpec];

impl Playbook {
    /// Without a path, loads the built-in `remediate.yml`.
    pub fn load(path: Option<&Path>, modules: Modules, tags: &TagFilter) -> Result<Self, Vec<Error>> {
        match path {
            Some(path) => Self::load_from(&Place::Disk(path.into()), modules, tags),
            None => Self::built_in("remediate.yml", modules, tags),
        }
    }

    pub fn built_in(name: &str, modules: Modules, tags: &TagFilter) -> Result<Self, Vec<Error>> {
        Self::load_from(&Place::BuiltIn("playbooks".into()).join(name), modules, tags)
    }

    fn load_from(file: &Place, modules: Modules, filter: &TagFilter) -> Result<Self, Vec<Error>> {
        let mut loader =
            Loader { modules, filter, errors: Vec::new(), tags: BTreeSet::new(), entries: 0, plays: Vec::new() };
        let loaded = loader.playbook(file, &Inherited::new(file.parent()));
        loader.note(loaded);
        let Loader { mut errors, tags, plays, .. } = loader;
        if errors.is_empty() {
            errors.extend(filter.unknown_tags(&tags));
        }
        // A file that is imported twice has its errors twice.
        let mut seen = HashSet::new();
        errors.retain(|error| seen.insert(error.to_string()));
        if errors.is_empty() { Ok(Self { plays, folder: file.parent() }) } else { Err(errors) }
    }
}

struct Loader<'a> {
    modules: Modules<'a>,
    filter: &'a TagFilter,
    errors: Vec<Error>,
    /// Every tag that some task has.
    tags: BTreeSet<String>,
    entries: usize,
    plays: Vec<Play>,
}

/// A play while it loads.
#[derive(Default)]
struct Draft {
    steps: Vec<DraftStep>,
    handlers: Vec<Task>,
    role_defaults: Vars,
    role_vars: Vars,
    used_roles: Vec<UsedRole>,
    /// What all its tasks notify, even those that the tags leave out.
    notified: Vec<Template>,
}

enum DraftStep {
    Task(Box<Task>),
    FlushHandlers,
}

impl Loader<'_> {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    /// Loads each item of a list, going on after an error.
    fn each(&mut self, list: &Template, wanted: &str, mut load: impl FnMut(&mut Self, &Template) -> Result<()>) {
        for item in self.note(list.items(wanted)).unwrap_or_default() {
            if self.entries > MAX_ENTRIES {
                return;
            }
            self.entries += 1;
            let loaded = match self.entries > MAX_ENTRIES {
                true => Err(item.error(format!("the playbook has more than {MAX_ENTRIES} tasks"))),
                false => load(self, item),
            };
            self.note(loaded.map_err(|error| error.at(item.location())));
        }
    }

    /// Goes one block, import or role deeper.
    fn descend(&mut self, inherited: &mut Inherited) -> Result<()> {
        inherited.depth += 1;
        if inherited.depth <= MAX_IMPORT_DEPTH {
            return Ok(());
        }
        // A file that imports itself twice would otherwise go on for ever.
        self.entries = MAX_ENTRIES + 1;
        Err(Error::input(format!("blocks, imports and roles nest more than {MAX_IMPORT_DEPTH} deep"))
            .hint("look for a file that imports itself, or a role that depends on itself"))
    }

    fn playbook(&mut self, file: &Place, outer: &Inherited) -> Result<()> {
        let document = file.read_yaml()?;
        if document.one_or_many().is_empty() {
            return Err(Error::input("the playbook has no plays").at(&file.location()));
        }
        let outer = outer.in_playbook(file.parent());
        self.each(&document, "a list of plays", |loader, item| {
            let mut fields = Fields::new(item, "a play")?;
            let Some(import) = fields.take_where(|key| unqualified(key) == "import_playbook") else {
                return loader.play(fields, &outer);
            };
            fields.take("name");
            let mut inner = loader.inherit(&mut fields, &outer, &["when", "tags", "vars"]);
            loader.refuse_rest(fields);
            loader.descend(&mut inner)?;
            inner.import_vars.extend(inner.context.vars.pop().iter().flat_map(|vars| Vars::clone(vars)));
            let name = import.1.value.to_name("a file name")?;
            loader.playbook(&first_file(&name, vec![outer.playbook_folder.join(&name)])?, &inner)
        });
        Ok(())
    }

    fn play(&mut self, mut fields: Fields, outer: &Inherited) -> Result<()> {
        let location = fields.location.clone();
        let [name, hosts, serial, gather_facts] =
            ["name", "hosts", "serial", "gather_facts"].map(|key| self.template(&mut fields, key));
        let skips_facts = Config::current().gathers_only_if_asked && matches!(outer.playbook_folder, Place::Disk(_));
        let gather_facts = gather_facts.or_else(|| skips_facts.then(|| Template::scalar(false, &location)));
        let [vars, vars_files, pre_tasks, roles, tasks, post_tasks, handlers] =
            ["vars", "vars_files", "pre_tasks", "roles", "tasks", "post_tasks", "handlers"].map(|key| fields.take(key));
        let inherited = self.inherit(&mut fields, outer, keywords::OF_PLAY);
        self.refuse_rest(fields);

        let mut vars = vars.and_then(|vars| self.note(vars.to_vars())).unwrap_or_default();
        vars.overlay(outer.import_vars.clone());
        for file in vars_files.iter().flat_map(Template::one_or_many) {
            let read = read_vars_file(file, &outer.playbook_folder).map_err(|error| error.at(file.location()));
            vars.overlay(self.note(read).unwrap_or_default());
        }

        let mut draft = Draft::default();
        for (roles, tasks) in [(None, pre_tasks), (roles, tasks), (None, post_tasks)] {
            roles.inspect(|roles| _ = self.roles(&mut draft, roles, &inherited, true));
            tasks.inspect(|tasks| self.tasks(&mut draft, tasks, &inherited));
            draft.steps.push(DraftStep::FlushHandlers);
        }
        handlers.inspect(|handlers| self.tasks(&mut draft, handlers, &inherited.for_handlers()));
        vars.overlay(draft.role_vars);

        let hosts = hosts.ok_or_else(|| Error::input("the play has no `hosts`").hint("add `hosts: all`"))?;
        let handler_names: HashSet<String> = draft.handlers.iter().map(|handler| handler.name.clone()).collect();
        let finish = |task| Arc::new(match_templated_names(task, &handler_names));
        let play = Play {
            name: label(name.as_ref().unwrap_or(&hosts)),
            location,
            hosts,
            serial,
            gather_facts,
            become_: inherited.become_,
            become_user: inherited.become_user,
            steps: (draft.steps.into_iter())
                .map(|step| match step {
                    DraftStep::Task(task) => Step::Task(finish(*task)),
                    DraftStep::FlushHandlers => Step::FlushHandlers,
                })
                .collect(),
            handlers: draft.handlers.into_iter().map(finish).collect(),
            context: Arc::new(PlayContext { folder: inherited.playbook_folder, defaults: draft.role_defaults, vars }),
        };
        self.errors.extend(draft.notified.iter().filter_map(|notified| check_notified(&play, notified).err()));
        self.plays.push(play);
        Ok(())
    }
}

fn label(name: &Template) -> String {
    name.as_written().map(str::to_owned).or_else(|| name.constant().map(to_text)).unwrap_or_default()
}

/// A list stands for the first of its files that exists.
fn read_vars_file(names: &Template, folder: &Place) -> Result<Vars> {
    let names = names.one_or_many().iter().map(|name| name.to_name("a file name")).collect::<Result<Vec<_>>>()?;
    let candidates = names.iter().flat_map(|name| [folder.join("vars").join(name), folder.join(name)]).collect();
    first_file(&names.join("` or `"), candidates)?.read_yaml()?.to_vars()
}

/// Handlers' names are not rendered, so a notification that is spelt like one must stay unrendered too.
fn match_templated_names(mut task: Task, handler_names: &HashSet<String>) -> Task {
    for notified in &mut task.notify {
        if let Some(name) = notified.as_written().filter(|name| handler_names.contains(*name)) {
            *notified = Template::scalar(name, notified.location());
        }
    }
    task
}

fn check_notified(play: &Play, notified: &Template) -> Result<()> {
    let Some(name) = notified.as_literal_str().filter(|name| play.handlers_for(name).is_empty()) else { return Ok(()) };
    let names = || play.handlers.iter().flat_map(|handler| handler.listen.iter().chain([&handler.name]));
    let mut error = unknown("handler", name, []).at(notified.location());
    if names().any(|name| has_template_syntax(name)) {
        error = error.hint("notify a handler whose name is a template by the same text, or give it `listen`");
    }
    Err(suggest(error, name, names().map(String::as_str)))
}

//! Loads a playbook with its roles and imports, collecting every error on the way.

mod arguments;
mod include;
mod keywords;
mod loops;
mod roles;
mod tags;
mod tasks;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub use include::{Include, Included};
pub use tags::TagFilter;

use self::keywords::{Fields, Inherited};
use self::roles::UsedRole;
use super::files::{Place, first_file};
use super::limits::{MAX_ENTRIES, MAX_IMPORT_DEPTH};
use super::merge::Overlay;
use super::play::{ModuleSpec, Play, PlayContext, Playbook, Step, Task};
use super::template::{Template, Vars};
use super::vars_files::read_first;
use super::{Config, Handlers, LOCALHOST, to_text, unqualified};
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
            Loader::new(Arc::new(Rules { modules: modules.to_vec(), filter: filter.clone(), late_entries: 0.into() }));
        let outermost = Inherited::new(file.parent());
        let loaded = loader.playbook(file, &outermost);
        loader.note(loaded);
        let Loader { mut errors, deferred, tags, is_incomplete, plays, .. } = loader;
        if errors.is_empty() && !is_incomplete {
            errors.extend(filter.unknown_tags(&tags));
        }
        if errors.is_empty() {
            return Ok(Self { plays, folder: file.parent(), files: outermost.context.files });
        }
        errors.extend(deferred.into_iter().map(|error| Error {
            cause: format!("{} (this matters only if a host includes the file)", error.cause),
            ..error
        }));
        // A file that is imported twice has its errors twice.
        let mut seen = HashSet::new();
        errors.retain(|error| seen.insert(error.to_string()));
        Err(errors)
    }
}

/// What an include needs of the loader when a host reaches it.
struct Rules {
    modules: Vec<&'static ModuleSpec>,
    filter: TagFilter,
    /// What all such includes have loaded, so that they cannot multiply without end either.
    late_entries: AtomicUsize,
}

struct Loader {
    rules: Arc<Rules>,
    errors: Vec<Error>,
    /// Those within includes that a host may never reach.
    deferred: Vec<Error>,
    /// Every tag that some task has.
    tags: BTreeSet<String>,
    /// Some include has a template for a name, so there may be more tags and handlers.
    is_incomplete: bool,
    entries: usize,
    plays: Vec<Play>,
}

/// A play while it loads.
#[derive(Default)]
struct Draft {
    steps: Vec<Step>,
    handlers: Vec<Arc<Task>>,
    /// Those that its includes may add.
    included_handlers: Vec<Arc<Task>>,
    role_defaults: Vars,
    role_vars: Vars,
    used_roles: Vec<Arc<UsedRole>>,
    /// What all its tasks notify, even those that the tags leave out.
    notified: Vec<Template>,
}

impl Loader {
    fn new(rules: Arc<Rules>) -> Self {
        let (errors, deferred, tags, is_incomplete, entries, plays) = Default::default();
        Self { rules, errors, deferred, tags, is_incomplete, entries, plays }
    }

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
        let mut inherited = self.inherit(&mut fields, outer, keywords::OF_PLAY);
        let strategy = fields.take("strategy").filter(|it| it.as_literal_str().map(unqualified) != Some("linear"));
        self.errors.extend(strategy.map(|it| it.error("a `strategy` other than linear is not supported")));
        // kmend stops at the first failure, which is stricter than any share.
        fields.take("max_fail_percentage");
        self.refuse_rest(fields);
        if let Some(connection) = inherited.delegate_to.take()
            && hosts.as_ref().and_then(Template::as_literal_str) != Some(LOCALHOST)
        {
            let error = connection.error("`connection: local` on a play is supported only with `hosts: localhost`");
            self.errors.push(error.hint("put it on the tasks, or set `ansible_connection` in the inventory"));
        }

        let mut vars = vars.and_then(|vars| self.note(vars.to_vars())).unwrap_or_default();
        vars.overlay(outer.import_vars.clone());
        let mut early = vars_files.as_ref().map_or(Vec::new(), |files| files.one_or_many().to_vec());
        let late_vars_files = early.split_off(early.iter().take_while(|file| file.constant().is_some()).count());
        self.errors.extend(late_vars_files.iter().filter_map(|file| file.check().err()));
        for file in early {
            let names = file.one_or_many().iter().map(|name| name.to_name("a file name")).collect::<Result<Vec<_>>>();
            let read = names.and_then(|names| read_first(&names, &outer.playbook_folder));
            vars.overlay(self.note(read.map_err(|error| error.at(file.location()))).unwrap_or_default());
        }

        let mut draft = Draft { steps: vec![Step::GatherFacts], ..Draft::default() };
        for (roles, tasks, is_last) in [(None, pre_tasks, false), (roles, tasks, false), (None, post_tasks, true)] {
            roles.inspect(|roles| _ = self.roles(&mut draft, roles, &inherited, true));
            tasks.inspect(|tasks| self.tasks(&mut draft, tasks, &inherited));
            draft.steps.push(Step::FlushHandlers { is_last });
        }
        handlers.inspect(|handlers| self.tasks(&mut draft, handlers, &inherited.for_handlers()));
        draft.steps.push(Step::End);
        self.check_notifications(&draft);
        vars.overlay(draft.role_vars);

        let hosts = hosts.ok_or_else(|| Error::input("the play has no `hosts`").hint("add `hosts: all`"))?;
        let mut handlers = Handlers::default();
        handlers.extend(draft.handlers, &[]);
        self.plays.push(Play {
            name: label(name.as_ref().unwrap_or(&hosts)),
            location,
            hosts,
            serial,
            gather_facts,
            become_: inherited.become_,
            become_user: inherited.become_user,
            steps: draft.steps.into(),
            handlers,
            late_vars_files,
            context: Arc::new(PlayContext { folder: inherited.playbook_folder, defaults: draft.role_defaults, vars }),
        });
        Ok(())
    }

    /// As far as it can be told without a host. The rest is checked when a task notifies.
    fn check_notifications(&mut self, draft: &Draft) {
        let mut all = Handlers::default();
        all.extend(draft.handlers.iter().chain(&draft.included_handlers).cloned(), &[]);
        if self.is_incomplete || all.iter().any(|(_, handler)| handler.task.title.is_some()) {
            return;
        }
        for notified in &draft.notified {
            let error = notified.as_literal_str().and_then(|name| all.answering(name, |_| None).err());
            self.errors.extend(error.map(|error| error.at(notified.location())));
        }
    }
}

fn label(name: &Template) -> String {
    name.as_written().map(str::to_owned).or_else(|| name.constant().map(to_text)).unwrap_or_default()
}

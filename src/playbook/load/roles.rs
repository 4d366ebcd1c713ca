//! Roles: finding them, their dependencies, and running each only once.

use std::sync::Arc;

use super::include::Names;
use super::keywords::{Fields, Inherited, OF_ROLE, is_unsupported};
use super::{Draft, Loader};
use crate::model::{Error, Result};
use crate::playbook::files::Place;
use crate::playbook::merge::Overlay;
use crate::playbook::template::{Condition, Shape, Template, Var, Vars};
use crate::playbook::{Config, to_bool, to_text, unknown};

/// A role that has added tasks to the play.
pub struct UsedRole {
    identity: (Place, String),
    /// The conditions under which those tasks run.
    when: Vec<Condition>,
}

/// One use of a role.
#[derive(Default)]
struct Use {
    name: String,
    /// Its parameters and keywords. Two uses are the same if these are.
    options: String,
    /// The files to read in place of `main`, for tasks, handlers, defaults and vars.
    from: [Option<String>; 4],
    allow_duplicates: bool,
    /// Whether the rest of the play sees its variables.
    public: bool,
}

/// The variables of some roles and of all that they depend on.
#[derive(Default)]
pub struct Exported {
    defaults: Vars,
    vars: Vars,
}

impl Loader {
    /// A play's `roles`, or a role's `dependencies`.
    pub(super) fn roles(&mut self, draft: &mut Draft, list: &Template, outer: &Inherited, public: bool) -> Exported {
        let mut exported = Exported::default();
        self.each(list, "a list of roles", |loader, item| {
            let (role, mut inner) = loader.role_entry(item, outer)?;
            loader.descend(&mut inner)?;
            let Exported { defaults, vars } = loader.role(draft, &Use { public, ..role }, inner)?;
            exported.defaults.overlay(defaults);
            exported.vars.overlay(vars);
            Ok(())
        });
        exported
    }

    fn role_entry(&mut self, item: &Template, outer: &Inherited) -> Result<(Use, Inherited)> {
        if !matches!(item.shape(), Shape::Map(_)) {
            return Ok((Use { name: item.to_name("a role's name")?, ..Use::default() }, outer.clone()));
        }
        let mut fields = Fields::new(item, "a role")?;
        let name = fields.take_name("role")?.or(fields.take_name("name")?);
        // A dependency may name only where Galaxy got it from.
        let installed_as =
            |src: String| src.split(',').next()?.rsplit('/').next().map(|it| it.trim_end_matches(".git").into());
        let name = if name.is_some() { name } else { fields.take_name("src")?.and_then(installed_as) };
        let name = name.ok_or_else(|| Error::input("the entry names no role").hint("add `role: NAME`"))?;
        let mut options: Vec<_> =
            fields.rest.iter().map(|(key, entry)| format!("{key}={}", spelling(&entry.value))).collect();
        options.sort();
        let mut inner = self.inherit(&mut fields, outer, OF_ROLE);
        let mut params = Vars::new();
        while let Some((name, entry)) = fields.take_where(|key| !is_unsupported(key)) {
            params.insert(name, Var::Lazy(entry.value));
        }
        self.refuse_rest(fields);
        inner.context.params.push(Arc::new(params));
        Ok((Use { name, options: options.concat(), ..Use::default() }, inner))
    }

    pub(super) fn import_role(
        &mut self,
        draft: &mut Draft,
        names: &Names,
        inherited: Inherited,
        is_include: bool,
    ) -> Result<()> {
        let from = ["tasks_from", "handlers_from", "defaults_from", "vars_from"].map(|key| names.get(key).cloned());
        let flag = |key: &str, default: bool| {
            let flag = names.get(key).map_or(Some(default), |text| to_bool(&text.as_str().into()));
            flag.ok_or_else(|| Error::input(format!("`{key}` must be true or false")))
        };
        let role = Use {
            name: names.get("name").cloned().unwrap_or_default(),
            options: from.iter().flatten().map(String::as_str).collect(),
            from,
            allow_duplicates: flag("allow_duplicates", true)?,
            public: flag("public", !is_include)?,
        };
        self.role(draft, &role, inherited).map(drop)
    }

    fn role(&mut self, draft: &mut Draft, role: &Use, mut inner: Inherited) -> Result<Exported> {
        let folder = find(&role.name, &inner)?;
        let [tasks_from, handlers_from, defaults_from, vars_from] = &role.from;
        let read_vars = |kind: &str, from: &Option<String>| match part(&folder, kind, from)? {
            Some(file) if from.is_some() => file.read_yaml()?.to_vars(),
            _ => folder.join(kind).read_vars("main"),
        };
        let (defaults, vars) = (read_vars("defaults", defaults_from)?, read_vars("vars", vars_from)?);
        let (dependencies, allows_duplicates) = self.role_meta(&folder)?;

        let short_name = role.name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        inner.context.role = Some((short_name.to_owned(), folder.clone()));
        inner.role_folders.push(folder.clone());
        // A dependency sees the variables of the role that needs it, under its own; and the other way round.
        let mut exported = Exported::default();
        if let Some(dependencies) = dependencies {
            let mut around = inner.clone();
            around.context.defaults.push(Arc::new(defaults.clone()));
            around.context.role_vars.push(Arc::new(vars.clone()));
            exported = self.roles(draft, &dependencies, &around, role.public);
        }
        exported.defaults.overlay(defaults);
        exported.vars.overlay(vars);
        inner.context.defaults.push(Arc::new(exported.defaults.clone()));
        inner.context.role_vars.push(Arc::new(exported.vars.clone()));
        if role.public {
            draft.role_defaults.overlay(exported.defaults.clone());
            draft.role_vars.overlay(exported.vars.clone());
        }

        let identity = (folder.clone(), role.options.clone());
        let mut runs = inner.clone();
        if !role.allow_duplicates && !allows_duplicates {
            // It runs again only on the hosts where each earlier use was skipped.
            for earlier in draft.used_roles.iter().filter(|used| used.identity == identity) {
                let Some(was_skipped) = Condition::not_all(&earlier.when) else { return Ok(exported) };
                runs.when.push(was_skipped);
            }
        }
        let steps_before = draft.steps.len();
        for (kind, from, mut inherited) in
            [("handlers", handlers_from, inner.for_handlers()), ("tasks", tasks_from, runs)]
        {
            if let Some(file) = part(&folder, kind, from)? {
                inherited.task_folders = vec![folder.join("tasks"), file.parent()];
                self.tasks(draft, &file.read_yaml()?, &inherited);
            }
        }
        if draft.steps.len() > steps_before {
            draft.used_roles.push(Arc::new(UsedRole { identity, when: inner.when }));
        }
        Ok(exported)
    }

    /// A role's dependencies, and whether it may run twice.
    fn role_meta(&mut self, folder: &Place) -> Result<(Option<Template>, bool)> {
        let Some(file) = part(folder, "meta", &None)? else { return Ok((None, false)) };
        let mut fields = Fields::new(&file.read_yaml()?, "a role's meta file")?;
        // These describe the role to people and to Galaxy.
        fields.take("collections");
        fields.take("galaxy_info");
        fields.take("argument_specs");
        let meta = (fields.take("dependencies"), fields.take_bool("allow_duplicates")?.unwrap_or(false));
        self.refuse_rest(fields);
        Ok(meta)
    }
}

/// The `main` file of one of a role's folders, which may be absent, or the file called `from`, which may not.
fn part(role: &Place, kind: &str, from: &Option<String>) -> Result<Option<Place>> {
    let folder = role.join(kind);
    match (folder.find_yaml(from.as_deref().unwrap_or("main")), from) {
        (None, Some(from)) => Err(Error::input(format!("there is no file `{from}` in {}", folder.name()))),
        (file, _) => Ok(file),
    }
}

fn find(name: &str, inherited: &Inherited) -> Result<Place> {
    let beside_parent = inherited.role_folders.last().map(Place::parent);
    let folder = &inherited.playbook_folder;
    // The built-in playbooks get the built-in roles, whatever else is installed.
    let configured = Config::current().roles_path.iter().filter(|_| matches!(folder, Place::Disk(_))).cloned();
    let homes: Vec<Place> = [folder.join("roles")]
        .into_iter()
        .chain(configured.map(Place::Disk))
        .chain(beside_parent)
        .chain([folder.clone(), Place::BuiltIn("roles".into())])
        .collect();
    let is_role =
        |role: &Place| ["tasks", "meta", "defaults", "vars", "handlers"].iter().any(|part| role.join(part).is_folder());
    homes.iter().map(|home| home.join(name)).find(is_role).ok_or_else(|| {
        let roles_in = |home: &Place| {
            home.list().unwrap_or_default().into_iter().filter(|name| is_role(&home.join(name))).collect::<Vec<_>>()
        };
        let known: Vec<String> = homes.iter().flat_map(roles_in).collect();
        let error = unknown("role", name, known.iter().map(String::as_str));
        let hint = error.hint.clone().unwrap_or_else(|| format!("put it in {}", folder.join("roles").name()));
        error.hint(hint)
    })
}

/// Equal for values that were written alike.
pub fn spelling(value: &Template) -> String {
    match value.shape() {
        Shape::Locked(error) => error.to_string(),
        Shape::Source(source) => format!("{source:?}"),
        Shape::Scalar => format!("{:?}", value.constant()),
        Shape::List(items) => format!("[{}]", items.iter().map(spelling).collect::<String>()),
        Shape::Map(entries) => {
            let entries = entries.iter().map(|(key, entry)| format!("{}:{},", to_text(key), spelling(&entry.value)));
            format!("{{{}}}", entries.collect::<String>())
        }
    }
}

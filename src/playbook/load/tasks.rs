//! Tasks, and the blocks, imports and includes that are flattened into them.

use std::sync::Arc;

use super::keywords::{Fields, Inherited, OF_TASK};
use super::{Draft, DraftStep, Loader, arguments, label};
use crate::model::{Error, Result};
use crate::playbook::files::first_file;
use crate::playbook::play::{Loop, LoopKind, Task, TaskContext};
use crate::playbook::template::{Condition, Template};
use crate::playbook::unqualified;

/// What stands in the place of a module but is resolved while loading.
pub const STRUCTURAL: [&str; 6] = ["block", "meta", "import_tasks", "include_tasks", "import_role", "include_role"];

const LOOPS: [(&str, LoopKind); 24] = [
    ("loop", LoopKind::Loop),
    ("with_list", LoopKind::List),
    ("with_items", LoopKind::Items),
    ("with_dict", LoopKind::Dict),
    ("with_fileglob", LoopKind::Lookup("fileglob")),
    ("with_first_found", LoopKind::Lookup("first_found")),
    ("with_inventory_hostnames", LoopKind::Lookup("inventory_hostnames")),
    ("with_nested", LoopKind::Lookup("nested")),
    ("with_sequence", LoopKind::Lookup("sequence")),
    ("with_subelements", LoopKind::Lookup("subelements")),
    ("with_together", LoopKind::Lookup("together")),
    ("with_csvfile", LoopKind::Lookup("csvfile")),
    ("with_env", LoopKind::Lookup("env")),
    ("with_file", LoopKind::Lookup("file")),
    ("with_flattened", LoopKind::Lookup("flattened")),
    ("with_indexed_items", LoopKind::Lookup("indexed_items")),
    ("with_ini", LoopKind::Lookup("ini")),
    ("with_lines", LoopKind::Lookup("lines")),
    ("with_pipe", LoopKind::Lookup("pipe")),
    ("with_random_choice", LoopKind::Lookup("random_choice")),
    ("with_template", LoopKind::Lookup("template")),
    ("with_unvault", LoopKind::Lookup("unvault")),
    ("with_varnames", LoopKind::Lookup("varnames")),
    ("with_vars", LoopKind::Lookup("vars")),
];

impl Loader<'_> {
    pub(super) fn tasks(&mut self, draft: &mut Draft, list: &Template, outer: &Inherited) {
        self.each(list, "a list of tasks", |loader, item| {
            let mut fields = Fields::new(item, "a task")?;
            let loaded = match fields.take_where(|key| STRUCTURAL.contains(&unqualified(key))) {
                Some((key, entry)) => loader.structural(draft, unqualified(&key), &entry.value, &mut fields, outer),
                None => loader.task(draft, &mut fields, outer),
            };
            loader.refuse_rest(fields);
            loaded
        });
    }

    fn is_selected(&mut self, inherited: &Inherited) -> bool {
        self.tags.extend(inherited.tags.iter().cloned());
        !inherited.left_out && self.filter.selects(&inherited.tags)
    }

    fn structural(
        &mut self,
        draft: &mut Draft,
        kind: &str,
        value: &Template,
        fields: &mut Fields,
        outer: &Inherited,
    ) -> Result<()> {
        fields.take("name");
        let is_include = kind.starts_with("include_");
        let keywords = if is_include { &["when", "tags", "vars", "no_log"] } else { OF_TASK };
        let mut inner = self.inherit(fields, outer, keywords);
        if self.looping(fields)?.is_some() {
            return Err(Error::input(format!("a loop over `{kind}` is not supported yet")));
        }
        if outer.in_handlers && kind != "block" && kind != "import_tasks" {
            return Err(Error::input(format!("`{kind}` as a handler is not supported yet")));
        }
        self.descend(&mut inner)?;
        if is_include {
            // An include's tags select the include alone, and its variables are parameters.
            inner.left_out = !self.is_selected(&inner);
            inner.tags.clone_from(&outer.tags);
            inner.no_log.clone_from(&outer.no_log);
            inner.context.params.extend(inner.context.vars.split_off(outer.context.vars.len()));
        }
        let first_step = draft.steps.len();
        match kind {
            "block" => self.tasks(draft, value, &inner),
            "meta" => self.meta(draft, value, &inner)?,
            "import_tasks" | "include_tasks" => self.import_tasks(draft, value, inner.clone())?,
            _ => self.import_role(draft, value, &inner, is_include)?,
        }
        match is_include && inner.when.len() > outer.when.len() {
            true => check_condition_holds_still(kind, draft.steps.get(first_step..).unwrap_or_default()),
            false => Ok(()),
        }
    }

    fn meta(&mut self, draft: &mut Draft, action: &Template, inherited: &Inherited) -> Result<()> {
        match action.to_name("an action for `meta`")?.as_str() {
            "noop" => {}
            "flush_handlers" if !inherited.when.is_empty() => {
                return Err(Error::input("`meta: flush_handlers` under a `when` is not supported yet"));
            }
            "flush_handlers" => draft.steps.extend(self.is_selected(inherited).then_some(DraftStep::FlushHandlers)),
            other => return Err(Error::input(format!("`meta: {other}` is not supported yet"))),
        }
        Ok(())
    }

    fn import_tasks(&mut self, draft: &mut Draft, value: &Template, mut inner: Inherited) -> Result<()> {
        let mut options = Fields::of(arguments::written(value, Some("file"), |key| key == "file")?, value, "an import");
        let name = options.take_name("file");
        self.refuse_rest(options);
        let name = name?.ok_or_else(|| Error::input("the import names no file"))?;
        let folders = inner.task_folders.iter().rev().chain([&inner.playbook_folder]);
        let file = first_file(&name, folders.map(|folder| folder.join(&name)).collect())?;
        inner.task_folders.push(file.parent());
        self.tasks(draft, &file.read_yaml()?, &inner);
        Ok(())
    }

    fn task(&mut self, draft: &mut Draft, fields: &mut Fields, outer: &Inherited) -> Result<()> {
        let inherited = self.inherit(fields, outer, OF_TASK);
        let [name, under_args] = ["name", "args"].map(|key| fields.take(key));
        let [retries, delay] = ["retries", "delay"].map(|key| self.template(fields, key));
        let [changed_when, failed_when, until] =
            ["changed_when", "failed_when", "until"].map(|key| self.conditions(fields, key));
        let register = self.note(fields.take_name("register")).flatten();
        let looping = self.looping(fields);
        let looping = self.note(looping).flatten();
        let listen = outer.in_handlers.then(|| fields.take("listen")).flatten();
        let listen = listen.iter().flat_map(Template::one_or_many).map(|topic| topic.to_name("a topic"));
        let listen = self.note(listen.collect()).unwrap_or_default();
        let (module, entry) = self.module(fields)?;
        let args = self.arguments(module, &entry.value, under_args, &entry.location)?;

        let looping = looping.map(|it| if module.name == "template" { Loop { folder: "templates", ..it } } else { it });
        draft.notified.extend(inherited.notify.iter().cloned());
        let is_selected = !outer.in_handlers && self.is_selected(&inherited);
        let search_path = inherited.search_path();
        let task = Task {
            name: name.as_ref().map_or_else(|| module.name.to_owned(), label),
            location: fields.location.clone(),
            module,
            args,
            when: inherited.when,
            looping,
            register,
            notify: inherited.notify,
            changed_when,
            failed_when,
            until,
            retries,
            delay,
            ignore_errors: inherited.ignore_errors,
            check_mode: inherited.check_mode,
            diff: inherited.diff,
            no_log: inherited.no_log,
            become_: inherited.become_,
            become_user: inherited.become_user,
            environment: inherited.environment,
            listen,
            context: Arc::new(TaskContext { search_path, ..inherited.context }),
        };
        if outer.in_handlers {
            draft.handlers.push(task);
        } else if is_selected {
            draft.steps.push(DraftStep::Task(Box::new(task)));
        }
        Ok(())
    }

    fn conditions(&mut self, fields: &mut Fields, key: &'static str) -> Vec<Condition> {
        fields.take(key).and_then(|value| self.note(value.as_conditions())).unwrap_or_default()
    }

    fn looping(&mut self, fields: &mut Fields) -> Result<Option<Loop>> {
        let mut loops: Vec<_> =
            LOOPS.iter().filter_map(|(key, kind)| Some((*kind, self.template(fields, key)?))).collect();
        let control = fields.take("loop_control").unwrap_or_else(|| Template::scalar((), &fields.location));
        let mut control = Fields::new(&control, "`loop_control`")?;
        let (var, index_var) = (control.take_name("loop_var"), control.take_name("index_var"));
        let label = self.template(&mut control, "label");
        self.refuse_rest(control);
        let Some((kind, over)) = loops.pop() else { return Ok(None) };
        if !loops.is_empty() {
            return Err(over.error("the task has more than one loop"));
        }
        Ok(Some(Loop {
            var: var?.unwrap_or_else(|| "item".to_owned()),
            index_var: index_var?,
            label,
            kind,
            over,
            folder: "files",
        }))
    }
}

/// Ansible tests an include's condition once. Testing it for each task is the same only if none can change it.
fn check_condition_holds_still(kind: &str, steps: &[DraftStep]) -> Result<()> {
    let sets_variables =
        |step: &DraftStep| matches!(step, DraftStep::Task(task) if task.register.is_some() || task.module.any_params);
    match steps.iter().rev().skip(1).any(sets_variables) {
        true => Err(Error::input(format!("`{kind}` with `when`, of tasks that set variables, is not supported yet"))
            .hint(format!("use `{}`, which tests the condition for each task", kind.replace("include", "import")))),
        false => Ok(()),
    }
}

//! Tasks, and the blocks around them.

use std::sync::Arc;

use super::include::{IMPORT_ROLE, IMPORT_TASKS, INCLUDE_ROLE, INCLUDE_TASKS};
use super::keywords::{Fields, Inherited, OF_TASK};
use super::roles::spelling;
use super::{Draft, Loader, arguments, label};
use crate::model::{Error, Result};
use crate::playbook::play::{Block, Directive, Loop, Meta, ModuleSpec, Param, Step, Steps, Task, TaskContext};
use crate::playbook::template::{Condition, Entry, Template, Var};
use crate::playbook::unqualified;

/// What stands in the place of a module, and steers the play.
pub const STRUCTURAL: [&str; 6] = ["block", "meta", "import_tasks", "include_tasks", "import_role", "include_role"];

static META: ModuleSpec = ModuleSpec {
    name: "meta",
    aliases: &[],
    params: &[Param { name: "action", aliases: &[], required: true, about: "such as `flush_handlers`" }],
    free_form: Some("action"),
    any_params: false,
};

impl Loader {
    pub(super) fn tasks(&mut self, draft: &mut Draft, list: &Template, outer: &Inherited) {
        self.each(list, "a list of tasks", |loader, item| {
            let mut fields = Fields::new(item, "a task")?;
            arguments::spell_out_action(&mut fields)?;
            let structural = fields.take_where(|key| STRUCTURAL.contains(&unqualified(key)));
            let loaded = match structural.as_ref().map(|(key, entry)| (unqualified(key), entry)) {
                Some(("block", entry)) => loader.block(draft, &entry.value, &mut fields, outer),
                Some(("meta", entry)) => loader.meta(draft, entry, &mut fields, outer),
                Some(("import_tasks", entry)) => loader.import(draft, &IMPORT_TASKS, entry, &mut fields, outer),
                Some(("import_role", entry)) => loader.import(draft, &IMPORT_ROLE, entry, &mut fields, outer),
                Some(("include_tasks", entry)) => loader.include(draft, &INCLUDE_TASKS, entry, &mut fields, outer),
                Some((_, entry)) => loader.include(draft, &INCLUDE_ROLE, entry, &mut fields, outer),
                None => {
                    let inherited = loader.inherit(&mut fields, outer, OF_TASK);
                    loader.task(None, &mut fields, &inherited).map(|task| loader.add(draft, task, &inherited))
                }
            };
            loader.refuse_rest(fields);
            loaded
        });
    }

    pub(super) fn is_selected(&mut self, inherited: &Inherited) -> bool {
        self.tags.extend(inherited.tags.iter().cloned());
        !inherited.left_out && self.rules.filter.selects(&inherited.tags)
    }

    pub(super) fn add(&mut self, draft: &mut Draft, task: Task, inherited: &Inherited) {
        draft.notified.extend(task.notify.iter().cloned());
        if inherited.in_handlers {
            draft.handlers.push(task.into());
        } else if self.is_selected(inherited) {
            draft.steps.push(Step::Task(task.into()));
        }
    }

    fn block(&mut self, draft: &mut Draft, tasks: &Template, fields: &mut Fields, outer: &Inherited) -> Result<()> {
        fields.take("name");
        let mut inner = self.inherit(fields, outer, OF_TASK);
        let [rescue, always] = ["rescue", "always"].map(|key| fields.take(key));
        self.descend(&mut inner)?;
        if outer.in_handlers && (rescue.is_some() || always.is_some()) {
            let error = Error::input("a handler cannot have `rescue` or `always`");
            return Err(error.hint("put the block in a file, and make the handler an `include_tasks`"));
        }
        let [tasks, rescue, always] = [Some(tasks.clone()), rescue, always].map(|list| {
            let first = draft.steps.len();
            list.inspect(|list| self.tasks(draft, list, &inner));
            Steps::from(draft.steps.split_off(first))
        });
        match rescue.is_empty() && always.is_empty() {
            true => draft.steps.extend_from_slice(&tasks),
            false => draft.steps.push(Step::Block(Arc::new(Block { tasks, rescue, always }))),
        }
        Ok(())
    }

    fn meta(&mut self, draft: &mut Draft, entry: &Entry, fields: &mut Fields, outer: &Inherited) -> Result<()> {
        let inherited = self.inherit(fields, outer, OF_TASK);
        let task = self.task(Some((&META, entry)), fields, &inherited)?;
        let Some(action) = task.args.get("action") else { return Ok(()) };
        let meta = match action.to_name("an action for `meta`")?.as_str() {
            // No host goes on after an error, so there is none to clear.
            "noop" | "clear_host_errors" => Meta::Noop,
            "flush_handlers" if outer.in_handlers => return Err(action.error("a handler cannot flush the handlers")),
            "flush_handlers" => Meta::FlushHandlers,
            "clear_facts" => Meta::ClearFacts,
            "end_host" => Meta::EndHost,
            "end_batch" => Meta::EndBatch,
            "end_play" => Meta::EndPlay,
            other => return Err(action.error(format!("`meta: {other}` is not supported"))),
        };
        let run_once = matches!(meta, Meta::EndBatch | Meta::EndPlay);
        self.add(draft, Task { directive: Some(Directive::Meta(meta)), run_once, ..task }, &inherited);
        Ok(())
    }

    /// Takes the keywords that are not inherited, and the module unless it is `given`.
    pub(super) fn task(
        &mut self,
        given: Option<(&'static ModuleSpec, &Entry)>,
        fields: &mut Fields,
        inherited: &Inherited,
    ) -> Result<Task> {
        let [name, under_args] = ["name", "args"].map(|key| fields.take(key));
        let [retries, delay] = ["retries", "delay"].map(|key| self.template(fields, key));
        let [changed_when, failed_when, until] =
            ["changed_when", "failed_when", "until"].map(|key| self.conditions(fields, key));
        let register = self.note(fields.take_name("register")).flatten();
        let looping = self.looping(fields);
        let looping = self.note(looping).flatten();
        let listen = inherited.in_handlers.then(|| fields.take("listen")).flatten();
        let listen = listen.iter().flat_map(Template::one_or_many).map(|topic| topic.to_name("a topic"));
        let listen = self.note(listen.collect()).unwrap_or_default();
        let (module, entry) =
            given.map_or_else(|| self.module(fields), |(module, entry)| Ok((module, entry.clone())))?;
        let args = self.arguments(module, &entry.value, under_args, &entry.location)?;

        let folder = match module.name {
            "template" => "templates",
            "include_vars" => "vars",
            _ => "files",
        };
        let title = name.clone().filter(|name| inherited.in_handlers && name.constant().is_none()).map(|name| {
            let params = inherited.context.params.iter().flat_map(|params| params.iter());
            let spelt = params.filter_map(|(name, var)| match var {
                Var::Lazy(value) => Some(format!("{name}={}", spelling(value))),
                _ => None,
            });
            (name, spelt.collect())
        });
        let (search_path, inherited) = (inherited.search_path(), inherited.clone());
        Ok(Task {
            name: name.as_ref().map_or_else(|| module.name.to_owned(), label),
            location: fields.location.clone(),
            module,
            directive: None,
            args,
            when: inherited.when,
            looping: looping.map(|it| Loop { folder, ..it }),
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
            delegate_to: inherited.delegate_to,
            delegate_facts: inherited.delegate_facts,
            run_once: inherited.run_once,
            throttle: inherited.throttle,
            title,
            listen,
            context: Arc::new(TaskContext { search_path, ..inherited.context }),
        })
    }

    pub(super) fn conditions(&mut self, fields: &mut Fields, key: &'static str) -> Vec<Condition> {
        fields.take(key).and_then(|value| self.note(value.as_conditions())).unwrap_or_default()
    }
}

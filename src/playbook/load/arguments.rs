//! A task's module and its arguments.

use indexmap::IndexMap;

use super::Loader;
use super::keywords::Fields;
use crate::model::{Error, Location, Result};
use crate::playbook::play::ModuleSpec;
use crate::playbook::template::{Entry, Shape, Template, has_template_syntax};
use crate::playbook::{LOCALHOST, key_value, unknown, unqualified};

/// The keys that Ansible takes out of a command line. Any other `key=value` is part of the command.
const FREE_FORM_KEYS: [&str; 8] =
    ["creates", "removes", "chdir", "executable", "warn", "stdin", "stdin_add_newline", "strip_empty_ends"];

/// The arguments as a map, whichever way they were written. Words that are no `key=value` go to `free_form`.
pub fn written(value: &Template, free_form: Option<&str>, is_key: fn(&str) -> bool) -> Result<Vec<(String, Entry)>> {
    let location = value.location();
    let text = match (value.as_written(), value.constant()) {
        (Some(text), _) => text.to_owned(),
        (None, Some(scalar)) if free_form.is_some() && matches!(value.shape(), Shape::Scalar) && !scalar.is_none() => {
            return Err(value.expected("text").hint("put it in quotes"));
        }
        _ => return Ok(value.entries("a map of arguments")?.into_iter().collect()),
    };
    let key_value::KeyValues { mut pairs, rest } = key_value::parse(&text, location, is_key)?;
    match free_form {
        _ if rest.is_empty() => {}
        Some(name) => pairs.push((name.to_owned(), Template::text(&rest, location))),
        None => return Err(value.error("expected a map of arguments, or key=value words")),
    }
    // Text marked `!unsafe` stays as it is in its parts too.
    let keep = |part: Template| match part.as_written().filter(|_| value.constant().is_some()) {
        Some(text) => Template::scalar(text, location),
        None => part,
    };
    Ok(pairs.into_iter().map(|(key, part)| (key, Entry { location: location.clone(), value: keep(part) })).collect())
}

/// Rewrites `action: MODULE ARGUMENTS` and `local_action` as an entry under the module's name.
pub fn spell_out_action(fields: &mut Fields) -> Result<()> {
    let Some((key, Entry { location, value })) = fields.take_where(|key| key == "action" || key == "local_action")
    else {
        return Ok(());
    };
    let (module, value) = match value.as_written().map(str::trim) {
        Some(text) => {
            let (module, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
            let is_unsafe = value.constant().is_some();
            (
                module.to_owned(),
                if is_unsafe { Template::scalar(rest, &location) } else { Template::text(rest, &location) },
            )
        }
        None => {
            let mut arguments = Fields::new(&value, "a module and its arguments")?;
            let module =
                arguments.take_name("module")?.ok_or_else(|| value.error(format!("`{key}` needs `module`")))?;
            (
                module,
                Template::map(arguments.rest.into_iter().map(|(key, entry)| (key.into(), entry)).collect(), &location),
            )
        }
    };
    if key == "local_action" {
        let value = Template::scalar(LOCALHOST, &location);
        fields.rest.insert("delegate_to".to_owned(), Entry { location: location.clone(), value });
    }
    match fields.rest.insert(module, Entry { location, value }) {
        Some(other) => Err(other.value.error("the task names its module twice")),
        None => Ok(()),
    }
}

impl Loader {
    /// Takes the one entry that names a module, after all keywords were taken.
    pub(super) fn module(&self, fields: &mut Fields) -> Result<(&'static ModuleSpec, Entry)> {
        let names = |module: &ModuleSpec| module.aliases.iter().copied().chain([module.name]);
        let find = |key: &str| self.rules.modules.iter().copied().find(|module| module.answers_to(key));
        if let Some((key, entry)) = fields.take_where(|key| find(key).is_some())
            && let Some(module) = find(&key)
        {
            return match fields.take_where(|key| find(key).is_some()) {
                Some((second, entry)) => Err(Error::input(format!("the task has two modules, `{key}` and `{second}`"))
                    .at(&entry.location)
                    .hint("start each task with `- `")),
                None => Ok((module, entry)),
            };
        }
        let (key, entry) = fields
            .take_where(|key| !super::keywords::is_unsupported(key))
            .ok_or_else(|| Error::input("the task names no module"))?;
        let known = self.rules.modules.iter().flat_map(|module| names(module)).chain(super::tasks::STRUCTURAL);
        let error = unknown("module", unqualified(&key), known);
        Err(Error { cause: format!("unknown module `{key}`"), ..error }.at(&entry.location))
    }

    pub(super) fn arguments(
        &mut self,
        module: &ModuleSpec,
        value: &Template,
        under_args: Option<Template>,
        location: &Location,
    ) -> Result<IndexMap<String, Template>> {
        let is_key: fn(&str) -> bool = match module.free_form {
            Some("cmd") => |key| FREE_FORM_KEYS.contains(&key),
            _ => |_| true,
        };
        let under_args = under_args.map(|args| args.entries("a map of arguments")).transpose()?.unwrap_or_default();
        let errors_before = self.errors.len();
        let mut args = self.by_main_name(module, under_args);
        args.extend(self.by_main_name(module, written(value, module.free_form, is_key)?));
        // A misspelt parameter explains a missing one.
        if self.errors.len() == errors_before {
            let missing = module.params.iter().filter(|param| param.required && !args.contains_key(param.name));
            self.errors.extend(missing.map(|param| {
                let error = Error::input(format!("`{}` needs the parameter `{}`", module.name, param.name));
                error.at(location).hint(format!("{}: {}", param.name, param.about))
            }));
        }
        Ok(args)
    }

    fn by_main_name(
        &mut self,
        module: &ModuleSpec,
        written: impl IntoIterator<Item = (String, Entry)>,
    ) -> IndexMap<String, Template> {
        let mut args = IndexMap::new();
        for (key, Entry { location, value }) in written {
            self.errors.extend(value.check().err());
            let Some(name) = self.note(main_name(module, &key).map_err(|error| error.at(&location))) else { continue };
            if args.insert(name.clone(), value).is_some() {
                self.errors.push(Error::input(format!("the parameter `{name}` is given twice")).at(&location));
            }
        }
        args
    }
}

fn main_name(module: &ModuleSpec, key: &str) -> Result<String> {
    match module.params.iter().find(|param| param.name == key || param.aliases.contains(&key)) {
        Some(param) => Ok(param.name.to_owned()),
        None if has_template_syntax(key) => Err(Error::input("a template as a parameter's name is not supported yet")),
        None if module.any_params => Ok(key.to_owned()),
        None => {
            let known = module.params.iter().flat_map(|param| param.aliases.iter().copied().chain([param.name]));
            let error = unknown("parameter", key, known);
            let all = || format!("it takes {}", module.params.iter().map(|p| p.name).collect::<Vec<_>>().join(", "));
            let hint = Some(error.hint.unwrap_or_else(all));
            Err(Error { cause: format!("{} for `{}`", error.cause, module.name), hint, ..error })
        }
    }
}

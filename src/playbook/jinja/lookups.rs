//! `lookup` and `query`, which read from the machine that kmend runs on. What they return is never rendered.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::arguments::{bind, flag, map, split};
use super::context::Context;
use super::missing::{Missing, is_undefined, required, text};
use super::{Result, invalid, raise, sequences};
use crate::playbook::files::Place;
use crate::playbook::python::{is_map, pairs, spread, to_bool};
use crate::playbook::{Config, Var, unknown, unqualified};

const PLUGINS: &str =
    "config env file fileglob first_found inventory_hostnames nested sequence subelements template together vars";

pub fn register(environment: &mut Environment) {
    for (name, as_list) in [("lookup", false), ("query", true), ("q", true)] {
        environment.add_function(name, move |state: &mut State, plugin: Value, rest: Rest<ValueOrKwargs>| {
            lookup(&*Context::of(state)?, unqualified(&text(&plugin)?), &rest.into_values(), as_list)
        });
    }
}

fn lookup(context: &Context, plugin: &str, arguments: &[Value], as_list: bool) -> Result {
    let (terms, named) = split(arguments);
    let [wantlist, default, rstrip, template_vars] = bind(named, ["wantlist", "default", "rstrip", "template_vars"])?;
    let one = |term: &Value| {
        let term = text(term)?;
        match plugin {
            "env" => Ok(std::env::var(&term).ok().map(Value::from).or(default.clone()).unwrap_or_else(|| "".into())),
            "vars" => {
                Ok(context.variable(&term).or(default.clone()).unwrap_or_else(|| Missing::variable(context, &term)))
            }
            "file" => {
                let file = context.scope.layers.read_file("files", &term).map_err(raise)?;
                let contents = file.text().map_err(raise)?;
                Ok(if rstrip.is_none() || flag(&rstrip) { contents.trim_end() } else { contents }.into())
            }
            "template" => {
                let mut inner = context.deeper()?;
                for (name, value) in template_vars.iter().flat_map(pairs) {
                    inner.scope = inner.scope.with(&text(&name)?, Var::Final(value));
                }
                let file = context.scope.layers.read_file("templates", &term).map_err(raise)?;
                inner.scope = inner.scope.for_template(&term, &file);
                inner.print_file(&file).map(Value::from)
            }
            _ if term == "DEFAULT_HASH_BEHAVIOUR" => {
                Ok(if Config::current().merges_maps { "merge" } else { "replace" }.into())
            }
            _ => Err(invalid("the `config` lookup knows only DEFAULT_HASH_BEHAVIOUR")),
        }
    };
    let found = match plugin {
        "env" | "vars" | "file" | "template" | "config" => terms.iter().map(one).collect::<Result<Vec<Value>>>()?,
        _ => items(context, plugin, terms, None)?,
    };
    let strings: Option<Vec<&str>> = found.iter().map(Value::as_str).collect();
    match (found.as_slice(), strings) {
        _ if as_list || flag(&wantlist) => Ok(found.iter().collect()),
        _ if terms.is_empty() => Err(invalid("`lookup` needs something to look up")),
        ([only], _) => Ok(only.clone()),
        ([_, ..], Some(strings)) => Ok(strings.join(",").into()),
        _ => Ok(found.iter().collect()),
    }
}

/// The lookups that are also `with_*` loops. A loop names the `folder` in which its module keeps files.
pub fn items(context: &Context, plugin: &str, terms: &[Value], folder: Option<&str>) -> Result<Vec<Value>> {
    if plugin == "first_found" {
        return first_found(context, terms, folder);
    }
    let terms = terms.iter().map(required).collect::<Result<Vec<_>>>()?;
    let each = |find: &dyn Fn(&str) -> Result<Vec<Value>>| {
        Ok(terms.iter().map(|term| find(&text(term)?)).collect::<Result<Vec<_>>>()?.concat())
    };
    let flat = |rows: Vec<Vec<Value>>| rows.into_iter().map(|row| row.into_iter().flat_map(spread).collect()).collect();
    match (plugin, terms.as_slice()) {
        ("nested" | "together", []) => Err(invalid(format!("`{plugin}` needs at least one list"))),
        ("nested", _) => sequences::product(&terms).map(flat),
        ("together", _) => sequences::zip_longest(&terms, &().into()).map(flat),
        ("subelements", [owners, path, flags @ ..]) if flags.len() < 2 => {
            let skips = flags.first().map(|flags| map(flags)?.get_attr("skip_missing")).transpose()?;
            sequences::subelements(owners, path, skips.as_ref().and_then(to_bool).unwrap_or(false), true)
        }
        ("subelements", _) => Err(invalid("`subelements` needs a list and a key, and may have a map of flags")),
        ("sequence", _) => each(&sequences::numbered),
        ("fileglob", _) => each(&|pattern| fileglob(context, pattern)),
        ("inventory_hostnames", _) => {
            let pattern = terms.iter().map(text).collect::<Result<Vec<_>>>()?.join(",");
            Ok(context.scope.layers.select(&pattern).map_err(raise)?.into_iter().map(Value::from).collect())
        }
        _ => Err(raise(unknown("lookup", plugin, PLUGINS.split(' ')))),
    }
}

/// Sorted, where Ansible's order is the file system's.
fn fileglob(context: &Context, pattern: &str) -> Result<Vec<Value>> {
    let (folder, name) = pattern.split_at(pattern.rfind('/').map_or(0, |slash| slash + 1));
    let name = glob::Pattern::new(name).map_err(|error| invalid(format!("invalid pattern: {}", error.msg)))?;
    let homes = context.scope.layers.candidates("files", folder).into_iter().filter(Place::is_folder);
    for home in homes.take(if folder.is_empty() { usize::MAX } else { 1 }) {
        let found = home.list().map_err(raise)?.into_iter().filter(|it| name.matches(it)).map(|it| home.join(&it));
        let found: Vec<Value> = found.filter(Place::is_file).map(|file| file.absolute_name().into()).collect();
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(Vec::new())
}

fn first_found(context: &Context, terms: &[Value], folder: Option<&str>) -> Result<Vec<Value>> {
    // A loop passes over the names that refer to something undefined.
    let counts = |term: &Value| folder.is_none() || !is_undefined(term);
    let words = |value: Value, separators: &[char]| {
        let texts = spread(value).into_iter().filter(counts).map(|it| text(&it)).collect::<Result<Vec<_>>>()?;
        Ok::<Vec<String>, minijinja::Error>(texts.iter().flat_map(|it| it.split(separators)).map(Into::into).collect())
    };
    let (mut names, mut skips) = (Vec::new(), false);
    for term in terms.iter().cloned().flat_map(spread).filter(counts) {
        let (mut files, mut paths) = (Vec::new(), Vec::new());
        for (key, value) in if is_map(&term) { pairs(&term).collect() } else { vec![("files".into(), term)] } {
            match text(&key)?.as_str() {
                "files" => files = words(value, &[',', ';'])?,
                "paths" => paths = words(value, &[',', ';', ':'])?,
                "skip" => skips = to_bool(&value).ok_or_else(|| invalid("`skip` must be true or false"))?,
                other => return Err(raise(unknown("key", other, ["files", "paths", "skip"]))),
            }
        }
        paths.extend(paths.is_empty().then(String::new));
        names.extend(paths.iter().flat_map(|path| {
            files.iter().map(move |file| std::path::Path::new(path).join(file).display().to_string())
        }));
    }
    let mut places = names.iter().flat_map(|name| context.scope.layers.candidates(folder.unwrap_or_default(), name));
    match places.find(|place| place.is_file() || place.is_folder()) {
        None if !skips => Err(invalid(format!("`first_found` found none of: {}", names.join(", ")))),
        found => Ok(found.iter().map(|place| place.absolute_name().into()).collect()),
    }
}

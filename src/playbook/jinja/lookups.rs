//! `lookup` and `query`, which read from the machine that kmend runs on. What they return is never rendered.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::arguments::{bind, flag, flag_or, map, split, text_or};
use super::collections::{entries, flattened};
use super::context::Context;
use super::missing::{Missing, is_undefined, required, text};
use super::random::for_this_plan;
use super::strings::{gave_up, regex};
use super::{Result, invalid, raise, sequences, tables};
use crate::playbook::files::Place;
use crate::playbook::limits::MAX_NESTING;
use crate::playbook::python::{is_map, pairs, spread, to_bool};
use crate::playbook::{Config, Var, script, unknown, unqualified};

const PLUGINS: &str = "config csvfile dict env file fileglob first_found flattened indexed_items ini inventory_hostnames \
    items lines list nested pipe random_choice sequence subelements template together unvault varnames vars";

pub fn register(environment: &mut Environment) {
    for (name, as_list) in [("lookup", false), ("query", true), ("q", true)] {
        environment.add_function(name, move |state: &mut State, plugin: Value, rest: Rest<ValueOrKwargs>| {
            lookup(&*Context::of(state)?, unqualified(&text(&plugin)?), &rest.into_values(), as_list)
        });
    }
}

fn lookup(context: &Context, plugin: &str, arguments: &[Value], as_list: bool) -> Result {
    let (terms, named) = split(arguments);
    let is_general = |(name, _): &(String, Value)| name == "wantlist" || name == "errors";
    let named = named.iter().flat_map(pairs).map(|(name, value)| (name.to_string(), value));
    let (general, own): (Vec<_>, Vec<_>) = named.partition(is_general);
    let [general, own] = [general, own].map(|named| [Value::from(Kwargs::from_iter(named))]);
    let [wantlist, errors] = bind(&general, ["wantlist", "errors"])?;
    let (as_list, is_strict) = (as_list || flag(&wantlist), text_or(errors, "strict")? == "strict");
    let found = match find(context, plugin, terms, &own, None) {
        Err(_) if !is_strict && PLUGINS.split(' ').any(|known| known == plugin) => match as_list {
            true => Vec::new(),
            false => return Ok(().into()),
        },
        found => found?,
    };
    let strings: Option<Vec<&str>> = found.iter().map(Value::as_str).collect();
    match (found.as_slice(), strings) {
        _ if as_list => Ok(found.iter().collect()),
        _ if terms.is_empty() => Err(invalid("`lookup` needs something to look up")),
        ([only], _) => Ok(only.clone()),
        ([_, ..], Some(strings)) => Ok(strings.join(",").into()),
        _ => Ok(found.iter().collect()),
    }
}

/// The items of a `with_*` loop, which names the `folder` in which its module keeps files.
pub fn items(context: &Context, plugin: &str, terms: &[Value], folder: Option<&str>) -> Result<Vec<Value>> {
    find(context, plugin, terms, &[], folder)?.iter().map(required).collect()
}

fn find(context: &Context, plugin: &str, terms: &[Value], named: &[Value], folder: Option<&str>) -> Result<Vec<Value>> {
    let each = |find: &dyn Fn(&str) -> Result<Vec<Value>>| {
        Ok(terms.iter().map(|term| find(&text(term)?)).collect::<Result<Vec<_>>>()?.concat())
    };
    match plugin {
        "env" | "vars" | "file" | "unvault" | "template" | "config" | "pipe" => {
            each(&|term| Ok(vec![one(context, plugin, term, named)?]))
        }
        "ini" => each(&|term| tables::ini(context, term, named)),
        "csvfile" => each(&|term| tables::csvfile(context, term, named)),
        "first_found" => {
            // Named arguments are one more way to write a map.
            let [files, paths, skip] = bind(named, ["files", "paths", "skip"])?;
            let files = files.unwrap_or_else(|| terms.iter().cloned().flat_map(spread).collect());
            let options = [("paths", paths), ("skip", skip)].into_iter().filter_map(|(name, it)| Some((name, it?)));
            let as_map = [Value::from_pairs(options.chain([("files", files)]))];
            let has_names = named.iter().flat_map(pairs).next().is_some();
            first_found(context, if has_names { &as_map } else { terms }, folder)
        }
        _ if named.iter().flat_map(pairs).next().is_some() => {
            Err(invalid(format!("`{plugin}` takes no named arguments")))
        }
        "sequence" => each(&sequences::numbered),
        "fileglob" => each(&|pattern| fileglob(context, pattern)),
        "lines" => each(&|command| Ok(run(context, command)?.lines().map(Value::from).collect())),
        "varnames" => each(&|pattern| {
            let (pattern, mut found) = (regex(Some(pattern.into()), &None, &None)?, Vec::new());
            for name in context.scope.names() {
                found.extend(pattern.is_match(name.as_str()).map_err(gave_up)?.then(|| name.into()));
            }
            Ok(found)
        }),
        _ => arrange(context, plugin, terms.iter().map(required).collect::<Result<_>>()?),
    }
}

/// The lookups that give one value for each term.
fn one(context: &Context, plugin: &str, term: &str, named: &[Value]) -> Result {
    let [default, rstrip, lstrip, template_vars] = bind(named, ["default", "rstrip", "lstrip", "template_vars"])?;
    match plugin {
        "env" => Ok(std::env::var(term).ok().map(Value::from).or(default).unwrap_or_else(|| "".into())),
        "vars" => Ok(context.variable(term).or(default).unwrap_or_else(|| Missing::variable(context, term))),
        "pipe" => Ok(run(context, term)?.trim_end().into()),
        "file" | "unvault" => {
            let file = context.scope.layers.read_file("files", term).map_err(raise)?;
            let contents = file.text().map_err(raise)?;
            let contents = if flag(&lstrip) { contents.trim_start() } else { contents };
            Ok(if flag_or(&rstrip, plugin == "file") { contents.trim_end() } else { contents }.into())
        }
        "template" => {
            let file = context.scope.layers.read_file("templates", term).map_err(raise)?;
            let given = template_vars.iter().flat_map(pairs).map(|(name, it)| Ok((text(&name)?, Var::Final(it))));
            let scope = context.scope.for_template(term, &file).with_all(given.collect::<Result<Vec<_>>>()?);
            context.print_looked_up(&file, scope).map(Value::from)
        }
        _ if term == "DEFAULT_HASH_BEHAVIOUR" => {
            Ok(if Config::current().merges_maps { "merge" } else { "replace" }.into())
        }
        _ => Err(invalid("the `config` lookup knows only DEFAULT_HASH_BEHAVIOUR")),
    }
}

fn run(context: &Context, command: &str) -> Result<String> {
    let folder = context.scope.layers.playbook_folder().map_or(".".to_owned(), Place::absolute_name);
    script::shell_output(&folder, command).map_err(raise)
}

/// The lookups that only make a list of their terms.
fn arrange(context: &Context, plugin: &str, terms: Vec<Value>) -> Result<Vec<Value>> {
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
        ("list", _) => Ok(terms),
        ("items", _) => flattened(terms, 1, false),
        ("flattened", _) => flattened(terms, MAX_NESTING, true),
        ("indexed_items", _) => Ok(flattened(terms, 1, false)?
            .into_iter()
            .zip(0..)
            .map(|(item, at)| vec![at.into(), item].into())
            .collect()),
        ("dict", _) => {
            Ok(terms.iter().map(|it| Ok(entries(map(it)?, "key", "value"))).collect::<Result<Vec<_>>>()?.concat())
        }
        ("random_choice", _) => {
            let [a, b, c, d, ..] = for_this_plan(&format!("{:?} {terms:?}", context.variable("inventory_hostname")));
            let chosen = (u32::from_le_bytes([a, b, c, d]) as usize).checked_rem(terms.len());
            Ok(Vec::from_iter(chosen.map(|at| terms[at].clone())))
        }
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

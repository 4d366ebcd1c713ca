//! `lookup` and `query`, which read from the machine that kmend runs on. What they return is never rendered.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::arguments::{bind, flag, split};
use super::context::Context;
use super::missing::{Missing, text};
use super::{Result, invalid, raise};
use crate::playbook::{unknown, unqualified};

pub fn register(environment: &mut Environment) {
    for (name, as_list) in [("lookup", false), ("query", true), ("q", true)] {
        environment.add_function(name, move |state: &mut State, plugin: Value, rest: Rest<ValueOrKwargs>| {
            lookup(&*Context::of(state)?, &text(&plugin)?, &rest.into_values(), as_list)
        });
    }
}

fn lookup(context: &Context, plugin: &str, arguments: &[Value], as_list: bool) -> Result {
    let (terms, named) = split(arguments);
    let [wantlist, default, rstrip] = bind(named, ["wantlist", "default", "rstrip"])?;
    let one = |term: &Value| {
        let term = text(term)?;
        match unqualified(plugin) {
            "env" => Ok(std::env::var(&term).ok().map(Value::from).or(default.clone()).unwrap_or_else(|| "".into())),
            "vars" => {
                Ok(context.variable(&term).or(default.clone()).unwrap_or_else(|| Missing::variable(context, &term)))
            }
            "file" => {
                let file = context.scope.layers.read_file(&term).map_err(raise)?;
                let contents = file.text().map_err(raise)?;
                Ok(if rstrip.is_none() || flag(&rstrip) { contents.trim_end() } else { contents }.into())
            }
            _ => Err(raise(unknown("lookup", plugin, ["env", "vars", "file"]))),
        }
    };
    let found = terms.iter().map(one).collect::<Result<Vec<Value>>>()?;
    let strings: Option<Vec<&str>> = found.iter().map(Value::as_str).collect();
    match (found.as_slice(), strings) {
        _ if as_list || flag(&wantlist) => Ok(found.iter().collect()),
        ([], _) => Err(invalid("`lookup` needs something to look up")),
        ([only], _) => Ok(only.clone()),
        (_, Some(strings)) => Ok(strings.join(",").into()),
        (_, None) => Ok(found.iter().collect()),
    }
}

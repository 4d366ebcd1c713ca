//! The filters, tests and functions that templates may use.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::LazyLock;

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, State, UndefinedBehavior, Value, filters, tests};

use super::arguments::{Filter, split};
use super::context::Context;
use super::missing::{Missing, defined, text};
use super::{
    Result, addresses, budget, collections, crypt, derived, describe, encodings, functions, invalid, json, layout,
    link, lookups, markup, methods, mutable, operators, paths, predicates, random, scalars, sequences, strings, time,
    yaml,
};
use crate::model;
use crate::playbook::python::pairs;
use crate::playbook::unknown;

/// These accept undefined arguments; every other filter and test fails on one.
const TOLERANT: [&str; 5] = ["default", "d", "mandatory", "defined", "undefined"];
/// These fail on an undefined input only.
const TOLERANT_OF_ARGUMENTS: [&str; 1] = ["ternary"];
/// minijinja's filters that take only by name what Jinja also takes by position.
const BY_NAME: [(&str, &[&str]); 6] = [
    ("sort", &["reverse", "case_sensitive", "attribute"]),
    ("dictsort", &["case_sensitive", "by", "reverse"]),
    ("groupby", &["attribute", "default", "case_sensitive"]),
    ("unique", &["case_sensitive", "attribute"]),
    ("min", &["case_sensitive", "attribute"]),
    ("max", &["case_sensitive", "attribute"]),
];

type Table = BTreeMap<&'static str, Value>;

macro_rules! of_minijinja {
    ($module:ident: $($name:ident)*; $($alias:literal = $function:ident)*) => {
        [
            $((stringify!($name), Value::from_function($module::$name)),)*
            $(($alias, Value::from_function($module::$function)),)*
        ]
    };
}

static FILTERS: LazyLock<Table> = LazyLock::new(|| {
    let unchanged = of_minijinja!(filters:
        abs attr dictsort format groupby items length list map max min reject reverse round safe select sort
        unique zip;
        "count" = length
    );
    table(
        unchanged,
        &[
            scalars::FILTERS,
            strings::FILTERS,
            collections::FILTERS,
            json::FILTERS,
            yaml::FILTERS,
            sequences::FILTERS,
            random::FILTERS,
            encodings::FILTERS,
            paths::FILTERS,
            layout::FILTERS,
            markup::FILTERS,
            time::FILTERS,
            crypt::FILTERS,
            addresses::FILTERS,
        ],
    )
});

static TESTS: LazyLock<Table> = LazyLock::new(|| {
    let unchanged = of_minijinja!(tests: ;
        "boolean" = is_boolean "divisibleby" = is_divisibleby "even" = is_even "odd" = is_odd "false" = is_false
        "true" = is_true "float" = is_float "integer" = is_integer "number" = is_number "string" = is_string
        "mapping" = is_mapping "none" = is_none "lower" = is_lower "upper" = is_upper "sameas" = is_sameas
        "in" = is_in "eq" = is_eq "equalto" = is_eq "==" = is_eq "ne" = is_ne "!=" = is_ne
    );
    table(unchanged, &[predicates::TESTS, paths::TESTS, markup::TESTS])
});

fn table<const N: usize>(unchanged: [(&'static str, Value); N], ours: &[&[(&'static str, Filter)]]) -> Table {
    let ours = ours.iter().copied().flatten().map(|&(name, filter)| {
        let function = move |state: &mut State, value: Value, rest: Rest<ValueOrKwargs>| {
            filter(state, &value, &rest.into_values())
        };
        (name, Value::from_function(function))
    });
    unchanged.into_iter().chain(ours).collect()
}

/// What a template printed, so that a lone value can keep its type.
#[derive(Default)]
pub struct Printed {
    pub count: usize,
    pub value: Value,
    pub text: String,
}

pub static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::empty();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // Debug information would look up, and so evaluate, every variable near an error.
    environment.set_debug(false);
    environment.set_recursion_limit(100);
    environment.set_unknown_method_callback(methods::call);
    environment.set_formatter(|output, state, value| {
        if value.is_undefined() {
            return Ok(());
        }
        let text = if value.is_none() { String::new() } else { text(value)? };
        budget::spend_text(state, text.len())?;
        output.write_str(&text)?;
        let printed = state.get_or_insert_extension_with(Printed::default);
        *printed = Printed { count: printed.count + 1, value: value.clone(), text };
        Ok(())
    });
    for (name, function) in FILTERS.iter() {
        environment.add_filter(*name, move |state: &mut State, rest| match call(state, name, function, rest) {
            // Undefined passes through filters, so that `x | int | default(1)` works.
            Err(error) if error.kind() == ErrorKind::UndefinedError => {
                Ok(Missing::behind(&*Context::of(state)?, &error))
            }
            result => result,
        });
    }
    for (name, function) in TESTS.iter() {
        environment.add_test(*name, move |state: &mut State, rest| call(state, name, function, rest));
    }
    operators::register(&mut environment);
    budget::register(&mut environment);
    lookups::register(&mut environment);
    derived::register(&mut environment);
    link::register(&mut environment);
    mutable::register(&mut environment);
    functions::register(&mut environment);
    environment
});

fn call(state: &mut State, name: &str, function: &Value, arguments: Rest<ValueOrKwargs>) -> Result {
    let mut arguments = arguments.into_values();
    let checked = match name {
        _ if TOLERANT.contains(&name) => 0,
        _ if TOLERANT_OF_ARGUMENTS.contains(&name) => 1,
        _ => arguments.len(),
    };
    for argument in arguments.iter_mut().take(checked) {
        *argument = defined(state, argument)?;
    }
    resolve_inner_name(name, &mut arguments).map_err(super::raise)?;
    name_arguments(name, &mut arguments);
    let track = |made: &Value| arguments.iter().take(1).for_each(|input| derived::track(name, input, made));
    function.call(state, &arguments).inspect(track).map_err(|error| {
        match error.kind() == ErrorKind::UndefinedError || error.source().is_some() {
            true => error,
            false => invalid(format!("`{name}`: {}", describe(&error).cause)),
        }
    })
}

fn name_arguments(filter: &str, arguments: &mut Vec<Value>) {
    let (positional, named) = split(arguments);
    let names =
        BY_NAME.iter().find(|(name, names)| *name == filter && (2..=names.len() + 1).contains(&positional.len()));
    if let Some((_, names)) = names {
        let given = named.iter().flat_map(pairs).map(|(name, value)| (name.to_string(), value));
        let all =
            Kwargs::from_iter(names.iter().map(|name| (*name).to_owned()).zip(positional[1..].to_vec()).chain(given));
        *arguments = vec![positional[0].clone(), all.into()];
    }
}

/// Some filters take the name of another filter or of a test.
fn resolve_inner_name(filter: &str, arguments: &mut [Value]) -> model::Result<()> {
    let (position, resolve): (_, fn(&str) -> _) = match filter {
        "map" => (1, filter_name),
        "select" | "reject" => (1, test_name),
        "selectattr" | "rejectattr" => (2, test_name),
        _ => return Ok(()),
    };
    if let Some(argument) = arguments.get_mut(position)
        && let Some(name) = argument.as_str()
    {
        *argument = resolve(name)?.into();
    }
    Ok(())
}

pub fn filter_name(written: &str) -> model::Result<&'static str> {
    let of_utils =
        written.strip_prefix("ansible.utils.").filter(|name| addresses::FILTERS.iter().any(|it| it.0 == *name));
    short_name("filter", of_utils.unwrap_or(written), || FILTERS.keys().copied())
}

pub fn test_name(written: &str) -> model::Result<&'static str> {
    short_name("test", written, || TESTS.keys().copied().chain(operators::comparison_names()))
}

fn short_name<I>(kind: &str, written: &str, known: impl Fn() -> I) -> model::Result<&'static str>
where
    I: Iterator<Item = &'static str>,
{
    let name = crate::playbook::unqualified(written);
    known().find(|known| *known == name).ok_or_else(|| unknown(kind, written, known()))
}

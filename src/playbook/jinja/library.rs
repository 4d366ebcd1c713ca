//! The filters, tests and functions that templates may use.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, State, UndefinedBehavior, Value, filters, functions, tests};

use super::arguments::Filter;
use super::context::Context;
use super::missing::{Missing, defined, text};
use super::{
    Result, collections, derived, describe, encodings, invalid, json, link, lookups, methods, operators, predicates,
    random, scalars, sequences, strings, yaml,
};
use crate::model;
use crate::playbook::unknown;

/// These accept undefined arguments; every other filter and test fails on one.
const TOLERANT: [&str; 5] = ["default", "d", "mandatory", "defined", "undefined"];
/// These fail on an undefined input only.
const TOLERANT_OF_ARGUMENTS: [&str; 1] = ["ternary"];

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
        abs attr batch capitalize dictsort escape format groupby indent items length list lower map max min reject
        reverse round safe select slice sort sum title trim unique upper zip;
        "count" = length "e" = escape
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
    table(unchanged, &[predicates::TESTS])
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
        output.write_str(&text)?;
        let printed = state.get_or_insert_extension_with(Printed::default);
        *printed = Printed { count: printed.count + 1, value: value.clone(), text };
        Ok(())
    });
    for (name, function) in FILTERS.iter() {
        environment.add_filter(*name, move |state: &mut State, rest| match call(state, name, function, rest) {
            // Undefined passes through filters, so that `x | int | default(1)` works.
            Err(error) if error.kind() == ErrorKind::UndefinedError => {
                Ok(Missing::because(&*Context::of(state)?, describe(&error)))
            }
            result => result,
        });
    }
    for (name, function) in TESTS.iter() {
        environment.add_test(*name, move |state: &mut State, rest| call(state, name, function, rest));
    }
    operators::register(&mut environment);
    lookups::register(&mut environment);
    derived::register(&mut environment);
    link::register(&mut environment);
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_function("range", functions::range);
    environment.add_function("dict", collections::dict);
    environment.add_function("namespace", functions::namespace);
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
    let track = |made: &Value| arguments.iter().take(1).for_each(|input| derived::track(name, input, made));
    function.call(state, &arguments).inspect(track).map_err(|error| {
        match error.kind() == ErrorKind::UndefinedError || error.source().is_some() {
            true => error,
            false => invalid(format!("`{name}`: {}", describe(&error).cause)),
        }
    })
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
    short_name("filter", written, || FILTERS.keys().copied())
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

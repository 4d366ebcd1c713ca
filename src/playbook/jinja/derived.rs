//! What a filter, a method or a slice makes of a vaulted value is as secret as the value.

use std::collections::HashSet;

use minijinja::{Environment, Value};

use super::missing::text;
use crate::formats::vaulted;
use crate::playbook::python::{is_list, is_map, strings_in};

/// Given a list or a map, these give text in which each item can still be recognised, or which shows none.
const KEEP_ITEMS: &str = "attr d default first get join last mandatory max min random string ternary to_json \
    to_nice_json type_debug";
/// These give one of their arguments, which may not be rendered yet.
const CHOOSE: [&str; 5] = ["d", "default", "extract", "mandatory", "ternary"];

/// Follows each slice, with its operands in reverse.
pub const SLICED: &str = "<slice-taken>";

pub fn register(environment: &mut Environment) {
    environment.add_filter(SLICED, |operands: Vec<Value>, slice: Value| {
        operands.last().inspect(|whole| track(SLICED, whole, &slice));
        slice
    });
}

pub fn track(name: &str, input: &Value, output: &Value) {
    if !vaulted::is_in_use()
        || CHOOSE.contains(&name)
        || !(output.as_str().is_some() || is_list(output) || is_map(output))
    {
        return;
    }
    // Looking into any other list or map would render items that the template never asks for.
    let is_opaque = || output.as_str().is_none() || KEEP_ITEMS.split(' ').any(|keeper| keeper == name);
    if (is_list(input) || is_map(input)) && is_opaque() {
        return;
    }
    let Some(input) = text(input).ok().filter(|input| vaulted::is_in(input)) else { return };
    let public = vaulted::mask(&input);
    let public: HashSet<&str> = public.lines().chain(public.split([' ', '\n', ',', ':', '='])).map(str::trim).collect();
    for made in strings_in(output) {
        made.lines().filter(|line| !public.contains(line.trim())).for_each(vaulted::remember);
    }
}

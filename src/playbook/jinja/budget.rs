//! Stops a template that runs away, well before it has used up the laptop's memory or the admin's patience.

use minijinja::{Environment, State, Value, functions};

use super::missing::defined;
use super::{Result, invalid};
use crate::playbook::limits::{MAX_RANGE, MAX_ROUNDS, MAX_TEXT_BYTES, MAX_VALUES};

/// Comes before each loop, and takes what it goes over.
pub const LOOP: &str = "<loop>";
/// Comes before literal text, and takes its length.
pub const TEXT: &str = "<text>";
/// Follows each operator that can make a string or a list longer.
pub const SIZED: &str = "<sized>";
/// Literal text up to this length is not worth counting: the rounds run out first.
pub const SHORT_TEXT: usize = 16;

#[derive(Default)]
struct Spent {
    rounds: usize,
    bytes: usize,
}

pub fn register(environment: &mut Environment) {
    environment.add_filter(TEXT, spend_text);
    environment.add_filter(SIZED, |value: Value| check_size(&value).map(|()| value));
    environment.add_filter(LOOP, |state: &mut State, items: Value| {
        let (items, spent) = (defined(state, &items)?, state.get_or_insert_extension_with(Spent::default));
        spent.rounds += items.len().unwrap_or(1);
        match spent.rounds > MAX_ROUNDS {
            true => Err(invalid(format!("the template's loops take more than {MAX_ROUNDS} rounds"))),
            false => Ok(items),
        }
    });
    environment.add_function("range", |lower: isize, upper: Option<isize>, step: Option<isize>| {
        functions::range(lower, upper, step).map_err(|error| match step {
            Some(0) => error,
            _ => invalid(format!("the range has more than {MAX_RANGE} numbers")),
        })
    });
}

/// What a macro or a block prints is counted again where it is used, hence the room.
pub fn spend_text(state: &mut State, bytes: usize) -> Result<()> {
    let spent = state.get_or_insert_extension_with(Spent::default);
    spent.bytes += bytes;
    check_length(spent.bytes / 8)
}

pub fn check_length(bytes: usize) -> Result<()> {
    match bytes > MAX_TEXT_BYTES {
        true => Err(invalid(format!("the rendered text is larger than {} MiB", MAX_TEXT_BYTES >> 20))),
        false => Ok(()),
    }
}

fn check_size(value: &Value) -> Result<()> {
    value.as_str().map_or_else(|| check_count(value.len().unwrap_or(0)), |text| check_length(text.len()))
}

pub fn check_count(values: usize) -> Result<()> {
    match values > MAX_VALUES {
        true => Err(invalid(format!("the list or map holds more than {MAX_VALUES} values"))),
        false => Ok(()),
    }
}

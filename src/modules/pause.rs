//! `pause`: waits for a time. It takes no `prompt`, since nobody may be there to answer in the middle of a roll.

use std::time::Duration;

use super::{Action, Args, Module, Outcome, Wait, optional, spec};
use crate::host::{View, Viewed};
use crate::model::Error;

pub static MODULE: Module = Module {
    spec: spec("pause", &[optional("seconds", "How long to wait."), optional("minutes", "The same, in minutes.")]),
    run,
    target: None,
};

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    let seconds = match (args.number::<u32>("seconds")?, args.number::<u32>("minutes")?) {
        (Some(seconds), None) => u64::from(seconds),
        (None, Some(minutes)) => u64::from(minutes) * 60,
        _ => {
            let error = Error::input("pause needs either `seconds` or `minutes`");
            return Err(error.hint("kmend does not wait for a key; it asks once, after the plan").into());
        }
    };
    let timeout = Duration::from_secs(seconds.max(1));
    let wait = Wait { condition: None, until_true: true, delay: Duration::ZERO, timeout, failure: None };
    let outcome = Outcome { action: Some(Action::Wait(wait)), ..Outcome::default() };
    Ok(outcome.with("delta", timeout.as_secs()).with("rc", 0).with("user_input", ""))
}

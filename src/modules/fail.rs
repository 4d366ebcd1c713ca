//! `fail`: fails with a message.

use super::{Args, Module, Outcome, optional, spec};
use crate::host::{View, Viewed};
use crate::model::Error;

pub static MODULE: Module = Module { spec: spec("fail", &[optional("msg", "What to say.")]), run, target: None };

/// An error rather than an outcome: after an opaque step, its `when` may rest on a state that the step will change.
fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    Err(Error::task(args.text("msg")?.unwrap_or("Failed as requested from task".to_owned())).into())
}

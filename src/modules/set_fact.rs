//! `set_fact`: gives variables their finished values, for the rest of the run.

use super::{Args, Module, Outcome, spec};
use crate::host::{Halt, View, Viewed};
use crate::playbook::{ModuleSpec, Var};

pub static MODULE: Module =
    Module { spec: ModuleSpec { any_params: true, ..spec("set_fact", &[]) }, run, target: None };

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    let mut variables = Vec::new();
    // kmend keeps no facts between runs, so `cacheable` has nothing to act on.
    for name in args.task.args.keys().filter(|name| *name != "cacheable") {
        match args.given(name) {
            Ok(value) => variables.extend(value.map(|value| (name.clone(), Var::Final(value)))),
            Err(Halt::Unknown) => variables.push((name.clone(), Var::Unknown)),
            Err(halt) => return Err(halt),
        }
    }
    Ok(Outcome::setting(args, variables))
}

//! `ping`: shows that the host can be reached.

use super::{Args, Module, Outcome, optional, spec};
use crate::host::{View, Viewed};

pub static MODULE: Module =
    Module { spec: spec("ping", &[optional("data", "What to answer; `pong` by default.")]), run, target: None };

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    view.probe(":")?;
    Ok(Outcome::default().with("ping", args.text("data")?.unwrap_or("pong".to_owned())))
}

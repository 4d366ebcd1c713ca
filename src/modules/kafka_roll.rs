//! `kafka_roll`: restarts the nodes that owe a restart, through the gate.

use super::{Action, Args, Module, Outcome, Restart, optional, spec};
use crate::host::{Halt, Node, View, Viewed, all};

pub static MODULE: Module = Module {
    spec: spec("kafka_roll", &[optional("all", "Restart every running node, owed or not.")]),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let every = args.flag("all", false)?;
    let (running, stopped): (Vec<Node>, Vec<Node>) =
        view.chosen_nodes()?.into_iter().partition(|node| node.process.is_some());
    for node in stopped {
        view.note(format!("{} is not running, and kmend leaves it so", node.unit));
    }
    // Only Kafka can tell what it runs with; without its word, "nothing is owed" would be a guess.
    let asked = all(running.iter().map(|node| view.cluster(node)));
    let mut restarts = all(running.into_iter().map(|node| restart_of(view, node)))?;
    asked?;
    restarts.retain(|restart| every || !restart.owed.is_empty() || !restart.is_certain);
    Ok(restarting(restarts))
}

pub fn restarting(mut restarts: Vec<Restart>) -> Outcome {
    // A controller beside a broker may be the active one, which goes last.
    restarts.sort_by_key(|restart| !restart.node.is_broker());
    if restarts.is_empty() { Outcome::default() } else { Outcome::acting(Action::Restart(restarts)) }
}

pub fn restart_of(view: &mut View, node: Node) -> Viewed<Restart> {
    match view.owed_restart(&node) {
        Ok(owed) => Ok(Restart { node, owed, is_certain: true }),
        Err(Halt::Unknown) => Ok(Restart { node, owed: Vec::new(), is_certain: false }),
        Err(halt) => Err(halt),
    }
}

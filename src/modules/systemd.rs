//! `systemd` and `service`: start, stop, restart and enable units. A restart of Kafka becomes a gated one.

use super::kafka_roll::restart_of;
use super::{Action, Args, Module, Outcome, Verb, aliased, optional, spec};
use crate::host::{Halt, Memo, Node, View, Viewed, full_unit_name};
use crate::model::Error;
use crate::playbook::{ModuleSpec, Param};

const PARAMS: &[Param] = &[
    aliased(optional("name", "The unit."), &["unit", "service"]),
    optional("state", "`started`, `stopped`, `restarted` or `reloaded`."),
    optional("enabled", "Whether it starts at boot."),
    aliased(optional("daemon_reload", "Have systemd read changed unit files first."), &["daemon-reload"]),
];

pub static SYSTEMD: Module = Module {
    spec: ModuleSpec { aliases: &["systemd_service", "ansible.builtin.systemd_service"], ..spec("systemd", PARAMS) },
    run,
    target: None,
};

pub static SERVICE: Module = Module { spec: spec("service", PARAMS), run, target: None };

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let reloaded = if args.flag("daemon_reload", false)? { view.reload_systemd_if_stale() } else { Ok(()) };
    let Some(name) = args.text("name")? else {
        if args.value("state")?.or(args.value("enabled")?).is_some() {
            return Err(Error::input("`state` and `enabled` need `name`").into());
        }
        return reloaded.map(|()| Outcome::default());
    };
    if name.is_empty() || name.contains(['*', '?', '[', '/']) {
        return Err(Error::input(format!("`{name}` is not the name of one unit")).into());
    }
    let (status, processes) = (view.unit_status(&full_unit_name(&name)), view.processes());
    let (status, processes, ()) = (status?, processes?, reloaded?);
    // The name may be an alias.
    let unit = status.get("Id");
    if status.get("LoadState") == "not-found" && !view.unit_files(unit)?.exists {
        return Err(Error::task(format!("there is no unit {unit}")).hint("check its name, or install it first").into());
    }
    if let Some(enabled) = args.optional_flag("enabled")? {
        view.set_enabled(unit, enabled)?;
    }

    let runs_kafka = processes.iter().any(|process| process.unit.as_deref() == Some(unit)) && !view.is_ungated(unit)?;
    let is_active = view.memo(Memo::Active, unit)?.map_or(status.is_active(), |memo| memo == "yes");
    let node = if is_active && runs_kafka { view.nodes()?.into_iter().find(|node| node.unit == unit) } else { None };
    let state = args.choice("state", &["started", "stopped", "restarted", "reloaded"]);
    let outcome = match (state, node) {
        (Err(Halt::Unknown), Some(node)) => {
            let restart = super::Restart { is_certain: false, ..restart_of(view, node)? };
            Outcome::acting(Action::Restart(vec![restart]))
        }
        (Err(halt), _) => return Err(halt),
        (Ok(Some(state @ ("started" | "stopped" | "restarted"))), Some(node)) => on_kafka(view, node, state)?,
        (Ok(state), _) => {
            let verb = match (state, is_active) {
                (None, _) | (Some("started"), true) | (Some("stopped"), false) => None,
                (Some(_), false) => Some(Verb::Start),
                (Some("stopped"), true) => Some(Verb::Stop),
                (Some("reloaded"), true) => Some(Verb::Reload),
                (Some(_), true) => Some(Verb::Restart),
            };
            verb.map_or_else(Outcome::default, |verb| Outcome::acting(Action::Unit(verb, unit.to_owned())))
        }
    };
    let status: serde_json::Map<_, _> =
        status.properties().map(|(key, value)| (key.to_owned(), value.into())).collect();
    Ok(outcome.with("name", name).with("status", status))
}

/// The unit that a task of this module starts, unless Kafka runs in it already.
pub fn unit_to_start(args: &Args, view: &mut View) -> Viewed<Option<String>> {
    let is_ours = [&SYSTEMD, &SERVICE].iter().any(|module| module.spec.name == args.task.module.name);
    if !is_ours || !matches!(args.text("state")?.as_deref(), Some("started" | "restarted")) {
        return Ok(None);
    }
    let (status, processes) = (view.unit_status(&full_unit_name(&args.required("name")?)), view.processes());
    let (unit, processes) = (status?.get("Id").to_owned(), processes?);
    Ok(processes.iter().all(|process| process.unit.as_ref() != Some(&unit)).then_some(unit))
}

/// A stop waits to see what follows: a start makes the two one restart, and a barrier trips a guard.
fn on_kafka(view: &mut View, node: Node, state: &str) -> Viewed<Outcome> {
    let was_stopped = view.memo(Memo::StopAsked, &node.unit)?.is_some();
    view.set_memo(Memo::StopAsked, &node.unit, (state == "stopped").then_some("yes"));
    Ok(match (state, was_stopped) {
        ("stopped", _) => Outcome { changed: !was_stopped, ..Outcome::default() },
        ("started", false) => Outcome::default(),
        _ => Outcome::acting(Action::Restart(vec![restart_of(view, node)?])),
    })
}

//! `service_facts`: the state of every service that systemd knows.

use minijinja::value::Serde;
use serde_json::{Map, Value, json};

use super::{Args, Module, Outcome, spec};
use crate::host::{View, Viewed};
use crate::playbook::{Learned, Var};

pub static MODULE: Module = Module { spec: spec("service_facts", &[]), run, target: None };

const TROUBLES: [&str; 3] = ["not-found", "masked", "failed"];

fn run(_: &Args, view: &mut View) -> Viewed<Outcome> {
    let mut list =
        |what| view.probe_text(format!("systemctl {what} --type=service --all --plain --no-legend --no-pager"));
    let (units, files) = (list("list-units"), list("list-unit-files"));
    let services = services(&units?, &files?);
    let facts = vec![(Learned::SERVICES.to_owned(), Var::Final(Serde(&services).into()))];
    Ok(Outcome { variables: facts, ..Outcome::default() }.with("ansible_facts", json!({ "services": services })))
}

fn services(units: &str, files: &str) -> Map<String, Value> {
    let service = |name, state, status| json!({ "name": name, "state": state, "status": status, "source": "systemd" });
    let mut services = Map::new();
    for line in units.lines() {
        let [name, load, active, sub, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let status = [load, active].into_iter().find(|it| TROUBLES.contains(it)).unwrap_or(active);
        services.insert(name.to_owned(), service(name, if sub == "running" { sub } else { "stopped" }, status));
    }
    for line in files.lines() {
        let [name, status, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else { continue };
        let state = if name.ends_with("@.service") { "unknown" } else { "inactive" };
        let known = services.entry(name).or_insert_with(|| service(name, state, status));
        if !TROUBLES.iter().any(|trouble| known["status"] == *trouble) {
            known["status"] = status.into();
        }
    }
    services
}

//! `kafka_facts`: tells a playbook what Kafka looks like on this host, in the variable `kmend_kafka`.

use minijinja::value::Serde;
use serde_json::json;

use super::{Args, Module, Outcome, spec};
use crate::host::{View, Viewed};
use crate::playbook::Var;
use crate::ssh::quote;

pub static MODULE: Module = Module { spec: spec("kafka_facts", &[]), run, target: None };

pub const VARIABLE: &str = "kmend_kafka";
/// The count moves with every segment, and a plan must hold still between its review and its apply.
const INDEX_FILE_STEP: u64 = 32768;

fn run(_: &Args, view: &mut View) -> Viewed<Outcome> {
    let nodes = view.chosen_nodes()?;
    let brokers = nodes.iter().filter(|node| node.is_broker());
    let folders: Vec<String> =
        brokers.flat_map(|node| node.log_dirs(&node.properties)).map(|dir| quote(&dir)).collect();
    let index_files: u64 = match folders.is_empty() {
        true => 0,
        false => view
            .probe_text(format!("find -H {} -name '*index' | wc -l", folders.join(" ")))?
            .trim()
            .parse()
            .unwrap_or(0),
    };
    if nodes.is_empty() {
        view.note("no Kafka process or unit here; left untouched");
    }
    let nodes = nodes.iter().map(|node| {
        json!({
            "id": node.id,
            "cluster_id": node.cluster_id,
            "service": node.unit,
            "config": node.config_path,
            "broker": node.is_broker(),
            "controller": node.is_controller(),
            "running": node.process.is_some(),
        })
    });
    let facts =
        json!({ "nodes": nodes.collect::<Vec<_>>(), "index_files": index_files.next_multiple_of(INDEX_FILE_STEP) });
    Ok(Outcome { variables: vec![(VARIABLE.to_owned(), Var::Final(Serde(facts).into()))], ..Outcome::default() })
}

//! `kafka_properties`: keys of `server.properties`, and the dynamic values that would beat them.

use indexmap::IndexMap;
use minijinja::value::ValueKind;

use super::kafka_unit::note_winner;
use super::{Args, Module, Outcome, kafka_required, number, optional, spec, strings};
use crate::formats::{properties, secrets};
use crate::host::{
    ClusterState, DynamicKey, MIN_ISR, Node, View, Viewed, all, attempt, is_dynamic, same_value, value_from,
    without_effect,
};
use crate::kafka::{Config, Source, Type};
use crate::model::{Error, Result, some_of};
use crate::playbook::{Value, to_text};

pub static MODULE: Module = Module {
    spec: spec(
        "kafka_properties",
        &[
            optional("values", "A map of keys to set, dynamic values included. A `null` leaves its key alone."),
            optional("defaults", "Keys to set in the file only; a dynamic value that beats one is reported."),
            optional("floors", "Keys to raise, and never lower."),
            optional("floors_from_brokers", "The floors apply only to a cluster with at least this many brokers."),
            optional("spare_replicas", "Raises the floor of `default.replication.factor` to the min ISR plus this."),
            optional("racks", "A cluster with fewer racks trips a guard."),
        ],
    ),
    run,
    target: None,
};

/// What a KRaft controller reads, as keys or prefixes. One that is no broker gets nothing else.
const CONTROLLER_KEYS: [&str; 13] = [
    "num.partitions",
    "default.replication.factor",
    MIN_ISR,
    "unclean.leader.election.",
    "auto.leader.rebalance.enable",
    "leader.imbalance.",
    "broker.session.timeout.ms",
    "delete.topic.enable",
    "create.topic.policy.class.name",
    "alter.config.policy.class.name",
    "controller.",
    "metadata.",
    "listener.name.controller.",
];

/// A UTF-8 byte order mark, as Java reads it in a properties file.
const BYTE_ORDER_MARK: &str = "\u{ef}\u{bb}\u{bf}";

#[derive(Clone)]
pub enum Goal {
    Declared(String),
    Default(String),
    Floor(i64),
}

pub type Goals = IndexMap<String, Goal>;

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let nodes = view.chosen_nodes()?;
    all(nodes.iter().map(|node| {
        tune(view, node, |brokers| goals(args, brokers))?;
        kafka_required::meet(args, view, node)
    }))?;
    Ok(Outcome::default())
}

pub(super) fn property_text(key: &str, value: &Value) -> Result<String> {
    match value.kind() {
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Seq | ValueKind::Iterable => Ok(strings(value).join(",")),
        ValueKind::Map => Err(Error::input(format!("{key} is given a map")).hint("write the whole key with its dots")),
        _ => Ok(to_text(value).trim().to_owned()),
    }
}

pub fn goals(args: &Args, brokers: usize) -> Viewed<Goals> {
    let mut goals = IndexMap::new();
    for (key, value) in args.map("defaults")? {
        goals.insert(key.clone(), Goal::Default(property_text(&key, &value)?));
    }
    if brokers >= args.number("floors_from_brokers")?.unwrap_or(0) {
        for (key, value) in args.map("floors")? {
            goals.insert(key.clone(), Goal::Floor(number(&key, &value)?));
        }
    }
    for key in args.keys("values")? {
        goals.shift_remove(&key);
    }
    for (key, value) in args.map("values")? {
        goals.insert(key.clone(), Goal::Declared(property_text(&key, &value)?));
    }
    Ok(goals)
}

/// `goals` is given the number of brokers.
pub fn tune(view: &mut View, node: &Node, goals: impl Fn(usize) -> Viewed<Goals>) -> Viewed<()> {
    let launch = view.launch(node);
    let cluster = match attempt(view.cluster(node))? {
        Ok(cluster) => cluster,
        Err(error) if node.process.is_some() => return Err(error.into()),
        Err(_) => {
            view.note("the cluster is down, so dynamic values and the floors for replication are not checked");
            Default::default()
        }
    };
    let launch = launch?;
    let file = view.config_with(node, &launch.overrides)?;
    let mut content = view.read(&node.config_path)?.unwrap_or_default().to_vec();
    let entries = properties::entries(&content)?;
    let marked = entries.first().and_then(|first| first.key.strip_prefix(BYTE_ORDER_MARK));
    if let Some(key) = marked.filter(|key| key.starts_with(char::is_alphabetic) && !file.contains_key(*key)) {
        view.note(format!("{} starts with a byte order mark, so Kafka ignores its {key}", node.config_location(1)));
    }
    for (key, goal) in goals(cluster.snapshot.brokers.len())? {
        if !node.is_broker() && !CONTROLLER_KEYS.iter().any(|read| key.starts_with(read)) {
            continue;
        }
        // Types and the cluster's own values are the same on every node, so any can speak for a stopped one.
        let own = cluster.configs.get(&node.id).and_then(|configs| configs.get(&key));
        let config = own.or(cluster.configs.values().find_map(|configs| configs.get(&key)));
        let is_met = |value: &str| match &goal {
            Goal::Floor(floor) => value.parse().is_ok_and(|value: i64| value >= *floor),
            Goal::Declared(wanted) | Goal::Default(wanted) => {
                same_value(config.map_or(&Type::String, |it| &it.kind), wanted, value)
            }
        };
        let value = match &goal {
            Goal::Floor(floor) => floor.to_string(),
            Goal::Declared(value) | Goal::Default(value) => value.clone(),
        };
        if let Some(trip) = without_effect(&key, &file, cluster.configs.get(&node.id)) {
            view.trip(trip);
        }
        // To write a floor that lies below Kafka's default would lower the key.
        let default = config.and_then(|config| value_from(config, &key, Source::Default));
        let default = default.filter(|_| matches!(goal, Goal::Floor(_)));
        let in_file = file.get(&key).map(String::as_str).or(default).is_some_and(is_met);
        let beating = own.filter(|config| is_dynamic(config) && !config.value.as_deref().is_some_and(is_met));
        if (!in_file || beating.is_some()) && key == MIN_ISR && holds_back_min_isr(view, &cluster, &goal) {
            continue;
        }
        if !in_file {
            if let Some(forced) = launch.overrides.get(&key) {
                let cause =
                    format!("`--override {}` in the command of {} beats the file", shown(&key, forced), node.unit);
                let location = launch.overridden_at.get(&key).cloned().or(launch.blind_spot);
                let error = Error::task(cause).hint("remove it there, or set that key to null for kmend");
                return Err(Error { location, ..error }.into());
            }
            if let Some(entry) = entries.iter().rfind(|entry| entry.key == key && !own.is_some_and(is_dynamic)) {
                note_winner(view, &key, &node.config_path, entry.line);
            }
            content = properties::set(&content, &key, &value)?;
        }
        if let Some(config) = beating {
            let is_only_source = key == MIN_ISR && cluster.has_eligible_leader_replicas;
            meet_dynamic(view, node, &key, config, &value, is_only_source || matches!(goal, Goal::Declared(_)))?;
        }
    }
    view.write(&node.config_path, &content).map(drop)
}

fn shown(key: &str, value: &str) -> String {
    format!("{key}={}", if secrets::is_secret_key(key) { "********" } else { value })
}

/// A floor is kmend's own idea, and must not leave a topic unwritable during every later restart.
fn holds_back_min_isr(view: &mut View, cluster: &ClusterState, goal: &Goal) -> bool {
    let Goal::Floor(floor) = goal else { return false };
    let topics = cluster.snapshot.inheriting_topics(usize::try_from(*floor).unwrap_or(0));
    if !topics.is_empty() {
        let topics = some_of(&topics);
        view.note(format!("{MIN_ISR}={floor} is held back: these topics have {floor} replicas or fewer: {topics}"));
    }
    !topics.is_empty()
}

fn meet_dynamic(view: &mut View, node: &Node, key: &str, config: &Config, value: &str, may_change: bool) -> Viewed<()> {
    let is_per_broker = config.source == Source::DynamicBroker;
    let scope = if is_per_broker { "this broker's" } else { "the cluster's" };
    match value_from(config, key, config.source) {
        Some(now) if may_change => {
            let key = DynamicKey {
                cluster: node.cluster_id.clone(),
                broker: is_per_broker.then_some(node.id),
                key: key.into(),
            };
            return view.set_dynamic(key, Some(now.to_owned()), Some(value));
        }
        Some(now) => {
            view.note(format!(
                "{scope} dynamic {} shadows the file; name the key in kmend_properties to change it",
                shown(key, now)
            ));
        }
        None => view.note(format!("{scope} dynamic value for {key} shadows the file, and Kafka does not show it")),
    }
    Ok(())
}

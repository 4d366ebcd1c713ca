//! `kafka_topic`: declares topics of the host's cluster, by name or pattern.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::value::ValueKind;

use super::args::wrong;
use super::kafka_properties::property_text;
use super::{Args, Module, Outcome, number, optional, spec};
use crate::host::{ClusterState, Declaration, TopicRequest, View, Viewed, Wish, all, attempt, is_internal, wishes};
use crate::model::{Error, Result, count, nearest};
use crate::playbook::{Value, to_text};

pub static MODULE: Module = Module {
    spec: spec(
        "kafka_topic",
        &[
            optional("name", "A topic, which is created if it is missing, or a pattern with `*` or `?`."),
            optional("partitions", "At least this many partitions."),
            optional("replication_factor", "At least this many replicas of each partition."),
            optional("config", "A map of the topic's own settings. A `null` leaves its key alone."),
            optional("topics", "Instead of those four, a list of maps that have them as keys."),
            optional("throttle", "The bytes a second at which a broker copies new replicas; 52428800."),
        ],
    ),
    run,
    target: None,
};

const FIELDS: [&str; 4] = ["name", "partitions", "replication_factor", "config"];
/// Two fifths of a link of 1 Gbit/s.
const DEFAULT_THROTTLE: u64 = 50 << 20;
/// Kafka's own tool warns of anything slower.
const SLOWEST_THROTTLE: u64 = 1024;
const MOST_PARTITIONS: usize = 100_000;
const MOST_REPLICAS: usize = i16::MAX as usize;
const LONGEST_NAME: usize = 249;

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (records, nodes) = (view.move_records(), view.chosen_nodes());
    let declarations = declarations(args)?;
    let throttle = match args.value("throttle")? {
        Some(value) => number("throttle", &value)
            .ok()
            .filter(|rate| (SLOWEST_THROTTLE..=i64::MAX as u64).contains(rate))
            .ok_or_else(|| {
                wrong("throttle", &value, &format!("{SLOWEST_THROTTLE} or more bytes a second, with no unit"))
            })?,
        None => DEFAULT_THROTTLE,
    };
    let keys: BTreeSet<String> =
        declarations.iter().flat_map(|it| it.wish.settings()).map(|(key, _)| key.clone()).collect();
    let (record_of, nodes) = (records?, nodes?);
    let clusters: BTreeMap<_, _> = nodes.iter().map(|node| (&node.cluster_id, node)).collect();
    let are_read = all(clusters.into_values().map(|node| {
        let record = record_of(&node.cluster_id)?;
        if declarations.is_empty() && record.is_empty() {
            return Ok(true);
        }
        let state = match attempt(view.topics(node, &keys))? {
            Ok(state) => state,
            Err(error) if node.process.is_some() => return Err(error.into()),
            Err(_) => {
                view.note("the cluster is down, so its topics are not checked");
                return Ok(false);
            }
        };
        let changes = state.topic_changes(&wishes(&declarations, &state.snapshot), &record)?;
        declarations.iter().flat_map(|it| remarks(it, &state)).for_each(|remark| view.note(remark));
        let is_met = changes.is_empty() && record.is_empty();
        let (cluster, declarations) = (node.cluster_id.clone(), declarations.clone());
        view.request_topics(TopicRequest { order: 0, cluster, declarations, throttle, record }, is_met);
        Ok(true)
    }))?;
    Ok(Outcome { found_nothing: !declarations.is_empty() && !are_read.contains(&true), ..Outcome::default() })
}

/// What is asked for and will not be done.
fn remarks(declaration: &Declaration, state: &ClusterState) -> Vec<String> {
    let Declaration { name, wish } = declaration;
    let partitions = state.snapshot.partitions_of(name).len();
    if declaration.is_pattern() {
        let pattern = wildmatch::WildMatch::new(name);
        let is_idle = !state.snapshot.topics().any(|it| pattern.matches(&it[0].topic));
        return Vec::from_iter(is_idle.then(|| format!("no existing topic matches {name}")));
    }
    if partitions == 0 && is_internal(name) {
        return vec![format!("{name} does not exist yet; Kafka creates it itself, from the brokers' settings")];
    }
    let counts = [
        ("partition", partitions, wish.partitions),
        ("replica", state.fewest_replicas(name).unwrap_or(0), wish.replicas),
    ];
    let excess = |(noun, has, asked): (&str, usize, Option<usize>)| {
        let asked = asked.filter(|asked| *asked < has)?;
        Some(format!("{name} keeps its {}, not {asked}: kmend never lowers a count", count(has, noun)))
    };
    counts.into_iter().filter_map(excess).collect()
}

fn declarations(args: &Args) -> Viewed<Vec<Declaration>> {
    let own = FIELDS.iter().map(|field| Ok(args.value(field)?.map(|value| ((*field).to_owned(), value))));
    let own: Vec<(String, Value)> = all(own)?.into_iter().flatten().collect();
    match args.given("topics")? {
        None => Ok(vec![declaration(own)?]),
        Some(_) if !own.is_empty() => {
            Err(Error::input(format!("`topics` and `{}` exclude each other", own[0].0)).into())
        }
        Some(topics) => Ok(list(&topics)?),
    }
}

fn list(topics: &Value) -> Result<Vec<Declaration>> {
    match topics.kind() {
        ValueKind::None => Ok(Vec::new()),
        ValueKind::Seq | ValueKind::Iterable => {
            topics.try_iter().into_iter().flatten().map(|item| declaration(entries("topics", &item)?)).collect()
        }
        _ => Err(wrong("topics", topics, "a list").hint("write it as [{name: orders, replication_factor: 3}]")),
    }
}

fn entries(name: &str, map: &Value) -> Result<Vec<(String, Value)>> {
    if map.kind() != ValueKind::Map {
        return Err(wrong(name, map, "given as keys with values"));
    }
    let keys = map.try_iter().into_iter().flatten();
    Ok(keys.filter_map(|key| Some((to_text(&key).trim().to_owned(), map.get_item(&key).ok()?))).collect())
}

fn declaration(fields: Vec<(String, Value)>) -> Result<Declaration> {
    let name = fields.iter().find(|(field, value)| field == "name" && !value.is_none()).map(|(_, name)| to_text(name));
    let name = name.ok_or_else(|| Error::input("a topic needs a `name`"))?.trim().to_owned();
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-*?".contains(c);
    if !name.chars().all(is_legal) || name.len() > LONGEST_NAME || ["", ".", ".."].contains(&name.as_str()) {
        let hint =
            format!("use up to {LONGEST_NAME} letters, digits, `.`, `_` and `-`; a pattern may have `*` and `?`");
        return Err(Error::input(format!("`{name}` is no topic's name")).hint(hint));
    }
    let wish = wish(fields).map_err(|error| Error { cause: format!("topic {name}: {}", error.cause), ..error })?;
    Ok(Declaration { name, wish })
}

fn wish(fields: Vec<(String, Value)>) -> Result<Wish> {
    let mut wish = Wish::default();
    for (field, value) in fields {
        let up_to = |most: usize| {
            let count = number(&field, &value).ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| wrong(&field, &value, &format!("a whole number from 1 to {most}")))
        };
        match field.as_str() {
            known if known == "name" || value.is_none() && FIELDS.contains(&known) => {}
            "partitions" => wish.partitions = Some(up_to(MOST_PARTITIONS)?),
            "replication_factor" => wish.replicas = Some(up_to(MOST_REPLICAS)?),
            "config" => {
                for (key, value) in entries("config", &value)? {
                    let text = (!value.is_none()).then(|| property_text(&key, &value)).transpose()?;
                    wish.config.insert(key, text);
                }
            }
            other => {
                let hint = match nearest(other, FIELDS) {
                    _ if other == "state" => "kmend never deletes a topic; leave it out".to_owned(),
                    _ if other.contains('.') => "put it under `config`".to_owned(),
                    Some(meant) => format!("did you mean `{meant}`?"),
                    None => format!("the keys are {}", FIELDS.join(", ")),
                };
                return Err(Error::input(format!("there is no key `{other}`")).hint(hint));
            }
        }
    }
    Ok(wish)
}

#[cfg(test)]
mod tests {
    use minijinja::value::Serde;
    use serde_json::json;

    use super::*;

    fn parsed(topics: serde_json::Value) -> Result<Vec<Declaration>> {
        list(&Serde(topics).into())
    }

    #[test]
    fn values_become_the_text_that_kafka_takes() {
        let config =
            json!({"cleanup.policy": ["compact", "delete"], "preallocate": true, "retention.ms": -1, "x": null});
        let topics = parsed(json!([{"name": 2024, "partitions": " 6", "replication_factor": null, "config": config}]));
        let Declaration { name, wish } = topics.unwrap().remove(0);
        assert_eq!((name.as_str(), wish.partitions, wish.replicas), ("2024", Some(6), None));
        let values: Vec<_> = wish.config.values().map(Option::as_deref).collect();
        assert_eq!(values, [Some("compact,delete"), Some("true"), Some("-1"), None]);
        assert_eq!(parsed(json!(null)), Ok(vec![]));
    }

    #[test]
    fn a_slip_is_named() {
        for (topics, message) in [
            (json!({"name": "t"}), "must be a list"),
            (json!(["t"]), "keys with values"),
            (json!([{"partitions": 1}]), "needs a `name`"),
            (json!([{"name": "a b"}]), "`a b` is no topic's name"),
            (json!([{"name": "x".repeat(250)}]), "up to 249"),
            (json!([{"name": "t", "partitions": 0}]), "topic t: `partitions` must be a whole number from 1 to 100000"),
            (json!([{"name": "t", "replication_factor": -1}]), "from 1 to 32767"),
            (json!([{"name": "t", "replication-factor": 3}]), "did you mean `replication_factor`?"),
            (json!([{"name": "t", "retention.ms": 3}]), "put it under `config`"),
            (json!([{"name": "t", "state": "absent"}]), "never deletes"),
            (json!([{"name": "t", "config": {"retention": {"ms": 1}}}]), "whole key with its dots"),
        ] {
            let error = parsed(topics).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }
}

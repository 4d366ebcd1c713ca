//! Changes to a node's properties that lose data, break the node, or do nothing.

use std::collections::BTreeSet;

use crate::host::{ClusterState, Configs, MIN_ISR, Properties, PropertyChange, without_effect};
use crate::kafka::Type;
use crate::model::{Guard, Trip};

/// Who a node is, where it is reached, where its data lies and who may touch it. A last dot makes a prefix.
const IDENTITY_KEYS: [&str; 21] = [
    "node.id",
    "broker.id",
    "broker.rack",
    "process.roles",
    "log.dir",
    "log.dirs",
    "metadata.log.dir",
    "listeners",
    "advertised.listeners",
    "listener.security.protocol.map",
    "controller.listener.names",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "zookeeper.connect",
    "inter.broker.",
    "security.inter.broker.protocol",
    "sasl.mechanism.inter.broker.protocol",
    "log.message.format.version",
    "authorizer.class.name",
    "offsets.topic.num.partitions",
    "transaction.state.log.num.partitions",
];

/// Keys with their units, strongest first, and the amount when none is set.
const RETENTIONS: [(&[(&str, i128)], i128); 3] = [
    (&[("log.retention.ms", 1), ("log.retention.minutes", 60_000), ("log.retention.hours", 3_600_000)], 604_800_000),
    (&[("log.retention.bytes", 1)], -1),
    (&[("offsets.retention.minutes", 1)], 10_080),
];

pub fn clients_notice(change: &PropertyChange) -> Option<String> {
    let to = change.to.as_deref().filter(|_| !change.is_shadowed)?;
    Some(match (change.key.as_str(), to.to_lowercase().as_str()) {
        (MIN_ISR, "1") => "acks=all writes go on with one replica in sync, and are lost with it".into(),
        (MIN_ISR, _) => format!("acks=all writes fail while a partition has fewer than {to} replicas in sync"),
        ("default.replication.factor", _) => {
            format!("new topics get {to} replicas, and cannot be made with fewer brokers up")
        }
        ("num.partitions", _) => format!("new topics get {to} partitions"),
        ("unclean.leader.election.enable", "false") => {
            "a partition with no replica in sync stays offline rather than lose data".into()
        }
        ("auto.create.topics.enable", "false") => "writing to a topic that does not exist fails".into(),
        ("message.max.bytes", _) => format!("batches above {to} bytes are refused"),
        ("log.message.timestamp.type", _) => format!("records carry {to} timestamps"),
        _ => return None,
    })
}

/// The trips, and the notes.
pub fn judge_properties(
    changes: &[PropertyChange],
    next: &Properties,
    node: i32,
    cluster: &ClusterState,
) -> (Vec<Trip>, Vec<String>) {
    let (mut trips, mut notes) = (shorter_retention(changes, next), Vec::new());
    for change in changes {
        let (key, what) = (change.key.as_str(), change.describe());
        let mut trip = |guard, why: &str| trips.push(Trip::new(guard, format!("{what}: {why}")));
        if IDENTITY_KEYS.iter().any(|known| *known == key || known.ends_with('.') && key.starts_with(known)) {
            trip(Guard::Identity, "this changes the node's identity, listeners or data folders");
        }
        let policy = |value: &Option<String>| -> BTreeSet<String> {
            value.as_deref().unwrap_or("delete").split(',').map(|word| word.trim().to_lowercase()).collect()
        };
        if key == "log.cleanup.policy" && policy(&change.from) != policy(&change.to) {
            trip(Guard::DataLoss, "another cleanup policy deletes records for good");
        }
        if key == MIN_ISR && !change.is_shadowed && leaves_one_copy(change, next) {
            trip(Guard::LessDurable, "an acknowledged record may then be on one disk only");
        }
        let Some(to) = &change.to else { continue };
        if key == "unclean.leader.election.enable" && to.eq_ignore_ascii_case("true") {
            trip(Guard::UncleanElection, "an out-of-sync leader loses acknowledged records");
        }
        match (kind_of(key, cluster), cluster.configs.values().next()) {
            (Some(kind), _) => {
                if let Some(expected) = type_problem(kind, to) {
                    trip(Guard::InvalidValue, &format!("Kafka takes {expected} here"));
                }
            }
            (None, Some(known)) if !key.starts_with("listener.name.") => match meant_key(key, known) {
                Some(meant) => trip(Guard::UnknownKey, &format!("this Kafka has no such key; did you mean {meant}?")),
                None => notes.push(format!("this Kafka does not know {key}, so it counts only if a plugin reads it")),
            },
            (None, _) => {}
        }
        trips.extend(without_effect(key, next, cluster.configs.get(&node)));
        let min_isr = to.parse().ok().filter(|min_isr| key == MIN_ISR && !change.is_shadowed && *min_isr > 1);
        let from = change.from.as_ref().and_then(|from| from.parse().ok()).unwrap_or(1);
        if let Some(min_isr) = min_isr.filter(|min_isr| *min_isr > from) {
            trips.extend(cluster.snapshot.inheriting_topics(min_isr).into_iter().map(|topic| {
                Trip::new(Guard::MinIsr, format!("{MIN_ISR}={min_isr} leaves {topic} no replica to spare"))
                    .about_topic(topic)
            }));
        }
    }
    (trips, notes)
}

/// A dynamic value that goes leaves the file's in force, and without that Kafka's default of 1.
fn leaves_one_copy(change: &PropertyChange, next: &Properties) -> bool {
    let number = |value: Option<&String>| value.map_or(Some(1), |value| value.trim().parse::<i32>().ok());
    number(change.from.as_ref()) > Some(1) && number(change.to.as_ref().or(next.get(MIN_ISR))) == Some(1)
}

fn shorter_retention(changes: &[PropertyChange], next: &Properties) -> Vec<Trip> {
    let shorter = |&(keys, default): &(&[(&str, i128)], i128)| {
        // A dynamic change comes last, and is the one in force.
        let change_of = |key: &str| changes.iter().rfind(|change| change.key == key);
        let amount = |side: fn(&PropertyChange) -> Option<&String>| {
            let amounts = keys.iter().filter_map(|(key, unit)| {
                let value = change_of(key).map_or(next.get(*key), side)?;
                Some(i128::from(value.trim().parse::<i64>().ok()?) * unit)
            });
            Some(amounts.chain([default]).next()?).filter(|amount| *amount >= 0)
        };
        let (old, new) = (amount(|change| change.from.as_ref()), amount(|change| change.to.as_ref())?);
        let change = keys.iter().find_map(|(key, _)| change_of(key)).filter(|_| old.is_none_or(|old| new < old))?;
        Some(Trip::new(Guard::DataLoss, format!("{}: shorter retention deletes data for good", change.describe())))
    };
    RETENTIONS.iter().filter_map(shorter).collect()
}

fn kind_of(key: &str, cluster: &ClusterState) -> Option<Type> {
    cluster.configs.values().filter_map(|configs| Some(configs.get(key)?.kind)).find(|kind| *kind != Type::Unknown)
}

fn type_problem(kind: Type, value: &str) -> Option<&'static str> {
    let (is_valid, expected) = match kind {
        _ if value.contains("${") => return None,
        Type::Boolean => (value.to_lowercase().parse::<bool>().is_ok(), "true or false"),
        Type::Short => (value.parse::<i16>().is_ok(), "a whole number up to 32767"),
        Type::Int => (value.parse::<i32>().is_ok(), "a whole number up to 2147483647, with no unit"),
        Type::Long => (value.parse::<i64>().is_ok(), "a whole number, with no unit"),
        Type::Double => (value.parse::<f64>().is_ok(), "a number"),
        _ => return None,
    };
    (!is_valid).then_some(expected)
}

/// Spares the common changes a start of Kafka's own config parser.
pub(super) fn is_surely_valid(change: &PropertyChange, cluster: &ClusterState) -> bool {
    let is_count = change.to.as_ref().is_some_and(|to| to.parse::<i16>().is_ok_and(|count| count >= 1));
    kind_of(&change.key, cluster) == Some(Type::Boolean)
        || is_count && [MIN_ISR, "default.replication.factor", "num.partitions"].contains(&change.key.as_str())
}

/// A key a few slips away, or the broker's name for a topic's setting.
fn meant_key<'a>(key: &str, known: &'a Configs) -> Option<&'a str> {
    let plain = key.trim_start_matches(|c: char| !c.is_ascii()).to_lowercase().replace(['_', '-'], ".");
    let words = |key: &str| key.split('.').filter(|word| *word != "log").map(str::to_owned).collect::<BTreeSet<_>>();
    let own = words(&plain);
    let distance = |other: &str| if words(other) == own { 0 } else { strsim::damerau_levenshtein(&plain, other) };
    let real = known.iter().filter(|(_, config)| config.kind != Type::Unknown && key.len() < 200);
    real.map(|(other, _)| (distance(other), other.as_str()))
        .filter(|(slips, _)| *slips <= 3)
        .min()
        .map(|(_, other)| other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::properties::parse;
    use crate::kafka::{Config, Partition, Source};

    fn cluster() -> ClusterState {
        let config = |kind| Config { value: None, source: Source::Default, kind, sensitive: false, synonyms: vec![] };
        let kinds = [
            ("log.retention.ms", Type::Long),
            ("log.retention.hours", Type::Int),
            ("log.retention.bytes", Type::Long),
            ("log.cleanup.policy", Type::List),
            ("log.dirs", Type::List),
            ("num.io.threads", Type::Int),
            ("unclean.leader.election.enable", Type::Boolean),
            (MIN_ISR, Type::Int),
        ];
        let mut cluster = ClusterState::default();
        cluster.configs.insert(1, kinds.into_iter().map(|(key, kind)| (key.to_owned(), config(kind))).collect());
        let partition = Partition {
            topic: "pair".into(),
            index: 0,
            leader: Some(1),
            replicas: vec![1, 2],
            isr: vec![1, 2],
            offline: vec![],
        };
        cluster.snapshot.partitions.push(partition);
        cluster
    }

    fn tripped(old: &str, new: &str) -> Vec<String> {
        let (old, new) = (parse(old.as_bytes()).unwrap(), parse(new.as_bytes()).unwrap());
        let keys: BTreeSet<&String> =
            old.keys().chain(new.keys()).filter(|key| old.get(*key) != new.get(*key)).collect();
        let change = |key: &String| PropertyChange {
            key: key.clone(),
            from: old.get(key).cloned(),
            to: new.get(key).cloned(),
            is_shadowed: false,
            was_on_disk: false,
        };
        let changes: Vec<_> = keys.into_iter().map(change).collect();
        judge_properties(&changes, &new, 1, &cluster()).0.iter().map(Trip::waiver).collect()
    }

    #[test]
    fn each_guard_trips_on_its_change() {
        for (old, new, guard) in [
            ("log.dirs=/a,/b", "log.dirs=/b,/a", "identity"),
            ("", "log.retention.hours=24", "data-loss"),
            ("log.retention.hours=720", "", "data-loss"),
            ("log.retention.hours=168", "log.retention.hours=168\nlog.retention.ms=1000", "data-loss"),
            ("log.retention.ms=-1", "log.retention.ms=999999999999", "data-loss"),
            ("", "log.retention.bytes=1000000", "data-loss"),
            ("", "log.cleanup.policy=compact", "data-loss"),
            ("", "unclean.leader.election.enable=TRUE", "unclean-election"),
            ("", "min.insync.replicas=2", "min-isr:pair"),
            ("min.insync.replicas=2", "min.insync.replicas=1", "less-durable"),
            ("min.insync.replicas=3", "", "less-durable"),
            ("", "num.io.threads=8 # more", "invalid-value"),
            ("", "num.io.thread=8", "unknown-key"),
            ("", "retention.ms=999999999999", "unknown-key"),
            ("log.retention.ms=5", "log.retention.ms=5\nlog.retention.hours=1", "no-effect"),
        ] {
            assert_eq!(tripped(old, new), [guard], "{old} -> {new}");
        }
    }

    #[test]
    fn harmless_changes_pass() {
        for (old, new) in [
            ("", "log.retention.hours=720"),
            ("log.retention.hours=168", "log.retention.ms=604800000"),
            ("log.retention.bytes=5", "log.retention.bytes=-1"),
            ("log.cleanup.policy=compact,delete", "log.cleanup.policy=delete, compact"),
            ("unclean.leader.election.enable=true", "unclean.leader.election.enable=false"),
            ("min.insync.replicas=3", "min.insync.replicas=2"),
            ("", "min.insync.replicas=1"),
            ("min.insync.replicas=1", ""),
            ("", "cruise.control.metrics.topic=x"),
        ] {
            assert_eq!(tripped(old, new), [""; 0], "{old} -> {new}");
        }
    }
}

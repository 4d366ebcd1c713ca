//! Changes to topics that lose data, move keys or fill disks.

use std::collections::{BTreeMap, HashMap};

use indicatif::BinaryBytes;

use super::properties::{clients_notice, judge_properties};
use crate::host::{ClusterState, MIN_ISR, Properties, PropertyChange, Setting, Snapshot, TopicChange, is_internal};
use crate::kafka::{LogDir, Move};
use crate::model::{Guard, Trip, count};

/// The settings that the brokers' guards judge, with the brokers' names for them.
const BROKER_KEYS: [(&str, &str); 7] = [
    ("retention.ms", "log.retention.ms"),
    ("retention.bytes", "log.retention.bytes"),
    ("cleanup.policy", "log.cleanup.policy"),
    ("unclean.leader.election.enable", "unclean.leader.election.enable"),
    (MIN_ISR, MIN_ISR),
    ("max.message.bytes", "message.max.bytes"),
    ("message.timestamp.type", "log.message.timestamp.type"),
];

/// New replicas may take this many fifths of a broker's free space. The rest is for what is written meanwhile.
const FIFTHS_OF_FREE_SPACE: u64 = 4;

/// By broker.
pub type Disks = BTreeMap<i32, Vec<LogDir>>;

fn as_property(setting: &Setting) -> Option<PropertyChange> {
    let (_, key) = BROKER_KEYS.iter().find(|(key, _)| *key == setting.key)?;
    let (key, from, to) = ((*key).to_owned(), setting.from.clone(), Some(setting.to.clone()));
    (from != to).then_some(PropertyChange { key, from, to, is_shadowed: false, was_on_disk: false })
}

pub fn judge_topic(change: &TopicChange, state: &ClusterState) -> Vec<Trip> {
    let (name, mut trips) = (&change.name, Vec::new());
    if let Some(raise) = change.added_partitions() {
        let what = format!("partitions: {} -> {}", raise.from, raise.to);
        trips.push(match is_internal(name) {
            true => {
                Trip::new(Guard::Identity, format!("{what}: Kafka would look for its state in the wrong partitions"))
            }
            false => Trip::new(Guard::Partitions, format!("{what}: keys move to other partitions, for good")),
        });
    }
    for setting in &change.config {
        if let Some(property) = as_property(setting) {
            // With no cluster, only the change itself is judged. Kafka checks its value.
            let (judged, _) =
                judge_properties(std::slice::from_ref(&property), &Properties::new(), 0, &ClusterState::default());
            let applies = |trip: &Trip| !change.is_new || trip.guard != Guard::DataLoss;
            let renamed = |trip: Trip| Trip { message: trip.message.replacen(&property.key, &setting.key, 1), ..trip };
            trips.extend(judged.into_iter().filter(applies).map(renamed));
        }
        let is = |value: Option<&str>, word| value.is_some_and(|value| value.eq_ignore_ascii_case(word));
        if setting.key == "remote.storage.enable"
            && is(setting.from.as_deref(), "true")
            && is(Some(&setting.to), "false")
        {
            trips.push(Trip::new(
                Guard::DataLoss,
                format!("{}: true -> false: the remote segments are lost", setting.key),
            ));
        }
        let replicas = change.replicas.map(|raise| raise.to).or(state.fewest_replicas(name)).unwrap_or(0);
        if let Some(min_isr) = setting.higher_min_isr().filter(|min_isr| *min_isr >= replicas) {
            let message = format!("{MIN_ISR}: {min_isr} with {} leaves none to spare", count(replicas, "replica"));
            trips.push(Trip::new(Guard::MinIsr, message));
        }
    }
    trips
        .into_iter()
        .map(|trip| Trip { message: format!("{name}'s {}", trip.message), ..trip }.about_topic(name))
        .collect()
}

pub fn topic_notices(change: &TopicChange) -> Vec<String> {
    let moved_keys =
        change.added_partitions().map(|_| "a key's new records may go to another partition than its old ones");
    let settings = change.config.iter().filter(|_| !change.is_new).filter_map(|it| clients_notice(&as_property(it)?));
    moved_keys.map(str::to_owned).into_iter().chain(settings).collect()
}

/// The bytes that each broker has yet to copy.
pub fn bytes_to_copy(moves: &[Move], disks: &Disks) -> BTreeMap<i32, u64> {
    let replicas =
        disks.iter().flat_map(|(id, dirs)| dirs.iter().flat_map(|dir| &dir.partitions).map(move |it| (*id, it)));
    let sizes: HashMap<_, _> =
        replicas.map(|(id, (topic, index, bytes))| ((id, topic.as_str(), *index), *bytes)).collect();
    let mut incoming = BTreeMap::new();
    for it in moves {
        let size = |id: i32| sizes.get(&(id, it.topic.as_str(), it.index)).copied().unwrap_or(0);
        let whole = it.from.iter().copied().map(size).max().unwrap_or(0);
        it.added().for_each(|id| *incoming.entry(id).or_default() += whole.saturating_sub(size(id)));
    }
    incoming
}

/// Brokers before Kafka 3.3 do not tell their free space, and pass.
pub fn judge_room(incoming: &BTreeMap<i32, u64>, disks: &Disks) -> Vec<Trip> {
    let judge = |(id, bytes): (&i32, &u64)| {
        let dirs = disks.get(id)?.iter().filter(|dir| !dir.offline);
        let free = dirs.map(|dir| dir.usable_bytes).try_fold(0, |sum: u64, free| Some(sum.saturating_add(free?)))?;
        let message = format!(
            "broker {id} would get {} of new replicas, and has {} free",
            BinaryBytes(*bytes),
            BinaryBytes(free)
        );
        (*bytes > free / 5 * FIFTHS_OF_FREE_SPACE).then(|| Trip::new(Guard::DiskSpace, message))
    };
    incoming.iter().filter_map(judge).collect()
}

/// The entry of `kmend_topics` that gives a topic a replica to spare, if this cluster is large enough for one.
pub fn cure(snapshot: &Snapshot, topic: &str) -> Option<String> {
    let (brokers, min_isr) = (snapshot.brokers.len(), snapshot.min_isr.get(topic)?.value);
    let replicas = min_isr.saturating_add(1).max(3).min(brokers);
    let config = match replicas > min_isr {
        true => String::new(),
        false if replicas >= 3 => format!(", config: {{{MIN_ISR}: {}}}", replicas - 1),
        false => return None,
    };
    Some(format!("{{name: \"{topic}\", replication_factor: {replicas}{config}}}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{MinIsr, Raise};

    fn change(name: &str, key: &str, from: &str, to: &str) -> TopicChange {
        let setting = Setting { key: key.into(), from: Some(from.into()), is_inherited: true, to: to.into() };
        let replicas = Some(Raise { from: 1, to: 3 });
        TopicChange { name: name.into(), is_new: false, partitions: None, replicas, config: vec![setting] }
    }

    fn tripped(change: &TopicChange) -> String {
        Vec::from_iter(judge_topic(change, &ClusterState::default()).iter().map(Trip::waiver)).join(" ")
    }

    #[test]
    fn a_topics_settings_meet_the_brokers_guards() {
        for (key, from, to, waivers) in [
            ("retention.ms", "604800000", "1000", "data-loss:t"),
            ("retention.ms", "-1", "999999999999", "data-loss:t"),
            ("retention.ms", "1000", "2000", ""),
            ("retention.ms", "1000", "-1", ""),
            ("retention.bytes", "-1", "5", "data-loss:t"),
            ("cleanup.policy", "compact", "delete", "data-loss:t"),
            ("cleanup.policy", "compact,delete", "delete,compact", ""),
            ("remote.storage.enable", "true", "false", "data-loss:t"),
            ("remote.storage.enable", "false", "false", ""),
            ("unclean.leader.election.enable", "false", "true", "unclean-election:t"),
            ("unclean.leader.election.enable", "true", "false", ""),
            (MIN_ISR, "1", "3", "min-isr:t"),
            (MIN_ISR, "1", "2", ""),
            (MIN_ISR, "2", "1", "less-durable:t"),
            ("segment.bytes", "1073741824", "1048576", ""),
        ] {
            assert_eq!(tripped(&change("t", key, from, to)), waivers, "{key}: {from} -> {to}");
        }
        let trips = judge_topic(&change("t", "retention.ms", "9", "5"), &ClusterState::default());
        assert_eq!(trips[0].message, "t's retention.ms: 9 -> 5: shorter retention deletes data for good");
    }

    #[test]
    fn more_partitions_need_consent_unless_the_topic_is_new() {
        let grown =
            |name| TopicChange { partitions: Some(Raise { from: 1, to: 2 }), ..change(name, "retention.ms", "9", "5") };
        assert_eq!(tripped(&grown("t")), "partitions:t data-loss:t");
        assert!(tripped(&grown("__consumer_offsets")).starts_with("identity:"));
        assert_eq!(tripped(&TopicChange { is_new: true, ..grown("t") }), "");
    }

    #[test]
    fn new_replicas_must_fit() {
        let dir = |free, bytes| {
            vec![LogDir {
                path: String::new(),
                offline: false,
                usable_bytes: free,
                partitions: vec![("t".into(), 0, bytes)],
            }]
        };
        let disks =
            [(1, dir(Some(0), 900)), (2, dir(Some(1000), 0)), (3, dir(Some(1000), 200)), (4, dir(None, 0))].into();
        let incoming =
            bytes_to_copy(&[Move { topic: "t".into(), index: 0, from: vec![1], to: vec![1, 2, 3, 4] }], &disks);
        assert_eq!(incoming, [(2, 900), (3, 700), (4, 900)].into());
        let messages: Vec<String> = judge_room(&incoming, &disks).into_iter().map(|trip| trip.message).collect();
        assert_eq!(messages, ["broker 2 would get 900 B of new replicas, and has 1000 B free"]);
    }

    #[test]
    fn the_cure_fits_the_cluster() {
        let cure = |brokers, value| {
            let min_isr = [("t".into(), MinIsr { value, is_inherited: true })].into();
            cure(&Snapshot { brokers: (1..=brokers).collect(), min_isr, ..Snapshot::default() }, "t")
        };
        assert_eq!(cure(5, 1).unwrap(), r#"{name: "t", replication_factor: 3}"#);
        assert_eq!(cure(2, 1).unwrap(), r#"{name: "t", replication_factor: 2}"#);
        assert_eq!(cure(5, 3).unwrap(), r#"{name: "t", replication_factor: 4}"#);
        assert_eq!(cure(3, 3).unwrap(), r#"{name: "t", replication_factor: 3, config: {min.insync.replicas: 2}}"#);
        assert_eq!((cure(1, 1), cure(2, 2)), (None, None));
    }
}

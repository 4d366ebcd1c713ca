//! Made-up clusters for tests.

use std::sync::Arc;

use super::cluster_state::{MinIsr, Snapshot};
use crate::kafka::Partition;

/// Whole, with each topic given as its name, its partitions and its replicas.
pub fn snapshot(brokers: i32, topics: &[(&str, i32, i32)]) -> Snapshot {
    let mut snapshot = Snapshot { brokers: (1..=brokers).collect(), ..Snapshot::default() };
    snapshot.answering = snapshot.brokers.clone();
    for (first, (topic, partitions, replicas)) in (0..).zip(topics) {
        let topic: Arc<str> = (*topic).into();
        snapshot.min_isr.insert(topic.clone(), MinIsr { value: 1, is_inherited: true });
        snapshot.partitions.extend((0..*partitions).map(|index| {
            let replicas: Vec<i32> = (0..*replicas).map(|nth| 1 + (first + index + nth) % brokers).collect();
            let (topic, leader, isr) = (topic.clone(), Some(replicas[0]), replicas.clone());
            Partition { topic, index, leader, replicas, isr, offline: Vec::new() }
        }));
    }
    snapshot.partitions.sort_by_key(|it| (it.topic.clone(), it.index));
    snapshot
}

/// 200 brokers with 200,000 partitions of three replicas and, where the build is optimised, with ten times as many.
pub fn huge_sizes() -> impl Iterator<Item = Snapshot> {
    [20_000, 200_000].into_iter().take(if cfg!(debug_assertions) { 1 } else { 2 }).map(|topics| {
        let names: Vec<String> = (0..topics).map(|number| format!("t{number:06}")).collect();
        let mut snapshot = snapshot(200, &Vec::from_iter(names.iter().map(|name| (name.as_str(), 10, 3))));
        (snapshot.voters, snapshot.sound_voters) = ([1, 2, 3].into(), [1, 2, 3].into());
        Snapshot { active_controller: Some(1), witnesses: [1, 2].into(), ..snapshot }
    })
}

//! The shape of a cluster: its brokers, its racks, and where replicas and leaders are.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::case::{CLUSTER, Case};
use super::finding::{Finding, Rule, Severity};
use crate::host::partition_name;
use crate::kafka::Partition;
use crate::model::{count, some_of};

const FEW_BROKERS: Rule = Rule {
    id: "cluster-few-brokers",
    severity: Severity::Critical,
    title: "Fewer than three brokers",
    reason: "It takes three to keep two copies of each write while one broker is down.",
};
const NO_RACK: Rule = Rule {
    id: "cluster-rack-missing",
    severity: Severity::Warning,
    title: "A broker has no rack",
    reason: "Kafka cannot then keep a partition's replicas apart, and one switch or power feed may carry them all.",
};
const FEW_RACKS: Rule = Rule {
    id: "cluster-few-racks",
    severity: Severity::Warning,
    title: "Fewer than three racks",
    reason: "One rack then holds two of a partition's three replicas.",
};
const RACK_LOSS: Rule = Rule {
    id: "cluster-rack-loss",
    severity: Severity::Critical,
    title: "The loss of one rack stops writes",
    reason: "It leaves partitions with fewer replicas than their min ISR.",
};
const CROWDED: Rule = Rule {
    id: "cluster-too-many-partitions",
    severity: Severity::Warning,
    title: "A broker holds too many partitions",
    reason: "Each adds files, memory and replication work, and lengthens a restart and a recovery.",
};
const LEADERS: Rule = Rule {
    id: "cluster-leaders-misplaced",
    severity: Severity::Warning,
    title: "Leaders are off their preferred replica",
    reason: "Other brokers carry their load.",
};
pub const RULES: &[&Rule] = &[&FEW_BROKERS, &NO_RACK, &FEW_RACKS, &RACK_LOSS, &CROWDED, &LEADERS];

const LEAST_BROKERS: usize = 3;

pub fn check(case: Case, found: &mut Vec<Finding>) {
    let snapshot = case.snapshot();
    // The selected hosts may be only a part of a cluster that did not answer.
    if snapshot.brokers.is_empty() {
        return;
    }
    let brokers = case.broker_ids().len();
    if brokers < LEAST_BROKERS {
        found.push(FEW_BROKERS.found(
            CLUSTER,
            count(brokers, "broker"),
            "Add brokers, then raise the topics' replicas.",
        ));
    }
    check_racks(case, found);
    let (mut held, mut misplaced) = (BTreeMap::<i32, usize>::new(), BTreeMap::<i32, Vec<&Partition>>::new());
    for partition in &snapshot.partitions {
        partition.replicas.iter().for_each(|id| *held.entry(*id).or_default() += 1);
        if let Some(preferred) = partition.replicas.first().filter(|id| partition.leader != Some(**id)) {
            misplaced.entry(*preferred).or_default().push(partition);
        }
    }
    let most = case.profile.audit.most_replicas_per_broker;
    for (id, replicas) in held.into_iter().filter(|(_, replicas)| *replicas > most) {
        let evidence = format!("{replicas} replicas, where the profile allows {most}");
        found.push(CROWDED.found(
            case.name(id),
            evidence,
            "Add brokers and spread the partitions, or drop unused topics.",
        ));
    }
    for (id, partitions) in misplaced {
        let evidence = format!("it should lead {}", listed(&partitions));
        found.push(LEADERS.found(case.name(id), evidence, "Once the broker is in sync, `kmend elect` moves them."));
    }
}

fn listed(partitions: &[&Partition]) -> String {
    some_of(partitions.iter().map(|partition| partition_name(partition)))
}

fn check_racks(case: Case, found: &mut Vec<Finding>) {
    let racks: HashMap<i32, &str> = case.settings("broker.rack").collect();
    let is_known = |id: &i32| case.cluster.state.configs.contains_key(id) || case.broker(*id).is_some();
    let (known, unknown): (Vec<i32>, Vec<i32>) = case.broker_ids().into_iter().partition(is_known);
    for id in known.into_iter().filter(|id| !racks.contains_key(id)) {
        let fix = "Give each host its own broker.rack in kmend_properties, and apply with --allow identity.";
        found.push(NO_RACK.found(case.name(id), "broker.rack is not set", fix));
    }
    let names: BTreeSet<&str> = racks.values().copied().collect();
    if !names.is_empty() && names.len() + unknown.len() < case.profile.audit.racks {
        let evidence = format!("{}: {}", count(names.len(), "rack"), some_of(&names));
        found.push(FEW_RACKS.found(CLUSTER, evidence, "Spread the brokers over three racks or zones."));
    }
    let mut stopped: BTreeMap<&str, Vec<&Partition>> = BTreeMap::new();
    let mut own = Vec::new();
    for topic in case.topics() {
        let min_isr = case.snapshot().min_isr.get(&topic.name).map_or(1, |it| it.value);
        for partition in case.partitions(topic) {
            own.clear();
            own.extend(partition.replicas.iter().filter_map(|id| racks.get(id).copied()));
            own.sort_unstable();
            for rack in own.chunk_by(|a, b| a == b).filter(|rack| partition.replicas.len() - rack.len() < min_isr) {
                stopped.entry(rack[0]).or_default().push(partition);
            }
        }
    }
    for (rack, partitions) in stopped {
        let fix = "Give those topics a replica to spare, and reassign partitions that have several in one rack.";
        found.push(RACK_LOSS.found(rack, format!("its loss stops {}", listed(&partitions)), fix));
    }
}

//! Whether what the topics may keep fits on the disks.

use std::collections::{BTreeMap, HashMap};

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::segments::{power_of_two_below, smallest_segment};
use super::size::units::show_binary;
use super::storage::log_dirs;
use super::topics::Replication;
use crate::host::{Stored, SurveyedTopic};
use crate::model::count;

const UNBOUNDED: Rule = Rule {
    id: "topic-no-retention",
    severity: Severity::Warning,
    title: "A topic has no retention bound",
    reason: "It grows until a disk is full, and that stops the other topics there too.",
};
const BEYOND_DISKS: Rule = Rule {
    id: "topic-retention-beyond-disks",
    severity: Severity::Warning,
    title: "retention.bytes allows more than the disks hold",
    reason: "It counts for each replica of each partition. The disks fill before it deletes anything.",
};
pub const RULES: &[&Rule] = &[&UNBOUNDED, &BEYOND_DISKS];

/// How much of a broker's room a proposal hands out. The rest is for open segments, and for replicas on the move.
const SHARE_TO_FILL: f64 = 0.7;

/// A topic that only a bound in bytes can keep within the disks.
struct Claim<'a> {
    topic: &'a SurveyedTopic,
    key: &'static str,
    /// For each replica; infinite if there is none.
    bound: f64,
    replicas: BTreeMap<i32, f64>,
    /// Those that the audit proposes to add.
    new_replicas: f64,
}

#[derive(Default)]
struct Broker {
    /// What Kafka holds there, and what is free.
    room: f64,
    /// The sum of the bounds of its replicas.
    promised: f64,
    /// What is still to be handed out, and among how many replicas.
    left: f64,
    claimants: f64,
    /// The largest bound that all its replicas can have, if some ask for more.
    cap: Option<f64>,
}

pub fn check(case: Case, found: &mut Vec<Finding>) {
    let mut brokers = rooms(case);
    let mut claims = Vec::new();
    for topic in case.topics() {
        match claim(case, topic) {
            Some(claim) => claims.push(claim),
            // Time or compaction bounds it, so it should stay as large as it is.
            None => case.partitions(topic).iter().zip(&topic.sizes).for_each(|(partition, size)| {
                for id in &partition.replicas {
                    brokers.entry(*id).and_modify(|broker| broker.left -= *size as f64);
                }
            }),
        }
    }
    claims.sort_by(|a, b| a.bound.total_cmp(&b.bound));
    share_out(&claims, &mut brokers);
    claims.sort_by_key(|claim| &claim.topic.name);
    found.extend(claims.iter().filter_map(|claim| judge(case, claim, &brokers)));
}

fn rooms(case: Case) -> HashMap<i32, Broker> {
    // Kafka counts a file system once for each folder on it, and tells nothing before 3.3.
    let free_on_host = |id| {
        let folders = log_dirs(case.broker(id)?);
        let free: HashMap<&str, u64> = folders.iter().map(|folder| (&*folder.device, folder.free_bytes)).collect();
        free.into_values().reduce(u64::saturating_add)
    };
    let broker = |(&id, stored): (&i32, &Stored)| {
        let room = free_on_host(id).or(stored.free_bytes)? as f64 + stored.bytes as f64;
        Some((id, Broker { room, left: room * SHARE_TO_FILL, ..Broker::default() }))
    };
    case.cluster.survey.stored.iter().filter_map(broker).collect()
}

fn claim<'a>(case: Case, topic: &'a SurveyedTopic) -> Option<Claim<'a>> {
    let is_local = topic.is_tiered() && topic.text("local.retention.bytes") != "-2";
    let key = if is_local { "local.retention.bytes" } else { "retention.bytes" };
    // Kafka Streams trims its repartition topics, and tiered storage must never lose its own records.
    let is_meant = topic.name.ends_with("-repartition") || &*topic.name == "__remote_log_metadata";
    let is_unbounded = topic.text("retention.ms") == "-1" && !topic.has_policy("compact") && !topic.is_tiered();
    let bound = topic.amount(key).map(|bound| bound as f64).or((is_unbounded && !is_meant).then_some(f64::INFINITY));
    let bound = bound.filter(|_| topic.has_policy("delete"))?;
    let (partitions, replication) = (case.partitions(topic), Replication::of(case, topic));
    let mut replicas = BTreeMap::new();
    partitions.iter().flat_map(|partition| &partition.replicas).for_each(|id| *replicas.entry(*id).or_default() += 1.0);
    let new_replicas = (partitions.len() * (replication.wanted_replicas - replication.replicas)) as f64;
    Some(Claim { topic, key, bound, replicas, new_replicas })
}

/// On each broker, small bounds are met in full and the others share what is left. `claims` are sorted by bound.
fn share_out(claims: &[Claim], brokers: &mut HashMap<i32, Broker>) {
    // Replicas that are yet to be placed may land anywhere, so each broker keeps room for its share.
    let newcomers = claims.iter().map(|claim| claim.new_replicas).sum::<f64>() / brokers.len().max(1) as f64;
    brokers.values_mut().for_each(|broker| broker.claimants = newcomers);
    let each = || claims.iter().flat_map(|claim| claim.replicas.iter().map(|(id, count)| (id, *count, claim.bound)));
    for (id, replicas, bound) in each() {
        let Some(broker) = brokers.get_mut(id) else { continue };
        broker.claimants += replicas;
        broker.promised += if bound.is_finite() { bound * replicas } else { 0.0 };
    }
    for (id, replicas, bound) in each() {
        let Some(broker) = brokers.get_mut(id).filter(|broker| broker.cap.is_none()) else { continue };
        if bound * broker.claimants > broker.left {
            broker.cap = Some(broker.left / broker.claimants);
        }
        (broker.left, broker.claimants) = (broker.left - bound * replicas, broker.claimants - replicas);
    }
}

fn judge(case: Case, claim: &Claim, brokers: &HashMap<i32, Broker>) -> Option<Finding> {
    let Claim { topic, key, bound, .. } = *claim;
    let short = || {
        let own = claim.replicas.keys().filter_map(|id| Some((*id, brokers.get(id)?)));
        own.filter(|(_, broker)| broker.cap.is_some_and(|cap| cap < bound))
    };
    let (rule, evidence): (&'static Rule, _) = if bound.is_infinite() {
        (&UNBOUNDED, "retention.ms=-1 and retention.bytes=-1".to_owned())
    } else {
        let (id, broker) = short().find(|(_, broker)| broker.promised > broker.room)?;
        let replicas = claim.replicas.values().sum::<f64>();
        let evidence = format!(
            "{} for each of {} is {}; all topics may put {} on {}, which has room for {}",
            show_binary(bound),
            count(replicas as usize, "replica"),
            show_binary(bound * replicas),
            show_binary(broker.promised),
            case.name(id),
            show_binary(broker.room)
        );
        (&BEYOND_DISKS, evidence)
    };
    let cap = short().filter_map(|(_, broker)| broker.cap).reduce(f64::min).map_or(0, power_of_two_below);
    // Which records may go is not for an audit to say, so it proposes only a bound that deletes none today.
    if cap < 4 * smallest_segment(case, topic) || topic.sizes.iter().any(|size| *size >= cap) {
        return Some(rule.found(&*topic.name, evidence, "Add disks, or choose how much of it to give up."));
    }
    let mut config = vec![(key, cap.into())];
    if topic.amount("segment.bytes").is_some_and(|segment| segment > cap / 2) {
        config.push(("segment.bytes", (cap / 4).into()));
    }
    let fix = "Bound it by its share of the disks. That deletes nothing today, but will once the topic has grown, \
               so apply with --allow data-loss:TOPIC.";
    Some(rule.found(&*topic.name, evidence, fix).with_topic(None, config))
}

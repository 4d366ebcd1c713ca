//! Can the cluster spare these nodes? A pure function of one snapshot, in which missing evidence counts as "no".

use std::collections::{BTreeMap, BTreeSet};

use crate::guards::{Waivers, cure};
use crate::host::{Snapshot, partition_name};
use crate::kafka::Partition;
use crate::model::{Guard, Trip, count, some_of};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Go,
    NotYet(Obstacle),
    /// No wait would help.
    Never(Vec<Trip>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Obstacle {
    pub reason: Reason,
    /// The partitions, nodes, topics or servers concerned.
    pub names: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Unseen,
    Recovering,
    Silent,
    NoController,
    VoterBehind,
    NoMajority,
    Ensemble,
    Reassigning,
    Offline,
    OfflineReplica,
    UnderReplicated,
    BelowMinIsr,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (noun, state) = match self.reason {
            Reason::Unseen => ("topic", "not fully visible yet"),
            Reason::Recovering => ("node", "starting, recovering or catching up"),
            Reason::Silent => ("broker", "down or not answering"),
            Reason::NoController => return f.write_str("no controller is active"),
            Reason::VoterBehind => ("quorum voter", "down or behind"),
            Reason::NoMajority => ("quorum voter", "down or behind, so that no majority would be left"),
            Reason::Ensemble => ("ZooKeeper server", "not serving"),
            Reason::Reassigning => ("partition", "being reassigned"),
            Reason::Offline => ("partition", "offline"),
            Reason::OfflineReplica => ("partition", "with a replica in an offline log folder"),
            Reason::UnderReplicated => ("partition", "short of a replica"),
            Reason::BelowMinIsr => ("partition", "that would fall below the min ISR"),
        };
        write!(f, "{} {state}: {}", count(self.names.len(), noun), some_of(&self.names))
    }
}

type Check = Result<(), Obstacle>;

fn none<T: ToString>(reason: Reason, names: impl IntoIterator<Item = T>) -> Check {
    let names: Vec<String> = names.into_iter().map(|name| name.to_string()).collect();
    if names.is_empty() { Ok(()) } else { Err(Obstacle { reason, names }) }
}

pub fn gate(snapshot: &Snapshot, stopping: &BTreeSet<i32>, waivers: &Waivers) -> Verdict {
    let trips = never(snapshot, stopping, waivers);
    if !trips.is_empty() {
        return Verdict::Never(trips);
    }
    match checks(snapshot, stopping, waivers.waive(Guard::Degraded, None)) {
        Ok(()) => Verdict::Go,
        Err(obstacle) => Verdict::NotYet(obstacle),
    }
}

/// What stands against ever stopping these nodes, even one at a time.
pub fn never(snapshot: &Snapshot, stopping: &BTreeSet<i32>, waivers: &Waivers) -> Vec<Trip> {
    let stopping: BTreeSet<i32> = stopping.iter().copied().filter(|id| !is_exempt(snapshot, *id)).collect();
    let thin: BTreeMap<&str, (usize, usize)> = touched(snapshot, &stopping)
        .filter_map(|partition| {
            Some((&*partition.topic, (partition.replicas.len(), snapshot.min_isr.get(&partition.topic)?.value)))
        })
        .filter(|(_, (replicas, min_isr))| replicas <= min_isr)
        .collect();
    let mut trips: Vec<Trip> = thin
        .into_iter()
        .map(|(topic, (replicas, min_isr))| {
            let cure = cure(snapshot, topic).map(|entry| format!("; to cure it, apply kmend_topics: [{entry}]"));
            let message = format!(
                "{topic} has {} and a min ISR of {min_isr}, so a restart interrupts it{}",
                count(replicas, "replica"),
                cure.unwrap_or_default()
            );
            Trip::new(Guard::NoSpareReplica, message).about_topic(topic)
        })
        .collect();
    if snapshot.voters.len() < 3 && !snapshot.voters.is_disjoint(&stopping) {
        let message = format!(
            "the quorum has {}, so a restart leaves it without a majority",
            count(snapshot.voters.len(), "voter")
        );
        trips.push(Trip::new(Guard::NoSpareVoter, message));
    }
    trips.retain(|trip| !waivers.allow(trip));
    trips
}

/// The brokers that serve no one: they do not answer, or are in none of their ISRs.
pub fn brokers_out(snapshot: &Snapshot) -> BTreeSet<i32> {
    let loads = snapshot.loads();
    let is_in_no_isr = |id| loads.get(id).is_some_and(|load| load.replicas > 0 && load.in_isr == 0);
    snapshot.brokers.iter().filter(|id| !snapshot.answering.contains(id) || is_in_no_isr(id)).copied().collect()
}

/// Stopping a broker that no partition counts on costs the partitions nothing.
fn is_exempt(snapshot: &Snapshot, id: i32) -> bool {
    let mut replicas = snapshot.replicas_on(id).peekable();
    snapshot.stalled.contains(&id)
        && snapshot.active_controller != Some(id)
        && replicas.peek().is_some()
        && replicas.all(|partition| !partition.isr.contains(&id))
}

fn checks(snapshot: &Snapshot, stopping: &BTreeSet<i32>, is_degraded_allowed: bool) -> Check {
    let unread = snapshot.topics().map(|it| &*it[0].topic).filter(|topic| !snapshot.min_isr.contains_key(*topic));
    none(Reason::Unseen, unread.chain(snapshot.hidden_topics.iter().map(String::as_str)).collect::<BTreeSet<_>>())?;
    none(Reason::Recovering, (&brokers_out(snapshot) & stopping).difference(&snapshot.stalled))?;
    let is_all_exempt = !stopping.is_empty() && stopping.iter().all(|id| is_exempt(snapshot, *id));
    if !is_degraded_allowed && !is_all_exempt {
        rest_is_whole(snapshot, stopping)?;
    }
    quorum_is_kept(snapshot, stopping)?;
    if is_all_exempt { Ok(()) } else { min_isr_is_kept(snapshot, stopping) }
}

fn rest_is_whole(snapshot: &Snapshot, stopping: &BTreeSet<i32>) -> Check {
    none(Reason::Silent, snapshot.brokers.difference(&snapshot.answering).filter(|id| !stopping.contains(id)))?;
    none(Reason::VoterBehind, snapshot.voters.difference(&snapshot.sound_voters).filter(|id| !stopping.contains(id)))?;
    none(Reason::Ensemble, snapshot.ensemble.iter().flat_map(|ensemble| &ensemble.silent))?;
    none(Reason::Reassigning, snapshot.reassigning.iter().map(|(topic, index)| format!("{topic}-{index}")))?;
    let those = |test: &dyn Fn(&Partition) -> bool| {
        snapshot.partitions.iter().filter(|it| test(it)).map(partition_name).collect::<Vec<_>>()
    };
    none(Reason::Offline, those(&|it| it.leader.is_none()))?;
    none(Reason::OfflineReplica, those(&|it| it.offline.iter().any(|id| !stopping.contains(id))))?;
    none(
        Reason::UnderReplicated,
        those(&|it| it.replicas.iter().any(|id| !stopping.contains(id) && !snapshot.is_in_sync(it, *id))),
    )
}

fn quorum_is_kept(snapshot: &Snapshot, stopping: &BTreeSet<i32>) -> Check {
    if snapshot.active_controller.is_none() {
        return Err(Obstacle { reason: Reason::NoController, names: Vec::new() });
    }
    // A ZooKeeper server serves only as a part of a majority.
    if let Some(ensemble) = snapshot.ensemble.as_ref().filter(|ensemble| ensemble.serving.is_empty()) {
        none(Reason::Ensemble, &ensemble.silent)?;
    }
    // With fewer than three voters, which takes a waiver, the most that can be asked is that the other stays.
    let needed = (snapshot.voters.len() / 2 + 1).min(snapshot.voters.len().saturating_sub(1));
    let staying = &snapshot.sound_voters - stopping;
    match snapshot.voters.is_disjoint(stopping) || staying.len() >= needed {
        true => Ok(()),
        false => none(Reason::NoMajority, snapshot.voters.difference(&staying)),
    }
}

fn min_isr_is_kept(snapshot: &Snapshot, stopping: &BTreeSet<i32>) -> Check {
    let falls_short = |partition: &&Partition| {
        let min_isr = snapshot.min_isr.get(&partition.topic).map_or(usize::MAX, |min_isr| min_isr.value);
        // For a topic with no replica to spare, which takes a waiver, likewise.
        let needed = min_isr.min(partition.replicas.len().saturating_sub(1));
        snapshot.live_isr(partition).filter(|id| !stopping.contains(id)).count() < needed
    };
    none(Reason::BelowMinIsr, touched(snapshot, stopping).filter(falls_short).map(partition_name))
}

fn touched<'a>(snapshot: &'a Snapshot, stopping: &'a BTreeSet<i32>) -> impl Iterator<Item = &'a Partition> {
    snapshot.partitions.iter().filter(|partition| partition.replicas.iter().any(|id| stopping.contains(id)))
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::host::{Ensemble, MinIsr};

    /// Whole, with every broker a voter and the last one active. A topic is its replicas and its min ISR.
    pub fn cluster(brokers: i32, topics: &[(&[i32], usize)]) -> Snapshot {
        let ids: BTreeSet<i32> = (1..=brokers).collect();
        let voters: BTreeSet<i32> = ids.iter().copied().take(3).collect();
        let mut snapshot = Snapshot {
            active_controller: voters.last().copied(),
            sound_voters: voters.clone(),
            voters,
            ..Snapshot::default()
        };
        (snapshot.answering, snapshot.witnesses, snapshot.brokers) = (ids.clone(), Vec::from_iter(ids.clone()), ids);
        for (number, (replicas, value)) in topics.iter().enumerate() {
            let topic: std::sync::Arc<str> = format!("t{number}").into();
            snapshot.min_isr.insert(topic.clone(), MinIsr { value: *value, is_inherited: true });
            let (replicas, isr) = (replicas.to_vec(), replicas.to_vec());
            snapshot.partitions.push(Partition {
                topic,
                index: 0,
                leader: Some(replicas[0]),
                replicas,
                isr,
                offline: vec![],
            });
        }
        snapshot
    }

    fn verdict(stopping: i32, waivers: &str, fault: impl Fn(&mut Snapshot)) -> Option<Reason> {
        let mut snapshot = cluster(4, &[(&[1, 2, 3], 2), (&[2, 3, 4], 2)]);
        fault(&mut snapshot);
        match gate(&snapshot, &[stopping].into(), &Waivers::parse([waivers]).unwrap()) {
            Verdict::Go => None,
            Verdict::NotYet(obstacle) => Some(obstacle.reason),
            Verdict::Never(trips) => panic!("{trips:?}"),
        }
    }

    #[test]
    fn by_default_the_rest_of_the_cluster_must_be_whole() {
        assert_eq!(verdict(1, "", |_| {}), None);
        assert_eq!(verdict(1, "", |it| it.partitions[1].isr = vec![2, 3]), Some(Reason::UnderReplicated));
        assert_eq!(verdict(1, "", |it| it.partitions[1].leader = None), Some(Reason::Offline));
        assert_eq!(verdict(1, "", |it| it.partitions[1].offline = vec![4]), Some(Reason::OfflineReplica));
        assert_eq!(verdict(1, "", |it| it.reassigning = [("t1".into(), 0)].into()), Some(Reason::Reassigning));
        assert_eq!(verdict(4, "", |it| it.sound_voters = [1, 3].into()), Some(Reason::VoterBehind));
        let ensemble = Ensemble { serving: vec!["a".into(), "b".into()], silent: vec!["c".into()] };
        assert_eq!(verdict(1, "", |it| it.ensemble = Some(ensemble.clone())), Some(Reason::Ensemble));
    }

    #[test]
    fn a_killed_broker_that_metadata_still_lists_does_not_count() {
        assert_eq!(verdict(1, "", |it| it.answering = [1, 2, 3].into()), Some(Reason::Silent));
        assert_eq!(verdict(2, "degraded", |it| it.answering = [1, 2, 3].into()), Some(Reason::BelowMinIsr));
    }

    #[test]
    fn degraded_leaves_the_min_isr_and_quorum_rules() {
        assert_eq!(verdict(1, "degraded", |it| it.partitions[1].isr = vec![2, 3]), None);
        assert_eq!(verdict(2, "degraded", |it| it.partitions[1].isr = vec![2, 3]), Some(Reason::BelowMinIsr));
        assert_eq!(verdict(1, "degraded", |it| it.sound_voters = [1, 3].into()), Some(Reason::NoMajority));
        assert_eq!(verdict(1, "degraded", |it| it.active_controller = None), Some(Reason::NoController));
        assert_eq!(verdict(1, "degraded", |it| it.hidden_topics = ["secret".into()].into()), Some(Reason::Unseen));
    }

    #[test]
    fn a_stalled_broker_in_no_isr_is_exempt_from_the_partition_rules_alone() {
        let out = |it: &mut Snapshot| (it.partitions[0].isr, it.partitions[1].isr) = (vec![2], vec![2, 3]);
        let stalled = |it: &mut Snapshot| (out(it), it.stalled = [1].into()).0;
        assert_eq!(verdict(1, "", out), Some(Reason::Recovering));
        assert_eq!(verdict(1, "", stalled), None);
        assert_eq!(verdict(1, "", |it| (stalled(it), it.active_controller = Some(1)).0), Some(Reason::UnderReplicated));
        assert_eq!(verdict(1, "", |it| (stalled(it), it.sound_voters = [1, 3].into()).0), Some(Reason::NoMajority));
    }

    #[test]
    fn a_topic_with_no_replica_to_spare_is_never_unless_waived() {
        let snapshot = cluster(3, &[(&[1], 1), (&[1, 2], 2), (&[2], 1)]);
        let ask = |waivers| gate(&snapshot, &[1].into(), &Waivers::parse([waivers]).unwrap());
        let Verdict::Never(trips) = ask("no-spare-replica:t0") else { panic!("it must be refused") };
        assert_eq!(trips.iter().map(Trip::waiver).collect::<Vec<_>>(), ["no-spare-replica:t1"]);
        assert_eq!(ask("no-spare-replica"), Verdict::Go);
    }

    #[test]
    fn a_lone_voter_is_never_unless_waived() {
        let ask = |waivers| gate(&cluster(1, &[]), &[1].into(), &Waivers::parse([waivers]).unwrap());
        assert!(matches!(ask(""), Verdict::Never(_)));
        assert_eq!(ask("no-spare-voter"), Verdict::Go);
    }
}

//! Drives the planner and the gate through made-up clusters that suffer faults between steps. The judge is the
//! cluster's true state, which the snapshots lag behind as Kafka's metadata does.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::{IteratorRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::gate::tests::cluster;
use super::gate::{Verdict, gate};
use super::waves::next_wave;
use super::waves::tests::turns;
use crate::guards::Waivers;
use crate::host::Snapshot;

const CLUSTERS: u64 = 10_000;

struct World {
    rng: StdRng,
    /// What the metadata says, which may be out of date.
    reported: Snapshot,
    dead: BTreeSet<i32>,
}

#[derive(Default)]
struct Tally {
    restarts: usize,
    joint_waves: usize,
    below_min_isr: usize,
    below_majority: usize,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let brokers = rng.random_range(3..=9);
        let topic = |_| {
            let mut replicas: Vec<i32> = (1..=brokers).collect();
            replicas.shuffle(&mut rng);
            replicas.truncate(rng.random_range(2..=4));
            let min_isr = rng.random_range(1..replicas.len());
            (replicas, min_isr)
        };
        let topics: Vec<_> = (0..1 + seed % 6).map(topic).collect();
        let mut reported =
            cluster(brokers, &topics.iter().map(|(replicas, min_isr)| (&replicas[..], *min_isr)).collect::<Vec<_>>());
        // Combined nodes, or controllers of their own.
        let first = if rng.random_bool(0.5) { 1 } else { 101 };
        reported.voters = (first..first + if brokers >= 5 && rng.random_bool(0.5) { 5 } else { 3 }).collect();
        reported.active_controller = Some(first);
        Self { rng, reported, dead: BTreeSet::new() }
    }

    fn suffer(&mut self) {
        let node = self.reported.nodes().into_iter().choose(&mut self.rng).unwrap();
        match self.rng.random_range(0..8) {
            0 => self.dead.extend([node]),
            1 => self.reported.partitions.iter_mut().choose(&mut self.rng).unwrap().isr.retain(|id| *id != node),
            // The sessions of the dead run out.
            2 => self.reported.partitions.iter_mut().for_each(|it| it.isr.retain(|id| !self.dead.contains(id))),
            3 => {
                self.reported.active_controller =
                    self.reported.voters.difference(&self.dead).copied().choose(&mut self.rng)
            }
            4 | 5 => self.reported.nodes().into_iter().for_each(|node| self.recover(node)),
            _ => {}
        }
    }

    fn recover(&mut self, node: i32) {
        self.dead.remove(&node);
        for partition in
            self.reported.partitions.iter_mut().filter(|it| it.replicas.contains(&node) && !it.isr.contains(&node))
        {
            partition.isr.push(node);
        }
    }

    fn snapshot(&mut self) -> Snapshot {
        let mut snapshot = self.reported.clone();
        snapshot.answering = &snapshot.brokers - &self.dead;
        snapshot.sound_voters = &snapshot.voters - &self.dead;
        snapshot.stalled = snapshot.brokers.iter().copied().filter(|_| self.rng.random_bool(0.5)).collect();
        snapshot.partitions.iter_mut().for_each(|partition| partition.leader = partition.isr.first().copied());
        snapshot
    }

    fn stop(&self, nodes: &BTreeSet<i32>, tally: &mut Tally) {
        let falls_below = |members: &mut dyn Iterator<Item = &i32>, least: usize| {
            let (going, staying): (Vec<i32>, Vec<i32>) =
                members.filter(|id| !self.dead.contains(id)).partition(|id| nodes.contains(id));
            !going.is_empty() && staying.len() < least
        };
        let Snapshot { partitions, min_isr, voters, .. } = &self.reported;
        tally.below_min_isr +=
            partitions.iter().filter(|it| falls_below(&mut it.isr.iter(), min_isr[&it.topic].value)).count();
        tally.below_majority += usize::from(falls_below(&mut voters.iter(), voters.len() / 2 + 1));
        tally.restarts += nodes.len();
        tally.joint_waves += usize::from(nodes.len() > 1);
    }
}

/// `blind` hides evidence from the planner and the gate, which is to remove the rule that reads it.
fn simulate(blind: impl Fn(&mut Snapshot)) -> Tally {
    let mut tally = Tally::default();
    for seed in 0..CLUSTERS {
        let mut world = World::new(seed);
        let waivers = Waivers::parse((seed % 2 == 0).then_some("degraded")).unwrap();
        let most = [1, 2, usize::MAX][(seed % 3) as usize];
        let mut waiting = turns(world.reported.nodes());
        let look = |world: &mut World| {
            world.suffer();
            let mut snapshot = world.snapshot();
            blind(&mut snapshot);
            snapshot
        };
        for _ in 0..20 {
            let Ok(wave) = next_wave(&look(&mut world), &waiting, most, &waivers) else { continue };
            let nodes: BTreeSet<i32> = wave.iter().flat_map(|turn| turn.nodes.iter().copied()).collect();
            // The host's other tasks run here, and the restart asks again.
            if gate(&look(&mut world), &nodes, &waivers) == Verdict::Go {
                world.stop(&nodes, &mut tally);
                nodes.into_iter().for_each(|node| world.recover(node));
                waiting.retain(|turn| !wave.contains(turn));
            }
            if waiting.is_empty() {
                break;
            }
        }
    }
    tally
}

#[test]
fn no_stop_takes_a_partition_below_its_min_isr_or_the_quorum_below_a_majority() {
    let tally = simulate(|_| {});
    assert_eq!((tally.below_min_isr, tally.below_majority), (0, 0));
    // A gate that never opened would pass too.
    assert!(tally.restarts > 50_000 && tally.joint_waves > 5_000, "{} and {}", tally.restarts, tally.joint_waves);
}

#[test]
fn without_the_min_isr_rule_partitions_are_harmed() {
    assert!(simulate(|snapshot| snapshot.min_isr.values_mut().for_each(|min_isr| min_isr.value = 0)).below_min_isr > 0);
}

#[test]
fn without_the_quorum_rule_the_majority_is_lost() {
    assert!(simulate(|snapshot| snapshot.sound_voters = snapshot.voters.clone()).below_majority > 0);
}

//! Which hosts restart next, and which together. Pure, like the gate.

use std::collections::{BTreeSet, HashSet};

use super::gate::{Verdict, brokers_out, gate};
use crate::guards::Waivers;
use crate::host::Snapshot;

/// A host that waits to restart its nodes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    pub host: String,
    pub nodes: BTreeSet<i32>,
    /// An earlier run has written its files already.
    pub is_marked: bool,
}

struct Planner<'a> {
    snapshot: &'a Snapshot,
    /// Brokers that hold replicas of one partition. Racks promise nothing about that; only the partition map does.
    sharing: HashSet<(i32, i32)>,
}

impl<'a> Planner<'a> {
    fn new(snapshot: &'a Snapshot, may_join: bool) -> Self {
        let partitions = snapshot.partitions.iter().filter(|_| may_join);
        let sharing =
            partitions.flat_map(|it| it.replicas.iter().flat_map(|a| it.replicas.iter().map(move |b| (*a, *b))));
        Self { snapshot, sharing: sharing.collect() }
    }

    fn has_controller(&self, turn: &Turn) -> bool {
        self.snapshot.active_controller.is_some_and(|id| turn.nodes.contains(&id))
    }

    fn ordered<'t>(&self, waiting: &'t [Turn]) -> Vec<&'t Turn> {
        let mut order: Vec<&Turn> = waiting.iter().collect();
        let out = brokers_out(self.snapshot);
        let is_out = |turn: &Turn| !turn.nodes.is_disjoint(&out) && !self.has_controller(turn);
        order.sort_by_cached_key(|turn| (!is_out(turn), !turn.is_marked, self.has_controller(turn)));
        order
    }

    fn pick<'t>(&self, order: &[&'t Turn], most: usize) -> Vec<&'t Turn> {
        let spare_voters = self.snapshot.voters.len().saturating_sub(1) / 2;
        let (mut wave, mut nodes) = (Vec::new(), BTreeSet::new());
        for &turn in order {
            let joined = &nodes | &turn.nodes;
            let fits = wave.len() < most
                && joined.intersection(&self.snapshot.voters).count() <= spare_voters
                && turn.nodes.iter().all(|a| nodes.iter().all(|b| !self.sharing.contains(&(*a, *b))))
                && (!self.has_controller(turn) || wave.len() + 1 == order.len());
            if wave.is_empty() || fits {
                wave.push(turn);
                nodes = joined;
            }
        }
        wave
    }
}

/// The hosts that may restart now, or what the first in line waits for.
pub fn next_wave(snapshot: &Snapshot, waiting: &[Turn], most: usize, waivers: &Waivers) -> Result<Vec<Turn>, Verdict> {
    let planner = Planner::new(snapshot, most > 1);
    let mut wave = planner.pick(&planner.ordered(waiting), most);
    loop {
        match gate(snapshot, &wave.iter().flat_map(|turn| turn.nodes.iter().copied()).collect(), waivers) {
            Verdict::Go => return Ok(wave.into_iter().cloned().collect()),
            _ if wave.len() > 1 => wave.truncate(1),
            verdict => return Err(verdict),
        }
    }
}

/// The waves if nothing moves meanwhile. `most` gives the size limit of each, counted from 0.
pub fn forecast(snapshot: &Snapshot, waiting: &[Turn], most: impl Fn(usize) -> usize) -> Vec<Vec<String>> {
    let planner = Planner::new(snapshot, (0..waiting.len()).any(|wave| most(wave) > 1));
    let (mut order, mut waves) = (planner.ordered(waiting), Vec::new());
    while !order.is_empty() {
        let wave: Vec<String> = planner.pick(&order, most(waves.len())).iter().map(|turn| turn.host.clone()).collect();
        order.retain(|turn| !wave.contains(&turn.host));
        waves.push(wave);
    }
    waves
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::roll::gate::tests::cluster;

    pub fn turns(ids: impl IntoIterator<Item = i32>) -> Vec<Turn> {
        ids.into_iter().map(|id| Turn { host: id.to_string(), nodes: [id].into(), is_marked: false }).collect()
    }

    #[test]
    fn a_broker_that_is_out_goes_first_then_marks_and_the_controller_last() {
        let mut snapshot = cluster(5, &[(&[1, 2, 3, 4, 5], 2)]);
        snapshot.active_controller = Some(1);
        snapshot.partitions[0].isr = vec![1, 2, 3, 4];
        let mut waiting = turns(1..=5);
        waiting[3].is_marked = true;
        assert_eq!(forecast(&snapshot, &waiting, |_| 1).concat(), ["5", "4", "2", "3", "1"]);
    }

    #[test]
    fn brokers_go_together_only_if_they_share_no_partition_and_the_quorum_holds() {
        let by_rack = cluster(
            6,
            &[(&[1, 2, 3], 2), (&[4, 5, 6], 2), (&[1, 5, 6], 2), (&[4, 2, 3], 2), (&[2, 6, 1], 2), (&[5, 3, 4], 2)],
        );
        assert_eq!(forecast(&by_rack, &turns(1..=6), |_| 9), [["1", "4"], ["2", "5"], ["6", "3"]]);
        assert_eq!(forecast(&cluster(3, &[]), &turns(1..=3), |_| 9), [["1"], ["2"], ["3"]]);
    }
}

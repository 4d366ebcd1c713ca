//! Where added replicas go. Pure, and the same cluster always gives the same answer.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cluster_state::{ClusterState, Snapshot};
use crate::kafka::Move;

/// The brokers that may take replicas, with their racks. Those with none count as one rack.
pub type Racks<'a> = BTreeMap<i32, Option<&'a str>>;

impl ClusterState {
    pub fn racks(&self, brokers: &BTreeSet<i32>) -> Racks<'_> {
        let rack = |id| self.configs.get(id)?.get("broker.rack")?.value.as_deref();
        brokers.iter().map(|id| (*id, rack(id))).collect()
    }
}

/// Adds replicas until each partition has as many as `wanted` says for its topic, or one on every broker.
///
/// They go to the end of the list, so what is there stays and so does the preferred leader. Each goes to a rack with
/// the fewest of its partition, and there to the broker with the fewest of its topic, then with the fewest in all.
pub fn place(snapshot: &Snapshot, racks: &Racks, wanted: impl Fn(&str) -> Option<usize>) -> Vec<Move> {
    let ids: Vec<i32> = racks.keys().copied().collect();
    let positions: HashMap<i32, usize> = ids.iter().copied().zip(0..).collect();
    let numbers: HashMap<Option<&str>, usize> = racks.values().copied().zip(0..).collect();
    let rack_of: Vec<usize> = racks.values().map(|rack| numbers[rack]).collect();
    let tally = |partitions: &[crate::kafka::Partition]| {
        let mut counts = vec![0_usize; ids.len()];
        partitions
            .iter()
            .flat_map(|it| &it.replicas)
            .filter_map(|id| positions.get(id))
            .for_each(|at| counts[*at] += 1);
        counts
    };

    let (mut in_all, mut moves) = (tally(&snapshot.partitions), Vec::new());
    for partitions in snapshot.topics() {
        let Some(wanted) = wanted(&partitions[0].topic) else { continue };
        let mut of_topic = tally(partitions);
        for partition in partitions.iter().filter(|partition| partition.replicas.len() < wanted) {
            let mut to = partition.replicas.clone();
            let (mut is_taken, mut in_rack) = (vec![false; ids.len()], vec![0_usize; ids.len()]);
            for &at in to.iter().filter_map(|id| positions.get(id)) {
                is_taken[at] = true;
                in_rack[rack_of[at]] += 1;
            }
            // Ties start elsewhere each round, so that a broker's partitions do not all fail over to one other.
            let start = moves.len() + moves.len() / ids.len().max(1);
            while to.len() < wanted {
                let free = (start..start + ids.len()).map(|at| at % ids.len()).filter(|at| !is_taken[*at]);
                let Some(at) = free.min_by_key(|at| (in_rack[rack_of[*at]], of_topic[*at], in_all[*at])) else { break };
                is_taken[at] = true;
                in_rack[rack_of[at]] += 1;
                of_topic[at] += 1;
                in_all[at] += 1;
                to.push(ids[at]);
            }
            if to != partition.replicas {
                let (topic, from) = (partition.topic.to_string(), partition.replicas.clone());
                moves.push(Move { topic, index: partition.index, from, to });
            }
        }
    }
    moves
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng};

    use super::*;
    use crate::host::generated::{huge_sizes, snapshot};

    const NAMES: [Option<&str>; 5] = [None, Some("a"), Some("b"), Some("c"), Some("d")];

    fn in_turn(brokers: i32, racks: usize) -> Racks<'static> {
        (1..=brokers).zip(NAMES[..racks].iter().copied().cycle()).collect()
    }

    /// The most replicas on a broker, less the fewest.
    fn spread<'a>(racks: &Racks, moves: impl IntoIterator<Item = &'a Move>) -> usize {
        let mut loads: BTreeMap<i32, usize> = racks.keys().map(|id| (*id, 0)).collect();
        moves.into_iter().flat_map(|it| &it.to).for_each(|id| *loads.get_mut(id).unwrap() += 1);
        loads.values().max().unwrap() - loads.values().min().unwrap()
    }

    #[test]
    fn in_any_cluster_replicas_stay_and_the_new_ones_reach_as_many_racks_as_can_be() {
        for seed in 0..1000 {
            let mut random = StdRng::seed_from_u64(seed);
            let brokers = random.random_range(1..10);
            let racks: Racks = (1..=brokers).map(|id| (id, NAMES[random.random_range(0..5)])).collect();
            let mut snapshot = snapshot(brokers, &[("a", random.random_range(1..20), 1), ("b", 3, 1), ("other", 5, 1)]);
            for partition in &mut snapshot.partitions {
                partition.replicas = (1..=brokers).collect();
                partition.replicas.shuffle(&mut random);
                partition.replicas.truncate(random.random_range(1..4));
            }
            let wanted = random.random_range(1..6);
            let moves = place(&snapshot, &racks, |topic| (topic != "other").then_some(wanted));

            let reachable = wanted.min(racks.len());
            let short = snapshot.partitions.iter().filter(|it| &*it.topic != "other" && it.replicas.len() < reachable);
            let short: Vec<_> = short.map(|it| (&*it.topic, it.index, &it.replicas)).collect();
            assert_eq!(Vec::from_iter(moves.iter().map(|it| (&*it.topic, it.index, &it.from))), short, "seed {seed}");
            let racks_of = |ids: &[i32]| ids.iter().map(|id| racks[id]).collect::<BTreeSet<_>>().len();
            let all_racks = racks.values().collect::<BTreeSet<_>>().len();
            for it in &moves {
                assert!(it.to.starts_with(&it.from), "seed {seed}: {it:?}");
                assert_eq!([it.to.len(), BTreeSet::from_iter(&it.to).len()], [reachable; 2], "seed {seed}: {it:?}");
                let most = all_racks.min(racks_of(&it.from) + it.added().count());
                assert_eq!(racks_of(&it.to), most, "seed {seed}: {it:?}");
            }
        }
    }

    #[test]
    fn with_equal_racks_each_topic_ends_up_level() {
        for seed in 0..500 {
            let mut random = StdRng::seed_from_u64(seed);
            let rack_count = [1, 3, 4][random.random_range(0..3)];
            let brokers = rack_count as i32 * random.random_range(3..6);
            let sizes = ["a", "b", "c"].map(|topic| (topic, random.random_range(1..80), 1));
            let racks = in_turn(brokers, rack_count);
            let moves = place(&snapshot(brokers, &sizes), &racks, |_| Some(3));
            for of_topic in moves.chunk_by(|a, b| a.topic == b.topic) {
                assert!(spread(&racks, of_topic) <= 2, "seed {seed}");
            }
            assert!(spread(&racks, &moves) <= 4, "seed {seed}");
        }
    }

    #[test]
    fn small_topics_fill_the_emptiest_brokers() {
        let mut snapshot = snapshot(5, &[("a", 1, 1), ("b", 1, 1), ("c", 1, 1), ("full", 30, 1)]);
        snapshot.partitions.iter_mut().for_each(|it| it.replicas = vec![if &*it.topic == "full" { 2 } else { 1 }]);
        let moves = place(&snapshot, &in_turn(5, 1), |topic| (topic != "full").then_some(2));
        assert_eq!(BTreeSet::from_iter(moves.iter().flat_map(Move::added)), [3, 4, 5].into());
    }

    #[test]
    fn a_brokers_partitions_fail_over_to_several_others() {
        let moves = place(&snapshot(6, &[("t", 120, 1)]), &in_turn(6, 3), |_| Some(3));
        for leader in 1..=6 {
            let heirs: BTreeSet<i32> = moves.iter().filter(|it| it.to[0] == leader).map(|it| it.to[1]).collect();
            assert!(heirs.len() > 1, "{leader}: {heirs:?}");
        }
    }

    #[test]
    fn the_replicas_of_a_huge_cluster_are_placed_level() {
        let racks = in_turn(200, 4);
        for snapshot in huge_sizes() {
            let began = std::time::Instant::now();
            let moves = place(&snapshot, &racks, |_| Some(4));
            println!("{} partitions: placing a replica of each took {:?}", moves.len(), began.elapsed());
            assert_eq!(moves.len(), snapshot.partitions.len());
            assert!(spread(&racks, &moves) <= 20, "{}", spread(&racks, &moves));
        }
    }
}

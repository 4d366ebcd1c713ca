//! The roll's decisions at the size of the largest clusters. The times are printed for the benchmark.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::elect::misplaced;
use super::gate::{Obstacle, Reason, Verdict, gate};
use super::proof::{dropped_out, in_sync_set};
use super::waves::tests::turns;
use super::waves::{forecast, next_wave};
use crate::guards::Waivers;
use crate::host::generated::huge_sizes;
use crate::host::{Load, Snapshot};

fn timed<T>(snapshot: &Snapshot, what: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    println!("{} partitions: {what} took {:?}", snapshot.partitions.len(), began.elapsed());
    result
}

#[test]
fn it_is_gated_and_planned() {
    let (waiting, waivers) = (turns(1..=200), Waivers::default());
    for snapshot in huge_sizes() {
        assert_eq!(timed(&snapshot, "the gate", || gate(&snapshot, &[7].into(), &waivers)), Verdict::Go);
        let wave = timed(&snapshot, "the next wave", || next_wave(&snapshot, &waiting, usize::MAX, &waivers)).unwrap();
        // Each broker shares partitions with the two before it and the two after it.
        assert_eq!(wave, turns((2..=197).step_by(3)));
        let waves = timed(&snapshot, "the forecast of all waves", || forecast(&snapshot, &waiting, |_| usize::MAX));
        let hosts = waves.concat();
        assert_eq!((hosts.len(), BTreeSet::from_iter(&hosts).len(), &*hosts[199]), (200, 200, "1"));
        assert!(waves.len() <= 5, "{waves:?}");
    }
}

#[test]
fn a_broker_that_drops_out_is_noticed() {
    for mut snapshot in huge_sizes() {
        let (proof, each) = (in_sync_set(&snapshot, 9), snapshot.partitions.len() / 200);
        for partition in &mut snapshot.partitions {
            partition.isr.retain(|id| *id != 9);
            partition.leader = partition.isr.first().copied();
        }
        let proved: BTreeMap<_, _> = (1..=200).map(|id| (id, &proof)).collect();
        let dropped = timed(&snapshot, "watching the rolled brokers", || dropped_out(&snapshot, &proved));
        assert_eq!(Vec::from_iter(dropped.iter().map(|(id, names)| (*id, names.len()))), [(9, 3 * each)]);
        let verdict = timed(&snapshot, "a shut gate", || gate(&snapshot, &[100].into(), &Waivers::default()));
        assert!(matches!(verdict, Verdict::NotYet(Obstacle { reason: Reason::UnderReplicated, .. })));
        assert_eq!(timed(&snapshot, "finding what to elect", || misplaced(&snapshot).count()), each);
        let loads = timed(&snapshot, "the counts of `status`", || snapshot.loads());
        assert_eq!(loads[&9], Load { replicas: 3 * each, preferred: each, misplaced: each, ..Load::default() });
        assert_eq!((loads[&10].leaders, loads[&10].in_sync), (2 * each, 3 * each));
    }
}

//! Has a restarted node rejoined? Pure, like the gate.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use crate::host::{Node, Snapshot, partition_name};
use crate::kafka::Partition;
use crate::model::{count, some_of};

pub type PartitionSet = HashSet<(Arc<str>, i32)>;

#[derive(Debug, PartialEq, Eq)]
pub struct Lack {
    pub text: String,
    /// Falls as the node comes nearer.
    pub distance: usize,
    /// The bytes of the replicas that are behind, which grow while they catch up.
    pub bytes: u64,
}

pub fn in_sync_set(snapshot: &Snapshot, id: i32) -> PartitionSet {
    snapshot.partitions.iter().filter(|it| it.isr.contains(&id)).map(|it| (it.topic.clone(), it.index)).collect()
}

/// Those of `owed` whose ISR the broker is out of. With no `owed`, all its replicas count.
fn behind<'a>(snapshot: &'a Snapshot, id: i32, owed: Option<&PartitionSet>) -> Vec<&'a Partition> {
    let is_owed = |it: &Partition| owed.is_none_or(|owed| owed.contains(&(it.topic.clone(), it.index)));
    snapshot.replicas_on(id).filter(|it| is_owed(it) && !snapshot.is_in_sync(it, id)).collect()
}

/// For each broker that has left an ISR in which it was proved to be, the names of those partitions.
pub fn dropped_out(snapshot: &Snapshot, proved: &BTreeMap<i32, &PartitionSet>) -> BTreeMap<i32, Vec<String>> {
    let mut dropped: BTreeMap<i32, Vec<String>> = BTreeMap::new();
    for partition in &snapshot.partitions {
        for id in partition.replicas.iter().filter(|id| !partition.isr.contains(id)) {
            if proved.get(id).is_some_and(|proved| proved.contains(&(partition.topic.clone(), partition.index))) {
                dropped.entry(*id).or_default().push(partition_name(partition));
            }
        }
    }
    dropped
}

/// What is still lacking. An open port proves nothing: the broker and a second one must both report it in sync.
pub fn lack(snapshot: &Snapshot, node: &Node, owed: Option<&PartitionSet>) -> Option<Lack> {
    let waiting = |text: &str, distance| Some(Lack { text: text.to_owned(), distance, bytes: 0 });
    if node.is_broker() {
        if !snapshot.witnesses.contains(&node.id) {
            return waiting("the broker to answer", usize::MAX - 1);
        }
        let behind = behind(snapshot, node.id, owed);
        if !behind.is_empty() {
            let names = some_of(behind.iter().map(|it| partition_name(it)));
            let sizes =
                behind.iter().filter_map(|it| snapshot.replica_bytes.get(&(node.id, it.topic.to_string(), it.index)));
            let text = format!("{} to catch up: {names}", count(behind.len(), "partition"));
            return Some(Lack { text, distance: behind.len(), bytes: sizes.sum() });
        }
    }
    if snapshot.voters.contains(&node.id) && !snapshot.sound_voters.contains(&node.id) {
        return waiting("its controller to catch up with the quorum", 0);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::roll::gate::tests::cluster;

    #[test]
    fn only_the_brokers_own_word_full_isrs_and_the_quorum_are_proof() {
        let node = Node { id: 1, ..Node::default() };
        let whole = cluster(3, &[(&[1, 2, 3], 2), (&[2, 1, 3], 2)]);
        let lacking = |fault: &dyn Fn(&mut Snapshot)| {
            let mut snapshot = whole.clone();
            fault(&mut snapshot);
            lack(&snapshot, &node, Some(&in_sync_set(&whole, 1))).map(|lack| lack.text)
        };
        assert_eq!(lacking(&|_| {}), None);
        assert_eq!(lacking(&|it| it.witnesses = [2, 3].into()).unwrap(), "the broker to answer");
        assert_eq!(lacking(&|it| it.partitions[1].isr = vec![2, 3]).unwrap(), "1 partition to catch up: t1-0");
        assert_eq!(lacking(&|it| it.partitions[0].offline = vec![1]).unwrap(), "1 partition to catch up: t0-0");
        assert!(lacking(&|it| it.sound_voters = [2, 3].into()).unwrap().contains("quorum"));
    }
}

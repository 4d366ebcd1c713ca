//! What a cluster said about itself at one moment. Plain data: the gate and the modules decide from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::topic_changes::TopicDetails;
use super::topic_view::Forecasts;
use crate::kafka::{Config, Partition, Source, Type};
use crate::model::Result;

pub const MIN_ISR: &str = "min.insync.replicas";

pub type Configs = BTreeMap<String, Config>;

/// By cluster id.
pub type ClusterStates = HashMap<String, Result<Arc<ClusterState>>>;

#[derive(Clone, Debug, Default)]
pub struct ClusterState {
    pub snapshot: Snapshot,
    /// The running configuration of each node that answered.
    pub configs: BTreeMap<i32, Configs>,
    /// The snapshot's, worked out once for all hosts.
    pub loads: BTreeMap<i32, Load>,
    /// With Eligible Leader Replicas on, only the cluster's own min ISR counts.
    pub has_eligible_leader_replicas: bool,
    pub topics: Option<TopicDetails>,
    pub forecasts: Forecasts,
}

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// Those that are registered or hold a replica.
    pub brokers: BTreeSet<i32>,
    /// Those that answered just now. Metadata alone lists a killed broker as in sync for many seconds.
    pub answering: BTreeSet<i32>,
    /// The brokers whose metadata this is. A replica is in an ISR only if all of them say so.
    pub witnesses: Vec<i32>,
    pub partitions: Vec<Partition>,
    pub min_isr: HashMap<Arc<str>, MinIsr>,
    /// Empty under ZooKeeper.
    pub voters: BTreeSet<i32>,
    /// The voters that are alive and caught up.
    pub sound_voters: BTreeSet<i32>,
    pub active_controller: Option<i32>,
    pub ensemble: Option<Ensemble>,
    pub reassigning: BTreeSet<(String, i32)>,
    /// Topics on a witness's disks that its metadata left out.
    pub hidden_topics: BTreeSet<String>,
    /// The size of each replica on each witness.
    pub replica_bytes: HashMap<(i32, String, i32), u64>,
    /// Running brokers that were watched and found neither recovering nor catching up.
    pub stalled: BTreeSet<i32>,
}

/// A broker's counts of partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub replicas: usize,
    /// By the metadata alone.
    pub in_isr: usize,
    pub in_sync: usize,
    pub leaders: usize,
    pub preferred: usize,
    /// Those that it should lead and does not.
    pub misplaced: usize,
    /// Those of them in which it is in sync.
    pub electable: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MinIsr {
    pub value: usize,
    /// The topic has none of its own, so a change to the brokers' moves it.
    pub is_inherited: bool,
}

/// The servers of `zookeeper.connect`.
#[derive(Clone, Debug, Default)]
pub struct Ensemble {
    pub serving: Vec<String>,
    pub silent: Vec<String>,
}

impl ClusterState {
    pub fn load_of(&self, broker: i32) -> Load {
        self.loads.get(&broker).copied().unwrap_or_default()
    }
}

impl Snapshot {
    pub fn nodes(&self) -> BTreeSet<i32> {
        &self.brokers | &self.voters
    }

    /// Where to send a request for the controller. Under KRaft any broker passes it on.
    pub fn admin_broker(&self) -> i32 {
        let controller = self.active_controller.filter(|_| self.voters.is_empty());
        controller.or(self.witnesses.first().copied()).unwrap_or_default()
    }

    pub fn live_isr<'a>(&'a self, partition: &'a Partition) -> impl Iterator<Item = i32> + 'a {
        partition.isr.iter().copied().filter(|id| self.is_in_sync(partition, *id))
    }

    pub fn is_in_sync(&self, partition: &Partition, broker: i32) -> bool {
        partition.isr.contains(&broker) && self.answering.contains(&broker) && !partition.offline.contains(&broker)
    }

    pub fn replicas_on(&self, broker: i32) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(move |partition| partition.replicas.contains(&broker))
    }

    /// For each broker that holds a replica.
    pub fn loads(&self) -> BTreeMap<i32, Load> {
        let mut loads: BTreeMap<i32, Load> = BTreeMap::new();
        for partition in &self.partitions {
            for (place, &id) in partition.replicas.iter().enumerate() {
                let (is_in_sync, leads) = (self.is_in_sync(partition, id), partition.leader == Some(id));
                let (load, is_misplaced) = (loads.entry(id).or_default(), place == 0 && !leads);
                load.replicas += 1;
                load.in_isr += usize::from(partition.isr.contains(&id));
                load.in_sync += usize::from(is_in_sync);
                load.leaders += usize::from(leads);
                load.preferred += usize::from(place == 0);
                load.misplaced += usize::from(is_misplaced);
                load.electable += usize::from(is_misplaced && is_in_sync);
            }
        }
        loads
    }

    /// The topics that take their min ISR from the brokers and have at most this many replicas.
    pub fn inheriting_topics(&self, most_replicas: usize) -> BTreeSet<&str> {
        let inherits = |topic: &str| self.min_isr.get(topic).is_none_or(|min_isr| min_isr.is_inherited);
        let thin = self.partitions.iter().filter(|partition| partition.replicas.len() <= most_replicas);
        thin.map(|partition| &*partition.topic).filter(|topic| inherits(topic)).collect()
    }
}

pub fn partition_name(partition: &Partition) -> String {
    format!("{}-{}", partition.topic, partition.index)
}

pub fn is_dynamic(config: &Config) -> bool {
    matches!(config.source, Source::DynamicBroker | Source::DynamicCluster)
}

/// The value that `source` gives under exactly this name.
pub fn value_from<'a>(config: &'a Config, key: &str, source: Source) -> Option<&'a str> {
    config.synonyms.iter().find(|(name, _, from)| name == key && *from == source)?.1.as_deref()
}

/// Whether Kafka parses two texts to the same value.
pub fn same_value(kind: &Type, a: &str, b: &str) -> bool {
    let (a, b) = (a.trim(), b.trim());
    a == b
        || match kind {
            Type::Boolean => a.eq_ignore_ascii_case(b),
            Type::Int | Type::Short | Type::Long => a.parse::<i64>().is_ok_and(|a| b.parse() == Ok(a)),
            Type::Double => a.parse::<f64>().is_ok_and(|a| b.parse() == Ok(a)),
            Type::List => a.split(',').map(str::trim).eq(b.split(',').map(str::trim)),
            _ => false,
        }
}

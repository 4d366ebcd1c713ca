//! Asks Kafka's own client library, on a host that no test restarts, what is true of a cluster.

use super::{script, wait_until};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::Mutex;

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub index: i32,
    pub leader: Option<i32>,
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
}

impl Partition {
    pub fn is_in_sync(&self) -> bool {
        self.leader.is_some() && self.isr.len() == self.replicas.len()
    }

    pub fn has_preferred_leader(&self) -> bool {
        self.leader == self.replicas.first().copied()
    }
}

#[derive(Debug, Deserialize)]
pub struct Setting {
    pub value: Option<String>,
    /// Kafka's name for it, such as `STATIC_BROKER_CONFIG` or `DYNAMIC_DEFAULT_BROKER_CONFIG`.
    pub source: String,
}

#[derive(Debug, Deserialize)]
pub struct Produced {
    pub acknowledged: u64,
    pub failed: u64,
    /// Acknowledged, and not read back.
    pub missing: u64,
    pub slowest_send_ms: u64,
}

pub struct Witness {
    lab: String,
    cluster: u8,
    /// Starts at the first question and answers all later ones.
    jvm: Mutex<Option<Jvm>>,
}

impl Witness {
    pub(super) fn new(lab: &str, cluster: u8) -> Witness {
        Witness { lab: lab.to_owned(), cluster, jvm: Mutex::new(None) }
    }

    /// Returns once the topic's partitions have leaders. `config` holds `key=value` words.
    pub fn create_topic(&self, name: &str, partitions: usize, replicas: usize, config: &[&str]) {
        self.ask::<String>(&format!("create {name} {partitions} {replicas} {}", config.join(" "))).unwrap();
        wait_until(&format!("{name} has leaders"), || {
            let all = self.ask::<Vec<Partition>>("partitions").unwrap_or_default();
            all.iter().filter(|partition| partition.topic == name && partition.leader.is_some()).count() == partitions
        });
    }

    /// Every partition of every topic, internal ones included.
    pub fn partitions(&self) -> Vec<Partition> {
        self.settled("partitions")
    }

    /// Just after a kill, the cluster still lists the dead broker as in sync.
    pub fn wait_until_in_sync(&self) {
        wait_until("every replica is in sync", || self.partitions().iter().all(Partition::is_in_sync));
    }

    pub fn quorum_leader(&self) -> i32 {
        self.settled("quorum-leader")
    }

    /// Only in ZooKeeper mode: under KRaft, Kafka names a random broker.
    pub fn zookeeper_controller(&self) -> i32 {
        self.settled("controller")
    }

    pub fn broker_config(&self, id: i32) -> BTreeMap<String, Setting> {
        self.settled(&format!("configs BROKER {id}"))
    }

    /// The dynamic defaults of all brokers.
    pub fn cluster_config(&self) -> BTreeMap<String, Setting> {
        self.settled("configs BROKER")
    }

    pub fn topic_config(&self, topic: &str) -> BTreeMap<String, Setting> {
        self.settled(&format!("configs TOPIC {topic}"))
    }

    /// Returns once the first record is acknowledged; about 40 a second follow, on all partitions in turn.
    pub fn producer(&self, topic: &str) -> Producer {
        let mut jvm = self.start(&["produce", topic]);
        assert_eq!(jvm.read::<String>(), "writing");
        Producer(jvm)
    }

    /// Asks again while the answer is an error, as it can be until news has reached every broker.
    fn settled<T: DeserializeOwned>(&self, request: &str) -> T {
        let mut answer = None;
        wait_until(&format!("the witness answers '{request}'"), || {
            answer = self.ask(request).inspect_err(|error| eprintln!("witness: {request}: {error}")).ok();
            answer.is_some()
        });
        answer.unwrap()
    }

    fn ask<T: DeserializeOwned>(&self, request: &str) -> Result<T, String> {
        let mut jvm = self.jvm.lock().unwrap();
        let jvm = jvm.get_or_insert_with(|| self.start(&[]));
        writeln!(jvm.child.stdin.as_ref().unwrap(), "{request}").unwrap();
        jvm.read()
    }

    fn start(&self, args: &[&str]) -> Jvm {
        let mut command = script("witness", &self.lab);
        command.arg(self.cluster.to_string()).args(args).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Jvm { output: BufReader::new(child.stdout.take().unwrap()), child }
    }
}

pub struct Producer(Jvm);

impl Producer {
    /// Stops writing, waits for the open sends, and reads the topic back.
    pub fn finish(mut self) -> Produced {
        drop(self.0.child.stdin.take());
        self.0.read()
    }
}

struct Jvm {
    child: Child,
    output: BufReader<ChildStdout>,
}

impl Jvm {
    fn read<T: DeserializeOwned>(&mut self) -> T {
        let mut line = String::new();
        self.output.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap_or_else(|error| panic!("the witness said {line:?}: {error}"))
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

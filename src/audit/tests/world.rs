//! A cluster with nothing wrong, and ways to spoil it.

use std::collections::BTreeMap;
use std::sync::Arc;

use minijinja::value::Serde;
use serde_json::{Value, json};

use crate::audit::{Audit, Intent, client};
use crate::engine::{ClusterEvidence, Evidence, HostVariables, NodeEvidence};
use crate::formats::jvm;
use crate::host::{
    ClusterState, Folder, Link, MIN_ISR, MinIsr, Node, Process, Stored, SurveyedTopic, Usage, topics_of, words,
};
use crate::kafka::{Config, Partition, Source, Type};
use crate::model::HostPlan;

pub const GIB: u64 = 1 << 30;

const SETTINGS: [(&str, &str); 9] = [
    ("process.roles", "broker"),
    ("listeners", "SSL://:9092"),
    ("num.partitions", "6"),
    ("num.io.threads", "8"),
    ("auto.create.topics.enable", "false"),
    ("auto.leader.rebalance.enable", "true"),
    ("controlled.shutdown.enable", "true"),
    ("message.max.bytes", "1048588"),
    ("offsets.topic.replication.factor", "3"),
];
const TOPIC_SETTINGS: [(&str, &str); 8] = [
    ("cleanup.policy", "delete"),
    ("retention.ms", "604800000"),
    ("retention.bytes", "-1"),
    ("local.retention.bytes", "-2"),
    ("segment.ms", "604800000"),
    ("segment.bytes", "1073741824"),
    ("max.message.bytes", "1048588"),
    ("unclean.leader.election.enable", "false"),
];

pub struct World {
    pub evidence: Evidence,
    pub variables: HostVariables,
    pub waive: Vec<String>,
    pub client: Option<String>,
}

pub fn folder(path: &str, disks: &[&str]) -> Folder {
    Folder {
        path: path.into(),
        real_path: path.into(),
        file_system: "xfs".into(),
        device: path.into(),
        disks: disks.iter().map(|disk| disk.to_string()).collect(),
        raid: (disks.len() > 1).then(|| "raid10".into()),
        used_bytes: 500 * GIB,
        free_bytes: 500 * GIB,
        ..Folder::default()
    }
}

fn node(id: i32) -> NodeEvidence {
    let process = Process {
        id: Default::default(),
        unit: None,
        command: jvm::kafka_command_line(&words("java kafka.Kafka server.properties")).unwrap(),
        environment: BTreeMap::new(),
        executable: String::new(),
        folder: "/".into(),
        uid: 0,
        gid: 0,
        groups: Vec::new(),
        open_files: (100_000, 100_000),
    };
    let properties = [("log.dirs".to_owned(), "/data".to_owned())].into();
    NodeEvidence {
        node: Node { host: format!("b{id}"), id, properties, process: Some(Arc::new(process)), ..Node::default() },
        kafka_version: Some("4.1.0".into()),
        data: vec![folder("/data", &["sdb", "sdc"])],
        root: Some(folder("/", &["sda"])),
        application_logs: vec![folder("/var/log", &["sda"])],
        usage: Some(Usage { descriptors: 900, memory_maps: 900, java: Some("21.0.4".into()) }),
        heap: 6 * GIB,
        memory: 32 * GIB,
        max_map_count: Some(262_144),
        swappiness: Some(1),
        services: Vec::new(),
        link: Some(Link { name: "eth0".into(), megabits: 10_000 }),
    }
}

impl World {
    /// Three brokers in three racks, and the topic `t0`.
    pub fn healthy() -> Self {
        Self::new(3, 1, 6, 3)
    }

    pub fn new(brokers: i32, topics: i32, partitions: i32, replicas: i32) -> Self {
        let (ids, mut state) = (1..=brokers, ClusterState::default());
        (state.snapshot.brokers, state.snapshot.answering) = (ids.clone().collect(), ids.clone().collect());
        for topic in 0..topics {
            let name: Arc<str> = format!("t{topic}").into();
            state.snapshot.min_isr.insert(name.clone(), MinIsr { value: 2, is_inherited: true });
            state.snapshot.partitions.extend((0..partitions).map(|index| {
                let replicas: Vec<i32> =
                    (0..replicas).map(|n| (topic * partitions + index + n) % brokers + 1).collect();
                let (topic, leader, isr) = (name.clone(), Some(replicas[0]), replicas.clone());
                Partition { topic, index, leader, replicas, isr, offline: Vec::new() }
            }));
        }
        let mut cluster = ClusterEvidence { id: "c".into(), ..ClusterEvidence::default() };
        cluster.survey.topics = topics_of(&state.snapshot.partitions);
        for topic in &mut cluster.survey.topics {
            topic.settings = TOPIC_SETTINGS.into_iter().map(|(key, value)| (key, (value.into(), false))).collect();
            (topic.sizes, topic.bytes_per_second) = (vec![GIB; partitions as usize], Some(20_000.0));
        }
        cluster.survey.stored = ids.clone().map(|id| (id, Stored { bytes: 500 * GIB, free_bytes: None })).collect();
        cluster.nodes = ids.clone().map(node).collect();
        cluster.names = ids.clone().map(|id| (id, format!("b{id}"))).collect();
        cluster.state = Arc::new(state);

        let mut evidence = Evidence::default();
        evidence.plan.hosts =
            cluster.names.values().map(|it| HostPlan { name: it.clone(), ..Default::default() }).collect();
        let variables = cluster.names.values().map(|name| (name.clone(), BTreeMap::new())).collect();
        evidence.clusters.push(cluster);
        let mut world = Self { evidence, variables, waive: Vec::new(), client: None };
        world.declare("kmend_profile", json!("balanced"));
        SETTINGS.iter().for_each(|(key, value)| world.set_all(key, value));
        for id in ids {
            world.set(id, "broker.rack", &format!("r{}", id % 3));
            world.set(id, "advertised.listeners", &format!("SSL://b{id}:9092"));
        }
        world
    }

    pub fn cluster(&mut self) -> &mut ClusterEvidence {
        &mut self.evidence.clusters[0]
    }

    pub fn state(&mut self) -> &mut ClusterState {
        Arc::make_mut(&mut self.cluster().state)
    }

    /// `b1`
    pub fn host(&mut self) -> &mut NodeEvidence {
        &mut self.cluster().nodes[0]
    }

    pub fn disk(&mut self) -> &mut Folder {
        &mut self.host().data[0]
    }

    pub fn usage(&mut self) -> &mut Usage {
        self.host().usage.as_mut().unwrap()
    }

    pub fn log_dirs(&mut self, folders: &[Folder]) {
        let paths: Vec<&str> = folders.iter().map(|folder| &*folder.path).collect();
        self.host().node.properties.insert("log.dirs".into(), paths.join(","));
        self.host().data = folders.to_vec();
    }

    pub fn versions(&mut self, kafka: &str, java: &str) {
        for node in &mut self.cluster().nodes {
            (node.kafka_version, node.usage.as_mut().unwrap().java) = (Some(kafka.into()), Some(java.into()));
        }
    }

    pub fn set(&mut self, id: i32, key: &str, value: &str) {
        let (value, source, synonyms) = (Some(value.into()), Source::Static, Vec::new());
        let config = Config { value, source, kind: Type::String, sensitive: false, synonyms };
        self.state().configs.entry(id).or_default().insert(key.into(), config);
    }

    pub fn set_all(&mut self, key: &str, value: &str) {
        self.state().snapshot.brokers.clone().into_iter().for_each(|id| self.set(id, key, value));
    }

    pub fn zookeeper(&mut self, connect: &str) {
        self.set_all("process.roles", "");
        self.set_all("zookeeper.connect", connect);
    }

    pub fn topics(&mut self) -> impl Iterator<Item = &mut SurveyedTopic> {
        self.cluster().survey.topics.iter_mut()
    }

    /// Gives every topic these settings of its own.
    pub fn configure(&mut self, settings: &'static str) {
        for (key, value) in settings.split(' ').filter_map(|setting| setting.split_once('=')) {
            self.topics().for_each(|topic| drop(topic.settings.insert(key, (value.into(), true))));
        }
    }

    pub fn traffic(&mut self, bytes_per_second: f64) {
        self.topics().for_each(|topic| topic.bytes_per_second = Some(bytes_per_second));
    }

    pub fn min_isr(&mut self, value: usize, is_inherited: bool) {
        self.state().snapshot.min_isr.values_mut().for_each(|it| *it = MinIsr { value, is_inherited });
    }

    pub fn declare(&mut self, name: &'static str, value: Value) {
        self.variables.values_mut().for_each(|set| drop(set.insert(name, Serde(&value).into())));
    }

    pub fn audit(&self) -> Audit {
        let intent = Intent::read(&self.variables, &self.waive).unwrap();
        let profile = intent.profile(&intent.hosts()).unwrap();
        let check = |text: &String| ("app".to_owned(), client::check("app", text.as_bytes(), profile).unwrap());
        let clients = Vec::from_iter(self.client.iter().map(check));
        Audit::of(&self.evidence, &intent, &clients, jiff::civil::date(2026, 6, 1)).unwrap()
    }

    pub fn ids(&self) -> Vec<&'static str> {
        self.audit().groups.iter().map(|group| group.rule.id).collect()
    }

    pub fn proposal(&self) -> Value {
        self.audit().fixes.remove(0).variables.into()
    }

    /// Does to the evidence what an apply of the proposed variables would do to the cluster.
    pub fn apply(&mut self) {
        let proposal = self.proposal();
        let text = |value: &Value| value.as_str().map_or(value.to_string(), str::to_owned);
        let entries = |map: &Value| map.as_object().cloned().unwrap_or_default();
        for node in &mut self.cluster().nodes {
            let kernel = |key: &str| proposal["kmend_sysctl"][key].as_u64();
            node.swappiness = kernel("vm.swappiness").or(node.swappiness);
            node.max_map_count = kernel("vm.max_map_count").or(node.max_map_count);
            node.heap = proposal["kmend_heap"].as_str().and_then(jvm::parse_size).unwrap_or(node.heap);
            let limit = &mut Arc::make_mut(node.node.process.as_mut().unwrap()).open_files.0;
            *limit = proposal["kmend_nofile"].as_u64().unwrap_or(*limit);
        }
        for (key, value) in entries(&proposal["kmend_properties"]) {
            self.set_all(&key, &text(&value));
            let inheriting = self.state().snapshot.min_isr.values_mut().filter(|it| key == MIN_ISR && it.is_inherited);
            inheriting.for_each(|it| it.value = text(&value).parse().unwrap());
        }
        for entry in proposal["kmend_topics"].as_array().into_iter().flatten() {
            let name = entry["name"].as_str().unwrap();
            let snapshot = &mut self.state().snapshot;
            for partition in snapshot.partitions.iter_mut().filter(|partition| &*partition.topic == name) {
                let (first, brokers) = (partition.replicas[0] - 1, snapshot.brokers.len() as i32);
                let count = entry["replication_factor"].as_i64().unwrap_or(partition.replicas.len() as i64) as i32;
                partition.replicas = (0..count).map(|n| (first + n) % brokers + 1).collect();
            }
            if let Some(value) = entry["config"][MIN_ISR].as_u64() {
                snapshot.min_isr.insert(name.into(), MinIsr { value: value as usize, is_inherited: false });
            }
            for (key, setting) in &mut self.topics().find(|topic| &*topic.name == name).unwrap().settings {
                *setting = entry["config"].get(key).map_or(setting.clone(), |value| (text(value), true));
            }
        }
    }
}

//! For every rule, a cluster that trips it and a near miss that does not.

use std::collections::BTreeSet;

use serde_json::json;

use super::world::{GIB, World, folder};
use crate::audit::{client, rules};
use crate::host::{Link, Service};
use crate::model::{Change, ChangeKind};

type Spoil = fn(&mut World);

fn fill(world: &mut World, percents: [u64; 3]) {
    for (node, percent) in world.cluster().nodes.iter_mut().zip(percents) {
        (node.data[0].used_bytes, node.data[0].free_bytes) = (percent * GIB, (100 - percent) * GIB);
    }
}

fn tiered(world: &mut World, kafka: &str) {
    world.versions(kafka, "17.0.1");
    world.log_dirs(&[folder("/a", &["sdb"]), folder("/b", &["sdc"])]);
    world.host().node.properties.insert("remote.log.storage.system.enable".into(), "true".into());
}

fn neighbour(world: &mut World, name: &str, bytes: u64, is_server: bool) {
    world.host().services.push(Service { name: name.into(), bytes, is_server });
}

fn producer(world: &mut World, request: u64) {
    world.client = Some(format!("bootstrap.servers=a:1,b:1\nacks=all\nmax.request.size={request}"));
}

fn cleaner_off(world: &mut World, policy: &'static str) {
    world.set_all("log.cleaner.enable", "false");
    world.configure(policy);
}

const CASES: &[(&str, Spoil, Spoil)] = &[
    (
        "host-untuned",
        |w| w.evidence.plan.hosts[0].changes.push(Change::new(ChangeKind::Kernel, "vm.x", "-vm.x=1\n+vm.x=2\n")),
        |w| w.evidence.plan.hosts[0].notes.push("a note".into()),
    ),
    ("host-restart-pending", |w| w.evidence.plan.hosts[0].restart_pending.push("a: 1 -> 2".into()), |_| ()),
    ("host-data-in-tmp", |w| w.disk().real_path = "/tmp/kafka".into(), |w| w.disk().real_path = "/tmpdata".into()),
    ("host-data-on-network", |w| w.disk().network = Some("nfs4".into()), |_| ()),
    ("host-data-on-system-disk", |w| w.host().root = Some(folder("/", &["sdb"])), |_| ()),
    ("host-data-with-logs", |w| w.host().application_logs[0].device = "/data".into(), |_| ()),
    ("host-file-system", |w| w.disk().file_system = "btrfs".into(), |w| w.disk().file_system = "ext4".into()),
    ("host-zfs", |w| w.disk().file_system = "zfs".into(), |w| w.disk().file_system = "ext4".into()),
    (
        "host-single-disk",
        |w| w.log_dirs(&[folder("/a", &["sdb"])]),
        |w| w.log_dirs(&[folder("/a", &["sdb"]), folder("/b", &["sdc"])]),
    ),
    ("host-parity-raid", |w| w.disk().raid = Some("raid6".into()), |w| w.disk().raid = Some("raid10".into())),
    (
        "host-log-dirs-share-device",
        |w| w.log_dirs(&[folder("/a", &["sdb", "sdc"]), folder("/b", &["sdb", "sdc"])]),
        |w| w.log_dirs(&[folder("/a", &["sdb"]), folder("/b", &["sdc"])]),
    ),
    ("host-log-dirs-with-tiering", |w| tiered(w, "3.7.2"), |w| tiered(w, "3.8.0")),
    ("host-disk-filling", |w| fill(w, [80, 70, 70]), |w| fill(w, [79, 70, 70])),
    ("host-disks-uneven", |w| fill(w, [61, 40, 50]), |w| fill(w, [60, 40, 50])),
    ("host-heavy-neighbour", |w| neighbour(w, "postgres", 0, true), |w| neighbour(w, "agent", 3 * GIB, false)),
    ("host-heavy-neighbour", |w| neighbour(w, "agent", 4 * GIB, false), |_| ()),
    (
        "host-slow-link",
        |w| w.host().link = Some(Link { name: "eth0".into(), megabits: 100 }),
        |w| w.host().link = Some(Link { name: "eth0".into(), megabits: 1000 }),
    ),
    ("host-descriptors", |w| w.usage().descriptors = 80_000, |w| w.usage().descriptors = 79_999),
    ("host-memory-maps", |w| w.usage().memory_maps = 210_000, |w| w.usage().memory_maps = 209_000),
    ("host-heap-starves-cache", |w| w.host().memory = 8 * GIB, |w| w.host().heap = 16 * GIB),
    ("host-swappiness-zero", |w| w.host().swappiness = Some(0), |w| w.host().swappiness = Some(60)),
    ("host-java-too-old", |w| w.versions("4.0.0", "11.0.2"), |w| w.versions("4.0.0", "17.0.2")),
    ("host-java-unsupported", |w| w.versions("3.9.0", "1.8.0_392"), |w| w.versions("3.9.0", "25")),
    ("host-java-unsupported", |w| w.versions("4.0.0", "23.0.1"), |w| w.versions("4.0.0", "26")),
    ("host-java-differs", |w| w.usage().java = Some("17.0.2".into()), |w| w.usage().java = None),
    ("cluster-few-brokers", |w| *w = World::new(2, 0, 0, 0), |w| *w = World::new(3, 0, 0, 0)),
    ("cluster-rack-missing", |w| w.set_all("broker.rack", ""), |_| ()),
    ("cluster-few-racks", |w| w.set(1, "broker.rack", "r2"), |w| w.set(1, "broker.rack", "r9")),
    ("cluster-rack-loss", |w| *w = World::new(4, 1, 4, 3), |w| *w = World::new(6, 1, 6, 3)),
    ("cluster-too-many-partitions", |w| *w = World::new(3, 1, 4001, 3), |w| *w = World::new(3, 1, 4000, 3)),
    (
        "cluster-leaders-misplaced",
        |w| w.state().snapshot.partitions[0].leader = Some(2),
        |w| w.set_all("auto.leader.rebalance.enable", "false"),
    ),
    (
        "cluster-advertised-address",
        |w| w.set(1, "advertised.listeners", "SSL://[fd00::1]:9092"),
        |w| w.set(1, "advertised.listeners", "SSL://10-0-0-1.example.com:9092"),
    ),
    (
        "cluster-advertised-address",
        |w| w.set(1, "advertised.listeners", "SSL://LocalHost:9092"),
        |w| w.set(1, "listeners", "SSL://10.0.0.1:9092"),
    ),
    (
        "cluster-plaintext-listener",
        |w| w.set(1, "listeners", "SASL_PLAINTEXT://:9092"),
        |w| w.set(1, "listeners", "SASL_SSL://:9092"),
    ),
    ("cluster-zookeeper-one-server", |w| w.zookeeper("z1:2181/kafka"), |w| w.zookeeper("z1,z2,z3/kafka")),
    ("cluster-zookeeper-no-chroot", |w| w.zookeeper("z1,z2,z3/"), |w| w.set_all("zookeeper.connect", "left-over")),
    (
        "cluster-zookeeper-differs",
        |w| {
            w.zookeeper("z1,z2/a");
            w.host().node.properties.insert("zookeeper.connect".into(), "z1,z2/b".into());
        },
        |w| {
            w.zookeeper("z1,z2/a");
            w.set(1, "zookeeper.connect", "z2:2181, z1/a");
        },
    ),
    ("cluster-one-partition", |w| w.set_all("num.partitions", "1"), |w| w.set_all("num.partitions", "2")),
    ("cluster-cleaner-off", |w| cleaner_off(w, "cleanup.policy=compact"), |w| cleaner_off(w, "cleanup.policy=delete")),
    ("cluster-controlled-shutdown-off", |w| w.set_all("controlled.shutdown.enable", "false"), |_| ()),
    ("cluster-auto-create-topics", |w| w.set_all("auto.create.topics.enable", "true"), |_| ()),
    ("cluster-internal-topic-defaults", |w| w.set_all("offsets.topic.replication.factor", "1"), |_| ()),
    ("cluster-message-size", |w| producer(w, 5_000_000), |w| producer(w, 1_048_588)),
    (
        "cluster-message-size",
        |w| {
            producer(w, 1_048_576);
            w.configure("max.message.bytes=100000");
        },
        |w| w.configure("max.message.bytes=100000"),
    ),
    ("cluster-message-size-unused", |w| producer(w, 100_000), |w| producer(w, 1_000_000)),
    ("cluster-settings-differ", |w| w.set(1, "num.io.threads", "4"), |w| w.set(1, "ssl.keystore.location", "/b1")),
    (
        "topic-few-replicas",
        |w| *w = World::new(3, 1, 6, 2),
        |w| {
            *w = World::new(3, 1, 6, 2);
            w.min_isr(1, true);
            w.declare("kmend_profile", json!("availability"));
        },
    ),
    ("topic-min-isr-low", |w| w.min_isr(1, true), |_| ()),
    ("topic-min-isr-low", |w| w.min_isr(1, false), |w| w.min_isr(2, false)),
    (
        "topic-min-isr-no-spare",
        |w| w.min_isr(3, false),
        |w| {
            *w = World::new(5, 1, 6, 5);
            w.min_isr(3, false);
        },
    ),
    ("topic-unclean-election", |w| w.configure("unclean.leader.election.enable=true"), |_| ()),
    (
        "topic-unclean-election",
        |w| w.set_all("unclean.leader.election.enable", "true"),
        |w| {
            w.set_all("unclean.leader.election.enable", "true");
            w.configure("unclean.leader.election.enable=false");
        },
    ),
    (
        "topic-no-retention",
        |w| w.configure("retention.ms=-1"),
        |w| w.configure("retention.ms=-1 cleanup.policy=compact"),
    ),
    (
        "topic-retention-beyond-disks",
        |w| w.configure("retention.bytes=180000000000"),
        |w| w.configure("retention.bytes=170000000000"),
    ),
    ("topic-segments-too-large", |w| w.traffic(3000.0), |w| w.traffic(4000.0)),
    (
        "topic-segments-too-large",
        |w| w.configure("retention.bytes=2000000000"),
        |w| w.configure("retention.bytes=3000000000"),
    ),
    (
        "topic-segments-too-large",
        |w| {
            w.traffic(100.0);
            w.configure("segment.ms=3600000 cleanup.policy=compact,delete");
        },
        |w| {
            w.traffic(100.0);
            w.configure("segment.ms=3600000");
        },
    ),
];

fn spoiled(spoil: Spoil) -> World {
    let mut world = World::healthy();
    spoil(&mut world);
    world
}

#[test]
fn each_rule_trips_and_its_near_miss_has_no_finding_at_all() {
    for (id, trips, passes) in CASES {
        assert!(spoiled(*trips).ids().contains(id), "{id} did not trip");
        assert_eq!(spoiled(*passes).ids(), [""; 0], "the near miss of {id}");
    }
}

/// The clients' rules have such a table of their own.
#[test]
fn every_rule_has_a_case_and_an_id_of_its_own() {
    let tested = CASES.iter().map(|(id, ..)| *id).chain(client::RULES.iter().map(|rule| rule.id));
    let mut ids: Vec<&str> = rules().map(|rule| rule.id).collect();
    ids.sort();
    assert_eq!(Vec::from_iter(tested.collect::<BTreeSet<_>>()), ids);
}

#[test]
fn the_docs_list_every_rule_with_its_severity() {
    let docs = include_str!("../../../docs/audit.md");
    let own = rules().filter(|rule| !client::RULES.contains(rule));
    let rows: BTreeSet<String> = own.map(|rule| format!("| `{}` | {} ", rule.id, rule.severity.name())).collect();
    let is_row = |line: &&str| ["| `host-", "| `cluster-", "| `topic-"].iter().any(|start| line.starts_with(start));
    let listed = docs.lines().filter(is_row).map(|line| line.split('|').take(3).collect::<Vec<_>>().join("|"));
    assert_eq!(listed.collect::<BTreeSet<_>>(), rows);
}

#[test]
fn the_proposed_variables_cure_their_finding_and_cause_no_other() {
    let mut cured = BTreeSet::new();
    for (id, trips, _) in CASES {
        let mut world = spoiled(*trips);
        if world.audit().groups.iter().any(|group| group.rule.id == *id && !group.variables().is_empty()) {
            world.apply();
            assert_eq!(world.ids(), [""; 0], "after the fix for {id}");
            cured.insert(id);
        }
    }
    assert_eq!(cured.len(), 18, "{cured:?}");
}

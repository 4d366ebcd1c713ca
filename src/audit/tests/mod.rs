//! The audit as a whole, on made-up evidence.

mod rules;
pub mod world;

use minijinja::value::Serde;
use serde_json::json;
use world::{GIB, World};

use super::{Intent, Severity};

#[test]
fn a_healthy_cluster_has_no_findings_and_no_gaps() {
    let audit = World::healthy().audit();
    assert_eq!((audit.worst(), audit.not_checked), (None, Vec::new()));
}

#[test]
fn what_could_not_be_seen_is_told_and_not_judged() {
    let mut world = World::healthy();
    (world.host().usage, world.host().link) = (None, None);
    world.cluster().nodes.pop();
    world.state().snapshot.answering.remove(&3);
    world.state().configs.remove(&3);
    let audit = world.audit();
    assert_eq!((audit.worst(), audit.not_checked.len()), (None, 4), "{audit:?}");

    *world.state() = Default::default();
    world.cluster().survey = Default::default();
    assert!(world.ids().iter().all(|id| *id == "cluster-plaintext-listener"), "{:?}", world.ids());
}

#[test]
fn the_worst_findings_come_first() {
    let mut world = World::healthy();
    (world.disk().file_system, world.host().swappiness) = ("zfs".into(), Some(0));
    world.min_isr(1, true);
    assert_eq!(world.ids(), ["topic-min-isr-low", "host-swappiness-zero", "host-zfs"]);
    assert_eq!(world.audit().worst(), Some(Severity::Critical));
}

#[test]
fn a_waived_finding_is_set_aside_with_its_variables() {
    let mut world = World::new(3, 11, 1, 3);
    world.configure("unclean.leader.election.enable=true");
    world.waive = vec!["topic-unclean-election:t?, host-zfs".into()];
    let entry = json!({"name": "t10", "config": {"unclean.leader.election.enable": false}});
    assert_eq!(world.proposal(), json!({ "kmend_topics": [entry] }));
    world.declare("kmend_waive", json!(["topic-unclean-election:t10"]));
    assert_eq!((world.audit().worst(), world.audit().waived[0].findings.len()), (None, 11));
}

#[test]
fn a_host_waives_only_what_is_its_own() {
    let mut world = World::healthy();
    world.cluster().nodes.iter_mut().for_each(|node| node.swappiness = Some(0));
    world.min_isr(1, true);
    let waivers = json!(["host-swappiness-zero", "topic-min-isr-low"]);
    world.variables.get_mut("b2").unwrap().insert("kmend_waive", Serde(waivers).into());
    let audit = world.audit();
    let subjects: Vec<&str> = audit.groups.iter().flat_map(|it| &it.findings).map(|it| &*it.subject).collect();
    assert_eq!(subjects, ["t0", "b1", "b3"]);
}

#[test]
fn a_misspelt_waiver_is_refused() {
    let error = Intent::read(&Default::default(), &["topic-few-replica".into()]).err().unwrap();
    assert_eq!(error.hint.unwrap(), "did you mean `topic-few-replicas`?");
}

#[test]
fn the_block_keeps_what_is_declared_unless_that_is_secret_or_differs_by_host() {
    let mut world = World::healthy();
    world.set_all("num.partitions", "1");
    world.declare("kmend_sysctl", json!({"vm.swappiness": null}));
    world.declare("kmend_properties", json!({"num.io.threads": 8, "num.partitions": 1}));
    assert_eq!(world.proposal(), json!({"kmend_properties": {"num.io.threads": 8, "num.partitions": 6}}));

    let assert_left_out = |world: &World| {
        assert_eq!(world.proposal(), json!({"kmend_properties": {"num.partitions": 6}}));
        assert_eq!(world.audit().fixes[0].merge_by_hand, ["kmend_properties"]);
    };
    world.variables.get_mut("b2").unwrap().remove("kmend_properties");
    assert_left_out(&world);
    world.declare("kmend_properties", json!({"ssl.key.password": "hunter2"}));
    assert_left_out(&world);
}

#[test]
fn the_usual_value_is_proposed_only_where_that_is_harmless() {
    let proposal = |key, odd, usual| {
        let mut world = World::healthy();
        world.set_all(key, usual);
        world.set(1, key, odd);
        assert!(world.ids().contains(&"cluster-settings-differ"), "{key}");
        assert!(!format!("{:?}", world.audit()).contains("hunter2"));
        world.proposal()["kmend_properties"][key].clone()
    };
    assert_eq!(proposal("log.retention.hours", "24", "168"), "168");
    assert_eq!(proposal("auto.create.topics.enable", "false", "true"), false);
    for (key, odd, usual) in [
        ("log.retention.hours", "168", "24"),
        ("min.insync.replicas", "2", "1"),
        ("ssl.client.auth", "required", "none"),
        ("inter.broker.protocol.version", "3.9", "3.8"),
        ("plugin.token", "a", "hunter2"),
        ("plugin.text", "a", "{{ b }}"),
    ] {
        assert!(proposal(key, odd, usual).is_null(), "{key}");
    }
}

#[test]
fn no_bound_is_proposed_that_would_delete_records_today() {
    let mut world = World::healthy();
    world.configure("retention.ms=-1");
    assert_eq!(world.proposal()["kmend_topics"][0]["config"], json!({"retention.bytes": 64 * GIB}));
    world.topics().for_each(|topic| topic.sizes[3] = 70 * GIB);
    assert_eq!((world.ids(), world.proposal()), (vec!["topic-no-retention"], json!({})));
}

#[test]
fn topics_that_fit_alone_may_not_fit_together() {
    let mut world = World::new(3, 3, 6, 3);
    world.configure("retention.bytes=100000000000");
    world.topics().next().unwrap().settings.insert("retention.bytes", ("5000000000".into(), true));
    let audit = world.audit();
    assert_eq!(Vec::from_iter(audit.groups[0].findings.iter().map(|it| &*it.subject)), ["t1", "t2"]);
    world.apply();
    assert_eq!(world.ids(), [""; 0]);
}

#[test]
fn nothing_is_proposed_that_too_few_brokers_cannot_carry() {
    let mut world = World::new(2, 1, 2, 2);
    world.min_isr(1, true);
    assert!(world.ids().contains(&"topic-min-isr-low"));
    assert_eq!(world.proposal(), json!({}));
}

/// 200 brokers with 300 settings each, and 200,000 partitions in 20,000 topics that have much wrong with them.
pub fn huge_and_bad() -> World {
    let mut world = World::new(200, 20_000, 10, 2);
    (0..300).for_each(|key| world.set_all(&format!("key.{key}"), "1"));
    world.set_all("auto.create.topics.enable", "true");
    world.configure("retention.bytes=100000000000 unclean.leader.election.enable=true");
    world.topics().zip(1..).for_each(|(topic, rate)| topic.bytes_per_second = Some(f64::from(rate) / 10.0));
    world.state().snapshot.partitions.iter_mut().for_each(|partition| partition.leader = None);
    world
}

#[test]
fn each_cluster_gets_its_own_variables() {
    let (mut world, mut other) = (World::healthy(), World::new(3, 1, 3, 2));
    other.cluster().id = "other".into();
    other.cluster().nodes.iter_mut().for_each(|it| it.node.host.insert(0, 'x'));
    world.evidence.clusters.append(&mut other.evidence.clusters);
    let audit = world.audit();
    assert!(audit.groups.iter().all(|group| group.cluster.as_deref() == Some("other")));
    let fixes = audit.fixes.iter().map(|it| (&*it.hosts[0], it.variables.contains_key("kmend_topics")));
    assert_eq!(Vec::from_iter(fixes), [("b1", false), ("xb1", true)]);
}

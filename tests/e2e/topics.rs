//! Declared topics: creation, configs, partitions, and replicas that are added under load.

use std::collections::BTreeSet;

use crate::lab::*;
use crate::support::*;

const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";
const MIN_ISR: &str = "min.insync.replicas";
/// So slow that the copying of a filled topic outlasts any test.
const CRAWL: &str = "-e kmend_topic_throttle=2000";

/// Arguments that declare these topics and do nothing else.
fn topics(entries: &str) -> String {
    format!("--tags topics -e '{{kmend_topics: [{entries}]}}'")
}

fn fill(lab: &Lab, topic: &str) {
    let load = "--num-records 180 --record-size 100000 --throughput -1 --producer-props bootstrap.servers=broker1:9092";
    let class = "org.apache.kafka.tools.ProducerPerformance";
    lab.sh("broker1", &format!("/opt/kafka/bin/kafka-run-class.sh {class} --topic {topic} {load}"));
}

fn partitions(lab: &Lab, topic: &str) -> Vec<Partition> {
    lab.witness().partitions().into_iter().filter(|partition| partition.topic == topic).collect()
}

fn own(lab: &Lab, topic: &str, key: &str) -> Option<String> {
    lab.witness().topic_config(topic).remove(key).filter(|it| it.source == "DYNAMIC_TOPIC_CONFIG")?.value
}

/// The dynamic rates of the first three brokers, as `ID KEY=VALUE`.
fn rates(lab: &Lab) -> Vec<String> {
    let of_broker = |id| {
        let configs = lab.witness().broker_config(id).into_iter();
        let set = configs.filter(|(key, it)| key.ends_with("throttled.rate") && it.source == "DYNAMIC_BROKER_CONFIG");
        set.map(move |(key, it)| format!("{id} {key}={}", it.value.unwrap_or_default()))
    };
    (1..=3).flat_map(of_broker).collect()
}

#[track_caller]
fn assert_raised(lab: &Lab, before: &[Partition], replicas: usize) {
    for (old, new) in before.iter().zip(partitions(lab, &before[0].topic)) {
        assert!(new.replicas.starts_with(&old.replicas) && new.replicas.len() == replicas, "{old:?} -> {new:?}");
    }
    assert_eq!(on_all(lab, "ls /var/lib/kmend/reassignments").concat(), "");
}

#[test]
fn a_one_replica_topic_is_cured_under_load_across_a_kill_and_then_the_roll_goes_on() {
    let lab = Lab::kafka(3).quick().start();
    lab.witness().create_topic("single", 3, 1, &["min.insync.replicas=2"]);
    lab.witness().create_topic("plain", 2, 1, &[]);
    fill(&lab, "single");
    let theirs = format!("--alter --entity-type brokers --entity-name 1 --add-config {LEADER_RATE}=77000000");
    tool(&lab, "broker1", "configs", &theirs);
    let (before, producer) = (partitions(&lab, "single"), lab.producer("single"));

    let blocked = says(kmend(&lab, "plan").exited(5), "held back");
    let blocked = says(blocked, r#"to cure it, apply kmend_topics: [{name: "single", replication_factor: 3}]"#);
    let cure = blocked.stdout.lines().find_map(|line| line.split_once("block the roll, apply ")).unwrap().1;
    let cure = format!("-e '{{{cure}}}'");
    let planned = plan(&lab, &cure);
    let changes: Vec<_> =
        planned["cluster"].as_array().unwrap().iter().map(|it| (&it["kind"], &it["target"])).collect();
    assert_eq!(
        serde_json::json!(changes),
        serde_json::json!([
            ["topic", "topic plain"],
            ["topic", "topic single"],
            ["dynamic_config", "the cluster's min.insync.replicas"]
        ])
    );
    assert!(planned.to_string().contains("someone else's throttle stays"), "{planned:#}");
    // Under --limit the topics stay as they are, so nothing may count on their change.
    says(says(kmend(&lab, &format!("plan -l broker1 {cure}")).exited(5), "without --limit"), "held back");
    kmend(&lab, "hold broker2 --reason disks").succeeded();
    says(kmend(&lab, &format!("apply --tags topics {cure}")).exited(5), "broker2 is held");
    kmend(&lab, "release broker2").succeeded();
    assert_eq!(partitions(&lab, "single"), before);

    let mut running = Running::start(&lab, &format!("apply {cure} {CRAWL}"));
    running.until("partitions copied;");
    says(kmend(&lab, &format!("apply {}", topics("{name: other}"))).exited(5), "holds the lock");
    running.signal("KILL");
    running.finish();
    assert!(!partitions(&lab, "single").iter().all(Partition::is_in_sync));
    assert_eq!((rates(&lab).len(), own(&lab, "single", MIN_ISR).as_deref()), (6, Some("1")));
    assert!(own(&lab, "single", FOLLOWER_REPLICAS).is_some());
    assert_eq!(restarts(&lab), [0, 0, 0]);

    says(kmend(&lab, "plan --tags topics").succeeded(), "an earlier run began to copy");
    lab.wait_until("the dead run's lock is free", || {
        on_all(&lab, "flock -n /run/kmend/lock echo free || true").iter().all(|said| said == "free")
    });
    kmend(&lab, &format!("apply {cure}")).succeeded();
    assert_raised(&lab, &before, 3);
    assert_eq!(rates(&lab), [format!("1 {LEADER_RATE}=77000000")]);
    assert_eq!([own(&lab, "single", MIN_ISR), own(&lab, "single", FOLLOWER_REPLICAS)], [Some("2".into()), None]);
    assert_eq!(lab.witness().topic_config("plain")[MIN_ISR].value.as_deref(), Some("2"));
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_converged(&lab, &cure);
    assert_unnoticed(&lab, producer);

    declarations_meet_the_guards(&lab);
    tasks_run_in_order_and_are_held_to_the_preview(&lab);
    drift_corrects_settings_and_copies_nothing(&lab);
    the_cure_comes_before_the_roll_wherever_its_task_stands(&lab);
}

fn declarations_meet_the_guards(lab: &Lab) {
    let declared = topics(
        r#"{name: "pl*", partitions: 4, config: {retention.ms: 3600000}},
           {name: fresh, partitions: 2, config: {cleanup.policy: [compact]}}, {name: single, partitions: 1}"#,
    );
    let refused = kmend(lab, &format!("apply {declared}")).exited(5);
    for text in ["--allow partitions:plain", "--allow data-loss:plain", "+retention.ms=3600000", "never lowers"] {
        assert!(refused.stdout.contains(text), "{text}: {refused}");
    }
    assert_eq!((partitions(lab, "plain").len(), partitions(lab, "fresh").len()), (2, 0));
    says(kmend(lab, &format!("apply {declared} --allow 'partitions,data-loss:pl*'")).succeeded(), "2 topics changed");
    let shape = |topic| Vec::from_iter(partitions(lab, topic).iter().map(|partition| partition.replicas.len()));
    assert_eq!([shape("plain"), shape("fresh"), shape("single")], [vec![3; 4], vec![3; 2], vec![3; 3]]);
    let values = [own(lab, "plain", "retention.ms"), own(lab, "fresh", "cleanup.policy")];
    assert_eq!(values, ["3600000", "compact"].map(|value| Some(value.to_owned())));
    assert_converged(lab, &declared);

    for (entry, message) in [
        ("{name: plain, config: {retention.sm: 5}}", "retention.sm"),
        ("{name: newer, config: {segment.bytes: large}}", "segment.bytes"),
        ("{name: plain, replication_factor: 4}", "a cluster of 3 brokers"),
        (r#"{name: plain, partitions: "{{ inventory_hostname[-1] }}"}"#, "different values of partitions"),
    ] {
        says(kmend(lab, &format!("plan {}", topics(entry))).exited(2), message);
    }
}

fn tasks_run_in_order_and_are_held_to_the_preview(lab: &Lab) {
    let play = "
- hosts: broker1
  become: true
  tasks:
    - kafka_topic: { name: early }
    - wait_for: { path: /var/lib/kafka/data/early-0, timeout: 60 }
    - command: echo late
      register: said
    - kafka_topic: { name: '{{ said.stdout }}', partitions: 2 }
    - command: /opt/kafka/bin/kafka-configs.sh --bootstrap-server broker1:9092 --alter --topic plain --add-config retention.ms=-1
    - kafka_topic: { name: plain, config: { retention.ms: 7200000 } }
";
    lab.write("topics.yml", play);
    says(kmend(lab, "apply topics.yml").exited(5), "topic plain has changed since the preview");
    assert_eq!((partitions(lab, "late").len(), own(lab, "plain", "retention.ms").as_deref()), (2, Some("-1")));
}

fn drift_corrects_settings_and_copies_nothing(lab: &Lab) {
    lab.write("drift.yml", "[{hosts: brokers, become: true, roles: [kafka_topics]}]");
    let drift =
        |flags: &str, entry: &str| kmend(lab, &format!("drift drift.yml {flags} -e '{{kmend_topics: [{entry}]}}'"));
    let setting = "{name: plain, config: {segment.ms: 3600000}}";
    says(drift("", setting).exited(3), "topic plain");
    drift("--fix", setting).succeeded();
    assert_eq!(own(lab, "plain", "segment.ms").as_deref(), Some("3600000"));

    lab.witness().create_topic("small", 3, 1, &[]);
    says(drift("--fix", "{name: small, replication_factor: 3}").exited(3), "only `kmend apply`");
    assert_eq!(partitions(lab, "small")[0].replicas.len(), 1);

    // An interrupted copy leaves the min ISR lowered, until Kafka has ended it and a correction comes by.
    lab.witness().create_topic("lent", 1, 1, &["min.insync.replicas=2"]);
    fill(lab, "lent");
    let more = "{name: lent, replication_factor: 3}";
    let mut running = Running::start(lab, &format!("apply {} {CRAWL}", topics(more)));
    running.until("copied;");
    running.signal("INT");
    says(running.finish().exited(1), "min.insync.replicas stays lowered, to 1 for topic lent");
    says(drift("--fix", more).exited(3), "only `kmend apply`");
    assert_eq!(own(lab, "lent", MIN_ISR).as_deref(), Some("1"));
    let lists = format!("leader.replication.throttled.replicas,{FOLLOWER_REPLICAS}");
    tool(lab, "broker1", "configs", &format!("--alter --topic lent --delete-config {lists}"));
    lab.wait_until("the copy has ended", || partitions(lab, "lent").iter().all(Partition::is_in_sync));
    says(drift("--fix", "{name: small, replication_factor: 3}").exited(3), "only `kmend apply`");
    assert_eq!((own(lab, "lent", MIN_ISR).as_deref(), rates(lab).len()), (Some("2"), 1));
    assert_eq!(partitions(lab, "small")[0].replicas.len(), 1);

    // With nothing left to copy, the topics' settings are corrected in the same run.
    let id = lab.sh("broker1", "sed -n s/^cluster.id=//p /var/lib/kafka/data/meta.properties");
    let loan = serde_json::json!({"holder": {"topic": "lent"}, "key": MIN_ISR, "value": "1", "previous": "2"});
    let record = serde_json::json!({"version": 1, "cluster": id, "partitions": [["lent", 0]], "loans": [loan]});
    on_all(lab, &format!("echo '{record}' >/var/lib/kmend/reassignments/{id}"));
    tool(lab, "broker1", "configs", &format!("--alter --topic lent --add-config {MIN_ISR}=1"));
    drift("--fix", "{name: lent, config: {segment.ms: 3600000}}").succeeded();
    assert_eq!([own(lab, "lent", MIN_ISR), own(lab, "lent", "segment.ms")], ["2", "3600000"].map(|it| Some(it.into())));
}

fn the_cure_comes_before_the_roll_wherever_its_task_stands(lab: &Lab) {
    let before = partitions(lab, "small");
    let tasks = "[kafka_roll: {all: true}, kafka_topic: {name: small, replication_factor: 2}]";
    lab.write("late.yml", format!("[{{hosts: broker1, become: true, tasks: {tasks}}}]"));
    // Two replicas are still too few for the cluster's min ISR.
    says(kmend(lab, "apply late.yml").exited(5), "small has 2 replicas and a min ISR of 2");
    lab.write("late.yml", format!("[{{hosts: broker1, become: true, tasks: {}}}]", tasks.replace('2', "3")));
    kmend(lab, "apply late.yml").succeeded();
    assert_raised(lab, &before, 3);
    assert_eq!(restarts(lab), [2, 1, 1]);
}

#[test]
fn under_zookeeper_replicas_reach_other_racks_and_someone_elses_reassignment_is_left_alone() {
    let lab = Lab::kafka(4).quick().zookeeper().racks(2).start();
    lab.witness().create_topic("single", 8, 1, &[&format!("{FOLLOWER_REPLICAS}=99:1")]);
    lab.witness().create_topic("theirs", 1, 1, &[]);
    lab.witness().create_topic("wide", 260, 1, &[]);
    fill(&lab, "theirs");
    let (before, producer) = (partitions(&lab, "single"), lab.producer("single"));
    let home = partitions(&lab, "theirs")[0].replicas[0];
    let move_theirs = |to: i32, flags: &str| {
        let moved = serde_json::json!({"partitions": [{"topic": "theirs", "partition": 0, "replicas": [to]}]});
        lab.sh("broker1", &format!("echo '{moved}' >/tmp/move"));
        tool(&lab, "broker1", "reassign-partitions", &format!("--execute {flags} --reassignment-json-file /tmp/move"));
    };
    move_theirs(home % 4 + 1, "--throttle 2000");
    let their_rates = rates(&lab);

    let declared = topics(
        r#"{name: "*", replication_factor: 2}, {name: single, partitions: 9, config: {segment.ms: 3600000}},
           {name: fresh, replication_factor: 3, config: {min.insync.replicas: 2}}"#,
    );
    let apply = format!("apply {declared} --allow partitions");
    let waited =
        says(kmend(&lab, &format!("{apply} -e kmend_gate_timeout=2")).exited(5), "someone else's reassignment");
    // Its two replicas in the metadata are an old one and a new one.
    says(waited, "~ topic theirs");
    assert_eq!((partitions(&lab, "single"), rates(&lab)), (before.clone(), their_rates));
    tool(&lab, "broker1", "reassign-partitions", "--cancel --reassignment-json-file /tmp/move");

    // An admin who cancels kmend's own reassignment has the last word.
    let mut running =
        Running::start(&lab, &format!("apply {} {CRAWL}", topics("{name: theirs, replication_factor: 2}")));
    running.until("copying 1 partition");
    // The tool's --cancel passes over a reassignment that only adds replicas.
    move_theirs(home, "--additional");
    says(running.finish().exited(1), "someone cancelled the reassignment of theirs-0");
    assert_eq!((rates(&lab), own(&lab, "theirs", FOLLOWER_REPLICAS)), (vec![], None));

    says(kmend(&lab, &apply).succeeded(), "copying 19 partitions of wide");
    assert_raised(&lab, &before, 2);
    assert!(partitions(&lab, "wide").iter().all(|partition| partition.replicas.len() == 2));
    let after = partitions(&lab, "single");
    let racks = |partition: &Partition| BTreeSet::from_iter(partition.replicas.iter().map(|id| id % 2)).len();
    assert!(after.len() == 9 && after.iter().all(|partition| racks(partition) == 2), "{after:?}");
    let load = |id| after[..8].iter().filter(|partition| partition.replicas.contains(&id)).count();
    assert_eq!([1, 2, 3, 4].map(load), [4; 4], "{after:?}");
    assert_eq!((rates(&lab), own(&lab, "single", FOLLOWER_REPLICAS).as_deref()), (vec![], Some("99:1")));
    assert_eq!((partitions(&lab, "fresh")[0].replicas.len(), own(&lab, "fresh", MIN_ISR).as_deref()), (3, Some("2")));
    assert_converged(&lab, &declared);
    assert_unnoticed(&lab, producer);
}

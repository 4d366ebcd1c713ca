//! What keeps the gate shut on a real cluster, and what opens it.

use crate::lab::*;
use crate::support::*;

fn refused(lab: &Lab, arguments: &str, reason: &str) {
    says(kmend(lab, &format!("roll --all -e kmend_gate_timeout=2 {arguments}")).exited(5), reason);
}

#[test]
fn a_broker_that_is_down_shuts_the_gate_even_while_the_metadata_is_stale() {
    // With Kafka's default session, a killed broker stays in every ISR for nine seconds.
    let lab = Lab::kafka(4).start();
    lab.witness().create_topic("events", 8, 3, &["min.insync.replicas=2"]);
    let producer = lab.producer("events");
    let [first, _] = followers(&lab);
    lab.sh("broker4", "systemctl kill -s KILL kafka");
    refused(&lab, &format!("-l {first}"), "1 broker down or not answering: 4");
    refused(&lab, &format!("-l {first} --allow degraded"), "below the min ISR: events-");
    assert_eq!(restarts(&lab), [0, 0, 0]);

    let mut waiting = Running::start(&lab, &format!("roll --all -l {first}"));
    waiting.until("gate: waiting");
    lab.sh("broker4", "systemctl start kafka");
    waiting.finish().succeeded();
    assert_eq!(restarts(&lab).iter().sum::<usize>(), 1);
    assert_unnoticed(&lab, producer);
}

#[test]
fn degraded_leaves_only_the_min_isr_and_quorum_rules() {
    let lab = Lab::kafka(4).quick().start();
    lab.witness().create_topic("events", 4, 4, &["min.insync.replicas=2"]);
    let [first, second] = followers(&lab);
    lab.sh("broker4", "systemctl stop kafka");
    let producer = lab.producer("events");
    says(kmend(&lab, "plan").succeeded(), "the roll would wait: 1 broker down");
    refused(&lab, &format!("-l {first}"), "down or not answering");
    says(kmend(&lab, &format!("roll --all -l {first} --allow degraded")).succeeded(), "cannot move");
    let raise = format!("apply {} -e kmend_gate_timeout=1 --allow degraded", setting("min.insync.replicas", "2"));
    says(kmend(&lab, &raise).exited(5), "down or not answering");
    assert_eq!(lab.broker_pid("broker4"), 0, "kmend starts no broker that it did not stop");

    lab.sh("broker4", "systemctl start kafka");
    lab.witness().wait_until_in_sync();
    lab.sh(first, "systemctl stop kafka");
    refused(&lab, &format!("-l {second} --allow degraded"), "no majority would be left");
    assert_nothing_lost(producer);
}

#[test]
fn a_topic_with_no_replica_to_spare_is_named_in_the_plan_and_needs_consent() {
    let lab = quick_cluster();
    lab.witness().create_topic("scratch", 3, 1, &["min.insync.replicas=2"]);
    lab.witness().create_topic("pair", 3, 2, &["min.insync.replicas=2"]);
    let planned = json(&kmend(&lab, "plan --format json").exited(5));
    let topics: Vec<_> =
        planned["guards"].as_array().unwrap().iter().map(|trip| trip["topic"].as_str().unwrap()).collect();
    assert_eq!(topics, ["pair", "scratch"]);
    refused(&lab, "--allow 'no-spare-replica:scr*'", "--allow no-spare-replica:pair");
    assert_eq!(restarts(&lab), [0, 0, 0]);
    kmend(&lab, "roll --all -l broker1 -e '{kmend_allow: [no-spare-replica]}'").succeeded();
    assert_eq!(restarts(&lab), [1, 0, 0]);
}

#[test]
fn a_reassignment_in_flight_and_an_offline_log_folder_shut_the_gate() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    tool(&lab, "broker1", "topics", "--create --topic moving --replica-assignment 1:2");
    lab.sh(
        "broker1",
        r#"/opt/kafka/bin/kafka-run-class.sh org.apache.kafka.tools.ProducerPerformance --topic moving --num-records 200 \
            --record-size 100000 --throughput -1 --producer-props bootstrap.servers=broker1:9092
        echo '{"version": 1, "partitions": [{"topic": "moving", "partition": 0, "replicas": [1, 2, 3]}]}' >/tmp/move"#,
    );
    tool(&lab, "broker1", "reassign-partitions", "--execute --throttle 1000 --reassignment-json-file /tmp/move");
    refused(&lab, "-l broker1", "being reassigned: moving-0");
    tool(&lab, "broker1", "topics", "--delete --topic moving");

    lab.sh(
        "broker3",
        &format!(
            "systemctl stop kafka; cd /var/lib/kafka; install -d -o kafka second
            grep -v directory.id data/meta.properties >second/meta.properties; chown kafka second/meta.properties
            sed -i '/^log.dirs/s|$|,/var/lib/kafka/second|' {CONFIG}; systemctl start kafka"
        ),
    );
    lab.witness().wait_until_in_sync();
    lab.witness().create_topic("wide", 3, 3, &[]);
    lab.wait_until("the new folder is used", || lab.try_sh("broker3", "ls -d /var/lib/kafka/second/wide-*").code == 0);
    lab.sh("broker3", "chmod 0 /var/lib/kafka/second");
    lab.wait_until("the folder is offline", || !lab.witness().partitions().iter().all(Partition::is_in_sync));
    refused(&lab, "-l broker1", "offline log folder: wide-");
    assert_eq!(restarts(&lab), [0, 0, 1]);
    assert_nothing_lost(producer);
}

#[test]
fn a_hung_broker_that_is_out_of_every_isr_goes_first() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let [_, hung] = followers(&lab);
    lab.sh(hung, "systemctl kill -s STOP kafka");
    lab.wait_until("it is out of every ISR", || {
        lab.witness().partitions().iter().all(|it| !it.isr.contains(&id_of(hung)))
    });
    says(kmend(&lab, "roll --all").succeeded(), "recovering or catching up");
    assert_eq!((lab.downtimes().order()[0], restarts(&lab)), (hung, [1, 1, 1]));
    assert_unnoticed(&lab, producer);
}

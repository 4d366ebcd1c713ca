//! `kmend audit` on real clusters, and its proposals put to the test.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::lab::*;
use crate::support::*;

/// What no variable can mend in the lab, whose hosts keep their files in an overlay and listen in plain text.
const HARDWARE_AND_LISTENERS: [&str; 4] =
    ["cluster-plaintext-listener", "host-data-on-system-disk", "host-data-with-logs", "host-file-system"];
/// The hosts share the machine's disk or memory, which may be of any fullness.
const AUDIT: &str = "audit --waive host-disk-filling,host-disks-uneven";
const PRODUCER: &str = "bootstrap.servers=broker1:9092,broker2:9092\nacks=all\nmax.request.size=3000000\n";

fn audit(lab: &Lab, arguments: &str) -> Value {
    json(&kmend(lab, &format!("{AUDIT} --format json {arguments}")).exited(3))
}

fn findings<'a>(audit: &'a Value, id: &'a str) -> impl Iterator<Item = &'a Value> {
    audit["findings"].as_array().unwrap().iter().filter(move |finding| finding["id"] == id)
}

fn ids(audit: &Value) -> Vec<&str> {
    let ids = audit["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap());
    Vec::from_iter(ids.collect::<BTreeSet<_>>())
}

fn subjects<'a>(audit: &'a Value, id: &'a str) -> Vec<&'a str> {
    Vec::from_iter(findings(audit, id).map(|finding| finding["subject"].as_str().unwrap()).collect::<BTreeSet<_>>())
}

#[test]
fn pasting_the_variables_leaves_only_hardware_and_listeners() {
    let lab = Lab::kafka(3).quick().racks(3).start();
    let witness = lab.witness();
    witness.create_topic("single", 3, 1, &[]);
    witness.create_topic("pair", 2, 2, &["min.insync.replicas=2", "max.message.bytes=500000"]);
    witness.create_topic("risky", 1, 3, &["unclean.leader.election.enable=true", "min.insync.replicas=1"]);
    witness.create_topic("forever", 1, 3, &["retention.ms=-1", "max.message.bytes=3000000"]);
    witness.create_topic("hourly", 1, 3, &["retention.ms=3600000"]);
    witness.create_topic(
        "merged",
        1,
        3,
        &["retention.ms=3600000", "segment.ms=900000", "cleanup.policy=compact,delete"],
    );
    [lab.producer("hourly"), lab.producer("merged")].into_iter().for_each(assert_nothing_lost);
    lab.sh("broker2", "echo 0 >/proc/sys/vm/swappiness");
    tool(&lab, "broker1", "configs", "--alter --broker 1 --add-config num.io.threads=6");
    lab.write("producer.properties", PRODUCER);
    lab.write("group_vars/all.yml", "kmend_properties: {log.retention.check.interval.ms: 200000}\n");

    let digests = BROKERS.map(|host| lab.file_digest(host));
    let before = audit(&lab, "--client producer.properties");
    for (id, expected) in [
        ("host-untuned", &["broker1", "broker2", "broker3"][..]),
        ("host-swappiness-zero", &["broker2"]),
        ("cluster-one-partition", &BROKERS),
        ("cluster-auto-create-topics", &BROKERS),
        ("cluster-settings-differ", &["num.io.threads"]),
        ("cluster-message-size", &["broker1", "broker2", "broker3", "pair"]),
        ("cluster-rack-loss", &["rack1", "rack2", "rack3"]),
        ("topic-few-replicas", &["pair", "single"]),
        ("topic-min-isr-low", &["forever", "hourly", "merged", "risky", "single"]),
        ("topic-min-isr-no-spare", &["pair"]),
        ("topic-unclean-election", &["forever", "hourly", "merged", "pair", "risky", "single"]),
        ("topic-no-retention", &["forever"]),
        ("topic-segments-too-large", &["hourly", "merged"]),
    ] {
        assert_eq!(subjects(&before, id), expected, "{id} in {before:#}");
    }
    let limit = |finding: &Value| finding["evidence"].as_str().unwrap().contains("LimitNOFILE=");
    assert!(findings(&before, "host-untuned").any(limit), "{before:#}");
    assert!(!before["not_checked"].to_string().contains("Java"), "{before:#}");
    says(kmend(&lab, AUDIT).exited(3), "A topic has too few replicas [topic-few-replicas]\n");
    says(kmend(&lab, &format!("{AUDIT} --format markdown")).exited(3), "| single | 1 replica |");
    says(kmend(&lab, &format!("{AUDIT} --format html")).exited(3), "<td>single</td><td>1 replica</td>");
    let variables = kmend(&lab, &format!("{AUDIT} --client producer.properties --variables")).exited(3).stdout;
    for (host, digest) in BROKERS.iter().zip(&digests) {
        assert_eq!(lab.file_digest(host).changed_since(digest), [""; 0], "the audit changed {host}");
    }

    lab.write("group_vars/all.yml", &variables);
    says(kmend(&lab, "apply").exited(5), "--allow data-loss:forever");
    kmend(&lab, "apply --allow data-loss:forever").succeeded();
    assert_eq!(ids(&audit(&lab, "--client producer.properties")), HARDWARE_AND_LISTENERS, "after {variables}");
    assert!(witness.partitions().iter().all(|partition| partition.replicas.len() == 3));
    assert_eq!(witness.topic_config("hourly")["segment.ms"].value.as_deref(), Some("900000"));
    assert_ne!(witness.topic_config("merged")["segment.bytes"].value.as_deref(), Some("1073741824"));
    assert_eq!(witness.broker_config(1)["log.retention.check.interval.ms"].value.as_deref(), Some("200000"));

    let waived = format!("{AUDIT} -e kmend_waive={}", HARDWARE_AND_LISTENERS.join(","));
    says(kmend(&lab, &waived).succeeded(), "No findings under the profile balanced");
}

#[test]
fn a_zookeeper_cluster_is_judged_from_its_hosts_and_with_a_broker_down() {
    let lab = Lab::kafka(3).quick().zookeeper().start();
    lab.witness().create_topic("events", 3, 3, &[]);
    let (pid, as_kafka) = (lab.broker_pid("broker1"), "setpriv --reuid=kafka --regid=kafka --clear-groups");
    lab.sh("broker1", &format!("{as_kafka} prlimit --pid {pid} --nofile=$(($(ls /proc/{pid}/fd | wc -l) + 30))"));
    lab.sh("broker1", &format!("wc -l </proc/{pid}/maps >/proc/sys/vm/max_map_count"));
    lab.sh("broker2", &format!("echo zookeeper.connect=broker1:2181/other >>{CONFIG}"));
    lab.sh("broker3", "systemctl stop kafka; mv /var/lib/kafka/data /var/tmp; ln -s /var/tmp/data /var/lib/kafka");

    let found = audit(&lab, "");
    for (id, expected) in [
        ("host-descriptors", &["broker1"][..]),
        ("host-memory-maps", &["broker1"]),
        ("host-data-in-tmp", &["broker3"]),
        ("host-heavy-neighbour", &BROKERS),
        ("cluster-rack-missing", &BROKERS),
        ("cluster-leaders-misplaced", &["broker3"]),
        ("cluster-zookeeper-one-server", &["broker2"]),
        ("cluster-zookeeper-no-chroot", &["broker1", "broker3"]),
        ("cluster-zookeeper-differs", &BROKERS),
        ("cluster-few-brokers", &[]),
    ] {
        assert_eq!(subjects(&found, id), expected, "{id} in {found:#}");
    }
    assert!(found["not_checked"].to_string().contains("broker3: its Java"), "{found:#}");

    let limited = audit(&lab, "-l broker2");
    assert_eq!(subjects(&limited, "host-file-system"), ["broker2"]);
    assert_eq!(subjects(&limited, "topic-min-isr-low"), ["events"]);

    lab.sh("broker1", "systemctl stop ssh.socket ssh.service || systemctl stop ssh.service");
    says(kmend(&lab, AUDIT).exited(4), "[topic-min-isr-low]");
}

#[test]
fn a_client_is_checked_with_no_inventory() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("app.properties"), PRODUCER).unwrap();
    let audit = |line: &str| {
        let mut command = Command::new(kmend_binary());
        command.env_clear().env("HOME", folder.path()).current_dir(folder.path()).arg("audit");
        Run::of(command.args(line.split_whitespace()))
    };
    says(audit("--client app.properties").succeeded(), "No file shows this");
    says(audit("--client app.properties -e kmend_profile=throughput").exited(3), "[client-batch-size]");
    let waivers = "client-batch-size,client-linger,client-compression,client-buffer:app.*";
    audit(&format!("--client app.properties -e kmend_profile=throughput --waive {waivers}")).succeeded();
    says(audit("--client app.properties --waive client-lingr").exited(2), "did you mean `client-linger`?");
    says(audit("--client missing").exited(2), "cannot read missing");
    says(audit("").exited(2), "no inventory is named");
}

//! The kinds of cluster that people run.

use crate::lab::*;
use crate::support::*;

const CONTROLLER_CONFIG: &str = "/opt/kafka/config/controller.properties";

fn assert_controller_is_tuned(lab: &Lab, host: &str) {
    let command = lab.sh(host, "tr '\\0' ' ' </proc/$(systemctl show --value -p MainPID kafka-controller)/cmdline");
    assert!(command.contains("MetaspaceSize=96m") && !command.contains("-Xmx512m"), "{command}");
    let keys = lab.sh(host, &format!("grep -E '^(unclean|default.repl|num.io|controlled)' {CONTROLLER_CONFIG} | sort"));
    assert_eq!(keys, "default.replication.factor=3\nunclean.leader.election.enable=false");
}

#[test]
fn dedicated_controllers_get_their_own_settings_and_the_active_one_goes_last() {
    let lab = with_topic(Lab::kafka(3).quick().controllers(3));
    let producer = lab.producer("events");
    let active = format!("controller{}", lab.witness().quorum_leader() - 100);
    let standby = if active == "controller1" { "controller2" } else { "controller1" };
    lab.sh(standby, "systemctl kill -s KILL kafka-controller");
    says(
        kmend(&lab, &format!("roll --all -l {active} -e kmend_gate_timeout=1")).exited(5),
        "quorum voter down or behind",
    );
    lab.sh(standby, "systemctl start kafka-controller");

    let arguments = "-e '{kmend_properties: {num.io.threads: 5}}'";
    kmend(&lab, &format!("apply {arguments}")).succeeded();
    let controllers = lab.controller_downtimes();
    assert_eq!(
        (controllers.order().len(), controllers.order().last(), controllers.overlaps()),
        (4, Some(&&*active), vec![])
    );
    assert_controller_is_tuned(&lab, &active);
    assert_converged(&lab, arguments);
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_unnoticed(&lab, producer);
}

#[test]
fn a_host_may_run_a_broker_and_a_controller() {
    let lab = with_topic(Lab::kafka(3).quick().controllers(3).colocated());
    let producer = lab.producer("events");
    let active = format!("broker{}", lab.witness().quorum_leader() - 100);
    // On this host a restart of the controller takes the broker along.
    drop_in(&lab, &active, "[Unit]\nRequires=kafka-controller.service");
    kmend(&lab, "apply").succeeded();
    let controllers = lab.controller_downtimes();
    assert_eq!(
        (controllers.order().len(), controllers.order().last(), controllers.overlaps()),
        (3, Some(&&*active), vec![])
    );
    assert_controller_is_tuned(&lab, "broker2");
    assert_converged(&lab, "");
    assert_eq!(restarts(&lab), BROKERS.map(|host| if host == active { 2 } else { 1 }));
    assert_unnoticed(&lab, producer);
}

#[test]
fn under_zookeeper_the_ensemble_is_part_of_the_gate() {
    let lab = Lab::kafka(3).quick().zookeeper().start();
    lab.witness().create_topic("events", 6, 3, &[]);
    let producer = lab.producer("events");
    lab.sh("broker2", "systemctl stop zookeeper");
    lab.wait_until("the ensemble serves again", || kmend(&lab, "plan").code == 0);
    says(kmend(&lab, "apply -e kmend_gate_timeout=3").exited(5), "ZooKeeper server not serving: broker2:2181");
    lab.sh("broker2", "systemctl start zookeeper");

    let controller = lab.witness().zookeeper_controller();
    kmend(&lab, "apply").succeeded();
    assert_eq!((id_of(lab.downtimes().order()[2]), restarts(&lab)), (controller, [1, 1, 1]));
    let min_isr = &lab.witness().broker_config(1)["min.insync.replicas"];
    assert_eq!((min_isr.value.as_deref(), &*min_isr.source), (Some("2"), "STATIC_BROKER_CONFIG"));
    assert_converged(&lab, "");
    assert_unnoticed(&lab, producer);
}

#[test]
fn two_clusters_in_one_inventory_are_told_apart() {
    let lab = with_topic(Lab::kafka(3).quick().second_cluster(1));
    lab.second_witness().create_topic("alone", 1, 1, &[]);
    let nodes = json(&kmend(&lab, "status --format json").succeeded())["nodes"].clone();
    assert!(nodes[0]["id"] == nodes[3]["id"] && nodes[0]["cluster"] != nodes[3]["cluster"], "{nodes:#}");
    says(kmend(&lab, "plan").exited(5), "--allow no-spare-voter");
    says(kmend(&lab, "audit --variables").exited(2), "2 clusters");
    says(kmend(&lab, "audit").exited(3), "Variables to paste for broker4;");

    // Trouble in one does not hold up the other.
    lab.sh("broker3", "systemctl stop kafka");
    kmend(&lab, "apply -l cluster2 --allow no-spare-voter,no-spare-replica").succeeded();
    lab.sh("broker3", "systemctl start kafka");
    kmend(&lab, "apply").succeeded();
    let factor = |witness: &Witness| witness.broker_config(1)["default.replication.factor"].value.clone().unwrap();
    assert_eq!([factor(lab.witness()), factor(lab.second_witness())], ["3", "1"]);
    assert_eq!(lab.downtimes().starts("broker4"), 2);
    assert_converged(&lab, "");
}

#[test]
fn a_secured_cluster_takes_a_standard_client_config() {
    let lab = with_topic(Lab::kafka(3).quick().secured());
    let producer = lab.producer("events");
    let login = |name: &str| format!("-e kmend_client_config=/opt/kafka/config/clients/{name}.properties");
    says(kmend(&lab, "plan").exited(5), "kmend_client_config");
    let stores =
        ["pem", "p12", "jks"].into_iter().flat_map(|store| [format!("tls-{store}"), format!("admin-mtls-{store}")]);
    let logins =
        stores.chain(["plain", "scram-256", "scram-512"].map(|it| format!("admin-{it}"))).map(|name| login(&name));
    let others = ["broker", "local:clients/admin-mtls-jks.properties"].map(|it| format!("-e kmend_client_config={it}"));
    for login in logins.chain(others) {
        let status = json(&kmend(&lab, &format!("status --format json {login}")).succeeded());
        assert!(status["nodes"].as_array().unwrap().iter().all(|node| node["health"] == "ok"), "{login}: {status:#}");
    }
    lab.write("kerberos.properties", "security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI\n");
    let refusal = says(kmend(&lab, "plan -e kmend_client_config=local:kerberos.properties"), "GSSAPI");
    assert_ne!(refusal.code, 0);

    let grant = |rights: &str| {
        let admin = "--command-config /opt/kafka/config/clients/admin-plain.properties";
        lab.sh("broker1", &format!("/opt/kafka/bin/kafka-acls.sh --bootstrap-server broker1:9096 {admin} --add --allow-principal User:limited {rights}"));
    };
    let lacks = |right: &str| {
        let limited = format!("plan {}", login("limited-scram-512"));
        lab.wait_until(&format!("kmend asks for {right}"), || {
            Some(kmend(&lab, &limited)).is_some_and(|it| it.code == 5 && it.stderr.contains(right))
        });
    };
    lacks("DescribeConfigs");
    grant("--cluster --operation Describe --operation DescribeConfigs");
    lacks("ACLs hide topics");
    grant("--topic '*' --operation Describe --operation DescribeConfigs");
    lacks("Alter and AlterConfigs");
    let audit = kmend(&lab, &format!("audit {}", login("limited-scram-512"))).exited(3);
    assert!(!says(audit, "[topic-unclean-election]").to_string().contains("-secret"));
    grant("--cluster --operation Alter --operation AlterConfigs");
    assert_eq!(restarts(&lab), [0, 0, 0]);

    let run = kmend(&lab, &format!("apply -v {}", login("limited-scram-512"))).succeeded();
    assert!(!run.to_string().contains("-secret"), "{run}");
    assert_converged(&lab, &login("admin-mtls-pem"));
    for (entry, right) in [
        ("{name: fresh}", "Create on topic fresh"),
        ("{name: events, config: {segment.ms: 60000}}", "AlterConfigs on topic events"),
        ("{name: events, partitions: 7}", "Alter on topic events"),
    ] {
        let topics = format!("--tags topics -e '{{kmend_topics: [{entry}]}}' {}", login("limited-scram-512"));
        says(kmend(&lab, &format!("plan {topics}")).exited(5), &format!("lacks {right}"));
    }
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_unnoticed(&lab, producer);
}

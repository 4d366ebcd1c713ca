//! Each profile, and `kmend size`, on one real cluster.

use crate::lab::*;
use crate::support::*;

const MIN_ISR: &str = "min.insync.replicas";

/// The plan's text, which must hold every one of `texts`.
fn planned(lab: &Lab, arguments: &str, code: i32, texts: &[&str]) -> String {
    let run = kmend(lab, &format!("plan -e kmend_profile={arguments}")).exited(code);
    texts.iter().fold(run, |run, text| says(run, text)).stdout
}

fn cluster_min_isr(lab: &Lab) -> Option<String> {
    lab.witness().cluster_config()[MIN_ISR].value.clone()
}

#[test]
fn each_profile_plans_its_own_values_and_meets_its_guards() {
    let lab = Lab::kafka(4).quick().racks(2).start();
    let balanced = ["+default.replication.factor=3", "+min.insync.replicas=2", "+vm.swappiness = 1"];
    let plan = planned(&lab, "balanced", 0, &balanced);
    assert!(!["auto.create", "vm.dirty", "+num.partitions"].iter().any(|it| plan.contains(it)), "{plan}");
    planned(&lab, "latency", 0, &[&balanced[..], &["+num.partitions=3"]].concat());
    planned(&lab, "throughput", 0, &[&balanced[..], &["+num.partitions=12", "+vm.dirty_ratio = 60"]].concat());

    planned(&lab, "durability", 5, &["requires 3 racks, and the brokers' broker.rack names 2"]);
    let durable = |properties: &str, code, text| {
        let arguments = format!("durability -t properties --allow racks -e '{{kmend_properties: {{{properties}}}}}'");
        planned(&lab, &arguments, code, &[text, "+auto.create.topics.enable=false"]);
    };
    durable("", 0, "+default.replication.factor=3");
    durable("min.insync.replicas: 3", 0, "+default.replication.factor=4");
    durable("min.insync.replicas: 4", 5, "requires 5 replicas, and the cluster has 4 brokers");
    durable("default.replication.factor: 2", 5, "requires 3 replicas");

    // The admin's own limit in bytes takes the place of the profile's ratio, and `null` leaves a key alone.
    let kernel =
        "-t sysctl -e '{kmend_profile: throughput, kmend_sysctl: {vm.dirty_bytes: 999999999, vm.swappiness: null}}'";
    kmend(&lab, &format!("apply {kernel}")).succeeded();
    let read = "cd /proc/sys/vm; echo $(cat dirty_writeback_centisecs dirty_background_ratio dirty_bytes swappiness)";
    assert!(on_all(&lab, read).iter().all(|values| values.trim() == "2000 5 999999999 60"));
    assert_converged(&lab, kernel);

    planned(&lab, "availability", 0, &["+default.replication.factor=2"]);
    tool(
        &lab,
        "broker1",
        "configs",
        &format!("--alter --entity-type brokers --entity-default --add-config {MIN_ISR}=2"),
    );
    lab.wait_until("the min ISR is 2", || cluster_min_isr(&lab).as_deref() == Some("2"));
    let restartless = "{default.replication.factor: null, unclean.leader.election.enable: null}";
    let available =
        format!("apply -t properties -e '{{kmend_profile: availability, kmend_properties: {restartless}}}'");
    says(kmend(&lab, &available).exited(5), "--allow less-durable");
    assert_eq!(cluster_min_isr(&lab).as_deref(), Some("2"));
    kmend(&lab, &format!("{available} --allow less-durable")).succeeded();
    assert_eq!(cluster_min_isr(&lab).as_deref(), Some("1"));
    assert_eq!(restarts(&lab), [0; 3]);
}

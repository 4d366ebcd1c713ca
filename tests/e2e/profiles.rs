//! Each profile, and `kmend size`, on one real cluster.

use std::process::Command;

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

    assert_size_compares_with_what_the_hosts_have(&lab);
}

fn assert_size_compares_with_what_the_hosts_have(lab: &Lab) {
    // Two folders on one file system count once.
    let small = "/var/lib/kafka/small";
    lab.sh("broker2", &format!("mkdir {small}; mount -t tmpfs -o size=64m small {small}; mkdir {small}/a {small}/b"));
    lab.sh("broker2", &format!("cd {small}; cp ../data/meta.properties a; cp ../data/meta.properties b"));
    lab.sh("broker2", &format!("echo log.dirs={small}/a,{small}/b >>{CONFIG}"));
    // The lab's own links do not show in its /sys.
    let link = "mkdir -p eth0/statistics; echo 1000 >eth0/speed; echo 1 >eth0/statistics/tx_bytes";
    on_all(lab, &format!("mount -t tmpfs links /sys/class/net && cd /sys/class/net && {{ {link}; }}"));
    let checks = |traffic: &str| {
        let answer = json(&kmend(lab, &format!("size --format json --traffic {traffic}")).succeeded());
        let checks = answer["clusters"][0]["checks"].as_array().unwrap().iter();
        Vec::from_iter(checks.map(|check| (check["has"].as_u64().unwrap(), check["enough"].as_bool().unwrap())))
    };
    let has = [4 * (64 << 20), 1_000_000_000, 4];
    assert_eq!(checks("1MB/day"), has.map(|has| (has, true)));
    assert_eq!(checks("10GB/s --retention 1min"), has.map(|has| (has, false)));
    says(kmend(lab, "size --traffic 1GB/day").succeeded(), "the smallest is on broker2");

    lab.sh("broker4", "systemctl stop ssh");
    let partial = json(&kmend(lab, "size --format json --traffic 1GB/day").exited(4));
    assert_eq!((&partial["disk_bytes"], &partial["clusters"]), (&23_100_000_000_u64.into(), &serde_json::json!([])));
}

/// In a folder with no inventory.
fn size(arguments: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(kmend_binary());
    Run::of(command.arg("size").args(shlex::split(arguments).unwrap()).env_clear().current_dir(&folder))
}

#[test]
fn size_works_out_the_examples_of_its_page() {
    let page = include_str!("../../docs/size.md");
    for (arguments, field, expected) in [
        (
            "--messages 100M/day --message-size 1KB --replicas 2 --overhead 10% --retention 14d --compressed-to 75%",
            "disk_bytes",
            2_310_000_000_000_u64,
        ),
        ("--traffic 1TB/hour --link 1Gbit/s --link-share 70% --plan-on 1/3 --replicas 3", "brokers", 30),
    ] {
        assert_eq!(json(&size(&format!("{arguments} --format json")).succeeded())[field], expected);
        let shown = format!("$ kmend size {arguments}\n{}```", size(arguments).succeeded().stdout);
        assert!(page.contains(&shown), "{shown}");
    }
    assert_eq!(json(&size("--traffic '1 TB an hour' --link 1G --replicas 1 --format json"))["brokers"], 10);
    says(size("--messages 5/s").exited(2), "--message-size");
    says(size("--traffic 100mb/s").exited(2), "bits or bytes");
}

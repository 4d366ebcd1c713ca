//! The built-in playbook on a real cluster.

use crate::lab::*;
use crate::support::*;

#[test]
fn one_apply_tunes_a_cluster_while_a_producer_writes() {
    // With Kafka's default timeouts, and with nothing but the inventory in the laptop's folder.
    let lab = Lab::kafka(3).start();
    lab.witness().create_topic("events", 12, 3, &[]);
    let producer = lab.producer("events");
    let digests = || BROKERS.map(|host| lab.file_digest(host));
    let assert_as = |before: &[FileDigest; 3]| {
        digests().iter().zip(before).for_each(|(now, before)| assert_eq!(now.changed_since(before), [""; 0]));
    };

    let untuned = digests();
    let planned = plan(&lab, "");
    assert_eq!(id_of(order(&planned).last().unwrap()), lab.witness().quorum_leader());
    let text = says(kmend(&lab, "plan").succeeded(), "clients will notice: acks=all writes fail");
    assert_eq!(text.stdout.matches("+unclean.leader.election.enable=false").count(), 1, "{text}");
    says(lab.kmend(&["apply"]).exited(2), "--yes");
    assert_as(&untuned);
    assert_eq!(lab.witness().cluster_config()["min.insync.replicas"].value.as_deref(), Some("1"));

    kmend(&lab, "apply -e kmend_soak=3").succeeded();
    assert_eq!(lab.downtimes().order(), order(&planned));
    assert_unnoticed(&lab, producer);
    for host in BROKERS {
        assert_tuned(&lab, host);
    }
    assert_eq!(lab.witness().topic_config("events")["min.insync.replicas"].value.as_deref(), Some("2"));

    let tuned = digests();
    assert_converged(&lab, "");
    says(kmend(&lab, "apply").succeeded(), "No changes");
    assert_as(&tuned);
    assert_eq!(restarts(&lab), [1, 1, 1]);
}

fn assert_tuned(lab: &Lab, host: &str) {
    let pid = lab.broker_pid(host);
    let cap: u64 = lab.sh(host, "awk '/open files/ { print $5 }' /proc/1/limits").parse().unwrap();
    let limits = lab.sh(host, &format!("awk '/open files/ {{ print $4, $5 }}' /proc/{pid}/limits"));
    let logins = lab.sh(host, "su -s /bin/sh -c 'ulimit -Sn; ulimit -Hn' kafka");
    assert!(
        limits.split(' ').chain(logins.lines()).all(|it| it.parse::<u64>().unwrap() >= cap.min(100_000)),
        "{limits} {logins}"
    );
    assert_eq!(lab.sh(host, "cat /proc/sys/vm/swappiness /proc/sys/vm/max_map_count"), "1\n262144");

    let command = lab.sh(host, &format!("tr '\\0' '\\n' </proc/{pid}/cmdline"));
    let wanted = "-Xms512m -Xmx512m -XX:MetaspaceSize=96m -XX:+UseG1GC -XX:MaxGCPauseMillis=20 \
        -XX:InitiatingHeapOccupancyPercent=35 -XX:G1HeapRegionSize=16M -XX:MinMetaspaceFreeRatio=50 \
        -XX:MaxMetaspaceFreeRatio=80 -XX:+ExplicitGCInvokesConcurrent -Djava.awt.headless=true -XX:MaxInlineLevel=15";
    wanted.split(' ').for_each(|flag| assert_eq!(command.lines().filter(|it| *it == flag).count(), 1, "{flag}"));

    let running = lab.witness().broker_config(id_of(host));
    for (key, value) in [
        ("unclean.leader.election.enable", "false"),
        ("controlled.shutdown.enable", "true"),
        ("default.replication.factor", "3"),
        ("min.insync.replicas", "2"),
    ] {
        assert_eq!(running[key].value.as_deref(), Some(value), "{key}");
    }
}

#[test]
fn the_profile_gives_way_to_what_the_admin_and_the_cluster_have() {
    let lab = quick_cluster();
    let text = |arguments: &str| kmend(&lab, &format!("plan {arguments}")).succeeded().stdout;

    lab.witness().create_topic("pair", 1, 2, &[]);
    let held_back = text("");
    assert!(
        held_back.contains("held back") && held_back.contains("pair") && !held_back.contains("+min.insync"),
        "{held_back}"
    );
    tool(&lab, "broker1", "topics", "--delete --topic pair");

    let limited = plan(&lab, "-l broker1");
    assert_eq!((limited["cluster"].as_array().unwrap().len(), order(&limited).len()), (0, 1), "{limited:#}");
    assert!(limited["hosts"][0]["notes"].to_string().contains("without --limit"), "{limited:#}");

    lab.write("inventory", "[brokers]\nbroker[1:3]\n");
    drop_in(&lab, "broker1", "Environment=\"KAFKA_JVM_PERFORMANCE_OPTS=-XX:+UseZGC\" KAFKA_HEAP_OPTS=-Xmx7g");
    let kept = text("-l broker1 -t jvm");
    assert!(kept.contains("MetaspaceSize=96m") && !kept.contains("G1") && !kept.contains("-Xmx6g"), "{kept}");
    assert!(text("-l broker1 -t jvm -e '{kmend_jvm_flags: [-XX:+UseG1GC]}'").contains("G1HeapRegionSize"));
    assert!(text("-l broker2 -t jvm").contains("-Xmx6g -Xms6g"));
    says(kmend(&lab, "plan -t jvm -e '{kmend_jvm_flags: [-XX:+UseConcMarkSweepGC]}'").exited(5), "its java refuses");
    drop_in(&lab, "broker1", "");
    assert_converged(&lab, "-e kmend_profile=none");

    tool(
        &lab,
        "broker1",
        "configs",
        "--alter --entity-type brokers --entity-default --add-config unclean.leader.election.enable=true",
    );
    let reported = plan(&lab, "-t properties");
    for host in reported["hosts"].as_array().unwrap() {
        let says = |field: &str, text| host[field].to_string().contains(text);
        assert!(says("notes", "shadows the file") && !says("restart", "unclean.leader.election"), "{reported:#}");
    }
    let named = setting("unclean.leader.election.enable", "false");
    kmend(&lab, &format!("apply {named}")).succeeded();
    assert_eq!(lab.witness().cluster_config()["unclean.leader.election.enable"].value.as_deref(), Some("false"));
    assert_converged(&lab, &named);
    assert_eq!(restarts(&lab), [0, 0, 0]);
}

#[test]
fn a_put_off_restart_shows_in_status_until_roll_makes_it_and_elect_mends_one_leader() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let nodes = || json(&kmend(&lab, "status --format json").succeeded())["nodes"].as_array().unwrap().clone();
    lab.sh("broker2", &format!("printf 'ssl.keystore.password=hunter2\\nsasl.jaas.config=Module \\\\\\n  password=\"swordfish\";\\n' >>{CONFIG}"));
    let secret = format!("{} -l broker2", setting("ssl.key.password", "letmein"));
    for line in
        [format!("plan {secret}"), format!("plan --format json {secret}"), format!("apply -v --no-restart {secret}")]
    {
        let said = says(kmend(&lab, &line).succeeded(), "+ssl.key.password=********").to_string();
        assert!(["hunter2", "swordfish", "letmein"].iter().all(|secret| !said.contains(secret)), "{said}");
    }
    assert_eq!(restarts(&lab), [0, 0, 0]);
    assert_eq!(
        nodes().iter().map(|node| node["restart_pending"].as_array().unwrap().len()).collect::<Vec<_>>(),
        [0, 1, 0]
    );
    kmend(&lab, "roll").succeeded();
    kmend(&lab, "roll").succeeded();
    assert_eq!(restarts(&lab), [0, 1, 0]);
    assert!(nodes().iter().all(|node| node["health"] == "ok" && node["kafka_version"] == "4.3.1"));

    lab.sh("broker3", "systemctl stop kafka");
    assert_eq!(nodes()[2]["health"], "stopped");
    says(kmend(&lab, "elect").exited(5), "out of sync");
    lab.sh("broker3", "systemctl start kafka");
    lab.witness().wait_until_in_sync();
    assert!(!lab.witness().partitions().iter().all(Partition::has_preferred_leader));
    lab.kmend(&["elect"]).exited(2);
    kmend(&lab, "elect").succeeded();
    assert_unnoticed(&lab, producer);
}

//! The guards of the preview, and the checks that a broker could start again.

use crate::lab::*;
use crate::support::*;

/// The waivers that a refused plan asks for, which together must let it pass.
fn tripped(lab: &Lab, arguments: &str) -> Vec<String> {
    let planned = json(&kmend(lab, &format!("plan --format json -l broker1 {arguments}")).exited(5));
    let waiver = |trip: &serde_json::Value| {
        [&trip["guard"], &trip["topic"]].iter().filter_map(|it| it.as_str()).collect::<Vec<_>>().join(":")
    };
    let mut waivers: Vec<String> = planned["guards"].as_array().unwrap().iter().map(waiver).collect();
    waivers.dedup();
    kmend(lab, &format!("plan -l broker1 {arguments} --allow {}", waivers.join(","))).succeeded();
    waivers
}

#[test]
fn each_guard_refuses_its_change_by_name() {
    let lab = quick_cluster();
    tool(&lab, "broker1", "topics", "--create --if-not-exists --topic __consumer_offsets --replication-factor 3");
    let before = lab.file_digest("broker1");
    for (key, value, guard) in [
        ("advertised.listeners", "PLAINTEXT://elsewhere:9092", "identity"),
        ("log.retention.hours", "24", "data-loss"),
        ("log.retention.ms", "60000", "data-loss"),
        ("log.cleanup.policy", "compact", "data-loss"),
        ("min.insync.replicas", "3", "min-isr:__consumer_offsets"),
        ("num.io.threads", "many", "invalid-value"),
        ("log.segment.bytes", "1000", "invalid-value"),
        ("replica.fetch.wait.max.ms", "99000", "invalid-value"),
        ("num.io.thraeds", "8", "unknown-key"),
    ] {
        assert_eq!(tripped(&lab, &setting(key, value)), [guard], "{key}={value}");
    }
    assert_eq!(tripped(&lab, &setting("node.id", "9")), ["identity", "cannot-start", "invalid-value"]);
    assert_eq!(tripped(&lab, "-t jvm -e kmend_heap=4000g")[0], "heap");
    lab.write("play.yml", "- { hosts: all, become: true, tasks: [file: path=/var/lib/kafka state=absent] }");
    assert_eq!(tripped(&lab, "play.yml"), ["data-loss"]);
    lab.write(
        "play.yml",
        "- { hosts: all, become: true, tasks: [user: name=kafka state=absent remove=yes force=yes] }",
    );
    assert_eq!(tripped(&lab, "play.yml"), ["data-loss"]);
    kmend(&lab, &format!("apply {}", setting("log.retention.hours", "24"))).exited(5);
    assert_eq!(lab.file_digest("broker1").changed_since(&before), [""; 0]);

    kmend(&lab, &format!("apply -l broker1 {}", setting("unclean.leader.election.enable", "false"))).succeeded();
    assert_eq!(tripped(&lab, &setting("unclean.leader.election.enable", "true")), ["unclean-election"]);
    lab.sh("broker1", &format!("echo log.retention.ms=604800000 >>{CONFIG}"));
    assert_eq!(tripped(&lab, &setting("log.retention.hours", "720")), ["no-effect"]);

    // Someone else's edit, which the restart would bring in.
    lab.sh("broker1", &format!("echo log.retention.ms=1000 >>{CONFIG}"));
    says(
        kmend(&lab, "roll --all").exited(5),
        "log.retention.ms: unset -> 1000 (already edited on disk): shorter retention",
    );
    assert_eq!(restarts(&lab), [1, 0, 0]);
}

#[test]
fn a_broker_that_could_not_start_again_is_not_stopped() {
    let lab = with_topic(Lab::kafka(3).quick());
    let store =
        format!("echo ssl.keystore.location=/etc/store.p12 >>{CONFIG}; echo ssl.keystore.password=changeit >>{CONFIG}");
    let make_store = |start: &str| {
        format!(
            "keytool -genkeypair -keyalg EC -dname CN=x -keystore /etc/store.p12 -storepass changeit -startdate {start} -validity 2"
        )
    };
    let second_folder = format!("mkdir /mnt/b; sed -i '/^log.dirs/s|$|,/mnt/b|' {CONFIG}");
    let meta = "/var/lib/kafka/data/meta.properties";
    lab.sh("broker1", &format!("cp {CONFIG} /etc/fstab /root"));
    for (fault, reason) in [
        (store.clone(), "/etc/store.p12 is missing"),
        (format!("{store}; {}; chmod 600 /etc/store.p12", make_store("-1d")), "may not read /etc/store.p12"),
        (format!("{store}; {}; chmod 644 /etc/store.p12", make_store("-9d")), "/etc/store.p12 expired"),
        (
            "echo '/dev/sdb /var/lib/kafka xfs defaults 0 0' >>/etc/fstab".to_owned(),
            "/var/lib/kafka is in /etc/fstab, but is not mounted",
        ),
        (second_folder.clone(), "/mnt/b has no meta.properties"),
        (format!("{second_folder}; sed 's/node.id=1/node.id=2/' {meta} >/mnt/b/meta.properties"), "belongs to node 2"),
        (format!("{second_folder}; mount -t tmpfs -o size=5m small /mnt/b; cp {meta} /mnt/b"), "MiB free"),
        (
            format!("{second_folder}; mount -t tmpfs stuck /mnt/b; cp {meta} /mnt/b; mount -o remount,ro /mnt/b"),
            "cannot be written",
        ),
    ] {
        lab.sh("broker1", &fault);
        says(kmend(&lab, "roll --all -l broker1 --allow identity").exited(5), reason);
        lab.sh("broker1", &format!("cp /root/server.properties {CONFIG}; cp /root/fstab /etc; umount /mnt/b || true; rm -rf /mnt/b /etc/store.p12"));
    }
    assert_eq!(restarts(&lab), [0, 0, 0]);
}

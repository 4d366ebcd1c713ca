//! Waves of several brokers, hooks, and OS patching.

use crate::lab::*;
use crate::support::*;

#[test]
fn brokers_restart_together_only_where_the_partition_map_allows() {
    let lab = Lab::kafka(6).quick().racks(3).start();
    lab.witness().create_topic("events", 12, 3, &["min.insync.replicas=2"]);
    let arguments = format!("{} -e kmend_max_parallel=auto", setting("num.io.threads", "5"));
    let waves = || serde_json::from_value::<Vec<Vec<String>>>(plan(&lab, &arguments)["waves"].clone()).unwrap();
    assert_eq!(waves().len(), 3);

    // Two brokers of one rack now share a partition, whatever their label says.
    tool(&lab, "broker1", "topics", "--create --topic careless --replica-assignment 1:4:2");
    assert!(!waves().iter().any(|wave| wave.contains(&"broker1".into()) && wave.contains(&"broker4".into())));
    let producer = lab.producer("events");
    says(kmend(&lab, &format!("apply {arguments}")).succeeded(), " s left");
    let (downtimes, partitions) = (lab.downtimes(), lab.witness().partitions());
    assert!(!downtimes.overlaps().is_empty());
    for (a, b) in downtimes.overlaps() {
        assert!(
            !partitions.iter().any(|it| it.replicas.contains(&id_of(a)) && it.replicas.contains(&id_of(b))),
            "{a} and {b}"
        );
    }
    assert!(partitions.iter().all(Partition::has_preferred_leader));
    assert_nothing_lost(producer);
}

#[test]
fn a_command_runs_while_the_broker_is_down_and_the_host_reboots() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let boots = || on_all(&lab, "cat /proc/sys/kernel/random/boot_id");
    let before = boots();
    says(kmend(&lab, "roll --all --before 'exit 3'").exited(1), "--before");
    lab.sh("broker1", "systemctl disable kafka");
    says(kmend(&lab, "roll --all --reboot").exited(5), "would stay down after a reboot");
    lab.sh("broker1", "systemctl enable kafka");
    assert_eq!(restarts(&lab), [0, 0, 0]);

    says(kmend(&lab, "roll --all --exec false --reboot").exited(1), "--exec failed");
    assert_eq!((boots(), restarts(&lab).iter().sum()), (before.clone(), 1));

    let hooks = "--before 'echo before $KMEND_HOSTS >>hooks' --after 'echo after $KMEND_HOSTS >>hooks'";
    let patch = format!("roll --all --exec 'pgrep -c java >>/etc/patched; true' --reboot {hooks}");
    says(kmend(&lab, &patch).succeeded(), "while it is down: pgrep");
    assert_eq!(on_all(&lab, "cat /etc/patched"), ["0", "0", "0"]);
    assert!(boots().iter().zip(&before).all(|(now, before)| now != before));
    let log = std::fs::read_to_string(lab.dir().join("hooks")).unwrap();
    let log: Vec<_> = log.lines().map(|line| line.split_once(' ').unwrap()).collect();
    assert!(
        log.len() == 6 && log.chunks(2).all(|pair| pair == [("before", pair[0].1), ("after", pair[0].1)]),
        "{log:?}"
    );
    assert_unnoticed(&lab, producer);

    let starts: usize = restarts(&lab).iter().sum();
    says(kmend(&lab, "roll --all --after false").exited(1), "--after");
    assert_eq!(restarts(&lab).iter().sum::<usize>(), starts + 1);
}

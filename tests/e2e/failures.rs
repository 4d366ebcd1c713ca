//! Brokers that fail during a roll, each under a producer's load.

use crate::lab::*;
use crate::support::*;

/// Applies a change that must fail, and checks that it reached the first broker alone. Returns that broker.
fn fails_on_the_first(lab: &Lab, arguments: &str, reason: &str) -> (String, Run) {
    let order = order(&plan(lab, arguments));
    let untouched = |host: &String| (lab.broker_pid(host), lab.file_digest(host));
    let before: Vec<_> = order[1..].iter().map(untouched).collect();
    let run = says(kmend(lab, &format!("apply {arguments}")).exited(1), reason);
    for ((pid, files), (old_pid, old_files)) in order[1..].iter().map(untouched).zip(before) {
        let mut changed = files.changed_since(&old_files);
        // A halt is noted in the journal's log. A commit would leave a folder there.
        let is_note = |path: &str| {
            "/var/lib/kmend/journal".starts_with(path)
                || path.starts_with("/var/lib/kmend/journal/") && path.ends_with(".log")
        };
        changed.retain(|path| !path.starts_with("/run/kmend") && !is_note(path));
        assert_eq!((pid, changed), (old_pid, vec![]));
    }
    (order[0].clone(), run)
}

/// Only kmend's journal may tell that the host was ever changed.
fn assert_restored(lab: &Lab, host: &str, before: &FileDigest) {
    let mut changed = lab.file_digest(host).changed_since(before);
    changed.retain(|path| !path.contains("/kmend"));
    assert_eq!(changed, [""; 0]);
    assert_eq!(lab.sh(host, "systemctl is-active kafka; ls /var/lib/kmend/marks"), "active");
}

#[test]
fn a_broker_that_exits_gets_its_old_files_and_its_log_is_shown() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    on_all(&lab, BASH_AS_SH);
    // systemd's own retries must not pass for a start.
    BROKERS.iter().for_each(|host| drop_in(&lab, host, "Restart=on-failure"));
    let before = BROKERS.map(|host| lab.file_digest(host));
    let (first, run) =
        fails_on_the_first(&lab, "-e '{kmend_properties: {metric.reporters: no.such.Reporter}}'", "old files are back");
    assert!(run.stderr.contains("no.such.Reporter") && run.stderr.contains("in sync"), "{run}");
    assert_restored(&lab, &first, &before[id_of(&first) as usize - 1]);
    assert_eq!(lab.witness().cluster_config()["min.insync.replicas"].value.as_deref(), Some("1"));
    assert_unnoticed(&lab, producer);
}

#[test]
fn a_start_that_hangs_is_rolled_back_and_one_that_recovers_is_left_to_finish() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let start = format!(
        "if grep -q threads=3 {CONFIG}; then echo 'ERROR stuck for good'; exec sleep infinity; fi
        if grep -q threads=5 {CONFIG}; then for i in {{1..32}}; do head -c 4M /dev/zero >/dev/null; sleep 0.5; done; fi"
    );
    BROKERS.iter().for_each(|host| before_start(&lab, host, &start));
    let before = BROKERS.map(|host| lab.file_digest(host));
    let threads = |count| format!("{} -e kmend_rejoin_timeout=10", setting("num.io.threads", count));
    let (first, run) = fails_on_the_first(&lab, &threads("3"), "made no progress for 10 s");
    says(run, "stuck for good");
    assert_restored(&lab, &first, &before[id_of(&first) as usize - 1]);

    let starts = lab.downtimes().starts(&first);
    kmend(&lab, &format!("apply -l {first} {}", threads("5"))).succeeded();
    assert_eq!(lab.downtimes().starts(&first), starts + 1);
    assert_unnoticed(&lab, producer);
}

#[test]
fn an_open_port_is_no_proof_while_the_isr_is_short() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    // A follower that is out of sync is now sent nothing.
    tool(&lab, "broker1", "configs", "--alter --topic events --add-config 'leader.replication.throttled.replicas=*'");
    for id in 1..=3 {
        tool(
            &lab,
            "broker1",
            "configs",
            &format!("--alter --broker {id} --add-config leader.replication.throttled.rate=1"),
        );
    }
    let arguments = format!("{} -e kmend_rejoin_timeout=10", setting("replica.fetch.backoff.ms", "500"));
    let (first, _) = fails_on_the_first(&lab, &arguments, "to catch up: events-");
    lab.sh(&first, &format!("! grep replica.fetch {CONFIG}; systemctl is-active kafka"));
    assert_nothing_lost(producer);
}

#[test]
fn settings_that_do_not_come_into_force_stop_the_roll() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let unseen = r#"eval "$(printf 'export KAFKA_%s_OPTS=-Xmx300m' HEAP)""#;
    BROKERS.iter().for_each(|host| before_start(&lab, host, unseen));
    fails_on_the_first(&lab, "-t jvm", "/opt/kafka/bin/wrapper overrides the KAFKA_HEAP_OPTS");
    assert_unnoticed(&lab, producer);
}

#[test]
fn a_broker_that_has_had_its_turn_and_dies_or_drops_out_halts_the_roll() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    for (signal, reason, cure, threads) in
        [("KILL", "died after its restart", "start", "5"), ("STOP", "fell out of sync", "kill -s CONT", "6")]
    {
        let mut running =
            Running::start(&lab, &format!("apply {} -e kmend_soak=60", setting("num.io.threads", threads)));
        let first = running.until("back in sync");
        running.until("watching the first wave");
        lab.sh(&first, &format!("systemctl kill -s {signal} kafka"));
        says(running.finish().exited(1), reason);
        let written = on_all(&lab, &format!("grep -c threads={threads} {CONFIG} || true"));
        assert_eq!(written, BROKERS.map(|host| if host == first { "1" } else { "0" }));
        lab.sh(&first, &format!("systemctl {cure} kafka"));
        lab.witness().wait_until_in_sync();
    }
    // No timer carries the change on.
    lab.write("site.yml", include_str!("../../playbooks/remediate.yml"));
    let (rolled, change) = (restarts(&lab), setting("num.io.threads", "6"));
    let fix = format!("drift site.yml {change} --fix --max-hosts 3 --window 00:00-24:00");
    says(kmend(&lab, &fix).exited(3), "halted its roll");
    assert_eq!(restarts(&lab), rolled);
    assert_nothing_lost(producer);
}

#[test]
fn the_stop_gets_the_time_it_needs_and_an_unclean_one_halts_the_roll() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    drop_in(&lab, "broker1", "TimeoutStopSec=100ms");
    // A stop that returns while the process still runs.
    drop_in(&lab, "broker2", "KillMode=none\nExecStop=/bin/kill $MAINPID");
    kmend(&lab, "roll --all -l broker1,broker2").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 0]);
    assert_eq!(
        lab.sh("broker1", "systemctl show --value -p TimeoutStopUSec kafka; ! journalctl -u kafka | grep SIGKILL"),
        "100ms"
    );

    BROKERS.iter().for_each(|host| drop_in(&lab, host, "KillSignal=SIGKILL"));
    fails_on_the_first(&lab, &setting("num.io.threads", "5"), "did not shut down cleanly");
    assert_nothing_lost(producer);
}

#[test]
fn a_rollback_covers_other_users_edits_and_earlier_plays_and_admits_what_it_left() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    on_all(&lab, "chown -R kafka /opt/kafka/config; echo old >/etc/note");
    lab.write(
        "play.yml",
        format!(
            "- hosts: broker1
  become: true
  tasks:
    - copy: dest=/etc/note content=new
    - lineinfile: path={CONFIG} line=metric.reporters=no.such.Reporter
      become_user: kafka
- hosts: broker1
  tasks:
    - shell: echo theirs >/etc/note
      become: true
    - systemd: name=kafka state=restarted
      become: true"
        ),
    );
    says(
        says(kmend(&lab, "apply play.yml").exited(1), "but for some that were edited again"),
        "what earlier plays change",
    );
    assert_eq!(lab.sh("broker1", &format!("! grep Reporter {CONFIG}; cat /etc/note")), "theirs");
    assert_unnoticed(&lab, producer);
}

#[test]
fn hand_written_units_roll_and_a_script_that_lowers_the_limit_is_found_out_once() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let start = "/opt/kafka/bin/kafka-server-start.sh";
    // The main process ends at once and leaves a daemon; the stop signals only a shell.
    drop_in(&lab, "broker1", &format!("RemainAfterExit=yes\nExecStart=\nExecStart={start} -daemon {CONFIG}"));
    drop_in(
        &lab,
        "broker2",
        &format!("KillMode=process\nExecStart=\nExecStart=/bin/sh -c '{start} {CONFIG} 2>&1; exit'"),
    );
    kmend(&lab, "apply -l broker1,broker2").succeeded();
    kmend(&lab, "roll --all -l broker1,broker2").succeeded();
    assert_converged(&lab, "-l broker1,broker2");

    before_start(&lab, "broker3", "sleep 2; ulimit -n 4096");
    says(kmend(&lab, "apply -l broker3 -t limits").exited(1), "open files");
    says(kmend(&lab, "apply -l broker3 -t limits").exited(1), "remove the `ulimit`");
    assert_eq!(restarts(&lab), [2, 2, 1]);
    let produced = producer.finish();
    assert_eq!((produced.failed, produced.missing), (0, 0));
}

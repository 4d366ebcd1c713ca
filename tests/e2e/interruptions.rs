//! Ctrl-C, `kill -9`, a silent laptop, a second run and holds.

use std::time::{Duration, Instant};

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::*;

#[test]
fn ctrl_c_finishes_the_current_broker_and_the_same_command_does_the_rest() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let proxy = "-o 'ProxyCommand=ssh -W localhost:22 %n'";
    lab.write("inventory", format!("[brokers]\nbroker[1:3]\n[all:vars]\nansible_ssh_common_args={proxy}\n"));
    let mut running = Running::start(&lab, "roll --all");
    running.until("kafka.service: waiting");
    running.signal("INT");
    says(says(running.finish().exited(1), "back in sync"), "interrupted");
    assert_eq!(restarts(&lab).iter().sum::<usize>(), 1);
    says(kmend(&lab, "status").succeeded(), "`roll --all` has not reached it yet");
    kmend(&lab, "roll --all").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_unnoticed(&lab, producer);
}

/// `KMEND_KILL_SEED` picks other moments.
#[test]
fn twenty_kills_at_random_moments_restart_no_broker_twice() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let mut rng = StdRng::seed_from_u64(std::env::var("KMEND_KILL_SEED").map_or(1, |seed| seed.parse().unwrap()));
    let (mut kills, mut rolls) = (0, 0);
    while kills < 20 {
        rolls += 1;
        let arguments = format!("-e '{{kmend_properties: {{num.io.threads: {}}}}}'", 8 + rolls);
        loop {
            // Counted from the lock, since a kill during the preview tests nothing.
            let mut running = Running::start(&lab, &format!("apply {arguments}"));
            let holds_lock = format!("grep -qF '(PID {})' /run/kmend/lock", running.pid());
            let is_locked = || lab.try_sh("broker1", &holds_lock).code == 0;
            while !running.has_ended() && !is_locked() {}
            let moment = Instant::now() + Duration::from_millis(rng.random_range(0..[400, 5000][kills % 2]));
            while !running.has_ended() && (kills >= 20 || Instant::now() < moment) {
                std::thread::sleep(Duration::from_millis(5));
            }
            if running.has_ended() {
                running.finish().succeeded();
                break;
            }
            running.signal("KILL");
            kills += 1;
            println!(
                "kill {kills} of roll {rolls}, after: {}",
                running.finish().stderr.lines().last().unwrap_or("the lock")
            );
            // With no one watching, every broker comes back and no file is half written.
            lab.wait_until("every broker runs", || BROKERS.iter().all(|host| lab.broker_pid(host) != 0));
            on_all(
                &lab,
                &format!("test ! -e /run/kmend/lock || flock /run/kmend/lock true; test -z \"$(tail -c 1 {CONFIG})\""),
            );
            assert_eq!(on_all(&lab, "find /etc /opt/kafka/config -name '.kmend-*'").concat(), "");
        }
        assert_eq!(restarts(&lab), [rolls; 3]);
        assert_converged(&lab, &arguments);
    }
    assert_unnoticed(&lab, producer);
}

#[test]
fn one_run_at_a_time_and_a_silent_holders_lock_frees_itself() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    lab.sh("broker2", BASH_AS_SH);
    let mut first = Running::start(&lab, "roll --all -l broker1");
    first.until("kafka.service: waiting");
    // To the hosts this is a lost network: the connections stay open, and nothing comes.
    first.signal("STOP");
    let refusal = says(kmend(&lab, "roll --all -l broker2").exited(5), "another kmend run holds the lock");
    assert!(refusal.stderr.contains('@') && refusal.stderr.contains("(PID "), "{refusal}");
    lab.witness().wait_until_in_sync();
    says(kmend(&lab, "status").succeeded(), "left its restart unfinished");
    kmend(&lab, "plan").succeeded();

    on_all(&lab, "flock -w 70 /run/kmend/lock true");
    kmend(&lab, "roll --all -l broker1").succeeded();
    first.signal("CONT");
    assert_ne!(first.finish().code, 0, "a run that has lost its lock must not go on");
    assert_eq!(restarts(&lab), [1, 0, 0]);
    assert_unnoticed(&lab, producer);
}

#[test]
fn holds_keep_every_run_off_even_one_under_way() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    kmend(&lab, "hold broker2 --reason 'disk swap; $(ask) Ünal'").succeeded();
    says(kmend(&lab, "status").succeeded(), "disk swap; $(ask) Ünal");
    says(kmend(&lab, "apply -t sysctl").exited(5), "kmend release broker2");
    kmend(&lab, "apply -t sysctl -l 'all,!broker2'").succeeded();
    assert_eq!(on_all(&lab, "cat /proc/sys/vm/swappiness"), ["1", "60", "1"]);
    says(kmend(&lab, "release").succeeded(), "no such hold");
    says(kmend(&lab, "release broker2").succeeded(), "removed from 1 host");

    let mut running = Running::start(&lab, "roll --all");
    running.until("kafka.service: waiting");
    kmend(&lab, "hold --reason sale").succeeded();
    says(running.finish().exited(5), "the cluster is held");
    assert_eq!(restarts(&lab).iter().sum::<usize>(), 1);
    says(kmend(&lab, "elect").exited(5), "sale");

    kmend(&lab, "hold --reason soon --until 2s").succeeded();
    lab.wait_until("the hold has run out", || !kmend(&lab, "status").stdout.contains("Hold"));
    kmend(&lab, "roll --all").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);

    // A hold that comes between a run's preview and its commit.
    lab.write(
        "play.yml",
        "- { hosts: broker1, become: true, tasks: [wait_for: path=/tmp/go, copy: dest=/etc/late content=x] }",
    );
    let mut running = Running::start(&lab, "apply play.yml");
    running.until("wait_for");
    kmend(&lab, "hold broker1 --reason late").succeeded();
    lab.sh("broker1", "touch /tmp/go");
    says(running.finish().exited(5), "late");
    lab.sh("broker1", "test ! -e /etc/late");
    assert_unnoticed(&lab, producer);
}

#[test]
fn the_next_run_waits_for_a_restart_job_that_a_killed_one_left_at_work() {
    let lab = quick_cluster();
    let command = "roll --all -l broker1 --exec 'echo x >>/tmp/ran; while ! test -e /tmp/go; do sleep 0.1; done'";
    let first = Running::start(&lab, command);
    lab.wait_until("the command runs", || lab.try_sh("broker1", "test -e /tmp/ran").code == 0);
    drop(first);
    let mut second = Running::start(&lab, command);
    second.until("waiting for an earlier run's restart");
    assert_eq!(lab.broker_pid("broker1"), 0);
    lab.sh("broker1", "touch /tmp/go");
    second.finish().succeeded();
    assert_eq!((restarts(&lab), lab.sh("broker1", "cat /tmp/ran")), ([1, 0, 0], "x".to_owned()));
}

//! The other tests trust the lab; these check it.

use crate::lab::{LAB_SCRIPT, Lab, Run, wait_until};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{self, Command, Stdio};

fn ssh(lab: &Lab, host: &str, command: &str) -> Run {
    Run::of(lab.laptop("ssh").args([host, command]))
}

#[test]
fn hosts_have_no_python_and_their_own_kernel_values() {
    let lab = Lab::hosts(2).start();
    assert_eq!(lab.sh("broker1", "find /usr/bin -name 'python*'"), "");

    let before = lab.file_digest("broker1");
    ssh(&lab, "broker1", "sudo sysctl -w vm.max_map_count=7; echo vm.swappiness=1 | sudo tee /etc/sysctl.d/a.conf")
        .succeeded();
    assert_eq!(
        lab.file_digest("broker1").changed_since(&before),
        ["/etc/sysctl.d/a.conf", "/proc/sys/vm/max_map_count"]
    );

    let values = "cat /proc/sys/vm/swappiness /proc/sys/vm/max_map_count";
    assert_eq!(lab.sh("broker1", values), "60\n7");
    assert_eq!(lab.sh("broker2", values), "60\n65530");
    lab.reboot("broker1");
    assert_eq!(lab.sh("broker1", values), "1\n65530");
}

#[test]
fn two_labs_run_side_by_side() {
    let (full, light) = (Lab::hosts(1).start(), Lab::hosts(1).light().start());
    assert_eq!(ssh(&full, "broker1", "cat /proc/1/comm").succeeded().stdout, "systemd\n");
    assert_eq!(ssh(&light, "broker1", "cat /proc/1/comm").succeeded().stdout, "sshd\n");
    drop(full);
    assert_eq!(ssh(&light, "broker1", "sudo whoami").succeeded().stdout, "root\n");
}

#[test]
fn nothing_is_left_after_the_owner_is_killed() {
    let name = format!("killed-{}", process::id());
    let lab = |action: &str| {
        let mut command = Command::new(LAB_SCRIPT);
        command.args([action, &name]).stdout(Stdio::piped());
        command
    };
    let first_line = |child: &mut process::Child| BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap();
    let mut owner = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut supervisor = lab("serve").args(["--hosts", "1"]).stdin(owner.stdout.take().unwrap()).spawn().unwrap();
    let dir = first_line(&mut supervisor).unwrap();
    let mut on_laptop = lab("laptop").args(["sh", "-c", "echo $$; exec sleep 600"]).spawn().unwrap();
    assert_eq!(first_line(&mut on_laptop).unwrap(), on_laptop.id().to_string());

    // Namespaces and their mounts last only as long as a process is in them.
    let traces = || {
        let search = r#"find /sys/fs/cgroup -maxdepth 2 -name "*$0"; grep -sl "$0" /proc/[0-9]*/mountinfo"#;
        Run::of(Command::new("sh").args(["-c", search, &name])).stdout
    };
    assert!(traces().contains("/cgroup/") && traces().contains("/mountinfo"));
    assert!(!fs::read_to_string("/proc/self/mountinfo").unwrap().contains(&name));

    owner.kill().unwrap();
    owner.wait().unwrap();
    assert!(supervisor.wait().unwrap().success());
    assert!(!on_laptop.wait().unwrap().success());
    wait_until("the lab has left no trace", || traces().is_empty());
    assert!(!Path::new(&dir).parent().unwrap().exists());
}

#[test]
fn the_witnesses_see_an_unsafe_restart() {
    let lab = Lab::kafka(2).quick().start();
    let reach = Run::of(lab.laptop("bash").args(["-c", ": </dev/tcp/broker1/9092"]));
    assert!(reach.stderr.contains("Permission denied"), "the laptop reaches Kafka: {reach}");
    lab.witness().create_topic("events", 2, 2, &["unclean.leader.election.enable=false"]);
    let producer = lab.producer("events");
    assert!(lab.downtimes().order().is_empty());

    lab.sh("broker2", "systemctl kill --signal=KILL kafka");
    lab.wait_until("broker2 is down", || lab.broker_pid("broker2") == 0);
    lab.sh("broker1", "systemctl --no-block restart kafka");
    lab.sh("broker2", "systemctl start kafka");
    lab.wait_until("both serve", || {
        let downtimes = lab.downtimes();
        lab.host_names().iter().all(|host| downtimes.of(host).iter().any(|down| down.until.is_finite()))
    });
    let downtimes = lab.downtimes();
    assert_eq!(downtimes.overlaps(), [("broker2", "broker1")]);
    assert_eq!((downtimes.starts("broker1"), downtimes.starts("broker2")), (2, 2));

    let produced = producer.finish();
    assert!(produced.acknowledged > 1 && produced.missing == 0, "{produced:?}");
}

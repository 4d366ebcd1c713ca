//! `history` and `undo`: a run's journal, and the way back.

use std::process::Command;

use serde_json::{Value, json};

use crate::lab::*;
use crate::support::*;

const HOST: &str = "broker1";

fn runs(lab: &Lab, arguments: &str) -> Vec<Value> {
    json(&kmend(lab, &format!("history --format json {arguments}")).succeeded())["runs"].as_array().unwrap().clone()
}

fn newest(lab: &Lab) -> String {
    runs(lab, "")[0]["id"].as_str().unwrap().to_owned()
}

/// The files under `/srv` as well, which the lab's digest leaves out.
fn state(lab: &Lab, host: &str) -> FileDigest {
    let mut digest = lab.file_digest(host);
    digest.0.retain(|path, _| {
        !path.starts_with("/var/lib/kmend") && !path.contains("/kmend-") && !path.starts_with("/run")
    });
    let list = "find /srv -printf '%p %M %u:%g %l\\n' -type f -exec sha256sum {} +";
    digest.0.extend(lab.sh(host, list).lines().map(|line| (line.to_owned(), String::new())));
    digest
}

#[track_caller]
fn assert_state(lab: &Lab, host: &str, before: &FileDigest) {
    assert_eq!(state(lab, host).changed_since(before), [""; 0], "on {host}");
}

fn apply(lab: &Lab, hosts: &str, tasks: &str) -> String {
    lab.write("play.yml", format!("- hosts: {hosts}\n  become: true\n  tasks:\n{tasks}"));
    kmend(lab, "apply play.yml").succeeded();
    newest(lab)
}

/// What a broker's process runs with, from the kernel and from Kafka's own client.
fn running(lab: &Lab, host: &str) -> (String, Vec<String>) {
    let pid = lab.broker_pid(host);
    let process = lab.sh(host, &format!("tr '\\0' ' ' </proc/{pid}/cmdline; grep 'open files' /proc/{pid}/limits"));
    (process, lab.witness().broker_config(id_of(host)).iter().map(|setting| format!("{setting:?}")).collect())
}

#[test]
fn undo_gives_back_the_bytes_and_the_running_settings_and_survives_a_kill() {
    let lab = quick_cluster();
    tool(&lab, HOST, "configs", "--alter --entity-type brokers --entity-name 2 --add-config num.io.threads=4");
    let producer = lab.producer("events");
    let before = BROKERS.map(|host| (state(&lab, host), running(&lab, host)));
    let assert_as_before = || {
        for (host, (files, settings)) in BROKERS.iter().zip(&before) {
            assert_state(&lab, host, files);
            assert_eq!(&running(&lab, host), settings);
            assert_eq!(lab.sh(host, "ls /var/lib/kmend/marks 2>/dev/null || true"), "");
        }
    };

    // A file that never came into force needs no restart to go back, and nor does a dynamic value.
    let properties = r#"-e '{"kmend_properties": {"num.network.threads": 4, "min.insync.replicas": 2}}'"#;
    let topics = r#"--tags=topics -e '{"kmend_topics": [{"name": "made", "replication_factor": 3}]}'"#;
    kmend(&lab, &format!("apply --no-restart {ONLY_PROPERTIES} {properties} {topics}")).succeeded();
    says(says(kmend(&lab, "undo").exited(5), "--allow less-durable"), "cannot be undone: kafka_topic: made");
    let undone = json(&kmend(&lab, "undo --format json --allow less-durable").succeeded());
    assert_eq!(undone["plan"]["hosts"][0]["restart_pending"], json!([]));
    assert_eq!(undone["plan"]["cluster"][0]["target"], "the cluster's min.insync.replicas");
    assert_as_before();
    assert_eq!(restarts(&lab), [0; 3]);

    // Limits, kernel values, JVM flags, properties and a dynamic value that moves in steps, on two of the three.
    let tuning = r#"-e '{"kmend_properties": {"num.io.threads": 14}, "kmend_heap": "400m"}'"#;
    kmend(&lab, &format!("apply -l broker1,broker2 {tuning}")).succeeded();
    assert_ne!(running(&lab, HOST), before[0].1);
    let run = runs(&lab, "").remove(0);
    assert_eq!((&run["command"], &run["hosts"][0]["restarted"]), (&json!("apply"), &json!(["kafka.service"])));
    let dynamic = json!({ "kind": "dynamic_config", "target": "broker 2's num.io.threads" });
    assert!(run["hosts"][1]["changes"].as_array().unwrap().contains(&dynamic), "{run:#}");

    // The third owes a restart of its own, which is not the undo's business.
    lab.sh("broker3", &format!("cp {CONFIG} /run/config; echo num.network.threads=5 >>{CONFIG}"));
    let mut killed = Running::start(&lab, "undo --allow unclean-election");
    killed.until("wrote");
    killed.signal("KILL");
    drop(killed);
    lab.wait_until("the locks are free", || on_all(&lab, "flock -n /run/kmend/lock echo free || true") == ["free"; 3]);
    kmend(&lab, "undo --allow unclean-election").succeeded();
    lab.sh("broker3", &format!("cat /run/config >{CONFIG}"));
    assert_as_before();
    assert_eq!(restarts(&lab), [2, 2, 0]);
    says(kmend(&lab, "undo").succeeded(), "No changes");
    assert_eq!(runs(&lab, "")[0]["undoes"], run["id"]);

    // A rollback is on record, and leaves nothing to undo.
    kmend(&lab, &format!("apply -l broker3 {}", setting("metric.reporters", "no.such.Reporter"))).exited(1);
    says(kmend(&lab, "history -n 1").succeeded(), "rolled back on broker3");
    says(kmend(&lab, "undo").succeeded(), "No changes");
    assert_unnoticed(&lab, producer);
}

#[test]
fn undo_puts_back_each_kind_of_edit_and_refuses_what_is_not_the_runs() {
    let lab = Lab::hosts(3).start();
    lab.write(
        "inventory",
        std::fs::read_to_string(lab.dir().join("inventory")).unwrap()
            + "\n[kafka]\nbroker1\nbroker2\n[all:vars]\nkmend_hosts=kafka\n",
    );
    says(kmend(&lab, "history").succeeded(), "No run");
    says(kmend(&lab, "undo").exited(2), "no run to undo");
    on_all(
        &lab,
        "cd /srv; printf 'caf\\351\\r\\nno newline' >conf; chmod 640 conf; echo 'old-s3cret' >secret; ln -s conf link
         seq 100000 >big; chown nobody:nogroup big; mkdir own lost; echo x >lost/x; echo old >own/f; chown -R nobody:nogroup own
         echo 20 >/proc/sys/vm/dirty_ratio; echo 0 >/proc/sys/vm/dirty_bytes",
    );
    every_kind_goes_back_and_forth(&lab);
    a_large_file_that_was_replaced_comes_back(&lab);
    the_same_change_by_a_later_run_stays(&lab);
    later_edits_are_refused(&lab);
    what_cannot_be_undone_is_named(&lab);
    the_first_format_is_undone(&lab);
    pruning_spares_what_a_mark_needs(&lab);

    lab.sh("broker2", "systemctl stop ssh.socket ssh 2>/dev/null || true");
    says(says(kmend(&lab, "history").exited(4), "broker2"), "apply play.yml");
    kmend(&lab, "undo").exited(4);
    kmend(&lab, "undo -l broker1").succeeded();
}

fn every_kind_goes_back_and_forth(lab: &Lab) {
    let git = |line: &str| {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(line.split(' '));
        Run::of(git.current_dir(lab.dir())).succeeded().stdout.trim().to_owned()
    };
    let before = BROKERS.map(|host| state(lab, host));
    let tasks = "
  - lineinfile: { path: /srv/conf, line: one, mode: '0600', owner: nobody }
  - { command: 'true', changed_when: false }
  - lineinfile: { path: /srv/conf, line: two }
  - { copy: { dest: /srv/secret, content: new-s3cret }, no_log: true }
  - file: { path: /srv/big, state: absent }
  - file: { path: /srv/link, src: secret, state: link }
  - file: { path: /srv/a/b, state: directory }
  - copy: { dest: \"/srv/a/b/it's new\", content: x }
  - { copy: { dest: /srv/own/f, content: new }, become_user: nobody }
  - sysctl: { name: vm.dirty_bytes, value: 9999999 }
  - copy: { dest: /etc/systemd/system/x.service, content: \"[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=multi-user.target\\n\" }
  - systemd: { name: x, enabled: true, daemon_reload: true }";
    lab.write("play.yml", format!("- hosts: all\n  become: true\n  tasks:\n{tasks}"));
    for line in ["init -q", "add .", "commit -qm play"] {
        git(line);
    }
    let id = apply(lab, "all", tasks);
    let after = state(lab, HOST);
    let run = runs(lab, &id[id.len() - 4..]).remove(0);
    assert_eq!((&run["playbook"], &run["commit"]), (&json!("play.yml"), &json!(git("rev-parse HEAD"))));
    assert_eq!(run["hosts"].as_array().unwrap().len(), 3, "{run:#}");
    assert_eq!(lab.sh(HOST, "stat -c '%a %U' /var/lib/kmend/journal"), "700 root");

    let previewed = says(kmend(lab, "undo --check").succeeded(), "-two");
    assert_state(lab, HOST, &after);
    let undone = kmend(lab, "undo -v").succeeded();
    BROKERS.iter().zip(&before).for_each(|(host, before)| assert_state(lab, host, before));
    let undo = newest(lab);
    let listed = says(kmend(lab, &format!("history {id}")).succeeded(), &format!("undone by {undo}"));
    let redone = kmend(lab, &format!("undo {undo}")).succeeded();
    assert_state(lab, HOST, &after);
    assert!([previewed, undone, listed, redone].iter().all(|run| !run.to_string().contains("s3cret")));
    kmend(lab, &format!("undo {id}")).succeeded();

    // This is what a broker's rollback runs.
    let last = newest(lab);
    let theirs = format!("su -s /bin/sh nobody -c 'sh /var/tmp/kmend-65534/journal/{last}-*/restore.sh'");
    lab.sh(HOST, &format!("for it in $(ls -rd /var/lib/kmend/journal/{last}-*); do sh $it/restore.sh; done; {theirs}"));
    assert_state(lab, HOST, &after);
    kmend(lab, &format!("undo {id}")).succeeded();
    assert_state(lab, HOST, &before[0]);
}

fn a_large_file_that_was_replaced_comes_back(lab: &Lab) {
    let before = state(lab, HOST);
    let id = apply(lab, HOST, "  - file: { path: /srv/big, state: absent }\n  - copy: { dest: /srv/big, content: x }");
    lab.sh(HOST, "seq 100001 >/srv/big");
    says(kmend(lab, &format!("undo {id}")).exited(5), "/srv/big has been edited since");
    lab.sh(HOST, "printf x >/srv/big");
    kmend(lab, &format!("undo {id}")).succeeded();
    assert_state(lab, HOST, &before);
    says(kmend(lab, &format!("undo {id}")).succeeded(), "No changes");
}

fn the_same_change_by_a_later_run_stays(lab: &Lab) {
    let tasks = "  - copy: { dest: /srv/twice, content: x }\n  - sysctl: { name: vm.swappiness, value: 7 }";
    let first = apply(lab, HOST, tasks);
    kmend(lab, "undo").succeeded();
    let second = apply(lab, "kafka", tasks);
    let texts = ["/srv/twice", "vm.swappiness"].map(|target| format!("{target} was changed again by run {second}"));
    texts.iter().fold(kmend(lab, &format!("undo {first}")).exited(5), |run, text| says(run, text));
    kmend(lab, "undo").succeeded();
}

fn later_edits_are_refused(lab: &Lab) {
    let first = apply(
        lab,
        "kafka",
        "  - lineinfile: { path: /srv/conf, line: one }\n  - sysctl: { name: vm.swappiness, value: 3 }",
    );
    let second = apply(lab, "kafka", "  - lineinfile: { path: /srv/conf, line: two }");
    says(kmend(lab, &format!("undo {first}")).exited(5), &format!("/srv/conf was changed again by run {second}"));
    lab.sh("broker2", "cp /srv/conf /run/conf; echo theirs >>/srv/conf");
    let untouched = state(lab, HOST);
    says(says(kmend(lab, "undo").exited(5), "/srv/conf has been edited since"), "broker2");
    assert_state(lab, HOST, &untouched);
    lab.sh("broker2", "cat /run/conf >/srv/conf; echo 9 >/proc/sys/vm/swappiness");
    kmend(lab, "undo").succeeded();
    says(kmend(lab, &format!("undo {first}")).exited(5), "vm.swappiness has been edited since");

    lab.sh(
        HOST,
        &format!("echo rot >>/var/lib/kmend/journal/{first}-1.0/1; echo rot >>/var/lib/kmend/journal/{first}-1.0/0"),
    );
    says(kmend(lab, &format!("undo {first} -l broker1")).exited(1), "missing or damaged");
    says(kmend(lab, "undo nonesuch").exited(2), "no run `nonesuch`");
}

fn what_cannot_be_undone_is_named(lab: &Lab) {
    let tasks = "
  - file: { path: /srv/lost, state: absent }
  - file: { path: /srv/made, state: directory }
  - { name: Leave a trace, shell: 'touch /srv/made/trace # hunter2' }";
    apply(lab, "kafka", tasks);
    let run = kmend(lab, "undo").succeeded();
    let texts = ["cannot be undone: shell: Leave a trace", "/srv/lost was removed with all", "/srv/made stays"];
    texts.into_iter().fold(run, says);
    lab.sh(HOST, "test -f /srv/made/trace; ! grep -r hunter2 /var/lib/kmend");
}

fn the_first_format_is_undone(lab: &Lab) {
    let manifest = kmend::ssh::quote(include_str!("../../src/host/journal_v1.json"));
    lab.sh(
        HOST,
        &format!(
            "cd /var/lib/kmend/journal; mkdir 20270104T090000Z-3fa2-1.0; cd 20270104T090000Z-3fa2-1.0
             printf %s {manifest} >manifest.json; echo old >0; ln -s conf 1
             mkdir -p /srv/old/new; echo new >/srv/old/conf; chmod 640 /srv/old/conf; echo 1 >/proc/sys/vm/swappiness
             printf '[Service]\\nExecStart=/bin/true\\n[Install]\\nWantedBy=multi-user.target\\n' >/etc/systemd/system/cron.service
             systemctl -q enable cron"
        ),
    );
    says(kmend(lab, "history 3fa2").succeeded(), "ops@laptop");
    says(kmend(lab, "undo 3fa2").succeeded(), "content changes; hidden");
    let facts = "cd /srv/old; ls; cat link /proc/sys/vm/swappiness; systemctl is-enabled cron || true";
    assert_eq!(lab.sh(HOST, facts), "conf\nlink\nold\n60\ndisabled");
}

fn pruning_spares_what_a_mark_needs(lab: &Lab) {
    lab.sh(
        HOST,
        "cd /var/lib/kmend; for n in $(seq 10 69); do mkdir journal/20000101T0000${n}Z-00aa-1.0; done
         mkdir journal/19990101T000000Z-00aa-1.0 journal/19990101T000000Z-00bb-1.0; mkdir -p marks
         printf 'version=1\\njournals=19990101T000000Z-00bb-1.0\\n' >marks/kafka.service",
    );
    apply(lab, "kafka", "  - copy: { dest: /srv/last, content: x }");
    assert_eq!(lab.sh(HOST, "cd /var/lib/kmend/journal; ls -d 1999*"), "19990101T000000Z-00bb-1.0");
}

//! The roll as the scheduler of an ordinary Ansible play.

use crate::lab::*;
use crate::support::*;

/// The command notes when it ran. It waits while `/tmp/block` exists.
fn write_play(lab: &Lab, serial: &str) {
    lab.write("note.j2", "for {{ inventory_hostname }}\n");
    lab.write(
        "play.yml",
        format!(
            "- hosts: brokers
  become: true
  {serial}
  tasks:
    - template: {{ src: note.j2, dest: /etc/kafka-note }}
      notify: restart kafka
    - command: sh -c 'test -e /etc/kafka-note; date +%s.%N >/tmp/ran; while test -e /tmp/block; do sleep 0.1; done'
  handlers:
    - name: restart kafka
      systemd: {{ name: kafka, state: restarted }}
  post_tasks:
    - wait_for: {{ port: 9092, timeout: 1 }}
"
        ),
    );
}

fn each_broker_is_written_at_its_own_turn(serial: &str) {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    write_play(&lab, serial);
    kmend(&lab, "apply play.yml").succeeded();
    let (downtimes, mut previous_was_back) = (lab.downtimes(), 0.0);
    for host in downtimes.order() {
        let times = lab.sh(host, "stat -c %.9Z /etc/kafka-note; cat /tmp/ran");
        let [written, ran] = times.lines().map(|it| it.parse().unwrap()).collect::<Vec<f64>>()[..] else {
            panic!("{times}")
        };
        let down = downtimes.of(host)[0];
        assert!(
            [previous_was_back, written, ran, down.from].is_sorted(),
            "{host}: {previous_was_back} {times} {down:?}"
        );
        previous_was_back = down.until;
    }
    assert_unnoticed(&lab, producer);
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);
}

#[test]
fn a_play_with_a_restart_handler_writes_each_broker_at_its_own_turn() {
    each_broker_is_written_at_its_own_turn("");
}

#[test]
fn so_does_the_same_play_under_serial_1() {
    each_broker_is_written_at_its_own_turn("serial: 1");
}

#[test]
fn after_a_kill_between_commit_and_restart_the_next_run_restarts_that_broker_once() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    write_play(&lab, "");
    let first = &order(&plan(&lab, "play.yml"))[0];
    lab.sh(first, "touch /tmp/block");
    let running = Running::start(&lab, "apply play.yml");
    lab.wait_until("the command runs", || lab.try_sh(first, "test -e /tmp/ran").code == 0);
    drop(running);
    lab.sh(first, "rm /tmp/block; flock /run/kmend/lock true");
    assert_eq!(restarts(&lab), [0, 0, 0]);

    // Its file is right by now, so nothing notifies the handler; only the mark tells.
    assert_eq!(&order(&plan(&lab, "play.yml"))[0], first);
    kmend(&lab, "apply play.yml").succeeded();
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_unnoticed(&lab, producer);
}

fn write_tasks(lab: &Lab, tasks: &[&str]) {
    lab.write("play.yml", format!("- hosts: brokers\n  become: true\n  tasks: [{}]", tasks.join(", ")));
}

#[test]
fn a_stop_and_a_start_are_one_gated_restart_and_any_other_stop_is_caught() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let (stop, start) = ("{systemd: name=kafka state=stopped}", "{service: name=kafka state=started}");
    for tasks in [&[stop][..], &[stop, "{command: 'true'}", start], &["{shell: systemctl restart kafka}"]] {
        write_tasks(&lab, tasks);
        says(kmend(&lab, "apply play.yml").exited(5), "--allow stop");
    }
    assert_eq!(restarts(&lab), [0, 0, 0]);

    write_tasks(&lab, &[stop, &format!("{{lineinfile: path={CONFIG} line=num.io.threads=5}}"), start]);
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_eq!(lab.witness().broker_config(2)["num.io.threads"].value.as_deref(), Some("5"));

    write_tasks(&lab, &[stop, "{shell: '! pgrep java'}", start]);
    kmend(&lab, "apply play.yml --allow stop").succeeded();
    assert_eq!(restarts(&lab), [2, 2, 2]);
    assert_unnoticed(&lab, producer);

    write_tasks(&lab, &["{command: echo stop, register: verb}", "{command: 'systemctl {{ verb.stdout }} kafka'}"]);
    says(kmend(&lab, "apply play.yml").exited(5), "a command stops or restarts kafka.service");
    assert_eq!(on_all(&lab, "systemctl is-active kafka"), ["active"; 3]);

    on_all(&lab, "echo 'systemctl restart kafka' >/tmp/hidden");
    write_tasks(&lab, &["{command: sh /tmp/hidden}"]);
    says(kmend(&lab, "apply play.yml").exited(1), "outside the gate");
    assert_eq!(restarts(&lab), [3, 2, 2]);
}

#[test]
fn a_cluster_with_no_node_running_starts_together() {
    let lab = Lab::kafka(3).quick().start();
    // With no quorum left, an orderly stop of the last node would wait five minutes.
    on_all(&lab, "systemctl kill -s KILL kafka; while systemctl -q is-active kafka; do sleep 0.1; done");
    kmend(&lab, "apply").succeeded();
    assert_eq!(BROKERS.map(|host| lab.broker_pid(host)), [0, 0, 0], "no task asked for a start");
    write_tasks(&lab, &["{systemd: name=kafka state=started}", "{wait_for: port=9092 timeout=60}"]);
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.witness().broker_config(3)["unclean.leader.election.enable"].value.as_deref(), Some("false"));
}

/// Kills kmend while the play's command is blocked on the first host, and runs it again.
fn kill_and_run_again(lab: &Lab, arguments: &str) {
    let first = &order(&plan(lab, arguments))[0];
    lab.sh(first, "rm -f /tmp/waiting; touch /tmp/block");
    let running = Running::start(lab, &format!("apply {arguments}"));
    lab.wait_until("the command runs", || lab.try_sh(first, "test -e /tmp/waiting").code == 0);
    drop(running);
    lab.sh(first, "rm /tmp/block; flock /run/kmend/lock true");
    kmend(lab, &format!("apply {arguments}")).succeeded();
}

#[test]
fn a_restart_outlives_a_kill_however_the_play_asks_for_it() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    let block = "touch /tmp/waiting; while test -e /tmp/block; do sleep 0.1; done";
    let wait = format!("{{shell: '{block}', changed_when: false}}");
    let edit = |name: &str| format!("{{copy: dest=/etc/{name} content=x, register: file}}");
    let unit = |state: &str| format!("{{systemd: name=kafka state={state}, when: file is changed}}");

    write_tasks(&lab, &[&edit("a"), &wait, &unit("restarted")]);
    kill_and_run_again(&lab, "play.yml -l broker1");
    assert_eq!(restarts(&lab), [1, 0, 0]);

    // The second run skips the stop and the start, and only the mark says that kmend left the broker down.
    write_tasks(&lab, &[&edit("b"), &unit("stopped"), &wait, &unit("started")]);
    kill_and_run_again(&lab, "play.yml -l broker1 --allow stop");
    assert_eq!(restarts(&lab), [2, 0, 0]);

    let task = format!("{{shell: 'touch /etc/c; {block}', args: {{creates: /etc/c}}, notify: again}}");
    let handler = "{name: again, systemd: name=kafka state=restarted}";
    lab.write("play.yml", format!("- {{hosts: brokers, become: true, tasks: [{task}], handlers: [{handler}]}}"));
    kill_and_run_again(&lab, "play.yml -l broker1");
    assert_eq!(restarts(&lab), [3, 0, 0]);
    assert_unnoticed(&lab, producer);
}

#[test]
fn a_role_that_writes_the_whole_config_is_guarded_and_restarts_only_for_a_setting() {
    let lab = quick_cluster();
    let producer = lab.producer("events");
    for host in BROKERS {
        let lines = lab.sh(host, &format!("grep -v '^#' {CONFIG} | sort -r"));
        lab.write(
            &format!("{host}.j2"),
            format!("# {{{{ comment }}}}\n# Ansible managed\n{lines}\n{{{{ extra | default('') }}}}\n"),
        );
    }
    lab.write(
        "restart.yml",
        "- block:
    - systemd: { name: kafka, state: restarted }
    - { wait_for: { port: 9092, timeout: 1 }, delegate_to: '{{ groups.brokers | reject(\"eq\", inventory_hostname) | first }}' }
    - { shell: 'echo {{ inventory_hostname }} | tee -a /tmp/once', run_once: true, register: once }
    - copy: { dest: /etc/first, content: '{{ once.stdout }}' }
    - { command: touch /etc/chosen, run_once: true, when: inventory_hostname == 'broker1' }
  rescue:
    - debug:
",
    );
    lab.write(
        "play.yml",
        format!(
            "- hosts: brokers
  become: true
  tasks:
    - template: {{ src: '{{{{ inventory_hostname }}}}.j2', dest: {CONFIG} }}
      register: config
      notify: restart kafka
    - systemd: {{ name: kafka, state: restarted }}
      when: config is changed and twice is defined
    - systemd: {{ name: kafka, state: restarted }}
      delegate_to: broker1
      when: delegated is defined
    - include_tasks: upgrade.yml
      when: config is changed and upgrade is defined
  handlers:
    - {{ name: restart kafka, include_tasks: restart.yml }}
"
        ),
    );
    lab.write("upgrade.yml", "- copy: {dest: /etc/jar, content: new}\n- systemd: {name: kafka, state: restarted}");
    assert_eq!(order(&plan(&lab, "play.yml -e comment=one -e upgrade=1")).len(), 3);
    says(kmend(&lab, "apply play.yml -e comment=one -e twice=1").succeeded(), "restarts nothing");
    assert_eq!(on_all(&lab, &format!("head -n 1 {CONFIG}; rm -f /tmp/once")), ["# one"; 3]);
    assert_converged(&lab, "play.yml -e comment=one");
    assert_eq!(
        says(kmend(&lab, "apply play.yml -e comment=one -e extra=log.retention.hours=1"), "log.retention").code,
        5
    );
    assert_eq!(says(kmend(&lab, "apply play.yml -e comment=one -e delegated=1"), "by `delegate_to`").code, 2);
    assert_eq!(restarts(&lab), [0, 0, 0]);

    let applied = kmend(&lab, "apply play.yml -e comment=two -e extra=num.io.threads=5").succeeded();
    assert!(!applied.stdout.contains("may overwrite"), "{applied}");
    assert_eq!(restarts(&lab), [1, 1, 1]);
    let first = lab.downtimes().order()[0].to_string();
    assert_eq!(on_all(&lab, "cat /tmp/once 2>/dev/null || true").concat(), first);
    assert_eq!(on_all(&lab, "ls /etc | grep -x chosen || true"), ["chosen", "", ""]);
    assert_eq!(on_all(&lab, "cat /etc/first"), [&*first; 3]);
    assert_unnoticed(&lab, producer);
}

//! Rescues, `run_once`, delegation and `meta`, where kmend's preview and its order of hosts bear on them.

use crate::lab::*;
use crate::support::*;

/// Runs plays on all hosts in `/etc/work`, emptied first. Returns the run, and what each host has there.
fn apply(lab: &Lab, plays: &[&str]) -> (Run, Vec<String>) {
    on_all(lab, "rm -rf /etc/work; mkdir /etc/work");
    let play = |body: &&str| format!("- {{hosts: all, become: true, gather_facts: false, {body}}}\n");
    lab.write("play.yml", plays.iter().map(play).collect::<String>().replace("@", "/etc/work/"));
    (kmend(lab, "apply play.yml"), on_all(lab, "ls /etc/work | xargs"))
}

fn leaves(lab: &Lab, play: &str) -> Vec<String> {
    let (run, files) = apply(lab, &[play]);
    run.succeeded();
    files
}

#[test]
fn each_task_and_handler_runs_where_it_should() {
    let lab = Lab::hosts(3).start();
    lab.write("roles/unit/tasks/main.yml", "- {command: 'true', notify: 'restart {{ unit }}'}");
    lab.write("roles/unit/handlers/main.yml", "- {name: 'restart {{ unit }}', command: 'mkdir /etc/work/{{ unit }}'}");
    let play = "roles: [{role: unit, unit: a}, {role: unit, unit: b}],
        tasks: [{include_role: {name: unit}, loop: [c, d, c], loop_control: {loop_var: unit}}]";
    assert_eq!(leaves(&lab, play), ["a b c d"; 3]);

    let play = "tasks: [{command: 'true', when: inventory_hostname != 'broker1', notify: once}],
        handlers: [{name: once, command: mkdir @once, run_once: true}]";
    assert_eq!(leaves(&lab, play), ["", "once", ""]);

    let play = "serial: 1, tasks: [{command: touch @before}, {meta: end_play, when: inventory_hostname == 'broker2'}, command: touch @after]";
    assert_eq!(leaves(&lab, play), ["after before", "before", ""]);

    let add = |word| {
        format!(
            "{{lineinfile: {{path: '@pool', line: '{word} {{{{ inventory_hostname }}}}', create: true}}, delegate_to: broker3}}"
        )
    };
    assert_eq!(leaves(&lab, &format!("serial: 1, tasks: [{}, {}]", add("out"), add("in"))), ["", "", "pool"]);
    assert_eq!(lab.sh("broker3", "sort -u /etc/work/pool | wc -l"), "6");

    // Ansible rescues every host here too, and then counts them as failed.
    let play = "tasks: [{block: [{command: 'false', run_once: true}], rescue: [command: touch @rescued]}]";
    assert_eq!(leaves(&lab, play), ["rescued"; 3]);
}

#[test]
fn a_failure_is_previewed_cleaned_up_after_and_kept_quiet_under_no_log() {
    let lab = Lab::hosts(1).start();
    let play = "tasks: [{block: [copy: {dest: '@file', content: wanted}, command: 'true'],
        rescue: [copy: {dest: '@file', content: fallback}, command: touch @undone]}]";
    let (run, files) = apply(&lab, &[play]);
    ["+wanted", "only if the block fails", "+fallback", "undone"].into_iter().fold(run.succeeded(), says);
    assert_eq!((&*files[0], &*lab.sh("broker1", "cat /etc/work/file")), ("file", "wanted"));

    // The handler is for an edit that the failure drops.
    let play = "handlers: [{name: reload, command: touch @reloaded}], tasks: [{
        block: [{copy: {dest: '@file', content: new}, notify: reload}, {fail: ~, when: said.stdout == 'bad'}],
        always: [command: touch @cleaned, meta: flush_handlers]}]";
    let (run, files) = apply(&lab, &["tasks: [{command: echo bad, register: said}]", play]);
    assert_eq!((run.code, &*files[0]), (1, "cleaned"), "{run}");

    let play = "tasks: [{block: [{command: echo hunter2, register: said, no_log: true, until: \"lookup('file', said.stdout) == ''\"}],
        rescue: [command: touch @rescued]}]";
    let (run, files) = apply(&lab, &[play]);
    assert!(run.code == 0 && files == ["rescued"] && !run.to_string().contains("hunter2"), "{run}");

    lab.write("itself.yml", "- include_tasks: itself.yml\n".repeat(2));
    assert_eq!(says(apply(&lab, &["tasks: [include_tasks: itself.yml]"]).0, "nest more than 32 deep").code, 2);
}

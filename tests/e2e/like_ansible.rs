//! The same playbook under kmend and under `ansible-playbook`, on twin hosts.

use crate::lab::*;
use crate::support::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn ansible(lab: &Lab, playbook: &str, hosts: &str) -> Run {
    lab.write("ansible.cfg", "[defaults]\nstdout_callback = ansible.posix.json\n");
    lab.ansible_playbook(&[playbook, "-l", hosts])
}

/// Each task of one host under kmend ended as that of its twin under Ansible. Returns how many there were.
fn assert_same_statuses((ours, host): (&Run, &str), (theirs, twin): (&Run, &str)) -> usize {
    const STATUSES: [&str; 4] = ["failed", "skipped", "changed", "ok"];
    let lines = ours.stderr.lines().filter_map(|line| line.strip_prefix(host)?.strip_prefix(": ")?.split_once(": "));
    let ours: Vec<_> = lines.filter(|(status, _)| STATUSES.contains(status)).collect();
    // `pause` speaks ahead of the report.
    let report: serde_json::Value = serde_json::from_str(theirs.stdout.trim_start_matches(|it| it != '{')).unwrap();
    let tasks = report["plays"].as_array().unwrap().iter().flat_map(|play| play["tasks"].as_array().unwrap());
    let is_module = |action: &str| {
        !["gather_facts", "meta", "include_tasks", "include_role"].iter().any(|other| action.ends_with(other))
    };
    let theirs: Vec<_> = tasks
        .filter(|task| task["hosts"][twin]["action"].as_str().is_some_and(is_module))
        .map(|task| {
            (STATUSES.into_iter().find(|it| task["hosts"][twin][it] == true).unwrap_or("ok"), &task["task"]["path"])
        })
        .collect();
    let unlike: Vec<_> = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours.0 != theirs.0).collect();
    assert!(unlike.is_empty() && ours.len() == theirs.len(), "{} and {} tasks: {unlike:#?}", ours.len(), theirs.len());
    ours.len()
}

/// Returns the paths that both tools changed, in the same way.
fn same_changes(lab: &Lab, seed: &str, playbook: &str) -> Vec<String> {
    on_all(lab, seed);
    let before = [lab.file_digest("broker1"), lab.file_digest("broker2")];
    kmend(lab, &format!("plan {playbook}")).succeeded();
    assert_eq!(lab.file_digest("broker1").changed_since(&before[0]), [""; 0]);
    let ours = kmend(lab, &format!("apply {playbook} -l broker1 -v")).succeeded();
    let theirs = ansible(lab, playbook, "broker2").succeeded();
    assert_same_statuses((&ours, "broker1"), (&theirs, "broker2"));

    let changes = |host, before| {
        let after = lab.file_digest(host);
        let paths = after
            .changed_since(before)
            .into_iter()
            .filter(|path| path.starts_with("/etc") || path.starts_with("/proc"));
        paths.map(|path| (after.0.get(&path).cloned(), path)).collect::<Vec<_>>()
    };
    let (ours, theirs) = (changes("broker1", &before[0]), changes("broker2", &before[1]));
    let only = |these: &[_], those: &[_]| these.iter().filter(|it| !those.contains(*it)).cloned().collect::<Vec<_>>();
    let results = on_all(lab, "cat /etc/work/results/* 2>/dev/null || true");
    let unlike = results[0].lines().zip(results[1].lines()).filter(|(ours, theirs)| ours != theirs);
    assert_eq!(unlike.collect::<Vec<_>>(), []);
    assert_eq!(only(&ours, &theirs), only(&theirs, &ours));
    // What depends on a command's output is always known only after apply.
    let again = json(&kmend(lab, &format!("apply {playbook} --format json")).succeeded());
    assert_eq!(again["applied"]["changed"], serde_json::json!([]), "{again:#}");
    ours.into_iter().map(|(_, path)| path).collect()
}

#[test]
fn the_benchmark_playbook_leaves_the_same_files() {
    let lab = Lab::hosts(2).python().start();
    let changed = same_changes(&lab, include_str!("../bench/seed.sh"), &format!("{TESTS}/bench/tune.yml"));
    assert_eq!(changed.len(), 10, "{changed:?}");
}

#[test]
fn every_shared_module_leaves_the_same_files() {
    let lab = Lab::hosts(2).python().start();
    let seed = "mkdir -p /etc/work/old/sub /etc/work/tree/sub; cd /etc/work; touch old/sub/f tree/sub/f; echo old >kept
        printf 'a=1\\n#b=2\\nc=3\\nis gone\\nlast' >lines; chown admin lines; chmod 640 lines
        printf '# note\\nvm.dirty_ratio = 20\\nvm.swappiness = 9\\n' >sysctl.conf
        printf 'kafka soft nofile 10\\nkafka hard nofile 9000\\n' >limits.conf";
    let playbook = format!("{TESTS}/e2e/playbooks/modules.yml");
    let changed = same_changes(&lab, seed, &playbook);
    assert!(changed.len() > 20, "{changed:?}");
    assert_eq!(on_all(&lab, "systemctl is-active idle; cat /etc/work/handled"), ["active\n2", "active\n2"]);
}

#[test]
fn modules_that_edit_and_look_at_files_agree() {
    let lab = Lab::hosts(2).python().start();
    let playbook = format!("{TESTS}/e2e/playbooks/files.yml");
    let changed = same_changes(&lab, include_str!("playbooks/files.sh"), &playbook);
    assert!(changed.contains(&"/etc/work/results/looks".to_owned()), "{changed:?}");
    assert_converged(&lab, &playbook);
}

#[test]
fn modules_for_accounts_packages_and_downloads_agree() {
    let lab = Lab::hosts(2).python().start();
    let playbook = "system.yml";
    lab.write(playbook, include_str!("playbooks/system.yml"));
    Run::of(lab.laptop("tar").args(["-czf", "local.tgz", "-C", &format!("{TESTS}/e2e/playbooks"), "roles"]))
        .succeeded();
    let changed = same_changes(&lab, include_str!("playbooks/system.sh"), playbook);
    assert!(changed.contains(&"/etc/work/results/requests".to_owned()), "{changed:?}");
    assert_converged(&lab, &format!("{playbook} --skip-tags every_run"));
    let shown = kmend(&lab, &format!("plan {playbook}")).succeeded().stdout;
    assert!(shown.contains("POST http://127.0.0.1:8000/echo") && !shown.contains("hunter"), "{shown}");
}

#[test]
fn the_language_takes_two_hosts_the_same_way() {
    let lab = Lab::hosts(4).python().start();
    let playbook = format!("{TESTS}/e2e/playbooks/language/site.yml");
    // The laptop would otherwise take the brokers of other labs for its own.
    let mut alone = lab.laptop("unshare");
    alone.args(["--pid", "--fork", "--mount-proc"]).arg(kmend_binary());
    let ours = Run::of(alone.args(["apply", &playbook, "-yvi", "inventory", "-l", "broker1,broker2"])).succeeded();
    let theirs = ansible(&lab, &playbook, "broker3,broker4").succeeded();
    assert!(assert_same_statuses((&ours, "broker1"), (&theirs, "broker3")) > 80);
    assert_same_statuses((&ours, "broker2"), (&theirs, "broker4"));
    let left = on_all(&lab, "cd /etc/work; for file in *; do stat -c '%n %U %a' $file; cat $file; echo; done");
    assert_eq!((&left[0], &left[1]), (&left[2], &left[3]));

    // A failure with no rescue: each host's `always` runs, and nothing after it.
    let playbook = format!("{TESTS}/e2e/playbooks/language/doomed.yml");
    let ours = kmend(&lab, &format!("apply {playbook} -l broker1,broker2"));
    assert_eq!(says(ours, "doomed.yml:11").code, 1);
    assert_ne!(ansible(&lab, &playbook, "broker3,broker4").code, 0);
    assert_eq!(on_all(&lab, "ls /etc/doomed | xargs"), ["inner outer"; 4]);
}

#[test]
fn all_that_kmend_lacks_is_listed_first_and_a_hosts_words_stay_text() {
    let lab = Lab::hosts(1).start();
    let playbook = |tasks: &str| lab.write("play.yml", format!("- hosts: all\n  become: true\n  tasks:\n{tasks}"));
    lab.write("Debian.yml", "- pip: {name: a}\n- debug:\n- cronvar: {name: b}\n");
    lab.write("RedHat.yml", "- firewalld:\n");
    lab.write("plugin.j2", "\n{{ 1 | java_arg_build_out }}\n");
    playbook(
        "  - command: touch /etc/touched
  - include_tasks: '{{ ansible_facts.os_family }}.yml'
  - {include_tasks: RedHat.yml, when: ansible_facts.os_family == 'RedHat'}
  - {template: {src: plugin.j2, dest: /etc/plugin}, ignore_errors: true}",
    );
    let refused = kmend(&lab, "apply play.yml");
    let refused = ["Debian.yml:1", "Debian.yml:3", "plugin.j2:2"].into_iter().fold(refused, says);
    assert!(refused.code == 2 && !format!("{refused}").contains("firewalld"), "{refused}");
    lab.sh("broker1", "! test -e /etc/touched");

    // What a host says is text, however it gets to a template.
    lab.sh("broker1", "printf '{{ 6 * 7 }}' >/etc/said");
    lab.write(
        "inner.yml",
        "- copy: {dest: /etc/echoed, content: '{{ given }} {{ item }} {{ ansible_failed_result.stdout }}'}",
    );
    playbook(
        "  - block: [{shell: cat /etc/said; false, register: said}]
    rescue: [{include_tasks: inner.yml, loop: ['{{ said.stdout }}'], vars: {given: '{{ hostvars.broker1.said.stdout }}'}}]",
    );
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.sh("broker1", "cat /etc/echoed"), ["{{ 6 * 7 }}"; 3].join(" "));
}

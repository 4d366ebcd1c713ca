//! The same playbook under kmend and under `ansible-playbook`, on twin hosts.

use crate::lab::*;
use crate::support::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// Returns the paths that both tools changed, in the same way.
fn same_changes(lab: &Lab, seed: &str, playbook: &str) -> Vec<String> {
    on_all(lab, seed);
    let before = [lab.file_digest("broker1"), lab.file_digest("broker2")];
    kmend(lab, &format!("plan {playbook}")).succeeded();
    assert_eq!(lab.file_digest("broker1").changed_since(&before[0]), [""; 0]);
    kmend(lab, &format!("apply {playbook} -l broker1")).succeeded();
    lab.ansible_playbook(&[playbook, "-l", "broker2"]).succeeded();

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

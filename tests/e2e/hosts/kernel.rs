//! Kernel values: live, at boot and at a reload.

use super::*;

const OWN: &str = "/etc/sysctl.d/zz-kmend.conf";
const SWAPPINESS: &str = "vm.swappiness: 1";

pub(super) fn cases(bench: &Bench) {
    boot_and_reload_both_count(bench);
    tuned_is_outlasted_edited_or_named(bench);
    a_ratio_and_its_bytes_are_one_setting(bench);
    the_map_count_follows_the_index_files(bench);
}

fn values(map: &str) -> String {
    only("sysctl", &format!("kmend_sysctl: {{{map}}}"))
}

/// What the host's own programs set a key to, from a wrong value: at boot and at a reload.
fn replayed(bench: &Bench, path: &str) -> [String; 2] {
    let after =
        |program| format!("echo 7 >/proc/sys/{path}; {program} >/dev/null 2>&1 || :; head -n 1 /proc/sys/{path}");
    ["/lib/systemd/systemd-sysctl", "sysctl --system"].map(|program| bench.sh(&after(program)))
}

fn boot_and_reload_both_count(bench: &Bench) {
    let files = [
        ("/etc/sysctl.d/99-kafka.conf", "vm.swappiness=1\n"),
        ("/usr/lib/sysctl.d/sysctl.conf", "vm/swappiness = 10\n"),
        ("/run/sysctl.d/tool.conf", "vm.swappiness = 20\n"),
    ];
    bench.given(&files).apply(&values(SWAPPINESS)).has("notes", "/usr/lib/sysctl.d/sysctl.conf:1 was winning");
    assert_eq!(replayed(bench, "vm/swappiness"), ["1", "1"]);

    bench.given(&[files[0], files[2]]).apply(&values(SWAPPINESS)).has("notes", "/run/sysctl.d/tool.conf:1 was winning");
    assert_eq!(replayed(bench, "vm/swappiness"), ["1", "1"]);

    bench.given(&[("/usr/lib/sysctl.d/zzz.conf", "\nvm.swappiness=9\n")]);
    bench.plan(&values(SWAPPINESS), 1).has("errors", "zzz.conf:2: this line would undo vm.swappiness = 1");

    // Debian 13 has no link that makes a boot read sysctl.conf.
    bench.given(&[("/etc/sysctl.conf", "vm.swappiness=1\n")]).and("rm /etc/sysctl.d/99-sysctl.conf; sysctl -p");
    bench.apply(&values(SWAPPINESS)).has("changes", OWN).has("notes", "vm.swappiness is not persistent");
    assert_eq!(replayed(bench, "vm/swappiness"), ["1", "1"]);

    bench.given(&[("/etc/sysctl.conf", "vm.swappiness=5\n")]).and("rm /etc/sysctl.d/99-sysctl.conf");
    bench.apply(&values(SWAPPINESS)).has("notes", "/etc/sysctl.conf:1 was winning");
    assert_eq!(replayed(bench, "vm/swappiness"), ["1", "1"]);
}

/// The lab has tuned's files and unit, and not its program.
fn tuned_is_outlasted_edited_or_named(bench: &Bench) {
    let tuned = |main, local| {
        bench.given(&[
            ("/etc/systemd/system/tuned.service", "[Service]\nExecStart=true\n[Install]\nWantedBy=multi-user.target\n"),
            ("/etc/tuned/active_profile", "site\n"),
            ("/etc/tuned/tuned-main.conf", main),
            ("/etc/tuned/site/tuned.conf", &format!("[main]\ninclude=virtual-guest\n[sysctl]\n{local}")),
            ("/usr/lib/tuned/virtual-guest/tuned.conf", "[sysctl]\nvm.swappiness = 30\n"),
            ("/usr/lib/sysctl.d/kafka.conf", "vm.swappiness=1\n"),
        ]);
        bench.and("systemctl -q enable tuned; echo 30 >/proc/sys/vm/swappiness")
    };
    let packaged = "/usr/lib/tuned/virtual-guest/tuned.conf:2";
    tuned("", "").apply(&values(SWAPPINESS)).has("changes", OWN).has("notes", packaged);
    for main in ["reapply_sysctl = 0\n", "reapply_sysctl_exclude = vm.a, vm.swappiness\n"] {
        tuned(main, "").plan(&values(SWAPPINESS), 1).has("errors", packaged);
    }
    tuned("reapply_sysctl = 0\n", "vm.swappiness=40\n").apply(&values(SWAPPINESS)).has("changes", "+vm.swappiness=1");
}

fn a_ratio_and_its_bytes_are_one_setting(bench: &Bench) {
    let live = "echo $(cat /proc/sys/vm/dirty_ratio /proc/sys/vm/dirty_bytes)";
    bench.given(&[("/etc/sysctl.d/a.conf", "vm.dirty_ratio=60\nvm.dirty_bytes=9999999\n")]);
    bench.and("echo 0 >/proc/sys/vm/dirty_ratio; echo 9999999 >/proc/sys/vm/dirty_bytes");
    bench.plan(&values("vm.dirty_ratio: 60, vm.dirty_bytes: 8888888"), 2).has("errors", "are one setting");
    bench.apply(&values("vm.dirty_ratio: 60, vm.dirty_bytes: 0")).has("notes", "a.conf:2 was winning");
    assert_eq!(bench.read("/etc/sysctl.d/a.conf"), "vm.dirty_ratio=60\n# vm.dirty_bytes=9999999");
    assert_eq!(bench.sh(live), "60 0");
    assert_eq!(bench.and("sh /var/lib/kmend/journal/*/restore.sh").sh(live), "0 9999999");
}

fn the_map_count_follows_the_index_files(bench: &Bench) {
    let (arguments, live) = ("--tags=sysctl", "/proc/sys/vm/max_map_count");
    bench
        .given(&[])
        .and("mkdir /var/lib/kafka/data/many; cd /var/lib/kafka/data/many; seq -f %g.index 140000 | xargs touch");
    bench.plan(&format!("{arguments} -e '{{kmend_sysctl: {{vm/max_map_count: null}}}}'"), 0).lacks("changes", "327680");
    bench.apply(arguments);
    assert_eq!(bench.read(live), "327680");
    bench.given(&[]).and(&format!("rm -r /var/lib/kafka/data/many; echo 900000 >{live}")).apply(arguments);
    assert_eq!(bench.read(live), "900000");
    assert!(bench.read(OWN).contains("vm.max_map_count = 900000"));
}

//! Limits on open files.

use super::*;

const LIMITS: &str = "/etc/security/limits.conf";

pub(super) fn cases(bench: &Bench) {
    the_line_that_wins_is_raised(bench);
    a_higher_limit_is_kept(bench);
    pam_reaches_a_unit_that_asks_for_it(bench);
    logins_are_not_locked_out(bench);
}

fn floor(limit: u32) -> String {
    only("limits", &format!("kmend_nofile: {limit}"))
}

/// As real PAM gives them.
fn login_limits(bench: &Bench) -> String {
    bench.sh("su -s /bin/sh kafka -c 'echo $(ulimit -Sn) $(ulimit -Hn)'")
}

fn the_line_that_wins_is_raised(bench: &Bench) {
    let late = ("/etc/security/limits.d/90-all.conf", "* - nofile 9999\n@kafka hard nofile 2000\n");
    let plan = bench.given(&[(LIMITS, "kafka soft nofile 1000 # old\r\n"), late]).apply(&floor(8000));
    plan.has("notes", "limits.conf:1 was winning").has("notes", "90-all.conf:2 was winning");
    plan.has("notes", "LimitNOFILE: /etc/systemd/system/kafka.service:").has("restart_pending", "open files: 4096");
    assert_eq!(bench.read(LIMITS), "kafka soft nofile 8000 # old\r");
    assert_eq!(login_limits(bench), "8000 8000");
    bench.plan(&floor(8000), 0).lacks("notes", "");

    // A rule must not be glued to a last line that has no end.
    bench.given(&[("/etc/security/limits.d/zz-kmend.conf", "# no newline")]).apply(&floor(8000));
    assert!(bench.read("/etc/security/limits.d/zz-kmend.conf").starts_with("# no newline\nkafka soft nofile 8000\n"));
}

fn a_higher_limit_is_kept(bench: &Bench) {
    bench.given(&[(LIMITS, "kafka - nofile 4096\n")]).plan(&floor(2000), 0).is_empty();
}

fn pam_reaches_a_unit_that_asks_for_it(bench: &Bench) {
    let unit = format!("{DROP_INS}/pam.conf");
    let files = [
        (&*unit, "[Service]\nPAMName=kafka\nLimitNOFILE=9000\n"),
        ("/etc/pam.d/kafka", "account required pam_permit.so\n@include limited\n"),
        ("/etc/pam.d/limited", "session required pam_limits.so\n"),
        (LIMITS, "kafka - nofile 3000\n"),
    ];
    bench.given(&files).restart();
    let limits = "awk '/open files/ { print $4 }' /proc/$(systemctl show -p MainPID --value kafka)/limits";
    assert_eq!(bench.sh(limits), "3000");
    bench.plan(&floor(3000), 0).is_empty();
    bench.apply(&floor(8000)).has("restart_pending", "open files: 3000 -> 8000").lacks("changes", "LimitNOFILE");
    bench.given(&[]).restart();
}

fn logins_are_not_locked_out(bench: &Bench) {
    let play = |tasks: &str| bench.0.write("play.yml", format!("- hosts: all\n  become: true\n  tasks: [{tasks}]"));
    let raise = "pam_limits: {domain: '*', limit_type: hard, limit_item: nofile, value: 2000000}";
    play(raise);
    let plan = bench.given(&[(LIMITS, "# none\n")]).plan("play.yml", 5);
    plan.has("guards", "2000000 in /etc/security/limits.conf:2 is above fs.nr_open = 1048576");
    bench.plan("play.yml --allow lockout", 0);
    bench.and("echo 3000000 >/proc/sys/fs/nr_open").plan("play.yml", 5).has("guards", "from the next boot");
    play(&format!("{raise}, sysctl: {{name: fs.nr_open, value: 4000000}}"));
    bench.plan("play.yml", 0);

    bench.given(&[(LIMITS, "@admin hard nofile 9000\n")]);
    play("sysctl: {name: fs.nr_open, value: 8000, reload: false}");
    for arguments in ["play.yml", &only("sysctl", "kmend_sysctl: {fs.nr_open: 8000}")] {
        bench.plan(arguments, 5).has("guards", "limits.conf:1 is above fs.nr_open = 8000 (set by /etc/sysctl.d/");
    }
}

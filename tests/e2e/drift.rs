//! `kmend drift`, by hand and under a real systemd timer.

use std::fs::{self, File};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::lab::*;
use crate::support::*;

const KAFKA_PLAY: &str = "
- hosts: brokers
  become: true
  vars:
    kmend_profile: none
    kmend_soak: 0
    kmend_sysctl: {vm.swappiness: 1}
    kmend_properties: {num.partitions: 1, num.io.threads: 8}
  roles: [kafka_sysctl, kafka_properties, kafka_roll]
  tasks:
    - copy: {dest: /etc/motd, content: '{{ motd }}'}
";

const HANDLER_PLAY: &str = "
- hosts: brokers
  become: true
  vars: {kmend_profile: none}
  roles: [kafka_jvm]
  tasks:
    - lineinfile: {path: /opt/kafka/config/server.properties, regexp: ^num.io.threads, line: num.io.threads=8}
      notify: restart
  handlers:
    - {name: restart, systemd: {name: kafka, state: restarted}}
";

/// All that a shell or a unit file could take for something else.
const MOTD: &str = r#"100% %n $HOME ${USER} $$ "a" 'b' \ ; é"#;
const TIMER_FOLDER: &str = "/srv/50% of $ite";
const METRICS: &str = "/srv/drift.prom";

/// A daily window between two times, given in seconds from now.
fn window(opens: i64, closes: i64) -> String {
    let clock = |seconds| (Timestamp::now() + SignedDuration::from_secs(seconds)).strftime("%T").to_string();
    format!("{}-{} UTC", clock(opens), clock(closes))
}

fn open_window() -> String {
    window(-60, 7200)
}

fn closed_window() -> String {
    window(7200, 9000)
}

/// `HOST KIND` for each difference, and why it is left.
fn listed(run: &Run, list: &str) -> Vec<String> {
    let line = |it: &Value| {
        let words = [&it["host"], &it["kind"], &it["left"]["kind"]];
        words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
    };
    let mut lines: Vec<String> = json(run)[list].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

fn metric(text: &str, series: &str) -> Option<f64> {
    let (name, labels) = series.split_once(' ').map_or((series, String::new()), |it| (it.0, format!(",{}", it.1)));
    let prefix = format!("kmend_drift_{name}{{check=\"drift\"{labels}}} ");
    text.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}

/// Makes broker1 a machine that kmend runs on, as `admin`.
fn install_kmend(lab: &Lab) {
    lab.sh("broker1", &format!("mkdir '{TIMER_FOLDER}'"));
    let ssh = ["id_ed25519", "known_hosts", "config"].map(|it| (lab.home().join(".ssh").join(it), "/home/admin/.ssh"));
    let site = ["inventory", "site.yml"].map(|name| (lab.dir().join(name), TIMER_FOLDER));
    let files =
        ssh.into_iter().chain(site).map(|(from, to)| (format!("{to}/{}", from.file_name().unwrap().display()), from));
    for (to, from) in files.chain([("/usr/local/bin/kmend".to_owned(), kmend_binary())]) {
        let mut copy = Command::new(LAB_SCRIPT);
        copy.args([
            "host",
            lab.name(),
            "broker1",
            "sh",
            "-c",
            r#"cat >"$0" && chmod 700 "$0" && chown admin "$0""#,
            &to,
        ]);
        Run::of(copy.stdin(File::open(from).unwrap())).succeeded();
    }
    lab.sh("broker1", "chown admin /srv");
}

/// Installs the units that kmend prints, with a drop-in that makes the timer tick every two seconds.
fn install_timer(lab: &Lab, motd: &str, window: &str) {
    let command = format!("kmend drift site.yml -i inventory {motd} --fix --max-hosts 3 --window '{window}'");
    lab.sh(
        "broker1",
        &format!(
            "cd '{TIMER_FOLDER}'; runuser -u admin -- {command} --metrics {METRICS} --print-units >/srv/units
            cd /etc/systemd/system; awk '/^# \\/etc\\/systemd/ {{ file = $2 }} {{ print >file }}' /srv/units
            [ -z \"$(systemd-analyze verify kmend-drift.timer 2>&1 | tee /dev/stderr)\" ]
            mkdir -p kmend-drift.timer.d
            printf '[Timer]\\nOnActiveSec=1\\nOnUnitInactiveSec=2\\n' >kmend-drift.timer.d/often.conf
            systemctl daemon-reload; systemctl start kmend-drift.timer"
        ),
    );
}

/// Waits for a run of the timer whose metrics show all these values, and stops the timer.
fn await_tick(lab: &Lab, values: &[(&str, f64)]) {
    let mut text = String::new();
    lab.wait_until(&format!("the timer's metrics show {values:?}"), || {
        text = lab.try_sh("broker1", &format!("cat {METRICS}")).stdout;
        let has_failed = metric(&text, "exit_code").is_some_and(|code| code != 0.0 && code != 3.0);
        assert!(!has_failed, "{}", lab.sh("broker1", "journalctl -q -o cat -u kmend-drift"));
        values.iter().all(|(series, value)| metric(&text, series) == Some(*value))
    });
    lab.sh("broker1", "systemctl stop kmend-drift.timer");
    lab.wait_until("the service has ended well", || {
        lab.try_sh("broker1", "systemctl is-active kmend-drift.service").stdout == "inactive\n"
    });
    check_metrics(&text);
}

/// As another tool would: it edits the file and restarts the broker on it.
fn revert(lab: &Lab, host: &str) {
    let edit = format!("sed -i 's/^num.partitions=.*/num.partitions=7/' {CONFIG}; systemctl restart kafka");
    let starts = lab.downtimes().starts(host);
    lab.sh(host, &edit);
    lab.wait_until("it serves again", || {
        let downtimes = lab.downtimes();
        downtimes.starts(host) > starts && downtimes.of(host).iter().all(|down| down.until.is_finite())
    });
    lab.witness().wait_until_in_sync();
}

#[test]
fn a_timer_corrects_each_kind_of_drift_and_restarts_only_inside_the_window() {
    let lab = quick_cluster();
    let motd = format!("-e {}", shlex::try_quote(&serde_json::json!({ "motd": MOTD }).to_string()).unwrap());
    let drift = |more: &str| kmend(&lab, &format!("drift site.yml {motd} {more}"));
    let setting = |id: i32, key: &str| lab.witness().broker_config(id)[key].value.clone().unwrap();
    lab.write("site.yml", KAFKA_PLAY);
    kmend(&lab, &format!("apply site.yml {motd}")).succeeded();
    says(drift("").succeeded(), "No drift on 3 hosts.");
    install_kmend(&lab);

    let producer = lab.producer("events");
    let good_config = lab.sh("broker1", &format!("cat {CONFIG}"));
    lab.sh("broker1", &format!("sed -i 's/^num.partitions=.*/num.partitions=5/' {CONFIG}; echo hello >/etc/motd"));
    lab.sh("broker2", &format!("echo 60 >/proc/sys/vm/swappiness; echo log.cleaner.backoff.ms=9000 >>{CONFIG}"));
    tool(&lab, "broker1", "configs", "--alter --entity-type brokers --entity-name 1 --add-config num.io.threads=5");
    revert(&lab, "broker3");
    lab.sh("broker3", "echo 30 >/proc/sys/vm/swappiness");
    let found = [
        "broker1 dynamic_config",
        "broker1 file",
        "broker1 file",
        "broker1 restart_pending",
        "broker2 kernel",
        "broker2 restart_pending needs_restart",
        "broker3 file needs_restart",
        "broker3 kernel",
        "broker3 leaders",
    ];
    let files = BROKERS.map(|host| lab.file_digest(host));
    assert_eq!(listed(&drift("--format json").exited(3), "drift"), found);
    says(drift(&format!("--fix --window '{}'", open_window())).exited(5), "3 of 3 hosts drifted");
    assert!(BROKERS.iter().zip(&files).all(|(host, old)| lab.file_digest(host).changed_since(old).is_empty()));

    install_timer(&lab, &motd, &closed_window());
    let waiting = (r#"left reason="needs_restart""#, 2.0);
    await_tick(&lab, &[waiting, (r#"hosts state="clean""#, 1.0), ("corrected", 0.0), ("exit_code", 3.0)]);
    assert_eq!(restarts(&lab), [0, 0, 1]);
    assert_eq!(on_all(&lab, "cat /proc/sys/vm/swappiness /etc/motd"), vec![format!("1\n{MOTD}"); 3]);
    assert_eq!((lab.sh("broker1", &format!("cat {CONFIG}")), setting(1, "num.io.threads")), (good_config, "8".into()));
    assert!(lab.witness().partitions().iter().all(Partition::has_preferred_leader));
    // What waits for the window is not written ahead of it, and what someone else left armed is named.
    assert_eq!(
        lab.sh("broker3", &format!("grep ^num.partitions {CONFIG}; ls /var/lib/kmend/marks || :")),
        "num.partitions=7"
    );
    says(says(drift("--fix --max-hosts 3").exited(3), "no --window is given"), "any other restart or a crash");
    assert_eq!(restarts(&lab), [0, 0, 1]);

    install_timer(&lab, &motd, &open_window());
    await_tick(&lab, &[("exit_code", 0.0), ("restarted", 0.0)]);
    assert_eq!(restarts(&lab), [0, 1, 2]);
    assert_eq!([setting(3, "num.partitions"), setting(2, "log.cleaner.backoff.ms")], ["1", "9000"]);

    // A setting that keeps coming back gets two restarts, and then a report.
    let fix = format!("--fix --max-hosts 100% --window '{}' --format json", open_window());
    revert(&lab, "broker3");
    assert_eq!(json(&drift(&fix).succeeded())["restarted"], serde_json::json!(["broker3"]));
    revert(&lab, "broker3");
    assert_eq!(listed(&drift(&fix).exited(3), "drift"), ["broker3 file reverted"]);
    assert_eq!(restarts(&lab), [0, 1, 5]);
    assert_unnoticed(&lab, producer);
}

#[test]
fn a_rolled_back_change_is_not_tried_again_and_no_wave_begins_after_the_window() {
    let lab = quick_cluster();
    let (producer, hook) = (lab.producer("events"), lab.webhook());
    lab.write("site.yml", KAFKA_PLAY.replace("num.io.threads: 8", "metric.reporters: no.such.Reporter"));
    let fix = format!("drift site.yml -e motd=hello --fix --max-hosts 3 --window '{}' --format json", open_window());
    says(kmend(&lab, &fix).exited(1), "old files are back");
    // A good restart on the old files says nothing about the new ones.
    let broken = BROKERS.iter().zip(restarts(&lab)).find(|(_, count)| *count > 0).unwrap().0;
    kmend(&lab, &format!("roll --all -l {broken}")).succeeded();
    assert_eq!(lab.sh(broken, "cat /var/lib/kmend/journal/*.log | grep -c '\"proved\":true'"), "1");
    let tried = restarts(&lab);
    let left = listed(&kmend(&lab, &fix).exited(3), "drift");
    assert!(BROKERS.iter().all(|host| left.contains(&format!("{host} file rolled_back"))), "{left:?}");
    let other = BROKERS.iter().find(|host| *host != broken).unwrap();
    says(kmend(&lab, &format!("{fix} -l {other}")).exited(3), &format!("rolled back on {broken}"));
    assert_eq!(on_all(&lab, &format!("grep -c Reporter {CONFIG} || :")), ["0"; 3]);
    assert_eq!(restarts(&lab), tried);
    lab.write("site.yml", KAFKA_PLAY.replace(", num.io.threads: 8", ""));
    kmend(&lab, &fix).succeeded();

    let roll = format!("roll --all --webhook {} --window '{}'", hook.url, closed_window());
    says(kmend(&lab, &roll).exited(5), "the window is closed");
    assert_eq!((restarts(&lab), hook.take()), (tried, vec![]));

    // The first wave lasts until the window has closed.
    lab.write("role.yml", HANDLER_PLAY);
    let first = order(&plan(&lab, "role.yml")).remove(0);
    let reaches_a_wave = |seconds| {
        hook.take();
        let window = window(-60, seconds);
        let hold = format!("while [ $(date +%s) -le {} ]; do sleep 0.2; done", Timestamp::now().as_second() + seconds);
        let apply = format!("apply role.yml --webhook {} --window '{window}' --after '{hold}'", hook.url);
        says(kmend(&lab, &apply).exited(5), "the window is closed");
        restarts(&lab) != tried
    };
    // On a busy machine a short window closes during the preview.
    assert!([10, 40, 160].into_iter().any(reaches_a_wave));
    let is_first = BROKERS.map(|host| usize::from(host == first));
    let rolled = [0, 1, 2].map(|index| tried[index] + is_first[index]);
    assert_eq!(restarts(&lab), rolled);
    assert_eq!(on_all(&lab, &format!("grep -c ^num.io.threads=8 {CONFIG} || :")), is_first.map(|it| it.to_string()));
    let posts = hook.take();
    let has_ended = |post: &str| post.contains("1 node restarted") && post.contains("window is closed");
    assert!(posts.len() == 2 && posts[0].contains("3 waves") && has_ended(&posts[1]), "{posts:?}");

    // Edits that Kafka has not read are taken back with no restart, although the play notifies one.
    let fix = format!("drift role.yml -l {first} --fix --format json");
    let files = format!("{CONFIG} /etc/systemd/system/kafka.service.d/zz-kmend.conf");
    let (good, edit) = (lab.sh(&first, &format!("cat {files}")), "s/-Xmx512m/-Xmx2g/; s/io.threads=8/io.threads=9/");
    lab.sh(&first, &format!("sed -i '{edit}' {files}; systemctl daemon-reload"));
    assert_eq!(listed(&kmend(&lab, &fix).succeeded(), "corrected").len(), 3);
    assert_eq!((lab.sh(&first, &format!("cat {files}")), restarts(&lab)), (good, rolled));

    // A file that says the right thing and loses is drift, even where no task can mend it.
    tool(&lab, &first, "configs", "--alter --entity-type brokers --entity-default --add-config num.io.threads=5");
    assert_eq!(listed(&kmend(&lab, &fix).exited(3), "drift"), ["dynamic_config not_in_playbook"]);
    assert_unnoticed(&lab, producer);

    // A roll that halts with nothing to roll back is not carried on by the next run.
    BROKERS.iter().filter(|host| **host != first).for_each(|host| drop_in(&lab, host, "KillSignal=SIGKILL"));
    let rest = format!("drift role.yml --fix --max-hosts 3 --window '{}'", open_window());
    says(kmend(&lab, &rest).exited(1), "did not shut down cleanly");
    let rolled = restarts(&lab);
    says(kmend(&lab, &rest).exited(3), "halted its roll");
    assert_eq!(restarts(&lab), rolled);

    // A broker that someone has stopped is neither started by a handler, nor given files that nothing would prove.
    lab.sh(&first, &format!("systemctl stop kafka; sed -i '{edit}' {CONFIG}"));
    lab.write("quiet.yml", HANDLER_PLAY.replace("notify: restart", ""));
    for playbook in ["role.yml", "quiet.yml"] {
        let run = kmend(&lab, &format!("{} --window '{}'", fix.replace("role.yml", playbook), open_window())).exited(3);
        assert!(listed(&run, "drift").contains(&format!("{first} file needs_apply")), "{run}");
    }
    assert_eq!(restarts(&lab), rolled);

    // Kafka that could not be checked is not clean, whatever the playbook looks after.
    let plain = "- hosts: brokers\n  become: true\n  tasks:\n    - file: {path: /srv, state: directory}\n";
    let check = |more: &str| kmend(&lab, &format!("drift plain.yml -l {first} --format json {more}"));
    lab.write("plain.yml", plain);
    assert_eq!(json(&check("-e kmend_service=other").exited(1))["hosts"][0]["state"], "failed");
    on_all(&lab, "systemctl stop kafka");
    assert_eq!(listed(&check("--fix").exited(3), "drift"), [format!("{first} unit not_in_playbook")]);
    lab.write("plain.yml", format!("{plain}    - systemd: {{name: kafka, state: stopped}}"));
    check("").succeeded();
}

const PLAIN_PLAY: &str = "
- hosts: brokers
  become: true
  tasks:
    - {name: Always, command: touch /srv/ran}
    - {name: Look, command: touch /srv/ran, check_mode: false, changed_when: false, register: looked}
    - {name: Half, copy: {dest: /srv/built, content: \"a\\n\"}}
    - {name: Other half, lineinfile: {path: /srv/built, line: 'rc={{ looked.rc }}'}}
    - copy: {dest: /srv/plain, content: \"ssl.key.password=hunter2\\n\"}
    - {copy: {dest: /srv/ca.pem, content: pem}, notify: rehash}
    - {copy: {dest: /srv/agent.conf, content: conf}, register: conf}
    - {systemd: {name: agent, state: restarted}, when: conf is changed}
    - systemd: {name: agent, state: started}
    - {copy: {dest: /opt/a, content: a}, notify: elsewhere}
    - {copy: {dest: '{{ item }}/b', content: b}, loop: [/opt, /var], register: b}
    - {include_tasks: more.yml, when: b is changed}
    - {stat: {path: /opt}, delegate_to: broker1, register: opt}
    - block:
        - {command: touch /srv/ran, run_once: true}
        - copy: {dest: /opt/c, content: '{{ opt.stat.isdir }}'}
      rescue:
        - command: touch /srv/ran
  handlers:
    - {name: rehash, command: touch /srv/ran}
    - {name: elsewhere, copy: {dest: /srv/ran, content: ''}, delegate_to: broker3}
";

#[test]
fn opaque_steps_never_run_and_an_unreachable_host_is_never_clean() {
    let lab = Lab::hosts(3).start();
    let hook = lab.webhook();
    let drift = |more: &str| {
        let run = kmend(&lab, &format!("drift site.yml --format json --metrics drift.prom --webhook @hook {more}"));
        assert!(!run.to_string().contains(Webhook::TOKEN) && !run.to_string().contains("hunter2"), "{run}");
        run
    };
    let metrics = || fs::read_to_string(lab.dir().join("drift.prom")).unwrap();
    let agent = || lab.sh("broker1", "systemctl show -p MainPID --value agent");
    on_all(&lab, "printf '[Service]\\nExecStart=/bin/sleep infinity\\n' >/etc/systemd/system/agent.service");
    lab.write("site.yml", PLAIN_PLAY);
    lab.write("more.yml", "- command: touch /srv/ran");
    lab.write("hook", format!("\u{feff}{}\r\n", hook.url));
    lab.write(".gitignore", "drift.prom");
    let commit =
        "git init -q . && git add . && git -c user.name=a -c user.email=a@b commit -qm site && git rev-parse HEAD";
    let commit = Run::of(lab.laptop("sh").args(["-c", commit])).succeeded().stdout;
    kmend(&lab, "apply site.yml").succeeded();
    on_all(&lab, "rm /srv/ran");
    let unchecked = json(&drift("--fix").succeeded())["not_checked"].to_string();
    assert!(
        ["`Always`", "`Look`", "`Other half`", "/srv/built"].iter().all(|it| unchecked.contains(it)),
        "{unchecked}"
    );
    assert_eq!(hook.take(), [""; 0]);

    // A post that fails is made up for, and a state is told once.
    lab.sh("broker1", "rm /srv/plain /srv/ca.pem /srv/agent.conf");
    says(hook.while_down(|| drift("").exited(3)), "the webhook was not told: it answered 503");
    drift("").exited(3);
    drift("").exited(3);
    let posts = hook.take();
    assert!(posts.len() == 1 && posts[0].contains("Drift on broker1: /srv/plain"), "{posts:?}");

    kmend(&lab, "hold broker1 --reason 'disk swap'").succeeded();
    assert_eq!(listed(&drift("--fix").exited(3), "drift"), ["broker1 file held"; 3]);
    lab.sh("broker2", "rm /opt/a /opt/b /var/b /opt/c");
    let beside = drift("--fix --max-hosts 2").exited(3);
    assert_eq!(listed(&beside, "drift")[3..], ["broker2 file needs_apply"; 3]);
    assert_eq!(lab.sh("broker2", "ls /opt; printf a >/opt/a; printf b >/opt/b; printf b >/var/b"), "c");
    kmend(&lab, "release broker1").succeeded();
    let (pid, fixed) = (agent(), drift("--fix").exited(3));
    assert_eq!(listed(&fixed, "drift"), ["broker1 file needs_apply", "broker1 file needs_apply"]);
    assert_eq!(lab.sh("broker1", "ls /srv; cat /srv/built"), "built\nplain\na\nrc=0");
    let journal =
        lab.sh("broker1", "grep -l '\"command\":\"drift\"' /var/lib/kmend/journal/*/manifest.json | xargs cat");
    assert!(journal.contains(&format!("\"commit\":\"{}\"", commit.trim())), "{journal}");

    // Any restart waits for a window.
    lab.sh("broker1", "printf pem >/srv/ca.pem");
    assert_eq!(listed(&drift("--fix").exited(3), "drift"), ["broker1 file needs_restart"]);
    assert_eq!(agent(), pid);
    drift(&format!("--fix --window '{}'", open_window())).succeeded();
    assert_ne!(agent(), pid);
    lab.sh("broker1", "systemctl stop agent");
    assert_eq!(listed(&hook.while_down(|| drift("--fix").succeeded()), "corrected"), ["broker1 unit"]);
    drift("--fix").succeeded();
    assert!(hook.take().last().unwrap().contains("Corrected on broker1: agent.service"));
    assert_eq!(on_all(&lab, "ls /srv | grep -c ran || :"), ["0"; 3]);

    lab.sh("broker3", "systemctl stop ssh");
    says(kmend(&lab, "drift site.yml").exited(4), "No drift on 2 hosts; 1 host unreachable.");
    lab.sh("broker2", "rm /srv/plain");
    says(drift("--fix").exited(4), "1 of 3 hosts drifted and 1 could not be checked");
    assert_eq!(listed(&drift("--fix --max-hosts 2").exited(4), "corrected"), ["broker2 file"]);
    check_metrics(&metrics());
    let series =
        [r#"hosts state="clean""#, r#"host_checked host="broker3""#, r#"differences host="broker3",kind="file""#];
    assert_eq!(series.map(|series| metric(&metrics(), series)), [Some(2.0), Some(0.0), None]);
    assert!(hook.take().iter().any(|post| post.contains("1 host unreachable")));

    // A checkout that no longer loads is a state too.
    lab.write("site.yml", "- hosts: [");
    drift("").exited(2);
    assert_eq!(metric(&metrics(), "exit_code"), Some(2.0));
    assert!(hook.take()[0].contains("No host was checked"));

    kmend(&lab, r#"drift site.yml --metrics 'a "b" \.prom'"#).exited(2);
    check_metrics(&fs::read_to_string(lab.dir().join(r#"a "b" \.prom"#)).unwrap());

    let at_a_terminal = format!("{} drift -i inventory -K", kmend_binary().display());
    says(Run::of(lab.laptop("script").args(["-qec", &at_a_terminal, "/dev/null"])).exited(2), "-K needs a terminal");
    says(kmend(&lab, "drift --fix").exited(2), "--fix needs a named playbook");
    says(kmend(&lab, "drift site.yml --metrics .").exited(2), "not a regular file");
    let units = kmend(&lab, &format!("drift site.yml --webhook={} --print-units", hook.url)).succeeded();
    assert!(
        units.stdout.contains("--webhook=@/etc/kmend/webhook") && !units.stdout.contains(Webhook::TOKEN),
        "{units}"
    );
    let refused = says(kmend(&lab, "drift site.yml -e db_password=hunter2 --print-units").exited(2), "holds a secret");
    assert!(!refused.to_string().contains("hunter2"), "{refused}");
}

//! The staged view, opaque steps and commits, on hosts without Kafka.

use serde_json::json;

use crate::lab::*;
use crate::support::*;

fn write_tasks(lab: &Lab, tasks: &str) {
    lab.write(
        "play.yml",
        format!("- hosts: all\n  become: true\n  gather_facts: false\n  tasks:{}", tasks.replace('\n', "\n  ")),
    );
}

fn changes(lab: &Lab) -> Vec<String> {
    let changes = plan(lab, "play.yml")["hosts"][0]["changes"].as_array().unwrap().clone();
    changes.iter().map(|it| format!("{} {}", it["kind"].as_str().unwrap(), it["target"].as_str().unwrap())).collect()
}

#[test]
fn a_preview_stages_edits_and_runs_only_what_is_declared_read_only() {
    let lab = Lab::hosts(2).light().start();
    lab.sh("broker2", BASH_AS_SH);
    write_tasks(
        &lab,
        "
- copy: { dest: /etc/a, content: 'x=1' }
- lineinfile: { path: /etc/a, line: 'y={{ item }}', regexp: ^y= }
  loop: [1, 2, 3]
- command: uname -s
  register: system
  check_mode: false
  changed_when: false
- copy: { dest: /etc/known, content: '{{ system.stdout }}' }
- shell: mkdir -p /etc/made; echo '{% raw %}{{ 6 * 7 }}{% endraw %}'
  register: made
- copy: { dest: /etc/unknown, content: '{{ made.stdout }}' }
- copy: { dest: /etc/made/later, content: '{{ hostvars.broker2.made.rc }}' }
- copy: { dest: /etc/secret, content: hunter2 }
  no_log: true",
    );
    let before = lab.file_digest("broker1");
    let expected =
        ["file /etc/a", "file /etc/known", "unknown /etc/made/later", "file /etc/secret", "unknown /etc/unknown"];
    assert_eq!(changes(&lab)[..5], expected);
    let text = says(says(kmend(&lab, "plan play.yml"), "+x=1\n    +y=3\n"), "+Linux");
    assert!(!text.stdout.contains("hunter2"), "{text}");
    assert_eq!(lab.file_digest("broker1").changed_since(&before), [""; 0]);

    kmend(&lab, "apply play.yml").succeeded();
    // What a host said is never rendered.
    assert_eq!(on_all(&lab, "cat /etc/unknown /etc/made/later"), ["{{ 6 * 7 }}0", "{{ 6 * 7 }}0"]);
}

#[test]
fn a_failure_discards_what_is_staged_and_reaches_one_host() {
    let lab = Lab::hosts(3).light().start();
    write_tasks(&lab, "\n- copy: { dest: /etc/a, content: a }\n- assert: { that: inventory_hostname != 'broker3' }");
    says(kmend(&lab, "apply play.yml").exited(1), "broker3: play.yml:6");
    write_tasks(
        &lab,
        "
- copy: { dest: /etc/a, content: a }
- command: echo no
  register: said
- copy: { dest: /etc/b, content: b }
- assert: { that: said.stdout == 'yes' }",
    );
    kmend(&lab, "apply play.yml").exited(1);
    assert_eq!(on_all(&lab, "ls /etc/[ab] 2>/dev/null || true"), ["/etc/a", "", ""]);

    write_tasks(
        &lab,
        "\n- shell: echo x >>/tmp/tries; wc -l </tmp/tries\n  register: n\n  until: n.stdout == '3'\n  delay: 0",
    );
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.sh("broker3", "wc -l </tmp/tries"), "3");

    lab.write("inventory", "broker1\nbroker2 ansible_port=1\n");
    write_tasks(&lab, "\n- copy: { dest: /etc/c, content: c }");
    says(kmend(&lab, "apply play.yml -T 2").exited(4), "broker2");
    lab.sh("broker1", "test ! -e /etc/c");
}

#[test]
fn a_file_that_moved_since_the_preview_is_not_written() {
    let lab = Lab::hosts(2).light().start();
    lab.sh("broker2", BASH_AS_SH);
    on_all(&lab, "echo old >/etc/a; echo old >/etc/b");
    let wait = "- shell: touch /tmp/waiting; while test -e /tmp/block; do sleep 0.1; done";
    let edit = |file: &str| format!("- lineinfile: {{ path: /etc/{file}, line: new }}");
    let meanwhile = |script: &str| {
        lab.sh("broker1", "rm -f /tmp/waiting; touch /tmp/block");
        let running = Running::start(&lab, "apply play.yml");
        lab.wait_until("the first host runs its command", || lab.try_sh("broker1", "test -e /tmp/waiting").code == 0);
        lab.sh("broker2", script);
        lab.sh("broker1", "rm /tmp/block");
        running.finish().exited(5)
    };
    // Whether the file is written at the host's first barrier or at a later one.
    for (tasks, moved) in [(format!("\n{}\n{wait}", edit("a")), "a"), (format!("\n{wait}\n{}", edit("b")), "b")] {
        write_tasks(&lab, &tasks);
        says(meanwhile(&format!("echo theirs >/etc/{moved}")), &format!("/etc/{moved} has changed since the preview"));
        assert_eq!(on_all(&lab, &format!("cat /etc/{moved}")), ["old\nnew", "theirs"]);
    }

    let set = "- sysctl: { name: 'vm.{{ item }}', value: 7, sysctl_set: true }\n  loop: [swappiness, dirty_ratio]";
    write_tasks(&lab, &format!("\n{set}\n{wait}"));
    says(meanwhile("sysctl -w vm.swappiness=33"), "vm.swappiness has changed since the preview");

    // A retry looks at the host anew, and must not take what it finds for reviewed.
    let retry = "{ stat: path=/tmp/gate, register: gate, until: gate.stat.exists, delay: 0 }";
    let plays =
        [("broker1", wait[2..].to_owned()), ("broker2", format!("{retry}\n  - copy: dest=/etc/c content=mine"))];
    let plays = plays.map(|(host, tasks)| format!("- hosts: {host}\n  become: true\n  tasks:\n  - {tasks}\n"));
    lab.write("play.yml", plays.concat());
    says(meanwhile("echo theirs >/etc/c; touch /tmp/gate"), "/etc/c has changed since the preview");

    // The run's own command may move a file.
    write_tasks(&lab, &format!("\n- shell: echo fresh >/etc/a\n{}", edit("a")));
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(on_all(&lab, "cat /etc/a"), ["fresh\nnew", "fresh\nnew"]);
}

#[test]
fn a_commit_edits_through_links_keeps_attributes_and_journals_the_old_file() {
    let lab = Lab::hosts(1).light().start();
    let facts = "stat -c '%a %U %G' /srv/real/f; getfacl -cp /srv/real/f; readlink /etc/dir /srv/real/link";
    let before = lab.sh(
        "broker1",
        &format!(
            "mkdir -p /srv/real; cd /srv/real; printf 'caf\\351\\0\\r\\n' >f; cp f /tmp/old; chown admin:adm f; chmod 440 f
            setfacl -m u:nobody:r f; ln -s f link; ln -s ../srv/real /etc/dir; head -c 400000 /dev/zero >big; {facts}"
        ),
    );
    write_tasks(
        &lab,
        "
- lineinfile: { path: /etc/dir/link, line: one }
- lineinfile: { path: /srv/real/f, line: two }
- file: { path: /etc/dir/big, mode: '0600' }
- copy: { dest: /etc/dir/big, content: small }",
    );
    assert_eq!(changes(&lab), ["file /srv/real/big", "file /srv/real/f"]);
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.sh("broker1", facts), before);
    lab.sh("broker1", "printf 'caf\\351\\0\\r\\none\\r\\ntwo\\r\\n' | cmp - /srv/real/f");
    assert_eq!(
        lab.sh("broker1", "stat -c '%a %s' /srv/real/big /var/lib/kmend | cut -c1-5 | head -1; ls -A /srv/real"),
        "600 5\nbig\nf\nlink"
    );

    let manifest: serde_json::Value =
        serde_json::from_str(&lab.sh("broker1", "cat /var/lib/kmend/journal/*/manifest.json")).unwrap();
    assert_eq!((&manifest["version"], &manifest["edits"][1]["path"]), (&json!(1), &json!("/srv/real/f")));
    lab.sh("broker1", "sh /var/lib/kmend/journal/*/restore.sh; cmp /tmp/old /srv/real/f");
    assert_eq!(lab.sh("broker1", facts), before);
}

#[test]
fn paths_that_share_a_process_each_get_their_own_attributes() {
    let lab = Lab::hosts(1).light().start();
    write_tasks(
        &lab,
        "
- file: { path: /srv/shared, state: directory, group: adm, mode: '2775' }
- file: { path: '/srv/shared/{{ item }}', state: directory }
  loop: [a, b]
- copy: { dest: '/srv/shared/a/{{ item }}', content: '{{ item }};', owner: admin, mode: '06{{ item % 2 * 6 }}0' }
  loop: '{{ range(450) | list }}'",
    );
    kmend(&lab, "apply play.yml").succeeded();
    let kinds = "find /srv/shared -type f -printf '%m %u %g\\n' | sort | uniq -c | xargs; stat -c %G /srv/shared/b";
    assert_eq!(lab.sh("broker1", kinds), "225 600 admin adm 225 660 admin adm\nadm");
    assert_eq!(changes(&lab), [""; 0]);

    // Only root can give a file to a group that it is not in.
    lab.sh(
        "broker1",
        "chown admin /srv/shared; chmod g-s /srv/shared; install -m 640 -o admin -g mail /etc/hostname /srv/shared/f",
    );
    write_tasks(&lab, "\n- lineinfile: { path: /srv/shared/f, line: new }\n  become: false");
    says(kmend(&lab, "apply play.yml").exited(1), "/srv/shared/f would lose its owner or group");
    assert_eq!(lab.sh("broker1", "cd /srv/shared; stat -c %G f; cat f; ls -A | xargs"), "mail\nbroker1\na b f");
}

#[test]
fn a_command_costs_one_round_trip_and_the_files_after_it_share_theirs() {
    let lab = Lab::hosts(1).light().start();
    write_tasks(
        &lab,
        "
- { command: 'echo {{ item }}', register: said, loop: '{{ range(20) | list }}' }
- { copy: 'dest=/srv/{{ item }} content={{ said.results[7].stdout }}', loop: '{{ range(50) | list }}' }
- lineinfile: { path: /srv/last, line: new, create: true }",
    );
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.sh("broker1", "cat /srv/49 /srv/last"), "7new");
    // The lock's watcher counts the requests.
    let requests: usize = lab.sh("broker1", "cat /run/kmend/awaited").parse().unwrap();
    assert!(requests <= 28, "{requests}");
}

#[test]
fn bad_input_is_refused_before_any_connection() {
    let folder = tempfile::tempdir().unwrap();
    let refused = |task: &str, arguments: &[&str], texts: &[&str]| {
        std::fs::write(folder.path().join("play.yml"), format!("- hosts: all\n  tasks:\n    - {task}\n")).unwrap();
        let mut command = std::process::Command::new(kmend_binary());
        // A connection to this port would be refused, with exit code 4.
        command.current_dir(folder.path()).args(["apply", "play.yml", "--yes", "-i", "127.0.0.1:1,"]).args(arguments);
        texts.iter().fold(Run::of(&mut command).exited(2), |run, text| says(run, text));
    };
    refused("lineinfle: { path: /a, line: b }", &[], &["play.yml:3", "`lineinfile`"]);
    refused("lineinfile: { path: /a, lin: b }", &[], &["play.yml:3", "`line`"]);
    refused("debug:\n      regster: x", &[], &["play.yml:4", "`register`"]);
    refused("debug:", &["--allow", "dataloss"], &["`data-loss`"]);
    refused("debug:", &["-e", "kmend_soak=soon"], &["kmend_soak"]);
    refused("debug:", &["-l", "nobody"], &["nobody"]);
}

#[test]
fn plays_that_depend_on_their_own_effects_run_again_and_again() {
    let lab = Lab::hosts(2).light().start();
    lab.sh("broker2", BASH_AS_SH);
    write_tasks(
        &lab,
        "
- file: { path: /etc/d, state: absent }
- file: { path: /etc/d, state: directory }
- copy: { dest: /etc/d/f, content: '{{ word }}' }
- command: cat /etc/d/f
  register: read
  check_mode: false
  changed_when: false
- copy: { dest: /etc/echo, content: '{{ read.stdout }}' }",
    );
    for word in ["one", "two"] {
        kmend(&lab, &format!("apply play.yml -e word={word}")).succeeded();
        assert_eq!(on_all(&lab, "cat /etc/echo; rm /etc/echo; touch /etc/d/stray"), [word, word]);
    }

    // The first host goes ahead of the second, whose result it asks for.
    write_tasks(
        &lab,
        "\n- { command: 'true', register: r }\n- { shell: echo x >>/tmp/runs, failed_when: hostvars.broker2.r.rc != 0 }",
    );
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(on_all(&lab, "cat /tmp/runs"), ["x", "x"]);

    // Each try looks at the host anew.
    write_tasks(
        &lab,
        "
- { stat: path=/etc/late, register: late, until: late.stat.exists, retries: 60, delay: 1 }
- lineinfile: { path: /etc/late, line: seen }",
    );
    lab.sh("broker1", "rm /run/kmend/awaited");
    let running = Running::start(&lab, "apply play.yml -l broker1");
    lab.wait_until("it has tried twice", || lab.try_sh("broker1", "grep -q '[3-9]' /run/kmend/awaited").code == 0);
    lab.sh("broker1", "echo there >/etc/late");
    running.finish().succeeded();
    assert_eq!(lab.sh("broker1", "cat /etc/late"), "there\nseen");
}

#[test]
fn modules_that_act_through_commands_see_staged_edits_and_never_run_in_a_preview() {
    let lab = Lab::hosts(1).light().start();
    lab.sh("broker1", "mkdir -p /opt/src/app; echo x >/opt/src/app/f; tar -C /opt/src -czf /opt/a.tgz app");
    write_tasks(
        &lab,
        "
- file: { path: /opt/app, state: absent }
- unarchive: { src: /opt/a.tgz, dest: /opt, remote_src: true }
- stat: { path: /opt/app/f }
  register: found
- assert: { that: found.stat.exists }
- file: { path: /opt/made, state: absent }
- shell: mkdir /opt/made; touch /opt/made/one
  args: { creates: /opt/made/* }",
    );
    for _ in 0..2 {
        kmend(&lab, "apply play.yml").succeeded();
        assert_eq!(lab.sh("broker1", "cat /opt/app/f; ls /opt/made"), "x\none");
    }

    write_tasks(
        &lab,
        "
- copy: { dest: '~/k-4.jar', content: x }
- command: { cmd: 'false', chdir: /opt, creates: '~/k-[0-9].jar' }
- command: { cmd: 'mv k-4.jar moved', chdir: '~root', removes: '~/k-*' }
- file: { path: '~/moved', state: touch }
- file: { path: /opt/made/one, state: absent }
- file: { path: /opt/made, state: link, src: /opt/app, force: true }",
    );
    kmend(&lab, "apply play.yml").succeeded();
    assert_eq!(lab.sh("broker1", "cat /root/moved /opt/made/f"), "xx");
    write_tasks(
        &lab,
        "
- file: { path: /opt/new, state: directory }
- copy: { dest: /opt/new/f, content: x }
- file: { path: /opt/new, state: link, src: /opt/app, force: true }",
    );
    says(kmend(&lab, "plan play.yml").exited(1), "not empty");

    let before = lab.file_digest("broker1");
    write_tasks(&lab, "\n- { user: name=late, check_mode: false, changed_when: false }");
    kmend(&lab, "plan play.yml").succeeded();
    assert_eq!(lab.file_digest("broker1").changed_since(&before), [""; 0]);
}

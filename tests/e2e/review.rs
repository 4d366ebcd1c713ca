//! A plan as a colleague reviews it, and as `apply --plan` is held to it.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json as value};

use crate::lab::*;
use crate::support::*;

/// What Chromium, with no network, makes of a page.
fn in_chromium(page: &str) -> Value {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("plan.html"), page).unwrap();
    fs::write(folder.path().join("measure.html"), include_str!("review/measure.html")).unwrap();
    let mut command = Command::new("unshare");
    command.args(["--net", "timeout", "5m", "chromium", "--headless", "--no-sandbox", "--disable-gpu"]);
    command.args(["--allow-file-access-from-files", "--user-data-dir=profile", "--dump-dom", "measure.html"]);
    let dom = Run::of(command.current_dir(&folder).env("HOME", folder.path())).succeeded().stdout;
    let result = dom.split_once("<pre id=\"result\">").unwrap().1.split_once("</pre>").unwrap().0;
    serde_json::from_slice(&percent_encoding::percent_decode_str(result).collect::<Vec<u8>>()).expect(&dom)
}

/// Leaves a file for people to look at, in `target/tmp`.
fn keep(name: &str, content: &str) {
    fs::write(Path::new(env!("CARGO_TARGET_TMPDIR")).join(name), content).unwrap();
}

/// Terminal output as SVG, in lighter colours than VGA's.
fn picture(output: &str) -> String {
    let lighter = [
        ("#000000", "#161b22"),
        ("#AAAAAA", "#E3E8EE"),
        ("#AA0000", "#FF8A80"),
        ("#00AA00", "#6FDC8C"),
        ("#AA5500", "#F0BD55"),
        ("#AA00AA", "#E2A3FF"),
        ("#00AAAA", "#6CD4E0"),
        ("opacity: 0.4", "opacity: 0.6"),
    ];
    lighter.iter().fold(anstyle_svg::Term::new().render_svg(output), |svg, (from, to)| svg.replace(from, to))
}

const FLEET_PLAY: &str = r#"
- hosts: all
  become: true
  gather_facts: false
  tasks:
    - lineinfile: { path: /etc/app, regexp: ^log.retention.ms=, line: "log.retention.ms={{ keep | default(86400000) }}" }
    - lineinfile: { path: /etc/app, line: "advertised={{ inventory_hostname }}:9092" }
    - copy: { dest: /etc/banner, content: "<script>document.title=1</script><img src=x>```\n", mode: "0600" }
      when: banner | default(true) | bool
    - sysctl: { name: vm.swappiness, value: "1", sysctl_set: true, reload: false }
    - command: { cmd: touch /etc/ran, creates: /etc/ran }
"#;

#[test]
fn a_plan_for_a_hundred_hosts_fits_on_a_screen_and_binds_their_apply() {
    let lab = Lab::hosts(100).light().start();
    lab.write("play.yml", FLEET_PLAY);
    let seed =
        r#"printf '# %s\n1\n2\n3\nnode.id=%s\nlog.retention.ms=604800000\n' a "$(hostname | tr -d a-z)" >/etc/app"#;
    on_all(&lab, seed);
    lab.sh("broker17", "sed -i s/604800000/3600000/ /etc/app");
    lab.sh("broker42", "touch /etc/ran");

    let text = kmend(&lab, "plan play.yml -T 120 --out saved.json").succeeded().stdout;
    keep("hundred.txt", &text);
    assert!(text.starts_with("Plan: 100 of 100 hosts to change") && text.lines().count() <= 50, "{text}");
    for part in [
        "Odd hosts\n  broker17: another change to /etc/app\n  broker42: no change to command: touch /etc/ran\n",
        "~ /etc/app  99 hosts: all but broker17, each with its own name for {host}\n",
        "     ...\n    -log.retention.ms=604800000  (7 days)\n    +log.retention.ms=86400000  (1 day)\n",
        "~ /etc/app  broker17 (odd)\n",
        "~ kernel vm.swappiness  all 100 hosts\n",
    ] {
        assert!(text.contains(part), "{part} in {text}");
    }
    let page = kmend(&lab, "plan play.yml -T 120 --format html").succeeded().stdout;
    keep("hundred.html", &page);
    let seen = in_chromium(&page);
    let grid = seen["grid"].as_array().unwrap();
    assert_eq!(
        grid[0],
        value!(["Setting", "98 hosts: all but broker17, broker42", "broker17 (odd)", "broker42 (odd)"])
    );
    assert!(
        grid.contains(&value!(["log.retention.ms", "7 days → 1 day", "1 hour → 1 day", "7 days → 1 day"])),
        "{seen:#}"
    );
    assert!(seen["added"].as_array().unwrap().contains(&value!("+<script>document.title=1</script><img src=x>```")));
    assert_eq!(seen["fills"].as_array().unwrap().iter().collect::<HashSet<_>>().len(), 5, "{seen:#}");
    assert_eq!((&seen["active"], &seen["overflows"]), (&value!(0), &value!([false, false])), "{seen:#}");

    says(kmend(&lab, "apply --plan saved.json -l broker1").exited(5), "broker100: in the saved plan, but not among");
    three_hosts_are_held_to_their_plan(&lab);
    commands_are_held_to_their_inputs_and_templates_to_their_clock(&lab);
}

const INPUTS_PLAY: &str = r#"
- hosts: broker1
  become: true
  gather_facts: false
  tasks:
    - copy: { dest: /etc/when, content: "{{ now(utc=true) }} {{ lookup('random_choice', *range(999)) }}" }
    - shell: { cmd: cat >out, chdir: "{{ folder | default('/tmp') }}", stdin: "{{ line | default('a') }} {{ db_password }}" }
      environment: { MODE: "{{ mode | default('a') }}" }
      become_user: "{{ who | default('nobody') }}"
    - uri: { url: "http://127.0.0.1:1/?q={{ asked | default('a') }}", method: POST, body: "{{ b | default('a') }}", status_code: -1 }
    - unarchive: { src: a.tar, dest: /mnt, creates: /mnt/a }
"#;

fn commands_are_held_to_their_inputs_and_templates_to_their_clock(lab: &Lab) {
    let pack = |content: &str| {
        lab.write("a", content);
        Run::of(lab.laptop("tar").args(["--mtime=@0", "-cf", "a.tar", "a"])).succeeded();
    };
    pack("one");
    lab.write("inputs.yml", INPUTS_PLAY);
    says(kmend(lab, "plan inputs.yml -e db_password=x --out saved.json").succeeded(), "will run in /tmp as nobody");
    let apply = |variable: &str| kmend(lab, &format!("apply --plan saved.json -e db_password=y -e {variable}"));
    says(apply("folder=/var/tmp").exited(5), "now: will run in /var/tmp as nobody");
    for variable in ["line=b", "mode=b", "who=root", "asked=b", "b=b"] {
        says(apply(variable).exited(5), "would run with other arguments");
    }
    pack("two");
    says(apply("unused=1").exited(5), "`unpack a.tar in /mnt` would run with other arguments");
    pack("one");
    apply("unused=1").succeeded();
    assert_eq!(lab.sh("broker1", "cat /tmp/out /mnt/a"), "a y\none");
}

fn three_hosts_are_held_to_their_plan(lab: &Lab) {
    says(kmend(lab, "plan play.yml --out play.yml").exited(2), "exists and is not a saved plan");
    says(kmend(lab, "status --format html").exited(2), "possible values: text, json");
    kmend(lab, "plan play.yml -l broker1,broker2,broker3 --out saved.json").succeeded();
    let refused = |arguments: &str, text: &str| {
        let before = BROKERS.map(|host| lab.file_digest(host));
        says(says(kmend(lab, &format!("apply --plan saved.json {arguments}")).exited(5), text), "nothing was changed");
        for (host, before) in BROKERS.iter().zip(before) {
            assert_eq!(lab.file_digest(host).changed_since(&before), [""; 0]);
        }
    };
    refused("-e keep=5", "saved: +log.retention.ms=86400000\n    now: +log.retention.ms=5\n");
    refused("-e banner=false", "the change to /etc/banner is in the saved plan, but would not be made now");
    lab.write("more.yml", format!("{FLEET_PLAY}    - command: id\n"));
    refused("more.yml", "the command `id` is not in the saved plan");
    lab.sh("broker3", "sed -i 's/# a/# b/' /etc/app");
    refused("", "broker3: /etc/app was edited after the plan was saved");
    lab.sh("broker3", "sed -i 's/# b/# a/' /etc/app; echo 30 >/proc/sys/vm/swappiness");
    refused("", "now: -vm.swappiness=30");

    // What is at its "after" is done, and neither a comment nor a variable that alters nothing is a difference.
    lab.sh("broker3", "echo 1 >/proc/sys/vm/swappiness");
    kmend(lab, "apply play.yml -l broker1").succeeded();
    lab.write("play.yml", format!("# A comment\n{FLEET_PLAY}"));
    says(lab.kmend(&["apply", "--plan", "saved.json"]).exited(2), "pass --yes");
    says(kmend(lab, "apply --plan saved.json -e unused=1").succeeded(), "2 hosts changed");
    let state = |host| lab.sh(host, "tail -n 2 /etc/app; cat /proc/sys/vm/swappiness; ls /etc/ran || true");
    assert_eq!(state("broker3"), "log.retention.ms=86400000\nadvertised=broker3:9092\n1\n/etc/ran");
    assert!(state("broker4").ends_with("log.retention.ms=604800000\n60"));
    says(kmend(lab, "apply --plan saved.json").succeeded(), "No changes on 3 hosts");
}

/// `make picture` copies the README's picture from this test.
#[test]
fn a_saved_plan_shows_what_forces_a_restart_and_outlasts_a_killed_roll() {
    let lab = quick_cluster();
    lab.sh("broker2", &format!("sed -i s/^log.retention.hours=168/log.retention.hours=72/ {CONFIG}"));
    tool(&lab, "broker1", "configs", "--alter --entity-type brokers --entity-default --add-config num.io.threads=6");
    lab.write("vars.yml", "kmend_properties: { log.retention.hours: 336, num.io.threads: 10 }");
    lab.write("topics.yml", "kmend_topics: [{ name: events, config: { retention.ms: 864000000 } }]");

    kmend(&lab, "plan -t topics -e @topics.yml --out saved.json").succeeded();
    says(kmend(&lab, "apply --plan saved.json").exited(5), "topic events is in the saved plan, but would not be made");
    says(kmend(&lab, "apply --plan saved.json -e @topics.yml").succeeded(), "+retention.ms=864000000  (10 days)\n");
    says(kmend(&lab, "apply --plan saved.json -e @topics.yml").succeeded(), "No changes on 3 hosts");

    let whole = kmend(&lab, "plan -e @vars.yml").succeeded().stdout;
    keep("three.txt", &whole);
    for part in [
        "+log.retention.hours=336  (14 days)  <- forces a restart\n",
        "broker2 (odd)\n    as the usual diff above, but with\n    -log.retention.hours=72  (3 days)\n",
        "512m\"  <- forces a restart\n",
        "+vm.swappiness=1\n",
        "why vm.swappiness: A broker that swaps",
        "why -XX:MetaspaceSize: Room for",
        "why unclean.leader.election.enable: ",
        // A dynamic value beats it, so it forces nothing.
        "+num.io.threads=10\n",
    ] {
        assert!(whole.contains(part), "{part} in {whole}");
    }
    assert!(whole.lines().any(|line| line.contains("+LimitNOFILE=") && line.ends_with("<- forces a restart")));
    // The inventory chose the heap.
    assert!(!whole.contains("why -Xm") && whole.matches("why vm.swappiness").count() == 1, "{whole}");
    let page = kmend(&lab, "plan -e @vars.yml --format html").succeeded().stdout;
    keep("three.html", &page);
    let (seen, data) = (in_chromium(&page), plan(&lab, "-e @vars.yml"));
    assert_eq!(seen["waves"], value!(order(&data)));
    assert_eq!(seen["grid"][0], value!(["Setting", "broker1", "broker2 (odd)", "broker3"]));
    assert!(seen["marked"].as_u64() > Some(3) && seen["overflows"] == value!([false, false]), "{seen:#}");
    let markdown = says(kmend(&lab, "plan -e @vars.yml --format markdown").succeeded(), "```diff\n").stdout;
    keep("three.md", &markdown);
    assert!(
        markdown.starts_with("# kmend plan\n\nPlan: 3 of 3 hosts") && markdown.contains("| 1 to 3, one at a time |")
    );

    let mut coloured = lab.laptop(kmend_binary());
    coloured.args("plan -i inventory -t properties -e @vars.yml --out saved.json".split(' '));
    let coloured = Run::of(coloured.env("CLICOLOR_FORCE", "1").env_remove("NO_COLOR")).succeeded().stdout;
    keep("plan.svg", &picture(&coloured));

    let apply = "apply --plan saved.json -e @vars.yml";
    let run = says(kmend(&lab, "apply --plan saved.json").exited(5), "it was made with -e");
    says(run, "the change to the cluster's num.io.threads is in the saved plan");
    // No file of the plan moves, but the restart would bring this in.
    drop_in(&lab, "broker3", "Environment=KAFKA_HEAP_OPTS=-Xmx300m");
    says(kmend(&lab, apply).exited(5), "broker3: the restart would bring in what the saved plan does not");
    drop_in(&lab, "broker3", "");
    // Nor does any setting show this one. A plan that is saved after it may bring it in.
    let task = "{copy: {dest: /opt/kafka/config/jaas.conf, content: x}, notify: restart}";
    let handler = "{name: restart, systemd: {name: kafka, state: restarted}}";
    lab.write("jaas.yml", format!("[{{hosts: broker3, become: true, tasks: [{task}], handlers: [{handler}]}}]"));
    kmend(&lab, "apply jaas.yml --no-restart").succeeded();
    says(kmend(&lab, apply).exited(5), "broker3: the restart would bring in what run ");
    kmend(&lab, "plan -t properties -e @vars.yml --out saved.json").succeeded();
    assert_eq!(restarts(&lab), [0, 0, 0]);

    // The marks of the plan's own runs are no strangers.
    let mut running = Running::start(&lab, apply);
    lab.wait_until("a broker has been restarted", || restarts(&lab) != [0, 0, 0] || running.has_ended());
    running.signal("KILL");
    running.finish().exited(-1);
    kmend(&lab, apply).succeeded();
    assert_eq!(restarts(&lab), [1, 1, 1]);
    assert_eq!(on_all(&lab, &format!("grep ^log.retention.hours {CONFIG}")), ["log.retention.hours=336"; 3]);
    says(kmend(&lab, apply).succeeded(), "No changes on 3 hosts");
}

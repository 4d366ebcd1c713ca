//! What lies around a playbook: vaults, `ansible.cfg` and inventory scripts.

use std::os::unix::fs::PermissionsExt;

use crate::lab::*;
use crate::support::*;

/// Encrypted by Ansible, with the passwords `open sesame` and `second`. Its secrets start with `PLANTED`.
const VAULTED_PLAY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/playbooks/vault/play.yml");

fn write_script(lab: &Lab, name: &str, body: &str) {
    lab.write(name, format!("#!/bin/sh\n{body}\n"));
    std::fs::set_permissions(lab.dir().join(name), PermissionsExt::from_mode(0o755)).unwrap();
}

#[test]
fn what_comes_from_a_vault_reaches_the_host_and_no_output() {
    let lab = Lab::hosts(2).light().start();
    lab.write("password", "open sesame\r\n");
    write_script(&lab, "password.sh", "echo second");
    on_all(
        &lab,
        "printf 'visible=1\\none=STALE\\ntwo=STALE\\nSTALE\\n' >/etc/mixed; echo x=PLANTED-unused >/etc/context
        echo a=STALE | tee /etc/copied >/etc/rendered",
    );
    says(kmend(&lab, &format!("plan {VAULTED_PLAY}")).exited(2), "whole.yml: no password was given");
    let play = format!("{VAULTED_PLAY} -v --vault-password-file password");
    says(kmend(&lab, &format!("plan {play}")).exited(2), "inline.yml:1: the password does not open");

    let run =
        |command: &str, code| kmend(&lab, &format!("{command} {play} --vault-password-file password.sh")).exited(code);
    write_script(&lab, "keys-client", r#"[ "$*" = '--vault-id prod' ] && echo second"#);
    kmend(&lab, &format!("plan {VAULTED_PLAY} --vault-id password --vault-id prod@keys-client")).succeeded();
    let runs = [
        says(says(run("plan", 0), "-visible=1\n    -one=********\n"), "+visible=2\n    +one=********\n"),
        run("plan --format json", 0),
        says(run("apply -e code=3 -l broker1", 1), "********"),
        run("apply -e code=3 --format json", 1),
        run("apply", 0),
    ];
    let written = lab.sh("broker2", "cat /etc/mixed /etc/copied /etc/rendered");
    let expected = r#"visible=2
one=PLANTED-plain
two='PLANTED'"'"'o"d\d é' "PLANTED'o\"d\\d \u00e9" ['PLANTED\'o"d\\d é']
three=UExBTlRFRC1pbmxpbmU= bWU6UExBTlRFRC1wbGFpbg== eyJsaXN0IjogWyJQTEFOVEVELWRlZXAiXX0=
four=731904 862e051127e8da954722dcbc93e9c3e2317dce79 planted-inline
PLANTED-first
    PLANTED-second
"#;
    assert!(written.starts_with(expected) && written.ends_with("a=PLANTED-copied\nb=PLANTED-broker2"), "{written}");
    for run in runs {
        let output = run.to_string().to_lowercase();
        for secret in ["planted", "stale", "731904", "uexbtl", "bwu6ue", "eyjsaxn0", "862e0511", "sesame"] {
            assert!(!output.contains(secret), "{secret} in {run}");
        }
    }
}

#[test]
fn a_vaulted_property_shows_in_no_restart_reason_or_guard() {
    let lab = quick_cluster();
    lab.write("password", "open sesame");
    on_all(&lab, &format!("printf '\\nlog.retention.ms=998877665\\n' >>{CONFIG}"));
    let properties = r#"{"kmend_properties": {"log.retention.ms": "{{ pin }}", "ssl.provider": "{{ odd }}"}}"#;
    let vault = VAULTED_PLAY.replace("play.yml", "whole.yml");
    for format in ["text", "json"] {
        let line = format!(
            "plan {ONLY_PROPERTIES} -v --format {format} -e '{properties}' -e @{vault} --vault-password-file password"
        );
        let run = says(says(kmend(&lab, &line).exited(5), "data-loss"), "ssl.provider changes");
        assert!(["731904", "998877665", "PLANTED"].iter().all(|secret| !run.to_string().contains(secret)), "{run}");
    }
}

#[test]
fn ansible_cfg_names_a_script_roles_and_a_user_and_merges_maps() {
    let lab = Lab::hosts(2).light().start();
    let config = "[defaults]\ninventory = hosts.sh\nroles_path = none:shelf\nhash_behaviour = merge\nnocows = 1\n\
        ansible_managed = Hands off ; a comment\n[privilege_escalation]\nbecome = yes\nbecome_user = nobody\n\
        [ssh_connection]\nssh_args = -C -o ControlMaster=auto -o ControlPersist=60s\n";
    lab.write("ansible.cfg", config);
    write_script(
        &lab,
        "hosts.sh",
        r#"case $1 in
        --list) echo '{"kafka": {"children": ["some"], "vars": {"m": {"in": {"b": 2}}}}, "some": ["broker2"]}' ;;
        --host) echo '{"m": {"host": "'"$2"'"}}' ;;
        esac"#,
    );
    lab.write("shelf/r/defaults/main.yml", "m: {in: {a: 1, b: 1}, list: [1]}");
    lab.write(
        "shelf/r/tasks/main.yml",
        "- set_fact: {m: {list: [2]}}\n- copy: {dest: /var/tmp/made, content: '{{ ansible_managed }} {{ m }}'}",
    );
    lab.write("play.yml", "- {hosts: kafka, gather_facts: false, roles: [r]}");
    let apply = || Run::of(lab.laptop(kmend_binary()).args(["apply", "--yes", "play.yml"]));
    apply().succeeded();
    assert_eq!(
        on_all(&lab, "cat /var/tmp/made && stat -c ' %U' /var/tmp/made || true"),
        ["", "Hands off {'in': {'a': 1, 'b': 2}, 'list': [2], 'host': 'broker2'} nobody"]
    );

    lab.write("kmend-inventory.yml", "kafka: {hosts: {broker1: }}");
    says(apply().succeeded(), "/var/tmp/made  broker1");
    lab.write("ansible.cfg", format!("{config}[tags]\nskip = restart\n"));
    says(apply().exited(2), "ansible.cfg:13: `skip` is not supported");
}

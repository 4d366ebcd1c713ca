//! Facts and magic variables, as kmend and `ansible-playbook` see them on the same host.

use serde_json::Value;

use crate::lab::*;
use crate::support::*;

const SEED: &str = r#"mkdir -p /etc/ansible/facts.d '/srv/my data'; cd /etc/ansible/facts.d
echo '{"rack": "a", "disks": [1, 2]}' >json.fact
printf '[DEFAULT]\nzone = z\n[Tier]\nName: gold ; kept\n[empty]\n' >ini.fact
printf '#!/bin/sh\necho "{\"ran\": true}"\n' >program.fact; chmod +x program.fact
mount -t tmpfs -o size=1m /dev/made-up '/srv/my data'
# The lab's /sys does not show the host's own interfaces.
mount -t sysfs -o ro sysfs /mnt; mount --bind /mnt/class/net /sys/class/net; mount --bind /mnt/devices /sys/devices
ip address add 10.78.0.5/20 broadcast + dev eth0; ip route add default via 10.77.0.1
printf 'search a.test b.test\nnameserver 127.0.0.1\noptions ndots:2 rotate\n' >/etc/resolv.conf"#;

/// What moves by itself, belongs to the machine under the lab, or tells of the tool that asked.
const MOVING: &str = "date_time env memfree_mb memory_mb swapfree_mb uptime_seconds mounts interfaces \
    virtualization_type virtualization_role";

/// Ansible's maps may have more keys.
fn differences(path: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match ours.as_object().filter(|fields| !fields.is_empty()) {
        Some(fields) => {
            let steady = fields.iter().filter(|(key, _)| path != ".facts" || !MOVING.split(' ').any(|it| it == *key));
            steady.flat_map(|(key, value)| differences(&format!("{path}.{key}"), value, &theirs[key])).collect()
        }
        None => (ours != theirs).then(|| format!("{path}: {ours}, not {theirs}")).into_iter().collect(),
    }
}

#[test]
fn facts_and_magic_variables_are_ansibles() {
    let lab = Lab::hosts(1).python().start();
    lab.sh("broker1", SEED);
    lab.write("facts.yml", include_str!("playbooks/facts.yml"));
    lab.write("ansible.cfg", "[defaults]\nallow_broken_conditionals = true\n");
    let seen = || {
        serde_json::from_str::<Value>(&lab.sh("broker1", "cat /etc/seen; rm /etc/seen /etc/ansible/facts.d/late.fact"))
    };

    let before = lab.file_digest("broker1");
    says(kmend(&lab, "plan facts.yml").succeeded(), "known after apply");
    assert_eq!(lab.file_digest("broker1").changed_since(&before), [""; 0]);
    // The apply is refused unless it renders the time and the free memory as its preview did.
    kmend(&lab, "apply facts.yml").succeeded();
    let ours = seen().unwrap();
    lab.ansible_playbook(&["facts.yml"]).succeeded();
    assert_eq!(differences("", &ours, &seen().unwrap()), [""; 0]);
    assert!(ours["facts"].as_object().unwrap().len() > 60, "{ours:#}");
    assert_eq!(ours["facts"]["ansible_local"]["late"]["made"], "by the play");
}

//! From one address to settings in force, with a different layout on each host; and `init` on other clusters.

use std::fs;

use super::*;

const UNITS: [&str; 3] = ["kafka", "confluent-kafka", "kafka"];

/// Runs kmend in a folder of its own, with no `-i`.
fn in_folder(lab: &Lab, folder: &str, line: &str) -> Run {
    fs::create_dir_all(lab.dir().join(folder)).unwrap();
    Run::of(lab.laptop("env").args(["-C", folder]).arg(kmend_binary()).args(shlex::split(line).unwrap()))
}

/// The hosts of a group, as kmend reads them from the inventory that `init` wrote.
fn members(lab: &Lab, folder: &str, group: &str) -> Vec<String> {
    let path = lab.dir().join(folder).join("kmend-inventory.yml");
    kmend::playbook::Inventory::load(&[path.display().to_string()]).unwrap().select(group).unwrap()
}

#[test]
fn every_layout_is_found_tuned_and_still_so_after_a_reboot() {
    let lab = with_topic(Lab::kafka(3).quick().racks(3).layouts());
    says(in_folder(&lab, "new", "plan").exited(2), "kmend init USER@HOST");
    in_folder(&lab, "adopted", "init admin@broker3 --adopt").succeeded();
    says(in_folder(&lab, "adopted", "plan").succeeded(), "No changes on 3 hosts");
    lab.sh("broker3", "sed -i s/384m/400m/g /etc/kafka/conf/kafka-env.sh");
    says(in_folder(&lab, "adopted", "plan").succeeded(), "+export KAFKA_HEAP_OPTS=\"-Xmx384m -Xms384m\"");

    in_folder(&lab, "new", "init admin@broker2").succeeded();
    assert_eq!([members(&lab, "new", "brokers"), members(&lab, "new", "controllers")], [BROKERS, BROKERS]);
    assert_eq!(members(&lab, "new", "rack_rack3"), ["broker3"]);
    says(in_folder(&lab, "new", "init admin@broker1").exited(2), "overwrites nothing");

    // A service opens no PAM session, so this line does nothing for it.
    lab.sh("broker1", "echo 'kafka - nofile 8000' >>/etc/security/limits.conf");
    let variables = "-e kmend_heap=512m -e kmend_nofile=8000";
    let run = in_folder(&lab, "new", &format!("apply --yes -e kmend_soak=0 {variables}")).succeeded();
    says(says(run, "Ansible may overwrite"), "/etc/kafka/conf/kafka-env.sh:4 was winning");
    lab.sh("broker2", "! grep -r LimitNOFILE /etc/systemd/system/confluent-kafka.service.d");

    lab.sh("broker2", "cd /usr/lib/systemd/system; cp confluent-kafka.service confluent-disabled.service");
    for (host, unit) in BROKERS.into_iter().zip(UNITS) {
        lab.sh(host, &format!("systemctl stop {unit}"));
        let status = json(&kmend(&lab, &format!("status --format json -l {host}")).succeeded());
        let node = &status["nodes"][0];
        assert_eq!((&node["health"], &node["id"]), (&"stopped".into(), &id_of(host).into()), "{status:#}");
        assert_eq!(node["unit"], format!("{unit}.service"));
        assert_converged(&lab, &format!("{variables} -l {host}"));
        lab.reboot(host);
        lab.wait_until("it serves", || !lab.sh(host, "ss -Hlt sport = 9092").is_empty());
    }
    lab.witness().wait_until_in_sync();
    for host in BROKERS {
        let process = "cd /proc/$(pgrep -f 'kafka[.]Kafka')";
        let last = |flag| lab.sh(host, &format!("{process}; tr '\\0' '\\n' <cmdline | grep -e {flag} | tail -n 1"));
        assert_eq!([last("-Xmx"), last("MaxGCPause")], ["-Xmx512m", "-XX:MaxGCPauseMillis=20"], "{host}");
        let limit = lab.sh(host, &format!("{process}; awk '/open files/ {{ print $4 }}' limits"));
        assert!(limit.parse::<u64>().unwrap() >= 8000, "{host}: {limit}");
        assert_eq!(lab.sh(host, "cat /proc/sys/vm/swappiness /proc/sys/vm/max_map_count"), "1\n262144");
    }
    says(in_folder(&lab, "new", &format!("plan {variables}")).succeeded(), "No changes on 3 hosts");
}

#[test]
fn init_asks_for_a_login_and_finds_dedicated_controllers() {
    let lab = Lab::kafka(1).quick().controllers(1).secured().start();
    says(in_folder(&lab, "new", "init broker1").exited(5), "-e kmend_client_config=broker");
    assert_eq!(fs::read_dir(lab.dir().join("new")).unwrap().count(), 0);

    let login = "-e kmend_client_config=/opt/kafka/config/clients/admin-plain.properties";
    in_folder(&lab, "new", &format!("init broker1 --adopt {login}")).succeeded();
    assert_eq!([members(&lab, "new", "brokers"), members(&lab, "new", "controllers")], [["broker1"], ["controller1"]]);
    assert!(!fs::read_to_string(lab.dir().join("new/kmend-inventory.yml")).unwrap().contains("secret"));
    says(in_folder(&lab, "new", "plan").succeeded(), "No changes on 2 hosts");
}

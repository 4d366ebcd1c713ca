//! A role that installs Kafka starts it, and then restarts it for the files that it wrote before.

use crate::lab::*;
use crate::support::*;

/// The owner does not exist yet, so its task and the unit are known only after apply.
const INSTALL: &str = "- hosts: brokers
  become: true
  tasks:
    - user: name={{ unit }}-owner
    - { copy: 'dest=/tmp/{{ unit }}-note content=mine', become_user: '{{ unit }}-owner' }
    - copy: { src: /srv/unit, remote_src: true, dest: '/etc/systemd/system/{{ unit }}.service', owner: '{{ unit }}-owner' }
      notify: restart
    - systemd: name={{ unit }} state=started enabled=true daemon_reload=true
    - shell: '{{ until_it_runs }}'
    - systemd: name={{ unit }} state=started
  handlers:
    - { name: restart, systemd: 'name={{ unit }} state=restarted' }
";

/// The debugger's agent holds it where a broker waits for ZooKeeper: running, with no `meta.properties` yet.
const NEW_NODE: &str = "echo log.dirs=/srv/new >/etc/new.properties
printf '%s\\n' '[Service]' 'ExecStart=/opt/kafka/bin/kafka-server-start.sh /etc/new.properties' KillSignal=KILL \
    Environment=KAFKA_OPTS=-agentlib:jdwp=transport=dt_socket,server=y,address=127.0.0.1:5005 \
    '[Install]' WantedBy=multi-user.target >/srv/unit";

#[test]
fn what_a_run_has_just_installed_restarts_without_the_gate_and_nothing_else_does() {
    let lab = Lab::kafka(3).quick().start();
    lab.write("install.yml", INSTALL);
    let install = |unit: &str, port: u16, more: &str| {
        let wait = format!("timeout 200 sh -c 'until ss -ltn | grep -q :{port}; do sleep 0.2; done'");
        lab.write("vars.json", serde_json::json!({ "unit": unit, "until_it_runs": wait }).to_string());
        kmend(&lab, &format!("apply install.yml -e @vars.json {more}"))
    };
    let starts = |host, unit| lab.sh(host, &format!("journalctl -u {unit} | grep -c 'Started {unit}.service'"));

    // With no quorum left, an orderly stop of the last node would wait five minutes.
    on_all(
        &lab,
        "systemctl kill -s KILL kafka; while systemctl -q is-active kafka; do sleep 0.1; done
        sed 's/^LimitNOFILE.*/KillSignal=KILL/' /etc/systemd/system/kafka.service >/srv/unit
        systemctl disable kafka; rm /etc/systemd/system/kafka.service; systemctl daemon-reload; systemctl reset-failed",
    );
    // No broker listens until a majority of them has started.
    install("kafka", 9092, "").succeeded();
    assert_eq!(BROKERS.map(|host| starts(host, "kafka")), ["3"; 3]);
    lab.witness().create_topic("events", 3, 3, &[]);

    let pid = lab.broker_pid("broker1");
    lab.sh("broker1", NEW_NODE);
    install("kafka-new", 5005, "-l broker1").succeeded();
    assert_eq!((starts("broker1", "kafka-new").as_str(), lab.broker_pid("broker1")), ("2", pid));

    // To the next run it is a broker like any other, of which too little is known.
    lab.sh("broker1", "echo '# changed' >>/srv/unit");
    says(install("kafka-new", 5005, "-l broker1").exited(1), "no meta.properties");
    assert_eq!(starts("broker1", "kafka-new"), "2");

    // One that is still starting is given time to say who it is.
    lab.sh(
        "broker1",
        "systemctl restart kafka-new; until ss -ltn | grep -q :5005; do sleep 0.2; done; mkdir -p /srv/new
        systemd-run -q sh -c 'sleep 5; (echo broker.id=9; echo cluster.id=new) >/srv/new/meta.properties'",
    );
    let status = kmend(&lab, "status -l broker1 --format json");
    assert!(json(&status)["nodes"].as_array().unwrap().iter().any(|node| node["id"] == 9), "{status}");
}

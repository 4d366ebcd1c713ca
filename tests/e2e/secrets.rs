//! Secrets of every kind are planted, and looked for in all that kmend prints, saves or runs.

use std::fs;
use std::process::Command;

use base64::Engine;

use crate::lab::*;
use crate::support::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e");

/// Each stands in a line that changes, or next to one.
const PLANT: &str = r#"
cat >>/opt/kafka/config/server.properties <<'END'
ssl.key.password=PLANTED-old-password
ssl.keystore.password=PLANTED-context
sasl.jaas.config=a.PlainLoginModule required \
  username="u" \
  password="PLANTED-old-jaas";
listener.name.other.plain.sasl.jaas.config=a.PlainLoginModule required \
  user_u="PLANTED-context-jaas";
plugin.pin=PLANTED-replaced-by-vault
END
cat >/etc/jaas.conf <<'END'
KafkaServer { a.PlainLoginModule required
  password="PLANTED-jaas-file"
  username="old"
  user_u=PLANTED-jaas-user;
};
END
printf '%s\n' '-----BEGIN PRIVATE KEY-----' PLANTEDkey1 PLANTEDkey2 '-----END PRIVATE KEY-----' >/etc/broker.pem
echo 'admin PLANTED-old-jmx' >/etc/jmxremote.password
echo 'admin:PLANTED-sudo' | chpasswd
echo 'admin ALL=(ALL) ALL' >/etc/sudoers.d/admin
"#;

/// From now on the host logs the arguments of every program that it starts.
fn log_programs(lab: &Lab, host: &str) {
    let library = lab.dir().join("exec_log.so");
    let source = format!("{TESTS}/review/exec_log.c");
    Run::of(Command::new("cc").args(["-shared", "-fPIC", "-s", &source, "-o"]).arg(&library)).succeeded();
    let library = base64::prelude::BASE64_STANDARD.encode(fs::read(library).unwrap());
    let script = "install -m 666 /dev/null /var/log/executed; echo /usr/lib/exec_log.so >/etc/ld.so.preload";
    lab.sh(
        host,
        &format!("echo {library} | base64 -d >/usr/lib/exec_log.so; chmod 755 /usr/lib/exec_log.so; {script}"),
    );
}

#[test]
fn planted_secrets_reach_their_files_and_nothing_else() {
    let lab = Lab::kafka(1).quick().start();
    lab.sh("broker1", PLANT);
    let old_flags = "-Djavax.net.ssl.keyStorePassword=PLANTED-old-flag -Dagent.token=PLANTED-kept-flag";
    drop_in(&lab, "broker1", &format!("Environment=\"KAFKA_HEAP_OPTS=-Xmx300m {old_flags}\""));
    log_programs(&lab, "broker1");
    lab.write("password", "open sesame");
    let arguments = format!(
        "{TESTS}/review/secrets.yml -vvv -e @{TESTS}/playbooks/vault/whole.yml --vault-password-file password \
         -e ansible_become_password=PLANTED-sudo -e kmend_allow=no-spare-voter"
    );
    let mut found: Vec<(String, String)> = Vec::new();
    let mut run = |command: &str, code: i32| {
        let run = kmend(&lab, &format!("{command} {arguments}")).exited(code);
        found.push((command.to_owned(), run.to_string()));
        run
    };

    let changed =
        "-ssl.key.password=********\n    +ssl.key.password=********  <- forces a restart\n    \\ a secret changes";
    says(says(run("plan --out saved.json", 0), changed), " ssl.keystore.password=********\n");
    for format in ["json", "markdown", "html"] {
        says(run(&format!("plan --format {format}"), 0), "a secret changes here");
        says(run(&format!("plan --format {format} -e fails=1"), 1), "token=********");
    }
    let (webhook, mut metrics) = (lab.webhook(), String::new());
    let hook = format!("--webhook {}", webhook.url);
    for (options, code) in [("", 3), ("-e fails=1 --format json", 1), ("--format json", 3)] {
        run(&format!("drift --metrics drift.prom {hook} {options}"), code);
        metrics += &fs::read_to_string(lab.dir().join("drift.prom")).unwrap();
    }
    for format in ["text", "json"] {
        run(&format!("apply --plan saved.json --format {format} -e kmend_heap=450m"), 5);
    }
    run(&format!("apply --plan saved.json {hook}"), 0);
    let posts = webhook.take();
    assert!(posts.len() >= 4 && metrics.contains("kmend_"), "{posts:?} {metrics}");
    run("apply --plan saved.json --format json", 0);

    let written = lab.sh("broker1", &format!("cat {CONFIG} /etc/quiet /etc/said /etc/fed /etc/jmxremote.password"));
    for secret in ["new-password", "new-jaas", "new-token", "plain", "no-log", "shell", "stdin", "new-jmx"] {
        assert!(written.contains(&format!("PLANTED-{secret}")), "{secret} in {written}");
    }
    let command_line = lab.sh("broker1", &format!("cat /proc/{}/cmdline", lab.broker_pid("broker1")));
    assert!(command_line.contains("PLANTED-new-flag") && command_line.contains("PLANTED-kept-flag"));

    let executed = lab.sh("broker1", "cat /var/log/executed");
    assert!(["sudo ", "systemd-run ", "tee /etc/fed"].iter().all(|it| executed.contains(it)), "{executed}");
    found.push(("the process list".to_owned(), executed));
    found.push(("the system's log".to_owned(), lab.sh("broker1", "journalctl -q | grep -v kafka-server || true")));
    found.push(("the saved plan".to_owned(), fs::read_to_string(lab.dir().join("saved.json")).unwrap()));
    found.extend([("the webhook".to_owned(), posts.join("\n")), ("the metrics".to_owned(), metrics)]);
    for (place, text) in found {
        // The second to fourth are the word in base64, at each offset.
        let is_leak = |line: &&str| {
            ["PLANTED", "UExBTlRF", "BMQU5URU", "QTEFOVEVE", "sesame", Webhook::TOKEN]
                .iter()
                .any(|it| line.contains(it))
        };
        assert_eq!(text.lines().filter(is_leak).collect::<Vec<_>>(), [""; 0], "in {place}");
    }
}

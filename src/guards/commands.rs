//! Recognises a command that would stop Kafka behind the gate's back. What it misses, the check of the PID catches.

use crate::host::{file_name, full_unit_name};

const STOPPING_VERBS: [&str; 8] =
    ["stop", "restart", "try-restart", "condrestart", "reload-or-restart", "try-reload-or-restart", "kill", "--now"];
#[rustfmt::skip]
const WRAPPERS: [&str; 16] = [
    "sudo", "nohup", "exec", "env", "setsid", "nice", "timeout", "time", "sh", "bash", "if", "then", "do", "else", "!", "{",
];

pub fn stops_kafka(command: &str, unit: &str) -> bool {
    let mentions_kafka = command.to_lowercase().contains("kafka") || command.contains("java");
    command.split([';', '&', '|', '\n', '(', ')', '`']).any(|simple| {
        let words: Vec<&str> = simple.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&file_name(word)));
        let names_unit = words.iter().any(|word| wildmatch::WildMatch::new(&full_unit_name(word)).matches(unit));
        match program(&words) {
            Some("reboot" | "shutdown" | "poweroff" | "halt") => true,
            Some("kafka-server-stop.sh" | "kafka-server-stop") => true,
            Some("kafka" | "kafka.sh" | "ctlscript.sh") => has(&["stop", "restart"]),
            Some("supervisorctl" | "monit" | "confluent") => has(&["stop", "restart"]) && has(&["kafka", "all"]),
            Some(script) if full_unit_name(script) == unit => has(&["stop", "restart"]),
            Some("kill" | "pkill" | "killall" | "xargs") => {
                has(&["kill", "pkill", "killall"]) && !has(&["-0"]) && mentions_kafka
            }
            _ if has(&["systemctl", "service"]) => {
                has(&["reboot", "poweroff", "halt", "isolate"])
                    || names_unit && has(&STOPPING_VERBS) && !has(&["enable"])
            }
            _ => false,
        }
    })
}

/// The name of what a simple command runs, past its wrappers, their options, and assignments.
fn program<'a>(words: &[&'a str]) -> Option<&'a str> {
    let has_number = words.iter().any(|word| ["timeout", "nice"].contains(&file_name(word)));
    let mut rest = words.iter().copied();
    while let Some(word) = rest.next() {
        match file_name(word) {
            "su" | "runuser" => _ = rest.find(|word| ["-c", "--"].contains(word)),
            "-u" | "-g" if words.iter().any(|word| file_name(word) == "sudo") => _ = rest.next(),
            _ if word.contains('=') || word.starts_with('-') => {}
            _ if word.starts_with(|c: char| c.is_ascii_digit()) && (word.contains('>') || has_number) => {}
            name if WRAPPERS.contains(&name) => {}
            name => return Some(name),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_that_stop_kafka_are_told_from_those_that_do_not() {
        for command in [
            "systemctl restart kafka",
            "cd / && sudo -n /bin/systemctl --no-block stop 'kafka.service'",
            "service kafka restart",
            "systemctl disable --now kaf*",
            "/opt/kafka/bin/kafka-server-stop.sh",
            "sudo -u kafka bin/kafka-server-stop.sh",
            "su - kafka -c '/opt/kafka/bin/kafka-server-stop.sh'",
            "runuser -u kafka -- pkill java",
            "JAVA_HOME=/opt/jdk timeout 60 kafka-server-stop",
            "sudo -u kafka supervisorctl restart kafka",
            "sudo -u kafka /opt/kafka/bin/kafka.sh stop",
            "confluent local services kafka stop",
            "pkill -f kafka.Kafka",
            "kill $(pgrep -f kafka.Kafka)",
            "pgrep java | xargs kill",
            "sh -c 'sleep 2; reboot'",
        ] {
            assert!(stops_kafka(command, "kafka.service"), "{command}");
        }
        assert!(stops_kafka("/etc/init.d/confluent-kafka restart", "confluent-kafka.service"));
        for command in [
            "systemctl status kafka",
            "systemctl restart kafka-exporter",
            "systemctl enable --now kafka",
            "systemctl is-active kafka; systemctl restart nginx",
            "chmod +x /opt/kafka/bin/kafka-server-stop.sh",
            "sudo -u kafka cat kafka-server-stop.sh",
            "test -f /var/run/reboot",
            "supervisorctl restart nginx",
            "cat <<END\n1. shutdown the consumers first\nEND",
            "kill -0 $(cat /run/kafka.pid)",
        ] {
            assert!(!stops_kafka(command, "kafka.service"), "{command}");
        }
    }
}

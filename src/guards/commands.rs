//! Recognises a command that would stop Kafka behind the gate's back. What it misses, the check of the PID catches.

use crate::host::{file_name, full_unit_name};

const STOPPING_VERBS: [&str; 8] =
    ["stop", "restart", "try-restart", "condrestart", "reload-or-restart", "try-reload-or-restart", "kill", "--now"];
const WRAPPERS: [&str; 9] = ["sudo", "nohup", "exec", "env", "sh", "bash", "then", "do", "else"];

pub fn stops_kafka(command: &str, unit: &str) -> bool {
    let mentions_kafka = command.to_lowercase().contains("kafka") || command.contains("java");
    command.split([';', '&', '|', '\n', '(', ')', '`']).any(|simple| {
        let words: Vec<&str> = simple.split_whitespace().map(|word| word.trim_matches(['"', '\''])).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&file_name(word)));
        let names_unit = words.iter().any(|word| wildmatch::WildMatch::new(&full_unit_name(word)).matches(unit));
        let mut programs = words.iter().map(|word| file_name(word));
        match programs.find(|word| !WRAPPERS.contains(word) && !word.starts_with('-') && !word.contains('=')) {
            Some("reboot" | "shutdown" | "poweroff" | "halt") => true,
            Some("kafka-server-stop.sh" | "kafka-server-stop") => true,
            Some("kafka" | "ctlscript.sh") => has(&["stop", "restart"]),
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
            "pkill -f kafka.Kafka",
            "kill $(pgrep -f kafka.Kafka)",
            "pgrep java | xargs kill",
            "sh -c 'sleep 2; reboot'",
        ] {
            assert!(stops_kafka(command, "kafka.service"), "{command}");
        }
        for command in [
            "systemctl status kafka",
            "systemctl restart kafka-exporter",
            "systemctl enable --now kafka",
            "systemctl is-active kafka; systemctl restart nginx",
            "chmod +x /opt/kafka/bin/kafka-server-stop.sh",
            "test -f /var/run/reboot",
            "kill -0 $(cat /run/kafka.pid)",
        ] {
            assert!(!stops_kafka(command, "kafka.service"), "{command}");
        }
    }
}

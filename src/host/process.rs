//! The Kafka processes that run on a host, as `/proc` shows them.

use std::collections::BTreeMap;

use super::entry::file_name;
use super::record::{numbers_after, records};
use super::view::{View, Viewed};
use crate::formats::jvm::{self, CommandLine};

pub const PROCESSES_PROBE: &str = "k_processes";

/// Tells one process from every other, across reused PIDs and reboots.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ProcessId {
    pub boot: String,
    pub pid: u32,
    /// In clock ticks since boot.
    pub started: u64,
}

impl ProcessId {
    /// Shell text that succeeds while this process lives.
    pub fn test(&self) -> String {
        format!("k_same_process {} {}", self.pid, self.started)
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub id: ProcessId,
    /// The system service that it runs in, if any.
    pub unit: Option<String>,
    pub command: CommandLine,
    pub environment: BTreeMap<String, String>,
    pub executable: String,
    pub folder: String,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// Soft and hard.
    pub open_files: (u64, u64),
}

impl Process {
    /// Every JVM flag that it runs with, weakest first.
    pub fn flags(&self) -> Vec<String> {
        let from = |name: &str| self.environment.get(name).into_iter().flat_map(|value| words(value));
        let ahead = from("JAVA_TOOL_OPTIONS").chain(from("JDK_JAVA_OPTIONS"));
        ahead.chain(self.command.flags.iter().cloned()).chain(from("_JAVA_OPTIONS")).collect()
    }

    /// Those of `wanted` that are missing from it, or lose to a later flag.
    pub fn flags_not_in_force(&self, wanted: &[String]) -> Vec<String> {
        let running = self.flags();
        let is_in_force =
            |flag: &String| jvm::effective(&running, &jvm::key(flag)).is_some_and(|it| jvm::same_value(it, flag));
        wanted.iter().filter(|flag| !is_in_force(flag)).cloned().collect()
    }

    pub fn class_path(&self) -> Option<&str> {
        self.command.class_path.as_deref().or(self.environment.get("CLASSPATH").map(String::as_str))
    }
}

pub fn version_of_jar(path: &str) -> Option<String> {
    let (_scala, version) = file_name(path).strip_prefix("kafka_")?.strip_suffix(".jar")?.split_once('-')?;
    Some(version.to_owned())
}

/// Splits as the start scripts do: on blanks, with no quoting.
pub fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

impl View<'_> {
    pub fn processes(&mut self) -> Viewed<Vec<Process>> {
        Ok(parse(&self.probe(PROCESSES_PROBE)?.stdout))
    }
}

fn parse(output: &[u8]) -> Vec<Process> {
    let mut records = records(output).map(|(_, record)| record);
    let boot =
        records.next().map(|record| String::from_utf8_lossy(record.rest()).trim().to_owned()).unwrap_or_default();
    let mut processes = Vec::new();
    while let (Some(mut head), Some(arguments), Some(environment)) = (records.next(), records.next(), records.next()) {
        let (pid, executable, folder) = (head.field(), head.field(), head.field());
        let text = String::from_utf8_lossy(head.rest());
        let environment = environment.remaining_fields();
        let process = || {
            let command = jvm::kafka_command_line(&arguments.remaining_fields())?;
            let started = text.lines().next()?.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
            let limits = numbers_after(&text, "Max open files");
            (file_name(&command.java) == "java").then_some(Process {
                id: ProcessId { boot: boot.clone(), pid: pid.parse().ok()?, started },
                unit: service_of(&text),
                command,
                environment: environment
                    .iter()
                    .filter_map(|pair| pair.split_once('='))
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .collect(),
                executable,
                folder,
                uid: *numbers_after(&text, "Uid:").first()?,
                gid: *numbers_after(&text, "Gid:").first()?,
                groups: numbers_after(&text, "Groups:"),
                open_files: (*limits.first()?, *limits.get(1)?),
            })
        };
        processes.extend(process());
    }
    processes
}

/// A user's own services and containers are not the system manager's to restart, so only slices may lie above it.
fn service_of(proc_text: &str) -> Option<String> {
    let path = proc_text.lines().find_map(|line| line.split_once(":name=systemd:").map(|(_, path)| path));
    let path = path.or_else(|| proc_text.lines().find_map(|line| line.strip_prefix("0::")))?;
    let unit = path.split('/').skip(1).find(|part| !part.ends_with(".slice"))?;
    (unit.ends_with(".service") && !unit.starts_with("user@")).then(|| unit.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_system_services_count_as_units() {
        for (cgroup, unit) in [
            ("0::/system.slice/kafka.service", Some("kafka.service")),
            ("0::/\n1:name=systemd:/system.slice/system-kafka.slice/kafka@1.service", Some("kafka@1.service")),
            ("0::/user.slice/user-1000.slice/user@1000.service/app.slice/kafka.service", None),
            ("0::/user.slice/user-0.slice/session-3.scope", None),
            ("0::/machine.slice/machine-a.scope/payload/system.slice/kafka.service", None),
        ] {
            assert_eq!(service_of(cgroup).as_deref(), unit, "{cgroup}");
        }
    }

    #[test]
    fn the_version_comes_from_the_brokers_jar() {
        assert_eq!(version_of_jar("/opt/kafka/libs/kafka_2.13-4.3.1.jar").as_deref(), Some("4.3.1"));
        assert_eq!(version_of_jar("/opt/kafka/libs/kafka-clients-4.3.1.jar"), None);
    }
}

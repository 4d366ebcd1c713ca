//! What the tests of a roll have in common.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;

use crate::lab::*;

pub const BROKERS: [&str; 3] = ["broker1", "broker2", "broker3"];
pub const CONFIG: &str = "/opt/kafka/config/server.properties";
/// Arguments with which the built-in playbook does nothing but set `kmend_properties` and roll.
pub const ONLY_PROPERTIES: &str = "--tags=properties -e kmend_profile=none";

/// A lab with the topic `events`, which needs two of its three replicas.
pub fn with_topic(builder: Builder) -> Lab {
    let lab = builder.start();
    lab.witness().create_topic("events", 6, 3, &["min.insync.replicas=2"]);
    lab
}

pub fn quick_cluster() -> Lab {
    with_topic(Lab::kafka(3).quick())
}

fn words(line: &str) -> Vec<String> {
    let mut words = shlex::split(line).unwrap();
    if matches!(words[0].as_str(), "apply" | "undo" | "roll" | "elect") {
        words.splice(1..1, ["--yes", "-e", "kmend_soak=0"].map(str::to_owned));
    }
    words
}

/// Runs a kmend command line. One that changes things is approved, and has no soak unless it says so.
pub fn kmend(lab: &Lab, line: &str) -> Run {
    lab.kmend(&words(line).iter().map(String::as_str).collect::<Vec<_>>())
}

pub fn json(run: &Run) -> Value {
    serde_json::from_str(&run.stdout).unwrap_or_else(|error| panic!("{error}: {run}"))
}

/// The plan for these arguments, which must exit 0.
pub fn plan(lab: &Lab, arguments: &str) -> Value {
    json(&kmend(lab, &format!("plan --format json {arguments}")).succeeded())
}

pub fn assert_converged(lab: &Lab, arguments: &str) {
    let plan = plan(lab, arguments);
    let is_empty = |list: &Value| list.as_array().unwrap().is_empty();
    let hosts = plan["hosts"].as_array().unwrap();
    let is_done = |host: &Value| ["changes", "restart", "restart_pending"].iter().all(|field| is_empty(&host[field]));
    assert!(!hosts.is_empty() && hosts.iter().all(is_done) && is_empty(&plan["cluster"]), "{plan:#}");
}

/// The hosts in the order of their planned restarts.
pub fn order(plan: &Value) -> Vec<String> {
    serde_json::from_value::<Vec<Vec<String>>>(plan["waves"].clone()).unwrap().concat()
}

/// Arguments that set one property and nothing else.
pub fn setting(key: &str, value: &str) -> String {
    format!(r#"{ONLY_PROPERTIES} -e '{{"kmend_properties": {{"{key}": "{value}"}}}}'"#)
}

#[track_caller]
pub fn says(run: Run, text: &str) -> Run {
    assert!(run.stdout.contains(text) || run.stderr.contains(text), "expected `{text}` in {run}");
    run
}

pub fn on_all(lab: &Lab, script: &str) -> Vec<String> {
    lab.host_names().iter().map(|host| lab.sh(host, script)).collect()
}

/// How often each of the first three brokers has been started again.
pub fn restarts(lab: &Lab) -> [usize; 3] {
    let downtimes = lab.downtimes();
    BROKERS.map(|host| downtimes.starts(host) - 1)
}

pub fn id_of(host: &str) -> i32 {
    host.trim_start_matches("broker").parse().unwrap()
}

/// The two brokers that are not the active controller.
pub fn followers(lab: &Lab) -> [&'static str; 2] {
    let leader = lab.witness().quorum_leader();
    BROKERS.into_iter().filter(|host| id_of(host) != leader).collect::<Vec<_>>().try_into().unwrap()
}

/// As on Red Hat's systems.
pub const BASH_AS_SH: &str = "ln -sf bash /bin/sh";

/// Adds lines to the `[Service]` of a host's Kafka unit; with none, takes them out again.
pub fn drop_in(lab: &Lab, host: &str, lines: &str) {
    let folder = "/etc/systemd/system/kafka.service.d";
    lab.sh(
        host,
        &format!(
            "mkdir -p {folder}; cat >{folder}/test.conf <<'END'\n[Service]\n{lines}\nEND\nsystemctl daemon-reload"
        ),
    );
}

/// Makes a host's next start of Kafka run shell text first.
pub fn before_start(lab: &Lab, host: &str, text: &str) {
    let script = format!("#!/bin/bash\n{text}\nexec /opt/kafka/bin/kafka-server-start.sh \"$@\"");
    lab.sh(host, &format!("cat >/opt/kafka/bin/wrapper <<'END'\n{script}\nEND\nchmod 755 /opt/kafka/bin/wrapper"));
    drop_in(lab, host, &format!("ExecStart=\nExecStart=/opt/kafka/bin/wrapper {CONFIG}"));
}

/// Runs one of Kafka's own tools on a broker's host.
pub fn tool(lab: &Lab, host: &str, name: &str, arguments: &str) -> String {
    lab.sh(host, &format!("/opt/kafka/bin/kafka-{name}.sh --bootstrap-server {host}:9092 {arguments}"))
}

pub fn assert_nothing_lost(producer: Producer) {
    let produced = producer.finish();
    assert!(produced.acknowledged > 0 && produced.missing == 0, "{produced:?}");
}

/// No send failed, nothing was lost, no two brokers were down together, and every leader is the preferred one.
pub fn assert_unnoticed(lab: &Lab, producer: Producer) {
    let partitions = lab.witness().partitions();
    assert!(partitions.iter().all(|it| it.is_in_sync() && it.has_preferred_leader()), "{partitions:?}");
    let produced = producer.finish();
    assert!(produced.acknowledged > 0 && (produced.failed, produced.missing) == (0, 0), "{produced:?}");
    assert_eq!(lab.downtimes().overlaps(), []);
}

/// kmend, while it runs.
pub struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
    said: String,
}

impl Running {
    pub fn start(lab: &Lab, line: &str) -> Self {
        let mut command = lab.laptop(kmend_binary());
        command
            .args(words(line))
            .args(["-i", "inventory"])
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.process_group(0).spawn().unwrap();
        Self { stderr: BufReader::new(child.stderr.take().unwrap()), child, said: String::new() }
    }

    /// Reads its progress up to a line with `text`, and returns the host that the line is about.
    pub fn until(&mut self, text: &str) -> String {
        loop {
            let mut line = String::new();
            assert!(self.stderr.read_line(&mut line).unwrap() > 0, "kmend ended before `{text}`:\n{}", self.said);
            self.said += &line;
            if line.contains(text) {
                return line.split(':').next().unwrap().to_owned();
            }
        }
    }

    /// Signals its children too, as a terminal does.
    pub fn signal(&self, name: &str) {
        Run::of(Command::new("kill").args([&format!("-{name}"), "--", &format!("-{}", self.pid())])).succeeded();
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Run {
        self.stderr.read_to_string(&mut self.said).unwrap();
        Run {
            code: self.child.wait().unwrap().code().unwrap_or(-1),
            stdout: String::new(),
            stderr: std::mem::take(&mut self.said),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

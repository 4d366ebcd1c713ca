//! What kmend keeps on a host between runs: marks, the state of restart jobs, and holds.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::node::{Node, Properties};
use super::process::ProcessId;
use super::record::records;
use super::remote::{Identity, PATIENCE, Remote};
use super::staged::Memo;
use super::view::{View, Viewed};
use crate::formats::properties;
use crate::model::{Error, Result};
use crate::ssh::{print_bytes, quote};

const VERSION: &str = "1";
const HOLDS: &str = "/var/lib/kmend/holds";
const LEDGER_PROBE: &str = "k_ledger";

/// Says that a process owes a restart. Only proof of the restart, or a rollback, removes it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    pub process: ProcessId,
    /// The commits since that process started, oldest first. A rollback undoes them.
    pub journals: Vec<String>,
    /// Written by `roll --all` ahead of its first wave.
    pub whole_roll: bool,
    /// The restart job has asked for the stop.
    pub stopped: bool,
    /// The job found no sign of a clean shutdown.
    pub unclean: bool,
    /// The command of `--exec` failed.
    pub exec_failed: bool,
    /// What a rollback waits for, as the job noted it.
    pub old_ports: String,
}

impl Mark {
    fn parse(fields: &Properties) -> Self {
        let text = |key: &str| fields.get(key).map_or("", String::as_str);
        Self {
            process: ProcessId {
                boot: text("boot").to_owned(),
                pid: text("pid").parse().unwrap_or_default(),
                started: text("started").parse().unwrap_or_default(),
            },
            journals: text("journals").split_whitespace().map(str::to_owned).collect(),
            whole_roll: text("whole_roll") == "true",
            stopped: text("stopped") == "true",
            unclean: text("unclean") == "true",
            exec_failed: text("exec_failed") == "true",
            old_ports: text("old_ports").to_owned(),
        }
    }

    /// Shell text that names the unit's mark.
    pub fn path(unit: &str) -> String {
        format!("\"$k_state\"/marks/{}", quote(unit))
    }

    pub fn write_script(&self, unit: &str) -> String {
        let ProcessId { boot, pid, started } = &self.process;
        let Self { whole_roll, stopped, unclean, exec_failed, old_ports, .. } = self;
        let text = format!(
            "version={VERSION}\nboot={boot}\npid={pid}\nstarted={started}\njournals={}\nwhole_roll={whole_roll}\n\
             stopped={stopped}\nunclean={unclean}\nexec_failed={exec_failed}\nold_ports={old_ports}\n",
            self.journals.join(" ")
        );
        store_script("marks", &Self::path(unit), &text)
    }
}

pub(super) fn store_script(folder: &str, path: &str, text: &str) -> String {
    let print = print_bytes(text.as_bytes());
    format!(
        "k_private \"$k_state\" && k_private \"$k_state/{folder}\" && {{ {print}; }} >\"$k_state/new\" \
         && sync \"$k_state/new\" && mv -f \"$k_state/new\" {path}"
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Stopping,
    /// The command of `--exec` is running.
    Executing,
    Rebooting,
    Starting,
    /// The new process listens on all its ports.
    Listening,
    Restoring,
    /// The new process failed; another, on the old files, listens.
    Restored,
    /// It did not start on the old files either.
    Failed,
    /// Only a stop was asked for.
    Stopped,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub phase: Phase,
    is_alive: bool,
    /// A rollback could not put every file back.
    pub is_partly_restored: bool,
    /// The host's clock when the job began, in seconds.
    pub since: u64,
    /// The same, when it gave up on the new process.
    pub failed_at: Option<u64>,
}

impl Job {
    fn parse(fields: &Properties, is_alive: bool) -> Self {
        let phase = match fields.get("phase").map_or("", String::as_str) {
            "executing" => Phase::Executing,
            "rebooting" => Phase::Rebooting,
            "starting" => Phase::Starting,
            "listening" => Phase::Listening,
            "restoring" => Phase::Restoring,
            "restored" => Phase::Restored,
            "failed" => Phase::Failed,
            "stopped" => Phase::Stopped,
            _ => Phase::Stopping,
        };
        let seconds = |key: &str| fields.get(key).and_then(|seconds| seconds.parse().ok());
        let is_partly_restored = fields.contains_key("unrestored");
        Self {
            phase,
            is_alive,
            is_partly_restored,
            since: seconds("since").unwrap_or(0),
            failed_at: seconds("failed_at"),
        }
    }

    pub fn is_at_work(&self) -> bool {
        self.phase == Phase::Rebooting
            || self.is_alive
                && !matches!(self.phase, Phase::Listening | Phase::Restored | Phase::Failed | Phase::Stopped)
    }
}

/// Keeps every run off a host, or off its whole cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hold {
    pub whole_cluster: bool,
    pub reason: String,
    pub by: String,
    pub until: Option<Timestamp>,
}

impl Hold {
    fn parse(fields: &Properties) -> Self {
        let text = |key: &str| fields.get(key).cloned().unwrap_or_default();
        Self {
            whole_cluster: text("scope") != "host",
            reason: text("reason"),
            by: text("by"),
            until: text("until").parse().ok().and_then(|it| Timestamp::from_second(it).ok()),
        }
    }

    fn scope(whole_cluster: bool) -> &'static str {
        if whole_cluster { "cluster" } else { "host" }
    }

    pub fn write_script(&self) -> Result<String> {
        let scope = Self::scope(self.whole_cluster);
        let until = self.until.map(|until| until.as_second().to_string()).unwrap_or_default();
        let mut text = Vec::new();
        for (key, value) in
            [("version", VERSION), ("scope", scope), ("reason", &self.reason), ("by", &self.by), ("until", &until)]
        {
            text = properties::set(&text, key, value)?;
        }
        let store = store_script("holds", &format!("{HOLDS}/{scope}"), &String::from_utf8_lossy(&text));
        // A run without sudo must see it too.
        Ok(format!("{store} && chmod 711 \"$k_state\" && chmod -R a+rX {HOLDS}"))
    }

    /// It prints `none` if there was no such hold.
    pub fn release_script(whole_cluster: bool) -> String {
        format!("if [ -e {HOLDS}/{0} ]; then rm {HOLDS}/{0}; else echo none; fi", Self::scope(whole_cluster))
    }

    pub fn describe(&self, host: &str) -> String {
        let what = if self.whole_cluster { "the cluster" } else { host };
        let until = self.until.map(|until| format!(" until {until}")).unwrap_or_default();
        format!("{what} is held by {}{until}: {}", self.by, self.reason)
    }

    pub fn refusal(&self, host: &str) -> Error {
        let release = if self.whole_cluster { "kmend release".to_owned() } else { format!("kmend release {host}") };
        Error::refused(self.describe(host)).hint(format!("when the reason is gone, run `{release}`"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Ledger {
    pub marks: BTreeMap<String, Mark>,
    pub jobs: BTreeMap<String, Job>,
    /// Those that have not expired.
    pub holds: Vec<Hold>,
}

impl Ledger {
    pub fn parse(output: &[u8], now: Timestamp) -> Result<Self> {
        let mut ledger = Self::default();
        for (kind, mut record) in records(output) {
            let unit = if kind == "hold" { String::new() } else { record.field() };
            let is_alive = kind == "job" && record.field() == "yes";
            let fields = properties::parse(record.rest())?;
            if let Some(version) = fields.get("version").filter(|version| *version != VERSION) {
                let error = Error::task(format!("a newer kmend left a {kind} of format version {version} here"));
                return Err(error.hint("upgrade kmend"));
            }
            match kind.as_str() {
                "mark" => drop(ledger.marks.insert(unit, Mark::parse(&fields))),
                "job" => drop(ledger.jobs.insert(unit, Job::parse(&fields, is_alive))),
                _ => ledger.holds.push(Hold::parse(&fields)),
            }
        }
        ledger.holds.retain(|hold| hold.until.is_none_or(|until| until > now));
        Ok(ledger)
    }

    /// The mark against the process that runs now.
    pub fn open_mark(&self, node: &Node) -> Option<&Mark> {
        self.marks.get(&node.unit).filter(|mark| node.process.as_ref().is_some_and(|now| now.id == mark.process))
    }

    /// The mark of a restart that kmend began and nobody proved.
    pub fn unfinished(&self, node: &Node) -> Option<&Mark> {
        let job_is_at_work = self.jobs.get(&node.unit).is_some_and(Job::is_at_work);
        self.marks.get(&node.unit).filter(|mark| job_is_at_work || mark.stopped && self.open_mark(node).is_none())
    }

    /// The mark to write for a node, carrying on from the one that it has. A node that someone else stopped has none.
    pub fn next_mark(&self, node: &Node) -> Option<Mark> {
        let Some(process) = node.process.as_ref().map(|it| it.id.clone()) else {
            return self.unfinished(node).cloned();
        };
        Some(self.open_mark(node).cloned().unwrap_or(Mark { process, ..Mark::default() }))
    }
}

impl Remote {
    /// The ledger as it is this moment.
    pub async fn ledger(&self, who: &Identity) -> Result<Ledger> {
        let output = self.run_one(who, LEDGER_PROBE.to_owned(), PATIENCE).await?;
        Ledger::parse(&output.stdout, Timestamp::now()).map_err(|error| error.on(self.name()))
    }
}

impl View<'_> {
    pub fn ledger(&mut self) -> Viewed<Ledger> {
        let mut ledger = Ledger::parse(&self.probe(LEDGER_PROBE)?.stdout, Timestamp::now())?;
        ledger.marks.retain(|unit, _| !matches!(self.memo(Memo::Settled, unit), Ok(Some(_))));
        Ok(ledger)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::record::SEPARATOR;

    fn ledger(records: &[&str]) -> Result<Ledger> {
        let output: String = records.iter().map(|record| format!("{}{record}", *SEPARATOR)).collect();
        Ledger::parse(output.as_bytes(), "2030-01-01T00:00:00Z".parse().unwrap())
    }

    #[test]
    fn version_1_marks_and_holds_open_whole() {
        let ledger = ledger(&[
            "mark\0kafka.service\0version=1\nboot=b\npid=7\nstarted=9\njournals=x y\nwhole_roll=false\nstopped=true\n",
            "hold\0version=1\nscope=host\nreason=disk swap\nby=ops@laptop\nuntil=\n",
            "hold\0version=1\nscope=cluster\nreason=over\nby=ops@laptop\nuntil=1800000000\n",
        ])
        .unwrap();
        let process = ProcessId { boot: "b".into(), pid: 7, started: 9 };
        let journals = vec!["x".into(), "y".into()];
        assert_eq!(ledger.marks["kafka.service"], Mark { process, journals, stopped: true, ..Mark::default() });
        let holds: Vec<_> = ledger.holds.iter().map(|hold| hold.describe("b1")).collect();
        assert_eq!(holds, ["b1 is held by ops@laptop: disk swap"]);
    }

    #[test]
    fn a_later_format_is_refused_rather_than_misread() {
        assert!(ledger(&["mark\0kafka.service\0version=2\n"]).unwrap_err().cause.contains("newer kmend"));
    }
}

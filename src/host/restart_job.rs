//! The restart as a job on the host, which outlives the laptop's connection.

use std::time::Duration;

use super::ledger::Mark;
use super::listeners::listeners;
use super::node::{Node, Properties};
use super::scripts::PRELUDE;
use super::view::{View, Viewed};
use crate::formats::unit::parse_timespan;
use crate::ssh::{print_bytes, quote};

const JOB: &str = include_str!("restart_job.sh");
/// Kafka may wait 300 s for the controller's leave, and flushes its logs after that. systemd's default is 90 s.
const STOP_TIMEOUT: Duration = Duration::from_secs(900);

/// What to do on the host while the broker is down.
#[derive(Clone, Debug, Default)]
pub struct Maintenance {
    pub command: Option<String>,
    pub reboot: bool,
}

#[derive(Clone, Debug)]
pub struct RestartJob {
    node: Node,
    mark: Mark,
    /// What it will start with; `node` still describes the process that it replaces.
    next: Properties,
    dependants: Vec<String>,
    raises_stop_timeout: bool,
}

impl View<'_> {
    pub fn restart_job(&mut self, node: &Node) -> Viewed<RestartJob> {
        let (files, status, ledger) = (self.unit_files(&node.unit), self.unit_status(&node.unit), self.ledger());
        let (next, files, status, ledger) = (self.config_of(node)?, files?, status?, ledger?);
        let timeouts = files.service.iter().filter(|(key, _)| key == "TimeoutStopSec" || key == "TimeoutSec");
        let timeout = timeouts.filter_map(|(_, line)| parse_timespan(&line.value)).next_back();
        Ok(RestartJob {
            mark: ledger.unfinished(node).cloned().or(ledger.next_mark(node)).unwrap_or_default(),
            next,
            dependants: status.dependants().map(str::to_owned).collect(),
            raises_stop_timeout: timeout.is_none_or(|timeout| timeout < STOP_TIMEOUT),
            node: node.clone(),
        })
    }
}

impl RestartJob {
    pub fn can_roll_back(&self) -> bool {
        !self.mark.journals.is_empty()
    }

    /// Shell text that starts a job to stop the node if it runs, and start it.
    pub fn restart(&self, maintenance: &Maintenance) -> String {
        format!("{} && {}", self.mark.write_script(&self.node.unit), self.launch("restart", maintenance))
    }

    /// Shell text that starts a job to put the old files back and start the node on them.
    pub fn roll_back(&self) -> String {
        format!(
            "systemctl stop 'kmend-restart-{}-*' && {}",
            self.node.id,
            self.launch("roll_back", &Maintenance::default())
        )
    }

    /// Shell text that starts a job to stop the node. If a start is to follow, a mark says so to any later run.
    pub fn stop(&self, start_follows: bool) -> String {
        let unit = &self.node.unit;
        let mark = if start_follows { self.mark.write_script(unit) } else { format!("rm -f {}", Mark::path(unit)) };
        format!("{mark} && {}", self.launch("stop", &Maintenance::default()))
    }

    /// Whether systemd stops `unit` along with this one.
    pub fn takes_down(&self, unit: &str) -> bool {
        self.dependants.iter().any(|dependant| dependant == unit)
    }

    fn launch(&self, kind: &str, maintenance: &Maintenance) -> String {
        let Self { node, mark, .. } = self;
        let process = node.process.as_ref().map(|process| process.id.clone()).unwrap_or_default();
        let when = |set: bool, value: String| if set { value } else { String::new() };
        let settings = [
            ("unit", node.unit.clone()),
            ("pid", process.pid.to_string()),
            ("started", process.started.to_string()),
            ("ports", hex_ports(&self.next)),
            ("journals", mark.journals.iter().rev().map(|journal| format!("{journal} ")).collect()),
            ("dependants", self.dependants.join(" ")),
            ("stop_timeout", when(self.raises_stop_timeout, STOP_TIMEOUT.as_secs().to_string())),
            ("exec", maintenance.command.clone().unwrap_or_default()),
            ("reboot", when(maintenance.reboot, "yes".into())),
            ("kind", kind.to_owned()),
        ];
        let settings: String = settings.iter().map(|(name, value)| format!("job_{name}={}\n", quote(value))).collect();
        let folders = if node.is_broker() { node.log_dirs(&node.properties) } else { Vec::new() };
        let folders: String = folders.iter().map(|folder| format!(" {}", quote(folder))).collect();
        let script = print_bytes(format!("{PRELUDE}\n{settings}set --{folders}\n{JOB}").as_bytes());
        let name = format!("kmend-restart-{}-{:08x}", node.id, rand::random::<u32>());
        let state = format!("\"$k_run\"/{}.job", quote(&node.unit));
        // A rollback keeps the time at which the restart began, so that its log can still be found.
        let (redirect, first) =
            if kind == "roll_back" { (">>", "phase=restoring") } else { (">", "since=$(date +%s)") };
        format!(
            "( trap '' HUP PIPE; {{ {script}; }} >\"$k_run/{name}.sh\" && printf \"job=$$\\n{first}\\n\" {redirect}{state} \
             && systemd-run -q --unit={name} /bin/sh \"$k_run/{name}.sh\" || {{ rm -f {state}; false; }} )"
        )
    }
}

/// As `/proc/net/tcp` spells them.
fn hex_ports(properties: &Properties) -> String {
    listeners(properties).iter().filter(|it| it.port != 0).map(|it| format!("{:04X} ", it.port)).collect()
}

//! Drift as text: each distinct difference once with its hosts, and why it is left.

use std::fmt::Write;

use console::style;
use indexmap::IndexMap;

use super::plan::{FEW, is_context};
use super::{Report, plain};
use crate::model::{Difference, Drift, DriftKind, Error, HostState, Result, count};

impl Report {
    pub fn drift(self, drift: &Drift) -> Result<()> {
        self.result(drift, &problems(drift), || text(drift))
    }
}

/// The errors, and the guards' objections as errors.
pub(super) fn problems(drift: &Drift) -> Vec<Error> {
    drift.errors.iter().cloned().chain(drift.guards.iter().cloned().map(Error::from)).collect()
}

fn text(drift: &Drift) -> String {
    let mut out = String::new();
    section(&mut out, "Corrected", &drift.corrected);
    section(&mut out, "Drift", &drift.drift);
    let mut hosts_of: IndexMap<&str, Vec<&str>> = IndexMap::new();
    drift.not_checked.iter().for_each(|it| hosts_of.entry(&it.what).or_default().push(&it.host));
    if !hosts_of.is_empty() {
        let _ = writeln!(out, "{}", style("Not checked").bold());
        for (what, hosts) in hosts_of {
            let is_all = hosts.len() == drift.hosts.len() && hosts.len() >= FEW;
            let hosts = if is_all { "all hosts".into() } else { hosts.join(", ") };
            let _ = writeln!(out, "  {}  {}", plain(what), style(plain(&hosts)).cyan());
        }
        out.push('\n');
    }
    format!("{out}{}\n", style(totals(drift)).bold())
}

pub(super) fn heading(difference: &Difference) -> String {
    let target = &difference.target;
    match difference.kind {
        DriftKind::Kernel => format!("kernel {target}"),
        DriftKind::DynamicConfig => format!("dynamic config: {target}"),
        DriftKind::Restart => format!("restart pending: {target}"),
        DriftKind::Leaders => format!("leaders of {target}"),
        _ => target.clone(),
    }
}

/// What a reader must know beyond the difference itself.
pub(super) fn remarks(difference: &Difference) -> Vec<String> {
    let fight =
        format!("something keeps reverting it: kmend has corrected it {} times before", difference.times_corrected);
    let left = difference.left.iter().map(|left| format!("left: {}", left.message));
    difference.keeps_coming_back().then_some(fight).into_iter().chain(left).collect()
}

fn section(out: &mut String, title: &str, differences: &[Difference]) {
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for it in differences {
        let changed: Vec<&str> = it.detail.lines().filter(|line| !is_context(line)).collect();
        let is_armed = it.kind == DriftKind::Restart && it.left.is_some();
        groups.entry((heading(it), changed, is_armed, remarks(it))).or_default().extend(it.host.as_deref());
    }
    if groups.is_empty() {
        return;
    }
    let _ = writeln!(out, "{}", style(title).bold());
    for ((heading, lines, is_armed, mut remarks), hosts) in groups {
        let heading = format!("~ {}  {}", plain(&heading), style(plain(&hosts.join(", "))).cyan());
        let _ = writeln!(out, "{}", heading.trim_end());
        for line in lines {
            let _ = writeln!(out, "    {}", plain(line));
        }
        remarks
            .extend(is_armed.then(|| "until then, any other restart or a crash brings this in, unproved".to_owned()));
        for remark in remarks {
            let _ = writeln!(out, "    {}", style(format!("! {}", plain(&remark))).yellow());
        }
    }
    out.push('\n');
}

pub(super) fn totals(drift: &Drift) -> String {
    let [clean, drifted, unreachable, failed] =
        [HostState::Clean, HostState::Drifted, HostState::Unreachable, HostState::Failed]
            .map(|state| drift.hosts_that_are(state));
    let mut parts = vec![match (drift.drift.is_empty(), drifted) {
        _ if clean + drifted == 0 => "No host was checked".to_owned(),
        (true, _) => format!("No drift on {}", count(clean, "host")),
        (false, 0) => "Drift in the cluster's settings".to_owned(),
        (false, _) => format!("Drift on {drifted} of {}", count(drift.hosts.len(), "host")),
    }];
    let others = [
        (drift.corrected.len(), "difference", "corrected"),
        (drift.restarted.len(), "node", "restarted"),
        (unreachable, "host", "unreachable"),
        (failed, "host", "not checked"),
    ];
    let others = others.into_iter().filter(|(number, ..)| *number > 0);
    parts.extend(others.map(|(number, noun, what)| format!("{} {what}", count(number, noun))));
    parts.join("; ") + "."
}

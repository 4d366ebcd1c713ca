//! What the built-in roles would change, as their own preview tells it.

use super::case::CLUSTER;
use super::finding::{Finding, Rule, Severity};
use crate::model::{Change, ChangeKind, Plan};

const UNTUNED: Rule = Rule {
    id: "host-untuned",
    severity: Severity::Warning,
    title: "The built-in roles would change something",
    reason: "Limits, kernel values, JVM flags or properties are not those of the profile and your variables, \
             now or after the next reboot.",
};
const RESTART_PENDING: Rule = Rule {
    id: "host-restart-pending",
    severity: Severity::Warning,
    title: "A restart is pending",
    reason: "The process runs with other settings than its files give, so its next start, planned or not, changes it.",
};
pub const RULES: &[&Rule] = &[&UNTUNED, &RESTART_PENDING];

pub fn check(plan: &Plan, found: &mut Vec<Finding>) {
    let untuned = |subject: &str, change| {
        UNTUNED.found(subject, summary(change), "`kmend plan` shows the diffs, and `kmend apply` makes them.")
    };
    for host in &plan.hosts {
        // A new folder and a reload of systemd only follow from a file.
        let has_files = host.changes.iter().any(|change| change.kind == ChangeKind::File);
        let changes = host
            .changes
            .iter()
            .filter(|change| !(has_files && matches!(change.kind, ChangeKind::Unit | ChangeKind::Directory)));
        found.extend(changes.map(|change| untuned(&host.name, change)));
        if host.changes.is_empty() {
            let reasons = host.restart.iter().chain(&host.restart_pending);
            found.extend(reasons.map(|why| RESTART_PENDING.found(&host.name, why, "`kmend roll` makes it safely.")));
        }
    }
    found.extend(plan.cluster.iter().map(|change| untuned(CLUSTER, change)));
}

/// The target, and the lines that it would gain.
fn summary(change: &Change) -> String {
    let side = |sign| {
        let lines = change.diff.lines().filter_map(|line| line.strip_prefix(sign)).map(str::trim);
        lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '['])).collect::<Vec<_>>().join("; ")
    };
    match (side('-'), side('+')) {
        (old, new) if old.is_empty() && new.is_empty() => {
            format!("{}: {}", change.target, change.diff.lines().next().unwrap_or_default())
        }
        (old, new) if old.is_empty() => format!("{} lacks {new}", change.target),
        (old, new) if new.is_empty() => format!("{} should not have {old}", change.target),
        (old, new) if change.kind == ChangeKind::Kernel => format!("the kernel has {old}, and should have {new}"),
        (old, new) => format!("{} has {old}, and should have {new}", change.target),
    }
}

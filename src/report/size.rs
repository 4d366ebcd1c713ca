//! The arithmetic of `kmend size`, its answer, and each real cluster against it.

use console::style;

use super::{Report, plain};
use crate::audit::size::units::show_bytes;
use crate::audit::size::{Answer, Comparison, Sizing, Step};
use crate::model::{Result, count, some_of};

impl Report {
    pub fn size(self, answer: &Answer) -> Result<()> {
        self.result(answer, &answer.errors, || {
            let clusters: String = answer.clusters.iter().map(comparison).collect();
            format!("{}\n{}\n{clusters}", steps(&answer.sizing.steps), style(conclusion(&answer.sizing)).bold())
        })
    }
}

fn steps(steps: &[Step]) -> String {
    let width = steps.iter().map(|step| step.arithmetic.len()).max().unwrap_or(0);
    let groups = steps.chunk_by(|a, b| a.about == b.about);
    let lines = groups.flat_map(|group| group.iter().enumerate()).map(|(index, step)| {
        format!("{:9}{:width$} = {}\n", if index == 0 { step.about } else { "" }, step.arithmetic, step.result)
    });
    lines.collect()
}

fn conclusion(sizing: &Sizing) -> String {
    let (disk, brokers) = (show_bytes(sizing.disk_bytes as f64), count(sizing.brokers, "broker"));
    let lacking = match (sizing.brokers_for_disk, sizing.brokers_for_network) {
        (Some(_), Some(_)) => return format!("Needs {disk} of disk and {brokers}."),
        (None, Some(_)) => "--disk",
        (Some(_), None) => "--link",
        (None, None) => "--disk or --link",
    };
    format!("Needs {disk} of disk and {brokers}; {lacking} may call for more brokers.")
}

fn comparison(cluster: &Comparison) -> String {
    let title = plain(&format!("Cluster {} ({})", cluster.id, some_of(&cluster.hosts)));
    let gap = if cluster.steps.is_empty() { "" } else { "\n" };
    let checks = cluster.checks.iter().map(|check| {
        let verdict = match check.enough {
            Some(true) => style("enough ").green(),
            Some(false) => style("short  ").red(),
            None => style("unknown").yellow(),
        };
        format!("{:9}{verdict}  {}\n", check.about, plain(&check.text))
    });
    format!("\n{}\n{}{gap}{}", style(title).bold(), steps(&cluster.steps), checks.collect::<String>())
}

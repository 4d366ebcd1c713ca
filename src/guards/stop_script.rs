//! Kafka's own stop script looks through `ps`: it misses a long command line, and signals every Kafka that it finds.

use crate::host::{Node, UnitFiles, View, Viewed};
use crate::model::{Guard, Trip};

/// From Kafka 3.7 on, these narrow its search.
const FILTERS: [&str; 2] = ["--node-id", "--process-role"];

pub(super) fn check(view: &mut View, node: &Node, unit: &UnitFiles) -> Viewed<()> {
    let Some(stop) = unit.values("ExecStop").into_iter().find(|line| line.value.contains("kafka-server-stop")) else {
        return Ok(());
    };
    let is_narrowed = FILTERS.iter().any(|filter| stop.value.contains(filter));
    let others = view.processes()?.into_iter().find(|process| process.unit.as_ref() != Some(&node.unit));
    let script = format!("{}: ExecStop= runs kafka-server-stop", stop.at);
    let advice = "without that line systemd signals this unit's process alone";
    match others.filter(|_| !is_narrowed) {
        Some(other) => {
            let other = other.unit.unwrap_or(format!("the Kafka with PID {}", other.id.pid));
            view.trip(Trip::new(Guard::Stop, format!("{script}, which would also stop {other}; {advice}")));
        }
        None => view
            .note(format!("{script}, which can miss the broker or hit another, so kmend waits on the PID; {advice}")),
    }
    Ok(())
}

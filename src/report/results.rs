//! The status table, and the last line of an apply.

use console::{Style, style};

use super::table::table;
use super::{plain, screen_width};
use crate::model::{Applied, Status, count};

pub fn summary(applied: &Applied) -> String {
    let parts = [
        (applied.topics, "topic", "changed"),
        (applied.changed.len(), "host", "changed"),
        (applied.restarted.len(), "node", "restarted"),
        (applied.dynamic_configs, "dynamic config", "set"),
        (applied.leaders_moved, "leader", "moved"),
    ];
    let parts = parts.into_iter().filter(|(number, ..)| *number > 0);
    let parts: Vec<String> = parts.map(|(number, noun, verb)| format!("{} {verb}", count(number, noun))).collect();
    let what = if parts.is_empty() { "nothing changed".to_owned() } else { parts.join(", ") };
    match applied.errors.is_empty() {
        true => format!("{}\n", style(format!("Done: {what}.")).green().bold()),
        false => format!("{}\n", style(format!("Stopped, with {what}.")).red().bold()),
    }
}

pub fn status_table(status: &Status) -> String {
    const TITLES: [&str; 9] = ["CLUSTER", "HOST", "ID", "ROLE", "RACK", "VERSION", "HEALTH", "LEADERS", "RESTART"];
    let has_several = status.nodes.iter().any(|node| node.cluster != status.nodes[0].cluster);
    let first = usize::from(!has_several);
    let rows = status.nodes.iter().map(|node| {
        let or_dash = |value: &Option<String>| value.clone().unwrap_or("-".to_owned());
        let pending =
            (!node.restart_pending.is_empty()).then(|| format!("pending: {}", node.restart_pending.join("; ")));
        let cells = [
            node.cluster.clone(),
            node.host.clone(),
            node.id.to_string(),
            format!("{}{}", node.role, if node.active_controller { " (active)" } else { "" }),
            or_dash(&node.rack),
            or_dash(&node.kafka_version),
            node.health.clone(),
            format!("{} of {}", node.leaders, node.preferred_leaders),
            or_dash(&pending),
        ];
        (cells[first..].to_vec(), if node.health == "ok" { Style::new() } else { Style::new().red() })
    });
    let mut out =
        if status.nodes.is_empty() { String::new() } else { table(&TITLES[first..], rows.collect(), screen_width()) };
    if !status.hosts_without_kafka.is_empty() {
        out += &format!("No Kafka on {}.\n", plain(&status.hosts_without_kafka.join(", ")));
    }
    out.extend(status.holds.iter().map(|hold| format!("{}\n", style(format!("Hold: {}", plain(hold))).yellow())));
    out
}

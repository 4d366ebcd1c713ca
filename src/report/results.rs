//! The status table, and the last line of an apply.

use console::style;

use super::plain;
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

/// One line for each row, with the cells of a column beneath each other.
pub(super) fn columns(rows: &[Vec<String>]) -> Vec<String> {
    let width =
        |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| console::measure_text_width(it)).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| console::pad_str(cell, width + 2, console::Alignment::Left, None));
        cells.collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

pub fn status_table(status: &Status) -> String {
    let has_several = status.nodes.iter().any(|node| node.cluster != status.nodes[0].cluster);
    let mut rows =
        vec![["CLUSTER", "HOST", "ID", "ROLE", "RACK", "VERSION", "HEALTH", "LEADERS", "RESTART"].map(str::to_owned)];
    rows.extend(status.nodes.iter().map(|node| {
        let or_dash = |value: &Option<String>| value.clone().unwrap_or("-".to_owned());
        [
            node.cluster.clone(),
            node.host.clone(),
            node.id.to_string(),
            format!("{}{}", node.role, if node.active_controller { " (active)" } else { "" }),
            or_dash(&node.rack),
            or_dash(&node.kafka_version),
            node.health.clone(),
            format!("{} of {}", node.leaders, node.preferred_leaders),
            if node.restart_pending.is_empty() {
                "-".to_owned()
            } else {
                format!("pending: {}", node.restart_pending.join("; "))
            },
        ]
        .map(|cell| plain(&cell))
    }));
    let rows: Vec<Vec<String>> = rows.iter().map(|row| row[usize::from(!has_several)..].to_vec()).collect();
    let mut out = String::new();
    for (index, line) in columns(&rows).iter().enumerate().filter(|_| !status.nodes.is_empty()) {
        let line = style(line);
        let is_unwell = index > 0 && status.nodes[index - 1].health != "ok";
        out += &format!(
            "{}\n",
            if index == 0 {
                line.bold()
            } else if is_unwell {
                line.red()
            } else {
                line
            }
        );
    }
    if !status.hosts_without_kafka.is_empty() {
        out += &format!("No Kafka on {}.\n", plain(&status.hosts_without_kafka.join(", ")));
    }
    out.extend(status.holds.iter().map(|hold| format!("{}\n", style(format!("Hold: {}", plain(hold))).yellow())));
    out
}

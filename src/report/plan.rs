//! A plan as text: each distinct change once with its hosts, then the restarts, their order, and the guards.

use std::fmt::Write;

use console::style;
use indexmap::IndexMap;

use super::plain;
use crate::model::{Change, ChangeKind, HostPlan, Plan, count};

pub fn text(plan: &Plan) -> String {
    let mut out = String::new();
    let (topics, dynamic): (Vec<&Change>, Vec<&Change>) = plan.cluster.iter().partition(|it| it.is_about_topics());
    if !topics.is_empty() {
        let _ = writeln!(out, "{}", style("Topics").bold());
        topics.iter().for_each(|change| show(&mut out, change, &change.diff, ""));
    }
    changes(&mut out, plan);
    section(&mut out, "Steps that change nothing", plan, |host| &host.steps);
    section(&mut out, "Restarts", plan, |host| &host.restart);
    if !plan.waves.is_empty() {
        let waves: Vec<String> = plan.waves.iter().map(|wave| plain(&wave.join(" + "))).collect();
        let _ = writeln!(out, "  Order: {}, then a preferred leader election\n", waves.join(", "));
    }
    if !dynamic.is_empty() {
        let _ = writeln!(out, "{}", style("Dynamic configs, which apply at once, after the last restart").bold());
        dynamic.iter().for_each(|change| show(&mut out, change, &change.diff, ""));
    }
    section(&mut out, "Restart pending; `kmend roll` makes it", plan, |host| &host.restart_pending);
    section(&mut out, "Notes", plan, |host| &host.notes);
    guards(&mut out, plan);
    out + &totals(plan)
}

fn host_list(hosts: &[&str], plan: &Plan) -> String {
    if hosts.len() > 3 && hosts.len() == plan.hosts.len() {
        format!("all {} hosts", hosts.len())
    } else {
        plain(&hosts.join(", "))
    }
}

fn is_context(line: &str) -> bool {
    line.starts_with([' ', '@'])
}

/// Hosts share a diff if its changed lines are the same. Context that differs, such as `node.id`, is left out.
fn changes(out: &mut String, plan: &Plan) {
    let mut groups: IndexMap<_, Vec<(&str, &Change)>> = IndexMap::new();
    for host in &plan.hosts {
        let mut repeats = std::collections::HashMap::new();
        for change in &host.changes {
            let changed: Vec<&str> = change.diff.lines().filter(|line| !is_context(line)).collect();
            let repeat = repeats.entry((&change.target, &change.diff)).and_modify(|it| *it += 1).or_insert(0);
            groups
                .entry((change.kind, &change.target, changed, &change.clients_notice, *repeat))
                .or_default()
                .push((&host.name, change));
        }
    }
    for members in groups.values() {
        let (hosts, changes): (Vec<&str>, Vec<&Change>) = members.iter().copied().unzip();
        let others = changes.iter().filter(|other| other.diff != changes[0].diff);
        let others: Vec<std::collections::HashSet<&str>> = others.map(|other| other.diff.lines().collect()).collect();
        let is_shared = |line: &str| others.iter().all(|other| other.contains(line.trim_end_matches('\r')));
        let shown = |line| match !is_context(line) || is_shared(line) {
            true => line,
            false if str::starts_with(line, '@') => "@@",
            false => " ...",
        };
        let diff: Vec<&str> = changes[0].diff.split_terminator('\n').map(shown).collect();
        show(out, changes[0], &diff.join("\n"), &host_list(&hosts, plan));
    }
}

fn show(out: &mut String, change: &Change, diff: &str, hosts: &str) {
    let kind = match change.kind {
        ChangeKind::Kernel => "kernel ",
        ChangeKind::Command => "command: ",
        _ => "",
    };
    let slash = if change.kind == ChangeKind::Directory { "/" } else { "" };
    let target = plain(change.target.trim_end()).replace('\n', "\n    ");
    let heading = format!("{}  {}", style(format!("~ {kind}{target}{slash}")).bold(), style(hosts).cyan());
    let _ = writeln!(out, "{}", heading.trim_end());
    for line in diff.split_terminator('\n') {
        let shown = style(plain(line));
        let _ = writeln!(
            out,
            "    {}",
            match line.as_bytes().first() {
                Some(b'+') => shown.green(),
                Some(b'-') => shown.red(),
                Some(b'@' | b' ' | b'\\') => shown.dim(),
                _ => shown,
            }
        );
    }
    for notice in &change.clients_notice {
        let _ = writeln!(out, "    {}", style(format!("! clients will notice: {}", plain(notice))).yellow());
    }
    out.push('\n');
}

/// Lines that the same hosts have stand together, under those hosts.
fn section(out: &mut String, title: &str, plan: &Plan, lines: fn(&HostPlan) -> &Vec<String>) {
    let mut hosts_of: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for host in &plan.hosts {
        for line in lines(host) {
            let hosts = hosts_of.entry(line).or_default();
            hosts.extend((hosts.last() != Some(&&*host.name)).then_some(&*host.name));
        }
    }
    let mut lines_of: IndexMap<Vec<&str>, Vec<&str>> = IndexMap::new();
    hosts_of.into_iter().for_each(|(line, hosts)| lines_of.entry(hosts).or_default().push(line));
    if lines_of.is_empty() {
        return;
    }
    let _ = writeln!(out, "{}", style(title).bold());
    for (hosts, lines) in lines_of {
        let _ = writeln!(out, "  {}", style(host_list(&hosts, plan)).cyan());
        out.extend(lines.into_iter().map(|line| format!("    {}\n", plain(line).replace('\n', "\n      "))));
    }
    out.push('\n');
}

fn guards(out: &mut String, plan: &Plan) {
    let mut hosts_of: IndexMap<(&str, String), Vec<&str>> = IndexMap::new();
    for trip in &plan.guards {
        hosts_of.entry((&trip.message, trip.waiver())).or_default().extend(trip.host.as_deref());
    }
    if hosts_of.is_empty() {
        return;
    }
    let _ = writeln!(out, "{}", style("Guards that refuse this plan").red().bold());
    for ((message, waiver), hosts) in hosts_of {
        let hosts =
            if hosts.is_empty() { String::new() } else { format!("{}: ", style(host_list(&hosts, plan)).cyan()) };
        let _ = writeln!(out, "  {hosts}{}\n    to waive: --allow {}", plain(message), plain(&waiver));
    }
    out.push('\n');
}

fn totals(plan: &Plan) -> String {
    let those = |test: fn(&HostPlan) -> bool| plan.hosts.iter().filter(|host| test(host)).count();
    let (changed, restarted) = (those(|host| !host.changes.is_empty()), those(|host| !host.restart.is_empty()));
    let mut text = match plan.has_work() {
        false if plan.hosts.is_empty() => "No plan".to_owned(),
        false => format!("No changes on {}", count(plan.hosts.len(), "host")),
        true => format!("Plan: {changed} of {} to change, {restarted} to restart", count(plan.hosts.len(), "host")),
    };
    let topics = plan.cluster.iter().filter(|change| change.is_about_topics()).count();
    for (number, noun) in [(topics, "topic change"), (plan.cluster.len() - topics, "dynamic config")] {
        text.extend((number > 0).then(|| format!(", {}", count(number, noun))));
    }
    if !plan.errors.is_empty() {
        text += &format!("; {}", count(plan.errors.len(), "error"));
    }
    format!("{}\n", style(text + ".").bold())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_share_a_diff_only_if_its_changed_lines_are_the_same() {
        let host = |name: &str, value: u8| HostPlan {
            name: name.into(),
            changes: vec![Change::new(
                ChangeKind::File,
                "/f",
                format!("@@ -1,3 +1,3 @@\n x=1\n id={name}\n-a=1\n+a={value}\n"),
            )],
            ..HostPlan::default()
        };
        let plan = Plan { hosts: vec![host("b1", 2), host("b2", 3), host("b3", 2)], ..Plan::default() };
        assert_eq!(
            console::strip_ansi_codes(&text(&plan)),
            "~ /f  b1, b3\n    @@ -1,3 +1,3 @@\n     x=1\n     ...\n    -a=1\n    +a=2\n\n\
             ~ /f  b2\n    @@ -1,3 +1,3 @@\n     x=1\n     id=b2\n    -a=1\n    +a=3\n\n\
             Plan: 3 of 3 hosts to change, 0 to restart.\n"
        );
    }
}

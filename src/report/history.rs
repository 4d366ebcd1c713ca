//! Past runs as a table, and one run in full.

use console::{Style, style};
use indexmap::{IndexMap, IndexSet};

use super::table::table;
use super::{Report, plain, screen_width};
use crate::model::{ChangeKind, History, HostSummary, Result, RunSummary, count, some_of};

const SHORT_COMMIT: usize = 10;

impl Report {
    pub fn history(self, history: &History, in_full: bool) -> Result<()> {
        let text = || if in_full { history.runs.iter().map(details).collect() } else { list(history) };
        self.result(history, &history.errors, text)
    }
}

fn list(history: &History) -> String {
    if history.runs.is_empty() {
        return if history.errors.is_empty() { "No run has changed these hosts.\n" } else { "" }.to_owned();
    }
    let rows = history.runs.iter().map(|run| {
        let commit = run.commit.as_deref().map_or("-".to_owned(), |commit| {
            let dirty = if commit.ends_with("-dirty") { "-dirty" } else { "" };
            commit.chars().take(SHORT_COMMIT).chain(dirty.chars()).collect()
        });
        (vec![run.id.clone(), run.by.clone(), command(run), commit, outline(run)], Style::new())
    });
    let mut out = table(&["RUN", "BY", "COMMAND", "COMMIT", "WHAT"], rows.collect(), screen_width());
    if history.older > 0 {
        out += &format!("{}; -n shows more.\n", count(history.older, "older run"));
    }
    out
}

fn command(run: &RunSummary) -> String {
    let words = [run.command.as_deref().or(Some("-")), run.playbook.as_deref(), run.undoes.as_deref()];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn outline(run: &RunSummary) -> String {
    let hosts = || run.hosts.iter();
    let numbers = [
        (hosts().flat_map(|host| &host.changes).collect::<IndexSet<_>>().len(), "change"),
        (hosts().flat_map(|host| &host.steps).collect::<IndexSet<_>>().len(), "other step"),
        (hosts().map(|host| host.restarted.len()).sum(), "restart"),
    ];
    let numbers: Vec<String> = numbers.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect();
    let what = if numbers.is_empty() { "no change".to_owned() } else { numbers.join(", ") };
    let mut text = format!("{what} on {}", count(run.hosts.len(), "host"));
    let those = |test: fn(&HostSummary) -> bool| hosts().filter(|it| test(it)).map(|it| &it.name).collect::<Vec<_>>();
    let is_in_force = |host: &HostSummary| !host.changes.is_empty() && !host.rolled_back && host.undone_by.is_none();
    for (word, hosts) in [("rolled back", those(|it| it.rolled_back)), ("undone", those(|it| it.undone_by.is_some()))] {
        match hosts.len() {
            0 => {}
            _ if word == "undone" && those(is_in_force).is_empty() => text += "; undone",
            _ => text += &format!("; {word} on {}", some_of(hosts)),
        }
    }
    text
}

fn details(run: &RunSummary) -> String {
    let mut out = format!("{}\n", style(format!("Run {}", plain(&run.id))).bold());
    let facts = [
        ("When", Some(&run.at)),
        ("By", Some(&run.by)),
        ("Command", Some(&command(run))),
        ("Commit", run.commit.as_ref()),
    ];
    out.extend(facts.into_iter().filter_map(|(name, fact)| Some(format!("  {name:<9}{}\n", plain(fact?)))));
    let mut hosts_of: IndexMap<Vec<String>, Vec<&str>> = IndexMap::new();
    for host in &run.hosts {
        let changes = host.changes.iter().map(|change| match change.kind {
            ChangeKind::Kernel => format!("~ kernel {}", change.target),
            ChangeKind::Directory => format!("~ {}/", change.target),
            ChangeKind::Unit => format!("~ whether {} starts at boot", change.target),
            _ => format!("~ {}", change.target),
        });
        let lines = changes
            .chain(host.steps.iter().map(|step| format!("cannot be undone: {step}")))
            .chain(host.restarted.iter().map(|unit| format!("restart of {unit}")))
            .chain(host.rolled_back.then(|| "rolled back".to_owned()))
            .chain(host.undone_by.iter().map(|undo| format!("undone by {undo}")));
        hosts_of.entry(lines.collect()).or_default().push(&host.name);
    }
    for (lines, hosts) in hosts_of {
        out += &format!("\n{}\n", style(plain(&hosts.join(", "))).cyan());
        out.extend(lines.iter().map(|line| format!("  {}\n", plain(line))));
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ChangeSummary;

    #[test]
    fn a_run_counts_as_undone_only_where_it_is() {
        let host = |name: &str, rolled_back, undone_by: Option<&str>| HostSummary {
            name: name.into(),
            changes: vec![ChangeSummary { kind: ChangeKind::File, target: "/f".into() }],
            rolled_back,
            undone_by: undone_by.map(Into::into),
            ..HostSummary::default()
        };
        let outlined = |hosts| outline(&RunSummary { hosts, ..RunSummary::default() });
        assert_eq!(
            outlined(vec![host("a", false, Some("u")), host("b", false, None)]),
            "1 change on 2 hosts; undone on a"
        );
        assert_eq!(
            outlined(vec![host("a", false, Some("u")), host("b", true, None)]),
            "1 change on 2 hosts; rolled back on b; undone"
        );
    }
}

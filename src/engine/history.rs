//! Past runs, put together from the hosts' journals, and the choice of one to undo.

use std::collections::BTreeMap;

use indexmap::{IndexMap, IndexSet};

use super::driver::Engine;
use super::site::Site;
use crate::formats::secrets;
use crate::host::{Edited, HALTED, Journal, Kind, PastChange, PastRun};
use crate::model::{
    ChangeKind, ChangeSummary, Error, HISTORY_VERSION, History, HostSummary, Result, RunSummary, count, some_of,
};
use crate::playbook::Var;

/// By host.
type Journals = IndexMap<String, Journal>;

impl Site {
    /// The newest `most` runs, or the one that `wanted` names.
    pub async fn history(&mut self, wanted: Option<&str>, most: usize) -> Result<History> {
        let (journals, mut errors) = self.journals(self.chosen_hosts()?).await;
        let mut runs = summaries(&journals);
        if let Some(wanted) = wanted {
            runs = named(&runs, wanted).map_err(|error| errors.push(error)).into_iter().cloned().collect();
        }
        let others = runs.iter().take(most).flat_map(|run| other_hosts(&journals, &run.id));
        let (more, failures) = self.journals(self.known(others.filter(|host| !journals.contains_key(*host)))).await;
        errors.extend(failures);
        let journals: Journals = journals.into_iter().chain(more).collect();
        let mut whole: BTreeMap<String, RunSummary> =
            summaries(&journals).into_iter().map(|it| (it.id.clone(), it)).collect();
        for (host, journal) in &journals {
            errors.extend(journal.damaged.iter().map(|path| {
                Error::task(format!("{path} is damaged, and is left out")).hint("mend or remove it").on(host)
            }));
        }
        let older = runs.len().saturating_sub(most);
        let runs = runs.iter().take(most).filter_map(|run| whole.remove(&run.id)).collect();
        Ok(History { version: HISTORY_VERSION, runs, older, errors })
    }

    /// Readies `undo.yml` for the run that `wanted` names, or else for the last one.
    pub async fn undo(mut self, wanted: Option<&str>) -> Result<Engine, Vec<Error>> {
        // A host that cannot be read may hold the run, or a later one.
        let whole = |(journals, errors): (Journals, Vec<Error>)| {
            let hinted = |error: Error| Error { hint: error.hint.clone().or(Some(LEAVE_OUT.into())), ..error };
            if errors.is_empty() { Ok(journals) } else { Err(errors.into_iter().map(hinted).collect::<Vec<_>>()) }
        };
        let mut journals = whole(self.journals(self.chosen_hosts()?).await)?;
        let runs = summaries(&journals);
        let run = wanted.map_or_else(|| last(&runs), |wanted| named(&runs, wanted))?;
        let others = self.known(other_hosts(&journals, &run.id).filter(|host| !journals.contains_key(*host)));
        journals.extend(whole(self.journals(others.clone()).await)?);

        let command = run.command.as_deref().unwrap_or("a run");
        self.events.done("undo", format!("{}: {command} by {}", run.id, run.by));
        if let Some(undo) = run.hosts.iter().find_map(|host| host.undone_by.as_ref()) {
            self.events.done("undo", format!("only what {undo} left is still to do; to go further back, name a run"));
        }
        for host in other_hosts(&journals, &run.id).filter(|host| !self.all_hosts.contains(host)) {
            self.events.done("undo", format!("cannot be undone: what it did on {host}, which the inventory lacks"));
        }
        // The last to write goes first, as in a rollback.
        let users = |run: &PastRun| -> Vec<String> {
            let users = run.entries.iter().rev().filter(|entry| !entry.record.edits.is_empty());
            let users: IndexSet<&str> = users.map(|entry| entry.user.as_deref().unwrap_or("root")).collect();
            users.into_iter().map(str::to_owned).collect()
        };
        let users: BTreeMap<_, _> =
            journals.iter().filter_map(|(host, it)| Some((host, users(it.run(&run.id)?)))).collect();
        self.play_hosts.iter_mut().for_each(|hosts| hosts.extend(others.iter().cloned()));
        self.stamp.undoes = Some(run.id.clone());
        let mut engine = Engine::new(self)?;
        let undo = serde_json::json!({ "run": run.id, "users": users });
        engine.preset.set("kmend_undo", Var::Final(minijinja::value::Serde(undo).into()));
        Ok(engine)
    }

    async fn journals(&mut self, hosts: Vec<String>) -> (Journals, Vec<Error>) {
        let (mut journals, mut errors) = (Journals::new(), Vec::new());
        if !hosts.is_empty() {
            self.events.waiting("history", format!("reading {}", count(hosts.len(), "host")));
        }
        for (host, read) in hosts.iter().zip(self.fleet.observe(&hosts, |view| view.journal()).await) {
            journals.extend(read.map(|journal| (host.clone(), journal)).map_err(|error| errors.push(error)));
        }
        self.events.idle("history");
        (journals, errors)
    }

    /// Those of the hosts that the inventory has and `--limit` leaves. A journal may not send kmend anywhere else.
    fn known<'a>(&self, hosts: impl Iterator<Item = &'a String>) -> Vec<String> {
        let wanted: IndexSet<&String> = hosts.collect();
        let known: Vec<String> = self.all_hosts.iter().filter(|host| wanted.contains(host)).cloned().collect();
        self.limited(&known)
    }
}

const LEAVE_OUT: &str = "to undo the run on the other hosts, leave this one out with --limit";

fn other_hosts<'a>(journals: &'a Journals, id: &'a str) -> impl Iterator<Item = &'a String> {
    journals.values().find_map(|journal| journal.run(id)).into_iter().flat_map(|run| &run.stamp.other_hosts)
}

/// Newest first.
fn summaries(journals: &Journals) -> Vec<RunSummary> {
    let mut runs = BTreeMap::new();
    for (host, journal) in journals {
        for run in &journal.runs {
            let stamp = run.stamp.clone();
            let summary = runs.entry((stamp.at, &run.stamp.id)).or_insert_with(|| RunSummary {
                id: stamp.id,
                at: format!("{:.0}", stamp.at),
                by: stamp.by,
                command: stamp.command,
                playbook: stamp.playbook,
                commit: stamp.commit,
                undoes: stamp.undoes,
                hosts: Vec::new(),
            });
            summary.hosts.push(HostSummary {
                name: host.clone(),
                changes: run.changes().iter().map(summary_of).collect(),
                restarted: run.restarted().map(str::to_owned).collect(),
                steps: run.steps().map(secrets::mask).collect::<IndexSet<_>>().into_iter().collect(),
                rolled_back: run.is_rolled_back(),
                undone_by: journal
                    .undos_of(&run.stamp.id)
                    .filter(|it| !it.is_rolled_back())
                    .last()
                    .map(|it| it.stamp.id.clone()),
            });
        }
    }
    runs.into_values().rev().collect()
}

fn summary_of(change: &PastChange) -> ChangeSummary {
    let kinds = [change.after, change.before].into_iter().filter_map(|state| Some(state.entry()?.kind()));
    let kind = match (change.edited, kinds.into_iter().find(|kind| *kind != Kind::Absent)) {
        (Edited::Kernel(_), _) => ChangeKind::Kernel,
        (Edited::Unit(_), _) => ChangeKind::Unit,
        (Edited::Dynamic(_), _) => ChangeKind::DynamicConfig,
        (_, Some(Kind::Directory)) => ChangeKind::Directory,
        (_, Some(Kind::Link(_))) => ChangeKind::Link,
        _ => ChangeKind::File,
    };
    ChangeSummary { kind, target: change.edited.name() }
}

/// By its id, or by either end of it.
fn named<'a>(runs: &'a [RunSummary], wanted: &str) -> Result<&'a RunSummary> {
    let fits = |run: &&RunSummary| !wanted.is_empty() && (run.id.starts_with(wanted) || run.id.ends_with(wanted));
    match runs.iter().filter(fits).collect::<Vec<_>>()[..] {
        [run] => Ok(run),
        [] => {
            Err(Error::input(format!("these hosts' journals have no run `{wanted}`"))
                .hint("`kmend history` lists them"))
        }
        ref several => Err(Error::input(format!("`{wanted}` fits {}", some_of(several.iter().map(|run| &run.id))))
            .hint("give the whole id")),
    }
}

/// The last run that did more than restart. An undo stands for the run that it undid, so that the same command finishes
/// a killed one, and never goes back twice.
fn last(runs: &[RunSummary]) -> Result<&RunSummary> {
    let has_changed = |run: &&RunSummary| {
        run.hosts.iter().any(|it| !it.changes.is_empty() || it.steps.iter().any(|step| step != HALTED))
    };
    let run = runs.iter().find(has_changed).ok_or_else(|| Error::input("these hosts' journals have no run to undo"))?;
    run.undoes.as_ref().map_or(Ok(run), |undone| named(runs, undone))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(id: &str, steps: &[&str], undoes: Option<&str>) -> RunSummary {
        let host = HostSummary { steps: steps.iter().map(|it| it.to_string()).collect(), ..HostSummary::default() };
        RunSummary { id: id.into(), undoes: undoes.map(Into::into), hosts: vec![host], ..RunSummary::default() }
    }

    #[test]
    fn the_last_run_is_neither_a_bare_roll_nor_an_undo() {
        let runs = [
            run("4-d", &[HALTED], None),
            run("3-c", &["x"], Some("1-a")),
            run("2-b", &["x"], None),
            run("1-a", &["x"], None),
        ];
        assert_eq!([&last(&runs).unwrap().id, &last(&runs[2..]).unwrap().id], ["1-a", "2-b"]);
        assert!(last(&runs[..1]).is_err());
    }

    #[test]
    fn a_run_is_named_by_either_end_of_its_id() {
        let runs = [run("2030-aa", &[], None), run("2031-ab", &[], None)];
        assert_eq!([&named(&runs, "ab").unwrap().id, &named(&runs, "2030").unwrap().id], ["2031-ab", "2030-aa"]);
        assert!(named(&runs, "203").unwrap_err().cause.contains("fits 2030-aa, 2031-ab"));
        assert!(named(&runs[..1], "").is_err());
    }
}

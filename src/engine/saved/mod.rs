//! Saves a plan, and holds a later preview to it. The apply is then held to that preview, as any other is.

mod cluster;
mod compare;
mod record;

use std::collections::{HashMap, HashSet, VecDeque};

use compare::{Verdict, compare};
use record::{is_reached, record};

use super::diff::target_name;
use super::driver::Engine;
use super::host_run::Findings;
use crate::formats::vaulted;
use crate::host::all;
use crate::model::{Error, HostPlan, Plan, Result, SAVED_KIND, SAVED_VERSION, SavedHost, SavedPlan, Selection};

impl Engine {
    /// `plan` is what the last preview made.
    pub fn save(&mut self, plan: &Plan, selection: Selection) -> Result<SavedPlan> {
        let cluster = self.saved_cluster(plan)?;
        let findings = self.findings_by_name();
        Ok(SavedPlan {
            kind: SAVED_KIND.to_owned(),
            version: SAVED_VERSION,
            made_by: self.site.stamp.by.clone(),
            made_at: format!("{:.0}", self.site.stamp.at),
            selection,
            hosts: plan.hosts.iter().map(|host| saved_host(host, findings[&*host.name])).collect(),
            cluster,
            waves: plan.waves.iter().map(masked).collect(),
        })
    }

    fn findings_by_name(&self) -> HashMap<&str, &Findings> {
        self.runs.iter().map(|run| &*run.name).zip(&self.findings).collect()
    }

    /// How `plan`, which the last preview made, departs from `saved`. What it merely has no more need of becomes notes.
    pub async fn departures(&mut self, plan: &mut Plan, saved: &SavedPlan) -> Result<Vec<Error>> {
        let fresh = self.save(plan, Selection::default())?;
        // Masking can give two hosts one name.
        let mut unmatched: HashMap<&str, VecDeque<&SavedHost>> = HashMap::new();
        saved.hosts.iter().for_each(|host| unmatched.entry(&host.name).or_default().push_back(host));
        let idle = SavedHost::default();
        let mut take = |name: &str| unmatched.get_mut(name).and_then(VecDeque::pop_front).unwrap_or(&idle);
        let pairs: Vec<_> = fresh.hosts.iter().map(|now| (take(&now.name), now)).collect();

        let names: Vec<String> = plan.hosts.iter().map(|host| host.name.clone()).collect();
        let findings = self.findings_by_name();
        let readers: HashMap<_, _> = names.iter().map(|it| (&**it, findings[&**it].admin.clone())).collect();
        let pair_of: HashMap<_, _> = names.iter().map(String::as_str).zip(&pairs).collect();
        let reached = self.site.fleet.observe_as(
            &names,
            |name| readers.get(name).cloned(),
            |view| {
                let (then, now) = pair_of[view.host];
                let ahead: HashSet<_> = now.changes.iter().map(|change| (change.kind, &change.target)).collect();
                all(then.changes.iter().map(|it| Ok(!ahead.contains(&(it.kind, &it.target)) && is_reached(view, it)?)))
            },
        );
        let mut departures = Vec::new();
        for ((host, (then, now)), reached) in plan.hosts.iter_mut().zip(&pairs).zip(reached.await) {
            let Verdict { differences, notes } = compare(then, now, &reached?);
            departures.extend(differences.into_iter().map(|cause| Error::refused(cause).on(&host.name)));
            host.notes.extend(notes);
        }
        let gone = saved.hosts.iter().filter_map(|host| unmatched.get_mut(&*host.name)?.pop_front());
        let gone = gone.filter(|host| !(host.changes.is_empty() && host.steps.is_empty() && host.restart.is_empty()));
        departures
            .extend(gone.map(|it| Error::refused("in the saved plan, but not among this run's hosts").on(&it.name)));

        let [then, now] = [saved, &fresh].map(|it| SavedHost { changes: it.cluster.clone(), ..SavedHost::default() });
        let reached = self.reached_in_cluster(&then.changes).await?;
        let Verdict { differences, notes } = compare(&then, &now, &reached);
        departures.extend(differences.into_iter().map(Error::refused));
        plan.hosts.iter_mut().for_each(|host| host.notes.extend_from_slice(&notes));
        Ok(departures)
    }
}

fn masked<'a, T: FromIterator<String>>(lines: impl IntoIterator<Item = &'a String>) -> T {
    lines.into_iter().map(|line| vaulted::mask(line)).collect()
}

fn saved_host(host: &HostPlan, findings: &Findings) -> SavedHost {
    let edits: HashMap<_, _> = findings.staged.writes().map(|write| (target_name(write.0), write)).collect();
    SavedHost {
        name: vaulted::mask(&host.name),
        changes: host.changes.iter().map(|change| record(change, edits.get(&change.target).copied())).collect(),
        steps: masked(&host.steps),
        units: masked(findings.plays.values().flat_map(|play| play.nodes.keys())),
        restart: masked(&host.restart),
        restart_pending: masked(&host.restart_pending),
    }
}

//! Saves a plan, and holds a later preview to it. The apply is then held to that preview, as any other is.

mod cluster;
mod compare;
mod inputs;
mod record;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use compare::{Verdict, compare};
use inputs::Archives;
use record::{is_reached, record};

use super::diff::target_name;
use super::driver::Engine;
use super::host_run::Findings;
use crate::formats::{secrets, vaulted};
use crate::host::{View, Viewed, all};
use crate::model::{
    Error, HostPlan, Plan, Result, SAVED_KIND, SAVED_VERSION, SavedChange, SavedHost, SavedPlan, Selection, clock,
    some_of,
};

impl Engine {
    /// `plan` is what the last preview made.
    pub fn save(&mut self, plan: &Plan, selection: Selection) -> Result<SavedPlan> {
        let cluster = self.saved_cluster(plan)?;
        let (findings, mut archives) = (self.findings_by_name(), Archives::default());
        Ok(SavedPlan {
            kind: SAVED_KIND.to_owned(),
            version: SAVED_VERSION,
            made_by: self.site.stamp.by.clone(),
            made_at: format!("{:.0}", self.site.stamp.at),
            id: Some(self.site.stamp.id.clone()),
            clock: Some(clock::now().to_string()),
            selection,
            hosts: plan.hosts.iter().map(|host| saved_host(host, findings[&*host.name], &mut archives)).collect(),
            cluster,
            waves: plan.waves.iter().map(masked).collect(),
        })
    }

    fn findings_by_name(&self) -> HashMap<&str, &Findings> {
        self.runs.iter().map(|run| &*run.name).zip(&self.findings).collect()
    }

    /// How `plan`, which the last preview made, departs from `saved`. What it merely has no more need of becomes notes.
    pub async fn departures(&mut self, plan: &mut Plan, saved: &SavedPlan) -> Result<Vec<Error>> {
        self.site.stamp.plan.clone_from(&saved.id);
        self.site.roller.stamp.plan.clone_from(&saved.id);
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
                let strangers = strangers(view, saved, then, now);
                let is_done = |it: &SavedChange| Ok(!ahead.contains(&(it.kind, &it.target)) && is_reached(view, it)?);
                Ok((all(then.changes.iter().map(is_done))?, strangers?))
            },
        );
        let mut departures = Vec::new();
        for ((host, (then, now)), reached) in plan.hosts.iter_mut().zip(&pairs).zip(reached.await) {
            let (reached, strangers) = reached?;
            let Verdict { mut differences, notes } = compare(then, now, &reached);
            if !strangers.is_empty() {
                let runs = some_of(strangers);
                differences
                    .push(format!("the restart would bring in what run {runs} changed after the plan was saved"));
            }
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

/// The runs, other than this plan's own, that have since left files for the host's restart to bring in.
fn strangers(view: &mut View, saved: &SavedPlan, then: &SavedHost, now: &SavedHost) -> Viewed<BTreeSet<String>> {
    let commits = now.marked.difference(&then.marked).filter(|_| saved.id.is_some());
    let mut runs: BTreeSet<_> =
        commits.map(|it| it.rsplit_once('-').map_or(&**it, |(run, _)| run).to_owned()).collect();
    if !runs.is_empty() {
        let journal = view.journal()?;
        runs.retain(|id| journal.run(id).is_none_or(|run| run.stamp.plan != saved.id));
    }
    Ok(runs)
}

fn masked<'a, T: FromIterator<String>>(lines: impl IntoIterator<Item = &'a String>) -> T {
    lines.into_iter().map(|line| vaulted::mask(line)).collect()
}

fn saved_host(host: &HostPlan, findings: &Findings, archives: &mut Archives) -> SavedHost {
    let mut inputs: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (text, call) in &findings.commands {
        inputs.entry(secrets::mask(text)).or_default().push(inputs::digest(call, text, archives));
    }
    let edits: HashMap<_, _> = findings.staged.writes().map(|write| (target_name(write.0), write)).collect();
    SavedHost {
        name: vaulted::mask(&host.name),
        changes: host.changes.iter().map(|change| record(change, edits.get(&change.target).copied())).collect(),
        steps: masked(&host.steps),
        units: masked(findings.plays.values().flat_map(|play| play.nodes.keys())),
        restart: masked(&host.restart),
        restart_pending: masked(&host.restart_pending),
        inputs,
        marked: findings.marked.clone(),
    }
}

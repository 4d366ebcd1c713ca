//! Runs the playbook again, for real. The roll is its scheduler: a host that may restart Kafka waits for its turn.

use std::collections::{BTreeMap, BTreeSet};

use super::binding::unplanned;
use super::driver::{Engine, Pace};
use crate::host::{Mark, State, Target};
use crate::model::{Applied, Error, Failure, Plan, Result};
use crate::roll::{DynamicChanges, Settings, Turn};

impl Engine {
    /// Previews for an apply: a restart job that is still at work would outdate the plan, so it is waited for.
    pub async fn preview_at_rest(&mut self) -> Result<Plan> {
        let plan = self.preview().await?;
        let busy = self.runs.iter().zip(&self.findings).filter(|(_, findings)| findings.has_job_at_work);
        let busy: Vec<String> = busy.map(|(run, _)| run.name.clone()).collect();
        let Some(first) = busy.first() else { return Ok(plan) };
        self.site
            .roller
            .await_jobs(&self.site.fleet, &busy, &self.site.settings(first, self.playbook.plays.first())?)
            .await?;
        self.runs.iter().for_each(|run| self.site.fleet.forget(&run.name));
        self.site.fleet.forget_cluster_states();
        self.preview().await
    }

    /// Applies the plan that the last preview made.
    pub async fn apply(&mut self, plan: &Plan) -> Applied {
        if let Err(error) = self.apply_plays(plan).await {
            let failures = self.runs.iter().filter_map(|run| run.failure.clone()).filter(|other| *other != error);
            self.site.roller.applied.errors = std::iter::once(error.clone()).chain(failures).collect();
        }
        let mut applied = std::mem::take(&mut self.site.roller.applied);
        // Bad input is reported as such only while no host has changed.
        let has_changed = !applied.changed.is_empty() || applied.topics > 0;
        for error in applied.errors.iter_mut().filter(|error| error.failure == Failure::Input && has_changed) {
            error.failure = Failure::Task;
        }
        self.record_end_of_roll(plan, &mut applied).await;
        applied
    }

    async fn apply_plays(&mut self, plan: &Plan) -> Result<()> {
        self.site.stamp_run(plan);
        let planned = self.dynamic_changes()?;
        self.prepare(plan, &planned).await?;
        let findings = std::mem::take(&mut self.findings);
        let unfinished: Vec<_> = findings.iter().flat_map(|findings| findings.unfinished.clone()).collect();
        let starters =
            self.runs.iter().zip(&findings).filter(|(_, it)| it.plays.values().any(|play| play.starts_kafka()));
        let starters: Vec<String> = starters.map(|(run, _)| run.name.clone()).collect();
        self.is_cold = !starters.is_empty() && self.site.fleet.is_cold(&starters).await;
        self.rewind();
        self.plan = Some(findings);
        for node in unfinished {
            let settings = self.first_settings(&node.host)?;
            self.site.roller.finish(&mut self.site.fleet, node, &settings).await?;
        }
        for play in 0..self.programs.len() {
            self.apply_play(play).await?;
        }

        let mut elections = self.site.roller.rolled_clusters();
        elections.extend((0..self.programs.len()).flat_map(|play| self.planned_turns(play).into_keys()));
        for (key, edit) in self.dynamic_changes()? {
            if planned.get(&key).is_none_or(|it| it.after != edit.after && it.after != State::Unknown) {
                return Err(unplanned(&format!("the dynamic value of {}", key.key)));
            }
            let asker = self
                .runs
                .iter()
                .find(|run| run.staged.get(&Target::Dynamic(key.clone())).is_some())
                .unwrap_or(&self.runs[0]);
            let settings = self.first_settings(&asker.name)?;
            self.site.roller.change_dynamic(self.site.fleet.cluster(&key.cluster)?, &key, &edit, &settings).await?;
        }
        for id in elections {
            let cluster = self.site.fleet.cluster(&id)?;
            let host = cluster.members.values().next().map_or(&self.runs[0].name, |member| &member.node.host);
            let settings = self.first_settings(host)?;
            self.site.roller.elect_all(cluster, None, &settings).await?;
        }
        Ok(())
    }

    /// For what belongs to no one play.
    pub(super) fn first_settings(&self, host: &str) -> Result<Settings> {
        let play = self.programs.iter().position(|program| program.hosts.iter().any(|other| other == host));
        self.site.settings(host, self.playbook.plays.get(play.unwrap_or(0)))
    }

    fn planned_turns(&self, play: usize) -> BTreeMap<String, Vec<(usize, Turn)>> {
        self.turns(self.plan.as_deref().unwrap_or(&self.findings), play)
    }

    /// Takes the locks, and leaves the marks by which an interrupted `roll --all` is resumed.
    async fn prepare(&mut self, plan: &Plan, dynamic: &DynamicChanges) -> Result<()> {
        let busy: BTreeSet<&str> = plan.hosts.iter().filter(|host| host.has_work()).map(|host| &*host.name).collect();
        let changed = self.runs.iter().zip(&self.findings).filter(|(run, _)| busy.contains(&*run.name));
        let changed = changed.map(|(run, findings)| (run.name.clone(), findings.admin.clone())).collect();
        let mut nodes: Vec<_> = self
            .findings
            .iter()
            .flat_map(|it| it.plays.values())
            .flat_map(|play| play.nodes.values().cloned())
            .collect();
        let restarting = nodes.len();
        nodes.extend(self.findings.iter().flat_map(|findings| findings.unfinished.clone()));
        let mut clusters: BTreeMap<String, BTreeSet<i32>> = BTreeMap::new();
        for node in &nodes {
            // With the node itself down, the cluster may have no one to speak for it.
            let known = self
                .site
                .fleet
                .observe_one(&node.host, |view| view.cluster(node))
                .await
                .map(|state| state.snapshot.nodes());
            clusters.entry(node.cluster_id.clone()).or_default().extend(known.into_iter().flatten().chain([node.id]));
        }
        for id in dynamic.keys().map(|key| &key.cluster).chain(self.topics.plans.keys()) {
            clusters.entry(id.clone()).or_default().extend(self.cluster_state(id)?.snapshot.nodes());
        }
        self.site.roller.lock(&mut self.site.fleet, changed, &clusters).await?;
        for id in clusters.keys() {
            let locked: Vec<String> =
                self.site.fleet.cluster(id)?.locked().map(|member| member.node.host.clone()).collect();
            self.site.roller.await_jobs(&self.site.fleet, &locked, &self.first_settings(&self.runs[0].name)?).await?;
        }

        for node in &nodes[..restarting] {
            let reboots = self.site.options.hooks.maintenance.reboot;
            let starts_at_boot =
                |view: &mut crate::host::View| Ok(view.unit_status(&node.unit)?.get("UnitFileState") == "enabled");
            if reboots && !self.site.fleet.observe_one(&node.host, starts_at_boot).await? {
                let error = Error::refused(format!("{} would stay down after a reboot", node.unit));
                return Err(error.hint(format!("run `systemctl enable {}` first", node.unit)).on(&node.host));
            }
        }
        let site = &self.site;
        let marks = nodes[..restarting].iter().filter(|_| self.rolls_all).map(async |node| {
            let host = site.fleet.host(&node.host)?;
            let mark = host.remote.ledger(&host.admin).await?.next_mark(node).unwrap_or_default();
            host.remote
                .must(&host.admin, "write its mark", Mark { whole_roll: true, ..mark }.write_script(&node.unit))
                .await
        });
        // One at a time on each host is all that its shell allows, and all hosts work at once.
        futures::future::join_all(marks).await.into_iter().try_for_each(|written| written.map(drop))
    }

    async fn apply_play(&mut self, play: usize) -> Result<()> {
        let hosts = self.begin_play(play)?;
        self.drive(play, &hosts, Pace::Park).await?;
        self.settle_topics().await?;
        let turns = self.planned_turns(play);
        let waiting: BTreeSet<usize> = turns.values().flatten().map(|(host, _)| *host).collect();
        let others: Vec<usize> =
            hosts.into_iter().filter(|host| !waiting.contains(host) && !self.runs[*host].is_done()).collect();
        self.apply_without_restart(play, &others).await?;
        for (cluster, turns) in turns {
            self.clear_way_for_roll(&cluster).await?;
            self.roll(play, &cluster, turns).await?;
        }
        self.settle_topics().await
    }

    /// One host first, so that a mistake reaches no other; then the rest, in the batches of `serial`.
    async fn apply_without_restart(&mut self, play: usize, hosts: &[usize]) -> Result<()> {
        let found = |host: &usize| self.plan.as_ref().and_then(|plan| plan[*host].plays.get(&play));
        if self.is_cold && hosts.iter().filter_map(found).any(|found| found.starts_kafka()) {
            // No node serves until a majority of the quorum is up.
            return self.drive(play, hosts, Pace::Together).await;
        }
        let (mut rest, mut batch) = (hosts, 0);
        while !rest.is_empty() {
            let (these, later) = rest.split_at(self.programs[play].batch_size(batch).min(rest.len()));
            if batch == 0 && these.len() > 1 {
                self.drive(play, &these[..1], Pace::First).await?;
            }
            self.drive(play, these, Pace::Together).await?;
            (rest, batch) = (later, batch + 1);
        }
        Ok(())
    }

    async fn roll(&mut self, play: usize, cluster_id: &str, mut waiting: Vec<(usize, Turn)>) -> Result<()> {
        // A restart that only might have been needed can have turned out not to be.
        waiting.retain(|(host, _)| !self.runs[*host].is_done());
        let mut number = 0;
        while let Some((first, _)) = waiting.first() {
            let settings = self.settings[first].clone();
            let cluster = self.site.fleet.cluster(cluster_id)?;
            self.site.roller.soak(cluster, &settings).await?;
            let turns: Vec<Turn> = waiting.iter().map(|(_, turn)| turn.clone()).collect();
            let most = settings.max_parallel.min(self.programs[play].batch_size(number));
            let wave = self.site.roller.next_wave(cluster, &turns, most, &settings).await?;
            let hosts: Vec<usize> =
                waiting.extract_if(.., |(_, turn)| wave.contains(turn)).map(|(host, _)| host).collect();
            if wave.is_empty() {
                return Err(Error::task("the planner chose no host"));
            }
            wave.iter().for_each(|turn| self.site.fleet.forget_probes(&turn.host));
            self.site.fleet.forget_cluster_states();

            let began = self.site.roller.begin_wave(&wave, 1 + waiting.len().div_ceil(wave.len())).await?;
            let result = self.drive(play, &hosts, Pace::Wave).await;
            result.and(self.site.roller.end_wave(&wave, began).await)?;
            waiting.retain(|(host, _)| !self.runs[*host].is_done());
            number += 1;
        }
        Ok(())
    }
}

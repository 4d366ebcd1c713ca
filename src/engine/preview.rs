//! Previews every play on every host, and draws up the plan. It takes no lock and changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::diff::{change_of, target_name};
use super::driver::{Engine, Pace};
use super::host_run::Findings;
use super::topic_plan::cure_for_all;
use crate::formats::secrets;
use crate::guards::Waivers;
use crate::host::{ClusterState, Edit, Maintenance, State, Target};
use crate::model::{Change, ChangeKind, Error, HostPlan, PLAN_VERSION, Plan, Result, count};
use crate::playbook::Var;
use crate::roll::{DynamicChanges, Turn, Verdict, forecast, never, next_wave, validate};

impl Engine {
    /// Makes `roll.yml` restart every node, unless an interrupted `roll --all` is there to be finished.
    pub async fn roll_all(&mut self) {
        let names: Vec<String> = self.runs.iter().map(|run| run.name.clone()).collect();
        let is_half_done = |view: &mut crate::host::View| {
            let (ledger, nodes) = (view.ledger(), view.nodes());
            let ledger = ledger?;
            Ok(nodes?
                .iter()
                .any(|node| ledger.open_mark(node).or(ledger.unfinished(node)).is_some_and(|mark| mark.whole_roll)))
        };
        self.rolls_all = !self.site.fleet.observe(&names, is_half_done).await.contains(&Ok(true));
        self.preset.set("kmend_roll_all", Var::Final(self.rolls_all.into()));
    }

    pub async fn preview(&mut self) -> Result<Plan> {
        self.rewind();
        self.site.fleet.is_limited = self.is_limited();
        self.site.events.waiting("plan", format!("reading {}", count(self.runs.len(), "host")));
        for play in 0..self.programs.len() {
            let hosts = self.begin_play(play)?;
            self.drive(play, &hosts, Pace::Together).await?;
        }
        for (run, findings) in self.runs.iter().zip(&mut self.findings) {
            findings.staged = run.staged.clone();
        }
        let mut plan = Plan { version: PLAN_VERSION, ..Plan::default() };
        let lacks =
            self.findings.iter().flat_map(|findings| &findings.lacks).map(|lack| (lack.to_string(), lack.clone()));
        plan.errors.extend(lacks.collect::<indexmap::IndexMap<_, _>>().into_values());
        plan.errors.extend(self.runs.iter().filter_map(|run| run.failure.clone()));
        if let Err(error) = self.plan_clusters(&mut plan).await {
            plan.errors.push(error);
        }
        for (run, findings) in self.runs.iter().zip(&self.findings).filter(|(run, _)| run.failure.is_none()) {
            let mut host = host_plan(&run.name, findings);
            if !host.restart.is_empty() {
                let Maintenance { command, reboot } = &self.site.options.hooks.maintenance;
                host.restart
                    .extend(command.iter().map(|command| format!("while it is down: {}", secrets::mask(command))));
                host.restart.extend(reboot.then(|| "the host reboots".to_owned()));
            }
            for hold in &findings.holds {
                if host.has_work()
                    || hold.whole_cluster && !plan.cluster.is_empty()
                    || self.copies_replicas_on(&run.name)
                {
                    plan.holds.push(hold.refusal(&run.name));
                } else {
                    host.notes.push(hold.describe(&run.name));
                }
            }
            plan.guards.extend(findings.trips.iter().cloned());
            plan.hosts.push(host);
        }
        plan.holds.dedup();
        // A guard about a topic is the same wherever it tripped.
        plan.guards.iter_mut().filter(|trip| trip.topic.is_some()).for_each(|trip| trip.host = None);
        plan.guards.iter_mut().for_each(|trip| trip.message = secrets::mask(&trip.message));
        let mut seen = BTreeSet::new();
        plan.guards.retain(|trip| seen.insert((trip.host.clone(), trip.message.clone())));
        self.explain(&mut plan);
        self.site.events.idle("plan");
        Ok(plan)
    }

    /// The hosts that wait for a turn in a play, by cluster.
    pub(super) fn turns(&self, findings: &[Findings], play: usize) -> BTreeMap<String, Vec<(usize, Turn)>> {
        let mut turns: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for (host, found) in findings.iter().enumerate().filter_map(|(host, it)| Some((host, it.plays.get(&play)?))) {
            // A host with nodes of several clusters takes its turn in the first; each restart still passes its own gate.
            let Some(cluster) = found.nodes.values().next().map(|node| &node.cluster_id) else { continue };
            let nodes = found.nodes.values().filter(|node| node.cluster_id == *cluster).map(|node| node.id).collect();
            let turn = Turn { host: self.runs[host].name.clone(), nodes, is_marked: found.is_marked };
            turns.entry(cluster.clone()).or_default().push((host, turn));
        }
        turns
    }

    /// What the hosts have staged for their clusters. Equal requests merge. Under `--limit`, those that reach every
    /// broker are left out, and become notes.
    pub(super) fn dynamic_changes(&mut self) -> Result<DynamicChanges> {
        let is_limited = self.is_limited();
        let mut changes = DynamicChanges::new();
        for (run, findings) in self.runs.iter().zip(&mut self.findings) {
            for (target, edit) in run.staged.changes() {
                let Target::Dynamic(key) = target else { continue };
                if is_limited && key.broker.is_none() {
                    let (name, to) = (target_name(target), edit.after.value().unwrap_or("another value"));
                    findings.notes.insert(format!("{name} must become {to} too, which a run without --limit does"));
                } else if changes.insert(key.clone(), edit.clone()).is_some_and(|other: Edit| other.after != edit.after)
                {
                    let error = Error::input(format!("hosts ask for different values of {}", target_name(target)));
                    return Err(error.hint("give all the brokers the same value").on(&run.name));
                }
            }
        }
        Ok(changes)
    }

    pub(super) fn cluster_state(&self, id: &str) -> Result<std::sync::Arc<ClusterState>> {
        self.site
            .fleet
            .states()
            .get(id)
            .cloned()
            .unwrap_or_else(|| Err(Error::task(format!("cluster {id} was not read"))))
    }

    async fn plan_clusters(&mut self, plan: &mut Plan) -> Result<()> {
        Box::pin(self.plan_topics(plan)).await?;
        // By cluster: whether its configs are altered.
        let mut used: BTreeMap<String, bool> = BTreeMap::new();
        for play in 0..self.programs.len() {
            for (id, turns) in self.turns(&self.findings, play) {
                let (host, first) = turns[0].clone();
                let nodes: Vec<_> = self.findings[host].plays[&play].nodes.values().cloned().collect();
                self.site
                    .fleet
                    .observe_one(&first.host, |view| crate::host::all(nodes.iter().map(|node| view.cluster(node))))
                    .await?;
                let (state, settings) =
                    (self.cluster_state(&id)?, self.site.settings(&first.host, Some(&self.playbook.plays[play]))?);
                let turns: Vec<Turn> = turns.into_iter().map(|(_, turn)| turn).collect();
                let nodes = turns.iter().flat_map(|turn| turn.nodes.iter().copied()).collect();
                let mut snapshot = &state.snapshot;
                if let Some(topics) = self.topics.plans.get_mut(&id) {
                    let blocking = never(snapshot, &nodes, &Waivers::default());
                    topics.blocking.extend(blocking.into_iter().filter_map(|trip| trip.topic));
                    snapshot = &topics.forecast;
                }
                let trips = never(snapshot, &nodes, &settings.waivers);
                self.findings[host].notes.extend(cure_for_all(snapshot, &trips));
                plan.guards.extend(trips);
                if let Err(Verdict::NotYet(obstacle)) = next_wave(snapshot, &turns, 1, &settings.waivers) {
                    self.findings[host].notes.insert(format!("as things stand the roll would wait: {obstacle}"));
                }
                plan.waves.extend(forecast(snapshot, &turns, |wave| {
                    settings.max_parallel.min(self.programs[play].batch_size(wave))
                }));
                used.entry(id).or_default();
            }
        }
        let changes = self.dynamic_changes()?;
        used.extend(changes.keys().map(|key| (key.cluster.clone(), true)));
        for (key, edit) in &changes {
            let mut change = change_of(&Target::Dynamic(key.clone()), edit);
            change.clients_notice =
                self.findings.iter().filter_map(|it| it.notices.get(&key.key)).flatten().take(1).cloned().collect();
            plan.cluster.push(change);
        }
        for (id, alters) in used {
            self.check_rights(&id, alters).await?;
        }
        for (key, edit) in changes.iter().filter(|(_, edit)| edit.after != State::Unknown) {
            validate(self.site.fleet.cluster(&key.cluster)?, &*self.cluster_state(&key.cluster)?, key, edit).await?;
        }
        Ok(())
    }

    /// Better now than halfway through the roll.
    pub(super) async fn check_rights(&self, id: &str, alters_configs: bool) -> Result<()> {
        let broker = self.cluster_state(id)?.snapshot.admin_broker();
        let may = self.site.fleet.cluster(id)?.ask(broker, async |client| client.cluster_permissions().await).await?;
        let missing = [("Alter", may.alter), ("AlterConfigs", may.alter_configs || !alters_configs)];
        let missing: Vec<&str> = missing.into_iter().filter(|(_, has)| !has).map(|(right, _)| right).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let error = Error::refused(format!(
            "this run needs {} on the cluster, which its Kafka login lacks",
            missing.join(" and ")
        ));
        Err(error.hint("grant that, or name another login in kmend_client_config"))
    }
}

fn host_plan(name: &str, findings: &Findings) -> HostPlan {
    let unfinished = findings.unfinished.iter().map(|node| {
        let what = if node.process.is_some() { "will be proved" } else { "will be started" };
        Change::new(ChangeKind::Unfinished, &node.unit, format!("an earlier run began its restart; it {what}\n"))
    });
    let written = findings.staged.writes().map(|(target, edit)| {
        let change = change_of(target, edit);
        Change {
            clients_notice: findings.notices.get(&change.target).into_iter().flatten().cloned().collect(),
            ..change
        }
    });
    let taken_back =
        findings.interim.iter().filter(|(target, _)| findings.staged.get(target).is_none_or(|edit| !edit.is_change()));
    let taken_back = taken_back.map(|(target, edit)| {
        let change = change_of(target, edit);
        Change { diff: format!("only for a while; a later task takes it back\n{}", change.diff), ..change }
    });
    HostPlan {
        name: name.to_owned(),
        changes: unfinished.chain(written).chain(taken_back).chain(findings.actions.iter().cloned()).collect(),
        steps: findings.steps.clone(),
        restart: findings.restart.iter().cloned().collect(),
        restart_pending: findings.pending.iter().cloned().collect(),
        notes: findings.notes.iter().cloned().collect(),
    }
    .masked(secrets::mask)
}

//! One wave's restart: gate, job, proof that it rejoined, proof that its settings are in force, its leaders back.

use std::collections::BTreeSet;
use std::time::Instant;

use futures::future::join_all;

use super::gate::{Verdict, gate};
use super::patience::Patience;
use super::proof::{PartitionSet, in_sync_set, lack};
use super::roller::{Roller, Settings};
use super::watch::{JobEnd, is_alive, log_of, member_of, work_done};
use crate::host::{Fleet, Job, Maintenance, Mark, Member, Node, Phase, RestartJob, View, Viewed};
use crate::model::{Error, Guard, Result};

#[derive(Clone)]
pub struct Subject {
    /// As it was before this turn's commit.
    pub node: Node,
    /// JVM flags that the new process must have in force.
    pub expected_flags: Vec<String>,
}

struct Underway {
    subject: Subject,
    job: RestartJob,
    /// The ISRs that it must be back in; with none, all of its own.
    owed: Option<PartitionSet>,
    began: Instant,
}

/// Why a node did not come back.
enum Trouble {
    Exited,
    Stalled(String),
}

impl Roller {
    /// Restarts nodes of one cluster together.
    pub async fn restart(&mut self, fleet: &mut Fleet, subjects: Vec<Subject>, settings: &Settings) -> Result<()> {
        let Some(cluster_id) = subjects.first().map(|subject| subject.node.cluster_id.clone()) else { return Ok(()) };
        let mut stopping = BTreeSet::new();
        let mut jobs = Vec::new();
        for Subject { node, .. } in &subjects {
            fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
            jobs.push(fleet.observe_one(&node.host, |view| view.restart_job(node)).await?);
            // A reboot takes the host's other nodes down too.
            let reboots = self.maintenance_for(node).reboot;
            let members = fleet.cluster(&cluster_id)?.members.values().map(|member| &member.node);
            stopping.extend(members.filter(|it| it.id == node.id || reboots && it.host == node.host).map(|it| it.id));
        }
        let cluster = fleet.cluster(&cluster_id)?;
        let snapshot = self.pass_gate(cluster, &stopping, settings).await?;
        self.obey_holds(cluster, subjects.iter().map(|subject| subject.node.host.as_str())).await?;
        self.interrupt.check()?;
        self.rolled.retain(|(node, _)| node.cluster_id != cluster_id || !stopping.contains(&node.id));

        let launches = subjects.into_iter().zip(jobs).map(async |(subject, job)| {
            let (member, maintenance) = (member_of(cluster, &subject.node)?, self.maintenance_for(&subject.node));
            let began = Instant::now();
            member.remote.must(&member.admin, "start the restart job", job.restart(&maintenance)).await?;
            let end = self.follow_job(member, maintenance.reboot, settings.rejoin_timeout).await?;
            let owed = Some(in_sync_set(&snapshot, subject.node.id));
            Ok((Underway { subject, job, owed, began }, Some(end)))
        });
        let mut result = Ok(());
        for launched in join_all(launches).await {
            // Each node of the wave is seen through, whatever became of the others.
            result = result.and(match launched {
                Ok((underway, end)) => self.see_through(fleet, underway, end, settings).await,
                Err(error) => Err(error),
            });
        }
        result
    }

    fn maintenance_for(&self, node: &Node) -> Maintenance {
        if self.maintained.contains(&node.host) { Maintenance::default() } else { self.hooks.maintenance.clone() }
    }

    /// Finishes a restart that an earlier run began.
    pub async fn finish(&mut self, fleet: &mut Fleet, node: Node, settings: &Settings) -> Result<()> {
        fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
        let job = fleet.observe_one(&node.host, |view| view.restart_job(&node)).await?;
        let member = member_of(fleet.cluster(&node.cluster_id)?, &node)?;
        let is_at_work = member.remote.ledger(&member.admin).await?.jobs.get(&node.unit).is_some_and(Job::is_at_work);
        if !is_at_work && node.process.is_none() {
            member.remote.must(&member.admin, "start Kafka", job.restart(&Maintenance::default())).await?;
        }
        let end = match is_at_work || node.process.is_none() {
            true => Some(self.follow_job(member, false, settings.rejoin_timeout).await?),
            false => None,
        };
        let owed = settings.waivers.waive(Guard::Degraded, None).then(PartitionSet::new);
        let subject = Subject { node, expected_flags: Vec::new() };
        self.see_through(fleet, Underway { subject, job, owed, began: Instant::now() }, end, settings).await
    }

    /// A stop that the admin has allowed. It has passed the gate.
    pub async fn stop(&mut self, fleet: &mut Fleet, node: &Node, settings: &Settings) -> Result<()> {
        let job = fleet.observe_one(&node.host, |view| view.restart_job(node)).await?;
        let member = member_of(fleet.cluster(&node.cluster_id)?, node)?;
        member.remote.must(&member.admin, "stop Kafka", job.stop()).await?;
        self.follow_job(member, false, settings.rejoin_timeout).await?;
        self.events.done(&node.host, format!("stopped {}", node.unit));
        Ok(())
    }

    async fn see_through(
        &mut self,
        fleet: &mut Fleet,
        underway: Underway,
        end: Option<JobEnd>,
        settings: &Settings,
    ) -> Result<()> {
        let old = &underway.subject.node;
        self.maintained.insert(old.host.clone());
        match end {
            Some(JobEnd::Done(job)) if matches!(job.phase, Phase::Restored | Phase::Failed) => {
                return Err(self.after_rollback(fleet, &underway, "exited while starting", &job, settings).await);
            }
            Some(JobEnd::Stalled(_)) => {
                let trouble = Trouble::Stalled("the new process to listen".to_owned());
                return Err(self.give_up(fleet, &underway, trouble, settings).await);
            }
            Some(JobEnd::Rebooted(remote)) => fleet.replace_remote(&remote),
            Some(JobEnd::Done(_)) | None => {}
        }
        let (node, proved) = match self.rejoin(fleet, &underway, settings).await? {
            Ok(rejoined) => rejoined,
            Err(trouble) => return Err(self.give_up(fleet, &underway, trouble, settings).await),
        };
        fleet.forget_cluster_states();
        let missing =
            fleet.observe_one(&node.host, |view| not_in_force(view, &node, &underway.subject.expected_flags)).await?;
        self.applied.restarted.push(node.host.clone());
        self.rolled.push((node.clone(), proved));
        let cluster = fleet.cluster(&node.cluster_id)?;
        self.events.done(
            &node.host,
            format!("{} is back in sync after {:.1} s", node.unit, underway.began.elapsed().as_secs_f32()),
        );
        self.give_back_leaders(cluster, &node, settings).await?;

        let mark = settle(member_of(cluster, &node)?).await?;
        let halt = |cause: String, hint: &str| {
            Err(Error::task(cause).hint(format!("the roll stops here; {hint}")).on(&node.host))
        };
        match (missing, mark) {
            (Some(missing), _) => halt(
                format!("the restart did not bring the settings into force: {missing}"),
                "remove what overrides them",
            ),
            (_, Mark { unclean: true, .. }) => halt(
                format!("{} did not shut down cleanly", node.unit),
                &format!("`journalctl -u {}` may say why", node.unit),
            ),
            (_, Mark { exec_failed: true, .. }) => halt(
                "the command of --exec failed".to_owned(),
                &format!("`journalctl -u 'kmend-restart-{}-*'` has its output", node.id),
            ),
            _ => Ok(()),
        }
    }

    /// Waits for the proof. Returns the node with its new process, and the ISRs that it is in.
    async fn rejoin(
        &self,
        fleet: &mut Fleet,
        underway: &Underway,
        settings: &Settings,
    ) -> Result<Result<(Node, PartitionSet), Trouble>> {
        let mut patience = Patience::new(settings.rejoin_timeout);
        let old = &underway.subject.node;
        let node = loop {
            fleet.forget(&old.host);
            let look = |view: &mut View| {
                let (nodes, status, booting) =
                    (view.nodes(), view.unit_status(&old.unit), view.probe_text("systemctl list-jobs --no-legend"));
                let node = nodes?.into_iter().find(|node| node.unit == old.unit && node.process.is_some());
                Ok((node, status?.is_active() || booting?.contains(&old.unit)))
            };
            match fleet.observe_one(&old.host, look).await? {
                (Some(node), _) => break node,
                (None, true) if !patience.is_spent() => patience.pause().await,
                (None, _) => return Ok(Err(Trouble::Exited)),
            }
        };
        fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
        let cluster = fleet.cluster(&node.cluster_id)?;
        loop {
            let witnesses = [node.id];
            let (snapshot, alive) = tokio::join!(cluster.snapshot(&witnesses), is_alive(cluster, &node));
            if !alive? {
                return Ok(Err(Trouble::Exited));
            }
            let awaited =
                match snapshot.as_ref().map(|snapshot| (snapshot, lack(snapshot, &node, underway.owed.as_ref()))) {
                    Ok((snapshot, None)) => {
                        let proved = in_sync_set(snapshot, node.id);
                        return Ok(Ok((node, proved)));
                    }
                    Ok((_, Some(lack))) => {
                        patience.distance(lack.distance, lack.bytes);
                        lack.text
                    }
                    Err(error) => format!("the cluster to answer ({})", error.cause),
                };
            if snapshot.is_err()
                || snapshot.is_ok_and(|snapshot| node.is_broker() && !snapshot.answering.contains(&node.id))
            {
                patience.work(work_done(member_of(cluster, &node)?, node.process.as_ref().map(|it| it.id.pid)).await?);
            }
            if patience.is_spent() {
                return Ok(Err(Trouble::Stalled(awaited)));
            }
            self.events.waiting(&node.host, format!("{}: waiting for {awaited}", node.unit));
            patience.pause().await;
        }
    }

    /// Puts the old files back, if there are any and the cluster can spare the node once more.
    async fn give_up(
        &mut self,
        fleet: &mut Fleet,
        underway: &Underway,
        trouble: Trouble,
        settings: &Settings,
    ) -> Error {
        let node = &underway.subject.node;
        let attempt = async {
            let cluster = fleet.cluster(&node.cluster_id)?;
            let member = member_of(cluster, node)?;
            let what = match trouble {
                Trouble::Exited => "exited before it had rejoined".to_owned(),
                Trouble::Stalled(awaited) => {
                    let what =
                        format!("made no progress for {} s, waiting for {awaited}", settings.rejoin_timeout.as_secs());
                    let is_needed = cluster.snapshot(&[]).await.is_ok_and(|mut snapshot| {
                        snapshot.stalled.insert(node.id);
                        gate(&snapshot, &[node.id].into(), &settings.waivers) != Verdict::Go
                    });
                    if is_needed || !underway.job.can_roll_back() {
                        let job = member.remote.ledger(&member.admin).await?.jobs.remove(&node.unit);
                        let cause =
                            format!("{} {what}; it is left running{}", node.unit, log_of(member, job.as_ref()).await);
                        return Err(
                            Error::task(cause).hint("the roll stops here; mend it, and run the same command again")
                        );
                    }
                    what
                }
            };
            member.remote.must(&member.admin, "start the rollback", underway.job.roll_back()).await?;
            match self.follow_job(member, false, settings.rejoin_timeout).await? {
                JobEnd::Done(job) | JobEnd::Stalled(job) => Ok((what, job)),
                JobEnd::Rebooted(_) => Err(Error::task("the host rebooted during the rollback")),
            }
        };
        match attempt.await {
            Ok((what, job)) => self.after_rollback(fleet, underway, &what, &job, settings).await,
            Err(error) => error.on(&node.host),
        }
    }

    async fn after_rollback(
        &mut self,
        fleet: &mut Fleet,
        underway: &Underway,
        what: &str,
        job: &Job,
        settings: &Settings,
    ) -> Error {
        let old = &underway.subject.node;
        let log = match fleet.cluster(&old.cluster_id).and_then(|cluster| member_of(cluster, old)) {
            Ok(member) => log_of(member, Some(job)).await,
            Err(_) => String::new(),
        };
        let files =
            if underway.job.can_roll_back() { "Its old files are back" } else { "This run had not changed its files" };
        let mut state = "IT IS DOWN: it did not start again";
        if job.phase == Phase::Restored {
            state = "it runs again, but has not rejoined";
            if let Ok(Ok((node, _))) = self.rejoin(fleet, underway, settings).await {
                state = "it runs again, in sync";
                if let Ok(cluster) = fleet.cluster(&node.cluster_id) {
                    // The failure is what must be told; leaders that stay away return by themselves.
                    self.give_back_leaders(cluster, &node, settings).await.ok();
                }
            }
        }
        Error::task(format!("{} {what}. {files}, and {state}.{log}", old.unit))
            .hint("the roll stops here, and the hosts still waiting were not touched")
            .on(&old.host)
    }
}

/// What differs still, and what overrides it.
fn not_in_force(view: &mut View, node: &Node, expected_flags: &[String]) -> Viewed<Option<String>> {
    let (next, Some(process)) = (view.next_start(node)?, &node.process) else { return Ok(None) };
    if node.is_broker() && !view.cluster(node)?.configs.contains_key(&node.id) {
        return Ok(Some("the broker did not report its settings".to_owned()));
    }
    let lost = process.flags_not_in_force(expected_flags);
    let mut missing = next.reasons;
    if missing.is_empty() && !lost.is_empty() {
        missing.push(lost.join(" "));
    }
    let script = next.unit.start_command().into_iter().next().unwrap_or_default();
    let overridden = next.unit.environment.iter().filter(|(name, variable)| {
        name.starts_with("KAFKA_")
            && process.environment.get(*name).is_none_or(|value| !value.contains(variable.value.trim()))
    });
    let mut causes: Vec<String> =
        overridden.map(|(name, it)| format!("{script} overrides the {name} of {}", it.at)).collect();
    if causes.is_empty() {
        causes.push(format!("{script} or a script that it runs overrides them"));
    }
    Ok((!missing.is_empty()).then(|| format!("{}. {}", missing.join("; "), causes.join("; "))))
}

/// Removes the node's mark, and returns what it said. A host whose `--exec` failed still owes its turn.
async fn settle(member: &Member) -> Result<Mark> {
    let Member { node, remote, admin } = member;
    let mark = remote.ledger(admin).await?.marks.remove(&node.unit).unwrap_or_default();
    let script = match &node.process {
        Some(process) if mark.exec_failed && mark.whole_roll => {
            Mark { process: process.id.clone(), whole_roll: true, ..Mark::default() }.write_script(&node.unit)
        }
        _ => format!("rm -f {}", Mark::path(&node.unit)),
    };
    remote.must(admin, "settle its mark", script).await?;
    Ok(mark)
}

//! One wave's restart: gate, job, proof that it rejoined, proof that its settings are in force, its leaders back.

use std::collections::BTreeSet;
use std::time::Instant;

use futures::future::join_all;
use tokio::sync::Mutex;

use super::proof::{PartitionSet, in_sync_set};
use super::rejoin::{Rejoined, read_ahead};
use super::rollback::Trouble;
use super::roller::{Roller, Settings};
use super::watch::{JobEnd, is_alive, member_of};
use crate::host::{Fleet, Job, Maintenance, Mark, Member, Node, Phase, RestartJob};
use crate::model::{Error, Guard, Result};

#[derive(Clone)]
pub struct Subject {
    /// As it was before this turn's commit.
    pub node: Node,
    /// JVM flags that the new process must have in force.
    pub expected_flags: Vec<String>,
    pub expects_more_open_files: bool,
}

pub(super) struct Underway {
    pub subject: Subject,
    pub job: RestartJob,
    /// The ISRs that it must be back in; with none, all of its own.
    pub owed: Option<PartitionSet>,
    began: Instant,
}

impl Roller {
    /// Restarts nodes of one cluster together.
    pub async fn restart(&mut self, fleet: &mut Fleet, subjects: Vec<Subject>, settings: &Settings) -> Result<()> {
        let Some(cluster_id) = subjects.first().map(|subject| subject.node.cluster_id.clone()) else { return Ok(()) };
        let (mut stopping, mut due) = (BTreeSet::new(), Vec::new());
        for subject in subjects {
            let node = &subject.node;
            fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
            let job = fleet.observe_one(&node.host, |view| view.restart_job(node)).await?;
            if self.maintained.contains(&node.host) && !is_alive(fleet.cluster(&cluster_id)?, node).await? {
                // It went down along with the host's other node, and only its proof is left.
                self.see_through(fleet, Underway { subject, job, owed: None, began: Instant::now() }, None, settings)
                    .await?;
                continue;
            }
            let goes_too = |other: &Node| self.maintenance_for(node).reboot || job.takes_down(&other.unit);
            let members = fleet.cluster(&cluster_id)?.members.values().map(|member| &member.node);
            stopping
                .extend(members.filter(|it| it.id == node.id || it.host == node.host && goes_too(it)).map(|it| it.id));
            due.push((subject, job));
        }
        if due.is_empty() {
            return Ok(());
        }
        let cluster = fleet.cluster(&cluster_id)?;
        let snapshot = self.pass_gate(cluster, &stopping, settings).await?;
        let nodes = || due.iter().map(|(subject, _)| &subject.node);
        let (holds, living) = tokio::join!(
            self.obey_holds(cluster, nodes().map(|node| node.host.as_str())),
            join_all(nodes().map(|node| is_alive(cluster, node)))
        );
        holds?;
        for (node, is_alive) in nodes().zip(living) {
            if !is_alive? {
                let error = Error::refused(format!("something else has stopped or restarted {} meanwhile", node.unit));
                return Err(error.hint("run again to review a fresh plan").on(&node.host));
            }
        }
        self.rolled.retain(|(node, _)| node.cluster_id != cluster_id || !stopping.contains(&node.id));
        let has_companions = stopping.len() > due.len();

        let members = nodes().map(|node| member_of(cluster, node).cloned()).collect::<Result<Vec<_>>>()?;
        let shared = Mutex::new(&mut *fleet);
        let launches = due.into_iter().zip(members).map(async |((subject, job), member)| {
            let maintenance = self.maintenance_for(&subject.node);
            let began = Instant::now();
            let script =
                format!("{}; {}", self.record_of(&subject.node, &maintenance).script(), job.restart(&maintenance));
            member.remote.must(&member.admin, "start the restart job", script).await?;
            let read = async || read_ahead(*shared.lock().await, &subject).await;
            let end = self.follow_restart(&member, maintenance.reboot, settings.rejoin_timeout, read).await?;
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
        if has_companions && result.is_ok() {
            self.pass_gate(fleet.cluster(&cluster_id)?, &BTreeSet::new(), settings).await?;
        }
        result
    }

    fn maintenance_for(&self, node: &Node) -> Maintenance {
        if self.maintained.contains(&node.host) { Maintenance::default() } else { self.hooks.maintenance.clone() }
    }

    /// Finishes a restart that an earlier run, or an earlier task, began.
    pub async fn finish(&mut self, fleet: &mut Fleet, node: Node, settings: &Settings) -> Result<()> {
        fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
        let job = fleet.observe_one(&node.host, |view| view.restart_job(&node)).await?;
        let member = member_of(fleet.cluster(&node.cluster_id)?, &node)?;
        let is_at_work = member.remote.ledger(&member.admin).await?.jobs.get(&node.unit).is_some_and(Job::is_at_work);
        if !is_at_work && node.process.is_none() {
            member.remote.must(&member.admin, "start Kafka", job.restart(&Maintenance::default())).await?;
        }
        let end = match is_at_work || node.process.is_none() {
            true => Some(self.follow_job(member, settings.rejoin_timeout).await?),
            false => None,
        };
        let owed = settings.waivers.waive(Guard::Degraded, None).then(PartitionSet::new);
        let subject = Subject { node, expected_flags: Vec::new(), expects_more_open_files: false };
        self.see_through(fleet, Underway { subject, job, owed, began: Instant::now() }, end, settings).await
    }

    /// A stop that the admin has allowed. It has passed the gate.
    pub async fn stop(
        &mut self,
        fleet: &mut Fleet,
        node: &Node,
        start_follows: bool,
        settings: &Settings,
    ) -> Result<()> {
        let job = fleet.observe_one(&node.host, |view| view.restart_job(node)).await?;
        let member = member_of(fleet.cluster(&node.cluster_id)?, node)?;
        member.remote.must(&member.admin, "stop Kafka", job.stop(start_follows)).await?;
        self.follow_job(member, settings.rejoin_timeout).await?;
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
                return Err(self.give_up(fleet, &underway, Trouble::NeverListened, settings).await);
            }
            Some(JobEnd::Rebooted(remote)) => fleet.replace_remote(&remote),
            Some(JobEnd::Done(_)) | None => {}
        }
        let rejoined = match self.rejoin(fleet, &underway, settings).await? {
            Ok(rejoined) => rejoined,
            Err(trouble) => return Err(self.give_up(fleet, &underway, trouble, settings).await),
        };
        let missing = rejoined.not_in_force(fleet, &underway.subject).await?;
        let Rejoined { node, snapshot, .. } = rejoined;
        fleet.forget(&node.host);
        fleet.forget_cluster_states();
        self.applied.restarted.push(node.host.clone());
        self.rolled.push((node.clone(), in_sync_set(&snapshot, node.id)));
        let cluster = fleet.cluster(&node.cluster_id)?;
        self.events.done(
            &node.host,
            format!("{} is back in sync after {:.1} s", node.unit, underway.began.elapsed().as_secs_f32()),
        );
        self.give_back_leaders(cluster, &node, snapshot, settings).await?;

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

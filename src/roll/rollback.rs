//! What becomes of a node that did not come back.

use super::gate::{Verdict, gate};
use super::rejoin::Rejoined;
use super::restart::Underway;
use super::roller::{Roller, Settings};
use super::watch::{JobEnd, log_of, member_of};
use crate::host::{Depth, Fleet, Job, Phase};
use crate::model::Error;

/// Why a node did not come back.
pub(super) enum Trouble {
    Exited,
    NeverListened,
    /// It listens, and this is what was awaited.
    Stalled(String),
}

impl Roller {
    /// Puts the old files back, if there are any and the cluster can spare the node once more.
    pub(super) async fn give_up(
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
            let stalled = |awaited| {
                format!("made no progress for {} s, waiting for {awaited}", settings.rejoin_timeout.as_secs())
            };
            let (what, is_spare_if_unsure) = match &trouble {
                Trouble::Exited => ("exited before it had rejoined".to_owned(), true),
                Trouble::NeverListened => (stalled("the new process to listen"), true),
                Trouble::Stalled(awaited) => (stalled(awaited), false),
            };
            if !matches!(trouble, Trouble::Exited) {
                let is_spare = cluster.snapshot(&[], Depth::Gate).await.map_or(is_spare_if_unsure, |mut snapshot| {
                    snapshot.stalled.insert(node.id);
                    gate(&snapshot, &[node.id].into(), &settings.waivers) == Verdict::Go
                });
                if !is_spare || !underway.job.can_roll_back() {
                    let job = member.remote.ledger(&member.admin).await?.jobs.remove(&node.unit);
                    let cause =
                        format!("{} {what}; it is left running{}", node.unit, log_of(member, job.as_ref()).await);
                    return Err(Error::task(cause).hint("the roll stops here; mend it, and run the same command again"));
                }
            }
            member.remote.must(&member.admin, "start the rollback", underway.job.roll_back()).await?;
            match self.follow_job(member, settings.rejoin_timeout).await? {
                JobEnd::Done(job) | JobEnd::Stalled(job) => Ok((what, job)),
                JobEnd::Rebooted(_) => Err(Error::task("the host rebooted during the rollback")),
            }
        };
        match attempt.await {
            Ok((what, job)) => self.after_rollback(fleet, underway, &what, &job, settings).await,
            Err(error) => error.on(&node.host),
        }
    }

    pub(super) async fn after_rollback(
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
        let files = match (underway.job.can_roll_back(), job.is_partly_restored) {
            (false, _) => "This run had not changed its files",
            (true, false) => "Its old files are back",
            (true, true) => "Its old files are back, but for some that were edited again since",
        };
        let mut state = "IT IS DOWN: it did not start again";
        if job.phase == Phase::Restored {
            state = "it runs again, but has not rejoined";
            if let Ok(Ok(Rejoined { node, snapshot, .. })) = self.rejoin(fleet, underway, settings).await {
                state = "it runs again, in sync";
                if let Ok(cluster) = fleet.cluster(&node.cluster_id) {
                    // The failure is what must be told; leaders that stay away return by themselves.
                    self.give_back_leaders(cluster, &node, snapshot, settings).await.ok();
                }
            }
        }
        Error::task(format!("{} {what}. {files}, and {state}.{log}", old.unit))
            .hint("the roll stops here, before the next host's turn")
            .on(&old.host)
    }
}

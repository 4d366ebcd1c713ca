//! One run at a time, and the holds that keep all runs off.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;

use super::patience::Patience;
use super::roller::{Roller, Settings};
use crate::host::{Cluster, Fleet, Identity, Phase};
use crate::model::{Error, Failure, Result};

impl Roller {
    /// Locks the hosts that the run changes, and every reachable node of the clusters that it restarts or alters.
    pub async fn lock(
        &self,
        fleet: &mut Fleet,
        changed: BTreeMap<String, Identity>,
        clusters: &BTreeMap<String, BTreeSet<i32>>,
    ) -> Result<()> {
        let mut hosts = changed.clone();
        for (id, nodes) in clusters {
            fleet.meet_peers(id, Some(nodes)).await;
            hosts.extend(
                fleet.cluster(id)?.members.values().map(|member| (member.node.host.clone(), member.admin.clone())),
            );
        }
        let attempts = hosts.iter().map(async |(name, who)| {
            match async { fleet.host(name)?.remote.lock(who, &self.holder).await }.await {
                Err(error) if error.failure == Failure::Refused || changed.contains_key(name) => Err(error),
                _ => Ok(()),
            }
        });
        join_all(attempts).await.into_iter().collect::<Result<()>>()?;
        for (id, nodes) in clusters {
            let locked = fleet.cluster(id)?.locked().filter(|member| nodes.contains(&member.node.id)).count();
            if locked * 2 <= nodes.len() {
                let cause = format!(
                    "only {locked} of the cluster's {} nodes could be locked, and a run needs a majority",
                    nodes.len()
                );
                return Err(
                    Error::refused(cause).hint("list every node in the inventory, in a group such as `brokers`")
                );
            }
        }
        Ok(())
    }

    /// Waits while an earlier run's restart job is at work on one of the hosts.
    pub async fn await_jobs(&self, fleet: &Fleet, hosts: &[String], settings: &Settings) -> Result<()> {
        let waits = hosts.iter().map(async |name| {
            let (host, mut patience) = (fleet.host(name)?, Patience::new(settings.rejoin_timeout));
            loop {
                self.interrupt.check()?;
                let ledger = host.remote.ledger(&host.admin).await?;
                match ledger.jobs.iter().find(|(_, job)| job.is_at_work()) {
                    // A start that hangs is for the proof to judge, which can roll it back.
                    Some((_, job)) if patience.is_spent() && job.phase == Phase::Starting => break,
                    Some((unit, _)) if patience.is_spent() => {
                        let cause = format!("an earlier run's restart of {unit} is still at work");
                        return Err(Error::refused(cause).hint("run again when it has ended").on(name));
                    }
                    Some((unit, _)) => {
                        self.events.waiting(name, format!("waiting for an earlier run's restart of {unit}"))
                    }
                    None => break,
                }
                patience.pause().await;
            }
            self.events.idle(name);
            Ok(())
        });
        join_all(waits).await.into_iter().collect()
    }

    /// Refuses if the cluster or one of `hosts` is held, and otherwise returns the nodes on held hosts.
    /// The answers also prove that this run still holds the lock on a majority.
    pub(super) async fn obey_holds<'a>(
        &self,
        cluster: &Cluster,
        hosts: impl IntoIterator<Item = &'a str>,
    ) -> Result<BTreeSet<i32>> {
        let hosts: BTreeSet<&str> = hosts.into_iter().collect();
        let ledgers =
            join_all(cluster.locked().map(async |member| (&member.node, member.remote.ledger(&member.admin).await)))
                .await;
        let (asked, mut lost, mut held) = (ledgers.len(), Vec::new(), BTreeSet::new());
        for (node, ledger) in ledgers {
            for hold in ledger.map_err(|error| lost.push(error)).map(|ledger| ledger.holds).unwrap_or_default() {
                if hold.whole_cluster || hosts.contains(node.host.as_str()) {
                    return Err(hold.refusal(&node.host));
                }
                held.insert(node.id);
            }
        }
        if lost.len() * 2 >= asked.max(1)
            && let Some(error) = lost.pop()
        {
            return Err(error.hint("the run has lost its lock; the same command finishes the job"));
        }
        Ok(held)
    }
}

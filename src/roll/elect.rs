//! Preferred leader elections, each confirmed in the metadata.

use std::collections::BTreeSet;

use super::patience::Patience;
use super::roller::{Roller, Settings};
use crate::host::{Cluster, Node, Snapshot, partition_name};
use crate::kafka::Partition;
use crate::model::{Error, Failure, Result, count, some_of};

/// The partitions that are off their preferred leader, with that replica.
pub(super) fn misplaced(snapshot: &Snapshot) -> impl Iterator<Item = (&Partition, i32)> {
    let preferred = snapshot.partitions.iter().filter_map(|partition| Some((partition, *partition.replicas.first()?)));
    preferred.filter(|(partition, preferred)| partition.leader != Some(*preferred))
}

impl Roller {
    /// `proof` has just shown the node in sync.
    pub(super) async fn give_back_leaders(
        &mut self,
        cluster: &Cluster,
        node: &Node,
        proof: Snapshot,
        settings: &Settings,
    ) -> Result<()> {
        // A hold stops the next step; this node's restart is still settled.
        if !node.is_broker() || self.obey_holds(cluster, [node.host.as_str()]).await.is_err() {
            return Ok(());
        }
        self.elect(cluster, &node.host, Some(proof), |preferred| preferred == node.id, settings).await.map(drop)
    }

    /// Over all partitions, but for those whose preferred replica is on a held host.
    pub async fn elect_all(
        &mut self,
        cluster: &Cluster,
        only: Option<&BTreeSet<i32>>,
        settings: &Settings,
    ) -> Result<()> {
        let held = self.obey_holds(cluster, []).await?;
        let is_wanted = |preferred| !held.contains(&preferred) && only.is_none_or(|only| only.contains(&preferred));
        let left = self.elect(cluster, "leaders", None, is_wanted, settings).await?;
        self.applied.leaders_misplaced += left.len();
        let text = match left.len() {
            0 if held.is_empty() && only.is_none() => "every partition is on its preferred leader".to_owned(),
            0 => "the brokers that are chosen and not held lead their partitions".to_owned(),
            number => format!(
                "{} cannot move, as the preferred replica is out of sync: {}",
                count(number, "partition"),
                some_of(&left)
            ),
        };
        self.events.done("leaders", text);
        Ok(())
    }

    /// Starts from `seen`, if that is given. Returns the partitions that it could not move.
    async fn elect(
        &mut self,
        cluster: &Cluster,
        subject: &str,
        mut seen: Option<Snapshot>,
        is_wanted: impl Fn(i32) -> bool,
        settings: &Settings,
    ) -> Result<Vec<String>> {
        let mut patience = Patience::new(settings.rejoin_timeout);
        let mut moved = BTreeSet::new();
        loop {
            let look = match seen.take() {
                Some(snapshot) => Ok(snapshot),
                None => self.glance(cluster).await?,
            };
            let awaited = match look {
                Err(no_evidence) => no_evidence,
                Ok(snapshot) => {
                    let wanted = misplaced(&snapshot).filter(|(_, preferred)| is_wanted(*preferred));
                    let (ready, unready): (Vec<_>, Vec<_>) =
                        wanted.partition(|(it, preferred)| snapshot.is_in_sync(it, *preferred));
                    if ready.is_empty() {
                        self.applied.leaders_moved += moved.len();
                        self.events.idle(subject);
                        return Ok(unready.into_iter().map(|(partition, _)| partition_name(partition)).collect());
                    }
                    patience.distance(ready.len(), 0);
                    let partitions: Vec<(String, i32)> =
                        ready.iter().map(|(it, _)| (it.topic.to_string(), it.index)).collect();
                    let elected = cluster
                        .ask(snapshot.admin_broker(), async |client| client.elect_preferred(&partitions).await)
                        .await;
                    let is_first = moved.is_empty();
                    moved.extend(partitions);
                    match elected {
                        // Kafka answers when it has made the change, so the next look most likely shows it.
                        Ok(()) if is_first => continue,
                        Ok(()) => format!("{} to move", count(ready.len(), "leader")),
                        Err(error) if error.failure == Failure::Task => error.cause,
                        Err(error) => return Err(error),
                    }
                }
            };
            if patience.is_spent() {
                let cause =
                    format!("the election made no progress for {} s, waiting for {awaited}", patience.limit.as_secs());
                return Err(Error::task(cause).hint("run `kmend elect` once the cluster is well"));
            }
            self.events.waiting(subject, format!("electing preferred leaders: waiting for {awaited}"));
            patience.pause().await;
        }
    }
}

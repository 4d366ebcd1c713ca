//! The commands that act on a cluster without a playbook: `elect`, `hold` and `release`.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use jiff::Timestamp;

use super::site::Site;
use crate::host::{Hold, View, all};
use crate::model::{Applied, Error, Result};

/// What `elect` would do.
pub struct Election {
    pub partitions: usize,
    /// By cluster: a host to take settings from, and the brokers that `--limit` leaves.
    clusters: BTreeMap<String, (String, Option<BTreeSet<i32>>)>,
    nodes: BTreeMap<String, BTreeSet<i32>>,
}

impl Site {
    pub async fn preview_election(&mut self) -> Result<Election> {
        let hosts = self.chosen_hosts()?;
        let is_limited = hosts.len() < self.kafka_hosts.len();
        let look = |view: &mut View| {
            let nodes = view.chosen_nodes()?;
            all(nodes.into_iter().map(|node| Ok((view.cluster(&node)?, node))))
        };
        let mut election = Election { partitions: 0, clusters: BTreeMap::new(), nodes: BTreeMap::new() };
        let mut states = BTreeMap::new();
        for found in self.fleet.observe(&hosts, look).await {
            for (state, node) in found? {
                let (_, only) = election
                    .clusters
                    .entry(node.cluster_id.clone())
                    .or_insert((node.host, is_limited.then(BTreeSet::new)));
                only.iter_mut().for_each(|only| only.extend([node.id]));
                states.insert(node.cluster_id, state);
            }
        }
        for (id, state) in states {
            let only = &election.clusters[&id].1;
            let chosen = state.loads.iter().filter(|(id, _)| only.as_ref().is_none_or(|only| only.contains(id)));
            election.partitions += chosen.map(|(_, load)| load.misplaced).sum::<usize>();
            election.nodes.insert(id, state.snapshot.nodes());
        }
        if election.clusters.is_empty() {
            return Err(Error::input("none of the hosts runs Kafka").hint("check the inventory"));
        }
        Ok(election)
    }

    pub async fn elect(mut self, election: Election) -> Applied {
        let work = async {
            self.roller.lock(&mut self.fleet, BTreeMap::new(), &election.nodes).await?;
            for (id, (host, only)) in &election.clusters {
                let settings = self.settings(host, None)?;
                self.roller.elect_all(self.fleet.cluster(id)?, only.as_ref(), &settings).await?;
            }
            match self.roller.applied.leaders_misplaced {
                0 => Ok(()),
                _ => Err(Error::refused("some preferred replicas are out of sync")
                    .hint("`kmend status` shows whose; elect again then")),
            }
        };
        let error = work.await.err();
        Applied { errors: error.into_iter().collect(), ..self.roller.applied }
    }

    /// With a `reason`, holds one host or, with no host, the whole cluster. With none, releases it.
    /// It takes no lock, so that it can stop a run that is under way.
    pub async fn set_hold(
        mut self,
        host: Option<&str>,
        reason: Option<(String, Option<Timestamp>)>,
    ) -> Result<Applied> {
        let hosts = match host {
            Some(host) if self.kafka_hosts.iter().any(|known| known == host) => vec![host.to_owned()],
            Some(host) => {
                let hint = crate::model::nearest(host, self.kafka_hosts.iter().map(String::as_str))
                    .map(|it| format!("did you mean {it}?"));
                return Err(Error {
                    hint,
                    ..Error::input(format!("{host} is not one of the inventory's Kafka hosts"))
                });
            }
            None => self.chosen_hosts()?,
        };
        let whole_cluster = host.is_none();
        let script = match reason {
            Some((reason, until)) => Hold { whole_cluster, reason, by: self.stamp.by.clone(), until }.write_script()?,
            None => Hold::release_script(whole_cluster),
        };
        hosts.iter().try_for_each(|name| self.fleet.add(name))?;
        let stores = hosts.iter().map(async |name| {
            let host = self.fleet.host(name)?;
            let said = host.remote.must(&host.admin, "store the hold", script.clone()).await?.stdout;
            Ok(said.is_empty().then(|| name.clone()))
        });
        let mut applied = Applied::default();
        for stored in join_all(stores).await {
            match stored {
                Ok(name) => applied.changed.extend(name),
                Err(error) => applied.errors.push(error),
            }
        }
        Ok(applied)
    }
}

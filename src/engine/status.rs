//! One row for each node.

use std::collections::BTreeSet;

use super::site::Site;
use crate::host::{ClusterState, Node, View, Viewed, all, attempt, parent, version_of_jar};
use crate::model::{Error, NodeStatus, Result, STATUS_VERSION, Status, count};
use crate::ssh::quote;

impl Site {
    pub async fn status(&mut self) -> Result<Status> {
        let hosts = self.chosen_hosts()?;
        self.events.waiting("status", format!("reading {}", count(hosts.len(), "host")));
        let look = |view: &mut View| {
            let (ledger, nodes) = (view.ledger(), view.chosen_nodes());
            let holds: Vec<String> = ledger?.holds.iter().map(|hold| hold.describe(view.host)).collect();
            Ok((all(nodes?.iter().map(|node| row(view, node)))?, holds))
        };
        let (mut status, mut holds) = (Status { version: STATUS_VERSION, ..Status::default() }, BTreeSet::new());
        for (name, seen) in hosts.iter().zip(self.fleet.observe(&hosts, look).await) {
            let Ok((rows, held)) = seen.map_err(|error| status.errors.push(error)) else { continue };
            status.hosts_without_kafka.extend(rows.is_empty().then(|| name.clone()));
            for (row, error) in rows {
                status.nodes.push(row);
                status.errors.extend(error.filter(|error| !status.errors.contains(error)));
            }
            holds.extend(held);
        }
        self.events.idle("status");
        Ok(Status { holds: holds.into_iter().collect(), ..status })
    }

    /// For the commands that take no playbook.
    pub(super) fn chosen_hosts(&self) -> Result<Vec<String>> {
        Some(self.limited(&self.kafka_hosts)).filter(|hosts| !hosts.is_empty()).ok_or_else(|| self.no_hosts())
    }
}

/// With the reason, if a running node's cluster could not be asked.
fn row(view: &mut View, node: &Node) -> Viewed<(NodeStatus, Option<Error>)> {
    let (cluster, pending, version, ledger) =
        (attempt(view.cluster(node)), view.owed_restart(node), version(view, node), view.ledger());
    let (cluster, mut restart_pending) = (cluster?, pending?);
    restart_pending
        .extend(ledger?.unfinished(node).map(|_| "an interrupted run left its restart unfinished".to_owned()));
    let load = cluster.as_ref().map(|cluster| cluster.load_of(node.id)).unwrap_or_default();
    let roles = [node.is_broker().then_some("broker"), node.is_controller().then_some("controller")];
    let status = NodeStatus {
        host: node.host.clone(),
        cluster: node.cluster_id.clone(),
        id: node.id,
        unit: node.unit.clone(),
        role: roles.into_iter().flatten().collect::<Vec<_>>().join(","),
        active_controller: cluster.as_ref().is_ok_and(|cluster| cluster.snapshot.active_controller == Some(node.id)),
        rack: node.properties.get("broker.rack").cloned(),
        kafka_version: version?,
        health: health(node, cluster.as_deref().ok()),
        leaders: load.leaders,
        preferred_leaders: load.preferred,
        restart_pending,
    };
    Ok((status, cluster.err().filter(|_| node.process.is_some())))
}

fn health(node: &Node, cluster: Option<&ClusterState>) -> String {
    let (snapshot, load) = match (&node.process, cluster) {
        (None, _) => return "stopped".to_owned(),
        (_, None) => return "unknown".to_owned(),
        (_, Some(cluster)) => (&cluster.snapshot, cluster.load_of(node.id)),
    };
    match load.replicas - load.in_sync {
        _ if node.is_broker() && !snapshot.answering.contains(&node.id) => "not answering".to_owned(),
        behind @ 1.. => format!("{} out of sync", count(behind, "replica")),
        _ if snapshot.voters.contains(&node.id) && !snapshot.sound_voters.contains(&node.id) => {
            "behind the quorum".to_owned()
        }
        _ => "ok".to_owned(),
    }
}

/// From the name of the jar that the process has open.
pub(super) fn version(view: &mut View, node: &Node) -> Viewed<Option<String>> {
    let Some(class_path) = node.process.as_ref().and_then(|process| process.class_path()) else { return Ok(None) };
    let folders: Vec<String> =
        class_path.split(':').filter(|it| it.ends_with('*')).map(|it| quote(parent(it))).collect();
    match class_path.split(':').find_map(version_of_jar) {
        None if !folders.is_empty() => {
            Ok(view.probe_text(format!("ls -- {}", folders.join(" ")))?.lines().find_map(version_of_jar))
        }
        version => Ok(version),
    }
}

//! Gathers the evidence that a restarted node has rejoined, and that its settings are in force.

use super::patience::Patience;
use super::proof::lack;
use super::restart::{Subject, Underway};
use super::rollback::Trouble;
use super::roller::{Roller, Settings};
use super::watch::{is_alive, member_of, work_done};
use crate::host::{Configs, Depth, Fleet, Node, OPEN_FILES, Snapshot, View, Viewed};
use crate::model::Result;

pub(super) struct Rejoined {
    /// With its new process.
    pub node: Node,
    /// The one that proved it.
    pub snapshot: Snapshot,
    /// What it runs with. A controller may not tell.
    pub configs: Option<Configs>,
}

fn running(view: &mut View, unit: &str) -> Viewed<Option<Node>> {
    Ok(view.nodes()?.into_iter().find(|node| node.unit == unit && node.process.is_some()))
}

/// Reads what the proof needs of the host while Kafka is still starting. The proof meets any failure again.
pub(super) async fn read_ahead(fleet: &mut Fleet, subject: &Subject) {
    let Node { host, unit, .. } = &subject.node;
    fleet.forget(host);
    let look = |view: &mut View| running(view, unit)?.map(|node| not_in_force(view, &node, None, subject)).transpose();
    fleet.observe_one(host, look).await.ok();
}

impl Roller {
    /// Waits for the proof.
    pub(super) async fn rejoin(
        &self,
        fleet: &mut Fleet,
        underway: &Underway,
        settings: &Settings,
    ) -> Result<Result<Rejoined, Trouble>> {
        let mut patience = Patience::new(settings.rejoin_timeout);
        let Some(node) = new_process(fleet, &underway.subject.node, &mut patience).await? else {
            return Ok(Err(Trouble::Exited));
        };
        fleet.enrol(fleet.host(&node.host)?.admin.clone(), node.clone()).await?;
        let (cluster, witnesses, mut configs) = (fleet.cluster(&node.cluster_id)?, [node.id], None);
        loop {
            let depth = if patience.is_time_to_measure() { Depth::Gate } else { Depth::Glance };
            let (snapshot, alive) = tokio::join!(cluster.snapshot(&witnesses, depth), is_alive(cluster, &node));
            if !alive? {
                return Ok(Err(Trouble::Exited));
            }
            let awaited = match snapshot {
                Err(error) => format!("the cluster to answer ({})", error.cause),
                Ok(snapshot) => {
                    let lack = lack(&snapshot, &node, underway.owed.as_ref());
                    let answers = snapshot.answering.contains(&node.id);
                    if configs.is_none() && (answers || lack.is_none()) {
                        configs = cluster.configs_of(node.id, None).await.ok();
                    }
                    // Up to 3.4 a broker listens before it recovers its logs. One in an ISR is busy with clients.
                    if node.is_broker() && !answers && snapshot.partitions.iter().all(|it| !it.isr.contains(&node.id)) {
                        patience.work(work_done(member_of(cluster, &node)?).await?);
                    }
                    match lack {
                        Some(lack) => {
                            patience.distance(lack.distance, lack.bytes);
                            lack.text
                        }
                        None if node.is_broker() && configs.is_none() => "the broker to report its settings".to_owned(),
                        None => return Ok(Ok(Rejoined { node, snapshot, configs })),
                    }
                }
            };
            if patience.is_spent() {
                return Ok(Err(Trouble::Stalled(awaited)));
            }
            self.events.waiting(&node.host, format!("{}: waiting for {awaited}", node.unit));
            patience.pause().await;
        }
    }
}

/// The node that has taken the place of `old`, unless it has exited.
async fn new_process(fleet: &mut Fleet, old: &Node, patience: &mut Patience) -> Result<Option<Node>> {
    if let Ok(Some(node)) = fleet.observe_one(&old.host, |view| running(view, &old.unit)).await
        && is_alive(fleet.cluster(&old.cluster_id)?, &node).await?
    {
        return Ok(Some(node));
    }
    let look = |view: &mut View| {
        let (node, status, jobs) =
            (running(view, &old.unit), view.unit_status(&old.unit), view.probe_text("systemctl list-jobs --no-legend"));
        Ok((node?, status?.is_active() || jobs?.contains(&old.unit)))
    };
    loop {
        fleet.forget(&old.host);
        match fleet.observe_one(&old.host, look).await? {
            (None, true) if !patience.is_spent() => patience.pause().await,
            (node, _) => return Ok(node),
        }
    }
}

impl Rejoined {
    /// What differs still, and what overrides it.
    pub async fn not_in_force(&self, fleet: &mut Fleet, subject: &Subject) -> Result<Option<String>> {
        let Node { host, unit, .. } = &self.node;
        let look = |view: &mut View| {
            let node = running(view, unit)?;
            not_in_force(view, node.as_ref().unwrap_or(&self.node), self.configs.as_ref(), subject)
        };
        if let Ok(None) = fleet.observe_one(host, look).await {
            return Ok(None);
        }
        // What was read while it started may have been too early: a JVM raises its own limit on open files.
        fleet.forget(host);
        fleet.observe_one(host, look).await
    }
}

fn not_in_force(view: &mut View, node: &Node, configs: Option<&Configs>, subject: &Subject) -> Viewed<Option<String>> {
    let (next, Some(process)) = (view.next_start_beside(node, configs)?, &node.process) else { return Ok(None) };
    let lost = process.flags_not_in_force(&subject.expected_flags);
    let mut missing = next.reasons;
    if missing.is_empty() && !lost.is_empty() {
        missing.push(lost.join(" "));
    }
    let has_more = subject.node.process.as_ref().is_none_or(|old| process.open_files > old.open_files);
    missing.extend(
        (subject.expects_more_open_files && !has_more).then(|| format!("{OPEN_FILES}: still {}", process.open_files.0)),
    );
    let script = next.launch.unit.start_command().into_iter().next().unwrap_or_default();
    let overridden = next.launch.unit.environment.iter().filter(|(name, variable)| {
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

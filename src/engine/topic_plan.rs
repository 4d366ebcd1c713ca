//! The part of a plan that is about topics.

use std::collections::BTreeSet;
use std::fmt::Write;

use indicatif::BinaryBytes;

use super::driver::Engine;
use super::review::concealed;
use super::topics::{Asked, TopicPlan, Topics};
use crate::guards::{bytes_to_copy, cure, judge_room, judge_topic, topic_notices};
use crate::host::{ClusterState, Holder, MIN_ISR, MoveRecord, Snapshot, TopicChange, Wishes, place};
use crate::kafka::Source;
use crate::model::{Change, ChangeKind, Plan, Result, Trip, count, some_of};
use crate::roll::{RATES, disks, validate_topics};

impl Engine {
    pub(super) async fn plan_topics(&mut self, plan: &mut Plan) -> Result<()> {
        self.topics = Topics::default();
        let clusters = self.asked_of_topics();
        for (id, asked) in &clusters {
            let state = self.site.fleet.topic_state(id, &asked.keys()).await?;
            let wishes = asked.wishes(&state.snapshot)?;
            let changes = state.topic_changes(&wishes, &asked.record)?;
            self.topics.declared += wishes.len();
            self.topics.differing += changes.len();
            let of_cluster = if clusters.len() > 1 { format!(" of cluster {id}") } else { String::new() };
            let shown = shown(asked, &changes, &state.snapshot);
            let shown = shown.map(|change| Change { target: format!("{}{of_cluster}", change.target), ..change });
            let shown: Vec<Change> = shown.collect();
            self.topics.differences.extend(shown.iter().map(|change| (asked.host, change.clone())));
            if self.is_limited() {
                let targets: Vec<String> = shown.into_iter().map(|change| change.target).collect();
                let note = format!("{} must change too, which a run without --limit does", some_of(&targets));
                self.findings[asked.host].notes.extend((!targets.is_empty()).then_some(note));
                continue;
            }
            plan.cluster.extend(shown);
            if changes.is_empty() && asked.record.is_empty() && asked.uncertain.is_empty() {
                continue;
            }

            let mut trips: Vec<Trip> = changes.iter().flat_map(|change| judge_topic(change, &state)).collect();
            if asked.is_hidden {
                trips.iter_mut().for_each(|trip| trip.message = concealed(&trip.message));
            }
            let copies = changes.iter().any(|change| change.copies().is_some());
            if copies {
                trips.extend(self.size_up_copies(id, asked, &state, &wishes).await?);
            }
            let waivers = self.topic_settings(asked.host)?.waivers;
            plan.guards.extend(trips.into_iter().filter(|trip| !waivers.allow(trip)));
            if copies || !asked.record.is_empty() {
                self.check_rights(id, true).await?;
            }
            Box::pin(validate_topics(self.site.fleet.cluster(id)?, &state, &changes)).await?;
            let planned = TopicPlan {
                host: asked.host,
                throttle: asked.throttle,
                changes: changes.into_iter().map(|change| (change.name.clone(), change)).collect(),
                is_unfinished: !asked.record.is_empty(),
                is_in_flight: !asked.record.partitions.is_disjoint(&state.snapshot.reassigning),
                forecast: state.forecast(&wishes, &asked.record),
                blocking: BTreeSet::new(),
            };
            self.topics.plans.insert(id.clone(), planned);
        }
        Ok(())
    }

    /// Sizes move all the time, so they are notes and no part of a diff.
    async fn size_up_copies(
        &mut self,
        id: &str,
        asked: &Asked,
        state: &ClusterState,
        wishes: &Wishes,
    ) -> Result<Vec<Trip>> {
        let snapshot = &state.snapshot;
        let moves = place(snapshot, &state.racks(&snapshot.brokers), |topic| wishes.get(topic)?.replicas);
        let disks = disks(self.site.fleet.cluster(id)?, snapshot, &moves).await?;
        let incoming = bytes_to_copy(&moves, &disks);
        let notes = &mut self.findings[asked.host].notes;
        notes.insert(format!(
            "new replicas of {} take {} to copy, at up to {} a second for each broker",
            count(moves.len(), "partition"),
            BinaryBytes(incoming.values().copied().fold(0, u64::saturating_add)),
            BinaryBytes(asked.throttle),
        ));
        let is_ours = |id: i32| asked.record.loans.iter().any(|loan| loan.holder == Holder::Broker(id));
        let has_rate = |id: &&i32| {
            let configs = RATES.iter().filter_map(|key| state.configs.get(id)?.get(*key));
            !is_ours(**id) && configs.into_iter().any(|config| config.source == Source::DynamicBroker)
        };
        let throttled: Vec<&i32> = snapshot.brokers.iter().filter(has_rate).collect();
        if !throttled.is_empty() {
            notes.insert(format!("someone else's throttle stays, and sets the pace, on broker {}", some_of(throttled)));
        }
        if !snapshot.reassigning.is_subset(&asked.record.partitions) {
            notes.insert("the copying waits until someone else's reassignment has ended".to_owned());
        }
        Ok(judge_room(&incoming, &disks))
    }

    /// Whether the run copies replicas in the cluster of a broker on this host.
    pub(super) fn copies_replicas_on(&self, host: &str) -> bool {
        self.topics.plans.iter().any(|(id, plan)| {
            let mut members = self.site.fleet.cluster(id).into_iter().flat_map(|cluster| cluster.members.values());
            members.any(|it| it.node.host == host && it.node.is_broker()) && plan.copies_replicas()
        })
    }
}

/// Each trip names its own cure; this is all of them, to paste.
pub(super) fn cure_for_all(snapshot: &Snapshot, trips: &[Trip]) -> Option<String> {
    let cures: Vec<String> = trips.iter().filter_map(|trip| cure(snapshot, trip.topic.as_ref()?)).collect();
    (cures.len() > 1).then(|| format!("to cure all that block the roll, apply kmend_topics: [{}]", cures.join(", ")))
}

fn shown<'a>(asked: &'a Asked, changes: &'a [TopicChange], snapshot: &'a Snapshot) -> impl Iterator<Item = Change> {
    let known = changes.iter().map(|change| Change {
        clients_notice: if asked.is_hidden { Vec::new() } else { topic_notices(change) },
        ..Change::new(ChangeKind::Topic, format!("topic {}", change.name), diff(change, snapshot, asked))
    });
    let uncertain = asked.uncertain.iter();
    let uncertain =
        uncertain.map(|name| Change::new(ChangeKind::Unknown, format!("topic {name}"), "known after apply\n"));
    unfinished(&asked.record).into_iter().chain(known).chain(uncertain)
}

fn unfinished(record: &MoveRecord) -> Option<Change> {
    let topics: BTreeSet<&String> = record.partitions.iter().map(|(topic, _)| topic).collect();
    let mut diff = match topics.is_empty() {
        true => "an earlier run left its throttle, which will be removed\n".to_owned(),
        false => format!(
            "an earlier run began to copy {}; that will be finished, and its throttle removed\n",
            some_of(topics)
        ),
    };
    if record.loans.iter().any(|loan| loan.key == MIN_ISR) {
        let _ = writeln!(diff, "{MIN_ISR} will be put back");
    }
    (!record.is_empty()).then(|| Change::new(ChangeKind::Unfinished, "the reassignment", diff))
}

fn diff(change: &TopicChange, snapshot: &Snapshot, asked: &Asked) -> String {
    let mut diff = if change.is_new { "new\n".to_owned() } else { String::new() };
    let mut line = |key: &str, from: Option<String>, to: &str| {
        diff.extend(from.filter(|_| !change.is_new).map(|from| format!("-{key}={from}\n")));
        let _ = writeln!(diff, "+{key}={to}");
    };
    for (key, raise) in [("partitions", change.partitions), ("replication_factor", change.replicas)] {
        raise.iter().for_each(|raise| line(key, Some(raise.from.to_string()), &raise.to.to_string()));
    }
    for setting in &change.config {
        let origin = if setting.is_inherited { " (inherited)" } else { "" };
        match asked.is_hidden {
            true => line(&setting.key, None, "********"),
            false => line(&setting.key, setting.from.as_ref().map(|from| format!("{from}{origin}")), &setting.to),
        }
    }
    let min_isr = snapshot.min_isr.get(change.name.as_str()).map_or(0, |min_isr| min_isr.value);
    if let Some(raise) = change.copies().filter(|raise| raise.from < min_isr) {
        let _ = writeln!(diff, " {MIN_ISR} is {} while the replicas are copied, so that writes go on", raise.from);
    }
    diff
}

//! Changes topics: only as the preview showed, in an order that keeps them writable, and with proof.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::patience::Patience;
use super::roller::{Roller, Settings};
use super::throttle::LEADER_REPLICAS;
use crate::guards::{Waivers, judge_topic};
use crate::host::{Cluster, ClusterState, MIN_ISR, MoveRecord, Record, Setting, TopicChange, Wishes};
use crate::kafka::{ConfigChange, NewTopic, Resource};
use crate::model::{Error, Failure, Result, some_of};

pub(super) const SUBJECT: &str = "topics";

/// By topic.
pub type TopicChanges = BTreeMap<String, TopicChange>;

/// Those of existing topics; a new one is created with its own.
fn config_changes(changes: &[TopicChange], is_wanted: impl Fn(&Setting) -> bool) -> Vec<ConfigChange> {
    let of_topic = |change: &TopicChange| {
        let settings = change.config.iter().filter(|it| !change.is_new && is_wanted(it));
        let settings: Vec<_> = settings.map(|it| (it.key.clone(), Some(it.to.clone()))).collect();
        (!settings.is_empty()).then(|| (Resource::Topic(change.name.clone()), settings))
    };
    changes.iter().filter_map(of_topic).collect()
}

/// Has Kafka check the values, and the login's rights on the topics, without changing anything.
pub async fn validate_topics(cluster: &Cluster, state: &ClusterState, changes: &[TopicChange]) -> Result<()> {
    let new: Vec<NewTopic> = changes.iter().filter_map(TopicChange::new_topic).collect();
    let grown: Vec<String> =
        changes.iter().filter(|it| it.added_partitions().is_some()).map(|it| it.name.clone()).collect();
    let throttled = changes.iter().filter(|change| change.copies().is_some());
    let throttle = || vec![(LEADER_REPLICAS.to_owned(), Some("*".to_owned()))];
    let throttles: Vec<ConfigChange> =
        throttled.map(|change| (Resource::Topic(change.name.clone()), throttle())).collect();
    let configs = config_changes(changes, |_| true);
    let validated = cluster.ask(state.snapshot.admin_broker(), async |client| {
        client.create_topics(&new, true).await?;
        client.alter_many_configs(&configs, true).await?;
        client.alter_many_configs(&throttles, true).await?;
        client.may_add_partitions(&grown).await
    });
    // The broker that was asked has no part in what is wrong with a value.
    Box::pin(validated).await.map_err(|error| match error.failure {
        Failure::Input => Error { host: None, ..error }.hint("correct it in kmend_topics, or in the kafka_topic task"),
        _ => error,
    })
}

/// The cluster as it is this moment, and what it still lacks.
pub async fn remaining(cluster: &Cluster, wishes: &Wishes) -> Result<(Arc<ClusterState>, Vec<TopicChange>)> {
    let keys: BTreeSet<String> = wishes.values().flat_map(|wish| wish.config.keys().cloned()).collect();
    let state = cluster.with_topics(Arc::new(Box::pin(cluster.settled_state()).await?), &keys).await?;
    let changes = state.topic_changes(wishes, &MoveRecord::default())?;
    Ok((state, changes))
}

impl Roller {
    /// First finishes what an interrupted run left. `throttle` is in bytes a second.
    pub async fn change_topics(
        &mut self,
        cluster: &Cluster,
        planned: &TopicChanges,
        throttle: u64,
        settings: &Settings,
    ) -> Result<()> {
        self.interrupt.check()?;
        self.obey_holds(cluster, []).await?;
        let record = Box::pin(self.resume_copies(cluster, throttle, settings)).await?;
        let wishes: Wishes = planned.iter().map(|(name, change)| (name.clone(), change.wish())).collect();
        let (state, changes) = self.reviewed(cluster, planned, &wishes, settings).await?;
        if !changes.is_empty() {
            let step = format!("kafka_topic: {}", some_of(changes.iter().map(|change| &change.name)));
            self.journal(cluster, None, &Record::of_step(&self.stamp, &step)).await?;
        }

        let (new, configs) = (
            Vec::from_iter(changes.iter().filter_map(TopicChange::new_topic)),
            config_changes(&changes, |setting| setting.key != MIN_ISR),
        );
        let first = cluster.ask(state.snapshot.admin_broker(), async |client| {
            client.create_topics(&new, false).await?;
            client.alter_many_configs(&configs, false).await
        });
        Box::pin(first).await?;
        let wanted: BTreeMap<&str, usize> =
            changes.iter().filter_map(|it| Some((&*it.name, it.copies()?.to))).collect();
        if !wanted.is_empty() {
            Box::pin(self.copy_replicas(cluster, &wanted, record, throttle, settings)).await?;
        }

        // New partitions get as many replicas as the old ones have, and a higher min ISR needs those in sync.
        let is_last = |change: &TopicChange| {
            change.added_partitions().is_some() || !change.is_new && change.config.iter().any(|it| it.key == MIN_ISR)
        };
        let last: Wishes = changes.iter().filter(|it| is_last(it)).map(|it| (it.name.clone(), it.wish())).collect();
        if !last.is_empty() {
            Box::pin(self.finish_topics(cluster, planned, &last, settings)).await?;
        }
        Box::pin(self.prove_topics(cluster, &wishes, settings)).await?;
        self.applied.topics += changes.len();
        for (verb, is_new) in [("created", true), ("changed", false)] {
            let names: Vec<&str> = changes.iter().filter(|it| it.is_new == is_new).map(|it| &*it.name).collect();
            if !names.is_empty() {
                self.events.done(SUBJECT, format!("{verb} {}", some_of(names)));
            }
        }
        self.events.idle(SUBJECT);
        Ok(())
    }

    /// What is left to do, if that is still what the plan showed and the guards allow.
    async fn reviewed(
        &self,
        cluster: &Cluster,
        planned: &TopicChanges,
        wishes: &Wishes,
        settings: &Settings,
    ) -> Result<(Arc<ClusterState>, Vec<TopicChange>)> {
        self.interrupt.check()?;
        self.obey_holds(cluster, []).await?;
        let (state, changes) = remaining(cluster, wishes).await?;
        if let Some(moved) = changes.iter().find(|it| planned.get(&it.name).is_none_or(|plan| !it.is_rest_of(plan))) {
            let error = Error::refused(format!("topic {} has changed since the preview", moved.name));
            return Err(error.hint("run again to review a fresh plan"));
        }
        settings.heed(changes.iter().flat_map(|change| judge_topic(change, &state)))?;
        Ok((state, changes))
    }

    async fn finish_topics(
        &self,
        cluster: &Cluster,
        planned: &TopicChanges,
        wishes: &Wishes,
        settings: &Settings,
    ) -> Result<()> {
        let changes = || wishes.keys().filter_map(|name| planned.get(name));
        let raises_min_isr = changes().flat_map(|change| &change.config).any(|it| it.higher_min_isr().is_some());
        if raises_min_isr || changes().any(|change| change.partitions.is_some()) {
            let waivers = if raises_min_isr { Waivers::default() } else { settings.waivers.clone() };
            self.pass_gate(cluster, &BTreeSet::new(), &Settings { waivers, ..settings.clone() }).await?;
        }
        // Copying can have taken hours.
        let (state, changes) = self.reviewed(cluster, planned, wishes, settings).await?;
        let totals = changes.iter().filter_map(|change| Some((change.name.clone(), change.added_partitions()?.to)));
        let (totals, min_isrs) = (Vec::from_iter(totals), config_changes(&changes, |setting| setting.key == MIN_ISR));
        let last = cluster.ask(state.snapshot.admin_broker(), async |client| {
            client.add_partitions(&totals).await?;
            client.alter_many_configs(&min_isrs, false).await
        });
        Box::pin(last).await
    }

    async fn prove_topics(&self, cluster: &Cluster, wishes: &Wishes, settings: &Settings) -> Result<()> {
        let mut patience = Patience::new(settings.rejoin_timeout);
        loop {
            let awaited = match remaining(cluster, wishes).await {
                Ok((_, changes)) if changes.is_empty() => return Ok(()),
                Ok((_, changes)) => format!("the changes to {}", some_of(changes.iter().map(|it| &it.name))),
                Err(error) if error.failure == Failure::Task => format!("the changes ({})", error.cause),
                Err(error) => return Err(error),
            };
            if patience.is_spent() {
                let cause = format!("after {} s Kafka still does not show {awaited}", patience.limit.as_secs());
                return Err(Error::task(cause).hint("see the controller's log, and run again"));
            }
            self.interrupt.check()?;
            self.events.waiting(SUBJECT, format!("waiting for Kafka to show {awaited}"));
            patience.pause().await;
        }
    }
}

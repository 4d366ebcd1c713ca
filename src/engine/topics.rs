//! Merges what the hosts ask of topics, and in an apply makes each change when a task has asked for it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::binding::unplanned;
use super::driver::Engine;
use crate::host::{Declaration, MoveRecord, Snapshot, State, TopicRequest, Wishes, digest, wishes};
use crate::model::{Change, Error, Result};
use crate::roll::{Settings, TopicChanges, remaining};

/// What the hosts ask of one cluster.
#[derive(Default)]
pub(super) struct Asked {
    /// The first that asks.
    pub host: usize,
    /// Each distinct list of declarations, with a host that has it.
    lists: BTreeMap<Vec<Declaration>, String>,
    /// The lowest.
    pub throttle: u64,
    pub record: MoveRecord,
    pub is_hidden: bool,
    /// Names and patterns that change if their task runs, which only an apply can tell.
    pub uncertain: BTreeSet<String>,
}

impl Asked {
    pub fn keys(&self) -> BTreeSet<String> {
        self.lists.keys().flatten().flat_map(|it| it.wish.settings()).map(|(key, _)| key.clone()).collect()
    }

    pub fn wishes(&self, snapshot: &Snapshot) -> Result<Wishes> {
        let mut merged = Wishes::new();
        for (declarations, host) in &self.lists {
            for (topic, wish) in wishes(declarations, snapshot) {
                merged.entry(topic.clone()).or_default().merge(wish).map_err(|what| {
                    let error = Error::input(format!("hosts ask for different values of {what} for topic {topic}"));
                    error.hint("a topic belongs to the cluster, so declare it once for all of its hosts").on(host)
                })?;
            }
        }
        Ok(merged)
    }
}

/// What the preview showed for one cluster.
#[derive(Default)]
pub(super) struct TopicPlan {
    pub host: usize,
    pub throttle: u64,
    /// Those not yet made.
    pub changes: TopicChanges,
    pub is_unfinished: bool,
    /// Kafka is still copying for the earlier run.
    pub is_in_flight: bool,
    /// The cluster once they are made.
    pub forecast: Snapshot,
    /// The topics that would block a roll as they are.
    pub blocking: BTreeSet<String>,
}

impl TopicPlan {
    pub fn copies_replicas(&self) -> bool {
        self.changes.values().any(|change| change.copies().is_some())
    }
}

#[derive(Default)]
pub(super) struct Topics {
    /// By cluster, for those that the run alters and so locks.
    pub plans: BTreeMap<String, TopicPlan>,
    /// All that differs, under `--limit` too, each with the first host that asks.
    pub differences: Vec<(usize, Change)>,
    /// How many topics the playbook looks after, and how many of those differ.
    pub declared: usize,
    pub differing: usize,
    /// Digests of the requests that the apply has dealt with.
    settled: HashSet<u64>,
}

fn identity(request: &TopicRequest) -> u64 {
    digest((&request.cluster, &request.declarations))
}

impl Engine {
    pub(super) fn is_limited(&self) -> bool {
        self.programs.iter().any(|program| program.is_limited)
    }

    /// By cluster.
    pub(super) fn asked_of_topics(&self) -> BTreeMap<String, Asked> {
        let mut clusters: BTreeMap<String, Asked> = BTreeMap::new();
        for (host, run) in self.runs.iter().enumerate() {
            let mut lists: BTreeMap<&String, Vec<Declaration>> = BTreeMap::new();
            for (request, edit) in run.staged.topic_requests() {
                let first = || Asked { host, throttle: request.throttle, ..Asked::default() };
                let asked = clusters.entry(request.cluster.clone()).or_insert_with(first);
                asked.throttle = asked.throttle.min(request.throttle);
                asked.record.absorb(request.record.clone());
                asked.is_hidden |= edit.hidden;
                if edit.after != State::Unknown {
                    lists.entry(&request.cluster).or_default().extend(request.declarations.iter().cloned());
                } else if edit.was_unmet() {
                    asked.uncertain.extend(request.declarations.iter().map(|it| it.name.clone()));
                }
            }
            for (cluster, list) in lists {
                clusters.entry(cluster.clone()).or_default().lists.entry(list).or_insert_with(|| run.name.clone());
            }
        }
        clusters
    }

    /// Those of the host's first play that declares topics.
    pub(super) fn topic_settings(&self, host: usize) -> Result<Settings> {
        let name = &self.runs[host].name;
        let play = self.programs.iter().position(|program| {
            program.hosts.contains(name) && program.tasks.iter().any(|task| task.module.name == "kafka_topic")
        });
        play.map_or_else(|| self.first_settings(name), |play| self.site.settings(name, self.playbook.plays.get(play)))
    }

    /// In an apply, changes the topics that tasks have named since the last call.
    pub(super) async fn settle_topics(&mut self) -> Result<()> {
        let Some(previews) = self.plan.as_ref().filter(|_| !self.is_limited()) else { return Ok(()) };
        // By cluster: the declarations that the preview had, and those that it could not know.
        let mut due: BTreeMap<String, [Vec<Declaration>; 2]> = BTreeMap::new();
        for (run, preview) in self.runs.iter().zip(previews) {
            let known = preview.staged.topic_requests().filter(|(_, edit)| edit.after != State::Unknown);
            let known = std::cell::LazyCell::new(|| known.map(|(it, _)| identity(it)).collect::<HashSet<_>>());
            for (request, _) in run.staged.topic_requests().filter(|(it, _)| self.topics.settled.insert(identity(it))) {
                let is_new = !known.contains(&identity(request));
                if is_new && !request.declarations.is_empty() && preview.uncertain.is_empty() && !run.after_opaque {
                    return Err(unplanned("what the play asks of topics").on(&run.name));
                }
                due.entry(request.cluster.clone()).or_default()[usize::from(is_new)]
                    .extend(request.declarations.clone());
            }
        }
        for (cluster, [foreseen, unforeseen]) in due {
            let planned = self.topics.plans.get_mut(&cluster).map(|plan| &mut plan.changes);
            let names = planned.map(|changes| named(&foreseen, changes)).unwrap_or_default();
            Box::pin(self.make_planned(&cluster, names)).await?;
            if !unforeseen.is_empty() {
                Box::pin(self.make_unforeseen(&cluster, &unforeseen)).await?;
            }
        }
        Ok(())
    }

    /// The cure for a blocked roll comes first, wherever its task stands.
    pub(super) async fn clear_way_for_roll(&mut self, cluster: &str) -> Result<()> {
        let blocking = self.topics.plans.get(cluster).map(|plan| plan.blocking.clone()).unwrap_or_default();
        Box::pin(self.make_planned(cluster, blocking)).await
    }

    async fn make_planned(&mut self, cluster: &str, names: BTreeSet<String>) -> Result<()> {
        let Some(plan) = self.topics.plans.get_mut(cluster) else { return Ok(()) };
        let changes: TopicChanges = names.iter().filter_map(|name| plan.changes.remove_entry(name)).collect();
        if !std::mem::take(&mut plan.is_unfinished) && changes.is_empty() {
            return Ok(());
        }
        let (host, throttle) = (plan.host, plan.throttle);
        let settings = self.topic_settings(host)?;
        Box::pin(self.site.roller.change_topics(self.site.fleet.cluster(cluster)?, &changes, throttle, &settings)).await
    }

    /// What the plan showed as known after apply. The guards speak as it is made.
    async fn make_unforeseen(&mut self, id: &str, declarations: &[Declaration]) -> Result<()> {
        let Some(asked) = self.asked_of_topics().remove(id) else { return Ok(()) };
        let cluster = self.site.fleet.cluster(id)?;
        let snapshot = cluster.settled_state().await?.snapshot;
        let mut wishes = asked.wishes(&snapshot)?;
        let names = named(declarations, &mut wishes);
        wishes.retain(|topic, _| names.contains(topic));
        let (_, changes) = remaining(cluster, &wishes).await?;
        if changes.is_empty() && asked.record.is_empty() {
            return Ok(());
        }
        if !self.topics.plans.contains_key(id) {
            let nodes = [(id.to_owned(), snapshot.nodes())].into();
            self.site.roller.lock(&mut self.site.fleet, BTreeMap::new(), &nodes).await?;
            self.topics.plans.insert(id.to_owned(), TopicPlan::default());
        }
        let changes = changes.into_iter().map(|change| (change.name.clone(), change)).collect();
        let (cluster, settings) = (self.site.fleet.cluster(id)?, self.topic_settings(asked.host)?);
        Box::pin(self.site.roller.change_topics(cluster, &changes, asked.throttle, &settings)).await
    }
}

fn named<T>(declarations: &[Declaration], topics: &mut BTreeMap<String, T>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    declarations.iter().for_each(|it| names.extend(it.among(topics).into_iter().map(|(name, _)| name.clone())));
    names
}

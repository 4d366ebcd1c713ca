//! The changes to topics and dynamic configs in a saved plan, and whether the cluster has since got there.

use std::collections::{BTreeMap, HashMap};

use super::super::diff::target_name;
use super::super::driver::Engine;
use super::record::record;
use crate::formats::secrets::MASK;
use crate::host::{ClusterStates, Target, Wish, Wishes, same_value, value_from};
use crate::kafka::{Config, Source};
use crate::model::{After, ChangeKind, Plan, Result, SavedChange};

impl Engine {
    pub(super) fn saved_cluster(&mut self, plan: &Plan) -> Result<Vec<SavedChange>> {
        let dynamic = self.dynamic_changes()?.into_iter().map(|(key, edit)| (Target::Dynamic(key), edit));
        let dynamic: HashMap<_, _> = dynamic.map(|(target, edit)| (target_name(&target), (target, edit))).collect();
        let saved = plan.cluster.iter().map(|change| {
            let mut saved = record(change, dynamic.get(&change.target).map(|(target, edit)| (target, edit)));
            if change.kind == ChangeKind::Topic && saved.target == change.target && !saved.diff.contains(MASK) {
                saved.after = self.topic_after(&change.target);
            }
            saved
        });
        Ok(saved.collect())
    }

    /// `target` is `topic NAME`, or with several clusters `topic NAME of cluster ID`.
    fn topic_after(&self, target: &str) -> Option<After> {
        let mut words = target.split(' ');
        let (name, id) = (words.nth(1)?, words.next_back());
        let (cluster, plan) = self.topics.plans.iter().find(|(cluster, _)| id.is_none_or(|id| id == *cluster))?;
        let Wish { partitions, replicas, config } = plan.changes.get(name)?.wish();
        Some(After::Topic { cluster: cluster.clone(), name: name.to_owned(), partitions, replicas, config })
    }

    /// For each change, whether its target is at its "after".
    pub(super) async fn reached_in_cluster(&mut self, changes: &[SavedChange]) -> Result<Vec<bool>> {
        let mut wishes: BTreeMap<&String, Wishes> = BTreeMap::new();
        for after in changes.iter().flat_map(|change| &change.after) {
            if let After::Topic { cluster, name, partitions, replicas, config } = after {
                let wish = Wish { partitions: *partitions, replicas: *replicas, config: config.clone() };
                wishes.entry(cluster).or_default().insert(name.clone(), wish);
            }
        }
        // A cluster that this run asks nothing of keeps all its topics here.
        let mut unmet = wishes.clone();
        for (cluster, asked) in self.asked_of_topics() {
            let (Some(wishes), Some(unmet)) = (wishes.get(&cluster), unmet.get_mut(&cluster)) else { continue };
            let keys = wishes.values().flat_map(|wish| wish.config.keys().cloned()).collect();
            let state = self.site.fleet.topic_state(&cluster, &keys).await?;
            *unmet =
                state.topic_changes(wishes, &asked.record)?.iter().map(|it| (it.name.clone(), it.wish())).collect();
        }
        let is_reached = |change: &SavedChange| match &change.after {
            Some(After::Topic { cluster, name, .. }) => !unmet[cluster].contains_key(name),
            _ => is_set(self.site.fleet.states(), change),
        };
        Ok(changes.iter().map(is_reached).collect())
    }
}

fn is_set(clusters: &ClusterStates, change: &SavedChange) -> bool {
    let Some(After::Dynamic { cluster, broker, key, value }) = &change.after else { return false };
    let Some(Ok(state)) = clusters.get(cluster) else { return false };
    let source = if broker.is_some() { Source::DynamicBroker } else { Source::DynamicCluster };
    let has_it =
        |config: &Config| value_from(config, key, source).is_some_and(|it| same_value(&config.kind, it, value));
    let nodes = state.configs.iter().filter(|(id, _)| broker.is_none_or(|broker| broker == **id));
    nodes.filter_map(|(_, configs)| configs.get(key)).any(has_it)
}

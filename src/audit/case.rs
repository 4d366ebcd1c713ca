//! All that the rules know of one cluster.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::finding::Finding;
use super::profile::Profile;
use crate::engine::{ClusterEvidence, NodeEvidence};
use crate::host::{Snapshot, SurveyedTopic};
use crate::kafka::Partition;

/// The subject of a finding about no one host, topic or setting.
pub const CLUSTER: &str = "cluster";

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub cluster: &'a ClusterEvidence,
    /// Those on the selected hosts, by id.
    pub nodes: &'a HashMap<i32, &'a NodeEvidence>,
    pub profile: &'a Profile,
    /// The keys that any of its hosts names in `kmend_properties`.
    pub declared: &'a BTreeSet<String>,
    /// Of the checked producers, the file of the one that may send the largest request, and that size.
    pub largest_request: Option<(&'a str, u64)>,
    pub today: jiff::civil::Date,
}

impl<'a> Case<'a> {
    pub fn snapshot(self) -> &'a Snapshot {
        &self.cluster.state.snapshot
    }

    pub fn topics(self) -> &'a [SurveyedTopic] {
        &self.cluster.survey.topics
    }

    pub fn partitions(self, topic: &SurveyedTopic) -> &'a [Partition] {
        &self.snapshot().partitions[topic.partitions.clone()]
    }

    /// Those on the selected hosts.
    pub fn brokers(self) -> impl Iterator<Item = &'a NodeEvidence> + Clone {
        self.cluster.nodes.iter().filter(|it| it.node.is_broker())
    }

    pub fn broker(self, id: i32) -> Option<&'a NodeEvidence> {
        self.nodes.get(&id).copied().filter(|it| it.node.is_broker())
    }

    pub fn name(self, id: i32) -> String {
        self.cluster.names.get(&id).cloned().unwrap_or_else(|| format!("node {id}"))
    }

    /// What a node runs with, or what its file says if it does not answer.
    pub fn setting(self, id: i32, key: &str) -> Option<&'a str> {
        let value = match self.cluster.state.configs.get(&id) {
            Some(running) => running.get(key)?.value.as_deref(),
            None => self.nodes.get(&id)?.node.properties.get(key).map(String::as_str),
        };
        value.map(str::trim).filter(|value| !value.is_empty())
    }

    /// Brokers and controllers, whether Kafka or a host told of them.
    pub fn node_ids(self) -> BTreeSet<i32> {
        self.snapshot().nodes().into_iter().chain(self.cluster.nodes.iter().map(|it| it.node.id)).collect()
    }

    pub fn broker_ids(self) -> BTreeSet<i32> {
        self.snapshot().brokers.iter().copied().chain(self.brokers().map(|it| it.node.id)).collect()
    }

    /// Each broker's id and value.
    pub fn settings(self, key: &'a str) -> impl Iterator<Item = (i32, &'a str)> {
        self.broker_ids().into_iter().filter_map(move |id| Some((id, self.setting(id, key)?)))
    }

    pub fn profile_sets(self, key: &str) -> bool {
        self.profile.properties.contains_key(key) || self.profile.property_floors.contains_key(key)
    }
}

impl Finding {
    pub(super) fn with_property(self, key: &str, value: impl Into<Value>) -> Self {
        self.setting("kmend_properties", map([(key, value.into())]))
    }

    /// For the topic that is the finding's subject.
    pub(super) fn with_topic(self, replicas: Option<usize>, config: Vec<(&str, Value)>) -> Self {
        let name = ("name", self.subject.as_str().into());
        let replicas = replicas.map(|replicas| ("replication_factor", replicas.into()));
        let config = (!config.is_empty()).then(|| ("config", map(config)));
        self.setting("kmend_topics", Value::Array(vec![map([name].into_iter().chain(replicas).chain(config))]))
    }

    pub(super) fn with_config(self, key: &str, value: impl Into<Value>) -> Self {
        self.with_topic(None, vec![(key, value.into())])
    }
}

fn map<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Object(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

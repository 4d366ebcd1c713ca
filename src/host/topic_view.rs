//! Topics in the staged view: reading them, staging requests, and the cluster as those will leave it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use super::cluster::Cluster;
use super::cluster_state::{ClusterState, MIN_ISR, MinIsr, Snapshot};
use super::move_record::{Holder, MoveRecord};
use super::node::Node;
use super::placement::place;
use super::staged::{Edit, Staged, State, Target, digest};
use super::topic_changes::TopicDetails;
use super::topics::{TopicRequest, Wishes, wishes};
use super::view::{Halt, View, Viewed, Want};
use crate::kafka::{Partition, Resource};
use crate::model::Result;

const MET: &str = "met";

/// By the digest of the requests. Every host asks the same, and a large cluster is costly to work out.
pub type Forecasts = Arc<Mutex<HashMap<u64, Arc<ClusterState>>>>;

impl Staged {
    /// In the order of their tasks.
    pub fn topic_requests(&self) -> impl Iterator<Item = (&Arc<TopicRequest>, &Edit)> {
        self.iter().filter_map(|(target, edit)| match target {
            Target::Topics(request) => Some((request, edit)),
            _ => None,
        })
    }
}

impl Edit {
    /// For a request about topics: whether the cluster differed from it.
    pub fn was_unmet(&self) -> bool {
        self.before.value() != Some(MET)
    }
}

impl View<'_> {
    /// The node's cluster as it is, with these configs of its topics.
    pub fn topics(&mut self, node: &Node, keys: &BTreeSet<String>) -> Viewed<Arc<ClusterState>> {
        match self.unstaged(|view| view.cluster(node)) {
            Ok(state) if state.has_topic_keys(keys) => Ok(state),
            Err(Halt::Failed(error)) => Err(error.into()),
            _ => {
                self.effects.wants.push(Want::Topics(node.cluster_id.clone(), keys.clone()));
                Err(Halt::Unread)
            }
        }
    }

    /// One that is met is staged too, since it overrides a pattern and may contradict another host.
    pub fn request_topics(&mut self, request: TopicRequest, is_met: bool) {
        let order = self.staged.topic_requests().last().map_or(0, |(last, _)| last.order + 1);
        let edit = Edit {
            before: State::Value(is_met.then(|| MET.to_owned())),
            after: State::Value(Some(MET.to_owned())),
            identity: self.identity.clone(),
            hidden: false,
            emptied: false,
        };
        self.effects.edits.add(Target::Topics(Arc::new(TopicRequest { order, ..request })), edit);
    }

    /// The cluster as the topic changes of earlier tasks will leave it.
    pub(super) fn with_staged_topics(&self, cluster: &str, state: Arc<ClusterState>) -> Arc<ClusterState> {
        let requests = self.staged.topic_requests();
        let requests: Vec<_> =
            requests.filter(|(it, edit)| it.cluster == cluster && edit.after != State::Unknown).collect();
        if self.ignores_edits || self.is_limited || !requests.iter().any(|(_, edit)| edit.was_unmet()) {
            return state;
        }
        let requests: Vec<&TopicRequest> = requests.into_iter().map(|(request, _)| &**request).collect();
        let mut forecasts = state.forecasts.lock().unwrap_or_else(PoisonError::into_inner);
        let forecast = forecasts.entry(digest(&requests)).or_insert_with(|| {
            let wishes = wishes(requests.iter().flat_map(|request| &request.declarations), &state.snapshot);
            let snapshot = state.forecast(&wishes, &requests[0].record);
            Arc::new(ClusterState { snapshot, forecasts: Forecasts::default(), ..ClusterState::clone(&state) })
        });
        forecast.clone()
    }
}

impl ClusterState {
    pub(super) fn has_topic_keys(&self, keys: &BTreeSet<String>) -> bool {
        self.topics.as_ref().is_some_and(|details| keys.is_subset(&details.keys))
    }

    /// The replicas and the min ISRs once the wishes are met and the loans given back.
    pub fn forecast(&self, wishes: &Wishes, record: &MoveRecord) -> Snapshot {
        let mut snapshot = self.snapshot.clone();
        let moves = place(&snapshot, &self.racks(&snapshot.brokers), |topic| wishes.get(topic)?.replicas);
        let mut moves = moves.into_iter().peekable();
        for partition in &mut snapshot.partitions {
            if let Some(found) = moves.next_if(|it| (&*it.topic, it.index) == (&*partition.topic, partition.index)) {
                partition.isr.extend(found.added());
                partition.replicas = found.to;
            }
        }
        let inherited = MinIsr { value: self.broker_count(MIN_ISR), is_inherited: true };
        let own = |value: Option<&String>| Some(MinIsr { value: value?.parse().ok()?, is_inherited: false });
        for loan in record.loans.iter().filter(|loan| loan.key == MIN_ISR) {
            if let Holder::Topic(topic) = &loan.holder
                && let Some(min_isr) = snapshot.min_isr.get_mut(topic.as_str())
                && Some(*min_isr) == own(Some(&loan.value))
            {
                *min_isr = own(loan.previous.as_ref()).unwrap_or(inherited);
            }
        }
        let brokers: Vec<i32> = snapshot.brokers.iter().copied().collect();
        for (name, wish) in wishes {
            let topic: Arc<str> = name.as_str().into();
            if self.snapshot.partitions_of(name).is_empty() {
                snapshot.min_isr.insert(topic.clone(), inherited);
                // Kafka will place them, so any broker may get one.
                let count = self.replicas_of_new(wish).min(brokers.len());
                snapshot.partitions.extend((0..).zip(&brokers).map(|(index, leader)| {
                    let replicas: Vec<i32> =
                        brokers.iter().copied().cycle().skip_while(|id| id != leader).take(count).collect();
                    let (topic, isr) = (topic.clone(), replicas.clone());
                    Partition { topic, index, leader: Some(*leader), replicas, isr, offline: Vec::new() }
                }));
            }
            snapshot.min_isr.extend(own(wish.config.get(MIN_ISR).and_then(Option::as_ref)).map(|own| (topic, own)));
        }
        snapshot.partitions.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
        snapshot
    }
}

impl Cluster {
    /// Adds the topics' details to a state, unless it has these keys already.
    pub async fn with_topics(&self, state: Arc<ClusterState>, keys: &BTreeSet<String>) -> Result<Arc<ClusterState>> {
        if state.has_topic_keys(keys) {
            return Ok(state);
        }
        let mut state = Arc::unwrap_or_clone(state);
        let keys = &state.topics.take().unwrap_or_default().keys | keys;
        let names: Vec<String> =
            state.snapshot.topics().filter(|_| !keys.is_empty()).map(|it| it[0].topic.to_string()).collect();
        let resources: Vec<Resource> = names.iter().cloned().map(Resource::Topic).collect();
        let (asked, broker) = (Vec::from_iter(keys.iter().map(String::as_str)), state.snapshot.admin_broker());
        let configs = self.ask(broker, async |client| client.configs(&resources, Some(&asked)).await).await?;
        let moves = match state.snapshot.reassigning.is_empty() {
            true => Vec::new(),
            false => self.ask(broker, async |client| client.moves().await).await?,
        };
        state.topics = Some(TopicDetails {
            configs: names.into_iter().zip(configs).filter_map(|(name, configs)| Some((name, configs?))).collect(),
            targets: moves.into_iter().map(|it| ((it.topic, it.index), it.to.len())).collect(),
            keys,
        });
        Ok(Arc::new(state))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Loan;
    use crate::host::generated::snapshot;
    use crate::host::topics::tests::wish;

    #[test]
    fn the_forecast_says_which_topics_will_still_be_small() {
        let topics = [("lent", 1, 2), ("own", 1, 1), ("raised", 4, 1), ("stays", 1, 2)];
        let mut state = ClusterState { snapshot: snapshot(3, &topics), ..ClusterState::default() };
        state.snapshot.min_isr.insert("lent".into(), MinIsr { value: 1, is_inherited: false });
        let loan =
            Loan { holder: Holder::Topic("lent".into()), key: MIN_ISR.into(), value: "1".into(), previous: None };
        let wishes =
            [("raised", "replicas=3"), ("own", "min.insync.replicas=1"), ("new", ""), ("new-small", "replicas=1")];
        let wishes = wishes.map(|(topic, words)| (topic.to_owned(), wish(words))).into();
        let forecast = state.forecast(&wishes, &MoveRecord { loans: [loan].into(), ..MoveRecord::default() });
        assert_eq!(forecast.inheriting_topics(2), ["lent", "new-small", "stays"].into());
        assert!(forecast.partitions_of("raised").iter().all(|it| it.isr.len() == 3));
    }
}

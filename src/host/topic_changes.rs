//! How a cluster's topics differ from what is wished for them.

use std::collections::{BTreeSet, HashMap};

use super::cluster_state::{ClusterState, Configs, MIN_ISR, same_value};
use super::move_record::MoveRecord;
use super::topics::{Wish, Wishes};
use crate::kafka::{NewTopic, Source};
use crate::model::{Error, Result, count};

/// What a new topic gets unless it, or the brokers' default, says more.
const SAFE_REPLICAS: usize = 3;

/// What is read of the topics only when a playbook declares some.
#[derive(Clone, Debug, Default)]
pub struct TopicDetails {
    pub keys: BTreeSet<String>,
    /// Those keys, by topic.
    pub configs: HashMap<String, Configs>,
    /// How many replicas each partition that is being reassigned will have. Metadata lists old and new together.
    pub targets: HashMap<(String, i32), usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Raise {
    /// 0 for a new topic.
    pub from: usize,
    pub to: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    pub key: String,
    /// The value in force.
    pub from: Option<String>,
    /// That value is the brokers', not the topic's own.
    pub is_inherited: bool,
    pub to: String,
}

impl Setting {
    /// The new min ISR, if it asks for more replicas in sync than before.
    pub fn higher_min_isr(&self) -> Option<usize> {
        let from = self.from.as_ref().and_then(|from| from.parse().ok()).unwrap_or(1);
        self.to.parse().ok().filter(|to| self.key == MIN_ISR && *to > from)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicChange {
    pub name: String,
    pub is_new: bool,
    pub partitions: Option<Raise>,
    /// From the fewest that any of its partitions has.
    pub replicas: Option<Raise>,
    pub config: Vec<Setting>,
}

impl TopicChange {
    pub fn wish(&self) -> Wish {
        Wish {
            partitions: self.partitions.map(|raise| raise.to),
            replicas: self.replicas.map(|raise| raise.to),
            config: self.config.iter().map(|it| (it.key.clone(), Some(it.to.clone()))).collect(),
        }
    }

    pub fn new_topic(&self) -> Option<NewTopic> {
        Some(NewTopic {
            name: self.is_new.then(|| self.name.clone())?,
            partitions: self.partitions?.to,
            replicas: self.replicas?.to,
            config: self.config.iter().map(|it| (it.key.clone(), it.to.clone())).collect(),
        })
    }

    /// The replicas that a reassignment must add.
    pub fn copies(&self) -> Option<Raise> {
        self.replicas.filter(|_| !self.is_new)
    }

    pub fn added_partitions(&self) -> Option<Raise> {
        self.partitions.filter(|_| !self.is_new)
    }

    /// Whether this is what remains of `planned`, with nothing changed by anyone else.
    pub fn is_rest_of(&self, planned: &Self) -> bool {
        let is_planned = |setting: &Setting| {
            let is_same =
                |it: &Setting| it == setting || it.key == setting.key && it.is_inherited && setting.is_inherited;
            planned.config.iter().any(is_same)
        };
        self.is_new == planned.is_new
            && self.partitions.is_none_or(|raise| planned.partitions == Some(raise))
            && self.replicas.is_none_or(|raise| planned.replicas.is_some_and(|it| it.from <= raise.from))
            && self.config.iter().all(is_planned)
    }
}

impl ClusterState {
    /// The highest value that a broker has for a key.
    pub(super) fn broker_count(&self, key: &str) -> usize {
        let brokers = self.configs.iter().filter(|(id, _)| self.snapshot.brokers.contains(id));
        brokers.filter_map(|(_, configs)| configs.get(key)?.value.as_ref()?.parse().ok()).max().unwrap_or(1)
    }

    pub(super) fn replicas_of_new(&self, wish: &Wish) -> usize {
        let safe = SAFE_REPLICAS.min(self.snapshot.brokers.len());
        wish.replicas.unwrap_or_else(|| self.broker_count("default.replication.factor").max(safe))
    }

    /// The fewest replicas among a topic's partitions, once the reassignments in flight have ended.
    pub fn fewest_replicas(&self, topic: &str) -> Option<usize> {
        let targets = self.topics.as_ref().map(|details| &details.targets).filter(|targets| !targets.is_empty());
        let target = |index| targets?.get(&(topic.to_owned(), index)).copied();
        self.snapshot.partitions_of(topic).iter().map(|it| target(it.index).unwrap_or(it.replicas.len())).min()
    }

    /// Takes the topics as they will be once the settings in `record` are put back.
    pub fn topic_changes(&self, wishes: &Wishes, record: &MoveRecord) -> Result<Vec<TopicChange>> {
        let mut changes = Vec::new();
        for (name, wish) in wishes {
            let (partitions, replicas) = (self.snapshot.partitions_of(name).len(), self.fewest_replicas(name));
            let is_new = partitions == 0;
            let raise = |from, to: Option<usize>| to.filter(|to| *to > from).map(|to| Raise { from, to });
            let change = TopicChange {
                name: name.clone(),
                is_new,
                partitions: raise(partitions, wish.partitions.or(is_new.then(|| self.broker_count("num.partitions")))),
                replicas: raise(replicas.unwrap_or(0), is_new.then(|| self.replicas_of_new(wish)).or(wish.replicas)),
                config: wish.settings().filter_map(|(key, to)| self.setting(name, key, to, record)).collect(),
            };
            let brokers = self.snapshot.brokers.len();
            if let Some(Raise { to, .. }) = change.replicas.filter(|raise| raise.to > brokers) {
                let cause = format!("{name} cannot have {to} replicas in a cluster of {}", count(brokers, "broker"));
                return Err(
                    Error::input(cause).hint("lower its replication_factor, or start the brokers that are down")
                );
            }
            if change.partitions.is_some() || change.replicas.is_some() || !change.config.is_empty() {
                changes.push(change);
            }
        }
        Ok(changes)
    }

    /// A value that is only inherited becomes the topic's own, so that a change to the brokers cannot move it.
    fn setting(&self, topic: &str, key: &str, to: &str, record: &MoveRecord) -> Option<Setting> {
        let setting = |from, is_inherited| Setting { key: key.to_owned(), from, is_inherited, to: to.to_owned() };
        let Some(config) = self.topics.as_ref().and_then(|details| details.configs.get(topic)?.get(key)) else {
            return Some(setting(None, true));
        };
        let own = config.value.clone().filter(|_| config.source == Source::Topic);
        match own.and_then(|own| record.without_loan(topic, key, own)) {
            Some(own) => (!same_value(&config.kind, &own, to)).then(|| setting(Some(own), false)),
            None if config.source != Source::Topic => Some(setting(config.value.clone(), true)),
            None => {
                let inherited = config.synonyms.iter().find(|(_, _, source)| *source != Source::Topic);
                Some(setting(inherited.and_then(|(_, value, _)| value.clone()), true))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::generated::snapshot;
    use crate::host::topics::tests::wish;
    use crate::host::{Holder, Loan};
    use crate::kafka::{Config, Type};

    fn state() -> ClusterState {
        let config = |value: &str, source| Config {
            value: Some(value.into()),
            source,
            kind: Type::Long,
            sensitive: false,
            synonyms: vec![],
        };
        let configs = [("own".into(), config("5", Source::Topic)), ("theirs".into(), config("7", Source::Default))];
        let details = TopicDetails { configs: [("t".into(), configs.into())].into(), ..TopicDetails::default() };
        ClusterState { snapshot: snapshot(4, &[("t", 4, 2)]), topics: Some(details), ..ClusterState::default() }
    }

    fn change(state: &ClusterState, name: &str, words: &str) -> Option<TopicChange> {
        state.topic_changes(&[(name.into(), wish(words))].into(), &MoveRecord::default()).unwrap().pop()
    }

    #[test]
    fn counts_only_rise_and_an_inherited_value_is_pinned() {
        assert_eq!(change(&state(), "t", "partitions=2 replicas=1 own=05 theirs"), None);
        let raised = change(&state(), "t", "partitions=6 replicas=3 theirs=7").unwrap();
        assert_eq!(
            (raised.added_partitions(), raised.copies()),
            (Some(Raise { from: 4, to: 6 }), Some(Raise { from: 2, to: 3 }))
        );
        assert_eq!(
            raised.config,
            [Setting { key: "theirs".into(), from: Some("7".into()), is_inherited: true, to: "7".into() }]
        );
    }

    #[test]
    fn a_new_topic_gets_three_replicas_and_never_more_than_there_are_brokers() {
        let new = change(&state(), "new", "").unwrap().new_topic().unwrap();
        assert_eq!((new.partitions, new.replicas), (1, 3));
        let error = state().topic_changes(&[("t".into(), wish("replicas=5"))].into(), &MoveRecord::default());
        assert_eq!(error.unwrap_err().cause, "t cannot have 5 replicas in a cluster of 4 brokers");
    }

    #[test]
    fn a_replica_that_is_leaving_does_not_count() {
        let mut state = state();
        state.topics.as_mut().unwrap().targets.insert(("t".into(), 3), 1);
        assert_eq!(change(&state, "t", "replicas=2").unwrap().copies(), Some(Raise { from: 1, to: 2 }));
    }

    #[test]
    fn a_value_on_loan_counts_as_the_one_that_it_replaced() {
        let loan = Loan {
            holder: Holder::Topic("t".into()),
            key: "own".into(),
            value: "5".into(),
            previous: Some("9".into()),
        };
        let record = MoveRecord { loans: [loan].into(), ..MoveRecord::default() };
        let changes = |words| state().topic_changes(&[("t".into(), wish(words))].into(), &record).unwrap();
        assert_eq!(changes("own=9"), []);
        assert_eq!(changes("own=5")[0].config[0].from.as_deref(), Some("9"));
    }

    #[test]
    fn progress_is_still_the_plan_and_someone_elses_change_is_not() {
        let words = "partitions=6 replicas=4 own=6";
        let planned = change(&state(), "t", words).unwrap();
        let is_rest = |partitions, replicas, own: &str| {
            let mut now = ClusterState { snapshot: snapshot(4, &[("t", partitions, replicas)]), ..state() };
            now.topics.as_mut().unwrap().configs.get_mut("t").unwrap().get_mut("own").unwrap().value = Some(own.into());
            change(&now, "t", words).unwrap().is_rest_of(&planned)
        };
        assert!(is_rest(4, 2, "5") && is_rest(6, 3, "6"));
        assert!(!is_rest(5, 2, "5") && !is_rest(4, 1, "5") && !is_rest(4, 2, "8") && !is_rest(0, 2, "5"));
    }
}

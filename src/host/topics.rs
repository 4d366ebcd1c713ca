//! What playbooks ask of topics, and which topics that means.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::cluster_state::Snapshot;
use super::move_record::MoveRecord;
use crate::kafka::Partition;

/// Kafka creates these itself, with settings that it depends on.
const INTERNAL_TOPICS: [&str; 5] =
    ["__consumer_offsets", "__transaction_state", "__share_group_state", "__remote_log_metadata", "__cluster_metadata"];

/// What a topic should have. The counts are floors.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Wish {
    pub partitions: Option<usize>,
    pub replicas: Option<usize>,
    /// `None` leaves a key alone, whatever a pattern says.
    pub config: BTreeMap<String, Option<String>>,
}

/// By topic.
pub type Wishes = BTreeMap<String, Wish>;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Declaration {
    /// A topic's name, or a pattern.
    pub name: String,
    pub wish: Wish,
}

/// What one task asks of a cluster. It is staged as it was written: a pattern can stand for very many topics.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TopicRequest {
    /// Its place among its host's requests.
    pub order: usize,
    pub cluster: String,
    pub declarations: Vec<Declaration>,
    /// Bytes a second.
    pub throttle: u64,
    /// What an interrupted run has left on the host.
    pub record: MoveRecord,
}

pub fn is_internal(topic: &str) -> bool {
    INTERNAL_TOPICS.contains(&topic)
}

impl Declaration {
    pub fn is_pattern(&self) -> bool {
        self.name.contains(['*', '?'])
    }

    /// The entries that its name or pattern stands for.
    pub fn among<'a, T>(&self, topics: &'a mut BTreeMap<String, T>) -> Vec<(&'a String, &'a mut T)> {
        if !self.is_pattern() {
            return topics.range_mut(self.name.clone()..=self.name.clone()).collect();
        }
        let pattern = WildMatch::new(&self.name);
        topics.iter_mut().filter(|(topic, _)| pattern.matches(topic)).collect()
    }
}

impl Wish {
    pub fn settings(&self) -> impl Iterator<Item = (&String, &String)> {
        self.config.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    /// Adds another host's wish, or returns what the two disagree on.
    pub fn merge(&mut self, other: Self) -> Result<(), String> {
        fn agree<T: PartialEq>(what: &str, mine: &mut Option<T>, other: Option<T>) -> Result<(), String> {
            if mine.is_some() && other.is_some() && *mine != other {
                return Err(what.to_owned());
            }
            *mine = mine.take().or(other);
            Ok(())
        }
        agree("partitions", &mut self.partitions, other.partitions)?;
        agree("replication_factor", &mut self.replicas, other.replicas)?;
        other
            .config
            .into_iter()
            .try_for_each(|(key, value)| agree(&key, self.config.entry(key.clone()).or_default(), value))
    }
}

/// A name beats a pattern, and otherwise a later declaration beats an earlier one.
pub fn wishes<'a>(declarations: impl IntoIterator<Item = &'a Declaration>, snapshot: &Snapshot) -> Wishes {
    let (patterns, named): (Vec<_>, Vec<_>) = declarations.into_iter().partition(|it| it.is_pattern());
    let existing = snapshot.topics().take(if patterns.is_empty() { 0 } else { usize::MAX }).map(|it| &*it[0].topic);
    let names = named.iter().map(|it| it.name.as_str());
    let names = names.filter(|name| !is_internal(name) || !snapshot.partitions_of(name).is_empty());
    let mut wishes: Wishes = existing.chain(names).map(|name| (name.to_owned(), Wish::default())).collect();
    let mut matched = BTreeSet::new();
    for declaration in patterns.into_iter().chain(named) {
        for (topic, wish) in declaration.among(&mut wishes) {
            matched.insert(topic.clone());
            wish.replicas = declaration.wish.replicas.or(wish.replicas);
            // More replicas suit any topic. What else suits a user's topics would break Kafka's own.
            if !is_internal(topic) || declaration.name.starts_with("__") {
                wish.partitions = declaration.wish.partitions.or(wish.partitions);
                wish.config.extend(declaration.wish.config.clone());
            }
        }
    }
    wishes.retain(|topic, _| matched.contains(topic));
    wishes
}

impl Snapshot {
    /// Each topic's partitions.
    pub fn topics(&self) -> impl Iterator<Item = &[Partition]> {
        self.partitions.chunk_by(|a, b| a.topic == b.topic)
    }

    pub fn partitions_of(&self, topic: &str) -> &[Partition] {
        let rest = &self.partitions[self.partitions.partition_point(|it| &*it.topic < topic)..];
        &rest[..rest.partition_point(|it| &*it.topic == topic)]
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::host::generated::snapshot;

    /// From words such as `replicas=3 retention.ms=5`; a key with no value is `null`.
    pub fn wish(words: &str) -> Wish {
        let mut wish = Wish::default();
        for word in words.split_whitespace() {
            match word.split_once('=') {
                Some(("partitions", count)) => wish.partitions = count.parse().ok(),
                Some(("replicas", count)) => wish.replicas = count.parse().ok(),
                Some((key, value)) => drop(wish.config.insert(key.into(), Some(value.into()))),
                None => drop(wish.config.insert(word.into(), None)),
            }
        }
        wish
    }

    fn resolved(declarations: &[(&str, &str)]) -> Vec<(String, Wish)> {
        let declare = |(name, words): &(&str, &str)| Declaration { name: (*name).into(), wish: wish(words) };
        let declarations: Vec<_> = declarations.iter().map(declare).collect();
        let snapshot = snapshot(3, &[("__consumer_offsets", 2, 1), ("log-a", 1, 1), ("orders", 2, 1)]);
        wishes(&declarations, &snapshot).into_iter().collect()
    }

    #[test]
    fn a_name_beats_a_pattern_and_a_pattern_covers_new_topics() {
        assert_eq!(
            resolved(&[("log-a", "a=named b"), ("log-*", "a=1 b=1 c=1"), ("log-?", "c=2"), ("log-new", "replicas=2")]),
            [("log-a".into(), wish("a=named b c=2")), ("log-new".into(), wish("replicas=2 a=1 b=1 c=1"))]
        );
        assert_eq!(resolved(&[("nothing-*", "replicas=3")]), []);
    }

    #[test]
    fn kafkas_own_topics_get_only_replicas_from_a_wide_pattern_and_are_never_created() {
        assert_eq!(resolved(&[("*", "replicas=3 partitions=9 a=1")])[0].1, wish("replicas=3"));
        assert_eq!(resolved(&[("__*", "a=1")]), [("__consumer_offsets".into(), wish("a=1"))]);
        assert_eq!(resolved(&[("__transaction_state", "replicas=3")]), []);
    }

    #[test]
    fn hosts_may_add_to_each_other_but_not_disagree() {
        let mut merged = wish("replicas=3 a=1 b");
        assert_eq!(merged.merge(wish("replicas=3 partitions=2 b=2")), Ok(()));
        assert_eq!(merged, wish("replicas=3 partitions=2 a=1 b=2"));
        assert_eq!(merged.clone().merge(wish("a=2")), Err("a".into()));
        assert_eq!(merged.merge(wish("replicas=2")), Err("replication_factor".into()));
    }
}

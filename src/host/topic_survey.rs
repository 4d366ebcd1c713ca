//! Every topic's settings, size and traffic, in a few requests to each broker.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use futures::future::join_all;

use super::cluster::Cluster;
use super::cluster_state::{Configs, Snapshot};
use crate::kafka::{LogDir, Partition, Resource, Source};
use crate::model::{Error, Result};

const KEYS: [&str; 9] = [
    "cleanup.policy",
    "retention.ms",
    "retention.bytes",
    "local.retention.bytes",
    "remote.storage.enable",
    "segment.ms",
    "segment.bytes",
    "max.message.bytes",
    "unclean.leader.election.enable",
];

#[derive(Clone, Debug, Default)]
pub struct TopicSurvey {
    pub topics: Vec<SurveyedTopic>,
    /// The disks of each broker that answered.
    pub stored: BTreeMap<i32, Stored>,
    /// Why some sizes or some traffic are not known.
    pub gaps: Vec<Error>,
}

#[derive(Clone, Debug, Default)]
pub struct SurveyedTopic {
    pub name: Arc<str>,
    /// Where its partitions are among the snapshot's.
    pub partitions: Range<usize>,
    /// Each value, and whether it is the topic's own.
    pub settings: HashMap<&'static str, (String, bool)>,
    /// The size of each partition's largest replica.
    pub sizes: Vec<u64>,
    /// What its middle partition by size holds, over the age of that partition's first record.
    pub bytes_per_second: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stored {
    pub bytes: u64,
    /// Kafka tells from 3.3 on.
    pub free_bytes: Option<u64>,
}

impl SurveyedTopic {
    pub fn text(&self, key: &str) -> &str {
        self.settings.get(key).map_or("", |(value, _)| value)
    }

    /// `None` also stands for Kafka's -1: no bound.
    pub fn amount(&self, key: &str) -> Option<u64> {
        self.text(key).parse().ok()
    }

    pub fn sets(&self, key: &str) -> bool {
        self.settings.get(key).is_some_and(|(_, is_own)| *is_own)
    }

    pub fn is_tiered(&self) -> bool {
        self.text("remote.storage.enable") == "true"
    }

    pub fn has_policy(&self, policy: &str) -> bool {
        self.text("cleanup.policy").split(',').any(|it| it.trim() == policy)
    }
}

impl Cluster {
    pub async fn survey_topics(&self, snapshot: &Snapshot) -> Result<TopicSurvey> {
        let mut topics = topics_of(&snapshot.partitions);
        let resources: Vec<Resource> = topics.iter().map(|topic| Resource::Topic(topic.name.to_string())).collect();
        let disks = snapshot.answering.iter().map(async |&id| (id, self.ask(id, async |it| it.log_dirs().await).await));
        let (configs, disks) = tokio::join!(
            self.ask(snapshot.admin_broker(), async |client| client.configs(&resources, Some(&KEYS)).await),
            join_all(disks)
        );
        // One with no configs was deleted a moment ago.
        topics = topics.into_iter().zip(configs?).filter_map(|(topic, it)| Some(with_settings(topic, it?))).collect();
        let mut survey = TopicSurvey { topics, ..TopicSurvey::default() };
        let places = survey.topics.iter().enumerate().map(|(at, topic)| (topic.name.clone(), at)).collect();
        for (id, dirs) in disks {
            match dirs {
                Ok(dirs) => survey.add_sizes(id, &dirs, &places),
                Err(error) => survey.gaps.push(error),
            }
        }
        self.add_traffic(snapshot, &mut survey).await;
        Ok(survey)
    }

    async fn add_traffic(&self, snapshot: &Snapshot, survey: &mut TopicSurvey) {
        let samples: Vec<_> = survey.topics.iter().map(|topic| sample(topic, snapshot)).collect();
        let mut by_leader: BTreeMap<i32, Vec<(&str, i32)>> = BTreeMap::new();
        for (leader, partition, _) in samples.iter().flatten() {
            by_leader.entry(*leader).or_default().push((&partition.topic, partition.index));
        }
        let asked = by_leader.iter().map(|(&id, led)| self.ask(id, async |it| it.first_timestamps(led).await));
        let mut first = HashMap::new();
        for answer in join_all(asked).await {
            first.extend(answer.map_err(|error| survey.gaps.push(error)).unwrap_or_default());
        }
        let now = jiff::Timestamp::now().as_millisecond();
        for (topic, sample) in survey.topics.iter_mut().zip(samples) {
            let age = first.get(&*topic.name).map(|first| now.saturating_sub(*first)).filter(|age| *age > 0);
            topic.bytes_per_second = sample.zip(age).map(|((.., bytes), age)| bytes as f64 * 1000.0 / age as f64);
        }
    }
}

impl TopicSurvey {
    fn add_sizes(&mut self, broker: i32, dirs: &[LogDir], places: &HashMap<Arc<str>, usize>) {
        let mut stored = Stored { bytes: 0, free_bytes: dirs.iter().map(|dir| dir.usable_bytes).sum() };
        for (topic, index, bytes) in dirs.iter().flat_map(|dir| &dir.partitions) {
            stored.bytes = stored.bytes.saturating_add(*bytes);
            let topic = places.get(topic.as_str()).map(|at| &mut self.topics[*at]);
            if let Some(size) = topic.and_then(|topic| topic.sizes.get_mut(usize::try_from(*index).ok()?)) {
                *size = (*size).max(*bytes);
            }
        }
        self.stored.insert(broker, stored);
    }
}

/// The partitions are sorted by topic and index.
pub fn topics_of(partitions: &[Partition]) -> Vec<SurveyedTopic> {
    let mut end = 0;
    let topic = |own: &[Partition]| {
        end += own.len();
        let (name, sizes) = (own[0].topic.clone(), vec![0; own.len()]);
        SurveyedTopic { name, partitions: end - own.len()..end, sizes, ..SurveyedTopic::default() }
    };
    partitions.chunk_by(|a, b| a.topic == b.topic).map(topic).collect()
}

fn with_settings(topic: SurveyedTopic, mut configs: Configs) -> SurveyedTopic {
    let setting = |key| configs.remove(key).and_then(|it| Some((key, (it.value?, it.source == Source::Topic))));
    SurveyedTopic { settings: KEYS.into_iter().filter_map(setting).collect(), ..topic }
}

/// The leader, partition and size by which to judge a topic. A tiered one's first record is not on the disks.
fn sample<'a>(topic: &SurveyedTopic, snapshot: &'a Snapshot) -> Option<(i32, &'a Partition, u64)> {
    let led = |(partition, bytes): (&'a Partition, &u64)| {
        Some((partition.leader.filter(|id| snapshot.answering.contains(id) && *bytes > 0)?, partition, *bytes))
    };
    let mut filled: Vec<_> =
        snapshot.partitions[topic.partitions.clone()].iter().zip(&topic.sizes).filter_map(led).collect();
    filled.sort_by_key(|(.., bytes)| *bytes);
    filled.get(filled.len() / 2).copied().filter(|_| topic.has_policy("delete") && !topic.is_tiered())
}

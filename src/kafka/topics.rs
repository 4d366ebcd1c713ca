//! Creating topics, adding partitions and moving replicas. Under ZooKeeper only the controller serves the changes.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::alter_partition_reassignments_request::{ReassignablePartition, ReassignableTopic};
use kafka_protocol::messages::create_partitions_request::CreatePartitionsTopic;
use kafka_protocol::messages::create_topics_request::{CreatableTopic, CreatableTopicConfig};
use kafka_protocol::messages::describe_log_dirs_request::DescribableLogDirTopic;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, BrokerId, CreatePartitionsRequest, CreateTopicsRequest, DescribeLogDirsRequest,
    MetadataRequest, TopicName,
};

use super::client::{Client, read_log_dirs, read_metadata};
use super::connection::SERVER_TIMEOUT_MS;
use super::errors::{Action, is_gone};
use super::snapshot::{LogDir, Partition};
use crate::model::Result;

/// A KRaft controller refuses a request that makes more than 10,000 records.
const RECORDS_PER_REQUEST: usize = 2000;

#[derive(Clone, Debug)]
pub struct NewTopic {
    pub name: String,
    pub partitions: usize,
    pub replicas: usize,
    pub config: Vec<(String, String)>,
}

/// A partition's change of replicas. Lists of these are sorted by topic and index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Move {
    pub topic: String,
    pub index: i32,
    pub from: Vec<i32>,
    pub to: Vec<i32>,
}

impl Move {
    pub fn added(&self) -> impl Iterator<Item = i32> {
        self.to.iter().copied().filter(|id| !self.from.contains(id))
    }
}

impl Client {
    /// Kafka places the replicas. A topic that exists by now is no error, so confirm in the metadata.
    pub async fn create_topics(&self, topics: &[NewTopic], validate_only: bool) -> Result<()> {
        let creatable = |topic: &NewTopic| {
            let config = |(key, value): &(String, String)| {
                CreatableTopicConfig::default().with_name(key.clone().into()).with_value(Some(value.clone().into()))
            };
            CreatableTopic::default()
                .with_name(named(&topic.name))
                .with_num_partitions(topic.partitions.try_into().unwrap_or(i32::MAX))
                .with_replication_factor(topic.replicas.try_into().unwrap_or(i16::MAX))
                .with_configs(topic.config.iter().map(config).collect())
        };
        for chunk in requests(topics, |topic| 1 + topic.partitions + topic.config.len()) {
            let request = CreateTopicsRequest::default().with_timeout_ms(SERVER_TIMEOUT_MS);
            let request = request.with_validate_only(validate_only).with_topics(chunk.iter().map(creatable).collect());
            for result in self.connection.call(&request).await?.topics {
                if validate_only || result.error_code != ResponseError::TopicAlreadyExists.code() {
                    let name = result.name.as_str();
                    let (doing, right) = (format!("create topic {name}"), format!("Create on topic {name}"));
                    let action = Action { doing: &doing, right: &right };
                    action.check_change(result.error_code, result.error_message.as_ref(), validate_only)?;
                }
            }
        }
        Ok(())
    }

    /// Takes each topic's new total. One that has as many already is no error.
    pub async fn add_partitions(&self, totals: &[(String, usize)]) -> Result<()> {
        self.create_partitions(totals, false).await
    }

    /// Checks the login's right. No topic can grow to one partition, so nothing rests on Kafka only validating.
    pub async fn may_add_partitions(&self, topics: &[String]) -> Result<()> {
        self.create_partitions(&Vec::from_iter(topics.iter().map(|topic| (topic.clone(), 1))), true).await
    }

    async fn create_partitions(&self, totals: &[(String, usize)], validate_only: bool) -> Result<()> {
        let topic = |(name, total): &(String, usize)| {
            let topic = CreatePartitionsTopic::default().with_name(named(name)).with_assignments(None);
            topic.with_count((*total).try_into().unwrap_or(i32::MAX))
        };
        for chunk in requests(totals, |(_, total)| *total) {
            let request = CreatePartitionsRequest::default().with_timeout_ms(SERVER_TIMEOUT_MS);
            let request = request.with_validate_only(validate_only).with_topics(chunk.iter().map(topic).collect());
            for result in self.connection.call(&request).await?.results {
                let is_harmless = result.error_code == ResponseError::InvalidPartitions.code()
                    || validate_only && result.error_code == ResponseError::ReassignmentInProgress.code();
                if !is_harmless {
                    let name = result.name.as_str();
                    Action { doing: &format!("add partitions to {name}"), right: &format!("Alter on topic {name}") }
                        .check(result.error_code, result.error_message.as_ref())?;
                }
            }
        }
        Ok(())
    }

    /// Starts the moves, which Kafka then carries out by itself. A topic that is gone is no error.
    pub async fn reassign(&self, moves: &[Move]) -> Result<()> {
        let partition = |it: &Move| {
            let replicas = it.to.iter().copied().map(BrokerId).collect();
            ReassignablePartition::default().with_partition_index(it.index).with_replicas(Some(replicas))
        };
        let topics = by_topic(moves).map(|(name, moves)| {
            ReassignableTopic::default().with_name(name).with_partitions(moves.iter().map(partition).collect())
        });
        let request = AlterPartitionReassignmentsRequest::default().with_timeout_ms(SERVER_TIMEOUT_MS);
        let reply = self.connection.call(&request.with_topics(topics.collect())).await?;
        let right = "Alter on the cluster";
        Action { doing: "reassign partitions", right }.check(reply.error_code, reply.error_message.as_ref())?;
        for topic in &reply.responses {
            for result in topic.partitions.iter().filter(|result| !is_gone(result.error_code)) {
                Action { doing: &format!("reassign {}-{}", topic.name.as_str(), result.partition_index), right }
                    .check(result.error_code, result.error_message.as_ref())?;
            }
        }
        Ok(())
    }

    /// All partitions of the topics that these moves are about.
    pub async fn partitions_of(&self, moves: &[Move]) -> Result<Vec<Partition>> {
        let topics = by_topic(moves).map(|(name, _)| MetadataRequestTopic::default().with_name(Some(name)));
        let request = MetadataRequest::default().with_allow_auto_topic_creation(false);
        Ok(read_metadata(self.connection.call(&request.with_topics(Some(topics.collect()))).await?)?.partitions)
    }

    /// This broker's log folders, with only the replicas that these moves are about.
    pub async fn log_dirs_of(&self, moves: &[Move]) -> Result<Vec<LogDir>> {
        let topics = by_topic(moves).map(|(name, moves)| {
            DescribableLogDirTopic::default()
                .with_topic(name)
                .with_partitions(moves.iter().map(|it| it.index).collect())
        });
        let request = DescribeLogDirsRequest::default().with_topics(Some(topics.collect()));
        read_log_dirs(&self.connection.call(&request).await?)
    }
}

fn named(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
}

fn by_topic(moves: &[Move]) -> impl Iterator<Item = (TopicName, &[Move])> {
    moves.chunk_by(|a, b| a.topic == b.topic).map(|moves| (named(&moves[0].topic), moves))
}

/// Splits items by the records that each makes. One that is too large by itself goes alone.
pub(super) fn requests<T>(mut items: &[T], records: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut chunks = Vec::new();
    while !items.is_empty() {
        let mut total = 0;
        let fitting = items.iter().take_while(|item| {
            total += records(item);
            total <= RECORDS_PER_REQUEST
        });
        let (chunk, rest) = items.split_at(fitting.count().max(1));
        chunks.push(chunk);
        items = rest;
    }
    chunks
}

#[cfg(test)]
mod tests {
    #[test]
    fn requests_stay_below_the_controllers_limit() {
        let chunks = super::requests(&[1500, 500, 1, 9000, 3], |records| *records);
        assert_eq!(chunks, [&[1500, 500][..], &[1], &[9000], &[3]]);
    }
}

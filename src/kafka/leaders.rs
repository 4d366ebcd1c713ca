//! Preferred leader election, and the reassignments in flight. Under ZooKeeper only the controller serves these.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    BrokerId, ElectLeadersRequest, ElectLeadersResponse, ListPartitionReassignmentsRequest, TopicName,
};

use super::client::Client;
use super::connection::SERVER_TIMEOUT_MS;
use super::errors::{Action, is_gone};
use super::topics::Move;
use crate::model::Result;

/// As many as a KRaft controller moves in one round of its own rebalance.
const PARTITIONS_PER_ELECTION: usize = 1000;
const PREFERRED: i8 = 0;

impl Client {
    /// Asks for the preferred leaders. One that cannot lead yet is no error, so confirm in the metadata.
    pub async fn elect_preferred(&self, partitions: &[(String, i32)]) -> Result<()> {
        for request in elections(partitions) {
            check_election(&self.connection.call(&request).await?)?;
        }
        Ok(())
    }

    /// The partitions whose replicas are being moved, sorted, with the replicas that each had and will have.
    pub async fn moves(&self) -> Result<Vec<Move>> {
        let request = ListPartitionReassignmentsRequest::default().with_topics(None).with_timeout_ms(SERVER_TIMEOUT_MS);
        let reply = self.connection.call(&request).await?;
        Action { doing: "list the reassignments", right: "Describe on the cluster" }
            .check(reply.error_code, reply.error_message.as_ref())?;
        let mut moving = Vec::new();
        for topic in &reply.topics {
            moving.extend(topic.partitions.iter().map(|it| {
                let without =
                    |others: &[BrokerId]| it.replicas.iter().filter(|id| !others.contains(id)).map(|id| id.0).collect();
                let (from, to) = (without(&it.adding_replicas), without(&it.removing_replicas));
                Move { topic: topic.name.to_string(), index: it.partition_index, from, to }
            }));
        }
        moving.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
        Ok(moving)
    }
}

fn elections(partitions: &[(String, i32)]) -> Vec<ElectLeadersRequest> {
    let sorted = Vec::from_iter(BTreeSet::from_iter(partitions));
    let topic = |partitions: &[&(String, i32)]| {
        let topic = TopicPartitions::default().with_topic(TopicName(partitions[0].0.clone().into()));
        topic.with_partitions(partitions.iter().map(|(_, index)| *index).collect())
    };
    let election = |chunk: &[&(String, i32)]| {
        let request = ElectLeadersRequest::default().with_election_type(PREFERRED).with_timeout_ms(SERVER_TIMEOUT_MS);
        request.with_topic_partitions(Some(chunk.chunk_by(|a, b| a.0 == b.0).map(topic).collect()))
    };
    sorted.chunks(PARTITIONS_PER_ELECTION).map(election).collect()
}

fn check_election(reply: &ElectLeadersResponse) -> Result<()> {
    // Under ZooKeeper, a topic that is being deleted is "invalid".
    const HARMLESS: [ResponseError; 3] = [
        ResponseError::ElectionNotNeeded,
        ResponseError::PreferredLeaderNotAvailable,
        ResponseError::InvalidTopicException,
    ];
    let action = Action { doing: "elect the preferred leaders", right: "Alter on the cluster" };
    action.check(reply.error_code, None)?;
    let results = reply.replica_election_results.iter().flat_map(|topic| &topic.partition_result);
    let is_harmless = |code| is_gone(code) || HARMLESS.iter().any(|error| error.code() == code);
    let mut others = results.filter(|result| !is_harmless(result.error_code));
    others.try_for_each(|result| action.check(result.error_code, result.error_message.as_ref()))
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};

    use super::*;

    #[test]
    fn elections_are_chunked_and_name_each_topic_once() {
        let partitions: Vec<_> =
            (0..700).flat_map(|index| ["b", "a", "a"].map(|topic| (topic.to_owned(), index))).collect();
        let sizes = |request: ElectLeadersRequest| -> Vec<usize> {
            request.topic_partitions.unwrap().iter().map(|topic| topic.partitions.len()).collect()
        };
        assert_eq!(elections(&partitions).into_iter().map(sizes).collect::<Vec<_>>(), [vec![700, 300], vec![400]]);
        assert_eq!(elections(&[]), []);
    }

    #[test]
    fn a_partitions_own_error_counts_unless_it_is_harmless() {
        for (code, is_ok) in [(0, true), (84, true), (80, true), (3, true), (17, true), (41, false), (31, false)] {
            let topic = ReplicaElectionResult::default()
                .with_partition_result(vec![PartitionResult::default().with_error_code(code)]);
            let reply = ElectLeadersResponse::default().with_replica_election_results(vec![topic]);
            assert_eq!(check_election(&reply).is_ok(), is_ok, "{code}");
        }
    }
}

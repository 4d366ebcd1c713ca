//! How far back partitions reach. Only a partition's leader can tell.

use std::collections::HashMap;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse, TopicName};

use super::client::Client;
use super::connection::SERVER_TIMEOUT_MS;
use super::errors::Action;
use crate::model::Result;

/// Each may cost the broker a read from its disk.
const PARTITIONS_PER_REQUEST: usize = 200;
/// The replica id of a consumer.
const CONSUMER: i32 = -1;

impl Client {
    /// The timestamp of the first record in one partition of each topic. An empty partition is left out, and so is one
    /// that this broker no longer leads.
    pub async fn first_timestamps(&self, partitions: &[(&str, i32)]) -> Result<HashMap<String, i64>> {
        let topic = |&(name, index): &(&str, i32)| {
            let partition = ListOffsetsPartition::default().with_partition_index(index).with_timestamp(0);
            ListOffsetsTopic::default().with_name(TopicName(name.to_owned().into())).with_partitions(vec![partition])
        };
        let mut found = HashMap::new();
        for chunk in partitions.chunks(PARTITIONS_PER_REQUEST) {
            let request = ListOffsetsRequest::default()
                .with_replica_id(CONSUMER.into())
                .with_timeout_ms(SERVER_TIMEOUT_MS)
                .with_topics(chunk.iter().map(topic).collect());
            found.extend(read_timestamps(&self.connection.call(&request).await?)?);
        }
        Ok(found)
    }
}

fn read_timestamps(reply: &ListOffsetsResponse) -> Result<Vec<(String, i64)>> {
    let mut found = Vec::new();
    for topic in &reply.topics {
        for partition in &topic.partitions {
            if partition.error_code == ResponseError::TopicAuthorizationFailed.code() {
                let doing = format!("list the offsets of topic {}", topic.name.as_str());
                Action { doing: &doing, right: "Describe on it" }.check(partition.error_code, None)?;
            }
            let is_known = partition.error_code == 0 && partition.timestamp >= 0;
            found.extend(is_known.then(|| (topic.name.to_string(), partition.timestamp)));
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::list_offsets_response::{ListOffsetsPartitionResponse, ListOffsetsTopicResponse};

    use super::*;

    #[test]
    fn an_empty_or_moved_partition_is_left_out_and_a_denial_is_an_error() {
        let read = |code, timestamp| {
            let partition = ListOffsetsPartitionResponse::default().with_error_code(code).with_timestamp(timestamp);
            let topic = ListOffsetsTopicResponse::default().with_partitions(vec![partition]);
            read_timestamps(&ListOffsetsResponse::default().with_topics(vec![topic])).map(|found| found.len()).ok()
        };
        assert_eq!([read(0, 5), read(0, -1), read(6, 5), read(29, -1)], [Some(1), Some(0), Some(0), None]);
    }
}

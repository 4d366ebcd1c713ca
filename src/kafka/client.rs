//! A connection to one node, and the requests that describe its cluster.

use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::describe_quorum_response::ReplicaState;
use kafka_protocol::messages::{
    BrokerId, DescribeClusterRequest, DescribeLogDirsRequest, DescribeLogDirsResponse, DescribeQuorumRequest,
    DescribeQuorumResponse, MetadataRequest, MetadataResponse, TopicName,
};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection::Connection;
use super::errors::{Action, is_gone};
use super::security::Security;
use super::snapshot::{Broker, LogDir, Metadata, Partition, Permissions, Quorum, Replica};
use crate::model::{Error, Result};

/// One connection to one node. Calls are pipelined and may be dropped; dropping the last clone closes the stream.
///
/// A refused login or a missing ACL is `Failure::Refused`. What may pass by itself is `Failure::Task`.
#[derive(Clone)]
pub struct Client {
    pub(super) connection: Arc<Connection>,
    has_eligible_leader_replicas: bool,
}

impl Client {
    /// `server_name` is the host name or address that a TLS certificate must bear.
    pub async fn connect(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        server_name: &str,
        security: &Security,
    ) -> Result<Client> {
        let mut connection = match &security.tls {
            Some(tls) => Connection::new(tls.connect(stream, server_name).await?),
            None => Connection::new(stream),
        };
        let features = connection.negotiate().await?;
        if let Some(login) = &security.login {
            login.authenticate(&connection).await?;
        }
        let has_eligible_leader_replicas = features.iter().any(|name| name == "eligible.leader.replicas.version");
        Ok(Client { connection: Arc::new(connection), has_eligible_leader_replicas })
    }

    pub fn is_kraft(&self) -> bool {
        self.connection.serves::<DescribeQuorumRequest>()
    }

    /// As of when the connection was made.
    pub fn has_eligible_leader_replicas(&self) -> bool {
        self.has_eligible_leader_replicas
    }

    /// All topics, internal ones too. A controller's listener does not serve this.
    pub async fn metadata(&self) -> Result<Metadata> {
        let request = MetadataRequest::default().with_topics(None).with_allow_auto_topic_creation(false);
        read_metadata(self.connection.call(&request).await?)
    }

    /// A broker asks the quorum's leader; a controller answers only if it is the leader.
    pub async fn quorum(&self) -> Result<Quorum> {
        let log = TopicData::default()
            .with_topic_name(TopicName("__cluster_metadata".into()))
            .with_partitions(vec![PartitionData::default()]);
        read_quorum(&self.connection.call(&DescribeQuorumRequest::default().with_topics(vec![log])).await?)
    }

    /// This broker's log folders. Topic ACLs hide nothing here.
    pub async fn log_dirs(&self) -> Result<Vec<LogDir>> {
        read_log_dirs(&self.connection.call(&DescribeLogDirsRequest::default().with_topics(None)).await?)
    }

    pub async fn cluster_permissions(&self) -> Result<Permissions> {
        const CONTROLLER_ENDPOINTS: i8 = 2;
        let mut request = DescribeClusterRequest::default().with_include_cluster_authorized_operations(true);
        if !self.connection.serves::<MetadataRequest>() {
            request.endpoint_type = CONTROLLER_ENDPOINTS;
        }
        let reply = self.connection.call(&request).await?;
        // Only a controller asks for a right here.
        Action { doing: "describe the cluster", right: "Alter on the cluster" }
            .check(reply.error_code, reply.error_message.as_ref())?;
        // The bits are the codes of Kafka's AclOperation.
        let may = |operation: u8| reply.cluster_authorized_operations & (1 << operation) != 0;
        Ok(Permissions { alter: may(7), alter_configs: may(11) })
    }
}

fn node(id: BrokerId) -> Option<i32> {
    (id.0 >= 0).then_some(id.0)
}

pub(super) fn read_metadata(reply: MetadataResponse) -> Result<Metadata> {
    Action { doing: "describe the topics", right: "Describe on topics" }.check(reply.error_code, None)?;
    // Such an empty view would pass for a healthy cluster.
    let Some(cluster_id) = reply.cluster_id.filter(|_| !reply.brokers.is_empty()) else {
        return Err(Error::task("this broker knows of no live broker yet"));
    };
    let mut brokers = Vec::new();
    for broker in reply.brokers {
        let (id, host, rack) = (broker.node_id.0, broker.host.to_string(), broker.rack.map(|rack| rack.to_string()));
        let port = broker.port.try_into().map_err(|_| Error::task(format!("broker {id} has port {}", broker.port)))?;
        brokers.push(Broker { id, host, port, rack });
    }
    brokers.sort_by_key(|broker| broker.id);
    let ids = |nodes: Vec<BrokerId>| nodes.into_iter().map(|id| id.0).collect();
    let mut partitions = Vec::new();
    for topic in reply.topics.into_iter().filter(|topic| !is_gone(topic.error_code)) {
        let name: Arc<str> = topic.name.unwrap_or_default().as_str().into();
        Action { doing: &format!("describe topic {name}"), right: "Describe on it" }.check(topic.error_code, None)?;
        partitions.extend(topic.partitions.into_iter().map(|partition| Partition {
            topic: Arc::clone(&name),
            index: partition.partition_index,
            leader: node(partition.leader_id),
            replicas: ids(partition.replica_nodes),
            isr: ids(partition.isr_nodes),
            offline: ids(partition.offline_replicas),
        }));
    }
    partitions.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
    Ok(Metadata { cluster_id: cluster_id.to_string(), controller: reply.controller_id.0, brokers, partitions })
}

fn read_quorum(reply: &DescribeQuorumResponse) -> Result<Quorum> {
    let action = Action { doing: "describe the quorum", right: "Describe on the cluster" };
    action.check(reply.error_code, reply.error_message.as_ref())?;
    let log = reply.topics.iter().flat_map(|topic| &topic.partitions).next().ok_or_else(|| action.unanswered())?;
    action.check(log.error_code, log.error_message.as_ref())?;
    let time = |ms: i64| (ms >= 0).then_some(ms);
    let voter = |state: &ReplicaState| Replica {
        id: state.replica_id.0,
        end_offset: state.log_end_offset,
        last_fetch_ms: time(state.last_fetch_timestamp),
        last_caught_up_ms: time(state.last_caught_up_timestamp),
    };
    let voters = log.current_voters.iter().map(voter).collect();
    Ok(Quorum { leader: node(log.leader_id), high_watermark: log.high_watermark, voters })
}

pub(super) fn read_log_dirs(reply: &DescribeLogDirsResponse) -> Result<Vec<LogDir>> {
    let action = Action { doing: "describe the log folders", right: "Describe on the cluster" };
    action.check(reply.error_code, None)?;
    // Every broker has a folder, and before Kafka 3.2 an empty list is the only sign of a denial.
    if reply.results.is_empty() {
        action.check(ResponseError::ClusterAuthorizationFailed.code(), None)?;
    }
    let mut dirs = Vec::new();
    for dir in &reply.results {
        let offline = dir.error_code == ResponseError::KafkaStorageError.code();
        if !offline {
            action.check(dir.error_code, None)?;
        }
        let mut partitions = Vec::new();
        for topic in &dir.topics {
            // A future replica is the copy of one that is moving here from another folder.
            let current = topic.partitions.iter().filter(|partition| !partition.is_future_key);
            partitions.extend(current.map(|partition| {
                (topic.name.to_string(), partition.partition_index, partition.partition_size.try_into().unwrap_or(0))
            }));
        }
        partitions.sort();
        let usable_bytes = dir.usable_bytes.try_into().ok();
        dirs.push(LogDir { path: dir.log_dir.to_string(), offline, usable_bytes, partitions });
    }
    Ok(dirs)
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::describe_log_dirs_response::DescribeLogDirsResult;
    use kafka_protocol::messages::describe_quorum_response as quorum;
    use kafka_protocol::messages::metadata_response::{
        MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
    };

    use super::*;
    use crate::model::Failure;

    fn with_topics(topics: &[(&'static str, i16)]) -> MetadataResponse {
        let partition =
            |index| MetadataResponsePartition::default().with_partition_index(index).with_leader_id((index - 1).into());
        let topic = |&(name, code): &(&'static str, i16)| {
            let topic = MetadataResponseTopic::default().with_name(Some(TopicName(name.into())));
            topic.with_error_code(code).with_partitions(vec![partition(1), partition(0)])
        };
        MetadataResponse::default()
            .with_cluster_id(Some("id".into()))
            .with_brokers(vec![MetadataResponseBroker::default()])
            .with_topics(topics.iter().map(topic).collect())
    }

    #[test]
    fn partitions_are_sorted_and_a_deleted_topic_is_left_out() {
        let partitions = read_metadata(with_topics(&[("b", 0), ("gone", 3), ("a", 0)])).unwrap().partitions;
        let found: Vec<_> = partitions.iter().map(|found| (&*found.topic, found.index, found.leader)).collect();
        assert_eq!(found, [("a", 0, None), ("a", 1, Some(0)), ("b", 0, None), ("b", 1, Some(0))]);
    }

    #[test]
    fn a_partial_view_is_an_error() {
        assert!(read_metadata(with_topics(&[("a", 5)])).unwrap_err().cause.contains("topic a"));
        assert!(read_metadata(with_topics(&[]).with_brokers(Vec::new())).is_err());
        assert!(read_quorum(&DescribeQuorumResponse::default()).is_err());
        assert_eq!(read_log_dirs(&DescribeLogDirsResponse::default()).unwrap_err().failure, Failure::Refused);
    }

    #[test]
    fn a_voter_that_never_fetched_has_no_times() {
        let reply = |log| {
            DescribeQuorumResponse::default().with_topics(vec![quorum::TopicData::default().with_partitions(vec![log])])
        };
        let log = quorum::PartitionData::default().with_current_voters(vec![ReplicaState::default()]);
        let voter = Replica { id: 0, end_offset: 0, last_fetch_ms: None, last_caught_up_ms: None };
        assert_eq!(read_quorum(&reply(log.clone())).unwrap().voters, [voter]);
        assert_eq!(read_quorum(&reply(log.with_error_code(6))).unwrap_err().failure, Failure::Task);
    }

    #[test]
    fn a_storage_error_means_offline() {
        let reply =
            DescribeLogDirsResponse::default().with_results(vec![DescribeLogDirsResult::default().with_error_code(56)]);
        let offline = LogDir { path: String::new(), offline: true, usable_bytes: None, partitions: Vec::new() };
        assert_eq!(read_log_dirs(&reply).unwrap(), [offline]);
    }
}

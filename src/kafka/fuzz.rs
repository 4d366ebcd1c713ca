//! This layer's part in `crate::fuzz`.

use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, Message};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

use super::{Client, Resource, Security, security, zookeeper_serves};

/// With the tagged fields of its header.
fn reply<M: Encodable + Message>(message: M) -> Vec<u8> {
    let mut bytes = vec![0];
    message.encode(&mut bytes, M::VERSIONS.max).unwrap();
    bytes
}

pub fn samples() -> Vec<Vec<u8>> {
    let name = || TopicName("t".into());
    let metadata = metadata_response::MetadataResponseTopic::default().with_name(Some(name()));
    let metadata = metadata.with_partitions(vec![Default::default(); 2]);
    let voters = describe_quorum_response::PartitionData::default().with_current_voters(vec![Default::default()]);
    let quorum = describe_quorum_response::TopicData::default().with_partitions(vec![voters]);
    let config = describe_configs_response::DescribeConfigsResourceResult::default();
    let configs = describe_configs_response::DescribeConfigsResult::default().with_resource_type(4);
    let configs = configs.with_configs(vec![config.with_synonyms(vec![Default::default()])]);
    let replicas =
        describe_log_dirs_response::DescribeLogDirsTopic::default().with_partitions(vec![Default::default()]);
    let dir = describe_log_dirs_response::DescribeLogDirsResult::default().with_topics(vec![replicas]);
    let election = elect_leaders_response::ReplicaElectionResult::default();
    let election = election.with_partition_result(vec![Default::default()]);
    let replies = [
        reply(MetadataResponse::default().with_brokers(vec![Default::default()]).with_topics(vec![metadata])),
        reply(DescribeQuorumResponse::default().with_topics(vec![quorum])),
        reply(DescribeConfigsResponse::default().with_results(vec![configs])),
        reply(DescribeLogDirsResponse::default().with_results(vec![dir])),
        reply(ElectLeadersResponse::default().with_replica_election_results(vec![election])),
        b"Zookeeper version: 3\nMode: leader\n".to_vec(),
    ];
    replies.into_iter().chain(security::fuzz::samples()).collect()
}

/// Says that it serves everything, and then gives the same answer to each request.
async fn node(mut stream: DuplexStream, answer: Vec<u8>) -> std::io::Result<()> {
    let served = |key| api_versions_response::ApiVersion::default().with_api_key(key).with_max_version(99);
    let mut body = Vec::new();
    ApiVersionsResponse::default().with_api_keys((0..64).map(served).collect()).encode(&mut body, 3).unwrap();
    loop {
        let mut request = vec![0; stream.read_u32().await? as usize];
        stream.read_exact(&mut request).await?;
        stream.write_all(&[&(4 + body.len() as u32).to_be_bytes(), &request[4..8], &body].concat()).await?;
        body.clone_from(&answer);
    }
}

pub fn feed(input: &[u8]) {
    security::fuzz::feed(input);
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let (near, far) = duplex(1 << 16);
        tokio::spawn(node(far, input.to_vec()));
        let client = Client::connect(near, "", &Security::default()).await.unwrap();
        let _ = (client.metadata().await, client.quorum().await, client.log_dirs().await);
        let _ = (client.cluster_permissions().await, client.moves().await);
        let _ = client.configs(&[Resource::ClusterDefaults], None).await;
        let _ = client.alter_configs(&Resource::ClusterDefaults, &[], true).await;
        let _ = client.elect_preferred(&[("t".to_owned(), 0)]).await;
        let moves = [super::Move { topic: "t".into(), index: 0, from: vec![1], to: vec![1, 2] }];
        let new = [super::NewTopic { name: "t".into(), partitions: 1, replicas: 1, config: Vec::new() }];
        let _ = (client.reassign(&moves).await, client.create_topics(&new, true).await);
        let _ = client.add_partitions(&[("t".to_owned(), 2)]).await;
        let _ = zookeeper_serves(tokio::io::join(input, tokio::io::sink())).await;
    });
}

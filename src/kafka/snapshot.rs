//! What a cluster says about itself, as plain data.

use std::fmt;
use std::sync::Arc;

/// One broker's view of the cluster, which may be stale. Topics that the login may not describe are left out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    pub cluster_id: String,
    /// Under KRaft this is a random broker: the active controller is [`Quorum::leader`].
    pub controller: i32,
    /// Sorted by id.
    pub brokers: Vec<Broker>,
    /// Sorted by topic and index.
    pub partitions: Vec<Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Broker {
    pub id: i32,
    pub host: String,
    pub port: u16,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    pub topic: Arc<str>,
    pub index: i32,
    pub leader: Option<i32>,
    /// The preferred leader comes first.
    pub replicas: Vec<i32>,
    pub isr: Vec<i32>,
    pub offline: Vec<i32>,
}

/// The KRaft quorum as its leader sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Quorum {
    pub leader: Option<i32>,
    pub high_watermark: i64,
    pub voters: Vec<Replica>,
}

/// Times are on the leader's clock, and missing until the replica has fetched from that leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replica {
    pub id: i32,
    pub end_offset: i64,
    pub last_fetch_ms: Option<i64>,
    pub last_caught_up_ms: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Topic(String),
    /// A broker or a controller. Only that node can answer for it.
    Broker(i32),
    ClusterDefaults,
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic(name) => write!(f, "topic {name}"),
            Self::Broker(id) => write!(f, "node {id}"),
            Self::ClusterDefaults => f.write_str("the cluster"),
        }
    }
}

/// Where a value comes from, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Topic,
    DynamicBroker,
    DynamicCluster,
    Static,
    Default,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Unknown,
    Boolean,
    String,
    Int,
    Short,
    Long,
    Double,
    List,
    Class,
    Password,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Config {
    /// Kafka withholds a sensitive value.
    pub value: Option<String>,
    pub source: Source,
    pub kind: Type,
    pub sensitive: bool,
    /// Names, values and sources, strongest first.
    pub synonyms: Vec<(String, Option<String>, Source)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogDir {
    pub path: String,
    pub offline: bool,
    /// Known from Kafka 3.3 on.
    pub usable_bytes: Option<u64>,
    /// Topic, index and size in bytes.
    pub partitions: Vec<(String, i32, u64)>,
}

/// What the login may do to the cluster resource. Without Describe on it, Kafka reports neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permissions {
    pub alter: bool,
    pub alter_configs: bool,
}

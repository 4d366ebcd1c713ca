//! What an apply did, and what `status` found. Their JSON forms are public formats.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Error;

pub const STATUS_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Applied {
    pub changed: BTreeSet<String>,
    /// Hosts, in the order of their restarts.
    pub restarted: Vec<String>,
    pub topics: usize,
    pub dynamic_configs: usize,
    pub leaders_moved: usize,
    /// Partitions whose preferred replica is out of sync, so that it cannot lead.
    pub leaders_misplaced: usize,
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Status {
    pub version: u32,
    pub nodes: Vec<NodeStatus>,
    pub hosts_without_kafka: Vec<String>,
    pub holds: Vec<String>,
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct NodeStatus {
    pub host: String,
    pub cluster: String,
    pub id: i32,
    pub unit: String,
    pub role: String,
    pub active_controller: bool,
    pub rack: Option<String>,
    pub kafka_version: Option<String>,
    pub health: String,
    pub leaders: usize,
    /// The partitions that it would lead if every leader were the preferred one.
    pub preferred_leaders: usize,
    pub restart_pending: Vec<String>,
}

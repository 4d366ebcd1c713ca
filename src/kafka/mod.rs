//! An admin client for Kafka that runs over any stream, and ZooKeeper's health check.

mod client;
mod configs;
mod connection;
mod errors;
#[cfg(test)]
pub mod fuzz;
mod leaders;
mod offsets;
mod security;
mod snapshot;
mod topics;
mod zookeeper;

pub use client::Client;
pub use configs::ConfigChange;
pub use security::{Security, certificate_expiry, tls_provider};
pub use snapshot::{Broker, Config, LogDir, Metadata, Partition, Permissions, Quorum, Replica, Resource, Source, Type};
pub use topics::{Move, NewTopic};
pub use zookeeper::zookeeper_serves;

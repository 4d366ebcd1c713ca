//! kmend brings the hosts of a Kafka cluster to a declared state. `docs/architecture.md` is the tour.

pub mod audit;
pub mod cli;
pub mod engine;
pub mod formats;
#[cfg(test)]
mod fuzz;
pub mod guards;
pub mod host;
pub mod kafka;
pub mod model;
pub mod modules;
pub mod playbook;
pub mod report;
pub mod roll;
pub mod ssh;

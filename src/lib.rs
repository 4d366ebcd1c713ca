//! kmend brings the hosts of a Kafka cluster to a declared state. `docs/architecture.md` is the tour.

pub mod formats;
pub mod kafka;
pub mod model;
pub mod playbook;
pub mod ssh;

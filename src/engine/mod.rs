//! Runs plays: first as a preview of the whole fleet, then, on the same reads, for real.

mod apply;
mod barrier;
mod binding;
mod cluster_commands;
mod diff;
mod drift;
mod driver;
mod evidence;
mod host_run;
mod init;
mod judge;
mod opaque;
mod perform;
mod pretend;
mod preview;
mod program;
mod review;
mod site;
mod stamp;
mod status;
mod step;
mod topic_plan;
mod topics;

pub use drift::MostHosts;
pub use driver::Engine;
pub use evidence::{ClusterEvidence, Evidence, HostVariables, NodeEvidence};
pub use site::{Options, Site};

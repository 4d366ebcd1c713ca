//! Runs plays: first as a preview of the whole fleet, then, on the same reads, for real.

mod apply;
mod barrier;
mod binding;
mod cluster_commands;
mod cursor;
mod delegate;
mod diff;
mod drift;
mod driver;
mod evidence;
mod flow;
mod hardware;
mod history;
mod host_run;
mod init;
mod items;
mod judge;
mod notices;
mod once;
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
pub use hardware::Hardware;
pub use site::{Options, Site};

//! Restarts nodes one safe step at a time. The gate, the wave planner and the proof are pure; the rest drives them.

mod dynamic;
mod elect;
mod gate;
#[cfg(test)]
mod huge_cluster;
mod journal;
mod lock;
mod patience;
mod proof;
mod reassign;
mod rejoin;
mod restart;
mod rollback;
mod roller;
#[cfg(test)]
mod simulation;
mod throttle;
mod topics;
mod watch;
mod waves;
mod window;

pub use dynamic::{DynamicChanges, validate};
pub use gate::{Verdict, never};
pub use patience::Interrupt;
pub use reassign::disks;
pub use restart::Subject;
pub use roller::{Hooks, Roller, Settings};
pub use throttle::RATES;
pub use topics::{TopicChanges, remaining, validate_topics};
pub use waves::{Turn, forecast, next_wave};
pub use window::{Window, Windows};

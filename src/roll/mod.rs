//! Restarts nodes one safe step at a time. The gate, the wave planner and the proof are pure; the rest drives them.

mod dynamic;
mod elect;
mod gate;
mod journal;
mod lock;
mod patience;
mod proof;
mod restart;
mod rollback;
mod roller;
#[cfg(test)]
mod simulation;
mod watch;
mod waves;
mod window;

pub use dynamic::{DynamicChanges, validate};
pub use elect::misplaced;
pub use gate::{Verdict, never};
pub use patience::Interrupt;
pub use restart::Subject;
pub use roller::{Hooks, Roller, Settings};
pub use waves::{Turn, forecast, next_wave};
pub use window::{Window, Windows};

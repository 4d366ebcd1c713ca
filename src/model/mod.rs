//! The data that every layer shares.

pub mod clock;
mod drift;
mod error;
mod event;
mod history;
mod named;
mod outcome;
mod plan;
mod saved;
mod secret;
mod spelling;
mod words;

pub use drift::{DRIFT_VERSION, Difference, Drift, DriftKind, FIGHT, HostDrift, HostState, Left, Unchecked, Why};
pub use error::{Error, Failure, Gap, Location, Result};
pub use event::{Event, Events};
pub use history::{ChangeSummary, HISTORY_VERSION, History, HostSummary, RunSummary};
pub use outcome::{Applied, NodeStatus, STATUS_VERSION, Status};
pub use plan::{Change, ChangeKind, Guard, HostPlan, PLAN_VERSION, Plan, Setting, Trip};
pub use saved::{After, Content, SAVED_KIND, SAVED_VERSION, SavedChange, SavedHost, SavedPlan, Selection};
pub use secret::Secret;
pub use spelling::{check_spelling, nearest};
pub use words::{count, some_of};

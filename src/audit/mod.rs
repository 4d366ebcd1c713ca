//! What `kmend audit` looks for. Rules are pure functions of gathered evidence; nothing here does I/O.

pub mod client;
mod finding;
mod profile;

pub use finding::{Finding, Rule, Severity, Variables};
pub use profile::{Expects, Profile, Requires, Wanted};

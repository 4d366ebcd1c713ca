//! What `kmend audit` looks for. Rules are pure functions of gathered evidence; nothing here does I/O.

mod finding;

pub use finding::{Finding, Rule, Severity, Variables};

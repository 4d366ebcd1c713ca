//! What `kmend audit` looks for. Rules are pure functions of gathered evidence; nothing here does I/O.

mod addresses;
mod case;
pub mod client;
mod cluster;
mod finding;
mod hosts;
mod intent;
mod java;
mod profile;
mod retention;
mod roles;
mod segments;
mod settings;
pub mod size;
mod storage;
#[cfg(test)]
pub mod tests;
mod topics;
mod variables;
mod verdict;

pub use finding::{Finding, Rule, Severity, Variables};
pub use intent::Intent;
pub use profile::{Expects, Profile, Requires, Wanted};
pub use variables::yaml;
pub use verdict::{Audit, Fixes, Group};

type Family = (&'static [&'static Rule], fn(case::Case, &mut Vec<Finding>));

/// Those that judge one cluster. The roles' preview and the clients' files are judged once for all.
const FAMILIES: [Family; 9] = [
    (storage::RULES, storage::check),
    (hosts::RULES, hosts::check),
    (java::RULES, java::check),
    (cluster::RULES, cluster::check),
    (addresses::RULES, addresses::check),
    (settings::RULES, settings::check),
    (topics::RULES, topics::check),
    (retention::RULES, retention::check),
    (segments::RULES, segments::check),
];

pub fn rules() -> impl Iterator<Item = &'static Rule> {
    roles::RULES.iter().chain(FAMILIES.iter().flat_map(|(rules, _)| *rules)).chain(&client::RULES).copied()
}

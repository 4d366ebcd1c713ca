//! Lossless editors for a host's files: an edit keeps every other byte, and does no I/O.

pub mod env_file;
#[cfg(test)]
pub mod fuzz;
pub mod ini;
pub mod jvm;
pub mod limits;
mod lines;
pub mod properties;
pub mod secrets;
pub mod settings;
pub mod shell;
pub mod sysctl;
pub mod unit;
pub mod vaulted;

pub use lines::text_lines;

/// Settings that make a property test try the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(9092), failure_persistence: None, ..Config::with_cases(512) }
}

/// Files put together from `pieces` in any order, which reaches a syntax's corners sooner than random bytes do.
#[cfg(test)]
fn jumble(pieces: &'static [&'static str]) -> impl proptest::strategy::Strategy<Value = Vec<u8>> {
    use proptest::prelude::*;
    prop::collection::vec(prop::sample::select(pieces), 0..30).prop_map(|pieces| pieces.concat().into_bytes())
}

//! Reaches hosts the way the admin's own `ssh` would, and runs scripts there. See `docs/ssh.md`.

mod agent;
mod algorithms;
mod connection;
mod connector;
#[cfg(test)]
pub mod fuzz;
mod handshake;
mod host_key;
mod identities;
mod known_hosts;
mod login;
mod process;
mod quote;
mod session;
mod settings;
mod shell;
mod signer;
mod slots;
mod sudo;
mod terminal;
mod text;
mod transport;
mod tunnel;

pub use connection::Connection;
pub use connector::{Connector, Target};
pub use quote::{print_bytes, quote};
pub use shell::{Output, Shell};
pub use sudo::Sudo;
pub use terminal::Prompt;
pub use text::read_bounded;
pub use transport::Stream;

/// The same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(22), failure_persistence: None, ..Config::default() }
}

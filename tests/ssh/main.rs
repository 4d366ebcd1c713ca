//! Drives `kmend::ssh` against the lab's real OpenSSH and sudo. Needs Linux and root.

#[path = "../lab/mod.rs"]
pub mod lab;

mod host_keys;
mod laptop;
mod logins;
mod routes;
mod shells;

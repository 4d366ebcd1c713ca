//! End-to-end tests: the real binary against real hosts. They need Linux and root.

#[path = "../lab/mod.rs"]
pub mod lab;

mod lab_itself;

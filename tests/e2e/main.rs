//! End-to-end tests: the real binary against real hosts. They need Linux and root.

#[path = "../lab/mod.rs"]
pub mod lab;

mod around;
mod audit;
mod clusters;
mod control_flow;
mod drift;
mod facts;
mod failures;
mod first_install;
mod gate;
mod guards;
mod history;
mod hosts;
mod interruptions;
mod lab_itself;
mod like_ansible;
mod long_rolls;
mod main_job;
mod profiles;
mod review;
mod secrets;
mod staging;
mod support;
mod topics;
mod turns;

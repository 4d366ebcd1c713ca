//! The command line: one file for each command.

mod apply;
mod audit;
mod common;
mod doc;
mod drift;
mod drift_units;
mod elect;
mod history;
mod hold;
mod init;
mod manual;
mod plan;
mod plan_file;
mod roll;
mod rollout;
mod session;
mod setup;
mod size;
mod status;
mod terminal;
mod undo;
mod watch;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::model::{Error, Failure};

const EXIT_CODES: &str = "Exit codes:
  0  done; `plan` exits 0 with or without changes
  1  a task or a restart failed, or the run was interrupted
  2  bad usage or input; no host was changed
  3  `drift` or `audit` found something that is still there
  4  a host was unreachable, or its key or the login was refused
  5  a guard, the gate, the lock or a hold said no";

/// Tunes Apache Kafka hosts over SSH, and restarts brokers one safe step at a time.
#[derive(Parser)]
#[command(version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write an inventory and a playbook for the cluster that one broker belongs to
    Init(init::Arguments),
    /// Preview: the diffs, which brokers restart and why, and in what order
    Plan(plan::Arguments),
    /// Preview, ask, apply, restart brokers through the gate, and elect preferred leaders
    Apply(apply::Arguments),
    /// Restart the brokers that have a restart pending, then elect preferred leaders
    Roll(roll::Arguments),
    /// Move each partition's leadership to its preferred replica
    Elect(elect::Arguments),
    /// Show each node's role, rack, version, health, leaders and pending restart
    Status(status::Arguments),
    /// For a timer: report what differs from the playbook, and with --fix correct it
    Drift(drift::Arguments),
    /// Check hosts, cluster, topics and clients, and say how to fix each finding; changes nothing
    Audit(audit::Arguments),
    /// List past runs, from the journals on the hosts
    History(history::Arguments),
    /// Put back what a run changed, through the same preview, guards and roll
    Undo(undo::Arguments),
    /// Keep every kmend run, from any laptop, off a host or the cluster
    Hold(hold::Arguments),
    /// Lift a hold
    Release(hold::Release),
    /// Work out the disk, network and brokers that a workload needs
    Size(size::Arguments),
    /// List the modules, or show one's parameters
    Doc(doc::Arguments),
    /// Print the script that completes kmend's commands in a shell
    Completions(manual::Completions),
    /// Print a manual page
    Man(manual::Page),
}

/// How a command that has printed its own result ended.
type Ending = Result<Option<Failure>, Vec<Error>>;

pub fn main() -> ExitCode {
    let command = Cli::parse().command;
    crate::report::choose_colours();
    let run = async {
        match command {
            Command::Init(arguments) => init::run(arguments).await,
            Command::Plan(arguments) => plan::run(arguments).await,
            Command::Apply(arguments) => apply::run(arguments).await,
            Command::Roll(arguments) => roll::run(arguments).await,
            Command::Elect(arguments) => elect::run(arguments).await,
            Command::Status(arguments) => status::run(arguments).await,
            Command::Drift(arguments) => Box::pin(drift::run(arguments)).await,
            Command::Audit(arguments) => audit::run(arguments).await,
            Command::History(arguments) => history::run(arguments).await,
            Command::Undo(arguments) => undo::run(arguments).await,
            Command::Hold(arguments) => hold::hold(arguments).await,
            Command::Release(arguments) => hold::release(arguments).await,
            Command::Size(arguments) => size::run(arguments).await,
            Command::Doc(arguments) => doc::run(arguments),
            Command::Completions(arguments) => manual::completions(arguments),
            Command::Man(arguments) => manual::man(arguments),
        }
    };
    // Each host takes a socket and a few pipes, and some systems start with a limit of 256.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let ending = match tokio::runtime::Runtime::new() {
        Ok(runtime) => {
            let ending = runtime.block_on(run);
            runtime.shutdown_background();
            ending
        }
        Err(error) => Err(Error::task(format!("cannot start: {error}")).into()),
    };
    let failure = ending.unwrap_or_else(|errors| {
        crate::report::errors(&errors);
        errors.first().map(|error| error.failure)
    });
    failure.map_or(ExitCode::SUCCESS, |failure| ExitCode::from(failure as u8))
}

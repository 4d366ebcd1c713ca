//! Effects that the staged view cannot model. Each is a barrier: staged edits are committed first.

use std::time::Duration;

use super::uri::Expectation;
use super::{Outcome, command_fields, setup};
use crate::host::Node;
use crate::ssh::Output;

#[derive(Clone, Debug)]
pub enum Action {
    Command(Command),
    Wait(Wait),
    /// On a unit that does not run Kafka now.
    Unit(Verb, String),
    /// Gated, one node after the other.
    Restart(Vec<Restart>),
}

#[derive(Clone, Debug)]
pub struct Command {
    /// As the user wrote it.
    pub text: String,
    /// For the remote shell.
    pub script: String,
    pub reading: Reading,
}

/// How a command's output becomes its task's result.
#[derive(Clone, Debug)]
pub enum Reading {
    Streams {
        strips_newlines: bool,
    },
    /// From the last line that it prints, if it succeeds.
    Line(fn(&str) -> Outcome),
    Response(Expectation),
    /// With the patterns of those to keep.
    Facts(Vec<String>),
}

impl Command {
    pub(super) fn plain(script: String) -> Self {
        Self::shown_as(script.clone(), script)
    }

    pub(super) fn shown_as(text: String, script: String) -> Self {
        Self { text, script, reading: Reading::Streams { strips_newlines: true } }
    }

    pub fn outcome(&self, output: &Output) -> Outcome {
        let streams =
            |strips_newlines| Outcome { fields: command_fields(output, strips_newlines), ..Outcome::default() };
        match &self.reading {
            Reading::Streams { strips_newlines } => streams(*strips_newlines),
            Reading::Line(_) if output.status != 0 => streams(true),
            Reading::Line(read) => read(String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default()),
            Reading::Facts(filter) => setup::gathered(&output.stdout, filter),
            Reading::Response(expectation) => expectation.judge(output),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Wait {
    /// With none, the wait lasts for `timeout`.
    pub condition: Option<Condition>,
    /// Wait for it to hold, or for it to stop holding.
    pub until_true: bool,
    pub delay: Duration,
    pub timeout: Duration,
    pub failure: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Condition {
    Port { host: String, port: u16 },
    Path { path: String, pattern: Option<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    Reload,
}

#[derive(Clone, Debug)]
pub struct Restart {
    pub node: Node,
    /// What is visibly owed. Empty if only the task asks for it.
    pub owed: Vec<String>,
    /// False if only an apply can tell whether it is needed.
    pub is_certain: bool,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Restart => "restart",
            Self::Reload => "reload",
        }
    }
}

impl Action {
    pub fn describe(&self) -> String {
        match self {
            Self::Command(command) => command.text.clone(),
            Self::Unit(verb, unit) => format!("systemctl {} {unit}", verb.word()),
            Self::Restart(restarts) => {
                restarts.iter().map(|restart| format!("restart {} ", restart.node.unit)).collect()
            }
            Self::Wait(Wait { condition, until_true, timeout, .. }) => match (condition, until_true) {
                (None, _) => format!("wait {} s", timeout.as_secs()),
                (Some(Condition::Port { host, port }), true) => format!("wait for {host}:{port} to open"),
                (Some(Condition::Port { host, port }), false) => format!("wait for {host}:{port} to close"),
                (Some(Condition::Path { path, pattern }), until_true) => {
                    let subject = pattern.as_ref().map_or(path.clone(), |pattern| format!("`{pattern}` in {path}"));
                    format!("wait for {subject} to {}", if *until_true { "appear" } else { "go" })
                }
            },
        }
    }
}

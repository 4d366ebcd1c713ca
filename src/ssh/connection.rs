//! A logged-in host, or the laptop itself.

use std::sync::Arc;
use std::time::Duration;

use super::process::Process;
use super::session::{NoChannel, Session};
use super::shell::Shell;
use super::sudo::Sudo;
use super::transport::Stream;
use super::tunnel;
use crate::model::{Error, Result};

#[derive(Clone)]
pub struct Connection {
    pub(super) name: Arc<str>,
    pub(super) user: Arc<str>,
    pub(super) timeout: Duration,
    /// `None` for the laptop.
    pub(super) session: Option<Arc<Session>>,
}

impl Connection {
    pub(super) fn remote(name: &str, user: &str, session: Arc<Session>) -> Self {
        Self { name: name.into(), user: user.into(), timeout: session.timeout, session: Some(session) }
    }

    pub(super) fn local(name: &str, timeout: Duration) -> Self {
        // An account with no name, as in some containers, is none that sudo is asked for.
        Self { name: name.into(), user: whoami::username().unwrap_or_default().into(), timeout, session: None }
    }

    /// Starts a shell, through sudo unless the login is that user already. Without a password this does not wait
    /// for the shell, and the first `run` explains a failure to start it.
    pub async fn shell(&self, sudo: Option<&Sudo>) -> Result<Shell> {
        Shell::start(self, sudo.filter(|sudo| *sudo.user != *self.user)).await.map_err(|error| error.on(&self.name))
    }

    /// A TCP connection made from the host. That nothing listens there is a `Failure::Task`.
    pub async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Stream>> {
        tunnel::open(self, host, port).await.map_err(|error| error.on(&self.name))
    }

    pub fn is_closed(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.handle.is_closed())
    }

    /// Gives `command` to the login shell, which may be csh or fish.
    pub(super) async fn start(&self, command: String) -> Result<Process> {
        let Some(session) = &self.session else { return Process::local(&command).map_err(cannot_start) };
        match session.open_command().await {
            Ok(channel) => Ok(Process::remote(channel, command)),
            Err(NoChannel::Lost(why)) => Err(lost(&why)),
            Err(_) => Err(Error::unreachable("sshd did not open another session")
                .hint("raise MaxSessions in the host's sshd_config")),
        }
    }

    pub(super) fn check_open(&self) -> Result<()> {
        match &self.session {
            Some(session) if self.is_closed() => Err(lost(session.seen.end())),
            _ => Ok(()),
        }
    }
}

pub fn lost(why: &str) -> Error {
    Error::unreachable(why).hint("check the network and the host, then run kmend again")
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::unreachable(format!("cannot start a local command: {error}")).hint("check PATH and `ulimit -n`")
}

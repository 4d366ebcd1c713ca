//! Progress, questions and Ctrl-C, for as long as a command works on hosts.

use super::terminal::Terminal;
use super::watch::Watch;
use crate::model::{Error, Result};
use crate::report::{Progress, Report};
use crate::roll::Interrupt;
use crate::ssh::Prompt;

/// A command's ties to the person who runs it. Its live lines go when it does.
pub struct Session {
    pub progress: Progress,
    pub terminal: Option<Terminal>,
    pub interrupt: Interrupt,
    pub watch: Watch,
    /// `--yes`
    pub is_approved: bool,
    report: Report,
}

impl Session {
    pub fn new(report: Report, is_verbose: bool) -> Self {
        let progress = Progress::new(is_verbose);
        let (interrupt, watch) = Default::default();
        Self { terminal: Terminal::open(&progress), progress, interrupt, watch, is_approved: false, report }
    }

    pub fn report(&self) -> Report {
        self.progress.clear();
        self.report
    }

    /// Only a typed `yes`, or `--yes`, lets a command change anything.
    pub fn approve(&self, question: &str) -> Result<()> {
        match &self.terminal {
            _ if self.is_approved => Ok(()),
            Some(terminal) if terminal.confirm(question) => Ok(()),
            Some(_) => Err(Error::input("not approved; nothing was changed")),
            None => {
                Err(Error::input("there is no terminal to ask on; nothing was changed").hint("pass --yes to approve"))
            }
        }
    }

    /// From now on Ctrl-C lets the current broker finish. A second one ends kmend at once.
    pub fn catch_interrupts(&self) {
        let (interrupt, events) = (self.interrupt.clone(), self.progress.events());
        let Ok(mut signals) = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt()) else { return };
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                if interrupt.request() {
                    std::process::exit(1);
                }
                events.done("kmend", "stopping after the current step; Ctrl-C again leaves its restart to the host");
            }
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.progress.clear();
    }
}

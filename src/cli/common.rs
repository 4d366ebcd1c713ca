//! The options that several commands share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::init;
use super::setup::Setup;
use super::terminal::Terminal;
use super::watch::Watch;
use crate::engine::{Options, Site};
use crate::model::{Error, Result};
use crate::modules;
use crate::playbook::{Playbook, TagFilter};
use crate::report::{Format, Progress, Report};
use crate::roll::Interrupt;
use crate::ssh::Prompt;

#[derive(Args)]
#[command(next_help_heading = "Hosts")]
pub struct Hosts {
    /// An inventory file, folder or script, or hosts with commas between them [default: the one that `init` wrote here, else ansible.cfg's]
    #[arg(short, long, value_name = "INVENTORY")]
    pub inventory: Vec<String>,
    /// Change only the hosts that match this pattern; the gate still looks at the whole cluster
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,
    /// Variables, as KEY=VALUE, as YAML or JSON, or from @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// Log in as this user
    #[arg(short, long)]
    pub user: Option<String>,
    /// Log in with this key
    #[arg(long, alias = "key-file", value_name = "FILE")]
    private_key: Option<PathBuf>,
    /// Use sudo in plays that do not say whether to
    #[arg(short, long = "become")]
    become_: bool,
    /// Ask for the sudo password
    #[arg(short = 'K', long)]
    ask_become_pass: bool,
    #[command(flatten)]
    setup: Setup,
    /// Work on at most this many hosts at once [default: all]
    #[arg(short, long)]
    forks: Option<std::num::NonZeroUsize>,
    /// Seconds to wait for a connection and its login
    #[arg(short = 'T', long, default_value_t = 10, value_name = "SECONDS")]
    timeout: u16,
    /// How to print the result
    #[arg(long, value_parser = Format::text_or_json(), default_value = "text", help_heading = "Output")]
    format: Format,
    /// Also show each task's result
    #[arg(short, long, action = clap::ArgAction::Count, help_heading = "Output")]
    verbose: u8,
}

#[derive(Args, Default)]
pub struct Tasks {
    /// The playbook [default: without -i, the one that `init` wrote here; else the built-in one, which tunes limits, kernel, JVM and properties]
    pub playbook: Option<PathBuf>,
    /// Run only the tasks with these tags
    #[arg(short, long, value_delimiter = ',')]
    pub tags: Vec<String>,
    /// Skip the tasks with these tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    pub skip_tags: Vec<String>,
    /// Write the changes, and leave the restarts pending
    #[arg(long)]
    pub no_restart: bool,
    /// Waive a guard, as NAME or NAME:TOPIC-GLOB
    #[arg(long, value_name = "GUARD")]
    allow: Vec<String>,
    /// Accepted; diffs are always shown
    #[arg(short = 'D', long, hide_short_help = true)]
    diff: bool,
}

/// Around each wave.
#[derive(Args, Default)]
pub struct WaveHooks {
    /// Run this on the laptop before each wave, with its hosts in $KMEND_HOSTS; a failure halts the roll
    #[arg(long, value_name = "COMMAND")]
    pub before: Option<String>,
    /// Likewise, after each wave
    #[arg(long, value_name = "COMMAND")]
    pub after: Option<String>,
}

impl Tasks {
    pub fn load(self, hosts: &Hosts) -> Result<(Playbook, Options), Vec<Error>> {
        hosts.setup.config()?;
        let tags = TagFilter { only: self.tags, skip: self.skip_tags };
        let path = self.playbook.or_else(|| init::own_playbook(&hosts.inventory));
        let playbook = Playbook::load(path.as_deref(), &modules::specs(), &tags)?;
        Ok((playbook, Options { playbook: path, allow: self.allow, no_restart: self.no_restart, ..Options::default() }))
    }
}

/// A command's ties to the person who runs it. Its live lines go when it does.
pub struct Session {
    pub progress: Progress,
    pub terminal: Option<Terminal>,
    pub interrupt: Interrupt,
    pub watch: Watch,
    report: Report,
}

impl Session {
    pub fn report(&self) -> Report {
        self.progress.clear();
        self.report
    }

    /// Only a typed `yes`, or `--yes`, lets a command change anything.
    pub fn approve(&self, yes: bool, question: &str) -> Result<()> {
        match &self.terminal {
            _ if yes => Ok(()),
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

impl Hosts {
    /// For a command that also works without hosts.
    pub fn report(&self) -> Report {
        Report(self.format)
    }

    pub fn has_inventory(&self) -> Result<bool> {
        Ok(init::or_own_inventory(self.inventory.clone(), &self.setup.config()?.inventory).is_ok())
    }

    pub fn open(self, playbook: Option<Playbook>, options: Options) -> Result<(Site, Session)> {
        let config = self.setup.config()?;
        let progress = Progress::new(self.verbose > 0);
        let terminal = Terminal::open(&progress);
        let ask = || {
            let password = terminal.as_ref().and_then(|terminal| terminal.secret("sudo password"));
            password.ok_or_else(|| Error::input("-K needs a terminal").hint("set ansible_become_password instead"))
        };
        let options = Options {
            command: std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned(),
            inventory: init::or_own_inventory(self.inventory, &config.inventory)?,
            limit: self.limit,
            extra_vars: self.extra_vars,
            user: self.user.or(config.remote_user.clone()),
            private_key: self.private_key.or(config.private_key_file.clone()),
            become_: self.become_ || config.become_,
            become_password: (self.ask_become_pass || config.become_ask_pass).then(ask).transpose()?,
            forks: self.forks.map(Into::into),
            timeout: Duration::from_secs(self.timeout.into()),
            prompt: terminal.clone().map(|terminal| Arc::new(terminal) as Arc<dyn Prompt>),
            ..options
        };
        let (interrupt, watch) = Default::default();
        let session = Session { terminal, interrupt, watch, report: Report(self.format), progress };
        Ok((Site::open(options, playbook, session.progress.events(), session.interrupt.clone())?, session))
    }
}

//! The options that several commands share.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use clap::Args;

use super::init;
use super::session::Session;
use super::setup::Setup;
use crate::engine::{Options, Site};
use crate::model::{Error, Result};
use crate::modules;
use crate::playbook::{Playbook, TagFilter};
use crate::report::{Format, Report};
use crate::ssh::Prompt;

#[derive(Args)]
#[command(next_help_heading = "Hosts")]
pub struct Hosts {
    /// An inventory file, folder or script, or hosts with commas between them [default: the one that `init` wrote here, else ansible.cfg's]
    #[arg(short, long, value_name = "INVENTORY")]
    pub inventory: Vec<String>,
    /// Work only on the hosts that match this pattern; the gate still looks at the whole cluster
    #[arg(short, long, value_name = "PATTERN")]
    pub limit: Option<String>,
    /// Variables, as KEY=VALUE, as YAML or JSON, or from @FILE
    #[arg(short, long, value_name = "VARS")]
    pub extra_vars: Vec<String>,
    /// Log in as this user, unless the inventory sets ansible_user
    #[arg(short, long)]
    pub user: Option<String>,
    /// Log in with this key, unless the inventory names one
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
    #[command(flatten)]
    allow: Allow,
    /// Accepted; diffs are always shown
    #[arg(short = 'D', long, hide_short_help = true)]
    diff: bool,
}

#[derive(Args, Default)]
pub struct Allow {
    /// Waive a guard, as NAME or NAME:TOPIC-GLOB
    #[arg(long = "allow", value_name = "GUARD")]
    pub guards: Vec<String>,
}

/// The subcommand, as it was typed.
pub fn command_name() -> String {
    std::env::args_os().nth(1).unwrap_or_default().to_string_lossy().into_owned()
}

impl Tasks {
    pub fn load(self, hosts: &Hosts) -> Result<(Playbook, Options), Vec<Error>> {
        hosts.setup.config()?;
        let tags = TagFilter { only: self.tags, skip: self.skip_tags };
        let path = self.playbook.or_else(|| init::own_playbook(&hosts.inventory));
        let playbook = Playbook::load(path.as_deref(), &modules::specs(), &tags)?;
        let (allow, no_restart) = (self.allow.guards, self.no_restart);
        Ok((playbook, Options { playbook: path, allow, no_restart, ..Options::default() }))
    }
}

impl Hosts {
    /// For a command that also works without hosts.
    pub fn report(&self) -> Report {
        Report(self.format)
    }

    pub fn has_inventory(&self) -> Result<bool> {
        Ok(!self.inventories()?.is_empty())
    }

    /// Those of `-i`, else the one that `init` wrote, else those of `ansible.cfg`.
    fn inventories(&self) -> Result<Vec<String>> {
        let configured = &self.setup.config()?.inventory;
        Ok(match &self.inventory[..] {
            [] if Path::new(init::INVENTORY).exists() => vec![init::INVENTORY.to_owned()],
            [] => configured.clone(),
            given => given.to_vec(),
        })
    }

    fn check_inventories(&self) -> Result<()> {
        if !self.has_inventory()? {
            return Err(Error::input(format!("no inventory is named, and this folder has no {}", init::INVENTORY))
                .hint("pass -i INVENTORY, or write one with `kmend init USER@HOST`"));
        }
        let may_be_a_host = |name: &&String| !name.contains([',', '/']) && !Path::new(name).exists();
        self.inventory.iter().find(may_be_a_host).map_or(Ok(()), |name| {
            Err(Error::input(format!("there is no inventory file or folder `{name}`"))
                .hint(format!("check the name; if it is a host's, end it with a comma: -i {name},")))
        })
    }

    pub fn asks_for_a_password(&self) -> bool {
        self.ask_become_pass || self.setup.asks_for_a_password()
    }

    pub fn open(self, playbook: Option<Playbook>, options: Options) -> Result<(Site, Session)> {
        self.check_inventories()?;
        let config = self.setup.config()?;
        let session = Session::new(self.report(), self.verbose > 0);
        let ask = || {
            let password = session.terminal.as_ref().and_then(|terminal| terminal.secret("sudo password"));
            password.ok_or_else(|| Error::input("-K needs a terminal").hint("set ansible_become_password instead"))
        };
        let options = Options {
            command: command_name(),
            inventory: self.inventories()?,
            limit: self.limit,
            extra_vars: self.extra_vars,
            user: self.user.or(config.remote_user.clone()),
            private_key: self.private_key.or(config.private_key_file.clone()),
            become_: self.become_ || config.become_,
            become_password: (self.ask_become_pass || config.become_ask_pass).then(ask).transpose()?,
            forks: self.forks.map(Into::into),
            timeout: Duration::from_secs(self.timeout.into()),
            prompt: session.terminal.clone().map(|terminal| Arc::new(terminal) as Arc<dyn Prompt>),
            ..options
        };
        Ok((Site::open(options, playbook, session.progress.events(), session.interrupt.clone())?, session))
    }
}

//! `kmend roll`

use super::Ending;
use super::common::Allow;
use super::rollout::{Rollout, review_and_apply};
use crate::engine::{Engine, Options};
use crate::host::Maintenance;
use crate::modules;
use crate::playbook::{Playbook, TagFilter};
use crate::roll::Hooks;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend roll -i inventory
  kmend roll -i inventory --all -e kmend_max_parallel=auto
  kmend roll -i inventory --all --exec 'apt-get -y upgrade' --reboot")]
pub struct Arguments {
    /// Restart every node; after an interruption, those that it had not reached
    #[arg(long)]
    all: bool,
    /// Run this as root on each host while its broker is down
    #[arg(long, value_name = "COMMAND", requires = "all")]
    exec: Option<String>,
    /// Reboot each host while its broker is down
    #[arg(long, requires = "all")]
    reboot: bool,
    #[command(flatten)]
    allow: Allow,
    #[command(flatten)]
    rollout: Rollout,
}

pub async fn run(Arguments { all, exec, reboot, allow, rollout }: Arguments) -> Ending {
    let playbook = Playbook::built_in("roll.yml", &modules::specs(), &TagFilter::default())?;
    let hooks = Hooks { maintenance: Maintenance { command: exec, reboot }, ..Hooks::default() };
    let (site, session) = rollout.open(playbook, Options { allow: allow.guards, hooks, ..Options::default() })?;
    let mut engine = Engine::new(site)?;
    if all {
        engine.roll_all().await;
    }
    review_and_apply(engine, &session).await
}

//! `kmend roll`

use super::Ending;
use super::apply::review_and_apply;
use super::common::{Hosts, WaveHooks};
use super::watch::WatchFlags;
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
    /// Do not ask for approval
    #[arg(short, long)]
    yes: bool,
    /// Waive a guard, as NAME or NAME:TOPIC-GLOB
    #[arg(long, value_name = "GUARD")]
    allow: Vec<String>,
    #[command(flatten)]
    hooks: WaveHooks,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let Arguments { all, exec, reboot, yes, allow, hooks: WaveHooks { before, after }, watch, hosts } = arguments;
    let playbook = Playbook::built_in("roll.yml", &modules::specs(), &TagFilter::default())?;
    let hooks = Hooks { before, after, maintenance: Maintenance { command: exec, reboot }, ..Hooks::default() };
    let options = Options { allow, hooks, ..Options::default() };
    let (site, session) = watch.for_command("roll")?.open(hosts, playbook, options)?;
    let mut engine = Engine::new(site)?;
    if all {
        engine.roll_all().await;
    }
    review_and_apply(engine, &session, yes).await
}

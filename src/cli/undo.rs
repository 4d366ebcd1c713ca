//! `kmend undo`

use super::Ending;
use super::apply::review_and_apply;
use super::common::{Hosts, WaveHooks};
use super::watch::WatchFlags;
use crate::engine::Options;
use crate::modules;
use crate::playbook::{Playbook, TagFilter};
use crate::roll::Hooks;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend undo -i inventory
  kmend undo 3fa2 -i inventory --check")]
pub struct Arguments {
    /// The run's id, or either end of it [default: the last run that changed anything]
    run: Option<String>,
    /// Do not ask for approval
    #[arg(short, long)]
    yes: bool,
    /// Only preview
    #[arg(short = 'C', long)]
    check: bool,
    /// Put the files back, and leave the restarts pending
    #[arg(long)]
    no_restart: bool,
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
    let Arguments { run, yes, check, no_restart, allow, hooks: WaveHooks { before, after }, watch, hosts } = arguments;
    let playbook = Playbook::built_in("undo.yml", &modules::specs(), &TagFilter::default())?;
    let hooks = Hooks { before, after, ..Hooks::default() };
    let (site, session) =
        watch.for_command("undo")?.open(hosts, playbook, Options { allow, no_restart, hooks, ..Options::default() })?;
    let mut engine = site.undo(run.as_deref()).await?;
    if check {
        let plan = engine.preview().await?;
        session.report().plan(&plan);
        return Ok(plan.obstacle());
    }
    review_and_apply(engine, &session, yes).await
}

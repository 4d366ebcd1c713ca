//! `kmend undo`

use super::Ending;
use super::common::Allow;
use super::rollout::{Rollout, review_and_apply};
use crate::engine::Options;
use crate::modules;
use crate::playbook::{Playbook, TagFilter};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend undo -i inventory
  kmend undo 3fa2 -i inventory --check")]
pub struct Arguments {
    /// The run's id, or either end of it [default: the last run that changed anything]
    run: Option<String>,
    /// Only preview
    #[arg(short = 'C', long)]
    check: bool,
    /// Put the files back, and leave the restarts pending
    #[arg(long)]
    no_restart: bool,
    #[command(flatten)]
    allow: Allow,
    #[command(flatten)]
    rollout: Rollout,
}

pub async fn run(Arguments { run, check, no_restart, allow, rollout }: Arguments) -> Ending {
    let playbook = Playbook::built_in("undo.yml", &modules::specs(), &TagFilter::default())?;
    let (site, session) = rollout.open(playbook, Options { allow: allow.guards, no_restart, ..Options::default() })?;
    let mut engine = site.undo(run.as_deref()).await?;
    if check {
        let plan = engine.preview().await?;
        session.report().plan(&plan)?;
        return Ok(plan.obstacle());
    }
    review_and_apply(engine, &session).await
}

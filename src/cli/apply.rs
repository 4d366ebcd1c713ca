//! `kmend apply`

use std::path::PathBuf;

use super::common::Tasks;
use super::rollout::{Rollout, propose_and_apply, review_and_apply};
use super::session::Session;
use super::{Ending, plan, plan_file};
use crate::engine::Engine;
use crate::model::{Applied, Failure, SavedPlan, clock};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend apply -i inventory
  kmend apply -i inventory --tags sysctl --yes
  kmend apply site.yml -i inventory --no-restart
  kmend apply -i inventory --plan plan.json")]
pub struct Arguments {
    #[command(flatten)]
    tasks: Tasks,
    /// Make exactly the changes that `plan --out` saved, or none. Give -i and -e as they were given then
    #[arg(long = "plan", value_name = "FILE", conflicts_with = "check")]
    saved: Option<PathBuf>,
    /// Only preview, as `plan` does
    #[arg(short = 'C', long)]
    check: bool,
    #[command(flatten)]
    rollout: Rollout,
}

pub async fn run(Arguments { mut tasks, saved, check, mut rollout }: Arguments) -> Ending {
    if check {
        return plan::run(plan::Arguments { tasks, out: None, hosts: rollout.hosts }).await;
    }
    let saved = saved.as_deref().map(plan_file::read).transpose()?;
    saved.iter().flat_map(|saved| &saved.clock).try_for_each(|time| clock::restore(time))?;
    saved.iter().for_each(|saved| plan_file::select(&saved.selection, &mut tasks, &mut rollout.hosts));
    let (playbook, options) = tasks.load(&rollout.hosts)?;
    let (site, session) = rollout.open(playbook, options)?;
    match saved {
        Some(saved) => apply_saved(Engine::new(site)?, &saved, &session).await,
        None => review_and_apply(Engine::new(site)?, &session).await,
    }
}

async fn apply_saved(mut engine: Engine, saved: &SavedPlan, session: &Session) -> Ending {
    let mut plan = engine.preview_at_rest().await?;
    // A host with an error is missing from the plan, and the error says more than that would.
    let mut errors = if plan.errors.is_empty() { engine.departures(&mut plan, saved).await? } else { Vec::new() };
    if errors.is_empty() {
        return propose_and_apply(engine, plan, session).await;
    }
    errors.push(plan_file::refusal(saved));
    session.report().applied(Some(&plan), &Applied { errors, ..Applied::default() }, String::new)?;
    Ok(Some(Failure::Refused))
}

//! `kmend apply`

use std::path::PathBuf;

use super::common::{Hosts, Session, Tasks, WaveHooks};
use super::watch::WatchFlags;
use super::{Ending, plan, plan_file};
use crate::engine::{Engine, Options};
use crate::model::{Applied, Failure, Plan, SavedPlan, clock};
use crate::report::summary;
use crate::roll::Hooks;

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
    /// Do not ask for approval
    #[arg(short, long)]
    yes: bool,
    /// Only preview, as `plan` does
    #[arg(short = 'C', long)]
    check: bool,
    #[command(flatten)]
    hooks: WaveHooks,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let Arguments { mut tasks, saved, yes, check, hooks: WaveHooks { before, after }, watch, mut hosts } = arguments;
    if check {
        return plan::run(plan::Arguments { tasks, out: None, hosts }).await;
    }
    let saved = saved.as_deref().map(plan_file::read).transpose()?;
    saved.iter().flat_map(|saved| &saved.clock).try_for_each(|time| clock::restore(time))?;
    saved.iter().for_each(|saved| plan_file::select(&saved.selection, &mut tasks, &mut hosts));
    let (playbook, options) = tasks.load(&hosts)?;
    let options = Options { hooks: Hooks { before, after, ..Hooks::default() }, ..options };
    let (site, session) = watch.for_command("apply")?.open(hosts, playbook, options)?;
    match saved {
        Some(saved) => apply_saved(Engine::new(site)?, &saved, &session, yes).await,
        None => review_and_apply(Engine::new(site)?, &session, yes).await,
    }
}

async fn apply_saved(mut engine: Engine, saved: &SavedPlan, session: &Session, yes: bool) -> Ending {
    let mut plan = engine.preview_at_rest().await?;
    // A host with an error is missing from the plan, and the error says more than that would.
    let mut errors = if plan.errors.is_empty() { engine.departures(&mut plan, saved).await? } else { Vec::new() };
    if errors.is_empty() {
        return propose_and_apply(engine, plan, session, yes).await;
    }
    errors.push(plan_file::refusal(saved));
    session.report().applied(Some(&plan), &Applied { errors, ..Applied::default() }, String::new);
    Ok(Some(Failure::Refused))
}

pub async fn review_and_apply(mut engine: Engine, session: &Session, yes: bool) -> Ending {
    let plan = engine.preview_at_rest().await?;
    propose_and_apply(engine, plan, session, yes).await
}

async fn propose_and_apply(mut engine: Engine, plan: Plan, session: &Session, yes: bool) -> Ending {
    session.report().proposal(&plan);
    if plan.obstacle().is_some() || !plan.has_work() {
        session.report().applied(Some(&plan), &Applied::default(), String::new);
        return Ok(plan.obstacle());
    }
    session.watch.admit(&plan)?;
    session.approve(yes, "Apply this plan?")?;
    session.catch_interrupts();
    session.watch.began(&plan).await;
    let applied = Box::pin(engine.apply(&plan)).await;
    session.watch.ended(&applied).await;
    session.report().applied(Some(&plan), &applied, || summary(&applied));
    Ok(applied.errors.first().map(|error| error.failure))
}

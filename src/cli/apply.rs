//! `kmend apply`

use super::common::{Hosts, Session, Tasks, WaveHooks};
use super::watch::WatchFlags;
use super::{Ending, plan};
use crate::engine::{Engine, Options};
use crate::model::Applied;
use crate::report::summary;
use crate::roll::Hooks;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend apply -i inventory
  kmend apply -i inventory --tags sysctl --yes
  kmend apply site.yml -i inventory --no-restart")]
pub struct Arguments {
    #[command(flatten)]
    tasks: Tasks,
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
    let Arguments { tasks, yes, check, hooks: WaveHooks { before, after }, watch, hosts } = arguments;
    if check {
        return plan::run(plan::Arguments { tasks, hosts }).await;
    }
    let (playbook, options) = tasks.load(&hosts)?;
    let options = Options { hooks: Hooks { before, after, ..Hooks::default() }, ..options };
    let (site, session) = watch.for_command("apply")?.open(hosts, playbook, options)?;
    review_and_apply(Engine::new(site)?, &session, yes).await
}

pub async fn review_and_apply(mut engine: Engine, session: &Session, yes: bool) -> Ending {
    let plan = engine.preview_at_rest().await?;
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

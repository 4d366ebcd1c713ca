//! What `apply`, `roll` and `undo` share: their flags, and the way from a preview to the last line.

use super::Ending;
use super::common::Hosts;
use super::session::Session;
use super::watch::WatchFlags;
use crate::engine::{Engine, Options, Site};
use crate::model::{Applied, Plan, Result};
use crate::playbook::Playbook;
use crate::report::summary;

#[derive(clap::Args)]
pub struct Rollout {
    /// Do not ask for approval
    #[arg(short, long)]
    yes: bool,
    /// Run this on the laptop before each wave, with its hosts in $KMEND_HOSTS; a failure halts the roll
    #[arg(long, value_name = "COMMAND")]
    before: Option<String>,
    /// Likewise, after each wave
    #[arg(long, value_name = "COMMAND")]
    after: Option<String>,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    pub hosts: Hosts,
}

impl Rollout {
    pub fn open(self, playbook: Playbook, mut options: Options) -> Result<(Site, Session)> {
        (options.hooks.before, options.hooks.after) = (self.before, self.after);
        let (site, mut session) = self.watch.check()?.open(self.hosts, playbook, options)?;
        session.is_approved = self.yes;
        Ok((site, session))
    }
}

pub async fn review_and_apply(mut engine: Engine, session: &Session) -> Ending {
    let plan = engine.preview_at_rest().await?;
    propose_and_apply(engine, plan, session).await
}

pub async fn propose_and_apply(mut engine: Engine, plan: Plan, session: &Session) -> Ending {
    session.report().proposal(&plan)?;
    if plan.obstacle().is_some() || !plan.has_work() {
        session.report().applied(Some(&plan), &Applied::default(), String::new)?;
        return Ok(plan.obstacle());
    }
    session.watch.admit(&plan)?;
    session.approve("Apply this plan?")?;
    session.catch_interrupts();
    session.watch.began(&plan).await;
    let applied = Box::pin(engine.apply(&plan)).await;
    session.watch.ended(&applied).await;
    session.report().applied(Some(&plan), &applied, || summary(&applied))?;
    Ok(applied.errors.first().map(|error| error.failure))
}

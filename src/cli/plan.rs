//! `kmend plan`

use super::Ending;
use super::common::{Hosts, Tasks};
use crate::engine::Engine;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend plan -i inventory
  kmend plan -i inventory -e kmend_heap=8g --format json
  kmend plan site.yml -i inventory -l broker1")]
pub struct Arguments {
    #[command(flatten)]
    pub tasks: Tasks,
    #[command(flatten)]
    pub hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let (playbook, options) = arguments.tasks.load(&arguments.hosts)?;
    let (site, session) = arguments.hosts.open(Some(playbook), options)?;
    let plan = Engine::new(site)?.preview().await?;
    session.report().plan(&plan);
    Ok(plan.obstacle())
}

//! `kmend plan`

use std::path::PathBuf;

use super::common::{Hosts, Tasks};
use super::{Ending, plan_file};
use crate::engine::Engine;
use crate::report::Format;

#[derive(clap::Args)]
#[command(
    mut_arg("format", Format::all),
    after_help = "Examples:
  kmend plan -i inventory
  kmend plan -i inventory -e kmend_heap=8g --format json
  kmend plan site.yml -i inventory -l broker1
  kmend plan -i inventory --out plan.json --format html >plan.html"
)]
pub struct Arguments {
    #[command(flatten)]
    pub tasks: Tasks,
    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    #[command(flatten)]
    pub hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    arguments.out.as_deref().map(plan_file::check_place).transpose()?;
    let selection = plan_file::selection(&arguments.tasks, &arguments.hosts);
    let (playbook, options) = arguments.tasks.load(&arguments.hosts)?;
    let (site, session) = arguments.hosts.open(Some(playbook), options)?;
    let mut engine = Engine::new(site)?;
    let plan = engine.preview().await?;
    session.report().plan(&plan)?;
    if let Some(path) = &arguments.out {
        let said = match plan.obstacle() {
            Some(_) => "not written, since this plan cannot be applied",
            None => {
                plan_file::write(path, &engine.save(&plan, selection)?).map(|()| "saved, for `kmend apply --plan`")?
            }
        };
        session.progress.events().done(&path.to_string_lossy(), said);
    }
    Ok(plan.obstacle())
}

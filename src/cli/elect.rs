//! `kmend elect`

use super::Ending;
use super::common::Hosts;
use crate::engine::Options;
use crate::model::{Applied, count};
use crate::report::summary;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmend elect -i inventory --yes")]
pub struct Arguments {
    /// Do not ask for approval
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let (mut site, mut session) = arguments.hosts.open(None, Options::default())?;
    session.is_approved = arguments.yes;
    let election = site.preview_election().await?;
    if election.partitions == 0 {
        let summary = || "Every partition is on its preferred leader.\n".to_owned();
        session.report().applied(None, &Applied::default(), summary)?;
        return Ok(None);
    }
    session.approve(&format!("Move {} to the preferred replica?", count(election.partitions, "leader")))?;
    let applied = site.elect(election).await;
    session.report().applied(None, &applied, || summary(&applied))?;
    Ok(applied.errors.first().map(|error| error.failure))
}

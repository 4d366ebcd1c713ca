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
    let (mut site, session) = arguments.hosts.open(None, Options::default())?;
    let election = site.preview_election().await?;
    if election.partitions == 0 {
        session
            .report()
            .applied(None, &Applied::default(), || "Every partition is on its preferred leader.\n".to_owned());
        return Ok(None);
    }
    session
        .approve(arguments.yes, &format!("Move {} to the preferred replica?", count(election.partitions, "leader")))?;
    let applied = site.elect(election).await;
    session.report().applied(None, &applied, || summary(&applied));
    Ok(applied.errors.first().map(|error| error.failure))
}

//! `kmend status`

use super::Ending;
use super::common::Hosts;
use crate::engine::Options;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmend status -i inventory --format json")]
pub struct Arguments {
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let (mut site, session) = arguments.hosts.open(None, Options::default())?;
    let status = site.status().await?;
    session.report().status(&status)?;
    Ok(status.errors.first().map(|error| error.failure))
}

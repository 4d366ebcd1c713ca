//! `kmend history`

use std::num::NonZeroUsize;

use super::Ending;
use super::common::Hosts;
use crate::engine::Options;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend history -i inventory
  kmend history 3fa2 -i inventory --format json")]
pub struct Arguments {
    /// Show all that this run did: its id, or either end of it
    run: Option<String>,
    /// List at most this many runs
    #[arg(short = 'n', long, default_value = "20", value_name = "N")]
    max_count: NonZeroUsize,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(Arguments { run, max_count, hosts }: Arguments) -> Ending {
    let (mut site, session) = hosts.open(None, Options::default())?;
    let history = site.history(run.as_deref(), max_count.get()).await?;
    session.report().history(&history, run.is_some())?;
    Ok(history.errors.first().map(|error| error.failure))
}

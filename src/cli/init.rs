//! `kmend init`, and the files that it writes as the other commands' defaults.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::Ending;
use super::common::Hosts;
use crate::engine::Options;
use crate::model::Error;

/// Names that no other tool's files have, so that a bare `kmend apply` never picks one of those up.
pub const INVENTORY: &str = "kmend-inventory.yml";
const PLAYBOOK: &str = "kmend.yml";
const PLAYBOOK_TEXT: &str = include_str!("init.yml");

#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  kmend init admin@broker1
  kmend init admin@broker1 --adopt
  kmend init admin@broker1 -e kmend_client_config=/etc/kafka/admin.properties",
    mut_arg("inventory", |it| it.hide(true).conflicts_with("address")),
    mut_arg("limit", |it| it.hide(true).conflicts_with("address")),
)]
pub struct Arguments {
    /// Any one broker, as you would name it to ssh
    #[arg(value_name = "[USER@]HOST[:PORT]")]
    address: String,
    /// Log in to every node and write today's settings as variables, so that the first plan is empty
    #[arg(long)]
    adopt: bool,
    #[command(flatten)]
    hosts: Hosts,
}

pub fn own_playbook(inventories: &[String]) -> Option<PathBuf> {
    Some(PathBuf::from(PLAYBOOK)).filter(|playbook| inventories.is_empty() && playbook.exists())
}

pub async fn run(Arguments { address, adopt, mut hosts }: Arguments) -> Ending {
    if let Some(taken) = [INVENTORY, PLAYBOOK].into_iter().find(|name| Path::new(name).symlink_metadata().is_ok()) {
        let error = Error::input(format!("{taken} is here already, and init overwrites nothing"));
        return Err(error.hint("move it away, or use another folder").into());
    }
    let (user, host) = address.rsplit_once('@').map_or((None, &*address), |(user, host)| (Some(user), host));
    (hosts.user, hosts.inventory) = (user.map(String::from).or(hosts.user), vec![format!("{host},")]);
    let (mut site, session) = hosts.open(None, Options::default())?;
    let found = site.discover(adopt).await?;
    for (name, text) in [(INVENTORY, found.inventory().as_str()), (PLAYBOOK, PLAYBOOK_TEXT)] {
        let written = File::create_new(name).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(|error| Error::input(format!("cannot write {name}: {error}")))?;
    }
    session.report().initialized(&found.summary(), [INVENTORY, PLAYBOOK])?;
    Ok(None)
}

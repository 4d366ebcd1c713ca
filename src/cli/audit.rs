//! `kmend audit`

use std::io::Read;
use std::path::{Path, PathBuf};

use super::Ending;
use super::common::{Hosts, Tasks};
use crate::audit::client::{self, Checked};
use crate::audit::{Audit, Intent, Profile, Severity};
use crate::engine::{Engine, Evidence, Options};
use crate::model::{Error, Failure, Result};
use crate::report::Format;

#[derive(clap::Args)]
#[command(mut_arg("format", Format::all))]
#[command(after_help = "Examples:
  kmend audit -i inventory
  kmend audit -i inventory --waive cluster-plaintext-listener --waive 'topic-few-replicas:scratch-*'
  kmend audit -i inventory --variables > fixes.yml; kmend plan -i inventory -e @fixes.yml
  kmend audit --client producer.properties -e kmend_profile=durability

It exits 3 if a warning or a critical finding is left.")]
pub struct Arguments {
    /// Also check a producer's or a consumer's properties; with no inventory, check only those
    #[arg(long, value_name = "FILE")]
    client: Vec<PathBuf>,
    /// Check only the clients, and contact no host
    #[arg(long, requires = "client")]
    only_clients: bool,
    /// Accept a finding, as ID or ID:GLOB, where the glob is a host, a topic, a setting or a file
    #[arg(long, value_name = "ID")]
    waive: Vec<String>,
    /// List every host and topic, and not only the first few of each finding
    #[arg(long, help_heading = "Output")]
    all: bool,
    /// Print only the variables that fix the findings, as YAML
    #[arg(long, conflicts_with = "format", help_heading = "Output")]
    variables: bool,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(Arguments { client, only_clients, waive, all, variables, mut hosts }: Arguments) -> Ending {
    let (playbook, options) = Tasks::default().load(&hosts)?;
    let stands_alone = !client.is_empty() && !hosts.has_inventory()?;
    if stands_alone {
        // Variables belong to a host. This one is never contacted.
        hosts.inventory = vec!["clients,".to_owned()];
    }
    let (site, session) = hosts.open(Some(playbook), Options { no_restart: true, ..options })?;
    let intent = Intent::read(&site.variables_of_hosts(&Intent::VARIABLES)?, &waive)?;
    let profile = intent.profile(&intent.hosts())?;
    let clients = client.iter().map(|path| check(path, profile)).collect::<Result<Vec<_>>>()?;
    let evidence = match stands_alone || only_clients {
        true => Evidence::default(),
        false => Box::pin(Engine::new(site)?.evidence()).await?,
    };
    let audit =
        Audit::of(&evidence, &intent, &clients, jiff::tz::Offset::UTC.to_datetime(jiff::Timestamp::now()).date())?;
    match variables {
        true => session.report().audit_variables(&audit)?,
        false => session.report().audit(&audit, all)?,
    }
    let found = (audit.worst() > Some(Severity::Note)).then_some(Failure::Found);
    Ok(audit.errors.first().map(|error| error.failure).or(found))
}

fn check(path: &Path, profile: &Profile) -> Result<(String, Checked)> {
    let (name, mut content) = (path.display().to_string(), Vec::new());
    std::fs::File::open(path)
        .and_then(|file| file.take(client::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut content))
        .map_err(|error| Error::input(format!("cannot read {name}: {error}")).hint("check the path after --client"))?;
    let checked = client::check(&name, &content, profile)?;
    Ok((name, checked))
}

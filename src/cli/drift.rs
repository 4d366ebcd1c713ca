//! `kmend drift`

use std::path::PathBuf;

use jiff::Timestamp;

use super::common::{Hosts, Tasks};
use super::terminal::Terminal;
use super::watch::{Watch, WatchFlags};
use super::{Ending, drift_units};
use crate::engine::{Engine, MostHosts};
use crate::model::{Drift, Error};
use crate::report::{Metrics, News};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:
  kmend drift -i inventory
  kmend drift site.yml -i inventory --fix --window 'Sat 02:00-05:00 Europe/Berlin'
  kmend drift site.yml -i inventory --fix --metrics drift.prom --webhook @webhook.txt --print-units",
    mut_arg("no_restart", |it| it.hide(true).conflicts_with("window")),
    mut_arg("window", |it| it.requires("fix")),
    mut_arg("ask_become_pass", |it| it.hide(true)),
    mut_arg("ask_vault_pass", |it| it.hide(true)),
)]
pub struct Arguments {
    #[command(flatten)]
    tasks: Tasks,
    /// Correct what needs no restart, and inside --window the rest; needs a named playbook
    #[arg(long)]
    fix: bool,
    /// Correct nothing if more hosts than this have drifted; a number or a percentage [default: a third, at least 1]
    #[arg(long, value_name = "N", requires = "fix")]
    max_hosts: Option<MostHosts>,
    /// Write the result to this file as Prometheus text
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    /// Print a systemd service and timer that run this command, and do not run it
    #[arg(long)]
    print_units: bool,
    #[command(flatten)]
    watch: WatchFlags,
    #[command(flatten)]
    hosts: Hosts,
}

pub async fn run(arguments: Arguments) -> Ending {
    let Arguments { tasks, fix, max_hosts, metrics, print_units, watch, hosts } = arguments;
    Terminal::forbid();
    if fix && tasks.playbook.is_none() {
        let hint = "name the one that your team has reviewed, such as the kmend.yml that `kmend init` writes";
        return Err(Error::input("--fix needs a named playbook").hint(hint).into());
    }
    let report = hosts.report();
    if print_units {
        return Ok(report.units(&drift_units::invocation(&watch, &hosts)?).map(|()| None)?);
    }

    let began = Timestamp::now();
    let watch = watch.check()?;
    let metrics = metrics.as_deref().map(Metrics::open).transpose()?;
    let news = watch.webhook.clone().map(|webhook| News::open(webhook, &drift_units::identity())).transpose()?;
    let playbook = tasks.playbook.as_ref().map_or("the default playbook".into(), |path| path.to_string_lossy());
    let subject = format!("{playbook} from {}", gethostname::gethostname().to_string_lossy());

    // A checkout that no longer loads must reach the metrics and the webhook too.
    let fix = fix.then(|| max_hosts.unwrap_or_default());
    let mut drift = Box::pin(look(tasks, hosts, watch, fix)).await.unwrap_or_else(Drift::failed);
    if let Some(metrics) = metrics {
        drift.errors.extend(metrics.write(&drift, began).err());
    }
    if let Some(news) = news {
        drift.errors.extend(news.tell(&subject, &drift).await.err());
    }
    report.drift(&drift)?;
    Ok(drift.failure())
}

async fn look(tasks: Tasks, hosts: Hosts, watch: Watch, fix: Option<MostHosts>) -> Result<Drift, Vec<Error>> {
    let (playbook, mut options) = tasks.load(&hosts)?;
    // Without a window nothing restarts, and the files that would need it are not written either.
    options.no_restart = false;
    let (site, session) = watch.open(hosts, playbook, options)?;
    let mut engine = Engine::new(site)?;
    let Some(most) = fix else { return Ok(engine.find_drift().await?) };
    session.catch_interrupts();
    Ok(engine.fix_drift(most).await?)
}

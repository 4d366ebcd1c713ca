//! `kmend size`

use super::Ending;
use super::common::Hosts;
use crate::audit::size::units::{self, Rate};
use crate::audit::size::{Answer, SIZE_VERSION, Workload, compare, size};
use crate::engine::Options;

#[derive(clap::Args)]
#[command(after_help = "KB is 1000 bytes and KiB 1024. With an inventory, the answer is compared with the cluster.

Examples:
  kmend size --messages 100M/day --message-size 1KB --replicas 2 --retention 14d --compressed-to 75%
  kmend size --traffic 1TB/hour --link 1Gbit/s")]
pub struct Arguments {
    #[command(flatten)]
    written: Written,
    /// The size of an average message, such as 1KB
    #[arg(long, value_name = "SIZE", value_parser = units::message_size, conflicts_with = "traffic")]
    message_size: Option<f64>,
    /// What the producers' compression leaves of the data
    #[arg(long, value_name = "SHARE", value_parser = units::share, default_value = "100%")]
    compressed_to: f64,
    /// How long records are kept
    #[arg(long, value_name = "TIME", value_parser = units::duration, default_value = "7d")]
    retention: f64,
    /// The replication factor
    #[arg(long, alias = "replication-factor", value_parser = clap::value_parser!(u16).range(1..), default_value_t = 3)]
    replicas: u16,
    /// Disk on top of the data, for indexes and slack
    #[arg(long, value_name = "SHARE", value_parser = units::fraction, default_value = "10%")]
    overhead: f64,
    /// The disk of one broker, such as 4TB
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    disk: Option<f64>,
    /// The link of one broker, such as 10Gbit/s
    #[arg(long, value_name = "SPEED", value_parser = units::link)]
    link: Option<f64>,
    /// What Kafka may use of a link
    #[arg(long, value_name = "SHARE", value_parser = units::share, default_value = "70%")]
    link_share: f64,
    /// What to plan on of that; the rest is for peaks
    #[arg(long, value_name = "SHARE", value_parser = units::share, default_value = "1/3")]
    plan_on: f64,
    /// Do the arithmetic alone, though this folder or ansible.cfg has an inventory
    #[arg(long, conflicts_with = "inventory")]
    no_compare: bool,
    #[command(flatten)]
    hosts: Hosts,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Written {
    /// How many messages are written, such as 100M/day or 5000/s
    #[arg(long, value_name = "RATE", value_parser = units::messages, requires = "message_size")]
    messages: Option<Rate>,
    /// How much is written, before compression, such as 1TB/hour
    #[arg(long, value_name = "RATE", value_parser = units::traffic)]
    traffic: Option<Rate>,
}

pub async fn run(arguments: Arguments) -> Ending {
    let Arguments { written, compressed_to, replicas, overhead, link, link_share, plan_on, hosts, .. } = arguments;
    let workload = Workload {
        rate: written.messages.or(written.traffic).expect("clap requires one of them"),
        message_bytes: arguments.message_size,
        retention_seconds: arguments.retention,
        disk_bytes: arguments.disk,
        compressed_to,
        replicas,
        overhead,
        link,
        link_share,
        plan_on,
    };
    let mut answer = Answer { version: SIZE_VERSION, sizing: size(&workload)?, clusters: vec![], errors: vec![] };
    let report = hosts.report();
    if !arguments.no_compare && hosts.has_inventory()? {
        let (mut site, _session) = hosts.open(None, Options::default())?;
        let (brokers, errors) = site.hardware().await?;
        // A count that leaves out a host would be wrong.
        answer.clusters = if errors.is_empty() { compare(&workload, &brokers)? } else { vec![] };
        answer.errors = errors;
    }
    report.size(&answer)?;
    Ok(answer.errors.first().map(|error| error.failure))
}

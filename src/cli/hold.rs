//! `kmend hold` and `kmend release`

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};

use super::Ending;
use super::common::Hosts;
use crate::engine::Options;
use crate::model::count;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  kmend hold -i inventory --reason 'sale weekend' --until 3d
  kmend hold broker2 -i inventory --reason 'disk swap'")]
pub struct Arguments {
    /// The host to hold [default: the whole cluster]
    host: Option<String>,
    /// What others are told
    #[arg(long)]
    reason: String,
    /// When the hold lifts itself: a span such as 2h, or a time such as '2030-01-31 18:00'
    #[arg(long, value_name = "TIME", value_parser = future_time)]
    until: Option<Timestamp>,
    #[command(flatten)]
    hosts: Hosts,
}

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kmend release broker2 -i inventory")]
pub struct Release {
    /// The host to release [default: the hold on the whole cluster]
    host: Option<String>,
    #[command(flatten)]
    hosts: Hosts,
}

fn future_time(text: &str) -> Result<Timestamp, String> {
    let local = || Some(text.parse::<civil::DateTime>().ok()?.to_zoned_datetime(TimeZone::system()).ok()?.timestamp());
    let from_now = || Some(ZonedDateTime::now().checked_add(text.parse::<Span>().ok()?).ok()?.timestamp());
    let time =
        text.parse().ok().or_else(local).or_else(from_now).ok_or("write a span such as 2h, or a date and time")?;
    if time > Timestamp::now() { Ok(time) } else { Err("that time has passed".to_owned()) }
}

pub async fn hold(arguments: Arguments) -> Ending {
    set(arguments.hosts, arguments.host, Some((arguments.reason, arguments.until))).await
}

pub async fn release(arguments: Release) -> Ending {
    set(arguments.hosts, arguments.host, None).await
}

async fn set(hosts: Hosts, host: Option<String>, reason: Option<(String, Option<Timestamp>)>) -> Ending {
    let (verb, remark) = match (&reason, &host) {
        (Some(_), _) => ("stored on", ""),
        (None, Some(_)) => ("removed from", " A hold on the whole cluster stays until `kmend release`."),
        (None, None) => ("removed from", " A hold on one host stays until `kmend release HOST`."),
    };
    let (site, session) = hosts.open(None, Options::default())?;
    let applied = site.set_hold(host.as_deref(), reason).await?;
    let summary = || match applied.changed.len() {
        0 if applied.errors.is_empty() => format!("There was no such hold.{remark}\n"),
        hosts => format!("The hold is {verb} {}.{remark}\n", count(hosts, "host")),
    };
    session.report().applied(None, &applied, summary)?;
    Ok(applied.errors.first().map(|error| error.failure))
}

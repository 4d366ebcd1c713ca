//! The disk and the brokers that a workload needs, with the arithmetic. Its JSON form is a public format.

mod compare;
#[cfg(test)]
mod tests;
pub mod units;

pub use compare::{Check, Comparison, compare};
use serde::Serialize;
use units::{
    Rate, show_binary, show_bytes, show_count, show_duration, show_number, show_period, show_share, show_speed,
};

use crate::model::{Error, Result, count};

pub const SIZE_VERSION: u32 = 1;
const MOST_BYTES: f64 = 1e19;
const MOST_BROKERS: f64 = 1e6;

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Messages if there is a `message_bytes`, else bytes.
    pub rate: Rate,
    pub message_bytes: Option<f64>,
    pub compressed_to: f64,
    pub retention_seconds: f64,
    pub replicas: u16,
    pub overhead: f64,
    /// Of one broker.
    pub disk_bytes: Option<f64>,
    /// Of one broker, in bits a second.
    pub link: Option<f64>,
    /// What Kafka may use of a link.
    pub link_share: f64,
    /// What is planned on of that, which leaves the rest for peaks.
    pub plan_on: f64,
}

impl Workload {
    /// The bytes of one period, before compression.
    fn written(&self) -> f64 {
        self.rate.amount * self.message_bytes.unwrap_or(1.0)
    }

    /// What producers send, in bits a second.
    fn speed(&self) -> f64 {
        self.written() * self.compressed_to * 8.0 / self.rate.seconds
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    pub about: &'static str,
    pub arithmetic: String,
    pub result: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Sizing {
    pub steps: Vec<Step>,
    /// Of the whole cluster.
    pub disk_bytes: u64,
    pub brokers_for_disk: Option<usize>,
    pub brokers_for_network: Option<usize>,
    /// The larger of those two, and no fewer than the replicas.
    pub brokers: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub version: u32,
    #[serde(flatten)]
    pub sizing: Sizing,
    pub clusters: Vec<Comparison>,
    pub errors: Vec<Error>,
}

pub fn size(workload: &Workload) -> Result<Sizing> {
    let Workload { rate, compressed_to, retention_seconds, overhead, link_share, plan_on, .. } = *workload;
    let mut steps = Vec::new();
    let mut step = |about, arithmetic, result| steps.push(Step { about, arithmetic, result });
    let (period, replicas) = (show_period(rate.seconds), usize::from(workload.replicas));
    let show_rate = |bytes| format!("{} {period}", show_bytes(bytes));

    let written = workload.written();
    if let Some(each) = workload.message_bytes {
        step(
            "traffic",
            format!("{} messages {period} x {}", show_count(rate.amount), show_bytes(each)),
            show_rate(written),
        );
    }
    let sent = written * compressed_to;
    if compressed_to < 1.0 {
        step(
            "traffic",
            format!("{}, compressed to {}", show_rate(written), show_share(compressed_to)),
            show_rate(sent),
        );
    }

    let kept = sent * retention_seconds / rate.seconds;
    let copies = kept * replicas as f64;
    let disk = copies * (1.0 + overhead);
    if disk > MOST_BYTES {
        return Err(too_large(&show_bytes(MOST_BYTES)));
    }
    step("disk", format!("{} x {}", show_rate(sent), show_duration(retention_seconds)), show_bytes(kept));
    step("disk", format!("{} x {}", show_bytes(kept), count(replicas, "replica")), show_bytes(copies));
    let both_ways = format!("{} ({})", show_bytes(disk), show_binary(disk));
    step("disk", format!("{} + {} overhead", show_bytes(copies), show_share(overhead)), both_ways);
    let mut brokers_for_disk = None;
    if let Some(each) = workload.disk_bytes {
        let (brokers, result) = rounded_up(disk / each)?;
        step("disk", format!("{} / {} on a broker", show_bytes(disk), show_bytes(each)), result);
        brokers_for_disk = Some(brokers);
    }

    let mut brokers_for_network = None;
    if let Some(link) = workload.link {
        let (speed, planned) = (workload.speed(), link * link_share * plan_on);
        let (for_one_copy, result) = rounded_up(speed / planned)?;
        let shares = format!("{} for Kafka x {} planned on", show_share(link_share), show_share(plan_on));
        step("network", show_rate(sent), show_speed(speed));
        step("network", format!("{} x {shares}", show_speed(link)), show_speed(planned));
        step("network", format!("{} / {} on a broker", show_speed(speed), show_speed(planned)), result);
        let brokers = for_one_copy.saturating_mul(replicas);
        let arithmetic = format!("{} x {}", count(for_one_copy, "broker"), count(replicas, "replica"));
        step("network", arithmetic, count(brokers, "broker"));
        brokers_for_network = Some(brokers);
    }
    let brokers = brokers_for_disk.into_iter().chain(brokers_for_network).fold(replicas, usize::max);
    Ok(Sizing { steps, disk_bytes: disk.round() as u64, brokers_for_disk, brokers_for_network, brokers })
}

/// An exact fit must not gain a broker from the last bit of a float.
fn rounded_up(brokers: f64) -> Result<(usize, String)> {
    let whole = (brokers * (1.0 - 1e-12)).ceil().max(1.0);
    if whole > MOST_BROKERS {
        return Err(too_large("a million brokers"));
    }
    let shown = count(whole as usize, "broker");
    let is_exact = (whole - brokers).abs() <= whole * 1e-12;
    Ok((whole as usize, if is_exact { shown } else { format!("{}, rounded up to {shown}", show_number(brokers)) }))
}

fn too_large(limit: &str) -> Error {
    Error::input(format!("this workload needs more than {limit}")).hint("check the units")
}

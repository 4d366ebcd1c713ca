//! The same arithmetic on a real cluster's disks and links, against what it has.

use std::collections::BTreeMap;

use serde::Serialize;

use super::units::{show_bytes, show_speed};
use super::{Step, Workload, size};
use crate::engine::Hardware;
use crate::model::{Result, count, some_of};

#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    pub id: String,
    pub hosts: Vec<String>,
    /// Those that come out otherwise on this cluster's hardware.
    pub steps: Vec<Step>,
    pub checks: Vec<Check>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub about: &'static str,
    /// In bytes, bits a second or brokers.
    pub needs: Option<u64>,
    pub has: Option<u64>,
    /// None where one side is not known.
    pub enough: Option<bool>,
    pub text: String,
}

fn check(about: &'static str, needs: Option<u64>, has: Option<u64>, text: String) -> Check {
    Check { about, needs, has, enough: needs.zip(has).map(|(needs, has)| has >= needs), text }
}

pub fn compare(workload: &Workload, brokers: &[Hardware]) -> Result<Vec<Comparison>> {
    let mut clusters: BTreeMap<&str, Vec<&Hardware>> = BTreeMap::new();
    brokers.iter().for_each(|broker| clusters.entry(&broker.cluster).or_default().push(broker));
    clusters.into_iter().map(|(id, brokers)| compare_one(workload, id, &brokers)).collect()
}

/// The least amount and its host, or the hosts that do not tell theirs.
fn least<'a>(brokers: &[&'a Hardware], amount: fn(&Hardware) -> Option<u64>) -> Result<(u64, &'a str), String> {
    let amounts: Option<Vec<_>> =
        brokers.iter().map(|it| Some((amount(it).filter(|it| *it > 0)?, &*it.host))).collect();
    let silent = brokers.iter().filter(|it| amount(it).unwrap_or(0) == 0).map(|it| &it.host);
    amounts.and_then(|amounts| amounts.into_iter().min()).ok_or_else(|| some_of(silent))
}

/// Kafka spreads replicas by their number, so the smallest disk and the slowest link set the limit.
fn compare_one(workload: &Workload, id: &str, brokers: &[&Hardware]) -> Result<Comparison> {
    let (disk, link) = (least(brokers, |it| it.disk_bytes), least(brokers, |it| it.link));
    let amount = |least: &Result<(u64, &str), String>| least.as_ref().ok().map(|(amount, _)| *amount as f64);
    let real = Workload {
        disk_bytes: amount(&disk).or(workload.disk_bytes),
        link: amount(&link).or(workload.link),
        ..*workload
    };
    let (asked, mut sizing) = (size(workload)?, size(&real)?);
    sizing.steps.retain(|step| !asked.steps.contains(step));

    let (number, needed) = (brokers.len(), show_bytes(sizing.disk_bytes as f64));
    let disk = match disk {
        Ok((each, host)) => {
            let all = each.saturating_mul(number as u64);
            let [all_text, each] = [all, each].map(|bytes| show_bytes(bytes as f64));
            let text = format!("needs {needed}, has {all_text} ({number} x {each}; the smallest is on {host})");
            check("disk", Some(sizing.disk_bytes), Some(all), text)
        }
        Err(hosts) => check("disk", Some(sizing.disk_bytes), None, format!("a data folder is missing on {hosts}")),
    };
    // The arithmetic backwards: each copy of the traffic has this many brokers to spread over.
    let for_one_copy = (number / usize::from(workload.replicas)).max(1) as f64;
    let speed = workload.speed() / for_one_copy / workload.link_share / workload.plan_on;
    let needed = format!("needs {} with {}", show_speed(speed), count(number, "broker"));
    let (has, text) = match (link, workload.link) {
        (Ok((each, host)), _) => (Some(each), format!("has {} (the slowest is on {host})", show_speed(each as f64))),
        (Err(hosts), Some(given)) => {
            (Some(given as u64), format!("has {} by --link (no speed shows on {hosts})", show_speed(given)))
        }
        (Err(hosts), None) => (None, format!("and no speed shows on {hosts}; give it with --link")),
    };
    let links = check("links", Some(speed.round() as u64), has, format!("{needed}, {text}"));
    let is_whole = real.link.is_some() && real.disk_bytes.is_some();
    let text = format!("needs {}{}, has {number}", if is_whole { "" } else { "at least " }, sizing.brokers);
    let mut count = check("brokers", Some(sizing.brokers as u64), Some(number as u64), text);
    count.enough = count.enough.filter(|enough| is_whole || !enough);
    let hosts = brokers.iter().map(|broker| broker.host.clone()).collect();
    Ok(Comparison { id: id.to_owned(), hosts, steps: sizing.steps, checks: vec![disk, links, count] })
}

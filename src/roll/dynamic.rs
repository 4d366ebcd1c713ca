//! Changes dynamic broker configs: once, after the last wave, with full ISRs, and with proof.

use std::collections::{BTreeMap, BTreeSet};

use super::patience::Patience;
use super::roller::{Roller, Settings};
use crate::guards::{Waivers, judge_properties};
use crate::host::{
    Cluster, ClusterState, DynamicKey, Edit, Edited, MIN_ISR, PastEdit, PropertyChange, Record, State, same_value,
    value_from,
};
use crate::kafka::Resource;
use crate::model::{Error, Result};

pub type DynamicChanges = BTreeMap<DynamicKey, Edit>;

/// Kafka resizes these pools by a factor of two at most.
const THREAD_POOLS: [&str; 5] = [
    "num.io.threads",
    "num.network.threads",
    "num.replica.fetchers",
    "num.recovery.threads.per.data.dir",
    "background.threads",
];

/// The values to write, one after the other.
fn steps(key: &str, from: Option<&str>, to: &str) -> Vec<String> {
    let count = |text: &str| text.parse::<u32>().ok().filter(|count| *count > 0 && THREAD_POOLS.contains(&key));
    let (Some(from), Some(to)) = (from.and_then(count), count(to)) else { return vec![to.to_owned()] };
    let next = |now: &u32| (*now != to).then(|| to.clamp(now.div_ceil(2), now.saturating_mul(2)));
    std::iter::successors(Some(from), next).skip(1).map(|count| count.to_string()).collect()
}

/// `None` deletes the value.
fn steps_of(key: &DynamicKey, edit: &Edit) -> Vec<Option<String>> {
    let to = edit.after.value();
    to.map_or(vec![None], |to| steps(&key.key, edit.before.value(), to).into_iter().map(Some).collect())
}

async fn alter(
    cluster: &Cluster,
    state: &ClusterState,
    key: &DynamicKey,
    value: Option<&str>,
    validate_only: bool,
) -> Result<()> {
    let resource = key.broker.map_or(Resource::ClusterDefaults, Resource::Broker);
    let changes = [(key.key.clone(), value.map(str::to_owned))];
    let broker = key.broker.unwrap_or(state.snapshot.admin_broker());
    cluster.ask(broker, async |client| client.alter_configs(&resource, &changes, validate_only).await).await
}

/// Has Kafka check a change without making it.
pub async fn validate(cluster: &Cluster, state: &ClusterState, key: &DynamicKey, edit: &Edit) -> Result<()> {
    match steps_of(key, edit).first() {
        Some(value) => alter(cluster, state, key, value.as_deref(), true).await,
        None => Ok(()),
    }
}

/// Whether every broker concerned reports `value` at the key's level.
fn all_report(state: &ClusterState, key: &DynamicKey, value: Option<&str>) -> bool {
    let mut brokers =
        state.snapshot.answering.iter().filter(|id| key.broker.is_none_or(|only| only == **id)).peekable();
    let reports = |id: &i32| {
        let config = state.configs.get(id)?.get(&key.key)?;
        Some(match (value_from(config, &key.key, key.source()), value) {
            (Some(now), Some(value)) => same_value(&config.kind, now, value),
            (now, value) => now == value,
        })
    };
    brokers.peek().is_some() && brokers.all(|id| reports(id) == Some(true))
}

impl Roller {
    pub async fn change_dynamic(
        &mut self,
        cluster: &Cluster,
        key: &DynamicKey,
        edit: &Edit,
        settings: &Settings,
    ) -> Result<()> {
        // A write of the min ISR clears the cluster's record of eligible leaders, which only full ISRs can afford.
        let waivers = if key.key == MIN_ISR { Waivers::default() } else { settings.waivers.clone() };
        self.interrupt.check()?;
        self.pass_gate(cluster, &BTreeSet::new(), &Settings { waivers, ..*settings }).await?;
        let hosts: Vec<String> = key.broker.map(|id| cluster.name_of(id)).into_iter().collect();
        self.obey_holds(cluster, hosts.iter().map(String::as_str)).await?;
        let (state, change) = (cluster.state().await?, PropertyChange::dynamic(&key.key, edit));
        if all_report(&state, key, edit.after.value()) {
            return Ok(());
        }
        if !all_report(&state, key, edit.before.value()) {
            let error = Error::refused(format!("the dynamic value of {} has changed since the preview", key.key));
            return Err(error.hint("run again to review a fresh plan"));
        }
        let node = key.broker.unwrap_or(state.snapshot.admin_broker());
        let (trips, _) = judge_properties(std::slice::from_ref(&change), &BTreeMap::new(), node, &state);
        settings.heed(trips)?;
        let mut step = Edit { after: edit.before.clone(), ..edit.clone() };
        for value in steps_of(key, edit) {
            step.before = std::mem::replace(&mut step.after, State::Value(value.clone()));
            let record = Record::of_edit(&self.stamp, PastEdit::new(Edited::Dynamic(key.clone()), &step));
            self.journal(cluster, key.broker, &record).await?;
            alter(cluster, &state, key, value.as_deref(), false).await?;
            let mut patience = Patience::new(settings.rejoin_timeout);
            while !cluster.state().await.is_ok_and(|state| all_report(&state, key, value.as_deref())) {
                if patience.is_spent() {
                    return Err(Error::task(format!("not every broker has taken up the new {}", key.key))
                        .hint("see their logs"));
                }
                self.events.waiting("cluster", format!("waiting for the brokers to take up {}", key.key));
                patience.pause().await;
            }
        }
        self.applied.dynamic_configs += 1;
        self.events.done(hosts.first().map_or("cluster", String::as_str), format!("dynamic {}", change.describe()));
        self.events.idle("cluster");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::steps;

    #[test]
    fn a_thread_pool_moves_by_halves_and_doubles() {
        assert_eq!(steps("num.io.threads", Some("4"), "14"), ["8", "14"]);
        assert_eq!(steps("num.io.threads", Some("9"), "1"), ["5", "3", "2", "1"]);
        assert_eq!(steps("min.insync.replicas", Some("1"), "3"), ["3"]);
    }
}

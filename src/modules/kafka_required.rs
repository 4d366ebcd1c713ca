//! What `kafka_properties` may require of a cluster: enough racks, and replicas to spare above the min ISR.

use std::collections::BTreeSet;

use super::Args;
use super::kafka_properties::{Goal, Goals, goals, tune};
use crate::host::{ClusterState, MIN_ISR, Node, Properties, View, Viewed, attempt, is_dynamic};
use crate::model::{Guard, Trip, count};

const REPLICATION: &str = "default.replication.factor";

/// Runs after the other goals are staged.
pub fn meet(args: &Args, view: &mut View, node: &Node) -> Viewed<()> {
    let (racks, spare) = (args.number("racks")?, args.number::<u16>("spare_replicas")?);
    if racks.is_none() && spare.is_none() {
        return Ok(());
    }
    // `tune` has said so if the cluster is down.
    let Ok(cluster) = attempt(view.cluster(node))? else { return Ok(()) };
    if let Some(trip) = racks.and_then(|racks| too_few_racks(&cluster, racks)) {
        view.trip(trip);
    }
    let Some(spare) = spare else { return Ok(()) };
    let overrides = view.launch(node)?.overrides;
    let (brokers, file) = (cluster.snapshot.brokers.len(), view.config_with(node, &overrides)?);
    let goals = goals(args, brokers)?;
    let min_isr = coming_min_isr(&goals, &file, node.id, node.is_broker(), &cluster);
    match replication_floor(goals.get(REPLICATION), min_isr, spare.into(), brokers) {
        Ok(None) => {}
        Ok(Some(floor)) => tune(view, node, |_| Ok([(REPLICATION.to_owned(), Goal::Floor(floor))].into()))?,
        Err(trip) => view.trip(trip),
    }
    Ok(())
}

/// A broker that does not answer may be in a rack of its own, so that one restart cannot halt a roll.
fn too_few_racks(cluster: &ClusterState, required: usize) -> Option<Trip> {
    let brokers = &cluster.snapshot.brokers;
    let answers: Vec<_> = brokers.iter().filter_map(|id| cluster.configs.get(id)).collect();
    let racks = answers.iter().filter_map(|configs| configs.get("broker.rack")?.value.as_deref());
    let racks = racks.filter(|rack| !rack.is_empty()).collect::<BTreeSet<_>>().len();
    (!brokers.is_empty() && racks + brokers.len() - answers.len() < required).then(|| {
        let message =
            format!("the profile requires {}, and the brokers' broker.rack names {racks}", count(required, "rack"));
        Trip::new(Guard::Racks, message)
    })
}

fn coming_min_isr(goals: &Goals, file: &Properties, id: i32, is_broker: bool, cluster: &ClusterState) -> i64 {
    let number = |text: &String| text.trim().parse().ok();
    let floor = match goals.get(MIN_ISR) {
        Some(Goal::Declared(value)) => return number(value).unwrap_or(1),
        Some(Goal::Floor(floor)) => *floor,
        _ => 1,
    };
    let running = |id: &i32| cluster.configs.get(id)?.get(MIN_ISR);
    let now = match running(&id).filter(|config| is_dynamic(config)) {
        // A controller picks the replicas of new topics, and the brokers enforce the min ISR.
        _ if !is_broker => cluster.snapshot.brokers.iter().filter_map(|id| number(running(id)?.value.as_ref()?)).max(),
        Some(dynamic) => dynamic.value.as_ref().and_then(number),
        None => file.get(MIN_ISR).and_then(number),
    };
    now.unwrap_or(1).max(floor)
}

/// The higher floor that the min ISR calls for, if it does.
fn replication_floor(goal: Option<&Goal>, min_isr: i64, spare: i64, brokers: usize) -> Result<Option<i64>, Trip> {
    let needed = min_isr.saturating_add(spare);
    let refuse = |but: String| {
        Err(Trip::new(Guard::MinIsr, format!("with {MIN_ISR}={min_isr} the profile requires {needed} replicas, {but}")))
    };
    match goal {
        Some(Goal::Declared(value) | Goal::Default(value)) if value.parse().is_ok_and(|value: i64| value < needed) => {
            refuse(format!("and {REPLICATION} is given as {value}"))
        }
        Some(Goal::Floor(floor)) if *floor < needed => match needed <= brokers as i64 {
            true => Ok(Some(needed)),
            false => refuse(format!("and the cluster has {}", count(brokers, "broker"))),
        },
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::{Config, Source, Type};

    /// One broker for each value; `-` does not answer.
    fn cluster(key: &str, source: Source, values: &[&str]) -> ClusterState {
        let mut cluster = ClusterState::default();
        for (id, value) in (1..).zip(values) {
            let (sensitive, synonyms) = (false, vec![]);
            let config = Config { value: Some(value.to_string()), source, kind: Type::String, sensitive, synonyms };
            cluster.snapshot.brokers.insert(id);
            cluster.configs.extend((*value != "-").then(|| (id, [(key.to_owned(), config)].into())));
        }
        cluster
    }

    #[test]
    fn racks_are_too_few_only_if_no_silent_broker_could_make_them_up() {
        let trips = |racks: &[&str]| too_few_racks(&cluster("broker.rack", Source::Static, racks), 3).is_some();
        assert!(
            trips(&["a", "b", "a", "b"]) && trips(&["a", "b", ""]) && trips(&["a", "a", "-"]) && trips(&["a", "b"])
        );
        assert!(!trips(&["a", "b", "c"]) && !trips(&["a", "b", "-"]) && !trips(&[]));
    }

    #[test]
    fn the_min_isr_that_counts_is_the_one_in_force_after_the_run() {
        let file = Properties::from([(MIN_ISR.to_owned(), "4".to_owned())]);
        let coming = |goal, source, is_broker| {
            coming_min_isr(
                &[(MIN_ISR.to_owned(), goal)].into(),
                &file,
                1,
                is_broker,
                &cluster(MIN_ISR, source, &["1", "3"]),
            )
        };
        assert_eq!(coming(Goal::Floor(2), Source::Static, true), 4);
        assert_eq!(coming(Goal::Floor(2), Source::DynamicCluster, true), 2);
        assert_eq!(coming(Goal::Floor(2), Source::Static, false), 3);
        assert_eq!(coming(Goal::Declared("5".into()), Source::DynamicCluster, true), 5);
    }

    #[test]
    fn replication_follows_the_min_isr_or_the_plan_is_refused() {
        let floor = |goal, min_isr, brokers| replication_floor(goal, min_isr, 1, brokers).map_err(|trip| trip.message);
        let (three, declared) = (Goal::Floor(3), Goal::Declared("3".into()));
        assert_eq!(floor(Some(&three), 2, 3), Ok(None));
        assert_eq!(floor(Some(&three), 3, 4), Ok(Some(4)));
        assert!(floor(Some(&three), 3, 3).unwrap_err().ends_with("4 replicas, and the cluster has 3 brokers"));
        assert_eq!(floor(Some(&declared), 2, 5), Ok(None));
        assert!(floor(Some(&declared), 3, 5).unwrap_err().ends_with("is given as 3"));
        assert_eq!(floor(None, 3, 3), Ok(None));
    }
}

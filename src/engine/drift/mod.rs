//! `kmend drift`: a preview that runs no opaque step, and an apply that is held to what is safe with nobody watching.

mod check;
mod decide;
mod differences;
mod kafka;
mod precedent;
mod topics;
mod trace;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::str::FromStr;

use check::Checked;
use trace::Leash;
pub(super) use trace::{Pass, Trace};

use super::Engine;
use super::topics::Topics;
use crate::host::{Node, Staged};
use crate::model::{Applied, Difference, Drift, DriftKind, Error, HostState, Left, Plan, Result, Why, count};
use crate::roll::Windows;

/// How many hosts may have drifted for a correction to go ahead.
#[derive(Clone, Copy, Debug, Default)]
pub enum MostHosts {
    #[default]
    Third,
    Number(usize),
    Percent(usize),
}

impl FromStr for MostHosts {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let most = match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|it| (1..=100).contains(it)).map(Self::Percent),
            None => text.parse().ok().filter(|it| *it > 0).map(Self::Number),
        };
        most.ok_or("write a number from 1, or a percentage such as 50%")
    }
}

impl MostHosts {
    fn of(self, hosts: usize) -> usize {
        match self {
            Self::Third => hosts / 3,
            Self::Number(number) => number,
            Self::Percent(percent) => hosts * percent / 100,
        }
        .max(1)
    }

    /// A host that could not be checked may have drifted too. Leaders move by themselves, and do not count.
    fn check(self, drift: &Drift, topics: &Topics) -> Result<()> {
        let drifted = drift.drift.iter().filter(|it| it.kind != DriftKind::Leaders).filter_map(|it| it.host.as_ref());
        let drifted = drifted.collect::<HashSet<_>>().len();
        let unchecked = drift.hosts_that_are(HostState::Unreachable) + drift.hosts_that_are(HostState::Failed);
        let (hosts, most) = (drift.hosts.len(), self.of(drift.hosts.len()));
        // A checkout whose topics alone are stale shows on no host, so a mass of them counts as every host.
        let changes_topics = drift.drift.iter().any(|it| it.kind == DriftKind::Topic && it.left.is_none());
        let what = if drifted > 0 && drifted + unchecked > most {
            let and = if unchecked > 0 { format!(" and {unchecked} could not be checked") } else { String::new() };
            format!("{drifted} of {} drifted{and}", count(hosts, "host"))
        } else if changes_topics && topics.differing > Self::Third.of(topics.declared) && hosts > most {
            format!("{} of {} drifted, which counts as every host", topics.differing, count(topics.declared, "topic"))
        } else {
            return Ok(());
        };
        let cause = format!("{what}, and --max-hosts is {most}");
        Err(Error::refused(cause + "; nothing was changed")
            .hint("check that this checkout is current; then review it with `kmend apply`, or raise --max-hosts"))
    }
}

impl Engine {
    pub async fn find_drift(&mut self) -> Result<Drift> {
        Ok(self.check(false).await?.drift)
    }

    /// Corrects what it may, and then checks again, so that the result is what the hosts have.
    pub async fn fix_drift(&mut self, most: MostHosts) -> Result<Drift> {
        let Checked { drift: mut before, leashes, staged, electable, has_work } = self.check(true).await?;
        if let Err(error) = most.check(&before, &self.topics) {
            before.errors.push(error);
            return Ok(before);
        }
        let (mut applied, mut left_alone) = (None, HashMap::new());
        let lenders = if before.errors.is_empty() { self.lenders() } else { Vec::new() };
        if has_work {
            let plan = self.rehearse(leashes, &staged, &mut left_alone).await?;
            if plan.obstacle().is_some() {
                before.errors.extend(plan.errors.into_iter().chain(plan.holds));
                return Ok(Drift { guards: plan.guards, ..before });
            }
            if plan.has_work() {
                applied = Some(Box::pin(self.apply(&plan)).await);
            }
        }
        if let Some(applied) = &mut applied {
            // The check that follows says what waits for the next window.
            applied.errors.retain(|error| !Windows::is_refusal(error));
        }
        if !lenders.is_empty() {
            let failure = Box::pin(self.give_back(lenders)).await.err();
            applied.get_or_insert_default().errors.extend(failure);
        }
        if !electable.is_empty() && applied.as_ref().is_none_or(|it| it.errors.is_empty()) {
            let failure = self.elect_for(&electable).await.err();
            applied.get_or_insert_default().errors.extend(failure);
        }
        let mut drift = match applied {
            Some(applied) => self.recheck(before, applied).await,
            None => before,
        };
        for difference in drift.drift.iter_mut().filter(|it| it.left.is_none() && it.kind != DriftKind::Leaders) {
            difference.left = difference.host.as_ref().and_then(|host| left_alone.get(host)).cloned();
        }
        Ok(drift)
    }

    /// Previews the correction. A host on which it would do other than was decided is left alone.
    async fn rehearse(
        &mut self,
        leashes: Vec<Leash>,
        checked: &[Staged],
        left_alone: &mut HashMap<String, Left>,
    ) -> Result<Plan> {
        self.site.drift = Some(Pass::Fix(self.runs.iter().map(|run| run.name.clone()).zip(leashes).collect()));
        loop {
            let plan = Box::pin(self.preview()).await?;
            let owes =
                self.examine(|it| Ok(it.findings.staged.writes().next().is_some() && it.leaves_a_restart_owed()?));
            let (owes, mut is_settled) = (owes.await, true);
            for (((run, findings), checked), owes) in self.runs.iter().zip(&self.findings).zip(checked).zip(owes) {
                let is_as_checked = findings.staged.changes().all(|(target, edit)| {
                    checked.get(target).is_some_and(|checked| checked.is_change() && checked.after == edit.after)
                });
                let is_kafka = |unit: &str| findings.plays.values().any(|play| play.nodes.contains_key(unit));
                let cause = match owes {
                    Err(error) => error.cause,
                    _ if !is_as_checked || !findings.uncertain.is_empty() => "its tasks go together".to_owned(),
                    _ if findings.actions.iter().any(|it| is_kafka(&it.target)) => "its play stops Kafka".to_owned(),
                    Ok(true) if findings.restart.is_empty() => "its files together take a restart".to_owned(),
                    Ok(_) => continue,
                };
                let Some(Pass::Fix(leashes)) = &mut self.site.drift else { continue };
                if let Some(leash) = leashes.get_mut(&run.name).filter(|leash| !leash.is_left_alone) {
                    (leash.is_left_alone, leash.is_unread, is_settled) = (true, run.failure.is_some(), false);
                    let cause = crate::formats::secrets::mask(&cause);
                    let why = format!("this host cannot be corrected in part ({cause}); `kmend apply` does it all");
                    left_alone.insert(run.name.clone(), Why::Step.because(why));
                }
            }
            if is_settled {
                return Ok(plan);
            }
        }
    }

    async fn elect_for(&mut self, nodes: &[Node]) -> Result<()> {
        let mut clusters: BTreeMap<&String, (&Node, BTreeSet<i32>)> = BTreeMap::new();
        for node in nodes {
            clusters.entry(&node.cluster_id).or_insert((node, BTreeSet::new())).1.insert(node.id);
        }
        for (id, (node, only)) in clusters {
            self.site.interrupt.check()?;
            let state = self.site.fleet.observe_one(&node.host, |view| view.cluster(node)).await?;
            let everyone = BTreeMap::from([(id.clone(), state.snapshot.nodes())]);
            self.site.roller.lock(&mut self.site.fleet, BTreeMap::new(), &everyone).await?;
            let settings = self.site.settings(&node.host, self.playbook.plays.first())?;
            self.site.roller.elect_all(self.site.fleet.cluster(id)?, Some(&only), &settings).await?;
        }
        Ok(())
    }

    async fn recheck(&mut self, before: Drift, applied: Applied) -> Drift {
        self.runs.iter().for_each(|run| self.site.fleet.forget(&run.name));
        self.site.fleet.forget_cluster_states();
        let mut after = match self.check(true).await {
            Ok(checked) => checked.drift,
            Err(error) => Drift { errors: vec![error], ..before.clone() },
        };
        let remaining: HashSet<_> = after.drift.iter().map(|it| it.identity()).collect();
        let is_seen = |state| matches!(state, HostState::Clean | HostState::Drifted);
        let seen: HashSet<&str> = after.hosts.iter().filter(|it| is_seen(it.state)).map(|it| &*it.name).collect();
        let corrected = before.drift.iter().filter(|it| {
            it.host.as_deref().map_or(after.errors.is_empty(), |host| seen.contains(host))
                && !remaining.contains(&it.identity())
        });
        let corrected = corrected.cloned().map(|it| Difference { left: None, ..it }).collect();
        after.errors.retain(|error| !applied.errors.contains(error));
        after.errors.splice(..0, applied.errors);
        Drift { corrected, restarted: applied.restarted, ..after }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::HostDrift;

    #[test]
    fn the_limit_is_a_third_and_at_least_one() {
        assert_eq!([1, 2, 3, 5, 6, 100].map(|hosts| MostHosts::default().of(hosts)), [1, 1, 1, 1, 2, 33]);
        assert_eq!(["4", "50%", "1%"].map(|text| text.parse::<MostHosts>().unwrap().of(10)), [4, 5, 1]);
        assert!(["0", "0%", "101%", "-1", "half", ""].iter().all(|text| text.parse::<MostHosts>().is_err()));
    }

    #[test]
    fn more_than_a_third_of_the_topics_count_as_every_host() {
        let host = |name: &str| HostDrift { name: name.into(), state: HostState::Clean };
        let refuses = |most: MostHosts, differing, declared, left| {
            let topic = Difference { left, ..Difference::new(None, DriftKind::Topic, "topic t", "") };
            let drift = Drift { hosts: ["a", "b", "c"].map(host).into(), drift: vec![topic], ..Drift::default() };
            let mut topics = Topics::default();
            (topics.differing, topics.declared) = (differing, declared);
            most.check(&drift, &topics).is_err()
        };
        assert!(!refuses(MostHosts::Third, 1, 1, None) && !refuses(MostHosts::Third, 10, 30, None));
        assert!(refuses(MostHosts::Third, 11, 30, None) && !refuses(MostHosts::Percent(100), 30, 30, None));
        assert!(!refuses(MostHosts::Third, 30, 30, Some(Why::Step.because("replicas must be copied"))));
    }
}

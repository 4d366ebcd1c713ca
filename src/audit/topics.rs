//! How well each topic is replicated.

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::settings::UNCLEAN;
use crate::host::{MIN_ISR, SurveyedTopic};
use crate::model::count;

const FEW_REPLICAS: Rule = Rule {
    id: "topic-few-replicas",
    severity: Severity::Critical,
    title: "A topic has too few replicas",
    reason: "With one, a restart takes it offline and a lost disk loses it. With two, a restart leaves one copy.",
};
const LOW_MIN_ISR: Rule = Rule {
    id: "topic-min-isr-low",
    severity: Severity::Critical,
    title: "A topic's min ISR is 1",
    reason: "Even with acks=all, a write may be acknowledged when only one broker has it.",
};
const NO_SPARE: Rule = Rule {
    id: "topic-min-isr-no-spare",
    severity: Severity::Critical,
    title: "A topic's min ISR is not below its replicas",
    reason: "Writes with acks=all fail whenever one of its brokers is down, so no restart is safe.",
};
const UNCLEAN_ELECTION: Rule = Rule {
    id: "topic-unclean-election",
    severity: Severity::Critical,
    title: "Unclean leader election is on",
    reason: "An out-of-sync leader loses acknowledged records.",
};
pub const RULES: &[&Rule] = &[&FEW_REPLICAS, &LOW_MIN_ISR, &NO_SPARE, &UNCLEAN_ELECTION];

/// What a topic has, and the best that the profile asks and the brokers allow.
pub struct Replication {
    /// Of its thinnest partition.
    pub replicas: usize,
    pub wanted_replicas: usize,
    min_isr: usize,
    wanted_min_isr: usize,
    is_inherited: bool,
}

impl Replication {
    pub fn of(case: Case, topic: &SurveyedTopic) -> Self {
        let (expects, snapshot) = (case.profile.audit, case.snapshot());
        let replicas = case.partitions(topic).iter().map(|partition| partition.replicas.len()).min().unwrap_or(0);
        let (min_isr, is_inherited) =
            snapshot.min_isr.get(&topic.name).map_or((1, true), |it| (it.value, it.is_inherited));
        let safe_min_isr = min_isr.max(expects.min_insync_replicas);
        let wanted_replicas =
            expects.replication_factor.max(safe_min_isr.saturating_add(1)).min(snapshot.brokers.len()).max(replicas);
        let wanted_min_isr = Some(safe_min_isr.min(wanted_replicas.saturating_sub(1)))
            .filter(|wanted| *wanted >= expects.min_insync_replicas)
            .unwrap_or(min_isr);
        Self { replicas, wanted_replicas, min_isr, wanted_min_isr, is_inherited }
    }

    /// A higher min ISR comes with the replicas that it needs, even if the finding about those is waived.
    fn propose(&self, mut finding: Finding, with_min_isr: bool) -> Finding {
        let (replicas, mut config) = (Some(self.wanted_replicas).filter(|it| *it > self.replicas), Vec::new());
        if with_min_isr && self.is_inherited && self.wanted_min_isr > self.min_isr {
            finding = finding.with_property(MIN_ISR, self.wanted_min_isr);
        } else if with_min_isr && self.wanted_min_isr != self.min_isr {
            config.push((MIN_ISR, self.wanted_min_isr.into()));
        }
        if replicas.is_none() && config.is_empty() { finding } else { finding.with_topic(replicas, config) }
    }
}

pub fn check(case: Case, found: &mut Vec<Finding>) {
    let expects = case.profile.audit;
    // Under KRaft the controller's value decides, and a broker's answer does not show it.
    let is_unclean_by_default = case.node_ids().into_iter().any(|id| case.setting(id, UNCLEAN) == Some("true"));
    let can_fix = case.snapshot().brokers.len() >= expects.replication_factor;
    let or_add_brokers = |fix| if can_fix { fix } else { "Add brokers first." };
    for topic in case.topics() {
        let (name, it) = (&*topic.name, Replication::of(case, topic));
        let whose = |is_own| if is_own { "its own" } else { "from the brokers" };
        if it.replicas < expects.replication_factor {
            let fix = or_add_brokers("Raise its replication factor; kmend copies the data under a throttle.");
            found.push(it.propose(FEW_REPLICAS.found(name, count(it.replicas, "replica"), fix), false));
        }
        if it.min_isr < expects.min_insync_replicas {
            let evidence = format!("{MIN_ISR}={}, {}", it.min_isr, whose(!it.is_inherited));
            let fix = or_add_brokers("Raise it, with a replica to spare above it.");
            found.push(it.propose(LOW_MIN_ISR.found(name, evidence, fix), true));
        }
        // A topic with one replica and a min ISR of 1 has been told of already.
        if it.min_isr >= it.replicas.max(2) {
            let evidence = format!("{MIN_ISR}={} with {}", it.min_isr, count(it.replicas, "replica"));
            let fix = or_add_brokers("Add a replica, or else lower the min ISR, which a guard asks you to allow.");
            found.push(it.propose(NO_SPARE.found(name, evidence, fix), true));
        }
        let is_own = topic.sets(UNCLEAN);
        if topic.text(UNCLEAN) == "true" || !is_own && is_unclean_by_default {
            let finding = UNCLEAN_ELECTION.found(name, format!("{UNCLEAN}=true, {}", whose(is_own)), "Turn it off.");
            found.push(match is_own {
                true => finding.with_config(UNCLEAN, false),
                false => finding.with_property(UNCLEAN, false),
            });
        }
    }
}

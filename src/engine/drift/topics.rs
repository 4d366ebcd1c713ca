//! Topics in a drift check. They are the cluster's, and a correction changes them all or none.

use super::decide::Decision;
use crate::engine::Engine;
use crate::host::{Target, TopicRequest};
use crate::model::{Difference, DriftKind, Left, Why};

impl Engine {
    /// Why a correction leaves a cluster's topics alone, if it does.
    pub(super) fn topics_stay(&self, cluster: &str) -> Option<Left> {
        if self.is_limited() {
            return Some(Why::Playbook.because("topics belong to the whole cluster, which --limit rules out"));
        }
        let plan = self.topics.plans.get(cluster)?;
        (plan.is_unfinished || plan.copies_replicas())
            .then(|| Why::Step.because("replicas must be copied, which only `kmend apply` does"))
    }

    /// One request may override another, so none is made without the rest.
    pub(super) fn withhold_topics_together(&self, host: usize, mut decision: Decision) -> Decision {
        if let Some(why) = why_withheld(&decision) {
            // With the earlier ones withheld, each request will be its host's first.
            let first = |request: &TopicRequest| Target::Topics(TopicRequest { order: 0, ..request.clone() }.into());
            let requests = self.findings[host].staged.topic_requests();
            decision.withheld.extend(requests.map(|(request, _)| (first(request), why.clone())));
        }
        decision
    }

    /// The first host that asks speaks for its cluster.
    pub(super) fn topic_differences(&self, host: usize, decision: &Decision) -> Vec<Difference> {
        let own = self.topics.differences.iter().filter(|(asker, _)| *asker == host);
        let own = own.filter(|(_, change)| DriftKind::of(change.kind).is_some());
        own.map(|(_, change)| Difference {
            left: why_withheld(decision),
            ..Difference::new(None, DriftKind::Topic, &change.target, &change.diff)
        })
        .collect()
    }
}

fn why_withheld(decision: &Decision) -> Option<Left> {
    decision.withheld.iter().find(|(target, _)| matches!(target, Target::Topics(_))).map(|(_, why)| why.clone())
}

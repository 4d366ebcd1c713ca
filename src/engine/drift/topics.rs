//! Topics in a drift check. They are the cluster's, and a correction changes them all or none.

use std::collections::{BTreeMap, BTreeSet};

use super::decide::Decision;
use crate::engine::Engine;
use crate::host::{Target, TopicRequest};
use crate::model::{Difference, DriftKind, Left, Result, Why};
use crate::roll::TopicChanges;

/// A cluster that has settings to get back from an interrupted run.
pub(super) struct Lender {
    cluster: String,
    nodes: BTreeSet<i32>,
    host: usize,
    throttle: u64,
}

impl Engine {
    /// Why a correction leaves a cluster's topics alone, if it does.
    pub(super) fn topics_stay(&self, cluster: &str) -> Option<Left> {
        if self.is_limited() {
            return Some(Why::Playbook.because("topics belong to the whole cluster, which --limit rules out"));
        }
        let plan = self.topics.plans.get(cluster)?;
        (plan.is_in_flight || plan.copies_replicas())
            .then(|| Why::Step.because("replicas must be copied, which only `kmend apply` does"))
    }

    /// Those whose topics stay only for copies that have not begun. A lowered min ISR must not wait for these.
    pub(super) fn lenders(&self) -> Vec<Lender> {
        let is_held = |host: usize| !self.findings[host].holds.is_empty();
        let plans = self.topics.plans.iter().filter(|(_, plan)| !is_held(plan.host));
        let plans = plans.filter(|(_, plan)| plan.is_unfinished && !plan.is_in_flight && plan.copies_replicas());
        let lenders = plans.map(|(cluster, plan)| Lender {
            cluster: cluster.clone(),
            nodes: plan.forecast.nodes(),
            host: plan.host,
            throttle: plan.throttle,
        });
        lenders.collect()
    }

    pub(super) async fn give_back(&mut self, lenders: Vec<Lender>) -> Result<()> {
        for Lender { cluster, nodes, host, throttle } in lenders {
            self.site.roller.lock(&mut self.site.fleet, BTreeMap::new(), &[(cluster.clone(), nodes)].into()).await?;
            let (cluster, settings) = (self.site.fleet.cluster(&cluster)?, self.topic_settings(host)?);
            Box::pin(self.site.roller.change_topics(cluster, &TopicChanges::new(), throttle, &settings)).await?;
        }
        Ok(())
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

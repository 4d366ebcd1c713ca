//! Gathers what an audit judges. Like the preview that it starts with, it only reads.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::driver::Engine;
use super::site::{Site, variable};
use super::status::version;
use crate::host::{ClusterState, Folder, Link, Node, Service, TopicSurvey, Usage, View, Viewed, all, attempt};
use crate::model::{Error, Failure, Plan, Result, count};
use crate::modules::{current_heap, usable_memory};
use crate::playbook::{ScopeRequest, Value};

/// By host, then by name.
pub type HostVariables = BTreeMap<String, BTreeMap<&'static str, Value>>;

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// What `kmend plan` would show.
    pub plan: Plan,
    pub clusters: Vec<ClusterEvidence>,
    /// What could not be looked at, and why.
    pub gaps: Vec<String>,
    pub errors: Vec<Error>,
}

#[derive(Clone, Debug, Default)]
pub struct ClusterEvidence {
    pub id: String,
    /// Those on the selected hosts.
    pub nodes: Vec<NodeEvidence>,
    /// Empty if no broker answered.
    pub state: Arc<ClusterState>,
    pub survey: TopicSurvey,
    /// For messages: each node's host, where that is known.
    pub names: BTreeMap<i32, String>,
}

#[derive(Clone, Debug, Default)]
pub struct NodeEvidence {
    pub node: Node,
    pub kafka_version: Option<String>,
    /// The folders that hold partitions, then the metadata's own.
    pub data: Vec<Folder>,
    pub root: Option<Folder>,
    /// Kafka's own logs, and the system's.
    pub application_logs: Vec<Folder>,
    /// Of a node that runs.
    pub usage: Option<Usage>,
    pub heap: u64,
    pub memory: u64,
    pub max_map_count: Option<u64>,
    pub swappiness: Option<u64>,
    pub services: Vec<Service>,
    pub link: Option<Link>,
}

impl Site {
    /// Those of `names` that are set, as each selected host's first play sees them. No host is contacted.
    pub fn variables_of_hosts(&self, names: &[&'static str]) -> Result<HostVariables> {
        let mut all = HostVariables::new();
        let plays = self.playbook.as_ref().map_or(&[][..], |playbook| &playbook.plays);
        for (play, hosts) in plays.iter().zip(&self.play_hosts).rev() {
            for host in self.limited(hosts) {
                let scope =
                    self.variables.scope(ScopeRequest { host: Some(&host), play: Some(play), ..Default::default() });
                let set =
                    names.iter().filter_map(|name| Some(variable(&scope, &[name]).transpose()?.map(|it| (*name, it))));
                all.insert(host.clone(), set.collect::<Result<_>>().map_err(|error| error.on(&host))?);
            }
        }
        if all.is_empty() { Err(self.no_hosts()) } else { Ok(all) }
    }
}

impl Engine {
    pub async fn evidence(&mut self) -> Result<Evidence> {
        let mut evidence = Evidence { plan: self.preview().await?, ..Evidence::default() };
        for error in std::mem::take(&mut evidence.plan.errors) {
            // A login that may only look is enough for an audit, though not for the plan's changes.
            if error.failure == Failure::Refused && self.runs.iter().all(|run| run.failure.as_ref() != Some(&error)) {
                evidence.gaps.push(format!("whether the plan can be applied: {}", error.cause));
            } else {
                evidence.errors.push(error);
            }
        }
        let hosts: Vec<String> = self.runs.iter().map(|run| run.name.clone()).collect();
        self.site.events.waiting("audit", format!("reading {}", count(hosts.len(), "host")));
        let look = |view: &mut View| all(view.chosen_nodes()?.iter().map(|node| inspect(view, node)));
        let mut nodes_of: BTreeMap<String, Vec<NodeEvidence>> = BTreeMap::new();
        for (host, seen) in hosts.iter().zip(self.site.fleet.observe(&hosts, look).await) {
            let Ok(nodes) = seen.map_err(|error| evidence.fail(error)) else { continue };
            evidence.gaps.extend(nodes.is_empty().then(|| format!("{host}: it has no Kafka process or unit")));
            nodes.into_iter().for_each(|it| nodes_of.entry(it.node.cluster_id.clone()).or_default().push(it));
        }
        self.site.events.waiting("audit", "reading the topics");
        for (id, nodes) in nodes_of {
            let names = nodes.iter().map(|it| (it.node.id, it.node.host.clone())).collect();
            let mut cluster = ClusterEvidence { id, nodes, names, ..ClusterEvidence::default() };
            if let Err(error) = self.ask_kafka(&mut cluster).await {
                evidence.gaps.push(format!("cluster {} and its topics: Kafka could not be asked", cluster.id));
                evidence.fail(error);
            }
            evidence.clusters.push(cluster);
        }
        self.site.events.idle("audit");
        if evidence.clusters.is_empty() && evidence.errors.is_empty() {
            return Err(
                Error::input("none of the selected hosts has Kafka").hint("check the inventory and kmend_hosts")
            );
        }
        Ok(evidence)
    }

    async fn ask_kafka(&self, evidence: &mut ClusterEvidence) -> Result<()> {
        let (state, cluster) = (self.cluster_state(&evidence.id)?, self.site.fleet.cluster(&evidence.id)?);
        evidence.survey = cluster.survey_topics(&state.snapshot).await?;
        for id in state.snapshot.nodes() {
            evidence.names.entry(id).or_insert_with(|| cluster.name_of(id));
        }
        evidence.state = state;
        Ok(())
    }
}

impl Evidence {
    /// The preview has most likely met the same trouble.
    fn fail(&mut self, error: Error) {
        let is_told = |other: &Error| other.cause == error.cause && (error.host.is_none() || other.host == error.host);
        if !self.errors.iter().any(is_told) {
            self.errors.push(error);
        }
    }
}

fn inspect(view: &mut View, node: &Node) -> Viewed<NodeEvidence> {
    let flags = match &node.process {
        Some(process) => process.flags(),
        None => view.launch(node)?.flags(),
    };
    let own_logs = flags.iter().rev().find_map(|flag| flag.strip_prefix("-Dkafka.logs.dir="));
    let logs: Vec<String> = own_logs.into_iter().chain(["/var/log"]).map(|path| node.absolute(path)).collect();
    let mut data = node.data_dirs(&node.properties);
    data.dedup();
    let (data, logs, root) = (view.folders(&data), view.folders(&logs), view.folders(&["/".to_owned()]));
    let usage = node.process.as_ref().map(|process| view.usage(process)).transpose();
    let [max_map_count, swappiness] =
        ["vm.max_map_count", "vm.swappiness"].map(|key| view.kernel(key).map(|it| it?.trim().parse().ok()));
    let (memory, services, link) = (usable_memory(view, node), view.services(), view.busiest_link());
    let (kafka_version, cluster) = (version(view, node), attempt(view.cluster(node)));
    // Its state, or why there is none, is taken from the fleet afterwards.
    let (memory, _) = (memory?, cluster?);
    Ok(NodeEvidence {
        node: node.clone(),
        kafka_version: kafka_version?,
        data: data?.into_iter().flatten().collect(),
        root: root?.pop().flatten(),
        application_logs: logs?.into_iter().flatten().collect(),
        usage: usage?,
        heap: current_heap(&flags, memory),
        memory,
        max_map_count: max_map_count?,
        swappiness: swappiness?,
        services: services?,
        link: link?,
    })
}

//! Puts the evidence to every rule, sets the waived findings aside, and merges the fixes of the others.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;

use super::case::Case;
use super::client::Checked;
use super::finding::{Finding, Rule, Severity, Variables};
use super::intent::Intent;
use super::variables::merged;
use super::{FAMILIES, roles};
use crate::engine::Evidence;
use crate::model::{Error, Result};

#[derive(Debug, Default)]
pub struct Audit {
    /// The worst first.
    pub groups: Vec<Group>,
    pub waived: Vec<Group>,
    /// One for each cluster.
    pub fixes: Vec<Fixes>,
    pub clients: Vec<Client>,
    /// What could not be looked at, and why.
    pub not_checked: Vec<String>,
    pub errors: Vec<Error>,
}

/// The findings of one rule in one cluster.
#[derive(Debug)]
pub struct Group {
    pub rule: &'static Rule,
    pub cluster: Option<String>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
pub struct Fixes {
    pub cluster: String,
    pub hosts: Vec<String>,
    pub profile: String,
    /// With what the hosts already have in them.
    pub variables: Variables,
    /// Those that lack what the hosts already have, and so must be added to it.
    pub merge_by_hand: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct Client {
    pub file: String,
    pub taken_for: String,
    pub reminders: Vec<&'static str>,
}

impl Audit {
    /// `clients` are the checked files, by name.
    pub fn of(
        evidence: &Evidence,
        intent: &Intent,
        clients: &[(String, Checked)],
        today: jiff::civil::Date,
    ) -> Result<Self> {
        let mut audit = Self { errors: evidence.errors.clone(), not_checked: evidence.gaps.clone(), ..Self::default() };
        let requests = clients.iter().filter_map(|(file, checked)| Some((&**file, checked.largest_request?.bytes)));
        let largest_request = requests.max_by_key(|(_, bytes)| *bytes);
        for cluster in &evidence.clusters {
            // Brokers first, since the profile is the first host's.
            let mut nodes: Vec<_> = cluster.nodes.iter().map(|it| &it.node).collect();
            nodes.sort_by_key(|node| !node.is_broker());
            let hosts = Vec::from_iter(nodes.iter().map(|it| it.host.clone()).collect::<indexmap::IndexSet<_>>());
            let (profile, declared) = (intent.profile(&hosts)?, &intent.declared_properties(&hosts));
            let nodes = &cluster.nodes.iter().map(|it| (it.node.id, it)).collect();
            let (case, mut found) = (Case { cluster, nodes, profile, declared, largest_request, today }, Vec::new());
            FAMILIES.iter().for_each(|(_, check)| check(case, &mut found));

            let first = audit.groups.len();
            audit.add(found, Some(&cluster.id), intent.waiver(&hosts));
            let proposed = merged(audit.groups[first..].iter().flat_map(|it| &it.findings).map(|it| &it.variables));
            let (kept, merge_by_hand) = intent.replaced_by(&proposed, &hosts);
            let (variables, profile) = (merged([&kept, &proposed]), profile.name.clone());
            audit.fixes.push(Fixes { cluster: cluster.id.clone(), hosts, profile, variables, merge_by_hand });
            audit.not_checked.extend(gaps(case));
        }
        let mut found = Vec::new();
        roles::check(&evidence.plan, &mut found);
        for (file, Checked { taken_for, findings, reminders, .. }) in clients.iter().cloned() {
            found.extend(findings);
            audit.clients.push(Client { file, taken_for, reminders });
        }
        let audited: Vec<String> = evidence.plan.hosts.iter().map(|host| host.name.clone()).collect();
        audit.add(found, None, intent.waiver(&if audited.is_empty() { intent.hosts() } else { audited }));
        audit.groups.sort_by_key(|group| (Reverse(group.rule.severity), group.rule.id));
        Ok(audit)
    }

    fn add(&mut self, found: Vec<Finding>, cluster: Option<&String>, is_waived: impl Fn(&Finding) -> bool) {
        let mut groups = IndexMap::new();
        for finding in found {
            let group = || Group { rule: finding.rule, cluster: cluster.cloned(), findings: Vec::new() };
            groups.entry((is_waived(&finding), finding.rule.id)).or_insert_with(group).findings.push(finding);
        }
        for ((is_waived, _), group) in groups {
            if is_waived { &mut self.waived } else { &mut self.groups }.push(group);
        }
    }

    pub fn worst(&self) -> Option<Severity> {
        self.groups.iter().map(|group| group.rule.severity).max()
    }
}

impl Group {
    pub fn variables(&self) -> Variables {
        merged(self.findings.iter().map(|finding| &finding.variables))
    }
}

/// A rule with no evidence finds nothing, which must not pass for a clean result.
fn gaps(Case { cluster, nodes, .. }: Case) -> Vec<String> {
    let (snapshot, mut gaps) = (&cluster.state.snapshot, Vec::new());
    for evidence in &cluster.nodes {
        let node = &evidence.node;
        let mut gap = |what: &str| gaps.push(format!("{}: {what}", node.host));
        match &evidence.usage {
            None => gap("its Java, descriptors and memory maps, since Kafka is stopped"),
            Some(usage) if usage.java.is_none() => gap("its Java, which has no `release` file"),
            Some(_) => {}
        }
        for path in node.data_dirs(&node.properties) {
            match evidence.data.iter().find(|folder| folder.path == path) {
                None => gap(&format!("the folder {path}, which cannot be read")),
                Some(folder) if folder.disks.is_empty() && folder.network.is_none() => {
                    gap(&format!("the disks below {path}, which lsblk does not show"))
                }
                Some(_) => {}
            }
        }
        if node.is_broker() && evidence.link.is_none() {
            gap("the speed of its link, which the kernel does not tell");
        }
    }
    for (id, name) in cluster.names.iter().filter(|(id, _)| snapshot.brokers.contains(id)) {
        if !snapshot.answering.contains(id) {
            gaps.push(format!("{name}: its running settings and its replicas' sizes, since it does not answer"));
        }
        if !nodes.contains_key(id) {
            gaps.push(format!("{name}: its host, which is not selected or could not be read"));
        }
    }
    let hidden = snapshot.hidden_topics.iter().map(|topic| format!("{topic}: this topic, which the login cannot see"));
    let sizes = cluster.survey.gaps.iter().map(|error| {
        format!("{}: some sizes or traffic: {}", error.host.as_deref().unwrap_or("a broker"), error.cause)
    });
    gaps.into_iter().chain(hidden).chain(sizes).collect()
}

//! Finds a whole cluster from one of its brokers, and writes it down as an inventory.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use serde_json::{Value, json};

use super::site::{Site, variable};
use crate::host::{Node, View, list};
use crate::kafka::Broker;
use crate::model::{Error, Failure, Result, count, some_of};
use crate::modules::{Adopted, adopt};
use crate::playbook::ScopeRequest;

/// Variables that this login needed, and that later runs will need too. No password is among them.
const CARRIED: [&str; 9] = [
    "ansible_user",
    "ansible_port",
    "ansible_ssh_private_key_file",
    "ansible_ssh_common_args",
    "ansible_become",
    "ansible_become_user",
    "kmend_service",
    "kmend_config",
    "kmend_client_config",
];

const LOGIN_HINT: &str = "run init again with one of
    -e kmend_client_config=PATH        a client.properties on the broker's host
    -e kmend_client_config=local:PATH  one on this machine
    -e kmend_client_config=broker      the broker's own identity";

#[derive(Default)]
pub struct Discovered {
    cluster_id: String,
    variables: Adopted,
    /// With the variables in which they differ.
    hosts: BTreeMap<String, Adopted>,
    groups: BTreeMap<String, BTreeSet<String>>,
    /// Nodes that the cluster counts on, but gave no address for.
    missing: BTreeSet<i32>,
}

impl Site {
    pub async fn discover(&mut self, adopts: bool) -> Result<Discovered, Vec<Error>> {
        let [first] = &self.chosen_hosts()?[..] else { return Err(Error::input("init takes one host").into()) };
        self.events.waiting("init", format!("reading {first}"));
        let nodes = self.fleet.observe_one(first, |view| view.chosen_nodes()).await?;
        let node = nodes
            .iter()
            .find(|node| node.is_broker() && node.process.is_some())
            .ok_or_else(|| Error::task("no Kafka broker runs here").hint("name a host on which one does").on(first))?;
        let state = self
            .fleet
            .observe_one(first, |view| view.cluster(node))
            .await
            .map_err(|error| if error.failure == Failure::Refused { error.hint(LOGIN_HINT) } else { error })?;
        let metadata = self.fleet.cluster(&node.cluster_id)?.ask(node.id, async |it| it.metadata().await).await?;

        let mut found =
            Discovered { cluster_id: node.cluster_id.clone(), missing: state.snapshot.nodes(), ..Default::default() };
        found.add_nodes(node, &nodes, &metadata.brokers, &state.snapshot.brokers)?;
        let key = self.options.private_key.as_ref().and_then(|key| std::path::absolute(key).ok());
        let flags = [("ansible_user", json!(self.options.user)), ("ansible_ssh_private_key_file", json!(key))];
        found.variables.extend(flags.into_iter().filter(|(_, value)| !value.is_null()));
        let scope = self.variables.scope(ScopeRequest { host: Some(first), ..Default::default() });
        for name in CARRIED {
            found.variables.extend(variable(&scope, &[name])?.map(|value| (name, json!(value))));
        }
        if adopts {
            self.adopt(&mut found, first).await?;
        }
        self.events.idle("init");
        Ok(found)
    }

    async fn adopt(&mut self, found: &mut Discovered, first: &str) -> Result<(), Vec<Error>> {
        let names: Vec<String> = found.hosts.keys().cloned().collect();
        self.events.waiting("init", format!("reading {}", count(names.len(), "host")));
        for name in &names {
            self.fleet.add_like(name, first)?;
        }
        let answers = self.fleet.observe(&names, |view: &mut View| adopt(view)).await;
        let errors: Vec<Error> = answers.iter().filter_map(|answer| answer.clone().err()).collect();
        if !errors.is_empty() {
            return Err(errors);
        }
        found.hosts = names.into_iter().zip(answers.into_iter().flatten()).collect();
        let mut shared = found.hosts.get(first).cloned().unwrap_or_default();
        shared.retain(|name, value| found.hosts.values().all(|host| host.get(name) == Some(value)));
        found.hosts.values_mut().for_each(|host| host.retain(|name, _| !shared.contains_key(name)));
        found.variables.extend(shared.into_iter().chain([("kmend_profile", json!("none"))]));
        Ok(())
    }
}

impl Discovered {
    /// `local` are the nodes on the host of `first`, which keeps the name that the admin knows it by.
    fn add_nodes(&mut self, first: &Node, local: &[Node], live: &[Broker], brokers: &BTreeSet<i32>) -> Result<()> {
        let voters = list(&first.properties, "controller.quorum.voters").filter_map(|voter| {
            let (id, address) = voter.split_once('@')?;
            Some((Some(id.parse().ok()?), address))
        });
        // A dynamic quorum names its controllers without their ids.
        // If all of them are brokers, those addresses would only name the same hosts again.
        let has_others = self.missing.iter().any(|id| !brokers.contains(id));
        let bootstrap = list(&first.properties, "controller.quorum.bootstrap.servers")
            .filter(|_| has_others)
            .map(|address| (None, address));
        let controllers: Vec<(Option<i32>, &str)> = (voters.chain(bootstrap))
            .map(|(id, address)| (id, address.rsplit_once(':').map_or(address, |it| it.0).trim_matches(['[', ']'])))
            .collect();
        let addresses = || live.iter().map(|it| (Some(it.id), it.host.as_str())).chain(controllers.iter().copied());
        let is_local = |id: Option<i32>| local.iter().any(|node| Some(node.id) == id);
        let host_of = |id: Option<i32>, address: &str| {
            let is_first = is_local(id) || addresses().any(|(other, known)| is_local(other) && known == address);
            let advertised = live.iter().find(|broker| Some(broker.id) == id).map(|broker| broker.host.as_str());
            if is_first { first.host.clone() } else { advertised.unwrap_or(address).to_owned() }
        };
        for broker in live {
            let host = host_of(Some(broker.id), &broker.host);
            if host == first.host && !is_local(Some(broker.id)) {
                // Brokers behind one name, such as `localhost` or a load balancer's.
                continue;
            }
            let rack = broker.rack.as_ref().map(|rack| rack.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
            for group in rack.map(|rack| format!("rack_{rack}")).into_iter().chain(["brokers".to_owned()]) {
                self.add(&group, &host, Some(broker.id))?;
            }
        }
        for &(id, address) in &controllers {
            if id.is_some() && host_of(id, address) == first.host && !is_local(id) {
                continue;
            }
            self.add("controllers", &host_of(id, address), id)?;
            if id.is_some_and(|id| brokers.contains(&id)) {
                self.add("brokers", &host_of(id, address), id)?;
            }
        }
        if controllers.iter().any(|(id, _)| id.is_none()) {
            self.missing.retain(|id| brokers.contains(id));
        }
        Ok(())
    }

    fn add(&mut self, group: &str, host: &str, id: Option<i32>) -> Result<()> {
        if host.is_empty() || host.starts_with('-') || !host.chars().all(|c| c.is_alphanumeric() || "._-:".contains(c))
        {
            let error = Error::task(format!("the cluster names a node `{host}`, which is no host's name"));
            return Err(error.hint("write the inventory by hand"));
        }
        self.missing.retain(|other| Some(*other) != id);
        self.hosts.entry(host.to_owned()).or_default();
        self.groups.entry(group.to_owned()).or_default().insert(host.to_owned());
        Ok(())
    }

    pub fn summary(&self) -> Vec<String> {
        let groups = self.groups.iter().map(|(group, hosts)| format!("{group}: {}", some_of(hosts)));
        std::iter::once(format!("cluster {}", self.cluster_id)).chain(groups).chain(self.warning()).collect()
    }

    fn warning(&self) -> Option<String> {
        let ids = some_of(&self.missing);
        (!self.missing.is_empty())
            .then(|| format!("These nodes gave no address of their own, so add their hosts by hand: {ids}"))
    }

    /// Every text is quoted, so that no YAML reader takes `no` or `010` for something else.
    pub fn inventory(&self) -> String {
        let mut text = format!("# Kafka cluster {}.\n", json!(self.cluster_id));
        text +=
            "# Hosts have the names that Kafka advertises. Where ssh knows one by another, give it an ansible_host.\n";
        text.extend(self.warning().map(|warning| format!("# {warning}\n")));
        let members = |hosts: &BTreeSet<String>| json!({ "hosts": hosts.iter().map(|it| (it, json!({}))).collect::<BTreeMap<_, _>>() });
        let children: BTreeMap<_, _> = self.groups.iter().map(|(group, hosts)| (group, members(hosts))).collect();
        let own: BTreeMap<_, _> = self.hosts.iter().filter(|(_, variables)| !variables.is_empty()).collect();
        write_yaml(&mut text, "all", &json!({ "children": children, "vars": self.variables, "hosts": own }), 0);
        text
    }
}

fn write_yaml(text: &mut String, key: &str, value: &Value, depth: usize) {
    let is_word = key.starts_with(char::is_alphabetic) && key.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
    let is_constant = ["yes", "no", "on", "off", "true", "false", "null"].contains(&&*key.to_lowercase());
    let (key, indent) =
        (if is_word && !is_constant { key.to_owned() } else { json!(key).to_string() }, "  ".repeat(depth));
    match value {
        Value::Object(entries) if !entries.is_empty() => {
            let _ = writeln!(text, "{indent}{key}:");
            entries.iter().for_each(|(key, value)| write_yaml(text, key, value, depth + 1));
        }
        Value::Array(items) if !items.is_empty() => {
            let _ = writeln!(text, "{indent}{key}:");
            text.extend(items.iter().map(|item| format!("{indent}  - {item}\n")));
        }
        _ => text.extend([format!("{indent}{key}: {value}\n")]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::properties::parse;

    /// Broker 1 is reached as `alias`, and the cluster counts on brokers 1 to 3.
    fn discovered(config: &str, live: &[(i32, &str)]) -> Result<Vec<String>> {
        let node = Node { host: "alias".into(), id: 1, properties: parse(config.as_bytes())?, ..Node::default() };
        let broker = |&(id, host): &(i32, &str)| Broker { id, host: host.into(), port: 9092, rack: None };
        let mut found = Discovered { missing: [1, 2, 3].into(), ..Discovered::default() };
        found.missing.extend(config.contains(",c:").then_some(101));
        let live: Vec<Broker> = live.iter().map(broker).collect();
        found.add_nodes(&node, std::slice::from_ref(&node), &live, &[1, 2, 3].into())?;
        Ok(found.summary().split_off(1))
    }

    #[test]
    fn each_host_gets_one_name_and_a_stopped_voter_is_kept() {
        let found = discovered("controller.quorum.voters=1@q1:9093,2@q2:9093,3@q3:9093", &[(1, "k1"), (2, "k2")]);
        assert_eq!(found.unwrap(), ["brokers: alias, k2, q3", "controllers: alias, k2, q3"]);
        let found =
            discovered("controller.quorum.bootstrap.servers=k1:9093,c:9093", &[(1, "k1"), (2, "k2"), (3, "k3")]);
        assert_eq!(found.unwrap(), ["brokers: alias, k2, k3", "controllers: alias, c"]);
        let found = discovered("controller.quorum.bootstrap.servers=10.0.0.2:9093", &[(1, "k1"), (2, "k2"), (3, "k3")]);
        assert_eq!(found.unwrap(), ["brokers: alias, k2, k3"]);
    }

    #[test]
    fn a_node_with_no_usable_address_is_reported() {
        let found = discovered("", &[(1, "localhost"), (2, "localhost")]).unwrap();
        assert!(found[0] == "brokers: alias" && found[1].ends_with("by hand: 2, 3"), "{found:?}");
        assert!(discovered("", &[(1, "k1"), (2, "{{ a }}")]).is_err());
    }
}

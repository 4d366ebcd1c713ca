//! Connections to a cluster's nodes, through the SSH connections to their hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;

use super::listeners::{Listener, broker_identity, inter_broker_name, listeners, split_address};
use super::node::{Node, Properties, list};
use super::remote::{Identity, Remote};
use crate::formats::properties;
use crate::kafka::{Broker, Client, Security};
use crate::model::{Error, Failure, Location, Result};
use crate::ssh::{Stream, quote, read_bounded};

/// A node that takes longer than this over a small request counts as not answering.
pub(super) const PROMPTLY: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Member {
    pub node: Node,
    pub remote: Arc<Remote>,
    /// Who could read the node's files and process.
    pub admin: Identity,
}

pub struct Cluster {
    pub id: String,
    /// The nodes whose hosts this run has looked at.
    pub members: BTreeMap<i32, Member>,
    /// Those whose process this run has seen replaced, the latest last.
    pub(super) restarted: Vec<i32>,
    security: Security,
    /// The ports of the client config's `bootstrap.servers`, which tell the listener that it was written for.
    bootstrap_ports: Vec<u16>,
    clients: Mutex<BTreeMap<i32, Client>>,
    /// Every broker that metadata has ever listed: one that is restarting drops out of it.
    pub(super) advertised: Mutex<BTreeMap<i32, Broker>>,
}

pub(super) async fn promptly<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Error::task(format!("no answer within {} s", PROMPTLY.as_secs()));
    tokio::time::timeout(PROMPTLY, call).await.unwrap_or_else(|_| Err(late()))
}

impl Cluster {
    pub async fn new(first: &Member, client_config: Option<&str>) -> Result<Self> {
        let (login, is_local) = match client_config {
            None => (Properties::new(), false),
            Some("broker") => {
                let missing = || Error::input("kmend_client_config is `broker`, but this node has no broker listener");
                (broker_identity(&first.node.properties).ok_or_else(missing)?, false)
            }
            Some(named) => {
                let local = named.strip_prefix("local:");
                let content = read_file(first, local.unwrap_or(named), local.is_some()).await?;
                // Java would take the mark for a part of the first key, and drop that setting in silence.
                let content = content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&content);
                (properties::parse(content)?, local.is_some())
            }
        };
        let mut files = BTreeMap::new();
        for path in Security::files_named(&login) {
            files.insert(path.clone(), read_file(first, &path, is_local).await?);
        }
        let at = Location { file: client_config.unwrap_or_default().into(), line: 0 };
        Ok(Self {
            id: first.node.cluster_id.clone(),
            members: BTreeMap::new(),
            restarted: Vec::new(),
            security: Security::from_properties(&login, &files).map_err(|error| error.at(&at))?,
            bootstrap_ports: list(&login, "bootstrap.servers")
                .filter_map(|server| Some(split_address(server)?.1))
                .collect(),
            clients: Mutex::default(),
            advertised: Mutex::default(),
        })
    }

    /// Adds a member, or brings it up to date.
    pub(super) fn enrol(&mut self, member: Member) {
        let process = |member: &Member| member.node.process.as_ref().map(|process| process.id.clone());
        let (id, now) = (member.node.id, process(&member));
        if self.members.insert(id, member).is_some_and(|before| process(&before) != now) {
            self.restarted.push(id);
        }
    }

    /// Any connection may have gone through the host's old one.
    pub(super) fn replace_remote(&mut self, remote: &Arc<Remote>) {
        self.clients.get_mut().clear();
        let members = self.members.values_mut().filter(|member| member.node.host == remote.name());
        members.for_each(|member| member.remote = remote.clone());
    }

    /// The members whose hosts this run has locked.
    pub fn locked(&self) -> impl Iterator<Item = &Member> {
        self.members.values().filter(|member| member.remote.lock_holder().is_some())
    }

    /// The nodes that there is a connection to.
    pub(super) async fn connected(&self) -> BTreeSet<i32> {
        self.clients.lock().await.keys().copied().collect()
    }

    /// For messages: the host's name where it is known.
    pub fn name_of(&self, id: i32) -> String {
        self.members.get(&id).map_or(format!("node {id}"), |member| member.node.host.clone())
    }

    /// Makes a call on one node. A connection that has failed is dropped; if it was an old one, a new one gets a try.
    pub async fn ask<T>(&self, id: i32, call: impl AsyncFn(Client) -> Result<T>) -> Result<T> {
        let cached = self.clients.lock().await.get(&id).cloned();
        if let Some(client) = cached {
            match call(client).await {
                Err(error) if error.failure != Failure::Refused => drop(self.clients.lock().await.remove(&id)),
                answer => return answer,
            }
        }
        let client = promptly(Box::pin(self.connect(id))).await.map_err(|error| error.on(&self.name_of(id)))?;
        self.clients.lock().await.insert(id, client.clone());
        call(client).await.map_err(|error| error.on(&self.name_of(id)))
    }

    async fn connect(&self, id: i32) -> Result<Client> {
        let Some(member) = self.members.get(&id) else {
            let broker = self.advertised.lock().await.get(&id).cloned();
            let broker = broker.ok_or_else(|| Error::task("its address is not known"))?;
            return Client::connect(self.tunnel(&broker.host, broker.port).await?, &broker.host, &self.security).await;
        };
        let mut first_error = None;
        for listener in self.usable_listeners(&member.node) {
            let stream = member.remote.tunnel(&listener.local_host, listener.port).await?;
            let name = listener.advertised_host.as_deref().unwrap_or(&member.node.host);
            match Client::connect(stream, name, &self.security).await {
                Ok(client) => return Ok(client),
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            let offered: Vec<_> = listeners(&member.node.properties).into_iter().map(|each| each.protocol).collect();
            let login = [Some(self.security.protocol()), self.security.mechanism()];
            let login: Vec<_> = login.into_iter().flatten().collect();
            Error::refused(format!("no listener takes {}; Kafka has {}", login.join(" with "), offered.join(", ")))
                .hint("set kmend_client_config to a client.properties on the host, to local:PATH, or to `broker`")
        }))
    }

    fn usable_listeners(&self, node: &Node) -> Vec<Listener> {
        let mut usable = listeners(&node.properties);
        usable.retain(|listener| {
            listener.is_controller != node.is_broker()
                && listener.accepts(&node.properties, self.security.protocol(), self.security.mechanism())
        });
        // Every broker has the inter-broker listener, and metadata leaves out a broker that lacks the one in use.
        let inter_broker = inter_broker_name(&node.properties);
        usable.sort_by_key(|listener| (!self.bootstrap_ports.contains(&listener.port), listener.name != inter_broker));
        usable
    }

    /// A connection from whichever member's host can be reached.
    pub(super) async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Stream>> {
        let mut result = Err(Error::task("no host of the cluster is connected"));
        for member in self.members.values() {
            result = member.remote.tunnel(host, port).await;
            if !matches!(&result, Err(error) if error.failure == Failure::Unreachable) {
                break;
            }
        }
        result
    }

    pub async fn advertised_hosts(&self) -> Vec<String> {
        self.advertised.lock().await.values().map(|broker| broker.host.clone()).collect()
    }
}

async fn read_file(member: &Member, path: &str, is_local: bool) -> Result<Vec<u8>> {
    let hint = "check kmend_client_config, and the paths in the file that it names";
    if is_local {
        return read_bounded(path.as_ref())
            .map_err(|error| Error::input(format!("cannot read {path}: {error}")).hint(hint));
    }
    let output = member.remote.must(&member.admin, &format!("read {path}"), format!("cat -- {}", quote(path))).await;
    Ok(output.map_err(|error| error.hint(hint))?.stdout)
}

//! The hosts of a run, what has been read from them, and the batched reads that add to it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use futures::future::join_all;
use indexmap::IndexSet;
use tokio::sync::Semaphore;

use super::cluster::{Cluster, Member};
use super::cluster_state::{ClusterState, ClusterStates};
use super::habits::Habits;
use super::node::{Hints, Node};
use super::observed::{Observed, Read};
use super::process::PROCESSES_PROBE;
use super::remote::{Identity, PATIENCE, Remote};
use super::staged::Staged;
use super::view::{Halt, View, Viewed, Want};
use crate::model::{Error, Failure, Result, Secret};
use crate::ssh::{Connector, Output, Target};

static NOTHING_OBSERVED: LazyLock<Observed> = LazyLock::new(Observed::default);

/// What the inventory says about a host.
pub struct HostSetup {
    pub target: Target,
    pub sudo_password: Option<Secret>,
    pub hints: Hints,
    /// Who looks for Kafka where no task says.
    pub admin: Identity,
}

pub struct Host {
    pub remote: Arc<Remote>,
    pub admin: Identity,
    hints: Hints,
    observed: HashMap<Identity, Observed>,
    habits: Habits,
    /// Why it could not be read. Nothing more is asked of it.
    failure: Option<Error>,
}

pub type Describe = Box<dyn Fn(&str) -> Result<HostSetup>>;

pub struct Fleet {
    connector: Arc<Connector>,
    forks: Arc<Semaphore>,
    describe: Describe,
    /// Hosts that may be nodes of the same clusters, whatever `--limit` says. Contacted only at need.
    peers: Vec<String>,
    hosts: HashMap<String, Host>,
    clusters: BTreeMap<String, Cluster>,
    states: ClusterStates,
    /// `--limit` keeps the run from changing topics, so no view may count on that.
    pub is_limited: bool,
}

impl Fleet {
    pub fn new(connector: Connector, forks: Option<usize>, describe: Describe, peers: Vec<String>) -> Self {
        let forks = Arc::new(Semaphore::new(forks.unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS)));
        let (hosts, clusters, states) = Default::default();
        Self { connector: Arc::new(connector), forks, describe, peers, hosts, clusters, states, is_limited: false }
    }

    /// Makes a host known. It is connected to when something is first asked of it.
    pub fn add(&mut self, name: &str) -> Result<()> {
        self.add_like(name, name)
    }

    /// Makes a host known that the inventory lacks, with the variables of one that it has.
    pub fn add_like(&mut self, name: &str, model: &str) -> Result<()> {
        if !self.hosts.contains_key(name) {
            let HostSetup { mut target, sudo_password, hints, admin } =
                (self.describe)(model).map_err(|e| e.on(name))?;
            if name != model {
                (target.name, target.address, target.local) = (name.to_owned(), None, false);
            }
            let remote = Arc::new(Remote::new(target, sudo_password, self.connector.clone(), self.forks.clone()));
            let (observed, habits, failure) = Default::default();
            self.hosts.insert(name.to_owned(), Host { remote, admin, hints, observed, habits, failure });
        }
        Ok(())
    }

    pub fn host(&self, name: &str) -> Result<&Host> {
        let host = self.hosts.get(name).ok_or_else(|| Error::task("this host is not part of the run").on(name))?;
        host.failure.clone().map_or(Ok(host), Err)
    }

    pub fn view<'a>(&'a self, name: &'a str, identity: Identity, staged: &'a Staged) -> Result<View<'a>> {
        let host = self.host(name)?;
        let observed = host.observed.get(&identity).unwrap_or(&NOTHING_OBSERVED);
        let mut view = View::new(name, &host.hints, identity, observed, &self.states, staged);
        view.is_limited = self.is_limited;
        Ok(view)
    }

    pub fn cluster(&self, id: &str) -> Result<&Cluster> {
        self.clusters.get(id).ok_or_else(|| Error::task(format!("cluster {id} has not been connected to")))
    }

    pub fn states(&self) -> &ClusterStates {
        &self.states
    }

    /// After a step that may have changed anything on the host.
    pub fn forget(&mut self, name: &str) {
        self.hosts.get_mut(name).into_iter().for_each(|host| host.observed.clear());
    }

    /// Takes what [`PROCESSES_PROBE`] printed right after a step.
    pub fn learn_processes(&mut self, name: &str, who: &Identity, output: Output) {
        if let Some(host) = self.hosts.get_mut(name) {
            host.observed.entry(who.clone()).or_default().learn_probe(Read::Probe(PROCESSES_PROBE.to_owned()), output);
        }
    }

    /// What the `look` that has these wants is likely to want next.
    pub fn recall(&self, name: &str, look: &'static str, wants: &[Want]) -> Vec<Want> {
        self.hosts.get(name).map(|host| host.habits.recall(look, wants, &host.observed)).unwrap_or_default()
    }

    /// After a wait, in which processes may have come and gone.
    pub fn forget_probes(&mut self, name: &str) {
        let observed = self.hosts.get_mut(name).into_iter().flat_map(|host| host.observed.values_mut());
        observed.for_each(Observed::forget_probes);
    }

    pub fn forget_cluster_states(&mut self) {
        self.states.clear();
    }

    /// Takes up a new connection to a host, after its reboot.
    pub fn replace_remote(&mut self, remote: &Arc<Remote>) {
        if let Some(host) = self.hosts.get_mut(remote.name()) {
            (host.remote, host.failure) = (remote.clone(), None);
            host.observed.clear();
        }
        self.clusters.values_mut().for_each(|cluster| cluster.replace_remote(remote));
    }

    /// Evaluates `look` on each host, fetching what it lacks until it has its answer.
    pub async fn observe<T>(&mut self, names: &[String], look: impl Fn(&mut View) -> Viewed<T>) -> Vec<Result<T>> {
        self.observe_as(names, |_| None, look).await
    }

    /// Likewise, as `who` where that names someone for a host.
    pub async fn observe_as<T>(
        &mut self,
        names: &[String],
        who: impl Fn(&str) -> Option<Identity>,
        look: impl Fn(&mut View) -> Viewed<T>,
    ) -> Vec<Result<T>> {
        let mut answers: Vec<Option<Result<T>>> = names.iter().map(|name| self.add(name).err().map(Err)).collect();
        let nothing_staged = Staged::default();
        loop {
            let mut wants = Vec::new();
            for (name, answer) in names.iter().zip(&mut answers).filter(|(_, answer)| answer.is_none()) {
                let view = self
                    .host(name)
                    .and_then(|host| self.view(name, who(name).unwrap_or(host.admin.clone()), &nothing_staged));
                *answer = match view.map(|mut view| (look(&mut view), view.effects.wants)) {
                    Ok((Ok(value), _)) => Some(Ok(value)),
                    Ok((Err(Halt::Failed(error)), _)) | Err(error) => Some(Err(error.on(name))),
                    Ok((Err(Halt::Unread | Halt::Unknown), wanted)) => {
                        wants.extend(wanted.into_iter().map(|want| (name.clone(), want)));
                        None
                    }
                };
            }
            if wants.is_empty() {
                let unanswered = || Err(Error::task("a look at the host gave no answer"));
                return answers.into_iter().map(|answer| answer.unwrap_or_else(unanswered)).collect();
            }
            Box::pin(self.fetch(wants)).await;
        }
    }

    pub async fn observe_one<T>(&mut self, name: &str, look: impl Fn(&mut View) -> Viewed<T>) -> Result<T> {
        self.observe(&[name.to_owned()], look).await.swap_remove(0)
    }

    /// One round trip to each host, all at once. A host that fails is marked, and its next view says why.
    pub async fn fetch(&mut self, wants: Vec<(String, Want)>) {
        let mut reads: BTreeMap<(String, Identity), IndexSet<Read>> = BTreeMap::new();
        let mut members = Vec::new();
        let mut topic_keys: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (name, want) in wants {
            match want {
                Want::Host(identity, read) => drop(reads.entry((name, identity)).or_default().insert(read)),
                Want::Cluster(identity, node) => members.push((identity, *node)),
                Want::Topics(cluster, keys) => topic_keys.entry(cluster).or_default().extend(keys),
            }
        }
        let mut batches = Vec::new();
        for ((name, identity), reads) in reads {
            let Ok(remote) = self.host(&name).map(|host| host.remote.clone()) else { continue };
            let (who, scripts) = (identity.clone(), Read::scripts(&reads));
            batches.push((
                name,
                identity,
                reads,
                tokio::spawn(async move { remote.run(&who, scripts, PATIENCE).await }),
            ));
        }
        Box::pin(self.fetch_clusters(members)).await;
        for (cluster, keys) in topic_keys {
            // A failure is kept as the cluster's state.
            let _ = Box::pin(self.topic_state(&cluster, &keys)).await;
        }
        for (name, identity, reads, batch) in batches {
            let outputs = batch.await.unwrap_or_else(|error| Err(Error::task(error.to_string())));
            let Some(host) = self.hosts.get_mut(&name) else { continue };
            match outputs {
                Ok(outputs) => {
                    let observed = host.observed.entry(identity).or_default();
                    observed.learn(reads, outputs);
                }
                Err(error) => host.failure = Some(error.on(&name)),
            }
        }
    }

    /// The state of a cluster that is connected, with these configs of its topics.
    pub async fn topic_state(&mut self, id: &str, keys: &BTreeSet<String>) -> Result<Arc<ClusterState>> {
        let known = self.states.remove(id).transpose();
        let read = async {
            let state = match known? {
                Some(state) => state,
                None => Arc::new(Box::pin(self.cluster(id)?.settled_state()).await?),
            };
            self.cluster(id)?.with_topics(state, keys).await
        };
        let state = read.await;
        self.states.insert(id.to_owned(), state.clone());
        state
    }

    async fn fetch_clusters(&mut self, mut nodes: Vec<(Identity, Node)>) {
        // A broker's host is the one that has the client config.
        nodes.sort_by_key(|(_, node)| !node.is_broker());
        let ids: BTreeSet<String> = nodes.iter().map(|(_, node)| node.cluster_id.clone()).collect();
        for (identity, node) in nodes {
            let id = node.cluster_id.clone();
            if let Err(error) = self.enrol(identity, node).await {
                self.states.entry(id).or_insert(Err(error));
            }
        }
        let states = join_all(
            ids.iter().filter_map(|id| self.clusters.get(id)).map(async |it| (it.id.clone(), it.settled_state().await)),
        );
        for (id, mut state) in states.await {
            if state.as_ref().is_err_and(|error| error.failure != Failure::Refused) && self.meet_peers(&id, None).await
            {
                state = async { self.cluster(&id)?.state().await }.await;
            }
            self.states.insert(id, state.map(Arc::new));
        }
    }

    /// Makes a node a member of its cluster, or brings the member up to date.
    pub async fn enrol(&mut self, admin: Identity, node: Node) -> Result<()> {
        let host = self.hosts.get_mut(&node.host).ok_or_else(|| Error::task("this host is not part of the run"))?;
        // Once root has looked, a lesser user does not take its place.
        if !host.observed.contains_key(&Identity::root()) && host.remote.lock_holder().is_none()
            || admin == Identity::root()
        {
            host.admin = admin;
        }
        let member = Member { remote: host.remote.clone(), admin: host.admin.clone(), node };
        let id = member.node.cluster_id.clone();
        if !self.clusters.contains_key(&id) {
            self.clusters.insert(id.clone(), Cluster::new(&member, host.hints.client_config.as_deref()).await?);
        }
        self.clusters.get_mut(&id).into_iter().for_each(|it| it.enrol(member.clone()));
        Ok(())
    }

    /// Whether no node runs in the clusters of these hosts. If they have no node yet, any cluster may be theirs.
    pub async fn is_cold(&mut self, names: &[String]) -> bool {
        let everyone: Vec<String> =
            names.iter().chain(&self.peers).cloned().collect::<IndexSet<_>>().into_iter().collect();
        let Ok(nodes) = self.observe(&everyone, |view| view.nodes()).await.into_iter().collect::<Result<Vec<_>>>()
        else {
            return false;
        };
        let own: BTreeSet<&String> =
            nodes.iter().flatten().filter(|it| names.contains(&it.host)).map(|it| &it.cluster_id).collect();
        !nodes.iter().flatten().any(|node| node.process.is_some() && (own.is_empty() || own.contains(&node.cluster_id)))
    }

    /// Looks for more of a cluster's nodes on the peers: on those that its brokers name first, and on the
    /// rest only if some of `wanted` are still missing. Returns whether it found any.
    pub async fn meet_peers(&mut self, id: &str, wanted: Option<&BTreeSet<i32>>) -> bool {
        let Ok(cluster) = self.cluster(id) else { return false };
        let known_before = cluster.members.len();
        let short = |name: &str| name.split('.').next().unwrap_or(name).to_owned();
        let advertised: BTreeSet<String> = cluster.advertised_hosts().await.iter().map(|host| short(host)).collect();
        let (likely, rest): (Vec<String>, Vec<String>) =
            self.peers.iter().cloned().partition(|peer| advertised.contains(&short(peer)));
        for names in [likely, rest] {
            let has_all =
                |cluster: &Cluster| wanted.is_some_and(|ids| ids.iter().all(|id| cluster.members.contains_key(id)));
            if self.cluster(id).is_ok_and(has_all) {
                break;
            }
            for node in self.observe(&names, |view| view.nodes()).await.into_iter().flatten().flatten() {
                if let (true, Ok(host)) = (node.cluster_id == id, self.host(&node.host)) {
                    // The cluster is connected already, which is the only step that can fail.
                    let _ = self.enrol(host.admin.clone(), node).await;
                }
            }
        }
        self.cluster(id).is_ok_and(|cluster| cluster.members.len() > known_before)
    }
}

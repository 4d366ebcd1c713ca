//! Waits at the gate, hands out turns, and keeps an eye on the nodes that have had theirs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use futures::future::join_all;

use super::gate::{Verdict, brokers_out, gate};
use super::patience::{Interrupt, Patience};
use super::proof::{PartitionSet, dropped_out};
use super::watch::{is_alive, work_done};
use super::waves::{Turn, next_wave};
use super::window::Windows;
use crate::guards::Waivers;
use crate::host::{Cluster, Depth, Fleet, Maintenance, Node, RunStamp, Snapshot};
use crate::model::{Applied, Error, Events, Failure, Result, Trip, some_of};

/// A broker that is out of service and has done no work for this long is neither recovering nor catching up.
const STALL: Duration = Duration::from_secs(15);
/// How far a witness may be behind those that gave a proof.
const WITNESS_LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Settings {
    pub waivers: Waivers,
    pub max_parallel: usize,
    pub soak: Duration,
    pub gate_timeout: Duration,
    pub rejoin_timeout: Duration,
}

impl Settings {
    /// Refuses for the first of the trips that is not waived.
    pub(super) fn heed(&self, trips: impl IntoIterator<Item = Trip>) -> Result<()> {
        trips.into_iter().find(|trip| !self.waivers.allow(trip)).map_or(Ok(()), |trip| Err(trip.into()))
    }
}

/// What the admin has run around and during each wave, and when one may begin.
#[derive(Clone, Debug, Default)]
pub struct Hooks {
    pub before: Option<String>,
    pub after: Option<String>,
    pub maintenance: Maintenance,
    pub windows: Windows,
}

pub struct Roller {
    pub(super) events: Events,
    pub(super) interrupt: Interrupt,
    pub(super) hooks: Hooks,
    /// What others are told when they find the lock held.
    pub(super) holder: String,
    /// The nodes restarted so far, with the ISRs that they were proved to be in.
    pub(super) rolled: Vec<(Node, PartitionSet)>,
    /// The hosts that have had their `--exec` and `--reboot`.
    pub(super) maintained: BTreeSet<String>,
    /// How long each wave took.
    durations: Vec<Duration>,
    soaked: BTreeSet<String>,
    pub applied: Applied,
    pub stamp: RunStamp,
}

impl Roller {
    pub fn new(events: Events, interrupt: Interrupt, hooks: Hooks, holder: String) -> Self {
        let (rolled, maintained, durations, soaked, applied, stamp) = Default::default();
        Self { events, interrupt, hooks, holder, rolled, maintained, durations, soaked, applied, stamp }
    }

    /// Waits until some of the hosts may restart, and returns them.
    pub async fn next_wave(
        &self,
        cluster: &Cluster,
        waiting: &[Turn],
        most: usize,
        settings: &Settings,
    ) -> Result<Vec<Turn>> {
        self.interrupt.check()?;
        let candidates = waiting.iter().flat_map(|turn| turn.nodes.iter().copied()).collect();
        let decide = |snapshot: Snapshot| match self.hooks.windows.check() {
            Ok(()) => next_wave(&snapshot, waiting, most, &settings.waivers).map(Ok),
            Err(closed) => Ok(Err(closed)),
        };
        let wave = self.wait_at_gate(cluster, &candidates, &[], settings, decide).await??;
        self.obey_holds(cluster, wave.iter().map(|turn| turn.host.as_str())).await?;
        Ok(wave)
    }

    /// Waits until the cluster can spare the nodes; with none, until it is whole. Returns the snapshot that said so.
    pub async fn pass_gate(&self, cluster: &Cluster, nodes: &BTreeSet<i32>, settings: &Settings) -> Result<Snapshot> {
        let decide = |snapshot: Snapshot| match gate(&snapshot, nodes, &settings.waivers) {
            Verdict::Go => Ok(snapshot),
            verdict => Err(verdict),
        };
        self.wait_at_gate(cluster, nodes, &Vec::from_iter(nodes.iter().copied()), settings, decide).await
    }

    async fn wait_at_gate<T>(
        &self,
        cluster: &Cluster,
        candidates: &BTreeSet<i32>,
        witnesses: &[i32],
        settings: &Settings,
        decide: impl Fn(Snapshot) -> Result<T, Verdict>,
    ) -> Result<T> {
        let mut patience = Patience::new(settings.gate_timeout);
        let mut stalls: HashMap<i32, Patience> = HashMap::new();
        loop {
            let witnesses: Vec<i32> = witnesses.iter().chain(stalls.keys()).copied().collect();
            let obstacle = match self.look(cluster, &witnesses, candidates, Depth::Gate).await? {
                Err(no_evidence) => no_evidence,
                Ok(mut snapshot) => {
                    let out = &brokers_out(&snapshot) & candidates;
                    stalls.retain(|id, _| out.contains(id));
                    for member in out.iter().filter_map(|id| cluster.members.get(id)) {
                        let stall = stalls.entry(member.node.id).or_insert_with(|| Patience::new(STALL));
                        // Answering us is work too, so a broker that answers is judged by the growth of its replicas.
                        let sizes = snapshot.replica_bytes.iter().filter(|((id, ..), _)| *id == member.node.id);
                        let answers = snapshot.answering.contains(&member.node.id);
                        stall.work(if answers {
                            sizes.map(|(_, bytes)| bytes).sum()
                        } else {
                            work_done(member).await?
                        });
                    }
                    snapshot.stalled = stalls.iter().filter(|(_, stall)| stall.is_spent()).map(|(id, _)| *id).collect();
                    match decide(snapshot) {
                        Ok(decision) => {
                            self.events.idle("gate");
                            return Ok(decision);
                        }
                        Err(Verdict::NotYet(obstacle)) => {
                            patience.distance(obstacle.names.len(), 0);
                            obstacle.to_string()
                        }
                        Err(Verdict::Never(mut trips)) => return Err(trips.swap_remove(0).into()),
                        Err(Verdict::Go) => continue,
                    }
                }
            };
            if patience.is_spent() {
                let cause = format!("the gate stayed shut for {} s: {obstacle}", patience.limit.as_secs());
                let hint = "mend that and run again; `--allow degraded` keeps only the min ISR and quorum rules";
                return Err(Error::refused(cause).hint(hint));
            }
            self.interrupt.check()?;
            self.events.waiting("gate", format!("waiting: {obstacle}"));
            patience.pause().await;
        }
    }

    pub(super) async fn glance(&self, cluster: &Cluster) -> Result<Result<Snapshot, String>> {
        self.look(cluster, &[], &BTreeSet::new(), Depth::Glance).await
    }

    /// A snapshot, or why there is none for now. Fails if a node that has had its turn is in trouble,
    /// unless it is among those `excused`.
    async fn look(
        &self,
        cluster: &Cluster,
        witnesses: &[i32],
        excused: &BTreeSet<i32>,
        depth: Depth,
    ) -> Result<Result<Snapshot, String>> {
        let rolled =
            self.rolled.iter().filter(|(node, _)| node.cluster_id == cluster.id && !excused.contains(&node.id));
        let halt = |node: &Node, cause: String| {
            Error::task(cause).hint(format!("the roll stops here; see `journalctl -u {}`", node.unit)).on(&node.host)
        };
        // Each shell is heard out: one that is left halfway through a script is lost, and its lock with it.
        let living = join_all(rolled.clone().map(async |(node, _)| match is_alive(cluster, node).await? {
            true => Ok(()),
            false => Err(halt(node, format!("{} died after its restart", node.unit))),
        }));
        let (snapshot, living) = tokio::join!(cluster.snapshot(witnesses, depth), living);
        living.into_iter().collect::<Result<()>>()?;
        let snapshot = match snapshot {
            Ok(snapshot) => snapshot,
            Err(error) if error.failure == Failure::Task => return Ok(Err(Error { hint: None, ..error }.to_string())),
            Err(error) => return Err(error),
        };
        // One missed answer is the gate's to wait out; only the ISR itself tells of a real drop.
        let proved: BTreeMap<_, _> = rolled.clone().map(|(node, proved)| (node.id, proved)).collect();
        let (mut dropped, mut patience) = (dropped_out(&snapshot, &proved), Patience::new(WITNESS_LAG));
        if dropped.is_empty() {
            return Ok(Ok(snapshot));
        }
        while !dropped.is_empty() && !patience.is_spent() {
            patience.pause().await;
            let again = cluster.snapshot(witnesses, Depth::Glance).await;
            dropped = again.map(|it| dropped_out(&it, &proved)).unwrap_or_default();
        }
        for (node, _) in rolled {
            if let Some(names) = dropped.get(&node.id) {
                return Err(halt(node, format!("it fell out of sync after its restart, in {}", some_of(names))));
            }
        }
        Ok(Err("a broker's metadata is behind".to_owned()))
    }

    /// `left` counts the waves still to come, this one included.
    pub async fn begin_wave(&self, wave: &[Turn], left: usize) -> Result<Instant> {
        let (done, spent) = (self.durations.len(), self.durations.iter().sum::<Duration>());
        let seconds = (done > 0).then(|| spent.as_secs() * left as u64 / done as u64);
        let estimate = match seconds {
            None => String::new(),
            Some(seconds @ ..120) => format!("; about {seconds} s left"),
            Some(seconds) => format!("; about {} min left", seconds / 60),
        };
        self.events
            .done("roll", format!("wave {} of {}: {}{estimate}", done + 1, done + left, hosts_of(wave).join(", ")));
        let began = Instant::now();
        run_hook("--before", self.hooks.before.as_deref(), wave).await?;
        Ok(began)
    }

    /// Runs after a failed wave too, so that alerts which `--before` silenced can sound again.
    pub async fn end_wave(&mut self, wave: &[Turn], began: Instant) -> Result<()> {
        self.durations.push(began.elapsed());
        run_hook("--after", self.hooks.after.as_deref(), wave).await
    }

    /// Lets a cluster's first wave carry its leaders for a while, since some faults show only under load.
    pub async fn soak(&mut self, cluster: &Cluster, settings: &Settings) -> Result<()> {
        let has_rolled = self.rolled.iter().any(|(node, _)| node.cluster_id == cluster.id);
        if !has_rolled || !self.soaked.insert(cluster.id.clone()) {
            return Ok(());
        }
        let began = Instant::now();
        while let Some(left) = settings.soak.checked_sub(began.elapsed()).filter(|left| !left.is_zero()) {
            self.interrupt.check()?;
            self.events
                .waiting("roll", format!("watching the first wave under load for {} s", settings.soak.as_secs()));
            tokio::time::sleep(left.min(Duration::from_secs(1))).await;
            self.glance(cluster).await?.ok();
        }
        self.events.idle("roll");
        Ok(())
    }

    /// The clusters in which something was restarted.
    pub fn rolled_clusters(&self) -> BTreeSet<String> {
        self.rolled.iter().map(|(node, _)| node.cluster_id.clone()).collect()
    }

    /// For a stop that the admin has allowed outside a restart: the node need not stay up.
    pub async fn release_for_stop(&mut self, fleet: &Fleet, nodes: &[Node], settings: &Settings) -> Result<()> {
        for id in nodes.iter().map(|node| &node.cluster_id).collect::<BTreeSet<_>>() {
            let ids: BTreeSet<i32> = nodes.iter().filter(|node| node.cluster_id == *id).map(|node| node.id).collect();
            self.pass_gate(fleet.cluster(id)?, &ids, settings).await?;
            self.rolled.retain(|(node, _)| node.cluster_id != *id || !ids.contains(&node.id));
        }
        Ok(())
    }
}

fn hosts_of(wave: &[Turn]) -> Vec<&str> {
    wave.iter().map(|turn| turn.host.as_str()).collect()
}

async fn run_hook(option: &str, command: Option<&str>, wave: &[Turn]) -> Result<()> {
    let Some(command) = command else { return Ok(()) };
    let mut shell = tokio::process::Command::new("/bin/sh");
    // Standard output is for kmend's result, and Ctrl-C is for kmend alone.
    shell.args(["-c", command]).env("KMEND_HOSTS", hosts_of(wave).join(" ")).stdout(std::io::stderr()).process_group(0);
    match shell.stdin(std::process::Stdio::null()).status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(Error::task(format!("the command of {option} ended with {status}")).hint("the roll stops here"))
        }
        Err(error) => Err(Error::task(format!("the command of {option} could not run: {error}"))),
    }
}

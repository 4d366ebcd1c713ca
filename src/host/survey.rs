//! Takes a snapshot of a cluster, trusting nothing that may be stale.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::{join_all, try_join_all};

use super::cluster::{Cluster, PROMPTLY, promptly};
use super::cluster_state::{ClusterState, Configs, Ensemble, MIN_ISR, MinIsr, Snapshot};
use super::listeners::split_address;
use crate::kafka::{Metadata, Partition, Quorum, Resource, Source, zookeeper_serves};
use crate::model::{Error, Failure, Result};

/// Kafka's own `controller.quorum.fetch.timeout.ms`: a voter further behind than this starts an election.
const VOTER_LAG_MS: i64 = 2000;
/// A live voter fetches at least twice a second.
const VOTER_SILENCE: Duration = Duration::from_millis(1200);

type Answers = BTreeMap<i32, Result<Configs>>;

/// How much a survey asks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Who answers, the partitions and the quorum. With no min ISRs, it opens no gate.
    Glance,
    /// All that the gate weighs.
    Gate,
    /// And the whole running configuration of every node.
    Whole,
}

impl Cluster {
    /// A snapshot with the whole running configuration of every node.
    pub async fn state(&self) -> Result<ClusterState> {
        let (snapshot, answers) = self.survey(&[], Depth::Whole).await?;
        let witness = snapshot.witnesses.first().copied().unwrap_or_default();
        let has_eligible_leader_replicas =
            self.ask(witness, async |client| Ok(client.has_eligible_leader_replicas())).await?;
        let configs = answers.into_iter().filter_map(|(id, configs)| Some((id, configs.ok()?)));
        Ok(ClusterState {
            loads: snapshot.loads(),
            snapshot,
            configs: configs.collect(),
            has_eligible_leader_replicas,
            ..ClusterState::default()
        })
    }

    /// Like `state`, but it outlasts a moment's trouble, such as a change of controller.
    pub async fn settled_state(&self) -> Result<ClusterState> {
        let (began, any_runs) =
            (Instant::now(), self.members.values().any(|it| it.node.is_broker() && it.node.process.is_some()));
        loop {
            match self.state().await {
                Err(error) if error.failure == Failure::Task && any_runs && began.elapsed() < PROMPTLY => {}
                state => return state,
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// The brokers in `involved` are witnesses if they answer, along with one other.
    pub async fn snapshot(&self, involved: &[i32], depth: Depth) -> Result<Snapshot> {
        Ok(Box::pin(self.survey(involved, depth)).await?.0)
    }

    async fn survey(&self, involved: &[i32], depth: Depth) -> Result<(Snapshot, Answers)> {
        let keys = (depth != Depth::Whole).then_some(&[MIN_ISR][..]);
        let (brokers, mut controllers): (BTreeSet<i32>, BTreeSet<i32>) =
            self.members.keys().partition(|id| self.members[id].node.is_broker());
        let known: BTreeSet<i32> = brokers.into_iter().chain(self.advertised.lock().await.keys().copied()).collect();
        if depth != Depth::Whole {
            // Many a controller is closed to this login, and snapshots are too frequent to try each time.
            controllers = &controllers & &self.connected().await;
        }
        let (mut answers, controllers) = tokio::join!(
            self.ask_configs(known.iter().copied(), keys),
            self.ask_configs(controllers.into_iter(), keys)
        );
        let (mut asked, mut others): (Vec<i32>, Vec<i32>) = answering(&answers).partition(|id| involved.contains(id));
        // A JVM that has just started is slow to answer, and has better things to do.
        others.sort_by_key(|id| self.restarted.iter().rposition(|other| other == id));
        let others = others.into_iter().take(if asked.is_empty() { 2 } else { 1 });
        // The first witness is asked the most, so it should be one that stays up.
        asked.splice(..0, others);
        let Some(&first) = asked.first() else { return Err(why_none_answers(answers)) };

        let views = try_join_all(asked.iter().map(|&id| self.metadata_from(id)));
        // A connection serves one request at a time, so those that must be prompt go first.
        let (quorum, views) = tokio::try_join!(biased; self.quorum(first), views)?;
        let metadata = views.into_iter().reduce(merged).unwrap_or_default();
        self.advertised.lock().await.extend(metadata.brokers.iter().map(|broker| (broker.id, broker.clone())));
        let listed = metadata.brokers.iter().map(|broker| broker.id);
        let replicas = metadata.partitions.iter().flat_map(|partition| partition.replicas.iter().copied());
        let mut snapshot = Snapshot {
            brokers: listed.clone().chain(replicas).collect(),
            voters: quorum.iter().flat_map(|quorum| &quorum.voters).map(|voter| voter.id).collect(),
            witnesses: asked,
            active_controller: quorum.as_ref().map_or(Some(metadata.controller).filter(|id| *id >= 0), |q| q.leader),
            ..Snapshot::default()
        };
        answers.extend(self.ask_configs(listed.filter(|id| !known.contains(id)), keys).await);
        snapshot.answering = answering(&answers).collect();
        snapshot.partitions = metadata.partitions;

        let alive = answering(&answers).chain(answering(&controllers)).collect();
        // Ahead of the rest, as its polls must be prompt.
        snapshot.sound_voters = self.sound_voters(first, quorum.as_ref(), &snapshot.brokers, &alive).await?;
        if depth == Depth::Glance {
            return Ok((snapshot, answers));
        }
        let (reassigning, ensemble, min_isr, (replica_bytes, hidden_topics)) = tokio::try_join!(
            biased;
            promptly(self.ask(snapshot.admin_broker(), async |client| client.moves().await)),
            self.ensemble(),
            self.min_isr(first, &snapshot, &answers),
            self.disks(first, &snapshot),
        )?;
        // The rest were deleted a moment ago.
        snapshot.partitions.retain(|partition| min_isr.contains_key(&partition.topic));
        let reassigning = reassigning.into_iter().map(|it| (it.topic, it.index)).collect();
        answers.extend(controllers);
        Ok((Snapshot { min_isr, reassigning, replica_bytes, hidden_topics, ensemble, ..snapshot }, answers))
    }

    /// What a node runs with: these keys, or all.
    pub async fn configs_of(&self, id: i32, keys: Option<&[&str]>) -> Result<Configs> {
        let configs = promptly(self.ask(id, async |client| client.configs(&[Resource::Broker(id)], keys).await));
        Ok(configs.await?.pop().flatten().unwrap_or_default())
    }

    async fn ask_configs(&self, nodes: impl Iterator<Item = i32>, keys: Option<&[&str]>) -> Answers {
        join_all(nodes.map(async |id| (id, self.configs_of(id, keys).await))).await.into_iter().collect()
    }

    async fn metadata_from(&self, id: i32) -> Result<Metadata> {
        let metadata = self.ask(id, async |client| client.metadata().await).await?;
        // A broker that has just started under ZooKeeper knows nothing, and so reports nothing wrong.
        if metadata.brokers.iter().all(|broker| broker.id != id) {
            return Err(Error::task("it does not list itself among the brokers yet").on(&self.name_of(id)));
        }
        if metadata.cluster_id != self.id {
            let cause = format!("it answers for cluster {}, but its data belongs to {}", metadata.cluster_id, self.id);
            return Err(Error::refused(cause).on(&self.name_of(id)));
        }
        Ok(metadata)
    }

    async fn quorum(&self, broker: i32) -> Result<Option<Quorum>> {
        promptly(
            self.ask(broker, async |client| if client.is_kraft() { client.quorum().await.map(Some) } else { Ok(None) }),
        )
        .await
    }

    /// A voter that has just died still looks caught up, so it must have answered. One that is no broker may instead
    /// be seen to fetch again.
    async fn sound_voters(
        &self,
        broker: i32,
        first: Option<&Quorum>,
        brokers: &BTreeSet<i32>,
        answering: &BTreeSet<i32>,
    ) -> Result<BTreeSet<i32>> {
        let Some(first) = first else { return Ok(BTreeSet::new()) };
        let fetched = |quorum: &Quorum, id| quorum.voters.iter().find(|voter| voter.id == id)?.last_fetch_ms;
        let (began, mut latest) = (Instant::now(), first.clone());
        loop {
            let is_active = |id: i32| latest.leader == Some(id) || fetched(&latest, id) > fetched(first, id);
            let is_alive = |id: &i32| answering.contains(id) || !brokers.contains(id) && is_active(*id);
            let caught_up = caught_up(&latest);
            let is_settled = caught_up.iter().all(|id| brokers.contains(id) || is_alive(id));
            if is_settled || began.elapsed() > VOTER_SILENCE {
                return Ok(caught_up.into_iter().filter(is_alive).collect());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
            latest = self.quorum(broker).await?.unwrap_or(latest);
        }
    }

    /// A topic's leader enforces its own broker's value, so while the brokers differ the highest counts.
    async fn min_isr(&self, broker: i32, snapshot: &Snapshot, answers: &Answers) -> Result<HashMap<Arc<str>, MinIsr>> {
        let number = |configs: &Configs| configs.get(MIN_ISR)?.value.as_ref()?.parse::<usize>().ok();
        let highest = answers.values().flatten().filter_map(number).max().unwrap_or(1);
        let topics: Vec<&Arc<str>> = snapshot.topics().map(|partitions| &partitions[0].topic).collect();
        let configs = self.topic_configs(broker, topics.iter().map(|topic| &***topic)).await?;
        let min_isr = |configs: Configs| {
            let is_inherited = configs.get(MIN_ISR).is_none_or(|config| config.source != Source::Topic);
            MinIsr {
                value: number(&configs).unwrap_or(usize::MAX).max(if is_inherited { highest } else { 1 }),
                is_inherited,
            }
        };
        Ok(topics
            .into_iter()
            .zip(configs)
            .filter_map(|(topic, configs)| Some((topic.clone(), min_isr(configs?))))
            .collect())
    }

    async fn topic_configs(&self, broker: i32, topics: impl Iterator<Item = &str>) -> Result<Vec<Option<Configs>>> {
        let resources: Vec<Resource> = topics.map(|topic| Resource::Topic(topic.to_owned())).collect();
        if resources.is_empty() {
            return Ok(Vec::new());
        }
        self.ask(broker, async |client| client.configs(&resources, Some(&[MIN_ISR])).await).await
    }

    /// Metadata silently leaves out the topics that a login may not see; the list of a broker's replicas does not.
    async fn disks(
        &self,
        broker: i32,
        snapshot: &Snapshot,
    ) -> Result<(HashMap<(i32, String, i32), u64>, BTreeSet<String>)> {
        let mut replica_bytes = HashMap::new();
        let asked = snapshot.witnesses.iter().map(|&id| self.ask(id, async |client| client.log_dirs().await));
        for (&id, dirs) in snapshot.witnesses.iter().zip(try_join_all(asked).await?) {
            let replicas = dirs.into_iter().flat_map(|dir| dir.partitions);
            replica_bytes.extend(replicas.map(|(topic, index, bytes)| ((id, topic, index), bytes)));
        }
        let on_disk = replica_bytes.keys().map(|(_, topic, _)| &**topic);
        let unseen: BTreeSet<&str> = on_disk.filter(|topic| snapshot.partitions_of(topic).is_empty()).collect();
        // Folders of deleted topics linger on disk. Asking by name tells them from topics that are denied.
        let mut hidden: BTreeSet<String> = match self.topic_configs(broker, unseen.iter().copied()).await {
            Ok(configs) => unseen.iter().zip(configs).filter_map(|(topic, it)| it.map(|_| topic.to_string())).collect(),
            Err(error) if error.failure == Failure::Refused => {
                let cause = format!("ACLs hide topics from this login, so the gate cannot see them: {}", error.cause);
                return Err(Error::refused(cause).hint("grant it Describe and DescribeConfigs on all topics"));
            }
            Err(error) => return Err(error),
        };
        if !hidden.is_empty() {
            // One that was created a moment ago shows by now.
            self.metadata_from(broker)
                .await?
                .partitions
                .iter()
                .for_each(|partition| _ = hidden.remove(&*partition.topic));
        }
        Ok((replica_bytes, hidden))
    }

    async fn ensemble(&self) -> Result<Option<Ensemble>> {
        let Some(node) = self.members.values().map(|member| &member.node).find(|node| !node.is_kraft()) else {
            return Ok(None);
        };
        // A port that speaks only TLS takes no four-letter words. Then the brokers' own sessions are the evidence.
        if node.properties.get("zookeeper.ssl.client.enable").is_some_and(|on| on.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let connect = node.properties.get("zookeeper.connect").map_or("", String::as_str);
        let servers = connect.split('/').next().unwrap_or_default().split(',').map(str::trim);
        let ask = async |server: &str| {
            let (host, port) = split_address(server).unwrap_or((server, 2181));
            let serves = promptly(async { zookeeper_serves(self.tunnel(host, port).await?).await }).await;
            (server.to_owned(), serves == Ok(true))
        };
        let mut ensemble = Ensemble::default();
        for (server, is_serving) in join_all(servers.map(ask)).await {
            if is_serving { &mut ensemble.serving } else { &mut ensemble.silent }.push(server);
        }
        Ok(Some(ensemble))
    }
}

fn answering(answers: &Answers) -> impl Iterator<Item = i32> {
    answers.iter().filter(|(_, answer)| answer.is_ok()).map(|(id, _)| *id)
}

fn why_none_answers(answers: Answers) -> Error {
    let error = answers.into_values().filter_map(Result::err).max_by_key(|error| error.failure == Failure::Refused);
    match error {
        Some(error) if error.failure == Failure::Refused => error,
        Some(error) => Error {
            cause: format!("no broker of the cluster answers: {}", error.cause),
            failure: Failure::Task,
            ..error
        },
        None => {
            Error::task("no broker of the cluster is among the hosts").hint("put its brokers in the group `brokers`")
        }
    }
}

fn caught_up(quorum: &Quorum) -> BTreeSet<i32> {
    let leader = quorum.voters.iter().find(|voter| Some(voter.id) == quorum.leader);
    let Some(now) = leader.and_then(|leader| leader.last_caught_up_ms) else {
        // Before 3.3 the quorum reports offsets only.
        let level = quorum.voters.iter().filter(|voter| leader.is_some() && voter.end_offset >= quorum.high_watermark);
        return level.map(|voter| voter.id).collect();
    };
    let recent = |at: i64| now.saturating_sub(at) < VOTER_LAG_MS;
    quorum.voters.iter().filter(|voter| voter.last_caught_up_ms.is_some_and(recent)).map(|voter| voter.id).collect()
}

/// Where witnesses disagree, the worse account counts.
fn merged(mut whole: Metadata, other: Metadata) -> Metadata {
    whole.brokers.extend(other.brokers);
    whole.partitions.extend(other.partitions);
    // Both are sorted, so this is a merge, and the first witness's account comes first.
    whole.partitions.sort_by(|a, b| (&a.topic, a.index).cmp(&(&b.topic, b.index)));
    whole.partitions.dedup_by(|other: &mut Partition, partition| {
        let is_same = other.index == partition.index && other.topic == partition.topic;
        if is_same {
            partition.isr.retain(|id| other.isr.contains(id));
            partition.offline.append(&mut other.offline);
            partition.leader = other.leader.and(partition.leader);
        }
        is_same
    });
    whole
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::generated::{huge_sizes, snapshot};

    fn view(partitions: Vec<Partition>) -> Metadata {
        Metadata { partitions, ..Metadata::default() }
    }

    #[test]
    fn the_worse_account_counts_and_no_partition_is_lost() {
        let whole = snapshot(3, &[("a", 2, 3), ("b", 1, 3), ("c", 1, 3)]).partitions;
        let (mut one, mut other) = (whole[1..].to_vec(), whole[..3].to_vec());
        (one[0].isr, other[1].isr, other[2].leader, other[2].offline) = (vec![2, 3], vec![2, 1], None, vec![3]);
        let mut expected = whole.clone();
        (expected[1].isr, expected[2].leader, expected[2].offline) = (vec![2], None, vec![3]);
        assert_eq!(merged(view(one), view(other)).partitions, expected);
    }

    #[test]
    fn the_witnesses_of_a_huge_cluster_are_merged() {
        for snapshot in huge_sizes() {
            let (one, other) = (view(snapshot.partitions.clone()), view(snapshot.partitions.clone()));
            let began = Instant::now();
            let whole = merged(one, other);
            println!("{} partitions: the merge of two witnesses took {:?}", whole.partitions.len(), began.elapsed());
            assert!(whole.partitions == snapshot.partitions);
        }
    }
}

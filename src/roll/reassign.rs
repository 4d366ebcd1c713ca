//! Adds replicas to partitions, a batch at a time, and follows Kafka while it copies them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use indicatif::BinaryBytes;

use super::patience::Patience;
use super::roller::{Roller, Settings};
use super::throttle::{Copier, with_lowered_min_isrs};
use super::topics::SUBJECT;
use crate::guards::{Disks, bytes_to_copy, judge_room};
use crate::host::{Cluster, Depth, MoveRecord, Snapshot, place};
use crate::kafka::Move;
use crate::model::{Error, Failure, Result, count, some_of};

/// Few enough for a topic's list of throttled replicas to fit in a config value, and for a stop to come soon.
const PARTITIONS_PER_BATCH: usize = 250;
const LONGEST_REST: Duration = Duration::from_secs(3);

/// The log folders of the brokers that answer and have a part in these moves.
pub async fn disks(cluster: &Cluster, snapshot: &Snapshot, moves: &[Move]) -> Result<Disks> {
    let mut by_broker: BTreeMap<i32, Vec<Move>> = BTreeMap::new();
    for it in moves {
        let involved = it.from.iter().copied().chain(it.added()).filter(|id| snapshot.answering.contains(id));
        involved.for_each(|id| by_broker.entry(id).or_default().push(it.clone()));
    }
    let ask = async |(id, moves): (&i32, &Vec<Move>)| {
        Ok::<_, Error>((*id, cluster.ask(*id, async |client| client.log_dirs_of(moves).await).await?))
    };
    Ok(try_join_all(by_broker.iter().map(ask)).await?.into_iter().collect())
}

fn names(moves: &[Move]) -> String {
    some_of(moves.iter().map(|it| format!("{}-{}", it.topic, it.index)))
}

/// Whose reassignment is waited for.
#[derive(Clone, Copy)]
enum Whose {
    /// With the partitions that come in later batches, and those of the whole job.
    Ours {
        later: usize,
        total: usize,
    },
    Others,
}

impl Roller {
    /// Waits for the batch that an interrupted run began, and gives its loans back. Returns what stays on record.
    pub(super) async fn resume_copies(&self, cluster: &Cluster, rate: u64, settings: &Settings) -> Result<MoveRecord> {
        let record = cluster.move_record().await?;
        if record.is_empty() {
            return Ok(record);
        }
        let snapshot = cluster.settled_state().await.map_err(|error| with_lowered_min_isrs(error, &record))?.snapshot;
        let mut copier = Copier { roller: self, cluster, settings, rate, snapshot, record };
        Box::pin(copier.resume()).await.map_err(|error| with_lowered_min_isrs(error, &copier.record))?;
        Ok(copier.record)
    }

    /// `wanted` gives each topic's replicas.
    pub(super) async fn copy_replicas(
        &self,
        cluster: &Cluster,
        wanted: &BTreeMap<&str, usize>,
        record: MoveRecord,
        rate: u64,
        settings: &Settings,
    ) -> Result<()> {
        let snapshot = cluster.settled_state().await?.snapshot;
        let mut copier = Copier { roller: self, cluster, settings, rate, snapshot, record };
        let mut patience = Patience::new(settings.gate_timeout);
        'placing: loop {
            copier.follow(Whose::Others).await?;
            self.pass_gate(cluster, &BTreeSet::new(), settings).await?;
            let state = cluster.settled_state().await?;
            let answering = &state.snapshot.answering;
            if let Some((topic, replicas)) = wanted.iter().find(|(_, replicas)| **replicas > answering.len()) {
                let cause = format!("{topic} needs {replicas} brokers, and only {} answer", answering.len());
                return Err(Error::refused(cause).hint("start the others, and run again"));
            }
            let moves = place(&state.snapshot, &state.racks(answering), |topic| wanted.get(topic).copied());
            let disks = disks(cluster, &state.snapshot, &moves).await?;
            settings.heed(judge_room(&bytes_to_copy(&moves, &disks), &disks))?;
            copier.snapshot = state.snapshot;

            let mut later = moves.len();
            for batch in moves.chunks(PARTITIONS_PER_BATCH) {
                if !copier.is_as_placed(batch).await? {
                    if patience.is_spent() {
                        let error =
                            Error::refused(format!("someone else keeps moving the replicas of {}", names(batch)));
                        return Err(error.hint("run again when they have finished"));
                    }
                    patience.pause().await;
                    continue 'placing;
                }
                later -= batch.len();
                let copied = Box::pin(copier.copy(batch, Whose::Ours { later, total: moves.len() })).await;
                copied.map_err(|error| with_lowered_min_isrs(error, &copier.record))?;
                patience.progress();
            }
            return Ok(());
        }
    }
}

impl Copier<'_> {
    async fn in_flight(&self) -> Result<Vec<Move>> {
        self.cluster.ask(self.snapshot.admin_broker(), async |client| client.moves().await).await
    }

    /// The moves whose partitions have other replicas than `expected` allows. One that is gone has none.
    async fn straying(&self, batch: &[Move], expected: fn(&Move, Option<&Vec<i32>>) -> bool) -> Result<Vec<Move>> {
        let asked = self.cluster.ask(self.snapshot.admin_broker(), async |client| client.partitions_of(batch).await);
        let partitions = asked.await?;
        let replicas: HashMap<_, _> = partitions.iter().map(|it| ((&*it.topic, it.index), &it.replicas)).collect();
        Ok(batch.iter().filter(|it| !expected(it, replicas.get(&(&*it.topic, it.index)).copied())).cloned().collect())
    }

    /// A move from stale replicas would undo someone else's work, and one to a broker that has died would not end.
    async fn is_as_placed(&self, batch: &[Move]) -> Result<bool> {
        self.roller.interrupt.check()?;
        let hosts: Vec<String> = self.snapshot.brokers.iter().map(|id| self.cluster.name_of(*id)).collect();
        self.roller.obey_holds(self.cluster, hosts.iter().map(String::as_str)).await?;
        Ok(batch.iter().flat_map(Move::added).all(|id| self.snapshot.answering.contains(&id))
            && self.in_flight().await?.is_empty()
            && self.straying(batch, |it, now| now == Some(&it.from)).await?.is_empty())
    }

    async fn resume(&mut self) -> Result<()> {
        if !self.record.partitions.is_disjoint(&self.snapshot.reassigning) {
            self.retune().await?;
        }
        self.roller.events.done(SUBJECT, "finishing an earlier run's reassignment");
        self.follow(Whose::Ours { later: 0, total: self.record.partitions.len() }).await?;
        self.clean_up().await
    }

    async fn copy(&mut self, batch: &[Move], whose: Whose) -> Result<()> {
        let started = async {
            self.lend(batch).await?;
            self.cluster.ask(self.snapshot.admin_broker(), async |client| client.reassign(batch).await).await
        };
        if let Err(error) = started.await {
            // If this fails too, the record stays for the next run.
            if self.in_flight().await.is_ok_and(|moves| moves.is_empty()) {
                self.give_back().await.ok();
            }
            return Err(error);
        }
        let topics = some_of(batch.iter().map(|it| &it.topic).collect::<BTreeSet<_>>());
        self.roller.events.done(SUBJECT, format!("copying {} of {topics}", count(batch.len(), "partition")));
        self.follow(whose).await?;
        self.clean_up().await?;
        match self.straying(batch, |it, now| now.is_none_or(|now| now.len() >= it.to.len())).await? {
            cancelled if cancelled.is_empty() => Ok(()),
            cancelled => Err(Error::task(format!("someone cancelled the reassignment of {}", names(&cancelled)))
                .hint("the same command starts it again")),
        }
    }

    /// Returns when none of those partitions is being reassigned.
    async fn follow(&mut self, whose: Whose) -> Result<()> {
        let (began, mut patience) = (Instant::now(), Patience::new(self.settings.gate_timeout));
        loop {
            let status = match self.backlog(whose).await {
                Ok((moves, _)) if moves.is_empty() => return Ok(()),
                Ok((moves, bytes)) => {
                    // Only a shrinking backlog is progress: under too low a throttle, the copies grow for ever.
                    patience.distance(moves.len(), u64::MAX - bytes);
                    let bytes = BinaryBytes(bytes);
                    match whose {
                        Whose::Ours { later, total } => {
                            let done = total.saturating_sub(later + moves.len());
                            format!(
                                "{done} of {} copied; {bytes} to go for {}",
                                count(total, "partition"),
                                names(&moves)
                            )
                        }
                        Whose::Others => {
                            format!("waiting for someone else's reassignment; {bytes} to go for {}", names(&moves))
                        }
                    }
                }
                Err(error) => self.outlast(error).await?,
            };
            if patience.is_spent() {
                let cause = format!("no progress for {} s: {status}", patience.limit.as_secs());
                return Err(match whose {
                    Whose::Ours { .. } => Error::task(cause).hint(
                        "Kafka goes on copying, and the same command finishes the job; if producers write faster than \
                         the throttle, raise kmend_topic_throttle",
                    ),
                    Whose::Others => Error::refused(cause).hint("run again when it has ended"),
                });
            }
            self.roller.interrupt.check()?;
            self.roller.events.waiting(SUBJECT, status);
            tokio::time::sleep((began.elapsed() / 10).min(LONGEST_REST)).await;
            patience.pause().await;
        }
    }

    /// The moves in flight, and the bytes that they have yet to copy.
    async fn backlog(&self, whose: Whose) -> Result<(Vec<Move>, u64)> {
        let mut moves = self.in_flight().await?;
        moves.retain(|it| {
            matches!(whose, Whose::Others) || self.record.partitions.contains(&(it.topic.clone(), it.index))
        });
        let disks = disks(self.cluster, &self.snapshot, &moves).await?;
        let bytes = bytes_to_copy(&moves, &disks).into_values().fold(0, u64::saturating_add);
        Ok((moves, bytes))
    }

    async fn clean_up(&mut self) -> Result<()> {
        let mut patience = Patience::new(self.settings.gate_timeout);
        while let Err(error) = self.give_back().await {
            if patience.is_spent() {
                return Err(error.hint("the throttle is still set; the same command removes it"));
            }
            self.roller.events.waiting(SUBJECT, self.outlast(error).await?);
            self.roller.interrupt.check()?;
            patience.pause().await;
        }
        if !self.record.is_empty() {
            let text = "the throttle stays on brokers that are down or in another reassignment; a later run removes it";
            self.roller.events.done(SUBJECT, text);
        }
        Ok(())
    }

    /// Over hours, brokers fail and the controller moves. Returns what to show meanwhile.
    async fn outlast(&mut self, error: Error) -> Result<String> {
        if error.failure != Failure::Task {
            return Err(error);
        }
        if let Ok(snapshot) = self.cluster.snapshot(&[], Depth::Gate).await {
            // The min ISRs that were read before the loans are the real ones.
            self.snapshot = Snapshot { min_isr: std::mem::take(&mut self.snapshot.min_isr), ..snapshot };
        }
        Ok(format!("waiting: {}", error.cause))
    }
}

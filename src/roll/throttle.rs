//! The settings that hold only while replicas are copied: made after they are on record, and then given back.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::patience::Patience;
use super::roller::{Roller, Settings};
use super::topics::SUBJECT;
use crate::host::{Cluster, Configs, Holder, Loan, MIN_ISR, MoveRecord, Snapshot, same_value, value_from};
use crate::kafka::{Config, Move, Source};
use crate::model::{Error, Result, some_of};

pub(super) const LEADER_REPLICAS: &str = "leader.replication.throttled.replicas";
const FOLLOWER_REPLICAS: &str = "follower.replication.throttled.replicas";
const LEADER_RATE: &str = "leader.replication.throttled.rate";
const FOLLOWER_RATE: &str = "follower.replication.throttled.rate";
pub const RATES: [&str; 2] = [LEADER_RATE, FOLLOWER_RATE];
const KEYS: [&str; 5] = [LEADER_REPLICAS, FOLLOWER_REPLICAS, LEADER_RATE, FOLLOWER_RATE, MIN_ISR];

/// What one broker says of itself and of the topics. A topic that is gone is left out.
type Account = BTreeMap<Holder, Configs>;
/// `None` removes a key.
type Values = BTreeMap<Holder, Vec<(String, Option<String>)>>;

/// A holder's own entry, as against one that it inherits.
fn own<'a>(account: &'a Account, holder: &Holder, key: &str) -> Option<&'a Config> {
    account.get(holder)?.get(key).filter(|config| matches!(config.source, Source::Topic | Source::DynamicBroker))
}

fn shows(account: &Account, holder: &Holder, key: &str, value: Option<&str>) -> bool {
    match (own(account, holder, key), value) {
        // Some versions of Kafka withhold the rates.
        (Some(own), Some(value)) => own.value.as_ref().is_none_or(|own_value| same_value(&own.kind, own_value, value)),
        (own, value) => own.is_none() && value.is_none(),
    }
}

/// The loans that these moves need. Someone else's rate stays as it is, and their list of replicas is added to.
fn loans_for(moves: &[Move], account: &Account, snapshot: &Snapshot, rate: u64) -> Vec<Loan> {
    let mut loans = Vec::new();
    for moves in moves.chunk_by(|a, b| a.topic == b.topic) {
        let holder = Holder::Topic(moves[0].topic.clone());
        let previous = |key| own(account, &holder, key).and_then(|config| config.value.clone());
        let mut lend = |key: &'static str, value| {
            loans.push(Loan { holder: holder.clone(), key: key.to_owned(), value, previous: previous(key) });
        };
        let sources = moves.iter().flat_map(|it| it.from.iter().map(|id| format!("{}:{id}", it.index)));
        let copies = moves.iter().flat_map(|it| it.added().map(|id| format!("{}:{id}", it.index)));
        for (key, mut ours) in [(LEADER_REPLICAS, Vec::from_iter(sources)), (FOLLOWER_REPLICAS, Vec::from_iter(copies))]
        {
            let theirs = previous(key).unwrap_or_default();
            let listed: Vec<&str> = theirs.split(',').map(str::trim).filter(|entry| !entry.is_empty()).collect();
            let known: BTreeSet<&str> = listed.iter().copied().collect();
            ours.retain(|entry| !known.contains(entry.as_str()) && !known.contains("*"));
            if !ours.is_empty() {
                lend(key, Vec::from_iter(listed.into_iter().chain(ours.iter().map(String::as_str))).join(","));
            }
        }
        // Kafka caps the min ISR at the number of replicas, and counts the new ones from the start. Without this,
        // acks=all writes would fail until they have caught up.
        let fewest = moves.iter().map(|it| it.from.len()).min().unwrap_or(1);
        if snapshot.min_isr.get(moves[0].topic.as_str()).is_some_and(|min_isr| min_isr.value > fewest) {
            lend(MIN_ISR, fewest.to_string());
        }
    }
    for holder in account.keys().filter(|holder| matches!(holder, Holder::Broker(_))) {
        for key in RATES.into_iter().filter(|key| own(account, holder, key).is_none()) {
            let for_all =
                account[holder].get(key).and_then(|it| value_from(it, key, Source::DynamicCluster)?.parse().ok());
            let value = for_all.map_or(rate, |for_all| rate.min(for_all)).to_string();
            loans.push(Loan { holder: holder.clone(), key: key.to_owned(), value, previous: None });
        }
    }
    loans
}

fn values<'a>(loans: impl IntoIterator<Item = &'a Loan>, value: impl Fn(&Loan) -> Option<String>) -> Values {
    let mut values = Values::new();
    for loan in loans {
        let of_holder = values.entry(loan.holder.clone()).or_default();
        // A record can have two rates for one broker, and Kafka refuses a key that is named twice.
        of_holder.retain(|(key, _)| *key != loan.key);
        of_holder.push((loan.key.clone(), value(loan)));
    }
    values
}

/// The account of each broker that answers.
async fn accounts(cluster: &Cluster, snapshot: &Snapshot, holders: &BTreeSet<Holder>) -> Result<Vec<Account>> {
    let ask = async |id: &i32| {
        let knows = |holder: &&Holder| !matches!(holder, Holder::Broker(other) if other != id);
        let holders: Vec<&Holder> = holders.iter().filter(knows).collect();
        let resources: Vec<_> = holders.iter().map(|holder| holder.resource()).collect();
        let configs = cluster.ask(*id, async |client| client.configs(&resources, Some(&KEYS)).await).await?;
        Ok::<Account, Error>(
            holders.into_iter().zip(configs).filter_map(|(it, configs)| Some((it.clone(), configs?))).collect(),
        )
    };
    try_join_all(snapshot.answering.iter().map(ask)).await
}

async fn account(cluster: &Cluster, snapshot: &Snapshot, holders: &BTreeSet<Holder>) -> Result<Account> {
    Ok(accounts(cluster, snapshot, holders).await?.into_iter().flatten().collect())
}

/// Whether some broker shows this value for the loan's key. The others may lag behind it.
fn any_shows(accounts: &[Account], loan: &Loan, value: Option<&str>) -> bool {
    accounts.iter().any(|it| it.contains_key(&loan.holder) && shows(it, &loan.holder, &loan.key, value))
}

/// Whether no one has changed the key since. Where it still shows its old value, the loan may be on its way.
fn is_owed(accounts: &[Account], loan: &Loan) -> bool {
    any_shows(accounts, loan, Some(&loan.value)) || any_shows(accounts, loan, loan.previous.as_deref())
}

/// Adds to an error that ends the run what the run leaves less durable.
pub(super) fn with_lowered_min_isrs(error: Error, record: &MoveRecord) -> Error {
    let lowered = record.loans.iter().filter(|loan| loan.key == MIN_ISR);
    let lowered: Vec<String> = lowered.map(|loan| format!("{} for {}", loan.value, loan.holder.resource())).collect();
    if lowered.is_empty() {
        return error;
    }
    let cause = format!("{}; {MIN_ISR} stays lowered, to {}", error.cause, some_of(lowered));
    let cure = "`kmend apply` puts the min ISR back, and so does `kmend drift --fix` once the copying has ended";
    let hint = error.hint.as_ref().map_or(cure.to_owned(), |hint| format!("{hint}; {cure}"));
    Error { cause, ..error }.hint(hint)
}

/// One run's copying of replicas in one cluster.
pub(super) struct Copier<'a> {
    pub roller: &'a Roller,
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// Bytes a second.
    pub rate: u64,
    /// Says whom to ask. It is taken again when a broker fails.
    pub snapshot: Snapshot,
    pub record: MoveRecord,
}

impl Copier<'_> {
    pub async fn lend(&mut self, moves: &[Move]) -> Result<()> {
        let brokers = moves.iter().flat_map(|it| &it.to).map(|id| Holder::Broker(*id));
        let holders = moves.iter().map(|it| Holder::Topic(it.topic.clone())).chain(brokers).collect();
        let account = account(self.cluster, &self.snapshot, &holders).await?;
        self.record.partitions = moves.iter().map(|it| (it.topic.clone(), it.index)).collect();
        self.make(loans_for(moves, &account, &self.snapshot, self.rate)).await
    }

    /// Brings the rates that an earlier run set to this run's.
    pub async fn retune(&mut self) -> Result<()> {
        let value = self.rate.to_string();
        let accounts = self.accounts_of_loans().await?;
        let standing = self.record.loans.iter().filter(|loan| any_shows(&accounts, loan, Some(&loan.value)));
        let others = standing.filter(|loan| RATES.contains(&loan.key.as_str()) && loan.value != value);
        let loans = others.map(|loan| Loan { value: value.clone(), ..loan.clone() }).collect();
        self.make(loans).await
    }

    async fn accounts_of_loans(&self) -> Result<Vec<Account>> {
        let holders = self.record.loans.iter().map(|loan| loan.holder.clone()).collect();
        accounts(self.cluster, &self.snapshot, &holders).await
    }

    async fn make(&mut self, loans: Vec<Loan>) -> Result<()> {
        self.record.loans.extend(loans.iter().cloned());
        self.cluster.store_move_record(&self.record).await?;
        self.write(&values(&loans, |loan| Some(loan.value.clone()))).await
    }

    /// A broker's rates stay on record while it is down, or while someone else's reassignment may rely on them.
    pub async fn give_back(&mut self) -> Result<()> {
        let moves = self.cluster.ask(self.snapshot.admin_broker(), async |client| client.moves().await).await?;
        let Snapshot { brokers, answering, .. } = &self.snapshot;
        let is_kept = |loan: &Loan| match &loan.holder {
            Holder::Broker(id) => {
                brokers.contains(id) && !answering.contains(id)
                    || moves.iter().any(|it| it.from.contains(id) || it.to.contains(id))
            }
            Holder::Topic(_) => false,
        };
        let accounts = self.accounts_of_loans().await?;
        let owed = self.record.loans.iter().filter(|loan| is_owed(&accounts, loan) && !is_kept(loan));
        self.write(&values(owed, |loan| loan.previous.clone())).await?;
        self.record.loans.retain(is_kept);
        self.record.partitions.clear();
        self.cluster.store_move_record(&self.record).await
    }

    /// Returns once every broker shows the values, so that no later read takes a stale one for someone else's.
    async fn write(&self, values: &Values) -> Result<()> {
        let mut requests: BTreeMap<i32, Vec<_>> = BTreeMap::new();
        for (holder, values) in values {
            let broker = if let Holder::Broker(id) = holder { *id } else { self.snapshot.admin_broker() };
            requests.entry(broker).or_default().push((holder.resource(), values.clone()));
        }
        let alter = async |(id, changes): (&i32, &Vec<_>)| {
            self.cluster.ask(*id, async |client| client.alter_many_configs(changes, false).await).await
        };
        try_join_all(requests.iter().map(alter)).await?;

        let is_current = |account: &Account| {
            let all_show =
                |holder| values[holder].iter().all(|(key, value)| shows(account, holder, key, value.as_deref()));
            account.keys().all(all_show)
        };
        let (holders, mut patience) = (values.keys().cloned().collect(), Patience::new(self.settings.rejoin_timeout));
        while !accounts(self.cluster, &self.snapshot, &holders).await?.iter().all(is_current) {
            if patience.is_spent() {
                return Err(Error::task("not every broker has taken up the change of throttle").hint("see their logs"));
            }
            self.roller.interrupt.check()?;
            self.roller.events.waiting(SUBJECT, "waiting for the brokers to take up the change of throttle");
            patience.pause().await;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kafka::Type;
    use crate::roll::gate::tests::cluster;

    fn lent(min_isr: usize, theirs: &[(Holder, &str, &str, Source)]) -> Vec<String> {
        let mut account: Account = [1, 2].map(|id| (Holder::Broker(id), Configs::new())).into();
        for (holder, key, value, source) in theirs.iter().cloned() {
            let (key, value) = (key.to_owned(), Some(value.to_owned()));
            let synonyms = vec![(key.clone(), value.clone(), source)];
            let config = Config { value, source, kind: Type::List, sensitive: false, synonyms };
            account.entry(holder).or_default().insert(key, config);
        }
        let moves = [Move { topic: "t0".into(), index: 4, from: vec![1], to: vec![1, 2] }];
        let loans = loans_for(&moves, &account, &cluster(2, &[(&[1], min_isr)]), 5000);
        let describe = |Loan { holder, key, value, previous }| {
            format!("{} {}={value} {previous:?}", Holder::resource(&holder), key.replace("replication.throttled.", ""))
        };
        loans.into_iter().map(describe).collect()
    }

    fn min_isr_loan(previous: Option<&str>) -> Loan {
        let previous = previous.map(str::to_owned);
        Loan { holder: Holder::Topic("t0".into()), key: MIN_ISR.into(), value: "1".into(), previous }
    }

    #[test]
    fn a_loan_is_given_back_whichever_brokers_lag() {
        let account = |own: &Option<&str>| {
            let config = |value: &str| {
                let (value, source, synonyms) = (Some(value.to_owned()), Source::Topic, Vec::new());
                Config { value, source, kind: Type::Int, sensitive: false, synonyms }
            };
            let configs = own.iter().map(|value| (MIN_ISR.to_owned(), config(value))).collect();
            Account::from([(Holder::Topic("t0".into()), configs)])
        };
        for previous in [Some("2"), None] {
            let owed = |shown: [_; 2]| is_owed(&shown.each_ref().map(account), &min_isr_loan(previous));
            assert!(owed([Some("1"), previous]) && owed([previous, Some("1")]) && owed([previous; 2]));
            assert!(!owed([Some("3"); 2]), "someone else's value stays");
            assert!(!is_owed(&[Account::new()], &min_isr_loan(previous)), "a topic that is gone gets nothing");
        }
    }

    #[test]
    fn an_error_names_the_min_isr_that_stays_lowered() {
        let error = Error::task("interrupted").hint("run again");
        assert_eq!(with_lowered_min_isrs(error.clone(), &MoveRecord::default()), error);
        let record = MoveRecord { loans: [min_isr_loan(None)].into(), ..MoveRecord::default() };
        let text = with_lowered_min_isrs(error, &record).to_string();
        assert!(text.starts_with("interrupted; min.insync.replicas stays lowered, to 1 for topic t0\n"), "{text}");
        assert!(text.contains("run again; `kmend apply` puts the min ISR back"), "{text}");
    }

    #[test]
    fn only_the_copies_are_throttled_and_a_capped_min_isr_stays_capped() {
        let loans = lent(2, &[]);
        assert_eq!(
            loans[..4],
            [
                "topic t0 leader.replicas=4:1 None",
                "topic t0 follower.replicas=4:2 None",
                "topic t0 min.insync.replicas=1 None",
                "node 1 leader.rate=5000 None"
            ]
        );
        assert_eq!((loans.len(), lent(1, &[]).len()), (7, 6));
    }

    #[test]
    fn someone_elses_throttle_is_kept() {
        let topic = || Holder::Topic("t0".into());
        let theirs = [
            (topic(), LEADER_REPLICAS, "*", Source::Topic),
            (topic(), FOLLOWER_REPLICAS, "9:9", Source::Topic),
            (Holder::Broker(1), LEADER_RATE, "7", Source::DynamicBroker),
            (Holder::Broker(1), FOLLOWER_RATE, "7", Source::DynamicBroker),
            (Holder::Broker(2), LEADER_RATE, "2000", Source::DynamicCluster),
        ];
        assert_eq!(
            lent(1, &theirs),
            [
                "topic t0 follower.replicas=9:9,4:2 Some(\"9:9\")",
                "node 2 leader.rate=2000 None",
                "node 2 follower.rate=5000 None"
            ]
        );
    }
}

//! What kmend keeps on the hosts while it copies replicas. Kafka does not say whose a throttle is; this does.

use std::collections::BTreeSet;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::cluster::Cluster;
use super::ledger::store_script;
use super::view::{View, Viewed};
use crate::kafka::Resource;
use crate::model::{Error, Result};
use crate::ssh::quote;

const VERSION: u64 = 1;
const FOLDER: &str = "reassignments";
const PROBE: &str = "for k_file in \"$k_state\"/reassignments/*; do k_print \"$k_file\"; done";

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Holder {
    Topic(String),
    Broker(i32),
}

impl Holder {
    pub fn resource(&self) -> Resource {
        match self {
            Self::Topic(name) => Resource::Topic(name.clone()),
            Self::Broker(id) => Resource::Broker(*id),
        }
    }
}

/// A setting that kmend has changed only for as long as replicas are copied.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Loan {
    pub holder: Holder,
    pub key: String,
    pub value: String,
    /// The holder's own value before, if it had one.
    pub previous: Option<String>,
}

/// It is written before the first of its loans is made, and removed after the last is given back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct MoveRecord {
    pub partitions: BTreeSet<(String, i32)>,
    pub loans: BTreeSet<Loan>,
}

impl MoveRecord {
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty() && self.loans.is_empty()
    }

    /// A run that was killed while it wrote leaves the hosts with different records.
    pub fn absorb(&mut self, other: Self) {
        self.partitions.extend(other.partitions);
        self.loans.extend(other.loans);
    }

    /// A topic's own value once the loans are given back.
    pub fn without_loan(&self, topic: &str, key: &str, own: String) -> Option<String> {
        let first = Loan { holder: Holder::Topic(topic.to_owned()), key: key.to_owned(), value: own, previous: None };
        let is_it = |it: &&Loan| (&it.holder, &it.key, &it.value) == (&first.holder, &first.key, &first.value);
        let loan = self.loans.range(&first..).next().filter(is_it);
        loan.map_or(Some(first.value), |loan| loan.previous.clone())
    }

    /// From a host's records, one to a line.
    fn parse(lines: &[u8], cluster: &str) -> Result<Self> {
        let damaged = |error| {
            Error::task(format!("the record of a reassignment in /var/lib/kmend/{FOLDER} is damaged: {error}"))
                .hint("remove that file, and any throttle that is left with kafka-configs")
        };
        let mut record = Self::default();
        for stored in serde_json::Deserializer::from_slice(lines).into_iter::<serde_json::Value>() {
            let stored = stored.map_err(damaged)?;
            if let Some(version) = stored["version"].as_u64().filter(|version| *version > VERSION) {
                let error = Error::task(format!("a newer kmend left a reassignment of format version {version} here"));
                return Err(error.hint("upgrade kmend"));
            }
            if stored["cluster"] == cluster {
                record.absorb(serde_json::from_value(stored).map_err(damaged)?);
            }
        }
        Ok(record)
    }

    fn write_script(&self, cluster: &str) -> String {
        let path = format!("\"$k_state\"/{FOLDER}/{}", quote(&cluster.replace('/', "_")));
        if self.is_empty() {
            return format!("rm -f {path}");
        }
        let stored = serde_json::json!({
            "version": VERSION, "cluster": cluster, "partitions": self.partitions, "loans": self.loans,
        });
        store_script(FOLDER, &path, &format!("{stored}\n"))
    }
}

impl View<'_> {
    /// Asks for the records before it is known which cluster the host is in.
    pub fn move_records(&mut self) -> Viewed<impl Fn(&str) -> Result<MoveRecord> + use<>> {
        let output = self.probe(PROBE)?;
        Ok(move |cluster: &str| MoveRecord::parse(&output.stdout, cluster))
    }
}

impl Cluster {
    pub async fn move_record(&self) -> Result<MoveRecord> {
        let mut record = MoveRecord::default();
        for output in self.on_a_majority("read the record of a reassignment", PROBE).await? {
            record.absorb(MoveRecord::parse(&output, &self.id)?);
        }
        Ok(record)
    }

    /// An empty record is removed.
    pub async fn store_move_record(&self, record: &MoveRecord) -> Result<()> {
        self.on_a_majority("store the record of a reassignment", &record.write_script(&self.id)).await.map(drop)
    }

    /// Runs a script on the locked hosts, and returns what those said on which it worked.
    async fn on_a_majority(&self, doing: &str, script: &str) -> Result<Vec<Vec<u8>>> {
        let results =
            join_all(self.locked().map(|member| member.remote.must(&member.admin, doing, script.to_owned()))).await;
        let most_fail = results.iter().filter(|result| result.is_err()).count() * 2 >= results.len();
        results.into_iter().filter(|result| most_fail || result.is_ok()).map(|result| Ok(result?.stdout)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_1_record_opens_whole_for_its_own_cluster() {
        let stored = br#"{"version":1,"cluster":"c","partitions":[["t",0]],"loans":[
            {"holder":{"broker":1},"key":"rate","value":"5","previous":null},
            {"holder":{"topic":"t"},"key":"list","value":"9:9,0:1","previous":"9:9"}]}"#;
        let record = MoveRecord::parse(stored, "c").unwrap();
        assert_eq!((record.partitions.len(), record.loans.len()), (1, 2));
        assert_eq!(record.without_loan("t", "list", "9:9,0:1".into()).as_deref(), Some("9:9"));
        assert_eq!(record.without_loan("t", "list", "*".into()).as_deref(), Some("*"));
        assert!(MoveRecord::parse(stored, "other").unwrap().is_empty());
    }

    #[test]
    fn a_later_or_damaged_record_is_refused_rather_than_misread() {
        assert!(MoveRecord::parse(br#"{"version":2}"#, "c").unwrap_err().cause.contains("newer kmend"));
        assert!(MoveRecord::parse(br#"{"version":1,"clu"#, "c").unwrap_err().cause.contains("damaged"));
        assert!(MoveRecord::parse(b"[7]\n", "c").unwrap().is_empty());
    }
}

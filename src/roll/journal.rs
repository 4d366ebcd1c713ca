//! What a roll adds to the journals: restarts, and changes to the cluster.

use futures::future::join_all;

use super::roller::Roller;
use crate::host::{Cluster, Maintenance, Member, Node, Record};
use crate::model::Result;

impl Roller {
    pub(super) fn record_of(&self, restarted: &Node, maintenance: &Maintenance) -> Record {
        let step = maintenance.command.as_ref().map(|_| "the command of --exec".to_owned());
        Record::of_restart(&self.stamp, &restarted.unit, step)
    }

    /// Records a change to a cluster, ahead of making it: on the host of the one `broker` that it concerns, or else on
    /// every locked host, so that losing one loses nothing.
    pub async fn journal(&self, cluster: &Cluster, broker: Option<i32>, record: &Record) -> Result<()> {
        let mut record = record.clone();
        record.cluster = Some(cluster.id.clone());
        let own = cluster.locked().find(|member| Some(member.node.id) == broker);
        let mut members: Vec<&Member> = own.map_or_else(|| cluster.locked().collect(), |own| vec![own]);
        members.sort_by_key(|member| &member.node.host);
        members.dedup_by_key(|member| &member.node.host);
        let writes = members.iter().map(|it| it.remote.must(&it.admin, "write the journal", record.script()));
        join_all(writes).await.into_iter().map(|written| written.map(drop)).reduce(Result::or).unwrap_or(Ok(()))
    }
}

//! What a roll leaves in the journals when it ends, by which `drift` knows whether it may restart a host.

use futures::future::join_all;

use super::driver::Engine;
use crate::host::{HALTED, Record};
use crate::model::{Applied, Error, Failure, Plan};

impl Engine {
    /// A broker may fail after its proof, when nothing is rolled back. No timer must carry that change on.
    pub(super) async fn record_end_of_roll(&self, plan: &Plan, applied: &mut Applied) {
        if applied.restarted.is_empty() {
            return;
        }
        let interruption = self.site.interrupt.check().err().map(|error| error.cause);
        let is_failure = |error: &Error| error.failure == Failure::Task && Some(&error.cause) != interruption.as_ref();
        let has_halted = applied.errors.iter().any(is_failure);
        let record_for = |host: &String| {
            let has_failed = applied.errors.iter().any(|error| {
                error.host.as_ref() == Some(host) && (is_failure(error) || error.failure == Failure::Unreachable)
            });
            if applied.restarted.contains(host) {
                return (!has_failed).then(|| Record::of_proof(&self.site.stamp));
            }
            let is_waiting = plan.waves.iter().flatten().any(|it| it == host);
            (has_halted && is_waiting).then(|| Record::of_step(&self.site.stamp, HALTED))
        };
        let records = self.runs.iter().filter_map(|run| Some((run, record_for(&run.name)?)));
        let written = join_all(records.map(async |(run, record)| {
            self.site.fleet.host(&run.name)?.remote.must(&run.admin, "write the journal", record.script()).await
        }));
        let failures: Vec<Error> = written.await.into_iter().filter_map(Result::err).collect();
        applied.errors.extend(failures);
    }
}

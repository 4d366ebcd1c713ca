//! Passes a barrier: commits, then does what the view could not model.

use futures::future::join_all;

use super::barrier::{Barrier, Deed};
use super::driver::{Engine, Pace};
use super::judge::{Answer, never_holds};
use super::opaque::{Performed, perform, record_of, systemctl};
use super::site::Site;
use super::step::Stepper;
use crate::host::{Commit, Halt, Memo, Node, OPEN_FILES, Viewed, words};
use crate::model::{Failure, Result, count};
use crate::modules::{Action, Restart, Verb};
use crate::roll::{Interrupt, Settings, Subject};

impl Engine {
    pub(super) async fn pass_barriers(
        &mut self,
        play: usize,
        mut barriers: Vec<(usize, Barrier)>,
        pace: Pace,
    ) -> Result<()> {
        // Ctrl-C lets a host whose turn has begun finish it.
        let interrupt = if pace == Pace::Wave { Interrupt::default() } else { self.site.interrupt.clone() };
        interrupt.check()?;
        let settings = self.settings[&barriers[0].0].clone();
        let disturbed: Vec<Node> = barriers.iter().flat_map(|(_, barrier)| barrier.disturbed.clone()).collect();
        self.site.roller.release_for_stop(&self.site.fleet, &disturbed, &settings).await?;
        for (node, start_follows) in barriers.iter().flat_map(|(_, barrier)| &barrier.stops) {
            self.site.roller.stop(&mut self.site.fleet, node, *start_follows, &settings).await?;
        }

        let mut work = Vec::new();
        for (host, barrier) in &mut barriers {
            let run = &mut self.runs[*host];
            run.commits += usize::from(self.plan.is_some());
            run.staged = std::mem::take(&mut barrier.kept);
            run.deferred.clear();
            work.push((run.name.clone(), run.commits, std::mem::take(&mut barrier.commit)));
        }
        let passes = work.into_iter().zip(&barriers);
        let passes =
            passes.map(|((name, number, commit), (_, it))| pass(&self.site, &interrupt, name, number, commit, it));
        let mut results = join_all(passes).await;
        for ((host, barrier), (has_written, result)) in barriers.iter().zip(&mut results) {
            let (run, deed) = (&mut self.runs[*host], barrier.deed.as_ref().filter(|deed| !deed.is_read_only));
            run.after_opaque |= deed.is_some();
            if *has_written || deed.is_some() || !barrier.stops.is_empty() {
                self.site.fleet.forget(&run.name);
            }
            if let (Some(output), Some(deed)) = (result.as_mut().ok().and_then(|it| it.processes.take()), deed) {
                self.site.fleet.learn_processes(&run.name, &deed.call.identity, output);
            }
            if *has_written
                || deed.is_some_and(|deed| deed.outcome.changed && !never_holds(&deed.call.task.changed_when))
                || !barrier.stops.is_empty()
            {
                self.site.roller.applied.changed.insert(run.name.clone());
            }
        }
        if results.iter().all(|(_, result)| result.is_ok()) {
            self.restart_nodes(&barriers, pace, &settings).await?;
        }

        let done = barriers.into_iter().zip(results).map(|((host, barrier), (_, result))| (host, (barrier, result)));
        for (host, judged) in
            self.step_hosts(play, done.collect(), |stepper, (barrier, result)| stepper.resume(barrier, result))
        {
            // The step has run, and must not be reached again.
            if matches!(judged, Err(Halt::Unknown | Halt::Unread)) {
                self.runs[host].failure = Some(self.cannot_know(play, host));
            }
        }
        Ok(())
    }

    /// A host's nodes go one after the other, and hosts go together only as a wave.
    async fn restart_nodes(&mut self, barriers: &[(usize, Barrier)], pace: Pace, settings: &Settings) -> Result<()> {
        let mut queues = Vec::new();
        for (host, barrier) in barriers {
            if let Some(node) = &barrier.resumed {
                self.site.roller.finish(&mut self.site.fleet, node.clone(), settings).await?;
            }
            let Some(Deed { action: Action::Restart(restarts), .. }) = &barrier.deed else { continue };
            let run = &mut self.runs[*host];
            run.restarted.extend(restarts.iter().map(|restart| restart.node.unit.clone()));
            let subject = |Restart { node, owed, .. }: &Restart| {
                let flags = run.staged.memos(Memo::ExpectedFlags).find(|(unit, _)| *unit == node.unit);
                Subject {
                    node: node.clone(),
                    expected_flags: flags.map(|(_, flags)| words(flags)).unwrap_or_default(),
                    expects_more_open_files: owed.iter().any(|reason| reason.starts_with(OPEN_FILES)),
                }
            };
            queues.push(restarts.iter().map(subject).collect::<Vec<_>>().into_iter());
        }
        if self.is_cold && pace != Pace::Wave {
            // A cluster that this run has only just started has no clients to protect yet.
            for Subject { node, .. } in queues.into_iter().flatten() {
                let host = self.site.fleet.host(&node.host)?;
                host.remote.must(&host.admin, "restart Kafka", systemctl(Verb::Restart, &node.unit)).await?;
            }
            return Ok(());
        }
        for hosts in queues.chunks_mut(if pace == Pace::Wave { usize::MAX } else { 1 }) {
            loop {
                let subjects: Vec<Subject> = hosts.iter_mut().filter_map(Iterator::next).collect();
                if subjects.is_empty() {
                    break;
                }
                self.site.roller.restart(&mut self.site.fleet, subjects, settings).await?;
            }
        }
        Ok(())
    }
}

impl Stepper<'_> {
    /// Takes the host past the barrier that the driver has dealt with.
    fn resume(&mut self, barrier: Barrier, result: Result<Performed>) -> Viewed<Option<Barrier>> {
        self.run.thread.notified.values_mut().for_each(|notice| notice.is_staged = false);
        let Some(Deed { call, mut outcome, .. }) = barrier.deed else {
            return Ok(result.map(|_| if barrier.ends_play { self.advance() } else { None })?);
        };
        let done = result.map_err(|error| error.at(&call.task.location))?.outcome;
        outcome.fields.extend(done.fields);
        (outcome.failure, outcome.variables) = (done.failure, done.variables);
        // In a preview, a read-only command sees a host on which the earlier tasks have not run.
        let may_be_premature = self.plan.is_none() && self.run.staged.changes().next().is_some();
        if may_be_premature && outcome.failure.is_some() && self.run.thread.cursor.has_rescue() {
            return self.judge(&call, Answer::Unknown { changes: None });
        }
        match self.judge(&call, Answer::Known(outcome)) {
            Err(Halt::Failed(error)) if may_be_premature && error.failure == Failure::Task => {
                self.judge(&call, Answer::Unknown { changes: None })
            }
            Err(Halt::Failed(error)) => Err(error.at(&call.task.location).into()),
            other => other,
        }
    }
}

/// Returns whether anything was written, and how the step went. An `Err` is beyond `ignore_errors`.
async fn pass(
    site: &Site,
    interrupt: &Interrupt,
    name: String,
    number: usize,
    commit: Commit,
    barrier: &Barrier,
) -> (bool, Result<Performed>) {
    let (changes, admin) = (commit.edits.len(), commit.admin.clone());
    let remote = match site.fleet.host(&name) {
        Ok(host) => &host.remote,
        Err(error) => return (false, Err(error)),
    };
    if !commit.is_empty()
        && let Err(error) = commit.write(remote, &site.stamp, number).await
    {
        return (false, Err(error));
    }
    if changes > 0 {
        site.events.done(&name, format!("wrote {}", count(changes, "change")));
    }
    let is_the_rollers = |deed: &&Deed| matches!(deed.action, Action::Restart(_)) || barrier.resumed.is_some();
    let Some(deed) = barrier.deed.as_ref().filter(|deed| !is_the_rollers(deed)) else {
        return (changes > 0, Ok(Performed::default()));
    };
    site.events.waiting(&name, &deed.call.task.name);
    let result = perform(interrupt, remote, deed, &barrier.watched, &admin, record_of(&site.stamp, deed)).await;
    match &result {
        Ok(it) if it.outcome.failure.is_none() && !deed.is_read_only => site.events.done(&name, &deed.call.task.name),
        _ => site.events.idle(&name),
    }
    (changes > 0, result)
}

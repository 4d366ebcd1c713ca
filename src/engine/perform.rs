//! Passes a barrier: commits, then does what the view could not model.

use std::time::{Duration, Instant};

use futures::future::join_all;

use super::barrier::{Barrier, Deed};
use super::driver::{Engine, Pace};
use super::judge::Answer;
use super::site::Site;
use crate::host::{Commit, Halt, Identity, LARGEST_FILE, Memo, Node, PATIENCE, Process, Remote};
use crate::model::{Error, Failure, Result, count};
use crate::modules::{Action, Condition, Outcome, Verb, Wait, command_fields};
use crate::playbook::python_regex;
use crate::roll::Subject;
use crate::ssh::{Output, quote};

const ONE_TRY: Duration = Duration::from_secs(5);

impl Engine {
    pub(super) async fn pass_barriers(
        &mut self,
        play: usize,
        mut barriers: Vec<(usize, Barrier)>,
        pace: Pace,
    ) -> Result<()> {
        self.site.interrupt.check()?;
        let settings = self.settings[&barriers[0].0].clone();
        let disturbed: Vec<Node> = barriers.iter().flat_map(|(_, barrier)| barrier.disturbed.clone()).collect();
        self.site.roller.release_for_stop(&self.site.fleet, &disturbed, &settings).await?;
        for node in barriers.iter().flat_map(|(_, barrier)| &barrier.stops) {
            self.site.roller.stop(&mut self.site.fleet, node, &settings).await?;
        }

        let mut work = Vec::new();
        for (host, barrier) in &mut barriers {
            let mut commit = std::mem::take(&mut barrier.commit);
            if !barrier.stops.is_empty() {
                (commit.marks, commit.processes) = Default::default();
            }
            // A cluster that this run has only just started has no clients to protect yet.
            if let Some(Deed { action, .. }) = barrier.deed.as_mut().filter(|_| self.is_cold)
                && let Action::Restart(restarts) = action
                && let Some(restart) = restarts.pop()
            {
                *action = Action::Unit(Verb::Restart, restart.node.unit.clone());
                barrier.watched.retain(|process| process.unit.as_ref() != Some(&restart.node.unit));
                commit.marks.clear();
            }
            let run = &mut self.runs[*host];
            run.commits += usize::from(self.plan.is_some());
            run.staged = std::mem::take(&mut barrier.kept);
            run.deferred.clear();
            work.push((run.name.clone(), run.commits, commit));
        }
        let site = &self.site;
        let passes = work
            .into_iter()
            .zip(&barriers)
            .map(|((name, number, commit), (_, barrier))| pass(site, name, number, commit, barrier));
        let mut results = join_all(passes).await;

        let mut restarts = Vec::new();
        for ((host, barrier), (has_written, _)) in barriers.iter().zip(&results) {
            let (run, deed) = (&mut self.runs[*host], barrier.deed.as_ref());
            let is_opaque = deed.is_some_and(|deed| !deed.is_read_only);
            run.after_opaque |= is_opaque;
            if *has_written || is_opaque {
                self.site.fleet.forget(&run.name);
            }
            if *has_written || deed.is_some_and(|deed| !deed.is_read_only && deed.outcome.changed) {
                self.site.roller.applied.changed.insert(run.name.clone());
            }
            if let Some(Deed { action: Action::Restart(all), .. }) = deed {
                let flags = |unit: &str| {
                    run.staged
                        .memos(Memo::ExpectedFlags)
                        .find(|(it, _)| *it == unit)
                        .map(|(_, it)| crate::host::words(it))
                };
                let subject =
                    |node: &Node| Subject { node: node.clone(), expected_flags: flags(&node.unit).unwrap_or_default() };
                restarts.push(all.iter().map(|restart| subject(&restart.node)).collect::<Vec<_>>().into_iter());
                run.restarted.extend(all.iter().map(|restart| restart.node.unit.clone()));
            }
        }
        if results.iter().all(|(_, result)| result.is_ok()) {
            // A host's nodes go one after the other, and hosts go together only as a wave.
            for hosts in restarts.chunks_mut(if pace == Pace::Wave { usize::MAX } else { 1 }) {
                while let subjects @ [_, ..] = &mut *hosts.iter_mut().filter_map(Iterator::next).collect::<Vec<_>>() {
                    self.site.roller.restart(&mut self.site.fleet, subjects.to_vec(), &settings).await?;
                }
            }
        }

        let inputs = barriers
            .into_iter()
            .zip(results.drain(..))
            .map(|((host, barrier), (_, result))| (host, (barrier.deed, result)));
        self.step_hosts(play, inputs.collect(), |stepper, (deed, result)| {
            let Some(Deed { call, mut outcome, .. }) = deed else {
                return result.map(|_| stepper.advance()).map_err(Halt::from);
            };
            let done = result.map_err(|error| error.at(&call.task.location))?;
            outcome.fields.extend(done.fields);
            outcome.failure = done.failure;
            // In a preview, a read-only command sees a host on which the earlier tasks have not run.
            let is_premature =
                stepper.plan.is_none() && (stepper.run.after_opaque || stepper.run.staged.changes().next().is_some());
            match stepper.judge(&call, Answer::Known(outcome)) {
                Err(Halt::Failed(error)) if is_premature && error.failure == Failure::Task => {
                    stepper.judge(&call, Answer::Unknown { changes: None })
                }
                Err(Halt::Failed(error)) => Err(error.at(&call.task.location).into()),
                other => other,
            }
        });
        Ok(())
    }
}

/// Returns whether anything was written, and how the step went. An `Err` is beyond `ignore_errors`.
async fn pass(site: &Site, name: String, number: usize, commit: Commit, barrier: &Barrier) -> (bool, Result<Outcome>) {
    let (changes, is_needed) = (commit.edits.len(), !commit.is_empty());
    let remote = match site.fleet.host(&name) {
        Ok(host) => &host.remote,
        Err(error) => return (false, Err(error)),
    };
    if is_needed && let Err(error) = commit.write(remote, &site.stamp, number).await {
        return (false, Err(error));
    }
    if changes > 0 {
        site.events.done(&name, format!("wrote {}", count(changes, "change")));
    }
    let Some(deed) = barrier.deed.as_ref().filter(|deed| !matches!(deed.action, Action::Restart(_))) else {
        return (is_needed, Ok(Outcome::default()));
    };
    site.events.waiting(&name, &deed.call.task.name);
    let outcome = perform(site, remote, deed, &barrier.watched).await;
    match &outcome {
        Ok(outcome) if outcome.failure.is_none() && !deed.is_read_only => site.events.done(&name, &deed.call.task.name),
        _ => site.events.idle(&name),
    }
    (is_needed, outcome)
}

async fn perform(site: &Site, remote: &Remote, deed: &Deed, watched: &[Process]) -> Result<Outcome> {
    let who = &deed.call.identity;
    let mut outcome = Outcome::default();
    let script = match &deed.action {
        Action::Command(command) => command.script.clone(),
        Action::Unit(verb, unit) => format!("systemctl {} -- {} 9>&-", verb.word(), quote(unit)),
        Action::Wait(wait) => {
            outcome.failure = wait_for(site, remote, who, wait).await?;
            ":".to_owned()
        }
        Action::Restart(_) => return Ok(outcome),
    };
    // With `hidepid`, another user's shell would take every process for gone.
    let checks = watched.iter().map(|process| format!("{} || ! [ -d /proc/1 ]", process.id.test()));
    let outputs = remote.run(who, std::iter::once(script).chain(checks).collect(), None).await?;
    if let Some((process, _)) = watched.iter().zip(outputs.iter().skip(1)).find(|(_, check)| check.status != 0) {
        let cause =
            format!("Kafka (PID {}) stopped during `{}`, outside the gate", process.id.pid, deed.call.task.name);
        return Err(Error::task(cause)
            .hint("the run stops here; restart Kafka with the `systemd` module")
            .on(remote.name()));
    }
    if let Some(output) = outputs.first() {
        if let Action::Command(command) = &deed.action {
            outcome.fields = command_fields(output, command.strips_newlines);
        }
        outcome.failure = outcome.failure.or_else(|| failure_of(output));
    }
    Ok(outcome)
}

fn failure_of(output: &Output) -> Option<String> {
    let said =
        String::from_utf8_lossy(if output.stderr.trim_ascii().is_empty() { &output.stdout } else { &output.stderr });
    let mut last: Vec<&str> = said.trim().lines().rev().take(10).collect();
    last.reverse();
    let last: String = last.into_iter().map(|line| format!("\n  | {line}")).collect();
    (output.status != 0).then(|| format!("exit status {}{last}", output.status))
}

/// Returns the failure, if the time runs out.
async fn wait_for(site: &Site, remote: &Remote, who: &Identity, wait: &Wait) -> Result<Option<String>> {
    let began = Instant::now();
    loop {
        site.interrupt.check()?;
        let waited = began.elapsed();
        let is_over = match &wait.condition {
            None => waited >= wait.delay + wait.timeout,
            Some(condition) => waited >= wait.delay && holds(remote, who, condition).await? == wait.until_true,
        };
        if is_over {
            return Ok(None);
        }
        if wait.condition.is_some() && waited >= wait.timeout.max(wait.delay) {
            return Ok(Some(wait.failure.clone().unwrap_or(format!("still not so after {} s", waited.as_secs()))));
        }
        tokio::time::sleep((waited / 10).clamp(Duration::from_millis(50), Duration::from_millis(500))).await;
    }
}

async fn holds(remote: &Remote, who: &Identity, condition: &Condition) -> Result<bool> {
    match condition {
        Condition::Port { host, port } => match tokio::time::timeout(ONE_TRY, remote.tunnel(host, *port)).await {
            Ok(Err(error)) if error.failure != Failure::Task => Err(error),
            opened => Ok(matches!(opened, Ok(Ok(_)))),
        },
        Condition::Path { path, pattern: None } => {
            Ok(remote.run_one(who, format!("[ -e {} ]", quote(path)), PATIENCE).await?.status == 0)
        }
        Condition::Path { path, pattern: Some(pattern) } => {
            let output = remote.run_one(who, format!("tail -c {LARGEST_FILE} -- {}", quote(path)), PATIENCE).await?;
            let regex = python_regex(&format!("(?m){pattern}"))?;
            Ok(output.status == 0 && regex.is_match(&*String::from_utf8_lossy(&output.stdout)).unwrap_or(false))
        }
    }
}

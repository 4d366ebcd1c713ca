//! Runs an opaque step on its host: a command, a unit's start or stop, or a wait.

use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};

use super::barrier::Deed;
use super::judge::never_holds;
use super::step::{Call, Stepper};
use crate::host::{Identity, LARGEST_FILE, PATIENCE, PROCESSES_PROBE, Process, Record, Remote, RunStamp, Viewed};
use crate::model::{Error, Failure, Result};
use crate::modules::{Action, Command, Condition, Outcome, Verb, Wait};
use crate::playbook::{python_regex, too_slow};
use crate::roll::Interrupt;
use crate::ssh::{Output, quote};

const ONE_TRY: Duration = Duration::from_secs(5);
/// How much is searched of a file that is too large to be read whole.
const LONG_FILE_TAIL: u64 = 1 << 20;

pub fn systemctl(verb: Verb, unit: &str) -> String {
    format!("systemctl {} -- {} 9>&-", verb.word(), quote(unit))
}

/// What the journal says of a step that may change the host. It has the task's name, since a command may hold a secret.
pub fn record_of(stamp: &RunStamp, deed: &Deed) -> Option<Record> {
    let task = &deed.call.task;
    let step = match &deed.action {
        _ if !deed.outcome.changed || never_holds(&task.changed_when) => return None,
        Action::Unit(..) => deed.action.describe(),
        _ if task.name == task.module.name => format!("{} ({})", task.name, task.location),
        _ => format!("{}: {} ({})", task.module.name, task.name, task.location),
    };
    Some(Record::of_step(stamp, &step))
}

#[derive(Default)]
pub struct Performed {
    pub outcome: Outcome,
    /// Kafka's processes afterwards, as `admin` sees them. The next step needs them, and so saves a round trip.
    pub processes: Option<Output>,
}

pub async fn perform(
    interrupt: &Interrupt,
    remote: &Remote,
    deed: &Deed,
    watched: &[Process],
    admin: &Identity,
    record: Option<Record>,
) -> Result<Performed> {
    let who = &deed.call.identity;
    let mut outcome = Outcome::default();
    let script = match &deed.action {
        Action::Command(command) => command.script.clone(),
        Action::Unit(verb, unit) => systemctl(*verb, unit),
        Action::Wait(wait) => {
            outcome.failure = wait_for(interrupt, remote, who, wait).await?;
            ":".to_owned()
        }
        Action::Restart(_) => return Ok(Performed::default()),
    };
    // With `hidepid`, another user's shell would take every process for gone.
    let checks = watched.iter().map(|process| format!("{} || ! [ -d /proc/1 ]", process.id.test()));
    // The record shares the step's round trip where it can. A full disk must not stop the command that would clear it.
    let mut scripts = Vec::new();
    match record {
        Some(record) if admin == who => scripts.push(record.script()),
        Some(record) => drop(remote.run_one(admin, record.script(), PATIENCE).await?),
        None => {}
    }
    let ahead = scripts.len();
    scripts.extend(std::iter::once(script).chain(checks));
    let looks_again = admin == who && !deed.is_read_only && matches!(deed.action, Action::Command(_));
    scripts.extend(looks_again.then(|| PROCESSES_PROBE.to_owned()));
    let mut outputs: Vec<Output> = remote.run(who, scripts, None).await?.into_iter().skip(ahead).collect();
    let processes = outputs.pop_if(|_| looks_again);
    if let Some((process, _)) = watched.iter().zip(outputs.iter().skip(1)).find(|(_, check)| check.status != 0) {
        let cause =
            format!("Kafka (PID {}) stopped during `{}`, outside the gate", process.id.pid, deed.call.task.name);
        return Err(Error::task(cause)
            .hint("the run stops here; restart Kafka with the `systemd` module")
            .on(remote.name()));
    }
    if let Some(output) = outputs.first() {
        if let Action::Command(command) = &deed.action {
            outcome = command.outcome(output);
        }
        outcome.failure = outcome.failure.or_else(|| failure_of(output));
    }
    Ok(Performed { outcome, processes })
}

impl Stepper<'_> {
    /// Runs a task's `validate` command, which a preview only lists. Returns the failure.
    pub fn run_check(&mut self, call: &Call, check: Command) -> Viewed<Option<Error>> {
        if self.plan.is_none() {
            self.findings.steps.push(format!("will {}", check.text));
            self.findings.commands.push((check.text, call.clone()));
            self.allow_for_failure();
            return Ok(None);
        }
        let (output, _) = self.viewing(&call.identity, None, |view| view.trial(check.script))?;
        Ok(failure_of(&output).map(|why| Error::task(format!("failed to validate: {why}"))))
    }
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
async fn wait_for(interrupt: &Interrupt, remote: &Remote, who: &Identity, wait: &Wait) -> Result<Option<String>> {
    let (began, mut content) = (Instant::now(), Vec::new());
    loop {
        interrupt.check()?;
        let waited = began.elapsed();
        let is_over = match &wait.condition {
            None => waited >= wait.delay + wait.timeout,
            Some(condition) => {
                waited >= wait.delay && holds(remote, who, condition, &mut content).await? == wait.until_true
            }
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

/// `content` is what the last look read of a file. A log only grows, so the next fetches just the rest.
async fn holds(remote: &Remote, who: &Identity, condition: &Condition, content: &mut Vec<u8>) -> Result<bool> {
    match condition {
        Condition::Port { host, port } => match tokio::time::timeout(ONE_TRY, remote.tunnel(host, *port)).await {
            Ok(Err(error)) if error.failure != Failure::Task => Err(error),
            opened => Ok(matches!(opened, Ok(Ok(_)))),
        },
        Condition::Path { path, pattern: None } => {
            Ok(remote.run_one(who, format!("[ -e {} ]", quote(path)), PATIENCE).await?.status == 0)
        }
        Condition::Path { path, pattern: Some(pattern) } => {
            let (path, had) = (quote(path), content.len());
            let sum = hex::encode(Sha256::digest(&content));
            let script = format!(
                "if [ \"$(head -c {had} -- {path} | sha256sum)\" = '{sum}  -' ] && [ \"$(wc -c <{path})\" -le {LARGEST_FILE} ]; \
                 then printf +; tail -c +{} -- {path}; else printf =; tail -c {LONG_FILE_TAIL} -- {path}; fi",
                had + 1
            );
            let output = remote.run_one(who, script, PATIENCE).await?;
            if !output.stdout.starts_with(b"+") {
                content.clear();
            }
            content.extend(output.stdout.iter().skip(1));
            let regex = python_regex(&format!("(?m){pattern}"))?;
            Ok(output.status == 0 && regex.is_match(&*String::from_utf8_lossy(content)).map_err(too_slow)?)
        }
    }
}

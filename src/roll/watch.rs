//! Looks at a node's process and its restart job, on its host.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::patience::Patience;
use super::roller::Roller;
use crate::host::{Cluster, Job, Member, Node, PATIENCE, Phase, Remote};
use crate::model::{Error, Failure, Result};
use crate::ssh::quote;

/// A host that is shutting down may never answer.
const WHILE_REBOOTING: Duration = Duration::from_secs(10);
/// By then a start script has handed over to the JVM.
const SCRIPT_TIME: Duration = Duration::from_secs(1);
const LOG_LINES: usize = 12;

pub enum JobEnd {
    Done(Job),
    /// The new process lives, does not listen, and does no work.
    Stalled(Job),
    /// The host has booted again, and this is the new connection.
    Rebooted(Arc<Remote>),
}

pub fn member_of<'a>(cluster: &'a Cluster, node: &Node) -> Result<&'a Member> {
    cluster.members.get(&node.id).ok_or_else(|| Error::task("it is not a known node of its cluster").on(&node.host))
}

pub async fn is_alive(cluster: &Cluster, node: &Node) -> Result<bool> {
    let (member, Some(process)) = (member_of(cluster, node)?, &node.process) else { return Ok(false) };
    Ok(member.remote.run_one(&member.admin, process.id.test(), PATIENCE).await?.status == 0)
}

/// The bytes that the processes of a node's unit have read and written.
pub async fn work_done(member: &Member) -> Result<u64> {
    let output =
        member.remote.run_one(&member.admin, format!("k_unit_io {}", quote(&member.node.unit)), PATIENCE).await?;
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.lines().filter_map(|line| line.split_once(": ")?.1.parse::<u64>().ok()).fold(0, u64::saturating_add))
}

impl Roller {
    pub(super) async fn follow_job(&self, member: &Member, timeout: Duration) -> Result<JobEnd> {
        self.follow_restart(member, false, timeout, async || ()).await
    }

    /// `while_starting` runs once, if the new process is not listening yet when it has had time to appear.
    pub(super) async fn follow_restart(
        &self,
        member: &Member,
        may_reboot: bool,
        timeout: Duration,
        while_starting: impl AsyncFnOnce(),
    ) -> Result<JobEnd> {
        let Member { node, remote, admin } = member;
        let limit = if may_reboot { WHILE_REBOOTING } else { Duration::MAX };
        let (mut patience, mut while_starting) = (Patience::new(timeout), Some(while_starting));
        let (mut phase, mut phase_began) = (Phase::Stopping, Instant::now());
        loop {
            let ledger = tokio::time::timeout(limit, remote.ledger(admin)).await.ok();
            let job = match ledger {
                Some(Ok(mut ledger)) => ledger.jobs.remove(&node.unit),
                Some(Err(error)) if !may_reboot || error.failure != Failure::Unreachable => {
                    return Err(error.hint("the restart goes on without kmend; run the same command again to finish"));
                }
                _ => return self.await_boot(member, timeout).await.map(JobEnd::Rebooted),
            };
            let job = job.ok_or_else(|| Error::task("its restart job has vanished").on(&node.host))?;
            let doing = match job.phase {
                _ if !job.is_at_work() => return Ok(JobEnd::Done(job)),
                Phase::Rebooting => return self.await_boot(member, timeout).await.map(JobEnd::Rebooted),
                Phase::Stopping => "its controlled shutdown",
                Phase::Executing => "the command of --exec",
                Phase::Restoring => "it to start again on its old files",
                _ => "the new process to recover its logs and listen",
            };
            if job.phase != phase || job.phase == Phase::Executing {
                (phase, phase_began) = (job.phase, Instant::now());
                patience.progress();
            }
            if let Some(work) =
                while_starting.take_if(|_| phase == Phase::Starting && phase_began.elapsed() > SCRIPT_TIME)
            {
                work().await;
                continue;
            }
            // If the connection has just gone, the next look at the job says so.
            if patience.is_time_to_measure()
                && let Ok(Ok(bytes)) = tokio::time::timeout(limit, work_done(member)).await
            {
                patience.work(bytes);
            }
            if patience.is_spent() && job.phase == Phase::Starting {
                return Ok(JobEnd::Stalled(job));
            }
            if patience.is_spent() {
                let cause = format!("waited {} s without progress for {doing}", timeout.as_secs());
                return Err(Error::task(cause)
                    .hint("the restart goes on without kmend; run the same command again to finish")
                    .on(&node.host));
            }
            self.events.waiting(&node.host, format!("{}: waiting for {doing}", node.unit));
            patience.pause().await;
        }
    }

    async fn await_boot(&self, member: &Member, timeout: Duration) -> Result<Arc<Remote>> {
        let Member { node, remote, admin } = member;
        let old_boot = node.process.as_ref().map_or("", |process| &process.id.boot);
        let patience = Patience::new(timeout);
        self.events.waiting(&node.host, "waiting for the host to boot");
        while !patience.is_spent() {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let fresh = Arc::new(remote.anew());
            let boot =
                fresh.run_one(admin, "k_print /proc/sys/kernel/random/boot_id".into(), Some(WHILE_REBOOTING)).await;
            if boot.is_ok_and(|boot| boot.status == 0 && boot.stdout.trim_ascii() != old_boot.as_bytes()) {
                fresh.lock(admin, &self.holder).await?;
                return Ok(fresh);
            }
        }
        let cause = format!("it has not booted again within {} s", timeout.as_secs());
        Err(Error::unreachable(cause).hint("look at its console; then run the same command again").on(&node.host))
    }
}

/// The telling lines of what the failed process logged.
pub async fn log_of(member: &Member, job: Option<&Job>) -> String {
    let since = job.map_or("-b".to_owned(), |job| format!("--since @{}", job.since));
    let until = job.and_then(|job| job.failed_at).map(|at| format!("--until @{}", at + 1)).unwrap_or_default();
    let mut scripts = vec![format!("journalctl -q -o cat -n 5000 -u {} {since} {until}", quote(&member.node.unit))];
    // A unit that forks logs to a file alone.
    let flags = member.node.process.iter().flat_map(|process| &process.command.flags);
    let folder = flags.filter_map(|flag| flag.strip_prefix("-Dkafka.logs.dir=")).next_back();
    scripts.extend(folder.map(|folder| format!("tail -n 2000 -- {}/server.log", quote(folder))));
    let outputs = member.remote.run(&member.admin, scripts, PATIENCE).await.unwrap_or_default();
    let texts: Vec<_> = outputs.iter().map(|output| String::from_utf8_lossy(&output.stdout)).collect();
    let is_telling = |line: &&str| {
        ["ERROR", "FATAL", "Exception", "Error"].iter().any(|it| line.contains(it)) && !line.starts_with('\t')
    };
    let telling =
        texts.iter().map(|text| text.lines().filter(is_telling).collect::<Vec<_>>()).find(|lines| !lines.is_empty());
    let lines = telling.unwrap_or_else(|| texts.first().map(|text| text.lines().collect()).unwrap_or_default());
    let last = lines.iter().skip(lines.len().saturating_sub(LOG_LINES));
    last.map(|line| format!("\n  | {}", line.chars().take(300).collect::<String>())).collect()
}

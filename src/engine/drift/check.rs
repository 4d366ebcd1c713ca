//! Finds a fleet's drift, and decides what a correction may do about each piece.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::Timestamp;

use super::decide::{Case, Decision};
use super::differences::unknown_targets;
use super::kafka::{Examiner, Running};
use super::precedent::unmended;
use super::trace::{Act, Leash, Pass, Traced, name_of};
use crate::engine::Engine;
use crate::engine::diff::target_name;
use crate::host::{Halt, Node, Staged, State, Target, Viewed};
use crate::model::{
    DRIFT_VERSION, Drift, DriftKind, Error, FIGHT, Failure, HostDrift, HostState, Left, Result, Unchecked, Why,
};
use crate::modules;
use crate::playbook::Directive;

pub struct Checked {
    pub drift: Drift,
    /// For each host, in the engine's order.
    pub leashes: Vec<Leash>,
    /// The edits that the check saw, which are all that a correction may make.
    pub staged: Vec<Staged>,
    pub electable: Vec<Node>,
    /// Whether a correction would do anything beyond an election.
    pub has_work: bool,
}

/// What the fleet as a whole rules out.
struct Limits<'a> {
    no_restart: Option<Left>,
    unchecked: Option<Left>,
    rolled_back: BTreeMap<Target, Left>,
    /// The names of those that the plan has.
    cluster_changes: HashSet<&'a str>,
}

impl Engine {
    /// Asks `look` about each host that has not failed, with the reads of all in one batch.
    pub(super) async fn examine<T>(&mut self, look: impl Fn(&mut Examiner) -> Viewed<T>) -> Vec<Result<T>> {
        let mut answers: Vec<Option<Result<T>>> = self.runs.iter().map(|run| run.failure.clone().map(Err)).collect();
        loop {
            let mut wants = Vec::new();
            for ((run, findings), answer) in self.runs.iter().zip(&self.findings).zip(&mut answers) {
                let (fleet, host, admin) = (&self.site.fleet, &*run.name, &run.admin);
                let mut examiner = Examiner { fleet, host, admin, findings, wants: Vec::new() };
                match answer.is_none().then(|| look(&mut examiner)) {
                    Some(Ok(value)) => *answer = Some(Ok(value)),
                    Some(Err(Halt::Failed(error))) => *answer = Some(Err(error.on(host))),
                    _ => wants.extend(examiner.wants.into_iter().map(|want| (run.name.clone(), want))),
                }
            }
            if wants.is_empty() {
                let unanswered = |host: &str| Err(Error::task("the running Kafka could not be judged").on(host));
                let answers = answers.into_iter().zip(&self.runs);
                return answers.map(|(answer, run)| answer.unwrap_or_else(|| unanswered(&run.name))).collect();
            }
            Box::pin(self.site.fleet.fetch(wants)).await;
        }
    }

    pub(super) async fn check(&mut self, fixes: bool) -> Result<Checked> {
        (self.site.drift, self.plan) = (Some(Pass::Check), None);
        let plan = Box::pin(async { if fixes { self.preview_at_rest().await } else { self.preview().await } }).await?;
        // A host that is in no play has only been looked at by a delegated task.
        let guests = self.guests.clone();
        let is_guest = |host: &str| guests.iter().any(|guest| guest == host);
        let running = self.examine(|it| if is_guest(it.host) { Ok(Running::default()) } else { it.running() }).await;
        // Another host may come to run these in the correction.
        let run_once = self.findings.iter().flat_map(|it| &it.uncertain).filter(|(_, task)| task.run_once);
        let run_once: Vec<_> = run_once.map(|(place, _)| place.clone()).collect();

        let mut drift = Drift { version: DRIFT_VERSION, ..Drift::default() };
        drift.errors.extend(running.iter().filter_map(|it| it.as_ref().err().cloned()));
        // A login that may only read is enough for a check; a correction asks for its rights again.
        let others = plan.errors.iter().filter(|it| it.failure != Failure::Refused && !drift.errors.contains(it));
        drift.errors.extend(others.cloned().collect::<Vec<_>>());
        let unchecked = (!drift.errors.is_empty()).then(|| Why::Unchecked.because("not all hosts could be checked"));
        let holds = self.holds(&running);
        let (rollback, rolled_back) = self.rollbacks(&running);
        let mut no_restart = rollback.or(unchecked.clone()).or_else(|| self.window_is_closed(fixes));
        if no_restart.is_none() && self.is_limited() {
            no_restart = Box::pin(self.rollback_beyond_the_limit(&running)).await;
        }
        let cluster_changes = plan.cluster.iter().map(|change| &*change.target).collect();
        let limits = Limits { no_restart, unchecked: unchecked.clone(), rolled_back, cluster_changes };

        let mut checked =
            Checked { drift, leashes: Vec::new(), staged: Vec::new(), electable: Vec::new(), has_work: false };
        for (host, running) in running.into_iter().enumerate() {
            let (name, findings) = (&self.runs[host].name, &self.findings[host]);
            let skipped = findings.uncertain.keys().chain(&run_once).cloned().collect();
            let mut leash = Leash { skipped, ..Leash::default() };
            for (place, name, value) in &findings.variables {
                leash.variables.entry(place.clone()).or_default().push((name.clone(), value.clone()));
            }
            let state = match running {
                Err(error) => {
                    (leash.is_left_alone, leash.is_unread) = (true, self.runs[host].failure.is_some());
                    if error.failure == Failure::Unreachable { HostState::Unreachable } else { HostState::Failed }
                }
                Ok(running) => {
                    let decision = self.withhold_topics_together(host, self.decide(host, &running, &limits));
                    let mut found = self.differences(host, &running, &decision);
                    if let Some(hold) = &holds[host] {
                        found.iter_mut().for_each(|it| it.left = Some(hold.clone()));
                    } else if let Some(why) = &unchecked {
                        let leaders = found.iter_mut().filter(|it| it.kind == DriftKind::Leaders);
                        leaders.for_each(|it| it.left = Some(why.clone()));
                    } else {
                        checked.electable.extend(running.electable.iter().cloned());
                    }
                    checked.has_work |= found.iter().any(|it| it.left.is_none() && it.kind != DriftKind::Leaders);
                    leash.is_left_alone = holds[host].is_some();
                    leash.withheld = decision.withheld.into_keys().collect();
                    leash.withheld.extend(unknown_targets(&findings.staged).cloned());
                    leash.actions = decision.actions;
                    let what = self.not_checked(host).into_iter().chain(running.not_checked);
                    checked.drift.not_checked.extend(what.map(|what| Unchecked { host: name.clone(), what }));
                    let is_clean = found.iter().all(|it| it.host.is_none());
                    checked.drift.drift.extend(found);
                    if is_clean { HostState::Clean } else { HostState::Drifted }
                }
            };
            checked.drift.hosts.extend((!is_guest(name)).then(|| HostDrift { name: name.clone(), state }));
            checked.leashes.push(leash);
            checked.staged.push(findings.staged.clone());
        }
        // Every host asks for the cluster's changes, and one that may make them is enough.
        let found = &mut checked.drift.drift;
        found.sort_by_key(|it| (it.host.is_none(), it.host.is_none() && it.left.is_some()));
        let mut seen = HashSet::new();
        found.retain(|it| it.host.is_some() || seen.insert((it.target.clone(), it.detail.clone())));
        Ok(checked)
    }

    fn window_is_closed(&self, fixes: bool) -> Option<Left> {
        let (windows, now) = (&self.site.options.hooks.windows, Timestamp::now());
        let message = match (fixes, windows.0.is_empty()) {
            (false, _) => "it needs a restart".to_owned(),
            (true, true) => "it needs a restart, and no --window is given".to_owned(),
            (true, false) if windows.is_open(now) => return None,
            (true, false) => format!("it needs a restart, and the window opens {}", windows.next_opening(now)),
        };
        Some(Why::Restart.because(message))
    }

    /// For each host, the hold on it or on its cluster.
    fn holds(&self, running: &[Result<Running>]) -> Vec<Option<Left>> {
        let clusters = |host: usize| running[host].iter().flat_map(|it| &it.nodes).map(|node| &node.cluster_id);
        let mut on_cluster = BTreeMap::new();
        for (host, findings) in self.findings.iter().enumerate() {
            for hold in findings.holds.iter().filter(|hold| hold.whole_cluster) {
                on_cluster.extend(clusters(host).map(|id| (id, hold)));
            }
        }
        let hold_on = |host: usize| {
            let hold =
                self.findings[host].holds.first().or(clusters(host).find_map(|id| on_cluster.get(id).copied()))?;
            Some(Why::Held.because(hold.describe(&self.runs[host].name)))
        };
        (0..self.runs.len()).map(hold_on).collect()
    }

    /// A change that broke one broker is kept from all, or each run would try it on the next.
    fn rollbacks(&self, running: &[Result<Running>]) -> (Option<Left>, BTreeMap<Target, Left>) {
        let (mut last, mut barred) = (None, BTreeMap::new());
        for (host, running) in self.runs.iter().zip(running) {
            let Some((run, targets)) = running.as_ref().ok().and_then(|it| it.precedent.rolled_back.as_ref()) else {
                continue;
            };
            let next = "change the playbook, or try again with `kmend apply`";
            let why = Why::RolledBack.because(format!("run {run} was rolled back on {}; {next}", host.name));
            barred.extend(targets.iter().map(|target| (target.clone(), why.clone())));
            last = Some(why);
        }
        (last, barred)
    }

    /// No task ran on the hosts that `--limit` leaves out, so it is not known whether theirs was the very same change.
    async fn rollback_beyond_the_limit(&mut self, running: &[Result<Running>]) -> Option<Left> {
        let edits = self.findings.iter().flat_map(|it| it.staged.changes());
        let drifted: BTreeSet<&Target> = edits.map(|(target, _)| target).collect();
        let is_pending =
            running.iter().flatten().flat_map(|it| &it.differences).any(|it| it.kind == DriftKind::Restart);
        if drifted.is_empty() && !is_pending {
            return None;
        }
        let (fleet, mut others) = (&mut self.site.fleet, BTreeSet::new());
        for id in BTreeSet::from_iter(running.iter().flatten().flat_map(|it| &it.nodes).map(|node| &node.cluster_id)) {
            let nodes = fleet.states().get(id).and_then(|state| Some(state.as_ref().ok()?.snapshot.nodes()));
            fleet.meet_peers(id, nodes.as_ref()).await;
            others.extend(fleet.cluster(id).iter().flat_map(|it| it.members.values()).map(|it| it.node.host.clone()));
        }
        self.runs.iter().for_each(|run| _ = others.remove(&run.name));
        let others = Vec::from_iter(others);
        let journals = fleet.observe(&others, |view| view.journal()).await;
        others.iter().zip(journals).find_map(|(host, journal)| {
            let Ok(journal) = journal else {
                return Some(Why::Unchecked.because(format!("the journal of {host} could not be read")));
            };
            let (_, run) = unmended(&journal).into_iter().find(|(target, _)| is_pending || drifted.contains(target))?;
            let next = "run without --limit, or try again with `kmend apply`";
            Some(Why::RolledBack.because(format!("run {run} was rolled back on {host}; {next}")))
        })
    }

    fn decide(&self, host: usize, running: &Running, limits: &Limits) -> Decision {
        let findings = &self.findings[host];
        // A condition that could not be judged was put there to stop what follows it.
        let conditions = findings.uncertain.iter().filter_map(|(place, task)| {
            let step = Traced { name: name_of(task), act: Some(Act::Prerequisite), ..Traced::default() };
            (modules::is_condition(task.module) || matches!(task.directive, Some(Directive::Meta(_))))
                .then_some((place, step))
        });
        let traced = findings.trace.steps.iter().map(|((place, _), step)| match step.act {
            // Only an apply can tell whether it is due.
            Some(Act::Unit(..) | Act::Restart { .. }) if findings.uncertain.contains_key(place) => {
                (place, Traced { act: Some(Act::Command), ..step.clone() })
            }
            _ => (place, step.clone()),
        });
        let traced: Vec<_> = traced.chain(conditions).collect();
        let mut steps: Vec<_> = traced.iter().map(|(place, step)| ((*place).clone(), step)).collect();
        steps.sort_by(|(one, _), (other, _)| one.cmp(other));

        let drifted = findings.staged.changes().filter(|(_, edit)| edit.after != State::Unknown);
        let drifted: BTreeSet<&Target> = drifted.map(|(target, _)| target).collect();
        let written: BTreeSet<&Target> = findings.staged.writes().map(|(target, _)| target).collect();
        let refusal = |target: &Target| match target {
            Target::Topics(request) => self.topics_stay(&request.cluster).or(limits.unchecked.clone()),
            _ if running.unprovable.contains(target) => {
                Some(Why::Step.because("Kafka is stopped, so nothing would prove that it starts with this"))
            }
            _ if written.contains(target) => limits.rolled_back.get(target).cloned(),
            _ if limits.cluster_changes.contains(&*target_name(target)) => limits.unchecked.clone(),
            _ => Some(Why::Playbook.because("it reaches every broker, which --limit rules out")),
        };
        let refused = drifted.iter().filter_map(|target| Some(((*target).clone(), refusal(target)?)));
        let fight = || Why::Reverted.because("restarts have not made it last; find the cause, then run `kmend apply`");
        let fought_over = running.precedent.reverted.iter().filter(|(_, reverts)| reverts.with_restart >= FIGHT);
        let halted = running.precedent.halted.as_ref();
        let halted = halted.map(|run| Why::Step.because(format!("run {run} halted its roll; `kmend apply` goes on")));
        let is_futile = running.precedent.bare_restarts >= FIGHT && running.alters_start.is_empty();
        let no_restart = running.no_restart.clone().or(halted).or(is_futile.then(fight));
        Case {
            steps,
            refused: refused.collect(),
            drifted,
            alters_start: running.alters_start.clone(),
            harmless: running.harmless.difference(&running.alters_start).cloned().collect(),
            fought_over: fought_over.map(|(target, _)| (target.clone(), fight())).collect(),
            no_restart: no_restart.or(limits.no_restart.clone()),
        }
        .decide()
    }
}

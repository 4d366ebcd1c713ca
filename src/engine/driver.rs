//! Takes a group of hosts through a play in step with each other, fetching their reads in batches.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::barrier::Barrier;
use super::cursor::{Cursor, Position};
use super::host_run::{Findings, HostRun, Thread};
use super::once::{Claims, Part};
use super::program::Program;
use super::site::Site;
use super::step::{Context, Stepper};
use crate::host::{Halt, Viewed};
use crate::model::{Error, Result};
use crate::playbook::{Learned, Playbook};
use crate::roll::Settings;

/// A playbook on its hosts. Hosts are known by their index.
pub struct Engine {
    pub(super) site: Site,
    pub(super) playbook: Arc<Playbook>,
    pub(super) programs: Arc<[Program]>,
    pub(super) runs: Vec<HostRun>,
    /// What the pass under way has found.
    pub(super) findings: Vec<Findings>,
    /// In an apply, what the preview found.
    pub(super) plan: Option<Vec<Findings>>,
    /// Each host's, for the current play.
    pub(super) settings: HashMap<usize, Settings>,
    /// What every host knows from the start.
    pub(super) preset: Learned,
    /// The run starts a cluster in which no node ran.
    pub(super) is_cold: bool,
    pub(super) rolls_all: bool,
    pub(super) topics: super::topics::Topics,
    pub(super) claims: Claims,
    /// Those of the pass before.
    pub(super) planned_claims: Claims,
    /// Hosts that are in no play, and that tasks are delegated to.
    pub(super) guests: Vec<String>,
    pub(super) has_local_work: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    /// Each host stops short of its first barrier.
    Park,
    /// Ahead of the others, until it needs what one of them has yet to learn.
    First,
    Together,
    /// Together, and the gate has let them restart together.
    Wave,
}

impl Engine {
    pub fn new(site: Site) -> Result<Self> {
        let playbook = site.playbook.clone().ok_or_else(|| Error::input("there is no playbook to run"))?;
        let programs =
            playbook.plays.iter().zip(&site.play_hosts).map(|(play, hosts)| Program::new(&site, play, hosts));
        let programs = programs.collect::<Result<Arc<[_]>>>()?;
        let (runs, findings, plan, settings, preset, is_cold, rolls_all) = Default::default();
        let (claims, planned_claims, guests, has_local_work, topics) = Default::default();
        let mut engine = Self {
            site,
            playbook,
            programs,
            runs,
            findings,
            plan,
            settings,
            preset,
            is_cold,
            rolls_all,
            claims,
            planned_claims,
            guests,
            has_local_work,
            topics,
        };
        engine.rewind();
        for run in &engine.runs {
            engine.site.fleet.add(&run.name)?;
        }
        if engine.runs.is_empty() { Err(engine.site.no_hosts()) } else { Ok(engine) }
    }

    /// Puts every host back at the start.
    pub(super) fn rewind(&mut self) {
        let names: indexmap::IndexSet<&String> =
            self.programs.iter().flat_map(|program| program.hosts.iter()).chain(&self.guests).collect();
        self.runs = names.into_iter().enumerate().map(|(index, name)| self.fresh_run(index, name)).collect();
        self.findings = self.runs.iter().map(|_| Findings::default()).collect();
        (self.planned_claims, self.has_local_work) = (std::mem::take(&mut self.claims), false);
    }

    pub(super) fn fresh_run(&self, index: usize, name: &str) -> HostRun {
        let thread = Thread { host: name.to_owned(), index, learned: self.preset.clone(), ..Thread::default() };
        HostRun { name: name.to_owned(), thread, ..HostRun::default() }
    }

    /// Returns the play's hosts.
    pub(super) fn begin_play(&mut self, play: usize) -> Result<Vec<usize>> {
        let indexes: HashMap<&str, usize> =
            self.runs.iter().enumerate().map(|(index, run)| (&*run.name, index)).collect();
        let hosts: Vec<usize> =
            self.programs[play].hosts.iter().filter_map(|name| indexes.get(name.as_str()).copied()).collect();
        for &host in &hosts {
            let run = &mut self.runs[host];
            let (thread, declared) = (&mut run.thread, &self.playbook.plays[play]);
            (thread.cursor, thread.handlers) = (Cursor::new(&declared.steps), declared.handlers.clone());
            (thread.notified, thread.registered, thread.task, run.restarted) = Default::default();
            thread.learned.leave_play();
            let settings = self.site.settings(&run.name, Some(declared));
            self.settings.insert(host, settings.map_err(|error| error.on(&run.name))?);
        }
        Ok(hosts)
    }

    /// For `hostvars`. A host that waits for its turn shows what the preview says it will have learned by `at`.
    fn others(&self, play: usize, at: Position) -> Arc<HashMap<String, Learned>> {
        let at = (play, at);
        let learned = |HostRun { thread, .. }: &HostRun| {
            let (mut learned, own) = (thread.learned.clone(), (play, thread.cursor.position()));
            if let Some(plan) = self.plan.as_ref().filter(|_| own < at && !thread.cursor.is_done()) {
                for (_, name, value) in plan[thread.index].variables.iter().filter(|(it, ..)| own <= *it && *it < at) {
                    learned.set(name, value.clone());
                }
            }
            (thread.host.clone(), learned)
        };
        Arc::new(self.runs.iter().map(learned).collect())
    }

    /// Runs `work` on each of the hosts' steppers. A failure goes to its host.
    pub(super) fn step_hosts<I, T>(
        &mut self,
        play: usize,
        inputs: Vec<(usize, I)>,
        mut work: impl FnMut(&mut Stepper, I) -> Viewed<T>,
    ) -> Vec<(usize, Viewed<T>)> {
        let at = inputs.first().map(|(host, _)| self.runs[*host].thread.cursor.position()).unwrap_or_default();
        let others = self.others(play, at);
        let context = Context {
            site: &self.site,
            play_index: play,
            play: &self.playbook.plays[play],
            program: &self.programs[play],
            others,
            has_local_work: self.has_local_work,
            is_cold: self.is_cold,
        };
        let mut results = Vec::new();
        for (host, input) in inputs {
            let mut stepper = Stepper {
                context: &context,
                run: &mut self.runs[host],
                findings: &mut self.findings[host],
                plan: self.plan.as_ref().map(|plan| &plan[host]),
                waivers: &self.settings[&host].waivers,
                is_lookahead: false,
                wants: Vec::new(),
            };
            let result = work(&mut stepper, input);
            if let Err(Halt::Failed(error)) = &result {
                stepper.run.failure = Some(error.clone().on(&stepper.run.name));
            }
            results.push((host, result));
        }
        results
    }

    /// In an apply, the first failure ends the run. A preview goes on with the other hosts.
    pub(super) async fn drive(&mut self, play: usize, group: &[usize], mut pace: Pace) -> Result<()> {
        let mut parked = BTreeSet::new();
        loop {
            self.end_other_batches(play, group, pace);
            let doom = self.spread_doom(group);
            if doom.is_some() && pace == Pace::Park {
                // No turn will come, and the `always` sections must run.
                (pace, parked) = (Pace::Together, BTreeSet::new());
            }
            if let Some(error) = self.runs.iter().find_map(|run| run.failure.clone()).filter(|_| self.plan.is_some()) {
                return Err(doom.unwrap_or(error));
            }
            let is_active = |host: &&usize| {
                !self.runs[**host].is_done() && self.runs[**host].failure.is_none() && !parked.contains(*host)
            };
            let active: Vec<_> =
                group.iter().filter(is_active).map(|host| (self.runs[*host].thread.cursor.position(), *host)).collect();
            let Some((at, _)) = active.iter().min() else { return doom.map_or(Ok(()), Err) };
            let here: Vec<usize> = active.iter().filter(|(own, _)| own == at).map(|(_, host)| *host).collect();
            let mut due = Vec::new();
            for &host in &here {
                match self.part_of(play, host, &here, pace) {
                    // Even if it names the host itself: other hosts may edit the same file before this one's turn.
                    Part::Run if pace == Pace::Park && self.is_at_delegated_change(host) => drop(parked.insert(host)),
                    Part::Run => due.push((host, ())),
                    Part::Follow => {}
                    Part::Stop if pace == Pace::First => return Ok(()),
                    Part::Stop => drop(parked.insert(host)),
                }
            }

            let mut wants = Vec::new();
            let stepped = self.step_hosts(play, due, |stepper, ()| {
                let result = stepper.run_step();
                if matches!(result, Err(Halt::Unread)) {
                    let ahead = stepper.look_ahead();
                    wants.extend(stepper.wants.drain(..).chain(ahead).map(|want| (stepper.run.name.clone(), want)));
                }
                result
            });
            let mut barriers = Vec::new();
            for (host, result) in stepped {
                match result {
                    Ok(Some(_)) | Err(Halt::Unknown) if pace == Pace::Park => drop(parked.insert(host)),
                    Ok(Some(Barrier { delegate: Some(name), .. }))
                        if pace == Pace::First && self.is_under_way(&name) =>
                    {
                        return Ok(());
                    }
                    Ok(Some(barrier)) => barriers.push((host, barrier)),
                    Err(Halt::Unknown) if pace == Pace::First => return Ok(()),
                    Err(Halt::Unknown) => self.runs[host].failure = Some(self.cannot_know(play, host)),
                    Ok(None) | Err(_) => {}
                }
            }
            // Barriers are reached again at no cost, and are then passed by all hosts together.
            if !wants.is_empty() {
                self.site.fleet.fetch(wants).await;
            } else if !barriers.is_empty()
                && group.iter().all(|host| self.runs[*host].failure.is_none() || self.plan.is_none())
            {
                Box::pin(self.settle_topics()).await?;
                Box::pin(self.pass_all(play, barriers, group, pace)).await?;
            }
            self.pause_for_retries(group).await?;
        }
    }

    async fn pass_all(
        &mut self,
        play: usize,
        mut barriers: Vec<(usize, Barrier)>,
        group: &[usize],
        pace: Pace,
    ) -> Result<()> {
        let task = barriers.first().and_then(|(host, _)| self.runs[*host].thread.current_task());
        barriers.truncate(task.and_then(|task| task.throttle).unwrap_or(usize::MAX));
        let handed: Vec<_> = barriers.iter().filter_map(|(host, it)| Some((*host, it.delegate.clone()?))).collect();
        barriers.retain(|(_, barrier)| barrier.is_needed());
        if !barriers.is_empty() {
            self.pass_barriers(play, barriers, pace).await?;
        }
        for (host, name) in handed {
            if self.plan.is_none() || self.runs.iter().all(|run| run.failure.is_none()) {
                Box::pin(self.delegate(play, host, &name, group, pace)).await?;
            }
        }
        Ok(())
    }

    /// Once a host has failed for good, the hosts beside it have only their `always` sections left too.
    fn spread_doom(&mut self, group: &[usize]) -> Option<Error> {
        let doom = group.iter().find_map(|host| self.runs[*host].thread.cursor.doom())?.clone();
        for &host in group {
            let run = &mut self.runs[host];
            if !run.is_done() && run.thread.cursor.doom().is_none() && run.thread.cursor.abandon(doom.clone()) {
                run.discard_staged();
            }
        }
        Some(doom)
    }

    pub(super) fn cannot_know(&self, play: usize, host: usize) -> Error {
        let error = match self.plan {
            Some(_) => Error::task("this task needs a result from a host whose turn has not come")
                .hint("gather such results in an earlier play"),
            None => Error::input("a keyword of this task depends on a result that only an apply has"),
        };
        self.at_current_task(play, host, error)
    }

    pub(super) fn at_current_task(&self, play: usize, host: usize, error: Error) -> Error {
        let at = self.runs[host].thread.current_task().map(|task| &task.location);
        error.at(at.unwrap_or(&self.playbook.plays[play].location)).on(&self.runs[host].name)
    }
}

impl Stepper<'_> {
    /// Steps through a loop's items, up to the next step.
    fn run_step(&mut self) -> Viewed<Option<Barrier>> {
        let at = self.place();
        loop {
            match self.step()? {
                None if self.place() == at && self.run.thread.task.pause.is_none() => self.wants.clear(),
                stop => return Ok(stop),
            }
        }
    }
}

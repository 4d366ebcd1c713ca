//! Takes a group of hosts through a play in step with each other, fetching their reads in batches.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::barrier::Barrier;
use super::host_run::{Findings, HostRun};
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
        let (runs, findings, plan, settings, preset, is_cold, rolls_all, topics) = Default::default();
        let mut engine =
            Self { site, playbook, programs, runs, findings, plan, settings, preset, is_cold, rolls_all, topics };
        engine.rewind();
        for run in &engine.runs {
            engine.site.fleet.add(&run.name)?;
        }
        if engine.runs.is_empty() { Err(engine.site.no_hosts()) } else { Ok(engine) }
    }

    /// Puts every host back at the start.
    pub(super) fn rewind(&mut self) {
        let names: indexmap::IndexSet<&String> =
            self.programs.iter().flat_map(|program| program.hosts.iter()).collect();
        let run = |name: &String| HostRun { name: name.clone(), learned: self.preset.clone(), ..HostRun::default() };
        self.runs = names.into_iter().map(run).collect();
        self.findings = self.runs.iter().map(|_| Findings::default()).collect();
    }

    /// Returns the play's hosts.
    pub(super) fn begin_play(&mut self, play: usize) -> Result<Vec<usize>> {
        let indexes: HashMap<&str, usize> =
            self.runs.iter().enumerate().map(|(index, run)| (&*run.name, index)).collect();
        let hosts: Vec<usize> =
            self.programs[play].hosts.iter().filter_map(|name| indexes.get(name.as_str()).copied()).collect();
        for &host in &hosts {
            let run = &mut self.runs[host];
            (run.at, run.notified, run.restarted) = Default::default();
            let settings = self.site.settings(&run.name, Some(&self.playbook.plays[play]));
            self.settings.insert(host, settings.map_err(|error| error.on(&run.name))?);
        }
        Ok(hosts)
    }

    /// For `hostvars`. A host that waits for its turn shows what the preview says it will have learned by `at`.
    fn others(&self, play: usize, at: usize) -> Arc<HashMap<String, Learned>> {
        let learned = |(host, run): (usize, &HostRun)| {
            let mut learned = run.learned.clone();
            let foreseen =
                self.plan.iter().flat_map(|plan| &plan[host].variables).take(if run.at < at { usize::MAX } else { 0 });
            for (_, name, value) in foreseen.filter(|(place, ..)| ((play, run.at)..(play, at)).contains(place)) {
                learned.set(name, value.clone());
            }
            (run.name.clone(), learned)
        };
        Arc::new(self.runs.iter().enumerate().map(learned).collect())
    }

    /// Runs `work` on each of the hosts' steppers. A failure goes to its host.
    pub(super) fn step_hosts<I, T>(
        &mut self,
        play: usize,
        inputs: Vec<(usize, I)>,
        mut work: impl FnMut(&mut Stepper, I) -> Viewed<T>,
    ) -> Vec<(usize, Viewed<T>)> {
        let at = inputs.first().map_or(0, |(host, _)| self.runs[*host].at);
        let others = self.others(play, at);
        let context = Context {
            site: &self.site,
            play_index: play,
            play: &self.playbook.plays[play],
            program: &self.programs[play],
            others,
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
    pub(super) async fn drive(&mut self, play: usize, group: &[usize], pace: Pace) -> Result<()> {
        let end = self.programs[play].instructions.len();
        let mut parked = BTreeSet::new();
        loop {
            if let Some(error) = self.runs.iter().find_map(|run| run.failure.clone()).filter(|_| self.plan.is_some()) {
                return Err(error);
            }
            let is_active = |host: &&usize| {
                self.runs[**host].at < end && self.runs[**host].failure.is_none() && !parked.contains(*host)
            };
            let Some(at) = group.iter().filter(is_active).map(|host| self.runs[*host].at).min() else { return Ok(()) };
            let due = group
                .iter()
                .filter(is_active)
                .filter(|host| self.runs[**host].at == at)
                .map(|host| (*host, ()))
                .collect();

            let mut wants = Vec::new();
            let stepped = self.step_hosts(play, due, |stepper, ()| {
                let result = stepper.run_instruction();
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
                Box::pin(self.pass_barriers(play, barriers, pace)).await?;
            }
            self.pause_for_retries(group).await?;
        }
    }

    pub(super) fn cannot_know(&self, play: usize, host: usize) -> Error {
        let error = match self.plan {
            Some(_) => Error::task("this task needs a result from a host whose turn has not come")
                .hint("gather such results in an earlier play"),
            None => Error::input("a keyword of this task depends on a result that only an apply has"),
        };
        let at = self.programs[play].instructions[self.runs[host].at].task().map(|task| &task.location);
        error.at(at.unwrap_or(&self.playbook.plays[play].location)).on(&self.runs[host].name)
    }

    async fn pause_for_retries(&mut self, group: &[usize]) -> Result<()> {
        let mut longest = None;
        for &host in group {
            let run = &mut self.runs[host];
            if let Some(pause) = run.pause.take() {
                longest = longest.max(Some(pause));
                self.site
                    .events
                    .waiting(&run.name, format!("trying again in {} s, after try {}", pause.as_secs(), run.tries));
                self.site.fleet.forget_probes(&run.name);
            }
        }
        if let Some(pause) = longest {
            tokio::time::sleep(pause).await;
            self.site.interrupt.check()?;
        }
        Ok(())
    }
}

impl Stepper<'_> {
    /// Steps through a loop's items, up to the next instruction.
    fn run_instruction(&mut self) -> Viewed<Option<Barrier>> {
        let at = self.run.at;
        loop {
            match self.step()? {
                None if self.run.at == at && self.run.pause.is_none() => self.wants.clear(),
                stop => return Ok(stop),
            }
        }
    }
}

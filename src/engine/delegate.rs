//! `delegate_to`: for one item, a host lends its thread to another's machine.
//!
//! So the task meets that machine's staged view, guards and plan. What it stages there is committed at once.

use super::barrier::Barrier;
use super::binding::unplanned;
use super::driver::{Engine, Pace};
use super::host_run::Findings;
use super::step::{Call, Stepper};
use crate::host::{Halt, Viewed};
use crate::model::{Error, Gap, Result};
use crate::modules;
use crate::playbook::{LOCALHOST, to_text};

impl Stepper<'_> {
    /// The host that the call is for, if that is not the one whose machine this is.
    pub fn delegate_of(&self, call: &Call) -> Viewed<Option<String>> {
        let Some(template) = call.task.delegate_to.as_ref().filter(|_| call.task.directive.is_none()) else {
            return Ok(None);
        };
        let name = match call.scope.render(template)?.filter(|name| !name.is_none()).as_ref().map(to_text) {
            Some(name) if name.is_empty() || name.starts_with('-') || name.contains(char::is_whitespace) => {
                return Err(Error::input(format!("`delegate_to` gives `{name}`, which is no host's name")).into());
            }
            Some(name) if name == "127.0.0.1" && !self.context.site.variables.has_host(&name) => LOCALHOST.to_owned(),
            Some(name) => name,
            None => self.run.thread.host.clone(),
        };
        Ok(Some(name).filter(|name| *name != self.run.name))
    }

    /// The delegate may look at this host, so what is staged here is committed first.
    pub fn hand_over(&mut self, call: &Call, delegate: String) -> Viewed<Option<Barrier>> {
        let commit = if modules::only_looks(call.task.module) { None } else { self.commit_so_far()? };
        Ok(Some(Barrier { delegate: Some(delegate), ..commit.unwrap_or_default() }))
    }

    /// The roll could neither order such a restart nor write the broker's files before it.
    pub fn refuse_if_delegated(&self) -> Result<()> {
        if !self.run.is_delegate() {
            return Ok(());
        }
        let error = Error::input(format!("a task of {} would stop Kafka here, by `delegate_to`", self.run.thread.host));
        Err(error.hint("let each broker restart itself; kmend takes them one at a time").lacking(Gap::Feature))
    }
}

impl Engine {
    pub(super) fn is_at_delegated_change(&self, host: usize) -> bool {
        let task = self.runs[host].thread.current_task();
        task.is_some_and(|task| task.delegate_to.is_some() && !modules::only_looks(task.module))
    }

    /// Whether the host has yet to finish the current play.
    pub(super) fn is_under_way(&self, name: &str) -> bool {
        self.runs.iter().any(|run| run.name == name && !run.is_done())
    }

    /// Runs the current item of `origin` on the host called `name`. `group` are the hosts whose turn it is.
    pub(super) async fn delegate(
        &mut self,
        play: usize,
        origin: usize,
        name: &str,
        group: &[usize],
        pace: Pace,
    ) -> Result<()> {
        let target = match self.delegate_named(play, name) {
            Ok(target) => target,
            Err(error) => {
                self.runs[origin].failure = Some(self.at_current_task(play, origin, error));
                return Ok(());
            }
        };
        let Some(task) = self.runs[origin].thread.current_task().cloned() else { return Ok(()) };
        let (acts, is_waiting) = (!modules::only_looks(task.module), !self.runs[target].is_done());
        // What a host has staged is written at its own turn.
        let withheld =
            (acts && is_waiting && !group.contains(&target)).then(|| std::mem::take(&mut self.runs[target].staged));
        let (own_failure, learned) = (self.runs[target].failure.take(), self.runs[origin].thread.learned.clone());
        let known_variables = self.findings[target].variables.len();
        let place = (play, self.runs[origin].thread.cursor.position());

        self.swap_threads(origin, target);
        let mut ran = self.see_through(play, target, pace, |stepper| stepper.step()).await;
        if acts && ran.is_ok() && self.runs[target].failure.is_none() {
            ran = self.see_through(play, target, pace, |stepper| stepper.commit_so_far()).await;
        }
        self.swap_threads(origin, target);

        self.runs[origin].failure = std::mem::replace(&mut self.runs[target].failure, own_failure);
        if let Some(staged) = withheld {
            self.runs[target].staged = staged;
        }
        let variables = self.findings[target].variables.split_off(known_variables);
        if task.delegate_facts {
            self.runs[origin].thread.learned = learned;
        }
        for (place, name, value) in variables {
            let owner = if task.delegate_facts && task.register.as_ref() != Some(&name) { target } else { origin };
            self.runs[owner].thread.learned.set(&name, value.clone());
            self.findings[owner].variables.push((place, name, value));
        }
        let exit = self.findings[target].exits.remove(&place);
        self.findings[origin].exits.extend(exit.map(|exit| (place, exit)));
        let delegate = &self.runs[target];
        if acts
            && name == LOCALHOST
            && (delegate.after_opaque || delegate.staged.changes().next().is_some() || delegate.commits > 0)
        {
            self.has_local_work = true;
            if self.plan.is_some() {
                self.playbook.forget_files();
            }
        }
        if self.runs[origin].thread.task.pause.is_some() {
            self.look_anew(target).await?;
        }
        ran
    }

    fn swap_threads(&mut self, one: usize, other: usize) {
        if let Ok([one, other]) = self.runs.get_disjoint_mut([one, other]) {
            std::mem::swap(&mut one.thread, &mut other.thread);
        }
    }

    /// Does some work on one host, with the reads and the barrier that it needs.
    async fn see_through(
        &mut self,
        play: usize,
        host: usize,
        pace: Pace,
        work: impl Fn(&mut Stepper) -> Viewed<Option<Barrier>>,
    ) -> Result<()> {
        loop {
            let mut wants = Vec::new();
            let stepped = self.step_hosts(play, vec![(host, ())], |stepper, ()| {
                let result = work(stepper);
                wants.extend(stepper.wants.drain(..).map(|want| (stepper.run.name.clone(), want)));
                result
            });
            match stepped.into_iter().next().map(|(_, result)| result) {
                Some(Err(Halt::Unread)) => self.site.fleet.fetch(wants).await,
                Some(Ok(Some(barrier))) => {
                    return Box::pin(self.pass_barriers(play, vec![(host, barrier)], pace)).await;
                }
                Some(Err(Halt::Unknown)) => {
                    self.runs[host].failure = Some(self.cannot_know(play, host));
                    return Ok(());
                }
                _ => return Ok(()),
            }
        }
    }

    /// A host that no play has joins the run in the preview, and so the plan.
    fn delegate_named(&mut self, play: usize, name: &str) -> Result<usize> {
        let index = match self.runs.iter().position(|run| run.name == name) {
            Some(index) => index,
            None if self.plan.is_some() => return Err(unplanned(&format!("a task on {name}"))),
            None => {
                self.site.fleet.add(name)?;
                self.guests.push(name.to_owned());
                self.runs.push(self.fresh_run(self.runs.len(), name));
                self.findings.push(Findings::default());
                self.runs.len() - 1
            }
        };
        self.settings.insert(index, self.site.settings(name, Some(&self.playbook.plays[play]))?);
        Ok(index)
    }
}

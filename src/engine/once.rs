//! `run_once`: one host of each batch runs the task, and the others take its result.
//!
//! That is the batch's first host, as in Ansible, unless it waits for its turn in a roll. The task then falls to the
//! first host that reaches it, since only there have the tasks before it run.

use std::collections::HashMap;

use super::driver::{Engine, Pace};
use super::flow::FAILED_TASK;
use super::host_run::Place;
use super::step::Stepper;
use crate::model::Error;

/// How a task ended that did not lead on to the next.
#[derive(Clone)]
pub enum Exit {
    Failed(Error),
    Ended,
}

/// Who has taken on each task, by its place, its own text's place and the batch.
pub type Claims = HashMap<(Place, String, usize), usize>;

pub enum Part {
    Run,
    /// It has taken the result, or will once the runner has it.
    Follow,
    /// It must not go on at this pace.
    Stop,
}

impl Stepper<'_> {
    /// Whether the current task runs once, and the preview had it on another host.
    pub fn is_standing_in(&self) -> bool {
        let runs_once = !self.run.is_delegate() && self.run.thread.current_task().is_some_and(|task| task.run_once);
        runs_once && self.plan.is_some_and(|plan| !plan.ran_once.contains(&self.place()))
    }
}

impl Engine {
    /// `due` are the hosts that are at the same position as this one.
    pub(super) fn part_of(&mut self, play: usize, host: usize, due: &[usize], pace: Pace) -> Part {
        let thread = &self.runs[host].thread;
        let Some(task) = thread.current_task().filter(|task| task.run_once) else { return Part::Run };
        let place = (play, thread.cursor.position());
        let batch = if task.ends_play() { 0 } else { self.programs[play].batch_of(&thread.host) };
        let key = (place.clone(), task.location.to_string(), batch);
        match self.claims.get(&key).copied().filter(|runner| *runner != host) {
            Some(runner) if self.runs[runner].thread.cursor.position() > place.1 => {
                self.take_result(host, runner, place);
                return Part::Follow;
            }
            Some(runner) if due.contains(&runner) => return Part::Follow,
            _ => {}
        }
        let is_planned = self.plan.as_ref().is_none_or(|plan| plan[host].ran_once.contains(&place));
        // The task may rely on what all hosts do before it.
        let is_ahead = || self.runs.iter().any(|run| !run.is_done() && run.thread.cursor.position() < place.1);
        if pace == Pace::Park && !is_planned || pace == Pace::First && is_ahead() {
            return Part::Stop;
        }
        self.claims.insert(key, host);
        self.findings[host].ran_once.insert(place);
        Part::Run
    }

    fn take_result(&mut self, host: usize, runner: usize, place: Place) {
        let found = &self.findings[runner];
        let variables: Vec<_> = found.variables.iter().filter(|(at, ..)| *at == place).cloned().collect();
        let exit = found.exits.get(&place).cloned();
        self.step_hosts(place.0, vec![(host, (variables, exit))], |stepper, (variables, exit)| {
            let may_fail = variables.iter().any(|(_, name, _)| name == FAILED_TASK) && exit.is_none();
            variables.into_iter().for_each(|(_, name, value)| stepper.set_variable(&name, value));
            if may_fail {
                stepper.allow_for_failure();
            }
            Ok(match exit {
                Some(exit) => stepper.exit(exit),
                None => stepper.advance(),
            })
        });
    }
}

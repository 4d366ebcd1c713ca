//! `run_once`: one host of each batch runs the task, and the others take its result.
//!
//! That is the batch's first host, as in Ansible, unless it waits for its turn in a roll. The task then falls to the
//! first host that reaches it, since only there have the tasks before it run.

use std::collections::HashMap;

use super::driver::{Engine, Pace};
use super::flow::FAILED_TASK;
use super::host_run::{Findings, Place};
use super::step::Stepper;
use crate::model::Error;
use crate::playbook::Var;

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
        if thread.cursor.handler().is_some_and(|key| !thread.notified.contains_key(key)) {
            return Part::Run;
        }
        let place = (play, thread.cursor.position());
        let key = (place.clone(), task.location.to_string(), self.programs[play].batch_of(&thread.host));
        let planned = self.planned_claims.get(&key).copied().filter(|_| self.plan.is_some());
        // The condition is the first host's to judge, so a stand-in's "skipped" settles nothing.
        let counts = |runner: &usize| {
            *runner != host
                && (planned.is_none_or(|it| it == *runner) || !self.findings[*runner].skipped_once.contains(&place))
        };
        match self.claims.get(&key).copied().filter(counts) {
            Some(runner) if self.runs[runner].thread.cursor.position() > place.1 => {
                let result = result_of(&self.findings[runner], &place);
                return self.take_result(play, host, result);
            }
            Some(runner) if due.contains(&runner) => return Part::Follow,
            _ => {}
        }
        if let Some(first) = planned.filter(|first| *first != host).zip(self.plan.as_ref()).map(|(it, plan)| &plan[it])
            && first.skipped_once.contains(&place)
        {
            let result = result_of(first, &place);
            return self.take_result(play, host, result);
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

    /// `end_play` leaves out the later batches, and in a roll every batch whose turn has not come.
    pub(super) fn end_other_batches(&mut self, play: usize, group: &[usize], pace: Pace) {
        let Some(&ender) = group.iter().find(|host| self.runs[**host].thread.has_ended_play) else { return };
        self.runs[ender].thread.has_ended_play = false;
        let (program, is_applied) = (&self.programs[play], self.plan.is_some());
        let last = program.batch_of(&self.runs[ender].name);
        for (host, run) in self.runs.iter_mut().enumerate().filter(|(_, run)| !run.is_done()) {
            let batch = program.batch_of(&run.name);
            if pace == Pace::Wave && (batch == last || group.contains(&host)) || pace != Pace::Wave && batch <= last {
                continue;
            }
            run.thread.task = Default::default();
            run.thread.cursor.end();
            if is_applied {
                run.discard_staged();
                run.thread.cursor.advance();
            }
        }
    }

    fn take_result(&mut self, play: usize, host: usize, result: Shared) -> Part {
        self.step_hosts(play, vec![(host, result)], |stepper, (variables, exit)| {
            stepper.run.thread.drop_notice();
            let may_fail = variables.iter().any(|(name, _)| name == FAILED_TASK) && exit.is_none();
            variables.into_iter().for_each(|(name, value)| stepper.set_variable(&name, value));
            if may_fail {
                stepper.allow_for_failure();
            }
            Ok(match exit {
                Some(exit) => stepper.exit(exit),
                None => stepper.advance(),
            })
        });
        Part::Follow
    }
}

/// The variables that a task set, and where it led.
type Shared = (Vec<(String, Var)>, Option<Exit>);

fn result_of(runner: &Findings, place: &Place) -> Shared {
    let variables = runner.variables.iter().filter(|(at, ..)| at == place);
    (variables.map(|(_, name, value)| (name.clone(), value.clone())).collect(), runner.exits.get(place).cloned())
}

//! Where drift reaches into a play: it notes what each task would do, and lets through only what it has decided on.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::engine::host_run::Place;
use crate::engine::judge::never_holds;
use crate::engine::notices::bare_result;
use crate::engine::step::{Call, Stepper};
use crate::host::{Effects, Memo, State, Target};
use crate::modules::{self, Action, Args, Outcome, Verb};
use crate::playbook::{Step, Task, Var};

/// In neither does an opaque step run.
pub enum Pass {
    Check,
    Fix(HashMap<String, Leash>),
}

/// What a correction may do on one host.
#[derive(Debug, Default)]
pub struct Leash {
    /// No task runs here.
    pub is_left_alone: bool,
    /// Not even for its facts.
    pub is_unread: bool,
    pub skipped: BTreeSet<Place>,
    /// What the check learned, which stands in for the tasks that do not run.
    pub variables: BTreeMap<Place, Vec<(String, Var)>>,
    pub withheld: BTreeSet<Target>,
    /// What tasks may start, stop or restart. The items of a loop share a place.
    pub actions: BTreeSet<(Place, String)>,
}

/// The tasks that had something to do, by their place and their loop's item.
#[derive(Default)]
pub struct Trace {
    pub steps: BTreeMap<(Place, usize), Traced>,
    /// The files that tasks look after, whether or not they have drifted.
    pub files: BTreeSet<String>,
    /// The units that tasks declare `stopped`.
    pub stopped: BTreeSet<String>,
    /// The registered names of the tasks that had edits to make.
    edited: BTreeSet<String>,
    /// The includes whose `when` holds only because of those.
    prompted: BTreeSet<Place>,
}

#[derive(Clone, Debug, Default)]
pub struct Traced {
    /// The task's name and line.
    pub name: String,
    pub targets: Vec<Target>,
    pub act: Option<Act>,
    pub handler: Option<String>,
    pub notifies: Vec<String>,
    pub register: Option<String>,
    /// Its `when`, or that of an include around it, holds only because a registered task changed something.
    pub follows_a_change: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Act {
    /// A wait, or a command that is declared to change nothing.
    Look,
    /// It would run at every apply.
    Command,
    /// It has found something missing, such as a package, that later tasks may build on.
    Prerequisite,
    Unit(Verb, String),
    Restart {
        is_owed: bool,
    },
}

impl Act {
    /// The same in a check and in its correction.
    pub fn deed(&self) -> String {
        if let Self::Unit(verb, unit) = self { format!("{} {unit}", verb.word()) } else { String::new() }
    }
}

pub fn name_of(task: &Task) -> String {
    format!("`{}` ({})", task.name, task.location)
}

impl<'a> Stepper<'a> {
    fn leash(&self) -> Option<&'a Leash> {
        match self.context.site.drift.as_ref()? {
            Pass::Check => None,
            Pass::Fix(leashes) => leashes.get(&self.run.name),
        }
    }

    /// Moves past what a correction leaves out. Returns whether it did.
    pub fn passes_over(&mut self) -> bool {
        if self.context.site.drift.is_some() {
            // Only a step that drift never runs could have made these sure.
            self.run.thread.notified.retain(|_, notice| notice.is_sure);
        }
        let Some(leash) = self.leash() else { return false };
        let place = self.place();
        let leaves_play = match self.run.thread.cursor.step() {
            Some(Step::GatherFacts) if !leash.is_unread => return false,
            _ if self.run.is_delegate() => return false,
            _ if leash.is_left_alone => true,
            _ if leash.skipped.contains(&place) || self.is_standing_in() => false,
            _ => return false,
        };
        let is_passed = |(play, at): &Place| *play == place.0 && (leaves_play || at.starts_with(&place.1));
        for (name, value) in
            leash.variables.range(&place..).take_while(|(at, _)| is_passed(at)).flat_map(|(_, all)| all)
        {
            self.set_variable(name, value.clone());
        }
        self.advance();
        if leaves_play {
            self.run.thread.cursor = Default::default();
        }
        true
    }

    /// Takes from a module's result what drift may not do. Returns whether it was an opaque step, which has no result.
    pub fn restrain(&mut self, call: &Call, outcome: &mut Outcome, effects: &mut Effects) -> bool {
        let Some(pass) = &self.context.site.drift else { return false };
        let act = outcome.action.as_ref().map(|action| self.act_of(call, outcome, action));
        if matches!(pass, Pass::Check) && !self.is_lookahead {
            self.trace(call, outcome, effects, act.clone());
        }
        if matches!(act, Some(Act::Look | Act::Command | Act::Prerequisite)) {
            self.note_uncertain();
            if matches!(pass, Pass::Check) {
                self.run.after_opaque |= act != Some(Act::Look);
                effects.edits.retain(|target| target.path().is_some());
                effects.edits.edits_mut().for_each(|(_, edit)| edit.after = State::Unknown);
                self.run.staged.extend(std::mem::take(&mut effects.edits));
            }
            return true;
        }
        if let Some(leash) = self.leash() {
            effects.edits.retain(|target| !leash.withheld.contains(target));
            if act.is_some_and(|act| !leash.actions.contains(&(self.place(), act.deed()))) {
                (outcome.action, outcome.changed) = (None, false);
            }
        }
        false
    }

    /// Whether drift takes a delegated task for an opaque step: it cannot weigh one host's edit against another's.
    pub fn keeps_at_home(&mut self, call: &Call) -> bool {
        let Some(pass) = self.context.site.drift.as_ref().filter(|_| !modules::only_looks(call.task.module)) else {
            return false;
        };
        if matches!(pass, Pass::Check) && !self.is_lookahead {
            let is_look = modules::only_waits(call.task.module) || never_holds(&call.task.changed_when);
            self.run.after_opaque |= !is_look;
            self.trace(
                call,
                &Outcome::default(),
                &Effects::default(),
                Some(if is_look { Act::Look } else { Act::Command }),
            );
        }
        self.note_uncertain();
        true
    }

    fn act_of(&self, call: &Call, outcome: &Outcome, action: &Action) -> Act {
        let task = &call.task;
        let is_asked_for = modules::acts_blindly(task.module)
            && !["creates", "removes"].iter().any(|check| task.args.contains_key(*check));
        let state = || Args { task, scope: &call.scope }.text("state").ok().flatten();
        match action {
            // Someone has stopped it, and to restart it is not to declare that it runs.
            Action::Unit(Verb::Start, _) if state().is_none_or(|state| state != "started") => Act::Command,
            Action::Unit(verb, unit) => Act::Unit(*verb, unit.clone()),
            Action::Restart(all) => Act::Restart { is_owed: all.iter().any(|restart| !restart.owed.is_empty()) },
            Action::Wait(_) => Act::Look,
            // It is what Kafka is stopped for.
            _ if self.run.staged.memos(Memo::StopAsked).next().is_some() => Act::Prerequisite,
            _ if !outcome.changed || never_holds(&task.changed_when) => Act::Look,
            _ if is_asked_for => Act::Command,
            _ => Act::Prerequisite,
        }
    }

    pub fn trace_include(&mut self, call: &Call) {
        if matches!(self.context.site.drift, Some(Pass::Check)) && !self.is_lookahead && self.needs_an_edit(call) {
            self.findings.trace.prompted.insert(self.place());
        }
    }

    /// Whether the task's `when` would fail had no registered task made an edit.
    fn needs_an_edit(&self, call: &Call) -> bool {
        let unchanged = self.findings.trace.edited.iter().map(|name| (name.clone(), bare_result(false)));
        !call.task.when.is_empty() && call.scope.with_all(unchanged).test(&call.task.when) != Ok(true)
    }

    fn trace(&mut self, call: &Call, outcome: &Outcome, effects: &Effects, act: Option<Act>) {
        let task: &Arc<Task> = &call.task;
        let file = modules::find(task.module).and_then(|module| module.target);
        self.findings.trace.files.extend(file.and_then(|file| file(&Args { task, scope: &call.scope }).ok()));
        let state = || Args { task, scope: &call.scope }.text("state").ok().flatten();
        // The task's own name for its unit may be an alias.
        if let Some(unit) = outcome.fields.get("status").and_then(|status| status["Id"].as_str())
            && state().is_some_and(|it| it == "stopped")
        {
            self.findings.trace.stopped.insert(unit.to_owned());
        }
        let targets = effects.edits.changes().map(|(target, _)| target.clone());
        let targets: Vec<Target> = targets.filter(|target| *target != Target::SystemdReload).collect();
        let handler = self.running_handler();
        if targets.is_empty() && act.is_none() && !outcome.changed && handler.is_none() {
            return;
        }
        let (play, at) = self.place();
        let is_prompted = |depth| self.findings.trace.prompted.contains(&(play, at[..depth].to_vec()));
        let follows_a_change = self.needs_an_edit(call) || (1..at.len()).any(is_prompted);
        self.findings.trace.edited.extend(task.register.clone().filter(|_| !targets.is_empty()));
        let step = Traced {
            name: name_of(task),
            targets,
            act,
            handler,
            notifies: self.handlers_of(call).unwrap_or_default(),
            register: task.register.clone(),
            follows_a_change,
        };
        let item = self.run.thread.task.looping.as_ref().map_or(0, |looping| looping.results.len());
        self.findings.trace.steps.insert((self.place(), item), step);
    }
}

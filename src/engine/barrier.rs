//! Barriers: opaque steps, restarts and the end of a play. Guards speak here, and staged edits become a commit.

use super::binding::unplanned;
use super::diff::target_name;
use super::host_run::PlayFindings;
use super::judge::{Answer, never_holds};
use super::review::Review;
use super::step::{Call, Stepper};
use crate::host::{Commit, Edit, Mark, Memo, Node, Process, Staged, Target, Viewed, file_name};
use crate::modules::{Action, Outcome, Verb};

#[derive(Default)]
pub struct Barrier {
    pub commit: Commit,
    /// What stays staged after the commit.
    pub kept: Staged,
    /// Nodes that a task stops, which the admin has allowed, and whether a later task starts each.
    pub stops: Vec<(Node, bool)>,
    /// A node that an earlier task stopped, and this one starts.
    pub resumed: Option<Node>,
    /// Nodes that the action itself may stop, which the admin has allowed.
    pub disturbed: Vec<Node>,
    /// Kafka's other processes, which must outlive the action.
    pub watched: Vec<Process>,
    pub deed: Option<Deed>,
    pub ends_play: bool,
    /// The host that runs the task, once the rest of this is done.
    pub delegate: Option<String>,
}

impl Barrier {
    pub fn is_needed(&self) -> bool {
        self.deed.is_some() || !self.commit.edits.is_empty() || !self.commit.marks.is_empty() || !self.stops.is_empty()
    }
}

pub struct Deed {
    pub call: Call,
    pub outcome: Outcome,
    pub action: Action,
    /// Declared to change nothing, so that a preview runs it too.
    pub is_read_only: bool,
}

impl Stepper<'_> {
    pub fn play_findings(&mut self) -> &mut PlayFindings {
        self.findings.plays.entry(self.context.play_index).or_default()
    }

    /// A task has something to do that the view cannot model.
    pub fn act(&mut self, call: Call, outcome: Outcome, edits: Staged, action: Action) -> Viewed<Option<Barrier>> {
        if let (Action::Restart(restarts), true) = (&action, self.context.site.options.no_restart) {
            for restart in restarts {
                self.findings.pending.extend(self.reasons(&call, restart));
                self.record_restart(&call, restart);
                self.run.deferred.insert(restart.node.unit.clone());
            }
            self.run.staged.extend(edits);
            return self.judge(&call, Answer::Known(Outcome { changed: false, ..outcome }));
        }
        let task = &call.task;
        let is_read_only = outcome.may_only_read && task.check_mode == Some(false) && never_holds(&task.changed_when);
        let mut staged = self.run.staged.clone();
        staged.extend(edits);
        let review = match self.review_of_bare_step(&call, &staged, &action)? {
            Some(review) => review,
            None => self.review(&staged, Some(&action))?,
        };
        self.bind_action(&action)?;
        let runs_now = is_read_only
            && call.is_sure
            && review.disturbed.is_empty()
            && !self.is_lookahead
            && !self.is_premature(&staged, &action);
        if self.plan.is_some() {
            self.foresee_verdict(&call)?;
        }
        let deed = Deed { call, outcome, action, is_read_only };
        match self.plan {
            Some(_) => self.barrier(staged, review, Some(deed)).map(Some),
            None if runs_now => Ok(Some(Barrier { kept: staged, deed: Some(deed), ..Barrier::default() })),
            None => self.pretend(staged, &review, deed),
        }
    }

    /// Whether a preview would show a command the host as it is, not as the earlier tasks will leave it.
    fn is_premature(&self, staged: &Staged, action: &Action) -> bool {
        let text = action.describe();
        let words: Vec<&str> = text.split(|c: char| c.is_whitespace() || "/'\"<>;|=".contains(c)).collect();
        self.run.after_opaque || staged.writes().any(|(target, _)| words.contains(&file_name(&target_name(target))))
    }

    pub fn end_of_play(&mut self) -> Viewed<Option<Barrier>> {
        if self.plan.is_none() {
            let review = self.review(&self.run.staged.clone(), None)?;
            return self.pretend_end(&review);
        }
        Ok(self.commit_so_far()?.map(|barrier| Barrier { ends_play: true, ..barrier }).or_else(|| self.advance()))
    }

    /// A barrier with no step of its own, if there is anything to commit. A preview only hears the guards.
    pub fn commit_so_far(&mut self) -> Viewed<Option<Barrier>> {
        let staged = self.run.staged.clone();
        if staged.iter().next().is_none() && self.run.deferred.is_empty() {
            return Ok(None);
        }
        let review = self.review(&staged, None)?;
        if self.plan.is_none() {
            return self.pretend_commit(staged, &review).map(|()| None);
        }
        Ok(Some(self.barrier(staged, review, None)?).filter(Barrier::is_needed))
    }

    /// The commit that an apply makes here.
    fn barrier(&mut self, mut staged: Staged, review: Review, deed: Option<Deed>) -> Viewed<Barrier> {
        let play = self.plan.and_then(|plan| plan.plays.get(&self.context.play_index));
        if let Some(node) =
            review.disturbed.iter().find(|node| play.is_none_or(|it| !it.nodes.contains_key(&node.unit)))
        {
            return Err(unplanned(&format!("a stop of {}", node.unit)).into());
        }
        let first_start = self.first_start(deed.as_ref(), &review)?;
        let owned = |(target, edit): (&Target, &Edit)| (target.clone(), edit.clone());
        let mut commit =
            Commit { admin: self.run.admin.clone(), edits: staged.writes().map(owned).collect(), ..Commit::default() };
        commit.running = review.processes.iter().map(|process| process.id.clone()).collect();
        commit.settled = staged.memos(Memo::Settled).map(|(unit, _)| unit.to_owned()).collect();
        if self.run.commits == 0 {
            // Once an opaque step has run, its doings cannot be told from someone else's.
            let planned = self.plan.iter().flat_map(|plan| plan.staged.writes());
            commit.later = planned.filter(|(target, _)| staged.get(target).is_none()).map(owned).collect();
        }
        let plays_ahead =
            || self.plan.iter().flat_map(|plan| plan.plays.range(self.context.play_index..)).map(|(_, play)| play);
        let start_follows = |node: &Node| plays_ahead().any(|play| play.started.contains(&node.unit));

        let mut handlers: Vec<String> = self
            .run
            .thread
            .notified
            .keys()
            .cloned()
            .chain(self.running_handler().filter(|_| self.run.restarted.is_empty()))
            .collect();
        if let Some(Deed { call, .. }) =
            deed.as_ref().filter(|it| it.outcome.changed && it.call.task.changed_when.is_empty())
        {
            // Marked ahead of the step: once it has run, `creates` may keep it from notifying again.
            handlers.extend(self.handlers_of(call)?);
        }
        handlers.retain(|_| !self.run.is_delegate());
        for (node, judged) in review.nodes.iter().zip(&review.judged) {
            let is_stopped = review.stops.iter().any(|it| it.unit == node.unit);
            let is_asked = handlers.iter().any(|it| play.and_then(|play| play.handlers.get(it)) == Some(&node.unit))
                || self.run.deferred.contains(&node.unit) && self.run.after_opaque
                || matches!(&deed, Some(Deed { action: Action::Restart(all), .. }) if all.iter().any(|it| it.node.unit == node.unit));
            let is_ahead =
                plays_ahead().any(|play| play.certain.contains(&node.unit)) && !self.run.restarted.contains(&node.unit);
            let is_called_for = is_asked
                || is_ahead
                || start_follows(node)
                || judged.as_ref().is_some_and(|(next, _)| next.is_edited && !next.reasons.is_empty());
            let is_due =
                is_called_for && !commit.edits.is_empty() || is_asked && review.ledger.open_mark(node).is_none();
            if let Some(mark) = review.ledger.next_mark(node).filter(|_| is_due && (!is_stopped || start_follows(node)))
            {
                commit
                    .processes
                    .extend(node.process.as_ref().filter(|_| !is_stopped).map(|process| process.id.clone()));
                commit.marks.push((node.unit.clone(), Mark { stopped: mark.stopped || is_stopped, ..mark }));
            }
        }

        let starts = |node: &&Node| matches!(&deed, Some(Deed { action: Action::Unit(Verb::Start, unit), .. }) if *unit == node.unit);
        let resumed = review.nodes.iter().find(starts).filter(|node| review.ledger.unfinished(node).is_some()).cloned();
        staged.retain(|target| {
            target.is_the_clusters() || matches!(target, Target::Memo(Memo::ExpectedFlags | Memo::FirstStart, _))
        });
        staged.extend(first_start);
        let mut watched = review.processes;
        watched.retain(|process| review.disturbed.iter().all(|node| Some(&node.unit) != process.unit.as_ref()));
        let stops = review.stops.into_iter().map(|node| (node.clone(), start_follows(&node))).collect();
        Ok(Barrier {
            commit,
            kept: staged,
            stops,
            resumed,
            disturbed: review.disturbed,
            watched,
            deed,
            ..Barrier::default()
        })
    }
}

//! Whether what a preview finds for a host is what was saved, or what is left of that.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::LazyLock;

use regex::Regex;

use super::super::explain::subject;
use crate::formats::secrets::regex;
use crate::model::{ChangeKind, SavedChange, SavedHost};

/// How many lines of each side a difference quotes.
const QUOTED_LINES: usize = 6;

#[derive(Default)]
pub struct Verdict {
    pub differences: Vec<String>,
    pub notes: Vec<String>,
}

/// Drops what may move without altering anything: a task's line, and whether a step was sure to run.
fn steady(text: &str) -> String {
    static PASSING: LazyLock<Regex> =
        LazyLock::new(|| regex(r"^(?:will|may) | \([^()]*:[0-9]+\)$| \(already edited on disk\)$"));
    PASSING.replace_all(text, "").into_owned()
}

fn name(change: &SavedChange) -> String {
    if change.kind == ChangeKind::Unknown { steady(&change.target) } else { change.target.clone() }
}

fn is_step(change: &SavedChange) -> bool {
    matches!(change.kind, ChangeKind::Command | ChangeKind::Unit) && change.after.is_none()
}

/// `reached` says for each saved change whether its target is at its "after".
pub fn compare(saved: &SavedHost, fresh: &SavedHost, reached: &[bool]) -> Verdict {
    let key = |change: &SavedChange| (change.kind, name(change), steady(&change.diff), change.before.clone());
    let mut places: HashMap<_, VecDeque<usize>> = HashMap::new();
    saved.changes.iter().enumerate().for_each(|(place, it)| places.entry(key(it)).or_default().push_back(place));
    let unknown: HashSet<&str> =
        saved.changes.iter().filter(|it| it.kind == ChangeKind::Unknown).map(|it| &*it.target).collect();
    let has_topics = saved.changes.iter().any(|change| change.kind == ChangeKind::Topic);
    let mut is_settled = reached.to_vec();
    let (mut order, mut strays) = (Vec::new(), Vec::new());
    let mut has_begun = reached.contains(&true);
    for change in &fresh.changes {
        match places.get_mut(&key(change)).and_then(VecDeque::pop_front) {
            // Under the masks, or in a binary file, the same diff may lead to another file.
            Some(place) if saved.changes[place].after == change.after => {
                is_settled[place] = true;
                order.extend(is_step(change).then_some(place));
            }
            _ if change.kind == ChangeKind::Unfinished && (saved.units.contains(&change.target) || has_topics) => {
                has_begun = true
            }
            _ if unknown.contains(&*change.target) => {}
            _ => strays.push(change),
        }
    }

    let mut verdict = Verdict::default();
    let left = saved.changes.iter().zip(is_settled).filter(|(_, is_settled)| !is_settled).map(|(change, _)| change);
    let mut left: Vec<Option<&SavedChange>> = left.map(Some).collect();
    let mut namesakes: HashMap<_, _> = left.iter().flatten().enumerate().map(|(at, it)| (name(it), at)).collect();
    for change in strays {
        verdict.differences.push(match namesakes.remove(&name(change)).and_then(|at| left[at].take()) {
            Some(then) => altered(then, change),
            None => format!("{} is not in the saved plan{}", what(change), quoted("now", edits(change))),
        });
    }
    let ahead: HashSet<&str> = fresh.changes.iter().map(|change| &*change.target).collect();
    let is_idle = fresh.changes.is_empty();
    for change in left.into_iter().flatten().filter(|it| it.kind != ChangeKind::Unknown || !ahead.contains(&*it.target))
    {
        // Nothing on the host shows that a step has run, or a secret was written, except that the rest has moved on.
        if change.kind == ChangeKind::Unfinished || change.after.is_none() && (has_begun || is_idle) {
            verdict.notes.push(format!("{} is in the saved plan, and no longer needed", what(change)));
        } else {
            let lines = quoted("saved", edits(change));
            verdict
                .differences
                .push(format!("{} is in the saved plan, but would not be made now{lines}", what(change)));
        }
    }
    if verdict.differences.is_empty() && !has_begun && !order.is_sorted() {
        verdict.differences.push("the steps would run in another order than in the saved plan".to_owned());
    }
    let steps: HashSet<String> = saved.steps.iter().map(|step| steady(step)).collect();
    let new_steps = fresh.steps.iter().filter(|step| !steps.contains(&steady(step)));
    verdict.differences.extend(new_steps.map(|step| format!("this step is not in the saved plan: {step}")));
    verdict.differences.extend(other_inputs(saved, fresh));
    verdict.differences.extend(restarts(saved, fresh, has_begun));
    verdict
}

/// A command that the saved plan lacks altogether is found by its text. One that is done may have dropped out.
fn other_inputs<'a>(saved: &'a SavedHost, fresh: &'a SavedHost) -> impl Iterator<Item = String> {
    let is_altered = |(text, digests): &(&String, &Vec<String>)| {
        let then = saved.inputs.get(*text).map(|then| then.iter());
        then.is_some_and(|mut then| !digests.iter().all(|digest| then.any(|it| it == digest)))
    };
    fresh.inputs.iter().filter(is_altered).map(|(text, _)| {
        format!("`{}` would run with other arguments, input or environment, or as another user", text.trim_end())
    })
}

fn restarts(saved: &SavedHost, fresh: &SavedHost, has_begun: bool) -> Option<String> {
    let reasons = |side, host: &SavedHost| quoted(side, host.restart.iter().map(String::as_str));
    if let Some(unit) = fresh.units.difference(&saved.units).next() {
        return Some(format!("a restart of {unit} is not in the saved plan{}", reasons("now", fresh)));
    }
    let is_still_due = !fresh.restart_pending.is_empty() || !has_begun && !fresh.changes.is_empty();
    if let Some(unit) = saved.units.difference(&fresh.units).next().filter(|_| is_still_due) {
        return Some(format!("a restart of {unit} is in the saved plan, but would not be made now"));
    }
    // A restart brings in whatever is on disk, and that was reviewed too.
    let known: HashSet<String> = saved.restart.iter().map(|reason| steady(reason)).collect();
    let subjects: HashSet<&str> = saved.restart.iter().filter_map(|reason| subject(reason)).collect();
    let is_new = |reason: &&String| {
        // Once the files are written, a variable's reason is worded otherwise. A property's is not.
        let is_reworded = |it| has_begun && subjects.contains(it) && !reason.contains(" -> ");
        subject(reason).is_some_and(|it| !known.contains(&steady(reason)) && !is_reworded(it))
    };
    let new = quoted("now", fresh.restart.iter().filter(is_new).map(String::as_str));
    (!new.is_empty()).then(|| format!("the restart would bring in what the saved plan does not{new}"))
}

fn what(change: &SavedChange) -> String {
    match change.kind {
        ChangeKind::Command => format!("the command `{}`", change.target.trim_end()),
        ChangeKind::Unfinished => format!("the end of an earlier run's work on {}", change.target),
        _ => format!("the change to {}", change.target),
    }
}

fn edits(change: &SavedChange) -> impl Iterator<Item = &str> {
    let lines = change.diff.split_terminator('\n').filter(|line| !line.starts_with([' ', '@']));
    lines.filter(|line| change.kind != ChangeKind::Command || steady(line) != "run")
}

fn altered(then: &SavedChange, now: &SavedChange) -> String {
    let only = |side, of, other| {
        let other: HashSet<&str> = edits(other).collect();
        quoted(side, edits(of).filter(|line| !other.contains(line)))
    };
    match only("saved", then, now) + &only("now", now, then) {
        lines if !lines.is_empty() => format!("{} is not the one that was saved{lines}", what(now)),
        _ if then.before != now.before => format!("{} was edited after the plan was saved", now.target),
        _ => format!("{} would not end up as in the saved plan", now.target),
    }
}

fn quoted<'a>(side: &str, mut lines: impl Iterator<Item = &'a str>) -> String {
    let shown: String = lines.by_ref().take(QUOTED_LINES).map(|line| format!("\n  {side:>5}: {line}")).collect();
    match lines.count() {
        0 => shown,
        more => format!("{shown}\n         and {more} more"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::After;

    fn kernel(from: u8, to: u8) -> SavedChange {
        let (diff, after) = (format!("-k={from}\n+k={to}\n"), Some(After::Kernel(to.to_string())));
        SavedChange { kind: ChangeKind::Kernel, target: "k".into(), diff, before: None, after }
    }

    fn step(kind: ChangeKind, target: &str, diff: &str) -> SavedChange {
        SavedChange { kind, target: target.into(), diff: diff.into(), before: None, after: None }
    }

    fn command(text: &str) -> SavedChange {
        step(ChangeKind::Command, text, "will run\n")
    }

    fn host(changes: &[SavedChange], restart: &[&str]) -> SavedHost {
        let units = restart.iter().map(|_| "kafka.service".to_owned()).collect();
        let restart = restart.iter().map(|it| it.to_string()).collect();
        SavedHost { changes: changes.to_vec(), units, restart, ..SavedHost::default() }
    }

    /// The first `done` saved changes have been reached.
    fn differences(saved: &SavedHost, fresh: &SavedHost, done: usize) -> String {
        let reached: Vec<bool> = (0..saved.changes.len()).map(|place| place < done).collect();
        compare(saved, fresh, &reached).differences.join("\n")
    }

    #[test]
    fn a_change_must_be_the_saved_one_or_be_done() {
        let saved = host(&[kernel(60, 1)], &[]);
        assert_eq!(differences(&saved, &saved, 0), "");
        assert_eq!(differences(&saved, &host(&[], &[]), 1), "");
        assert!(differences(&saved, &host(&[], &[]), 0).contains("would not be made now"));
        assert!(differences(&host(&[], &[]), &saved, 0).contains("is not in the saved plan"));
        assert_eq!(
            differences(&saved, &host(&[kernel(60, 2)], &[]), 0),
            "the change to k is not the one that was saved\n  saved: +k=1\n    now: +k=2"
        );
    }

    #[test]
    fn steps_keep_their_number_and_order_until_the_run_has_begun() {
        let saved = host(&[kernel(60, 1), command("a"), command("b")], &[]);
        let with = |steps: &[&str]| {
            let steps: Vec<_> = [kernel(60, 1)].into_iter().chain(steps.iter().map(|it| command(it))).collect();
            differences(&saved, &host(&steps, &[]), 0)
        };
        assert!(with(&["b", "a"]).contains("another order"));
        assert!(with(&["a", "b", "b"]).contains("`b` is not in the saved plan"));
        assert!(with(&["b"]).contains("`a` is in the saved plan"));
        assert_eq!(differences(&saved, &host(&[command("b")], &[]), 1), "");
        assert!(
            differences(&saved, &SavedHost { steps: vec!["will run: c".into()], ..saved.clone() }, 0)
                .contains("run: c")
        );
    }

    #[test]
    fn a_command_keeps_its_inputs_each_time_that_it_runs() {
        let with = |digests: &str| {
            let inputs = [("a".to_owned(), digests.split(' ').map(str::to_owned).collect())].into();
            SavedHost { inputs, ..host(&[command("a")], &[]) }
        };
        for (digests, is_allowed) in [("1 2", true), ("2", true), ("1 3", false), ("2 1", false), ("1 1", false)] {
            assert_eq!(differences(&with("1 2"), &with(digests), 0).is_empty(), is_allowed, "{digests}");
        }
    }

    #[test]
    fn what_was_unknown_may_become_anything_and_a_task_may_change_its_line() {
        let unknown = |target| step(ChangeKind::Unknown, target, "known after apply\n");
        let saved = host(&[unknown("/f"), unknown("task (a.yml:3)")], &[]);
        let fresh = host(&[step(ChangeKind::File, "/f", "+a\n"), unknown("task (a.yml:9)")], &[]);
        assert_eq!(differences(&saved, &fresh, 0), "");
    }

    #[test]
    fn the_restarts_and_what_they_bring_in_bind() {
        let (changes, reason) = ([kernel(60, 1)], "a.b: 1 -> 2");
        let saved = host(&changes, &[reason]);
        assert!(differences(&host(&changes, &[]), &saved, 0).contains("kafka.service is not in the saved plan"));
        assert!(differences(&saved, &host(&changes, &[]), 0).contains("would not be made now"));
        assert!(differences(&saved, &host(&changes, &[reason, "c changes"]), 0).ends_with("now: c changes"));
        assert!(differences(&saved, &host(&[], &["a.b: 1 -> 3 (already edited on disk)"]), 1).contains("1 -> 3"));
        let pending = SavedHost { restart_pending: vec![reason.into()], ..host(&[], &[]) };
        assert!(differences(&saved, &pending, 1).contains("would not be made now"));

        let unfinished = [step(ChangeKind::Unfinished, "kafka.service", "it will be proved\n")];
        for rest in [host(&[], &["a.b: 1 -> 2 (already edited on disk)"]), host(&unfinished, &[]), host(&[], &[])] {
            assert_eq!(differences(&saved, &rest, 1), "");
        }
    }
}

//! What a host's journal says against making a correction once more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::host::{Journal, PastChange, PastRun, PastState, Staged, Target};

/// Long enough to span a few weekly windows.
const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The step by which a roll that failed tells the hosts that were still waiting.
pub const HALTED: &str = "the roll halted before this host's turn";

#[derive(Debug, Default)]
pub struct Precedent {
    /// A run of drift that halted its roll, and that nobody has followed up here.
    pub halted: Option<String>,
    /// A run that was rolled back and that the staged edits would repeat, and its targets.
    pub rolled_back: Option<(String, BTreeSet<Target>)>,
    pub reverted: BTreeMap<Target, Reverts>,
    /// How often drift has lately restarted the host for a restart that was pending, with nothing to write.
    pub bare_restarts: usize,
}

/// The corrections in a row that something else then changed again.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reverts {
    pub corrections: usize,
    pub with_restart: usize,
}

fn has_restarted(run: &PastRun) -> bool {
    run.restarted().next().is_some()
}

impl Precedent {
    /// A run by a person clears what came before it, since that person has looked.
    pub fn of(journal: &Journal, staged: &Staged, now: Timestamp) -> Self {
        let is_recent_drift =
            |run: &PastRun| run.stamp.command.as_deref() == Some("drift") && now.duration_since(run.stamp.at) < MEMORY;
        let kept = || journal.runs.iter().rev().filter(|run| !run.is_rolled_back());
        let mut writes: BTreeMap<Target, Vec<(&PastRun, PastChange)>> = BTreeMap::new();
        for run in kept() {
            run.changes().into_iter().for_each(|it| writes.entry(it.edited.target()).or_default().push((run, it)));
        }

        let mut reverted = BTreeMap::new();
        for (target, edit) in staged.changes() {
            let (mut found, mut reverts) = (PastState::of(&edit.before), Reverts::default());
            for (run, change) in writes.get(target).into_iter().flatten() {
                // If it was found as kmend had left it, it is the playbook that has changed.
                if !is_recent_drift(run) || *change.after == found {
                    break;
                }
                found = change.before.clone();
                reverts.corrections += 1;
                reverts.with_restart +=
                    usize::from(has_restarted(run) || run.steps().any(|it| it.starts_with("systemctl restart")));
            }
            reverted.insert(target.clone(), reverts);
        }
        let restarts = kept().take_while(|run| is_recent_drift(run)).filter(|run| has_restarted(run));
        let bare_restarts = restarts.filter(|run| run.changes().is_empty()).count();
        let mut unattended = journal.runs.iter().rev().take_while(|run| is_recent_drift(run));
        let halted = unattended.find(|run| run.steps().any(|step| step == HALTED)).map(|run| run.stamp.id.clone());
        Self { halted, rolled_back: repeated(journal, staged), reverted, bare_restarts }
    }
}

/// Which of its files broke the broker is not known, so a change to any of them makes it another change.
fn repeated(journal: &Journal, staged: &Staged) -> Option<(String, BTreeSet<Target>)> {
    let is_wanted = |change: &&PastChange| {
        staged
            .get(&change.edited.target())
            .is_some_and(|it| it.is_change() && PastState::of(&it.after) == *change.after)
    };
    let is_success = |run: &PastRun| !run.is_rolled_back() && has_restarted(run);
    let mut since_a_good_restart = journal.runs.iter().rev().take_while(|run| !is_success(run));
    since_a_good_restart.find_map(|run| {
        let mut changes = run.changes();
        changes.retain(|change| change.edits.iter().any(|edit| edit.entry.is_rolled_back));
        let is_file = |change: &&PastChange| change.after.entry().is_some_and(|entry| entry.sha256.is_some());
        let targets: BTreeSet<Target> = changes.iter().filter(is_wanted).map(|it| it.edited.target()).collect();
        let is_the_same = !targets.is_empty() && changes.iter().filter(is_file).all(|it| is_wanted(&it));
        is_the_same.then(|| (run.stamp.id.clone(), targets))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Edit, Edited, Identity, JournalEntry, PastEdit, Record, RunStamp, State};

    const KEY: &str = "vm.swappiness";

    fn edit(before: &str, after: &str) -> Edit {
        let [before, after] = [before, after].map(|value| State::Value(Some(value.into())));
        Edit { before, after, identity: Identity::root(), hidden: false, emptied: false }
    }

    /// Each run is `COMMAND DAYS-AGO BEFORE AFTER`, and then any of `restart`, `rollback` and `halt`.
    fn precedent(runs: &[&str], before: &str, after: &str) -> Precedent {
        let now = Timestamp::now();
        let run = |text: &&str| {
            let words: Vec<&str> = text.split(' ').collect();
            let at = now - SignedDuration::from_hours(24 * words[1].parse::<i64>().unwrap());
            let stamp = RunStamp { id: text.to_string(), command: Some(words[0].into()), at, ..RunStamp::default() };
            let mut record = Record::new(&stamp);
            let edited = PastEdit::new(Edited::Kernel(KEY.into()), &edit(words[2], words[3]));
            record.edits.extend((words[2] != words[3]).then_some(edited));
            record.restarted = words.contains(&"restart").then(|| "kafka.service".into());
            record.step = words.contains(&"halt").then(|| HALTED.into());
            let is_rolled_back = words.contains(&"rollback");
            PastRun { stamp, entries: vec![JournalEntry { path: String::new(), user: None, is_rolled_back, record }] }
        };
        let mut staged = Staged::default();
        staged.add(Target::Kernel(KEY.into()), edit(before, after));
        Precedent::of(&Journal { runs: runs.iter().map(run).collect(), damaged: Vec::new() }, &staged, now)
    }

    #[test]
    fn only_someone_elses_change_after_a_correction_is_a_revert() {
        let reverts = |runs: &[&str], before| {
            let reverts = &precedent(runs, before, "1").reverted[&Target::Kernel(KEY.into())];
            (reverts.corrections, reverts.with_restart)
        };
        assert_eq!(reverts(&["drift 14 60 1 restart", "drift 7 60 1 restart", "drift 1 50 1"], "60"), (3, 2));
        assert_eq!(reverts(&["drift 14 60 3 restart", "drift 7 3 2 restart"], "2"), (0, 0));
        assert_eq!(reverts(&["drift 40 60 1", "drift 7 60 1"], "60"), (1, 0));
        assert_eq!(reverts(&["drift 14 60 1", "drift 7 60 1", "apply 1 60 1"], "60"), (0, 0));
    }

    #[test]
    fn a_rollback_bars_the_same_change_until_another_is_asked_for() {
        let is_barred = |runs: &[&str], after| precedent(runs, "60", after).rolled_back.is_some();
        assert!(is_barred(&["apply 80 60 1 restart rollback"], "1"));
        assert!(is_barred(&["drift 2 60 1 restart rollback", "drift 1 60 2 restart rollback"], "1"));
        assert!(!is_barred(&["drift 1 60 1 restart rollback"], "2"));
        assert!(!is_barred(&["drift 2 60 1 restart rollback", "apply 1 60 1 restart"], "1"));
    }

    #[test]
    fn a_halted_roll_waits_for_a_person() {
        assert!(precedent(&["drift 2 1 1 halt", "drift 1 60 1"], "1", "1").halted.is_some());
        assert!(precedent(&["drift 2 1 1 halt", "apply 1 60 1"], "1", "1").halted.is_none());
    }

    #[test]
    fn restarts_that_settle_nothing_are_counted() {
        let runs = ["drift 4 1 1 restart", "roll 3 1 1 restart", "drift 2 60 1 restart", "drift 1 1 1 restart"];
        assert_eq!(precedent(&runs, "1", "1").bare_restarts, 1);
    }
}

//! What a host's journal says against making a correction once more.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::host::{HALTED, Journal, PastChange, PastRun, PastState, Staged, Target};

/// Long enough to span a few weekly windows.
const MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Debug, Default)]
pub struct Precedent {
    /// A run that halted its roll, since which no person has restarted Kafka here.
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

fn is_drift(run: &PastRun) -> bool {
    run.stamp.command.as_deref() == Some("drift")
}

/// What the host has, as far as a rolled-back change is concerned.
#[derive(Default)]
pub struct Present {
    /// The digests of those of `rolled_back_files` that are there.
    pub files: BTreeMap<Target, String>,
    pub is_restart_pending: bool,
}

fn digest_of<'a>(change: &PastChange<'a>) -> Option<&'a String> {
    change.after.entry()?.sha256.as_ref()
}

fn rolled_back(run: &PastRun) -> Vec<PastChange<'_>> {
    let mut changes = run.changes();
    changes.retain(|change| change.edits.iter().any(|edit| edit.entry.is_rolled_back));
    changes
}

pub fn rolled_back_files(journal: &Journal) -> BTreeSet<Target> {
    let changes = journal.runs.iter().flat_map(rolled_back);
    changes.filter(|change| digest_of(change).is_some()).map(|change| change.edited.target()).collect()
}

/// What was rolled back and has not since been written again and proved, each with the id of its run.
pub fn unmended(journal: &Journal) -> BTreeMap<Target, &str> {
    let (mut unmended, mut written) = (BTreeMap::new(), BTreeSet::new());
    for run in &journal.runs {
        if run.is_rolled_back() {
            for target in rolled_back(run).iter().map(|change| change.edited.target()) {
                written.remove(&target);
                unmended.insert(target, &*run.stamp.id);
            }
            continue;
        }
        written.extend(run.changes().iter().map(|change| change.edited.target()));
        unmended.retain(|target, _| !(run.is_proved() && written.contains(target)));
    }
    unmended
}

impl Precedent {
    /// A run by a person clears the count of what came before it, since that person has looked.
    pub fn of(journal: &Journal, staged: &Staged, present: &Present, now: Timestamp) -> Self {
        let is_recent_drift = |run: &PastRun| is_drift(run) && now.duration_since(run.stamp.at) < MEMORY;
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
        let mut unattended = journal.runs.iter().rev().take_while(|run| is_drift(run) || !run.is_proved());
        let halted = unattended.find(|run| run.steps().any(|step| step == HALTED)).map(|run| run.stamp.id.clone());
        Self { halted, rolled_back: repeated(journal, staged, present), reverted, bare_restarts }
    }
}

/// Which of its files broke the broker is not known, so a change to any of them makes it another change.
fn repeated(journal: &Journal, staged: &Staged, present: &Present) -> Option<(String, BTreeSet<Target>)> {
    let edit_of = |change: &PastChange| staged.get(&change.edited.target()).filter(|it| it.is_change());
    let is_to_write =
        |change: &&PastChange| edit_of(change).is_some_and(|it| is_alike(&PastState::of(&it.after), change));
    let is_there = |change: &&PastChange| {
        edit_of(change).is_none()
            && digest_of(change).is_some_and(|it| present.files.get(&change.edited.target()) == Some(it))
    };
    journal.runs.iter().enumerate().rev().filter(|(_, run)| run.is_rolled_back()).find_map(|(index, run)| {
        let changes = rolled_back(run);
        let is_the_same =
            changes.iter().filter(|it| digest_of(it).is_some()).all(|it| is_to_write(&it) || is_there(&it));
        let mut barred: Vec<&PastChange> = changes.iter().filter(is_to_write).collect();
        if present.is_restart_pending && barred.is_empty() {
            // They have been written again, and the restart alone would bring them in.
            barred.extend(changes.iter().filter(is_there));
        }
        let stands = is_the_same && !barred.is_empty() && !has_worked(&barred, &journal.runs[index + 1..]);
        stands.then(|| (run.stamp.id.clone(), barred.iter().map(|it| it.edited.target()).collect()))
    })
}

/// A new file's attributes may be left open, and then they tell no two changes apart.
fn is_alike(state: &PastState, change: &PastChange) -> bool {
    let Some((one, other)) = state.entry().zip(change.after.entry()) else { return state == change.after };
    let attributes = [(one.mode, other.mode), (one.uid, other.uid), (one.gid, other.gid)];
    (one.kind(), &one.sha256) == (other.kind(), &other.sha256)
        && attributes.into_iter().all(|(one, other)| one.zip(other).is_none_or(|(one, other)| one == other))
}

/// Whether one of the later runs has proved a restart with all these changes written.
fn has_worked(barred: &[&PastChange], later: &[PastRun]) -> bool {
    let mut written = BTreeMap::new();
    later.iter().filter(|run| !run.is_rolled_back()).any(|run| {
        written.extend(run.changes().into_iter().map(|change| (change.edited, change.after)));
        run.is_proved() && barred.iter().all(|change| written.get(change.edited).is_some_and(|it| is_alike(it, change)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{Edit, Edited, Entry, Identity, JournalEntry, Kind, PastEdit, Record, RunStamp, State};

    const KEY: &str = "vm.swappiness";

    fn edit(before: &str, after: &str) -> Edit {
        let [before, after] = [before, after].map(|value| State::Value(Some(value.into())));
        Edit { before, after, identity: Identity::root(), hidden: false, emptied: false }
    }

    /// Each run is `COMMAND DAYS-AGO BEFORE AFTER`, and then any of `restart`, `proof`, `rollback` and `halt`.
    fn journal(runs: &[&str]) -> Journal {
        let now = Timestamp::now();
        let run = |text: &&str| {
            let words: Vec<&str> = text.split(' ').collect();
            let at = now - SignedDuration::from_hours(24 * words[1].parse::<i64>().unwrap());
            let stamp = RunStamp { id: text.to_string(), command: Some(words[0].into()), at, ..RunStamp::default() };
            let mut record = Record::new(&stamp);
            let edited = PastEdit::new(Edited::Kernel(KEY.into()), &edit(words[2], words[3]));
            record.edits.extend((words[2] != words[3]).then_some(edited));
            record.restarted = words.contains(&"restart").then(|| "kafka.service".into());
            record.proved = words.contains(&"proof");
            record.step = words.contains(&"halt").then(|| HALTED.into());
            let is_rolled_back = words.contains(&"rollback");
            PastRun { stamp, entries: vec![JournalEntry { path: String::new(), user: None, is_rolled_back, record }] }
        };
        Journal { runs: runs.iter().map(run).collect(), damaged: Vec::new() }
    }

    fn precedent(runs: &[&str], before: &str, after: &str) -> Precedent {
        let mut staged = Staged::default();
        staged.add(Target::Kernel(KEY.into()), edit(before, after));
        Precedent::of(&journal(runs), &staged, &Present::default(), Timestamp::now())
    }

    #[test]
    fn only_a_proved_restart_on_something_newer_mends_a_rollback() {
        let stands = |later: &[&str]| {
            let runs = [&["apply 9 60 2", "drift 3 2 1 restart rollback"], later].concat();
            !unmended(&journal(&runs)).is_empty()
        };
        assert!(stands(&[]) && stands(&["roll 1 2 2 restart proof"]) && stands(&["apply 1 2 3"]));
        assert!(!stands(&["apply 1 2 3 restart proof"]) && !stands(&["apply 2 2 3", "roll 1 3 3 restart proof"]));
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
        let after = |runs: &[&str]| is_barred(&[&["drift 3 60 1 restart rollback"], runs].concat(), "1");
        assert!(!after(&["apply 1 60 1 restart proof"]));
        assert!(!after(&["apply 2 60 1", "roll 1 1 1 restart proof"]));
        assert!(after(&["apply 1 60 1 restart"]));
        assert!(after(&["roll 1 60 60 restart proof"]));
        assert!(after(&["apply 1 60 2 restart proof"]));
        assert!(after(&["apply 2 60 1", "undo 2 1 60", "roll 1 1 1 restart proof"]));
    }

    #[test]
    fn a_file_that_is_written_already_is_still_part_of_the_change() {
        let file = |text: &str| Entry { content: Some(text.as_bytes().into()), ..Entry::new(Kind::File) };
        let write = |text| Edit { before: State::Entry(file("old")), after: State::Entry(file(text)), ..edit("", "") };
        let (paths, stamp) = (["/bad", "/harmless"], RunStamp::default());
        let mut record = Record::new(&stamp);
        record.edits = paths.map(|path| PastEdit::new(Edited::Path(path.into()), &write("new"))).into();
        let entries = vec![JournalEntry { path: String::new(), user: None, is_rolled_back: true, record }];
        let journal = Journal { runs: vec![PastRun { stamp, entries }], damaged: Vec::new() };
        // For each path, what it holds and what the playbook wants.
        let barred = |states: [(&str, &'static str); 2], is_restart_pending| {
            let (mut staged, mut present) = (Staged::default(), Present { is_restart_pending, ..Present::default() });
            for (target, (held, wanted)) in rolled_back_files(&journal).into_iter().zip(states) {
                present.files.extend(file(held).sha256().map(|digest| (target.clone(), digest)));
                if held != wanted {
                    staged.add(target, write(wanted));
                }
            }
            repeated(&journal, &staged, &present).map_or(0, |(_, targets)| targets.len())
        };
        assert_eq!(barred([("old", "new"), ("new", "new")], false), 1);
        assert_eq!(barred([("new", "new"), ("new", "new")], true), 2);
        assert_eq!(barred([("new", "new"), ("new", "new")], false), 0);
        assert_eq!(barred([("old", "old"), ("old", "new")], false), 0);
        assert_eq!(barred([("new", "mended"), ("new", "new")], true), 0);
    }

    #[test]
    fn a_halted_roll_waits_for_a_person() {
        let is_halted = |runs: &[&str]| precedent(runs, "1", "1").halted.is_some();
        assert!(is_halted(&["apply 80 1 1 halt"]));
        for later in ["drift 1 60 1", "drift 1 1 1 proof", "apply 1 60 1", "apply 1 60 1 restart rollback"] {
            assert!(is_halted(&["drift 2 1 1 halt", later]), "{later}");
        }
        assert!(!is_halted(&["drift 2 1 1 halt", "apply 1 60 1 restart proof"]));
    }

    #[test]
    fn restarts_that_settle_nothing_are_counted() {
        let runs = ["drift 4 1 1 restart", "roll 3 1 1 restart", "drift 2 60 1 restart", "drift 1 1 1 restart"];
        assert_eq!(precedent(&runs, "1", "1").bare_restarts, 1);
    }
}

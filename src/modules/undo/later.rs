//! What later runs have written and not taken back, which an undo must not overwrite.

use std::collections::{BTreeMap, HashMap};

use crate::host::{Edited, Journal, PastState};

/// By target, oldest first.
pub struct Later<'a>(BTreeMap<&'a Edited, Vec<Write<'a>>>);

struct Write<'a> {
    run: &'a str,
    /// The run itself or, for an undo of an undo, the one whose change it made again.
    origin: &'a str,
    after: &'a PastState,
}

impl<'a> Later<'a> {
    /// Undos of the run `id`, and undos of those, are no later work.
    pub fn than(journal: &'a Journal, id: &str) -> Self {
        let mut origins: HashMap<&str, (&str, bool)> = HashMap::new();
        let mut writes: BTreeMap<&Edited, Vec<Write>> = BTreeMap::new();
        for run in journal.runs.iter().skip_while(|run| run.stamp.id != id) {
            let undone = run.stamp.undoes.as_deref().and_then(|undone| origins.get(undone));
            let (origin, makes) = undone.map_or((&*run.stamp.id, true), |(origin, makes)| (*origin, !makes));
            origins.insert(&run.stamp.id, (origin, makes));
            for change in run.changes() {
                if origin == id || change.edits.iter().all(|edit| edit.entry.is_rolled_back) {
                    continue;
                }
                let standing = writes.entry(change.edited).or_default();
                standing.retain(|write| write.origin != origin);
                if makes && change.before != change.after {
                    standing.push(Write { run: &run.stamp.id, origin, after: change.after });
                }
            }
        }
        Self(writes)
    }

    /// The last run that left the target as it is now.
    pub fn author(&self, edited: &Edited, is_now: impl Fn(&PastState) -> bool) -> Option<String> {
        self.0.get(edited)?.iter().rfind(|write| is_now(write.after)).map(|write| write.run.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::{JournalEntry, PastEdit, PastRun, Record, RunStamp};

    /// Each run is `ID BEFORE AFTER`, and then `rollback` or the id that it undoes. The value is `b` now.
    fn author(runs: &[&str]) -> Option<String> {
        let (edited, value) = (Edited::Kernel("k".into()), |text: &str| PastState::Value(Some(text.into())));
        let run = |text: &&str| {
            let words: Vec<&str> = text.split(' ').collect();
            let is_rolled_back = words.contains(&"rollback");
            let undoes = words.get(3).filter(|it| **it != "rollback").map(|it| it.to_string());
            let stamp = RunStamp { id: words[0].into(), undoes, ..RunStamp::default() };
            let (before, after) = (value(words[1]), value(words[2]));
            let edit = PastEdit { edited: edited.clone(), before, after, hidden: None, emptied: None };
            let record = Record::of_edit(&stamp, edit);
            PastRun { stamp, entries: vec![JournalEntry { path: String::new(), user: None, is_rolled_back, record }] }
        };
        let journal = Journal { runs: runs.iter().map(run).collect(), damaged: Vec::new() };
        Later::than(&journal, "R").author(&edited, |after| *after == value("b"))
    }

    #[test]
    fn a_later_run_that_made_the_same_change_owns_it() {
        for runs in [
            &["R a b rollback", "S a b"][..],
            &["R a b", "U b a R", "S a b"],
            &["R a b rollback", "S a b", "U b a S rollback"],
            &["R a b rollback", "T a b", "U b a T", "S a b U"],
            &["Q b a", "R a b", "U b a R", "S a b Q"],
        ] {
            assert_eq!(author(runs).as_deref(), Some("S"), "{runs:?}");
        }
    }

    #[test]
    fn what_was_taken_back_and_the_runs_own_undos_do_not_stand_in_the_way() {
        for runs in [
            &["Q a b", "R a b"][..],
            &["R a b", "U b a R", "V a b U"],
            &["R a b", "S b c", "U c b S"],
            &["R a b", "S x b", "U b x S"],
            &["R a b", "S x b rollback"],
            &["R a b", "S b c"],
        ] {
            assert_eq!(author(runs), None, "{runs:?}");
        }
    }
}

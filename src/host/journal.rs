//! Reads a host's journal: the runs that changed it, and what each did.

use std::collections::BTreeMap;

use super::journal_format::{Edited, PastEdit, PastState, Record, RunStamp, VERSION};
use super::journal_writer::FEWEST_RUNS;
use super::record::records;
use super::view::{View, Viewed};
use crate::model::{Error, Result};

#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// Oldest first.
    pub runs: Vec<PastRun>,
    /// The paths of records that cannot be read.
    pub damaged: Vec<String>,
}

/// What one run did on one host.
#[derive(Clone, Debug)]
pub struct PastRun {
    pub stamp: RunStamp,
    /// Its commits in their order, then the lines of its log.
    pub entries: Vec<JournalEntry>,
}

#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// A commit's folder, which holds the old files, or the run's log.
    pub path: String,
    /// Whose journal holds it, unless that is the reader's.
    pub user: Option<String>,
    pub is_rolled_back: bool,
    pub record: Record,
}

/// What a run made of one target, over all its commits.
#[derive(Clone, Debug)]
pub struct PastChange<'a> {
    pub edited: &'a Edited,
    pub before: &'a PastState,
    pub after: &'a PastState,
    /// In their order.
    pub edits: Vec<SavedEdit<'a>>,
}

#[derive(Clone, Debug)]
pub struct SavedEdit<'a> {
    pub edit: &'a PastEdit,
    pub entry: &'a JournalEntry,
    slot: usize,
}

impl SavedEdit<'_> {
    /// Where the old file is, if the edit replaced one.
    pub fn old_file(&self) -> String {
        format!("{}/{}", self.entry.path, self.slot)
    }
}

impl PastRun {
    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.entries.iter().map(|entry| &entry.record)
    }

    /// By target; a folder comes ahead of what it holds.
    pub fn changes(&self) -> Vec<PastChange<'_>> {
        let mut changes: BTreeMap<&Edited, PastChange> = BTreeMap::new();
        for entry in &self.entries {
            for (slot, edit @ PastEdit { edited, before, after, .. }) in entry.record.edits.iter().enumerate() {
                let change = changes.entry(edited).or_insert(PastChange { edited, before, after, edits: Vec::new() });
                change.after = after;
                change.edits.push(SavedEdit { edit, entry, slot });
            }
        }
        changes.into_values().collect()
    }

    /// The units whose restart it began.
    pub fn restarted(&self) -> impl Iterator<Item = &str> {
        self.records().filter_map(|record| record.restarted.as_deref())
    }

    pub fn is_proved(&self) -> bool {
        self.records().any(|record| record.proved)
    }

    /// What it did that no journal can put back.
    pub fn steps(&self) -> impl Iterator<Item = &str> {
        self.records().filter_map(|record| record.step.as_deref())
    }

    /// Whether a failed restart, in this run or a later one, had its files put back.
    pub fn is_rolled_back(&self) -> bool {
        self.entries.iter().any(|entry| entry.is_rolled_back)
    }
}

impl Journal {
    pub fn run(&self, id: &str) -> Option<&PastRun> {
        self.runs.iter().find(|run| run.stamp.id == id)
    }

    /// The runs that undid this one, or began to.
    pub fn undos_of<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a PastRun> {
        self.runs.iter().filter(move |run| run.stamp.undoes.as_deref() == Some(id))
    }

    /// Whether a run that is not here may have been once. Ids sort by time.
    pub fn may_have_pruned(&self, id: &str) -> bool {
        self.runs.iter().filter(|run| *run.stamp.id > *id).count() >= FEWEST_RUNS
    }

    fn parse(output: &[u8]) -> Result<Self> {
        let (mut runs, mut damaged) = (BTreeMap::<String, PastRun>::new(), Vec::new());
        let mut journals: Vec<_> =
            records(output).map(|(_, mut it)| (it.field(), it.field(), it.field(), it)).collect();
        // Any user of the host can write a journal, so one counts only for the runs that the admin's own name.
        journals.sort_by_key(|(_, whose, ..)| whose == "other");
        for (folder, whose, user, lines) in journals {
            let (is_trusted, text) = (whose != "other", String::from_utf8_lossy(lines.rest()));
            let lines = || text.lines().filter_map(|line| line.strip_prefix("./")?.split_once(':'));
            let rolled_back: Vec<&str> = lines().filter_map(|(file, _)| file.strip_suffix("/rolled-back")).collect();
            for (file, line) in lines().filter(|(file, _)| !file.ends_with("/rolled-back")) {
                let name = file.trim_end_matches("/manifest.json");
                let path = format!("{folder}/journal/{name}");
                let record = match parse_record(line) {
                    Ok(Some(record)) if is_trusted || runs.contains_key(&record.stamp.id) => record,
                    Ok(None) if is_trusted => {
                        damaged.push(path);
                        continue;
                    }
                    Err(error) if is_trusted => return Err(error),
                    _ => continue,
                };
                let run = runs.entry(record.stamp.id.clone());
                let run = run.or_insert_with(|| PastRun { stamp: record.stamp.clone(), entries: Vec::new() });
                let user = (whose != "own").then(|| user.clone());
                run.entries.push(JournalEntry { path, user, is_rolled_back: rolled_back.contains(&name), record });
            }
        }
        let mut runs: Vec<PastRun> = runs.into_values().collect();
        runs.sort_by_key(|run| run.stamp.at);
        runs.iter_mut().for_each(|run| run.entries.sort_by_key(|entry| place_in_run(&entry.path)));
        Ok(Self { runs, damaged })
    }
}

fn parse_record(line: &str) -> Result<Option<Record>> {
    let Ok(json) = serde_json::from_str::<serde_json::Value>(line) else { return Ok(None) };
    if let Some(version) = json["version"].as_u64().filter(|version| *version > VERSION.into()) {
        let error = Error::task(format!("a newer kmend left a journal of format version {version} here"));
        return Err(error.hint("upgrade kmend"));
    }
    Ok(serde_json::from_value(json).ok())
}

/// From a name that ends in `-COMMIT.PART`. The log comes last.
fn place_in_run(path: &str) -> (u64, u64) {
    let numbers = || {
        let (commit, part) = path.rsplit_once('-')?.1.split_once('.')?;
        Some((commit.parse().ok()?, part.parse().ok()?))
    };
    numbers().unwrap_or((u64::MAX, 0))
}

impl View<'_> {
    /// One probe.
    pub fn journal(&mut self) -> Viewed<Journal> {
        Ok(Journal::parse(&self.probe("k_journals")?.stdout)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::record::SEPARATOR;
    use crate::host::{Kind, Target};

    /// As the first kmend wrote it.
    const FIRST_FORMAT: &str = include_str!("journal_v1.json");
    const RUN: &str = "20270104T090000Z-3fa2";

    fn journal(parts: &[(&str, String)]) -> Result<Journal> {
        let part = |(whose, lines): &(&str, String)| format!("{}journal\0/s\0{whose}\0kafka\0{lines}", *SEPARATOR);
        Journal::parse(parts.iter().map(part).collect::<String>().as_bytes())
    }

    fn commit(number: &str, manifest: &str) -> String {
        format!("./{RUN}-{number}/manifest.json:{manifest}")
    }

    #[test]
    fn a_journal_of_the_first_format_opens_whole() {
        let journal = journal(&[("own", commit("1.0", FIRST_FORMAT))]).unwrap();
        let (run, changes) = (&journal.runs[0], journal.runs[0].changes());
        assert_eq!((&*run.stamp.id, &*run.stamp.by, &run.stamp.command), (RUN, "ops@laptop", &None));
        let targets: Vec<Target> = changes.iter().map(|change| change.edited.target()).collect();
        let paths = ["/srv/old/conf", "/srv/old/link", "/srv/old/new"].map(|path| Target::Path(path.into()));
        assert_eq!(targets[..3], paths);
        assert_eq!(targets[3..], [Target::Kernel("vm.swappiness".into()), Target::Enabled("cron.service".into())]);
        let kinds = |index: usize| [changes[index].before, changes[index].after].map(|it| it.entry().unwrap().kind());
        assert_eq!([kinds(1), kinds(2)], [[Kind::Link("conf".into()), Kind::Absent], [Kind::Absent, Kind::Directory]]);
        assert_eq!(changes[0].before.entry().unwrap().mode, Some(0o640));
        assert_eq!(changes[0].edits[0].old_file(), format!("/s/journal/{RUN}-1.0/0"));
        assert_eq!((changes[3].before.value(), changes[3].after.value()), (Some("60"), Some("1")));
        assert!(!run.is_rolled_back() && journal.damaged.is_empty());
    }

    #[test]
    fn commits_merge_in_the_order_of_their_numbers() {
        let later = FIRST_FORMAT.replace(r#""before":"60","after":"1""#, r#""before":"1","after":"5""#);
        let stamp = RunStamp { id: RUN.into(), ..RunStamp::default() };
        let restart = Record { restarted: Some("kafka.service".into()), ..Record::new(&stamp) }.line();
        let log = format!("./{RUN}.log:{restart}./{RUN}-10.0/rolled-back:1\n");
        let journal = journal(&[("own", commit("10.0", &later) + &log + &commit("9.0", FIRST_FORMAT))]).unwrap();
        let (run, kernel) = (&journal.runs[0], &journal.runs[0].changes()[3]);
        assert_eq!((kernel.before.value(), kernel.after.value()), (Some("60"), Some("5")));
        assert!(run.is_rolled_back() && run.restarted().eq(["kafka.service"]));
    }

    #[test]
    fn another_users_journal_counts_only_for_a_run_that_the_admins_names() {
        let theirs = ("other", commit("1.1", FIRST_FORMAT) + &commit("2.1", "{\"version\":2}\n"));
        assert!(journal(std::slice::from_ref(&theirs)).unwrap().runs.is_empty());
        let both = journal(&[theirs, ("own", commit("1.0", FIRST_FORMAT))]).unwrap();
        let users: Vec<_> = both.runs[0].entries.iter().map(|entry| entry.user.as_deref()).collect();
        assert_eq!(users, [None, Some("kafka")]);
    }

    #[test]
    fn a_later_format_is_refused_and_a_torn_record_is_named() {
        assert!(journal(&[("own", commit("1.0", "{\"version\":2}"))]).unwrap_err().cause.contains("newer kmend"));
        for length in 0..FIRST_FORMAT.trim_end().len() {
            let torn = journal(&[("own", commit("1.0", &FIRST_FORMAT[..length]))]).unwrap();
            assert_eq!(torn.damaged, [format!("/s/journal/{RUN}-1.0")]);
        }
    }
}

//! Shell text that adds to a host's journal outside a commit, and prunes it.

use jiff::SignedDuration;

use super::journal_format::{HALTED, Record, RunStamp};
use crate::ssh::{print_bytes, quote};

/// Shell text for what the marks of this shell's user say.
pub(super) const OWN_MARKS: &str = "\"$(k_marked)\"";

/// A host keeps this many runs whatever their age.
pub(super) const FEWEST_RUNS: usize = 50;
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);
/// A timer can make this many in five days.
const MOST_ROUTINE_RUNS: usize = 500;

/// `marks` is a shell word. The runs that it names stay, as do this run and the one that it undoes.
pub(super) fn prune(run: &RunStamp, marks: &str) -> String {
    let day = run.at.checked_sub(KEPT_FOR).unwrap_or_default().strftime("%Y%m%d");
    let own = quote(&format!(" {} {}", run.id, run.undoes.as_deref().unwrap_or_default()));
    // Another user's journal has no record of the restart, only of the mark that called for it.
    let notable = quote(&format!(r#""(restarted|marked|proved)":|"step":"(systemctl restart|{HALTED})"#));
    let limits = format!("{FEWEST_RUNS} {day} {MOST_ROUTINE_RUNS}");
    format!("{{ ! k_may_prune {limits} || k_prune {limits} {marks}{own} {notable}; }}")
}

impl Record {
    /// Adds this to its run's log.
    pub(super) fn append(&self) -> String {
        let print = print_bytes(self.line().as_bytes());
        format!("k_open_journal && {{ {print}; }} >>\"$k_state/journal/{}.log\"", self.stamp.id)
    }

    /// A whole script that does so. It goes ahead of the deed, so that no kill leaves a deed unrecorded.
    pub fn script(&self) -> String {
        format!("{} && {}", self.append(), prune(&self.stamp, OWN_MARKS))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::process::Command;

    use super::*;
    use crate::host::scripts::LIBRARY;

    /// Prunes a journal with one run for each of the ages, in hours, and returns the ages that are left.
    /// `story` is a run's command, and then what it did.
    fn pruned(
        ages: impl Iterator<Item = i64>,
        story: impl Fn(i64) -> &'static str,
        marks: impl Fn(&dyn Fn(i64) -> String) -> String,
    ) -> BTreeSet<i64> {
        let (state, now) = (tempfile::tempdir().unwrap(), "2030-06-01T00:00:00Z".parse::<jiff::Timestamp>().unwrap());
        let id = |age: i64| format!("{}-00ab", (now - SignedDuration::from_hours(age)).strftime("%Y%m%dT%H%M%SZ"));
        let paths = |age| ["-1.0", "-2.0", ".log"].map(|end| state.path().join("journal").join(id(age) + end));
        let ages: Vec<i64> = ages.collect();
        for age in &ages {
            let (command, deed) = story(*age).split_once(' ').unwrap_or((story(*age), ""));
            let stamp = RunStamp { id: id(*age), command: Some(command.into()), ..RunStamp::default() };
            let [first, second, log] = paths(*age);
            [&first, &second].into_iter().for_each(|folder| fs::create_dir_all(folder).unwrap());
            let marked = Vec::from_iter((deed == "mark").then(|| "kafka.service".to_owned()));
            fs::write(first.join("manifest.json"), Record { marked, ..Record::new(&stamp) }.line()).unwrap();
            if deed == "rollback" {
                fs::write(first.join("rolled-back"), "1\n").unwrap();
            }
            let record = match deed {
                "restart" => Record::of_restart(&stamp, "kafka.service", None),
                "proof" => Record::of_proof(&stamp),
                "halt" => Record::of_step(&stamp, HALTED),
                step => Record::of_step(&stamp, step),
            };
            fs::write(log, record.line()).unwrap();
        }
        let run = RunStamp { id: id(0), at: now, ..RunStamp::default() };
        let script = format!("{}k_state=$0\n{}", *LIBRARY, prune(&run, &quote(&marks(&id))));
        assert!(Command::new("sh").args(["-c", &script]).arg(state.path()).status().unwrap().success());
        let is_left = |age: &i64| {
            let [first, second, log] = paths(*age).map(|path| path.exists());
            assert!(first == second && second == log, "a run goes whole or not at all");
            first
        };
        ages.into_iter().filter(is_left).collect()
    }

    fn left(ages: impl Iterator<Item = i64>, marks: impl Fn(&dyn Fn(i64) -> String) -> String) -> BTreeSet<i64> {
        pruned(ages, |_| "apply", marks)
    }

    #[test]
    fn old_runs_go_but_never_the_newest_nor_one_that_a_mark_needs() {
        assert_eq!(left(5000..5060, |_| String::new()), (5000..5050).collect());
        assert_eq!(left((0..60).chain([5000]), |_| String::new()), (0..60).collect());
        assert_eq!(left(0..510, |_| String::new()), (0..510).collect());
        let marked = left(5000..5060, |id| format!("version=1\njournals={}-2.0\n", id(5055)));
        assert_eq!(marked, (5000..5050).chain([5055]).collect());
        assert_eq!(left(5000..5060, |_| "unknown".to_owned()), (5000..5060).collect());
    }

    #[test]
    fn routine_corrections_crowd_out_only_each_other() {
        let story = |age| match age {
            600 | 5000 => "apply",
            601 => "drift restart",
            602 => "drift rollback",
            603 => "drift halt",
            604 => "drift mark",
            605 => "drift proof",
            606 => "drift systemctl restart agent.service",
            607 => "drift systemctl start agent.service",
            _ => "drift",
        };
        let left = pruned((0..610).chain([5000, 5001]), story, |_| String::new());
        assert_eq!(left, (0..500).chain(600..607).chain([5000]).collect());
    }
}

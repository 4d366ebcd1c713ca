//! Writes staged edits to a host: check, journal, write beside, rename.

use super::commit_script::Script;
use super::entry::{is_within, parent};
use super::journal_format::{Record, RunStamp};
use super::journal_writer::{OWN_MARKS, prune};
use super::ledger::Mark;
use super::process::ProcessId;
use super::remote::{Identity, PATIENCE, Remote};
use super::staged::{Edit, Target};
use crate::model::{Error, Result};
use crate::ssh::quote;

const MOVED: i32 = 76;
const HELD: i32 = 77;

#[derive(Debug, Default)]
pub struct Commit {
    /// Who writes the marks.
    pub admin: Identity,
    pub edits: Vec<(Target, Edit)>,
    /// Edits of later commits, whose targets must also be as they were reviewed.
    pub later: Vec<(Target, Edit)>,
    /// By unit. Each is written before any file takes its place.
    pub marks: Vec<(String, Mark)>,
    /// Processes that must still run, or the marks would name the wrong ones.
    pub processes: Vec<ProcessId>,
    /// All of Kafka's processes, for the journal.
    pub running: Vec<ProcessId>,
    /// Units whose files go back to what their process started with, so that their marks go.
    pub settled: Vec<String>,
}

impl Commit {
    pub fn is_empty(&self) -> bool {
        self.edits.is_empty() && self.later.is_empty() && self.marks.is_empty()
    }

    /// `number` tells this commit from the run's others on the host.
    pub async fn write(mut self, remote: &Remote, run: &RunStamp, number: usize) -> Result<()> {
        // A unit is disabled while its file is still there, and a restore enables it once the file is back.
        self.edits
            .sort_by_key(|(to, edit)| !(matches!(to, Target::Enabled(_)) && edit.after.value() == Some("disabled")));
        let mut parts: Vec<&[(Target, Edit)]> = self.edits.chunk_by(|a, b| a.1.identity == b.1.identity).collect();
        if parts.first().is_none_or(|part| part[0].1.identity != self.admin) {
            parts.insert(0, &[]);
        }
        if !self.settled.is_empty() && parts.len() > 1 {
            parts.push(&[]);
        }
        let name = |part: usize| format!("{}-{number}.{part}", run.id);
        for (_, mark) in &mut self.marks {
            mark.journals.extend((0..parts.len()).filter(|part| !parts[*part].is_empty()).map(name));
        }
        let emptied = self.edits.iter().chain(&self.later).filter(|(_, edit)| edit.emptied);
        let emptied: Vec<&str> = emptied.filter_map(|(target, _)| target.path()).collect();
        // What stands below a folder that is to be removed is not what the edits there start from.
        let is_checked = |target: &Target| {
            !emptied.iter().any(|folder| target.path().is_some_and(|it| is_within(parent(it), folder)))
        };
        let marked = self.marks.iter().map(|(unit, _)| unit.clone()).collect();
        let record = Record { running: self.running.clone(), marked, ..Record::new(run) };
        let (last, mut marks) = (parts.len() - 1, OWN_MARKS.to_owned());
        for (index, part) in parts.into_iter().enumerate() {
            let mut script = Script::default();
            if index == 0 {
                script.checks.push(format!("! k_is_held || exit {HELD}"));
                self.later
                    .iter()
                    .filter(|(target, edit)| edit.identity == self.admin && is_checked(target))
                    .for_each(|(to, edit)| script.expect(to, edit));
                script
                    .checks
                    .extend(self.processes.iter().map(|process| format!("{} || k_moved Kafka", process.test())));
                script.marks.extend(self.marks.iter().map(|(unit, mark)| mark.write_script(unit)));
                // Other users' entries count only for a run that the admin's journal names.
                script.marks.extend((part.is_empty() && last > 0).then(|| Record::new(run).append()));
            }
            for (target, edit) in part {
                if is_checked(target) {
                    script.expect(target, edit);
                }
                script.add(target, edit)?;
            }
            if index == last {
                script.last.extend(self.settled.iter().map(|unit| format!("rm -f {}", Mark::path(unit))));
            }
            let text = format!("{} && {}", script.text(record.clone(), &name(index)), prune(run, &marks));
            let who = part.first().map_or(&self.admin, |(_, edit)| &edit.identity);
            let output = remote.run_one(who, text, PATIENCE).await?;
            if output.status == HELD {
                let hold = remote.ledger(who).await?.holds.pop();
                return Err(hold
                    .map_or(Error::refused("this host is held"), |it| it.refusal(remote.name()))
                    .on(remote.name()));
            }
            if output.status == MOVED {
                let cause = format!("{} has changed since the preview", String::from_utf8_lossy(&output.stderr).trim());
                return Err(Error::refused(cause).hint("run again to review a fresh plan").on(remote.name()));
            }
            let output = remote.succeeded("write the changes, so the old files stay", output)?;
            if index == 0 {
                // Other users cannot read the admin's marks, which name their entries too.
                marks = quote(&String::from_utf8_lossy(&output.stdout));
            }
        }
        Ok(())
    }
}

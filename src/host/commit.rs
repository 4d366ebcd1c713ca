//! Writes staged edits to a host: check, journal, write beside, rename.

use std::fmt::Write;

use super::entry::{Attributes, Entry, Kind, is_within, join, parent};
use super::journal_format::{Edited, PastEdit, Record, RunStamp};
use super::journal_writer::{self, OWN_MARKS, prune};
use super::ledger::Mark;
use super::observed::LARGEST_FILE;
use super::process::ProcessId;
use super::remote::{Identity, PATIENCE, Remote};
use super::staged::{Edit, State, Target};
use crate::formats::sysctl;
use crate::model::{Error, Result};
use crate::ssh::{print_bytes, quote};

const FUNCTIONS: &str = include_str!("commit.sh");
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
            script.last.push(format!("k_marked; {}", prune(run, &marks)));
            let who = part.first().map_or(&self.admin, |(_, edit)| &edit.identity);
            let output = remote.run_one(who, script.text(record.clone(), &name(index)), PATIENCE).await?;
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

/// Shell commands, by the stage that they run in.
#[derive(Default)]
struct Script {
    checks: Vec<String>,
    saves: Vec<String>,
    preparations: Vec<String>,
    temporaries: Vec<String>,
    to_sync: Vec<String>,
    marks: Vec<String>,
    finishes: Vec<String>,
    /// Folders that the other edits leave empty, outermost first, and how to make each again.
    folders: Vec<(String, String)>,
    reloads: bool,
    last: Vec<String>,
    /// In the order of the edits; `restore.sh` runs them backwards.
    undos: Vec<String>,
    manifest: Vec<PastEdit>,
}

impl Script {
    fn expect(&mut self, target: &Target, edit: &Edit) {
        let (name, test) = match (target, &edit.before) {
            (Target::Path(path), State::Entry(entry)) => (path, test_for(path, entry)),
            (Target::Kernel(key), State::Value(Some(value))) => (key, kernel_test(key, value)),
            _ => return,
        };
        self.checks.push(format!("{test} || k_moved {}", quote(name)));
    }

    fn add(&mut self, target: &Target, edit: &Edit) -> Result<()> {
        let (before, after) = (edit.before.value().unwrap_or_default(), edit.after.value().unwrap_or_default());
        match (target, &edit.before, &edit.after) {
            (Target::Path(path), State::Entry(before), State::Entry(after)) => {
                self.add_path(path, before, after, edit.emptied);
                self.manifest.push(PastEdit::new(Edited::Path(path.clone()), edit));
            }
            (Target::Kernel(key), ..) => {
                let path = quote(&sysctl::proc_path(key)?);
                let write = |value: &str| match sysctl::partner(key) {
                    // The kernel may refuse this 0, and sets it when the other of the pair is written.
                    Some(_) if value == "0" => format!("{{ echo 0 >{path}; }} 2>/dev/null || :"),
                    _ => format!("printf '%s\\n' {} >{path}", quote(value)),
                };
                let refused = quote(&format!("the kernel refused {key}={after}"));
                self.finishes.push(format!("{} || ! printf '%s\\n' {refused} >&2", write(after)));
                self.undos.push(write(before));
                self.manifest.push(PastEdit::new(Edited::Kernel(key.clone()), edit));
            }
            (Target::Enabled(unit), ..) => {
                let command = |state: &str| format!("systemctl -q {} -- {}", state.trim_end_matches('d'), quote(unit));
                let stage = if after == "disabled" { &mut self.finishes } else { &mut self.last };
                stage.push(command(after));
                self.undos.push(command(before));
                self.manifest.push(PastEdit::new(Edited::Unit(unit.clone()), edit));
            }
            (Target::SystemdReload, ..) => self.reloads = true,
            _ => return Err(Error::task(format!("{target:?} is not known, so it cannot be written"))),
        }
        Ok(())
    }

    fn add_path(&mut self, path: &str, before: &Entry, after: &Entry, emptied: bool) {
        let (at, slot) = (quote(path), self.manifest.len());
        if !emptied && (&before.kind, &before.content) == (&after.kind, &after.content) {
            self.finishes.extend(attribute_commands(&at, &before.attributes, after));
            self.undos.extend(attribute_commands(&at, &after.attributes, before));
            return;
        }
        if !emptied && before.kind == Kind::Directory && after.kind == Kind::Absent {
            let make =
                std::iter::once(format!("mkdir -- {at}")).chain(attribute_commands(&at, &after.attributes, before));
            let make = format!("[ -d {at} ] || {{ {}; }}", make.collect::<Vec<_>>().join(" && "));
            self.folders.push((format!("rmdir -- {at} 2>/dev/null || :"), make));
            return;
        }

        // Beside its target, so that the rename is atomic and the SELinux label is the folder's.
        let temporary = quote(&join(parent(path), &format!(".kmend-{:016x}", rand::random::<u64>())));
        // A file that someone has edited since is theirs: a restore leaves it, and reports failure.
        let undo =
            |undo: String| format!("if {}; then {undo}; else {}; fi", test_for(path, after), test_for(path, before));
        match (&before.kind, &after.kind) {
            (Kind::Absent, Kind::Directory) => self.undos.push(format!("rmdir -- {at} 2>/dev/null || :")),
            (Kind::Absent, _) => self.undos.push(undo(format!("rm -f -- {at}"))),
            (Kind::Directory, _) => {}
            (_, kind) => {
                let saved = format!("\"$k_journal/{slot}\"");
                let is_huge = format!("[ \"$(stat -c %s -- {at})\" -gt {LARGEST_FILE} ] || ");
                self.saves.push(format!("{}k_copy {at} {saved}", if before.content.is_none() { &is_huge } else { "" }));
                self.to_sync.extend(before.content.is_some().then(|| saved.clone()));
                let clear = if *kind == Kind::Directory { format!("rmdir -- {at} && ") } else { String::new() };
                self.undos.push(undo(format!("{clear}k_put_back {saved} {at} {temporary}")));
            }
        }
        if after.kind == Kind::Absent {
            self.finishes.push(format!("rm -rf -- {at}"));
            return;
        }
        if emptied || after.kind == Kind::Directory && before.kind != Kind::Absent {
            self.preparations.push(format!("rm -rf -- {at}"));
        }
        let mut has = Attributes::default();
        match &after.kind {
            Kind::Directory => {
                self.preparations.push(format!("mkdir -- {at}"));
                self.preparations.extend(attribute_commands(&at, &has, after));
                return;
            }
            Kind::Link(to) => self.preparations.push(format!("ln -s -- {} {temporary}", quote(to))),
            _ => {
                // The copy carries the old file's owner, mode, ACL and label over.
                if before.kind == Kind::File {
                    self.preparations.push(format!("k_copy {at} {temporary}"));
                    has = before.attributes.clone();
                    // The new content must not be open to those whom only the old attributes let in.
                    if has != after.attributes || has.mode.is_some_and(|mode| mode & 0o200 == 0) {
                        self.preparations.push(format!("chmod 600 -- {temporary}"));
                        has.mode = None;
                    }
                }
                let umask = if after.attributes.mode.is_some() { "077" } else { "\"$k_umask\"" };
                let print = print_bytes(after.content.as_deref().unwrap_or_default());
                self.preparations.push(format!("umask {umask} && {{ {print}; }} >{temporary} && umask \"$k_umask\""));
                self.to_sync.push(temporary.clone());
            }
        }
        self.preparations.extend(attribute_commands(&temporary, &has, after));
        self.finishes.push(format!("mv -fT -- {temporary} {at}"));
        self.temporaries.push(temporary);
    }

    fn text(self, record: Record, name: &str) -> String {
        let mut steps = Vec::new();
        if !self.manifest.is_empty() {
            let manifest = Record { edits: self.manifest, ..record }.line();
            let undos = self.folders.iter().map(|(_, make)| make).chain(self.undos.iter().rev());
            let undos: String = undos.map(|undo| format!("{undo} || k_status=1\n")).collect();
            let restore = format!(
                "{FUNCTIONS}\nk_journal=${{0%/*}} k_status=0\n{undos}date +%s >\"$k_journal/rolled-back\"\nexit $k_status\n"
            );
            steps.push("k_open_journal && mkdir \"$k_journal\"".to_owned());
            steps.extend(self.saves);
            for (file, text) in [("manifest.json", manifest), ("restore.sh", restore)] {
                steps.push(format!("{{ {}; }} >\"$k_journal/{file}\"", print_bytes(text.as_bytes())));
            }
            steps.push("k_journaled=yes".to_owned());
            steps.extend(self.preparations);
            steps.push(format!("sync \"$k_journal/manifest.json\" {}", self.to_sync.join(" ")));
        }
        steps.extend(self.marks);
        steps.extend(self.finishes);
        steps.extend(self.folders.into_iter().rev().map(|(remove, _)| remove));
        // systemd would count a folder of drop-ins that goes after its reload as one more change.
        steps.extend(self.reloads.then(|| "systemctl daemon-reload".to_owned()));
        steps.extend(self.last);

        // A lost connection must not end it halfway.
        let mut text = format!(
            "(\ntrap '' HUP PIPE\n{FUNCTIONS}\n{}\nk_journal=$k_state/journal/{name} k_journaled= k_umask=$(umask)\n",
            journal_writer::FUNCTIONS
        );
        let _ = writeln!(
            text,
            "k_abort() {{\nrm -f -- {}\n{{ [ -z \"$k_journaled\" ] || sh \"$k_journal/restore.sh\"; }} && rm -rf -- \"$k_journal\"\nexit 1\n}}",
            self.temporaries.join(" ")
        );
        text.extend(self.checks.into_iter().map(|check| check + "\n"));
        text.extend(steps.into_iter().map(|step| format!("{{ {step}; }} || k_abort\n")));
        text + ")"
    }
}

/// A shell test that `entry` stands at `path`.
fn test_for(path: &str, entry: &Entry) -> String {
    let at = quote(path);
    match &entry.kind {
        Kind::Absent => format!("k_is_absent {at}"),
        Kind::File => format!("k_is_file {at} '{}'", entry.sha256().unwrap_or_default()),
        Kind::Directory => format!("k_is_directory {at}"),
        Kind::Link(to) => format!("k_is_link {at} {}", quote(to)),
        Kind::Special => format!("[ -e {at} ]"),
    }
}

fn kernel_test(key: &str, value: &str) -> String {
    format!("[ \"$(head -n 1 {})\" = {} ]", quote(&sysctl::proc_path(key).unwrap_or_default()), quote(value))
}

/// Gives a path that has the attributes `has` those of `wanted`.
fn attribute_commands(at: &str, has: &Attributes, wanted: &Entry) -> Vec<String> {
    let Attributes { mode, owner, group } = &wanted.attributes;
    let owner = owner.as_ref().filter(|_| *owner != has.owner).map(|owner| owner.id.to_string());
    let group = group.as_ref().filter(|_| *group != has.group).map(|group| format!(":{}", group.id));
    let who: String = owner.into_iter().chain(group).collect();
    let chown = (!who.is_empty()).then(|| format!("chown -h {who} -- {at}"));
    // A change of owner clears the set-id bits. Five digits make chmod clear them on a directory too.
    let mode = mode.filter(|_| (*mode != has.mode || chown.is_some()) && !matches!(wanted.kind, Kind::Link(_)));
    chown.into_iter().chain(mode.map(|mode| format!("chmod {mode:05o} -- {at}"))).collect()
}

//! The shell script of one commit by one user, and its `restore.sh`.

use std::collections::BTreeMap;

use super::entry::{Attributes, Entry, Kind, join, parent};
use super::journal_format::{Edited, PastEdit, Record};
use super::observed::LARGEST_FILE;
use super::scripts::{COMMIT, compact};
use super::staged::{Edit, State, Target};
use crate::formats::sysctl;
use crate::model::{Error, Result};
use crate::ssh::{print_bytes, quote};

/// Keeps a command's arguments far below the kernel's limit.
const PATHS_AT_ONCE: usize = 200;
const FIRST_LINES: &str = "grep -a -h -m 1 -e ''";

/// Shell commands, by the stage that they run in.
#[derive(Default)]
pub struct Script {
    pub checks: Vec<String>,
    sums: Vec<Expected>,
    kernel_values: Vec<Expected>,
    saves: Vec<String>,
    /// By depth: a folder has its group before anything is made in it. Files and links come last.
    preparations: BTreeMap<usize, Stage>,
    temporaries: Vec<String>,
    to_sync: Vec<String>,
    pub marks: Vec<String>,
    finishes: Vec<String>,
    /// Folders that the other edits leave empty, outermost first, and how to make each again.
    folders: Vec<(String, String)>,
    reloads: bool,
    pub last: Vec<String>,
    /// In the order of the edits; `restore.sh` runs them backwards.
    undos: Vec<String>,
    manifest: Vec<PastEdit>,
}

/// The line that a command must print for a file.
struct Expected {
    /// For the refusal.
    name: String,
    file: String,
    line: String,
    /// Tests this file alone.
    test: String,
}

/// Steps for paths that do not depend on each other, so that one process can serve many.
#[derive(Default)]
struct Stage {
    singles: Vec<String>,
    /// The paths of each command, by its rank.
    shared: BTreeMap<(usize, String), Vec<String>>,
}

impl Stage {
    fn share(&mut self, commands: [Option<String>; 3], at: &str) {
        for (rank, command) in commands.into_iter().enumerate() {
            command.into_iter().for_each(|command| self.shared.entry((rank, command)).or_default().push(at.to_owned()));
        }
    }

    fn steps(self) -> impl Iterator<Item = String> {
        let shared = self.shared.into_iter().flat_map(|((_, command), paths)| for_all(&command, &paths));
        self.singles.into_iter().chain(shared)
    }
}

fn for_all(command: &str, paths: &[String]) -> Vec<String> {
    paths.chunks(PATHS_AT_ONCE).map(|paths| format!("{command} -- {}", paths.join(" "))).collect()
}

impl Script {
    pub fn expect(&mut self, target: &Target, edit: &Edit) {
        match (target, &edit.before) {
            (Target::Path(path), State::Entry(entry)) => {
                let kind = test_for(path, &Entry::new(entry.kind.clone()));
                self.checks.push(format!("{kind} || k_moved {}", quote(path)));
                self.sums.extend(entry.sha256().map(|sum| Expected {
                    name: quote(path),
                    file: quote(path),
                    line: format!("{sum}  {path}"),
                    test: test_for(path, entry),
                }));
            }
            (Target::Kernel(key), State::Value(Some(value))) => {
                let file = quote(&sysctl::proc_path(key).unwrap_or_default());
                let test = prints(FIRST_LINES, &file, value);
                self.kernel_values.push(Expected { name: quote(key), file, line: value.clone(), test });
            }
            _ => {}
        }
    }

    pub fn add(&mut self, target: &Target, edit: &Edit) -> Result<()> {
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
        let depth = if after.kind == Kind::Directory { path.matches('/').count() } else { usize::MAX };
        let stage = self.preparations.entry(depth).or_default();
        if emptied || after.kind == Kind::Directory && before.kind != Kind::Absent {
            stage.singles.push(format!("rm -rf -- {at}"));
        }
        let mut has = Attributes::default();
        match &after.kind {
            Kind::Directory => {
                let [chown, chmod] = attribute_changes(&has, after);
                return stage.share([Some("mkdir".to_owned()), chown, chmod], &at);
            }
            Kind::Link(to) => stage.singles.push(format!("ln -s -- {} {temporary}", quote(to))),
            _ => {
                // The copy carries the old file's owner, mode, ACL and label over.
                if before.kind == Kind::File {
                    stage.singles.push(format!("k_copy {at} {temporary}"));
                    has = before.attributes.clone();
                    // The new content must not be open to those whom only the old attributes let in.
                    if has != after.attributes || has.mode.is_some_and(|mode| mode & 0o200 == 0) {
                        stage.singles.push(format!("chmod 600 -- {temporary}"));
                        has.mode = None;
                    }
                    let owners = owners_that_matter(&after.attributes);
                    stage.singles.extend(owners.map(|owners| format!("k_keep_owner {owners} {temporary} {at}")));
                }
                let print = print_bytes(after.content.as_deref().unwrap_or_default());
                stage.singles.push(match after.attributes.mode {
                    Some(_) => format!("umask 077 && {print} >{temporary} && umask \"$k_umask\""),
                    None => format!("{print} >{temporary}"),
                });
                self.to_sync.push(temporary.clone());
            }
        }
        let [chown, chmod] = attribute_changes(&has, after);
        stage.share([None, chown, chmod], &temporary);
        self.finishes.push(format!("mv -fT -- {temporary} {at}"));
        self.temporaries.push(temporary);
    }

    /// The script prints the marks, for [`super::journal_writer::prune`].
    pub fn text(mut self, record: Record, name: &str) -> String {
        let mut steps = Vec::new();
        if !self.manifest.is_empty() {
            let manifest = Record { edits: self.manifest, ..record }.line();
            let undos = self.folders.iter().map(|(_, make)| make).chain(self.undos.iter().rev());
            let undos: String = undos.map(|undo| format!("{undo} || k_status=1\n")).collect();
            let restore = format!(
                "{}k_journal=${{0%/*}} k_status=0\n{undos}date +%s >\"$k_journal/rolled-back\"\nexit $k_status\n",
                compact(COMMIT)
            );
            steps.push("k_open_journal && mkdir \"$k_journal\"".to_owned());
            steps.extend(self.saves);
            for (file, text) in [("manifest.json", manifest), ("restore.sh", restore)] {
                steps.push(format!("{{ {}; }} >\"$k_journal/{file}\"", print_bytes(text.as_bytes())));
            }
            steps.push("k_journaled=yes".to_owned());
            steps.extend(self.preparations.into_values().flat_map(Stage::steps));
            self.to_sync.push("\"$k_journal/manifest.json\"".to_owned());
            steps.extend(for_all("sync", &self.to_sync));
        }
        steps.extend(self.marks);
        steps.extend(self.finishes);
        steps.extend(self.folders.into_iter().rev().map(|(remove, _)| remove));
        // systemd would count a folder of drop-ins that goes after its reload as one more change.
        steps.extend(self.reloads.then(|| "systemctl daemon-reload".to_owned()));
        steps.extend(self.last);

        // A lost connection must not end it halfway.
        let mut text = format!(
            "k_umask=${{k_umask:-$(umask)}}\n(\ntrap '' HUP PIPE\nk_journal=$k_state/journal/{name} k_journaled=\n\
             k_abort() {{\n{}\n\
             {{ [ -z \"$k_journaled\" ] || sh \"$k_journal/restore.sh\"; }} && rm -rf -- \"$k_journal\"\nexit 1\n}}\n",
            for_all("rm -f", &self.temporaries).join("\n")
        );
        let shared = check_together("sha256sum", &self.sums).chain(check_together(FIRST_LINES, &self.kernel_values));
        text.extend(self.checks.into_iter().chain(shared).map(|check| check + "\n"));
        text.extend(steps.into_iter().map(|step| format!("{{ {step}; }} || k_abort\n")));
        // No one may be left to read this, and the commit stands all the same.
        text + "k_marked || :\n)"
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

fn prints(command: &str, files: &str, lines: &str) -> String {
    format!("[ \"$({command} -- {files})\" = {} ]", quote(lines.trim_end_matches('\n')))
}

/// One process reads many files. Only if it prints something else is each tested alone, which decides.
fn check_together(command: &str, all: &[Expected]) -> impl Iterator<Item = String> {
    all.chunks(PATHS_AT_ONCE).map(move |some| {
        let (files, lines): (String, String) =
            some.iter().map(|it| (format!("{} ", it.file), format!("{}\n", it.line))).unzip();
        let each: String = some.iter().map(|it| format!("{} || k_moved {}\n", it.test, it.name)).collect();
        format!("{} || {{\n{each}}}", prints(command, &files, &lines))
    })
}

/// As `chown` takes them. A group with no other rights than everyone has does not matter.
fn owners_that_matter(Attributes { mode, owner, group }: &Attributes) -> Option<String> {
    let group = group.as_ref().filter(|_| mode.is_none_or(|mode| mode >> 3 & 0o7 != mode & 0o7));
    Some(format!("{}{}", owner.as_ref()?.id, group.map(|group| format!(":{}", group.id)).unwrap_or_default()))
}

fn attribute_commands(at: &str, has: &Attributes, wanted: &Entry) -> Vec<String> {
    attribute_changes(has, wanted).into_iter().flatten().map(|command| format!("{command} -- {at}")).collect()
}

/// The `chown` and the `chmod` that give a path with the attributes `has` those of `wanted`.
fn attribute_changes(has: &Attributes, wanted: &Entry) -> [Option<String>; 2] {
    let Attributes { mode, owner, group } = &wanted.attributes;
    let owner = owner.as_ref().filter(|_| *owner != has.owner).map(|owner| owner.id.to_string());
    let group = group.as_ref().filter(|_| *group != has.group).map(|group| format!(":{}", group.id));
    let who: String = owner.into_iter().chain(group).collect();
    let chown = (!who.is_empty()).then(|| format!("chown -h {who}"));
    // A change of owner clears the set-id bits. Five digits make chmod clear them on a directory too.
    let mode = mode.filter(|_| (*mode != has.mode || chown.is_some()) && !matches!(wanted.kind, Kind::Link(_)));
    [chown, mode.map(|mode| format!("chmod {mode:05o}"))]
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::host::scripts::LIBRARY;

    #[test]
    fn a_commit_stands_though_no_one_reads_its_output() {
        let state = tempfile::tempdir().unwrap();
        fs::create_dir(state.path().join("marks")).unwrap();
        fs::write(state.path().join("marks/kafka.service"), "version=1\n").unwrap();
        let (path, mut script) = (state.path().join("new").display().to_string(), Script::default());
        let after = State::Entry(Entry { content: Some(b"text".as_slice().into()), ..Entry::new(Kind::File) });
        let before = State::Entry(Entry::default());
        let edit = Edit { before, after, identity: Default::default(), hidden: false, emptied: false };
        script.add(&Target::Path(path.clone()), &edit).unwrap();
        let text = format!("{}k_state=$0\n{} >&-", *LIBRARY, script.text(Record::new(&Default::default()), "run"));
        assert!(
            std::process::Command::new("sh").args(["-c", &text]).arg(state.path()).output().unwrap().status.success()
        );
        assert_eq!(fs::read_to_string(path).unwrap(), "text");
    }
}

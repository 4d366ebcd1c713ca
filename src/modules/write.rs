//! How the modules that edit a file's content write it, and what they say of it.

use std::sync::Arc;

use serde_json::json;
use sha1::{Digest, Sha1};

use super::attributes::Wanted;
use super::command::with_environment;
use super::{Args, Command, Outcome, optional};
use crate::host::{Attributes, Entry, Halt, Kind, View, Viewed, parent};
use crate::model::Error;
use crate::playbook::Param;
use crate::ssh::{print_bytes, quote};

const USUAL_MODE: u32 = 0o644;

pub const CREATE: Param = optional("create", "Make the file and its folders if they are missing.");
pub const BACKUP: Param = optional(
    "backup",
    "The old file always goes to the journal. If the task has `register`, this also leaves a copy beside it, named in `backup_file`.",
);
pub const VALIDATE: Param = optional(
    "validate",
    "A command that must accept the new content first, with `%s` for a temporary copy. A preview does not run it.",
);

/// A file that a task writes, as the earlier tasks leave it.
pub struct File<'a> {
    path: &'a str,
    pub old: Option<Arc<[u8]>>,
    /// Asked for along with the file, and an error only if it is written.
    wanted: Viewed<Wanted>,
}

impl<'a> File<'a> {
    pub fn read(args: &Args, view: &mut View, path: &'a str) -> Viewed<Self> {
        let (old, wanted) = (view.read(path), Wanted::from(args, view));
        Ok(Self { path, old: old?, wanted })
    }

    pub fn content(&self) -> &[u8] {
        self.old.as_deref().unwrap_or_default()
    }

    /// Fails if it is missing, unless the task has `create`.
    pub fn require(&self, args: &Args) -> Viewed<()> {
        match self.old.is_some() || args.flag("create", false)? {
            true => Ok(()),
            false => Err(Error::task(format!("{} does not exist", self.path)).hint("`create: true` makes it").into()),
        }
    }

    /// Like `write`, but a missing file gets its folders too.
    pub fn write_with_folders(&self, args: &Args, view: &mut View, content: &[u8]) -> Viewed<Outcome> {
        if self.old.is_none() {
            let resolved = view.resolve(self.path)?;
            view.make_directories(parent(&resolved))?;
        }
        self.write(args, view, content)
    }

    /// Writes it, and gives it the task's attributes.
    pub fn write(&self, args: &Args, view: &mut View, content: &[u8]) -> Viewed<Outcome> {
        let (path, is_changed) = (self.path, self.old.as_deref() != Some(content));
        let check = args.text("validate")?.map(|command| check(args, &command, path, content)).transpose()?;
        let mut outcome = Outcome { check: check.filter(|_| is_changed).map(Box::new), ..Outcome::default() };
        if args.task.register.is_some() {
            if self.old.is_some() && is_changed && args.flag("backup", false)? {
                outcome = outcome.with("backup_file", self.back_up(view)?);
            }
            // Ansible has the texts only in its diff mode. A loop over one file would keep it twice for each item.
            let has_texts = args.task.looping.is_none() || args.task.diff == Some(true);
            let text = |bytes| if has_texts { String::from_utf8_lossy(bytes) } else { "".into() };
            let (before, after) = (text(self.content()), text(content));
            outcome = outcome.with(
                "diff",
                json!([{ "before_header": path, "after_header": path, "before": before, "after": after }]),
            );
        }
        let wanted = self.wanted.as_ref().map_err(Halt::clone)?;
        if is_changed || wanted.is_any() {
            let resolved = view.write(path, content)?;
            wanted.apply(view, &resolved)?;
        }
        Ok(outcome)
    }

    /// The copy is named by its content and not by the time, so that a saved plan names the same file as its apply.
    fn back_up(&self, view: &mut View) -> Viewed<String> {
        let backup = format!("{}.{:.12}~", self.path, hex::encode(Sha1::digest(self.content())));
        let resolved = view.resolve(&backup)?;
        let attributes = Attributes { mode: Some(self.mode(view)?), ..Attributes::default() };
        view.put(&resolved, Entry { kind: Kind::File, attributes, content: self.old.clone() })?;
        Ok(backup)
    }

    pub fn mode(&self, view: &mut View) -> Viewed<u32> {
        let resolved = view.resolve(self.path)?;
        Ok(view.entry(&resolved)?.attributes.mode.unwrap_or(USUAL_MODE))
    }
}

fn check(args: &Args, command: &str, path: &str, content: &[u8]) -> Viewed<Command> {
    let words = shlex::split(command).filter(|_| command.contains("%s"));
    let words = words.ok_or_else(|| Error::input("`validate` must contain %s, and no open quote"))?;
    let word = |word: &String| word.split("%s").map(quote).collect::<Vec<_>>().join("\"$k_copy\"");
    let run = words.iter().map(word).collect::<Vec<_>>().join(" ");
    let script = format!("k_copy=$(mktemp) && trap 'rm -f \"$k_copy\"' EXIT && cat >\"$k_copy\" && {run}");
    let script = format!("{{ {}; }} | {}", print_bytes(content), with_environment(args, &script)?);
    Ok(Command::shown_as(format!("check {path} with `{command}`"), script))
}

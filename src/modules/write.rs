//! How the modules that edit a file's content write it, and what they say of it.

use serde_json::json;
use sha1::{Digest, Sha1};

use super::attributes::Wanted;
use super::command::with_environment;
use super::{Args, Command, Outcome, optional};
use crate::host::{Attributes, Entry, Kind, View, Viewed};
use crate::model::Error;
use crate::playbook::Param;
use crate::ssh::{print_bytes, quote};

const USUAL_MODE: u32 = 0o644;

pub const BACKUP: Param = optional(
    "backup",
    "The old file always goes to the journal. If the task has `register`, this also leaves a copy beside it, named in `backup_file`.",
);
pub const VALIDATE: Param = optional(
    "validate",
    "A command that must accept the new content first, with `%s` for a temporary copy. A preview does not run it.",
);

/// Writes a file and gives it the task's attributes.
pub fn write_file(args: &Args, view: &mut View, path: &str, content: &[u8]) -> Viewed<Outcome> {
    let (validation, is_registered) = (args.text("validate")?, args.task.register.is_some());
    let old = if validation.is_some() || is_registered { view.read(path).ok().flatten() } else { None };
    let old_entry = view.resolve(path).and_then(|resolved| view.entry(&resolved));
    let (resolved, wanted) = (view.write(path, content), Wanted::from(args, view));
    let (wanted, resolved) = (wanted?, resolved?);
    wanted.apply(view, &resolved)?;
    let check = validation.map(|command| check(args, &command, path, content)).transpose()?;
    let mut outcome =
        Outcome { check: check.filter(|_| old.as_deref() != Some(content)).map(Box::new), ..Outcome::default() };
    if !is_registered {
        return Ok(outcome);
    }
    if let Some(old) = old.as_ref().filter(|old| ***old != *content)
        && args.flag("backup", false)?
    {
        // Named by its content and not by the time, so that a saved plan names the same file as its apply.
        let backup = format!("{path}.{:.12}~", hex::encode(Sha1::digest(old)));
        let resolved = view.resolve(&backup)?;
        let mode = Some(old_entry?.attributes.mode.unwrap_or(USUAL_MODE));
        let attributes = Attributes { mode, ..Attributes::default() };
        view.put(&resolved, Entry { kind: Kind::File, attributes, content: Some(old.clone()) })?;
        outcome = outcome.with("backup_file", backup);
    }
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let (before, after) = (text(old.as_deref().unwrap_or_default()), text(content));
    let mode = view.entry(&resolved)?.attributes.mode.unwrap_or(USUAL_MODE);
    Ok(outcome
        .with("diff", json!([{ "before_header": path, "after_header": path, "before": before, "after": after }]))
        .with("checksum", hex::encode(Sha1::digest(content)))
        .with("md5sum", format!("{:x}", md5::compute(content)))
        .with("size", content.len())
        .with("mode", format!("{mode:04o}"))
        .with("state", "file"))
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

//! `copy`: puts given text, or a file's bytes, at a path.

use minijinja::value::ValueKind;

use super::attributes::{GROUP, MODE, OWNER};
use super::write::{BACKUP, VALIDATE, write_file};
use super::{Args, Module, Outcome, optional, required, spec};
use crate::host::{Kind, Memo, View, Viewed, file_name, join};
use crate::model::Error;
use crate::playbook::{Param, Var, to_text};

pub const DEST: Param =
    required("dest", "The file to write, or a directory to write it in. A link is written through.");
pub const FORCE: Param = optional("force", "If false, an existing file is left as it is.");

pub static MODULE: Module = Module {
    spec: spec(
        "copy",
        &[
            DEST,
            optional("src", "A file beside the playbook or in a `files` folder."),
            optional("content", "The text itself. A list or a map is written as JSON."),
            optional("remote_src", "If true, `src` is a file on the host."),
            FORCE,
            OWNER,
            GROUP,
            MODE,
            BACKUP,
            VALIDATE,
        ],
    ),
    run,
    target: Some(|args| args.required("dest")),
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    place(args, view, |view| match (args.value("content")?, args.text("src")?) {
        (Some(content), None) if matches!(content.kind(), ValueKind::Map | ValueKind::Seq) => {
            Ok(to_text(&args.scope.with("it", Var::Final(content)).evaluate("it | to_json")?).into())
        }
        (Some(content), None) => Ok(to_text(&content).into()),
        (None, Some(src)) if args.flag("remote_src", false)? => {
            Ok(view.read(&src)?.ok_or_else(|| Error::task(format!("there is no file {src} to copy")))?.to_vec())
        }
        (None, Some(src)) => Ok(args.task.read_file("files", &src)?.bytes.to_vec()),
        _ => Err(Error::input("copy needs either `src` or `content`").into()),
    })
}

/// Puts content at `dest`, by the rules that `copy` and `template` share.
pub fn place(args: &Args, view: &mut View, content: impl FnOnce(&mut View) -> Viewed<Vec<u8>>) -> Viewed<Outcome> {
    let mut dest = args.required("dest")?;
    if dest.ends_with('/') {
        view.make_directories(&dest)?;
    }
    if view.kind(&dest)? == Kind::Directory {
        let src = args.text("src")?.ok_or_else(|| Error::task(format!("{dest} is a directory; name a file in it")))?;
        dest = join(&dest, file_name(&src));
    }
    if !args.flag("force", true)? && view.kind(&dest)? != Kind::Absent {
        return Ok(Outcome::default().with("dest", dest));
    }
    let content = content(view)?;
    let outcome = write_file(args, view, &dest, &content)?;
    if view.effects.edits.changes().next().is_some() {
        let resolved = view.resolve(&dest)?;
        view.set_memo(Memo::Rendered, &resolved, Some("yes"));
    }
    Ok(outcome.with("dest", dest))
}

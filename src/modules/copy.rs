//! `copy`: puts given text, or a file's bytes, at a path.

use minijinja::value::ValueKind;

use super::attributes::{GROUP, MODE, OWNER, Wanted};
use super::inode::digest;
use super::write::{BACKUP, File, VALIDATE};
use super::{Args, Module, Outcome, optional, required, spec};
use crate::host::{Halt, Kind, Memo, View, Viewed, file_name, join};
use crate::model::Error;
use crate::playbook::{Param, to_text};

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
            Ok(args.json(content)?.into())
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
    if let Err(Halt::Unread) = view.kind(&dest) {
        // The owner and the group are needed next, and can share this round trip.
        let _ = Wanted::from(args, view);
    }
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
    let (content, file) = (content(view)?, File::read(args, view, &dest)?);
    let mut outcome = file.write(args, view, &content)?;
    if view.effects.edits.changes().next().is_some() {
        let resolved = view.resolve(&dest)?;
        view.set_memo(Memo::Rendered, &resolved, Some("yes"));
    }
    if args.task.register.is_some() {
        outcome = outcome.with("checksum", digest("sha1", &content)).with("md5sum", digest("md5", &content));
        outcome = outcome.with("size", content.len()).with("mode", format!("{:04o}", file.mode(view)?));
    }
    Ok(outcome.with("state", "file").with("dest", dest))
}

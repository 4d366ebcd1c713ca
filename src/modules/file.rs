//! `file`: directories, links, attributes and removal.

use super::attributes::{GROUP, MODE, OWNER, Wanted};
use super::command::quote_path;
use super::{Args, Command, Module, Outcome, aliased, optional, required, spec};
use crate::host::{Entry, Kind, View, Viewed, join, parent};
use crate::model::Error;
use crate::ssh::quote;

pub static MODULE: Module = Module {
    spec: spec(
        "file",
        &[
            aliased(required("path", "The path to act on."), &["dest", "name"]),
            optional("state", "`file`, `directory`, `link`, `touch` or `absent`. By default, what is there."),
            optional("src", "What a link points to."),
            optional("force", "Make a link even if its target is missing, or a file is in its place."),
            optional("follow", "If false, attributes go to a link itself."),
            optional("recurse", "Give the attributes to everything in the directory too."),
            optional("modification_time", "`preserve` keeps `touch` from changing an existing file."),
            optional("access_time", "`preserve`, likewise."),
            OWNER,
            GROUP,
            MODE,
        ],
    ),
    run,
    target: Some(|args| args.required("path")),
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let path = args.required("path")?;
    let state = args.choice("state", &["file", "directory", "link", "touch", "absent"])?;
    if state == Some("absent") {
        let resolved = view.resolve_folder(&path)?;
        if resolved == "/" {
            return Err(Error::input(format!("`{path}` is the root directory")).hint("is a variable empty?").into());
        }
        view.put(&resolved, Entry::default())?;
        return Ok(Outcome::default().with("path", path).with("state", "absent"));
    }
    let (kind, wanted) = (view.kind(&path), Wanted::from(args, view));
    let (kind, wanted, recurse) = (kind?, wanted?, args.flag("recurse", false)?);
    let state = state.unwrap_or(if recurse || kind == Kind::Directory { "directory" } else { "file" });
    if recurse && state != "directory" {
        return Err(Error::input("`recurse` needs `state: directory`").into());
    }
    let mut command = None;
    match (state, &kind) {
        ("directory", _) => {
            for made in view.make_directories(&path)? {
                wanted.apply(view, &made)?;
            }
            if recurse {
                command = descend(view, &path, &wanted)?;
            }
        }
        ("link", _) => link(args, view, &path)?,
        ("touch", Kind::Absent) => drop(view.write(&path, b"")?),
        ("touch", _) => {
            let is_kept = |time| args.choice(time, &["preserve", "now"]).map(|choice| choice == Some("preserve"));
            let options = [("-m", is_kept("modification_time")?), ("-a", is_kept("access_time")?)];
            let options: Vec<_> = options.iter().filter(|(_, is_kept)| !is_kept).map(|(option, _)| *option).collect();
            command = (!options.is_empty()).then(|| format!("touch {} -- {}", options.join(" "), quote_path(&path)));
        }
        (_, Kind::Absent | Kind::Directory) => {
            let error = Error::task(format!("{path} is {}, not a file", kind.noun()));
            return Err(error.hint("`state: touch` makes a file, and `state: directory` a directory").into());
        }
        _ => {}
    }
    let resolved = if args.flag("follow", true)? { view.resolve(&path)? } else { view.resolve_folder(&path)? };
    // A forced link may point at nothing.
    if view.entry(&resolved)?.kind != Kind::Absent {
        wanted.apply(view, &resolved)?;
    }
    Ok(command
        .map(Command::plain)
        .map_or_else(Outcome::default, Outcome::running)
        .with("path", path)
        .with("state", state))
}

fn link(args: &Args, view: &mut View, path: &str) -> Viewed<()> {
    let (to, force) = (args.required("src")?, args.flag("force", false)?);
    let resolved = view.resolve_folder(path)?;
    let refuse = |cause: String| Err(Error::task(cause).hint("`force: true` makes the link all the same").into());
    if !force && view.kind(&join(parent(&resolved), &to))? == Kind::Absent {
        return refuse(format!("{path} would point to {to}, which does not exist"));
    }
    match view.entry(&resolved)?.kind {
        Kind::Link(now) if now == to => return Ok(()),
        Kind::Absent | Kind::Link(_) => {}
        kind if !force => return refuse(format!("{path} is {}", kind.noun())),
        Kind::Directory if !is_left_empty(view, &resolved)? => {
            return Err(Error::task(format!("{path} is a directory that is not empty")).hint("remove it first").into());
        }
        _ => {}
    }
    view.put(&resolved, Entry::new(Kind::Link(to)))
}

/// Whether a folder holds nothing once the staged edits are made. One that cannot be listed may hold anything.
fn is_left_empty(view: &mut View, resolved: &str) -> Viewed<bool> {
    let listing = view.probe(format!("ls -A -- {}", quote(resolved)))?;
    let is_there = view.unstaged(|view| view.kind(resolved))? == Kind::Directory;
    let is_gone = |name: &str| {
        let path = join(resolved, name);
        view.staged_kind(&path).map_or(view.is_staged(&path), |kind| *kind == Kind::Absent)
    };
    let are_gone = listing.status == 0 && String::from_utf8_lossy(&listing.stdout).lines().all(is_gone);
    Ok((are_gone || !is_there) && view.staged_below(resolved).is_empty())
}

/// A data directory can hold a million files, so its tree is summed up on the host and changed by a command.
fn descend(view: &mut View, path: &str, wanted: &Wanted) -> Viewed<Option<String>> {
    let resolved = view.resolve(path)?;
    for staged in view.staged_below(&resolved) {
        wanted.apply(view, &staged)?;
    }
    let at = quote(&resolved);
    let kinds =
        view.probe_text(format!("find {at} -mindepth 1 ! -type l -exec stat -c '%a %u %g %F' {{}} + | sort -u"))?;
    let commands: Vec<_> = wanted.chown(" -R").chain(wanted.chmod(" -R")).map(|it| format!("{it} {at}")).collect();
    Ok(kinds.lines().any(|line| wanted.would_change(line)).then(|| commands.join(" && ")))
}

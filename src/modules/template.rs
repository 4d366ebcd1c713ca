//! `template`: renders a Jinja template to a path.

use super::attributes::{BACKUP, GROUP, MODE, OWNER};
use super::copy::{DEST, FORCE, place};
use super::{Args, Module, Outcome, required, spec};
use crate::host::{View, Viewed};

pub static MODULE: Module = Module {
    spec: spec(
        "template",
        &[
            required("src", "A template beside the playbook or in a `templates` folder."),
            DEST,
            FORCE,
            OWNER,
            GROUP,
            MODE,
            BACKUP,
        ],
    ),
    run,
    target: Some(|args| args.required("dest")),
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    place(args, view, |_| {
        let source = args.task.read_file("templates", &args.required("src")?)?;
        Ok(args.scope.render_file(&source)?.into())
    })
}

//! `template`: renders a Jinja template to a path.

use super::attributes::{GROUP, MODE, OWNER};
use super::copy::{DEST, FORCE, place};
use super::write::{BACKUP, VALIDATE};
use super::{Args, Module, Outcome, required, spec};
use crate::host::{View, Viewed};
use crate::playbook::Var;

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
            VALIDATE,
        ],
    ),
    run,
    target: Some(|args| args.required("dest")),
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    place(args, view, |_| {
        let src = args.required("src")?;
        let source = args.task.read_file("templates", &src)?;
        let scope = args.scope.with("template_destpath", Var::Final(args.required("dest")?.into()));
        Ok(scope.for_template(&src, &source).render_file(&source)?.into())
    })
}

//! `tempfile`: makes a file or a directory with a new name.

use super::command::with_environment;
use super::{Args, Command, Module, Outcome, Reading, optional, spec};
use crate::host::{View, Viewed};
use crate::ssh::quote;

pub static MODULE: Module = Module {
    spec: spec(
        "tempfile",
        &[
            optional("state", "`file`, the default, or `directory`."),
            optional("path", "The folder to make it in; by default the host's own for temporary files."),
            optional("prefix", "The start of its name; `ansible.` by default."),
            optional("suffix", "The end of its name."),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let state = args.choice("state", &["file", "directory"])?.unwrap_or("file");
    let folder = args.text("path")?.map(|path| view.resolve(&path)).transpose()?;
    let text = format!(
        "mktemp{} --tmpdir{} --suffix={} -- {}XXXXXXXX",
        if state == "directory" { " -d" } else { "" },
        folder.map(|folder| format!("={}", quote(&folder))).unwrap_or_default(),
        quote(&args.text("suffix")?.unwrap_or_default()),
        quote(&args.text("prefix")?.unwrap_or("ansible.".to_owned())),
    );
    let reading = Reading::Line(|path| Outcome::default().with("path", path));
    Ok(Outcome::running(Command { script: with_environment(args, &text)?, text, reading }).with("state", state))
}

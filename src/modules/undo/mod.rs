//! `kmend_undo`: stages the reverse of a run, from the host's journal.

mod later;
mod paths;
mod restart;
mod values;
mod verdict;

use later::Later;

use super::{Args, Module, Outcome, required, spec};
use crate::host::{Edited, HALTED, PastChange, PastRun, PastState, View, Viewed, all};
use crate::model::Error;

pub static MODULE: Module = Module {
    spec: spec(
        "kmend_undo",
        &[
            required("run", "The id of a run. [`kmend undo`](history.md) runs this module."),
            required("part", "`hidden` or `shown`: the changes that its diffs hid or showed. `restart` comes last."),
        ],
    ),
    run,
    target: None,
};

/// A target that someone has changed since the run.
struct Edit<'a> {
    edited: &'a Edited,
    /// The later run that did, if one did.
    by: Option<String>,
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (id, part) = (args.required("run")?, args.choice("part", &["hidden", "shown", "restart"])?);
    let journal = view.journal()?;
    if let Some(path) = journal.damaged.iter().find(|path| path.contains(&id)) {
        let error = Error::task(format!("{path} is damaged, so not all that the run changed is known"));
        return Err(error.hint("leave this host out with --limit, and put its files back by hand").into());
    }
    let Some(run) = journal.run(&id) else {
        if journal.may_have_pruned(&id) {
            view.note("its journal may no longer have that run, so whatever the run changed here stays");
        }
        return Ok(Outcome::default());
    };
    if part == Some("restart") {
        run.steps().filter(|step| *step != HALTED).for_each(|step| view.note(format!("cannot be undone: {step}")));
        return restart::owed(view, &journal, run);
    }

    // Whoever owns a journal could have written anything in it, so each user acts only on its own.
    let own = PastRun { entries: run.entries.iter().filter(|it| it.user.is_none()).cloned().collect(), ..run.clone() };
    let changes = own.changes();
    let chosen = changes.iter().filter(|change| is_hidden(change) == (part == Some("hidden")));
    let (files, settings): (Vec<_>, Vec<_>) = chosen.partition(|change| matches!(change.edited, Edited::Path(_)));
    let later = Later::than(&journal, &id);
    let edits =
        all([paths::restore(view, &files, &changes, &later), values::restore(view, &settings, &journal, &id, &later)])?;
    let causes: Vec<String> = edits.iter().flatten().map(blame).collect();
    if causes.is_empty() {
        return Ok(Outcome::default());
    }
    let hint = "undo the later run first, take the edit back, or leave this host out with --limit";
    Err(Error::refused(causes.join("\n  ")).hint(hint).into())
}

/// The earliest journals do not say which files came from a vault or a `no_log` task.
fn is_hidden(change: &PastChange) -> bool {
    let holds_content = |state: &PastState| state.entry().is_some_and(|entry| entry.sha256.is_some());
    change.edits.iter().any(|it| it.edit.hidden.unwrap_or(holds_content(&it.edit.before)))
}

fn blame(Edit { edited, by }: &Edit) -> String {
    match by {
        Some(run) => format!("{} was changed again by run {run}", edited.name()),
        None => format!("{} has been edited since the run", edited.name()),
    }
}

//! Which nodes an undo restarts: those whose process took up what the run changed.

use crate::host::{Edited, HALTED, Journal, Mark, Memo, Node, PastEntry, PastRun, Record, View, Viewed, all, attempt};
use crate::modules::kafka_roll::restarting;
use crate::modules::{Outcome, Restart};

pub fn owed(view: &mut View, journal: &Journal, run: &PastRun) -> Viewed<Outcome> {
    let Some(first) = run.records().find(|record| paths_of(record).next().is_some()) else {
        return Ok(Outcome::default());
    };
    let restores_files = run.records().flat_map(paths_of).any(|path| view.staged_kind(path).is_some());
    let (ledger, nodes) = (view.ledger(), attempt(view.nodes()));
    // The guards say so if Kafka cannot be found.
    let (ledger, nodes) = (ledger?, nodes?.unwrap_or_default());
    let judge = |node: Node| {
        let (id, mark) = (&run.stamp.id, ledger.open_mark(&node));
        let names =
            |run: &PastRun| mark.is_some_and(|mark| mark.journals.iter().any(|it| it.starts_with(&run.stamp.id)));
        let is_resumed = journal.undos_of(id).any(names);
        let Some(process) = node.process.as_ref().filter(|_| restores_files || is_resumed) else { return Ok(None) };
        let next = view.next_start(&node)?;

        // The earliest journals name no processes, and then only an open mark tells.
        if first.running.contains(&process.id) || run.stamp.command.is_none() && names(run) {
            if let Some(mark) = mark.filter(|_| restores_files && next.reasons.is_empty())
                && is_void(view, mark, journal)?
            {
                view.set_memo(Memo::Settled, &node.unit, Some("yes"));
            }
            return Ok(None);
        }
        // kmend cannot see all that Kafka reads, such as its logging config, but the run knew that it had to restart.
        let was_asked = run
            .restarted()
            .chain(run.records().flat_map(|it| &it.marked).map(String::as_str))
            .any(|it| it == node.unit);
        if !(is_resumed || was_asked || next.is_edited && !next.reasons.is_empty()) {
            return Ok(None);
        }
        // Only Kafka can tell what it runs with.
        view.cluster(&node)?;
        let mut owed = next.reasons;
        owed.extend(owed.is_empty().then(|| format!("{} started with the files of run {id}", node.unit)));
        Ok(Some(Restart { node, owed, is_certain: true }))
    };
    Ok(restarting(all(nodes.into_iter().map(judge))?.into_iter().flatten().collect()))
}

fn paths_of(record: &Record) -> impl Iterator<Item = &str> {
    record
        .edits
        .iter()
        .filter_map(|edit| if let Edited::Path(path) = &edit.edited { Some(path.as_str()) } else { None })
}

/// Whether every file that the mark stands for is again as its process found it.
fn is_void(view: &mut View, mark: &Mark, journal: &Journal) -> Viewed<bool> {
    let is_named = |run: &&PastRun| mark.journals.iter().any(|name| name.starts_with(&run.stamp.id));
    let runs: Vec<&PastRun> = journal.runs.iter().filter(is_named).collect();
    // A command may have changed anything.
    let is_deed = |it: &Record| it.step.as_ref().is_some_and(|step| step != HALTED) && it.cluster.is_none();
    let has_acted = runs.iter().flat_map(|run| run.records()).any(is_deed);
    if mark.whole_roll || runs.is_empty() || has_acted {
        return Ok(false);
    }
    let entries = runs.iter().flat_map(|run| &run.entries);
    let entries =
        entries.filter(|entry| mark.journals.iter().any(|name| entry.path.ends_with(name))).cloned().collect();
    let since_start = PastRun { entries, stamp: runs[0].stamp.clone() };
    let are_back = all(since_start.changes().iter().map(|change| {
        let (Edited::Path(path), Some(before)) = (change.edited, change.before.entry()) else { return Ok(true) };
        Ok(PastEntry::of(&view.entry(path)?) == *before)
    }))?;
    Ok(!are_back.contains(&false))
}

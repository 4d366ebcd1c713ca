//! What a plan may not do unasked. Each guard is pure, and runs in the preview and again at every commit.

mod commands;
mod lockout;
mod managers;
mod properties;
mod start;
mod stop_script;
mod topics;
mod waivers;

pub use commands::stops_kafka;
pub use properties::{clients_notice, judge_properties};
pub use topics::{Disks, bytes_to_copy, cure, judge_room, judge_topic, topic_notices};
pub use waivers::Waivers;

use crate::host::{
    Halt, Kind, NextStart, Node, PropertyChange, Staged, State, Target, View, Viewed, all, attempt, is_within, parent,
};
use crate::model::{Guard, Trip};

/// Judges what the staged edits would do to the host, whether or not Kafka runs there.
pub fn review_host(view: &mut View, staged: &Staged) -> Viewed<()> {
    managers::check_files(view, staged);
    match lockout::check(view, staged) {
        Err(Halt::Unknown) => Ok(()),
        checked => checked,
    }
}

/// Judges what the staged edits, and the restart if there is one, would do to a node. Trips go to the view.
/// Returns the changes to its properties that this run brings about.
pub fn review(
    view: &mut View,
    node: &Node,
    staged: &Staged,
    restarts: bool,
) -> Viewed<(NextStart, Vec<PropertyChange>)> {
    let (next, data) = (view.next_start(node), data_dirs(view, node, staged));
    let (next, ()) = (next?, data?);
    // An edit that someone left on disk is this run's doing only if its restart brings it in.
    let is_ours = |change: &&PropertyChange| !change.was_on_disk || restarts && !change.is_shadowed;
    let mut changes: Vec<PropertyChange> = next.changes.iter().filter(is_ours).cloned().collect();
    changes.extend(staged.changes().filter_map(|(target, edit)| match target {
        Target::Dynamic(it) if it.cluster == node.cluster_id && edit.after != State::Unknown => {
            Some(PropertyChange::dynamic(&it.key, edit))
        }
        _ => None,
    }));
    let cluster = attempt(view.cluster(node))?.unwrap_or_else(|error| {
        if node.process.is_some() && !changes.is_empty() {
            view.note(format!("Kafka could not be asked, so keys and the min ISR are not checked: {}", error.cause));
        }
        Default::default()
    });
    let (trips, notes) = judge_properties(&changes, &next.properties, node.id, &cluster);
    let is_valid_so_far = trips.iter().all(|trip| trip.guard != Guard::InvalidValue);
    trips.into_iter().for_each(|trip| view.trip(trip));
    notes.into_iter().for_each(|note| view.note(note));
    if restarts {
        stop_script::check(view, node, &next.launch.unit)?;
    }
    if restarts || next.is_edited {
        managers::refuse_regenerated(view, node)?;
        let needs_trial =
            is_valid_so_far && !changes.iter().all(|change| properties::is_surely_valid(change, &cluster));
        start::check(view, node, &next, needs_trial)?;
    }
    Ok((next, changes))
}

/// No journal could bring a data folder back.
fn data_dirs(view: &mut View, node: &Node, staged: &Staged) -> Viewed<()> {
    let dirs = view.unstaged(|view| all(node.data_dirs(&node.properties).iter().map(|dir| view.resolve(dir))))?;
    for (target, edit) in staged.changes() {
        let (Target::Path(path), Some(before)) = (target, edit.before.entry()) else { continue };
        let is_destroyed = edit.emptied
            || before.kind == Kind::File
                && edit.after.entry().is_none_or(|it| it.content != before.content || it.kind != Kind::File);
        if let Some(dir) =
            dirs.iter().find(|dir| is_destroyed && (is_within(dir, path) || is_within(parent(path), dir)))
        {
            view.trip(Trip::new(
                Guard::DataLoss,
                format!("removing or rewriting {path} destroys Kafka's data in {dir}"),
            ));
        }
    }
    Ok(())
}

//! Puts back kernel values, whether units start at boot, and dynamic configs.

use super::Edit;
use super::later::Later;
use crate::formats::sysctl;
use crate::host::{DynamicKey, Edited, Journal, PastChange, PastState, View, Viewed, all, same_value, value_from};
use crate::kafka::Type;
use crate::model::Error;

/// Stages the reverse of `changes`. Returns what someone has changed since.
pub fn restore<'a>(
    view: &mut View,
    changes: &[&PastChange<'a>],
    journal: &Journal,
    run: &str,
    later: &Later,
) -> Viewed<Vec<Edit<'a>>> {
    // All are read before any is set, since setting one kernel value can zero another.
    let found = all(changes.iter().map(|change| current(view, change.edited)))?;
    let undos: Vec<PastChange> = journal.undos_of(run).flat_map(|undo| undo.changes()).collect();
    let mut edits = Vec::new();
    for (change, (now, kind)) in changes.iter().zip(found) {
        let is_now = |state: &PastState| match (state.value(), now.as_deref(), change.edited) {
            (Some(then), Some(now), Edited::Kernel(_)) => sysctl::same_value(then, now),
            (Some(then), Some(now), _) => same_value(&kind, then, now),
            (then, now, _) => then == now,
        };
        // A thread pool moves in steps, each recorded ahead of time. A kill can leave it on either side of the last.
        let latest = undos.iter().rfind(|undo| undo.edited == change.edited);
        let mut last_steps = latest.into_iter().chain([*change]).filter_map(|change| change.edits.last());
        if is_now(change.before) {
            continue;
        }
        let by = later.author(change.edited, is_now);
        if by.is_some() || !last_steps.any(|last| is_now(&last.edit.before) || is_now(&last.edit.after)) {
            edits.push(Edit { edited: change.edited, by });
            continue;
        }
        match (change.edited, change.before.value()) {
            // Putting its partner back sees to this.
            (Edited::Kernel(key), Some("0")) if sysctl::partner(key).is_some() => {}
            (Edited::Kernel(key), Some(before)) => view.set_kernel(key, before)?,
            (Edited::Unit(unit), before) => view.set_enabled(unit, before == Some("enabled"))?,
            (Edited::Dynamic(key), before) => view.set_dynamic(key.clone(), now, before)?,
            _ => {}
        }
    }
    Ok(edits)
}

fn current(view: &mut View, edited: &Edited) -> Viewed<(Option<String>, Type)> {
    let value = match edited {
        Edited::Dynamic(key) => return dynamic(view, key),
        Edited::Kernel(key) => view.kernel(key)?,
        Edited::Unit(unit) => {
            let is_enabled = view.unit_status(unit)?.get("UnitFileState") == "enabled";
            Some(if is_enabled { "enabled" } else { "disabled" }.to_owned())
        }
        Edited::Path(_) => None,
    };
    Ok((value, Type::String))
}

fn dynamic(view: &mut View, key: &DynamicKey) -> Viewed<(Option<String>, Type)> {
    let unknown = |why: &str| {
        let error = Error::task(format!("{} cannot be read, since {why}", key.name()));
        error.hint("`kmend status` shows the nodes; run again when they are up")
    };
    let node = view.nodes()?.into_iter().find(|node| node.cluster_id == key.cluster);
    let cluster = view.cluster(&node.ok_or_else(|| unknown("this host is no longer in that cluster"))?)?;
    let broker = key.broker.unwrap_or(cluster.snapshot.admin_broker());
    let configs = cluster.configs.get(&broker).ok_or_else(|| unknown("its broker does not answer"))?;
    let config = configs.get(&key.key);
    let value = config.and_then(|config| value_from(config, &key.key, key.source()));
    Ok((value.map(str::to_owned), config.map_or(Type::String, |config| config.kind)))
}

//! The `data-loss` guard for modules that act through a command, whose effect no staged edit shows.

use crate::host::{View, Viewed, all, attempt, is_within};
use crate::model::{Guard, Trip};

/// Trips if `path` lies in one of Kafka's data folders, or, if it `is_removed`, holds one.
pub fn spare(view: &mut View, doing: &str, path: &str, is_removed: bool) -> Viewed<()> {
    let (nodes, path) = (attempt(view.nodes())?.unwrap_or_default(), view.resolve(path)?);
    let dirs = all(nodes.iter().flat_map(|node| node.data_dirs(&node.properties)).map(|dir| view.resolve(&dir)))?;
    if let Some(dir) = dirs.iter().find(|dir| is_within(&path, dir) || is_removed && is_within(dir, &path)) {
        view.trip(Trip::new(Guard::DataLoss, format!("{doing} {path} destroys Kafka's data in {dir}")));
    }
    Ok(())
}

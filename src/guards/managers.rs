//! Files that another tool owns: an edit there does not last.

use similar::{ChangeTag, TextDiff};

use crate::formats::secrets;
use crate::host::{Node, Staged, State, Target, View, Viewed, overwriting_manager, regenerating_manager};
use crate::model::{Guard, Trip};

const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

pub(super) fn refuse_regenerated(view: &mut View, node: &Node) -> Viewed<()> {
    let config = view.unstaged(|view| view.read(&node.config_path))?.unwrap_or_default();
    if let Some(manager) = regenerating_manager(&node.config_path, Some(&node.unit), &config) {
        let message = format!("{manager} rewrites {} at each start; make this change in {manager}", node.config_path);
        view.trip(Trip::new(Guard::Managed, message));
    }
    Ok(())
}

pub(super) fn note_overwrites(view: &mut View, staged: &Staged) {
    for (target, edit) in staged.changes() {
        let content = |state: &State| state.entry()?.content.clone();
        let (Target::Path(path), Some(before), Some(after)) = (target, content(&edit.before), content(&edit.after))
        else {
            continue;
        };
        let Some(manager) = overwriting_manager(path, &before).filter(|_| before != after) else {
            continue;
        };
        let values = if edit.hidden { "the change".to_owned() } else { new_lines(&before, &after).join("  |  ") };
        view.note(format!("{manager} may overwrite {path}; carry over: {values}"));
    }
}

/// Masked while the whole file is at hand, since a secret may span lines.
fn new_lines(before: &[u8], after: &[u8]) -> Vec<String> {
    let (before, after) = (String::from_utf8_lossy(before), String::from_utf8_lossy(after));
    let (old, new): (Vec<&str>, Vec<&str>) = (before.lines().collect(), after.lines().collect());
    let (diff, masked) =
        (TextDiff::configure().timeout(DIFF_PATIENCE).diff_slices(&old, &new), secrets::mask_lines(&after));
    let added = diff.iter_all_changes().filter(|change| change.tag() == ChangeTag::Insert);
    let added: Vec<String> =
        added.filter_map(|change| Some(masked.get(change.new_index()?)?.trim().to_owned())).collect();
    if added.is_empty() { vec!["the removal".to_owned()] } else { added }
}

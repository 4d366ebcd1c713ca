//! Files that another tool owns: an edit there does not last.

use similar::{ChangeTag, TextDiff};

use crate::formats::secrets;
use crate::host::{Memo, Node, Staged, State, Target, View, Viewed, overwriting_manager, regenerating_manager};
use crate::model::{Guard, Trip};

const DIFF_PATIENCE: std::time::Duration = std::time::Duration::from_secs(1);

pub(super) fn refuse_regenerated(view: &mut View, node: &Node) -> Viewed<()> {
    let config = view.unstaged(|view| view.read(&node.config_path))?.unwrap_or_default();
    refuse(view, &node.config_path, Some(&node.unit), &config);
    Ok(())
}

fn refuse(view: &mut View, path: &str, unit: Option<&str>, content: &[u8]) {
    if let Some(manager) = regenerating_manager(path, unit, content) {
        let message = format!("{manager} rewrites {path} at each start; make this change in {manager}");
        view.trip(Trip::new(Guard::Managed, message));
    }
}

pub(super) fn check_files(view: &mut View, staged: &Staged) {
    for (target, edit) in staged.changes() {
        let content = |state: &State| state.entry()?.content.clone();
        let (Target::Path(path), Some(before), Some(after)) = (target, content(&edit.before), content(&edit.after))
        else {
            continue;
        };
        if before != after && path.ends_with(".properties") {
            refuse(view, path, None, &before);
        }
        let is_this_playbook =
            |manager| manager == "Ansible" && staged.get(&Target::Memo(Memo::Rendered, path.clone())).is_some();
        let Some(manager) = overwriting_manager(path, &before).filter(|it| before != after && !is_this_playbook(*it))
        else {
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

//! Where kmend's modules write a setting of Kafka's unit, and how they name the line that decided it.

use crate::formats::secrets;
use crate::host::{View, Viewed, drop_in_folder, file_name, parent};
use crate::model::{Error, Location};

/// Late in the order of names, so that it beats `override.conf`.
pub const OWN_FILE: &str = "zz-kmend.conf";
pub const HEADER: &[u8] = b"# Written by kmend.\n";

/// Changes the admin's drop-in if that is what wins now. The unit file and packaged drop-ins get an override.
pub fn edit_unit(
    view: &mut View,
    unit: &str,
    winner: Option<&Location>,
    change: impl FnOnce(&[u8]) -> Vec<u8>,
) -> Viewed<()> {
    let folder = drop_in_folder(unit);
    let is_stronger = |file: &str| file_name(file).ends_with(".conf") && file_name(file) > OWN_FILE;
    let path = match winner.map(|at| &*at.file) {
        Some(file) if parent(file) == folder => file.to_owned(),
        Some(file) if is_stronger(file) => {
            let error = Error::task(format!("{file} would override kmend's drop-in for {unit}"));
            return Err(error.hint(format!("move that setting to a file in {folder}")).into());
        }
        _ => format!("{folder}/{OWN_FILE}"),
    };
    let old = view.read(&path)?;
    let new = change(old.as_deref().unwrap_or(HEADER));
    view.edit(&path, |_| new.clone())?;
    // A variable that is carried over may hold a password, and its first home may have been private.
    let text = String::from_utf8_lossy(&new);
    if file_name(&path) == OWN_FILE && secrets::mask(&text) != text {
        let resolved = view.resolve(&path)?;
        view.set_mode(&resolved, 0o600)?;
    }
    view.reload_systemd()
}

/// Names the line that decided a setting which is about to change.
pub fn note_winner(view: &mut View, setting: &str, file: &str, line: usize) {
    let at = Location { file: file.into(), line };
    let note = format!("{setting}: {at} was winning");
    // After a secret's name and a colon, the place would be masked as its value.
    view.note(if secrets::mask(&note) == note { note } else { format!("{at} was winning for {setting}") });
}

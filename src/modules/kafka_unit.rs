//! Where kmend's modules write a setting of Kafka's unit, and whom that unit runs as.

use crate::formats::secrets;
use crate::host::{Node, View, Viewed, file_name, parent};
use crate::model::{Error, Location};
use crate::ssh::quote;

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
    let folder = format!("/etc/systemd/system/{unit}.d");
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

pub struct Account {
    pub name: String,
    pub uid: u32,
    /// The primary group comes first.
    pub groups: Vec<(String, u32)>,
}

pub fn account_of(view: &mut View, node: &Node) -> Viewed<Account> {
    let user = match &node.process {
        Some(process) => process.uid.to_string(),
        None => view.unit_files(&node.unit)?.last("User").map_or("root".to_owned(), |user| user.value.clone()),
    };
    let said = view.probe_text(format!("id -- {}", quote(&user)))?;
    parse_id(&said).ok_or_else(|| Error::task(format!("{} runs as {user}, who has no account", node.unit)).into())
}

/// `uid=999(kafka) gid=999(kafka) groups=999(kafka),4(adm)`
fn parse_id(text: &str) -> Option<Account> {
    let mut named = text.split(')').filter_map(|part| {
        let (id, name) = part.split_once('(')?;
        Some((name.to_owned(), id.rsplit(['=', ',']).next()?.parse().ok()?))
    });
    let (name, uid) = named.next()?;
    Some(Account { name, uid, groups: named.collect() })
}

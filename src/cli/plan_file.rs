//! The file of `plan --out` and `apply --plan`.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::Deserialize;

use super::common::{Hosts, Tasks};
use crate::model::{Error, Location, Result, SAVED_KIND, SAVED_VERSION, SavedPlan, Selection};

const LARGEST: u64 = 256 << 20;
const OWNER_ONLY: u32 = 0o600;

/// What every version of the file has.
#[derive(Deserialize)]
struct Header {
    kind: String,
    version: u64,
}

fn error(path: &Path, cause: impl Into<String>) -> Error {
    Error::input(cause).at(&Location { file: path.to_string_lossy().into(), line: 0 })
}

/// Its text and its version, if it is a saved plan.
fn open(path: &Path) -> Result<(String, u64)> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
    if read.map_err(|cause| error(path, format!("cannot read it: {cause}")))? as u64 > LARGEST {
        return Err(error(path, "a saved plan may have at most 256 MiB").hint("plan fewer hosts at once, with --limit"));
    }
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    match serde_json::from_str::<Header>(&text) {
        Ok(Header { kind, version }) if kind == SAVED_KIND => Ok((text, version)),
        // A write that was cut short.
        Err(_) if text.contains(SAVED_KIND) && text.starts_with('{') => Ok((text, SAVED_VERSION)),
        _ => Err(error(path, "this is not a saved plan").hint("`kmend plan --out FILE` saves one")),
    }
}

pub fn read(path: &Path) -> Result<SavedPlan> {
    let (text, version) = open(path)?;
    if version != SAVED_VERSION {
        let cause = format!("this saved plan has version {version}, and this kmend reads version {SAVED_VERSION}");
        return Err(error(path, cause).hint("apply it with the kmend that saved it, or save it again"));
    }
    serde_json::from_str(&text)
        .map_err(|cause| error(path, format!("this saved plan is damaged: {cause}")).hint("save it again"))
}

/// Before any host is asked. A slip such as `--out site.yml` must not cost the playbook.
pub fn check_place(path: &Path) -> Result<()> {
    let has_folder = path.parent().is_some_and(|folder| folder.as_os_str().is_empty() || folder.is_dir());
    match fs::metadata(path) {
        Ok(found) if found.len() > 0 && open(path).is_err() => {
            Err(error(path, "this exists and is not a saved plan").hint("give --out another name"))
        }
        _ if !has_folder => Err(error(path, "there is no such folder to save the plan in")),
        _ => Ok(()),
    }
}

pub fn write(path: &Path, saved: &SavedPlan) -> Result<()> {
    let write = || {
        let text = serde_json::to_string_pretty(saved)? + "\n";
        let mut file = OpenOptions::new().write(true).create(true).truncate(true).mode(OWNER_ONLY).open(path)?;
        // One that was there, such as a colleague's from a checkout, has a mode of its own.
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
        }
        file.write_all(text.as_bytes())
    };
    write().map_err(|cause| error(path, format!("cannot save the plan: {cause}")))
}

pub fn selection(tasks: &Tasks, hosts: &Hosts) -> Selection {
    Selection {
        playbook: tasks.playbook.clone(),
        limit: hosts.limit.clone(),
        tags: tasks.tags.clone(),
        skip_tags: tasks.skip_tags.clone(),
        no_restart: tasks.no_restart,
        had_extra_vars: !hosts.extra_vars.is_empty(),
    }
}

/// Fills in what the command line leaves out.
pub fn select(saved: &Selection, tasks: &mut Tasks, hosts: &mut Hosts) {
    tasks.playbook = tasks.playbook.take().or(saved.playbook.clone());
    hosts.limit = hosts.limit.take().or(saved.limit.clone());
    tasks.no_restart |= saved.no_restart;
    for (given, saved) in [(&mut tasks.tags, &saved.tags), (&mut tasks.skip_tags, &saved.skip_tags)] {
        if given.is_empty() {
            given.clone_from(saved);
        }
    }
}

/// The last word after a plan's departures from the saved one.
pub fn refusal(saved: &SavedPlan) -> Error {
    let cause =
        format!("this is no longer the plan that {} saved at {}; nothing was changed", saved.made_by, saved.made_at);
    Error::refused(cause).hint(match saved.selection.had_extra_vars {
        true => {
            "it was made with -e, which a saved plan does not keep: give the same again, or save and review a new plan"
        }
        false => "save and review a new plan",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const VERSION_1: &str = include_str!("saved_plan_v1.json");

    fn with(text: &str) -> (Result<SavedPlan>, Result<()>) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        (read(file.path()), check_place(file.path()))
    }

    #[test]
    fn version_1_opens_whole_however_it_travelled() {
        for text in [VERSION_1.to_owned(), format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"))] {
            let saved = serde_json::to_value(with(&text).0.unwrap()).unwrap();
            assert_eq!(saved, serde_json::from_str::<serde_json::Value>(VERSION_1).unwrap());
        }
    }

    #[test]
    fn a_plan_that_replaces_a_readable_one_is_its_owners_alone() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        write(file.path(), &SavedPlan::default()).unwrap();
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn any_other_file_is_refused_and_only_a_plan_is_overwritten() {
        for (text, cause, is_replaceable) in [
            (&*VERSION_1.replace("\"version\": 1", "\"version\": 2"), "has version 2", true),
            (&VERSION_1[..200], "damaged", true),
            ("", "not a saved plan", true),
            (r#"{"version": 1, "hosts": []}"#, "not a saved plan", false),
            ("- hosts: all", "not a saved plan", false),
        ] {
            let (read, place) = with(text);
            assert!(read.unwrap_err().cause.contains(cause) && place.is_ok() == is_replaceable, "{text}");
        }
    }
}

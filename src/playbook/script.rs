//! Runs the user's own programs on this machine: inventory scripts, vault password scripts and `pipe` lookups.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

use super::files::Place;
use super::limits::MAX_TEXT_BYTES;
use crate::model::{Error, Result};

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// What it prints. It keeps the terminal, on which it may ask or complain.
pub fn output(path: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    // With the dot, a bare name is not looked for in PATH.
    printed_by(Command::new(Path::new(".").join(path)).args(arguments))
        .map_err(|it| it.at(&Place::Disk(path.into()).location()))
}

/// Runs each command only once, so that every host, the preview and its apply get the same answer.
pub fn shell_output(folder: &str, command: &str) -> Result<String> {
    static ANSWERS: LazyLock<Mutex<HashMap<[String; 2], Result<String>>>> = LazyLock::new(Mutex::default);
    let run = || {
        let printed =
            printed_by(Command::new("/bin/sh").args(["-c", command]).current_dir(folder).stdin(Stdio::null()))?;
        Ok(String::from_utf8_lossy(&printed).into_owned())
    };
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    answers.entry([folder, command].map(str::to_owned)).or_insert_with(run).clone()
}

fn printed_by(command: &mut Command) -> Result<Vec<u8>> {
    let mut printed = Vec::new();
    let mut run = || {
        let mut child = command.stdout(Stdio::piped()).spawn()?;
        child.stdout.take().map(|out| out.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut printed)).transpose()?;
        child.wait()
    };
    let status = run().map_err(|error| {
        Error::input(format!("cannot run the file: {error}")).hint("if it is not a script, run `chmod -x` on it")
    })?;
    match status.success() {
        _ if printed.len() > MAX_TEXT_BYTES => {
            Err(Error::input(format!("the script prints more than {} MiB", MAX_TEXT_BYTES >> 20)))
        }
        true => Ok(printed),
        false => Err(Error::input(format!("the script failed ({status})"))),
    }
}

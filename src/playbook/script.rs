//! Runs the user's own programs on this machine: inventory scripts and vault password scripts.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use super::files::Place;
use super::limits::MAX_TEXT_BYTES;
use crate::model::{Error, Result};

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// What it prints. It keeps the terminal, on which it may ask or complain.
pub fn output(path: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    let refuse = |cause: String| Error::input(cause).at(&Place::Disk(path.into()).location());
    let mut printed = Vec::new();
    let mut run = || {
        // With the dot, a bare name is not looked for in PATH.
        let mut child = Command::new(Path::new(".").join(path)).args(arguments).stdout(Stdio::piped()).spawn()?;
        child.stdout.take().map(|out| out.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut printed)).transpose()?;
        child.wait()
    };
    let status = run().map_err(|error| {
        refuse(format!("cannot run the file: {error}")).hint("if it is not a script, run `chmod -x` on it")
    })?;
    match status.success() {
        _ if printed.len() > MAX_TEXT_BYTES => {
            Err(refuse(format!("the script prints more than {} MiB", MAX_TEXT_BYTES >> 20)))
        }
        true => Ok(printed),
        false => Err(refuse(format!("the script failed ({status})"))),
    }
}

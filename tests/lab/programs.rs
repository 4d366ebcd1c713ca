//! Programs that only a few tests put on a host.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{INSTALL_SCRIPT, Run};

const UNPACK: &str = r#"[ ! -e "$1" ] || exit 0; "$2" packages; rm -rf "$1.new"
mmdebstrap --quiet --variant=extract --include=busybox,tcsh bookworm "$1.new"; mv "$1.new" "$1""#;

/// The folder in which Debian's BusyBox and tcsh are unpacked, once.
pub fn extra_programs() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("busybox-tcsh");
    Run::of(Command::new("sh").args(["-ec", UNPACK, "sh"]).arg(&folder).arg(INSTALL_SCRIPT)).succeeded();
    folder
}

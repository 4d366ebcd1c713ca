//! The shell functions that kmend's scripts call on a host.

use std::sync::LazyLock;

use super::observed::SMALL_FILE;
use super::record::SEPARATOR;

pub(super) const PRELUDE: &str = include_str!("prelude.sh");
pub(super) const COMMIT: &str = include_str!("commit.sh");

/// What each remote shell is sent first.
pub(super) static LIBRARY: LazyLock<String> = LazyLock::new(|| {
    let files = [PRELUDE, COMMIT, include_str!("read.sh"), include_str!("lock.sh"), include_str!("journal.sh")];
    format!("k_separator={} k_small={SMALL_FILE}\n{}", *SEPARATOR, compact(&files.concat()))
});

/// Drops comments and indents: on a new connection, each 14 kB more can cost a round trip.
pub(super) fn compact(script: &str) -> String {
    let lines = script.lines().map(str::trim_start).filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_can_be_taken_twice_and_goes_the_moment_that_its_shell_does() {
        let run = tempfile::tempdir().unwrap();
        let holder =
            format!("{}k_run=$0; k_lock me 60 && k_lock me 60 && sleep 0.2 && echo held; kill -KILL $$", *LIBRARY);
        let shell =
            |script: &str| std::process::Command::new("sh").args(["-c", script]).arg(run.path()).output().unwrap();
        assert_eq!(shell(&holder).stdout, b"held\n");
        assert!(shell("flock -n $0/lock true").status.success());
    }
}

//! The files that set kernel values at boot, and those that a manual reload replays.

use super::files::NamedFile;
use super::view::{View, Viewed};

pub const SYSCTL_FOLDER: &str = "/etc/sysctl.d";
/// Strongest first.
const FOLDERS: [&str; 5] =
    [SYSCTL_FOLDER, EMPTY_AT_BOOT, "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"];
const EMPTY_AT_BOOT: &str = "/run/sysctl.d";
/// A boot reads it only if a link in `sysctl.d` leads to it.
const LAST_FILE: &str = "/etc/sysctl.conf";

impl View<'_> {
    /// In the order of systemd-sysctl.
    pub fn sysctl_at_boot(&mut self) -> Viewed<Vec<NamedFile>> {
        self.drop_ins(&FOLDERS.into_iter().filter(|folder| *folder != EMPTY_AT_BOOT).collect::<Vec<_>>())
    }

    /// In the order of `sysctl --system`.
    pub fn sysctl_at_reload(&mut self) -> Viewed<Vec<NamedFile>> {
        let (folders, last) = (self.drop_ins(&FOLDERS), self.read_all([LAST_FILE.to_owned()]));
        Ok([folders?, last?].concat())
    }
}

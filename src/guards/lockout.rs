//! A hard limit on open files above the kernel's ceiling makes PAM deny the login, and sudo too.

use std::collections::BTreeMap;

use crate::formats::{limits, sysctl};
use crate::host::{Staged, State, Target, View, Viewed, borrowed};
use crate::model::{Guard, Trip};

const CEILING: &str = "fs.nr_open";
const KERNEL_DEFAULT: u64 = 1 << 20;
/// On some distributions systemd raises the ceiling to this, or beyond, at each boot.
const RAISED_BY_SYSTEMD: u64 = 1_073_741_816;

pub(super) fn check(view: &mut View, staged: &Staged) -> Viewed<()> {
    let names_ceiling = |state: &State| {
        let content = state.entry().and_then(|entry| entry.content.as_deref());
        content.is_some_and(|content| memchr::memmem::find(content, b"nr_open").is_some())
    };
    let is_at_stake = staged.changes().any(|(target, edit)| match target {
        Target::Kernel(key) => key == CEILING,
        Target::Path(path) if path.starts_with("/etc/security/limits") => true,
        Target::Path(path) => path.contains("sysctl") && (names_ceiling(&edit.before) || names_ceiling(&edit.after)),
        _ => false,
    });
    if !is_at_stake {
        return Ok(());
    }
    let (before, after) = (view.unstaged(lockouts), lockouts(view));
    let (before, after) = (before?, after?);
    for (_, message) in after.into_iter().filter(|(lockout, _)| !before.contains_key(lockout)) {
        view.trip(Trip::new(Guard::Lockout, message));
    }
    Ok(())
}

/// By the domain, its limit and the ceiling.
fn lockouts(view: &mut View) -> Viewed<BTreeMap<(String, u64, u64), String>> {
    let (files, boot, live) = (view.limits_files(), view.sysctl_at_boot(), view.kernel(CEILING));
    let number = |value: Option<String>| value.and_then(|value| value.parse().ok()).unwrap_or(KERNEL_DEFAULT);
    let (files, live, observed) = (files?, number(live?), number(view.unstaged(|view| view.kernel(CEILING))?));
    let (at_boot, source) = match sysctl::effective(&borrowed(&boot?), CEILING) {
        Some(line) => (number(Some(line.value)), format!("set by {}:{}", line.file, line.line)),
        None if observed >= RAISED_BY_SYSTEMD => (observed, "systemd's default".to_owned()),
        None => (KERNEL_DEFAULT, "the kernel's default".to_owned()),
    };
    let (ceiling, source) = match live.cmp(&at_boot) {
        std::cmp::Ordering::Less => (live, "in the running kernel".to_owned()),
        std::cmp::Ordering::Equal => (live, source),
        std::cmp::Ordering::Greater => (at_boot, format!("{source}, from the next boot")),
    };
    let above = limits::hard_open_files(&borrowed(&files)).into_iter().filter(|(_, limit)| limit.value > ceiling);
    let lockout = |(domain, limits::Winner { value, file, line, .. })| {
        let message = format!(
            "the hard nofile of {value} in {file}:{line} is above {CEILING} = {ceiling} ({source}), \
             so logins and sudo would fail for `{domain}`"
        );
        ((domain, value, ceiling), message)
    };
    Ok(above.map(lockout).collect())
}

//! `kafka_sysctl`: kernel values that hold now, after a reboot, and after `sysctl --system`.

use super::kafka_unit::{HEADER, OWN_FILE};
use super::sysctl::kernel_text;
use super::{Args, Module, Outcome, number, optional, spec};
use crate::formats::sysctl::{self, Winner};
use crate::host::{View, Viewed, all};
use crate::model::Error;

pub static MODULE: Module = Module {
    spec: spec(
        "kafka_sysctl",
        &[
            optional("values", "A map of parameters to set."),
            optional("floors", "A map of parameters to raise, and never lower. `values` beats it."),
        ],
    ),
    run,
    target: None,
};

/// Strongest first. `/run/sysctl.d` is left out: it is empty at the next boot.
const FOLDERS: [&str; 4] = ["/etc/sysctl.d", "/usr/local/lib/sysctl.d", "/usr/lib/sysctl.d", "/lib/sysctl.d"];
/// `sysctl --system` and tuned read it last; a boot reads it only if a link in `sysctl.d` leads to it.
const LAST_FILE: &str = "/etc/sysctl.conf";

enum Goal {
    Exactly(String),
    AtLeast(u64),
}

impl Goal {
    fn is_met_by(&self, value: &str) -> bool {
        match self {
            Self::Exactly(wanted) => sysctl::same_value(wanted, value),
            Self::AtLeast(floor) => value.trim().parse().is_ok_and(|value: u64| value >= *floor),
        }
    }
}

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    // Asked for ahead of the arguments, which may wait on facts.
    let _ = (view.drop_ins(&FOLDERS), view.read(LAST_FILE), is_tuned(view));
    let mut goals = indexmap::IndexMap::new();
    for (key, floor) in args.map("floors")? {
        goals.insert(sysctl::normalize_key(&key), Goal::AtLeast(number(&key, &floor)?));
    }
    for (key, value) in args.map("values")? {
        goals.insert(sysctl::normalize_key(&key), Goal::Exactly(kernel_text(&key, &value)?));
    }
    all(goals.iter().map(|(key, goal)| reach(view, key, goal)))?;
    Ok(Outcome::default())
}

/// tuned sets its own values after boot, and then replays the files of `/etc` alone.
fn is_tuned(view: &mut View) -> Viewed<bool> {
    Ok(view.read("/etc/tuned/active_profile")?.is_some_and(|profile| !profile.trim_ascii().is_empty()))
}

fn at_boot(view: &mut View, key: &str) -> Viewed<Option<Winner>> {
    let files = view.drop_ins(&FOLDERS)?;
    let files: Vec<(&str, &[u8])> = files.iter().map(|(path, content)| (path.as_str(), &**content)).collect();
    Ok(sysctl::effective(&files, key))
}

fn at_reload(view: &mut View, key: &str) -> Viewed<Option<Winner>> {
    Ok(sysctl::effective(&[(LAST_FILE, &view.read(LAST_FILE)?.unwrap_or_default())], key))
}

fn reach(view: &mut View, key: &str, goal: &Goal) -> Viewed<()> {
    let (live, boot, reload) = (view.kernel(key)?, at_boot(view, key)?, at_reload(view, key)?);
    let value = match goal {
        Goal::Exactly(value) => value.clone(),
        Goal::AtLeast(floor) => {
            let found = live.iter().chain(boot.iter().chain(&reload).map(|winner| &winner.value));
            found.filter_map(|value| value.trim().parse().ok()).fold(*floor, u64::max).to_string()
        }
    };
    if !live.is_some_and(|live| goal.is_met_by(&live)) {
        view.set_kernel(key, &value)?;
    }
    let set_in = |view: &mut View, file: &str| {
        view.edit(file, |old| sysctl::set(if old.is_empty() { HEADER } else { old }, key, &value))
    };

    let admins_file = match &boot {
        Some(winner) if view.resolve(&winner.file)?.starts_with("/etc/") => Some(winner.file.clone()),
        _ => None,
    };
    let holds = boot.is_some_and(|winner| goal.is_met_by(&winner.value)) && (admins_file.is_some() || !is_tuned(view)?);
    if !holds {
        set_in(view, &admins_file.unwrap_or(format!("{}/{OWN_FILE}", FOLDERS[0])))?;
    }
    if at_reload(view, key)?.is_some_and(|winner| !goal.is_met_by(&winner.value)) {
        set_in(view, LAST_FILE)?;
    }
    match at_boot(view, key)?.filter(|winner| !goal.is_met_by(&winner.value)) {
        None => Ok(()),
        Some(Winner { value, file, line }) => {
            let error = Error::task(format!("{file}:{line} would set {key} to {value} at the next boot"));
            Err(error.hint("copy that file to /etc/sysctl.d, where kmend may edit it").into())
        }
    }
}

//! `kafka_sysctl`: kernel values that hold now, after a reboot, and after `sysctl --system`.

use indexmap::IndexMap;

use super::kafka_unit::{HEADER, OWN_FILE, note_winner};
use super::sysctl::kernel_text;
use super::{Args, Module, Outcome, number, optional, spec};
use crate::formats::sysctl::{self, Winner};
use crate::formats::unit;
use crate::host::{NamedFile, SYSCTL_FOLDER, View, Viewed, all, borrowed, is_within};
use crate::model::{Error, Location};
use crate::playbook::to_text;

pub static MODULE: Module = Module {
    spec: spec(
        "kafka_sysctl",
        &[
            optional("values", "A map of parameters to set."),
            optional("defaults", "Parameters to set unless `values` names them, or their twin in bytes or as a ratio."),
            optional("floors", "A map of parameters to raise, and never lower. `values` beats it."),
        ],
    ),
    run,
    target: None,
};

/// Each round removes one line that wins, and a host has few.
const MOST_ROUNDS: usize = 16;

pub enum Goal {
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
    ask_ahead(args, view);
    let mut goals = IndexMap::new();
    for (key, floor) in args.map("floors")? {
        goals.insert(sysctl::normalize_key(&key), Goal::AtLeast(number(&key, &floor)?));
    }
    let values = args.map("values")?;
    let is_zero = |key: &str| values.iter().any(|(other, value)| other == key && to_text(value).trim() == "0");
    let mut defaults = args.map("defaults")?;
    for named in args.keys("values")? {
        goals.shift_remove(&sysctl::normalize_key(&named));
        let taken = [Some(named.as_str()), sysctl::partner(&named).filter(|_| !is_zero(&named))];
        defaults.retain(|(key, _)| {
            !taken.iter().flatten().any(|it| sysctl::normalize_key(it) == sysctl::normalize_key(key))
        });
    }
    for (key, value) in defaults.into_iter().chain(values) {
        goals.insert(sysctl::normalize_key(&key), Goal::Exactly(kernel_text(&key, &value)?));
    }
    let mut results = Vec::new();
    for (key, goal) in &goals {
        match sysctl::partner(key).filter(|partner| goals.get(*partner).is_some_and(|it| !it.is_met_by("0"))) {
            None => results.push(reach(view, key, goal)),
            // Setting the other one sees to this.
            Some(_) if goal.is_met_by("0") => {}
            Some(partner) => {
                let error =
                    Error::input(format!("{key} and {partner} are one setting: writing either zeroes the other"));
                return Err(error.hint("give only one of them").into());
            }
        }
    }
    all(results).map(|_| Outcome::default())
}

/// An argument may wait on facts, as the role's floor for the map count does. The reads need not wait with it.
fn ask_ahead(args: &Args, view: &mut View) {
    let _ = (view.sysctl_at_reload(), view.tuned_value(""), view.kind(&format!("{SYSCTL_FOLDER}/{OWN_FILE}")));
    let named = ["values", "defaults"].into_iter().flat_map(|name| args.keys(name).unwrap_or_default());
    named.chain(["vm.max_map_count".to_owned()]).for_each(|key| _ = view.kernel(&key));
}

/// The last line for the key, or a later one for its partner, which zeroes the key. The flag says that it is the latter.
fn winner(files: &[NamedFile], key: &str) -> Option<(Winner, bool)> {
    let files = borrowed(files);
    let own = sysctl::effective(&files, key).map(|own| (own, false));
    let partner = sysctl::partner(key).and_then(|partner| sysctl::effective(&files, partner));
    let partner = partner.filter(|it| it.value != "0").map(|it| (Winner { value: "0".to_owned(), ..it }, true));
    own.into_iter().chain(partner).max_by_key(|(it, _)| (files.iter().position(|(file, _)| *file == it.file), it.line))
}

pub fn reach(view: &mut View, key: &str, goal: &Goal) -> Viewed<()> {
    let (live, tuned) = (view.kernel(key), view.tuned_value(key));
    let (boot, reload) = (winner(&view.sysctl_at_boot()?, key), winner(&view.sysctl_at_reload()?, key));
    let (live, tuned) = (live?, tuned?);
    let value = match goal {
        Goal::Exactly(value) => value.clone(),
        Goal::AtLeast(floor) => {
            let found = live.iter().chain(boot.iter().chain(&reload).map(|(winner, _)| &winner.value));
            found.filter_map(|value| value.trim().parse().ok()).fold(*floor, u64::max).to_string()
        }
    };
    if !live.is_some_and(|live| goal.is_met_by(&live)) {
        view.set_kernel(key, &value)?;
    }
    let tuned = tuned.filter(|tuned| tuned.key != key || !goal.is_met_by(&tuned.value));
    // tuned replays only the files of /etc, so no other outlasts its profile.
    let needs_etc = tuned.as_ref().is_some_and(|tuned| tuned.is_replayed_over);
    if let Some(tuned) = tuned {
        let is_in_etc = boot.as_ref().is_some_and(|(winner, _)| is_within(&winner.file, "/etc"));
        let (file, line) = (&tuned.file, &tuned.directive);
        if !needs_etc || !is_in_etc {
            note_winner(view, key, file, line.line);
        }
        if !needs_etc {
            if !is_within(file, "/etc") || line.section != "sysctl" || tuned.key != key {
                let error = Error::task(format!("tuned sets {} to {} after every sysctl file", tuned.key, tuned.value));
                let hint = "use a profile in /etc/tuned that sets it under [sysctl], or turn reapply_sysctl on";
                return Err(error.at(&Location { file: file.as_str().into(), line: line.line }).hint(hint).into());
            }
            view.edit(file, |old| unit::set(old, &line.section, &line.key, &value))?;
        }
    }
    let setting = Setting { key, value: &value, goal, needs_etc };
    setting.persist(view, "the next boot", |view| view.sysctl_at_boot())?;
    setting.persist(view, "`sysctl --system`", |view| view.sysctl_at_reload())
}

struct Setting<'a> {
    key: &'a str,
    value: &'a str,
    goal: &'a Goal,
    needs_etc: bool,
}

impl Setting<'_> {
    /// Edits the line that wins if it is the admin's, and else outranks it with a file of kmend's own.
    fn persist(&self, view: &mut View, when: &str, files: fn(&mut View) -> Viewed<Vec<NamedFile>>) -> Viewed<()> {
        let Self { key, value, goal, needs_etc } = *self;
        let set_in = |view: &mut View, file: &str| {
            view.edit(file, |old| sysctl::set(if old.is_empty() { HEADER } else { old }, key, value))
        };
        let own_file = format!("{SYSCTL_FOLDER}/{OWN_FILE}");
        let mut at = Location { file: own_file.as_str().into(), line: 0 };
        for _ in 0..MOST_ROUNDS {
            let Some((found, is_partner)) = winner(&files(view)?, key) else {
                if view.unstaged(|view| view.kernel(key))?.is_some_and(|live| goal.is_met_by(&live)) {
                    view.note(format!("{key} is not persistent: no file sets it at {when}"));
                }
                set_in(view, &own_file)?;
                continue;
            };
            let is_met = goal.is_met_by(&found.value);
            if is_met && (!needs_etc || is_within(&found.file, "/etc")) {
                return Ok(());
            }
            at = Location { file: found.file.as_str().into(), line: found.line };
            if !is_met {
                note_winner(view, key, &found.file, found.line);
            }
            match (is_within(&view.resolve(&found.file)?, "/etc"), is_partner) {
                (true, true) => view.edit(&found.file, |old| sysctl::comment_out(old, found.line))?,
                (true, false) => set_in(view, &found.file)?,
                (false, _) => set_in(view, &own_file)?,
            }
        }
        let error = Error::task(format!("this line would undo {key} = {value} at {when}")).at(&at);
        Err(error.hint(format!("copy its file to {SYSCTL_FOLDER}, where kmend may edit it")).into())
    }
}

//! `apt`: installs, upgrades and removes Debian packages.

use super::command::with_environment;
use super::package::{NAME, STATE, UPDATE_CACHE, state};
use super::{Args, Command, Module, Outcome, aliased, optional, spec};
use crate::host::{View, Viewed, all};
use crate::model::{Error, Guard, Trip};
use crate::playbook::Param;
use crate::ssh::quote;

const PARAMS: &[Param] = &[
    NAME,
    STATE,
    UPDATE_CACHE,
    optional("cache_valid_time", "Fetch them only if they are older than this many seconds."),
    aliased(optional("default_release", "The release to prefer."), &["default-release"]),
    aliased(optional("install_recommends", "By default, as the host is set up."), &["install-recommends"]),
    aliased(
        optional("allow_downgrade", "Allow a lower version."),
        &["allow-downgrade", "allow_downgrades", "allow-downgrades"],
    ),
    aliased(optional("allow_unauthenticated", "Allow unsigned packages."), &["allow-unauthenticated"]),
    optional("purge", "With `absent`, remove their configuration files too."),
    optional("lock_timeout", "Seconds to wait for dpkg's lock; 60 by default."),
    optional("force_apt_get", "Accepted. kmend always uses `apt-get`."),
];

pub static MODULE: Module = Module { spec: spec("apt", PARAMS), run, target: None };

/// Without these, even a simulation writes apt's caches and a log.
const SIMULATE: &str = "apt-get -s -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Dir::Log::Planner=";
/// Ubuntu's needrestart would restart Kafka after an upgrade of a library, outside the gate.
const QUIET: &str = "export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1";
const UNATTENDED: &str = "-y -o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold";
const AGE_OF_LISTS: &str = "echo $(($(date +%s) - $(stat -c %Y /var/lib/apt/periodic/update-success-stamp \
    /var/lib/apt/lists | sort -n | tail -n 1)))";

pub fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let names = args.comma_list("name")?;
    let state = state(args)?;
    let (has_apt, is_stale) = (view.probe("command -v apt-get"), lists_are_stale(args, view));
    let installed =
        all(names.iter().map(|name| is_installed(view, name, state == "absent" && args.flag("purge", false)?)));
    if has_apt?.status != 0 {
        return Err(Error::task("this host has no apt-get").hint("`package` uses apt or dnf").into());
    }
    let is_due = |is_installed: bool| state == "latest" || is_installed == (state == "absent");
    let due: Vec<String> =
        names.iter().zip(installed?).filter(|(_, it)| is_due(*it)).map(|(name, _)| quote(name)).collect();
    let request = format!("{} -- {}", verb(args, state)?, due.join(" "));
    // Only apt knows the latest version, and what provides a virtual package.
    let has_work = !due.is_empty() && {
        let trial = view.trial(format!("{SIMULATE} {request}"))?;
        let is_step = |line: &str| ["Inst ", "Conf ", "Remv ", "Purg "].iter().any(|step| line.starts_with(step));
        let said = String::from_utf8_lossy(&trial.stdout);
        let removed = said
            .lines()
            .filter_map(|line| line.strip_prefix("Remv ").or(line.strip_prefix("Purg "))?.split(' ').next());
        note_removals(view, &removed.collect::<Vec<_>>())?;
        // New sources may offer what the simulation has not seen.
        let has_new_sources = state == "latest" && !view.staged_below("/etc/apt").is_empty();
        trial.status != 0 || has_new_sources || said.lines().any(is_step)
    };
    let updates = is_stale? && (has_work || names.is_empty() || state == "latest");
    let (mut texts, mut scripts) = (Vec::new(), vec![QUIET.to_owned()]);
    if updates {
        texts.push("apt-get update".to_owned());
        // Lists that have not changed leave no trace of having been fetched.
        scripts.push("apt-get -q update && touch /var/lib/apt/lists".to_owned());
    }
    if has_work {
        let patience = args.number::<u32>("lock_timeout")?.unwrap_or(60);
        texts.push(format!("apt-get {request}"));
        scripts.push(format!("apt-get -q {UNATTENDED} -o DPkg::Lock::Timeout={patience} {request}"));
    }
    let mut outcome = Outcome::default();
    if !texts.is_empty() {
        let command = Command::shown_as(texts.join(" && "), with_environment(args, &scripts.join(" && "))?);
        outcome = Outcome { changed: has_work || names.is_empty(), ..Outcome::running(command) };
    }
    Ok(outcome.with("cache_updated", updates))
}

/// Removing one package, such as a JRE, can take others along.
fn note_removals(view: &mut View, removed: &[&str]) -> Viewed<()> {
    if !removed.is_empty() {
        view.note(format!("apt removes {}", removed.join(", ")));
    }
    let kafka = removed.iter().find(|name| ["kafka", "confluent"].iter().any(|word| name.contains(word)));
    if let (Some(name), false) = (kafka, view.processes()?.is_empty()) {
        view.trip(Trip::new(Guard::Stop, format!("apt would remove {name} while Kafka runs")));
    }
    Ok(())
}

fn lists_are_stale(args: &Args, view: &mut View) -> Viewed<bool> {
    match args.number::<i64>("cache_valid_time")?.filter(|seconds| *seconds > 0) {
        Some(seconds) => Ok(!view.probe_text(AGE_OF_LISTS)?.trim().parse().is_ok_and(|age: i64| age <= seconds)),
        None => args.flag("update_cache", false),
    }
}

fn is_installed(view: &mut View, package: &str, counts_leftovers: bool) -> Viewed<bool> {
    // To apt-get, a last `-` turns an install into a removal.
    if package.ends_with('-') || package.contains(['<', '>', ' ']) {
        return Err(Error::input(format!("`{package}` is neither `name` nor `name=version`")).into());
    }
    let (name, version) = package.split_once('=').unwrap_or((package, "*"));
    let known =
        view.probe_text(format!("dpkg-query -W -f '${{db:Status-Status}} ${{Version}}\\n' -- {}", quote(name)))?;
    let version = wildmatch::WildMatch::new(version);
    Ok(known.lines().filter_map(|line| line.split_once(' ')).any(|(status, has)| {
        (status == "installed" || counts_leftovers && status == "config-files") && version.matches(has)
    }))
}

fn verb(args: &Args, state: &str) -> Viewed<String> {
    if state == "absent" {
        return Ok(if args.flag("purge", false)? { "purge" } else { "remove" }.to_owned());
    }
    let mut verb = "install".to_owned();
    if let Some(release) = args.text("default_release")? {
        verb += &format!(" -t {}", quote(&release));
    }
    if let Some(recommends) = args.optional_flag("install_recommends")? {
        verb += if recommends { " --install-recommends" } else { " --no-install-recommends" };
    }
    for (name, option) in
        [("allow_downgrade", " --allow-downgrades"), ("allow_unauthenticated", " --allow-unauthenticated")]
    {
        verb += if args.flag(name, false)? { option } else { "" };
    }
    Ok(verb)
}

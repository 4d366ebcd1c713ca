//! How the process that would start now differs from the one that runs.

use std::collections::{BTreeMap, BTreeSet};

use super::cluster_state::{Configs, is_dynamic, same_value, value_from};
use super::jvm_flags::Place;
use super::launch::Launch;
use super::node::{Node, Properties};
use super::process::{Process, words};
use super::staged::{Edit, Memo, digest};
use super::unit::drop_in_folder;
use super::view::{View, Viewed, attempt};
use crate::formats::{jvm, secrets};
use crate::kafka::{Source, Type};
use crate::model::{Guard, Trip, some_of};
use crate::ssh::quote;

/// Strongest first.
const SYNONYMS: [&[&str]; 5] = [
    &["log.retention.ms", "log.retention.minutes", "log.retention.hours"],
    &["log.roll.ms", "log.roll.hours"],
    &["log.roll.jitter.ms", "log.roll.jitter.hours"],
    &["log.flush.interval.ms", "log.flush.scheduler.interval.ms"],
    &["log.dirs", "log.dir"],
];

/// Directives that a reload brings into force, or that are compared by their effect.
const NO_RESTART_DIRECTIVES: [&str; 8] =
    ["Environment", "UnsetEnvironment", "LimitNOFILE", "Timeout", "Restart", "ExecStop", "SuccessExit", "StartLimit"];

/// How the reason begins that asks for a higher limit.
pub const OPEN_FILES: &str = "open files";

/// The unit of the times in `/proc/PID/stat`.
const TICKS_PER_SECOND: u64 = 100;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PropertyChange {
    pub key: String,
    /// What the process runs with where Kafka tells, else what the file said.
    pub from: Option<String>,
    pub to: Option<String>,
    /// A dynamic value beats it, so a restart would change nothing.
    pub is_shadowed: bool,
    /// Someone left it on disk; this run did not make it.
    pub was_on_disk: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NextStart {
    pub properties: Properties,
    pub launch: Launch,
    pub changes: Vec<PropertyChange>,
    /// Why a restart is owed, marks aside.
    pub reasons: Vec<String>,
    /// Whether staged edits alter what would start.
    pub is_edited: bool,
    /// Stands for all of this, in a [`Memo::Restarted`].
    pub digest: String,
}

type OwedFlags = BTreeMap<&'static str, Vec<String>>;

/// What would start, in one view.
struct Start {
    launch: Launch,
    properties: Properties,
    open_files: Option<(u64, u64)>,
}

impl Start {
    fn digest(&self) -> u64 {
        digest((&self.properties, settings(&self.launch), self.launch.flags(), self.open_files))
    }
}

impl View<'_> {
    pub fn next_start(&mut self, node: &Node) -> Viewed<NextStart> {
        let cluster = if node.process.is_some() { attempt(self.cluster(node)).map(Result::ok) } else { Ok(None) };
        let running = cluster.iter().flatten().find_map(|cluster| cluster.configs.get(&node.id));
        let next = self.next_start_beside(node, running);
        cluster.and(next)
    }

    /// `running` is what Kafka says that the node runs with.
    pub fn next_start_beside(&mut self, node: &Node, running: Option<&Configs>) -> Viewed<NextStart> {
        let (next, disk, capacity) = (self.start(node), self.unstaged(|view| view.start(node)), self.capacity());
        let (next, disk, capacity) = (next?, disk?, capacity?);
        let mut changes = property_changes(&node.properties, &next.properties, running);
        changes.iter_mut().for_each(|it| it.was_on_disk = disk.properties.get(&it.key) == it.to.as_ref());
        let digest = next.digest();
        let is_edited = digest != disk.digest();

        let mut reasons = Vec::new();
        match (&node.process, self.memo(Memo::Restarted, &node.unit)?) {
            (None, _) => {}
            (_, Some(restarted)) if restarted == digest.to_string() => {}
            (_, Some(_)) => reasons.push("its settings change again after the restart".to_owned()),
            (Some(process), None) => {
                if let Some((soft, hard)) = next.open_files {
                    let (now_soft, now_hard) = process.open_files;
                    let is_short = now_soft < capacity.given(soft) || now_hard < capacity.given(hard);
                    // If these very files started the process, a script lowers the limit, and would do it again.
                    if is_short
                        && (next.open_files != disk.open_files
                            || self.has_moved_since_start(node, process, &disk.launch)?)
                    {
                        reasons.push(format!("{OPEN_FILES}: {now_soft} -> {}", capacity.given(hard)));
                    }
                }
                reasons.extend(self.launch_reasons(node, &disk.launch, &next.launch)?);
                reasons.extend(changes.iter().filter(|change| !change.is_shadowed).map(PropertyChange::describe));
            }
        }
        let Start { launch, properties, .. } = next;
        Ok(NextStart { properties, launch, changes, reasons, is_edited, digest: digest.to_string() })
    }

    fn start(&mut self, node: &Node) -> Viewed<Start> {
        let launch = self.launch(node)?;
        let (properties, open_files) = (self.config_with(node, &launch.overrides), self.open_files(node, &launch.unit));
        Ok(Start { properties: properties?, open_files: open_files?, launch })
    }

    fn launch_reasons(&mut self, node: &Node, disk: &Launch, next: &Launch) -> Viewed<Vec<String>> {
        let owed = self.owed_flags(node, disk, next)?;
        let (before, after) = (settings(disk), settings(next));
        let edited: BTreeSet<&str> = before.symmetric_difference(&after).map(|(name, _)| *name).collect();
        // An edit that only takes back what someone left on disk changes nothing for the process.
        let is_running = |name: &str| {
            let now = node.process.as_ref().and_then(|process| process.environment.get(name));
            now.zip(next.environment.get(name)).is_some_and(|(now, next)| words(now) == words(next))
        };
        let edited = edited.into_iter().filter(|name| !owed.contains_key(name) && !is_running(name));
        let edited = edited.map(|name| format!("{name} changes"));
        let flags = owed.iter().map(|(name, flags)| format!("{name}: {}", secrets::mask(&some_of(flags))));
        let mut reasons: Vec<String> = flags.chain(edited).collect();
        let running = node.process.as_ref().map(|process| process.flags()).unwrap_or_default();
        if reasons.is_empty() && flags_change(&disk.flags(), &next.flags(), &running) {
            reasons.push("the JVM's flags change".to_owned());
        }
        Ok(reasons)
    }

    /// The flags that the process lacks and a restart would bring in, by variable.
    pub fn owed_flags(&mut self, node: &Node, disk: &Launch, next: &Launch) -> Viewed<OwedFlags> {
        let Some(process) = &node.process else { return Ok(OwedFlags::new()) };
        let (running, on_disk, mut missing) = (process.flags(), disk.flags(), next.flags());
        let is_absent = |flag: &str| !running.iter().any(|other| jvm::same_value(other, flag));
        // A flag that the process has may lose there to one that has since been removed.
        let wins =
            |flags: &[String], flag: &str| jvm::effective(flags, flag).is_some_and(|it| jvm::same_value(it, flag));
        let coming = missing.clone();
        missing.retain(|flag| is_absent(flag) || wins(&coming, flag) && !wins(&running, flag));
        let mut owed = OwedFlags::new();
        for carrier in &next.carriers {
            let is_sure = matches!(carrier.place, Place::Unit(_)) && !carrier.is_default && next.blind_spot.is_none();
            // A path that a script puts together may be spelt in several ways.
            let is_exact =
                |flag: &String| !flag.contains('/') || carrier.place != Place::Computed && !carrier.is_default;
            for flag in carrier.flags.iter().filter(|flag| missing.contains(flag) && is_exact(flag)) {
                // If these very files started the process, a script does what cannot be seen, and would do it again.
                if is_sure && is_absent(flag)
                    || !wins(&on_disk, flag) && wins(&coming, flag)
                    || !on_disk.contains(flag)
                    || self.has_moved_since_start(node, process, disk)?
                {
                    owed.entry(carrier.variable).or_default().push(flag.clone());
                }
            }
        }
        Ok(owed)
    }

    fn has_moved_since_start(&mut self, node: &Node, process: &Process, disk: &Launch) -> Viewed<bool> {
        let lines = disk.unit.service.iter().map(|(_, line)| &line.at);
        let unit_files = lines.chain(disk.unit.environment.values().map(|variable| &variable.at)).map(|at| &*at.file);
        let limits =
            if disk.unit.last("PAMName").is_some() { self.unstaged(|view| view.limits_files())? } else { Vec::new() };
        let others = disk.scripts.iter().chain(limits.iter().map(|(path, _)| path));
        let files: BTreeSet<&str> = unit_files.chain(others.map(String::as_str)).collect();
        let files: Vec<String> = files.into_iter().map(quote).collect();
        // A drop-in that has gone shows in the time of its folder.
        let folder = format!("stat -c %Z {} || stat -c %Z /etc/systemd/system", quote(&drop_in_folder(&node.unit)));
        let times =
            self.probe_text(format!("grep btime /proc/stat; stat -L -c %Z -- {}; {folder}", files.join(" ")))?;
        let mut times = times.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
        let started = times.next().unwrap_or(0).saturating_add(process.id.started / TICKS_PER_SECOND);
        Ok(times.any(|changed| changed >= started) || self.unit_status(&node.unit)?.get("NeedDaemonReload") == "yes")
    }

    /// Why the node owes a restart: what visibly differs, or else an open mark.
    pub fn owed_restart(&mut self, node: &Node) -> Viewed<Vec<String>> {
        let (next, ledger) = (self.next_start(node), self.ledger());
        let (mut reasons, ledger) = (next?.reasons, ledger?);
        if reasons.is_empty() && self.memo(Memo::Restarted, &node.unit)?.is_none() {
            reasons.extend(ledger.open_mark(node).map(|mark| match mark.whole_roll {
                true => "`roll --all` has not reached it yet".to_owned(),
                false => "an earlier run changed its files and did not restart it".to_owned(),
            }));
        }
        Ok(reasons)
    }
}

impl PropertyChange {
    pub fn dynamic(key: &str, edit: &Edit) -> Self {
        let (from, to) = (edit.before.value().map(str::to_owned), edit.after.value().map(str::to_owned));
        Self { key: key.to_owned(), from, to, is_shadowed: false, was_on_disk: false }
    }

    pub fn describe(&self) -> String {
        let origin = if self.was_on_disk { " (already edited on disk)" } else { "" };
        if secrets::is_secret_key(&self.key) || self.to.as_deref().is_some_and(crate::formats::vaulted::is_in) {
            return format!("{} changes{origin}", self.key);
        }
        let shown = |value: &Option<String>| value.as_deref().map_or("unset".to_owned(), secrets::mask);
        format!("{}: {} -> {}{origin}", self.key, shown(&self.from), shown(&self.to))
    }
}

/// Objects if a stronger synonym of `key` is set, in the file or dynamically.
pub fn without_effect(key: &str, file: &Properties, running: Option<&Configs>) -> Option<Trip> {
    let stronger = SYNONYMS.iter().find(|family| family.contains(&key))?.iter().take_while(|other| **other != key);
    let is_set =
        |other: &&&str| file.contains_key(**other) || running.and_then(|it| it.get(**other)).is_some_and(is_dynamic);
    let winner = stronger.into_iter().find(is_set)?;
    Some(Trip::new(Guard::NoEffect, format!("{key} does nothing while {winner} is set")))
}

fn property_changes(disk: &Properties, next: &Properties, running: Option<&Configs>) -> Vec<PropertyChange> {
    let keys: BTreeSet<&String> =
        disk.keys().chain(next.keys()).chain(running.into_iter().flat_map(Configs::keys)).collect();
    let change = |key: &String| {
        let (on_disk, to) = (disk.get(key), next.get(key));
        // Kafka hides secrets and plugins' keys, expands `${...}`, and fills in each of the two ids from the other.
        let is_opaque = to.is_some_and(|value| value.contains("${"))
            || on_disk.is_some_and(|value| value.contains("${"))
            || to.is_none() && ["broker.id", "node.id"].contains(&key.as_str());
        let config = running.and_then(|running| running.get(key));
        let (from, differs) = match config
            .filter(|config| !config.sensitive && config.kind != Type::Unknown && !is_opaque)
        {
            None => (on_disk.map(String::as_str), on_disk != to),
            Some(config) => {
                let started_with = value_from(config, key, Source::Static);
                let in_force = config.value.as_deref().filter(|_| !is_dynamic(config));
                let matches =
                    |to: &String| [started_with, in_force].iter().flatten().any(|it| same_value(&config.kind, it, to));
                (in_force.or(started_with), to.map_or(started_with.is_some(), |to| !matches(to)))
            }
        };
        differs.then(|| PropertyChange {
            key: key.clone(),
            from: from.map(str::to_owned),
            to: to.cloned(),
            is_shadowed: config.is_some_and(is_dynamic),
            was_on_disk: on_disk == to,
        })
    };
    keys.into_iter().filter_map(change).collect()
}

/// Whether the flags on disk change, other than back to those that the process has.
fn flags_change(disk: &[String], next: &[String], running: &[String]) -> bool {
    let (gone, added): (Vec<_>, Vec<_>) =
        (disk.iter().filter(|it| !next.contains(it)).collect(), next.iter().filter(|it| !disk.contains(it)).collect());
    let is_taken_back = gone.len() + added.len() > 0
        && gone.iter().all(|flag| !running.contains(flag))
        && added.iter().all(|flag| running.contains(flag));
    disk != next && !is_taken_back
}

/// The variables and directives that only a new process takes up.
fn settings(Launch { unit, environment, .. }: &Launch) -> BTreeSet<(&str, Vec<String>)> {
    let variables = environment.iter().map(|(name, value)| (name.as_str(), words(value)));
    let keys = unit.service.iter().map(|(key, _)| key.as_str());
    let keys = keys.filter(|key| !NO_RESTART_DIRECTIVES.iter().any(|prefix| key.starts_with(prefix)));
    let directives = keys.map(|key| (key, unit.values(key).iter().map(|line| line.value.clone()).collect()));
    variables.chain(directives).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::properties::parse;
    use crate::kafka::Config;

    fn running(key: &str, kind: Type, sources: &[(&str, Source)]) -> (String, Config) {
        let synonyms =
            sources.iter().map(|(value, source)| (key.to_owned(), Some(value.to_string()), *source)).collect();
        let (value, source) = (Some(sources[0].0.to_owned()), sources[0].1);
        (key.to_owned(), Config { value, source, kind, sensitive: false, synonyms })
    }

    fn changes(disk: &str, next: &str) -> Vec<(String, bool)> {
        let configs = Configs::from([
            running("controlled.shutdown.enable", Type::Boolean, &[("true", Source::Default)]),
            running("num.partitions", Type::Int, &[("3", Source::Static), ("1", Source::Default)]),
            running("num.io.threads", Type::Int, &[("4", Source::DynamicBroker), ("8", Source::Default)]),
        ]);
        let (disk, next) = (parse(disk.as_bytes()).unwrap(), parse(next.as_bytes()).unwrap());
        property_changes(&disk, &next, Some(&configs)).iter().map(|it| (it.describe(), it.is_shadowed)).collect()
    }

    #[test]
    fn spelling_order_and_defaults_are_no_change() {
        assert_eq!(changes("num.partitions=3", "controlled.shutdown.enable : TRUE\r\n# x\nnum.partitions = 03 "), []);
    }

    #[test]
    fn the_running_value_counts_rather_than_the_file() {
        let expected = [("num.partitions: 3 -> 6 (already edited on disk)".to_owned(), false)];
        assert_eq!(changes("num.partitions=6", "num.partitions=6"), expected);
        assert_eq!(changes("num.partitions=6", "num.partitions=3"), []);
        assert_eq!(changes("num.partitions=3", ""), [("num.partitions: 3 -> unset".to_owned(), false)]);
    }

    #[test]
    fn flags_that_go_back_to_the_running_ones_are_no_change() {
        let change = |disk, next| flags_change(&words(disk), &words(next), &words("-Xmx1g -Da"));
        assert!(!change("-Xmx2g -Da", "-Xmx1g -Da") && !change("-Xmx1g -Da -Db", "-Xmx1g -Da"));
        assert!(change("-Xmx1g -Da", "-Xmx1g") && change("-Xmx2g", "-Xmx3g") && change("-Xmx1g -Da", "-Da -Xmx1g"));
    }

    #[test]
    fn a_dynamic_value_shadows_the_file() {
        let found = changes("num.partitions=3", "num.partitions=3\nnum.io.threads=14");
        assert_eq!(found, [("num.io.threads: unset -> 14".to_owned(), true)]);
    }

    #[test]
    fn a_secret_shows_as_changed_and_nothing_more() {
        let found = changes("num.partitions=3\nssl.key.password=a", "num.partitions=3\nssl.key.password=b");
        assert_eq!(found, [("ssl.key.password changes".to_owned(), false)]);
    }
}

//! A systemd unit: what the manager says of it now, and what its files would start.

use std::collections::BTreeMap;

use super::files::NamedFile;
use super::record::after;
use super::staged::Target;
use super::view::{View, Viewed, all};
use crate::formats::{env_file, unit};
use crate::model::{Error, Location};
use crate::ssh::quote;

/// Strongest first.
pub const UNIT_FOLDERS: [&str; 6] = [
    "/etc/systemd/system.control",
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

const PROPERTIES: &str = "Id,LoadState,ActiveState,UnitFileState,MainPID,NeedDaemonReload,ExecStart,\
    LimitNOFILE,LimitNOFILESoft,MemoryMax,MemoryLimit,RequiredBy,BoundBy,ConsistsOf";

/// The output of `systemctl show`.
pub struct UnitStatus(String);

impl UnitStatus {
    pub fn get(&self, property: &str) -> &str {
        after(&self.0, &format!("{property}=")).unwrap_or_default()
    }

    pub fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once('='))
    }

    pub fn is_active(&self) -> bool {
        matches!(self.get("ActiveState"), "active" | "activating" | "reloading")
    }

    /// The units that stop or restart along with this one.
    pub fn dependants(&self) -> impl Iterator<Item = &str> {
        ["RequiredBy", "BoundBy", "ConsistsOf"].into_iter().flat_map(|property| self.get(property).split_whitespace())
    }
}

/// A value, and the line that decides it.
#[derive(Clone, Debug)]
pub struct Sourced {
    pub value: String,
    pub at: Location,
}

#[derive(Clone, Debug)]
pub struct Variable {
    pub value: String,
    pub at: Location,
    pub in_environment_file: bool,
    /// False if systemd expands a specifier such as `%i` in it, so that the process sees other text.
    pub is_literal: bool,
}

/// The unit as its files define it, staged edits included.
#[derive(Clone, Debug, Default)]
pub struct UnitFiles {
    pub exists: bool,
    /// The directives of `[Service]`, in the order that systemd reads them.
    pub service: Vec<(String, Sourced)>,
    pub environment: BTreeMap<String, Variable>,
    /// Environment files whose absence would fail the start.
    pub missing_files: Vec<String>,
    /// An environment file that is named by a glob or by a specifier other than `%i`.
    pub unread_file: Option<Location>,
}

impl UnitFiles {
    /// The values of a directive since it was last cleared by an empty one.
    pub fn values(&self, key: &str) -> Vec<&Sourced> {
        let values = self.service.iter().rev().filter(|(name, _)| name == key).map(|(_, sourced)| sourced);
        let mut values: Vec<_> = values.take_while(|sourced| !sourced.value.is_empty()).collect();
        values.reverse();
        values
    }

    pub fn last(&self, key: &str) -> Option<&Sourced> {
        self.values(key).pop()
    }

    pub fn start_command(&self) -> Vec<String> {
        self.last("ExecStart").map(|command| unit::words(&command.value)).unwrap_or_default()
    }

    /// Soft and hard, from the last line that systemd can parse.
    pub fn open_files(&self) -> Option<((u64, u64), &Location)> {
        self.values("LimitNOFILE").into_iter().rev().find_map(|line| Some((unit::parse_limit(&line.value)?, &line.at)))
    }
}

pub fn full_unit_name(name: &str) -> String {
    const TYPES: [&str; 9] = ["service", "socket", "target", "timer", "mount", "automount", "path", "swap", "slice"];
    match name.rsplit_once('.') {
        Some((_, suffix)) if TYPES.contains(&suffix) => name.to_owned(),
        _ => format!("{name}.service"),
    }
}

/// Where the admin's drop-ins for a unit are.
pub fn drop_in_folder(unit: &str) -> String {
    format!("/etc/systemd/system/{unit}.d")
}

/// What `%i` stands for.
pub(super) fn instance_of(unit: &str) -> &str {
    unit.trim_end_matches(".service").split_once('@').map_or("", |(_, instance)| instance)
}

/// The unit's own name, then that of its template.
fn file_names(name: &str) -> Vec<String> {
    let template =
        name.split_once('@').zip(name.rsplit_once('.')).map(|((stem, _), (_, kind))| format!("{stem}@.{kind}"));
    std::iter::once(name.to_owned()).chain(template).collect()
}

/// Most specific first.
fn drop_in_names(name: &str) -> Vec<String> {
    let (stem, kind) = name.rsplit_once('.').unwrap_or((name, "service"));
    let prefixes = stem.rmatch_indices('-').map(|(dash, _)| format!("{}.{kind}", &stem[..=dash]));
    file_names(name).into_iter().chain(prefixes).chain([kind.to_owned()]).map(|name| name + ".d").collect()
}

impl View<'_> {
    pub fn unit_status(&mut self, name: &str) -> Viewed<UnitStatus> {
        let output = self.probe(format!("systemctl show -p {PROPERTIES} -- {}", quote(name)))?;
        if output.status != 0 {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Error::task(format!("systemd cannot be asked about {name}: {}", said.trim())).into());
        }
        Ok(UnitStatus(String::from_utf8_lossy(&output.stdout).into_owned()))
    }

    pub fn unit_files(&mut self, name: &str) -> Viewed<UnitFiles> {
        let within = |names: Vec<String>| -> Vec<String> {
            UNIT_FOLDERS.iter().flat_map(|folder| names.iter().map(move |name| format!("{folder}/{name}"))).collect()
        };
        let (main, drop_ins) = (self.read_all(within(file_names(name))), self.drop_ins(&within(drop_in_names(name))));
        let main = main?.into_iter().next();
        let mut files = UnitFiles { exists: main.is_some(), ..UnitFiles::default() };
        for (path, content) in main.into_iter().chain(drop_ins?) {
            let file: std::sync::Arc<str> = path.into();
            let directives = unit::directives(&content).into_iter().filter(|directive| directive.section == "Service");
            files.service.extend(directives.map(|directive| {
                let at = Location { file: file.clone(), line: directive.line };
                (directive.key, Sourced { value: directive.value, at })
            }));
        }
        self.load_environment(name, &mut files)?;
        Ok(files)
    }

    /// Every `EnvironmentFile=` beats every `Environment=`, whatever their order.
    fn load_environment(&mut self, unit_name: &str, files: &mut UnitFiles) -> Viewed<()> {
        let mut environment = BTreeMap::new();
        for line in files.values("Environment") {
            let has_specifier = line.value.replace("%%", "").contains('%');
            for (name, value) in unit::environment(&line.value) {
                let is_literal = !(has_specifier && value.contains('%'));
                let variable = Variable { value, at: line.at.clone(), in_environment_file: false, is_literal };
                environment.insert(name, variable);
            }
        }
        let lines = files.values("EnvironmentFile");
        let named: Vec<String> = lines.iter().map(|line| line.value.replace("%i", instance_of(unit_name))).collect();
        let unread = lines.iter().zip(&named).find(|(_, name)| name.contains(['%', '*']));
        files.unread_file = unread.map(|(line, _)| line.at.clone());
        let found: Vec<Vec<NamedFile>> =
            all(named.iter().map(|name| self.read_all([name.trim_start_matches('-').into()])))?;
        for (name, found) in named.into_iter().zip(found) {
            if found.is_empty() && !name.starts_with('-') && !name.contains(['%', '*']) {
                files.missing_files.push(name);
            }
            for (path, content) in found {
                for assignment in env_file::assignments(&content) {
                    let at = Location { file: path.as_str().into(), line: assignment.line };
                    let variable =
                        Variable { value: assignment.value, at, in_environment_file: true, is_literal: true };
                    environment.insert(assignment.name, variable);
                }
            }
        }
        for name in files.values("UnsetEnvironment").iter().flat_map(|line| unit::words(&line.value)) {
            environment.remove(&name);
        }
        files.environment = environment;
        Ok(())
    }

    pub fn reload_systemd(&mut self) -> Viewed<()> {
        self.set_value(Target::SystemdReload, None, Some("daemon-reload"))
    }

    /// Stages a reload unless it would change nothing.
    pub fn reload_systemd_if_stale(&mut self) -> Viewed<()> {
        let mut edits = self.staged.changes();
        let is_stale = edits.any(|(target, _)| matches!(target, Target::Path(path) if path.contains("/systemd/")))
            || self.probe_text("systemctl show -p NeedDaemonReload -- '*'")?.contains("=yes");
        if is_stale { self.reload_systemd() } else { Ok(()) }
    }

    pub fn set_enabled(&mut self, name: &str, enabled: bool) -> Viewed<()> {
        let word = |enabled| if enabled { "enabled" } else { "disabled" };
        let now = match self.unit_status(name)?.get("UnitFileState") {
            // These have no [Install] section to act on.
            "static" | "indirect" | "generated" | "transient" => return Ok(()),
            state => word(state == "enabled"),
        };
        self.set_value(Target::Enabled(name.to_owned()), Some(now.to_owned()), Some(word(enabled)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drop_ins_come_from_the_template_the_prefixes_and_the_type() {
        assert_eq!(
            drop_in_names("confluent-kafka@a.service"),
            ["confluent-kafka@a.service.d", "confluent-kafka@.service.d", "confluent-.service.d", "service.d"]
        );
    }

    #[test]
    fn a_name_without_a_type_is_a_service() {
        assert_eq!(full_unit_name("kafka-3.9"), "kafka-3.9.service");
        assert_eq!(full_unit_name("kafka.target"), "kafka.target");
    }
}

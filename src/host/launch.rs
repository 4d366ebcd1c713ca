//! What a unit would start now: its files, and the scripts between its `ExecStart=` and Kafka's JVM.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};

use super::entry::{Kind, join};
use super::jvm_flags::{Carrier, carriers};
use super::node::{Node, Properties};
use super::process::Process;
use super::unit::{UnitFiles, instance_of};
use super::view::{Halt, View, Viewed};
use crate::formats::jvm;
use crate::formats::shell::{self, Origin, Piece, UNKNOWN, Value};
use crate::model::Location;

static EXPANSION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\$|\$\{(\w+)\}").expect("a valid pattern"));

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub unit: UnitFiles,
    /// Weakest first.
    pub carriers: Vec<Carrier>,
    /// As the scripts leave it.
    pub environment: BTreeMap<String, String>,
    /// `None` if the command does not visibly lead to Kafka.
    pub config: Option<String>,
    pub overrides: Properties,
    pub overridden_at: BTreeMap<String, Location>,
    /// The first place that may change anything unseen, such as an `eval`.
    pub blind_spot: Option<Location>,
    pub scripts: BTreeSet<String>,
}

impl Launch {
    /// The JVM's flags, as far as they are known.
    pub fn flags(&self) -> Vec<String> {
        let flags: Vec<String> = self.carriers.iter().flat_map(|carrier| carrier.flags.clone()).collect();
        jvm::without_class_path(&flags).into_iter().filter(|flag| !flag.contains(UNKNOWN)).collect()
    }

    /// Where the scripts do not tell, the running process does.
    fn take_arguments(&mut self, arguments: &[(String, Location)], process: Option<&Process>) {
        let running: Properties = process.iter().flat_map(|it| it.command.overrides.clone()).collect();
        let mut is_whole = !arguments.is_empty() && self.blind_spot.is_none();
        for (argument, at) in arguments.iter().skip(1) {
            let Some((key, value)) = jvm::override_of(argument) else { continue };
            is_whole &= !key.contains(UNKNOWN);
            let value = if value.contains(UNKNOWN) { running.get(&key).cloned() } else { Some(value) };
            self.overrides.extend(value.filter(|_| !key.contains(UNKNOWN)).map(|value| (key.clone(), value)));
            self.overridden_at.insert(key, at.clone());
        }
        if !is_whole {
            self.overrides = running.into_iter().chain(std::mem::take(&mut self.overrides)).collect();
        }
    }
}

/// Reads on past a file that is not fetched yet, so that all of them share one round trip.
struct Disk<'v, 'a> {
    view: &'v mut View<'a>,
    halt: Option<Halt>,
}

impl Disk<'_, '_> {
    fn look<T>(&mut self, look: impl FnOnce(&mut View) -> Viewed<T>) -> Option<T> {
        let result = look(self.view);
        if let Err(halt @ (Halt::Unread | Halt::Unknown)) = &result {
            self.halt.get_or_insert(halt.clone());
        }
        result.ok()
    }
}

impl shell::Disk for Disk<'_, '_> {
    fn read(&mut self, path: &str) -> Option<Option<Arc<[u8]>>> {
        // A file too large to have come along unasked is no start script.
        let entry = self.look(|view| view.resolve(path).and_then(|resolved| view.entry(&resolved)))?;
        if entry.kind == Kind::Absent { Some(None) } else { entry.content.map(Some) }
    }

    fn resolve(&mut self, path: &str) -> Option<String> {
        self.look(|view| view.resolve(path))
    }

    fn is_link(&mut self, path: &str) -> Option<bool> {
        self.look(|view| Ok(view.resolve_folder(path)? != view.resolve(path)?))
    }
}

impl View<'_> {
    pub fn launch(&mut self, node: &Node) -> Viewed<Launch> {
        let (unit, process) = (self.unit_files(&node.unit)?, node.process.as_deref());
        let environment: BTreeMap<Arc<str>, Value> = (unit.environment.iter())
            .map(|(name, variable)| {
                let piece = match variable.is_literal {
                    true => Piece::new(&variable.value, Origin::Unit(name.as_str().into()), Some(&variable.at)),
                    false => Piece::new(&specified(&variable.value, node), Origin::Computed, Some(&variable.at)),
                };
                (name.as_str().into(), piece.into())
            })
            .collect();
        let at =
            unit.last("ExecStart").map_or(Location { file: node.unit.as_str().into(), line: 0 }, |it| it.at.clone());
        let folder = unit.last("WorkingDirectory").map_or("/", |folder| folder.value.trim_start_matches('-'));
        let (words, fields) = start_command(&unit, node, &environment, &at);
        let mut disk = Disk { view: self, halt: None };
        let reading = shell::follow(&mut disk, &words, &fields, environment, folder, &at);
        disk.halt.map_or(Ok(()), Err)?;

        let arguments = reading.arguments.unwrap_or_default();
        let mut launch = Launch {
            carriers: carriers(&reading.handover, process),
            environment: reading.handover.exported().map(|(name, value)| (name.to_owned(), value)).collect(),
            config: arguments.first().map(|(config, _)| join(folder, config)),
            blind_spot: reading.blind_spot.or(unit.unread_file.clone()),
            scripts: reading.scripts,
            unit,
            ..Launch::default()
        };
        launch.take_arguments(&arguments, process);
        Ok(launch)
    }
}

/// Text in which systemd expands specifiers.
fn specified(text: &str, node: &Node) -> String {
    text.replace("%i", instance_of(&node.unit)).replace('%', &UNKNOWN.to_string())
}

/// The words of `ExecStart=`, and the arguments that systemd makes of them.
fn start_command(
    unit: &UnitFiles,
    node: &Node,
    environment: &BTreeMap<Arc<str>, Value>,
    at: &Location,
) -> (Vec<Value>, Vec<String>) {
    let mut command = unit.start_command();
    if let Some(program) = command.first_mut() {
        let start = program.len() - program.trim_start_matches(['-', '@', '+', '!', ':']).len();
        let names_itself = program.drain(..start).any(|prefix| prefix == '@');
        if names_itself && command.len() > 1 {
            command.remove(1);
        }
    }
    let has_specifier = unit.last("ExecStart").is_some_and(|line| line.value.replace("%%", "").contains('%'));
    let variable = |name: &str| {
        environment.get(name).cloned().unwrap_or_else(|| Piece::new("", Origin::Unit(name.into()), None).into())
    };
    let (mut words, mut fields) = (Vec::new(), Vec::new());
    for word in command {
        if let Some(name) = word.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
            fields.extend(variable(name).text().split_whitespace().map(String::from));
            words.push(variable(name));
            continue;
        }
        let word = if has_specifier { specified(&word, node) } else { word };
        let expanded = |found: &Captures| found.get(1).map_or("$".to_owned(), |name| variable(name.as_str()).text());
        let text = EXPANSION.replace_all(&word, expanded);
        words.push(Value::computed(&text, at));
        fields.push(text.into_owned());
    }
    (words, fields)
}

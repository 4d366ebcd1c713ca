//! Hosts, groups and their variables.

pub(super) mod dynamic;
mod host_names;
mod ini;
mod literal;
mod pattern;
mod tree;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::files::Place;
use super::limits::{MAX_HOSTS, MAX_NESTING, MAX_TEXT_BYTES};
use super::merge::Overlay;
use super::python::to_text;
use super::script;
use super::template::{Var, Vars};
use crate::formats::text_lines;
use crate::model::{Error, Location, Result};

/// The laptop, unless the inventory has a host of this name.
pub const LOCALHOST: &str = "localhost";

const ALL: usize = 0;
const UNGROUPED: usize = 1;

/// What Ansible passes over in an inventory folder.
const SKIPPED_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];
const SKIPPED_ENDINGS: [&str; 10] = ["pyc", "pyo", "swp", "bak", "rpm", "md", "txt", "rst", "orig", "retry"];

#[derive(Debug)]
pub struct Inventory {
    pub(super) hosts: IndexMap<String, Host>,
    pub(super) groups: IndexMap<String, Group>,
    /// Where `group_vars` and `host_vars` may be.
    pub(super) folders: Vec<Place>,
    /// As given, with paths made absolute.
    pub(super) sources: Vec<String>,
    /// How many of `hosts` the sources list. One more may follow: the laptop, which only its own name selects.
    pub(super) listed: usize,
}

#[derive(Debug, Default)]
pub(super) struct Host {
    pub vars: Vars,
    /// The index in `folders` of the source that first named it.
    pub folder: Option<usize>,
    /// The file that first named it.
    pub file: Option<Arc<str>>,
    groups: BTreeSet<usize>,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    pub vars: Vars,
    hosts: IndexSet<usize>,
    children: IndexSet<usize>,
    parents: Vec<usize>,
    depth: usize,
}

impl Inventory {
    /// Each source is an INI or YAML file, a script, a folder of them, or host names with commas.
    pub fn load(sources: &[String]) -> Result<Self> {
        let groups = ["all", "ungrouped"].map(|name| (name.to_owned(), Group::default())).into();
        let mut inventory =
            Self { hosts: IndexMap::new(), groups, folders: Vec::new(), sources: Vec::new(), listed: 0 };
        for source in sources {
            if source.contains(',') && !Path::new(source).exists() {
                let location = Location { file: "--inventory".into(), line: 0 };
                for name in source.split(',').map(str::trim).filter(|name| !name.is_empty()) {
                    inventory.add_hosts(name, ALL, &Vars::new(), &location)?;
                }
                inventory.sources.push(source.clone());
                continue;
            }
            let (place, known_hosts) = (Place::Disk(source.into()), inventory.hosts.len());
            inventory.read(&place, 0)?;
            for host in inventory.hosts.values_mut().skip(known_hosts) {
                host.folder = Some(inventory.folders.len());
            }
            inventory.sources.push(place.absolute_name());
            inventory.folders.push(if place.is_folder() { place } else { place.parent() });
        }
        inventory.complete()?;
        inventory.listed = inventory.hosts.len();
        let vars = [("ansible_connection".to_owned(), Var::Final("local".into()))].into();
        inventory.hosts.entry(LOCALHOST.to_owned()).or_insert(Host { vars, groups: [ALL].into(), ..Host::default() });
        Ok(inventory)
    }

    pub fn has_group(&self, name: &str) -> bool {
        self.groups.contains_key(name)
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.hosts.contains_key(name)
    }

    fn read(&mut self, place: &Place, depth: usize) -> Result<()> {
        if place.is_folder() {
            let is_skipped = |name: &str| {
                SKIPPED_NAMES.contains(&name)
                    || name.rsplit_once('.').is_some_and(|(_, end)| end == "cfg" || SKIPPED_ENDINGS.contains(&end))
            };
            let names = place.list_at(depth)?;
            return (names.iter().filter(|name| !is_skipped(name)))
                .try_for_each(|name| self.read(&place.join(name), depth + 1));
        }
        let (known_hosts, name) = (self.hosts.len(), Arc::<str>::from(place.absolute_name()));
        self.read_file(place)?;
        self.hosts.values_mut().skip(known_hosts).for_each(|host| host.file = Some(name.clone()));
        Ok(())
    }

    fn read_file(&mut self, place: &Place) -> Result<()> {
        let file = place.read(MAX_TEXT_BYTES)?;
        // Some file systems call every file executable.
        let is_program = file.bytes.starts_with(b"#!") || file.bytes.contains(&0);
        if let Place::Disk(path) = place
            && is_program
            && script::is_executable(path)
        {
            return dynamic::read(self, path, &file.location(0));
        }
        let text = file.text_without_bom()?;
        if text.starts_with("#!") {
            return Err(Error::input("the script is not executable")
                .at(&file.location(0))
                .hint("run `chmod +x` on it"));
        }
        if is_yaml(&file.name, text) {
            return tree::read(self, &file.yaml()?);
        }
        ini::read(self, &file.name, text)?;
        if !file.is_vaulted {
            return Ok(());
        }
        let all = self.hosts.values().map(|host| &host.vars).chain(self.groups.values().map(|group| &group.vars));
        for var in all.flat_map(Vars::values) {
            match var {
                Var::Lazy(value) if value.location().file == file.name => value.keep_secret(),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_group(&mut self, name: &str) -> usize {
        self.groups.get_index_of(name).unwrap_or_else(|| self.groups.insert_full(name.to_owned(), Group::default()).0)
    }

    fn add_child(&mut self, parent: usize, child: usize) {
        if self.groups[parent].children.insert(child) {
            self.groups[child].parents.push(parent);
        }
    }

    /// `written` may hold ranges and a port.
    fn add_hosts(&mut self, written: &str, group: usize, vars: &Vars, location: &Location) -> Result<()> {
        let (names, port) = host_names::expand(written).map_err(|error| error.at(location))?;
        for name in names {
            let host = self.add_host(name, group, location)?;
            host.vars.extend(port.map(|port| ("ansible_port".to_owned(), Var::Final(port.into()))));
            host.vars.overlay(vars.clone());
        }
        Ok(())
    }

    fn add_host(&mut self, name: String, group: usize, location: &Location) -> Result<&mut Host> {
        let entry = self.hosts.entry(name);
        let index = entry.index();
        if index >= MAX_HOSTS {
            return Err(Error::input(format!("the inventory has more than {MAX_HOSTS} hosts")).at(location));
        }
        let host = entry.or_default();
        if group != UNGROUPED {
            host.groups.insert(group);
            self.groups[group].hosts.insert(index);
        }
        Ok(host)
    }

    /// Fills `all` and `ungrouped`, and works out each group's depth.
    fn complete(&mut self) -> Result<()> {
        for (index, host) in self.hosts.values_mut().enumerate() {
            if host.groups.iter().all(|group| *group == ALL) {
                host.groups.insert(UNGROUPED);
                self.groups[UNGROUPED].hosts.insert(index);
            }
        }
        self.groups[ALL].children.shift_insert(0, UNGROUPED);
        self.groups[UNGROUPED].parents.push(ALL);
        for group in UNGROUPED..self.groups.len() {
            if self.groups[group].parents.is_empty() {
                self.add_child(ALL, group);
            }
        }
        let mut level: BTreeSet<usize> = (0..self.groups.len()).collect();
        for depth in 0..=MAX_NESTING {
            level.iter().for_each(|group| self.groups[*group].depth = depth);
            level = level.iter().flat_map(|group| &self.groups[*group].children).copied().collect();
        }
        match level.first().and_then(|group| self.groups.get_index(*group)) {
            Some((name, _)) => Err(Error::input(format!(
                "the group `{name}` is below a group that contains itself, or more than {MAX_NESTING} groups deep"
            ))),
            None => Ok(()),
        }
    }

    /// The groups in `start` and all that `next` leads to, nearest first.
    fn reach<'a, I: IntoIterator<Item = &'a usize>>(
        &'a self,
        mut start: IndexSet<usize>,
        next: impl Fn(&'a Group) -> I,
    ) -> IndexSet<usize> {
        let mut visited = 0;
        while let Some(&group) = start.get_index(visited) {
            start.extend(next(&self.groups[group]));
            visited += 1;
        }
        start
    }

    /// A group's own hosts, then those of its descendants.
    pub(super) fn members(&self, group: usize) -> IndexSet<usize> {
        let family = self.reach([group].into(), |group| &group.children);
        family.iter().flat_map(|group| &self.groups[*group].hosts).copied().collect()
    }

    /// A host's groups, from the one whose variables count least (`all`) to the one whose count most.
    pub(super) fn groups_of(&self, host: usize) -> Vec<usize> {
        let own = self.hosts[host].groups.iter().copied().collect();
        let mut groups: Vec<usize> = self.reach(own, |group| &group.parents).into_iter().collect();
        groups.sort_by_cached_key(|index| {
            self.groups.get_index(*index).map(|(name, group)| (group.depth, group.priority(), name))
        });
        groups
    }

    pub(super) fn host_name(&self, host: usize) -> &str {
        self.hosts.get_index(host).map_or("", |(name, _)| name)
    }

    pub(super) fn group_name(&self, group: usize) -> &str {
        self.groups.get_index(group).map_or("", |(name, _)| name)
    }
}

impl Group {
    fn priority(&self) -> i64 {
        match self.vars.get("ansible_group_priority") {
            Some(Var::Lazy(priority)) => priority.constant().and_then(|value| to_text(value).parse().ok()).unwrap_or(1),
            _ => 1,
        }
    }
}

/// By the name or else the first line: no INI line ends with a colon.
fn is_yaml(name: &str, text: &str) -> bool {
    let mut lines = text_lines(text).map(|line| line.split('#').next().unwrap_or_default().trim());
    let first = lines.find(|line| !line.is_empty()).unwrap_or_default();
    [".yml", ".yaml", ".json"].iter().any(|ending| name.ends_with(ending))
        || ["---", "{"].iter().any(|start| first.starts_with(start))
        || (first.ends_with(':') && !first.contains(['=', ';', '[']))
}

//! Finds the Kafka nodes of a host: from their processes, or from their units if they are stopped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::entry::{file_name, join};
use super::managers::regenerating_manager;
use super::process::Process;
use super::unit::{UNIT_FOLDERS, full_unit_name};
use super::view::{Halt, View, Viewed, all, attempt};
use crate::formats::properties;
use crate::model::{Error, Location};

pub type Properties = BTreeMap<String, String>;

/// What the admin said about a host where finding out is not enough.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    /// `kmend_service`
    pub service: Option<String>,
    /// `kmend_config`
    pub config: Option<String>,
    /// `kmend_client_config`
    pub client_config: Option<String>,
}

/// One broker or controller.
#[derive(Clone, Debug, Default)]
pub struct Node {
    pub host: String,
    pub unit: String,
    pub id: i32,
    pub cluster_id: String,
    pub config_path: String,
    /// The config file as it is on disk, with `overrides` laid over it.
    pub properties: Properties,
    /// The `--override` arguments that it was started with, which beat the file.
    pub overrides: Properties,
    pub process: Option<Arc<Process>>,
}

impl Node {
    pub fn is_broker(&self) -> bool {
        !self.is_kraft() || list(&self.properties, "process.roles").any(|role| role == "broker")
    }

    pub fn is_controller(&self) -> bool {
        list(&self.properties, "process.roles").any(|role| role == "controller")
    }

    pub fn is_kraft(&self) -> bool {
        list(&self.properties, "process.roles").next().is_some()
    }

    pub fn config_location(&self, line: usize) -> Location {
        Location { file: self.config_path.as_str().into(), line }
    }

    /// A relative path in the config is taken from the process's folder.
    pub fn absolute(&self, path: &str) -> String {
        join(self.process.as_ref().map_or("/", |process| &process.folder), path)
    }

    /// The folders that hold partitions.
    pub fn log_dirs(&self, properties: &Properties) -> Vec<String> {
        let key = if properties.contains_key("log.dirs") { "log.dirs" } else { "log.dir" };
        let dirs: Vec<String> = list(properties, key).map(|dir| self.absolute(dir)).collect();
        if dirs.is_empty() { vec!["/tmp/kafka-logs".to_owned()] } else { dirs }
    }

    /// Every folder that must hold a `meta.properties`.
    pub fn data_dirs(&self, properties: &Properties) -> Vec<String> {
        let metadata = properties.get("metadata.log.dir").map(|dir| self.absolute(dir));
        // A controller keeps nothing in `log.dirs` once its metadata has a folder of its own.
        let logs = if self.is_broker() || metadata.is_none() { self.log_dirs(properties) } else { Vec::new() };
        logs.into_iter().chain(metadata).collect()
    }
}

pub fn is_named_like_kafka(unit: &str) -> bool {
    ["kafka", "confluent"].iter().any(|name| unit.contains(name))
}

/// The items of a comma-separated value.
pub fn list<'a>(properties: &'a Properties, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    properties.get(key).into_iter().flat_map(|value| value.split(',')).map(str::trim).filter(|item| !item.is_empty())
}

impl View<'_> {
    /// The nodes as they are now; staged edits do not move them.
    pub fn nodes(&mut self) -> Viewed<Vec<Node>> {
        self.unstaged(|view| {
            let (processes, units) = (view.processes(), view.kafka_units());
            let (processes, mut units) = (processes?, units?);
            units.retain(|unit| processes.iter().all(|process| process.unit.as_ref() != Some(unit)));
            let running = all(processes.into_iter().map(|process| view.running_node(process)));
            // Packages ship units that were never set up. One that leads to no data folder is no node.
            let stopped = all(units.iter().map(|unit| attempt(view.stopped_node(unit))));
            let mut nodes = running?;
            for node in stopped?.into_iter().flatten() {
                match nodes.iter().position(|other| (other.id, &other.cluster_id) == (node.id, &node.cluster_id)) {
                    None => nodes.push(node),
                    // Confluent ships two units for one config. The one that starts at boot is the node's.
                    Some(twin) if nodes[twin].process.is_none() && view.is_meant(&node.unit)? => nodes[twin] = node,
                    Some(_) => {}
                }
            }
            Ok(nodes)
        })
    }

    /// The nodes that kmend's own modules work on: all, or the one that `kmend_service` names.
    pub fn chosen_nodes(&mut self) -> Viewed<Vec<Node>> {
        let mut nodes = self.nodes()?;
        if let Some(unit) = self.hints.service.as_deref().map(full_unit_name) {
            let others: Vec<String> = nodes.iter().map(|node| node.unit.clone()).collect();
            nodes.retain(|node| node.unit == unit);
            if nodes.is_empty() && !others.is_empty() {
                let error = Error::task(format!("kmend_service names {unit}, but Kafka is {}", others.join(" and ")));
                return Err(error.hint("correct kmend_service, or leave it out").into());
            }
        }
        Ok(nodes)
    }

    fn is_meant(&mut self, unit: &str) -> Viewed<bool> {
        match &self.hints.service {
            Some(service) => Ok(full_unit_name(service) == unit),
            None => Ok(self.unit_status(unit)?.get("UnitFileState") == "enabled"),
        }
    }

    fn kafka_units(&mut self) -> Viewed<BTreeSet<String>> {
        let found = self.probe_text(format!("k_kafka_units {}", UNIT_FOLDERS.join(" ")))?;
        let units = found.lines().map(|path| file_name(path).to_owned()).filter(|unit| !unit.ends_with("@.service"));
        Ok(units.chain(self.hints.service.as_deref().map(full_unit_name)).collect())
    }

    fn running_node(&mut self, process: Process) -> Viewed<Node> {
        let outside = || match regenerating_manager(&process.command.config, process.unit.as_deref(), &[]) {
            Some(manager) => {
                Error::refused(format!("{manager} runs Kafka here, and rewrites its settings at each start"))
                    .hint(format!("change them, and restart Kafka, in {manager}"))
            }
            None => Error::task(format!("Kafka (PID {}) does not run as a systemd service of its own", process.id.pid))
                .hint("kmend restarts Kafka only through a unit: give it one, or name it in kmend_service"),
        };
        let unit = process.unit.clone().ok_or_else(outside)?;
        let status = self.unit_status(&unit);
        let node = Node {
            config_path: self.config_hint(&unit).unwrap_or_else(|| join(&process.folder, &process.command.config)),
            overrides: process.command.overrides.iter().cloned().collect(),
            unit,
            process: Some(Arc::new(process.clone())),
            ..Node::default()
        };
        let identified = self.identified(node.clone());
        if matches!(identified, Err(Halt::Unread)) {
            // Its unit and scripts are needed next, and can share this round trip.
            let _ = self.launch(&node);
        }
        let (node, status) = (identified, status?);
        // A broker started by hand can sit in the cgroup of sshd or cron.
        let named = format!("{} {}", status.get("Id"), status.get("ExecStart")).to_lowercase();
        let is_own = status.get("MainPID") == process.id.pid.to_string()
            || is_named_like_kafka(&named)
            || self.hints.service.as_deref().map(full_unit_name) == process.unit;
        if is_own { node } else { Err(outside().into()) }
    }

    fn stopped_node(&mut self, unit: &str) -> Viewed<Node> {
        let node = Node { unit: unit.to_owned(), ..Node::default() };
        let launch = self.launch(&node)?;
        let hint = self.config_hint(unit).filter(|_| launch.config.is_some() || self.hints.service.is_some());
        let config_path = hint.or(launch.config).ok_or_else(|| Error::task("it names no config file"))?;
        self.identified(Node { config_path, overrides: launch.overrides, ..node })
    }

    fn config_hint(&self, unit: &str) -> Option<String> {
        let is_meant = self.hints.service.as_deref().is_none_or(|service| full_unit_name(service) == unit);
        self.hints.config.clone().filter(|_| is_meant)
    }

    /// The data folder, not the config, says who a node is: someone may have edited the config since it started.
    fn identified(&mut self, mut node: Node) -> Viewed<Node> {
        node.host = self.host.to_owned();
        node.properties = self.config_with(&node, &node.overrides)?;
        let dirs = node.data_dirs(&node.properties);
        self.await_first_start(&node, &dirs)?;
        for (_, content) in self.read_all(dirs.iter().map(|dir| join(dir, "meta.properties")))? {
            let meta = properties::parse(&content)?;
            let id = meta.get("node.id").or(meta.get("broker.id")).and_then(|id| id.parse().ok());
            if let (Some(id), Some(cluster_id)) = (id, meta.get("cluster.id")) {
                return Ok(Node { id, cluster_id: cluster_id.clone(), ..node });
            }
        }
        let error = Error::task(format!("no meta.properties in {} says which node this is", dirs.join(", ")));
        Err(error.at(&node.config_location(0)).hint("check log.dirs, and that its disks are mounted").into())
    }

    /// What the node would be configured with if it started in this view.
    pub fn config_of(&mut self, node: &Node) -> Viewed<Properties> {
        let overrides = self.launch(node)?.overrides;
        self.config_with(node, &overrides)
    }

    pub fn config_with(&mut self, node: &Node, overrides: &Properties) -> Viewed<Properties> {
        let content = self.read(&node.config_path)?.ok_or_else(|| {
            Error::task(format!("Kafka's config file {} is missing", node.config_path))
                .hint("restore it, or name the right one in kmend_config")
        })?;
        let mut properties = properties::parse(&content).map_err(|error| {
            let line = error.location.as_ref().map_or(0, |at| at.line);
            Error { location: Some(node.config_location(line)), ..error }
        })?;
        properties.extend(overrides.clone());
        Ok(properties)
    }
}

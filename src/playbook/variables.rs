//! Where variables come from, and which source wins.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use minijinja::{Value, context};

use super::config::Config;
use super::facts::Facts;
use super::files::{Place, SourceFile, VarsByName};
use super::inventory::Inventory;
use super::merge::{Overlay, strongest};
use super::play::{Play, PlayContext, Playbook, Task, TaskContext};
use super::scope::Scope;
use super::template::{Var, Vars};
use crate::model::{Error, Result};

/// Listed for suggestions and for `hostvars[host]`; `Layers::magic` has the values.
const HOST_MAGIC: [&str; 4] = ["inventory_hostname", "inventory_hostname_short", "group_names", "groups"];

/// Everything about variables that holds for a whole run.
#[derive(Debug)]
pub struct Variables {
    inventory: Arc<Inventory>,
    /// Weakest first.
    host_vars: Vec<VarsByName>,
    playbook_folder: Option<Place>,
    /// From `group_vars`: by folder, then by group.
    group_files: Vec<Vec<Vars>>,
    /// By host, read at first use so that a run on few hosts of many stays quick.
    hosts: Vec<OnceLock<Result<HostLayers>>>,
    groups: OnceLock<Value>,
    extra: Vars,
}

#[derive(Debug)]
struct HostLayers {
    /// Weakest first.
    groups: Vec<usize>,
    /// From `host_vars`.
    files: Vars,
}

/// What a run has learned about one host. Cheap to clone. It starts with no facts, as under `gather_facts: false`.
#[derive(Clone, Debug, Default)]
pub struct Learned {
    facts: Facts,
    vars: Arc<Vars>,
    /// The newest of them, and none that `vars` has. A scope shares both, so a new name copies only these few.
    recent: Arc<Vars>,
    /// From `include_vars`.
    included: Arc<Vars>,
    /// For the rest of the play: from `vars_files` with templated names, and from public `include_role`.
    play_vars: Arc<Vars>,
    play_defaults: Arc<Vars>,
}

impl Learned {
    /// Takes a map whose keys lack the `ansible_` prefix, or None while the facts are not read yet.
    pub fn set_facts(&mut self, facts: Option<Value>) {
        self.set(Self::FACTS, facts.map_or(Var::Unknown, Var::Final));
    }

    /// `set_fact` and `register` give finished values, which beat the lazy ones of `include_vars`.
    pub fn set(&mut self, name: &str, value: Var) {
        match (name.strip_prefix("ansible_facts."), &value) {
            (Some(fact), _) => self.facts.set(fact, value),
            (_, Var::Lazy(_)) => Arc::make_mut(&mut self.included).overlay([(name.to_owned(), value)]),
            _ if self.vars.contains_key(name) => drop(Arc::make_mut(&mut self.vars).insert(name.to_owned(), value)),
            _ => drop(Arc::make_mut(&mut self.recent).insert(name.to_owned(), value)),
        }
        if self.recent.len() > self.vars.len().isqrt() {
            Arc::make_mut(&mut self.vars).extend(Arc::unwrap_or_clone(std::mem::take(&mut self.recent)));
        }
    }

    pub fn add_to_play(&mut self, defaults: Vars, vars: Vars) {
        Arc::make_mut(&mut self.play_defaults).overlay(defaults);
        Arc::make_mut(&mut self.play_vars).overlay(vars);
    }

    pub fn clear_facts(&mut self) {
        self.facts = Facts::default();
    }

    pub fn leave_play(&mut self) {
        (self.play_vars, self.play_defaults) = Default::default();
    }

    /// The variables through which modules set facts. No playbook can name them.
    pub const FACTS: &str = "ansible_facts.*";
    pub const SERVICES: &str = "ansible_facts.services";
    pub const PACKAGES: &str = "ansible_facts.packages";
}

#[derive(Default)]
pub struct ScopeRequest<'a> {
    /// None for a play's `hosts` and `serial`.
    pub host: Option<&'a str>,
    pub play: Option<&'a Play>,
    pub task: Option<&'a Task>,
    pub learned: Learned,
    /// The other hosts, for `hostvars`.
    pub fleet: Arc<HashMap<String, Learned>>,
    pub play_hosts: Arc<[String]>,
}

impl Variables {
    pub fn new(inventory: Arc<Inventory>, playbook: Option<&Playbook>, extra: Vars) -> Result<Arc<Self>> {
        let playbook_folder = playbook.map(|playbook| playbook.folder.clone());
        let mut folders: Vec<&Place> = inventory.folders.iter().chain(&playbook_folder).collect();
        folders.dedup_by_key(|folder| folder.absolute_name());
        let open = |kind| folders.iter().map(|it| VarsByName::open(it.join(kind))).collect::<Result<Vec<_>>>();
        let by_group = |folder: &VarsByName| inventory.groups.keys().map(|name| folder.read(name)).collect();
        let group_files = open("group_vars")?.iter().map(by_group).collect::<Result<_>>()?;
        let host_vars = open("host_vars")?;
        let hosts = inventory.hosts.keys().map(|_| OnceLock::new()).collect();
        Ok(Arc::new(Self { inventory, host_vars, playbook_folder, group_files, hosts, groups: OnceLock::new(), extra }))
    }

    pub fn has_host(&self, name: &str) -> bool {
        self.inventory.has_host(name)
    }

    pub fn scope(self: &Arc<Self>, request: ScopeRequest) -> Scope {
        Scope::new(Layers {
            variables: self.clone(),
            host: request.host.and_then(|host| self.inventory.hosts.get_index_of(host)),
            play: request.play.map(|play| play.context.clone()),
            play_name: request.play.map(|play| play.name.as_str().into()),
            task: request.task.map(|task| task.context.clone()),
            learned: request.learned,
            fleet: request.fleet,
            play_hosts: request.play_hosts,
        })
    }

    fn host_layers(&self, host: usize) -> Result<&HostLayers> {
        let layers = self.hosts[host].get_or_init(|| {
            let mut files = Vars::new();
            for folder in &self.host_vars {
                files.overlay(folder.read(self.inventory.host_name(host))?);
            }
            Ok(HostLayers { groups: self.inventory.groups_of(host), files })
        });
        layers.as_ref().map_err(Clone::clone)
    }

    fn groups(&self) -> Value {
        let inventory = &self.inventory;
        let members = |group| inventory.members(group).iter().map(|host| inventory.host_name(*host)).collect::<Value>();
        let groups = inventory.groups.keys().enumerate().map(|(index, name)| (name.as_str(), members(index)));
        self.groups.get_or_init(|| Value::from_pairs(groups)).clone()
    }
}

fn ansible_managed() -> Result<&'static str> {
    match Config::current().ansible_managed.as_deref() {
        Some(text) if text.contains(['{', '%']) => {
            Err(Error::input("`ansible_managed` in ansible.cfg has a `{field}` or a `%` date, which is not supported")
                .hint("make it plain text, or set `ansible_managed` as a variable"))
        }
        text => Ok(text.unwrap_or("Ansible managed")),
    }
}

/// The variables that one task sees on one host.
#[derive(Clone)]
pub(super) struct Layers {
    variables: Arc<Variables>,
    host: Option<usize>,
    play: Option<Arc<PlayContext>>,
    play_name: Option<Value>,
    task: Option<Arc<TaskContext>>,
    learned: Learned,
    fleet: Arc<HashMap<String, Learned>>,
    play_hosts: Arc<[String]>,
}

impl Layers {
    pub fn find(&self, name: &str) -> Result<Option<Var>> {
        if let Some(value) = self.magic(name) {
            return Ok(Some(Var::Final(value)));
        }
        let get = |vars: &Vars| vars.get(name).cloned();
        let fact = std::iter::once_with(|| self.learned.facts.variable(name)).flatten();
        if let Some(var) =
            strongest(self.above_facts().filter_map(get).chain(fact).chain(self.below_facts()?.filter_map(get)))
        {
            return Ok(Some(var));
        }
        Ok(match name {
            "ansible_managed" => Some(Var::Final(ansible_managed()?.into())),
            // A preview must take the same path as the apply that follows it.
            "ansible_check_mode" => Some(Var::Final(false.into())),
            "ansible_host" => self.address()?,
            "ansible_ssh_host" if self.task.is_some() => self.address()?,
            "ansible_diff_mode" => Some(Var::Final(true.into())),
            "ansible_verbosity" => Some(Var::Final(0.into())),
            _ => self.learned.facts.awaits(name).then_some(Var::Unknown),
        })
    }

    /// Under either of its names.
    fn address(&self) -> Result<Option<Var>> {
        let named = ["ansible_host", "ansible_ssh_host"].into_iter().find(|name| self.sets(name));
        named.map_or(Ok(self.host_name().map(|name| Var::Final(name.into()))), |name| self.find(name))
    }

    pub fn facts(&self) -> &Facts {
        &self.learned.facts
    }

    /// Strongest first.
    fn above_facts(&self) -> impl Iterator<Item = &Vars> {
        [&self.variables.extra]
            .into_iter()
            .chain(self.of_task(|task| &task.params))
            .chain([&*self.learned.recent, &*self.learned.vars, &*self.learned.included])
            .chain(self.of_task(|task| &task.vars))
            .chain(self.of_task(|task| &task.role_vars))
            .chain(self.play.iter().flat_map(|play| [&*self.learned.play_vars, &play.vars]))
    }

    /// Strongest first.
    fn below_facts<'a>(&'a self) -> Result<impl Iterator<Item = &'a Vars>> {
        let Variables { inventory, group_files, .. } = &*self.variables;
        let host = self.host.map(|host| self.variables.host_layers(host).map(|layers| (host, layers))).transpose()?;
        let of_inventory = host.into_iter().flat_map(move |(host, layers)| {
            // A later folder beats an earlier one whatever the group, except that `all` always comes last.
            let (all, others) = layers.groups.split_at(1);
            let from_files = move |groups: &'a [usize]| {
                group_files.iter().rev().flat_map(move |folder| groups.iter().rev().map(|group| &folder[*group]))
            };
            [&layers.files, &inventory.hosts[host].vars]
                .into_iter()
                .chain(from_files(others))
                .chain(from_files(all))
                .chain(layers.groups.iter().rev().map(|group| &inventory.groups[*group].vars))
        });
        Ok(of_inventory
            .chain(self.of_task(|task| &task.defaults))
            .chain(self.play.iter().flat_map(|play| [&*self.learned.play_defaults, &play.defaults])))
    }

    fn of_task(&self, layers: fn(&TaskContext) -> &[Arc<Vars>]) -> impl Iterator<Item = &Vars> {
        self.task.iter().flat_map(move |task| layers(task).iter().rev().map(Arc::as_ref))
    }

    fn host_name(&self) -> Option<&str> {
        self.host.map(|host| self.variables.inventory.host_name(host))
    }

    fn magic(&self, name: &str) -> Option<Value> {
        let inventory = &self.variables.inventory;
        let role = || self.task.as_ref()?.role.as_ref();
        Some(match name {
            "inventory_hostname" => self.host_name()?.into(),
            "inventory_hostname_short" => match self.host_name()? {
                address if address.parse::<std::net::IpAddr>().is_ok() => address.into(),
                name => name.split('.').next()?.into(),
            },
            "groups" => self.variables.groups(),
            "group_names" => {
                let groups = inventory.groups_of(self.host?);
                let mut names: Vec<&str> = groups.iter().skip(1).map(|group| inventory.group_name(*group)).collect();
                names.sort_unstable();
                names.into_iter().collect()
            }
            "ansible_play_hosts" | "ansible_play_hosts_all" | "ansible_play_batch" | "play_hosts" => {
                self.play_hosts.iter().collect()
            }
            "ansible_play_name" => self.play_name.clone()?,
            "ansible_version" => {
                context! { string => "2.19.0", full => "2.19.0", major => 2, minor => 19, revision => 0 }
            }
            "ansible_inventory_sources" => inventory.sources.iter().collect(),
            "inventory_file" => inventory.hosts[self.host?].file.as_deref()?.into(),
            "playbook_dir" => self.playbook_folder()?.absolute_name().into(),
            "inventory_dir" => inventory.folders.get(inventory.hosts[self.host?].folder?)?.absolute_name().into(),
            "role_name" | "ansible_role_name" => role()?.0.as_str().into(),
            "ansible_search_path" => self.task.as_ref()?.search_path.iter().map(Place::absolute_name).collect(),
            "role_path" => role()?.1.absolute_name().into(),
            _ => return None,
        })
    }

    pub fn sets(&self, name: &str) -> bool {
        self.above_facts().chain(self.below_facts().into_iter().flatten()).any(|vars| vars.contains_key(name))
    }

    /// The names that have a value, sorted.
    pub fn names(&self) -> Vec<String> {
        let layers = self.above_facts().chain(self.below_facts().into_iter().flatten());
        let mut names: Vec<String> = layers.flat_map(Vars::keys).cloned().chain(HOST_MAGIC.map(Into::into)).collect();
        names.extend(self.learned.facts.variable_names());
        names.sort_unstable();
        names.dedup();
        names
    }

    /// For lookups, which a play's own keywords may have too.
    fn files(&self) -> Arc<TaskContext> {
        let search_path = || vec![self.playbook_folder().cloned().unwrap_or(Place::Disk(".".into()))];
        let outside_tasks = || Arc::new(TaskContext { search_path: search_path(), ..TaskContext::default() });
        self.task.clone().unwrap_or_else(outside_tasks)
    }

    pub fn read_file(&self, folder: &str, src: &str) -> Result<SourceFile> {
        self.files().read_file(folder, src)
    }

    pub fn candidates(&self, folder: &str, src: &str) -> Vec<Place> {
        self.files().candidates(folder, src)
    }

    pub fn select(&self, pattern: &str) -> Result<Vec<String>> {
        self.variables.inventory.select(pattern)
    }

    pub fn playbook_folder(&self) -> Option<&Place> {
        self.play.as_ref().map(|play| &play.folder).or(self.variables.playbook_folder.as_ref())
    }

    pub fn host_names(&self) -> impl ExactSizeIterator<Item = &String> {
        self.variables.inventory.hosts.keys().take(self.variables.inventory.listed)
    }

    /// What `hostvars` shows of a host: nothing of the play or the task.
    pub fn of_host(&self, name: &str) -> Option<Self> {
        let host = Some(self.variables.inventory.hosts.get_index_of(name)?);
        let learned = if host == self.host { Some(&self.learned) } else { self.fleet.get(name) };
        Some(Self { host, play: None, task: None, learned: learned.cloned().unwrap_or_default(), ..self.clone() })
    }
}

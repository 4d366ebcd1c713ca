//! What every command starts from: the inventory, its variables, and the hosts behind it.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::guards::Waivers;
use crate::host::{Fleet, Hints, HostSetup, Identity, RunStamp};
use crate::model::{Error, Events, Result, Secret, check_spelling};
use crate::modules::{number, strings};
use crate::playbook::{
    Config, Inventory, Play, Playbook, RenderError, Scope, ScopeRequest, Value, Var, Variables, extra_vars, to_bool,
    to_text,
};
use crate::roll::{Hooks, Interrupt, Roller, Settings};
use crate::ssh::{Connector, Prompt, Target};

const KAFKA_GROUPS: [&str; 5] = ["kafka", "kafka_broker", "kafka_controller", "brokers", "controllers"];

#[derive(Clone, Default)]
pub struct Options {
    /// For the journal: kmend's command, and the playbook unless it is a built-in one.
    pub command: String,
    pub playbook: Option<PathBuf>,
    pub inventory: Vec<String>,
    pub limit: Option<String>,
    pub extra_vars: Vec<String>,
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub become_: bool,
    pub become_password: Option<Secret>,
    pub forks: Option<usize>,
    pub timeout: Duration,
    pub allow: Vec<String>,
    pub no_restart: bool,
    pub hooks: Hooks,
    pub prompt: Option<Arc<dyn Prompt>>,
}

pub struct Site {
    pub(super) options: Arc<Options>,
    pub(super) variables: Arc<Variables>,
    pub(super) fleet: Fleet,
    pub(super) roller: Roller,
    pub(super) events: Events,
    pub(super) interrupt: Interrupt,
    pub(super) stamp: RunStamp,
    pub(super) playbook: Option<Arc<Playbook>>,
    /// Each play's hosts, before `--limit`.
    pub(super) play_hosts: Vec<Vec<String>>,
    /// What `kmend_hosts` selects, before `--limit`.
    pub(super) kafka_hosts: Vec<String>,
    pub(super) drift: Option<super::drift::Pass>,
    pub(super) all_hosts: Vec<String>,
    limit: Option<HashSet<String>>,
}

/// For values that no task's result can reach.
pub(super) fn settled<T>(rendered: Result<T, RenderError>) -> Result<T> {
    rendered.map_err(|error| match error {
        RenderError::Failed(error) => error,
        RenderError::Unknown => Error::input("this value cannot depend on facts or on a task's result"),
    })
}

/// The first of several spellings that is set.
pub(super) fn variable(scope: &Scope, names: &[&str]) -> Result<Option<Value>> {
    let values = names.iter().map(|name| settled(scope.get(name))).filter_map(Result::transpose);
    values.into_iter().find(|value| !value.as_ref().is_ok_and(Value::is_none)).transpose()
}

fn text(scope: &Scope, names: &[&str]) -> Result<Option<String>> {
    Ok(variable(scope, names)?.as_ref().map(to_text))
}

pub(super) fn flag(name: &str, value: &Value) -> Result<bool> {
    to_bool(value).ok_or_else(|| Error::input(format!("`{name}` must be true or false, not `{}`", to_text(value))))
}

/// As in Ansible, the variables beat the keywords.
pub(super) fn identity(scope: &Scope, becomes: bool, user: Option<String>) -> Result<Identity> {
    let declared = variable(scope, &["ansible_become"])?.map(|value| flag("ansible_become", &value)).transpose()?;
    let user = text(scope, &["ansible_become_user"])?.or(user);
    Ok(if declared.unwrap_or(becomes) {
        user.map_or(Identity::root(), |user| Identity::Sudo(user.into()))
    } else {
        Identity::Login
    })
}

impl Site {
    pub fn open(options: Options, playbook: Option<Playbook>, events: Events, interrupt: Interrupt) -> Result<Self> {
        Waivers::parse(options.allow.iter().map(String::as_str))?;
        let inventory = Arc::new(Inventory::load(&options.inventory)?);
        let variables = Variables::new(inventory.clone(), playbook.as_ref(), extra_vars(&options.extra_vars)?)?;
        let limit = options.limit.as_ref().map(|limit| inventory.select(limit)).transpose()?.map(HashSet::from_iter);

        let groups: Vec<&str> = KAFKA_GROUPS.into_iter().filter(|group| inventory.has_group(group)).collect();
        let all_hosts = inventory.select("all")?;
        let any_host = all_hosts.first().cloned();
        let declared = variable(
            &variables.scope(ScopeRequest { host: any_host.as_deref(), ..Default::default() }),
            &["kmend_hosts"],
        )?;
        let named = declared.map(|it| strings(&it).join(",")).or((!groups.is_empty()).then(|| groups.join(",")));
        let pattern = named.clone().unwrap_or("all".to_owned());
        let kafka_hosts = inventory.select(&pattern)?;

        let hosts_of = |play: &Play| {
            let scope = variables.scope(ScopeRequest { play: Some(play), ..Default::default() });
            let hosts = settled(scope.with("kmend_hosts", Var::Final(pattern.as_str().into())).render(&play.hosts))?;
            inventory
                .select(&hosts.as_ref().map(strings).unwrap_or_default().join(","))
                .map_err(|it| it.at(&play.location))
        };
        let play_hosts =
            playbook.iter().flat_map(|playbook| &playbook.plays).map(hosts_of).collect::<Result<Vec<_>>>()?;
        let mut first_play = HashMap::new();
        for (play, hosts) in play_hosts.iter().enumerate().rev() {
            first_play.extend(hosts.iter().map(|host| (host.clone(), play)));
        }
        let mut peers: indexmap::IndexSet<String> = play_hosts.iter().flatten().cloned().collect();
        if named.is_some() || playbook.is_none() {
            peers = kafka_hosts.iter().cloned().collect();
        }

        let (options, playbook) = (Arc::new(options), playbook.map(Arc::new));
        let describe = {
            let (options, playbook, variables) = (options.clone(), playbook.clone(), variables.clone());
            Box::new(move |name: &str| {
                let play = playbook.as_ref().and_then(|it| it.plays.get(first_play.get(name).copied().unwrap_or(0)));
                let scope = variables.scope(ScopeRequest { host: Some(name), play, ..Default::default() });
                // Without a playbook nothing is tuned, and a slip must not stand in the way of `hold` or `status`.
                play.iter().flat_map(|_| scope.names()).try_for_each(|name| check_spelling(&name))?;
                setup(name, &scope, &options)
            })
        };
        let connector = Connector::new(options.prompt.clone(), options.timeout);
        let fleet = Fleet::new(connector, options.forks, describe, peers.into_iter().collect());
        let stamp = super::stamp::stamp(&options, playbook.as_deref());
        let holder = format!("{} (PID {}), since {:.0}", stamp.by, std::process::id(), stamp.at);
        let roller = Roller::new(events.clone(), interrupt.clone(), options.hooks.clone(), holder);
        Ok(Self {
            options,
            variables,
            fleet,
            roller,
            events,
            interrupt,
            stamp,
            playbook,
            play_hosts,
            kafka_hosts,
            drift: None,
            all_hosts,
            limit,
        })
    }

    pub(super) fn limited(&self, hosts: &[String]) -> Vec<String> {
        hosts.iter().filter(|host| self.limit.as_ref().is_none_or(|limit| limit.contains(*host))).cloned().collect()
    }

    pub(super) fn no_hosts(&self) -> Error {
        let hint = if self.limit.is_some() { "check --limit" } else { "check the inventory and the play's `hosts`" };
        Error::input("no host is selected").hint(hint)
    }

    pub(super) fn settings(&self, host: &str, play: Option<&Play>) -> Result<Settings> {
        let scope = self.variables.scope(ScopeRequest { host: Some(host), play, ..Default::default() });
        let seconds = |name: &str, default: u32| {
            let seconds = variable(&scope, &[name])?.map(|value| number(name, &value)).transpose()?;
            Ok::<_, Error>(Duration::from_secs(seconds.unwrap_or(default).into()))
        };
        let allowed = variable(&scope, &["kmend_allow"])?.as_ref().map(strings).unwrap_or_default();
        Ok(Settings {
            waivers: Waivers::parse(allowed.iter().chain(&self.options.allow).map(String::as_str))?,
            max_parallel: match variable(&scope, &["kmend_max_parallel"])? {
                Some(value) if value.as_str() == Some("auto") => usize::MAX,
                Some(value) => number::<std::num::NonZeroUsize>("kmend_max_parallel", &value)?.get(),
                None => 1,
            },
            soak: seconds("kmend_soak", 30)?,
            gate_timeout: seconds("kmend_gate_timeout", 600)?,
            rejoin_timeout: seconds("kmend_rejoin_timeout", 600)?,
        })
    }
}

fn setup(name: &str, scope: &Scope, options: &Options) -> Result<HostSetup> {
    let connection = text(scope, &["ansible_connection"])?.unwrap_or("ssh".to_owned());
    let method = text(scope, &["ansible_become_method"])?.unwrap_or("sudo".to_owned());
    for (what, value, known) in
        [("connection", &connection, &["ssh", "smart", "paramiko", "local"][..]), ("become_method", &method, &["sudo"])]
    {
        if !known.contains(&value.trim_start_matches("ansible.builtin.")) {
            return Err(
                Error::input(format!("ansible_{what} is `{value}`")).hint(format!("kmend knows {}", known.join(", ")))
            );
        }
    }
    let mut ssh_args = Vec::new();
    for (name, configured) in ["ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args"]
        .into_iter()
        .zip(&Config::current().ssh_args)
    {
        let words = shlex::split(&text(scope, &[name])?.or(configured.clone()).unwrap_or_default());
        ssh_args.extend(words.ok_or_else(|| Error::input(format!("{name} has an open quote")))?);
    }
    let port = variable(scope, &["ansible_port", "ansible_ssh_port"])?;
    let key = text(scope, &["ansible_ssh_private_key_file", "ansible_private_key_file"])?;
    let sudo_password = text(scope, &["ansible_become_password", "ansible_become_pass", "ansible_sudo_pass"])?;
    Ok(HostSetup {
        target: Target {
            name: name.to_owned(),
            address: text(scope, &["ansible_host"])?.filter(|address| address != name),
            port: port.map(|port| number("ansible_port", &port)).transpose()?.or(Config::current().remote_port),
            user: text(scope, &["ansible_user", "ansible_ssh_user"])?.or(options.user.clone()),
            private_key: key.map(PathBuf::from).or(options.private_key.clone()),
            password: text(scope, &["ansible_password", "ansible_ssh_pass", "ansible_ssh_password"])?.map(Secret::new),
            ssh_args,
            local: connection.ends_with("local"),
        },
        sudo_password: sudo_password.map(Secret::new).or(options.become_password.clone()),
        hints: Hints {
            service: text(scope, &["kmend_service"])?,
            config: text(scope, &["kmend_config"])?,
            client_config: text(scope, &["kmend_client_config"])?,
        },
        admin: identity(scope, true, None)?,
    })
}

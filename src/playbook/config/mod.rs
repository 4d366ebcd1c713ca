//! `ansible.cfg` and its environment variables: what kmend honours of them, and what it refuses.

pub(super) mod ini;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use super::files::Place;
use super::limits::MAX_TEXT_BYTES;
use super::to_bool;
use crate::model::{Error, Location, Result};

/// Settings that would change the hosts or the bytes: the key, its variable, and the values that change nothing.
const REFUSED: [(&str, &str, &[&str]); 27] = [
    ("defaults.become_password_file", "BECOME_PASSWORD_FILE", &[]),
    ("defaults.connection_password_file", "CONNECTION_PASSWORD_FILE", &[]),
    ("defaults.error_on_undefined_vars", "ERROR_ON_UNDEFINED_VARS", &["true"]),
    ("defaults.executable", "EXECUTABLE", &["/bin/sh"]),
    ("defaults.force_handlers", "FORCE_HANDLERS", &["false"]),
    ("defaults.force_valid_group_names", "TRANSFORM_INVALID_GROUP_CHARS", &["never", "ignore"]),
    ("defaults.inventory_ignore_extensions", "INVENTORY_IGNORE", &[]),
    ("defaults.inventory_ignore_patterns", "INVENTORY_IGNORE_REGEX", &[]),
    ("defaults.jinja2_extensions", "JINJA2_EXTENSIONS", &["jinja2.ext.loopcontrols"]),
    ("defaults.no_log", "NO_LOG", &["false"]),
    ("defaults.null_representation", "NULL_REPRESENTATION", &[]),
    ("defaults.playbook_vars_root", "PLAYBOOK_VARS_ROOT", &["top"]),
    ("defaults.precedence", "PRECEDENCE", &[]),
    ("defaults.private_role_vars", "PRIVATE_ROLE_VARS", &["false"]),
    ("defaults.transport", "TRANSPORT", &["ssh", "smart", "paramiko"]),
    ("defaults.vars_plugins", "VARS_PLUGINS", &[]),
    ("defaults.vars_plugins_enabled", "VARS_ENABLED", &["host_group_vars"]),
    ("defaults.yaml_valid_extensions", "YAML_FILENAME_EXT", &[]),
    ("inventory.ignore_extensions", "INVENTORY_IGNORE", &[]),
    ("inventory.ignore_patterns", "INVENTORY_IGNORE_REGEX", &[]),
    ("privilege_escalation.become_exe", "BECOME_EXE", &["sudo"]),
    ("privilege_escalation.become_flags", "BECOME_FLAGS", &["-H -S -n"]),
    ("privilege_escalation.become_method", "BECOME_METHOD", &["sudo"]),
    ("ssh_connection.ssh_executable", "SSH_EXECUTABLE", &["ssh"]),
    ("sudo_become_plugin.user", "SUDO_USER", &[]),
    ("tags.run", "RUN_TAGS", &[]),
    ("tags.skip", "SKIP_TAGS", &[]),
];
const USUAL_ROLES_PATH: &str = "~/.ansible/roles:/usr/share/ansible/roles:/etc/ansible/roles";

#[derive(Debug, Default)]
pub struct Config {
    pub inventory: Vec<String>,
    pub remote_user: Option<String>,
    pub remote_port: Option<u16>,
    pub private_key_file: Option<PathBuf>,
    /// `ssh_args`, `ssh_common_args` and `ssh_extra_args`.
    pub ssh_args: [Option<String>; 3],
    pub become_: bool,
    pub become_user: Option<String>,
    pub become_ask_pass: bool,
    pub vault_password_file: Option<PathBuf>,
    pub vault_ids: Vec<String>,
    pub ask_vault_pass: bool,
    /// This folder has an `ansible.cfg`, but anyone could have put it there.
    pub passed_over: bool,
    pub(super) roles_path: Vec<PathBuf>,
    pub(super) merges_maps: bool,
    /// Whether a condition may give a string, as it could before ansible-core 2.19.
    pub(super) allows_broken_conditionals: bool,
    pub(super) gathers_only_if_asked: bool,
    pub(super) ansible_managed: Option<String>,
}

static CURRENT: OnceLock<Config> = OnceLock::new();

impl Config {
    /// Reads the settings, which then hold for the rest of the process.
    pub fn activate() -> Result<&'static Self> {
        let here =
            std::env::current_dir().map_err(|error| Error::input(format!("cannot find this folder: {error}")))?;
        let config = Self::load(&here, &|name| std::env::var(name).ok())?;
        Ok(CURRENT.get_or_init(|| config))
    }

    pub fn current() -> &'static Self {
        static UNSET: LazyLock<Config> = LazyLock::new(Config::default);
        CURRENT.get().unwrap_or(&UNSET)
    }

    pub(super) fn load(here: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut source = Source { here, environment, folder: here.into(), entries: ini::Entries::new() };
        let named = environment("ANSIBLE_CONFIG").map(|name| source.path(here, &name));
        let named =
            named.map(|path| if path.is_dir() { path.join("ansible.cfg") } else { path }).filter(|path| path.exists());
        let is_open = here.metadata().is_ok_and(|folder| folder.permissions().mode() & 0o002 != 0);
        let passed_over = is_open && named.is_none() && here.join("ansible.cfg").exists();
        let usual = ["ansible.cfg", "~/.ansible.cfg", "/etc/ansible/ansible.cfg"].map(|name| source.path(here, name));
        if let Some(path) = named.or(usual.into_iter().skip(is_open.into()).find(|path| path.exists())) {
            source.entries = ini::parse(&Place::Disk(path.clone()).read(MAX_TEXT_BYTES)?)?;
            source.folder = path.parent().unwrap_or(here).into();
        }
        for (key, variable, harmless) in REFUSED {
            source.choice(key, variable, harmless)?;
        }
        let text = |key, variable| source.get(key, variable).map(|setting| setting.value);
        let path = |key, variable| source.get(key, variable).map(|it| source.path(it.folder, &it.value));
        let flag = |key, variable| Ok::<_, Error>(source.choice(key, variable, &["false", "true"])? == Some("true"));
        let port = source.get("defaults.remote_port", "REMOTE_PORT");
        let roles = source.get("defaults.roles_path", "ROLES_PATH");
        let (folder, roles) = roles.as_ref().map_or((here, USUAL_ROLES_PATH), |it| (it.folder, &it.value));
        let vault_ids = text("defaults.vault_identity_list", "VAULT_IDENTITY_LIST").unwrap_or_default();
        Ok(Self {
            inventory: source.inventory(),
            remote_user: text("defaults.remote_user", "REMOTE_USER"),
            remote_port: port.map(|it| it.value.parse().map_err(|_| it.refusal("must be a port"))).transpose()?,
            private_key_file: path("defaults.private_key_file", "PRIVATE_KEY_FILE"),
            ssh_args: [
                text("ssh_connection.ssh_args", "SSH_ARGS"),
                text("ssh_connection.ssh_common_args", "SSH_COMMON_ARGS"),
                text("ssh_connection.ssh_extra_args", "SSH_EXTRA_ARGS"),
            ],
            become_: flag("privilege_escalation.become", "BECOME")?,
            become_user: text("privilege_escalation.become_user", "BECOME_USER"),
            become_ask_pass: flag("privilege_escalation.become_ask_pass", "BECOME_ASK_PASS")?,
            vault_password_file: path("defaults.vault_password_file", "VAULT_PASSWORD_FILE"),
            vault_ids: vault_ids.split(',').map(|id| id.trim().to_owned()).filter(|id| !id.is_empty()).collect(),
            ask_vault_pass: flag("defaults.ask_vault_pass", "ASK_VAULT_PASS")?,
            passed_over,
            allows_broken_conditionals: flag("defaults.allow_broken_conditionals", "ALLOW_BROKEN_CONDITIONALS")?,
            roles_path: roles.split(':').map(|each| source.path(folder, each)).collect(),
            merges_maps: source.choice("defaults.hash_behaviour", "HASH_BEHAVIOUR", &["replace", "merge"])?
                == Some("merge"),
            gathers_only_if_asked: source.choice(
                "defaults.gathering",
                "GATHERING",
                &["implicit", "smart", "explicit"],
            )? == Some("explicit"),
            ansible_managed: source.entries.get("defaults.ansible_managed").map(|(text, _)| unquoted(text).to_owned()),
        })
    }
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

struct Source<'a> {
    here: &'a Path,
    environment: &'a dyn Fn(&str) -> Option<String>,
    /// The file's.
    folder: PathBuf,
    entries: ini::Entries,
}

struct Setting<'a> {
    name: String,
    value: String,
    location: Option<&'a Location>,
    /// What a relative path starts from.
    folder: &'a Path,
}

impl Setting<'_> {
    fn refusal(&self, why: &str) -> Error {
        let error = Error::input(format!("`{}` {why}", self.name));
        self.location.into_iter().fold(error, Error::at)
    }
}

impl Source<'_> {
    fn get(&self, key: &str, variable: &str) -> Option<Setting<'_>> {
        let name = format!("ANSIBLE_{variable}");
        let from_file = || {
            let (section, name) = key.split_once('.')?;
            let inherited =
                self.entries.keys().any(|other| other.starts_with(section)).then(|| format!("DEFAULT.{name}"));
            let (value, at) = self.entries.get(key).or_else(|| self.entries.get(&inherited?))?;
            Some(Setting { name: name.into(), value: unquoted(value).into(), location: Some(at), folder: &self.folder })
        };
        let set = (self.environment)(&name).map(|value| Setting { name, value, location: None, folder: self.here });
        set.or_else(from_file).filter(|setting| !setting.value.is_empty())
    }

    fn choice(&self, key: &str, variable: &str, choices: &[&'static str]) -> Result<Option<&'static str>> {
        let Some(setting) = self.get(key, variable) else { return Ok(None) };
        let value = to_bool(&setting.value.as_str().into()).map_or(setting.value.clone(), |flag| flag.to_string());
        let why = match choices {
            _ if choices.contains(&value.as_str()) => return Ok(choices.iter().copied().find(|it| *it == value)),
            [] => "is not supported".to_owned(),
            _ => format!("is supported only as {}", choices.join(" or ")),
        };
        Err(setting.refusal(&why).hint("remove it, or name another file for kmend in ANSIBLE_CONFIG"))
    }

    fn inventory(&self) -> Vec<String> {
        let Some(Setting { value, folder, .. }) = self.get("defaults.inventory", "INVENTORY") else {
            return Vec::new();
        };
        let names = value.split(',').map(str::trim).filter(|name| !name.is_empty());
        names.map(|name| self.path(folder, name).display().to_string()).collect()
    }

    /// Expands `~`, `$NAME` and `${NAME}`.
    fn path(&self, folder: &Path, written: &str) -> PathBuf {
        static EXPANDED: LazyLock<regex::Regex> =
            LazyLock::new(|| regex::Regex::new(r"^~\B|\$(\w+)|\$\{(\w+)\}").expect("a fixed pattern"));
        let expand = |found: &regex::Captures| {
            let name = found.get(1).or(found.get(2)).map_or("HOME", |name| name.as_str());
            (self.environment)(name).unwrap_or_else(|| found[0].to_owned())
        };
        folder.join(&*EXPANDED.replace_all(written, expand)).components().collect()
    }
}

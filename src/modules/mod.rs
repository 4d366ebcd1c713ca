//! One file per module. A module is a pure function from its arguments and the staged view to edits of that view,
//! and never learns whether this is a preview.

mod action;
mod adopt;
mod apt;
mod args;
mod assert;
mod attributes;
mod blockinfile;
mod command;
mod copy;
mod curl;
mod debug;
mod dnf;
mod fail;
mod file;
mod find;
mod get_url;
mod group;
mod include_vars;
mod inode;
mod kafka_data;
mod kafka_facts;
mod kafka_flags;
mod kafka_jvm;
mod kafka_limits;
mod kafka_properties;
mod kafka_required;
mod kafka_roll;
mod kafka_sysctl;
mod kafka_topic;
mod kafka_unit;
mod lineinfile;
mod lines;
mod package;
mod package_facts;
mod pam_limits;
mod pause;
mod ping;
mod replace;
mod service_facts;
mod set_fact;
mod setup;
mod slurp;
mod stat;
mod sysctl;
mod systemd;
mod tempfile;
mod template;
mod unarchive;
mod undo;
mod uri;
mod user;
mod wait_for;
mod write;

pub use action::{Action, Command, Condition, Reading, Restart, Verb, Wait};
pub use adopt::{Adopted, adopt};
pub use args::{Args, number, strings};
pub use command::command_fields;
pub use curl::public_part;
pub use kafka_jvm::{current_heap, largest_heap, usable_memory};
pub use systemd::unit_to_start;
pub use unarchive::sent_archive;

use crate::host::{View, Viewed};
use crate::playbook::{Learned, ModuleSpec, Param, Var};

pub struct Module {
    pub spec: ModuleSpec,
    pub run: fn(&Args, &mut View) -> Viewed<Outcome>,
    /// The path that it edits, which is "known after apply" if any of its other arguments is.
    pub target: Option<fn(&Args) -> Viewed<String>>,
}

static MODULES: &[&Module] = &[
    &apt::MODULE,
    &assert::MODULE,
    &blockinfile::MODULE,
    &command::COMMAND,
    &copy::MODULE,
    &debug::MODULE,
    &dnf::MODULE,
    &fail::MODULE,
    &file::MODULE,
    &find::MODULE,
    &get_url::MODULE,
    &group::MODULE,
    &include_vars::MODULE,
    &kafka_facts::MODULE,
    &kafka_jvm::MODULE,
    &kafka_limits::MODULE,
    &kafka_properties::MODULE,
    &kafka_roll::MODULE,
    &kafka_sysctl::MODULE,
    &kafka_topic::MODULE,
    &undo::MODULE,
    &lineinfile::MODULE,
    &package::MODULE,
    &package_facts::MODULE,
    &pam_limits::MODULE,
    &pause::MODULE,
    &ping::MODULE,
    &command::RAW,
    &replace::MODULE,
    &systemd::SERVICE,
    &service_facts::MODULE,
    &set_fact::MODULE,
    &setup::MODULE,
    &command::SHELL,
    &slurp::MODULE,
    &stat::MODULE,
    &sysctl::MODULE,
    &systemd::SYSTEMD,
    &tempfile::MODULE,
    &template::MODULE,
    &unarchive::MODULE,
    &uri::MODULE,
    &user::MODULE,
    &wait_for::MODULE,
];

pub fn specs() -> Vec<&'static ModuleSpec> {
    MODULES.iter().map(|module| &module.spec).collect()
}

pub fn find(spec: &ModuleSpec) -> Option<&'static Module> {
    MODULES.iter().copied().find(|module| module.spec.name == spec.name)
}

/// Whether a task of this module can restart Kafka.
pub fn manages_units(spec: &ModuleSpec) -> bool {
    [&systemd::SYSTEMD, &systemd::SERVICE, &kafka_roll::MODULE].iter().any(|module| module.spec.name == spec.name)
}

/// Whether a module only looks at things and sets variables.
pub fn only_looks(spec: &ModuleSpec) -> bool {
    [
        &assert::MODULE,
        &debug::MODULE,
        &fail::MODULE,
        &find::MODULE,
        &include_vars::MODULE,
        &kafka_facts::MODULE,
        &package_facts::MODULE,
        &ping::MODULE,
        &service_facts::MODULE,
        &set_fact::MODULE,
        &setup::MODULE,
        &slurp::MODULE,
        &stat::MODULE,
    ]
    .iter()
    .any(|it| it.spec.name == spec.name)
}

/// Whether a module's task is there to stop the play when something is wrong.
pub fn is_condition(spec: &ModuleSpec) -> bool {
    [&assert::MODULE, &fail::MODULE].iter().any(|it| it.spec.name == spec.name)
}

pub fn only_waits(spec: &ModuleSpec) -> bool {
    [&pause::MODULE, &wait_for::MODULE].iter().any(|it| it.spec.name == spec.name)
}

/// Whether a module acts without first looking at what is there.
pub fn acts_blindly(spec: &ModuleSpec) -> bool {
    let modules = [&command::COMMAND, &command::SHELL, &command::RAW, &tempfile::MODULE, &uri::MODULE];
    modules.iter().any(|it| it.spec.name == spec.name)
}

/// The variable that a module sets, other than those that its arguments name.
pub fn variable_of(spec: &ModuleSpec) -> Option<&'static str> {
    let setters = [
        (&kafka_facts::MODULE, kafka_facts::VARIABLE),
        (&package_facts::MODULE, Learned::PACKAGES),
        (&service_facts::MODULE, Learned::SERVICES),
        (&setup::MODULE, Learned::FACTS),
    ];
    setters.iter().find(|(module, _)| module.spec.name == spec.name).map(|(_, variable)| *variable)
}

/// What a module has to say beyond its edits of the view.
#[derive(Debug, Default)]
pub struct Outcome {
    /// For a change that no edit shows.
    pub changed: bool,
    pub failure: Option<String>,
    /// For `register`.
    pub fields: serde_json::Map<String, serde_json::Value>,
    pub variables: Vec<(String, Var)>,
    /// Text to show the user.
    pub message: Option<String>,
    pub action: Option<Action>,
    /// Must succeed before the task's edits are staged.
    pub check: Option<Box<Command>>,
    /// kmend cannot tell that the action writes, so a playbook may declare that it does not.
    pub may_only_read: bool,
    /// It looked for files and found none, which an earlier opaque step may yet make.
    pub found_nothing: bool,
}

impl Outcome {
    fn acting(action: Action) -> Self {
        Self { changed: true, action: Some(action), ..Self::default() }
    }

    fn running(command: Command) -> Self {
        Self::acting(Action::Command(command))
    }

    fn setting(args: &Args, variables: Vec<(String, Var)>) -> Self {
        let plain = |(name, value): &(String, Var)| match value {
            Var::Final(value) => Some((name.clone(), serde_json::json!(value))),
            Var::Lazy(value) => Some((name.clone(), serde_json::json!(value.constant()?))),
            Var::Unknown => None,
        };
        let facts: serde_json::Map<_, _> =
            variables.iter().filter(|_| args.task.register.is_some()).filter_map(plain).collect();
        Self { variables, ..Self::default() }.with("ansible_facts", facts)
    }

    pub fn with(mut self, field: &str, value: impl Into<serde_json::Value>) -> Self {
        self.fields.insert(field.to_owned(), value.into());
        self
    }
}

const fn spec(name: &'static str, params: &'static [Param]) -> ModuleSpec {
    ModuleSpec { name, aliases: &[], params, free_form: None, any_params: false }
}

const fn optional(name: &'static str, about: &'static str) -> Param {
    Param { name, aliases: &[], required: false, about }
}

const fn required(name: &'static str, about: &'static str) -> Param {
    Param { name, aliases: &[], required: true, about }
}

const fn aliased(param: Param, aliases: &'static [&'static str]) -> Param {
    Param { aliases, ..param }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(spec: &ModuleSpec) -> String {
        let row = |param: &Param| {
            let names: Vec<String> = [param.name].iter().chain(param.aliases).map(|name| format!("`{name}`")).collect();
            format!("| {} | {}{} |\n", names.join(", "), if param.required { "Required. " } else { "" }, param.about)
        };
        format!(
            "\n### {}\n\n| Parameter | Means |\n|---|---|\n{}",
            spec.name,
            spec.params.iter().map(row).collect::<String>()
        )
    }

    /// `KMEND_WRITE_DOCS=1 cargo test --lib reference` brings the page up to date.
    #[test]
    fn the_reference_page_lists_the_parameters_that_the_parser_takes() {
        const HEADING: &str = "## Parameters\n";
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/modules.md");
        let page = std::fs::read_to_string(path).unwrap();
        let tables: String = specs().into_iter().filter(|spec| !spec.params.is_empty()).map(table).collect();
        let current = format!("{}{HEADING}{tables}", page.split_once(HEADING).unwrap().0);
        if std::env::var_os("KMEND_WRITE_DOCS").is_some() {
            std::fs::write(path, &current).unwrap();
        }
        assert!(std::fs::read_to_string(path).unwrap() == current, "docs/modules.md is out of date");
    }
}

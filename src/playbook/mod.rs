//! Ansible's files and language: inventories, plays, roles, variables and templates. See `docs/playbooks.md`.

mod config;
mod facts;
mod files;
#[cfg(test)]
pub mod fuzz;
mod handlers;
mod inventory;
mod jinja;
mod key_value;
mod limits;
mod load;
mod merge;
mod play;
mod python;
mod regexes;
mod scope;
mod script;
mod template;
#[cfg(test)]
mod tests;
mod variables;
mod vars_files;
pub mod vault;
mod yaml;

pub use config::Config;
pub use files::SourceFile;
pub use handlers::Handlers;
pub use inventory::{Inventory, LOCALHOST};
pub use key_value::extra_vars;
pub use load::{Include, Included, TagFilter};
pub use minijinja::Value;
pub use play::{Block, Directive, Loop, Meta, ModuleSpec, Param, Play, Playbook, Step, Steps, Task};
pub use python::{to_bool, to_text};
pub use regexes::{python_regex, python_replacement, too_slow};
pub use scope::{RenderError, Scope};
pub use template::{Condition, Template, Var, Vars};
pub use variables::{Learned, ScopeRequest, Variables};
pub use vars_files::{VarsFile, VarsFolder};

use crate::model::{Error, Gap, nearest};

/// Says that there is no such `kind` of thing, and what may have been meant.
fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    suggest(Error::input(format!("unknown {kind} `{name}`")).lacking(Gap::Feature), name, known)
}

fn suggest<'a>(error: Error, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    // Comparing takes time by the product of the lengths, and nothing this long is a misspelling.
    const LONGEST_NAME: usize = 256;
    match nearest(name, known.into_iter().filter(|_| name.len() <= LONGEST_NAME)) {
        Some(near) => error.hint(format!("did you mean `{near}`?")),
        None => error,
    }
}

/// The name of a module, filter, test or lookup without Ansible's own collection.
fn unqualified(name: &str) -> &str {
    name.strip_prefix("ansible.builtin.").or(name.strip_prefix("ansible.legacy.")).unwrap_or(name)
}

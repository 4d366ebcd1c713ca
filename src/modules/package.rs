//! `package`: apt or dnf, whichever the host has.

use super::{Args, Module, Outcome, aliased, apt, dnf, optional, spec};
use crate::host::{View, Viewed};
use crate::playbook::Param;

pub const NAME: Param = aliased(
    optional("name", "Packages, each as `name`, or `name=version` for apt and `name-version` for dnf. `*` is allowed."),
    &["package", "pkg"],
);
pub const STATE: Param = optional("state", "`present` or `installed`; `latest`; `absent` or `removed`.");
pub const UPDATE_CACHE: Param = aliased(optional("update_cache", "Fetch the package lists first."), &["update-cache"]);

pub static MODULE: Module = Module {
    spec: spec("package", &[NAME, STATE, UPDATE_CACHE, optional("use", "`apt` or `dnf`; by default `auto`.")]),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let is_apt = match args.choice("use", &["auto", "apt", "dnf", "yum"])? {
        None | Some("auto") => view.probe("command -v apt-get")?.status == 0,
        named => named == Some("apt"),
    };
    if is_apt { apt::run(args, view) } else { dnf::run(args, view) }
}

/// `present`, `latest` or `absent`.
pub fn state(args: &Args) -> Viewed<&'static str> {
    Ok(match args.choice("state", &["present", "installed", "latest", "absent", "removed"])? {
        Some("latest") => "latest",
        Some("absent" | "removed") => "absent",
        _ => "present",
    })
}

//! `dnf`, and `yum` as another name for it: installs, upgrades and removes RPM packages.

use super::command::with_environment;
use super::package::{NAME, STATE, UPDATE_CACHE, state};
use super::{Args, Command, Module, Outcome, optional, spec};
use crate::host::{View, Viewed, all};
use crate::model::Error;
use crate::playbook::{ModuleSpec, Param};
use crate::ssh::quote;

const PARAMS: &[Param] = &[
    NAME,
    STATE,
    UPDATE_CACHE,
    optional("enablerepo", "Repositories to use as well."),
    optional("disablerepo", "Repositories to leave out."),
    optional("disable_gpg_check", "Allow unsigned packages."),
    optional("use_backend", "Accepted. kmend runs the host's `dnf`."),
];

pub static MODULE: Module = Module { spec: ModuleSpec { aliases: &["yum"], ..spec("dnf", PARAMS) }, run, target: None };

/// Even a query writes dnf's cache, state and logs, so it gets copies that go away with it.
const QUERY: &str = r#"k_copy=$(mktemp -d) && trap 'rm -rf "$k_copy"' EXIT &&
{ cp -a /var/cache/dnf "$k_copy/cache"; cp -a /var/lib/dnf "$k_copy/state"; :; } 2>/dev/null &&
dnf -q -y --setopt=cachedir="$k_copy/cache" --setopt=persistdir="$k_copy/state" --setopt=logdir="$k_copy""#;
/// The exit status of `dnf check-update` when there is an upgrade.
const HAS_UPGRADES: i32 = 100;

pub fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (names, state) = (args.comma_list("name")?, state(args)?);
    let has_dnf = view.probe("command -v dnf");
    let installed = all(names.iter().map(|name| is_installed(view, name)));
    if has_dnf?.status != 0 {
        return Err(Error::task("this host has no dnf").hint("kmend knows apt and dnf; else use `command`").into());
    }
    let installed = installed?;
    let those = |wanted: bool| -> String {
        let names = names.iter().zip(&installed).filter(|(_, is_installed)| **is_installed == wanted);
        names.map(|(name, _)| format!(" {}", quote(name))).collect()
    };
    let (present, missing, options) = (those(true), those(false), options(args)?);
    let mut requests = Vec::new();
    if state == "latest" && !present.is_empty() {
        let check =
            view.trial(with_environment(args, &read_only(&format!("{QUERY}{options} check-update{present}")))?)?;
        match check.status {
            // A new repository may offer what the check has not seen.
            0 if view.staged_below("/etc/yum.repos.d").is_empty() => {}
            0 | HAS_UPGRADES => requests.push(format!("upgrade{present}")),
            _ => {
                let said = String::from_utf8_lossy(&check.stderr);
                return Err(Error::task(format!("dnf cannot look for upgrades: {}", said.trim())).into());
            }
        }
    }
    let (verb, due) = if state == "absent" { ("remove", present) } else { ("install", missing) };
    requests.extend((!due.is_empty()).then(|| format!("{verb}{due}")));
    let changed = !requests.is_empty();
    requests.extend((names.is_empty() && args.flag("update_cache", false)?).then(|| "makecache".to_owned()));
    if requests.is_empty() {
        return Ok(Outcome::default().with("rc", 0).with("msg", "Nothing to do"));
    }
    let text = requests.iter().map(|request| format!("dnf -y{options} {request}")).collect::<Vec<_>>().join(" && ");
    let script = with_environment(args, &text)?;
    Ok(Outcome { changed, ..Outcome::running(Command::shown_as(text, script)) })
}

fn is_installed(view: &mut View, name: &str) -> Viewed<bool> {
    if name.starts_with(['@', '-']) || name.ends_with(".rpm") || name.contains(['<', '>', '=', ' ']) {
        let error = Error::input(format!("kmend cannot tell whether `{name}` is installed"));
        return Err(error.hint("give `name` or `name-version`, or use `command` with `creates`").into());
    }
    let quoted = quote(name);
    let probe = match name.contains(['*', '?']) {
        // With or without the version, the release and the architecture.
        true => format!(
            "(k_glob={quoted}; rpm -qa --qf '%{{N}}\\n%{{N}}-%{{V}}\\n%{{N}}-%{{V}}-%{{R}}\\n%{{NVRA}}\\n' | \
             {{ while read -r k_name; do case $k_name in $k_glob) exit 0 ;; esac; done; exit 1; }})"
        ),
        false => format!("rpm -q {quoted} || rpm -q --whatprovides {quoted}"),
    };
    let output = view.probe(read_only(&format!("if {{ {probe}; }} >/dev/null; then echo yes; fi")))?;
    if output.status != 0 {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(Error::task(format!("cannot read rpm's database: {}", said.trim())).into());
    }
    Ok(!output.stdout.is_empty())
}

/// rpm writes beside its database even to read it, unless it cannot. The mount is this one process's own.
pub fn read_only(script: &str) -> String {
    let mounted = r#"unshare --mount sh -c 'mount --bind -o ro "$1" "$1" && eval "$2"' sh "$k_db" "$k_query""#;
    let choice = format!(r#"if [ -w "$k_db" ]; then {mounted}; else eval "$k_query"; fi"#);
    format!("(k_query={} k_db=$(rpm -E %_dbpath); {choice})", quote(script))
}

fn options(args: &Args) -> Viewed<String> {
    let mut options = String::new();
    for name in ["disablerepo", "enablerepo"] {
        options.extend(args.comma_list(name)?.iter().map(|repository| format!(" --{name}={}", quote(repository))));
    }
    for (name, option) in [("update_cache", " --refresh"), ("disable_gpg_check", " --nogpgcheck")] {
        options += if args.flag(name, false)? { option } else { "" };
    }
    Ok(options)
}

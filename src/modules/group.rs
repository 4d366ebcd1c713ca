//! `group`: makes, changes or removes a group.

use super::{Args, Command, Module, Outcome, Reading, optional, required, spec};
use crate::host::{View, Viewed};
use crate::ssh::quote;

pub static MODULE: Module = Module {
    spec: spec(
        "group",
        &[
            required("name", "The group."),
            optional("state", "`present` or `absent`."),
            optional("gid", "Its id."),
            optional("system", "A new group gets an id from the system's range."),
            optional("non_unique", "Allow an id that another group has."),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (name, gid) = (args.required("name")?, args.number::<u32>("gid")?);
    let (group, is_system) = (quote(&name), args.flag("system", false)?);
    let state = args.choice("state", &["present", "absent"])?.unwrap_or("present");
    let lookup = format!("getent group -- {group}");
    let record = view.probe_text(&lookup)?;
    let shared = if args.flag("non_unique", false)? { " -o" } else { "" };
    let id = gid.map(|gid| format!(" -g {gid}{shared}")).unwrap_or_default();
    let then_look = |text: String| {
        Outcome::running(Command { script: format!("{text} && {lookup}"), text, reading: Reading::Line(described) })
    };
    let outcome = match (state, id_in(&record)) {
        ("absent", None) => Outcome::default(),
        ("absent", Some(_)) => Outcome::running(Command::plain(format!("groupdel -- {group}"))),
        (_, None) => then_look(format!("groupadd{id}{} -- {group}", if is_system { " -r" } else { "" })),
        (_, has) if gid.is_some() && gid != has => then_look(format!("groupmod{id} -- {group}")),
        _ => described(&record),
    };
    Ok(outcome.with("name", name).with("state", state).with("system", is_system))
}

/// The id in a line of /etc/group or /etc/passwd.
pub fn id_in(record: &str) -> Option<u32> {
    record.split(':').nth(2)?.parse().ok()
}

fn described(record: &str) -> Outcome {
    Outcome::default().with("gid", id_in(record))
}

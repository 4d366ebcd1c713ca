//! `wait_for`: waits for a port, a path, or a time.

use std::time::Duration;

use super::{Action, Args, Condition, Module, Outcome, Wait, optional, spec};
use crate::host::{View, Viewed};
use crate::model::Error;
use crate::playbook::python_regex;

pub static MODULE: Module = Module {
    spec: spec(
        "wait_for",
        &[
            optional("port", "A TCP port, dialled from the host."),
            optional("host", "By default 127.0.0.1."),
            optional("path", "A path to wait for instead."),
            optional("search_regex", "A pattern that the file must hold."),
            optional("state", "`started` or `present`; `stopped` or `absent`."),
            optional("delay", "Seconds before the first look."),
            optional("timeout", "Seconds; 300 by default. With no port or path, the time to wait."),
            optional("msg", "What to say if the time runs out."),
            optional("sleep", "Accepted. kmend looks several times a second."),
            optional("connect_timeout", "Accepted. One try takes at most 5 seconds."),
        ],
    ),
    run,
    target: None,
};

fn run(args: &Args, _: &mut View) -> Viewed<Outcome> {
    let pattern = args.text("search_regex")?;
    pattern.as_deref().map(python_regex).transpose()?;
    let condition = match (args.number("port")?, args.text("path")?) {
        (Some(port), None) if pattern.is_none() => {
            Some(Condition::Port { host: args.text("host")?.unwrap_or("127.0.0.1".to_owned()), port })
        }
        (None, Some(path)) => Some(Condition::Path { path, pattern }),
        (None, None) => None,
        _ => return Err(Error::input("`port` goes with neither `path` nor `search_regex`").into()),
    };
    let state = args.choice("state", &["started", "present", "stopped", "absent"])?;
    let seconds = |name, default: u32| args.number(name).map(|it| Duration::from_secs(it.unwrap_or(default).into()));
    let wait = Wait {
        condition,
        until_true: !matches!(state, Some("stopped" | "absent")),
        delay: seconds("delay", 0)?,
        timeout: seconds("timeout", 300)?,
        failure: args.text("msg")?,
    };
    Ok(Outcome { action: Some(Action::Wait(wait)), ..Outcome::default() })
}

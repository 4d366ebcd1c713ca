//! This process's own command line, as a timer is to repeat it.

use std::ffi::OsString;

use super::common::Hosts;
use super::watch::WatchFlags;
use crate::formats::secrets;
use crate::model::{Error, Result};
use crate::report::{Invocation, Webhook};
use crate::roll::Window;

/// Stands in for a URL, since anyone can read a unit file and a process list.
const WEBHOOK_FILE: &str = "/etc/kmend/webhook";

/// Tells one timer's command from another's.
pub fn identity() -> String {
    format!("{:?} {:?}", std::env::current_dir().ok(), std::env::args_os().skip(1).collect::<Vec<_>>())
}

fn text(word: impl Into<OsString>) -> Result<String> {
    word.into().into_string().map_err(|word| Error::input(format!("a unit file cannot hold {word:?}: it is not UTF-8")))
}

pub fn invocation(watch: &WatchFlags, hosts: &Hosts) -> Result<Invocation> {
    if hosts.asks_for_a_password() {
        let hint = "use --vault-password-file, and ansible_become_password in a vault";
        return Err(Error::input("a timer has nobody to ask for a password").hint(hint));
    }
    let url = watch.webhook.as_deref().filter(|given| !given.starts_with('@'));
    url.map(Webhook::open).transpose()?;
    let mut arguments = Vec::new();
    for word in std::env::args_os().skip(1).filter(|word| word != "--print-units") {
        let word = text(word)?;
        let word = url.map_or(word.clone(), |url| word.replace(url, &format!("@{WEBHOOK_FILE}")));
        if secrets::mask(&word) != word {
            let error = Error::input(format!("anyone can read a unit file, and `{word}` holds a secret"));
            return Err(error.hint("put it in a file, and pass -e @FILE"));
        }
        arguments.push(word);
    }

    let is_setting = |name: &str| (name.starts_with("ANSIBLE_") || name == "TZ") && !secrets::is_secret_key(name);
    let environment = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting));
    let mut environment =
        environment.map(|(name, value)| Ok((text(name)?, text(value)?))).collect::<Result<Vec<_>>>()?;
    environment.retain(|(_, value)| secrets::mask(value) == *value);
    environment.sort();

    let here = |error: std::io::Error| Error::input(format!("cannot tell where kmend runs: {error}"));
    let user = whoami::username().map_err(|error| Error::input(format!("cannot tell who runs kmend: {error}")))?;
    let mut remarks = vec![format!("It runs as {user}, without an SSH agent or a terminal.")];
    remarks.extend(url.map(|_| format!("First put the webhook's URL in {WEBHOOK_FILE}, for only {user} to read.")));
    Ok(Invocation {
        program: text(std::env::current_exe().map_err(here)?)?,
        arguments,
        folder: text(std::env::current_dir().map_err(here)?)?,
        user,
        environment,
        calendars: watch.window.iter().map(Window::calendar).collect(),
        remarks,
    })
}

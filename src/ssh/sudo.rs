//! Starts `/bin/sh` as another user, and explains sudo's refusals.

use super::connection::Connection;
use super::process::{Event, Preamble, Process, skip_past};
use super::text::{last_words, nonce};
use crate::model::{Error, Result, Secret};

/// sudo runs with LC_ALL=C so that its refusals can be recognised; the login's own value becomes the shell's `$1`.
const PREPARE: &str = r#"user=$0; set -- ${LC_ALL+"$LC_ALL"}; export LC_ALL=C PATH="$PATH:/usr/bin:/usr/local/bin""#;

#[derive(Clone, Debug)]
pub struct Sudo {
    pub user: String,
    pub password: Option<Secret>,
}

impl Sudo {
    pub(super) async fn start(&self, connection: &Connection) -> Result<Process> {
        // Inside single quotes, only these mean different things to sh, csh and fish.
        let awkward = |c: char| c.is_control() || matches!(c, '\'' | '!');
        if self.user.is_empty() || self.user.contains(awkward) || self.user.contains(r"\\") || self.user.ends_with('\\')
        {
            return Err(Error::input(format!("{:?} is not a user name", self.user)).hint("correct become_user"));
        }
        let command = |options: &str, shell: &str| {
            format!(r#"exec /bin/sh -c '{PREPARE}; exec sudo -H {options} -u "$user" {shell} "$@"' '{}'"#, self.user)
        };
        let Some(password) = &self.password else { return connection.start(command("-n", "/bin/sh -s --")).await };
        if password.expose().contains(['\n', '\r', '\0']) {
            return Err(Error::input("the sudo password holds a line break, which sudo cannot read")
                .hint("remove it from ansible_become_password"));
        }

        let (question, ready) = (nonce(), nonce());
        let shell = format!(r#"/bin/sh -c "echo {ready}; exec /bin/sh -s -- \"\$@\"" sh"#);
        let mut process = connection.start(command(&format!("-S -p {question}"), &shell)).await?;
        let mut said = Preamble::default();
        let is_ready = |said: &mut Preamble| match skip_past(&mut said.stdout, &ready) {
            true => Some(true),
            false => skip_past(&mut said.stderr, &question).then_some(false),
        };
        let mut asked = false;
        loop {
            let heard = said.read_until(&mut process, connection.timeout, is_ready).await.map_err(|_| {
                Error::unreachable(format!("sudo did not answer in {:?}", connection.timeout))
                    .hint("try sudo on the host; it may be waiting for a second factor or a directory server")
            })?;
            match heard {
                None => return Err(explain(connection, Some(&self.user), &said).await),
                Some(true) => return Ok(process),
                Some(false) if asked => {
                    return Err(Error::unreachable(format!("sudo refused the password of {}", connection.user))
                        .hint("check -K or ansible_become_password"));
                }
                // Sent only when asked for: otherwise the shell would read it as a command.
                Some(false) => process.write(format!("{}\n", password.expose())).await,
            }
            asked = true;
        }
    }
}

/// Why a shell, started through sudo if there is a `sudo_user`, ended before it ran anything.
pub async fn explain(connection: &Connection, sudo_user: Option<&str>, said: &Preamble) -> Error {
    if let Err(lost) = connection.check_open() {
        return lost;
    }
    let login = &connection.user;
    let words = last_words(&[said.stdout.as_slice(), b"\n", &said.stderr].concat());
    let stderr = String::from_utf8_lossy(&said.stderr);
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    let Some(user) = sudo_user.filter(|_| says(&["sudo", "Sorry"])) else {
        return Error::unreachable(format!("the login of {login} ended without starting /bin/sh: {words}"))
            .hint("check the account's shell, its login scripts, its password's expiry and any ForceCommand");
    };
    let needs_password = says(&["a password is required", "authentication is required"]);
    let grant = format!("kmend needs a sudoers rule such as `{login} ALL=({user}) ALL`");
    let (cause, hint) = if says(&["must have a tty"]) {
        ("sudo is set to requiretty".to_owned(), format!("add `Defaults:{login} !requiretty` to the host's sudoers"))
    } else if says(&["not allowed to execute"]) || (needs_password && only_named_commands(connection).await) {
        (format!("sudo is limited to named commands or users, and does not let {login} run /bin/sh as {user}"), grant)
    } else if needs_password {
        (format!("sudo needs a password for {login}"), "pass -K, or set ansible_become_password".to_owned())
    } else if says(&["sudo: not found", "sudo: command not found"]) {
        ("sudo is not installed".to_owned(), format!("install it, or log in as {user}"))
    } else {
        (format!("sudo failed: {words}"), grant)
    };
    Error::unreachable(cause).hint(hint)
}

/// sudo asks for a password even for a command that it would then refuse, so its list has to tell.
async fn only_named_commands(connection: &Connection) -> bool {
    let list = async {
        let mut process = connection.start("exec env LC_ALL=C sudo -n -l".to_owned()).await.ok()?;
        let mut said = Preamble::default();
        while let Some(event) = process.events.recv().await {
            if matches!(event, Event::Exit(1..)) {
                return None;
            }
            said.add(event);
        }
        Some(String::from_utf8_lossy(&said.stdout).into_owned())
    };
    let Ok(Some(list)) = tokio::time::timeout(connection.timeout, list).await else { return false };
    let Some((_, rules)) = list.split_once("may run the following commands") else { return false };
    let mut commands = rules.lines().flat_map(|rule| rule.rsplit(')').next()).flat_map(|rule| rule.split([' ', ',']));
    !commands.any(|command| command == "ALL" || command.ends_with("/bin/sh"))
}

//! One host's connection, its shells and its lock.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Mutex, OnceCell, Semaphore};

use super::scripts::LIBRARY;
use crate::model::{Error, Result, Secret};
use crate::ssh::{Connection, Connector, Output, Shell, Stream, Sudo, Target, quote};

/// How long a host may take over kmend's own scripts. Users' commands have no limit.
pub const PATIENCE: Option<Duration> = Some(Duration::from_secs(120));
const LOCK_EXPIRY_SECONDS: u64 = 60;
const HEARTBEAT: Duration = Duration::from_secs(15);
const LOCK_IS_HELD: i32 = 75;

/// Whose shell runs a script.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Identity {
    #[default]
    Login,
    Sudo(Arc<str>),
}

impl Identity {
    pub fn root() -> Self {
        Self::Sudo("root".into())
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Login => "the login user",
            Self::Sudo(user) => user,
        })
    }
}

type SharedShell = Arc<Mutex<Option<Shell>>>;

pub struct Remote {
    target: Target,
    sudo_password: Option<Secret>,
    connector: Arc<Connector>,
    /// Bounds how many hosts are at work at once.
    forks: Arc<Semaphore>,
    /// A failure is kept too: asking again would cost another timeout, or another refused login.
    connection: OnceCell<Result<Connection>>,
    shells: Mutex<HashMap<Identity, SharedShell>>,
    lock_holder: OnceLock<Identity>,
}

impl Remote {
    pub fn new(
        target: Target,
        sudo_password: Option<Secret>,
        connector: Arc<Connector>,
        forks: Arc<Semaphore>,
    ) -> Self {
        let (connection, shells, lock_holder) = Default::default();
        Self { target, sudo_password, connector, forks, connection, shells, lock_holder }
    }

    /// The same host, not yet connected to: for after a reboot.
    pub fn anew(&self) -> Self {
        Self::new(self.target.clone(), self.sudo_password.clone(), self.connector.clone(), self.forks.clone())
    }

    pub fn name(&self) -> &str {
        &self.target.name
    }

    async fn connection(&self) -> Result<&Connection> {
        self.connection
            .get_or_init(|| Box::pin(self.connector.connect(&self.target)))
            .await
            .as_ref()
            .map_err(Error::clone)
    }

    pub async fn tunnel(&self, host: &str, port: u16) -> Result<Box<dyn Stream>> {
        self.connection().await?.tunnel(host, port).await.map_err(|error| error.on(self.name()))
    }

    /// Runs scripts in one round trip.
    pub async fn run(&self, who: &Identity, scripts: Vec<String>, timeout: Option<Duration>) -> Result<Vec<Output>> {
        let _fork = self.forks.acquire().await;
        self.exchange(who, scripts, timeout).await
    }

    async fn exchange(&self, who: &Identity, scripts: Vec<String>, timeout: Option<Duration>) -> Result<Vec<Output>> {
        let shared = self.shells.lock().await.entry(who.clone()).or_default().clone();
        let mut slot = shared.lock().await;
        let mut opening = "k_busy".to_owned();
        let shell = match &mut *slot {
            Some(shell) => shell,
            empty => {
                let sudo = match who {
                    Identity::Login => None,
                    Identity::Sudo(user) => Some(Sudo { user: user.to_string(), password: self.sudo_password.clone() }),
                };
                opening = LIBRARY.clone();
                empty.insert(self.connection().await?.shell(sudo.as_ref()).await.map_err(|e| e.on(self.name()))?)
            }
        };
        let wanted = scripts.len();
        let mut batch = vec![opening];
        batch.extend(scripts);
        batch.push("k_idle".to_owned());
        let outputs = shell.run(&batch, timeout).await.map_err(|error| error.on(self.name()))?;
        Ok(outputs.into_iter().skip(1).take(wanted).collect())
    }

    pub async fn run_one(&self, who: &Identity, script: String, timeout: Option<Duration>) -> Result<Output> {
        let output = self.run(who, vec![script], timeout).await?.pop();
        output.ok_or_else(|| Error::unreachable("the shell gave no answer").on(self.name()))
    }

    /// Runs a script that must succeed. `doing` completes "could not ...".
    pub async fn must(&self, who: &Identity, doing: &str, script: String) -> Result<Output> {
        self.succeeded(doing, self.run_one(who, script, PATIENCE).await?)
    }

    pub fn succeeded(&self, doing: &str, output: Output) -> Result<Output> {
        if output.status == 0 {
            return Ok(output);
        }
        let said = String::from_utf8_lossy(&output.stderr);
        Err(Error::task(format!("could not {doing}: {}", said.trim())).on(self.name()))
    }

    pub fn lock_holder(&self) -> Option<&Identity> {
        self.lock_holder.get()
    }

    /// Takes the host's lock, which lasts as long as this shell hears from us.
    pub async fn lock(self: &Arc<Self>, who: &Identity, holder: &str) -> Result<()> {
        let script = format!("k_lock {} {LOCK_EXPIRY_SECONDS}", quote(holder));
        let output = self.run_one(who, script, PATIENCE).await?;
        if output.status == LOCK_IS_HELD {
            let holder = String::from_utf8_lossy(&output.stdout);
            let hint = format!("wait for it to end; a dead run's lock frees itself within {LOCK_EXPIRY_SECONDS} s");
            let error = Error::refused(format!("another kmend run holds the lock: {}", holder.trim()));
            return Err(error.hint(hint).on(self.name()));
        }
        self.succeeded("take the lock", output)?;
        let who = self.lock_holder.get_or_init(|| who.clone()).clone();
        let remote = Arc::downgrade(self);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let Some(remote) = remote.upgrade() else { break };
                if remote.exchange(&who, Vec::new(), PATIENCE).await.is_err() {
                    break;
                }
            }
        });
        Ok(())
    }
}

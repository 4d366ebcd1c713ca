//! From an inventory's host to a logged-in connection, through any bastions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OnceCell, Semaphore};
use tokio::time::{sleep, timeout};

use super::connection::Connection;
use super::handshake::{Distance, Setback, handshake};
use super::host_key::HostKeys;
use super::identities::Keyring;
use super::login::{Credentials, Login, Stop};
use super::session::Session;
use super::settings::{Settings, last_jump};
use super::slots::Slots;
use super::terminal::{Prompt, Terminal};
use crate::model::{Error, Result, Secret};

const MAX_JUMPS: usize = 10;
const MAX_ATTEMPTS: u32 = 5;
/// How long a bastion's failure stands for every host behind it.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);
/// A login that has lasted this long has been waiting for a person.
const SLOW_ANSWER: Duration = Duration::from_secs(20);
/// How long one slow step may keep others waiting at a `Gate`.
const GATE_HOLD: Duration = Duration::from_secs(2);

/// How to reach one host: inventory variables and flags, which beat ssh_config.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// The name in the inventory.
    pub name: String,
    /// `ansible_host`
    pub address: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub private_key: Option<PathBuf>,
    pub password: Option<Secret>,
    /// `ansible_ssh_common_args`, split into words.
    pub ssh_args: Vec<String>,
    /// `ansible_connection=local`
    pub local: bool,
}

/// Shared by a run: bastion connections, decrypted keys, known_hosts, the agent.
pub struct Connector {
    terminal: Option<Terminal>,
    timeout: Duration,
    host_keys: HostKeys,
    keyring: Keyring,
    typed_passwords: Slots<String, Mutex<Option<Secret>>>,
    jump_settings: Slots<Jump, OnceCell<Result<Arc<Settings>>>>,
    bastions: Slots<Jump, Mutex<Option<Bastion>>>,
    config_reads: Gate,
    distance: Distance,
    logins: Slots<String, Gate>,
}

/// The `ssh` options and host name of a bastion.
type Jump = (Vec<String>, String);

enum Bastion {
    Up(Arc<Session>),
    Down(Error, Instant),
}

/// Lets eight through at a time, which is within sshd's default MaxStartups of ten.
struct Gate(Semaphore);

impl Default for Gate {
    fn default() -> Self {
        Self(Semaphore::new(8))
    }
}

impl Gate {
    async fn pass<T>(&self, work: impl Future<Output = T>) -> T {
        let permit = self.0.acquire().await;
        let mut work = Box::pin(work);
        if let Ok(done) = timeout(GATE_HOLD, &mut work).await {
            return done;
        }
        drop(permit);
        work.await
    }
}

/// One sshd to log in to.
struct Hop<'a> {
    settings: &'a Settings,
    via: Option<&'a Arc<Session>>,
    credentials: Credentials<'a>,
    /// A typed password is shared among the hops with the same realm.
    realm: String,
}

impl Connector {
    /// With no `prompt`, nothing is asked. `timeout` bounds each step of a login, unless ConnectTimeout is set.
    pub fn new(prompt: Option<Arc<dyn Prompt>>, timeout: Duration) -> Self {
        Self {
            terminal: prompt.map(Terminal::new),
            timeout,
            host_keys: HostKeys::default(),
            keyring: Keyring::default(),
            typed_passwords: Slots::default(),
            jump_settings: Slots::default(),
            bastions: Slots::default(),
            config_reads: Gate::default(),
            distance: Distance::unknown(),
            logins: Slots::default(),
        }
    }

    pub async fn connect(&self, target: &Target) -> Result<Connection> {
        match target.local {
            true => Ok(Connection::local(&target.name, self.timeout)),
            false => self.connect_remote(target).await.map_err(|error| error.on(&target.name)),
        }
    }

    async fn connect_remote(&self, target: &Target) -> Result<Connection> {
        let mut args = Vec::new();
        let key = target.private_key.as_ref().map(|path| path.to_string_lossy().into_owned());
        for (flag, value) in
            [("-l", target.user.clone()), ("-p", target.port.map(|port| port.to_string())), ("-i", key)]
        {
            args.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        args.extend_from_slice(&target.ssh_args);
        let settings = self.settings(&args, target.address.as_ref().unwrap_or(&target.name)).await?;

        let mut via = None;
        for (jump, settings) in self.route(&settings, &target.ssh_args).await?.into_iter().rev() {
            via = Some(self.bastion(jump, &settings, via.as_ref()).await?);
        }
        let credentials =
            Credentials { private_key: target.private_key.as_deref(), password: target.password.as_ref() };
        let hop = Hop { settings: &settings, via: via.as_ref(), credentials, realm: settings.user.clone() };
        let session = self.establish(&hop).await.map_err(|error| {
            let through = settings.get("proxyjump").map(|jumps| format!(" through {jumps}")).unwrap_or_default();
            at_hop(error, &format!("{}{through}", settings.address()))
        })?;
        Ok(Connection::remote(&target.name, &settings.user, session))
    }

    async fn settings(&self, args: &[String], host: &str) -> Result<Arc<Settings>> {
        self.config_reads.pass(Settings::resolve(args, host, self.timeout)).await.map(Arc::new)
    }

    /// The bastions on the way to a host, the nearest to it first.
    async fn route(&self, settings: &Arc<Settings>, ssh_args: &[String]) -> Result<Vec<(Jump, Arc<Settings>)>> {
        let mut route: Vec<(Jump, Arc<Settings>)> = Vec::new();
        while let Some(jumps) = route.last().map_or(settings, |(_, nearest)| nearest).get("proxyjump") {
            if route.len() == MAX_JUMPS {
                return Err(Error::unreachable(format!("ProxyJump leads through more than {MAX_JUMPS} hosts"))
                    .hint("look for a loop in your ssh_config; the first bastion needs `ProxyJump none`"));
            }
            let jump = last_jump(jumps, ssh_args);
            let slot = self.jump_settings.get(jump.clone());
            let found = slot.get_or_init(|| self.settings(&jump.0, &jump.1)).await.clone()?;
            route.push((jump, found));
        }
        Ok(route)
    }

    async fn bastion(&self, jump: Jump, settings: &Settings, via: Option<&Arc<Session>>) -> Result<Arc<Session>> {
        let label = format!("bastion {} ({})", jump.1, settings.address());
        let slot = self.bastions.get(jump);
        let mut slot = slot.lock().await;
        match &*slot {
            Some(Bastion::Up(session)) if !session.handle.is_closed() => return Ok(session.clone()),
            Some(Bastion::Down(error, when)) if when.elapsed() < FAILURE_MEMORY => return Err(error.clone()),
            _ => {}
        }
        let realm = format!("{}@{}", settings.user, settings.address());
        let hop = Hop { settings, via, credentials: Credentials::default(), realm };
        let result = self.establish(&hop).await.map_err(|error| at_hop(error, &label));
        *slot = Some(result.clone().map_or_else(|error| Bastion::Down(error, Instant::now()), Bastion::Up));
        result
    }

    async fn establish(&self, hop: &Hop<'_>) -> Result<Arc<Session>> {
        // `ProxyCommand ssh -W ...` logs in to its bastion once for every host.
        let nested_ssh = hop.settings.get("proxycommand").filter(|command| command.contains("ssh "));
        let gate = self.logins.get(nested_ssh.map_or_else(|| hop.settings.address(), str::to_owned));
        let (mut attempts, mut outwaited) = (1, false);
        loop {
            match gate.pass(self.attempt(hop)).await {
                Ok(session) => return Ok(Arc::new(session)),
                Err(Setback::Dropped(_)) if attempts < MAX_ATTEMPTS => {
                    sleep(Duration::from_millis(rand::random_range(50..150) << attempts)).await;
                    attempts += 1;
                }
                Err(Setback::Outwaited(_)) if !outwaited => outwaited = true,
                Err(Setback::Dropped(error) | Setback::Outwaited(error) | Setback::Final(error)) => return Err(error),
            }
        }
    }

    async fn attempt(&self, hop: &Hop<'_>) -> Result<Session, Setback> {
        let settings = hop.settings;
        let terminal = self.terminal.as_ref().filter(|_| !settings.enabled("batchmode"));
        let known = self.host_keys.known(settings)?;
        let mut session = handshake(settings, hop.via, &known, &self.distance).await?;
        let started = Instant::now();
        let shown = session.seen.host_key.get().ok_or_else(|| Error::unreachable("the server showed no host key"))?;
        self.host_keys.verify(settings, &known, shown, terminal).await?;

        let typed_password = &self.typed_passwords.get(hop.realm.clone());
        let mut login = Login { handle: &mut session.handle, settings, terminal, typed_password, notes: Vec::new() };
        let Err(stop) = login.run(&self.keyring, hop.credentials).await else { return Ok(session) };
        let mut notes = login.notes;
        notes.dedup();
        let hint = match stop {
            Stop::Refused => "check ansible_user, and give a key (ssh-add, --private-key) or a password",
            Stop::TimedOut => {
                notes.push(format!("no answer in {:?}", settings.timeout));
                "look at the host's load and its sshd log, or raise ConnectTimeout"
            }
            Stop::Closed => {
                // The session task records why it ended just before it returns.
                timeout(GATE_HOLD, &mut session.handle).await.ok();
                notes.push(session.seen.end().to_owned());
                "if too many keys were tried, name the right one with --private-key or IdentitiesOnly; \
                 otherwise see the host's sshd log"
            }
        };
        let error = Error::unreachable(format!("cannot log in as {}: {}", settings.user, notes.join("; "))).hint(hint);
        let outwaited = matches!(stop, Stop::Closed) && terminal.is_some() && started.elapsed() > SLOW_ANSWER;
        Err(if outwaited { Setback::Outwaited(error) } else { Setback::Final(error) })
    }
}

fn at_hop(error: Error, hop: &str) -> Error {
    Error { cause: format!("{hop}: {}", error.cause), ..error }
}

//! Logs in, trying keys, keyboard-interactive and passwords as ssh would.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use russh::client::{AuthResult, Handle, KeyboardInteractiveAuthResponse as Reply};
use russh::keys::agent::AgentIdentity;
use russh::keys::{Algorithm, HashAlg, PrivateKeyWithHashAlg};
use russh::{MethodKind, MethodSet};
use tokio::sync::Mutex;

use super::identities::{Holder, Identity, Keyring};
use super::session::Observer;
use super::settings::Settings;
use super::signer::{NotSigned, Signer};
use super::terminal::Terminal;
use super::text::printable;
use crate::model::Secret;

/// A server that asks for more rounds than this is looping.
const MAX_QUESTION_ROUNDS: usize = 20;
/// An answer may wait for approval on a phone, for nearly as long as a silent connection is kept.
const APPROVAL_TIMEOUT: Duration = Duration::from_secs(40);

/// What the inventory gives for logging in.
#[derive(Clone, Copy, Default)]
pub struct Credentials<'a> {
    pub private_key: Option<&'a Path>,
    pub password: Option<&'a Secret>,
}

/// Why a login ended without success.
pub enum Stop {
    Refused,
    Closed,
    TimedOut,
}

pub struct Login<'a> {
    pub handle: &'a mut Handle<Observer>,
    pub settings: &'a Settings,
    pub terminal: Option<&'a Terminal>,
    /// The password that was typed for this user and has worked on another host.
    pub typed_password: &'a Mutex<Option<Secret>>,
    /// What was tried, and what could not be, for the error.
    pub notes: Vec<String>,
}

/// One try at a password or keyboard-interactive login.
struct Exchange {
    result: AuthResult,
    password: Option<Secret>,
    answered: bool,
}

impl Login<'_> {
    pub async fn run(&mut self, keyring: &Keyring, credentials: Credentials<'_>) -> Result<(), Stop> {
        let mut methods = allowed_methods(self.settings);
        let mut identities = VecDeque::new();
        if methods.contains(&MethodKind::PublicKey) {
            identities.extend(keyring.identities(self.settings, credentials.private_key, &mut self.notes).await);
        }
        // Starting with a key, unasked, saves the round trip that would list the server's methods.
        let mut offered: Option<MethodSet> = None;
        loop {
            if identities.is_empty() {
                methods.retain(|method| *method != MethodKind::PublicKey);
            }
            let next = match &offered {
                None => methods.first().filter(|method| **method == MethodKind::PublicKey),
                Some(offered) => methods.iter().find(|method| offered.contains(method)),
            };
            let result = match (next.copied(), &offered) {
                (None, None) => {
                    Some(within(self.settings.timeout, self.handle.authenticate_none(&self.settings.user)).await?)
                }
                (None, Some(offered)) => {
                    let names: Vec<&str> = offered.iter().map(Into::into).collect();
                    self.notes.push(format!("the server accepts {}", names.join(", ")));
                    return Err(Stop::Refused);
                }
                (Some(MethodKind::PublicKey), _) => match identities.pop_front() {
                    Some(identity) => self.offer(&identity).await?,
                    None => None,
                },
                (Some(method), _) => {
                    let exchange = self.with_password(method, credentials.password).await?;
                    methods.retain(|other| *other != method);
                    // Both methods check the same password, and each wrong try counts towards a lockout.
                    if exchange.as_ref().is_some_and(|it| it.password.is_some() && !accepted(&it.result)) {
                        methods.retain(|other| *other == MethodKind::PublicKey);
                    }
                    exchange.map(|exchange| exchange.result)
                }
            };
            match result {
                Some(AuthResult::Success) => return Ok(()),
                Some(AuthResult::Failure { remaining_methods, .. }) => offered = Some(remaining_methods),
                None => {}
            }
        }
    }

    /// `None` if the key could not be used.
    async fn offer(&mut self, identity: &Identity) -> Result<Option<AuthResult>, Stop> {
        let result = self.try_key(identity).await?;
        match &result {
            Ok(result) => self.note(&identity.name, result)?,
            Err(reason) => self.notes.push(format!("{}: {reason}", identity.name)),
        }
        Ok(result.ok())
    }

    /// russh reports a lost connection as an ordinary refusal.
    fn note(&mut self, what: &str, result: &AuthResult) -> Result<(), Stop> {
        if !result.success() && self.handle.is_closed() {
            return Err(Stop::Closed);
        }
        let verdict = if accepted(result) { "was accepted, but is not enough" } else { "was refused" };
        self.notes.push(format!("{what} {verdict}"));
        Ok(())
    }

    async fn try_key(&mut self, identity: &Identity) -> Result<Result<AuthResult, String>, Stop> {
        let (user, limit) = (&self.settings.user, self.settings.timeout);
        let private = match &identity.holder {
            Holder::File(file) if identity.public.is_none() => Some(file.unlock(self.terminal).await),
            Holder::File(file) => file.unlocked(),
            Holder::Agent(_) => None,
        };
        let (private, public) = match (private, &identity.public) {
            (Some(Err(reason)), _) => return Ok(Err(reason)),
            (Some(Ok(key)), None) => (Some(key.clone()), key.public_key().clone().into()),
            (private, Some(public)) => (private.and_then(Result::ok), public.clone()),
            (None, None) => return Ok(Err("it has no public key".to_owned())),
        };
        let mut algorithm = public.public_key().algorithm();
        let mut hash = None;
        if let Algorithm::Rsa { .. } = algorithm {
            hash = within(limit, self.handle.best_supported_rsa_hash()).await?.flatten();
            if hash == Some(HashAlg::Sha512) && !self.may_use(&public, &Algorithm::Rsa { hash }) {
                hash = Some(HashAlg::Sha256);
            }
            algorithm = Algorithm::Rsa { hash };
        }
        if !self.may_use(&public, &algorithm) {
            return Ok(Err(format!("PubkeyAcceptedAlgorithms does not allow {algorithm}")));
        }
        // A cheap signature is sent without first asking whether the key would do, which saves a round trip.
        if let (Some(key), AgentIdentity::PublicKey { .. }, None) = (private, &public, hash) {
            let key = PrivateKeyWithHashAlg::new(key, None);
            return within(limit, self.handle.authenticate_publickey_direct(user, key)).await.map(Ok);
        }

        let signing = AtomicUsize::new(0);
        let binding = self.handle.agent_session_binding().cloned();
        let mut signer = Signer { holder: &identity.holder, terminal: self.terminal, binding, signing: &signing };
        let mut attempt = std::pin::pin!(async {
            match public {
                AgentIdentity::PublicKey { key, .. } => {
                    self.handle.authenticate_publickey_with(user, key, hash, &mut signer).await
                }
                AgentIdentity::Certificate { certificate, .. } => {
                    self.handle.authenticate_certificate_with(user, certificate, hash, &mut signer).await
                }
            }
        });
        loop {
            let before = signing.load(SeqCst);
            match tokio::time::timeout(limit, &mut attempt).await {
                Ok(Ok(result)) => return Ok(Ok(result)),
                Ok(Err(NotSigned::Because(reason))) => return Ok(Err(reason)),
                Ok(Err(NotSigned::Closed)) => return Err(Stop::Closed),
                Err(_) if before.is_multiple_of(2) && before == signing.load(SeqCst) => return Err(Stop::TimedOut),
                Err(_) => {}
            }
        }
    }

    fn may_use(&self, public: &AgentIdentity, algorithm: &Algorithm) -> bool {
        let name = match public {
            AgentIdentity::PublicKey { .. } => algorithm.to_string(),
            AgentIdentity::Certificate { .. } => algorithm.to_certificate_type(),
        };
        self.settings.allows("pubkeyacceptedalgorithms", &name)
    }

    /// `None` if there was nothing to try.
    async fn with_password(&mut self, method: MethodKind, given: Option<&Secret>) -> Result<Option<Exchange>, Stop> {
        if given.is_some() {
            return self.exchange(method, given.cloned()).await;
        }
        if self.terminal.is_none() {
            self.notes.push(format!("there is no password and no terminal for a {} login", <&str>::from(&method)));
            return Ok(None);
        }
        // One host tries a newly typed password while the others wait, so a typo costs one failed login.
        let mut typed = self.typed_password.lock().await;
        if let Some(password) = typed.clone() {
            drop(typed);
            match self.exchange(method, Some(password)).await? {
                Some(exchange) if exchange.answered && !accepted(&exchange.result) => {}
                other => return Ok(other),
            }
            typed = self.typed_password.lock().await;
        }
        let mut last = None;
        for _ in 0..self.settings.get("numberofpasswordprompts").and_then(|tries| tries.parse().ok()).unwrap_or(3) {
            let exchange = self.exchange(method, None).await?.ok_or(Stop::Refused)?;
            if accepted(&exchange.result) && typed.is_none() {
                typed.clone_from(&exchange.password);
            }
            if accepted(&exchange.result) || !exchange.answered {
                return Ok(Some(exchange));
            }
            last = Some(exchange);
        }
        Ok(last)
    }

    /// Uses `known` for the password and asks for all else. `None` if no password was given.
    async fn exchange(&mut self, method: MethodKind, mut known: Option<Secret>) -> Result<Option<Exchange>, Stop> {
        let (user, limit) = (&self.settings.user, self.settings.timeout);
        let (mut password, mut answered) = (None, false);
        let result = if method == MethodKind::Password {
            let Some(secret) = self.answer(known, "Password").await else { return Ok(None) };
            let result = within(limit, self.handle.authenticate_password(user, secret.expose())).await?;
            (password, answered) = (Some(secret), true);
            result
        } else {
            let mut reply = within(limit, self.handle.authenticate_keyboard_interactive_start(user, None)).await?;
            let mut rounds = 0..MAX_QUESTION_ROUNDS;
            loop {
                let (instructions, prompts) = match reply {
                    Reply::Success => break AuthResult::Success,
                    Reply::Failure { remaining_methods, partial_success } => {
                        break AuthResult::Failure { remaining_methods, partial_success };
                    }
                    Reply::InfoRequest { instructions, prompts, .. } => (instructions, prompts),
                };
                rounds.next().ok_or(Stop::Refused)?;
                let mut answers = Vec::new();
                for prompt in prompts {
                    let is_password = password.is_none() && asks_for_password(&prompt.prompt);
                    let question = printable(&format!("{instructions}\n{}", prompt.prompt));
                    let known = known.take_if(|_| is_password);
                    let answer =
                        self.answer(known, question.trim().trim_end_matches(':')).await.ok_or(Stop::Refused)?;
                    answers.push(answer.expose().to_owned());
                    password = password.or(is_password.then_some(answer));
                    answered = true;
                }
                let respond = self.handle.authenticate_keyboard_interactive_respond(answers);
                reply = within(limit.max(APPROVAL_TIMEOUT), respond).await?;
            }
        };
        let what = if password.is_some() { "the password" } else { "keyboard-interactive login" };
        self.note(what, &result)?;
        Ok(Some(Exchange { result, password, answered }))
    }

    async fn answer(&mut self, known: Option<Secret>, question: &str) -> Option<Secret> {
        let answer = match (known, self.terminal) {
            (None, Some(terminal)) => {
                terminal.secret(format!("({}@{}) {question}", self.settings.user, self.settings.hostname)).await
            }
            (known, _) => known,
        };
        if answer.is_none() {
            self.notes.push(format!("nobody answered the question \"{question}\""));
        }
        answer
    }
}

fn allowed_methods(settings: &Settings) -> Vec<MethodKind> {
    let order = settings.get("preferredauthentications").unwrap_or("publickey,keyboard-interactive,password");
    let allowed = |name| match name {
        "publickey" => settings.enabled("pubkeyauthentication").then_some(MethodKind::PublicKey),
        "keyboard-interactive" => {
            settings.enabled("kbdinteractiveauthentication").then_some(MethodKind::KeyboardInteractive)
        }
        "password" => settings.enabled("passwordauthentication").then_some(MethodKind::Password),
        _ => None,
    };
    order.split(',').filter_map(allowed).collect()
}

fn asks_for_password(question: &str) -> bool {
    let question = question.to_lowercase();
    question.contains("password")
        && !["one-time", "one time", "otp", "new password"].iter().any(|it| question.contains(it))
}

fn accepted(result: &AuthResult) -> bool {
    matches!(result, AuthResult::Success | AuthResult::Failure { partial_success: true, .. })
}

async fn within<T>(limit: Duration, step: impl Future<Output = Result<T, russh::Error>>) -> Result<T, Stop> {
    tokio::time::timeout(limit, step).await.map_err(|_| Stop::TimedOut)?.map_err(|_| Stop::Closed)
}

#[cfg(test)]
mod tests {
    use super::asks_for_password;

    #[test]
    fn the_password_is_not_given_for_a_code_or_a_new_password() {
        for question in ["Password: ", "Password for ops@broker1:", "LDAP PASSWORD"] {
            assert!(asks_for_password(question), "{question}");
        }
        for question in ["Verification code: ", "One-time password (OATH) for `ops': ", "Retype new password: "] {
            assert!(!asks_for_password(question), "{question}");
        }
    }
}

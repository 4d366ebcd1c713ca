//! Lists the keys of an SSH agent and has it sign.

use std::path::PathBuf;
use std::time::Duration;

use russh::keys::HashAlg;
use russh::keys::agent::client::AgentClient;
use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::settings::Settings;

/// A signature may wait for a touch or a click.
const SIGNING_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Agent {
    socket: PathBuf,
    pub identities: Vec<AgentIdentity>,
    /// Locked while signing, so that a token is asked for one touch at a time.
    hung: Mutex<bool>,
}

impl Agent {
    pub fn socket(settings: &Settings) -> Option<PathBuf> {
        let variable = match settings.all("identityagent").next() {
            Some("none") => return None,
            None | Some("SSH_AUTH_SOCK") => "SSH_AUTH_SOCK",
            Some(value) => match value.strip_prefix('$') {
                Some(variable) => variable.trim_matches(['{', '}']),
                None => return Some(settings.in_home(value)),
            },
        };
        std::env::var_os(variable).filter(|socket| !socket.is_empty()).map(PathBuf::from)
    }

    pub async fn open(socket: PathBuf, limit: Duration) -> Result<Self, String> {
        let list = async { AgentClient::connect_uds(&socket).await?.request_identities().await };
        match timeout(limit, list).await {
            Ok(Ok(identities)) => Ok(Self { socket, identities, hung: Mutex::new(false) }),
            Ok(Err(error)) => Err(format!("the agent at {} cannot be used: {error}", socket.display())),
            Err(_) => Err(format!("the agent at {} does not answer", socket.display())),
        }
    }

    /// Returns `data` with its signature appended.
    pub async fn sign(
        &self,
        identity: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
        binding: Option<&AgentSessionBinding>,
    ) -> Result<Vec<u8>, String> {
        // A certificate that is only in a file is signed for by the agent's plain key.
        let plain = |held: &&AgentIdentity| matches!(held, AgentIdentity::PublicKey { .. });
        let key = identity.public_key();
        let held = self.identities.iter().filter(plain).find(|held| held.public_key().key_data() == key.key_data());
        let identity = held.unwrap_or(identity);
        let sign = async {
            let mut client = AgentClient::connect_uds(&self.socket).await?;
            if let Some(binding) = binding {
                // Only keys tied to a destination need this, and many agents do not know the request.
                client.bind_session(binding, false).await.ok();
            }
            client.sign_request(identity, hash, data).await
        };
        let mut hung = self.hung.lock().await;
        if !*hung && let Ok(signed) = timeout(SIGNING_TIMEOUT, sign).await {
            return signed.map_err(|error| format!("the agent did not sign: {error}"));
        }
        *hung = true;
        Err(format!("the agent did not sign within {SIGNING_TIMEOUT:?}"))
    }
}

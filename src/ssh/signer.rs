//! Signs a login with a key from a file or from the agent.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use russh::keys::agent::{AgentIdentity, AgentSessionBinding};
use russh::keys::signature::Signer as _;
use russh::keys::ssh_encoding::Encode;
use russh::keys::{HashAlg, PrivateKey};

use super::identities::Holder;
use super::terminal::Terminal;

/// Signs once the server has said that the key would do, so that no passphrase or touch is asked for in vain.
pub struct Signer<'a> {
    pub holder: &'a Holder,
    pub terminal: Option<&'a Terminal>,
    pub binding: Option<AgentSessionBinding>,
    /// Counts up before and after each signature: time spent waiting for a person is not the server's.
    pub signing: &'a AtomicUsize,
}

pub enum NotSigned {
    Because(String),
    Closed,
}

impl From<russh::SendError> for NotSigned {
    fn from(_: russh::SendError) -> Self {
        Self::Closed
    }
}

impl russh::Signer for Signer<'_> {
    type Error = NotSigned;

    async fn auth_sign(
        &mut self,
        key: &AgentIdentity,
        hash: Option<HashAlg>,
        data: Vec<u8>,
    ) -> Result<Vec<u8>, NotSigned> {
        self.signing.fetch_add(1, SeqCst);
        let signed = match self.holder {
            Holder::Agent(agent) => agent.sign(key, hash, data, self.binding.as_ref()).await,
            Holder::File(file) => file.unlock(self.terminal).await.and_then(|key| sign(&key, hash, data)),
        };
        self.signing.fetch_add(1, SeqCst);
        signed.map_err(NotSigned::Because)
    }
}

/// Returns `data` with its signature appended.
fn sign(key: &PrivateKey, hash: Option<HashAlg>, mut data: Vec<u8>) -> Result<Vec<u8>, String> {
    let signature = match key.key_data().rsa() {
        Some(rsa) => (rsa, hash).try_sign(&data),
        None => key.try_sign(&data),
    };
    let signature = signature.map_err(|_| "it cannot sign from a file; add it with ssh-add")?;
    signature.encode_prefixed(&mut data).map_err(|error| error.to_string())?;
    Ok(data)
}

//! One SSH connection: its key exchange, and the channels on it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use russh::client::{self, DisconnectReason, Handle, Msg};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Certificate, PublicKey, PublicKeyOrCertificate};
use russh::{Channel, ChannelOpenFailure, Preferred};
use tokio::time::timeout;

use super::text::printable;
use super::transport::{ProxyCommand, Stream};

/// A silent link is given up after three of these.
const KEEPALIVE: Duration = Duration::from_secs(10);
/// Bounds a blocked write and a login, during both of which keepalives stand still.
const INACTIVITY: Duration = Duration::from_secs(45);

/// What russh's session task has seen.
#[derive(Default)]
pub struct Seen {
    pub host_key: OnceLock<(KeyData, Option<Certificate>)>,
    end: OnceLock<String>,
}

impl Seen {
    /// Why the connection ended.
    pub fn end(&self) -> &str {
        self.end.get().map_or("the connection was closed", String::as_str)
    }
}

pub struct Observer {
    seen: Arc<Seen>,
    /// Lives as long as the connection.
    _proxy: Option<Arc<ProxyCommand>>,
}

impl client::Handler for Observer {
    type Error = russh::Error;

    /// The key is judged after the exchange and before anything is sent, where a question can wait for its answer.
    async fn check_server_key(&mut self, key: &PublicKeyOrCertificate) -> Result<bool, Self::Error> {
        let shown = match key {
            PublicKeyOrCertificate::PublicKey { key, .. } => (key.key_data().clone(), None),
            PublicKeyOrCertificate::Certificate(it) => (it.public_key().clone(), Some(it.clone())),
        };
        Ok(self.seen.host_key.set(shown).is_ok())
    }

    /// sshd sends this just after the login, and Nagle's algorithm then holds back its answer to our first channel
    /// until this is acknowledged. Sending anything does that at once, not 40 ms later.
    async fn openssh_ext_host_keys_announced(
        &mut self,
        _: Vec<PublicKey>,
        session: &mut client::Session,
    ) -> Result<(), Self::Error> {
        session.send_keepalive(true)
    }

    async fn disconnected(&mut self, reason: DisconnectReason<Self::Error>) -> Result<(), Self::Error> {
        self.seen.end.get_or_init(|| match reason {
            DisconnectReason::ReceivedDisconnect(info) => format!("the server hung up: {}", printable(&info.message)),
            DisconnectReason::Error(russh::Error::KeepaliveTimeout | russh::Error::InactivityTimeout) => {
                "the host stopped answering".to_owned()
            }
            DisconnectReason::Error(error) => format!("the connection was lost ({error})"),
        });
        Ok(())
    }
}

pub struct Session {
    pub handle: Handle<Observer>,
    pub seen: Arc<Seen>,
    pub timeout: Duration,
}

/// Why a channel did not open.
pub enum NoChannel {
    Prohibited,
    /// Nothing listens there or, for a command, the server has too many sessions.
    Failed,
    /// The server is alive, but has not finished connecting.
    TimedOut,
    Lost(String),
}

impl Session {
    /// Exchanges keys. The caller must check `seen.host_key` before it logs in.
    pub async fn start(
        stream: Box<dyn Stream>,
        proxy: Option<Arc<ProxyCommand>>,
        preferred: Preferred,
        timeout: Duration,
    ) -> Result<Self, russh::Error> {
        let mut config = client::Config::default();
        config.preferred = preferred;
        config.keepalive_interval = Some(KEEPALIVE);
        config.keepalive_max = 2;
        config.inactivity_timeout = Some(INACTIVITY.max(timeout));
        let seen = Arc::new(Seen::default());
        let observer = Observer { seen: seen.clone(), _proxy: proxy };
        Ok(Self { handle: client::connect_stream(Arc::new(config), stream, observer).await?, seen, timeout })
    }

    pub async fn open_command(self: &Arc<Self>) -> Result<Channel<Msg>, NoChannel> {
        let session = self.clone();
        self.open(self.timeout, async move { session.handle.channel_open_session().await }).await
    }

    pub async fn forward(
        self: &Arc<Self>,
        host: &str,
        port: u16,
        limit: Duration,
    ) -> Result<Box<dyn Stream>, NoChannel> {
        let (session, host) = (self.clone(), host.to_owned());
        let open = async move { session.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await };
        Ok(Box::new(self.open(limit, open).await?.into_stream()))
    }

    async fn open(
        &self,
        limit: Duration,
        request: impl Future<Output = Result<Channel<Msg>, russh::Error>> + Send + 'static,
    ) -> Result<Channel<Msg>, NoChannel> {
        // Dropping a channel does not close it, so a task stays behind to close one that comes too late.
        let (sender, mut receiver) = tokio::sync::oneshot::channel();
        tokio::spawn(async move {
            if let Err(Ok(channel)) = sender.send(request.await) {
                channel.close().await.ok();
            }
        });
        // Halfway, a ping tells a dead link from a slow destination without costing a second timeout.
        let mut alive = false;
        let probe = async {
            tokio::time::sleep(limit / 2).await;
            alive = self.handle.send_ping().await.is_ok();
            std::future::pending().await
        };
        let answer = timeout(limit, async {
            tokio::select! { answer = &mut receiver => answer, never = probe => never }
        });
        match answer.await {
            Ok(Ok(Ok(channel))) => Ok(channel),
            Ok(Ok(Err(russh::Error::ChannelOpenFailure(ChannelOpenFailure::ConnectFailed)))) => Err(NoChannel::Failed),
            Ok(Ok(Err(russh::Error::ChannelOpenFailure(_)))) => Err(NoChannel::Prohibited),
            Ok(_) => Err(NoChannel::Lost(self.seen.end().to_owned())),
            Err(_) if alive => Err(NoChannel::TimedOut),
            Err(_) => Err(NoChannel::Lost(format!("the host did not answer for {limit:?}"))),
        }
    }
}

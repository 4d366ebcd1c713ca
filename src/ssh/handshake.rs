//! Reaches one sshd and exchanges keys with it, or explains why not.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::time::timeout;

use super::algorithms;
use super::known_hosts::Known;
use super::session::{NoChannel, Session};
use super::settings::Settings;
use super::text::printable;
use super::transport::{self, ProxyCommand, Stream};
use crate::model::{Error, Result};

/// The shortest time that a host of this run has taken to accept a connection. A busy laptop makes later ones look far.
pub struct Distance {
    milliseconds: AtomicU64,
}

impl Distance {
    pub fn unknown() -> Self {
        Self { milliseconds: u64::MAX.into() }
    }

    fn given(&self, dialled: Duration) -> Duration {
        let before = self.milliseconds.fetch_min(dialled.as_millis() as u64, Ordering::Relaxed);
        dialled.min(Duration::from_millis(before))
    }
}

/// Why a try at logging in failed, which decides whether there is another.
pub enum Setback {
    /// The connection was dropped before the key exchange, as sshd does past MaxStartups.
    Dropped(Error),
    /// The connection ran out while a person was answering. Answers are kept, so a second try is quick.
    Outwaited(Error),
    Final(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

async fn dial(settings: &Settings, via: Option<&Arc<Session>>) -> Result<(Option<Arc<ProxyCommand>>, Box<dyn Stream>)> {
    let Settings { hostname, port, timeout: limit, .. } = settings;
    let unreachable = |cause: String| {
        Error::unreachable(cause).hint("check the address and port, that sshd runs there, and any VPN or firewall")
    };
    let stream = if let Some(bastion) = via {
        bastion.forward(hostname, *port, *limit).await.map_err(|why| match why {
            NoChannel::Prohibited => Error::unreachable("the bastion does not forward connections there")
                .hint("its sshd needs AllowTcpForwarding, and a PermitOpen that covers this host"),
            NoChannel::Failed => unreachable("the bastion cannot connect to it".to_owned()),
            NoChannel::TimedOut => unreachable(format!("the bastion got no answer from it in {limit:?}")),
            NoChannel::Lost(why) => Error::unreachable(format!("lost the bastion: {why}")).hint("run kmend again"),
        })?
    } else if let Some(command) = settings.get("proxycommand") {
        let (proxy, stream) = ProxyCommand::start(command, settings).map_err(|error| {
            Error::unreachable(format!("cannot start the ProxyCommand: {error}")).hint("check $SHELL and `ulimit -n`")
        })?;
        return Ok((Some(Arc::new(proxy)), stream));
    } else {
        timeout(*limit, transport::tcp(hostname, *port, settings.get("addressfamily")))
            .await
            .map_err(|_| unreachable(format!("no answer in {limit:?}")))?
            .map_err(|error| unreachable(format!("cannot connect: {error}")))?
    };
    Ok((None, stream))
}

/// `via` is the bastion, if there is one.
pub async fn handshake(
    settings: &Settings,
    via: Option<&Arc<Session>>,
    known: &Known,
    distance: &Distance,
) -> Result<Session, Setback> {
    let (limit, began) = (settings.timeout, Instant::now());
    let (proxy, stream) = dial(settings, via).await?;
    let start = Session::start(
        stream,
        proxy.clone(),
        algorithms::preferred(settings, known, distance.given(began.elapsed())),
        limit,
    );
    let is_it_sshd = "check that a working sshd listens on that port";
    let (cause, hint, dropped) = match timeout(limit, start).await {
        Ok(Ok(session)) => return Ok(session),
        Err(_) => (format!("connected, but got no SSH handshake in {limit:?}"), is_it_sshd, false),
        Ok(Err(russh::Error::NoCommonAlgo { kind, theirs, .. })) => (
            format!("no {kind:?} algorithm in common; the server has {}", printable(&theirs.join(","))),
            "allow one of those in your ssh_config",
            false,
        ),
        Ok(Err(russh::Error::Disconnect | russh::Error::HUP | russh::Error::IO(_))) => (
            "the connection was closed before the SSH handshake".to_owned(),
            "see the host's sshd log; it may be past MaxStartups, or may have banned this address",
            true,
        ),
        Ok(Err(error)) => (format!("the SSH handshake failed: {error}"), is_it_sshd, false),
    };
    let complaint = match proxy {
        Some(proxy) => proxy.complaint().await,
        None => String::new(),
    };
    let error = match complaint.as_str() {
        "" => Error::unreachable(cause).hint(hint),
        said => {
            Error::unreachable(format!("{cause}; the ProxyCommand said: {said}")).hint("try the ProxyCommand by hand")
        }
    };
    // A ProxyCommand that failed for a reason of its own, perhaps a refused login, is not run again.
    let retry = dropped && (complaint.is_empty() || complaint.contains("exchange_identification"));
    Err(if retry { Setback::Dropped(error) } else { Setback::Final(error) })
}

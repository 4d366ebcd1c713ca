//! The byte stream under an SSH connection: TCP, a ProxyCommand, or a channel of a bastion.

use std::io;
use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::process::Child;
use tokio::sync::watch;

use super::process::past_ctrl_c;
use super::settings::Settings;
use super::text::last_words;

/// How long an address has before the next one is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Connects to whichever address of `host` answers first. `family` is a value of AddressFamily.
pub async fn tcp(host: &str, port: u16, family: Option<&str>) -> io::Result<Box<dyn Stream>> {
    let wanted = |address: &SocketAddr| family != Some(if address.is_ipv4() { "inet6" } else { "inet" });
    let addresses = tokio::net::lookup_host((host, port)).await?.filter(wanted);
    let mut attempts: FuturesUnordered<_> = addresses
        .zip(0..)
        .map(|(address, rank)| async move {
            if rank > 0 {
                tokio::time::sleep(HEAD_START * rank).await;
            }
            TcpStream::connect(address).await
        })
        .collect();
    let mut failure = io::Error::other("it has no address of the AddressFamily in your ssh_config");
    while let Some(attempt) = attempts.next().await {
        match attempt {
            Ok(stream) => {
                stream.set_nodelay(true)?;
                return Ok(Box::new(stream));
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// A running ProxyCommand, which is killed when this is dropped.
pub struct ProxyCommand {
    _child: Child,
    errors: watch::Receiver<Vec<u8>>,
}

impl ProxyCommand {
    pub fn start(command: &str, settings: &Settings) -> io::Result<(Self, Box<dyn Stream>)> {
        let shell = std::env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or_else(|| "/bin/sh".into());
        let mut child = past_ctrl_c(shell, &format!("exec {}", settings.expand(command)))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (Some(input), Some(output), Some(mut stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (latest, errors) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut chunk = Vec::with_capacity(1024);
            while let Ok(1..) = stderr.read_buf(&mut chunk).await {
                latest.send_modify(|text| {
                    text.drain(..text.len().saturating_sub(1024));
                    text.append(&mut chunk);
                });
            }
        });
        Ok((Self { _child: child, errors }, Box::new(tokio::io::join(output, input))))
    }

    /// The last that it wrote to standard error.
    pub async fn complaint(&self) -> String {
        let mut errors = self.errors.clone();
        tokio::time::timeout(HEAD_START, async { while errors.changed().await.is_ok() {} }).await.ok();
        last_words(&errors.borrow())
    }
}

//! A running command, on a host or on the laptop, as bytes in and events out. Dropping it closes its input.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use russh::client::Msg;
use russh::{Channel, ChannelMsg};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::time::error::Elapsed;
use tokio::time::{sleep, timeout};

/// How long to wait for the rest of an ended command's output, which a background job may hold open.
const LINGER: Duration = Duration::from_secs(1);
const QUEUE: usize = 16;

/// Runs `shell -c command` deaf to Ctrl-C, which a terminal sends to kmend's children too: kmend still needs its
/// connections to finish the current broker. The command ends when its input does.
pub fn past_ctrl_c(shell: impl AsRef<std::ffi::OsStr>, command: &str) -> tokio::process::Command {
    let mut outer = tokio::process::Command::new("/bin/sh");
    outer.args(["-c", r#"trap '' INT; exec "$0" -c "$1""#]).arg(shell).arg(command);
    outer
}

pub enum Event {
    Stdout(Bytes),
    Stderr(Bytes),
    Exit(u32),
}

pub struct Process {
    pub input: Sender<Bytes>,
    /// Ends when the command has.
    pub events: Receiver<Event>,
}

impl Process {
    fn new() -> (Self, Receiver<Bytes>, Sender<Event>) {
        let (input, to_write) = mpsc::channel(QUEUE);
        let (report, events) = mpsc::channel(QUEUE);
        (Self { input, events }, to_write, report)
    }

    /// A command that has ended takes no input; its events tell why.
    pub async fn write(&self, bytes: impl Into<Bytes>) {
        self.input.send(bytes.into()).await.ok();
    }

    pub fn remote(channel: Channel<Msg>, command: String) -> Self {
        let (process, mut to_write, report) = Self::new();
        let (mut reader, writer) = channel.split();
        tokio::spawn(async move {
            let write = async {
                writer.exec(true, command).await?;
                while let Some(bytes) = to_write.recv().await {
                    writer.data_bytes(bytes).await?;
                }
                std::future::pending::<Result<(), russh::Error>>().await
            };
            let read = async {
                let mut ending = false;
                loop {
                    let message =
                        if ending { timeout(LINGER, reader.wait()).await.ok()? } else { reader.wait().await }?;
                    ending |= matches!(
                        message,
                        ChannelMsg::Eof | ChannelMsg::ExitStatus { .. } | ChannelMsg::ExitSignal { .. }
                    );
                    let event = match message {
                        ChannelMsg::Data { data } => Event::Stdout(data),
                        ChannelMsg::ExtendedData { data, .. } => Event::Stderr(data),
                        ChannelMsg::ExitStatus { exit_status } => Event::Exit(exit_status),
                        ChannelMsg::Failure | ChannelMsg::Close => return Some(()),
                        _ => continue,
                    };
                    report.send(event).await.ok()?;
                }
            };
            // A failed write leaves the reader to find out why.
            tokio::select! { Ok(()) = write => {}, _ = read => {}, () = report.closed() => {} }
            drop(report);
            writer.eof().await.ok();
            writer.close().await.ok();
        });
        process
    }

    pub fn local(command: &str) -> io::Result<Self> {
        let mut shell = past_ctrl_c("/bin/sh", command);
        shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = shell.spawn()?;
        let (Some(mut stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (process, mut to_write, report) = Self::new();
        tokio::spawn(async move {
            let write = async {
                while let Some(bytes) = to_write.recv().await {
                    stdin.write_all(&bytes).await?;
                }
                std::future::pending::<io::Result<()>>().await
            };
            let read =
                async { tokio::join!(relay(stdout, Event::Stdout, &report), relay(stderr, Event::Stderr, &report)) };
            let exit = async {
                child.wait().await.ok();
                sleep(LINGER).await;
            };
            tokio::select! { Ok(()) = write => {}, _ = read => {}, () = exit => {}, () = report.closed() => {} }
            drop(stdin);
            if let Ok(Ok(status)) = timeout(LINGER, child.wait()).await
                && let Some(code) = status.code()
            {
                report.send(Event::Exit(code.unsigned_abs())).await.ok();
            }
        });
        Ok(process)
    }
}

async fn relay(mut pipe: impl AsyncRead + Unpin, event: fn(Bytes) -> Event, report: &Sender<Event>) {
    let mut buffer = BytesMut::new();
    loop {
        buffer.reserve(32 << 10);
        let Ok(1..) = pipe.read_buf(&mut buffer).await else { return };
        report.send(event(buffer.split().freeze())).await.ok();
    }
}

/// The end of what a command wrote before it was ready: the noise of login scripts, or why it failed.
#[derive(Default)]
pub struct Preamble {
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Preamble {
    pub fn add(&mut self, event: Event) {
        let (kept, bytes) = match event {
            Event::Stdout(bytes) => (&mut self.stdout, bytes),
            Event::Stderr(bytes) => (&mut self.stderr, bytes),
            Event::Exit(_) => return,
        };
        kept.drain(..kept.len().saturating_sub(4096));
        kept.extend_from_slice(&bytes);
    }

    /// Reads on until `find` finds something; `None` if the command ends first. Output does not extend the `limit`.
    pub async fn read_until<T>(
        &mut self,
        process: &mut Process,
        limit: Duration,
        find: impl Fn(&mut Self) -> Option<T>,
    ) -> Result<Option<T>, Elapsed> {
        let read = async {
            loop {
                match find(self) {
                    None => self.add(process.events.recv().await?),
                    found => return found,
                }
            }
        };
        timeout(limit, read).await
    }
}

/// Drops all of `output` up to the end of `word`, if that is in it.
pub fn skip_past(output: &mut Vec<u8>, word: &str) -> bool {
    memchr::memmem::find(output, word.as_bytes()).map(|start| output.drain(..start + word.len())).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_login_script_that_never_stops_talking_runs_out_of_time() {
        let wait = async |command, limit| {
            let is_ready = |said: &mut Preamble| skip_past(&mut said.stdout, "ready").then_some(());
            Preamble::default().read_until(&mut Process::local(command).unwrap(), limit, is_ready).await
        };
        assert!(wait("yes", Duration::from_millis(50)).await.is_err());
        assert_eq!(wait("yes | head -n 99999; echo ready", Duration::MAX).await, Ok(Some(())));
        assert_eq!(wait("echo other", Duration::MAX).await, Ok(None));
    }
}

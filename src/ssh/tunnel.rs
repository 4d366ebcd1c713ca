//! TCP connections made from a host's side.

use bytes::BytesMut;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::connection::{Connection, lost};
use super::process::{Event, Preamble, Process, skip_past};
use super::quote::quote;
use super::session::NoChannel;
use super::text::{last_words, nonce};
use super::transport::{self, Stream};
use crate::model::{Error, Result};

const BUFFER: usize = 64 << 10;

/// Takes the host, the port and a word to print once connected. bash comes first since it can tell when that is; with
/// nc it takes a trial connection, and not every nc has `-z`. The braces make sh read all of it before the data.
const RELAY: &str = r#"{
PATH=$PATH:/usr/bin:/bin
if command -v bash >/dev/null; then
    exec bash --posix -c 'exec 3<>"/dev/tcp/$1/$2" || exit; echo "$3"; cat <&3 & exec >&- 2>&-; cat >&3; kill %1' bash "$@"
fi
command -v nc >/dev/null || { echo "sshd forbids forwarding, and the host has neither bash nor nc" >&2; exit 1; }
nc -z "$1" "$2" 2>/dev/null || nc -w 1 "$1" "$2" </dev/null >/dev/null || exit
echo "$3"
exec nc "$1" "$2"
}
"#;

pub async fn open(connection: &Connection, host: &str, port: u16) -> Result<Box<dyn Stream>> {
    let limit = connection.timeout;
    let failed = |why: &str| {
        Error::task(format!("cannot connect to {host}:{port} from this host: {why}"))
            .hint("check that the service is running and listens on that address")
    };
    let silent = || failed(&format!("no answer in {limit:?}"));
    if host.is_empty() || host.starts_with('-') || host.contains(char::is_control) {
        return Err(Error::task(format!("{host:?} is not a host name")).hint("check the broker's listeners"));
    }
    let Some(session) = &connection.session else {
        let stream = timeout(limit, transport::tcp(host, port, None)).await.map_err(|_| silent())?;
        return stream.map_err(|error| failed(&error.to_string()));
    };
    match session.forward(host, port, limit).await {
        Ok(stream) => return Ok(stream),
        Err(NoChannel::Failed) => return Err(failed("nothing listens there, or the name does not resolve")),
        Err(NoChannel::TimedOut) => return Err(silent()),
        Err(NoChannel::Lost(why)) => return Err(lost(&why)),
        Err(NoChannel::Prohibited) => {}
    }

    let mut process = connection.start("exec /bin/sh".to_owned()).await?;
    let ready = nonce();
    process.write(format!("set -- {} {port} {ready}; {RELAY}", quote(host))).await;
    let mut said = Preamble::default();
    let is_ready = |said: &mut Preamble| skip_past(&mut said.stdout, &format!("{ready}\n")).then_some(());
    if said.read_until(&mut process, limit, is_ready).await.map_err(|_| silent())?.is_none() {
        connection.check_open()?;
        let complaint = last_words(&said.stderr);
        return Err(failed(if complaint.is_empty() { "nothing listens there" } else { &complaint }));
    }
    Ok(into_stream(process, said.stdout))
}

/// `early` is what the other end has sent already.
fn into_stream(Process { input, mut events }: Process, early: Vec<u8>) -> Box<dyn Stream> {
    let (ours, theirs) = tokio::io::duplex(BUFFER);
    let (mut reader, mut writer) = tokio::io::split(ours);
    let up = async move {
        let mut buffer = BytesMut::with_capacity(BUFFER);
        while let Ok(1..) = reader.read_buf(&mut buffer).await {
            input.send(buffer.split().freeze()).await.ok();
            buffer.reserve(BUFFER);
        }
    };
    let down = async move {
        writer.write_all(&early).await?;
        while let Some(event) = events.recv().await {
            if let Event::Stdout(bytes) = event {
                writer.write_all(&bytes).await?;
            }
        }
        writer.shutdown().await
    };
    tokio::spawn(async move {
        tokio::select! { () = up => {}, _ = down => {} }
    });
    Box::new(theirs)
}

//! Asks a ZooKeeper server whether it serves as a part of its ensemble.

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::connection::TIMEOUT;
use crate::model::{Error, Result};

const MAX_REPLY_BYTES: u64 = 16 << 10;

/// Uses `srvr`, the one command that ZooKeeper allows by default.
pub async fn zookeeper_serves(mut stream: impl AsyncRead + AsyncWrite + Send + Unpin) -> Result<bool> {
    let mut reply = Vec::new();
    let ask = async {
        stream.write_all(b"srvr").await?;
        stream.flush().await?;
        stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply).await
    };
    let ended = tokio::time::timeout(TIMEOUT, ask).await.unwrap_or_else(|late| Err(late.into()));
    // ZooKeeper may reset the connection after a whole reply.
    let reply = String::from_utf8_lossy(&reply);
    match reply.lines().find_map(|line| line.strip_prefix("Mode: ")) {
        Some("leader" | "follower" | "observer" | "standalone") => Ok(true),
        Some("read-only") => Ok(false),
        _ if reply.contains("not currently serving requests") => Ok(false),
        _ => Err(match ended {
            Err(error) => Error::task(format!("ZooKeeper did not answer srvr: {error}")),
            Ok(_) => Error::task("the answer to srvr names no ZooKeeper mode")
                .hint("check that this is ZooKeeper's clientPort, and not one that needs TLS"),
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Failure;

    #[tokio::test]
    async fn reads_the_mode() {
        for (reply, mode) in [
            ("Zookeeper version: 3.8.4\nZxid: 0x1\nMode: follower\nNode count: 5\n", Ok(true)),
            ("This ZooKeeper instance is not currently serving requests\n", Ok(false)),
            ("Mode: read-only\n", Ok(false)),
            ("", Err(Failure::Task)),
        ] {
            let mut asked = Vec::new();
            let found = zookeeper_serves(tokio::io::join(reply.as_bytes(), &mut asked)).await;
            assert_eq!((found.map_err(|error| error.failure), asked), (mode, b"srvr".to_vec()));
        }
    }
}

//! Kafka's framing: requests go out as they come, and replies are matched to them in order.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, ApiVersionsResponse, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, VersionRange};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::errors::{Action, PROTOCOL_HINT, stream_error};
use crate::model::{Error, Result};

pub const TIMEOUT: Duration = Duration::from_secs(20);
/// How long Kafka may work on a request: less than `TIMEOUT`, so that its own answer comes first.
pub const SERVER_TIMEOUT_MS: i32 = 15_000;
/// Enough for the metadata of a million partitions.
const MAX_REPLY_BYTES: u32 = 64 << 20;
/// The first version that lists features.
const API_VERSIONS_VERSION: i16 = 3;
/// A request's length, API key and version come before its correlation id.
const CORRELATION_ID_AT: std::ops::Range<usize> = 8..12;

type Reply = oneshot::Sender<Bytes>;

pub struct Connection {
    requests: mpsc::UnboundedSender<(Vec<u8>, Reply)>,
    /// Why the connection ended. It is set before any waiting call is woken.
    failure: Arc<OnceLock<Error>>,
    versions: HashMap<i16, VersionRange>,
    timeout: Duration,
    /// Dropping it ends the task that owns the stream.
    _driver: JoinSet<()>,
}

impl Connection {
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (requests, mut queue) = mpsc::unbounded_channel();
        let failure = Arc::new(OnceLock::new());
        let mut driver = JoinSet::new();
        let outcome = Arc::clone(&failure);
        driver.spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let (sent, mut awaited) = mpsc::unbounded_channel();
            let mut current = None;
            let writing = write_requests(writer, &mut queue, &sent);
            if let Err(error) = tokio::try_join!(writing, read_replies(reader, &mut awaited, &mut current)) {
                outcome.get_or_init(|| error);
            }
        });
        Self { requests, failure, versions: HashMap::new(), timeout: TIMEOUT, _driver: driver }
    }

    /// Learns which requests the node serves, and returns the features that the cluster has turned on.
    pub async fn negotiate(&mut self) -> Result<Vec<String>> {
        let request = ApiVersionsRequest::default()
            .with_client_software_name(env!("CARGO_PKG_NAME").into())
            .with_client_software_version(env!("CARGO_PKG_VERSION").into());
        let body = self.exchange(&request, API_VERSIONS_VERSION).await?;
        // That answer comes in an older layout.
        if body.starts_with(&ResponseError::UnsupportedVersion.code().to_be_bytes()) {
            return Err(too_old("this version of ApiVersions"));
        }
        let reply: ApiVersionsResponse = decode(&mut { body }, API_VERSIONS_VERSION)?;
        Action { doing: "list the requests that it serves", right: "access" }.check(reply.error_code, None)?;
        let ranges = reply.api_keys.iter();
        self.versions =
            ranges.map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version })).collect();
        let enabled = reply.finalized_features.iter().filter(|feature| feature.max_version_level > 0);
        Ok(enabled.map(|feature| feature.name.to_string()).collect())
    }

    pub fn serves<R: Request>(&self) -> bool {
        self.versions.contains_key(&R::KEY)
    }

    /// Sends the request in the highest version that both sides know.
    pub async fn call<R: Request>(&self, request: &R) -> Result<R::Response> {
        let shared = self.versions.get(&R::KEY).map(|served| served.intersect(&R::VERSIONS));
        let Some(shared) = shared.filter(|shared| !shared.is_empty()) else {
            return Err(too_old(&api_name::<R>()));
        };
        decode(&mut self.exchange(request, shared.max).await?, shared.max)
    }

    async fn exchange<R: Request>(&self, request: &R, version: i16) -> Result<Bytes> {
        let (reply, replied) = oneshot::channel();
        let ended = || self.failure.get().cloned().unwrap_or_else(|| Error::task("the connection to Kafka has ended"));
        self.requests.send((encode(request, version)?, reply)).map_err(|_| ended())?;
        let late = |_| Error::task(format!("Kafka did not answer {} in {:?}", api_name::<R>(), self.timeout));
        let mut frame = tokio::time::timeout(self.timeout, replied).await.map_err(late)?.map_err(|_| ended())?;
        decode::<ResponseHeader>(&mut frame, R::Response::header_version(version))?;
        Ok(frame)
    }
}

fn api_name<R: Request>() -> String {
    ApiKey::try_from(R::KEY).map_or(R::KEY.to_string(), |key| format!("{key:?}"))
}

fn too_old(request: &str) -> Error {
    Error::refused(format!("this listener does not serve {request}"))
        .hint("kmend needs Kafka 2.8 or later; a controller's listener serves only some requests, from 3.7 on")
}

fn encode<R: Request>(request: &R, version: i16) -> Result<Vec<u8>> {
    let header = RequestHeader::default()
        .with_request_api_key(R::KEY)
        .with_request_api_version(version)
        .with_client_id(Some(env!("CARGO_PKG_NAME").into()));
    let mut message = Vec::new();
    let encoded =
        header.encode(&mut message, R::header_version(version)).and_then(|()| request.encode(&mut message, version));
    let unfit = |cause: String| Error::task(format!("cannot write a {} request: {cause}", api_name::<R>()));
    encoded.map_err(|error| unfit(error.to_string()))?;
    let mut frame = Vec::with_capacity(4 + message.len());
    frame.put_i32(message.len().try_into().map_err(|_| unfit("it is too large".into()))?);
    frame.extend(message);
    Ok(frame)
}

fn decode<M: Decodable>(bytes: &mut Bytes, version: i16) -> Result<M> {
    M::decode(bytes, version).map_err(|error| Error::task(format!("Kafka's reply is garbled: {error}")))
}

async fn write_requests(
    mut writer: impl AsyncWrite + Unpin,
    queue: &mut mpsc::UnboundedReceiver<(Vec<u8>, Reply)>,
    sent: &mpsc::UnboundedSender<(i32, Reply)>,
) -> Result<()> {
    let (mut batch, mut id) = (Vec::new(), 0_i32);
    while queue.recv_many(&mut batch, 64).await > 0 {
        let mut bytes = Vec::new();
        for (mut frame, reply) in batch.drain(..).filter(|(_, reply)| !reply.is_closed()) {
            frame[CORRELATION_ID_AT].copy_from_slice(&id.to_be_bytes());
            bytes.extend(frame);
            // The receiver outlives this function.
            let _ = sent.send((id, reply));
            id = id.wrapping_add(1);
        }
        writer.write_all(&bytes).await.and(writer.flush().await).map_err(|error| stream_error(&error))?;
    }
    Ok(())
}

/// `current` belongs to the caller so that a call does not wake before the cause of a failure is stored.
async fn read_replies(
    mut reader: impl AsyncRead + Unpin,
    awaited: &mut mpsc::UnboundedReceiver<(i32, Reply)>,
    current: &mut Option<Reply>,
) -> Result<()> {
    while let Some((id, reply)) = awaited.recv().await {
        *current = Some(reply);
        // A listener that expects TLS or a login hangs up on the first or the second request.
        let explain = |error: Error| if id <= 1 && error.hint.is_none() { error.hint(PROTOCOL_HINT) } else { error };
        let frame = read_frame(&mut reader).await.map_err(explain)?;
        if !frame.starts_with(&id.to_be_bytes()) {
            return Err(Error::task("Kafka's reply is garbled: it answers another request"));
        }
        // Nobody waits for the reply to a call that was dropped.
        let _ = current.take().map(|reply| reply.send(frame));
    }
    Ok(())
}

async fn read_frame(reader: &mut (impl AsyncRead + Unpin)) -> Result<Bytes> {
    let length = reader.read_u32().await.map_err(|error| stream_error(&error))?;
    if let [0x15 | 0x16, 0x03, ..] = length.to_be_bytes() {
        return Err(Error::refused("this listener speaks TLS, and kmend spoke plaintext to it").hint(PROTOCOL_HINT));
    }
    if length > MAX_REPLY_BYTES {
        let limit = MAX_REPLY_BYTES >> 20;
        return Err(Error::task(format!("the reply is not Kafka's, or is larger than the limit of {limit} MiB")));
    }
    let mut frame = vec![0; length as usize];
    reader.read_exact(&mut frame).await.map_err(|error| stream_error(&error))?;
    Ok(frame.into())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use kafka_protocol::messages::{MetadataRequest, SaslHandshakeRequest};
    use rand::{RngExt, SeedableRng};
    use tokio::io::{DuplexStream, duplex};

    use super::*;
    use crate::model::Failure;

    fn pair() -> (Connection, DuplexStream) {
        let (near, far) = duplex(1 << 16);
        let mut connection = Connection::new(near);
        let anything = VersionRange { min: 0, max: 99 };
        connection.versions = [(SaslHandshakeRequest::KEY, anything), (MetadataRequest::KEY, anything)].into();
        (connection, far)
    }

    async fn next_id(far: &mut DuplexStream) -> Bytes {
        read_frame(far).await.unwrap().slice(4..8)
    }

    async fn answer(far: &mut DuplexStream, id: &[u8], body: &[u8]) {
        far.write_all(&[&(4 + body.len() as u32).to_be_bytes(), id, body].concat()).await.unwrap();
    }

    /// A call whose reply is an error code and an empty list.
    async fn code(connection: &Connection) -> Result<i16> {
        Ok(connection.call(&SaslHandshakeRequest::default()).await?.error_code)
    }

    #[tokio::test]
    async fn calls_do_not_wait_for_each_other() {
        let (connection, mut far) = pair();
        let node = async {
            let (first, second) = (next_id(&mut far).await, next_id(&mut far).await);
            answer(&mut far, &first, &[0, 1, 0, 0, 0, 0]).await;
            answer(&mut far, &second, &[0, 2, 0, 0, 0, 0]).await;
        };
        assert_eq!(tokio::join!(code(&connection), code(&connection), node), (Ok(1), Ok(2), ()));
    }

    #[tokio::test]
    async fn the_reply_to_a_dropped_call_goes_to_no_other() {
        let (connection, mut far) = pair();
        let mut dropped = Box::pin(code(&connection));
        assert_eq!((&mut dropped).now_or_never(), None);
        let first = next_id(&mut far).await;
        drop(dropped);
        let node = async {
            let second = next_id(&mut far).await;
            answer(&mut far, &first, &[0, 1, 0, 0, 0, 0]).await;
            answer(&mut far, &second, &[0, 2, 0, 0, 0, 0]).await;
        };
        assert_eq!(tokio::join!(code(&connection), node).0, Ok(2));
    }

    #[tokio::test]
    async fn dropping_the_connection_closes_the_stream() {
        let (connection, mut far) = pair();
        drop(connection);
        assert_eq!(far.read(&mut [0]).await.unwrap(), 0);
    }

    #[tokio::test]
    async fn silence_ends_in_a_timeout() {
        let (mut connection, _far) = pair();
        connection.timeout = Duration::ZERO;
        assert!(code(&connection).await.unwrap_err().cause.starts_with("Kafka did not answer SaslHandshake"));
    }

    #[tokio::test]
    async fn a_broken_stream_fails_this_call_and_the_next_with_its_cause() {
        for (bytes, failure, cause) in [
            (&b"\x15\x03\x03\x00\x02\x02\x50"[..], Failure::Refused, "speaks TLS"),
            (b"HTTP/1.1 400", Failure::Task, "not Kafka's"),
            (b"\0\0\0\x04\0\0\0\x07", Failure::Task, "another request"),
            (b"\0\0\0\x09\0\0", Failure::Task, "closed the connection"),
        ] {
            let (connection, mut far) = pair();
            far.write_all(bytes).await.unwrap();
            far.shutdown().await.unwrap();
            let error = code(&connection).await.unwrap_err();
            assert!(error.failure == failure && error.cause.contains(cause), "{error}");
            assert_eq!(code(&connection).await, Err(error));
        }
    }

    #[tokio::test]
    async fn a_garbled_body_is_an_error_and_no_panic() {
        let (connection, mut far) = pair();
        let mut random = rand::rngs::StdRng::seed_from_u64(9092);
        let request = MetadataRequest::default();
        for length in (0..2000).map(|round| round % 80) {
            let body: Vec<u8> =
                (0..length).map(|_| [0, 0, 1, 2, 0xff, random.random()][random.random_range(0..6)]).collect();
            let node = async {
                let id = next_id(&mut far).await;
                answer(&mut far, &id, &body).await;
            };
            if let Err(error) = tokio::join!(connection.call(&request), node).0 {
                assert!(error.cause.starts_with("Kafka's reply is garbled"), "{error}");
            }
        }
    }
}

//! Logging in with SASL PLAIN or SCRAM.

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{SaslAuthenticateRequest, SaslHandshakeRequest};

use super::scram::{self, Scram};
use super::{Settings, jaas};
use crate::kafka::connection::Connection;
use crate::kafka::errors::{Action, PROTOCOL_HINT};
use crate::model::{Error, Result, Secret};

static MECHANISMS: [(&str, Option<&scram::Hash>); 3] =
    [("PLAIN", None), ("SCRAM-SHA-256", Some(&scram::SHA_256)), ("SCRAM-SHA-512", Some(&scram::SHA_512))];

const LOG_IN: Action = Action { doing: "check the login", right: "access" };

#[derive(Clone, Debug)]
pub struct Login {
    /// An index into `MECHANISMS`.
    mechanism: usize,
    user: String,
    password: Secret,
    is_delegation_token: bool,
}

impl Login {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let named = settings.get("sasl.mechanism").unwrap_or("GSSAPI");
        let mechanism = MECHANISMS.iter().position(|(name, _)| name.eq_ignore_ascii_case(named)).ok_or_else(|| {
            Error::input(format!("kmend does not support the SASL mechanism {named}"))
                .hint("set sasl.mechanism to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512, or use a listener with mutual TLS")
        })?;
        let unusable = |problem: &str| {
            Error::input(format!("sasl.jaas.config {problem}"))
                .hint("write it as: LOGIN_MODULE required username=\"...\" password=\"...\";")
        };
        let config = settings.get("sasl.jaas.config").ok_or_else(|| unusable("is not set"))?;
        let mut options = jaas::options(config).ok_or_else(|| unusable("is not one JAAS entry that ends in `;`"))?;
        let mut required = |name| options.remove(name).ok_or_else(|| unusable(&format!("has no {name}")));
        Ok(Self {
            mechanism,
            user: required("username")?,
            password: Secret::new(required("password")?),
            is_delegation_token: options.get("tokenauth").is_some_and(|value| value.eq_ignore_ascii_case("true")),
        })
    }

    pub fn mechanism(&self) -> &'static str {
        MECHANISMS[self.mechanism].0
    }

    pub async fn authenticate(&self, connection: &Connection) -> Result<()> {
        self.handshake(connection).await?;
        let Some(hash) = MECHANISMS[self.mechanism].1 else {
            return self.step(connection, format!("\0{}\0{}", self.user, self.password.expose())).await.map(drop);
        };
        let scram = Scram::new(hash, &self.user, &hex::encode(rand::random::<[u8; 16]>()), self.is_delegation_token);
        let challenge = self.step(connection, scram.first_message()).await?;
        let (proof, expected) = scram.prove(&self.password, &challenge)?;
        expected.check(&self.step(connection, proof).await?)
    }

    async fn handshake(&self, connection: &Connection) -> Result<()> {
        let reply = connection.call(&SaslHandshakeRequest::default().with_mechanism(self.mechanism().into())).await?;
        match ResponseError::try_from_code(reply.error_code) {
            Some(ResponseError::UnsupportedSaslMechanism) => {
                let offered: Vec<&str> = reply.mechanisms.iter().map(|name| name.as_str()).collect();
                Err(Error::refused(format!("the listener offers {}, not {}", offered.join(" and "), self.mechanism()))
                    .hint("change sasl.mechanism in the client config"))
            }
            Some(ResponseError::IllegalSaslState) => {
                Err(Error::refused("the listener does not use SASL").hint(PROTOCOL_HINT))
            }
            _ => LOG_IN.check(reply.error_code, None),
        }
    }

    async fn step(&self, connection: &Connection, message: String) -> Result<Bytes> {
        let reply = connection.call(&SaslAuthenticateRequest::default().with_auth_bytes(message.into())).await?;
        if reply.error_code == ResponseError::SaslAuthenticationFailed.code() {
            return Err(Error::refused(format!("Kafka refused the {} login of {}", self.mechanism(), self.user))
                .hint("check the username and password in sasl.jaas.config"));
        }
        LOG_IN.check(reply.error_code, reply.error_message.as_ref())?;
        Ok(reply.auth_bytes)
    }
}

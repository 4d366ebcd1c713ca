//! Kafka's error codes and a stream's failures, sorted into what may pass by itself and what will not.

use std::io;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;
use tokio_rustls::rustls::{self, AlertDescription};

use crate::model::{Error, Failure, Result};

pub const PROTOCOL_HINT: &str =
    "check that security.protocol in the client config (kmend_client_config) is the listener's";

/// What a request is for, and the ACL that it needs.
#[derive(Clone, Copy)]
pub struct Action<'a> {
    pub doing: &'a str,
    pub right: &'a str,
}

impl Action<'_> {
    pub fn check(self, code: i16, message: Option<&StrBytes>) -> Result<()> {
        let Self { doing, right } = self;
        match ResponseError::try_from_code(code) {
            None => Ok(()),
            Some(ResponseError::ClusterAuthorizationFailed | ResponseError::TopicAuthorizationFailed) => {
                Err(Error::refused(format!("Kafka does not let this login {doing}: it lacks {right}"))
                    .hint("grant that right with kafka-acls, or name another login in kmend_client_config"))
            }
            Some(error) => Err(Error::task(match message.filter(|message| !message.is_empty()) {
                Some(message) => format!("Kafka could not {doing}: {message} ({error})"),
                None => format!("Kafka could not {doing}: {error}"),
            })),
        }
    }

    /// A change that fails validation alone is `Failure::Input`.
    pub fn check_change(self, code: i16, message: Option<&StrBytes>, validate_only: bool) -> Result<()> {
        use ResponseError::*;
        let is_invalid = matches!(
            ResponseError::try_from_code(code),
            Some(InvalidConfig | InvalidRequest | PolicyViolation | InvalidTopicException | InvalidPartitions)
        );
        let blame =
            |error| if validate_only && is_invalid { Error { failure: Failure::Input, ..error } } else { error };
        self.check(code, message).map_err(blame)
    }

    pub fn unanswered(self) -> Error {
        Error::task(format!("Kafka was asked to {} and left that out of its reply", self.doing))
    }
}

pub fn is_gone(code: i16) -> bool {
    [ResponseError::UnknownTopicOrPartition.code(), ResponseError::UnknownTopicId.code()].contains(&code)
}

pub fn stream_error(error: &io::Error) -> Error {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(error @ rustls::Error::InvalidCertificate(_)) => {
            Error::refused(format!("the listener's TLS certificate is not accepted: {error}"))
                .hint("check ssl.truststore.location and ssl.endpoint.identification.algorithm in the client config")
        }
        Some(rustls::Error::AlertReceived(alert))
            if !matches!(alert, AlertDescription::InternalError | AlertDescription::UserCanceled) =>
        {
            Error::refused(format!("the listener refused the TLS handshake with the alert {alert:?}"))
                .hint("if it wants a client certificate, set ssl.keystore.location to one that it trusts")
        }
        _ if error.kind() == io::ErrorKind::UnexpectedEof => Error::task("Kafka closed the connection"),
        _ => Error::task(format!("the connection to Kafka failed: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_the_right_and_anything_else_may_pass() {
        let action = Action { doing: "elect leaders", right: "Alter on the cluster" };
        assert_eq!(action.check(0, None), Ok(()));
        let denied = action.check(31, None).unwrap_err();
        assert!(denied.failure == Failure::Refused && denied.cause.ends_with("lacks Alter on the cluster"));
        assert_eq!(action.check(41, None), Err(Error::task("Kafka could not elect leaders: NotController")));
    }
}

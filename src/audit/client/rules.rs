//! The rules about a client's file.

use crate::audit::Severity::{Critical, Note, Warning};
use crate::audit::{Rule, Severity};

const fn rule(id: &'static str, severity: Severity, title: &'static str, reason: &'static str) -> Rule {
    Rule { id, severity, title, reason }
}

pub static REFUSED: Rule = rule(
    "client-refused",
    Critical,
    "The client would refuse to start",
    "Its library does not take this value, or these values together.",
);
pub static NO_ACKS: Rule = rule(
    "client-no-acks",
    Critical,
    "The producer waits for no answer",
    "With acks=0 every restart of a broker can lose records, and the producer never learns of it.",
);
pub static ACKS: Rule = rule(
    "client-acks",
    Warning,
    "acks does not suit the profile",
    "The min ISR protects only acks=all writes. With acks=1 a write waits for no follower, and may be lost with its leader.",
);
pub static RETRIES: Rule = rule(
    "client-retries",
    Warning,
    "Too few retries",
    "Each restart of a broker moves leaders, and a send that is not tried again fails.",
);
pub static IDEMPOTENCE: Rule = rule(
    "client-idempotence",
    Warning,
    "Idempotence is off",
    "A retry after a lost answer writes the record twice, and may change the order.",
);
pub static REORDERING: Rule = rule(
    "client-reordering",
    Note,
    "Retries may reorder records",
    "Without idempotence, a batch that is sent again lands behind those that were in flight with it.",
);
pub static AUTO_COMMIT: Rule = rule(
    "client-auto-commit",
    Warning,
    "Offsets are committed on a timer",
    "A consumer that dies after such a commit skips the records that it had not finished.",
);
pub static BATCH_SIZE: Rule = rule(
    "client-batch-size",
    Warning,
    "The batch size does not suit the profile",
    "Large batches move more data for each request, and small ones arrive sooner.",
);
pub static LINGER: Rule = rule(
    "client-linger",
    Warning,
    "The linger does not suit the profile",
    "It is the time that a record may wait for others to share its batch.",
);
pub static BUFFER: Rule =
    rule("client-buffer", Warning, "The producer's buffer is too small", "When it is full, sends block or fail.");
pub static COMPRESSION: Rule = rule(
    "client-compression",
    Warning,
    "The compression does not suit the profile",
    "It trades time in the clients for network and disk.",
);
pub static FETCH: Rule = rule(
    "client-fetch",
    Warning,
    "Fetch sizes or waits do not suit the profile",
    "Large fetches move more data for each request, and small ones arrive sooner.",
);
pub static TIMEOUTS: Rule = rule(
    "client-timeouts",
    Warning,
    "A timeout is too short",
    "A pause that the cluster gets over by itself then fails sends, or sets off a rebalance.",
);
pub static BOOTSTRAP_ADDRESS: Rule = rule(
    "client-bootstrap-address",
    Warning,
    "bootstrap.servers has an address or localhost",
    "A host name outlives a move of its broker, and is what a TLS certificate usually names.",
);
pub static BOOTSTRAP_SINGLE: Rule = rule(
    "client-bootstrap-single",
    Note,
    "bootstrap.servers has one server",
    "The client cannot start while that broker is down, unless the name stands for several.",
);
pub static IGNORED_KEY: Rule = rule(
    "client-ignored-key",
    Warning,
    "A key is misspelt, or is another library's",
    "Java's client ignores a key that it does not know, and librdkafka refuses it.",
);

pub static RULES: [&Rule; 16] = [
    &REFUSED,
    &NO_ACKS,
    &ACKS,
    &RETRIES,
    &IDEMPOTENCE,
    &REORDERING,
    &AUTO_COMMIT,
    &BATCH_SIZE,
    &LINGER,
    &BUFFER,
    &COMPRESSION,
    &FETCH,
    &TIMEOUTS,
    &BOOTSTRAP_ADDRESS,
    &BOOTSTRAP_SINGLE,
    &IGNORED_KEY,
];

/// The rule that trips when a setting is not what the profile wants.
pub fn about(setting: &str) -> Option<&'static Rule> {
    Some(match setting {
        "acks" => &ACKS,
        "retries" => &RETRIES,
        "enable.idempotence" => &IDEMPOTENCE,
        "enable.auto.commit" => &AUTO_COMMIT,
        "batch.size" => &BATCH_SIZE,
        "linger.ms" => &LINGER,
        "buffer.memory" => &BUFFER,
        "compression.type" => &COMPRESSION,
        "fetch.min.bytes" | "fetch.max.wait.ms" | "max.partition.fetch.bytes" => &FETCH,
        "session.timeout.ms" | "max.poll.interval.ms" => &TIMEOUTS,
        _ => return None,
    })
}

//! What Java's client and librdkafka call each setting, and what they take when it is not set.

use Kind::{Flag, Number, Text, Word};
use Role::{Consumer, Producer};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Producer,
    Consumer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Java4,
    Java3,
    Librdkafka,
}

impl Library {
    pub fn is_java(self) -> bool {
        self != Self::Librdkafka
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    Flag,
    Word(&'static [&'static str]),
    /// Never shown.
    Text,
}

pub struct Setting {
    /// Java's, by which the profiles and the rules know it.
    pub name: &'static str,
    /// Of which the last in the file wins.
    pub librdkafka: &'static [&'static str],
    pub kind: Kind,
    /// Java's and librdkafka's, each in its own unit.
    pub defaults: [&'static str; 2],
}

const fn setting(name: &'static str, librdkafka: &'static [&str], kind: Kind, defaults: [&'static str; 2]) -> Setting {
    Setting { name, librdkafka, kind, defaults }
}

pub const IN_FLIGHT: &str = "max.in.flight.requests.per.connection";
const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];

#[rustfmt::skip]
pub static SETTINGS: [Setting; 22] = [
    setting("bootstrap.servers", &["bootstrap.servers", "metadata.broker.list"], Text, ["", ""]),
    setting("request.timeout.ms", &["request.timeout.ms"], Number, ["30000", "30000"]),
    setting("acks", &["acks", "request.required.acks"], Word(&["all", "-1", "0", "1"]), ["all", "all"]),
    setting("retries", &["retries", "message.send.max.retries"], Number, ["2147483647", "2147483647"]),
    setting("enable.idempotence", &["enable.idempotence"], Flag, ["true", "false"]),
    setting("transactional.id", &["transactional.id"], Text, ["", ""]),
    setting(IN_FLIGHT, &[IN_FLIGHT, "max.in.flight"], Number, ["5", "1000000"]),
    setting("batch.size", &["batch.size"], Number, ["16384", "1000000"]),
    setting("linger.ms", &["linger.ms", "queue.buffering.max.ms"], Number, ["5", "5"]),
    setting("buffer.memory", &["queue.buffering.max.kbytes"], Number, ["33554432", "1048576"]),
    setting("compression.type", &["compression.type", "compression.codec"], Word(&CODECS), ["none", "none"]),
    setting("max.request.size", &["message.max.bytes"], Number, ["1048576", "1000000"]),
    setting("delivery.timeout.ms", &["delivery.timeout.ms", "message.timeout.ms"], Number, ["120000", "300000"]),
    setting("enable.auto.commit", &["enable.auto.commit"], Flag, ["true", "true"]),
    setting("group.id", &["group.id"], Text, ["", ""]),
    setting("group.protocol", &["group.protocol"], Word(&["classic", "consumer"]), ["classic", "classic"]),
    setting("fetch.min.bytes", &["fetch.min.bytes"], Number, ["1", "1"]),
    setting("fetch.max.wait.ms", &["fetch.wait.max.ms"], Number, ["500", "500"]),
    setting("max.partition.fetch.bytes", &["max.partition.fetch.bytes", "fetch.message.max.bytes"], Number, ["1048576", "1048576"]),
    setting("session.timeout.ms", &["session.timeout.ms"], Number, ["45000", "45000"]),
    setting("heartbeat.interval.ms", &["heartbeat.interval.ms"], Number, ["3000", "3000"]),
    setting("max.poll.interval.ms", &["max.poll.interval.ms"], Number, ["300000", "300000"]),
];

impl Setting {
    pub fn names(&self, library: Library) -> &[&'static str] {
        if library.is_java() { std::slice::from_ref(&self.name) } else { self.librdkafka }
    }

    pub fn default(&self, library: Library) -> &'static str {
        match library {
            Library::Java3 if self.name == "linger.ms" => "0",
            _ => self.defaults[usize::from(!library.is_java())],
        }
    }

    /// How many of Java's units make one of this library's.
    pub fn unit(&self, library: Library) -> f64 {
        if self.name == "buffer.memory" && !library.is_java() { 1024.0 } else { 1.0 }
    }
}

/// Keys that no rule reads, but that tell whose file this is.
const JAVA_ONLY: &str = "key.serializer value.serializer key.deserializer value.deserializer max.block.ms \
    partitioner.class interceptor.classes sasl.jaas.config ssl.truststore.location ssl.truststore.password \
    ssl.truststore.type ssl.keystore.type send.buffer.bytes receive.buffer.bytes default.api.timeout.ms config.providers";
const LIBRDKAFKA_ONLY: &str = "sasl.mechanisms sasl.username sasl.password ssl.ca.location ssl.ca.pem ssl.key.location \
    ssl.certificate.location socket.timeout.ms socket.keepalive.enable socket.nagle.disable statistics.interval.ms \
    api.version.request queue.buffering.max.messages batch.num.messages enable.auto.offset.store enable.partition.eof \
    queued.min.messages queued.max.messages.kbytes receive.message.max.bytes partitioner debug log_level";
const SHARED: &str = "client.id security.protocol sasl.mechanism";

const PRODUCER_KEYS: &str = "acks request.required.acks retries message.send.max.retries enable.idempotence \
    transactional.id batch.size linger.ms queue.buffering.max.ms buffer.memory queue.buffering.max.kbytes \
    compression.type compression.codec max.request.size delivery.timeout.ms message.timeout.ms key.serializer \
    value.serializer max.block.ms partitioner.class partitioner queue.buffering.max.messages batch.num.messages";
const CONSUMER_KEYS: &str = "group.id group.protocol group.instance.id enable.auto.commit auto.commit.interval.ms \
    auto.offset.reset isolation.level fetch.min.bytes fetch.max.bytes fetch.max.wait.ms fetch.wait.max.ms \
    max.partition.fetch.bytes fetch.message.max.bytes session.timeout.ms heartbeat.interval.ms max.poll.interval.ms \
    max.poll.records key.deserializer value.deserializer enable.auto.offset.store enable.partition.eof \
    queued.min.messages queued.max.messages.kbytes partition.assignment.strategy";

pub fn keys_of_role(role: Role) -> impl Iterator<Item = &'static str> {
    match role {
        Producer => PRODUCER_KEYS.split(' '),
        Consumer => CONSUMER_KEYS.split(' '),
    }
}

/// The keys that Java's client has and librdkafka lacks, or the other way round.
pub fn keys_only_of(is_java: bool) -> Vec<&'static str> {
    let own = |setting: &'static Setting| match is_java {
        true => Vec::from_iter((!setting.librdkafka.contains(&setting.name)).then_some(setting.name)),
        false => setting.librdkafka.iter().copied().filter(|name| *name != setting.name).collect(),
    };
    SETTINGS.iter().flat_map(own).chain(if is_java { JAVA_ONLY } else { LIBRDKAFKA_ONLY }.split(' ')).collect()
}

pub fn known_keys() -> Vec<&'static str> {
    let named = SETTINGS.iter().map(|setting| setting.name).chain(SHARED.split(' '));
    let roles = keys_of_role(Producer).chain(keys_of_role(Consumer));
    named.chain(roles).chain(keys_only_of(true)).chain(keys_only_of(false)).collect()
}

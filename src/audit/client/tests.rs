use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const JAVA: &str = "sasl.jaas.config=x";
const RD: &str = "sasl.username=x";
const EITHER: &str = "client.id=x";

/// Blanks stand for line ends.
fn checked(profile: &str, library: &str, lines: &str) -> Checked {
    let content = format!("{lines} {library}").replace(' ', "\n");
    check("app.properties", content.as_bytes(), Profile::named(profile).unwrap()).unwrap()
}

fn trips(id: &str, profile: &str, library: &str, lines: &str) -> bool {
    checked(profile, library, lines).findings.iter().any(|finding| finding.rule.id == format!("client-{id}"))
}

/// A rule, a profile, a library, lines that trip the rule, and lines that do not.
#[rustfmt::skip]
const CASES: &[(&str, &str, &str, &str, &str)] = &[
    ("no-acks", "throughput", JAVA, "acks=0", "acks=1"),
    ("acks", "balanced", JAVA, "acks=1", "acks=-1"),
    ("acks", "none", RD, "acks=all request.required.acks=1", "request.required.acks=1 acks=ALL"),
    ("acks", "availability", JAVA, "retries=5", "acks=1"),
    ("retries", "durability", RD, "message.send.max.retries=49", "message.send.max.retries=50"),
    ("retries", "latency", JAVA, "retries=0", "retries=1"),
    ("idempotence", "durability", JAVA, "acks=1", "acks=all"),
    ("idempotence", "durability", RD, "acks=all", "transactional.id=a"),
    ("idempotence", "durability", EITHER, "acks=all", "enable.idempotence=true"),
    ("reordering", "balanced", RD, "acks=all", "acks=all max.in.flight=1"),
    ("reordering", "balanced", JAVA, "enable.idempotence=false", "acks=all"),
    ("auto-commit", "durability", JAVA, "group.id=a", "enable.auto.commit=FALSE"),
    ("auto-commit", "durability", RD, "enable.auto.commit=t", "enable.auto.commit=0"),
    ("batch-size", "throughput", JAVA, "acks=1", "batch.size=32000"),
    ("batch-size", "throughput", JAVA, "batch.size=524289", "batch.size=524288"),
    ("batch-size", "latency", RD, "acks=1", "batch.size=16384"),
    ("linger", "throughput", JAVA, "acks=1", "linger.ms=5"),
    ("linger", "throughput", RD, "queue.buffering.max.ms=101", "acks=1"),
    ("linger", "latency", JAVA, "acks=1", "linger.ms=0"),
    ("linger", "latency", RD, "linger.ms=0.5", "linger.ms=0.0"),
    ("buffer", "throughput", JAVA, "acks=1", "buffer.memory=67108864"),
    ("buffer", "throughput", RD, "queue.buffering.max.kbytes=32768", "queue.buffering.max.kbytes=65536"),
    ("buffer", "balanced", JAVA, "max.request.size=40000000", "max.request.size=30000000"),
    ("compression", "throughput", RD, "compression.codec=gzip", "compression.codec=zstd"),
    ("compression", "latency", JAVA, "compression.type=lz4", "acks=1"),
    ("fetch", "latency", JAVA, "fetch.min.bytes=2", "group.id=a"),
    ("fetch", "throughput", RD, "group.id=a", "fetch.min.bytes=10 fetch.wait.max.ms=5000 fetch.message.max.bytes=5242880"),
    ("timeouts", "availability", JAVA, "max.poll.interval.ms=600000", "max.poll.interval.ms=600000 session.timeout.ms=60000"),
    ("timeouts", "availability", JAVA, "group.protocol=consumer", "group.protocol=CONSUMER max.poll.interval.ms=600000"),
    ("timeouts", "balanced", RD, "message.timeout.ms=5000", "message.timeout.ms=0"),
    ("timeouts", "balanced", JAVA, "session.timeout.ms=8000", "session.timeout.ms=9000"),
    ("timeouts", "balanced", JAVA, "fetch.max.wait.ms=30000", "fetch.max.wait.ms=5000"),
    ("bootstrap-address", "balanced", JAVA, "bootstrap.servers=a:9092,10.0.0.1:9092", "bootstrap.servers=a:9092,10.example:9092"),
    ("bootstrap-address", "balanced", RD, "metadata.broker.list=SSL://[::1]:9092", "metadata.broker.list=SSL://a:9092"),
    ("bootstrap-address", "balanced", RD, "bootstrap.servers=LOCALHOST", "bootstrap.servers=localhost2"),
    ("bootstrap-single", "balanced", JAVA, "bootstrap.servers=a:9092,", "bootstrap.servers=${env:BROKERS}"),
    ("ignored-key", "balanced", JAVA, "acks=all ack=all", "acks=all schema.registry.url=a"),
    ("ignored-key", "balanced", JAVA, "spring.kafka.producer.batch-size=1", "fetch.max.bytes=1"),
    ("ignored-key", "balanced", JAVA, "buffer.memory=1 queue.buffering.max.ms=1", "buffer.memory=1 linger.ms=1"),
    ("refused", "balanced", JAVA, "acks=ALL", "acks=${env:ACKS}"),
    ("refused", "balanced", JAVA, "batch.size=64KB", "buffer.memory=4294967296"),
    ("refused", "balanced", RD, "linger.ms=NaN", "compression.type=LZ4"),
    ("refused", "balanced", JAVA, "acks=1 enable.idempotence=true", "acks=1"),
    ("refused", "balanced", JAVA, "acks=1 transactional.id=a", "transactional.id=a"),
    ("refused", "balanced", RD, "enable.idempotence=false transactional.id=a", "enable.idempotence=true"),
    ("refused", "balanced", JAVA, "max.in.flight.requests.per.connection=6", "enable.idempotence=false max.in.flight.requests.per.connection=6"),
    ("refused", "balanced", JAVA, "delivery.timeout.ms=29000", "acks=all request.timeout.ms=200000"),
    ("refused", "balanced", RD, "linger.ms=30000 message.timeout.ms=30000", "delivery.timeout.ms=29000"),
    ("refused", "balanced", RD, "max.poll.interval.ms=44000", "max.poll.interval.ms=45000"),
    ("refused", "balanced", JAVA, "heartbeat.interval.ms=45000", "max.poll.interval.ms=44000"),
    ("refused", "balanced", RD, "group.protocol=consumer session.timeout.ms=60000", "group.protocol=consumer"),
];

#[test]
fn each_rule_trips_on_one_file_and_passes_another() {
    for (id, profile, library, bad, good) in CASES {
        assert!(trips(id, profile, library, bad), "{id} passes {bad}");
        assert!(!trips(id, profile, library, good), "{id} trips on {good}");
    }
    let tested: BTreeSet<String> = CASES.iter().map(|case| format!("client-{}", case.0)).collect();
    assert_eq!(tested, RULES.iter().map(|rule| rule.id.to_owned()).collect());
}

#[test]
fn the_proposed_lines_leave_only_notes_under_every_profile() {
    for profile in Profile::all() {
        let mut wanted = profile.clients.producer.keys().chain(profile.clients.consumer.keys());
        assert!(wanted.all(|name| rules::about(name).is_some()));
        for library in [JAVA, RD] {
            let mut lines = "acks=0 retries=0 linger.ms=500 compression.type=gzip fetch.min.bytes=2".to_owned();
            for finding in checked(&profile.name, library, &lines).findings {
                lines.extend(finding.fix.strip_prefix("Set ").map(|it| format!(" {}", it.split(". ").next().unwrap())));
            }
            let left = checked(&profile.name, library, &lines).findings;
            assert!(left.iter().all(|it| it.rule.id == "client-reordering"), "{}: {lines}: {left:#?}", profile.name);
        }
    }
}

#[test]
fn a_finding_speaks_in_the_names_and_units_of_its_library() {
    let said = |profile, library, lines, id: &str| -> Vec<String> {
        let findings = checked(profile, library, lines).findings.into_iter().filter(|it| it.rule.id == id);
        findings.map(|it| format!("{} | {}", it.evidence, it.fix.split(". ").next().unwrap())).collect()
    };
    assert_eq!(
        said("throughput", RD, "queue.buffering.max.kbytes=2000", "client-buffer"),
        ["queue.buffering.max.kbytes=2000 (line 1); the profile `throughput` wants 62500 or more \
          | Set queue.buffering.max.kbytes=131072"]
    );
    assert_eq!(
        said("throughput", EITHER, "acks=1", "client-linger"),
        ["with Java's client before 4.0: linger.ms=0 (the default); the profile `throughput` wants 5 to 100 \
          | Set linger.ms=20"]
    );
}

#[test]
fn the_role_decides_the_largest_request_and_the_reminders() {
    let told = |library, lines| {
        let checked = checked("balanced", library, lines);
        (checked.taken_for, checked.largest_request.map(|it| (it.setting, it.bytes)), checked.reminders.len())
    };
    let both = "a producer and a consumer (Java's client or librdkafka)";
    assert_eq!(told(EITHER, ""), (both.into(), Some(("max.request.size", 1048576)), 3));
    assert_eq!(told(JAVA, "group.id=a"), ("a consumer (Java's client)".into(), None, 1));
    assert_eq!(
        told(EITHER, "acks=all message.max.bytes=5000000"),
        ("a producer (librdkafka)".into(), Some(("message.max.bytes", 5000000)), 2)
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved_or_is_refused_by_name() {
    let read = |content: &[u8]| check("f", content, Profile::named("durability").unwrap()).map(|it| it.findings);
    let clean = read(b"acks=1\nretries=3\n").unwrap();
    assert_eq!(read(b"\xef\xbb\xbfacks : 1 \r\n\tretries 3").unwrap(), clean);
    for (content, cause) in [
        (&b"\xff\xfea\0c\0k\0s\0=\x001\0"[..], "no line sets"),
        (b"{\"acks\": 1}", "no line sets"),
        (b"", "no line sets"),
        (b"log.dirs=/a\ncompression.type=lz4", "a broker's setting"),
        (&vec![b'#'; MAX_FILE_BYTES + 1], "larger than 1 MiB"),
    ] {
        let error = read(content).unwrap_err().to_string();
        assert!(error.starts_with("f: ") && error.contains(cause), "{error}");
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(9092), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_text_of_the_file_reaches_a_finding(
        lines in prop::collection::vec((prop::sample::select(settings::known_keys()), prop::sample::select(&[
            "=hunter2", "=1 hunter2", "=a:hunter2@10.0.0.1:9092", "=0", "=${hunter2}", "\nhunter2", ".hunter2=1",
            "=1\nhunter2.producer.acks=1",
        ][..])), 0..12),
        profile in prop::sample::select(Vec::from_iter(Profile::all())),
    ) {
        let content: String = lines.iter().map(|(key, rest)| format!("{key}{rest}\n")).collect();
        let said = format!("{:?}", check("f", content.as_bytes(), profile));
        prop_assert!(!said.contains("hunter2"), "{said}");
    }
}

//! What is wrong with one reading of a client's file.

use std::net::IpAddr;

use super::reading::{Reading, Seen, Value};
use super::rules::{self, *};
use super::settings::{IN_FLIGHT, Kind, Library, Role, SETTINGS};
use crate::audit::{Profile, Rule, Wanted};

/// A dead broker keeps its leaders until its session ends: 9 s under KRaft, 18 s under ZooKeeper.
const FAILOVER_MS: f64 = 20_000.0;

/// A rule, its evidence and its fix.
pub type Fault = (&'static Rule, String, String);

pub fn faults(file: Reading, roles: &[Role], profile: &Profile) -> Vec<Fault> {
    let mut faults = invalid_values(file);
    for role in roles {
        let (wanted, others) = match role {
            Role::Producer => (&profile.clients.producer, producer(file, profile)),
            Role::Consumer => (&profile.clients.consumer, consumer(file)),
        };
        faults.extend(wanted.iter().filter_map(|(name, wanted)| unwanted(file, name, wanted, &profile.name)));
        faults.extend(others);
    }
    faults.extend(bootstrap(file));
    faults
}

fn invalid_values(file: Reading) -> Vec<Fault> {
    let invalid = SETTINGS.iter().map(|it| (it.kind, file.get(it.name))).filter(|(_, it)| it.value == Value::Invalid);
    let fault = |(kind, seen): (Kind, Seen)| {
        let expected = match kind {
            Kind::Word(words) => format!("one of {}", words.join(", ")),
            Kind::Flag => "true or false".to_owned(),
            _ => "a whole number in range".to_owned(),
        };
        let fix = format!("Set {} to {expected}, with no quotes, unit or comment.", seen.name);
        (&REFUSED, format!("{seen} is not {expected}"), fix)
    };
    invalid.map(fault).collect()
}

fn unwanted(file: Reading, name: &str, wanted: &Wanted, profile: &str) -> Option<Fault> {
    let seen = file.get(name);
    let proposed = wanted.value.0.parse::<f64>().ok();
    let is_met = match seen.value {
        _ if name == "session.timeout.ms" && file.get("group.protocol").is("consumer") => true,
        Value::Unknown | Value::Invalid => true,
        Value::Word(word) => wanted.also.iter().chain([&wanted.value]).any(|it| it.0 == word),
        Value::Number(number) if (wanted.least, wanted.most) == (None, None) => Some(number) == proposed,
        Value::Number(number) => {
            (wanted.least.unwrap_or(0) as f64..=wanted.most.unwrap_or(u64::MAX) as f64).contains(&number)
        }
    };
    let own = |amount: u64| (amount as f64 / seen.unit).ceil();
    let value = wanted.value.0.parse().map_or(wanted.value.0.clone(), |amount| own(amount).to_string());
    let passes = match (wanted.least.map(own), wanted.most.map(own)) {
        (Some(least), Some(most)) => format!("{least} to {most}"),
        (Some(least), None) => format!("{least} or more"),
        (None, Some(most)) => format!("{most} or less"),
        (None, None) => wanted.also.iter().fold(value.clone(), |text, other| format!("{text} or {}", other.0)),
    };
    let rule = if name == "acks" && seen.is("0") { &NO_ACKS } else { rules::about(name)? };
    let fix = format!("Set {}={value}. {}", seen.name, wanted.why);
    (!is_met).then(|| (rule, format!("{seen}; the profile `{profile}` wants {passes}"), fix))
}

fn producer(file: Reading, profile: &Profile) -> Vec<Fault> {
    let mut faults = Vec::new();
    let [idempotence, transactional, retries, in_flight] =
        ["enable.idempotence", "transactional.id", "retries", IN_FLIGHT].map(|name| file.get(name));
    for conflict in file.against_idempotence() {
        // Java 4 no longer turns idempotence off to allow more requests in flight.
        let is_forced = file.library == Library::Java4 && conflict.name == IN_FLIGHT && !idempotence.is_set();
        if is_forced || idempotence.is("true") || transactional.is_set() {
            let fix = "Idempotence takes acks=all, retries above 0 and at most 5 requests in flight: change that \
                       line, or set enable.idempotence=false.";
            faults.push((&REFUSED, format!("{conflict} rules out idempotence, which is on"), fix.to_owned()));
        }
    }
    if transactional.is_set() && idempotence.is_set() && idempotence.is("false") {
        faults.push((&REFUSED, format!("{transactional} with {idempotence}"), "Set enable.idempotence=true.".into()));
    }
    let may_overtake = retries.number() > Some(0.0) && in_flight.number() > Some(1.0);
    if may_overtake && idempotence.is("false") && !profile.clients.producer.contains_key("enable.idempotence") {
        let fix = format!("Where order matters, set enable.idempotence=true with acks=all, or else {IN_FLIGHT}=1.");
        faults.push((&REORDERING, format!("{idempotence} with {in_flight}"), fix));
    }

    let buffer = file.get("buffer.memory");
    let largest = [file.get("max.request.size"), file.get("batch.size")];
    if let Some(larger) = largest.iter().find(|it| buffer.number().is_some_and(|buffer| it.number() > Some(buffer))) {
        faults.push((&BUFFER, format!("{buffer} cannot hold {larger}"), format!("Raise {}.", buffer.name)));
    }

    let [delivery, linger, request] = ["delivery.timeout.ms", "linger.ms", "request.timeout.ms"].map(|it| file.get(it));
    // librdkafka takes 0 for no limit, and either library fits its default to the others.
    let limit = delivery.number().filter(|limit| delivery.is_set() && (*limit > 0.0 || file.library.is_java()));
    let least = linger.number().zip(request.number()).map(|(linger, request)| linger + request);
    let raise = format!("Raise {}, or leave it out.", delivery.name);
    match limit {
        Some(_) if file.library.is_java() && least > limit => {
            faults.push((&REFUSED, format!("{delivery} is less than {linger} plus {request}"), raise));
        }
        Some(_) if !file.library.is_java() && linger.is_set() && linger.number() >= limit => {
            faults.push((&REFUSED, format!("{delivery} is not above {linger}"), raise));
        }
        Some(limit) if limit < FAILOVER_MS => {
            faults.push((&TIMEOUTS, format!("{delivery} may end before a dead broker's leaders have moved"), raise));
        }
        _ => {}
    }
    faults
}

fn consumer(file: Reading) -> Vec<Fault> {
    let mut faults = Vec::new();
    let [protocol, session, heartbeat, poll] =
        ["group.protocol", "session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms"]
            .map(|it| file.get(it));
    if protocol.is("consumer") {
        for own in [session, heartbeat].into_iter().filter(|own| own.is_set() && file.library != Library::Java3) {
            let fix = format!("Leave {0} out: the brokers' group.consumer.{0} sets it.", own.name);
            faults.push((&REFUSED, format!("{own} with {protocol}"), fix));
        }
    } else if let (Some(session_ms), Some(heartbeat_ms)) = (session.number(), heartbeat.number()) {
        if heartbeat_ms * 3.0 > session_ms {
            let rule = if file.library.is_java() && heartbeat_ms >= session_ms { &REFUSED } else { &TIMEOUTS };
            let fix = "Make the session at least three heartbeats long.".to_owned();
            faults.push((rule, format!("{session} is less than three times {heartbeat}"), fix));
        }
        if !file.library.is_java() && poll.number().is_some_and(|poll| poll < session_ms) {
            faults.push((&REFUSED, format!("{poll} is less than {session}"), format!("Raise {}.", poll.name)));
        }
    }
    // librdkafka adds the wait to its own timeout.
    let (wait, request) = (file.get("fetch.max.wait.ms"), file.get("request.timeout.ms"));
    if file.library.is_java() && request.number().is_some_and(|request| wait.number() >= Some(request)) {
        let fix = "Keep request.timeout.ms well above fetch.max.wait.ms.".to_owned();
        faults.push((&TIMEOUTS, format!("{request} ends an idle fetch, which takes {wait}"), fix));
    }
    faults
}

fn bootstrap(file: Reading) -> Vec<Fault> {
    let (seen, text) = (file.get("bootstrap.servers"), file.text("bootstrap.servers"));
    let servers: Vec<&str> = text.split([',', ' ']).filter(|server| !server.is_empty()).collect();
    let mut faults = Vec::new();
    if let Some(address) = servers.iter().find_map(|server| address_of(server)) {
        faults.push((&BOOTSTRAP_ADDRESS, format!("{seen} has {address}"), "Name the brokers' hosts.".to_owned()));
    }
    if servers.len() == 1 && !text.contains(['$', '{']) {
        faults.push((&BOOTSTRAP_SINGLE, format!("{seen} has one entry"), "List three brokers.".to_owned()));
    }
    faults
}

/// The host of `[PROTOCOL://]HOST[:PORT]`, unless it is a proper name.
fn address_of(server: &str) -> Option<String> {
    let server = server.rsplit(['/', '@']).next()?;
    let host = server.rsplit_once(':').map_or(server, |(host, _)| host);
    let address = [host, server].into_iter().find_map(|it| it.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    address.map(|it| it.to_string()).or(host.eq_ignore_ascii_case("localhost").then(|| "localhost".to_owned()))
}

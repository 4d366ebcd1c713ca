//! The settings that brokers run with.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::variables::is_pasteable;
use crate::formats::secrets;
use crate::guards::judge_properties;
use crate::host::{MIN_ISR, Properties, PropertyChange};
use crate::kafka::Source;
use crate::model::some_of;

const ONE_PARTITION: Rule = Rule {
    id: "cluster-one-partition",
    severity: Severity::Warning,
    title: "num.partitions is 1",
    reason: "A topic made with the default is then led by one broker and read by one consumer of a group. \
             Adding partitions later moves its keys.",
};
const CLEANER_OFF: Rule = Rule {
    id: "cluster-cleaner-off",
    severity: Severity::Critical,
    title: "Topics are compacted, and the cleaner is off",
    reason: "They grow until the disk is full.",
};
const HARD_STOP: Rule = Rule {
    id: "cluster-controlled-shutdown-off",
    severity: Severity::Warning,
    title: "Controlled shutdown is off",
    reason: "A broker then stops without handing its leaders over, and their clients wait until it is missed.",
};
const AUTO_CREATE: Rule = Rule {
    id: "cluster-auto-create-topics",
    severity: Severity::Warning,
    title: "Topics are created on first use",
    reason: "A mistyped name makes a topic that nobody reads, with settings that nobody chose.",
};
const THIN_INTERNALS: Rule = Rule {
    id: "cluster-internal-topic-defaults",
    severity: Severity::Warning,
    title: "Internal topics would be made with too few replicas",
    reason: "Consumer offsets and transactions have defaults of their own, which count when they are first used.",
};
const TOO_LARGE: Rule = Rule {
    id: "cluster-message-size",
    severity: Severity::Warning,
    title: "A producer may send more than a broker or a topic takes",
    reason: "Such a batch is refused, and no retry helps.",
};
const UNUSED_SIZE: Rule = Rule {
    id: "cluster-message-size-unused",
    severity: Severity::Note,
    title: "A broker or a topic takes much more than the producers may send",
    reason: "If it was raised for large records, the producers still refuse them.",
};
const DIFFERS: Rule = Rule {
    id: "cluster-settings-differ",
    severity: Severity::Warning,
    title: "A setting differs between brokers",
    reason: "What a client gets then depends on which broker leads.",
};
pub const RULES: &[&Rule] =
    &[&ONE_PARTITION, &CLEANER_OFF, &HARD_STOP, &AUTO_CREATE, &THIN_INTERNALS, &TOO_LARGE, &UNUSED_SIZE, &DIFFERS];

pub const UNCLEAN: &str = "unclean.leader.election.enable";
const MESSAGE_SIZE: &str = "message.max.bytes";
/// Each node has its own, or another rule compares them. Any key that ends so counts.
const OWN_TO_A_NODE: [&str; 17] = [
    "node.id",
    "broker.id",
    "broker.rack",
    "process.roles",
    "listeners",
    "listener.security.protocol.map",
    "host.name",
    "port",
    "log.dir",
    "log.dirs",
    "zookeeper.connect",
    "store.location",
    "controller.listener.names",
    "controller.quorum.bootstrap.servers",
    "kerberos.principal",
    "ssl.keystore.certificate.chain",
    "replication.throttled.rate",
];

pub fn check(case: Case, found: &mut Vec<Finding>) {
    let before = found.len();
    check_values(case, found);
    check_message_sizes(case, found);
    let proposed = found[before..].iter().filter_map(|it| it.variables.get("kmend_properties")?.as_object());
    let proposed: BTreeSet<String> = proposed.flat_map(|keys| keys.keys().cloned()).collect();
    check_differences(case, &proposed, found);
}

fn check_values(case: Case, found: &mut Vec<Finding>) {
    let expects = case.profile.audit;
    // Under KRaft it is the controller that gives a new topic its partitions.
    for id in case.node_ids().into_iter().filter(|id| case.setting(*id, "num.partitions") == Some("1")) {
        let finding = ONE_PARTITION.found(case.name(id), "num.partitions=1", "Raise it. Existing topics keep theirs.");
        found.push(finding.with_property("num.partitions", expects.partitions));
    }
    let compacted = case.topics().iter().filter(|topic| topic.has_policy("compact")).map(|topic| &topic.name);
    let compacted = some_of(compacted);
    let mut forbid = |rule: &'static Rule, key, bad: &str, good: Value, remark: &str, fix: &str| {
        for (id, _) in case.settings(key).filter(|(_, value)| value.eq_ignore_ascii_case(bad)) {
            found.push(rule.found(case.name(id), format!("{key}={bad}{remark}"), fix).with_property(key, good.clone()));
        }
    };
    if !compacted.is_empty() {
        let remark = format!(", with {compacted}");
        forbid(&CLEANER_OFF, "log.cleaner.enable", "false", true.into(), &remark, "Turn it on.");
        forbid(&CLEANER_OFF, "log.cleaner.threads", "0", 1.into(), &remark, "Turn it on.");
    }
    forbid(&HARD_STOP, "controlled.shutdown.enable", "false", true.into(), "", "Turn it on.");
    let fix = "Turn it off, once you know that no application relies on it.";
    forbid(&AUTO_CREATE, "auto.create.topics.enable", "true", false.into(), "", fix);

    for (key, least) in [
        ("offsets.topic.replication.factor", expects.replication_factor),
        ("transaction.state.log.replication.factor", expects.replication_factor),
        ("transaction.state.log.min.isr", expects.min_insync_replicas),
    ] {
        let has_room = case.snapshot().brokers.len() >= expects.replication_factor;
        for (id, value) in case.settings(key).filter(|(_, it)| has_room && it.parse().is_ok_and(|it: usize| it < least))
        {
            found.push(
                THIN_INTERNALS.found(case.name(id), format!("{key}={value}"), "Raise it.").with_property(key, least),
            );
        }
    }
}

fn check_message_sizes(case: Case, found: &mut Vec<Finding>) {
    let Some((file, request)) = case.largest_request else { return };
    let limits: Vec<(i32, u64)> =
        case.settings(MESSAGE_SIZE).filter_map(|(id, limit)| Some((id, limit.parse().ok()?))).collect();
    // One variable serves all the brokers, and must lower none.
    let raised = limits.iter().map(|(_, limit)| *limit).fold(request, u64::max);
    let mut compare = |subject: String, key: &str, limit: u64, propose: &dyn Fn(Finding) -> Finding| {
        let evidence = format!("{key}={limit}, and {file} may send {request}");
        if limit < request {
            found.push(propose(TOO_LARGE.found(
                subject,
                evidence,
                "Raise the limit, or lower the producer's request size.",
            )));
        } else if limit / 2 > request {
            found.push(UNUSED_SIZE.found(subject, evidence, "Raise the request size of producers that need it."));
        }
    };
    for (id, limit) in limits {
        compare(case.name(id), MESSAGE_SIZE, limit, &|it| it.with_property(MESSAGE_SIZE, raised));
    }
    const KEY: &str = "max.message.bytes";
    for topic in case.topics().iter().filter(|topic| topic.sets(KEY) && !topic.name.starts_with("__")) {
        let Some(limit) = topic.amount(KEY) else { continue };
        compare(topic.name.to_string(), KEY, limit, &|it| it.with_config(KEY, request));
    }
}

/// `settled` are the keys for which another rule has proposed a value.
fn check_differences(case: Case, settled: &BTreeSet<String>, found: &mut Vec<Finding>) {
    type BrokersByValue<'a> = BTreeMap<Option<&'a str>, Vec<i32>>;
    // The flag says whether any broker has set the key.
    let mut keys: BTreeMap<&str, (bool, BrokersByValue)> = BTreeMap::new();
    for (id, configs) in case.cluster.state.configs.iter().filter(|(id, _)| case.snapshot().brokers.contains(id)) {
        for (key, config) in configs.iter().filter(|(_, config)| !config.sensitive) {
            let (is_set, values) = keys.entry(key).or_default();
            *is_set |= config.source != Source::Default;
            values.entry(config.value.as_deref().map(str::trim)).or_default().push(*id);
        }
    }
    // Defaults alone differ only between Kafka's versions.
    for (key, (_, values)) in keys.into_iter().filter(|(_, (is_set, values))| *is_set && values.len() > 1) {
        if OWN_TO_A_NODE.iter().any(|own| key.strip_suffix(own).is_some_and(|it| it.is_empty() || it.ends_with('.'))) {
            continue;
        }
        let mut values = Vec::from_iter(values);
        values.sort_by_key(|(_, ids)| std::cmp::Reverse(ids.len()));
        let shown = |(value, ids): &(Option<&str>, Vec<i32>)| {
            let setting = value.map_or("unset".to_owned(), |value| secrets::mask(&format!("{key}={value}")));
            format!(
                "{} on {}",
                setting.trim_start_matches(&format!("{key}=")),
                some_of(ids.iter().map(|id| case.name(*id)))
            )
        };
        let evidence = values.iter().take(4).map(shown).collect::<Vec<_>>().join("; ");
        let finding = DIFFERS.found(key, evidence, "Choose one value, and set it in kmend_properties.");
        let is_taken = settled.contains(key) || case.declared.contains(key) || case.profile_sets(key);
        let is_open = !is_taken && ![UNCLEAN, MIN_ISR].contains(&key);
        found.push(match is_open.then(|| usual_value(case, key, &values)).flatten() {
            Some(value) => finding.with_property(key, value),
            None => finding,
        });
    }
}

/// That of most brokers, unless it is a matter of security or a guard would object to giving it to the others.
fn usual_value<'a>(case: Case, key: &str, values: &[(Option<&'a str>, Vec<i32>)]) -> Option<&'a str> {
    let [(Some(usual), most), others @ ..] = values else { return None };
    let is_harmless = |(value, ids): &(Option<&str>, Vec<i32>)| {
        let (from, to) = (value.map(str::to_owned), Some(usual.to_string()));
        let change = PropertyChange { key: key.to_owned(), from, to, is_shadowed: false, was_on_disk: false };
        let next = Properties::from([(key.to_owned(), usual.to_string())]);
        ids.len() < most.len() && judge_properties(&[change], &next, ids[0], &case.cluster.state).0.is_empty()
    };
    let is_security =
        ["ssl.", "sasl.", "super.users", "allow.everyone", "principal."].iter().any(|it| key.contains(it));
    (!is_security && is_pasteable(key, &json!(usual)) && others.iter().all(is_harmless)).then_some(usual)
}

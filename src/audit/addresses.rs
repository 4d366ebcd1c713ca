//! How nodes are reached, and how they reach ZooKeeper.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use crate::host::{Properties, listeners};

const ADVERTISED: Rule = Rule {
    id: "cluster-advertised-address",
    severity: Severity::Warning,
    title: "A listener is advertised as an address or as localhost",
    reason: "Clients dial what is advertised. An address ties the broker to one machine, and seldom matches a \
             certificate; localhost leads a client to itself.",
};
const PLAINTEXT: Rule = Rule {
    id: "cluster-plaintext-listener",
    severity: Severity::Warning,
    title: "A listener has no TLS",
    reason: "Anyone on the network can read its records, and without SASL can also write and delete them.",
};
const ONE_SERVER: Rule = Rule {
    id: "cluster-zookeeper-one-server",
    severity: Severity::Warning,
    title: "zookeeper.connect names one server",
    reason: "While that server is down the broker has no session, and drops out of the cluster.",
};
const NO_CHROOT: Rule = Rule {
    id: "cluster-zookeeper-no-chroot",
    severity: Severity::Note,
    title: "zookeeper.connect has no chroot",
    reason: "Clusters that share an ensemble each need one.",
};
const CHROOTS_DIFFER: Rule = Rule {
    id: "cluster-zookeeper-differs",
    severity: Severity::Critical,
    title: "Brokers differ in zookeeper.connect",
    reason: "With another chroot or ensemble a broker belongs to another cluster, and refuses to start on its data.",
};
pub const RULES: &[&Rule] = &[&ADVERTISED, &PLAINTEXT, &ONE_SERVER, &NO_CHROOT, &CHROOTS_DIFFER];

const LISTENER_KEYS: [&str; 4] =
    ["listeners", "advertised.listeners", "listener.security.protocol.map", "controller.listener.names"];

pub fn check(case: Case, found: &mut Vec<Finding>) {
    for id in case.node_ids() {
        let setting = |key: &str| Some((key.to_owned(), case.setting(id, key)?.to_owned()));
        let properties: Properties = LISTENER_KEYS.into_iter().filter_map(setting).collect();
        let is_known = !properties.is_empty() || case.nodes.contains_key(&id);
        for listener in listeners(&properties).into_iter().filter(|_| is_known) {
            let name = &listener.name;
            if let Some(host) = listener.advertised_host.filter(|host| !listener.is_controller && is_no_name(host)) {
                let fix = "Advertise each host's name in its own kmend_properties, and apply with --allow identity.";
                found.push(ADVERTISED.found(case.name(id), format!("{name} is advertised as {host}"), fix));
            }
            if listener.protocol.ends_with("PLAINTEXT") {
                let evidence = format!("{name} on port {} speaks {}", listener.port, listener.protocol);
                let fix = "Add an SSL or SASL_SSL listener, move its users over, then remove this one.";
                found.push(PLAINTEXT.found(case.name(id), evidence, fix));
            }
        }
    }
    check_zookeeper(case, found);
}

fn is_no_name(host: &str) -> bool {
    host.parse::<IpAddr>().is_ok() || host.split('.').next().is_some_and(|it| it.eq_ignore_ascii_case("localhost"))
}

fn servers_and_chroot(connect: &str) -> (BTreeSet<String>, &str) {
    let (servers, chroot) = connect.split_once('/').unwrap_or((connect, ""));
    let servers = servers.split(',').map(|server| server.trim().trim_end_matches(":2181").to_lowercase());
    (servers.filter(|server| !server.is_empty()).collect(), chroot.trim().trim_end_matches('/'))
}

fn check_zookeeper(case: Case, found: &mut Vec<Finding>) {
    const KEY: &str = "zookeeper.connect";
    // A running broker with another chroot would be in another cluster, so it is in the files that one shows.
    let in_file = |id| case.broker(id)?.node.properties.get(KEY).map(String::as_str);
    let all: Vec<(i32, &str)> = case
        .settings(KEY)
        .filter(|(id, _)| case.setting(*id, "process.roles").is_none())
        .map(|(id, running)| (id, in_file(id).unwrap_or(running)))
        .collect();
    let differ = all.iter().map(|(_, connect)| servers_and_chroot(connect)).collect::<BTreeSet<_>>().len() > 1;
    for (id, connect) in all {
        let (servers, chroot) = servers_and_chroot(connect);
        let mut report =
            |rule: &'static Rule, fix| found.push(rule.found(case.name(id), format!("{KEY}={connect}"), fix));
        if servers.len() == 1 {
            report(&ONE_SERVER, "Name every server of an ensemble of three or five; apply with --allow identity.");
        }
        if chroot.is_empty() {
            report(
                &NO_CHROOT,
                "Give the next cluster on this ensemble one. Do not add one to a cluster that has data.",
            );
        }
        if differ {
            report(&CHROOTS_DIFFER, "Give every broker the same value; apply with --allow identity.");
        }
    }
}

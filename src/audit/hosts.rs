//! What a host gives its node: memory, descriptors, maps and a link, and who else wants them.

use serde_json::json;

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::size::units::show_binary;
use crate::engine::NodeEvidence;
use crate::formats::jvm;
use crate::modules::largest_heap;

const NEIGHBOUR: Rule = Rule {
    id: "host-heavy-neighbour",
    severity: Severity::Warning,
    title: "Another heavy service runs on a broker's host",
    reason: "It takes page cache and disk time from the broker, and a fault of the host reaches both.",
};
const SLOW_LINK: Rule = Rule {
    id: "host-slow-link",
    severity: Severity::Warning,
    title: "A link is slower than 1 Gbit/s",
    reason: "Producers, consumers and replication share it, and a broker that restarts may never catch up.",
};
const DESCRIPTORS: Rule = Rule {
    id: "host-descriptors",
    severity: Severity::Critical,
    title: "Open files are near their limit",
    reason: "At the limit a broker refuses connections, and stops when it next opens a segment.",
};
const MEMORY_MAPS: Rule = Rule {
    id: "host-memory-maps",
    severity: Severity::Critical,
    title: "Memory maps are near their limit",
    reason: "Each segment maps two index files, and a broker that runs out of maps dies.",
};
const HEAP: Rule = Rule {
    id: "host-heap-starves-cache",
    severity: Severity::Warning,
    title: "The heap takes more than half of the memory",
    reason: "Kafka serves consumers and followers from the page cache. With little left, reads go to the disks.",
};
const SWAPPINESS: Rule = Rule {
    id: "host-swappiness-zero",
    severity: Severity::Warning,
    title: "vm.swappiness is 0",
    reason: "When memory runs short, the kernel would rather kill the broker than swap at all.",
};
pub const RULES: &[&Rule] = &[&NEIGHBOUR, &SLOW_LINK, &DESCRIPTORS, &MEMORY_MAPS, &HEAP, &SWAPPINESS];

const NEAR_PERCENT: u64 = 80;
/// A service that holds more than this share of the memory is heavy, whatever it is.
const HEAVY_SHARE: u64 = 10;
const USUAL_HEAP: u64 = 6 << 30;

pub fn check(case: Case, found: &mut Vec<Finding>) {
    let descriptors =
        |it: &NodeEvidence| Some((it.usage.as_ref()?.descriptors, it.node.process.as_ref()?.open_files.0));
    for (host, evidence, limit) in near_limit(case, descriptors, case.profile.nofile) {
        found.push(DESCRIPTORS.found(host, evidence, "Raise the limit.").setting("kmend_nofile", limit));
    }
    let maps = |it: &NodeEvidence| Some((it.usage.as_ref()?.memory_maps, it.max_map_count?));
    for (host, evidence, limit) in near_limit(case, maps, case.profile.max_map_count) {
        let finding = MEMORY_MAPS.found(host, evidence, "Raise vm.max_map_count.");
        found.push(finding.setting("kmend_sysctl", json!({ "vm.max_map_count": limit })));
    }
    for node in case.cluster.nodes.iter().filter(|node| node.swappiness == Some(0)) {
        let finding = SWAPPINESS.found(&node.node.host, "vm.swappiness=0", "Set it to 1.");
        found.push(finding.setting("kmend_sysctl", json!({ "vm.swappiness": 1 })));
    }
    // One variable serves all the brokers, so it must fit the smallest.
    let heap = case.brokers().map(|broker| largest_heap(broker.memory)).fold(USUAL_HEAP, u64::min);
    for broker in case.brokers() {
        let host = &broker.node.host;
        if broker.heap > (broker.memory / 2).max(heap) {
            let evidence =
                format!("a heap of {} in {}", show_binary(broker.heap as f64), show_binary(broker.memory as f64));
            let finding = HEAP.found(host, evidence, "Shrink the heap, or add memory.");
            found.push(finding.setting("kmend_heap", jvm::size_text(heap)));
        }
        if let Some(link) = broker.link.as_ref().filter(|link| link.megabits < 1000) {
            let evidence = format!("{} runs at {} Mbit/s", link.name, link.megabits);
            found.push(SLOW_LINK.found(host, evidence, "Check the cable and what the port negotiated, or upgrade it."));
        }
        for service in broker.services.iter().filter(|it| it.is_server || it.bytes > broker.memory / HEAVY_SHARE) {
            let evidence = match service.is_server {
                true => format!("{} runs here", service.name),
                false => {
                    format!(
                        "{} holds {} of {}",
                        service.name,
                        show_binary(service.bytes as f64),
                        show_binary(broker.memory as f64)
                    )
                }
            };
            found.push(NEIGHBOUR.found(host, evidence, "Move it to another host."));
        }
    }
}

/// Each host that is near a limit, with the evidence, and one new limit that lowers no host's.
fn near_limit<'a>(
    case: Case<'a>,
    used_and_limit: impl Fn(&NodeEvidence) -> Option<(u64, u64)>,
    least: Option<u64>,
) -> Vec<(&'a str, String, u64)> {
    let all = || case.cluster.nodes.iter().filter_map(|node| Some((node, used_and_limit(node)?)));
    let near = || all().filter(|(_, (used, limit))| used.saturating_mul(100) >= limit.saturating_mul(NEAR_PERCENT));
    let doubled = near().map(|(_, (_, limit))| limit.saturating_mul(2));
    let raised = doubled.chain(all().map(|(_, (_, limit))| limit)).chain(least).max().unwrap_or(0);
    near().map(|(node, (used, limit))| (&*node.node.host, format!("{used} of {limit} are in use"), raised)).collect()
}

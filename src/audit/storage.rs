//! Where a node's data lies, and how full that is.

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::java::apache_version;
use super::size::units::show_binary;
use crate::engine::NodeEvidence;
use crate::host::{Folder, is_within};

const TEMPORARY: Rule = Rule {
    id: "host-data-in-tmp",
    severity: Severity::Critical,
    title: "Data lies in a temporary folder",
    reason: "The system deletes old files there, or all of them at boot.",
};
const NETWORK: Rule = Rule {
    id: "host-data-on-network",
    severity: Severity::Warning,
    title: "Data lies on a network store",
    reason: "It is slower and less steady than a local disk, and one fault of the store can reach every replica. \
             On NFS a broker can also crash when it deletes a partition.",
};
const SYSTEM_DISK: Rule = Rule {
    id: "host-data-on-system-disk",
    severity: Severity::Warning,
    title: "Data shares a disk with the system",
    reason: "Other writes break up Kafka's long ones, and a full disk takes the host down with the broker.",
};
const LOG_DISK: Rule = Rule {
    id: "host-data-with-logs",
    severity: Severity::Warning,
    title: "Data shares a disk with application logs",
    reason: "Logs grow fastest when something is wrong, and then take the broker's space and disk time.",
};
const FILE_SYSTEM: Rule = Rule {
    id: "host-file-system",
    severity: Severity::Warning,
    title: "Data lies on neither XFS nor ext4",
    reason: "Kafka is tested and tuned on those two.",
};
const ZFS: Rule = Rule {
    id: "host-zfs",
    severity: Severity::Note,
    title: "Data lies on ZFS",
    reason: "It works, but it caches apart from the page cache that Kafka counts on.",
};
const SINGLE_DISK: Rule = Rule {
    id: "host-single-disk",
    severity: Severity::Note,
    title: "One data disk, with no RAID",
    reason: "That disk bounds the broker's speed, and after its loss every replica on it must be copied again.",
};
const PARITY_RAID: Rule = Rule {
    id: "host-parity-raid",
    severity: Severity::Note,
    title: "Data lies on parity RAID",
    reason: "Parity slows writes, and a rebuild can slow the broker until it drops out of its ISRs.",
};
const SAME_DEVICE: Rule = Rule {
    id: "host-log-dirs-share-device",
    severity: Severity::Warning,
    title: "Several log.dirs lie on one device",
    reason: "Kafka takes each for a disk of its own. They add no speed or space, and they fail together.",
};
const TIERED: Rule = Rule {
    id: "host-log-dirs-with-tiering",
    severity: Severity::Critical,
    title: "Several log.dirs with tiered storage",
    reason: "Before Kafka 3.8 a broker refuses to start with both.",
};
const FILLING: Rule = Rule {
    id: "host-disk-filling",
    severity: Severity::Critical,
    title: "A data disk is 80% full or more",
    reason: "A full disk takes its folder offline, and a broker with no folder left stops.",
};
const UNEVEN: Rule = Rule {
    id: "host-disks-uneven",
    severity: Severity::Warning,
    title: "Data disks are unevenly filled",
    reason: "Kafka places partitions by count, not by size, so the fullest disk runs out while others have room.",
};
pub const RULES: &[&Rule] = &[
    &TEMPORARY,
    &NETWORK,
    &SYSTEM_DISK,
    &LOG_DISK,
    &FILE_SYSTEM,
    &ZFS,
    &SINGLE_DISK,
    &PARITY_RAID,
    &SAME_DEVICE,
    &TIERED,
    &FILLING,
    &UNEVEN,
];

const TEMPORARY_FOLDERS: [&str; 4] = ["/tmp", "/var/tmp", "/dev/shm", "/run"];
const FULL_PERCENT: u64 = 80;
const UNEVEN_POINTS: u64 = 20;
const MOVE: &str = "Move the data to a local XFS or ext4 disk of its own, one broker at a time.";

pub fn check(case: Case, found: &mut Vec<Finding>) {
    for node in &case.cluster.nodes {
        node.data.iter().for_each(|folder| check_folder(node, folder, found));
    }
    case.brokers().for_each(|broker| check_layout(broker, found));
    check_balance(case, found);
}

/// Those of a broker's folders that hold partitions.
pub fn log_dirs(broker: &NodeEvidence) -> Vec<&Folder> {
    let paths = broker.node.log_dirs(&broker.node.properties);
    paths.iter().filter_map(|path| broker.data.iter().find(|folder| folder.path == *path)).collect()
}

fn check_folder(node: &NodeEvidence, folder: &Folder, found: &mut Vec<Finding>) {
    let path = &folder.path;
    let mut report =
        |rule: &'static Rule, evidence: String, fix| found.push(rule.found(&node.node.host, evidence, fix));
    let is_under = |top: &&str| is_within(path, top) || is_within(&folder.real_path, top);
    if let Some(top) = TEMPORARY_FOLDERS.into_iter().find(is_under) {
        report(&TEMPORARY, format!("{path} is under {top}"), MOVE);
    }
    match (&folder.network, folder.file_system.as_str()) {
        (Some(store), _) => report(&NETWORK, format!("{path} is on {store}"), MOVE),
        (_, "xfs" | "ext4") => {}
        (_, "zfs") => report(&ZFS, format!("{path} is on zfs"), "Bound zfs_arc_max so that the heap keeps its memory."),
        (_, other) => report(&FILE_SYSTEM, format!("{path} is on {other}"), MOVE),
    }
    if let Some(level) = folder.raid.as_ref().filter(|level| ["raid4", "raid5", "raid6"].contains(&level.as_str())) {
        report(&PARITY_RAID, format!("{path} is on {level}"), "Prefer RAID 10, or one folder for each disk.");
    }
    if let Some(percent) = folder.percent_full().filter(|percent| *percent >= FULL_PERCENT) {
        let evidence = format!("{path} is {percent}% full, with {} left", show_binary(folder.free_bytes as f64));
        report(&FILLING, evidence, "Add disks or brokers, or shorten the retention of the largest topics.");
    }
}

fn check_layout(broker: &NodeEvidence, found: &mut Vec<Finding>) {
    let (node, folders) = (&broker.node, log_dirs(broker));
    let mut report = |rule: &'static Rule, evidence: String, fix| found.push(rule.found(&node.host, evidence, fix));
    for (at, folder) in folders.iter().enumerate() {
        let sharing = |other: &&Folder| folder.shares_a_disk_with(other);
        let evidence = |other: &Folder| format!("{} shares a disk with {}", folder.path, other.path);
        if let Some(root) = broker.root.iter().find(sharing) {
            report(&SYSTEM_DISK, evidence(root), MOVE);
        }
        if let Some(logs) = broker.application_logs.iter().find(sharing) {
            report(&LOG_DISK, evidence(logs), "Keep the logs and the data on different disks.");
        }
        if let Some(other) = folders[..at].iter().copied().find(sharing) {
            report(&SAME_DEVICE, evidence(other), "Keep one folder on each disk or array.");
        }
    }
    let is_plain = |folder: &&Folder| folder.raid.is_none() && folder.network.is_none() && folder.disks.len() == 1;
    if let Some(first) =
        folders.first().filter(|first| folders.iter().all(|it| is_plain(it) && it.disks == first.disks))
    {
        let evidence = format!("all data is on {}", first.disks.iter().cloned().collect::<String>());
        report(&SINGLE_DISK, evidence, "If that matters, use RAID 10, or several disks with one folder each.");
    }
    let is_tiered = node
        .properties
        .get("remote.log.storage.system.enable")
        .is_some_and(|on| on.trim().eq_ignore_ascii_case("true"));
    let version = broker.kafka_version.as_deref().filter(|it| apache_version(it).is_some_and(|it| it < (3, 8)));
    if let (true, Some(version), count @ 2..) = (is_tiered, version, node.log_dirs(&node.properties).len()) {
        let evidence = format!("Kafka {version} has {count} log.dirs and remote.log.storage.system.enable=true");
        report(&TIERED, evidence, "Upgrade to Kafka 3.8 or later, or keep to one folder.");
    }
}

/// Every folder against the emptiest, on the same broker or another.
fn check_balance(case: Case, found: &mut Vec<Finding>) {
    let fills = case.brokers().flat_map(|broker| {
        log_dirs(broker)
            .into_iter()
            .filter_map(|folder| Some((folder.percent_full()?, &broker.node.host, &folder.path)))
    });
    let fills: Vec<_> = fills.collect();
    let Some((least, emptiest, its_path)) = fills.iter().min() else { return };
    for (percent, host, path) in fills.iter().filter(|(percent, ..)| percent - least > UNEVEN_POINTS) {
        let evidence = format!("{path} is {percent}% full, and {its_path} on {emptiest} {least}%");
        found.push(UNEVEN.found(
            *host,
            evidence,
            "Move large partitions to the emptier disks with kafka-reassign-partitions.",
        ));
    }
}

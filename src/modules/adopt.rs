//! Today's settings, as variables of the built-in roles that would change nothing.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{kafka_flags, kafka_limits, kafka_properties, kafka_sysctl};
use crate::formats::{jvm, secrets};
use crate::host::{Node, View, Viewed, all, attempt, is_heap_flag};

pub type Adopted = BTreeMap<&'static str, Value>;

const KERNEL_KEYS: [&str; 13] = [
    "vm.swappiness",
    "vm.max_map_count",
    "vm.dirty_ratio",
    "vm.dirty_bytes",
    "vm.dirty_background_ratio",
    "vm.dirty_background_bytes",
    "fs.file-max",
    "net.core.somaxconn",
    "net.core.netdev_max_backlog",
    "net.core.rmem_max",
    "net.core.wmem_max",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_wmem",
];

/// Parts of the keys that say who a node is, where it lives and whom it trusts. Those are no tuning.
#[rustfmt::skip]
const OWN_KEYS: [&str; 16] = [
    "listener", "ssl.", "sasl.", "security.", "super.users", "authorizer.", "config.providers", "zookeeper.connect",
    "controller.quorum.", "process.roles", "node.id", "broker.id", "broker.rack", "log.dir", "host.name", "inter.broker.",
];

pub fn adopt(view: &mut View) -> Viewed<Adopted> {
    let nodes = view.chosen_nodes()?;
    let Some(node) = nodes.iter().max_by_key(|node| node.is_broker()) else { return Ok(Adopted::new()) };
    let (limit, kernel) = (open_files(view, node), kernel_values(view));
    let (flags, properties) = (flags(view, node, &nodes), properties(view, node, &nodes));
    let (heap, flags) = flags?;
    Ok(Adopted::from([
        ("kmend_nofile", json!(limit?)),
        ("kmend_sysctl", json!(kernel?)),
        ("kmend_heap", json!(heap)),
        ("kmend_jvm_flags", json!(flags)),
        ("kmend_properties", json!(properties?)),
    ]))
}

/// Whether a module would find nothing to change or to object to.
fn is_settled<T>(view: &mut View, reach: impl FnOnce(&mut View) -> Viewed<T>) -> Viewed<bool> {
    let reached = attempt(reach(view));
    let (edits, trips) = (std::mem::take(&mut view.effects.edits), std::mem::take(&mut view.effects.trips));
    Ok(reached?.is_ok() && edits.changes().next().is_none() && trips.is_empty())
}

/// Secrets stay on the host, and so does text that would be taken for a template.
fn may_be_copied(setting: &str) -> bool {
    secrets::mask(setting) == setting && !setting.contains('{')
}

fn open_files(view: &mut View, node: &Node) -> Viewed<Option<u64>> {
    let (unit, account) = (view.unit_files(&node.unit), view.account_of(node));
    let (soft, hard) = view.login_open_files(&account?)?;
    let limits = [unit?.open_files().map(|((soft, _), _)| soft), soft.map(|it| it.value), hard.map(|it| it.value)];
    let Some(least) = limits.into_iter().min().flatten().filter(|least| *least != u64::MAX) else { return Ok(None) };
    Ok(is_settled(view, |view| kafka_limits::raise(view, least))?.then_some(least))
}

/// Only those that a file sets too: to pin one of the kernel's defaults would be a change.
fn kernel_values(view: &mut View) -> Viewed<BTreeMap<&'static str, String>> {
    let adopted = all(KERNEL_KEYS.map(|key| {
        let Some(value) = view.kernel(key)?.map(|value| value.replace('\t', " ")) else { return Ok(None) };
        let goal = kafka_sysctl::Goal::Exactly(value.clone());
        Ok(is_settled(view, |view| kafka_sysctl::reach(view, key, &goal))?.then_some((key, value)))
    }))?;
    Ok(adopted.into_iter().flatten().collect())
}

/// The heap if it has one size, and the other tuning flags.
fn flags(view: &mut View, node: &Node, nodes: &[Node]) -> Viewed<(Option<String>, Vec<String>)> {
    let now = view.launch(node)?.flags();
    let mut kept = Vec::new();
    for flag in now.iter().filter(|flag| ["-XX:", "-Xm", "-Xss"].iter().any(|prefix| flag.starts_with(prefix))) {
        let meant = nodes.iter().filter(|node| node.is_broker() || !is_heap_flag(flag));
        let set =
            |view: &mut View| all(meant.map(|node| kafka_flags::set_flags(view, node, std::slice::from_ref(flag))));
        let is_tuning = may_be_copied(flag) && !flag.contains('/') && (node.is_broker() || !is_heap_flag(flag));
        if is_tuning && !kept.contains(flag) && is_settled(view, set)? {
            kept.push(flag.clone());
        }
    }
    let size = |key| jvm::effective(&kept, key)?.strip_prefix(key).and_then(jvm::parse_size);
    let heap = size("-Xmx").filter(|most| size("-Xms") == Some(*most)).map(jvm::size_text);
    kept.retain(|flag| heap.is_none() || !is_heap_flag(flag));
    Ok((heap, kept))
}

fn properties(view: &mut View, node: &Node, nodes: &[Node]) -> Viewed<BTreeMap<String, String>> {
    let tuning = node.properties.iter().filter(|(key, value)| {
        let is_plain = key.is_ascii() && !secrets::is_secret_key(key) && may_be_copied(&format!("{key}={value}"));
        is_plain && !OWN_KEYS.iter().any(|part| key.contains(part))
    });
    let adopted = all(tuning.map(|(key, value)| {
        let goals = |_| Ok([(key.clone(), kafka_properties::Goal::Declared(value.clone()))].into());
        let set = |view: &mut View| all(nodes.iter().map(|node| kafka_properties::tune(view, node, goals)));
        Ok(is_settled(view, set)?.then(|| (key.clone(), value.clone())))
    }))?;
    Ok(adopted.into_iter().flatten().collect())
}

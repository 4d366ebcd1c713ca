//! Facts about memory, processors and disks.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Value, json};

use super::{Facts, Sources, fields};
use crate::host::record::{after, numbers_after};

/// A word in the firmware's product or vendor, and Ansible's name for that hypervisor.
const HYPERVISORS: [(&str, &str); 11] = [
    ("OpenStack", "openstack"),
    ("VMware", "VMware"),
    ("HVM domU", "xen"),
    ("Xen", "xen"),
    ("VirtualBox", "virtualbox"),
    ("Virtual Machine", "VirtualPC"),
    ("KVM", "kvm"),
    ("QEMU", "kvm"),
    ("Amazon EC2", "kvm"),
    ("Google", "kvm"),
    ("DigitalOcean", "kvm"),
];

pub fn facts(sources: &Sources) -> Value {
    let [product, vendor] = ["product_name", "sys_vendor"].map(|it| sources.text(&format!("/sys/class/dmi/id/{it}")));
    let container =
        sources.text("/run/systemd/container").lines().next().or(sources.has("/.dockerenv").then_some("docker"));
    let hypervisor = HYPERVISORS.iter().find(|(word, _)| product.contains(word) || vendor.contains(word));
    let guest_of = container.or(hypervisor.map(|(_, name)| *name));
    let facts = json!({
        "uptime_seconds": sources.text("/proc/uptime").split('.').next().and_then(|it| it.parse::<u64>().ok()),
        "product_name": if product.is_empty() { "NA" } else { product },
        "system_vendor": if vendor.is_empty() { "NA" } else { vendor },
        "virtualization_type": guest_of.unwrap_or("NA"),
        "virtualization_role": guest_of.map_or("NA", |_| "guest"),
        "mounts": sources.text("/proc/mounts").lines().filter_map(|line| mount(sources, line)).collect::<Value>(),
        "lvm": lvm(sources),
    });
    [facts, memory(sources), processors(sources)].into_iter().flat_map(fields).collect()
}

fn memory(sources: &Sources) -> Value {
    let [total, free, buffers, cached, swap, free_swap, cached_swap] =
        ["MemTotal:", "MemFree:", "Buffers:", "Cached:", "SwapTotal:", "SwapFree:", "SwapCached:"]
            .map(|key| numbers_after::<i64>(sources.text("/proc/meminfo"), key).first().map_or(0, |kib| kib / 1024));
    let spare = free + buffers + cached;
    json!({
        "memtotal_mb": total, "memfree_mb": free, "swaptotal_mb": swap, "swapfree_mb": free_swap,
        "memory_mb": {
            "real": { "total": total, "used": total - free, "free": free },
            "nocache": { "free": spare, "used": total - spare },
            "swap": { "total": swap, "free": free_swap, "used": swap - free_swap, "cached": cached_swap },
        },
    })
}

fn processors(sources: &Sources) -> Value {
    let lines = sources.text("cpus").lines().filter_map(|line| line.split_once(':'));
    let lines: Vec<(&str, &str)> = lines.map(|(key, value)| (key.trim(), value.trim())).collect();
    let values = |keys: &'static [&str]| lines.iter().filter(|(key, _)| keys.contains(key)).map(|(_, value)| *value);
    let number = |key| values(key).next().and_then(|it| it.parse::<u16>().ok()).map_or(1, usize::from).max(1);
    // ARM's kernels name no sockets, so each processor counts as one.
    let sockets = values(&["physical id"]).collect::<BTreeSet<_>>().len();
    let sockets = if sockets == 0 { values(&["processor"]).count() } else { sockets };
    let cores = number(&["cpu cores"]);
    let threads = (number(&["siblings"]) as f64 / cores as f64).round_ties_even() as usize;
    let allowed = after(sources.text("/proc/self/status"), "Cpus_allowed:").unwrap_or_default();
    json!({
        "processor": values(&["processor", "vendor_id", "model name"]).collect::<Vec<_>>(),
        "processor_count": sockets,
        "processor_cores": cores,
        "processor_threads_per_core": threads,
        "processor_vcpus": sockets * cores * threads,
        "processor_nproc": allowed.chars().filter_map(|digit| digit.to_digit(16)).map(u32::count_ones).sum::<u32>(),
    })
}

fn unescaped(field: &str) -> String {
    static OCTAL: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\\([01][0-7]{2})").expect("a fixed pattern"));
    let character = |code: &Captures| u8::from_str_radix(&code[1], 8).map_or('?', char::from).to_string();
    OCTAL.replace_all(field, character).into_owned()
}

/// None for a file system that has no device or server.
fn mount(sources: &Sources, line: &str) -> Option<Value> {
    let [device, escaped, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
    if !device.starts_with('/') && !device.contains(":/") || kind == "none" {
        return None;
    }
    let at = unescaped(escaped);
    let shows_a_part = |line: &str| {
        let mut fields = line.split(' ').skip(3);
        fields.next() != Some("/") && fields.next() == Some(escaped)
    };
    let is_bound = sources.text("/proc/self/mountinfo").lines().any(shows_a_part);
    let devices = || sources.text("devices").lines().filter_map(|line| line.split_once(' '));
    let number = devices().find(|(_, name)| *name == device).map(|(number, _)| number);
    let uuid =
        devices().filter(|(it, _)| Some(*it) == number).find_map(|(_, it)| it.strip_prefix("/dev/disk/by-uuid/"));
    let mut mount = fields(json!({
        "mount": at, "device": unescaped(device), "fstype": kind, "dump": 0, "passno": 0,
        "options": format!("{options}{}", if is_bound { ",bind" } else { "" }),
    }));
    mount.extend(sources.text("sizes").lines().find_map(|line| sizes(line, &at)).unwrap_or_default());
    mount.insert("uuid".to_owned(), uuid.unwrap_or("N/A").into());
    Some(mount.into())
}

fn sizes(line: &str, at: &str) -> Option<Facts> {
    let numbers = line.strip_suffix(at)?.strip_suffix(' ')?.split(' ').map(|it| it.parse().ok());
    let [unit, block, blocks, free, inodes, free_inodes]: [u64; 6] =
        numbers.collect::<Option<Vec<_>>>()?.try_into().ok()?;
    Some(fields(json!({
        "size_total": unit.saturating_mul(blocks), "size_available": unit.saturating_mul(free),
        "block_size": block, "block_total": blocks, "block_available": free, "block_used": blocks.saturating_sub(free),
        "inode_total": inodes, "inode_available": free_inodes, "inode_used": inodes.saturating_sub(free_inodes),
    })))
}

/// Null if the host has LVM and the probe did not ask it.
fn lvm(sources: &Sources) -> Value {
    let table = |name, columns: &[&str]| -> Facts {
        let row = |cells: &str| columns.iter().copied().zip(cells.split(',')).collect::<Value>();
        let rows = sources.text(name).lines().filter_map(|line| line.trim().split_once(','));
        rows.map(|(name, cells)| (name.to_owned(), row(cells))).collect()
    };
    match (sources.has("has-lvm"), sources.has("vgs")) {
        (false, _) => "N/A".into(),
        (true, false) => Value::Null,
        (true, true) => json!({
            "lvs": table("lvs", &["size_g", "vg"]),
            "vgs": table("vgs", &["size_g", "free_g", "num_lvs", "num_pvs"]),
            "pvs": table("pvs", &["size_g", "free_g", "vg"]),
        }),
    }
}

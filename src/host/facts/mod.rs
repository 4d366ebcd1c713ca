//! The facts that `gather_facts` and `setup` offer, under Ansible's names. One probe reads them all.

mod custom;
mod hardware;
mod network;
mod system;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::bytes::Regex;
use serde_json::Value;

use super::record::records;
use super::scripts::compact;
use super::view::{View, Viewed};
use crate::ssh::quote;

/// By name, without `ansible_`.
pub type Facts = serde_json::Map<String, Value>;

pub const CUSTOM_FACTS: &str = "/etc/ansible/facts.d";

impl View<'_> {
    /// What a play starts with.
    pub fn facts(&mut self) -> Viewed<Value> {
        // As a trial it is not read again, so the apply sees the free memory that its preview saw.
        Ok(parse_facts(&self.trial(facts_script(CUSTOM_FACTS, false))?.stdout).into())
    }
}

pub fn facts_script(custom_folder: &str, with_lvm: bool) -> String {
    let slow = if with_lvm { "yes" } else { "''" };
    format!("{}k_facts {} {slow} 2>/dev/null", compact(include_str!("probe.sh")), quote(custom_folder))
}

pub fn parse_facts(output: &[u8]) -> Facts {
    let mut sources = Sources::default();
    for (kind, record) in records(output) {
        match kind.as_str() {
            "files" => sources.add_files(record.rest()),
            _ => drop(sources.0.insert(kind, record.rest())),
        }
    }
    let mut facts = sources.facts();
    facts.insert("local".to_owned(), custom::facts(output).into());
    facts
}

/// The files that the probe printed, by path, and its commands' output, by the name of the record.
#[derive(Default)]
struct Sources<'a>(BTreeMap<String, &'a [u8]>);

impl<'a> Sources<'a> {
    fn add_files(&mut self, printed: &'a [u8]) {
        static HEADER: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?:\A|\n)==> (/[^\n]+) <==\n").expect("a fixed pattern"));
        let names = HEADER.captures_iter(printed).map(|header| String::from_utf8_lossy(&header[1]).into_owned());
        for (name, content) in names.zip(HEADER.split(printed).skip(1)) {
            self.0.entry(name).or_insert(content);
        }
    }

    fn facts(&self) -> Facts {
        let parts = [system::facts(self), hardware::facts(self)].map(fields).into_iter().flatten();
        let mut facts: Facts = parts.filter(|(_, value)| !value.is_null()).collect();
        // An interface may be called anything, and must not take another fact's place.
        network::facts(self).into_iter().for_each(|(name, value)| _ = facts.entry(name).or_insert(value));
        facts
    }

    fn bytes(&self, name: &str) -> &'a [u8] {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// Trimmed, and empty if the host has none.
    fn text(&self, name: &str) -> &'a str {
        self.bytes(name).utf8_chunks().next().map_or("", |chunk| chunk.valid().trim())
    }

    fn has(&self, path: &str) -> bool {
        self.0.contains_key(path) || self.text("present").lines().any(|line| line == path)
    }
}

fn fields(object: Value) -> Facts {
    if let Value::Object(fields) = object { fields } else { Facts::new() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn facts_of(sources: &[(&str, &str)]) -> Value {
        Sources(sources.iter().map(|(name, text)| ((*name).to_owned(), text.as_bytes())).collect()).facts().into()
    }

    #[test]
    fn facts_have_ansibles_names_and_types() {
        let cpu = |id: u32| format!("processor\t: {id}\nphysical id\t: {}\nsiblings\t: 2\ncpu cores\t: 1\n", id / 2);
        let facts = facts_of(&[
            ("/proc/meminfo", "MemTotal: 8388608 kB"),
            ("/etc/os-release", "ID=\"rocky\"\nVERSION_ID=\"9.4\"\nVERSION=\"9.4 (Blue Onyx)\""),
            ("/sys/fs/selinux/enforce", "1"),
            ("/sys/class/dmi/id/sys_vendor", "Amazon EC2\n"),
            ("/proc/self/status", "Cpus_allowed:\t1,00000003"),
            ("present", "/usr/bin/dnf\n/usr/bin/yum"),
            ("uname", "Linux k1.example 5.14 x86_64"),
            ("cpus", &(0..4).map(cpu).collect::<String>()),
        ]);
        let expected = json!({
            "memtotal_mb": 8192, "os_family": "RedHat", "distribution": "Rocky", "distribution_major_version": "9",
            "distribution_release": "Blue Onyx", "hostname": "k1", "fqdn": "k1.example", "domain": "example",
            "pkg_mgr": "dnf", "processor_count": 2, "processor_cores": 1, "processor_threads_per_core": 2,
            "processor_vcpus": 4, "processor_nproc": 3, "virtualization_type": "kvm", "lvm": "N/A", "default_ipv4": {},
        });
        fields(expected).iter().for_each(|(name, value)| assert_eq!(&facts[name], value, "{name}"));
        assert_eq!(facts["selinux"]["mode"], "enforcing");
    }

    #[test]
    fn disks_are_matched_with_their_sizes_and_identifiers() {
        let disks = [
            ("/proc/mounts", "proc /proc proc rw 0 0\n/dev/mapper/a /my\\040data xfs rw 0 0\nn:/x /hung nfs ro 0 0"),
            ("sizes", "4096 4096 10 4 9 2 /my data"),
            ("devices", "fd:0 /dev/mapper/a\n8:1 /dev/disk/by-uuid/other\nfd:0 /dev/disk/by-uuid/0f-1e"),
            ("has-lvm", ""),
            ("vgs", "  data,9.00,1.00,1,2"),
        ];
        let facts = facts_of(&disks);
        let [data, hung] = facts["mounts"].as_array().unwrap().as_slice() else { panic!("{facts}") };
        assert_eq!(json!([data["mount"], data["size_available"], data["uuid"]]), json!(["/my data", 16384, "0f-1e"]));
        assert_eq!(json!([hung["mount"], hung["size_total"], hung["uuid"]]), json!(["/hung", null, "N/A"]));
        assert_eq!(
            facts["lvm"]["vgs"]["data"],
            json!({"size_g": "9.00", "free_g": "1.00", "num_lvs": "1", "num_pvs": "2"})
        );
        assert_eq!(facts_of(&disks[..4]).get("lvm"), None);
    }

    proptest::proptest! {
        #[test]
        fn no_answer_of_a_host_makes_it_panic(text in "([0-9]{1,20}|inet6?|[ /:,\n\\\\=]|dev|src|MemTotal:|cpu cores|é){0,40}") {
            let names = "/proc/meminfo /proc/mounts /proc/self/status /etc/localtime cpus uname user network sizes devices vgs";
            let facts = facts_of(&names.split(' ').map(|name| (name, text.as_str())).collect::<Vec<_>>());
            proptest::prop_assert!(facts["date_time"].is_object());
        }
    }
}

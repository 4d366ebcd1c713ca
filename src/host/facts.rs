//! The facts that `gather_facts` offers, under Ansible's names.

use serde_json::json;

use super::record::{after, numbers_after};
use super::view::{View, Viewed};

/// `ip route get` only asks the routing table; nothing is sent.
const PROBE: &str = "cat /proc/meminfo /etc/os-release
printf '\\nUname: '; uname -snrm
printf 'Cpus: '; nproc
printf 'Fqdn: '; hostname -f; echo
printf 'Route: '; ip -4 route get 192.0.2.1; echo
[ ! -d /run/systemd/system ] || echo 'Manager: systemd'";

/// The `ID` of os-release, then Ansible's distribution and family.
const DISTRIBUTIONS: [(&str, &str, &str); 12] = [
    ("debian", "Debian", "Debian"),
    ("ubuntu", "Ubuntu", "Debian"),
    ("rhel", "RedHat", "RedHat"),
    ("centos", "CentOS", "RedHat"),
    ("rocky", "Rocky", "RedHat"),
    ("almalinux", "AlmaLinux", "RedHat"),
    ("ol", "OracleLinux", "RedHat"),
    ("fedora", "Fedora", "RedHat"),
    ("amzn", "Amazon", "RedHat"),
    ("sles", "SLES", "Suse"),
    ("opensuse-leap", "openSUSE Leap", "Suse"),
    ("arch", "Archlinux", "Archlinux"),
];

impl View<'_> {
    pub fn facts(&mut self) -> Viewed<serde_json::Value> {
        Ok(parse(&self.probe_text(PROBE)?))
    }
}

fn parse(text: &str) -> serde_json::Value {
    let release = |key: &str| after(text, &format!("{key}=")).unwrap_or_default().trim_matches(['"', '\'']);
    let megabytes = |key| numbers_after::<u64>(text, key).first().map(|kib| kib / 1024);
    let known = |id: &str| DISTRIBUTIONS.iter().find(|(known, ..)| *known == id);
    let distribution = known(release("ID")).map_or(release("NAME"), |(_, name, _)| name);
    let family = known(release("ID")).or_else(|| release("ID_LIKE").split(' ').find_map(known));
    let uname: Vec<&str> = after(text, "Uname:").unwrap_or_default().split(' ').collect();
    let node_name = uname.get(1).copied().unwrap_or_default();
    let route: Vec<&str> = after(text, "Route:").unwrap_or_default().split(' ').collect();
    let default_ipv4: serde_json::Map<_, _> = [("address", "src"), ("interface", "dev"), ("gateway", "via")]
        .into_iter()
        .filter_map(|(fact, word)| Some((fact.to_owned(), json!(route.windows(2).find(|pair| pair[0] == word)?[1]))))
        .collect();
    json!({
        "system": uname.first(),
        "nodename": node_name,
        "hostname": node_name.split('.').next(),
        "fqdn": after(text, "Fqdn:").filter(|name| !name.is_empty()).unwrap_or(node_name),
        "kernel": uname.get(2),
        "architecture": uname.get(3),
        "machine": uname.get(3),
        "distribution": distribution,
        "distribution_version": release("VERSION_ID"),
        "distribution_major_version": release("VERSION_ID").split('.').next(),
        "distribution_release": release("VERSION_CODENAME"),
        "os_family": family.map_or(distribution, |(.., family)| family),
        "service_mgr": after(text, "Manager:").unwrap_or("unknown"),
        "processor_vcpus": numbers_after::<u64>(text, "Cpus:").first(),
        "memtotal_mb": megabytes("MemTotal:"),
        "swaptotal_mb": megabytes("SwapTotal:"),
        "default_ipv4": default_ipv4,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn facts_have_ansibles_names_and_types() {
        let facts = parse(
            "MemTotal: 8388608 kB\nID=\"rocky\"\nVERSION_ID=\"9.4\"\nUname: Linux k1.example 5.14 x86_64\nFqdn: \n\
             Route: 192.0.2.1 via 10.0.0.1 dev eth0 src 10.0.0.7 uid 0",
        );
        assert_eq!(facts["memtotal_mb"], 8192);
        assert_eq!(facts["os_family"], "RedHat");
        assert_eq!(facts["distribution_major_version"], "9");
        assert_eq!((&facts["hostname"], &facts["fqdn"]), (&json!("k1"), &json!("k1.example")));
        assert_eq!(facts["default_ipv4"]["address"], "10.0.0.7");
    }
}

//! What a node's process uses, which Java it runs, and what else goes on on its host.

use std::collections::{BTreeMap, HashMap};

use super::entry::parent;
use super::process::Process;
use super::record::{after, numbers_after};
use super::view::{View, Viewed};
use crate::ssh::quote;

/// Command lines hold secrets, so only the name of a main class leaves the host.
const SERVICES: &str = r"grep -s -H -E '^(Name|RssAnon):' /proc/[0-9]*/status
grep -s -H -a -o -E 'QuorumPeerMain|ZooKeeperServerMain|Connect(Distributed|Standalone)|KsqlServerMain|ControlCenter|CassandraDaemon|bootstrap\.(Elasticsearch|OpenSearch)|datanode\.DataNode|HRegionServer|TaskManagerRunner' /proc/[0-9]*/cmdline";
const SERVERS: [&str; 9] = [
    "postgres",
    "postmaster",
    "mysqld",
    "mariadbd",
    "mongod",
    "redis-server",
    "clickhouse-serv",
    "influxd",
    "ceph-osd",
];
const LINKS: &str = "grep -s -H . /sys/class/net/*/speed /sys/class/net/*/statistics/tx_bytes";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub descriptors: u64,
    pub memory_maps: u64,
    /// Such as `17.0.15` or `1.8.0_392`.
    pub java: Option<String>,
}

/// The processes of one name, Kafka's aside.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub name: String,
    /// Memory that the page cache cannot have.
    pub bytes: u64,
    /// A database or the like, which is heavy on disks whatever its size.
    pub is_server: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    pub name: String,
    pub megabits: u64,
}

impl View<'_> {
    pub fn usage(&mut self, process: &Process) -> Viewed<Usage> {
        // Java 8 has its `release` one folder further up. Reading it spares the start of a JVM.
        let home = parent(parent(&process.executable));
        let releases = [home, parent(home)].map(|folder| quote(&format!("{folder}/release"))).join(" ");
        let text = self.probe_text(format!(
            "echo Descriptors: $(ls /proc/{0}/fd | wc -l); echo Maps: $(wc -l </proc/{0}/maps)
            grep -s -h '^JAVA_VERSION=' {releases}",
            process.id.pid
        ))?;
        let number = |prefix| numbers_after(&text, prefix).first().copied().unwrap_or(0);
        let java = after(&text, "JAVA_VERSION=").map(|version| version.trim_matches('"').to_owned());
        Ok(Usage { descriptors: number("Descriptors:"), memory_maps: number("Maps:"), java })
    }

    pub fn services(&mut self) -> Viewed<Vec<Service>> {
        let (text, kafka) = (self.probe_text(SERVICES), self.processes());
        Ok(services(&text?, &kafka?.iter().map(|process| process.id.pid).collect::<Vec<_>>()))
    }

    /// The link that has sent the most, which on a broker's host is Kafka's. A virtual one may tell no speed.
    pub fn busiest_link(&mut self) -> Viewed<Option<Link>> {
        Ok(busiest_link(&self.probe_text(LINKS)?))
    }
}

/// Lines of `grep -H`, as the name that follows `folder`, the file below it, and the match.
fn matches<'a>(text: &'a str, folder: &'a str) -> impl Iterator<Item = (&'a str, &'a str, &'a str)> {
    text.lines().filter_map(move |line| {
        let (name, rest) = line.strip_prefix(folder)?.split_once('/')?;
        rest.split_once(':').map(|(file, found)| (name, file, found))
    })
}

fn services(text: &str, kafka: &[u32]) -> Vec<Service> {
    let mut processes: HashMap<&str, Service> = HashMap::new();
    for (pid, file, found) in
        matches(text, "/proc/").filter(|(pid, ..)| pid.parse().is_ok_and(|it| !kafka.contains(&it)))
    {
        let process = processes.entry(pid).or_default();
        if file == "cmdline" && process.name == "java" {
            (process.name, process.is_server) = (found.rsplit('.').next().unwrap_or(found).to_owned(), true);
        } else if let Some(name) = after(found, "Name:") {
            (process.name, process.is_server) = (name.to_owned(), SERVERS.contains(&name));
        } else if let Some(kib) = numbers_after::<u64>(found, "RssAnon:").first() {
            process.bytes = kib.saturating_mul(1024);
        }
    }
    let mut by_name: BTreeMap<String, Service> = BTreeMap::new();
    for process in processes.into_values() {
        let service = by_name.entry(process.name.clone()).or_default();
        *service = Service { bytes: service.bytes.saturating_add(process.bytes), ..process };
    }
    by_name.into_values().collect()
}

fn busiest_link(text: &str) -> Option<Link> {
    let of = |wanted: &'static str| {
        let lines = matches(text, "/sys/class/net/").filter(move |(name, file, _)| *name != "lo" && *file == wanted);
        lines.filter_map(|(name, _, number)| Some((name, number.parse::<u64>().ok()?)))
    };
    let (name, _) = of("statistics/tx_bytes").max_by_key(|(_, sent)| *sent)?;
    let (_, megabits) = of("speed").find(|(other, speed)| *other == name && *speed > 0)?;
    Some(Link { name: name.to_owned(), megabits })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn services_are_summed_by_name_and_a_jvm_goes_by_its_main_class() {
        let status = |pid, name| format!("/proc/{pid}/status:Name:\t{name}\n/proc/{pid}/status:RssAnon:\t  2 kB\n");
        let text =
            [status(1, "java"), status(2, "java"), status(3, "postgres"), status(4, "postgres"), status(5, "grep")];
        let text = text.concat() + "/proc/2/cmdline:bootstrap.Elasticsearch\n/proc/5/cmdline:QuorumPeerMain\n";
        let found: Vec<_> = services(&text, &[1]).into_iter().map(|it| (it.name, it.bytes, it.is_server)).collect();
        assert_eq!(
            found,
            [("Elasticsearch".into(), 2048, true), ("grep".into(), 2048, false), ("postgres".into(), 4096, true)]
        );
    }

    #[test]
    fn an_idle_link_does_not_count() {
        let link = |name, speed, sent| {
            format!("/sys/class/net/{name}/speed:{speed}\n/sys/class/net/{name}/statistics/tx_bytes:{sent}\n")
        };
        let others = link("lo", 0, 900) + &link("mgmt0", 100, 5);
        assert_eq!(busiest_link(&(link("bond0", 20000, 70) + &others)).unwrap().megabits, 20000);
        assert_eq!(busiest_link(&(link("virtio0", -1, 70) + &others)), None);
    }
}

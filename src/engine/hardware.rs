//! The disks and the link of each broker, for `kmend size`. It takes no login to Kafka.

use std::collections::BTreeMap;

use super::site::Site;
use crate::host::{Folder, View, Viewed, all};
use crate::model::{Error, Result, count};

#[derive(Clone, Debug)]
pub struct Hardware {
    pub cluster: String,
    pub host: String,
    /// The file systems of its `log.dirs`, each once. None if a folder is missing.
    pub disk_bytes: Option<u64>,
    /// In bits a second. A virtual link may not tell.
    pub link: Option<u64>,
}

impl Site {
    /// With an error for each host that could not be read.
    pub async fn hardware(&mut self) -> Result<(Vec<Hardware>, Vec<Error>)> {
        let hosts = self.chosen_hosts()?;
        self.events.waiting("size", format!("reading {}", count(hosts.len(), "host")));
        let (mut brokers, mut errors) = (Vec::new(), Vec::new());
        for seen in self.fleet.observe(&hosts, of_host).await {
            brokers.extend(seen.map_err(|error| errors.push(error)).unwrap_or_default());
        }
        self.events.idle("size");
        if brokers.is_empty() && errors.is_empty() {
            errors
                .push(Error::input("none of the selected hosts has a broker").hint("check the inventory and --limit"));
        }
        Ok((brokers, errors))
    }
}

/// Brokers on one host each get an equal part of what they share.
fn of_host(view: &mut View) -> Viewed<Vec<Hardware>> {
    let (link, nodes) = (view.busiest_link(), view.chosen_nodes());
    let (link, mut nodes) = (link?, nodes?);
    nodes.retain(|node| node.is_broker());
    let folders = all(nodes.iter().map(|node| view.folders(&node.log_dirs(&node.properties))))?;
    let by_device = |folder: Option<Folder>| folder.map(|it| (it.device, it.used_bytes.saturating_add(it.free_bytes)));
    let sizes: Vec<Option<BTreeMap<String, u64>>> =
        folders.into_iter().map(|folders| folders.into_iter().map(by_device).collect()).collect();
    let users = |device: &String| sizes.iter().flatten().filter(|it| it.contains_key(device)).count() as u64;
    let hardware = nodes.iter().zip(&sizes).map(|(node, sizes)| Hardware {
        cluster: node.cluster_id.clone(),
        host: node.host.clone(),
        disk_bytes: sizes
            .as_ref()
            .map(|it| it.iter().map(|(device, size)| size / users(device)).fold(0, u64::saturating_add)),
        link: link.as_ref().map(|link| link.megabits.saturating_mul(1_000_000) / nodes.len() as u64),
    });
    Ok(hardware.collect())
}

//! Facts about interfaces, addresses and name servers.

use std::net::Ipv4Addr;

use serde_json::{Value, json};

use super::{Facts, Sources, fields};
use crate::host::record::after;

/// One line of `ip -o address`.
struct Address<'a> {
    device: &'a str,
    /// An IPv4 address may have one of its own, such as `eth0:1`.
    label: &'a str,
    is_v4: bool,
    address: &'a str,
    details: Value,
}

fn word_after<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    line.split_whitespace().skip_while(|it| *it != word).nth(1)
}

fn address(line: &str) -> Option<Address<'_>> {
    let line = line.split('\\').next()?;
    let [_, device, family, written, .., label] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let is_v4 = Some(family).filter(|it| it.starts_with("inet"))? == "inet";
    let (address, prefix) = written.split_once('/').unwrap_or((written, if is_v4 { "32" } else { "128" }));
    let details = if is_v4 {
        let mask = Ipv4Addr::from(!u32::MAX.checked_shr(prefix.parse().ok()?).unwrap_or(0));
        json!({
            "address": address, "broadcast": word_after(line, "brd").unwrap_or_default(), "netmask": mask.to_string(),
            "network": (address.parse::<Ipv4Addr>().ok()? & mask).to_string(), "prefix": prefix,
        })
    } else {
        json!({ "address": address, "prefix": prefix, "scope": word_after(line, "scope") })
    };
    Some(Address { device, label, is_v4, address, details })
}

fn link(sources: &Sources, device: &str) -> Facts {
    let path = |name: &str| format!("/sys/class/net/{device}/{name}");
    let kind = match sources.text(&path("type")) {
        _ if sources.has(&path("bridge")) => "bridge",
        _ if sources.has(&path("bonding")) => "bonding",
        "1" => "ether",
        "32" => "infiniband",
        "512" => "ppp",
        "772" => "loopback",
        "65534" => "tunnel",
        _ => "unknown",
    };
    let hardware = Some(sources.text(&path("address"))).filter(|it| !["", "00:00:00:00:00:00"].contains(it));
    let mtu = sources.text(&path("mtu")).parse::<u32>().ok();
    let mut link = fields(json!({ "macaddress": hardware, "mtu": mtu, "type": kind }));
    link.retain(|_, value| !value.is_null());
    link
}

fn interface(sources: &Sources, device: &str, addresses: &[Address]) -> Facts {
    let is_active = sources.text(&format!("/sys/class/net/{device}/operstate")) != "down";
    let mut interface = fields(json!({ "device": device, "active": is_active }));
    interface.extend(link(sources, device));
    let own = |is_v4| addresses.iter().filter(move |it| it.device == device && it.is_v4 == is_v4).map(|it| &it.details);
    interface.extend(own(true).next().map(|first| ("ipv4".to_owned(), first.clone())));
    for (name, list) in [("ipv4_secondaries", own(true).skip(1).collect::<Vec<_>>()), ("ipv6", own(false).collect())] {
        interface.extend((!list.is_empty()).then(|| (name.to_owned(), json!(list))));
    }
    interface
}

/// The route to an address that the probe asked for.
fn default_route(sources: &Sources, to: &str, addresses: &[Address]) -> Facts {
    let route = after(sources.text("network"), to).unwrap_or_default();
    let said = |(fact, word): (&str, &str)| Some((fact.to_owned(), word_after(route, word)?.into()));
    let mut facts: Facts =
        [("gateway", "via"), ("interface", "dev"), ("address", "src")].into_iter().filter_map(said).collect();
    if let Some(own) = addresses.iter().find(|it| facts.get("address").is_some_and(|address| address == it.address)) {
        facts.extend(fields(own.details.clone()).into_iter().chain(link(sources, own.device)));
        facts.extend(own.is_v4.then(|| ("alias".to_owned(), own.label.into())));
    }
    facts
}

fn dns(text: &str) -> Facts {
    let lines =
        |key| text.lines().map(str::split_whitespace).filter_map(move |mut it| (it.next()? == key).then_some(it));
    let option =
        |it: &str| it.split_once(':').map_or((it.to_owned(), true.into()), |(key, it)| (key.into(), it.into()));
    let mut dns = fields(json!({
        "nameservers": Some(lines("nameserver").flatten().collect::<Vec<_>>()).filter(|all| !all.is_empty()),
        "domain": lines("domain").flatten().last(),
        "search": lines("search").next_back().map(Iterator::collect::<Vec<_>>),
        "options": lines("options").next_back().map(|words| words.map(option).collect::<Facts>()),
    }));
    dns.retain(|_, value| !value.is_null());
    dns
}

pub fn facts(sources: &Sources) -> Facts {
    let addresses: Vec<Address> = sources.text("network").lines().filter_map(address).collect();
    let devices = sources.0.keys().filter_map(|path| path.strip_prefix("/sys/class/net/")?.strip_suffix("/mtu"));
    let devices: Vec<&str> = devices.collect();
    let reachable = |is_v4| -> Vec<&str> {
        let all = addresses.iter().filter(|it| it.is_v4 == is_v4).map(|it| it.address);
        all.filter(|address| !address.starts_with("127.") && *address != "::1").collect()
    };
    let mut facts = fields(json!({
        "interfaces": devices,
        "default_ipv4": default_route(sources, "192.0.2.1 ", &addresses),
        "default_ipv6": default_route(sources, "2001:db8::1 ", &addresses),
        "all_ipv4_addresses": reachable(true),
        "all_ipv6_addresses": reachable(false),
        "dns": dns(sources.text("/etc/resolv.conf")),
    }));
    for device in devices {
        facts.entry(device.replace('-', "_")).or_insert_with(|| interface(sources, device, &addresses).into());
    }
    facts
}

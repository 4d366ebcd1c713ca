//! The common uses of `ansible.utils`'s `ipaddr`, with which roles make node ids and listeners.

use std::net::IpAddr;

use ipnet::IpNet;
use minijinja::Value;

use super::arguments::{Filter, bind, list, text_or};
use super::missing::text;
use super::{Result, invalid};
use crate::playbook::python::is_list;

pub const FILTERS: &[(&str, Filter)] = &[
    ("ipaddr", |_, value, arguments| ask(value, arguments, |_| true)),
    ("ipv4", |_, value, arguments| ask(value, arguments, IpAddr::is_ipv4)),
    ("ipv6", |_, value, arguments| ask(value, arguments, IpAddr::is_ipv6)),
];

/// What is no address gives false, and drops out of a list.
fn ask(value: &Value, arguments: &[Value], counts: fn(&IpAddr) -> bool) -> Result {
    let [query] = bind(arguments, ["query"])?;
    let query = text_or(query, "")?;
    let one = |value: &Value| match parse(&text(value)?).filter(|net| counts(&net.addr())) {
        Some(net) => answer(net, &query),
        None if value.is_integer() || text(value)?.parse::<u128>().is_ok() => {
            Err(invalid("a number as an address is not supported"))
        }
        None => Ok(false.into()),
    };
    match is_list(value) {
        true => list(value)?.iter().map(one).filter(|it| !it.as_ref().is_ok_and(|it| !it.is_true())).collect(),
        false => one(value),
    }
}

fn parse(text: &str) -> Option<IpNet> {
    let Some((address, mask)) = text.split_once('/') else { return text.parse::<IpAddr>().ok().map(IpNet::from) };
    text.parse().ok().or_else(|| IpNet::with_netmask(address.parse().ok()?, mask.parse().ok()?).ok())
}

fn answer(net: IpNet, query: &str) -> Result {
    let spare_bits = net.max_prefix_len() - net.prefix_len();
    let is_host = spare_bits < 2 || net.addr() != net.network();
    let whole = if spare_bits == 0 { net.addr().to_string() } else { net.to_string() };
    let number = match net.addr() {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    Ok(match query {
        "" => whole.into(),
        "bool" => true.into(),
        "version" => if net.addr().is_ipv4() { 4 } else { 6 }.into(),
        "address" | "ip" => is_host.then(|| net.addr().to_string()).into(),
        "host" => is_host.then(|| net.to_string()).into(),
        "int" if spare_bits == 0 => i64::try_from(number).map_or(Value::from(number), Value::from),
        "int" => format!("{number}/{}", net.prefix_len()).into(),
        "network" => net.network().to_string().into(),
        "netmask" => net.netmask().to_string().into(),
        "prefix" => net.prefix_len().into(),
        "subnet" => net.trunc().to_string().into(),
        "broadcast" => (spare_bits > 1).then(|| net.broadcast().to_string()).into(),
        _ => match parse(query) {
            Some(range) if range.contains(&net.addr()) => whole.into(),
            Some(_) => false.into(),
            None => return Err(invalid(format!("the query `{query}` is not supported"))),
        },
    })
}

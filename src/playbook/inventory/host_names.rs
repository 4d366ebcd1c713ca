//! Host names as an inventory writes them: `kafka[01:03].example.com:2222`.

use std::net::Ipv6Addr;

use crate::model::{Error, Result};
use crate::playbook::limits::MAX_HOSTS;

/// The longest name that DNS allows.
const MAX_NAME_BYTES: usize = 253;

pub fn expand(written: &str) -> Result<(Vec<String>, Option<u16>)> {
    if written.is_empty() || written.len() > MAX_NAME_BYTES {
        return Err(Error::input(format!("a host name must have 1 to {MAX_NAME_BYTES} characters")));
    }
    if written.contains(|character: char| character == '=' || character.is_whitespace() || character.is_control()) {
        return Err(Error::input("a host name cannot hold `=`, spaces or control characters")
            .hint("put a group's variables under [GROUP:vars], and save the file as UTF-8"));
    }
    if written.parse::<Ipv6Addr>().is_ok() {
        return Ok((vec![written.to_owned()], None));
    }
    let (pattern, port) = match written.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
        Some((pattern, port)) => {
            let invalid = |_| Error::input(format!("`{pattern}` has no valid port after its colon"));
            (pattern, Some(port.parse().map_err(invalid)?))
        }
        None => (written, None),
    };
    let bracketed = pattern.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if let Some(address) = bracketed.filter(|address| address.parse::<Ipv6Addr>().is_ok()) {
        return Ok((vec![address.to_owned()], port));
    }
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, after)) = rest.split_once('[') {
        let invalid =
            || Error::input(format!("`{pattern}` has an invalid range")).hint("write [1:3], [01:10:2] or [a:c]");
        let (bounds, after) = after.split_once(']').ok_or_else(invalid)?;
        let values: Vec<String> = range(bounds).ok_or_else(invalid)?.take(MAX_HOSTS + 1).collect();
        if values.is_empty() {
            return Err(invalid());
        }
        if names.len().saturating_mul(values.len()) > MAX_HOSTS {
            return Err(Error::input(format!("`{pattern}` stands for more than {MAX_HOSTS} hosts")));
        }
        names =
            names.iter().flat_map(|name| values.iter().map(move |value| format!("{name}{before}{value}"))).collect();
        rest = after;
    }
    Ok((names.into_iter().map(|name| name + rest).collect(), port))
}

fn range(bounds: &str) -> Option<Box<dyn Iterator<Item = String>>> {
    let (first, last, step) = match *bounds.split(':').collect::<Vec<_>>() {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|step| *step > 0)?),
        _ => return None,
    };
    let letters = || ('a'..='z').chain('A'..='Z').map(String::from);
    let position = |wanted: &str| letters().position(|letter| letter == wanted);
    if let (Some(first), Some(last)) = (position(first), position(last)) {
        return Some(Box::new(letters().take(last + 1).skip(first).step_by(step)));
    }
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    if width > 0 && last.len() != width {
        return None;
    }
    let first: u64 = if first.is_empty() { 0 } else { first.parse().ok()? };
    Some(Box::new((first..=last.parse().ok()?).step_by(step).map(move |number| format!("{number:0width$}"))))
}

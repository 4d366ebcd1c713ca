//! Many hosts in few words, with none left out.

use std::collections::HashSet;

use crate::model::Plan;

/// Fewer names than this are spelt out.
pub const FEW: usize = 4;

/// `hosts` are places in `plan.hosts`.
pub fn host_list(hosts: &[usize], plan: &Plan) -> String {
    let named = ranges(hosts.iter().map(|host| &*plan.hosts[*host].name)).join(", ");
    if hosts.len() < FEW {
        return named;
    }
    if hosts.len() == plan.hosts.len() {
        // A host that could not be read is not in the plan, and `all` must not seem to cover it.
        return format!("all {} hosts{}", hosts.len(), if plan.errors.is_empty() { "" } else { " without an error" });
    }
    // Bounds the work by the size of the group.
    if hosts.len() * 2 > plan.hosts.len() && plan.errors.is_empty() {
        let members: HashSet<&usize> = hosts.iter().collect();
        let others = plan.hosts.iter().enumerate().filter(|(host, _)| !members.contains(host));
        let others = format!("all but {}", ranges(others.map(|(_, host)| &*host.name)).join(", "));
        if others.len() < named.len() {
            return format!("{} hosts: {others}", hosts.len());
        }
    }
    format!("{} hosts: {named}", hosts.len())
}

/// Names that count upwards become a range as inventories write it, such as `broker[01:40].example`. The order stays.
pub fn ranges<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let names: Vec<&str> = names.into_iter().collect();
    let (mut shown, mut rest) = (Vec::new(), &names[..]);
    while let Some(first) = rest.first() {
        let longest = numbers(first).filter_map(|parts| run(parts, rest)).max_by_key(|(length, _)| *length);
        let (length, text) = longest.unwrap_or((1, (*first).to_owned()));
        shown.push(text);
        rest = &rest[length..];
    }
    shown
}

/// Each number in a name, with what stands before and after it.
fn numbers(name: &str) -> impl Iterator<Item = [&str; 3]> {
    let is_digit = |c: char| c.is_ascii_digit();
    let starts = name.match_indices(is_digit).filter(move |(at, _)| !name[..*at].ends_with(is_digit));
    starts.map(move |(at, _)| {
        let suffix = name[at..].trim_start_matches(is_digit);
        [&name[..at], &name[at..name.len() - suffix.len()], suffix]
    })
}

fn run([prefix, digits, suffix]: [&str; 3], names: &[&str]) -> Option<(usize, String)> {
    let (first, width) = (u64::from(digits.parse::<u32>().ok()?), digits.len());
    let expected = (first..).map(|number| format!("{prefix}{number:0width$}{suffix}"));
    let length = names.iter().zip(expected).take_while(|(name, expected)| *name == expected).count();
    (length >= FEW).then(|| (length, format!("{prefix}[{digits}:{:0width$}]{suffix}", first + length as u64 - 1)))
}

/// Stands for a host's own name, in a change that hosts share but for that.
pub const OWN_NAME: &str = "{host}";

pub fn without_own_name(text: &str, name: &str) -> String {
    let (mut general, mut from) = (String::new(), 0);
    for (at, _) in text.match_indices(name).filter(|_| !name.is_empty()) {
        let end = at + name.len();
        if !text[..at].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric) {
            general.extend([&text[from..at], OWN_NAME]);
            from = end;
        }
    }
    general + &text[from..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_count_upwards_become_a_range() {
        for (names, expected) in [
            ("b8 b9 b10 b11 b13 c14", "b[8:11] b13 c14"),
            ("k08.dc1 k09.dc1 k10.dc1 k11.dc1", "k[08:11].dc1"),
            ("10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4", "10.0.0.[1:4]"),
            ("b1 b2 b3 b04 b4 b3 b2 b1 é 99999999999", "b1 b2 b3 b04 b4 b3 b2 b1 é 99999999999"),
        ] {
            assert_eq!(ranges(names.split(' ')).join(" "), expected);
        }
    }

    #[test]
    fn a_hosts_name_is_only_replaced_as_a_whole() {
        assert_eq!(without_own_name("b1:9092,b10,ab1,b1", "b1"), "{host}:9092,b10,ab1,{host}");
    }
}

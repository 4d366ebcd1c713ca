//! The Java that each node runs.

use std::collections::BTreeSet;

use jiff::civil::Date;

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use crate::engine::NodeEvidence;

const TOO_OLD: Rule = Rule {
    id: "host-java-too-old",
    severity: Severity::Critical,
    title: "Java is too old for this Kafka",
    reason: "A broker needs Java 17 from Kafka 4.0 on, and Java 8 before that. On an older one it does not start.",
};
const UNSUPPORTED: Rule = Rule {
    id: "host-java-unsupported",
    severity: Severity::Warning,
    title: "Java is out of support",
    reason: "A short-term release gets fixes for six months only, and Kafka 4.0 has dropped Java 8 and 11 for brokers.",
};
const DIFFERS: Rule = Rule {
    id: "host-java-differs",
    severity: Severity::Warning,
    title: "Brokers run different Javas",
    reason: "Their pauses and TLS defaults differ, so what was tested on one broker may not hold on another.",
};
pub const RULES: &[&Rule] = &[&TOO_OLD, &UNSUPPORTED, &DIFFERS];

const FIX: &str = "Install one long-term release, 17 or later, on every host; then run `kmend roll --all`.";

pub fn check(case: Case, found: &mut Vec<Finding>) {
    for node in &case.cluster.nodes {
        let Some((java, major)) = java_of(node).and_then(|java| Some((java, major(java)?))) else { continue };
        let needed = |kafka: &&String| apache_version(kafka).is_some_and(|it| major < if it.0 >= 4 { 17 } else { 8 });
        if let Some(kafka) = node.kafka_version.as_ref().filter(needed) {
            found.push(TOO_OLD.found(&node.node.host, format!("Java {java} under Kafka {kafka}"), FIX));
        } else if !is_supported(major, case.today) {
            found.push(UNSUPPORTED.found(&node.node.host, format!("Java {java}"), FIX));
        }
    }
    let javas = case.brokers().filter_map(|broker| Some((&broker.node.host, java_of(broker)?)));
    if javas.clone().map(|(_, java)| java).collect::<BTreeSet<_>>().len() > 1 {
        found.extend(javas.map(|(host, java)| DIFFERS.found(host, format!("Java {java}"), FIX)));
    }
}

fn java_of(node: &NodeEvidence) -> Option<&str> {
    node.usage.as_ref()?.java.as_deref()
}

fn numbers(version: &str) -> impl Iterator<Item = u16> {
    version.split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse().ok())
}

/// Java 8 calls itself 1.8.
fn major(java: &str) -> Option<u16> {
    numbers(java).find(|number| *number != 1)
}

/// Confluent numbers its builds four ahead from 7.0, which is Apache's 3.0. Its 6.2 is 2.8.
pub fn apache_version(version: &str) -> Option<(u16, u16)> {
    let mut numbers = numbers(version);
    match (numbers.next()?, numbers.next()?, version.ends_with("-ccs") || version.ends_with("-ce")) {
        (major @ 7.., minor, true) => Some((major - 4, minor)),
        (_, _, true) => Some((2, 8)),
        (major, minor, false) => Some((major, minor)),
    }
}

/// From 17, every fourth release is a long-term one. Java 18 replaced 17 in March 2022, and so on each half year.
fn is_supported(major: u16, today: Date) -> bool {
    let months_since = (i32::from(today.year()) - 2022) * 12 + i32::from(today.month()) - 3;
    major >= 17 && ((major - 17).is_multiple_of(4) || months_since <= i32::from(major - 17) * 6)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn versions_are_read_in_every_spelling() {
        assert_eq!(["1.8.0_392", "17.0.15", "21", "x"].map(major), [Some(8), Some(17), Some(21), None]);
        let versions = ["3.7.1", "7.7.0-ccs", "8.0.1-ce", "6.2.0-ccs"].map(apache_version);
        assert_eq!(versions, [(3, 7), (3, 7), (4, 0), (2, 8)].map(Some));
    }

    #[test]
    fn a_short_term_release_lasts_until_the_next() {
        assert!(is_supported(24, date(2025, 9, 1)) && !is_supported(24, date(2025, 10, 1)));
        assert_eq!([11, 17, 20, 21, 25].map(|it| is_supported(it, date(2026, 1, 1))), [false, true, false, true, true]);
    }
}

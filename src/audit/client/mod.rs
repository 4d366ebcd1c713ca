//! Checks a producer's or a consumer's properties against a profile. No text of the file reaches a finding.

mod judge;
mod reading;
mod rules;
mod settings;
#[cfg(test)]
mod tests;

use judge::Fault;
use reading::Reading;
pub use rules::RULES;
use settings::{Library, Role};

use super::{Finding, Profile};
use crate::formats::properties::{self, Entry};
use crate::model::{Error, Location, Result};

/// A client's file is a few dozen lines, and a few certificates at most.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const BROKER_KEYS: [&str; 5] = ["log.dirs", "process.roles", "broker.id", "node.id", "listeners"];

#[derive(Clone, Debug)]
pub struct Checked {
    /// What the file was taken for, such as `a producer (librdkafka)`.
    pub taken_for: String,
    pub findings: Vec<Finding>,
    /// None for a consumer.
    pub largest_request: Option<LargestRequest>,
    /// What no file shows, to look for in the application.
    pub reminders: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LargestRequest {
    /// What the producer's library calls it.
    pub setting: &'static str,
    pub bytes: u64,
}

/// `name` is the file's, and the subject of its findings. Where its keys leave the library or the role open, each
/// one that they allow is checked.
pub fn check(name: &str, content: &[u8], profile: &Profile) -> Result<Checked> {
    let entries = entries(content).map_err(|error| error.at(&Location { file: name.into(), line: 0 }))?;
    let has = |key: &str| entries.iter().any(|entry| entry.key == key);
    let mut roles = vec![Role::Producer, Role::Consumer];
    if roles.iter().any(|role| settings::keys_of_role(*role).any(has)) {
        roles.retain(|role| settings::keys_of_role(*role).any(has));
    }
    let [java, librdkafka] =
        [true, false].map(|is_java| Vec::from_iter(settings::keys_only_of(is_java).into_iter().filter(|key| has(key))));
    let (libraries, foreign) = match (java.len(), librdkafka.len()) {
        (0, 0) => (&[Library::Java4, Library::Java3, Library::Librdkafka][..], Vec::new()),
        (own, other) if own >= other => (&[Library::Java4, Library::Java3][..], librdkafka),
        _ => (&[Library::Librdkafka][..], java),
    };
    let readings: Vec<Reading> = libraries.iter().map(|&library| Reading { library, entries: &entries }).collect();

    let foreign = foreign.into_iter().map(|key| {
        let evidence = format!("{key} is no key of {}, whose file this seems to be", library_names(libraries));
        (&rules::IGNORED_KEY, evidence, "Use one library's names in one file.".to_owned())
    });
    let faults = merged(&readings, &roles, profile).into_iter().chain(foreign).chain(misspelt(&entries));
    let largest = readings.iter().filter(|_| roles.contains(&Role::Producer)).filter_map(|reading| {
        let seen = reading.get("max.request.size");
        Some(LargestRequest { setting: seen.name, bytes: seen.number()? as u64 })
    });
    let role = match roles[..] {
        [Role::Producer] => "a producer",
        [Role::Consumer] => "a consumer",
        _ => "a producer and a consumer",
    };
    Ok(Checked {
        taken_for: format!("{role} ({})", library_names(libraries)),
        findings: faults.map(|(rule, evidence, fix)| rule.found(name, evidence, fix)).collect(),
        largest_request: largest.max_by_key(|largest| largest.bytes),
        reminders: roles.iter().flat_map(|role| reminders(*role)).copied().collect(),
    })
}

fn entries(content: &[u8]) -> Result<Vec<Entry>> {
    if content.len() > MAX_FILE_BYTES {
        return Err(Error::input(format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let entries = properties::entries(content.strip_prefix(b"\xef\xbb\xbf").unwrap_or(content))?;
    let find = |keys: &[&'static str]| keys.iter().copied().find(|key| entries.iter().any(|entry| entry.key == *key));
    match (find(&BROKER_KEYS), find(&settings::known_keys())) {
        (Some(key), _) => {
            Err(Error::input(format!("{key} is a broker's setting")).hint("name a producer's or a consumer's file"))
        }
        (_, None) => Err(Error::input("no line sets a key of a Kafka client")
            .hint("write lines such as acks=all, in lower case and with no prefix, and save them as UTF-8")),
        _ => Ok(entries),
    }
}

/// Each fault once, with the libraries that have it unless all do.
fn merged(readings: &[Reading], roles: &[Role], profile: &Profile) -> Vec<Fault> {
    let mut merged: Vec<(Fault, Vec<Library>)> = Vec::new();
    for reading in readings {
        for fault in judge::faults(*reading, roles, profile) {
            match merged.iter_mut().find(|(known, _)| *known == fault) {
                Some((_, libraries)) => libraries.push(reading.library),
                None => merged.push((fault, vec![reading.library])),
            }
        }
    }
    let qualify = |((rule, evidence, fix), libraries): (Fault, Vec<Library>)| match libraries.len() < readings.len() {
        true => (rule, format!("with {}: {evidence}", library_names(&libraries)), fix),
        false => (rule, evidence, fix),
    };
    merged.into_iter().map(qualify).collect()
}

fn library_names(libraries: &[Library]) -> String {
    let java = match (libraries.contains(&Library::Java4), libraries.contains(&Library::Java3)) {
        (true, true) => Some("Java's client"),
        (true, false) => Some("Java's client from 4.0"),
        (false, true) => Some("Java's client before 4.0"),
        (false, false) => None,
    };
    Vec::from_iter(java.into_iter().chain(libraries.contains(&Library::Librdkafka).then_some("librdkafka")))
        .join(" or ")
}

/// Names the line and the key that was meant: what stands there may be a stray password.
fn misspelt(entries: &[Entry]) -> Vec<Fault> {
    let known = settings::known_keys();
    let fault = |entry: &Entry| {
        let key = entry.key.to_lowercase().replace(['_', '-'], ".");
        let bare = ["producer.", "consumer."].iter().find_map(|it| key.split_once(it)).map_or(&*key, |(_, rest)| rest);
        let is_near = |other: &&&str| other.len().abs_diff(bare.len()) <= 1 && strsim::osa_distance(bare, other) <= 1;
        let meant = known.iter().find(is_near)?;
        Some((&rules::IGNORED_KEY, format!("the key on line {} is not {meant}", entry.line), format!("Write {meant}.")))
    };
    entries.iter().filter(|entry| !known.contains(&entry.key.as_str())).filter_map(fault).collect()
}

fn reminders(role: Role) -> &'static [&'static str] {
    match role {
        Role::Producer => &[
            "Check the delivery callback or future of every send: a record that failed is reported nowhere else.",
            "Flush or close the producer before the process exits: records still in its buffer are lost.",
        ],
        Role::Consumer => {
            &["Commit an offset only after its record is processed: a crash in between skips the record."]
        }
    }
}

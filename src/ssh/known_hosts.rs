//! Reads known_hosts files and says what they hold about a host.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use russh::keys::ssh_key::public::KeyData;
use russh::keys::{Algorithm, PublicKey};
use sha1::Sha1;
use wildmatch::WildMatch;

use crate::model::Location;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Key,
    Authority,
    Revoked,
}

enum Hosts {
    Hashed { salted: Hmac<Sha1>, hash: Vec<u8> },
    Patterns { included: Vec<WildMatch>, excluded: Vec<WildMatch> },
}

impl Hosts {
    fn parse(field: &str) -> Option<Self> {
        if let Some(hashed) = field.strip_prefix("|1|") {
            let (salt, hash) = hashed.split_once('|')?;
            let salted = Hmac::new_from_slice(&BASE64_STANDARD.decode(salt).ok()?).ok()?;
            return Some(Self::Hashed { salted, hash: BASE64_STANDARD.decode(hash).ok()? });
        }
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for pattern in field.to_ascii_lowercase().split(',') {
            match pattern.strip_prefix('!') {
                Some(pattern) => excluded.push(WildMatch::new(pattern)),
                None => included.push(WildMatch::new(pattern)),
            }
        }
        Some(Self::Patterns { included, excluded })
    }

    fn cover(&self, name: &str) -> bool {
        match self {
            Self::Hashed { salted, hash } => salted.clone().chain_update(name).verify_slice(hash).is_ok(),
            Self::Patterns { included, excluded } => {
                let any = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(name));
                any(included) && !any(excluded)
            }
        }
    }
}

pub struct Line {
    location: Location,
    kind: Kind,
    hosts: Hosts,
    encoded_key: String,
}

impl Line {
    /// `None` for a comment, and for a line that ssh would pass over too.
    pub fn parse(text: &str, location: Location) -> Option<Self> {
        let mut fields = text.split_ascii_whitespace();
        let (kind, hosts) = match fields.next()? {
            "@cert-authority" => (Kind::Authority, fields.next()?),
            "@revoked" => (Kind::Revoked, fields.next()?),
            first if first.starts_with(['#', '@']) => return None,
            hosts => (Kind::Key, hosts),
        };
        Some(Self { location, kind, hosts: Hosts::parse(hosts)?, encoded_key: fields.nth(1)?.to_owned() })
    }
}

pub fn parse(file: &str, text: &str) -> Vec<Line> {
    let file: Arc<str> = file.into();
    text.lines().zip(1..).filter_map(|(text, line)| Line::parse(text, Location { file: file.clone(), line })).collect()
}

/// The line that records `key` for the host `name`.
pub fn new_line(name: &str, key: &KeyData, hashed: bool) -> Option<String> {
    let key = PublicKey::from(key.clone()).to_openssh().ok()?;
    if !hashed {
        return Some(format!("{name} {key}"));
    }
    let salt: [u8; 20] = rand::random();
    let hash = Hmac::<Sha1>::new_from_slice(&salt).ok()?.chain_update(name).finalize().into_bytes();
    Some(format!("|1|{}|{} {key}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash)))
}

/// The lines that cover one host.
#[derive(Default)]
pub struct Known(Vec<(Kind, KeyData, Location)>);

impl Known {
    /// Adds those of `lines` that cover `name`, which is in lower case.
    pub fn add(&mut self, lines: &[Line], name: &str) {
        self.0.extend(lines.iter().filter(|line| line.hosts.cover(name)).filter_map(|line| {
            let key = PublicKey::from_bytes(&BASE64_STANDARD.decode(&line.encoded_key).ok()?).ok()?;
            Some((line.kind, key.key_data().clone(), line.location.clone()))
        }));
    }

    pub fn find(&self, kind: Kind, key: &KeyData) -> Option<&Location> {
        self.of(kind).find(|(known, _)| *known == key).map(|(_, location)| location)
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = (&KeyData, &Location)> {
        self.0.iter().filter(move |entry| entry.0 == kind).map(|(_, key, location)| (key, location))
    }

    pub fn has_authority(&self) -> bool {
        self.of(Kind::Authority).next().is_some()
    }

    pub fn has_key_for(&self, algorithm: &Algorithm) -> bool {
        self.of(Kind::Key).any(|(key, _)| match algorithm {
            Algorithm::Rsa { .. } => key.is_rsa(),
            other => key.algorithm() == *other,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use russh::keys::ssh_key::private::Ed25519Keypair;

    fn key() -> KeyData {
        Ed25519Keypair::from_seed(&[7; 32]).public.into()
    }

    fn found_by_us(text: &str, name: &str) -> Vec<(usize, Kind)> {
        let mut known = Known::default();
        known.add(&parse("file", text), name);
        known.0.iter().map(|(kind, _, location)| (location.line, *kind)).collect()
    }

    fn found_by_ssh_keygen(text: &str, name: &str) -> Vec<(usize, Kind)> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let output =
            std::process::Command::new("ssh-keygen").args(["-F", name, "-f"]).arg(file.path()).output().unwrap();
        let report = String::from_utf8(output.stdout).unwrap();
        let hits = report.lines().filter_map(|line| line.split_once("found: line ")?.1.split_once(' '));
        let kind = |mark| match mark {
            "CA" => Kind::Authority,
            "REVOKED" => Kind::Revoked,
            _ => Kind::Key,
        };
        hits.map(|(line, mark)| (line.parse().unwrap(), kind(mark))).collect()
    }

    const NAME: &str = r"[ab]{1,2}|\[[ab]\]:2[23]";

    fn line() -> impl Strategy<Value = String> {
        let pattern = r"!?([abAB*?]{1,3}|\[[ab*]\]:2[23?])";
        let hosts = prop::collection::vec(pattern, 1..4).prop_map(|patterns| patterns.join(","));
        let plain = ("[ \t]?", "(@revoked |@cert-authority |@other |#)?", hosts, "[ \t]{1,2}", "( note)?\r?").prop_map(
            |(indent, marker, hosts, gap, end)| {
                let key = PublicKey::from(key()).to_openssh().unwrap();
                format!("{indent}{marker}{hosts}{gap}{key}{end}")
            },
        );
        let hashed = NAME.prop_map(|name| new_line(&name, &key(), true).unwrap());
        prop_oneof![6 => plain, 2 => hashed, 1 => Just(String::new())]
    }

    #[test]
    fn a_damaged_line_does_not_hide_the_others() {
        let text = format!("a ssh-ed25519 AAAA\n|1|%|% x y\na\n{}", new_line("a", &key(), false).unwrap());
        assert_eq!(found_by_us(&text, "a"), [(4, Kind::Key)]);
    }

    proptest! {
        #![proptest_config(crate::ssh::seeded(150))]

        #[test]
        fn the_same_lines_match_as_for_ssh_keygen(lines in prop::collection::vec(line(), 0..12), name in NAME) {
            let text = lines.join("\n");
            prop_assert_eq!(found_by_us(&text, &name), found_by_ssh_keygen(&text, &name), "{}", text);
        }

        #[test]
        fn noise_vouches_for_no_host(text in r"(\|1\||@revoked |[|*!, \n=A]|\PC){0,60}") {
            prop_assert_eq!(found_by_us(&text, "a"), []);
        }
    }
}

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

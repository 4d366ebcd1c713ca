//! Host patterns, as in `hosts:` and `--limit`.

use std::net::Ipv6Addr;

use indexmap::IndexSet;
use wildmatch::WildMatch;

use super::{ALL, Inventory};
use crate::model::{Error, Result};
use crate::playbook::files::Place;
use crate::playbook::limits::MAX_TEXT_BYTES;
use crate::playbook::{python_regex, unknown};

impl Inventory {
    /// The hosts that match, which may be none. If none do and a name in the pattern is unknown, that is an error.
    pub fn select(&self, pattern: &str) -> Result<Vec<String>> {
        let terms = terms(pattern)?;
        if terms.is_empty() {
            return Err(Error::input("the host pattern is empty"));
        }
        let mut unions = terms.iter().filter(|term| !term.starts_with(['&', '!'])).peekable();
        let mut hosts = if unions.peek().is_none() { self.members(ALL) } else { IndexSet::new() };
        for term in unions {
            hosts.extend(self.matching(term)?);
        }
        for term in &terms {
            if let Some(rest) = term.strip_prefix(['&', '!']) {
                let matching = self.matching(rest)?;
                hosts.retain(|host| matching.contains(host) == term.starts_with('&'));
            }
        }
        let is_unknown = |name: &&str| {
            !name.contains(['*', '?', '[', '~', '!']) && !self.has_group(name) && !self.hosts.contains_key(*name)
        };
        match terms.iter().map(|term| term.trim_start_matches('&')).find(is_unknown) {
            Some(name) if hosts.is_empty() => {
                Err(unknown("host or group", name, self.groups.keys().chain(self.hosts.keys()).map(String::as_str)))
            }
            _ => Ok(hosts.into_iter().map(|host| self.host_name(host).to_owned()).collect()),
        }
    }

    fn matching(&self, term: &str) -> Result<IndexSet<usize>> {
        let Some((name, first, last)) = subscript(term) else { return self.named(term) };
        let hosts = self.named(name)?;
        let position = |index: isize| usize::try_from(index).ok().or_else(|| hosts.len().checked_add_signed(index));
        let (Some(first), Some(last)) = (position(first), position(last)) else { return Ok(IndexSet::new()) };
        Ok(hosts.iter().copied().take(last.saturating_add(1)).skip(first).collect())
    }

    fn named(&self, name: &str) -> Result<IndexSet<usize>> {
        if let Some(host) = self.hosts.get_index_of(name) {
            return Ok([host].into());
        }
        let expression = match name.strip_prefix('~') {
            Some(expression) => expression.to_owned(),
            None if name.contains('[') => {
                name.replace('.', r"\.").replace('*', ".*").replace('?', ".").replace("[!", "[^") + r"\Z"
            }
            None => {
                let glob = WildMatch::new(name);
                return Ok(self.all_that(|candidate| glob.matches(candidate)));
            }
        };
        let regex = python_regex(&expression)?;
        Ok(self.all_that(|candidate| matches!(regex.find(candidate), Ok(Some(found)) if found.start() == 0)))
    }

    fn all_that(&self, matches: impl Fn(&str) -> bool) -> IndexSet<usize> {
        let groups = (0..self.groups.len()).filter(|group| matches(self.group_name(*group)));
        let hosts = (0..self.listed).filter(|host| matches(self.host_name(*host)));
        groups.flat_map(|group| self.members(group)).chain(hosts).collect()
    }
}

/// `name[1]`, `name[0:2]` or `name[1:]`, with both ends included.
fn subscript(term: &str) -> Option<(&str, isize, isize)> {
    let (name, inner) = term.strip_suffix(']').filter(|_| !term.starts_with('~'))?.rsplit_once('[')?;
    let (first, last) = inner.split_once(':').unwrap_or((inner, inner));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { text.parse().ok() };
    Some((name, bound(first, 0)?, bound(last, -1)?))
}

fn terms(pattern: &str) -> Result<Vec<String>> {
    let mut terms = Vec::new();
    for part in pattern.split(',').map(str::trim) {
        if let Some(path) = part.strip_prefix('@') {
            let file = Place::Disk(path.into()).read(MAX_TEXT_BYTES)?;
            terms.extend(file.text_without_bom()?.lines().map(|line| line.trim().to_owned()));
        } else if part.trim_start_matches(['&', '!']).parse::<Ipv6Addr>().is_ok() {
            terms.push(part.to_owned());
        } else {
            let mut in_brackets = false;
            let separates = |character: char| {
                in_brackets = character == '[' || (in_brackets && character != ']');
                !in_brackets && (character == ':' || character.is_whitespace())
            };
            terms.extend(part.split(separates).map(str::to_owned));
        }
    }
    terms.retain(|term| !term.is_empty());
    Ok(terms)
}

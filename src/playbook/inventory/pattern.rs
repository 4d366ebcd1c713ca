//! Host patterns, as in `hosts:` and `--limit`.

use std::net::Ipv6Addr;

use indexmap::IndexSet;
use wildmatch::WildMatch;

use super::{ALL, Inventory};
use crate::formats::text_lines;
use crate::model::{Error, Result};
use crate::playbook::files::Place;
use crate::playbook::limits::MAX_TEXT_BYTES;
use crate::playbook::regexes::too_slow;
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
            None if name.contains(['*', '?']) => {
                let glob = WildMatch::new(name);
                return self.all_that(|candidate| Ok(glob.matches(candidate)));
            }
            None => return Ok(self.groups.get_index_of(name).map(|group| self.members(group)).unwrap_or_default()),
        };
        let regex = python_regex(&expression)?;
        self.all_that(|candidate| Ok(regex.find(candidate).map_err(too_slow)?.is_some_and(|found| found.start() == 0)))
    }

    fn all_that(&self, matches: impl Fn(&str) -> Result<bool>) -> Result<IndexSet<usize>> {
        let mut hosts = IndexSet::new();
        for (group, name) in self.groups.keys().enumerate() {
            hosts.extend(matches(name)?.then(|| self.members(group)).into_iter().flatten());
        }
        for (host, name) in self.hosts.keys().take(self.listed).enumerate() {
            hosts.extend(matches(name)?.then_some(host));
        }
        Ok(hosts)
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
            terms.extend(text_lines(file.text_without_bom()?).map(|line| line.trim().to_owned()));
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

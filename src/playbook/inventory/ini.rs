//! The INI inventory format.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Inventory, UNGROUPED, literal};
use crate::formats::text_lines;
use crate::model::{Error, Location, Result};
use crate::playbook::template::{Var, Vars};
use crate::playbook::unknown;

#[derive(Clone, Copy, PartialEq)]
enum Section {
    Hosts,
    Vars,
    Children,
}

pub fn read(inventory: &mut Inventory, file: &Arc<str>, text: &str) -> Result<()> {
    let (mut group, mut section) = (UNGROUPED, Section::Hosts);
    // A group that is only given variables, or only named as a child, is most likely a misspelling.
    let mut declared: HashSet<usize> = (0..inventory.groups.len()).collect();
    let mut mentioned = Vec::new();
    for (line, number) in text_lines(text).map(str::trim).zip(1..) {
        let location = Location { file: file.clone(), line: number };
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some((name, kind)) = heading(line).map_err(|error| error.at(&location))? {
            (group, section) = (inventory.add_group(name), kind);
            if section != Section::Vars {
                declared.insert(group);
            }
            mentioned.push((group, location));
            continue;
        }
        match section {
            Section::Hosts => {
                let words = shlex::split(line).ok_or_else(|| Error::input("a quote is not closed").at(&location))?;
                let Some((name, pairs)) = words.split_first() else { continue };
                let vars = pairs.iter().map(|pair| variable(pair, &location)).collect::<Result<Vars>>()?;
                inventory.add_hosts(name, group, &vars, &location)?;
            }
            Section::Vars => inventory.groups[group].vars.extend([variable(line, &location)?]),
            Section::Children => {
                let child = inventory.add_group(without_comment(line));
                inventory.add_child(group, child);
                mentioned.push((child, location));
            }
        }
    }
    match mentioned.iter().find(|(group, _)| !declared.contains(group)) {
        Some((group, location)) => {
            let known = (0..inventory.groups.len()).filter(|group| declared.contains(group));
            let known = known.map(|group| inventory.group_name(group));
            Err(unknown("group", inventory.group_name(*group), known).at(location))
        }
        None => Ok(()),
    }
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default().trim()
}

fn heading(line: &str) -> Result<Option<(&str, Section)>> {
    let Some(inner) = without_comment(line).strip_prefix('[') else { return Ok(None) };
    let Some(inner) = inner.strip_suffix(']') else {
        // A host may start with a range or a bracketed address.
        let is_host = inner.split_once(']').is_some_and(|(bracketed, _)| bracketed.contains(':'));
        return if is_host { Ok(None) } else { Err(Error::input("expected a heading such as [brokers]")) };
    };
    let (name, kind) = inner.split_once(':').unwrap_or((inner, "hosts"));
    let name = name.trim();
    if name.is_empty() || name.contains(char::is_whitespace) {
        return Err(Error::input("a group's name must be one word"));
    }
    match kind.trim() {
        "hosts" => Ok(Some((name, Section::Hosts))),
        "vars" => Ok(Some((name, Section::Vars))),
        "children" => Ok(Some((name, Section::Children))),
        other => Err(unknown("kind of section", other, ["vars", "children"])),
    }
}

fn variable(pair: &str, location: &Location) -> Result<(String, Var)> {
    let (name, value) = pair.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
        Error::input("expected key=value").at(location).hint("on a host's line, quote a value that has spaces")
    })?;
    Ok((name.trim().to_owned(), Var::Lazy(literal::parse(value.trim(), location))))
}

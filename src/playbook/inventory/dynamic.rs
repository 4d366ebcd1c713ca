//! Inventory scripts, which print JSON.

use std::path::Path;

use minijinja::value::Serde;
use serde_json::Value as Json;

use super::Inventory;
use crate::model::{Error, Location, Result};
use crate::playbook::merge::Overlay;
use crate::playbook::script;
use crate::playbook::template::{Entry, Template};

pub fn read(inventory: &mut Inventory, path: &Path, at: &Location) -> Result<()> {
    read_answers(inventory, at, |arguments| script::output(path, arguments))
}

pub fn read_answers(inventory: &mut Inventory, at: &Location, run: impl Fn(&[&str]) -> Result<Vec<u8>>) -> Result<()> {
    let ask = |arguments: &[&str]| {
        let json = serde_json::from_slice(&run(arguments)?).map_err(|error| {
            Error::input(format!("the script's answer to {} is not JSON: {error}", arguments.join(" "))).at(at)
        })?;
        Ok::<_, Error>(template(&json, at))
    };
    let mut groups = ask(&["--list"])?.entries("a map of groups")?;
    let meta = groups.shift_remove("_meta").map(|meta| meta.value.entries("a map in `_meta`")).transpose()?;
    let hostvars = meta.and_then(|mut meta| meta.shift_remove("hostvars"));
    let hostvars = hostvars.map(|all| all.value.entries("a map in `hostvars`")).transpose()?;
    let mut hosts = indexmap::IndexSet::new();
    for (name, Entry { value: body, .. }) in groups {
        let group = inventory.add_group(&name);
        // A bare list is a list of hosts.
        let parts = body
            .entries("a group")
            .unwrap_or_else(|_| [("hosts".into(), Entry { location: at.clone(), value: body })].into());
        for (key, Entry { value, .. }) in parts {
            let names =
                || value.items("a list of names")?.iter().map(|it| it.to_name("a name")).collect::<Result<Vec<_>>>();
            match key.as_str() {
                "vars" => inventory.groups[group].vars.overlay(value.to_vars()?),
                "children" => names()?.iter().for_each(|child| {
                    let child = inventory.add_group(child);
                    inventory.add_child(group, child);
                }),
                "hosts" => {
                    for host in names()? {
                        inventory.add_host(host.clone(), group, at)?;
                        hosts.insert(host);
                    }
                }
                _ => return Err(crate::playbook::unknown("key of a group", &key, ["hosts", "children", "vars"]).at(at)),
            }
        }
    }
    for host in hosts {
        let vars = match &hostvars {
            Some(all) => all.get(&host).map(|entry| entry.value.to_vars()).transpose()?.unwrap_or_default(),
            None => ask(&["--host", &host])?.to_vars()?,
        };
        inventory.hosts[&host].vars.overlay(vars);
    }
    Ok(())
}

/// serde_json bounds the depth.
fn template(json: &Json, at: &Location) -> Template {
    match (json, json["__ansible_unsafe"].as_str(), json["__ansible_vault"].as_str()) {
        (_, Some(text), _) => Template::scalar(text, at),
        (_, _, Some(vault)) => Template::vaulted(vault, at),
        (Json::String(text), ..) => Template::text(text, at),
        (Json::Array(items), ..) => Template::list(items.iter().map(|item| template(item, at)).collect(), at),
        (Json::Object(entries), ..) => {
            let entry = |value| Entry { location: at.clone(), value: template(value, at) };
            Template::map(entries.iter().map(|(key, value)| (key.as_str().into(), entry(value))).collect(), at)
        }
        _ => Template::scalar(Serde(json), at),
    }
}

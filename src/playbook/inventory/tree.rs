//! The YAML inventory format.

use super::Inventory;
use crate::model::{Error, Result};
use crate::playbook::merge::Overlay;
use crate::playbook::template::Template;
use crate::playbook::unknown;

pub fn read(inventory: &mut Inventory, document: &Template) -> Result<()> {
    for (name, entry) in document.entries("a map of groups")? {
        if name == "plugin" && entry.value.as_written().is_some() {
            return Err(Error::input("inventory plugins are not supported").at(&entry.location));
        }
        read_group(inventory, &name, &entry.value)?;
    }
    Ok(())
}

fn read_group(inventory: &mut Inventory, name: &str, body: &Template) -> Result<usize> {
    let group = inventory.add_group(name);
    for (key, entry) in body.entries("a map with `hosts`, `children` or `vars`")? {
        match (key.as_str(), entry.value.as_literal_str()) {
            ("vars", _) => inventory.groups[group].vars.overlay(entry.value.to_vars()?),
            ("hosts", Some(only)) => inventory.add_hosts(only, group, &Default::default(), &entry.location)?,
            ("hosts", None) => {
                for (host, entry) in entry.value.entries("a map of hosts, each written as `name:`")? {
                    inventory.add_hosts(&host, group, &entry.value.to_vars()?, &entry.location)?;
                }
            }
            ("children", _) => {
                for (child, entry) in entry.value.entries("a map of groups, each written as `name:`")? {
                    let child = read_group(inventory, &child, &entry.value)?;
                    inventory.add_child(group, child);
                }
            }
            _ => return Err(unknown("key of a group", &key, ["hosts", "children", "vars"]).at(&entry.location)),
        }
    }
    Ok(group)
}

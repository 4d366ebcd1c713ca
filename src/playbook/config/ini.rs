//! The settings in `ansible.cfg`, each with its line.

use indexmap::IndexMap;

use crate::formats::ini;
use crate::model::{Error, Location, Result};
use crate::playbook::SourceFile;

/// By `section.key`.
pub type Entries = IndexMap<String, (String, Location)>;

pub fn parse(file: &SourceFile) -> Result<Entries> {
    let sections = ini::parse(file.text_without_bom()?, ini::Dialect { has_inline_comments: true, keeps_case: false })
        .map_err(|(line, cause)| Error::input(cause).at(&file.location(line)))?;
    let entries = sections.into_iter().flat_map(|(section, keys)| {
        keys.into_iter().map(move |(key, (value, line))| (format!("{section}.{key}"), (value, file.location(line))))
    });
    Ok(entries.collect())
}

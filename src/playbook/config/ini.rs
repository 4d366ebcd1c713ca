//! The syntax of `ansible.cfg`, which is that of Python's `configparser`.

use indexmap::IndexMap;

use crate::model::{Error, Location, Result};
use crate::playbook::SourceFile;

/// By `section.key`.
pub type Entries = IndexMap<String, (String, Location)>;

pub fn parse(file: &SourceFile) -> Result<Entries> {
    let (mut entries, mut section, mut open_indent) = (Entries::new(), None, None);
    for (index, whole) in file.text_without_bom()?.lines().enumerate() {
        let at = file.location(index + 1);
        // Only a `;` after a blank starts a comment within a line.
        let comment = whole.match_indices(';').map(|(at, _)| at).find(|at| whole[..*at].ends_with(char::is_whitespace));
        let line = whole[..comment.unwrap_or(whole.len())].trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let indent = whole.len() - whole.trim_start().len();
        if let (Some((_, (value, _))), true) = (entries.last_mut(), open_indent.is_some_and(|open| indent > open)) {
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            (section, open_indent) = (Some(name), None);
        } else {
            let (Some(section), Some((key, value))) = (section, line.split_once(['=', ':'])) else {
                return Err(Error::input("expected `key = value`, below a section such as `[defaults]`").at(&at));
            };
            let key = key.trim().to_lowercase();
            if let Some((_, first)) = entries.insert(format!("{section}.{key}"), (value.trim().to_owned(), at.clone()))
            {
                return Err(Error::input(format!("`{key}` is already set on line {}", first.line)).at(&at));
            }
            open_indent = Some(indent);
        }
    }
    Ok(entries)
}

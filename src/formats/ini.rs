//! INI files as Python's `configparser` reads them: `ansible.cfg`, custom facts and the `ini` lookup.

use indexmap::IndexMap;

/// The section whose keys every other one has too.
pub const SHARED: &str = "DEFAULT";

/// By section and key: the value and its line.
pub type Sections = IndexMap<String, IndexMap<String, (String, usize)>>;

#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// Whether a `;` after a blank starts a comment within a line.
    pub has_inline_comments: bool,
    pub keeps_case: bool,
}

/// Fails with a line and what is wrong there.
pub fn parse(text: &str, dialect: Dialect) -> Result<Sections, (usize, String)> {
    let (mut sections, mut open_indent) = (Sections::new(), None);
    let mut current = None;
    for (whole, number) in super::text_lines(text).zip(1..) {
        let mut semicolons = whole.match_indices(';').map(|(at, _)| at);
        let comment = semicolons.find(|at| dialect.has_inline_comments && whole[..*at].ends_with(char::is_whitespace));
        let line = whole[..comment.unwrap_or(whole.len())].trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let indent = whole.len() - whole.trim_start().len();
        let mut section = current.and_then(|name: &str| sections.get_mut(name));
        let continued = section.as_mut().filter(|_| open_indent.is_some_and(|open| indent > open));
        if let Some((_, (value, _))) = continued.and_then(|section| section.last_mut()) {
            value.extend(["\n", line]);
        } else if let Some((name, _)) = line.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
            sections.entry(name.to_owned()).or_default();
            (current, open_indent) = (Some(name), None);
        } else {
            let (Some(section), Some((key, value))) = (section, line.split_once(['=', ':'])) else {
                return Err((number, "expected `key = value`, below a section such as `[defaults]`".to_owned()));
            };
            let key = if dialect.keeps_case { key.trim().to_owned() } else { key.trim().to_lowercase() };
            if let Some((_, first)) = section.insert(key.clone(), (value.trim().to_owned(), number)) {
                return Err((number, format!("`{key}` is already set on line {first}")));
            }
            open_indent = Some(indent);
        }
    }
    Ok(sections)
}

/// A section's keys and values, then the shared ones that it lacks.
pub fn values(sections: &Sections, section: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let mut values = IndexMap::new();
    for (key, (value, _)) in [section, SHARED].iter().filter_map(|name| sections.get(*name)).flatten() {
        values.entry(key.clone()).or_insert_with(|| value.clone());
    }
    values.into_iter()
}

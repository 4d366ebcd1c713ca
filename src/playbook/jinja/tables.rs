//! The `ini` and `csvfile` lookups, which find a key in a file.

use std::sync::LazyLock;

use minijinja::Value;
use regex::Regex;

use super::arguments::{bind, count_or, text_or};
use super::context::Context;
use super::strings::{gave_up, regex};
use super::{Result, invalid, raise};
use crate::formats::ini;
use crate::model::Error;
use crate::playbook::limits::MAX_TEXT_BYTES;
use crate::playbook::python::to_bool;

/// The key, and the options: those named as arguments, under those written after it as `name=value`.
fn key_and_options<const N: usize>(
    term: &str,
    named: &[Value],
    names: [&str; N],
) -> Result<(String, [Option<Value>; N])> {
    let (mut key, mut options) = (Vec::new(), bind(named, names)?);
    for word in term.split(' ').filter(|word| !word.is_empty()) {
        match word.split_once('=').map(|(name, value)| (names.iter().position(|it| *it == name), value)) {
            Some((Some(index), value)) => options[index] = Some(value.trim_matches(['"', '\'']).into()),
            Some(_) => return Err(invalid(format!("the options are {}", names.join(", ")))),
            None => key.push(word),
        }
    }
    Ok((key.join(" "), options))
}

pub fn ini(context: &Context, term: &str, named: &[Value]) -> Result<Vec<Value>> {
    let (key, [kind, file, section, is_pattern, fallback, keeps_case, interpolates]) =
        key_and_options(term, named, ["type", "file", "section", "re", "default", "case_sensitive", "interpolation"])?;
    let is_on = |option: Option<Value>, usual| option.as_ref().and_then(to_bool).unwrap_or(usual);
    let (keeps_case, interpolates) = (is_on(keeps_case, false), is_on(interpolates, true));
    let file = context.scope.layers.read_file("files", &text_or(file, "ansible.ini")?).map_err(raise)?;
    let (section, is_bare) = (text_or(section, "global")?, text_or(kind, "ini")? == "properties");
    let heading = if is_bare { format!("[{section}]\n") } else { String::new() };
    let sections = ini::parse(
        &(heading + file.text_without_bom().map_err(raise)?),
        ini::Dialect { keeps_case, ..Default::default() },
    )
    .map_err(|(line, cause)| raise(Error::input(cause).at(&file.location(line - usize::from(is_bare)))))?;
    if !sections.contains_key(&section) {
        return Err(invalid(format!("{} has no section `{section}`", file.name)));
    }
    let values: Vec<(String, String)> = ini::values(&sections, &section).collect();
    let value =
        |text: &str| if interpolates { interpolated(text, &values, 10).map(Value::from) } else { Ok(text.into()) };
    if is_on(is_pattern, false) {
        let (pattern, mut found) = (regex(Some(key.into()), &None, &None)?, Vec::new());
        for (name, text) in &values {
            let matches = pattern.find(name.as_str()).map_err(gave_up)?.is_some_and(|found| found.start() == 0);
            found.extend(matches.then(|| value(text)).transpose()?);
        }
        return Ok(found);
    }
    let key = if keeps_case { key } else { key.to_lowercase() };
    let found = values.iter().find(|(name, _)| *name == key).map(|(_, text)| value(text)).transpose()?;
    Ok(vec![found.or(fallback).unwrap_or("".into())])
}

/// `%(key)s` stands for another key's value, and `%%` for `%`.
fn interpolated(text: &str, values: &[(String, String)], levels: usize) -> Result<String> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%(?:%|\(([^)]+)\)s)?").expect("a fixed pattern"));
    let (mut out, mut copied) = (String::new(), 0);
    for code in CODE.captures_iter(text) {
        let whole = code.get_match();
        out += &text[std::mem::replace(&mut copied, whole.end())..whole.start()];
        let named = code.get(1).and_then(|key| values.iter().find(|(name, _)| name.eq_ignore_ascii_case(key.as_str())));
        out += &match named {
            Some((_, other)) if levels > 0 && out.len() < MAX_TEXT_BYTES => interpolated(other, values, levels - 1)?,
            _ if whole.as_str() == "%%" => "%".to_owned(),
            _ => return Err(invalid("a `%` in the value names no other key; double it, or add interpolation=false")),
        };
    }
    Ok(out + &text[copied..])
}

pub fn csvfile(context: &Context, term: &str, named: &[Value]) -> Result<Vec<Value>> {
    let (key, [file, delimiter, column, key_column, fallback]) =
        key_and_options(term, named, ["file", "delimiter", "col", "keycol", "default"])?;
    let file = context.scope.layers.read_file("files", &text_or(file, "ansible.csv")?).map_err(raise)?;
    let delimiter = match text_or(delimiter, "TAB")?.as_bytes() {
        b"TAB" | br"\t" => b'\t',
        [delimiter] => *delimiter,
        _ => return Err(invalid("the delimiter must be one character, or TAB")),
    };
    let (column, key_column) = (count_or(column, 1)?, count_or(key_column, 0)?);
    let text = file.text_without_bom().map_err(raise)?.as_bytes();
    let rows = csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text);
    match rows.into_records().flatten().find(|row| row.get(key_column) == Some(&key)) {
        Some(row) => {
            Ok(vec![row.get(column).ok_or_else(|| invalid(format!("the row has no column {column}")))?.into()])
        }
        None => Ok(Vec::from_iter(fallback)),
    }
}

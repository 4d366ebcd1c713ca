//! Python's regular expressions and replacement strings, translated for fancy-regex.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use fancy_regex::{Regex, RegexBuilder};

use super::key_value::unescape;
use super::limits::MAX_BACKTRACKS;
use crate::model::{Error, Result};

/// Patterns may be built from host data, so the cache starts afresh at this size.
const MAX_CACHED: usize = 4096;

pub fn python_regex(pattern: &str) -> Result<Arc<Regex>> {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<Regex>>>> = LazyLock::new(Mutex::default);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(regex) = cache.get(pattern) {
        return Ok(regex.clone());
    }
    // fancy-regex allocates by the number of a group before it checks that there is one.
    static HUGE_GROUP: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r"(\\|\\[kg]\W?|\(\?\(\W?|\(\?P[=>])[+-]?[0-9]{7}").expect("a fixed pattern")
    });
    if HUGE_GROUP.is_match(&pattern.replace(r"\\", "_")) {
        return Err(Error::input("invalid regular expression: it refers to a group that it does not have"));
    }
    let regex = RegexBuilder::new(&translate(pattern))
        .backtrack_limit(MAX_BACKTRACKS)
        .build()
        .map(Arc::new)
        .map_err(|error| Error::input(format!("invalid regular expression: {error}")))?;
    if cache.len() >= MAX_CACHED {
        cache.clear();
    }
    cache.insert(pattern.to_owned(), regex.clone());
    Ok(regex)
}

/// The only way for a search to fail.
pub fn too_slow(_: fancy_regex::Error) -> Error {
    Error::input(format!("the regular expression backtracks too far, or more than {MAX_BACKTRACKS} times; simplify it"))
}

fn translate(pattern: &str) -> String {
    let multiline = pattern
        .split("(?")
        .skip(1)
        .any(|group| group.chars().take_while(char::is_ascii_lowercase).any(|flag| flag == 'm'));
    let mut out = String::new();
    let mut in_class = false;
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' => match characters.next() {
                Some('Z') => out += r"\z",
                Some(other) if other.is_ascii_alphanumeric() => out.extend(['\\', other]),
                Some(other) => out += &format!(r"\x{{{:x}}}", u32::from(other)),
                None => out.push('\\'),
            },
            '[' | '&' | '~' if in_class => out.extend(['\\', character]),
            '[' => {
                in_class = true;
                out.push('[');
                // A `]` that comes first is a member.
                if let Some((opening, after)) = rest.split_once(']').filter(|(before, _)| matches!(*before, "" | "^")) {
                    out += opening;
                    out += r"\]";
                    characters = after.chars();
                }
            }
            ']' if in_class => {
                in_class = false;
                out.push(']');
            }
            _ if in_class => out.push(character),
            '$' if !multiline => out += r"(?=\n?\z)",
            '{' if !starts_with_repeat_count(rest) => out += r"\{",
            '{' if rest.starts_with(',') => out += "{0",
            _ => out.push(character),
        }
    }
    out
}

fn starts_with_repeat_count(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let after_minimum = text.trim_start_matches(is_digit);
    let after_maximum = after_minimum.strip_prefix(',').unwrap_or(after_minimum).trim_start_matches(is_digit);
    after_maximum.len() < text.len() && after_maximum.starts_with('}')
}

/// Turns `\1` and `\g<name>` into the syntax of `Captures::expand`, which would take a missing group for an empty one.
pub fn python_replacement(text: &str, regex: &Regex) -> Result<String> {
    static SPECIAL: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r"\\([1-9][0-9]?)|\\g<([0-9A-Za-z_]+)>|\\[A-Za-z\\]|\$").expect("a fixed pattern")
    });
    let has = |group: &str| match group.parse::<usize>() {
        Ok(number) => number < regex.captures_len(),
        Err(_) => regex.capture_names().any(|name| name == Some(group)),
    };
    let mut bad = None;
    let replaced =
        SPECIAL.replace_all(text, |found: &regex::Captures| match (found.get(1).or(found.get(2)), &found[0]) {
            (Some(group), _) if has(group.as_str()) => format!("${{{}}}", group.as_str()),
            (None, "$") => "$$".to_owned(),
            (None, escape) if escape.ends_with(['a', 'b', 'f', 'n', 'r', 't', 'v', '\\']) => unescape(escape),
            (_, other) => bad.insert(other.to_owned()).clone(),
        });
    match bad {
        Some(bad) => {
            Err(Error::input(format!("the replacement has `{bad}`, which is no escape and no group of the pattern"))
                .hint("double a backslash that is meant as text"))
        }
        None => Ok(replaced.into_owned()),
    }
}

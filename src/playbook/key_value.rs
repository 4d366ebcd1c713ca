//! The `key=value` text that tasks and `-e` accept in place of a map.

use super::files::Place;
use super::merge::Overlay;
use super::template::{Template, Var, Vars};
use super::yaml;
use crate::model::{Error, Location, Result};

pub struct KeyValues {
    pub pairs: Vec<(String, Template)>,
    /// The other words, with the space between them as it was.
    pub rest: String,
}

/// Takes the pairs whose key `is_key` accepts out of `text`.
pub fn parse(text: &str, location: &Location, is_key: impl Fn(&str) -> bool) -> Result<KeyValues> {
    let mut parsed = KeyValues { pairs: Vec::new(), rest: String::new() };
    let mut remaining = text;
    while !remaining.is_empty() {
        let (space, after) = remaining.split_at(remaining.len() - remaining.trim_start().len());
        let length = word_length(after).ok_or_else(|| {
            Error::input("a quote or a template is not closed").at(location).hint("close it, or pass a map instead")
        })?;
        let (word, after) = after.split_at(length);
        remaining = after;
        match word.split_once('=').filter(|(key, _)| !key.is_empty() && is_key(key)) {
            Some((key, value)) => parsed.pairs.push((key.to_owned(), Template::text(&unquote(value), location))),
            None if parsed.rest.is_empty() => parsed.rest += word,
            None => parsed.rest.extend([space, word]),
        }
    }
    Ok(parsed)
}

/// Up to the first space outside quotes and templates. None if one of those stays open.
fn word_length(text: &str) -> Option<usize> {
    let (mut quote, mut templates, mut previous) = (None, 0usize, ' ');
    for (index, character) in text.char_indices() {
        let pair = (previous, character);
        previous = character;
        match pair {
            ('\\', '\'' | '"') => {}
            (_, '\'' | '"') if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ if quote.is_some() => {}
            ('{', '{' | '%' | '#') => (templates, previous) = (templates + 1, ' '),
            ('}' | '%' | '#', '}') => (templates, previous) = (templates.saturating_sub(1), ' '),
            _ if character.is_whitespace() && templates == 0 => return Some(index),
            _ => {}
        }
    }
    (quote.is_none() && templates == 0).then_some(text.len())
}

fn unquote(value: &str) -> String {
    let inner = ['"', '\''].iter().find_map(|quote| value.strip_prefix(*quote)?.strip_suffix(*quote));
    unescape(inner.unwrap_or(value))
}

/// Resolves the common backslash escapes and, as Python does, keeps the others.
pub fn unescape(text: &str) -> String {
    let mut out = String::new();
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match (character == '\\').then(|| characters.next()).flatten() {
            None => out.push(character),
            Some('n') => out.push('\n'),
            Some('r') => out.push('\r'),
            Some('t') => out.push('\t'),
            Some('a') => out.push('\x07'),
            Some('b') => out.push('\x08'),
            Some('v') => out.push('\x0b'),
            Some('f') => out.push('\x0c'),
            Some(kind @ ('x' | 'u' | 'U')) => {
                let length = match kind {
                    'x' => 2,
                    'u' => 4,
                    _ => 8,
                };
                let (digits, rest) = characters.as_str().split_at_checked(length).unwrap_or_default();
                match u32::from_str_radix(digits, 16).ok().and_then(char::from_u32) {
                    Some(coded) => {
                        out.push(coded);
                        characters = rest.chars();
                    }
                    None => out.extend(['\\', kind]),
                }
            }
            Some(escaped @ ('\\' | '\'' | '"')) => out.push(escaped),
            Some(other) => out.extend(['\\', other]),
        }
    }
    out
}

/// The arguments of `-e`: `key=value` words, JSON or YAML text, or `@file`.
pub fn extra_vars(arguments: &[String]) -> Result<Vars> {
    let location = Location { file: "--extra-vars".into(), line: 0 };
    let mut vars = Vars::new();
    for argument in arguments {
        if let Some(path) = argument.strip_prefix('@') {
            vars.overlay(Place::Disk(path.into()).read_yaml()?.to_vars()?);
        } else if argument.trim_start().starts_with(['{', '[']) {
            vars.overlay(yaml::parse(&location.file, argument)?.to_vars()?);
        } else {
            let parsed = parse(argument, &location, |_| true)?;
            if !parsed.rest.is_empty() {
                return Err(Error::input("expected key=value, a JSON or YAML map in braces, or @file")
                    .at(&location)
                    .hint("quote a value with spaces twice: -e 'key=\"a b\"'"));
            }
            vars.overlay(parsed.pairs.into_iter().map(|(name, value)| (name, Var::Lazy(value))));
        }
    }
    Ok(vars)
}

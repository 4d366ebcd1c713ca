//! Filters on text: regular expressions, quoting and digests.

use std::sync::Arc;

use fancy_regex::{Captures, Regex};
use minijinja::{State, Value};
use sha2::Digest;

use super::arguments::{Filter, bind, count_or, flag, needed, split, text_or};
use super::missing::text;
use super::{Result, invalid, raise};
use crate::playbook::regexes::too_slow;
use crate::playbook::{python_regex, python_replacement};

pub const FILTERS: &[(&str, Filter)] = &[
    ("regex_replace", regex_replace),
    ("regex_search", regex_search),
    ("regex_findall", regex_findall),
    ("regex_escape", regex_escape),
    ("replace", replace),
    ("split", |state, value, arguments| Value::from(text(value)?).call_method(state, "split", arguments)),
    ("quote", |_, value, arguments| if value.is_none() { Ok("''".into()) } else { convert(value, arguments, quote) }),
    ("hash", hash),
    ("checksum", |state, value, arguments| bind(arguments, []).and(hash(state, value, &[]))),
    ("sha1", |state, value, arguments| bind(arguments, []).and(hash(state, value, &[]))),
    ("md5", |state, value, arguments| bind(arguments, []).and(hash(state, value, &["md5".into()]))),
];

pub fn convert(value: &Value, arguments: &[Value], conversion: fn(&str) -> String) -> Result {
    bind(arguments, [])?;
    Ok(conversion(&text(value)?).into())
}

pub fn regex(pattern: Option<Value>, ignorecase: &Option<Value>, multiline: &Option<Value>) -> Result<Arc<Regex>> {
    let option = |on, prefix| if flag(on) { prefix } else { "" };
    let pattern = [option(ignorecase, "(?i)"), option(multiline, "(?m)"), &text(&needed(pattern)?)?].concat();
    python_regex(&pattern).map_err(raise)
}

pub fn gave_up(error: fancy_regex::Error) -> minijinja::Error {
    invalid(too_slow(error).cause)
}

fn regex_replace(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [pattern, replacement, ignorecase, multiline, count, expected] =
        bind(arguments, ["pattern", "replacement", "ignorecase", "multiline", "count", "mandatory_count"])?;
    let (text, count) = (text(value)?, count.map_or(Ok(0), usize::try_from)?);
    let regex = regex(pattern, &ignorecase, &multiline)?;
    let replacement = python_replacement(&text_or(replacement, "")?, &regex).map_err(|error| invalid(error.cause))?;
    let (mut out, mut copied, mut replaced) = (String::new(), 0, 0);
    for found in all_matches(&regex, &text).take(if count == 0 { usize::MAX } else { count }) {
        let found = found?;
        let whole = found.get(0).map_or(copied..copied, |whole| whole.range());
        out += text.get(copied..whole.start).unwrap_or_default();
        found.expand(&replacement, &mut out);
        (copied, replaced) = (whole.end, replaced + 1);
    }
    if ![0, replaced].contains(&count_or(expected, 0)?) {
        return Err(invalid(format!("the pattern matches {replaced} times, unlike `mandatory_count`")));
    }
    Ok((out + text.get(copied..).unwrap_or_default()).into())
}

/// Unlike Rust's crates, Python also finds an empty match right after another match.
fn all_matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Result<Captures<'t, str>>> {
    let mut next = Some(0);
    std::iter::from_fn(move || {
        let found = regex.captures_from_pos(text, next.take()?).map_err(gave_up).transpose()?;
        next = found.as_ref().ok().and_then(|found| found.get(0)).and_then(|whole| match whole.range().is_empty() {
            true => Some(whole.end() + text.get(whole.end()..)?.chars().next()?.len_utf8()),
            false => Some(whole.end()),
        });
        Some(found)
    })
}

fn regex_search(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let (positional, named) = split(arguments);
    let [ignorecase, multiline] = bind(named, ["ignorecase", "multiline"])?;
    let (regex, subject) = (regex(positional.first().cloned(), &ignorecase, &multiline)?, text(value)?);
    let Some(found) = regex.captures(subject.as_str()).map_err(gave_up)? else { return Ok(().into()) };
    if positional.len() == 1 {
        return Ok(found.get(0).map(|whole| whole.as_str()).into());
    }
    let group = |reference: &Value| {
        let reference = text(reference)?;
        let name = reference.strip_prefix(r"\g<").and_then(|rest| rest.strip_suffix('>'));
        let name = name.or(reference.strip_prefix('\\')).ok_or_else(|| invalid(r"name a group as \1 or \g<name>"))?;
        Ok(Value::from(name.parse().map_or_else(|_| found.name(name), |index| found.get(index)).map(|at| at.as_str())))
    };
    positional.iter().skip(1).map(group).collect()
}

fn regex_findall(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [pattern, multiline, ignorecase] = bind(arguments, ["regex", "multiline", "ignorecase"])?;
    let (regex, subject) = (regex(pattern, &ignorecase, &multiline)?, text(value)?);
    let matches = all_matches(&regex, &subject).map(|found| {
        let found = found?;
        let group = |index| Value::from(found.get(index).map_or("", |group| group.as_str()));
        Ok(match regex.captures_len() {
            groups @ (1 | 2) => group(groups - 1),
            groups => (1..groups).map(group).collect(),
        })
    });
    matches.collect()
}

fn regex_escape(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [kind] = bind(arguments, ["re_type"])?;
    let special = match text_or(kind, "python")?.as_str() {
        "python" => "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c",
        "posix_basic" => r"].[^$*\",
        _ => return Err(invalid("re_type must be python or posix_basic")),
    };
    let escaped = |character| special.contains(character).then_some('\\').into_iter().chain([character]);
    Ok(text(value)?.chars().flat_map(escaped).collect::<String>().into())
}

fn replace(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [old, new, count] = bind(arguments, ["old", "new", "count"])?;
    let count = count.and_then(|count| count.as_usize()).unwrap_or(usize::MAX);
    Ok(text(value)?.replacen(&text(&needed(old)?)?, &text(&needed(new)?)?, count).into())
}

/// Byte for byte as Python's `shlex.quote`, since the result may end up in a file.
fn quote(text: &str) -> String {
    match !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c)) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r#"'"'"'"#)),
    }
}

fn hash(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [algorithm] = bind(arguments, ["hashtype"])?;
    let text = text(value)?;
    Ok(Value::from(match text_or(algorithm, "sha1")?.as_str() {
        "sha1" => hex::encode(sha1::Sha1::digest(text)),
        "md5" => hex::encode(md5::compute(text).0),
        "sha224" => hex::encode(sha2::Sha224::digest(text)),
        "sha384" => hex::encode(sha2::Sha384::digest(text)),
        "sha256" => hex::encode(sha2::Sha256::digest(text)),
        "sha512" => hex::encode(sha2::Sha512::digest(text)),
        other => return Err(invalid(format!("{other} is not supported yet; use md5, sha1, or sha224 to sha512"))),
    }))
}

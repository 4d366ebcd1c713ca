//! Filters on text: regular expressions, paths, encodings.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use fancy_regex::{Captures, Regex};
use minijinja::{State, Value};
use sha2::Digest;

use super::arguments::{Filter, bind, flag, list, needed, split, text_or};
use super::missing::text;
use super::{Result, invalid, raise};
use crate::playbook::{python_regex, python_replacement};

pub const FILTERS: &[(&str, Filter)] = &[
    ("regex_replace", regex_replace),
    ("regex_search", regex_search),
    ("regex_findall", regex_findall),
    ("regex_escape", |_, value, arguments| convert(value, arguments, regex_escape)),
    ("replace", replace),
    ("split", |state, value, arguments| Value::from(text(value)?).call_method(state, "split", arguments)),
    ("quote", |_, value, arguments| if value.is_none() { Ok("''".into()) } else { convert(value, arguments, quote) }),
    ("basename", |_, value, arguments| convert(value, arguments, |path| split_path(path).1.to_owned())),
    ("dirname", |_, value, arguments| convert(value, arguments, |path| split_path(path).0.to_owned())),
    ("splitext", splitext),
    ("path_join", path_join),
    ("b64encode", |_, value, arguments| convert(value, arguments, |text| BASE64_STANDARD.encode(text))),
    ("b64decode", b64decode),
    ("hash", hash),
    ("checksum", |state, value, arguments| bind(arguments, []).and(hash(state, value, &[]))),
    ("sha1", |state, value, arguments| bind(arguments, []).and(hash(state, value, &[]))),
    ("md5", |state, value, arguments| bind(arguments, []).and(hash(state, value, &["md5".into()]))),
    ("comment", comment),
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
    invalid(error.to_string())
}

fn regex_replace(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [pattern, replacement, ignorecase, multiline, count] =
        bind(arguments, ["pattern", "replacement", "ignorecase", "multiline", "count"])?;
    let replacement = python_replacement(&text_or(replacement, "")?);
    let (text, count) = (text(value)?, count.map_or(Ok(0), usize::try_from)?);
    let regex = regex(pattern, &ignorecase, &multiline)?;
    let (mut out, mut copied) = (String::new(), 0);
    for found in all_matches(&regex, &text).take(if count == 0 { usize::MAX } else { count }) {
        let found = found?;
        let whole = found.get(0).map_or(copied..copied, |whole| whole.range());
        out += text.get(copied..whole.start).unwrap_or_default();
        found.expand(&replacement, &mut out);
        copied = whole.end;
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

fn regex_escape(text: &str) -> String {
    let is_special = |character| "()[]{}?*+-|^$\\.&~# \t\n\r\x0b\x0c".contains(character);
    text.chars().flat_map(|character| is_special(character).then_some('\\').into_iter().chain([character])).collect()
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

fn split_path(path: &str) -> (&str, &str) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    (Some(folder.trim_end_matches('/')).filter(|trimmed| !trimmed.is_empty()).unwrap_or(folder), name)
}

fn splitext(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let path = text(value)?;
    let name = split_path(&path).1.trim_start_matches('.');
    let (stem, ending) = path.split_at(path.len() - name.rfind('.').map_or(0, |dot| name.len() - dot));
    Ok(Value::from_iter([stem, ending]))
}

fn path_join(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    if value.as_str().is_some() {
        return Ok(value.clone());
    }
    let path = list(value)?.iter().map(text).collect::<Result<std::path::PathBuf>>()?;
    Ok(path.to_string_lossy().into())
}

fn b64decode(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, [])?;
    let encoded: String = text(value)?.split_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| invalid("the text is not Base64"))?;
    String::from_utf8(bytes).map(Value::from).map_err(|_| invalid("the decoded bytes are not UTF-8"))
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

fn comment(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [style, decoration] = bind(arguments, ["style", "decoration"])?;
    let (beginning, usual, end) = match text_or(style, "plain")?.as_str() {
        "plain" => ("", "# ", ""),
        "erlang" => ("", "% ", ""),
        "c" => ("", "// ", ""),
        "cblock" => ("/*\n", " * ", "\n */"),
        "xml" => ("<!--\n", " - ", "\n-->"),
        other => return Err(invalid(format!("there is no style `{other}`"))),
    };
    let decoration = text_or(decoration, usual)?;
    let bare = decoration.trim_end();
    let line = |line: &str| if line.is_empty() { format!("{bare}\n") } else { format!("{decoration}{line}\n") };
    let body: String = text(value)?.split('\n').map(line).collect();
    Ok(format!("{beginning}{bare}\n{body}{bare}{end}").into())
}

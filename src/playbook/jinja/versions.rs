//! The `version` test, in each of its schemes.

use std::cmp::Ordering;
use std::sync::LazyLock;

use minijinja::{State, Value};
use regex::Regex;

use super::arguments::{bind, flag, needed, text_or};
use super::missing::text;
use super::{Result, invalid};

pub fn version(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [other, operator, strict, kind] = bind(arguments, ["version", "operator", "strict", "version_type"])?;
    let (left, right) = (text(value)?, text(&needed(other)?)?);
    let kind = text_or(kind, if flag(&strict) { "strict" } else { "loose" })?;
    let order = match kind.as_str() {
        "loose" => Some(compare_loosely(&left, &right)?),
        "strict" => compare(&left, &right, strict_key),
        "semver" | "semantic" => compare(&left, &right, |text| {
            Some(semver::Version { build: semver::BuildMetadata::EMPTY, ..text.parse().ok()? })
        }),
        "pep440" => compare(&left, &right, |text| text.parse::<pep440_rs::Version>().ok()),
        _ => return Err(invalid("version_type must be loose, strict, semver, semantic or pep440")),
    };
    let order = order.ok_or_else(|| invalid(format!("one of them is not a {kind} version")))?;
    Ok(Value::from(match text_or(operator, "eq")?.as_str() {
        "==" | "=" | "eq" => order.is_eq(),
        "!=" | "<>" | "ne" => order.is_ne(),
        "<" | "lt" => order.is_lt(),
        "<=" | "le" => order.is_le(),
        ">" | "gt" => order.is_gt(),
        ">=" | "ge" => order.is_ge(),
        other => return Err(invalid(format!("`{other}` is not a comparison"))),
    }))
}

fn compare<Key: Ord>(left: &str, right: &str, key: fn(&str) -> Option<Key>) -> Option<Ordering> {
    Some(key(left)?.cmp(&key(right)?))
}

/// Two or three numbers, then perhaps an alpha or a beta, which come before the release.
fn strict_key(text: &str) -> Option<([u128; 3], char, u128)> {
    static FORM: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\d+)\.(\d+)(?:\.(\d+))?(?:([ab])(\d+))?$").expect("a fixed pattern"));
    let parts = FORM.captures(text)?;
    let number = |index| parts.get(index).map_or(Some(0), |digits| digits.as_str().parse().ok());
    let stage = parts.get(4).and_then(|stage| stage.as_str().chars().next()).unwrap_or('z');
    Some(([number(1)?, number(2)?, number(3)?], stage, number(5)?))
}

/// Compares runs of digits as numbers and other runs as text, as Python's `LooseVersion` does.
fn compare_loosely(left: &str, right: &str) -> Result<Ordering> {
    fn parts(version: &str) -> Vec<&[u8]> {
        let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_lowercase());
        version.split('.').flat_map(|part| part.as_bytes().chunk_by(move |a, b| class(a) == class(b))).collect()
    }
    if left.is_empty() || right.is_empty() {
        return Err(invalid("a version is empty"));
    }
    let number = |part: &[u8]| str::from_utf8(part).ok()?.parse::<u128>().ok();
    let (left, right) = (parts(left), parts(right));
    for (left, right) in left.iter().zip(&right) {
        let order = match (number(left), number(right)) {
            (Some(left), Some(right)) => left.cmp(&right),
            (None, None) => left.cmp(right),
            _ => return Err(invalid("one version has a number where the other has letters")),
        };
        if order.is_ne() {
            return Ok(order);
        }
    }
    Ok(left.len().cmp(&right.len()))
}

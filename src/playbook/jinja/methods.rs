//! Python's methods on strings, lists and maps.

use minijinja::{State, Value};
use minijinja_contrib::pycompat;

use super::arguments::{bind, count_or, list, needed, only, text_or};
use super::layout::{capitalized, padded};
use super::missing::{defined, text};
use super::{Result, invalid, mutable};
use crate::playbook::python::{is_list, is_map, pairs};

pub fn call(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result {
    evaluate(state, value, method, arguments).inspect(|made| super::derived::track(method, value, made))
}

fn evaluate(state: &mut State, value: &Value, method: &str, arguments: &[Value]) -> Result {
    // The fallback of `get` may be undefined as long as it is not used.
    for argument in arguments.iter().take(if method == "get" { 1 } else { usize::MAX }) {
        defined(state, argument)?;
    }
    match (method, value.as_str()) {
        (_, Some(whole)) => of_text(state, whole, method, arguments),
        ("index", _) if is_list(value) => {
            let wanted = only(arguments, "value")?;
            let position = value.try_iter()?.position(|item| item == wanted);
            position.map(Value::from).ok_or_else(|| invalid("`index`: the item is not in the list"))
        }
        ("copy", _) if is_list(value) => list(value).map(Value::from),
        ("copy", _) if is_map(value) => Ok(Value::from_pairs(pairs(value))),
        // Python 2's names, which older roles still have.
        ("iteritems" | "iterkeys" | "itervalues", _) => evaluate(state, value, &method["iter".len()..], arguments),
        _ if mutable::is_changer(method) && (is_list(value) || is_map(value)) => Err(invalid(format!(
            "`{method}` can only change a list or map that this template made; `set` a name to a `.copy()` first"
        ))),
        _ => pycompat::unknown_method_callback(state, value, method, arguments),
    }
}

fn of_text(state: &mut State, whole: &str, method: &str, arguments: &[Value]) -> Result {
    let titled = || capitalized(whole, |it| !it.is_alphabetic());
    Ok(match (method, arguments) {
        ("partition" | "rpartition", _) => {
            let separator = text(&only(arguments, "sep")?)?;
            let (halves, absent) = match method {
                "partition" => (whole.split_once(&separator), [whole, "", ""]),
                _ => (whole.rsplit_once(&separator), ["", "", whole]),
            };
            Value::from_iter(halves.map_or(absent, |(before, after)| [before, &separator, after]))
        }
        ("join", _) => state.apply_filter("join", &[only(arguments, "iterable")?, whole.into()])?,
        ("split", _) => split(whole, arguments, str::to_owned)?.into(),
        ("rsplit", _) => split(whole, arguments, |it| it.chars().rev().collect())?.into_iter().rev().collect(),
        ("find" | "rfind", _) => find(whole, method, arguments)?.map_or((-1).into(), Value::from),
        ("index" | "rindex", _) => find(whole, method, arguments)?
            .ok_or_else(|| invalid(format!("`{method}`: the text is not in there")))?
            .into(),
        ("ljust" | "rjust" | "center", _) => {
            let [width, fill] = bind(arguments, ["width", "fillchar"])?;
            let fill: String = text_or(fill, " ")?.chars().take(1).collect();
            padded(whole, method, count_or(Some(needed(width)?), 0)?, &fill).into()
        }
        ("zfill", [width]) => {
            let (sign, digits) = whole.split_at(whole.starts_with(['+', '-']).into());
            let width = count_or(Some(width.clone()), 0)?.saturating_sub(sign.len());
            [sign, &padded(digits, "rjust", width, "0")].concat().into()
        }
        ("removeprefix", [prefix]) => whole.strip_prefix(&text(prefix)?).unwrap_or(whole).into(),
        ("removesuffix", [suffix]) => whole.strip_suffix(&text(suffix)?).unwrap_or(whole).into(),
        ("casefold", []) => whole.to_lowercase().into(),
        ("swapcase", []) => {
            let swapped =
                |it: char| if it.is_uppercase() { it.to_lowercase().to_string() } else { it.to_uppercase().collect() };
            whole.chars().map(swapped).collect::<String>().into()
        }
        ("title", []) => titled().into(),
        ("istitle", []) => (whole.contains(char::is_alphabetic) && whole == titled()).into(),
        ("isdigit" | "isdecimal" | "isnumeric" | "isalpha" | "isalnum" | "isspace", []) if whole.is_empty() => {
            false.into()
        }
        ("isdecimal", []) => whole.chars().all(|it| it.is_ascii_digit()).into(),
        _ => pycompat::unknown_method_callback(state, &whole.into(), method, arguments)?,
    })
}

/// `turn` is applied to the input and to each part, so that reversing makes this `rsplit`.
fn split(whole: &str, arguments: &[Value], turn: fn(&str) -> String) -> Result<Vec<String>> {
    let [separator, most] = bind(arguments, ["sep", "maxsplit"])?;
    let (whole, most) = (turn(whole), most.and_then(|most| most.as_usize()).unwrap_or(usize::MAX));
    match separator.filter(|separator| !separator.is_none()).as_ref().map(text).transpose()? {
        Some(separator) if separator.is_empty() => Err(invalid("the separator is empty")),
        Some(separator) => Ok(whole.splitn(most.saturating_add(1), &turn(&separator)).map(turn).collect()),
        None => {
            let (mut words, mut rest) = (Vec::new(), whole.trim_start());
            while !rest.is_empty() {
                let (word, after) =
                    rest.split_once(char::is_whitespace).filter(|_| words.len() < most).unwrap_or((rest, ""));
                words.push(turn(word));
                rest = after.trim_start();
            }
            Ok(words)
        }
    }
}

/// Counts in characters.
fn find(whole: &str, method: &str, arguments: &[Value]) -> Result<Option<usize>> {
    let [wanted, start, end] = bind(arguments, ["sub", "start", "end"])?;
    let (wanted, length) = (text(&needed(wanted)?)?, whole.chars().count());
    let position = |given: Option<Value>, usual| match given.and_then(|given| given.as_i64()) {
        Some(index) if index < 0 => length.saturating_sub(index.unsigned_abs() as usize),
        index => index.map_or(usual, |index| index as usize),
    };
    let start = position(start, 0);
    let part: String = whole.chars().take(position(end, length)).skip(start).collect();
    let found = if method.starts_with('r') { part.rfind(&wanted) } else { part.find(&wanted) };
    Ok(found.map(|at| start + part[..at].chars().count()))
}

//! The values of systemd's directives: quoted words, limits and time spans.

use std::ops::Range;
use std::time::Duration;

use crate::formats::env_file::is_variable_name;
use crate::formats::lines;

struct Word {
    text: String,
    place: Range<usize>,
    has_unknown_escape: bool,
}

pub(super) struct Variable {
    pub name: String,
    pub value: String,
    pub place: Range<usize>,
}

/// Splits at blanks, honouring quotes and C escapes, up to a quote that is never closed.
/// `%%` becomes `%`; other specifiers and unknown escapes stay as they are.
pub fn words(value: &str) -> Vec<String> {
    split(value.as_bytes()).map(|word| word.text).collect()
}

/// The names and values that one `Environment=` sets. systemd skips any other word, and stops at an unknown escape.
pub fn environment(value: &str) -> Vec<(String, String)> {
    variables(value.as_bytes()).into_iter().map(|variable| (variable.name, variable.value)).collect()
}

pub(super) fn variables(value: &[u8]) -> Vec<Variable> {
    let variable = |word: Word| {
        let (name, value) = word.text.split_once('=').filter(|(name, _)| is_variable_name(name))?;
        Some(Variable { name: name.to_owned(), value: value.to_owned(), place: word.place })
    };
    split(value).take_while(|word| !word.has_unknown_escape).filter_map(variable).collect()
}

/// As one word of a command line or of `Environment=`. A `$` is left to the caller.
pub fn quote(word: &str) -> String {
    let mut quoted = String::from('"');
    for c in word.chars() {
        match c {
            '%' => quoted.push_str("%%"),
            '"' | '\\' => quoted.extend(['\\', c]),
            c if c.is_ascii_control() => quoted.push_str(&format!("\\x{:02x}", u32::from(c))),
            c => quoted.push(c),
        }
    }
    quoted + "\""
}

fn split(value: &[u8]) -> impl Iterator<Item = Word> {
    let mut rest = value;
    std::iter::from_fn(move || {
        rest = Some(rest.trim_ascii_start()).filter(|rest| !rest.is_empty())?;
        let start = value.len() - rest.len();
        let (mut text, mut quote, mut has_unknown_escape) = (Vec::new(), None, false);
        while let Some((&byte, after)) = rest.split_first() {
            if quote.is_none() && byte.is_ascii_whitespace() {
                break;
            }
            rest = after;
            match byte {
                b'\\' => {
                    let length = unescape(rest, &mut text).unwrap_or_else(|| {
                        has_unknown_escape = true;
                        text.push(byte);
                        text.extend(rest.first());
                        rest.len().min(1)
                    });
                    rest = &rest[length..];
                }
                b'"' | b'\'' if quote.is_none() => quote = Some(byte),
                _ if quote == Some(byte) => quote = None,
                _ => text.push(byte),
            }
        }
        let text = lines::text(&text).replace("%%", "%");
        quote.is_none().then_some(Word { text, place: start..value.len() - rest.len(), has_unknown_escape })
    })
}

/// Adds what the text after a backslash stands for to `word`, and returns that text's length.
fn unescape(escape: &[u8], word: &mut Vec<u8>) -> Option<usize> {
    let number = |digits: Range<usize>, radix| {
        let add = |sum: u32, &digit| Some(sum * radix + char::from(digit).to_digit(radix)?);
        escape.get(digits)?.iter().try_fold(0, add).filter(|&number| number != 0)
    };
    let (byte, length) = match *escape.first()? {
        b'x' => (number(1..3, 16)?, 3),
        b'0'..=b'7' => (number(0..3, 8)?, 3),
        letter @ (b'u' | b'U') => {
            let length = if letter == b'u' { 5 } else { 9 };
            word.extend(char::from_u32(number(1..length, 16)?)?.to_string().bytes());
            return Some(length);
        }
        letter => {
            (b"\x07\x08\x0c\n\r\t\x0b \\\"'"[b"abfnrtvs\\\"'".iter().position(|&known| known == letter)?].into(), 1)
        }
    };
    word.push(byte.try_into().ok()?);
    Some(length)
}

/// The soft and hard halves of `N` or `soft:hard`, with `u64::MAX` for infinity. `None` if systemd would discard it.
pub fn parse_limit(value: &str) -> Option<(u64, u64)> {
    let value = value.trim_ascii();
    let number = |text: &str| if text == "infinity" { Some(u64::MAX) } else { text.parse().ok() };
    let (soft, hard) = value.split_once(':').unwrap_or((value, value));
    Some((number(soft)?, number(hard)?)).filter(|(soft, hard)| soft <= hard)
}

/// A timeout such as `90` or `1min 30s`. Both `infinity` and 0 mean no limit, which is `Duration::MAX`.
pub fn parse_timespan(value: &str) -> Option<Duration> {
    let mut rest = Some(value.trim_ascii()).filter(|rest| !rest.is_empty())?;
    if rest == "infinity" {
        return Some(Duration::MAX);
    }
    let mut total = Duration::ZERO;
    while !rest.is_empty() {
        let (number, after) = rest.split_at(rest.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(rest.len()));
        let after = after.trim_ascii_start();
        let (unit, after) = after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
        let seconds = match unit {
            "us" | "usec" | "µs" | "μs" => 1e-6,
            "ms" | "msec" => 1e-3,
            "" | "s" | "sec" | "second" | "seconds" => 1.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            "M" | "month" | "months" => 2_629_800.0,
            "y" | "year" | "years" => 31_557_600.0,
            _ => return None,
        };
        total = total.checked_add(Duration::try_from_secs_f64(number.parse::<f64>().ok()? * seconds).ok()?)?;
        rest = after.trim_ascii_start();
    }
    Some(if total.is_zero() { Duration::MAX } else { total })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_escapes_and_specifiers() {
        assert_eq!(words(r#" "A=a b"  B='c "d'e "" %%p%i "#), ["A=a b", "B=c \"de", "", "%p%i"]);
        assert_eq!(words(r#"\x41\101\u00e9\s\t '\'' \d\x0 "open"#), ["AAé \t", "'", r"\d\x0"]);
    }

    #[test]
    fn an_unquoted_value_keeps_only_its_first_flag() {
        assert_eq!(environment(r"A=-Xms6g -Xmx6g -Db=1 C=\d D=1"), [("A".to_owned(), "-Xms6g".to_owned())]);
    }

    #[test]
    fn limits() {
        assert_eq!(parse_limit("4096"), Some((4096, 4096)));
        assert_eq!(parse_limit("1024:infinity"), Some((1024, u64::MAX)));
        for discarded in ["", "2:1", "100000 # note", "1:2:3", "unlimited"] {
            assert_eq!(parse_limit(discarded), None, "{discarded}");
        }
    }

    #[test]
    fn time_spans() {
        for text in ["90", "1min 30s", "1m30", "1.5 min", "90000ms"] {
            assert_eq!(parse_timespan(text), Some(Duration::from_secs(90)), "{text}");
        }
        assert_eq!(["0", "infinity"].map(parse_timespan), [Some(Duration::MAX); 2]);
        assert_eq!(["", "s", "-1", "5 # x", "3 weekends", "99999999999999999999y"].map(parse_timespan), [None; 6]);
    }
}

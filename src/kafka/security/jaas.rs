//! The options in `sasl.jaas.config`, which Kafka reads with Java's `StreamTokenizer`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A comment, a string, a word or a mark.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"//.*|/\*(?s:.*?)\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s=;"']+|\S"#).expect("a valid pattern")
});
static ESCAPE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\\([0-3][0-7]{0,2}|[4-7][0-7]?|.)").expect("a valid pattern"));

/// `None` unless the text is one `Module flag key=value ...;` entry.
pub fn options(config: &str) -> Option<BTreeMap<&str, String>> {
    let tokens = TOKEN.find_iter(config).map(|token| token.as_str());
    let tokens: Vec<&str> = tokens.filter(|token| !token.starts_with("//") && !token.starts_with("/*")).collect();
    let [_module, _flag, options @ .., ";"] = tokens.as_slice() else { return None };
    let pairs = options.chunks(3).map(|option| match *option {
        [key, "=", value] => Some((key, unquote(value)?)),
        _ => None,
    });
    pairs.collect()
}

fn unquote(token: &str) -> Option<String> {
    let Some(quoted) = token.strip_prefix(['"', '\'']) else { return Some(token.to_owned()) };
    let unescape = |escape: &Captures| match &escape[1] {
        "a" => "\x07".to_owned(),
        "b" => "\x08".to_owned(),
        "f" => "\x0c".to_owned(),
        "n" => "\n".to_owned(),
        "r" => "\r".to_owned(),
        "t" => "\t".to_owned(),
        "v" => "\x0b".to_owned(),
        other => u8::from_str_radix(other, 8).map_or(other.to_owned(), |code| char::from(code).to_string()),
    };
    Some(ESCAPE.replace_all(quoted.strip_suffix(['"', '\''])?, unescape).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_quotes_escapes_and_comments() {
        let found = options(r#"a.B required /* c=d */ username = bob password="x \"=;//\\\101" e='"' ; // f"#).unwrap();
        let expected = [("e", "\""), ("password", "x \"=;//\\A"), ("username", "bob")];
        assert_eq!(found, expected.map(|(key, value)| (key, value.to_owned())).into());
    }

    #[test]
    fn refuses_what_kafka_refuses() {
        for config in ["", "a.B required a=b", "a.B a=b;", "a.B required a=\";", "a.B required a=b; c.D required;"] {
            assert_eq!(options(config), None, "{config}");
        }
    }
}

//! An INI value, which is a Python literal if it can be read as one and otherwise a string.

use indexmap::IndexMap;
use minijinja::Value;

use crate::model::Location;
use crate::playbook::key_value::unescape;
use crate::playbook::limits::MAX_NESTING;
use crate::playbook::python::integer;
use crate::playbook::template::{Entry, Template};

pub fn parse(text: &str, location: &Location) -> Template {
    let mut parser = Parser { rest: text, location };
    parser.whole().unwrap_or_else(|| Template::text(text, location))
}

struct Parser<'a> {
    rest: &'a str,
    location: &'a Location,
}

impl Parser<'_> {
    fn eat(&mut self, symbol: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    /// `1,2` is a tuple, even without brackets.
    fn whole(&mut self) -> Option<Template> {
        let mut items = vec![self.value(0)?];
        let mut is_tuple = false;
        while !self.eat('#') && !self.rest.is_empty() {
            is_tuple = self.eat(',').then_some(true)?;
            if !self.rest.trim().is_empty() {
                items.push(self.value(0)?);
            }
        }
        if is_tuple { Some(Template::list(items, self.location)) } else { items.pop() }
    }

    fn value(&mut self, depth: usize) -> Option<Template> {
        if depth > MAX_NESTING {
            return None;
        }
        if let Some((_, closing)) = [('[', ']'), ('(', ')')].into_iter().find(|(opening, _)| self.eat(*opening)) {
            return Some(Template::list(self.until(closing, |parser| parser.value(depth + 1))?, self.location));
        }
        if self.eat('{') {
            let entries = self.until('}', |parser| {
                let key = parser.value(depth + 1)?.constant()?.clone();
                parser.eat(':').then_some(())?;
                Some((key, Entry { location: parser.location.clone(), value: parser.value(depth + 1)? }))
            })?;
            return Some(Template::map(IndexMap::from_iter(entries), self.location));
        }
        if let Some(quote) = ['"', '\''].into_iter().find(|quote| self.eat(*quote)) {
            let mut escaped = false;
            let (body, rest) = self.rest.split_once(|character| {
                let ends = character == quote && !escaped;
                escaped = character == '\\' && !escaped;
                ends
            })?;
            self.rest = rest;
            return Some(Template::text(&unescape(body), self.location));
        }
        let (word, rest) =
            self.rest.split_at(self.rest.find([',', ':', ']', ')', '}', '#']).unwrap_or(self.rest.len()));
        self.rest = rest;
        Some(Template::scalar(constant(word.trim())?, self.location))
    }

    fn until<T>(&mut self, closing: char, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(closing) {
            items.push(item(self)?);
            if !self.eat(',') && !self.rest.starts_with(closing) {
                return None;
            }
        }
        Some(items)
    }
}

fn constant(word: &str) -> Option<Value> {
    let unsigned = word.strip_prefix(['-', '+']).unwrap_or(word);
    match word {
        "True" => return Some(true.into()),
        "False" => return Some(false.into()),
        "None" => return Some(().into()),
        _ if !unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.') => return None,
        _ => {}
    }
    let digits = unsigned.replace('_', "").to_lowercase();
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (16, rest),
        Some(("0o", rest)) => (8, rest),
        Some(("0b", rest)) => (2, rest),
        _ if digits.contains(['.', 'e']) => return word.replace('_', "").parse::<f64>().ok().map(Value::from),
        _ if digits.starts_with('0') && digits.contains(|digit| digit != '0') => return None,
        _ => (10, digits.as_str()),
    };
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    Some(integer(if word.starts_with('-') { magnitude.checked_neg()? } else { magnitude }))
}

//! Filters for URLs, identifiers, sizes and Base64.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use minijinja::{State, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::arguments::{Filter, bind, flag, list, text_or};
use super::missing::text;
use super::scalars::number;
use super::strings::convert;
use super::{Result, invalid};
use crate::playbook::python::{is_list, is_map, pairs};

pub const FILTERS: &[(&str, Filter)] = &[
    ("urlencode", urlencode),
    ("urldecode", |_, value, arguments| {
        convert(value, arguments, |text| percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy().into())
    }),
    ("to_uuid", to_uuid),
    ("human_readable", human_readable),
    ("filesizeformat", |_, value, arguments| {
        let [is_binary] = bind(arguments, ["binary"])?;
        let size = text(value)?.trim().parse().map_err(|_| invalid("expected a number"))?;
        Ok(minijinja_contrib::filters::filesizeformat(size, Some(flag(&is_binary))).into())
    }),
    ("b64encode", b64encode),
    ("b64decode", b64decode),
];

fn urlencode(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-').remove(b'~');
    const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');
    bind(arguments, [])?;
    let entries: Vec<Vec<Value>> = match value {
        _ if is_map(value) => pairs(value).map(|(key, value)| vec![key, value]).collect(),
        _ if is_list(value) => list(value)?.iter().map(list).collect::<Result<_>>()?,
        _ => return Ok(utf8_percent_encode(&text(value)?, IN_PATH).to_string().into()),
    };
    let encode = |part: &Value| {
        Ok::<_, minijinja::Error>(utf8_percent_encode(&text(part)?, IN_QUERY).to_string().replace("%20", "+"))
    };
    let entries = entries.iter().map(|entry| match entry.as_slice() {
        [key, value] => Ok(format!("{}={}", encode(key)?, encode(value)?)),
        _ => Err(invalid("expected text, a map or a list of pairs")),
    });
    Ok(entries.collect::<Result<Vec<_>>>()?.join("&").into())
}

fn to_uuid(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [namespace] = bind(arguments, ["namespace"])?;
    let namespace = uuid::Uuid::parse_str(&text_or(namespace, "361E6D51-FAEC-444A-9079-341386DA8E2E")?);
    let namespace = namespace.map_err(|_| invalid("the namespace is not a UUID"))?;
    Ok(uuid::Uuid::new_v5(&namespace, text(value)?.as_bytes()).to_string().into())
}

fn human_readable(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [bits, unit] = bind(arguments, ["isbits", "unit"])?;
    let (size, unit) = (number(value)?, text_or(unit, "")?.to_uppercase());
    let prefixes =
        ["B", "K", "M", "G", "T", "P", "E", "Z", "Y"].into_iter().zip((0..9).map(|power| 1024f64.powi(power)));
    let fits = |(prefix, scale): &(&str, f64)| if unit.is_empty() { size >= *scale } else { *prefix == unit };
    let suffix = match (prefixes.rev().find(fits).unwrap_or(("B", 1.0)), flag(&bits)) {
        (("B", scale), bits) => (scale, if bits { "bits" } else { "Bytes" }.to_owned()),
        ((prefix, scale), bits) => (scale, format!("{prefix}{}", if bits { 'b' } else { 'B' })),
    };
    Ok(format!("{:.2} {}", size / suffix.0, suffix.1).into())
}

fn b64encode(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let ([encoding, is_for_urls], text) = (bind(arguments, ["encoding", "urlsafe"])?, text(value)?);
    let bytes = match Encoding::named(encoding)? {
        Encoding::Utf8 => Some(text.into_bytes()),
        Encoding::Utf16 => Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        Encoding::Latin1 => text.chars().map(|character| character.try_into().ok()).collect(),
    };
    let bytes = bytes.ok_or_else(|| invalid("the text does not fit the encoding"))?;
    Ok(if flag(&is_for_urls) { BASE64_URL_SAFE.encode(bytes) } else { BASE64_STANDARD.encode(bytes) }.into())
}

fn b64decode(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [encoding, is_for_urls] = bind(arguments, ["encoding", "urlsafe"])?;
    let encoded: String = text(value)?.split_whitespace().collect();
    let encoded = if flag(&is_for_urls) { encoded.replace('-', "+").replace('_', "/") } else { encoded };
    let bytes = BASE64_STANDARD.decode(encoded).map_err(|_| invalid("the text is not Base64"))?;
    let decoded = match (Encoding::named(encoding)?, bytes.as_chunks()) {
        (Encoding::Utf8, _) => str::from_utf8(&bytes).ok().map(str::to_owned),
        (Encoding::Utf16, (units, [])) => {
            char::decode_utf16(units.iter().copied().map(u16::from_le_bytes)).map(|it| it.ok()).collect()
        }
        (Encoding::Utf16, _) => None,
        (Encoding::Latin1, _) => Some(bytes.iter().copied().map(char::from).collect()),
    };
    decoded
        .map(Value::from)
        .ok_or_else(|| invalid("the decoded bytes are not text in that encoding, which is UTF-8 by default"))
}

enum Encoding {
    Utf8,
    Utf16,
    Latin1,
}

impl Encoding {
    fn named(name: Option<Value>) -> Result<Self> {
        match text_or(name, "utf8")?.to_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" | "ascii" => Ok(Self::Utf8),
            "utf16le" => Ok(Self::Utf16),
            "latin1" | "iso88591" => Ok(Self::Latin1),
            _ => Err(invalid("the encoding must be utf-8, utf-16-le or latin-1")),
        }
    }
}

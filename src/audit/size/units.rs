//! Amounts as people type them, and as the arithmetic shows them. KB is 1000 bytes, KiB 1024.

use std::sync::LazyLock;

use regex::Regex;

/// The error says what to write instead.
pub type Parsed<T> = Result<T, String>;

const HOUR: f64 = 3600.0;
const DAY: f64 = 24.0 * HOUR;
const PERIODS: [(&str, f64); 8] = [
    ("ms millisecond", 0.001),
    ("s sec second", 1.0),
    ("min minute", 60.0),
    ("h hr hour", HOUR),
    ("d day", DAY),
    ("w wk week", 7.0 * DAY),
    ("mo month", 30.0 * DAY),
    ("y yr year", 365.0 * DAY),
];
const COUNTS: [(&str, f64); 4] = [("", 1.0), ("k thousand", 1e3), ("m million", 1e6), ("g b bn billion", 1e9)];
const PREFIXES: [&str; 7] = ["", "K", "M", "G", "T", "P", "E"];

/// So many messages or bytes in a period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub amount: f64,
    pub seconds: f64,
}

/// The number, and the unit that follows it. A comma stands only between thousands.
fn split(text: &str) -> Parsed<(f64, &str)> {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^((?:[1-9][0-9]{0,2}(?:[,_ ][0-9]{3})+|[0-9]*)(?:\.[0-9]+)?(?:[eE][0-9]+)?)\s*([^0-9.,]*)$";
        Regex::new(pattern).expect("a valid pattern")
    });
    let parts = AMOUNT.captures(text.trim()).map(|found| found.extract().1);
    let parsed = parts.and_then(|[number, unit]| Some((number.replace([',', '_', ' '], "").parse().ok()?, unit)));
    parsed.filter(|(number, _)| *number < 1e21).ok_or("write one number, such as 1500 or 1.5, and its unit".to_owned())
}

fn above_zero(amount: f64) -> Parsed<f64> {
    if amount > 0.0 { Ok(amount) } else { Err("it must be above 0".to_owned()) }
}

fn named(table: &[(&str, f64)], unit: &str) -> Option<f64> {
    let unit = unit.to_ascii_lowercase();
    let find = |unit: &str| table.iter().find(|(names, _)| names.split(' ').any(|name| name == unit));
    find(&unit).or(unit.strip_suffix('s').and_then(find)).map(|(_, size)| *size)
}

/// The factor of a unit's prefix, and the rest of the unit.
fn prefixed(unit: &str) -> (f64, &str) {
    let found = (1..).zip(&PREFIXES[1..]).find_map(|(power, prefix)| {
        let (first, rest) = unit.split_at_checked(1)?;
        first.eq_ignore_ascii_case(prefix).then_some((power, rest))
    });
    found.map_or((1.0, unit), |(power, rest)| match rest.strip_prefix(['i', 'I']) {
        Some(rest) => (1024_f64.powi(power), rest),
        None => (1000_f64.powi(power), rest),
    })
}

pub fn size(text: &str) -> Parsed<f64> {
    let (number, unit) = split(text)?;
    let (factor, rest) = prefixed(unit);
    named(&[("b byte", factor)], rest)
        .map_or(Err("give a unit: B, KB, MB, GB, TB, or KiB, MiB, GiB, TiB".into()), |unit| above_zero(number * unit))
}

/// Like [`size`], but a bare number is bytes.
pub fn message_size(text: &str) -> Parsed<f64> {
    if let (number, "") = split(text)? { above_zero(number) } else { size(text) }
}

pub fn duration(text: &str) -> Parsed<f64> {
    let (number, unit) = split(text)?;
    above_zero(number * named(&PERIODS, unit).ok_or("give a unit of time: s, min, h, d, w, month or year")?)
}

/// What stands before `/day`, `per day` or `a day`, and that period.
fn per(text: &str) -> Parsed<(&str, f64)> {
    let lower = text.to_ascii_lowercase();
    let found = ["/", " per ", " an ", " a "].iter().find_map(|word| Some((lower.find(word)?, word.len())));
    let (at, length) = found.ok_or("say in what time, as in /s, /hour or /day")?;
    let period = text[at + length..].trim();
    Ok((&text[..at], named(&PERIODS, period).map_or_else(|| duration(period), Ok)?))
}

pub fn messages(text: &str) -> Parsed<Rate> {
    let (amount, seconds) = per(text)?;
    let (number, unit) = split(amount.trim_end().trim_end_matches("messages"))?;
    let factor = named(&COUNTS, unit).ok_or("write a count such as 5000, 20k, 100M or 2 billion")?;
    Ok(Rate { amount: above_zero(number * factor)?, seconds })
}

/// In bytes.
pub fn traffic(text: &str) -> Parsed<Rate> {
    let text = text.trim().replace("bps", "bit/s").replace("Bps", "B/s");
    let (amount, seconds) = per(&text)?;
    let (number, unit) = split(amount)?;
    let is_bits = match (prefixed(unit).1, unit.starts_with(char::is_uppercase), seconds == 1.0) {
        // `10Gb/s` is how links are sold, and `2tb/day` is bytes typed in haste.
        ("b", is_capital, is_per_second) if is_capital == is_per_second => is_capital,
        ("b", ..) => return Err("a lone b may be bits or bytes: write it as in Mbit or MB".to_owned()),
        (rest, ..) => named(&[("bit", 1.0)], rest).is_some(),
    };
    Ok(Rate { amount: if is_bits { above_zero(number * prefixed(unit).0 / 8.0)? } else { size(amount)? }, seconds })
}

/// In bits a second.
pub fn link(text: &str) -> Parsed<f64> {
    match split(text).map(|(number, unit)| (number, prefixed(unit))) {
        Ok((number, (factor, rest))) if factor > 1.0 && named(&[(" b be bit", 1.0)], rest).is_some() && rest != "B" => {
            above_zero(number * factor)
        }
        Ok((_, (_, ""))) => Err("give a unit, as in 10Gbit/s".to_owned()),
        _ => traffic(text).map(|rate| rate.amount * 8.0 / rate.seconds),
    }
}

/// `10%`, `0.1` or `1/10`, from 0 to 1; only a percentage may be more.
pub fn fraction(text: &str) -> Parsed<f64> {
    let (top, bottom) = text.split_once('/').unwrap_or((text, "1"));
    match (split(top)?, split(bottom)?) {
        ((percent, "%"), (1.0, "")) => Ok(percent / 100.0),
        ((top, ""), (bottom, "")) if top <= bottom && bottom > 0.0 => Ok(top / bottom),
        _ => Err("write it as in 70%, 0.7 or 1/3".to_owned()),
    }
}

pub fn share(text: &str) -> Parsed<f64> {
    Some(fraction(text)?).filter(|it| *it > 0.0 && *it <= 1.0).ok_or("it must be above 0% and at most 100%".to_owned())
}

/// Four digits, and all of those before the point.
pub fn show_number(number: f64) -> String {
    let decimals = (3.0 - number.log10().floor()).clamp(0.0, 12.0) as usize;
    let text = format!("{number:.decimals$}");
    if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

fn scaled(amount: f64, step: f64, unit: &str) -> String {
    let power = (0..PREFIXES.len()).rfind(|power| amount >= step.powi(*power as i32)).unwrap_or(0);
    let binary = if step == 1024.0 && power > 0 { "i" } else { "" };
    format!("{} {}{binary}{unit}", show_number(amount / step.powi(power as i32)), PREFIXES[power])
}

pub fn show_bytes(bytes: f64) -> String {
    scaled(bytes, 1000.0, "B")
}

pub fn show_binary(bytes: f64) -> String {
    scaled(bytes, 1024.0, "B")
}

pub fn show_speed(bits_per_second: f64) -> String {
    scaled(bits_per_second, 1000.0, "bit/s")
}

pub fn show_count(count: f64) -> String {
    let word = [(1e9, " billion"), (1e6, " million")].into_iter().find(|(size, _)| count >= *size);
    word.map_or(show_number(count), |(size, word)| show_number(count / size) + word)
}

pub fn show_share(share: f64) -> String {
    format!("{}%", show_number(share * 100.0))
}

pub fn show_duration(seconds: f64) -> String {
    let units = [(DAY, "day"), (HOUR, "hour"), (60.0, "minute")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1.0, "second"));
    format!("{} {unit}{}", show_number(seconds / size), if seconds == size { "" } else { "s" })
}

/// `a day`, `in 15 minutes`.
pub fn show_period(seconds: f64) -> String {
    let duration = show_duration(seconds);
    match duration.strip_prefix("1 ") {
        Some("hour") => "an hour".to_owned(),
        Some(unit) => format!("a {unit}"),
        None => format!("in {duration}"),
    }
}

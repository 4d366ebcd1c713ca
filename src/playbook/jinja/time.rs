//! Dates and times, as Python's `datetime` and `timedelta`. The present is the run's one clock.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use jiff::fmt::strtime::{self, BrokenDownTime, Config, PosixCustom};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};
use minijinja::value::{DynObject, Object, ObjectRepr, Rest, ValueOrKwargs};
use minijinja::{ErrorKind, State, Value};

use super::arguments::{Filter, bind, flag, only, text_or};
use super::missing::text;
use super::{Result, invalid};
use crate::model::clock;

const DAY: i64 = 86_400;

pub const FILTERS: &[(&str, Filter)] = &[("strftime", strftime), ("to_datetime", to_datetime)];

fn zone(is_utc: bool) -> TimeZone {
    if is_utc { TimeZone::UTC } else { TimeZone::system() }
}

fn written(time: BrokenDownTime, format: &str) -> Result {
    let written = time.to_string_with_config(&Config::new().custom(PosixCustom::new()), format);
    written.map(Value::from).map_err(|_| invalid("the format has a `%` code that is not known"))
}

fn strftime(_: &mut State, format: &Value, arguments: &[Value]) -> Result {
    let [second, utc] = bind(arguments, ["second", "utc"])?;
    let parse = |second: String| Timestamp::from_second(second.trim().parse::<f64>().ok()?.floor() as i64).ok();
    let time = match second.filter(|second| !second.is_none()) {
        Some(second) => parse(text(&second)?).ok_or_else(|| invalid("expected the seconds since 1970"))?,
        None => clock::now(),
    };
    written((&time.to_zoned_datetime(zone(flag(&utc)))).into(), &text(format)?)
}

fn to_datetime(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [format] = bind(arguments, ["format"])?;
    let (format, mut given) = (text_or(format, "%Y-%m-%d %H:%M:%S")?, text(value)?);
    // Python's `%z` takes a colon or a `Z` too.
    if format.ends_with("%z") && given.ends_with('Z') {
        given.replace_range(given.len() - 1.., "+0000");
    }
    let parsed = strtime::parse(&format, &given).or_else(|_| strtime::parse(format.replace("%z", "%:z"), &given));
    let moment = parsed.ok().and_then(|mut time| {
        time.set_year(time.year().or(Some(1900))).ok()?;
        if time.day_of_year().is_none() {
            time.set_month(time.month().or(Some(1))).ok()?;
            time.set_day(time.day().or(Some(1))).ok()?;
        }
        Some(Moment { civil: time.to_datetime().ok()?, offset: time.offset() })
    });
    moment.map(Value::from_object).ok_or_else(|| invalid(format!("the text is not a time in the form {format}")))
}

/// `now()`.
pub fn now(arguments: Rest<ValueOrKwargs>) -> Result {
    let [utc, format] = bind(&arguments.into_values(), ["utc", "fmt"])?;
    let moment = Moment { civil: zone(flag(&utc)).to_datetime(clock::now()), offset: None };
    match format.filter(Value::is_true) {
        Some(format) => moment.strftime(&text(&format)?),
        None => Ok(Value::from_object(moment)),
    }
}

pub fn is_time(value: &Value) -> bool {
    value.downcast_object_ref::<Moment>().is_some() || value.downcast_object_ref::<Gap>().is_some()
}

/// None unless both are times.
pub fn difference(later: &Value, earlier: &Value) -> Option<Value> {
    let gap = later.downcast_object_ref::<Moment>()?.position() - earlier.downcast_object_ref::<Moment>()?.position();
    Some(Value::from_object(Gap(gap)))
}

#[derive(Debug)]
struct Moment {
    civil: civil::DateTime,
    offset: Option<Offset>,
}

impl Moment {
    /// Since 1970, taking one without an offset for UTC.
    fn position(&self) -> SignedDuration {
        let offset = SignedDuration::from_secs(self.offset.map_or(0, Offset::seconds).into());
        self.civil.duration_since(civil::date(1970, 1, 1).into()) - offset
    }

    fn strftime(&self, format: &str) -> Result {
        let mut time = BrokenDownTime::from(self.civil);
        time.set_offset(self.offset);
        let mut pieces: Vec<String> = format.split("%%").map(|piece| piece.replace("%f", "%6f")).collect();
        for piece in &mut pieces {
            *piece = piece.replace("%Z", if self.offset == Some(Offset::UTC) { "UTC" } else { "" });
            *piece = piece.replace("%z", self.offset.map_or("", |_| "%z"));
            *piece = piece.replace("%s", &self.timestamp().floor().to_string());
        }
        written(time, &pieces.join("%%"))
    }

    fn timestamp(&self) -> f64 {
        let local = self.offset.is_none().then(|| TimeZone::system().to_timestamp(self.civil).ok()).flatten();
        local.map_or(self.position(), Timestamp::as_duration).as_secs_f64()
    }

    fn iso(&self, separator: &str) -> Result {
        let fraction = if self.civil.subsec_nanosecond() < 1000 { "" } else { ".%f" };
        self.strftime(&format!("%F{separator}%T{fraction}{}", self.offset.map_or("", |_| "%:z")))
    }
}

impl Object for Moment {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let time = self.civil;
        Some(match key.as_str()? {
            "year" => time.year().into(),
            "month" => time.month().into(),
            "day" => time.day().into(),
            "hour" => time.hour().into(),
            "minute" => time.minute().into(),
            "second" => time.second().into(),
            "microsecond" => (time.subsec_nanosecond() / 1000).into(),
            _ => return None,
        })
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, method: &str, arguments: &[Value]) -> Result {
        match (method, arguments) {
            ("strftime", _) => self.strftime(&text(&only(arguments, "format")?)?),
            ("isoformat", []) => self.iso("T"),
            ("date", []) => self.strftime("%F"),
            ("timestamp", []) => Ok(self.timestamp().into()),
            ("weekday", []) => Ok(self.civil.weekday().to_monday_zero_offset().into()),
            ("isoweekday", []) => Ok(self.civil.weekday().to_monday_one_offset().into()),
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.position().cmp(&other.downcast_ref::<Self>()?.position()))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.iso(" ").map_err(|_| fmt::Error)?)
    }
}

#[derive(Debug)]
struct Gap(SignedDuration);

impl Gap {
    /// Days, seconds and microseconds, of which only the days can be negative.
    fn parts(&self) -> (i64, i64, i64) {
        let (seconds, micros) =
            (self.0.as_micros().div_euclid(1_000_000) as i64, self.0.as_micros().rem_euclid(1_000_000));
        (seconds.div_euclid(DAY), seconds.rem_euclid(DAY), micros as i64)
    }
}

impl Object for Gap {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (days, seconds, micros) = self.parts();
        let parts = [("days", days), ("seconds", seconds), ("microseconds", micros)];
        parts.into_iter().find(|(name, _)| key.as_str() == Some(name)).map(|(_, part)| part.into())
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, method: &str, _: &[Value]) -> Result {
        (method == "total_seconds").then(|| self.0.as_secs_f64().into()).ok_or_else(|| ErrorKind::UnknownMethod.into())
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (days, seconds, micros) = self.parts();
        if days != 0 {
            write!(f, "{days} day{}, ", if days.abs() == 1 { "" } else { "s" })?;
        }
        write!(f, "{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
        if micros == 0 { Ok(()) } else { write!(f, ".{micros:06}") }
    }
}

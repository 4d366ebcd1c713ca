//! The times of the week at which a wave may begin.

use std::fmt;
use std::str::FromStr;

use jiff::civil::{Date, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::model::{Error, Result};

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const FORM: &str = "write [DAYS] HH:MM-HH:MM [ZONE], such as 'Sat 02:00-05:00 Europe/Berlin'";
const CLOSED: &str = "the window is closed, so no wave begins";

/// It goes by the zone's wall clock, so an hour that the clocks skip is left out and one that they repeat counts twice.
#[derive(Clone, Debug)]
pub struct Window {
    /// The days on which it opens, from Monday.
    days: [bool; 7],
    opens: Time,
    /// On the next day, unless it is later than `opens`.
    closes: Time,
    zone: TimeZone,
}

/// With none, any time will do.
#[derive(Clone, Debug, Default)]
pub struct Windows(pub Vec<Window>);

impl FromStr for Window {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.replace('–', "-");
        let is_time = |c: char| c.is_ascii_digit() || c.is_whitespace() || ":-".contains(c);
        let (days, rest) = text.split_at(text.find(|c: char| c.is_ascii_digit()).ok_or(FORM)?);
        let (times, zone) = rest.split_at(rest.find(|c| !is_time(c)).unwrap_or(rest.len()));
        let (opens, closes) = times.split_once('-').ok_or(FORM)?;
        let is_midnight = closes.trim() == "24:00";
        let (opens, closes) = (time(opens)?, if is_midnight { Time::midnight() } else { time(closes)? });
        if opens == closes && !is_midnight {
            return Err("it opens and closes at the same time; a whole day is 00:00-24:00".to_owned());
        }
        let zone = match zone.trim() {
            "" => TimeZone::try_system().map_err(|_| "this machine has no time zone, so name one".to_owned())?,
            name => TimeZone::get(name)
                .map_err(|_| format!("there is no time zone `{name}`; name one such as Europe/Berlin or UTC"))?,
        };
        Ok(Self { days: week(days)?, opens, closes, zone })
    }
}

fn time(text: &str) -> Result<Time, String> {
    let text = text.trim();
    let parsed = Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text));
    parsed.map_err(|_| format!("`{text}` is no time of day; {FORM}"))
}

fn week(text: &str) -> Result<[bool; 7], String> {
    let day = |name: &str| {
        let name = name.trim();
        let found = DAYS.iter().position(|day| name.len() >= 3 && day.starts_with(&name.to_lowercase()));
        found.ok_or_else(|| format!("`{name}` is no day; write days as Sat, Mon-Fri or Sat,Sun"))
    };
    let mut days = [text.trim().is_empty(); 7];
    for part in text.split(',').filter(|_| !text.trim().is_empty()) {
        let (first, last) = part.split_once("..").or(part.split_once('-')).unwrap_or((part, part));
        let (first, last) = (day(first)?, day(last)?);
        (first..=first + (last + 7 - first) % 7).for_each(|day| days[day % 7] = true);
    }
    Ok(days)
}

impl Window {
    fn opens_on(&self, day: Weekday) -> bool {
        self.days[usize::from(day.to_monday_zero_offset().unsigned_abs())]
    }

    fn is_open(&self, at: Timestamp) -> bool {
        let clock = self.zone.to_datetime(at);
        let (has_opened, has_closed) = (clock.time() >= self.opens, clock.time() >= self.closes);
        let today = has_opened && self.opens_on(clock.weekday());
        match self.opens < self.closes {
            true => today && !has_closed,
            false => today || !has_closed && self.opens_on(clock.weekday().previous()),
        }
    }

    fn next_opening(&self, after: Timestamp) -> Option<ZonedDateTime> {
        // Two weeks, since the clocks may skip a whole window.
        let dates = std::iter::successors(Some(self.zone.to_datetime(after).date()), |date| date.tomorrow().ok());
        let readings = |date: Date| {
            let clock = self.zone.to_ambiguous_timestamp(date.to_datetime(self.opens));
            [clock.earlier().ok(), clock.later().ok()]
        };
        let clock_changes = self.zone.following(after).take(1).map(|change| change.timestamp());
        let moments = dates.take(16).flat_map(readings).flatten().chain(clock_changes);
        let first = moments.filter(|at| *at > after && self.is_open(*at)).min()?;
        Some(first.to_zoned_datetime(self.zone.clone()))
    }

    /// Its openings, as systemd's `OnCalendar=` spells them.
    pub fn calendar(&self) -> String {
        let days = DAYS.iter().zip(self.days).filter(|(_, opens)| *opens);
        let days: Vec<String> = days.map(|(day, _)| day[..1].to_uppercase() + &day[1..3]).collect();
        let days = if days.len() == DAYS.len() { String::new() } else { days.join(",") };
        format!("{days} *-*-* {} {}", self.opens, self.zone.iana_name().unwrap_or_default()).trim().to_owned()
    }
}

impl Windows {
    /// Whether one of them is open.
    pub fn is_open(&self, at: Timestamp) -> bool {
        self.0.iter().any(|window| window.is_open(at))
    }

    pub fn next_opening(&self, after: Timestamp) -> impl fmt::Display {
        let next = self.0.iter().filter_map(|window| window.next_opening(after)).min();
        next.map_or("later".to_owned(), |next| next.strftime("%a %Y-%m-%d %H:%M %Z").to_string())
    }

    /// Refuses unless a wave may begin now.
    pub fn check(&self) -> Result<()> {
        let now = Timestamp::now();
        if self.0.is_empty() || self.is_open(now) {
            return Ok(());
        }
        Err(Error::refused(CLOSED).hint(format!("run the same command when it opens, {}", self.next_opening(now))))
    }

    pub fn is_refusal(error: &Error) -> bool {
        error.cause == CLOSED
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn window(text: &str) -> Window {
        text.parse().unwrap()
    }

    fn at(text: &str) -> Timestamp {
        text.parse().unwrap()
    }

    /// The minutes that it is open in the three days from `from`.
    fn minutes(text: &str, from: &str) -> Vec<Timestamp> {
        let (window, from) = (window(text), at(from));
        (0..3 * 24 * 60).map(|it| from + SignedDuration::from_mins(it)).filter(|it| window.is_open(*it)).collect()
    }

    #[test]
    fn it_opens_on_the_minute_and_closes_on_the_minute_in_its_zone() {
        let open = minutes("Sat 02:00-05:00 Europe/Berlin", "2027-01-08T00:00Z");
        assert_eq!((open[0], open[open.len() - 1]), (at("2027-01-09T01:00Z"), at("2027-01-09T03:59Z")));
        assert_eq!(minutes("Sat 02:00-05:00 Europe/Berlin", "2027-07-09T00:00Z")[0], at("2027-07-10T00:00Z"));
        assert_eq!(minutes("Sat 00:00-24:00 UTC", "2027-01-08T00:00Z").len(), 24 * 60);
    }

    #[test]
    fn across_midnight_it_belongs_to_the_day_on_which_it_opens() {
        let open = minutes("Sun 23:00-01:00 UTC", "2027-01-09T00:00Z");
        assert_eq!((open.len(), open[0]), (120, at("2027-01-10T23:00Z")));
    }

    #[test]
    fn a_change_of_the_clocks_shortens_or_lengthens_it() {
        let length = |text, from| minutes(text, from).len();
        assert_eq!(length("Sun 02:00-05:00 Europe/Berlin", "2027-03-27T00:00Z"), 120);
        assert_eq!(length("Sun 02:00-05:00 Europe/Berlin", "2027-10-30T00:00Z"), 240);
        assert_eq!(length("Sun 02:00-03:00 Europe/Berlin", "2027-03-27T00:00Z"), 0);
    }

    #[test]
    fn the_next_opening_is_the_first_open_moment() {
        let next = |text, after| window(text).next_opening(at(after)).unwrap().timestamp();
        assert_eq!(next("Sat 02:00-05:00 Europe/Berlin", "2027-01-09T04:00Z"), at("2027-01-16T01:00Z"));
        assert_eq!(next("Sun 02:30-05:00 Europe/Berlin", "2027-03-27T00:00Z"), at("2027-03-28T01:00Z"));
        assert_eq!(next("Sun 02:00-03:00 Europe/Berlin", "2027-03-22T00:00Z"), at("2027-04-04T00:00Z"));
        assert_eq!(next("Sun 02:10-02:20 Europe/Berlin", "2027-10-31T00:30Z"), at("2027-10-31T01:10Z"));
    }

    #[test]
    fn days_are_names_lists_and_ranges_in_any_case() {
        let calendar = |text| window(text).calendar();
        assert_eq!(calendar(" saturday, SUN  2:00 – 5:00 utc "), "Sat,Sun *-*-* 02:00:00 UTC");
        assert_eq!(calendar("Fri-Mon 22:00-02:00 Etc/GMT-3"), "Mon,Fri,Sat,Sun *-*-* 22:00:00 Etc/GMT-3");
        assert_eq!(calendar("Tue..Wed 01:02:03-02:00 UTC"), "Tue,Wed *-*-* 01:02:03 UTC");
        assert_eq!(calendar("02:00-05:00 UTC"), "*-*-* 02:00:00 UTC");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, said) in [
            ("", "write [DAYS]"),
            ("Sat 02:00", "write [DAYS]"),
            ("Sa 02:00-05:00", "`Sa` is no day"),
            ("Sat, 02:00-05:00", "`` is no day"),
            ("Sat 25:00-26:00", "`25:00` is no time"),
            ("Sat 2-5", "`2` is no time"),
            ("Sat 02:00-02:00", "same time"),
            ("Sat 02:00-05:00 Europe/Berlim", "no time zone `Europe/Berlim`"),
            ("Sat 02:00-05:00 +02:00", "no time zone `+02:00`"),
        ] {
            assert!(text.parse::<Window>().unwrap_err().contains(said), "{text}");
        }
    }
}

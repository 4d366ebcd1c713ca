//! Sizes and durations in human units, by what a setting's name says of its unit.

const SIZES: [&str; 6] = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const SPANS: [(u64, &str); 4] = [(86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute"), (1000, "second")];
/// The last word of a name, and the milliseconds that it counts in.
const TIME_WORDS: [(&str, u64); 7] = [
    ("ms", 1),
    ("centisecs", 10),
    ("seconds", 1000),
    ("secs", 1000),
    ("minutes", 60_000),
    ("mins", 60_000),
    ("hours", 3_600_000),
];
const BYTE_ENDINGS: [&str; 6] = ["buffer.size", "request.size", "mem_max", "mem_default", "tcp_rmem", "tcp_wmem"];
const RATE_ENDINGS: [&str; 3] = ["bytes.per.second", "throttled.rate", "byte_rate"];

/// Nothing, if that would say no more than the value does.
pub fn human(name: &str, value: &str) -> Option<String> {
    // Up to a remark such as `(inherited)`.
    let words = value.split_whitespace().take_while(|word| !word.starts_with('('));
    let numbers: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
    let shown: Vec<String> = numbers.into_iter().map(|number| one(name, number)).collect::<Option<_>>()?;
    Some(shown.join(", ")).filter(|shown| !shown.is_empty())
}

fn one(name: &str, number: u64) -> Option<String> {
    let words = || name.split(['.', '_', '-']).map(str::to_ascii_lowercase);
    let time = TIME_WORDS.into_iter().find(|(word, _)| words().next_back().as_deref() == Some(word));
    let ends_in = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let (shown, is_known) = match time {
        Some((_, unit)) => (number.checked_mul(unit).and_then(|ms| duration(ms, unit)), true),
        None if ends_in(&RATE_ENDINGS) => (size(number).map(|size| size + "/s"), true),
        None if name.ends_with("kbytes") => (number.checked_mul(1024).and_then(size), true),
        None => (size(number), words().any(|word| word == "bytes") || ends_in(&BYTE_ENDINGS)),
    };
    // Java's largest long.
    if number == i64::MAX.unsigned_abs() { Some("no limit".to_owned()) } else { shown }.filter(|_| is_known)
}

fn size(bytes: u64) -> Option<String> {
    let power = bytes.checked_ilog2()? / 10;
    let (unit, name) = (1u64 << (10 * power), SIZES.get(usize::try_from(power.checked_sub(1)?).ok()?)?);
    let about = if (u128::from(bytes) * 10).is_multiple_of(unit.into()) { "" } else { "about " };
    Some(format!("{about}{} {name}", format!("{:.1}", bytes as f64 / unit as f64).trim_end_matches(".0")))
}

fn duration(milliseconds: u64, given_in: u64) -> Option<String> {
    let largest = SPANS.iter().position(|(span, _)| milliseconds >= *span).filter(|at| SPANS[*at].0 > given_in)?;
    let (mut rest, mut parts) = (milliseconds, Vec::new());
    for (span, name) in SPANS.into_iter().skip(largest).take(2) {
        parts.extend((rest >= span).then(|| crate::model::count((rest / span) as usize, name)));
        rest %= span;
    }
    Some(format!("{}{}", if rest == 0 { "" } else { "about " }, parts.join(" ")))
}

/// The value, and after it the same in human units.
fn with_human(name: &str, value: &str) -> String {
    human(name, value).map_or(value.to_owned(), |human| format!("{value} ({human})"))
}

/// For a line such as `log.retention.ms: 1000 -> 2000 (already edited on disk)`.
pub fn in_reason(reason: &str) -> String {
    let spelt = || {
        let (before, after) = reason.split_once(" -> ")?;
        let ((name, from), (to, rest)) =
            (before.rsplit_once(": ")?, after.split_at(after.find(' ').unwrap_or(after.len())));
        Some(format!("{name}: {} -> {}{rest}", with_human(name, from), with_human(name, to)))
    };
    spelt().unwrap_or_else(|| reason.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_unit() {
        for (name, value, expected) in [
            ("log.retention.ms", "604800000", "7 days"),
            ("retention.ms", "129600000", "1 day 12 hours"),
            ("retention.ms", "90061000", "about 1 day 1 hour"),
            ("retention.ms", "9223372036854775807", "no limit"),
            ("retention.ms", "60000 (inherited)", "1 minute"),
            ("retention.ms", "-1", ""),
            ("retention.ms", "999", ""),
            ("log.retention.hours", "168", "7 days"),
            ("log.retention.hours", "12", ""),
            ("log.retention.hours", "18446744073709551615", ""),
            ("vm.dirty_expire_centisecs", "3000", "30 seconds"),
            ("log.segment.bytes", "1610612736", "1.5 GiB"),
            ("message.max.bytes", "1048588", "about 1 MiB"),
            ("retention.bytes", "18446744073709551615", "about 16 EiB"),
            ("retention.bytes", "0", ""),
            ("vm.min_free_kbytes", "65536", "64 MiB"),
            ("net.ipv4.tcp_rmem", "4096 65536\t16777216", "4 KiB, 64 KiB, 16 MiB"),
            ("leader.replication.throttled.rate", "10485760", "10 MiB/s"),
            ("vm.max_map_count", "262144", ""),
            ("alarms", "5000", ""),
        ] {
            assert_eq!(human(name, value).unwrap_or_default(), expected, "{name}={value}");
        }
    }

    #[test]
    fn a_reason_keeps_its_words() {
        assert_eq!(
            in_reason("controller: a.ms: unset -> 60000 (x)"),
            "controller: a.ms: unset -> 60000 (1 minute) (x)"
        );
        assert_eq!(in_reason("open files: 4096 -> 100000"), "open files: 4096 -> 100000");
    }
}

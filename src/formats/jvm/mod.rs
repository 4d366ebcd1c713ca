//! HotSpot's flags: which ones set the same thing, which one wins, and how two lists merge.

mod command_line;
mod trial;

use std::collections::{HashMap, HashSet};

pub use command_line::{CommandLine, MAIN_CLASSES, kafka_command_line, override_of, without_class_path};
pub use trial::{for_trial, log_files};

const COLLECTORS: [&str; 7] = [
    "-XX:+UseG1GC",
    "-XX:+UseZGC",
    "-XX:+UseShenandoahGC",
    "-XX:+UseConcMarkSweepGC",
    "-XX:+UseParallelGC",
    "-XX:+UseSerialGC",
    "-XX:+UseEpsilonGC",
];

/// `-XX` options whose repeats add up.
const REPEATABLE: [&str; 7] = [
    "CompileCommand",
    "CompileOnly",
    "ControlIntrinsic",
    "DisableIntrinsic",
    "OnError",
    "OnOutOfMemoryError",
    "StartFlightRecording",
];

/// Flags whose value follows with no `=`, and the keys that they set.
const SHORT_FORMS: [(&str, &str); 6] = [
    ("-Xmx", "-XX:MaxHeapSize"),
    ("-Xms", "-XX:InitialHeapSize"),
    ("-Xmn", "-Xmn"),
    ("-Xss", "-Xss"),
    ("-Xloggc", "-Xloggc"),
    ("-Xshare", "-Xshare"),
];

const CLASS_PATH_FLAGS: [&str; 3] = ["-cp", "-classpath", "--class-path"];

/// The launcher's other flags that take the next argument as their value.
const TWO_WORD_FLAGS: [&str; 10] = [
    "-p",
    "--module-path",
    "--upgrade-module-path",
    "--add-modules",
    "--limit-modules",
    "--add-exports",
    "--add-opens",
    "--add-reads",
    "--patch-module",
    "--enable-native-access",
];

/// What two flags that set the same thing share, such as `-XX:MaxHeapSize` for `-Xmx6g`. A key is its own key.
/// Unknown flags, agents and repeatable flags key on their whole text.
pub fn key(flag: &str) -> String {
    setting(flag).0
}

pub fn same_value(a: &str, b: &str) -> bool {
    let ((key, a), (other_key, b)) = (setting(a), setting(b));
    let same_size = !key.starts_with("-D") && parse_size(a).is_some_and(|size| Some(size) == parse_size(b));
    key == other_key && (a == b || same_size)
}

/// The last flag with that key, which is the one that HotSpot obeys.
pub fn effective<'a>(flags: &'a [String], key: &str) -> Option<&'a str> {
    let wanted = self::key(key);
    flags.iter().map(String::as_str).rfind(|flag| self::key(flag) == wanted)
}

/// The flag that selects a collector and is not cancelled later; of several, the last.
pub fn collector(flags: &[String]) -> Option<&str> {
    let mut settled = HashSet::new();
    flags.iter().map(String::as_str).rfind(|flag| settled.insert(key(flag)) && is_collector(flag))
}

pub fn is_collector(flag: &str) -> bool {
    COLLECTORS.contains(&flag)
}

/// The collector that a flag tunes, if it means nothing to the others.
pub fn belongs_to_collector(flag: &str) -> Option<&'static str> {
    let [g1, z, shenandoah, cms, parallel, ..] = COLLECTORS;
    match xx_option(flag)?.0 {
        "InitiatingHeapOccupancyPercent" => Some(g1),
        "UseParNewGC" => Some(cms),
        "UseParallelOldGC" | "UseAdaptiveSizePolicy" => Some(parallel),
        name if name.starts_with("G1") => Some(g1),
        name if name.strip_prefix('Z').is_some_and(|rest| rest.starts_with(char::is_uppercase)) => Some(z),
        name if name.starts_with("Shenandoah") => Some(shenandoah),
        name if name.contains("CMS") => Some(cms),
        _ => None,
    }
}

/// Puts each wanted flag in the place of the one that it overrides, or at the end.
/// A wanted collector removes its rivals and their own flags, since two collectors stop the JVM from starting.
pub fn merge(existing: &[String], wanted: &[String]) -> Vec<String> {
    let chosen = collector(wanted);
    let is_rival = |flag: &str| {
        let owner = if is_collector(flag) { Some(flag) } else { belongs_to_collector(flag) };
        chosen.zip(owner).is_some_and(|(chosen, owner)| chosen != owner)
    };
    let key_of = |option: &[String]| key(&option.join("="));
    let mut merged: Vec<&[String]> = options(existing).collect();
    let mut places: HashMap<String, usize> = merged.iter().map(|option| key_of(option)).zip(0..).collect();
    let winners: HashMap<String, &[String]> = options(wanted).map(|option| (key_of(option), option)).collect();
    let mut unlocks = Vec::new();
    for key in options(wanted).map(key_of) {
        let option = winners[&key];
        match places.get(&key) {
            _ if is_rival(&option[0]) => {}
            Some(&place) if same_value(&merged[place].join("="), &option.join("=")) => {}
            Some(&place) => merged[place] = option,
            // An unlock flag only covers the flags after it.
            None if key.starts_with("-XX:Unlock") => unlocks.extend((!unlocks.contains(&option)).then_some(option)),
            None => {
                places.insert(key, merged.len());
                merged.push(option);
            }
        }
    }
    unlocks.into_iter().chain(merged).flatten().filter(|flag| !is_rival(flag)).cloned().collect()
}

/// A whole number with at most one of the suffixes k, m, g and t, which is all that HotSpot takes.
pub fn parse_size(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").or(text.strip_prefix("0X")).map_or((text, 10), |hex| (hex, 16));
    let (digits, suffix) = digits.split_at(digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len()));
    let power = SIZE_UNITS.iter().position(|unit| suffix.eq_ignore_ascii_case(unit))?;
    u64::from_str_radix(digits, radix).ok()?.checked_mul(1 << (10 * power))
}

/// The size in the largest unit that holds it exactly.
pub fn size_text(bytes: u64) -> String {
    let power = if bytes == 0 { 0 } else { (bytes.trailing_zeros() as usize / 10).min(SIZE_UNITS.len() - 1) };
    format!("{}{}", bytes >> (10 * power), SIZE_UNITS[power])
}

const SIZE_UNITS: [&str; 5] = ["", "k", "m", "g", "t"];

/// Each flag together with the argument that it takes, if any.
fn options(flags: &[String]) -> impl Iterator<Item = &[String]> {
    let mut rest = flags;
    std::iter::from_fn(move || {
        let flag = rest.first()?.as_str();
        let length = if CLASS_PATH_FLAGS.contains(&flag) || TWO_WORD_FLAGS.contains(&flag) { 2 } else { 1 };
        rest.split_off(..length.min(rest.len()))
    })
}

/// The name and value of an `-XX` flag. A switch has the value `+` or `-`.
fn xx_option(flag: &str) -> Option<(&str, &str)> {
    let option = flag.strip_prefix("-XX:")?;
    Some(match option.split_at_checked(1) {
        Some((sign @ ("+" | "-"), name)) => (name, sign),
        _ => option.split_once('=').unwrap_or((option, "")),
    })
}

fn setting(flag: &str) -> (String, &str) {
    if let Some((name, value)) = xx_option(flag).filter(|(name, _)| !REPEATABLE.contains(name)) {
        return (format!("-XX:{name}"), value);
    }
    let short_form = SHORT_FORMS.iter().find_map(|&(prefix, key)| Some((key, flag.strip_prefix(prefix)?)));
    let property = flag.split_once('=').filter(|_| flag.starts_with("-D"));
    let (key, value) = short_form.or(property).unwrap_or((flag, ""));
    (key.to_owned(), value)
}

#[cfg(test)]
fn flags(text: &str) -> Vec<String> {
    text.split_whitespace().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::seeded;
    use super::*;

    #[test]
    fn spellings_of_one_setting() {
        assert!(same_value("-Xmx6g", "-XX:MaxHeapSize=6144M"));
        assert!(!same_value("-Xmx6g", "-Xms6g") && !same_value("-Da=1k", "-Da=1024"));
        assert!(key("-XX:+A") == key("-XX:-A") && !same_value("-XX:+A", "-XX:-A"));
        assert_ne!(key("-javaagent:a.jar=1"), key("-javaagent:a.jar=2"));
        assert_ne!(key("-XX:OnError=a"), key("-XX:OnError=b"));
        assert_eq!(effective(&flags("-Xmx1g -XX:MaxHeapSize=2g -Xms1g"), "-Xmx"), Some("-XX:MaxHeapSize=2g"));
    }

    #[test]
    fn a_later_minus_cancels_a_collector() {
        assert_eq!(
            collector(&flags("-XX:+UseZGC -XX:+UseG1GC -XX:-UseG1GC -XX:+DisableExplicitGC")),
            Some("-XX:+UseZGC")
        );
        assert_eq!(belongs_to_collector("-XX:+ZGenerational"), Some("-XX:+UseZGC"));
        assert_eq!(["-XX:+ZeroTLAB", "-XX:ParallelGCThreads=4"].map(belongs_to_collector), [None; 2]);
    }

    #[test]
    fn merges_flag_by_flag() {
        for (existing, wanted, merged) in [
            ("-Xmx1G -javaagent:a -Xms6144m", "-Xms6g -Xmx6g -Da=1", "-Xmx6g -javaagent:a -Xms6144m -Da=1"),
            ("-XX:+UseG1GC -XX:G1HeapRegionSize=16M -server", "-XX:+UseZGC", "-server -XX:+UseZGC"),
            (
                "-XX:G1NewSizePercent=5",
                "-XX:G1NewSizePercent=9 -XX:+UnlockExperimentalVMOptions",
                "-XX:+UnlockExperimentalVMOptions -XX:G1NewSizePercent=9",
            ),
            ("--add-opens a=b", "--add-opens=a=b --add-opens c=d", "--add-opens a=b --add-opens c=d"),
        ] {
            assert_eq!(merge(&flags(existing), &flags(wanted)), flags(merged));
        }
    }

    #[test]
    fn sizes() {
        assert_eq!(["6g", "6144M", "0x6G"].map(parse_size), [Some(6 << 30); 3]);
        assert_eq!(["1.5g", "6GB", "", "g", "-1", "+1", "99999999999t"].map(parse_size), [None; 7]);
        assert_eq!([0, 1000, 1536 << 20, 1 << 50].map(size_text), ["0", "1000", "1536m", "1024t"]);
    }

    fn any_flags() -> impl Strategy<Value = Vec<String>> {
        let known = flags(
            "-Xmx1g -Xmx1024m -XX:MaxHeapSize=2g -XX:+UseG1GC -XX:-UseG1GC -XX:+UseZGC -XX:G1NewSizePercent=5 \
             -XX:+UnlockExperimentalVMOptions -Da=1 -Da=2 -javaagent:a -XX: -XX:é",
        );
        prop::collection::vec(prop::sample::select(known), 0..8)
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_merge_takes_effect_once(existing in any_flags(), wanted in any_flags()) {
            let merged = merge(&existing, &wanted);
            prop_assert_eq!(&merge(&merged, &wanted), &merged);
            for key in ["-Xmx", "-Da", "-javaagent:a"] {
                let expected = effective(&wanted, key).or(effective(&existing, key));
                prop_assert!(same_value(effective(&merged, key).unwrap_or(""), expected.unwrap_or("")));
            }
            if let Some(chosen) = collector(&wanted) {
                prop_assert_eq!(collector(&merged), Some(chosen));
                prop_assert!(merged.iter().all(|flag| flag == chosen || !is_collector(flag)));
            }
        }

        #[test]
        fn a_size_reads_back(number: u32, shift in 0..32) {
            let bytes = u64::from(number) << shift;
            prop_assert_eq!(parse_size(&size_text(bytes)), Some(bytes));
        }
    }
}

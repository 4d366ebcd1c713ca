//! How long records really live, given that Kafka deletes only whole segments.

use super::case::Case;
use super::finding::{Finding, Rule, Severity};
use super::size::units::{show_binary, show_duration};
use crate::host::SurveyedTopic;

const TOO_LARGE: Rule = Rule {
    id: "topic-segments-too-large",
    severity: Severity::Warning,
    title: "A topic's segments are too large for its traffic",
    reason: "A segment goes only when its newest record expires, so data outlives its retention and disk use \
             saw-tooths. Compaction merges old segments with newer ones up to segment.bytes, whatever segment.ms says.",
};
pub const RULES: &[&Rule] = &[&TOO_LARGE];

/// Kafka looks for expired segments only every five minutes, so shorter ones gain little.
const SHORTEST_SPAN: f64 = 600.0;
/// The least that Kafka 4 takes.
const SMALLEST_SEGMENT: u64 = 1 << 20;

/// One partition of a topic. Times are in seconds, and a bound that is not set is infinite.
#[derive(Clone, Copy, Debug)]
struct Log {
    bytes_per_second: f64,
    retention_time: f64,
    retention_bytes: f64,
    segment_time: f64,
    segment_bytes: f64,
    is_compacted: bool,
}

impl Log {
    fn of(topic: &SurveyedTopic) -> Option<Self> {
        let amount = |key| topic.amount(key).map_or(f64::INFINITY, |amount| amount as f64);
        let log = Self {
            bytes_per_second: topic.bytes_per_second.filter(|rate| *rate > 0.0)?,
            retention_time: amount("retention.ms") / 1000.0,
            retention_bytes: amount("retention.bytes"),
            segment_time: amount("segment.ms") / 1000.0,
            segment_bytes: topic.amount("segment.bytes")? as f64,
            is_compacted: topic.has_policy("compact"),
        };
        (topic.has_policy("delete") && log.retention().is_finite()).then_some(log)
    }

    /// How long a record is meant to live: until the first of the two bounds.
    fn retention(self) -> f64 {
        self.retention_time.min(self.retention_bytes / self.bytes_per_second)
    }

    /// The time from a segment's oldest record to its newest.
    fn span(self) -> f64 {
        let filling = self.segment_bytes / self.bytes_per_second;
        if self.is_compacted { filling } else { filling.min(self.segment_time) }
    }

    /// That of a segment's oldest record.
    fn lifetime(self) -> f64 {
        self.retention() + self.span()
    }

    /// How many bytes go at once.
    fn swing(self) -> f64 {
        self.span() * self.bytes_per_second
    }

    fn outlives_retention(self) -> bool {
        self.span() > (self.retention() / 2.0).max(SHORTEST_SPAN)
    }

    /// The setting that brings the span down to a quarter of the retention, and the log as it would then be.
    /// Where time will do it is the safer one: more traffic then makes larger files, not more of them.
    fn remedy(self, smallest_segment: u64) -> (&'static str, u64, Self) {
        let span = (self.retention() / 4.0).max(SHORTEST_SPAN);
        if self.is_compacted || self.retention() < self.retention_time {
            let size = power_of_two_below(span * self.bytes_per_second).max(smallest_segment);
            ("segment.bytes", size, Self { segment_bytes: size as f64, ..self })
        } else {
            ("segment.ms", (span * 1000.0) as u64, Self { segment_time: span, ..self })
        }
    }
}

/// A proposal drawn from live figures must hold still from one audit to the next.
pub fn power_of_two_below(amount: f64) -> u64 {
    (amount as u64).checked_ilog2().map_or(0, |power| 1 << power)
}

/// Kafka refuses a batch that is larger than a segment.
pub fn smallest_segment(case: Case, topic: &SurveyedTopic) -> u64 {
    let batches = topic.amount("max.message.bytes").into_iter().chain(case.largest_request.map(|(_, size)| size));
    batches.fold(SMALLEST_SEGMENT, u64::max).min(1 << 30).next_power_of_two()
}

pub fn check(case: Case, found: &mut Vec<Finding>) {
    for topic in case.topics() {
        let Some(log) = Log::of(topic).filter(|log| log.outlives_retention()) else { continue };
        let (key, value, better) = log.remedy(smallest_segment(case, topic));
        // Its segments are as small as they can be.
        if better.span() >= log.span() {
            continue;
        }
        let replicas = case.partitions(topic).iter().map(|partition| partition.replicas.len()).sum::<usize>() as f64;
        let evidence = format!(
            "at {} a day for each partition a segment spans {}, so a record kept for {} lives up to {}, and disk use \
             swings by {}; {key}={value} would make that {} and {}",
            show_binary(log.bytes_per_second * 86_400.0),
            show_duration(log.span()),
            show_duration(log.retention()),
            show_duration(log.lifetime()),
            show_binary(log.swing() * replicas),
            show_duration(better.lifetime()),
            show_binary(better.swing() * replicas),
        );
        let fix = match key {
            "segment.ms" => "Close segments sooner.",
            _ => "Make segments smaller, and look again if the traffic grows: each takes descriptors and memory maps.",
        };
        found.push(TOO_LARGE.found(&*topic.name, evidence, fix).with_config(key, value));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DAY: f64 = 86_400.0;
    const MIB: f64 = 1_048_576.0;
    /// Kafka's defaults, at 32 MiB a day.
    const QUIET: Log = Log {
        bytes_per_second: 32.0 * MIB / DAY,
        retention_time: 7.0 * DAY,
        retention_bytes: f64::INFINITY,
        segment_time: 7.0 * DAY,
        segment_bytes: 1024.0 * MIB,
        is_compacted: false,
    };

    fn days_and_mib(log: Log) -> (f64, f64) {
        ((log.lifetime() / DAY * 100.0).round() / 100.0, (log.swing() / MIB).round())
    }

    #[test]
    fn a_segment_closes_at_the_first_of_its_bounds() {
        assert_eq!(days_and_mib(QUIET), (14.0, 224.0));
        assert_eq!(days_and_mib(Log { bytes_per_second: 1024.0 * MIB / DAY, ..QUIET }), (8.0, 1024.0));
        let (key, value, better) = QUIET.remedy(2 << 20);
        assert_eq!((key, value, days_and_mib(better)), ("segment.ms", 151_200_000, (8.75, 56.0)));
    }

    #[test]
    fn under_compaction_only_the_size_counts() {
        let compacted = Log { is_compacted: true, segment_time: 3600.0, ..QUIET };
        assert_eq!(days_and_mib(compacted), (39.0, 1024.0));
        let (key, value, better) = compacted.remedy(2 << 20);
        assert_eq!((key, value, days_and_mib(better)), ("segment.bytes", 32 << 20, (8.0, 32.0)));
    }

    /// Writes a record a second, and deletes as Kafka does. Returns the greatest age that a record reached.
    fn simulated_lifetime(log: Log) -> f64 {
        // The times of each segment's first and last record.
        let mut segments: Vec<(f64, f64)> = Vec::new();
        let size = |(first, last): (f64, f64)| (last - first + 1.0) * log.bytes_per_second;
        let mut oldest = 0.0_f64;
        for now in (0..4000).map(f64::from) {
            match segments.last_mut() {
                Some(open) if size(*open) < log.segment_bytes && now - open.0 < log.segment_time => open.1 = now,
                _ => segments.push((now, now)),
            }
            if log.is_compacted && segments.len() > 2 {
                let at = segments.len() - 3;
                if size((segments[at].0, segments[at + 1].1)) <= log.segment_bytes {
                    segments[at].1 = segments.remove(at + 1).1;
                }
            }
            oldest = oldest.max(now - segments[0].0);
            let is_over = size((segments[0].1 + 1.0, now)) >= log.retention_bytes;
            if now - segments[0].1 > log.retention_time || is_over {
                segments.remove(0);
            }
        }
        oldest
    }

    proptest! {
        #![proptest_config(crate::formats::seeded())]

        #[test]
        fn the_arithmetic_agrees_with_a_simulated_log(
            retention in 100..600_u16, kept in 100..900_u16, roll in 5..40_u16, size in 20..900_u16, is_compacted: bool
        ) {
            let log = Log {
                bytes_per_second: 1.0,
                retention_time: retention.into(),
                retention_bytes: kept.into(),
                segment_time: roll.into(),
                segment_bytes: size.into(),
                is_compacted,
            };
            // Merging stops at the last whole segment that fits.
            let slack = 2.0 + if is_compacted { log.segment_time } else { 0.0 };
            prop_assert!((simulated_lifetime(log) - log.lifetime()).abs() <= slack, "{}", simulated_lifetime(log));
        }

        #[test]
        fn a_remedy_leaves_nothing_more_to_propose(
            rate in 0..30_i32, time in 0..30_i32, kept in 10..50_i32, is_compacted: bool
        ) {
            let [bytes_per_second, retention_time, retention_bytes] = [rate - 5, time, kept].map(|it| 1.9_f64.powi(it));
            let log = Log { bytes_per_second, retention_time, retention_bytes, is_compacted, ..QUIET };
            let better = log.remedy(2 << 20).2;
            prop_assert!(!better.outlives_retention() || better.remedy(2 << 20).2.span() >= better.span());
        }
    }
}

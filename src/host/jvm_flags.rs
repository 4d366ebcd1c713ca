//! The JVM flags that would start Kafka, by the place that carries them.

use std::ops::Range;
use std::sync::Arc;

use super::process::{Process, words};
use crate::formats::jvm;
use crate::formats::shell::{Handover, Origin, Piece, Quoting, UNKNOWN, Value};
use crate::model::Location;

/// The variables that carry JVM flags, in the order in which the flags take effect.
pub const FLAG_VARIABLES: [&str; 9] = [
    "JAVA_TOOL_OPTIONS",
    "JDK_JAVA_OPTIONS",
    HEAP_VARIABLE,
    PERFORMANCE_VARIABLE,
    "KAFKA_GC_LOG_OPTS",
    "KAFKA_JMX_OPTS",
    "KAFKA_LOG4J_OPTS",
    "KAFKA_OPTS",
    "_JAVA_OPTIONS",
];
pub const HEAP_VARIABLE: &str = "KAFKA_HEAP_OPTS";
pub const PERFORMANCE_VARIABLE: &str = "KAFKA_JVM_PERFORMANCE_OPTS";
/// In place of a variable's name, where a unit or a script runs java itself.
pub const JAVA_COMMAND: &str = "java's command line";

/// What Apache's start scripts use for a variable that is not set.
const SCRIPT_HEAP: &str = "-Xmx1G -Xms1G";
const SCRIPT_PERFORMANCE: &str = "-server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 \
    -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15";

/// Where flags can be changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// The whole of this variable of the unit.
    Unit(Arc<str>),
    Script {
        file: Arc<str>,
        range: Range<usize>,
        quoting: Quoting,
    },
    /// They are put together from other text, or stand in a command.
    Computed,
    /// They are set on a condition that only the start decides.
    Conditional,
}

/// Flags that stand together in one place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Carrier {
    pub variable: &'static str,
    pub flags: Vec<String>,
    pub place: Place,
    pub at: Option<Location>,
    /// The place is empty, and these are a script's defaults, all of which go once it is written to.
    pub is_default: bool,
}

pub fn is_heap_flag(flag: &str) -> bool {
    [jvm::key("-Xms1g"), jvm::key("-Xmx1g")].contains(&jvm::key(flag))
}

pub(super) fn carriers(handover: &Handover, process: Option<&Process>) -> Vec<Carrier> {
    let mut carriers = Vec::new();
    for variable in FLAG_VARIABLES {
        match &handover.java_words {
            Some(words) if variable == HEAP_VARIABLE => {
                carriers.extend(words.iter().flat_map(|word| of_java_word(word, handover)))
            }
            Some(_) if variable.starts_with("KAFKA_") => {}
            _ => carriers.extend(with_default(split(variable, &handover.value(variable)), process)),
        }
    }
    let running = process.map(Process::flags).unwrap_or_default();
    for carrier in carriers.iter_mut().filter(|it| matches!(it.place, Place::Computed | Place::Conditional)) {
        // What the scripts leave open, the last start has shown.
        for flag in carrier.flags.iter_mut().filter(|flag| flag.contains(UNKNOWN)) {
            *flag = jvm::effective(&running, flag).unwrap_or(flag).to_owned();
        }
        if carrier.place == Place::Conditional {
            carrier.flags.retain(|flag| running.contains(flag));
        }
    }
    carriers
}

fn of_java_word(word: &Value, handover: &Handover) -> Vec<Carrier> {
    split(FLAG_VARIABLES.into_iter().find(|name| handover.value(name) == *word).unwrap_or(JAVA_COMMAND), word)
}

/// Setting a variable drops the script's default for it, so an unset one is given the default that is in use.
fn with_default(mut carriers: Vec<Carrier>, process: Option<&Process>) -> Vec<Carrier> {
    let [only] = carriers.as_mut_slice() else { return carriers };
    let is_open = only.is_default && only.flags.iter().any(|flag| flag.contains(UNKNOWN));
    let usual = match only.variable {
        HEAP_VARIABLE => SCRIPT_HEAP,
        PERFORMANCE_VARIABLE => SCRIPT_PERFORMANCE,
        _ => return carriers,
    };
    if only.flags.is_empty() || is_open {
        only.flags = process.map_or(words(usual), |process| script_default(process, only.variable));
        only.is_default = true;
    }
    carriers
}

fn script_default(process: &Process, name: &str) -> Vec<String> {
    let exported = |name: &str| process.environment.get(name).map(|value| words(value)).unwrap_or_default();
    if !exported(name).is_empty() {
        return exported(name);
    }
    let from_others: Vec<String> = FLAG_VARIABLES.into_iter().flat_map(exported).collect();
    let is_tuning = |flag: &str| {
        let is_logging = ["-XX:+PrintGC", "GCLogFile"].iter().any(|part| flag.contains(part));
        flag.starts_with("-XX:") && !is_logging || flag == "-server" || flag.starts_with("-Djava.awt.headless")
    };
    let belongs =
        |flag: &str| if is_heap_flag(flag) { name == HEAP_VARIABLE } else { name != HEAP_VARIABLE && is_tuning(flag) };
    process.command.flags.iter().filter(|flag| belongs(flag) && !from_others.contains(flag)).cloned().collect()
}

/// One carrier for each piece that holds whole flags, and one for each flag that is made of several pieces.
fn split(variable: &'static str, value: &Value) -> Vec<Carrier> {
    let text: String = value.0.iter().map(|piece| &*piece.text).collect();
    let mut flags = flag_ranges(&text).into_iter().peekable();
    let (mut carriers, mut span, mut glued_until) = (Vec::new(), 0..0, 0);
    for piece in value.0.iter() {
        span = span.end..span.end + piece.text.len();
        let own: Vec<Range<usize>> = std::iter::from_fn(|| flags.next_if(|flag| flag.end <= span.end)).collect();
        let glued = flags.next_if(|flag| flag.start < span.end);
        let carrier = |ranges: &[Range<usize>], place| Carrier {
            variable,
            flags: ranges.iter().map(|range| text[range.clone()].to_owned()).collect(),
            place,
            at: piece.at.clone(),
            is_default: piece.is_default,
        };
        let touches_a_flag = text[..span.start].ends_with(is_in_flag) || text[span.end..].starts_with(is_in_flag);
        let stands_alone = glued.is_none() && glued_until <= span.start && (!own.is_empty() || !touches_a_flag);
        let place = place_of(piece, &own, span.start, stands_alone);
        if !own.is_empty() || text.trim().is_empty() || matches!(place, Place::Unit(_) | Place::Conditional) {
            carriers.push(carrier(&own, place));
        }
        if let Some(glued) = glued {
            glued_until = glued.end;
            let place = if piece.origin == Origin::Conditional { Place::Conditional } else { Place::Computed };
            carriers.push(carrier(&[glued], place));
        }
    }
    carriers
}

fn is_in_flag(c: char) -> bool {
    !c.is_ascii_whitespace()
}

fn flag_ranges(text: &str) -> Vec<Range<usize>> {
    let mut next = 0;
    let ranges = text.split(|c| !is_in_flag(c)).map(|flag| {
        let start = next;
        next += flag.len() + 1;
        start..start + flag.len()
    });
    ranges.filter(|range| !range.is_empty()).collect()
}

/// `flags` and `offset`, the piece's own, count from the start of the whole value.
fn place_of(piece: &Piece, flags: &[Range<usize>], offset: usize, stands_alone: bool) -> Place {
    match piece.origin.clone() {
        Origin::Conditional => Place::Conditional,
        Origin::Unit(name) if stands_alone => Place::Unit(name),
        Origin::Script { file, start, length, quoting } => match (flags.first(), flags.last()) {
            (Some(first), Some(last)) if !piece.is_default => {
                Place::Script { file, range: start + first.start - offset..start + last.end - offset, quoting }
            }
            _ if stands_alone => Place::Script { file, range: start..start + length, quoting },
            _ => Place::Computed,
        },
        _ => Place::Computed,
    }
}

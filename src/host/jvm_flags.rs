//! The JVM flags that a unit would start Kafka with, by the variable that carries them.

use indexmap::IndexMap;

use super::node::Node;
use super::process::{Process, words};
use super::unit::UnitFiles;
use crate::formats::jvm;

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

/// What Apache's start scripts use for a variable that is not set.
const SCRIPT_HEAP: &str = "-Xmx1G -Xms1G";
const SCRIPT_PERFORMANCE: &str = "-server -XX:+UseG1GC -XX:MaxGCPauseMillis=20 -XX:InitiatingHeapOccupancyPercent=35 \
    -XX:+ExplicitGCInvokesConcurrent -XX:MaxInlineLevel=15";

pub type Carriers = IndexMap<&'static str, Vec<String>>;

pub fn is_heap_flag(flag: &str) -> bool {
    [jvm::key("-Xms1g"), jvm::key("-Xmx1g")].contains(&jvm::key(flag))
}

/// Setting a variable drops the script's default for it, so an unset one is given the default that is in use.
pub fn carriers(node: &Node, files: &UnitFiles) -> Carriers {
    let from_unit = |name: &str| files.environment.get(name).map(|variable| words(&variable.value)).unwrap_or_default();
    let mut carriers: Carriers = FLAG_VARIABLES.into_iter().map(|name| (name, from_unit(name))).collect();
    for (name, usual) in [(HEAP_VARIABLE, SCRIPT_HEAP), (PERFORMANCE_VARIABLE, SCRIPT_PERFORMANCE)] {
        if carriers[name].is_empty() {
            carriers[name] = node.process.as_ref().map_or(words(usual), |process| script_default(process, name));
        }
    }
    carriers
}

/// Admins edit the start scripts' defaults, so only the process can tell what they are.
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

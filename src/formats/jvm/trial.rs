//! Trying flags with `java -version` beside a live broker.

use super::{collector, effective, key, parse_size, setting, xx_option};

/// Flags that load code, open ports, write files or bring in further flags.
const UNSAFE_PREFIXES: [&str; 9] =
    ["-javaagent", "-agentlib", "-agentpath", "-Xrun", "-Xdebug", "-Xlog", "-Xshare:dump", "-D", "@"];

/// Parts of the names of `-XX` options that do the same, run commands, wait or take the broker's memory.
const UNSAFE_NAMES: [&str; 23] = [
    "AOT",
    "AllocateHeapAt",
    "Archive",
    "AttachListener",
    "CRaC",
    "DataFile",
    "Dump",
    "ErrorFile",
    "FlightRecord",
    "HugePage",
    "HugeTLB",
    "LargePage",
    "LogCompilation",
    "LogVMOutput",
    "ManagementServer",
    "OnError",
    "OnOutOfMemoryError",
    "PauseAt",
    "PerfData",
    "PreTouch",
    "UseSHM",
    "VMOptionsFile",
    "ZPath",
];

/// The flags that are safe to try, followed by one that keeps the trial from writing its counters under `/tmp`.
pub fn for_trial(flags: &[String]) -> Vec<String> {
    let size = |key| effective(flags, key).and_then(|flag| parse_size(setting(flag).1));
    // ZGC takes its whole initial heap at once. One that is too large stays, as the JVM refuses it before that.
    let takes_memory = collector(flags) == Some("-XX:+UseZGC")
        && size("-Xms").is_some_and(|initial| size("-Xmx").is_none_or(|most| initial <= most));
    let is_unsafe = |flag: &str| {
        let is_unsafe_name =
            |name: &str| matches!(name, "Flags" | "LogFile") || UNSAFE_NAMES.iter().any(|part| name.contains(part));
        UNSAFE_PREFIXES.iter().any(|prefix| flag.starts_with(prefix))
            || xx_option(flag).is_some_and(|(name, _)| is_unsafe_name(name))
            || (takes_memory && matches!(key(flag).as_str(), "-XX:InitialHeapSize" | "-XX:MinHeapSize"))
    };
    flags.iter().filter(|flag| !is_unsafe(flag)).cloned().chain(["-XX:-UsePerfData".to_owned()]).collect()
}

/// The paths that `-Xlog` and `-Xloggc` must be able to open, with any `%p` and `%t` left in.
pub fn log_files(flags: &[String]) -> Vec<String> {
    flags.iter().filter_map(|flag| log_file(flag)).map(String::from).collect()
}

fn log_file(flag: &str) -> Option<&str> {
    if let Some(path) = flag.strip_prefix("-Xloggc:") {
        return Some(path);
    }
    let (_selection, output) = flag.strip_prefix("-Xlog:")?.split_once(':')?;
    let path = output.strip_prefix("file=").unwrap_or(output);
    let path = path.strip_prefix('"').map_or(path.split(':').next(), |quoted| quoted.split('"').next())?;
    // `#2` refers to an output that an earlier flag opened.
    (!matches!(path, "" | "stdout" | "stderr") && !path.starts_with('#')).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::super::flags;
    use super::*;

    #[test]
    fn a_trial_keeps_what_may_be_fatal_and_drops_what_has_effects() {
        let kept = "-Xms6g -XX:+UseG1GC -XX:+PrintGCDateStamps -XX:+UseGCLogFileRotation --add-opens a=b";
        let dropped = "-javaagent:a.jar=7071 -agentlib:jdwp=address=5005 -Dcom.sun.management.jmxremote.port=9999 \
            -XX:+AlwaysPreTouch -XX:+UseLargePages -Xlog:gc:gc.log -Xloggc:gc.log -XX:HeapDumpPath=/a @more \
            -XX:StartFlightRecording:filename=a -XX:OnOutOfMemoryError=reboot -XX:ArchiveClassesAtExit=a -XX:LogFile=a";
        assert_eq!(for_trial(&flags(&format!("{dropped} {kept}"))), flags(&format!("{kept} -XX:-UsePerfData")));
    }

    #[test]
    fn a_trial_of_zgc_takes_no_heap() {
        assert!(!for_trial(&flags("-XX:+UseZGC -Xms6g -Xmx6g")).contains(&"-Xms6g".to_owned()));
        assert!(for_trial(&flags("-XX:+UseZGC -Xms6g -Xmx1g")).contains(&"-Xms6g".to_owned()));
    }

    #[test]
    fn finds_log_files() {
        let given = r#"-Xlog:gc*:file=/a.log:time:filecount=10 -Xlog:gc:b -Xlog::file="c:d":time -Xloggc:/e
            -Xlog:gc -Xlog:gc:stdout -Xlog:gc::time -Xlog:disable"#;
        assert_eq!(log_files(&flags(given)), ["/a.log", "b", "c:d", "/e"]);
    }
}

//! Tells which other tool owns a file.

use super::entry::is_within;

/// A manager names itself within the first lines.
const HEADER_LINES: usize = 12;
/// A word in the header, and whose it is. ADCM works through Ansible, so it comes first.
const OVERWRITERS: [(&str, &str); 6] = [
    ("adcm", "ADCM"),
    ("ansible", "Ansible"),
    ("puppet", "Puppet"),
    ("by chef", "Chef"),
    ("by salt", "Salt"),
    ("arenadata", "ADCM"),
];
/// Where Arenadata Streaming keeps Kafka's files, which need not have a header.
const ARENADATA_FOLDER: &str = "/etc/kafka/conf";

/// The comments near the top of a file, in lower case.
fn header(content: &[u8]) -> String {
    let lines = content.split(|&byte| byte == b'\n').take(HEADER_LINES).map(String::from_utf8_lossy);
    let comments = lines.filter(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with(['#', ';', '!']));
    comments.collect::<String>().to_lowercase()
}

/// The manager that writes Kafka's config anew at each start.
pub fn regenerating_manager(config_path: &str, unit: Option<&str>, config: &[u8]) -> Option<&'static str> {
    let is_in = |prefix| unit.is_some_and(|unit| unit.starts_with(prefix));
    if config_path.contains("/cloudera-scm-agent/") || is_in("cloudera-scm-") {
        return Some("Cloudera Manager");
    }
    (is_within(config_path, "/usr/hdp") || is_in("ambari-") || header(config).contains("by apache ambari"))
        .then_some("Ambari")
}

/// The manager that may write a file again on its next run.
pub fn overwriting_manager(path: &str, content: &[u8]) -> Option<&'static str> {
    let header = header(content);
    let named = OVERWRITERS.into_iter().find(|(word, _)| header.contains(word)).map(|(_, manager)| manager);
    named.or(is_within(path, ARENADATA_FOLDER).then_some("ADCM, if it runs this host,"))
}

//! Proves what did or did not change on a host.

use super::Lab;
use std::collections::{BTreeMap, BTreeSet};

/// Left out: the servers' data, and the counters that a running JVM keeps in `/tmp`.
const LIST: &str = r#"
walk() {
    find /etc /opt/kafka/config /var/lib /tmp /var/tmp /run/kmend* /root /home /proc/sys/vm /proc/sys/fs /proc/sys/net/core \
        \( -path '/var/lib/kafka/data/*' -o -path '/var/lib/kafka/controller/*' -o -path '/var/lib/zookeeper/data/*' \
        -o -path '/tmp/hsperfdata_*/*' \) -prune -o "$@" 2>/dev/null || true
}
walk -printf '%p\t%M %u:%g %l\0'
walk -type f -exec sha256sum --zero {} + | sed -zE 's/^(\w+)  (.*)/\2\t\1/'
"#;

/// The mode, owner, link target and hash of each path.
pub struct FileDigest(pub BTreeMap<String, String>);

impl FileDigest {
    /// The paths that were added, removed or changed, in order.
    pub fn changed_since(&self, before: &FileDigest) -> Vec<String> {
        let paths: BTreeSet<_> = self.0.keys().chain(before.0.keys()).collect();
        paths.into_iter().filter(|path| self.0.get(*path) != before.0.get(*path)).cloned().collect()
    }
}

impl Lab {
    /// Covers configuration, state, temporary files, homes and kernel values.
    pub fn file_digest(&self, host: &str) -> FileDigest {
        let mut files = BTreeMap::<String, String>::new();
        for entry in self.sh(host, LIST).split_terminator('\0') {
            let (path, facts) = entry.rsplit_once('\t').unwrap();
            files.entry(path.to_owned()).or_default().push_str(facts);
        }
        FileDigest(files)
    }
}

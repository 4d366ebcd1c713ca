//! Drift in Prometheus's text format, for node_exporter's textfile collector.

use std::collections::HashMap;
use std::fmt::{Display, Write as _};
use std::fs::Permissions;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;

use crate::formats::vaulted;
use crate::model::{Drift, DriftKind, Error, HostState, Result, Why};

pub struct Metrics(PathBuf);

impl Metrics {
    /// Finds out before the run whether the file can be written.
    pub fn open(path: &Path) -> Result<Self> {
        let refuse = |cause: &dyn Display| Error::input(format!("--metrics cannot write {}: {cause}", path.display()));
        let real = path.canonicalize().or_else(|_| std::path::absolute(path)).map_err(|error| refuse(&error))?;
        if real.exists() && !real.is_file() {
            return Err(refuse(&"it is not a regular file"));
        }
        tempfile::tempfile_in(real.parent().unwrap_or(&real)).map_err(|error| refuse(&error.kind()))?;
        Ok(Self(real))
    }

    pub fn write(&self, drift: &Drift, began: Timestamp) -> Result<()> {
        let name = self.0.file_stem().unwrap_or_default().to_string_lossy();
        replace(&self.0, &text(&name, drift, began, Timestamp::now()))
            .map_err(|error| Error::task(format!("--metrics cannot write {}: {error}", self.0.display())))
    }
}

/// A reader sees the old file or the new one, and never a part.
pub(super) fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.as_file().set_permissions(path.metadata().map_or(Permissions::from_mode(0o644), |old| old.permissions()))?;
    file.as_file().sync_all()?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

struct Page<'a> {
    /// Keeps the series of several timers apart.
    check: &'a str,
    name: &'static str,
    text: String,
}

impl Page<'_> {
    fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.name = name;
        let _ = writeln!(self.text, "# HELP kmend_drift_{name} {help}\n# TYPE kmend_drift_{name} gauge");
        self
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
        let labels: String = labels.iter().map(|(name, value)| format!(",{name}=\"{}\"", escape(value))).collect();
        let _ = writeln!(self.text, "kmend_drift_{}{{check=\"{}\"{labels}}} {value}", self.name, escape(self.check));
    }
}

fn text(check: &str, drift: &Drift, began: Timestamp, now: Timestamp) -> String {
    let mut page = Page { check, name: "", text: String::new() };
    page.gauge("last_run_timestamp_seconds", "When the run ended.").sample(&[], now.as_second());
    let seconds = now.duration_since(began).as_secs_f64();
    page.gauge("duration_seconds", "How long it took.").sample(&[], format!("{seconds:.3}"));
    page.gauge("exit_code", "0 is clean, 3 is drift, and any other is a failure.")
        .sample(&[], drift.failure().map_or(0, |failure| failure as u8));
    page.gauge("hosts", "Hosts by their state after the run.");
    HostState::ALL.iter().for_each(|state| page.sample(&[("state", state.name())], drift.hosts_that_are(*state)));

    let is_checked = |state| matches!(state, HostState::Clean | HostState::Drifted);
    page.gauge("host_checked", "1 if the host could be checked.");
    for host in &drift.hosts {
        page.sample(&[("host", &vaulted::mask(&host.name))], u8::from(is_checked(host.state)));
    }
    let mut found: HashMap<_, usize> = HashMap::new();
    drift.drift.iter().for_each(|it| *found.entry((it.host.as_deref(), it.kind)).or_default() += 1);
    page.gauge("differences", "What is still there. The cluster's own have no host.");
    // What was not checked has no series, rather than a 0.
    let checked = drift.hosts.iter().filter(|host| is_checked(host.state)).map(|host| Some(&*host.name));
    let has_cluster = drift.errors.is_empty() || found.keys().any(|(host, _)| host.is_none());
    for host in checked.chain(has_cluster.then_some(None)) {
        let shown = vaulted::mask(host.unwrap_or_default());
        for kind in DriftKind::ALL {
            page.sample(&[("host", &shown), ("kind", kind.name())], found.get(&(host, kind)).unwrap_or(&0));
        }
    }
    page.gauge("left", "The differences that --fix leaves, by the reason.");
    for why in Why::ALL {
        let left = drift.drift.iter().filter(|it| it.left.as_ref().is_some_and(|left| left.kind == why));
        page.sample(&[("reason", why.name())], left.count());
    }
    page.gauge("corrected", "The differences that the run corrected.").sample(&[], drift.corrected.len());
    page.gauge("restarted", "The nodes that it restarted.").sample(&[], drift.restarted.len());
    let reverted = drift.drift.iter().chain(&drift.corrected).filter(|it| it.keeps_coming_back());
    page.gauge("recurring", "The differences that keep coming back.").sample(&[], reverted.count());
    page.gauge("not_checked", "Opaque steps and what depends on them, over all hosts.")
        .sample(&[], drift.not_checked.len());
    page.text
}

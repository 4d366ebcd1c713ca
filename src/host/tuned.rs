//! tuned, which sets its profile's kernel values after boot and then, as a rule, replays the files of `/etc`.

use std::collections::BTreeSet;

use super::view::{View, Viewed};
use crate::formats::sysctl;
use crate::formats::unit::{Directive, directives};

/// Strongest first.
const FOLDERS: [&str; 4] = ["/etc/tuned/profiles", "/etc/tuned", "/usr/lib/tuned/profiles", "/usr/lib/tuned"];
const MOST_PROFILES: usize = 32;

/// A line of the active profile.
pub struct TunedValue {
    pub file: String,
    pub directive: Directive,
    pub key: String,
    pub value: String,
    /// tuned goes on to replay the files of `/etc`, which thus beat it.
    pub is_replayed_over: bool,
}

fn plain(value: &str) -> &str {
    value.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\''])
}

fn names(value: &str) -> impl Iterator<Item = &str> {
    plain(value)
        .split([',', ';', ' ', '\n'])
        .map(|name| name.trim().trim_start_matches('-'))
        .filter(|it| !it.is_empty())
}

impl View<'_> {
    /// The line with which tuned last sets `key`, or its partner.
    pub fn tuned_value(&mut self, key: &str) -> Viewed<Option<TunedValue>> {
        let active = self.read("/etc/tuned/active_profile")?.unwrap_or_default();
        if active.trim_ascii().is_empty() {
            return Ok(None);
        }
        let (status, main) = (self.unit_status("tuned.service"), self.read("/etc/tuned/tuned-main.conf"));
        let mut lines = Vec::new();
        self.load_profiles(&String::from_utf8_lossy(&active), &mut BTreeSet::new(), &mut lines)?;
        let status = status?;
        if !status.is_active() && status.get("UnitFileState") != "enabled" {
            return Ok(None);
        }
        let main = directives(&[b"[main]\n", &*main?.unwrap_or_default()].concat());
        let option = |name: &str| main.iter().rfind(|line| line.key == name).map_or("", |line| plain(&line.value));
        let replays = !["0", "false", "f", "no", "n", "off"].contains(&&*option("reapply_sysctl").to_lowercase())
            && !names(option("reapply_sysctl_exclude")).any(|excluded| sysctl::normalize_key(excluded) == key);
        Ok(lines.into_iter().rev().find_map(|(file, directive)| {
            let value = plain(&directive.value);
            let (found, value) = match (directive.section.as_str(), value.strip_suffix('%')) {
                ("sysctl", _) => (sysctl::normalize_key(&directive.key), value),
                ("vm", Some(percent)) => (format!("vm.{}", directive.key.replace("bytes", "ratio")), percent),
                ("vm", None) => (format!("vm.{}", directive.key), value),
                _ => return None,
            };
            let (value, is_replayed_over) = (value.to_owned(), replays && directive.section == "sysctl");
            let is_meant = found == key || sysctl::partner(key) == Some(&found);
            is_meant.then_some(TunedValue { file, directive, key: found, value, is_replayed_over })
        }))
    }

    /// Weakest first. A profile that includes its own name gets the one that it hides.
    fn load_profiles(
        &mut self,
        listed: &str,
        seen: &mut BTreeSet<String>,
        lines: &mut Vec<(String, Directive)>,
    ) -> Viewed<()> {
        for name in names(listed) {
            let found = self.read_all(FOLDERS.map(|folder| format!("{folder}/{name}/tuned.conf")))?;
            let unseen = found.into_iter().find(|(file, _)| seen.len() < MOST_PROFILES && seen.insert(file.clone()));
            let Some((file, content)) = unseen else { continue };
            let own = directives(&content);
            if let Some(include) = own.iter().rfind(|line| line.section == "main" && line.key == "include") {
                self.load_profiles(&include.value, seen, lines)?;
            }
            lines.extend(own.into_iter().map(|line| (file.clone(), line)));
        }
        Ok(())
    }
}

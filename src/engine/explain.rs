//! Names the settings in a plan's diffs: which of them force a restart, and why the profile sets each.

use std::collections::HashMap;

use super::driver::Engine;
use super::host_run::HostRun;
use crate::formats::settings::{Key, canonical, in_diff};
use crate::host::{OPEN_FILES, words};
use crate::model::{Change, ChangeKind, Plan, Setting};
use crate::modules::strings;
use crate::playbook::{Scope, ScopeRequest, Value, to_text};

/// The modules through which the built-in roles apply a profile.
const TUNERS: [&str; 4] = ["kafka_limits", "kafka_sysctl", "kafka_jvm", "kafka_properties"];

/// A longer diff, in bytes, is of data rather than of settings.
const LARGEST_CONFIG: usize = 256 << 10;

/// By canonical name.
#[derive(Default)]
struct Reasons {
    why: HashMap<String, String>,
    /// The profile's value, where it has an exact one.
    values: HashMap<String, String>,
}

impl Engine {
    pub(super) fn explain(&self, plan: &mut Plan) {
        let runs: HashMap<&str, &HostRun> = self.runs.iter().map(|run| (&*run.name, run)).collect();
        for host in plan.hosts.iter_mut().filter(|host| !host.changes.is_empty()) {
            let reasons = runs.get(&*host.name).map(|run| self.reasons(run)).unwrap_or_default();
            let forcing: Vec<&str> = host.restart.iter().chain(&host.restart_pending).map(String::as_str).collect();
            host.changes.iter_mut().for_each(|change| name_settings(change, &forcing, &reasons));
        }
        if !plan.cluster.is_empty() {
            let mut of_hosts = self.runs.iter().map(|run| self.reasons(run));
            let reasons = of_hosts.find(|reasons| !reasons.why.is_empty()).unwrap_or_default();
            plan.cluster.iter_mut().for_each(|change| name_settings(change, &[], &reasons));
        }
    }

    fn reasons(&self, run: &HostRun) -> Reasons {
        let mut reasons = Reasons::default();
        for (play, program) in self.playbook.plays.iter().zip(&*self.programs) {
            let tuner = program.tasks.iter().find(|task| TUNERS.contains(&task.module.name));
            if let Some(task) = tuner.filter(|_| program.hosts.contains(&run.name)) {
                reasons.learn(&self.site.variables.scope(ScopeRequest {
                    host: Some(&run.name),
                    play: Some(play),
                    task: Some(task),
                    learned: run.thread.learned.clone(),
                    ..Default::default()
                }));
            }
        }
        reasons
    }
}

impl Reasons {
    fn learn(&mut self, scope: &Scope) {
        let variable = |name: &str| scope.get(name).ok().flatten().unwrap_or_default();
        let profile = variable("kmend_chosen");
        let part = |name: &str| entries(&profile.get_attr(name).unwrap_or_default());
        self.why.extend(part("why"));
        self.values.extend(["sysctl", "properties"].into_iter().flat_map(part));
        // A value that the admin chose has the admin's reasons.
        let maps = ["kmend_sysctl", "kmend_properties"].into_iter().flat_map(|name| entries(&variable(name)));
        let flags = words(&strings(&variable("kmend_jvm_flags")).join(" "));
        let heap = variable("kmend_heap").is_true().then(|| "heap".to_owned());
        for name in maps.map(|(name, _)| name).chain(flags.iter().map(|flag| canonical(flag))).chain(heap) {
            self.why.remove(&name);
        }
    }

    fn why(&self, name: &str, value: &str) -> Option<String> {
        let name = canonical(name);
        let is_profiles = self.values.get(&name).is_none_or(|own| own.eq_ignore_ascii_case(value));
        self.why.get(&name).filter(|_| is_profiles).cloned()
    }
}

fn entries(map: &Value) -> Vec<(String, String)> {
    let entry = |key: Value| Some((canonical(&to_text(&key)), to_text(&map.get_item(&key).ok()?)));
    map.try_iter().into_iter().flatten().filter_map(entry).collect()
}

fn name_settings(change: &mut Change, forcing: &[&str], reasons: &Reasons) {
    if change.diff.len() > LARGEST_CONFIG {
        return;
    }
    let settings = in_diff(&change.diff).into_iter().map(|(key, [from, to])| Setting {
        restarts: change.kind == ChangeKind::File && forcing.iter().any(|reason| is_about(reason, &key)),
        why: to.as_ref().and_then(|to| reasons.why(&key.name, to)),
        name: key.name,
        from,
        to,
    });
    change.settings = settings.collect();
}

/// A variable's reason lists the flags that the process lacks; the others are only carried over.
fn is_about(reason: &str, key: &Key) -> bool {
    let lists_flags = || key.name != key.carrier && reason.contains(": -") && !reason.ends_with(" more");
    let is_listed = || reason.split([' ', ',']).any(|flag| canonical(flag) == canonical(&key.name));
    subject(reason) == Some(&key.carrier) && (!lists_flags() || is_listed())
}

/// The property, variable or directive that a reason for a restart is about, if it is about one.
pub(super) fn subject(reason: &str) -> Option<&str> {
    let reason = reason.strip_prefix("controller: ").unwrap_or(reason);
    if reason.starts_with(OPEN_FILES) {
        return Some("LimitNOFILE");
    }
    let (name, rest) = reason.split_at(reason.find([':', ' '])?);
    [": ", " changes", " (values hidden)"].iter().any(|it| rest.starts_with(it)).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::super::review::concealed;
    use super::*;
    use crate::host::PropertyChange;

    #[test]
    fn a_reason_for_a_restart_names_its_setting() {
        for key in ["num.io.threads", "ssl.key.password"] {
            let (from, to) = (None, Some("9".to_owned()));
            let told = PropertyChange { key: key.into(), from, to, is_shadowed: false, was_on_disk: true }.describe();
            for reason in [concealed(&told), format!("controller: {told}"), told] {
                assert_eq!(subject(&reason), Some(key));
            }
        }
        assert_eq!(subject("`restart it` (site.yml:3) restarts kafka.service"), None);
        assert_eq!(subject("an earlier run changed its files and did not restart it"), None);
    }

    #[test]
    fn a_flag_that_is_only_carried_over_forces_nothing() {
        let forces = |reason, name: &str| is_about(reason, &Key { name: name.into(), carrier: "OPTS".into() });
        assert!(forces("OPTS: -XX:+A, -XX:B=1", "-XX:A") && forces("OPTS changes", "-server"));
        assert!(!forces("OPTS: -XX:+A, -XX:B=1", "-server") && !forces("OTHER changes", "-server"));
    }

    #[test]
    fn only_the_profiles_own_value_gets_its_reason() {
        let one = |text: &str| HashMap::from([("vm.swappiness".to_owned(), text.to_owned())]);
        let reasons = Reasons { why: one("swap stalls"), values: one("1") };
        assert_eq!(["1", "10"].map(|value| reasons.why("vm/swappiness", value).is_some()), [true, false]);
    }
}

//! One host's facts, as variables.

use std::sync::Arc;

use minijinja::Value;

use super::python::pairs;
use super::template::{Var, Vars};

/// The facts that a step on the host is likely to change.
const UNSTEADY: &str = "dns domain env fqdn hostname local lvm memfree_mb memory_mb mounts nodename python_version \
    selinux swapfree_mb swaptotal_mb uptime_seconds";
/// With those, the facts that are unknown, and not undefined, before a host's facts are read.
const STEADY: &str = "all_ipv4_addresses all_ipv6_addresses architecture date_time default_ipv4 default_ipv6 \
    distribution distribution_major_version distribution_minor_version distribution_release distribution_version \
    effective_group_id effective_user_id interfaces kernel kernel_version lsb machine machine_id memtotal_mb os_family \
    pkg_mgr processor processor_cores processor_count processor_nproc processor_threads_per_core processor_vcpus \
    product_name real_group_id real_user_id service_mgr system system_vendor user_dir user_gecos user_gid user_id \
    user_shell user_uid userspace_bits virtualization_role virtualization_type";

/// None at first, as under `gather_facts: false`.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// A map whose keys lack the `ansible_` prefix.
    gathered: Value,
    /// Whether a fact that is not there may yet come.
    are_awaited: bool,
    /// What modules other than `setup` have added. These have no prefix as variables either.
    added: Arc<Vars>,
}

impl Facts {
    /// `*` adds a whole map of them.
    pub fn set(&mut self, name: &str, value: Var) {
        match value {
            _ if name != "*" => drop(Arc::make_mut(&mut self.added).insert(name.to_owned(), value)),
            Var::Final(facts) => {
                // Only a filter leaves this one out.
                self.are_awaited &= facts.get_attr("local").is_ok_and(|it| it.is_undefined());
                self.gathered = Value::from_pairs(pairs(&self.gathered).chain(pairs(&facts)));
            }
            _ => {
                let holds = |(name, _): &(Value, Value)| !UNSTEADY.split(' ').any(|it| name.as_str() == Some(it));
                (self.gathered, self.are_awaited) = (Value::from_pairs(pairs(&self.gathered).filter(holds)), true);
            }
        }
    }

    /// The fact that a variable's name stands for.
    pub fn variable(&self, name: &str) -> Option<Var> {
        match name.strip_prefix("ansible_") {
            None => self.added.get(name).cloned(),
            Some("facts") => Some(self.all().map_or(Var::Unknown, Var::Final)),
            Some(fact) => self.gathered(fact).filter(|_| !steers_the_connection(fact)),
        }
    }

    fn gathered(&self, fact: &str) -> Option<Var> {
        self.gathered.get_attr(fact).ok().filter(|value| !value.is_undefined()).map(Var::Final)
    }

    /// One key of `ansible_facts`, for when the whole is unknown.
    pub fn part(&self, key: &str) -> Option<Var> {
        let gathered = || self.gathered(if key == "ansible_local" { "local" } else { key });
        self.added.get(key).cloned().or_else(gathered).or(self.are_awaited.then_some(Var::Unknown))
    }

    fn all(&self) -> Option<Value> {
        let mut all: Vec<(Value, Value)> = pairs(&self.gathered).collect();
        // This one fact keeps its prefix in Ansible.
        all.iter_mut().filter(|(name, _)| name.as_str() == Some("local")).for_each(|it| it.0 = "ansible_local".into());
        for (name, value) in self.added.iter() {
            let Var::Final(value) = value else { return None };
            all.push((name.as_str().into(), value.clone()));
        }
        (!self.are_awaited).then(|| Value::from_pairs(all))
    }

    pub fn awaits(&self, name: &str) -> bool {
        let is_known = |fact| STEADY.split(' ').chain(UNSTEADY.split(' ')).any(|known| known == fact);
        self.are_awaited && name.strip_prefix("ansible_").is_some_and(is_known)
    }

    pub fn variable_names(&self) -> impl Iterator<Item = String> {
        let names = pairs(&self.gathered).map(|(fact, _)| format!("ansible_{fact}"));
        names.filter(|name| self.variable(name).is_some()).chain(["ansible_facts".to_owned()])
    }
}

/// A host must not choose where, or as whom, kmend logs in.
fn steers_the_connection(fact: &str) -> bool {
    ["host", "port", "user", "password", "connection", "private_key_file", "timeout"].contains(&fact)
        || ["become", "sudo"].iter().any(|prefix| fact.starts_with(prefix))
        || (fact.starts_with("ssh_") && !fact.ends_with("_public"))
}

//! What the admin has declared: each host's profile, waivers and variables.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::finding::{Finding, Variables};
use super::profile::Profile;
use super::variables::is_pasteable;
use super::waivers::Waivers;
use crate::engine::HostVariables;
use crate::model::Result;
use crate::modules::strings;
use crate::playbook::to_text;

const PROFILE: &str = "kmend_profile";
const WAIVE: &str = "kmend_waive";
const PROPERTIES: &str = "kmend_properties";
/// A pasted map or list replaces the whole of the one that was there.
const REPLACED: [&str; 3] = [PROPERTIES, "kmend_sysctl", "kmend_topics"];

#[derive(Default)]
pub struct Intent {
    hosts: BTreeMap<String, HostIntent>,
    /// Each distinct list once, since most hosts share theirs.
    waivers: Vec<Waivers>,
}

struct HostIntent {
    profile: &'static Profile,
    waivers: usize,
    variables: Variables,
}

impl Intent {
    pub const VARIABLES: [&str; 5] = [PROFILE, WAIVE, REPLACED[0], REPLACED[1], REPLACED[2]];

    /// `waive` holds for every host.
    pub fn read(hosts: &HostVariables, waive: &[String]) -> Result<Self> {
        Waivers::parse(waive)?;
        let (mut intent, mut lists) = (Self::default(), indexmap::IndexSet::new());
        for (host, set) in hosts {
            let (waivers, is_new) = lists.insert_full(set.get(WAIVE).map(strings).unwrap_or_default());
            if is_new {
                intent.waivers.push(Waivers::parse(lists[waivers].iter().chain(waive)).map_err(|it| it.on(host))?);
            }
            let profile = set.get(PROFILE).map(to_text).filter(|name| !name.is_empty());
            let profile = Profile::named(profile.as_deref().unwrap_or("none"))?;
            let value = |name: &str| Some((name.to_owned(), serde_json::to_value(set.get(name)?).ok()?));
            let variables = REPLACED.into_iter().filter_map(value).collect();
            intent.hosts.insert(host.clone(), HostIntent { profile, waivers, variables });
        }
        Ok(intent)
    }

    fn of<'a>(&'a self, hosts: &'a [String]) -> impl Iterator<Item = &'a HostIntent> {
        hosts.iter().filter_map(|host| self.hosts.get(host))
    }

    pub fn hosts(&self) -> Vec<String> {
        self.hosts.keys().cloned().collect()
    }

    /// That of the first of these hosts.
    pub fn profile(&self, hosts: &[String]) -> Result<&'static Profile> {
        self.of(hosts).next().map_or(Profile::named(Profile::DEFAULT), |host| Ok(host.profile))
    }

    pub fn declared_properties(&self, hosts: &[String]) -> BTreeSet<String> {
        let maps = self.of(hosts).filter_map(|host| host.variables.get(PROPERTIES)?.as_object());
        maps.flat_map(|map| map.keys().cloned()).collect()
    }

    /// A finding about a host is that host's to waive. Any other takes all of `hosts`.
    pub fn waiver(&self, hosts: &[String]) -> impl Fn(&Finding) -> bool {
        let lists: BTreeSet<usize> = self.of(hosts).map(|host| host.waivers).collect();
        move |finding| match self.hosts.get(&finding.subject).filter(|_| !finding.rule.id.starts_with("topic-")) {
            Some(host) => self.waivers[host.waivers].cover(finding),
            None => !lists.is_empty() && lists.iter().all(|list| self.waivers[*list].cover(finding)),
        }
    }

    /// What the hosts have in the variables that `proposed` would replace. Those that differ between hosts or hold a
    /// secret cannot be written out, and are only named.
    pub fn replaced_by(&self, proposed: &Variables, hosts: &[String]) -> (Variables, Vec<&'static str>) {
        let (mut kept, mut by_hand) = (Variables::new(), Vec::new());
        for name in REPLACED.into_iter().filter(|name| proposed.contains_key(*name)) {
            let mut values = self.of(hosts).map(|host| host.variables.get(name).unwrap_or(&Value::Null));
            let Some(first) = values.next() else { continue };
            if values.all(|other| other == first) && is_pasteable(name, first) {
                kept.insert(name.to_owned(), first.clone());
            } else {
                by_hand.push(name);
            }
        }
        (kept, by_hand)
    }
}

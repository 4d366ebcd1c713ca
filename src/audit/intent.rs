//! What the admin has declared: each host's profile, waivers and variables.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{Finding, Variables};
use super::profile::Profile;
use super::rules;
use super::variables::is_pasteable;
use crate::engine::HostVariables;
use crate::guards::Waivers;
use crate::model::Result;
use crate::modules::strings;
use crate::playbook::{Value, to_text};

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
    /// Not copied into JSON: every host may share one list of thousands of topics.
    variables: BTreeMap<&'static str, Value>,
}

fn parse_waivers<'a>(texts: impl Iterator<Item = &'a String>) -> Result<Waivers> {
    let ids: Vec<&str> = rules().map(|rule| rule.id).collect();
    Waivers::among(&ids, "finding", "a report shows each finding's id", texts.map(String::as_str))
}

impl Intent {
    pub const VARIABLES: [&str; 5] = [PROFILE, WAIVE, REPLACED[0], REPLACED[1], REPLACED[2]];

    /// `waive` holds for every host.
    pub fn read(hosts: &HostVariables, waive: &[String]) -> Result<Self> {
        parse_waivers(waive.iter())?;
        let (mut intent, mut lists) = (Self::default(), indexmap::IndexSet::new());
        for (host, set) in hosts {
            let (waivers, is_new) = lists.insert_full(set.get(WAIVE).map(strings).unwrap_or_default());
            if is_new {
                intent.waivers.push(parse_waivers(lists[waivers].iter().chain(waive)).map_err(|it| it.on(host))?);
            }
            let profile = set.get(PROFILE).map(to_text).filter(|name| !name.is_empty());
            let profile = Profile::named(profile.as_deref().unwrap_or("none"))?;
            intent.hosts.insert(host.clone(), HostIntent { profile, waivers, variables: set.clone() });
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
        let maps = self.of(hosts).filter_map(|host| host.variables.get(PROPERTIES)?.try_iter().ok());
        maps.flatten().map(|key| to_text(&key)).collect()
    }

    /// A finding about a host is that host's to waive. Any other takes all of `hosts`.
    pub fn waiver(&self, hosts: &[String]) -> impl Fn(&Finding) -> bool {
        let lists: BTreeSet<usize> = self.of(hosts).map(|host| host.waivers).collect();
        move |Finding { rule, subject, .. }| {
            let covers = |list: &usize| self.waivers[*list].cover(rule.id, Some(subject));
            match self.hosts.get(subject).filter(|_| !rule.id.starts_with("topic-")) {
                Some(host) => covers(&host.waivers),
                None => !lists.is_empty() && lists.iter().all(covers),
            }
        }
    }

    /// What the hosts have in the variables that `proposed` would replace. Those that differ between hosts or hold a
    /// secret cannot be written out, and are only named.
    pub fn replaced_by(&self, proposed: &Variables, hosts: &[String]) -> (Variables, Vec<&'static str>) {
        let (mut kept, mut by_hand) = (Variables::new(), Vec::new());
        for name in REPLACED.into_iter().filter(|name| proposed.contains_key(*name)) {
            let mut values = self.of(hosts).map(|host| host.variables.get(name).filter(|value| !value.is_none()));
            let Some(first) = values.next() else { continue };
            let written = serde_json::to_value(first).unwrap_or_default();
            if values.all(|other| other == first) && is_pasteable(name, &written) {
                kept.insert(name.to_owned(), written);
            } else {
                by_hand.push(name);
            }
        }
        (kept, by_hand)
    }
}

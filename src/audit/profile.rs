//! The built-in profiles, read from the role that applies them.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer, de};
use serde_yaml::Value;

use crate::model::{Error, Result};

static PROFILES: LazyLock<BTreeMap<String, Profile>> = LazyLock::new(|| {
    read(include_str!("../../roles/kafka_profile/defaults/main.yml")).expect("a test reads the built-in profiles")
});

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Profile {
    #[serde(skip)]
    pub name: String,
    pub gives_up: String,
    pub nofile: Option<u64>,
    pub sysctl: BTreeMap<String, Text>,
    pub max_map_count: Option<u64>,
    pub heap: Option<String>,
    pub jvm_flags: Vec<String>,
    pub properties: BTreeMap<String, Text>,
    pub property_floors: BTreeMap<String, u64>,
    pub requires: Requires,
    why: BTreeMap<String, String>,
    pub audit: Expects,
    pub clients: Clients,
}

/// What a plan refuses to go without; 0 for nothing.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requires {
    pub racks: usize,
    /// Above the min ISR.
    pub spare_replicas: usize,
}

/// What passes the audit. The first three are the least.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expects {
    pub replication_factor: usize,
    pub min_insync_replicas: usize,
    pub racks: usize,
    /// What to propose for `num.partitions`.
    pub partitions: usize,
    pub most_replicas_per_broker: usize,
}

/// By Java's names, in Java's units.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Clients {
    pub producer: BTreeMap<String, Wanted>,
    pub consumer: BTreeMap<String, Wanted>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    /// What to propose.
    pub value: Text,
    #[serde(default)]
    pub also: Vec<Text>,
    pub least: Option<u64>,
    pub most: Option<u64>,
    pub why: String,
}

/// A YAML scalar, as a properties file would spell it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            Value::Bool(flag) => Ok(Self(flag.to_string())),
            Value::Number(number) => Ok(Self(number.to_string())),
            _ => Err(de::Error::custom("expected a word, a number, true or false")),
        }
    }
}

fn read(yaml: &str) -> serde_yaml::Result<BTreeMap<String, Profile>> {
    let mut defaults: Value = serde_yaml::from_str(yaml)?;
    defaults.apply_merge()?;
    let mut profiles = BTreeMap::<String, Profile>::deserialize(&defaults["kmend_profiles"])?;
    profiles.iter_mut().for_each(|(name, profile)| profile.name.clone_from(name));
    Ok(profiles)
}

impl Profile {
    /// The one that applies while `kmend_profile` is not set. A `null` there means `none`.
    pub const DEFAULT: &str = "balanced";

    pub fn all() -> impl Iterator<Item = &'static Self> {
        PROFILES.values()
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        PROFILES.get(name).ok_or_else(|| {
            let names: Vec<&str> = PROFILES.keys().map(String::as_str).collect();
            Error::input(format!("there is no profile `{name}`"))
                .hint(format!("kmend_profile is one of {}", names.join(", ")))
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::formats::settings::canonical;
    use crate::host::MIN_ISR;

    fn settings(profile: &Profile) -> Vec<&str> {
        let single = [
            ("nofile", profile.nofile.is_some()),
            ("vm.max_map_count", profile.max_map_count.is_some()),
            ("heap", profile.heap.is_some()),
            ("racks", profile.requires.racks > 0),
            ("spare_replicas", profile.requires.spare_replicas > 0),
        ];
        let keys = profile.sysctl.keys().chain(profile.properties.keys()).chain(profile.property_floors.keys());
        let single = single.into_iter().filter_map(|(name, is_set)| is_set.then_some(name));
        keys.chain(&profile.jvm_flags).map(String::as_str).chain(single).collect()
    }

    #[test]
    fn each_value_has_a_reason_and_each_reason_a_value() {
        let names: Vec<&str> = Profile::all().map(|profile| profile.name.as_str()).collect();
        assert_eq!(names, ["availability", Profile::DEFAULT, "durability", "latency", "none", "throughput"]);
        for profile in Profile::all() {
            let set: BTreeSet<String> = settings(profile).into_iter().map(canonical).collect();
            assert_eq!(set, profile.why.keys().map(|it| canonical(it)).collect(), "{}", profile.name);
            assert!(!profile.gives_up.is_empty() && profile.audit.racks == 3, "{}", profile.name);
        }
    }

    #[test]
    fn a_reason_is_found_by_any_spelling_of_its_setting() {
        let reason = |profile, setting| {
            let mut reasons = Profile::named(profile).unwrap().why.iter();
            reasons.find(|(known, _)| canonical(known) == canonical(setting)).map(|(_, why)| why)
        };
        for (a, b) in [
            ("-Xmx512m", "heap"),
            ("-Xms", "heap"),
            ("LimitNOFILE", "nofile"),
            ("vm/swappiness", "vm.swappiness"),
            ("-XX:MaxGCPauseMillis=50", "-XX:MaxGCPauseMillis"),
            ("-Djava.awt.headless=true", "-Djava.awt.headless"),
        ] {
            assert!(reason("latency", a).is_some() && reason("latency", a) == reason("balanced", b), "{a}");
        }
        assert_ne!(reason("availability", MIN_ISR), reason("balanced", MIN_ISR));
        assert_eq!((reason("balanced", "num.partitions"), reason("none", "heap")), (None, None));
    }

    #[test]
    fn none_sets_nothing_and_the_others_keep_unclean_election_off() {
        for profile in Profile::all() {
            match profile.name.as_str() {
                "none" => assert_eq!(settings(profile), [""; 0]),
                _ => assert_eq!(profile.properties["unclean.leader.election.enable"].0, "false"),
            }
        }
    }

    #[test]
    fn what_a_profile_sets_passes_its_own_audit() {
        for profile in Profile::all().filter(|profile| profile.name != "none") {
            let set = |key: &str| {
                let exact = profile.properties.get(key).map(|value| value.0.parse().unwrap());
                exact.or(profile.property_floors.get(key).map(|floor| *floor as usize))
            };
            let Expects { replication_factor, min_insync_replicas, partitions, .. } = profile.audit;
            assert_eq!(set("default.replication.factor"), Some(replication_factor));
            assert_eq!(set(MIN_ISR), Some(min_insync_replicas));
            assert!(
                replication_factor > min_insync_replicas && set("num.partitions").is_none_or(|it| it == partitions)
            );
        }
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_known_ones() {
        assert!(Profile::named("fast").unwrap_err().hint.unwrap().contains("balanced, durability"));
    }
}

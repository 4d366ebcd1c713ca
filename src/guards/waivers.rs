//! The guards, or the audit's findings, that the admin has waived.

use std::collections::{BTreeSet, HashMap};

use wildmatch::WildMatch;

use crate::model::{Error, Guard, Result, Trip, nearest};

/// By the name of the guard or the finding.
#[derive(Clone, Debug, Default)]
pub struct Waivers(HashMap<&'static str, Subjects>);

/// Names are kept apart from globs, so that a long list of them costs no more than a short one.
#[derive(Clone, Debug, Default)]
struct Subjects {
    all: bool,
    names: BTreeSet<String>,
    globs: Vec<WildMatch>,
}

impl Waivers {
    /// Of guards.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let names = Guard::ALL.map(Guard::name);
        Self::among(&names, "guard", &format!("the guards are {}", names.join(", ")), texts)
    }

    /// Each text holds `NAME` or `NAME:GLOB`, or several with commas between them. `hint` is for an unknown name.
    pub fn among<'a>(
        names: &[&'static str],
        noun: &str,
        hint: &str,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self> {
        let mut waivers = Self::default();
        for text in texts.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|text| !text.is_empty()) {
            let (name, glob) =
                text.split_once(':').map_or((text, None), |(name, glob)| (name.trim(), Some(glob.trim())));
            let name = names.iter().find(|known| **known == name).ok_or_else(|| {
                let near = nearest(name, names.iter().copied()).map(|name| format!("did you mean `{name}`?"));
                Error::input(format!("there is no {noun} `{name}` to waive")).hint(near.unwrap_or(hint.to_owned()))
            })?;
            let subjects = waivers.0.entry(name).or_default();
            match glob {
                None => subjects.all = true,
                Some(glob) if glob.contains(['*', '?']) => subjects.globs.push(WildMatch::new(glob)),
                Some(subject) => _ = subjects.names.insert(subject.to_owned()),
            }
        }
        Ok(waivers)
    }

    pub fn cover(&self, name: &str, subject: Option<&str>) -> bool {
        let Some(Subjects { all, names, globs }) = self.0.get(name) else { return false };
        *all || subject.is_some_and(|it| names.contains(it) || globs.iter().any(|glob| glob.matches(it)))
    }

    pub fn waive(&self, guard: Guard, topic: Option<&str>) -> bool {
        self.cover(guard.name(), topic)
    }

    pub fn allow(&self, trip: &Trip) -> bool {
        self.waive(trip.guard, trip.topic.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiver_covers_only_its_guard_and_its_topics() {
        let waivers = Waivers::parse(["stop, no-spare-replica:scratch-*"]).unwrap();
        assert!(waivers.waive(Guard::Stop, None));
        assert!(waivers.waive(Guard::NoSpareReplica, Some("scratch-1")));
        assert!(!waivers.waive(Guard::NoSpareReplica, Some("orders")));
        assert!(!waivers.waive(Guard::NoSpareReplica, None));
        assert!(!waivers.waive(Guard::DataLoss, None));
    }

    #[test]
    fn a_misspelt_waiver_is_refused() {
        assert_eq!(Waivers::parse(["dataloss"]).unwrap_err().hint.unwrap(), "did you mean `data-loss`?");
    }
}

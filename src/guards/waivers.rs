//! The guards that the admin has waived.

use wildmatch::WildMatch;

use crate::model::{Error, Guard, Result, Trip, nearest};

#[derive(Clone, Debug, Default)]
pub struct Waivers(Vec<(Guard, Option<WildMatch>)>);

impl Waivers {
    /// Each text holds `NAME` or `NAME:TOPIC-GLOB`, or several with commas between them.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let waiver = |text: &str| {
            let (name, glob) = text.split_once(':').map_or((text, None), |(name, glob)| (name, Some(glob)));
            let guard = Guard::ALL.into_iter().find(|guard| guard.name() == name).ok_or_else(|| {
                let names = Guard::ALL.map(Guard::name);
                let hint = nearest(name, names)
                    .map_or(format!("the guards are {}", names.join(", ")), |it| format!("did you mean `{it}`?"));
                Error::input(format!("there is no guard `{name}` to waive")).hint(hint)
            })?;
            Ok((guard, glob.map(WildMatch::new)))
        };
        let texts = texts.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|text| !text.is_empty());
        texts.map(waiver).collect::<Result<_>>().map(Self)
    }

    pub fn waive(&self, guard: Guard, topic: Option<&str>) -> bool {
        let covers = |glob: &WildMatch| topic.is_some_and(|topic| glob.matches(topic));
        self.0.iter().any(|(waived, glob)| *waived == guard && glob.as_ref().is_none_or(covers))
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

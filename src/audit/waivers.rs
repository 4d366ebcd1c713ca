//! The findings that the admin has accepted.

use std::collections::{BTreeSet, HashMap};

use wildmatch::WildMatch;

use super::finding::Finding;
use super::rules;
use crate::model::{Error, Result, nearest};

#[derive(Clone, Debug, Default)]
pub struct Waivers(HashMap<&'static str, Subjects>);

/// Names are kept apart from globs, so that a long list of them costs no more than a short one.
#[derive(Clone, Debug, Default)]
struct Subjects {
    names: BTreeSet<String>,
    globs: Vec<WildMatch>,
}

impl Waivers {
    /// Each text holds `ID` or `ID:GLOB`, or several with commas between them.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let mut waivers = Self::default();
        for text in texts.into_iter().flat_map(|text| text.split(',')).map(str::trim).filter(|text| !text.is_empty()) {
            let (id, glob) = text.split_once(':').map_or((text, "*"), |(id, glob)| (id.trim(), glob.trim()));
            let rule = rules().find(|rule| rule.id == id).ok_or_else(|| {
                let near = nearest(id, rules().map(|rule| rule.id)).map(|id| format!("did you mean `{id}`?"));
                Error::input(format!("there is no finding `{id}` to waive"))
                    .hint(near.unwrap_or("a report shows each finding's id".to_owned()))
            })?;
            let subjects = waivers.0.entry(rule.id).or_default();
            match glob.contains(['*', '?']) {
                true => subjects.globs.push(WildMatch::new(glob)),
                false => drop(subjects.names.insert(glob.to_owned())),
            }
        }
        Ok(waivers)
    }

    pub fn cover(&self, Finding { rule, subject, .. }: &Finding) -> bool {
        self.0
            .get(rule.id)
            .is_some_and(|it| it.names.contains(subject) || it.globs.iter().any(|it| it.matches(subject)))
    }
}

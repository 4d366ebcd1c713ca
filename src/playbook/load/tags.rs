//! Which tasks `--tags` and `--skip-tags` select.

use std::collections::BTreeSet;

use crate::model::Error;
use crate::playbook::unknown;

#[derive(Clone, Debug, Default)]
pub struct TagFilter {
    pub only: Vec<String>,
    pub skip: Vec<String>,
}

impl TagFilter {
    pub(super) fn selects(&self, tags: &[String]) -> bool {
        let has = |tag: &str| tags.iter().any(|own| own == tag);
        let wanted = |tag: &str| match tag {
            "all" => !has("never"),
            "tagged" => !tags.is_empty() && !has("never"),
            "untagged" => tags.is_empty(),
            _ => has(tag),
        };
        let unwanted = |tag: &str| match tag {
            "all" => !has("always"),
            "tagged" => !tags.is_empty(),
            "untagged" => tags.is_empty(),
            _ => has(tag),
        };
        let chosen =
            has("always") || self.only.iter().any(|tag| wanted(tag)) || (self.only.is_empty() && wanted("all"));
        chosen && !self.skip.iter().any(|tag| unwanted(tag))
    }

    pub(super) fn unknown_tags(&self, known: &BTreeSet<String>) -> Vec<Error> {
        let is_special = |tag: &str| ["all", "tagged", "untagged", "always", "never"].contains(&tag);
        let missing = self.only.iter().filter(|tag| !is_special(tag) && !known.contains(*tag));
        missing.map(|tag| unknown("tag", tag, known.iter().map(String::as_str))).collect()
    }
}

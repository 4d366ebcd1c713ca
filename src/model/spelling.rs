//! What a misspelt name may have meant.

use strsim::normalized_damerau_levenshtein as likeness;

use super::{Error, Result};

const PREFIX: &str = "kmend_";
/// kmend's own variables, without the prefix: those of `docs/variables.md`, then those that its roles pass around.
const VARIABLES: &str = "profile nofile sysctl heap jvm_flags properties topics topic_throttle max_parallel soak \
    gate_timeout rejoin_timeout allow waive hosts service config client_config profiles chosen kafka roll_all";
/// One slip in four letters. Anything less alike is taken for a variable of the user's own.
const SLIP: f64 = 0.75;

/// The candidate that `word` is most likely a misspelling of.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (likeness(word, candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.5)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Refuses a variable that is nearly one of kmend's, since the default would silently be applied in its place.
pub fn check_spelling(variable: &str) -> Result<()> {
    let lower = variable.to_ascii_lowercase();
    let Some(name) = lower.strip_prefix(PREFIX) else { return Ok(()) };
    match nearest(name, VARIABLES.split(' ')).filter(|known| likeness(name, known) >= SLIP) {
        Some(known) if variable.strip_prefix(PREFIX) != Some(known) => {
            Err(Error::input(format!("kmend has no variable `{variable}`"))
                .hint(format!("did you mean `{PREFIX}{known}`? If it is your own, give it a name less like that")))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_near_miss_of_a_variable_is_refused() {
        for slip in ["kmend_haep", "kmend_jvm_flag", "kmend_max_paralel", "KMEND_HEAP", "kmend_propertys"] {
            assert!(check_spelling(slip).unwrap_err().hint.unwrap().starts_with("did you mean `kmend_"), "{slip}");
        }
        for own in ["heap", "kmend_heap", "kmend_profiles", "kmend_ports", "kmend_heap_of_staging", "kmend_"] {
            assert_eq!(check_spelling(own), Ok(()));
        }
    }

    #[test]
    fn every_documented_variable_is_known() {
        let rows = include_str!("../../docs/variables.md").lines().filter_map(|line| line.strip_prefix("| `kmend_"));
        let names: Vec<&str> = rows.filter_map(|row| row.split('`').next()).collect();
        assert!(names.len() > 10 && names.iter().all(|name| VARIABLES.split(' ').any(|it| it == *name)), "{names:?}");
    }
}

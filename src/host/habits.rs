//! The reads that a recurring look at a host has needed before.
//!
//! Each opaque step voids what was read. Reads that depend on each other would then cost their round trips anew.

use std::cell::RefCell;
use std::collections::HashMap;

use indexmap::IndexSet;

use super::observed::{Observed, Read, SMALL_FILE};
use super::remote::Identity;
use super::view::Want;

/// By the name of the look.
#[derive(Default)]
pub struct Habits(RefCell<HashMap<&'static str, IndexSet<(Identity, Read)>>>);

impl Habits {
    /// Notes what a look wants now, and returns what else it has wanted and `observed` lacks.
    pub fn recall(&self, look: &'static str, wants: &[Want], observed: &HashMap<Identity, Observed>) -> Vec<Want> {
        let mut looks = self.0.borrow_mut();
        let reads = looks.entry(look).or_default();
        reads.extend(wants.iter().filter_map(|want| match want {
            Want::Host(who, read) if is_cheap(read) => Some((who.clone(), read.clone())),
            _ => None,
        }));
        let lacked = reads.iter().filter(|(who, read)| !observed.get(who).is_some_and(|it| it.has_asked(read)));
        lacked.map(|(who, read)| Want::Host(who.clone(), read.clone())).collect()
    }
}

/// Worth making on a guess.
fn is_cheap(read: &Read) -> bool {
    match read {
        Read::Path { content_limit, .. } => *content_limit <= SMALL_FILE,
        Read::Trial(_) => false,
        Read::Folder { .. } | Read::Kernel(_) | Read::Probe(_) => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ssh::Output;

    #[test]
    fn a_look_asks_at_once_for_what_it_once_asked_in_turn() {
        let (habits, mut observed) = (Habits::default(), HashMap::new());
        let recall = |look, read: &Read, observed: &HashMap<_, _>| -> Vec<Read> {
            let wants = habits.recall(look, &[Want::Host(Identity::Login, read.clone())], observed);
            wants.into_iter().filter_map(|it| if let Want::Host(_, read) = it { Some(read) } else { None }).collect()
        };
        let [first, second] = ["first", "second"].map(|script| Read::Probe(script.to_owned()));
        for read in [&first, &second, &Read::Trial("slow".to_owned())] {
            recall("review", read, &observed);
        }
        assert_eq!(recall("review", &first, &observed), [first.clone(), second.clone()]);
        assert_eq!(recall("other", &second, &observed), std::slice::from_ref(&second));
        let output = Output { status: 0, stdout: Vec::new(), stderr: Vec::new() };
        observed.entry(Identity::Login).or_default().learn_probe(first, output);
        assert_eq!(recall("review", &second, &observed), [second]);
    }
}

//! `setup`: gathers facts in the middle of a play.

use minijinja::value::Serde;
use wildmatch::WildMatch;

use super::{Args, Command, Module, Outcome, Reading, optional, spec};
use crate::host::{CUSTOM_FACTS, Facts, View, Viewed, facts_script, parse_facts};
use crate::playbook::{Learned, ModuleSpec, Param, Var};

const PARAMS: &[Param] = &[
    optional("filter", "Keep only the facts with these names; `*` is allowed."),
    optional("fact_path", "The folder of custom facts; `/etc/ansible/facts.d` by default."),
    optional("gather_subset", "Accepted. kmend reads every fact at once."),
    optional("gather_timeout", "Accepted. A file system has 10 seconds to give its size."),
];

pub static MODULE: Module =
    Module { spec: ModuleSpec { aliases: &["gather_facts"], ..spec("setup", PARAMS) }, run, target: None };

/// What playbooks edit, and facts are read from.
const SOURCES: [&str; 3] = ["/etc/hosts", "/etc/resolv.conf", "/etc/localtime"];

fn run(args: &Args, view: &mut View) -> Viewed<Outcome> {
    let (folder, filter) = (args.text("fact_path")?.unwrap_or(CUSTOM_FACTS.to_owned()), args.comma_list("filter")?);
    let script = facts_script(&folder, true);
    // The host can only tell of edits that have reached it, and a step is what commits them.
    if !view.staged_below(&folder).is_empty() || SOURCES.iter().any(|path| view.is_staged(path)) {
        let command = Command { text: "gather facts".to_owned(), script, reading: Reading::Facts(filter) };
        let variables = vec![(Learned::FACTS.to_owned(), Var::Unknown)];
        return Ok(Outcome { changed: false, variables, ..Outcome::running(command) });
    }
    Ok(Outcome { found_nothing: true, ..gathered(&view.trial(script)?.stdout, &filter) })
}

pub(super) fn gathered(output: &[u8], filter: &[String]) -> Outcome {
    let patterns: Vec<WildMatch> = filter.iter().map(|pattern| WildMatch::new(pattern)).collect();
    let mut facts = parse_facts(output);
    facts.retain(|name, _| {
        patterns.is_empty() || patterns.iter().any(|it| it.matches(name) || it.matches(&format!("ansible_{name}")))
    });
    let prefixed: Facts = facts.iter().map(|(name, value)| (format!("ansible_{name}"), value.clone())).collect();
    let variables = vec![(Learned::FACTS.to_owned(), Var::Final(Serde(facts).into()))];
    Outcome { variables, ..Outcome::default() }.with("ansible_facts", prefixed)
}

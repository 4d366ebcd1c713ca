//! Each distinct change of a plan once, with its hosts, and with remarks on its lines.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::names::{FEW, OWN_NAME, host_list, ranges, without_own_name};
use super::units::human;
use crate::formats::settings;
use crate::model::{Change, ChangeKind, Plan, Setting, count};

pub struct Diff {
    pub title: String,
    /// Places in `Plan::hosts`; none for a change to the cluster.
    pub hosts: Vec<usize>,
    /// Its hosts in words, or the targets that share a change to the cluster.
    pub scope: String,
    pub lines: Vec<Line>,
    pub settings: Vec<Setting>,
    pub notices: Vec<String>,
    /// A setting and its reason. Each reason is told once in a plan.
    pub reasons: Vec<(String, String)>,
    /// Only odd hosts have it.
    pub is_odd: bool,
    /// It has a placeholder for each host's own name.
    pub is_general: bool,
}

pub struct Line {
    pub text: String,
    /// Its value in human units.
    pub human: Option<String>,
    pub restart: Option<String>,
}

pub fn is_context(line: &str) -> bool {
    line.starts_with([' ', '@'])
}

/// What hosts must have in common to share a change. Context, such as `node.id`, may differ.
fn essence(change: &Change) -> (ChangeKind, &str, Vec<&str>, &[String]) {
    let changed = change.diff.split('\n').filter(|line| !is_context(line)).collect();
    (change.kind, &change.target, changed, &change.clients_notice)
}

fn generalised(change: &Change, name: &str) -> Change {
    let mut change = change.clone();
    let values = change.settings.iter_mut().flat_map(|it| it.from.iter_mut().chain(&mut it.to));
    values.chain([&mut change.target, &mut change.diff]).for_each(|text| *text = without_own_name(text, name));
    change
}

/// Every host's changes. One that is a host's alone only through its own name has a placeholder there.
fn comparable(plan: &Plan) -> Vec<(usize, Cow<'_, Change>)> {
    let all = || plan.hosts.iter().enumerate().flat_map(|(host, it)| it.changes.iter().map(move |it| (host, it)));
    let lone = is_alone(all());
    let general = all().zip(&lone).filter(|(_, lone)| **lone);
    let general: Vec<_> = general.map(|((host, it), _)| (host, generalised(it, &plan.hosts[host].name))).collect();
    let mut general = is_alone(general.iter().map(|(host, it)| (*host, it))).into_iter().zip(general);
    let choose = |((host, change), lone)| match if lone { general.next() } else { None } {
        Some((false, (_, general))) => (host, Cow::Owned(general)),
        _ => (host, Cow::Borrowed(change)),
    };
    all().zip(lone).map(choose).collect()
}

/// For each change, whether no other host has it.
fn is_alone<'a>(changes: impl Iterator<Item = (usize, &'a Change)> + Clone) -> Vec<bool> {
    let mut hosts_of: HashMap<_, HashSet<usize>> = HashMap::new();
    for (host, change) in changes.clone() {
        hosts_of.entry(essence(change)).or_default().insert(host);
    }
    changes.map(|(_, change)| hosts_of[&essence(change)].len() == 1).collect()
}

pub fn of_hosts(plan: &Plan) -> Vec<Diff> {
    let changes = comparable(plan);
    let mut repeats = HashMap::new();
    let mut groups: IndexMap<_, Vec<(usize, &Change)>> = IndexMap::new();
    for (host, change) in &changes {
        let repeat = repeats.entry((host, essence(change))).and_modify(|it| *it += 1).or_insert(0);
        let is_general = matches!(change, Cow::Owned(_));
        groups
            .entry((change.kind, &change.target, *repeat, is_general, essence(change)))
            .or_default()
            .push((*host, change));
    }
    // The variants of one file stand together, the usual one first. Steps keep their order.
    let mut first_places = HashMap::new();
    let mut diffs = Vec::new();
    for (place, ((kind, target, repeat, is_general, _), members)) in groups.into_iter().enumerate() {
        let (hosts, changes): (Vec<usize>, Vec<&Change>) = members.into_iter().unzip();
        let verb = if hosts.iter().any(|host| !plan.hosts[*host].restart.is_empty()) { "forces" } else { "needs" };
        let own_name = if is_general { format!(", each with its own name for {OWN_NAME}") } else { String::new() };
        let scope = host_list(&hosts, plan) + &own_name;
        let is_step = matches!(kind, ChangeKind::Command | ChangeKind::Unit | ChangeKind::Unknown);
        let place = if is_step { place } else { *first_places.entry((kind, target, repeat)).or_insert(place) };
        let order = (is_step, place, std::cmp::Reverse(hosts.len()));
        diffs.push((order, Diff { hosts, scope, is_general, ..Diff::of(&changes, verb) }));
    }
    diffs.sort_by_key(|(order, _)| *order);
    diffs.into_iter().map(|(_, diff)| diff).collect()
}

/// Many targets that change in the same way, such as a thousand topics, share a diff.
pub fn of_cluster<'a>(changes: impl Iterator<Item = &'a Change>) -> Vec<Diff> {
    let mut groups: IndexMap<_, Vec<&Change>> = IndexMap::new();
    for change in changes {
        groups.entry((change.kind, &change.diff, &change.clients_notice)).or_default().push(change);
    }
    let diffs = |changes: Vec<&Change>| {
        if changes.len() < FEW {
            return changes.chunks(1).map(|change| Diff::of(change, "needs")).collect();
        }
        let noun = if changes[0].is_about_topics() { "topic" } else { "dynamic config" };
        let scope = ranges(changes.iter().map(|it| it.target.strip_prefix("topic ").unwrap_or(&it.target))).join(", ");
        vec![Diff { title: count(changes.len(), noun), scope, ..Diff::of(&changes[..1], "needs") }]
    };
    groups.into_values().flat_map(diffs).collect()
}

pub fn title(kind: ChangeKind, target: &str) -> String {
    match kind {
        ChangeKind::Kernel => format!("kernel {target}"),
        ChangeKind::Command => format!("command: {}", target.trim_end()),
        ChangeKind::Directory => format!("{target}/"),
        _ => target.to_owned(),
    }
}

impl Diff {
    fn of(changes: &[&Change], verb: &str) -> Self {
        let first = changes[0];
        // On how many of the hosts each setting forces a restart. The others already run with it.
        let mut forcing: HashMap<&str, usize> = HashMap::new();
        for change in changes {
            let names: HashSet<&str> = change.settings.iter().filter(|it| it.restarts).map(|it| &*it.name).collect();
            names.into_iter().for_each(|name| *forcing.entry(name).or_default() += 1);
        }
        let replaced: HashSet<&str> = first.settings.iter().filter(|it| it.to.is_some()).map(|it| &*it.name).collect();
        let remarked = |text: &str| {
            let found = text.strip_prefix(['+', '-']).map(settings::in_line).unwrap_or_default();
            // Of an old line and its new one, only the new is marked.
            let is_marked = text.starts_with('+') || found.iter().all(|(key, _)| !replaced.contains(&*key.name));
            let hosts = found.iter().filter_map(|(key, _)| forcing.get(&*key.name)).max().filter(|_| is_marked);
            Line {
                text: text.to_owned(),
                human: found.iter().find_map(|(key, value)| human(&key.name, value)).filter(|_| found.len() == 1),
                restart: hosts.map(|hosts| match *hosts == changes.len() {
                    true => format!("{verb} a restart"),
                    false => format!("{verb} a restart on {}", count(*hosts, "host")),
                }),
            }
        };
        let settings =
            first.settings.iter().map(|it| Setting { restarts: forcing.contains_key(&*it.name), ..it.clone() });
        Self {
            title: title(first.kind, &first.target),
            hosts: Vec::new(),
            scope: String::new(),
            lines: shared_lines(changes).into_iter().map(remarked).collect(),
            settings: settings.collect(),
            notices: first.clients_notice.clone(),
            reasons: Vec::new(),
            is_odd: false,
            is_general: false,
        }
    }
}

/// The first diff, less the context that another lacks.
fn shared_lines<'a>(changes: &[&'a Change]) -> Vec<&'a str> {
    let variants: HashSet<&str> = changes.iter().map(|change| &*change.diff).collect();
    let mut votes: HashMap<&str, usize> = HashMap::new();
    for line in variants.iter().flat_map(|diff| diff.split('\n').collect::<HashSet<_>>()) {
        *votes.entry(line).or_default() += 1;
    }
    let mut lines = Vec::new();
    // A new file has only the one place.
    for line in changes[0].diff.split_terminator('\n').filter(|line| !line.starts_with("@@ -0,0 ")) {
        match line {
            _ if !is_context(line) || votes[line] == variants.len() => lines.push(line),
            _ if line.starts_with('@') => lines.push("@@"),
            _ if lines.last() == Some(&" ...") => {}
            _ => lines.push(" ..."),
        }
    }
    lines
}

//! What a plan tells its reader, in any format: the summary, the odd hosts, and what hosts have in common.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::diffs::{self, Diff};
use super::names::{host_list, ranges};
use super::units::in_reason;
use crate::model::{HostPlan, Plan, count, some_of};

pub const STEPS: &str = "Steps that change nothing";
pub const DYNAMIC: &str = "Dynamic configs, which apply at once, after the last restart";
pub const PENDING: &str = "Restart pending; `kmend roll` makes it";
pub const GUARDS: &str = "Guards that refuse this plan";
pub const ELECTION: &str = "then a preferred leader election";

pub struct Outline<'a> {
    pub plan: &'a Plan,
    pub diffs: Vec<Diff>,
    pub topics: Vec<Diff>,
    pub dynamic: Vec<Diff>,
    /// The largest first.
    pub classes: Vec<Class>,
}

/// Hosts for which the plan holds the same.
pub struct Class {
    pub hosts: Vec<usize>,
    /// Places in `Outline::diffs`.
    pub diffs: Vec<usize>,
    pub restart: Restart,
    /// At most half as many as the largest class.
    pub is_odd: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Restart {
    No,
    Pending,
    Yes,
}

/// Hosts in words, and the lines that they share.
pub type Section = Vec<(String, Vec<String>)>;

impl<'a> Outline<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let of_cluster = |topics| diffs::of_cluster(plan.cluster.iter().filter(|it| it.is_about_topics() == topics));
        let (mut diffs, topics, mut dynamic) = (diffs::of_hosts(plan), of_cluster(true), of_cluster(false));
        let classes = classes(plan, &diffs);
        let usual: HashSet<&usize> = classes.iter().filter(|it| !it.is_odd).flat_map(|it| &it.diffs).collect();
        diffs.iter_mut().enumerate().for_each(|(place, diff)| diff.is_odd = !usual.contains(&place));
        let mut told = HashSet::new();
        for diff in diffs.iter_mut().chain(&mut dynamic) {
            let reasons = diff.settings.iter().filter_map(|it| Some((it.name.clone(), it.why.clone()?)));
            diff.reasons = reasons.filter(|(_, why)| told.insert(why.clone())).collect();
        }
        Self { plan, diffs, topics, dynamic, classes }
    }

    pub fn totals(&self) -> String {
        let plan = self.plan;
        let those = |test: fn(&HostPlan) -> bool| plan.hosts.iter().filter(|host| test(host)).count();
        let (changed, restarted) = (those(|host| !host.changes.is_empty()), those(|host| !host.restart.is_empty()));
        let hosts = count(plan.hosts.len(), "host");
        let mut text = match plan.has_work() {
            false if plan.hosts.is_empty() => "No plan".to_owned(),
            false => format!("No changes on {hosts}"),
            true => format!("Plan: {changed} of {hosts} to change, {restarted} to restart"),
        };
        let topics = plan.cluster.iter().filter(|change| change.is_about_topics()).count();
        let details = [
            (plan.waves.len(), " in ", "wave"),
            (topics, ", ", "topic change"),
            (plan.cluster.len() - topics, ", ", "dynamic config"),
            (those(|host| !host.restart_pending.is_empty()), "; a restart stays pending on ", "host"),
            (plan.errors.len(), "; ", "error"),
        ];
        for (number, before, noun) in details.into_iter().filter(|(number, ..)| *number > 0) {
            text += &format!("{before}{}", count(number, noun));
        }
        text + "."
    }

    /// What keeps an apply from starting, errors aside.
    pub fn refusal(&self) -> Option<String> {
        let guards: IndexSet<&str> = self.plan.guards.iter().map(|trip| trip.guard.name()).collect();
        let noun = if guards.len() == 1 { "guard" } else { "guards" };
        let guards = (!guards.is_empty()).then(|| format!("the {noun} {}", Vec::from_iter(guards).join(", ")));
        let causes: Vec<String> = guards.into_iter().chain(self.plan.holds.first().map(|_| "a hold".into())).collect();
        (!causes.is_empty()).then(|| format!("Refused by {}.", causes.join(" and by ")))
    }

    /// The odd hosts, and how each lot differs from the largest.
    pub fn odd_hosts(&self) -> Vec<(String, String)> {
        let odd = self.classes.iter().filter(|class| class.is_odd);
        odd.map(|class| (host_list(&class.hosts, self.plan), self.difference(class, &self.classes[0]))).collect()
    }

    fn difference(&self, odd: &Class, usual: &Class) -> String {
        let titles = |of: &Class, without: &Class| -> IndexSet<&str> {
            let own = of.diffs.iter().filter(|diff| without.diffs.binary_search(diff).is_err());
            own.filter_map(|diff| self.diffs[*diff].title.lines().next()).collect()
        };
        let (own, lacking) = (titles(odd, usual), titles(usual, odd));
        let lists: [(&str, Vec<_>); 3] = [
            ("another change to", own.intersection(&lacking).collect()),
            (if usual.diffs.is_empty() { "changes" } else { "also changes" }, own.difference(&lacking).collect()),
            ("no change to", lacking.difference(&own).collect()),
        ];
        let lists = lists.into_iter().filter(|(_, titles)| !titles.is_empty());
        let changes: Vec<String> = match odd.diffs.is_empty() && !usual.diffs.is_empty() {
            true => vec!["no changes".to_owned()],
            false => lists.map(|(words, titles)| format!("{words} {}", some_of(titles))).collect(),
        };
        let restart = (odd.restart != usual.restart).then(|| odd.restart.words().to_owned());
        changes.into_iter().chain(restart).collect::<Vec<_>>().join("; ")
    }

    /// Lines that the same hosts have stand together, under those hosts.
    pub fn section(&self, lines: fn(&HostPlan) -> &Vec<String>) -> Section {
        let mut hosts_of: IndexMap<&str, Vec<usize>> = IndexMap::new();
        for (place, host) in self.plan.hosts.iter().enumerate() {
            for line in lines(host) {
                let hosts = hosts_of.entry(line).or_default();
                hosts.extend((hosts.last() != Some(&place)).then_some(place));
            }
        }
        let mut lines_of: IndexMap<Vec<usize>, Vec<String>> = IndexMap::new();
        hosts_of.into_iter().for_each(|(line, hosts)| lines_of.entry(hosts).or_default().push(in_reason(line)));
        lines_of.into_iter().map(|(hosts, lines)| (host_list(&hosts, self.plan), lines)).collect()
    }

    /// Each guard's hosts, which may be none, its objection and its waiver.
    pub fn guards(&self) -> Vec<[String; 3]> {
        let places: HashMap<&str, usize> = self.plan.hosts.iter().map(|host| &*host.name).zip(0..).collect();
        let mut hosts_of: IndexMap<(&str, String), Vec<usize>> = IndexMap::new();
        for trip in &self.plan.guards {
            let host = trip.host.as_deref().and_then(|name| places.get(name));
            hosts_of.entry((&trip.message, trip.waiver())).or_default().extend(host);
        }
        let row = |((message, waiver), hosts): ((&str, String), Vec<usize>)| {
            [host_list(&hosts, self.plan), message.to_owned(), format!("--allow {waiver}")]
        };
        hosts_of.into_iter().map(row).collect()
    }

    /// The waves' numbers and their hosts. Waves of one host each that follow one another are told together.
    pub fn waves(&self) -> Vec<(std::ops::RangeInclusive<usize>, Vec<String>)> {
        let mut last = 0;
        let stretches = self.plan.waves.chunk_by(|a, b| a.len() == 1 && b.len() == 1).map(|waves| {
            let first = last + 1;
            last += waves.len();
            (first..=last, ranges(waves.iter().flatten().map(String::as_str)))
        });
        stretches.collect()
    }
}

impl Restart {
    pub fn words(self) -> &'static str {
        match self {
            Self::No => "no restart",
            Self::Pending => "restart pending",
            Self::Yes => "restarts",
        }
    }
}

fn classes(plan: &Plan, diffs: &[Diff]) -> Vec<Class> {
    let mut diffs_of = vec![Vec::new(); plan.hosts.len()];
    for (place, diff) in diffs.iter().enumerate() {
        diff.hosts.iter().for_each(|host| diffs_of[*host].push(place));
    }
    let mut hosts_of: IndexMap<_, Vec<usize>> = IndexMap::new();
    for (place, (host, diffs)) in plan.hosts.iter().zip(diffs_of).enumerate() {
        let restart = match (host.restart.is_empty(), host.restart_pending.is_empty()) {
            (false, _) => Restart::Yes,
            (true, false) => Restart::Pending,
            (true, true) => Restart::No,
        };
        hosts_of.entry((diffs, restart)).or_default().push(place);
    }
    hosts_of.sort_by_key(|_, hosts| Reverse(hosts.len()));
    let most = hosts_of.values().next().map_or(0, Vec::len);
    // Where most hosts would be odd, none is.
    let rare: usize = hosts_of.values().map(Vec::len).filter(|hosts| hosts * 2 <= most).sum();
    let is_odd = |hosts: &[usize]| hosts.len() * 2 <= most && rare * 2 <= plan.hosts.len();
    hosts_of
        .into_iter()
        .map(|((diffs, restart), hosts)| Class { is_odd: is_odd(&hosts), hosts, diffs, restart })
        .collect()
}

//! What an unattended run may correct on a host. An edit goes together with all that it calls for, or not at all.

use std::collections::{BTreeMap, BTreeSet};

use super::trace::{Act, Traced};
use crate::engine::host_run::Place;
use crate::host::{Target, is_within};
use crate::model::{Left, Why};
use crate::modules::Verb;

/// What the check found on one host.
#[derive(Default)]
pub struct Case<'a> {
    /// In the order of the plays.
    pub steps: Vec<(Place, &'a Traced)>,
    pub drifted: BTreeSet<&'a Target>,
    /// Edits after which Kafka's next start would differ from its running process in some new way.
    pub alters_start: BTreeSet<Target>,
    /// Edits that only put Kafka's properties back to what it runs with.
    pub harmless: BTreeSet<Target>,
    /// Edits that are ruled out already.
    pub refused: BTreeMap<Target, Left>,
    /// Edits that are ruled out if they take a restart.
    pub fought_over: BTreeMap<Target, Left>,
    /// Why nothing may be restarted.
    pub no_restart: Option<Left>,
}

#[derive(Debug, Default)]
pub struct Decision {
    pub withheld: BTreeMap<Target, Left>,
    pub actions: BTreeSet<(Place, String)>,
    /// Why units are not started.
    pub no_start: Option<Left>,
    pub no_restart: Option<Left>,
    /// Why Kafka is not restarted, if it is not.
    pub kafka_stays: Option<Left>,
}

impl Case<'_> {
    /// The drifted targets because of which the step at `index` runs.
    fn causes(&self, index: usize) -> BTreeSet<&Target> {
        let ((play, _), step) = &self.steps[index];
        // A restart that no change asks for is there for whatever files the play has written.
        let is_blanket = step.handler.is_none()
            && !step.follows_a_change
            && matches!(step.act, Some(Act::Restart { is_owed: false } | Act::Unit(Verb::Restart | Verb::Reload, _)));
        let (mut handlers, mut follows) = (BTreeSet::from_iter(&step.handler), step.follows_a_change);
        let mut causes = BTreeSet::new();
        for ((other_play, _), earlier) in self.steps[..index].iter().rev() {
            let notifies = other_play == play && earlier.notifies.iter().any(|it| handlers.contains(it));
            if notifies || follows && earlier.register.is_some() {
                causes.extend(&earlier.targets);
                handlers.extend(&earlier.handler);
                follows |= earlier.follows_a_change;
            } else if is_blanket && other_play == play {
                causes.extend(earlier.targets.iter().filter(|target| target.path().is_some()));
            }
        }
        let is_kafka = matches!(step.act, Some(Act::Restart { .. }));
        causes.retain(|target| self.drifted.contains(target) && !(is_kafka && self.harmless.contains(target)));
        causes
    }

    pub fn decide(&self) -> Decision {
        let acts = self.steps.iter().enumerate().filter_map(|(index, (place, step))| {
            let act = step.act.as_ref().filter(|act| **act != Act::Look)?;
            Some((place, &step.name, act, self.causes(index)))
        });
        let acts: Vec<_> = acts.collect();
        let mut decision = Decision { withheld: self.refused.clone(), ..Decision::default() };

        for (_, name, _, causes) in acts.iter().filter(|it| matches!(it.2, Act::Command | Act::Prerequisite)) {
            let why = Why::Step.because(format!("it calls for {name}, which only `kmend apply` runs"));
            decision.withhold(causes.iter().copied(), &why);
        }
        let missing = acts.iter().find(|it| *it.2 == Act::Prerequisite).map(|(place, name, ..)| {
            (*place, Why::Step.because(format!("it follows {name}, which only `kmend apply` can see to")))
        });
        if let Some((from, why)) = &missing {
            let later = self.steps.iter().filter(|(place, _)| place > *from).flat_map(|(_, step)| &step.targets);
            decision.withhold(later.filter(|it| it.path().is_some() && self.drifted.contains(it)), why);
        }
        let restarts = acts.iter().filter(|it| matches!(it.2, Act::Restart { .. } | Act::Unit(Verb::Restart, _)));
        for target in restarts.flat_map(|(.., causes)| causes.iter().copied()).chain(&self.alters_start) {
            self.fought_over.get(target).into_iter().for_each(|why| decision.withhold([target], why));
        }
        // Nothing is started on files that are known to be wrong.
        let wrong_file = decision.withheld.iter().find(|(target, _)| target.path().is_some());
        let wrong_file = wrong_file.map(|(_, why)| why.clone());
        let starts_later = |from: &Place| {
            acts.iter().any(|(place, _, act, _)| *place > from && matches!(act, Act::Restart { .. } | Act::Unit(..)))
        };
        decision.no_start = wrong_file.or(missing.filter(|(from, _)| starts_later(from)).map(|(_, why)| why));
        decision.no_restart = decision.no_start.clone().or(self.no_restart.clone());

        let mut restarts_kafka = false;
        for (_, _, act, causes) in &acts {
            if let Act::Restart { is_owed } = act {
                restarts_kafka |= *is_owed || !causes.is_empty();
            }
            if let (Act::Restart { .. } | Act::Unit(Verb::Restart | Verb::Stop, _), Some(why)) =
                (act, decision.no_restart.clone())
            {
                decision.withhold(causes.iter().copied(), &why);
            }
        }
        let no_task = Why::Playbook.because("it needs a restart, and no task of the playbook makes one");
        decision.kafka_stays = if restarts_kafka { decision.no_restart.clone() } else { Some(no_task) };
        if let Some(why) = decision.kafka_stays.clone() {
            decision.withhold(&self.alters_start, &why);
        }
        self.withhold_dependants(&mut decision);

        for (place, _, act, causes) in &acts {
            let is_called_for = causes.iter().any(|target| !decision.withheld.contains_key(target));
            let may = match act {
                Act::Restart { is_owed } => decision.no_restart.is_none() && (*is_owed || is_called_for),
                Act::Unit(Verb::Restart, _) => decision.no_restart.is_none() && is_called_for,
                Act::Unit(Verb::Stop, _) => decision.no_restart.is_none(),
                Act::Unit(Verb::Start, _) => decision.no_start.is_none(),
                Act::Unit(Verb::Reload, _) => is_called_for,
                Act::Look | Act::Command | Act::Prerequisite => false,
            };
            decision.actions.extend(may.then(|| ((*place).clone(), act.deed())));
        }
        decision
    }

    fn withhold_dependants(&self, decision: &mut Decision) {
        for target in &self.drifted {
            let folders = std::iter::successors(target.path(), |path| Some(path.rsplit_once('/')?.0));
            let folder = folders.skip(1).find_map(|folder| decision.withheld.get(&Target::Path(folder.to_owned())));
            if let Some(why) = folder.cloned() {
                decision.withhold([*target], &why);
            }
        }
        // A reload would arm a unit file that someone has edited and that stays as it is.
        let is_unit_file = |target: &Target| target.path().is_some_and(|path| is_within(path, "/etc/systemd"));
        let is_needed = self.drifted.iter().any(|it| is_unit_file(it) && !decision.withheld.contains_key(it));
        let reason = decision.withheld.iter().find(|(target, _)| is_unit_file(target)).map(|(_, why)| why.clone());
        if let Some(why) = reason.filter(|_| !is_needed) {
            decision.withhold([&Target::SystemdReload], &why);
        }
    }
}

impl Decision {
    fn withhold<'a>(&mut self, targets: impl IntoIterator<Item = &'a Target>, why: &Left) {
        for target in targets {
            self.withheld.entry(target.clone()).or_insert_with(|| why.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CONFIG: &str = "/k/server.properties";

    fn target(name: &str) -> Target {
        if name.starts_with('/') { Target::Path(name.into()) } else { Target::Kernel(name.into()) }
    }

    fn edit(name: &str) -> Traced {
        Traced { targets: vec![target(name)], ..Traced::default() }
    }

    fn notifying(name: &str, handler: usize) -> Traced {
        Traced { notifies: vec![handler.to_string()], ..edit(name) }
    }

    fn task(act: Act) -> Traced {
        Traced { act: Some(act), ..Traced::default() }
    }

    fn handler(index: usize, act: Act) -> Traced {
        Traced { handler: Some(index.to_string()), ..task(act) }
    }

    fn closed(case: &mut Case) {
        case.no_restart = Some(Why::Restart.because("closed"));
    }

    /// What is withheld and why, and the steps that may act.
    fn decide(steps: &[Traced], adjust: impl FnOnce(&mut Case)) -> (Vec<(String, Why)>, Vec<usize>) {
        let mut case = Case {
            steps: steps.iter().enumerate().map(|(at, step)| ((0, vec![at]), step)).collect(),
            drifted: steps.iter().flat_map(|step| &step.targets).collect(),
            ..Case::default()
        };
        adjust(&mut case);
        let decision = case.decide();
        let withheld = decision.withheld.iter().map(|(it, why)| (crate::engine::diff::target_name(it), why.kind));
        (withheld.collect(), decision.actions.iter().map(|((_, at), _)| at[0]).collect())
    }

    #[test]
    fn outside_the_window_only_what_needs_no_restart_is_corrected() {
        let steps = [edit("vm.swappiness"), edit("/etc/motd"), edit(CONFIG), task(Act::Restart { is_owed: true })];
        let alters = |case: &mut Case| case.alters_start.extend([target(CONFIG)]);
        assert_eq!(decide(&steps, alters), (vec![], vec![3]));
        let outside = decide(&steps, |case| {
            alters(case);
            closed(case);
        });
        assert_eq!(outside, (vec![(CONFIG.into(), Why::Restart)], vec![]));
        assert_eq!(decide(&steps[..3], alters), (vec![(CONFIG.into(), Why::Playbook)], vec![]));
    }

    #[test]
    fn a_file_that_leads_to_a_restart_by_any_chain_waits_with_it() {
        let restart = Act::Restart { is_owed: false };
        let relay = Traced { handler: Some("0".into()), notifies: vec!["1".into()], ..Traced::default() };
        let by_handlers = [notifying("/k/store.jks", 0), edit("/etc/motd"), relay, handler(1, restart.clone())];
        let registered = Traced { register: Some("store".into()), ..edit("/k/store.jks") };
        let by_when = [registered, edit("/etc/motd"), Traced { follows_a_change: true, ..task(restart) }];
        for steps in [&by_handlers[..], &by_when] {
            assert_eq!(decide(steps, closed), (vec![("/k/store.jks".into(), Why::Restart)], vec![]));
            assert_eq!(decide(steps, |_| {}), (vec![], vec![steps.len() - 1]));
        }
    }

    #[test]
    fn putting_back_what_kafka_runs_with_needs_no_restart_whatever_it_notifies() {
        let steps = [notifying(CONFIG, 0), handler(0, Act::Restart { is_owed: false })];
        assert_eq!(decide(&steps, |case| case.harmless.extend([target(CONFIG)])), (vec![], vec![]));
    }

    #[test]
    fn a_restart_that_every_apply_makes_is_not_made_for_nothing() {
        for act in [Act::Restart { is_owed: false }, Act::Unit(Verb::Restart, "exporter.service".into())] {
            assert_eq!(decide(&[edit("vm.swappiness"), task(act.clone())], |_| {}), (vec![], vec![]));
            assert_eq!(decide(&[edit("/k/jaas.conf"), task(act)], |_| {}), (vec![], vec![1]));
        }
    }

    #[test]
    fn a_start_in_a_loop_lets_no_stop_through() {
        let steps = [Verb::Start, Verb::Stop].map(|verb| task(Act::Unit(verb, "a.service".into())));
        let mut case = Case { steps: steps.iter().map(|step| (Place::default(), step)).collect(), ..Case::default() };
        closed(&mut case);
        assert!(case.decide().actions.into_iter().map(|(_, deed)| deed).eq(["start a.service"]));
    }

    #[test]
    fn an_edit_is_not_made_without_the_command_that_it_calls_for() {
        let steps = [task(Act::Command), edit("/etc/motd"), notifying("/ca.pem", 0), handler(0, Act::Command)];
        assert_eq!(decide(&steps, |_| {}), (vec![("/ca.pem".into(), Why::Step)], vec![]));
        assert_eq!(decide(&[notifying("/ca.pem", 0), handler(0, Act::Look)], |_| {}), (vec![], vec![]));
    }

    #[test]
    fn nothing_is_built_on_a_missing_package() {
        let restart = task(Act::Restart { is_owed: true });
        let steps = [edit("/etc/motd"), task(Act::Prerequisite), edit("/opt/kafka"), edit("vm.swappiness"), restart];
        assert_eq!(decide(&steps, |_| {}), (vec![("/opt/kafka".into(), Why::Step)], vec![]));
    }

    #[test]
    fn what_keeps_coming_back_is_left_only_if_it_takes_a_restart() {
        let steps = [edit("vm.swappiness"), edit(CONFIG), task(Act::Restart { is_owed: true })];
        let decided = decide(&steps, |case| {
            case.alters_start.extend([target(CONFIG)]);
            case.fought_over.extend([CONFIG, "vm.swappiness"].map(|it| (target(it), Why::Reverted.because(""))));
        });
        assert_eq!(decided, (vec![(CONFIG.into(), Why::Reverted)], vec![]));
    }

    #[test]
    fn a_withheld_folder_takes_its_files_and_the_reload_along() {
        let (folder, file) = ("/etc/systemd/system/k.d", "/etc/systemd/system/k.d/a.conf");
        let (withheld, _) = decide(&[edit(folder), edit(file)], |case| case.alters_start.extend([target(folder)]));
        assert_eq!(withheld.iter().map(|(name, _)| name).collect::<Vec<_>>(), [folder, file, "systemd"]);
    }
}

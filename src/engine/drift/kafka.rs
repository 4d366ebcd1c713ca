//! What only the running Kafka can tell about a host's drift.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::precedent::{Precedent, Present, rolled_back_files};
use super::trace::Act;
use crate::engine::host_run::Findings;
use crate::engine::review::concealed;
use crate::formats::secrets;
use crate::host::{
    Entry, Fleet, Halt, Identity, Kind, Load, Node, Staged, State, Target, View, Viewed, Want, all, attempt,
    is_dynamic, same_value,
};
use crate::kafka::Source;
use crate::model::{Difference, DriftKind, Left, Why, count};
use crate::modules::Verb;

#[derive(Default)]
pub struct Running {
    pub nodes: Vec<Node>,
    /// Pending restarts, dynamic values that beat the file, and leaders.
    pub differences: Vec<Difference>,
    /// The nodes to which an election would give leaders.
    pub electable: Vec<Node>,
    pub not_checked: Vec<String>,
    pub alters_start: BTreeSet<Target>,
    pub harmless: BTreeSet<Target>,
    /// Edits to what a stopped node will start from, which nothing would prove.
    pub unprovable: BTreeSet<Target>,
    /// Why drift may not restart Kafka here at any hour.
    pub no_restart: Option<Left>,
    pub precedent: Precedent,
}

/// Looks at one host under several sets of edits, and collects the reads that this takes.
pub struct Examiner<'a> {
    pub fleet: &'a Fleet,
    pub host: &'a str,
    pub admin: &'a Identity,
    pub findings: &'a Findings,
    pub wants: Vec<Want>,
}

impl Examiner<'_> {
    fn look<T>(&mut self, staged: &Staged, look: impl FnOnce(&mut View) -> Viewed<T>) -> Viewed<T> {
        let mut view = self.fleet.view(self.host, self.admin.clone(), staged)?;
        let seen = look(&mut view);
        self.wants.append(&mut view.effects.wants);
        seen
    }

    /// The preview's edits of these targets, without the restarts that it has pretended.
    fn edits<'t>(&self, targets: impl IntoIterator<Item = &'t Target>) -> Staged {
        let mut staged = Staged::default();
        for target in targets.into_iter().filter(|target| !matches!(target, Target::Memo(..))) {
            self.findings.staged.get(target).into_iter().for_each(|edit| staged.add(target.clone(), edit.clone()));
        }
        staged
    }

    fn all_edits(&self) -> Staged {
        self.edits(self.findings.staged.iter().map(|(target, _)| target))
    }

    /// Whether the edits give a node a reason to restart that it does not have without them.
    fn alters(&mut self, node: &Node, edits: &Staged) -> Viewed<bool> {
        let now = self.look(&Staged::default(), |view| view.next_start(node));
        match self.look(edits, |view| view.next_start(node)) {
            Err(Halt::Unknown) => Ok(true),
            next => {
                let (next, now) = (next?, now?);
                Ok(next.reasons.iter().any(|reason| !now.reasons.contains(reason)))
            }
        }
    }

    /// Whether the edits as a whole would leave a broker with files that it does not run with.
    pub fn leaves_a_restart_owed(&mut self) -> Viewed<bool> {
        let nodes = self.look(&Staged::default(), |view| view.nodes())?;
        let edits = self.all_edits();
        Ok(all(nodes.iter().map(|node| self.alters(node, &edits)))?.contains(&true))
    }

    pub fn running(&mut self) -> Viewed<Running> {
        let nodes = self.look(&Staged::default(), |view| view.chosen_nodes())?;
        let mut running = Running { nodes, ..Running::default() };
        let (up, down): (Vec<Node>, Vec<Node>) = running.nodes.iter().cloned().partition(|it| it.process.is_some());
        running.not_checked.extend(down.iter().map(|node| format!("{}, which is not running", node.unit)));
        let mut parts = Vec::new();
        for node in up.iter().chain(&down) {
            parts.extend([self.leaders(node, &mut running), self.sort_edits(node, &mut running)]);
        }
        for node in &up {
            parts.extend([self.pending(node, &mut running), self.overrides(node, &mut running)]);
        }
        all(parts)?;
        if self.findings.staged.changes().next().is_some() || !running.differences.is_empty() {
            let journal = self.look(&Staged::default(), |view| view.journal())?;
            let is_restart_pending = running.differences.iter().any(|it| it.kind == DriftKind::Restart);
            let present = Present { files: self.digests(rolled_back_files(&journal))?, is_restart_pending };
            running.precedent = Precedent::of(&journal, &self.findings.staged, &present, Timestamp::now());
        }
        Ok(running)
    }

    /// Of the files that are there and can be read.
    fn digests(&mut self, files: BTreeSet<Target>) -> Viewed<BTreeMap<Target, String>> {
        let digests = all(files.into_iter().map(|file| {
            let content = attempt(self.look(&Staged::default(), |view| view.read(file.path().unwrap_or_default())))?;
            Ok(Entry { content: content.ok().flatten(), ..Entry::default() }.sha256().map(|digest| (file, digest)))
        }))?;
        Ok(digests.into_iter().flatten().collect())
    }

    fn pending(&mut self, node: &Node, running: &mut Running) -> Viewed<()> {
        let (owed, ledger) = self.look(&Staged::default(), |view| Ok((view.owed_restart(node)?, view.ledger()?)))?;
        if ledger.open_mark(node).is_some_and(|mark| mark.whole_roll) {
            // A restart by drift would settle the mark, and skip that roll's --exec or --reboot.
            running.no_restart = Some(Why::Step.because("a `kmend roll --all` is unfinished; run it again"));
        }
        let is_hidden = self.findings.staged.has_hidden();
        let lines: String = owed.iter().map(|it| if is_hidden { concealed(it) } else { it.clone() } + "\n").collect();
        if !lines.is_empty() {
            running.differences.push(Difference::new(Some(self.host), DriftKind::Restart, &node.unit, lines));
        }
        Ok(())
    }

    fn leaders(&mut self, node: &Node, running: &mut Running) -> Viewed<()> {
        let cluster = match attempt(self.look(&Staged::default(), |view| view.cluster(node)))? {
            Err(_) if node.process.is_none() => return Ok(()),
            cluster => cluster?,
        };
        let Load { misplaced, electable, .. } = cluster.load_of(node.id);
        if misplaced > 0 {
            let mut detail = format!("another broker leads {} that it should lead", count(misplaced, "partition"));
            if electable < misplaced {
                detail += &format!("; it is out of sync in {}", misplaced - electable);
            }
            let target = format!("broker {}", node.id);
            running.differences.push(Difference::new(Some(self.host), DriftKind::Leaders, target, detail + "\n"));
        }
        running.electable.extend((electable > 0).then(|| node.clone()));
        Ok(())
    }

    /// Dynamic values that beat what the playbook puts in the file, and that no task sets right.
    fn overrides(&mut self, node: &Node, running: &mut Running) -> Viewed<()> {
        let edits = self.all_edits();
        let seen = self.look(&edits, |view| {
            let (next, cluster, path) = (view.next_start(node), view.cluster(node), view.resolve(&node.config_path));
            Ok((next?.properties, cluster?, path?))
        });
        let (file, cluster, path) = match seen {
            Err(Halt::Unknown) => {
                running.no_restart =
                    Some(Why::Step.because("Kafka starts from a file that only `kmend apply` can check"));
                return Ok(());
            }
            seen => seen?,
        };
        let Findings { trace, notes, .. } = self.findings;
        let owns_file = trace.files.contains(&node.config_path) || trace.files.contains(&path);
        for (key, config) in cluster.configs.get(&node.id).into_iter().flatten().filter(|(_, it)| is_dynamic(it)) {
            let (Some(wanted), Some(value)) = (file.get(key), &config.value) else { continue };
            // `kafka_properties` knows which keys are the playbook's, and says so.
            let is_noted = notes.iter().any(|it| it.contains(&format!(" dynamic {key}=")) && it.contains("shadows"));
            let is_staged = edits.changes().any(|(target, _)| matches!(target, Target::Dynamic(it) if it.key == *key));
            if (owns_file || is_noted) && !is_staged && !same_value(&config.kind, wanted, value) {
                let (host, target) = match config.source {
                    Source::DynamicBroker => (Some(self.host), format!("broker {}'s {key}", node.id)),
                    _ => (None, format!("the cluster's {key}")),
                };
                let detail = secrets::mask(&format!("{key}={value} beats the file\n"));
                let why =
                    Why::Playbook.because("only a key that `kmend_properties` or `kafka_properties` names is set");
                let found = Difference::new(host, DriftKind::DynamicConfig, target, detail);
                running.differences.push(Difference { left: Some(why), ..found });
            }
        }
        Ok(())
    }

    /// Tries each task's files alone, to tell those that take a restart from those that do not.
    fn sort_edits(&mut self, node: &Node, running: &mut Running) -> Viewed<()> {
        let findings = self.findings;
        let is_folder = |state: &State| state.entry().is_some_and(|entry| entry.kind == Kind::Directory);
        let folders: Vec<&Target> =
            findings.staged.changes().filter(|(_, edit)| is_folder(&edit.after)).map(|(target, _)| target).collect();
        let config = Target::Path(self.look(&Staged::default(), |view| view.resolve(&node.config_path))?);
        let is_known = |target: &&Target| findings.staged.get(target).is_some_and(|it| it.after != State::Unknown);
        let groups = findings.trace.steps.values().map(|step| {
            step.targets.iter().filter(|target| target.path().is_some()).filter(is_known).collect::<Vec<_>>()
        });
        all(groups.filter(|files| !files.is_empty()).collect::<BTreeSet<_>>().into_iter().map(|files| {
            let edits = self.edits(files.iter().chain(&folders).copied());
            if node.process.is_none() {
                let start = Some(Act::Unit(Verb::Start, node.unit.clone()));
                let is_started = findings.trace.steps.values().any(|step| step.act == start);
                // Files from which it cannot even be told what would start can only get better.
                let is_edited = attempt(self.look(&edits, |view| view.next_start(node)))?.is_ok_and(|it| it.is_edited);
                running.unprovable.extend(files.into_iter().filter(|_| is_edited && !is_started).cloned());
            } else if self.alters(node, &edits)? {
                running.alters_start.extend(files.into_iter().cloned());
            } else if files.contains(&&config) {
                running.harmless.insert(config.clone());
            }
            Ok(())
        }))
        .map(drop)
    }
}

//! Follows a start command through its scripts. Where a condition is not known it takes both ways.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use wildmatch::WildMatch;

use super::syntax::{Command, Word};
use super::value::{Origin, Piece, UNKNOWN, Value, known};
use crate::model::Location;

const MOST_STEPS: usize = 20_000;
const MOST_DEPTH: usize = 100;
/// Values that systemd or the shell supplies.
const SUPPLIED: [&str; 11] =
    ["HOME", "USER", "LOGNAME", "HOSTNAME", "PWD", "UID", "EUID", "PPID", "RANDOM", "SHELL", "PATH"];

/// The host's files, as far as they can be read.
pub trait Disk {
    /// `Some(None)` if there is no such file.
    fn read(&mut self, path: &str) -> Option<Option<Arc<[u8]>>>;
    fn resolve(&mut self, path: &str) -> Option<String>;
    fn is_link(&mut self, path: &str) -> Option<bool>;
}

/// What the scripts hand to the JVM.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Handover {
    pub(super) scope: Scope,
    /// The words between `java` and the main class, unless Kafka's own launcher puts them together.
    pub java_words: Option<Vec<Value>>,
}

impl Handover {
    pub fn value(&self, name: &str) -> Value {
        self.scope.value(name)
    }

    pub fn exported(&self) -> impl Iterator<Item = (&str, String)> {
        self.scope.exported.iter().map(|name| (&**name, self.value(name).text()))
    }
}

#[derive(Debug, Default)]
pub struct Reading {
    pub handover: Handover,
    /// Kafka's own arguments, and the first command that gave each.
    pub arguments: Option<Vec<(String, Location)>>,
    /// The first place that may change anything unseen, such as an `eval`.
    pub blind_spot: Option<Location>,
    pub scripts: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Scope {
    pub values: BTreeMap<Arc<str>, Value>,
    pub exported: BTreeSet<Arc<str>>,
    /// Where the unit's variables were dropped.
    pub cleared_at: Option<Location>,
}

impl Scope {
    pub fn value(&self, name: &str) -> Value {
        self.values.get(name).cloned().unwrap_or_else(|| match &self.cleared_at {
            _ if SUPPLIED.contains(&name) => Piece::new(&UNKNOWN.to_string(), Origin::Computed, None).into(),
            Some(at) => Value::computed("", at),
            None => Piece::new("", Origin::Unit(name.into()), None).into(),
        })
    }
}

/// What a subshell gets a copy of.
#[derive(Clone, Default)]
pub(super) struct State {
    pub scope: Scope,
    pub program: String,
    pub arguments: Arc<[String]>,
    pub folder: String,
    pub exports_all: bool,
    /// After `exit`, `exec` or `return`.
    pub has_left: bool,
}

pub(super) struct Follower<'a> {
    pub disk: &'a mut dyn Disk,
    pub state: State,
    pub at: Location,
    /// False within text that stands in no script of its own, such as that of `sh -c`.
    pub is_in_file: bool,
    pub is_in_launcher: bool,
    pub functions: HashMap<String, (Arc<Command>, Arc<str>, bool)>,
    /// The states in which the current function or sourced file has returned.
    pub returned: Vec<State>,
    /// The empty variables that the enclosing conditions looked at.
    pub found_empty: Vec<String>,
    pub sourced: BTreeSet<String>,
    pub tested: BTreeSet<String>,
    pub handovers: Vec<Handover>,
    pub reading: Reading,
    steps: usize,
    depth: usize,
}

/// `words` are those of `ExecStart=`, which stands at `at`, and `fields` the arguments that they split into.
pub fn follow(
    disk: &mut dyn Disk,
    words: &[Value],
    fields: &[String],
    environment: BTreeMap<Arc<str>, Value>,
    folder: &str,
    at: &Location,
) -> Reading {
    let scope = Scope { exported: environment.keys().cloned().collect(), values: environment, cleared_at: None };
    let mut pass = |sourced| {
        let mut follower = Follower {
            disk: &mut *disk,
            state: State { scope: scope.clone(), folder: folder.to_owned(), ..State::default() },
            at: at.clone(),
            is_in_file: false,
            is_in_launcher: false,
            functions: HashMap::new(),
            returned: Vec::new(),
            found_empty: Vec::new(),
            sourced,
            tested: BTreeSet::new(),
            handovers: Vec::new(),
            reading: Reading::default(),
            steps: 0,
            depth: 0,
        };
        follower.execute(fields, words, true);
        (follower.reading, follower.handovers, follower.sourced, follower.tested)
    };
    // Most files that scripts test for, such as a PID file, will have changed by the next start. One that is then
    // sourced will not, but that shows only afterwards.
    let (mut reading, mut handovers, sourced, tested) = pass(BTreeSet::new());
    if !sourced.is_disjoint(&tested) {
        (reading, handovers, ..) = pass(sourced);
    }
    let differ = |pair: &[Handover]| !pair[0].exported().eq(pair[1].exported());
    if handovers.is_empty() || handovers.windows(2).any(differ) {
        reading.blind_spot.get_or_insert_with(|| at.clone());
    }
    // Only the start decides which way leads to Kafka, so what differs between them cannot be edited.
    let either = |mut first: Handover, other: Handover| {
        let names: BTreeSet<Arc<str>> = first.scope.values.keys().chain(other.scope.values.keys()).cloned().collect();
        for name in names {
            let (one, two) = (first.value(&name), other.value(&name));
            if one.text() != two.text() {
                let line = one.0.iter().chain(two.0.iter()).find_map(|piece| piece.at.as_ref());
                first.scope.values.insert(name, one.or(&two, line.unwrap_or(at)));
            }
        }
        first
    };
    reading.handover = handovers.into_iter().reduce(either).unwrap_or(Handover { scope, java_words: None });
    reading
}

/// Whether a command succeeds, if that is known.
pub(super) type Status = Option<bool>;

impl Follower<'_> {
    pub fn lose_sight(&mut self) {
        self.reading.blind_spot.get_or_insert_with(|| self.at.clone());
    }

    /// Bounds the work, whatever the script.
    pub fn step<T: Default>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        self.steps += 1;
        if self.steps > MOST_STEPS || self.depth > MOST_DEPTH {
            self.lose_sight();
            return T::default();
        }
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    /// A copy of the state, which counts as work by its size.
    pub fn saved(&mut self) -> State {
        self.steps += self.state.scope.values.len() / 16;
        self.state.clone()
    }

    pub fn run(&mut self, command: &Command) -> Status {
        if self.state.has_left {
            return None;
        }
        let enclosing = self.found_empty.len();
        let status = self.step(|this| this.run_unbounded(command));
        if !matches!(command, Command::Simple { .. } | Command::List(_) | Command::Not(_)) {
            self.found_empty.truncate(enclosing);
        }
        status
    }

    fn run_unbounded(&mut self, command: &Command) -> Status {
        match command {
            Command::Simple { line, words } => {
                self.at.line = if self.is_in_file { *line } else { self.at.line };
                self.simple(words)
            }
            Command::List(commands) => {
                let mut status = Some(true);
                commands.iter().for_each(|command| status = self.run(command));
                status
            }
            Command::Subshell(command) => {
                let outer = self.saved();
                self.run(command);
                self.state = outer;
                None
            }
            Command::Not(command) => self.run(command).map(|success| !success),
            Command::Chain(first, rest) => {
                let status = self.run(first);
                self.chain(status, rest)
            }
            Command::If { condition, then, otherwise } => {
                let status = self.run(condition);
                self.branch(status, |this, holds| this.run(if holds { then } else { otherwise }))
            }
            Command::Case { subject, arms } => {
                let subject = self.expand(subject).text();
                self.case(&subject, arms)
            }
            Command::While { condition, body } => {
                let status = self.run(condition).filter(|holds| !holds);
                self.branch(status, |this, holds| holds.then(|| this.run(body)).flatten())
            }
            Command::For { variable, body } => {
                self.state.scope.values.insert(variable.as_str().into(), Value::unknown(&self.at));
                self.branch(None, |this, holds| holds.then(|| this.run(body)).flatten())
            }
            Command::Function { name, body } => {
                self.functions.insert(name.clone(), (body.clone(), self.at.file.clone(), self.is_in_file));
                Some(true)
            }
        }
    }

    fn chain(&mut self, status: Status, rest: &[(bool, Command)]) -> Status {
        if rest.is_empty() {
            return status;
        }
        self.branch(status, |this, success| {
            let Some(next) = rest.iter().position(|(on, _)| *on == success) else { return Some(success) };
            let status = this.run(&rest[next].1);
            this.step(|this| this.chain(status, &rest[next + 1..]))
        })
    }

    fn case(&mut self, subject: &str, arms: &[(Vec<Word>, Command)]) -> Status {
        let ((patterns, body), rest) = arms.split_first()?;
        let mut matches = Some(false);
        for pattern in patterns {
            let pattern = self.expand(pattern).text();
            match known(subject).zip(known(&pattern).filter(|it| !it.contains('['))) {
                _ if pattern == "*" => matches = Some(true),
                Some((subject, pattern)) if WildMatch::new(pattern).matches(subject) => matches = Some(true),
                Some(_) => {}
                None => matches = matches.filter(|matches| *matches),
            }
        }
        self.branch(matches, |this, holds| if holds { this.run(body) } else { this.step(|it| it.case(subject, rest)) })
    }

    fn branch(&mut self, status: Status, run: impl Fn(&mut Self, bool) -> Status) -> Status {
        if let Some(holds) = status {
            return run(self, holds);
        }
        let (before, condition) = (self.saved(), self.at.clone());
        let if_true = run(self, true);
        let taken = std::mem::replace(&mut self.state, before);
        let if_false = run(self, false);
        self.merge(taken, &condition);
        if_true.filter(|_| if_true == if_false)
    }

    /// Keeps what is sure whether the script has come this way or that of `other`.
    pub fn merge(&mut self, other: State, condition: &Location) {
        if self.state.has_left {
            self.state = other;
        } else if !other.has_left {
            let State { scope, arguments, folder, .. } = &mut self.state;
            let names: BTreeSet<Arc<str>> = scope.values.keys().chain(other.scope.values.keys()).cloned().collect();
            for name in names {
                let value = scope.value(&name).or(&other.scope.value(&name), condition);
                scope.values.insert(name, value);
            }
            scope.exported.extend(other.scope.exported);
            if *arguments != other.arguments {
                *arguments = [UNKNOWN.to_string()].into();
            }
            if *folder != other.folder {
                *folder = UNKNOWN.to_string();
            }
        }
    }
}

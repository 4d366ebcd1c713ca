//! Simple commands: assignments, the builtins that touch variables, and the programs on the way to Kafka.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use super::expand::name_of;
use super::follow::{Follower, Handover, Scope, Status};
use super::parse::parse;
use super::syntax::{Assignment, Command, Word};
use super::value::{UNKNOWN, Value, known};
use crate::formats::env_file::is_variable_name;
use crate::formats::jvm::MAIN_CLASSES;
use crate::model::Location;

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "ksh", "ash"];
/// Programs that run the command among their arguments.
const PREFIXES: [&str; 13] = [
    "nohup", "env", "setsid", "nice", "ionice", "numactl", "taskset", "chrt", "command", "setpriv", "su", "runuser",
    "sudo",
];
const SYSTEMD_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const MOST_CACHED: usize = 256;

type Parsed = Result<Arc<Command>, usize>;

/// A fleet's hosts have the same few scripts, and each is followed many times in a run.
fn parsed(text: &[u8]) -> Parsed {
    static CACHE: LazyLock<Mutex<HashMap<Vec<u8>, Parsed>>> = LazyLock::new(Mutex::default);
    let mut cache = CACHE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(parsed) = cache.get(text) {
        return parsed.clone();
    }
    if cache.len() == MOST_CACHED {
        cache.clear();
    }
    cache.entry(text.to_vec()).or_insert(parse(text).map(Arc::new)).clone()
}

fn is_shell_script(content: &[u8]) -> bool {
    let first = String::from_utf8_lossy(content.split(|&byte| byte == b'\n').next().unwrap_or_default());
    !content.contains(&0) && (!first.starts_with("#!") || first.split([' ', '/']).any(|it| SHELLS.contains(&it.trim())))
}

impl Follower<'_> {
    pub fn assign(&mut self, name: &str, value: Value) {
        let scope = &mut self.state.scope;
        let old = scope.value(name);
        let is_default = old.is_empty() == Some(true) && self.found_empty.iter().any(|empty| empty == name);
        scope.values.insert(name.into(), if is_default { old.defaulting_to(&value, &self.at) } else { value });
        scope.exported.extend(self.state.exports_all.then(|| name.into()));
    }

    fn assignment(&mut self, Assignment { name, appends, value }: &Assignment) {
        let values = [appends.then(|| self.state.scope.value(name)), Some(self.expand(value))];
        self.assign(name, Value::joined(values.into_iter().flatten(), &self.at));
    }

    pub fn simple(&mut self, words: &[Word]) -> Status {
        let assignments: Vec<Assignment> = words.iter().map_while(Word::assignment).collect();
        let words = &words[assignments.len()..];
        // Assignments ahead of a command are for that command alone.
        let outer = (!words.is_empty() && !assignments.is_empty()).then(|| self.saved().scope);
        for assignment in &assignments {
            self.assignment(assignment);
            self.state.scope.exported.extend(outer.is_some().then(|| assignment.name.as_str().into()));
        }
        let status = match words.split_first().map(|(first, rest)| (first.bare(), rest)) {
            None => Some(true),
            Some((Some("test" | "[" | "[["), rest)) => self.test(rest),
            Some((Some(name @ ("export" | "readonly" | "declare" | "typeset" | "local")), rest)) => {
                self.declare(name, rest)
            }
            Some(_) => {
                let (values, fields) = self.fields(words);
                self.call(&fields, &values)
            }
        };
        if let Some(outer) = outer {
            self.state.scope = outer;
        }
        status
    }

    fn declare(&mut self, builtin: &str, words: &[Word]) -> Status {
        let mut exports = builtin == "export";
        for word in words {
            let name = match (word.assignment(), word.bare()) {
                (Some(assignment), _) => {
                    self.assignment(&assignment);
                    assignment.name
                }
                (None, Some(name)) if is_variable_name(name) => name.to_owned(),
                (None, Some(option)) if option.starts_with('-') && !option.contains('n') => {
                    exports |= option.contains('x');
                    continue;
                }
                _ => {
                    self.lose_sight();
                    continue;
                }
            };
            self.state.scope.exported.extend(exports.then(|| name.into()));
        }
        Some(true)
    }

    fn call(&mut self, fields: &[String], words: &[Value]) -> Status {
        let (name, rest) = fields.split_first()?;
        match name.as_str() {
            ":" | "true" => {}
            "false" => return Some(false),
            "exit" => self.state.has_left = true,
            "return" => {
                let state = self.saved();
                self.returned.push(state);
                self.state.has_left = true;
            }
            "eval" => self.lose_sight(),
            "." | "source" => self.source(rest.first()?),
            "cd" => self.state.folder = self.absolute(rest.last()?),
            "set" => self.set(rest),
            "shift" if rest.is_empty() && self.state.arguments.first().is_none_or(|it| known(it).is_some()) => {
                self.state.arguments = self.state.arguments.iter().skip(1).cloned().collect();
            }
            "shift" => self.state.arguments = [UNKNOWN.to_string()].into(),
            "unset" | "read" => {
                let value = if name == "unset" { Value::computed("", &self.at) } else { Value::unknown(&self.at) };
                let names = rest.iter().filter(|name| is_variable_name(name));
                self.state.scope.values.extend(names.map(|name| (name.as_str().into(), value.clone())));
                return (name == "unset").then_some(true);
            }
            "exec" | "nohup" if self.is_in_launcher && !rest.is_empty() => self.hand_over(None),
            "exec" if !rest.is_empty() => {
                self.execute(rest, words, true);
                self.state.has_left = true;
            }
            _ => {
                match self.functions.get(name).cloned() {
                    Some((body, file, is_in_file)) => {
                        let outer = std::mem::replace(&mut self.state.arguments, rest.into());
                        self.enter(&body, Location { file, ..self.at }, is_in_file);
                        self.state.arguments = outer;
                    }
                    None => self.execute(fields, words, false),
                }
                return None;
            }
        }
        Some(true)
    }

    fn set(&mut self, operands: &[String]) {
        let mut option = "";
        for (index, operand) in operands.iter().enumerate() {
            match operand.as_str() {
                "allexport" => self.state.exports_all = option.starts_with('-'),
                _ if option.ends_with('o') => {}
                _ if operand == "--" || !operand.starts_with(['-', '+']) => {
                    self.state.arguments = operands[index + usize::from(operand == "--")..].into();
                    return;
                }
                _ if operand.contains('a') => self.state.exports_all = operand.starts_with('-'),
                _ => {}
            }
            option = operand;
        }
    }

    /// Runs a function's body or a whole script, from which `return` leads back here.
    fn enter(&mut self, body: &Command, at: Location, is_in_file: bool) {
        let (caller, was_in_file) = (std::mem::replace(&mut self.at, at), self.is_in_file);
        let outer = std::mem::take(&mut self.returned);
        self.is_in_file = is_in_file;
        self.run(body);
        (self.at, self.is_in_file) = (caller.clone(), was_in_file);
        for state in std::mem::replace(&mut self.returned, outer) {
            self.merge(state, &caller);
        }
    }

    fn run_file(&mut self, path: &str, content: &[u8]) {
        self.reading.scripts.insert(path.to_owned());
        let file: Arc<str> = self.disk.resolve(path).as_deref().unwrap_or(path).into();
        match parsed(content) {
            Ok(script) => self.enter(&script, Location { file, line: 1 }, true),
            Err(line) => drop(self.reading.blind_spot.get_or_insert(Location { file, line })),
        }
    }

    fn source(&mut self, path: &str) {
        // The shell finds these by way of a home folder, a glob or its PATH.
        let may_be_elsewhere = path.starts_with('~') || path.contains('*') || !path.contains('/');
        let path = self.absolute(path);
        self.sourced.extend(known(&path).map(String::from));
        match known(&path).and_then(|path| self.disk.read(path)) {
            Some(Some(content)) => self.run_file(&path, &content),
            Some(None) if !may_be_elsewhere => {}
            _ => self.lose_sight(),
        }
    }

    fn hand_over(&mut self, java_words: Option<Vec<Value>>) {
        let scope = self.saved().scope;
        self.handovers.push(Handover { scope, java_words });
    }

    /// Runs a program as a new process. Unless it `is_last`, only one that may lead to Kafka is looked into.
    pub fn execute(&mut self, fields: &[String], words: &[Value], is_last: bool) {
        let Some((program, arguments)) = fields.split_first() else { return };
        let name = name_of(program);
        let is_known = PREFIXES.contains(&name) || SHELLS.contains(&name) || name == "java";
        if !(is_last || is_known || name.contains("kafka") || name.ends_with(".sh")) {
            return;
        }
        let (outer, functions) = (self.saved(), std::mem::take(&mut self.functions));
        let found_empty = std::mem::take(&mut self.found_empty);
        let Scope { values, exported, .. } = &mut self.state.scope;
        // Java gets Kafka's variables on its command line, exported or not.
        values.retain(|variable, _| exported.contains(variable) || name == "java" && variable.starts_with("KAFKA_"));
        self.state.exports_all = false;
        self.step(|this| match name {
            "java" => this.java(arguments, words),
            _ if is_known => this.indirectly(name, arguments, words),
            _ => this.script(program, arguments),
        });
        (self.state, self.functions, self.found_empty) = (outer, functions, found_empty);
    }

    /// A shell, or one of the `PREFIXES`.
    fn indirectly(&mut self, name: &str, arguments: &[String], words: &[Value]) {
        let is_shell = SHELLS.contains(&name);
        for (index, argument) in arguments.iter().enumerate() {
            let is_option = argument.starts_with('-') && !argument.starts_with("--");
            let is_login = matches!(argument.as_str(), "-" | "-l" | "--login");
            if name == "sudo" && index == 0 || !is_shell && is_login || name == "env" && argument == "-i" {
                self.state.scope = Scope { cleared_at: Some(self.at.clone()), ..Scope::default() };
            } else if is_shell && (is_login || is_option && argument.contains('l')) {
                // It reads the user's profile.
                self.lose_sight();
            }
            let rest = &arguments[index + 1..];
            if is_option && argument.ends_with('c') && (is_shell || matches!(name, "su" | "runuser")) {
                self.state.arguments = rest.iter().skip(2).cloned().collect();
                return match rest.first().map(|text| parsed(text.as_bytes())) {
                    Some(Ok(script)) => self.enter(&script, self.at.clone(), false),
                    _ => self.lose_sight(),
                };
            }
            let is_program = argument.contains('/') || argument.contains("kafka-") || argument == "java";
            match argument.split_once('=').filter(|(name, _)| is_variable_name(name)) {
                Some((name, value)) => {
                    self.state.scope.values.insert(name.into(), Value::computed(value, &self.at));
                    self.state.scope.exported.insert(name.into());
                }
                None if argument.starts_with('-') || index > 0 && arguments[index - 1] == "-s" => {}
                None if is_program || SHELLS.contains(&argument.as_str()) || PREFIXES.contains(&argument.as_str()) => {
                    return self.execute(&arguments[index..], words, true);
                }
                None => {}
            }
        }
    }

    fn java(&mut self, arguments: &[String], words: &[Value]) {
        if self.note_arguments(arguments, false) {
            let has = |word: &Value, is: fn(&str) -> bool| word.text().split_whitespace().any(is);
            let after = words.iter().skip_while(|word| !has(word, |it| name_of(it) == "java")).skip(1);
            self.hand_over(Some(
                after.take_while(|word| !has(word, |it| MAIN_CLASSES.contains(&it))).cloned().collect(),
            ));
        }
    }

    /// Says whether these are arguments for Kafka itself. A later command knows them better, if it knows them all.
    fn note_arguments(&mut self, arguments: &[String], is_server_start: bool) -> bool {
        let main = arguments.iter().position(|argument| MAIN_CLASSES.contains(&argument.as_str()));
        let Some(start) = main.map(|main| main + 1).or(is_server_start.then_some(0)) else { return false };
        let own = arguments[start..].iter().filter(|argument| *argument != "-daemon");
        let earlier = self.reading.arguments.as_deref();
        if earlier.is_none() || own.clone().all(|argument| known(argument).is_some()) {
            let given = |argument: &String| earlier?.iter().find(|(text, _)| text == argument).cloned();
            self.reading.arguments = Some(own.map(|it| given(it).unwrap_or((it.clone(), self.at.clone()))).collect());
        }
        true
    }

    fn script(&mut self, program: &str, arguments: &[String]) {
        let name = name_of(program);
        let is_launcher = name.starts_with("kafka-run-class");
        let starts_kafka = self.note_arguments(arguments, name.starts_with("kafka-server-start"));
        if is_launcher && !starts_kafka {
            return;
        }
        let search = self.state.scope.value("PATH").text().replace(UNKNOWN, SYSTEMD_PATH);
        let paths: Vec<String> = match program.contains('/') {
            true => vec![self.absolute(program)],
            false => search.split(':').take(32).map(|folder| self.absolute(&format!("{folder}/{program}"))).collect(),
        };
        let found = paths.iter().find_map(|path| Some((path, self.disk.read(known(path)?)??)));
        let (before, scope) = (self.handovers.len(), self.saved().scope);
        match found.filter(|(_, content)| is_shell_script(content)) {
            Some((path, content)) => {
                (self.state.program, self.state.arguments) = (path.clone(), arguments.into());
                let outer = std::mem::replace(&mut self.is_in_launcher, is_launcher);
                self.run_file(path, &content);
                self.is_in_launcher = outer;
            }
            None if starts_kafka => self.lose_sight(),
            None => {}
        }
        if starts_kafka && self.handovers.len() == before {
            self.handovers.push(Handover { scope, java_words: None });
        }
    }
}

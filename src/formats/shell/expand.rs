//! Expands words, as far as that needs nothing to be run.

use super::follow::Follower;
use super::syntax::{Command, Part, Word};
use super::value::{Origin, Piece, UNKNOWN, Value, known};
use crate::model::Location;

const MOST_FIELDS: usize = 512;

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or(".", |(folder, _)| if folder.is_empty() { "/" } else { folder })
}

pub(super) fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Follower<'_> {
    pub fn expand(&mut self, word: &Word) -> Value {
        let values: Vec<Value> = word.0.iter().map(|part| self.step(|this| this.part(part))).collect();
        Value::joined(values, &self.at)
    }

    /// The words' values, and the arguments that they split into.
    pub fn fields(&mut self, words: &[Word]) -> (Vec<Value>, Vec<String>) {
        let (mut values, mut fields) = (Vec::new(), Vec::new());
        for word in words {
            let value = self.expand(word);
            let splits = |part: &Part| {
                matches!(part, Part::Variable { is_quoted: false, .. } | Part::Output { is_quoted: false, .. })
            };
            match word.0.as_slice() {
                [Part::Variable { name, operation: None, .. }] if name == "@" => {
                    fields.extend(self.state.arguments.iter().cloned());
                }
                parts if parts.iter().any(splits) => fields.extend(value.text().split_whitespace().map(String::from)),
                _ => fields.push(value.text()),
            }
            values.push(value);
            if fields.len() > MOST_FIELDS {
                self.lose_sight();
                fields.truncate(MOST_FIELDS);
                break;
            }
        }
        (values, fields)
    }

    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.state.folder) }
    }

    fn part(&mut self, part: &Part) -> Value {
        match part {
            Part::Literal(literal) if self.is_in_file => {
                let (file, length, quoting) = (self.at.file.clone(), literal.text.len(), literal.quoting);
                let at = Location { file: file.clone(), line: literal.line };
                let origin =
                    literal.start.map_or(Origin::Computed, |start| Origin::Script { file, start, length, quoting });
                Piece::new(&literal.text, origin, Some(&at)).into()
            }
            Part::Literal(literal) => Value::computed(&literal.text, &self.at),
            Part::Variable { name, operation: None, .. } => self.variable(name),
            Part::Variable { name, operation: Some((operator, operand)), .. } => {
                self.operation(name, operator, operand)
            }
            Part::Output { command, .. } => {
                let folder = self.state.folder.clone();
                let output = self.output(command).unwrap_or(UNKNOWN.to_string());
                self.state.folder = folder;
                Value::computed(&output, &self.at)
            }
            Part::Unknown => Value::unknown(&self.at),
        }
    }

    fn variable(&self, name: &str) -> Value {
        let arguments = &self.state.arguments;
        let text = match (name, name.parse::<usize>()) {
            ("BASH_SOURCE", _) => &*self.at.file,
            ("@" | "*", _) => &arguments.join(" "),
            (_, Ok(0)) => &self.state.program,
            // An unknown argument may be several, or none.
            (_, Ok(number)) if arguments.iter().take(number).all(|it| *it != UNKNOWN.to_string()) => {
                arguments.get(number - 1).map_or("", String::as_str)
            }
            _ if name.starts_with(|c: char| c.is_alphabetic() || c == '_') => return self.state.scope.value(name),
            _ => return Value::unknown(&self.at),
        };
        Value::computed(text, &self.at)
    }

    fn operation(&mut self, name: &str, operator: &str, operand: &Word) -> Value {
        let value = self.variable(name);
        let is_set = self.state.scope.values.contains_key(name) || value.is_empty() == Some(false);
        let is_missing = if operator.starts_with(':') { value.is_empty() } else { Some(!is_set) };
        match (operator.trim_start_matches(':'), is_missing) {
            ("-" | "=", Some(true)) => {
                let default = self.expand(operand);
                let value = value.defaulting_to(&default, &self.at);
                if operator.ends_with('=') {
                    self.assign(name, value.clone());
                }
                value
            }
            ("+", Some(false)) => self.expand(operand),
            ("+", Some(true)) => Value::default(),
            ("-" | "=" | "?", _) => value,
            ("[0]", _) if operand.0.is_empty() => value,
            ("%/*", _) if operand.0.is_empty() => Value::computed(folder_of(&value.text()), &self.at),
            ("##*/", _) if operand.0.is_empty() => Value::computed(name_of(&value.text()), &self.at),
            _ => Value::unknown(&self.at),
        }
    }

    /// What the commands print that scripts use to find their own folder.
    fn output(&mut self, command: &Command) -> Option<String> {
        let words = match command {
            Command::Simple { words, .. } => words,
            Command::List(commands) => return commands.iter().map(|command| self.output(command)).collect(),
            Command::Chain(first, rest) => {
                let later = rest.iter().filter(|(on_success, _)| *on_success).map(|(_, command)| command);
                return std::iter::once(&**first).chain(later).map(|command| self.output(command)).collect();
            }
            _ => return None,
        };
        let (_, fields) = self.fields(words);
        let operands = fields.iter().map(String::as_str).filter(|field| !field.starts_with('-'));
        Some(match operands.map(known).collect::<Option<Vec<_>>>()?.as_slice() {
            ["dirname", path] => folder_of(path).to_owned(),
            ["basename", path] => name_of(path).to_owned(),
            ["realpath" | "readlink", path] => self.disk.resolve(known(&self.absolute(path))?)?,
            ["pwd"] => self.disk.resolve(known(&self.state.folder)?)?,
            ["cd", path] => {
                self.state.folder = self.absolute(path);
                String::new()
            }
            _ => return None,
        })
    }
}

//! As much of a shell script's structure as bears on its variables.

use std::sync::Arc;

use crate::formats::env_file::is_variable_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quoting {
    Bare,
    Single,
    Double,
}

/// What a backslash escapes between double quotes.
pub const ESCAPED_IN_QUOTES: &str = "\"\\`$";

impl Quoting {
    /// Spells `text` so that the shell takes it as it is, in a place with these quotes around it.
    pub fn spell(self, text: &str) -> String {
        let escaped = |c| ESCAPED_IN_QUOTES.contains(c).then_some('\\').into_iter().chain([c]);
        match self {
            Self::Bare if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c)) => {
                text.to_owned()
            }
            Self::Bare => format!("\"{}\"", Self::Double.spell(text)),
            Self::Double => text.chars().flat_map(escaped).collect(),
            Self::Single => text.replace('\'', r"'\''"),
        }
    }
}

/// Text within one line and one pair of quotes.
#[derive(Clone, Debug)]
pub struct Literal {
    pub text: String,
    pub line: usize,
    /// Where it stands, if the file spells it just so.
    pub start: Option<usize>,
    pub quoting: Quoting,
}

#[derive(Clone, Debug)]
pub enum Part {
    Literal(Literal),
    /// With an operator such as `:-` and its operand.
    Variable {
        name: String,
        is_quoted: bool,
        operation: Option<(&'static str, Word)>,
    },
    Output {
        command: Command,
        is_quoted: bool,
    },
    /// Arithmetic, an array, and the like.
    Unknown,
}

#[derive(Clone, Debug, Default)]
pub struct Word(pub Vec<Part>);

pub struct Assignment {
    pub name: String,
    pub appends: bool,
    pub value: Word,
}

impl Word {
    /// Its text, if it has no quotes or expansions.
    pub fn bare(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Part::Literal(Literal { text, quoting: Quoting::Bare, .. })] => Some(text),
            _ => None,
        }
    }

    pub fn assignment(&self) -> Option<Assignment> {
        let [Part::Literal(first), rest @ ..] = self.0.as_slice() else { return None };
        let (target, text) = first.text.split_once('=')?;
        let name = Some(target.strip_suffix('+').unwrap_or(target)).filter(|name| is_variable_name(name))?;
        let start = first.start.map(|start| start + target.len() + 1);
        let head = Literal { text: text.to_owned(), start, ..*first };
        let head = (rest.is_empty() || !text.is_empty()).then_some(Part::Literal(head));
        let value = Word(head.into_iter().chain(rest.iter().cloned()).collect());
        Some(Assignment { name: name.to_owned(), appends: name != target, value })
    }
}

#[derive(Clone, Debug)]
pub enum Command {
    /// Without its redirections.
    Simple {
        line: usize,
        words: Vec<Word>,
    },
    List(Vec<Command>),
    /// Also a background job, and each command of a pipeline.
    Subshell(Box<Command>),
    Not(Box<Command>),
    /// Each later command runs on success (`&&`, true) or on failure (`||`).
    Chain(Box<Command>, Vec<(bool, Command)>),
    If {
        condition: Box<Command>,
        then: Box<Command>,
        otherwise: Box<Command>,
    },
    Case {
        subject: Word,
        arms: Vec<(Vec<Word>, Command)>,
    },
    While {
        condition: Box<Command>,
        body: Box<Command>,
    },
    For {
        variable: String,
        body: Box<Command>,
    },
    Function {
        name: String,
        body: Arc<Command>,
    },
}

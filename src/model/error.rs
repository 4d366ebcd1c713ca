//! The one error type: what failed, where, and what to do next.

use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an error. Its number is the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A task or a restart failed.
    Task = 1,
    /// Bad usage or input; no host was changed.
    Input = 2,
    /// `drift` or `audit` found something that is still there.
    Found = 3,
    /// A host was unreachable, or its key or the login was refused.
    Unreachable = 4,
    /// A guard, the gate or the lock said no.
    Refused = 5,
}

/// A line in one of the user's files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    /// Counted from 1; 0 stands for the file as a whole.
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.file),
            line => write!(f, "{}:{line}", self.file),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub failure: Failure,
    pub host: Option<String>,
    pub location: Option<Location>,
    pub cause: String,
    pub hint: Option<String>,
    pub gap: Option<Gap>,
}

/// What is missing, for the errors that a preview treats apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    /// kmend cannot do what Ansible would, so no `rescue` or `ignore_errors` may pass over it.
    Feature,
    /// A file on the laptop, which a delegated task may yet make.
    LocalFile,
}

impl Error {
    fn new(failure: Failure, cause: impl Into<String>) -> Self {
        Self { failure, host: None, location: None, cause: cause.into(), hint: None, gap: None }
    }

    pub fn task(cause: impl Into<String>) -> Self {
        Self::new(Failure::Task, cause)
    }

    pub fn input(cause: impl Into<String>) -> Self {
        Self::new(Failure::Input, cause)
    }

    pub fn unreachable(cause: impl Into<String>) -> Self {
        Self::new(Failure::Unreachable, cause)
    }

    pub fn refused(cause: impl Into<String>) -> Self {
        Self::new(Failure::Refused, cause)
    }

    /// Names the host, unless a lower layer already has.
    pub fn on(mut self, host: &str) -> Self {
        self.host.get_or_insert_with(|| host.to_owned());
        self
    }

    /// Names the file and line, unless a lower layer already has.
    pub fn at(mut self, location: &Location) -> Self {
        self.location.get_or_insert_with(|| location.clone());
        self
    }

    pub fn lacking(self, gap: Gap) -> Self {
        Self { gap: Some(gap), ..self }
    }

    /// Says what to do next.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}: ")?;
        }
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.cause)?;
        match &self.hint {
            Some(hint) => write!(f, "\n  hint: {hint}"),
            None => Ok(()),
        }
    }
}

impl std::error::Error for Error {}

impl serde::Serialize for Error {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl From<Error> for Vec<Error> {
    fn from(error: Error) -> Self {
        vec![error]
    }
}

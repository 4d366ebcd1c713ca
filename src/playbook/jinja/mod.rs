//! Jinja as Ansible speaks it, on minijinja.

mod addresses;
mod arguments;
mod budget;
mod collections;
mod compile;
mod context;
mod crypt;
mod depth;
mod derived;
mod encodings;
mod functions;
mod json;
mod layout;
mod library;
mod link;
mod lookups;
mod markup;
mod methods;
mod missing;
mod mutable;
mod operators;
mod paths;
mod predicates;
mod random;
mod scalars;
mod sequences;
mod strings;
mod tables;
mod time;
mod versions;
mod yaml;

use std::error::Error as _;
use std::fmt;

use minijinja::ErrorKind;

pub use collections::entries;
pub use compile::{Dialect, compile, program};
pub use context::Context;
pub use lookups::items;
pub use missing::{plain, required};

use crate::model::Error;

type Result<T = minijinja::Value> = std::result::Result<T, minijinja::Error>;

fn invalid(cause: impl Into<String>) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.into())
}

/// Carries one of our errors through minijinja; `describe` takes it out again.
fn raise(error: Error) -> minijinja::Error {
    minijinja::Error::from(ErrorKind::InvalidOperation).with_source(error)
}

/// minijinja has no public way to give an error a line, so this wrapper holds it.
#[derive(Debug)]
struct OnLine(Error, usize);

impl fmt::Display for OnLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.1)
    }
}

impl std::error::Error for OnLine {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

fn raise_on_line(error: Error, line: usize) -> minijinja::Error {
    minijinja::Error::from(ErrorKind::SyntaxError).with_source(OnLine(error, line))
}

/// The line within the template, or 0. minijinja stops counting at 65,535.
fn line(error: &minijinja::Error) -> usize {
    let attached = || Some(error.source()?.downcast_ref::<OnLine>()?.1);
    error.line().or_else(attached).filter(|line| *line < u16::MAX.into()).unwrap_or(0)
}

/// What `error` carries of that type.
fn carried<T: std::error::Error + 'static>(error: &minijinja::Error) -> Option<&T> {
    std::iter::successors(error.source(), |cause| (*cause).source()).find_map(|cause| cause.downcast_ref())
}

fn describe(error: &minijinja::Error) -> Error {
    let ours = carried::<Error>(error).cloned().or_else(|| carried(error).map(missing::Missing::error));
    ours.unwrap_or_else(|| match (error.kind(), error.detail()) {
        (_, Some("recursion limit exceeded")) => Error::input("macros or recursive loops nest too deeply"),
        (ErrorKind::SyntaxError, Some(detail)) => Error::input(format!("invalid template: {detail}")),
        (ErrorKind::InvalidOperation, Some(detail)) => Error::input(detail),
        (kind, Some(detail)) => Error::input(format!("{kind}: {detail}")),
        (kind, None) => Error::input(kind.to_string()),
    })
}

//! Start scripts: what they would hand to Kafka's JVM, found without running them.

mod command;
mod expand;
mod follow;
mod parse;
mod syntax;
mod test;
#[cfg(test)]
pub mod tests;
mod value;
mod word;

pub use follow::{Disk, Handover, Reading, follow};
pub(super) use syntax::ESCAPED_IN_QUOTES;
pub use syntax::Quoting;
pub use value::{Origin, Piece, UNKNOWN, Value};

use std::ops::Range;

/// Puts `text` in the place of literal text, so that the shell takes it as it is.
pub fn replace(bytes: &[u8], place: Range<usize>, quoting: Quoting, text: &str) -> Vec<u8> {
    super::lines::replace(bytes, place, quoting.spell(text).as_bytes())
}

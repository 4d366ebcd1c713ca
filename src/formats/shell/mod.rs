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
pub use syntax::Quoting;
pub use value::{Origin, Piece, UNKNOWN, Value};

use std::ops::Range;

/// Puts `text` in the place of literal text, so that the shell takes it as it is.
pub fn replace(bytes: &[u8], place: Range<usize>, quoting: Quoting, text: &str) -> Vec<u8> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c));
    let escaped = || text.chars().flat_map(|c| "\"\\`$".contains(c).then_some('\\').into_iter().chain([c]));
    let written = match quoting {
        Quoting::Bare if is_plain => text.to_owned(),
        Quoting::Bare => format!("\"{}\"", escaped().collect::<String>()),
        Quoting::Double => escaped().collect(),
        Quoting::Single => text.replace('\'', r"'\''"),
    };
    super::lines::replace(bytes, place, written.as_bytes())
}

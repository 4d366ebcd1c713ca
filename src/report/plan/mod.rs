//! A plan for people. `outline` decides what is said; `text` and `document` only lay it out.

mod diffs;
mod document;
mod grid;
mod names;
mod outline;
#[cfg(test)]
mod tests;
mod text;
mod units;

pub use document::document;
pub use text::text;

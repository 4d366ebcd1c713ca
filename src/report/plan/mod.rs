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

pub use diffs::is_context;
pub use document::document;
pub use names::FEW;
pub use text::text;

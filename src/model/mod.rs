//! The data that every layer shares.

mod error;
mod secret;

pub use error::{Error, Failure, Location, Result, nearest};
pub use secret::Secret;

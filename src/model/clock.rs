//! The time that playbooks see. It stands still, so that a preview and its apply render the same bytes.

use std::sync::OnceLock;

use jiff::Timestamp;

use super::{Error, Result};

static NOW: OnceLock<Timestamp> = OnceLock::new();

pub fn now() -> Timestamp {
    *NOW.get_or_init(Timestamp::now)
}

/// Sets it to what an earlier run's `now` printed. It must not have been read yet.
pub fn restore(time: &str) -> Result<()> {
    let is_set = time.parse().is_ok_and(|time: Timestamp| *NOW.get_or_init(|| time) == time);
    let error = || Error::input(format!("the clock cannot be set to the saved plan's `{time}`")).hint("save it again");
    is_set.then_some(()).ok_or_else(error)
}

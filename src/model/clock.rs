//! The time that playbooks see. It stands still, so that a preview and its apply render the same bytes.

use std::sync::OnceLock;

use jiff::Timestamp;

pub fn now() -> Timestamp {
    static NOW: OnceLock<Timestamp> = OnceLock::new();
    *NOW.get_or_init(Timestamp::now)
}

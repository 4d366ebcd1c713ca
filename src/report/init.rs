//! What `kmend init` found and wrote.

use super::{Report, plain};
use crate::model::Result;

impl Report {
    pub fn initialized(self, found: &[String], [inventory, playbook]: [&str; 2]) -> Result<()> {
        let data = serde_json::json!({ "version": 1, "found": found, "inventory": inventory, "playbook": playbook });
        let text = || format!("{}\nWrote {inventory} and {playbook}. Next: kmend plan\n", plain(&found.join("\n")));
        self.result(&data, &[], text)
    }
}

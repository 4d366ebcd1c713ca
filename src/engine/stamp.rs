//! What a run's journal says about the run itself.

use std::collections::HashSet;
use std::path::Path;
use std::process::{Command, Stdio};

use super::site::{Options, Site};
use crate::host::RunStamp;
use crate::model::Plan;
use crate::playbook::Playbook;

pub(super) fn stamp(options: &Options, playbook: Option<&Playbook>) -> RunStamp {
    let at = jiff::Timestamp::now();
    let user = whoami::username().unwrap_or("someone".to_owned());
    // The variables of a built-in playbook are kept with the inventory.
    let source = options.playbook.as_deref().or(options.inventory.first().map(Path::new));
    let may_write = playbook.is_some() && options.command != "plan";
    RunStamp {
        id: format!("{}-{:04x}", at.strftime("%Y%m%dT%H%M%SZ"), rand::random::<u16>()),
        by: format!("{user}@{}", gethostname::gethostname().to_string_lossy()),
        at,
        command: Some(options.command.clone()),
        playbook: options.playbook.as_ref().map(|path| path.display().to_string()),
        commit: source.filter(|_| may_write).and_then(git_commit),
        ..RunStamp::default()
    }
}

impl Site {
    /// Completes the stamp, ahead of the first write.
    pub(super) fn stamp_run(&mut self, plan: &Plan) {
        let kafka_hosts: HashSet<&String> = self.kafka_hosts.iter().collect();
        let others = plan.hosts.iter().filter(|host| !host.changes.is_empty() && !kafka_hosts.contains(&host.name));
        self.stamp.other_hosts = others.map(|host| host.name.clone()).collect();
        self.roller.stamp = self.stamp.clone();
    }
}

/// The commit of the checkout that holds `path`, if git knows of one.
fn git_commit(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "status", "--porcelain=v2", "--branch"]).stdin(Stdio::null());
    let output = git.current_dir(if path.is_dir() { &path } else { path.parent()? }).output().ok()?;
    commit_of(&String::from_utf8_lossy(&output.stdout))
}

fn commit_of(status: &str) -> Option<String> {
    let commit = status.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|it| *it != "(initial)")?;
    Some(format!("{commit}{}", if status.lines().all(|line| line.starts_with('#')) { "" } else { "-dirty" }))
}

#[cfg(test)]
mod tests {
    use super::commit_of;

    #[test]
    fn a_checkout_with_changes_is_told_from_its_commit() {
        let clean = "# branch.oid 1f2e\n# branch.head main\n";
        assert_eq!(commit_of(clean).unwrap(), "1f2e");
        assert_eq!(commit_of(&format!("{clean}? group_vars/\n")).unwrap(), "1f2e-dirty");
        assert_eq!([commit_of("# branch.oid (initial)\n? site.yml\n"), commit_of("")], [None, None]);
    }
}

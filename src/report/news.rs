//! Tells a webhook about drift when the state changes. What it was last told is kept on this machine.

use std::path::PathBuf;

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::drift::{heading, problems, remarks, totals};
use super::metrics::replace;
use super::{Webhook, plain};
use crate::model::{Difference, Drift, Error, Result, some_of};

const VERSION: u32 = 1;

/// Digests, which are empty if there was nothing.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct State {
    version: u32,
    wrong: String,
    corrected: String,
    /// The lines about corrections that a failed post did not deliver. No later run finds those again.
    missed: Vec<String>,
}

impl State {
    /// Counts and times are left out, since they move while nothing happens.
    fn of(drift: &Drift) -> Self {
        let line = |it: &Difference| {
            let why = it.left.as_ref().map(|left| left.kind.name());
            format!("{:?} {} {} {why:?} {}", it.host, it.kind.name(), it.target, it.keeps_coming_back())
        };
        let errors = drift.errors.iter().map(|error| format!("{:?} {}", error.host, error.failure as u8));
        let guards = drift.guards.iter().map(|trip| format!("{:?} {}", trip.host, trip.waiver()));
        let digest = |mut lines: Vec<String>| {
            lines.sort();
            if lines.is_empty() { String::new() } else { hex::encode(Sha256::digest(lines.join("\n"))) }
        };
        Self {
            version: VERSION,
            wrong: digest(drift.drift.iter().map(line).chain(errors).chain(guards).collect()),
            corrected: digest(drift.corrected.iter().map(line).chain(drift.restarted.iter().cloned()).collect()),
            missed: Vec::new(),
        }
    }

    fn is_news_after(&self, last: &Self) -> bool {
        self.wrong != last.wrong
            || !last.missed.is_empty()
            || !self.corrected.is_empty() && self.corrected != last.corrected
    }
}

pub struct News {
    webhook: Webhook,
    file: PathBuf,
}

impl News {
    /// `check` is whatever tells this check from others that use the webhook.
    pub fn open(webhook: Webhook, check: &str) -> Result<Self> {
        let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
        let folder = named.or(std::env::home_dir().map(|home| home.join(".local/state"))).unwrap_or_default();
        let folder = folder.join("kmend");
        std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder)).map_err(|error| {
            Error::input(format!("--webhook cannot keep its state in {}: {}", folder.display(), error.kind()))
                .hint("set XDG_STATE_HOME to a folder that this user may write to")
        })?;
        let name = hex::encode(&Sha256::new().chain_update(webhook.digest()).chain_update(check).finalize()[..8]);
        Ok(Self { webhook, file: folder.join(format!("drift-{name}.json")) })
    }

    /// A post that fails leaves the old state, so that the next run tries again.
    pub async fn tell(&self, subject: &str, drift: &Drift) -> Result<()> {
        let last = std::fs::read(&self.file).ok().and_then(|bytes| serde_json::from_slice::<State>(&bytes).ok());
        let (mut last, mut now) = (last.filter(|last| last.version == VERSION).unwrap_or_default(), State::of(drift));
        if now.is_news_after(&last) {
            last.missed =
                lines("Corrected", &drift.corrected).chain(last.missed).collect::<IndexSet<_>>().into_iter().collect();
            let mut message = vec![format!("kmend drift, {subject}: {}", totals(drift))];
            message.extend(problems(drift).iter().map(|error| format!("Error: {error}")));
            message.extend(lines("Drift", &drift.drift).chain(last.missed.iter().cloned()));
            if !self.webhook.post(&message).await {
                now = State { version: VERSION, ..last };
            }
        }
        replace(&self.file, &serde_json::json!(now).to_string())
            .map_err(|error| Error::task(format!("--webhook cannot write {}: {error}", self.file.display())))
    }
}

/// Names and no values: a channel has more readers than a host.
fn lines(title: &str, differences: &[Difference]) -> impl Iterator<Item = String> {
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for it in differences {
        groups.entry((heading(it), remarks(it))).or_default().push(it.host.as_deref().unwrap_or("the cluster"));
    }
    groups.into_iter().map(move |((heading, remarks), hosts)| {
        let remarks: String = remarks.iter().map(|remark| format!("; {remark}")).collect();
        plain(&format!("{title} on {}: {heading}{remarks}", some_of(hosts)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::DriftKind;

    #[test]
    fn only_a_change_of_state_is_news() {
        let one = |target: &str, detail: &str| vec![Difference::new(Some("b1"), DriftKind::Leaders, target, detail)];
        let drifted = |target, detail| Drift { drift: one(target, detail), ..Drift::default() };
        let corrected = || Drift { corrected: one("a", ""), ..Drift::default() };
        let down = |cause: &str| Drift::failed(vec![Error::unreachable(cause).on("b1")]);
        let ticks = [
            (Drift::default(), false),
            (drifted("a", "2 partitions"), true),
            (drifted("a", "3 partitions"), false),
            (drifted("b", "3 partitions"), true),
            (corrected(), true),
            (corrected(), false),
            (Drift::default(), false),
            (corrected(), true),
            (down("refused"), true),
            (down("timed out"), false),
            (Drift::default(), true),
        ];
        let mut last = State::default();
        for (tick, (drift, is_news)) in ticks.iter().enumerate() {
            let now = State::of(drift);
            assert_eq!(now.is_news_after(&last), *is_news, "tick {tick}");
            last = now;
        }
    }
}

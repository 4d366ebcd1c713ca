//! `--window` and `--webhook`, for a run that nobody sits beside.

use super::common::{Hosts, command_name};
use super::session::Session;
use crate::engine::{Options, Site};
use crate::model::{Applied, Plan, Result, count, some_of};
use crate::playbook::Playbook;
use crate::report::{Webhook, summary};
use crate::roll::{Window, Windows};

#[derive(clap::Args)]
pub struct WatchFlags {
    /// Begin a wave only at these times, such as 'Sat 02:00-05:00 Europe/Berlin'; may be repeated
    #[arg(long, value_name = "WINDOW")]
    pub window: Vec<Window>,
    /// Post Slack-compatible JSON here when the state changes; @FILE keeps the URL out of the process list
    #[arg(long, value_name = "URL")]
    pub webhook: Option<String>,
}

#[derive(Default)]
pub struct Watch {
    windows: Windows,
    pub webhook: Option<Webhook>,
}

impl WatchFlags {
    pub fn check(self) -> Result<Watch> {
        let webhook = self.webhook.as_deref().map(Webhook::open).transpose()?;
        Ok(Watch { windows: Windows(self.window), webhook })
    }
}

impl Watch {
    /// Opens the hosts for a run that keeps to these flags.
    pub fn open(self, hosts: Hosts, playbook: Playbook, mut options: Options) -> Result<(Site, Session)> {
        options.hooks.windows = self.windows.clone();
        let (site, mut session) = hosts.open(Some(playbook), options)?;
        session.watch = self;
        Ok((site, session))
    }

    /// A plan with restarts is not begun outside the window, so that it is not left half made for days.
    pub fn admit(&self, plan: &Plan) -> Result<()> {
        if plan.waves.is_empty() { Ok(()) } else { self.windows.check() }
    }

    pub async fn began(&self, plan: &Plan) {
        let busy: Vec<&str> = plan.hosts.iter().filter(|host| host.has_work()).map(|host| &*host.name).collect();
        let hosts = if busy.is_empty() { "the cluster".to_owned() } else { some_of(&busy) };
        self.tell(format!("began on {hosts}, with {} of restarts", count(plan.waves.len(), "wave")), Vec::new()).await;
    }

    pub async fn ended(&self, applied: &Applied) {
        let summary = console::strip_ansi_codes(summary(applied).trim_end()).into_owned();
        self.tell(format!("ended. {summary}"), applied.errors.iter().map(ToString::to_string).collect()).await;
    }

    async fn tell(&self, news: String, mut lines: Vec<String>) {
        if let Some(webhook) = &self.webhook {
            let machine = gethostname::gethostname();
            lines.insert(0, format!("kmend {} from {} {news}", command_name(), machine.to_string_lossy()));
            webhook.post(&lines).await;
        }
    }
}

//! A play's hosts and batches.

use std::sync::Arc;

use super::site::{Site, settled};
use crate::model::{Error, Result};
use crate::modules::strings;
use crate::playbook::{Play, ScopeRequest, Step, Task};

pub struct Program {
    /// As far as they are known before any host is.
    pub tasks: Vec<Arc<Task>>,
    pub hosts: Arc<[String]>,
    /// `--limit` left some of the play's hosts out.
    pub is_limited: bool,
    /// The sizes of the batches; the last one repeats.
    serial: Vec<usize>,
}

impl Program {
    pub fn new(site: &Site, play: &Play, all_hosts: &[String]) -> Result<Self> {
        let hosts = site.limited(all_hosts);
        let mut tasks = Vec::new();
        let handlers = play.handlers.iter().map(|(_, handler)| Step::Task(handler.task.clone()));
        play.steps.iter().cloned().chain(handlers).for_each(|step| step.collect_tasks(&mut tasks));

        let scope = site.variables.scope(ScopeRequest { play: Some(play), ..Default::default() });
        let sizes = play.serial.as_ref().map(|serial| settled(scope.render(serial))).transpose()?.flatten();
        let sizes = sizes.filter(|sizes| !sizes.is_none()).as_ref().map(strings).unwrap_or_default();
        let serial = sizes
            .iter()
            .map(|size| batch_size(size, hosts.len()).map_err(|it| it.at(&play.location)))
            .collect::<Result<_>>()?;
        Ok(Self { tasks, is_limited: hosts.len() < all_hosts.len(), hosts: hosts.into(), serial })
    }

    /// The batch that Ansible would give a host, whatever order kmend takes them in.
    pub fn batch_of(&self, host: &str) -> usize {
        let (mut ahead, mut batch) = (self.hosts.iter().take_while(|other| *other != host).count(), 0);
        while let Some(rest) = ahead.checked_sub(self.batch_size(batch)) {
            (ahead, batch) = (rest, batch + 1);
        }
        batch
    }

    /// The most hosts that `serial` lets into a batch, counted from 0.
    pub fn batch_size(&self, batch: usize) -> usize {
        self.serial.get(batch).or(self.serial.last()).copied().unwrap_or(usize::MAX)
    }
}

fn batch_size(text: &str, hosts: usize) -> Result<usize> {
    let size = match text.trim().strip_suffix('%') {
        Some(percent) => percent.parse::<usize>().map(|percent| (hosts.saturating_mul(percent) / 100).max(1)),
        None => text.trim().parse().map(|size| if size == 0 { usize::MAX } else { size }),
    };
    size.map_err(|_| Error::input(format!("`serial` must be a number or a percentage, not `{text}`")))
}

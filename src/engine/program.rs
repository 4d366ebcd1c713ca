//! A play as one list of instructions, which all its hosts go through in order.

use std::sync::Arc;

use super::site::{Site, settled};
use crate::model::{Error, Result};
use crate::modules::strings;
use crate::playbook::{Play, ScopeRequest, Step, Task};

#[derive(Clone)]
pub enum Instruction {
    GatherFacts,
    Task(Arc<Task>),
    Handler {
        index: usize,
        task: Arc<Task>,
        is_last_flush: bool,
    },
    /// The barrier that ends every play.
    End,
}

impl Instruction {
    pub fn task(&self) -> Option<&Task> {
        match self {
            Self::Task(task) | Self::Handler { task, .. } => Some(task),
            _ => None,
        }
    }
}

pub struct Program {
    pub instructions: Vec<Instruction>,
    pub hosts: Arc<[String]>,
    /// `--limit` left some of the play's hosts out.
    pub is_limited: bool,
    /// The sizes of the batches; the last one repeats.
    serial: Vec<usize>,
}

impl Program {
    pub fn new(site: &Site, play: &Play, all_hosts: &[String]) -> Result<Self> {
        let hosts = site.limited(all_hosts);
        let last_flush = play.steps.iter().rposition(|step| matches!(step, Step::FlushHandlers));
        let mut instructions = vec![Instruction::GatherFacts];
        for (position, step) in play.steps.iter().enumerate() {
            let is_last_flush = Some(position) == last_flush;
            match step {
                Step::Task(task) => instructions.push(Instruction::Task(task.clone())),
                Step::FlushHandlers => instructions.extend(
                    play.handlers.iter().cloned().enumerate().map(|(index, task)| Instruction::Handler {
                        index,
                        task,
                        is_last_flush,
                    }),
                ),
            }
        }
        instructions.push(Instruction::End);

        let scope = site.variables.scope(ScopeRequest { play: Some(play), ..Default::default() });
        let sizes = play.serial.as_ref().map(|serial| settled(scope.render(serial))).transpose()?.flatten();
        let sizes = sizes.filter(|sizes| !sizes.is_none()).as_ref().map(strings).unwrap_or_default();
        let serial = sizes
            .iter()
            .map(|size| batch_size(size, hosts.len()).map_err(|it| it.at(&play.location)))
            .collect::<Result<_>>()?;
        Ok(Self { instructions, is_limited: hosts.len() < all_hosts.len(), hosts: hosts.into(), serial })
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

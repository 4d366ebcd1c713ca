//! The pause before a task's next try, or a loop's next item.

use super::driver::Engine;
use crate::host::Commit;
use crate::model::Result;

impl Engine {
    pub(super) async fn pause_for_retries(&mut self, group: &[usize]) -> Result<()> {
        let mut longest = None;
        for &host in group {
            let run = &mut self.runs[host];
            if let Some(pause) = run.thread.task.pause.take() {
                longest = longest.max(Some(pause));
                let what = match run.thread.task.tries {
                    0 => format!("the next item in {} s", pause.as_secs()),
                    tries => format!("trying again in {} s, after try {tries}", pause.as_secs()),
                };
                self.site.events.waiting(&run.name, what);
                self.look_anew(host).await?;
            }
        }
        if let Some(pause) = longest {
            tokio::time::sleep(pause).await;
            self.site.interrupt.check()?;
        }
        Ok(())
    }

    /// Forgets what may move during a pause. Files count once something other than kmend is expected to change them.
    pub(super) async fn look_anew(&mut self, host: usize) -> Result<()> {
        let run = &mut self.runs[host];
        if !run.after_opaque {
            self.site.fleet.forget_probes(&run.name);
            return Ok(());
        }
        if let Some(plan) = self.plan.as_ref().filter(|_| run.commits == 0) {
            // As at a first barrier, this is the last chance to tell that a file is not as it was reviewed.
            let later = plan[host].staged.writes().map(|(target, edit)| (target.clone(), edit.clone())).collect();
            let check = Commit { admin: run.admin.clone(), later, ..Commit::default() };
            run.commits += 1;
            if !check.is_empty() {
                Box::pin(check.write(&self.site.fleet.host(&run.name)?.remote, &self.site.stamp, run.commits)).await?;
            }
        }
        self.site.fleet.forget(&run.name);
        Ok(())
    }
}

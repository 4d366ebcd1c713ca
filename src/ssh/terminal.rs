//! Puts questions to the person at the terminal, one at a time.

use std::sync::Arc;

use tokio::sync::Mutex;

use crate::model::Secret;

/// Asks the person at the terminal. Calls may block, and never overlap.
pub trait Prompt: Send + Sync {
    fn secret(&self, question: &str) -> Option<Secret>;
    fn confirm(&self, question: &str) -> bool;
}

pub struct Terminal(Arc<Mutex<Arc<dyn Prompt>>>);

impl Terminal {
    pub fn new(prompt: Arc<dyn Prompt>) -> Self {
        Self(Arc::new(Mutex::new(prompt)))
    }

    pub async fn secret(&self, question: String) -> Option<Secret> {
        self.ask(move |prompt| prompt.secret(&question)).await
    }

    pub async fn confirm(&self, question: String) -> bool {
        self.ask(move |prompt| prompt.confirm(&question)).await
    }

    async fn ask<T: Default + Send + 'static>(&self, ask: impl FnOnce(&dyn Prompt) -> T + Send + 'static) -> T {
        // The thread owns the lock, so a caller that gives up does not let a second question in.
        let prompt = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || ask(prompt.as_ref())).await.unwrap_or_default()
    }
}

//! Asks the person at the terminal.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};

use console::Term;

use crate::model::Secret;
use crate::report::{Progress, plain};
use crate::ssh::Prompt;

static MAY_ASK: AtomicBool = AtomicBool::new(true);

#[derive(Clone)]
pub struct Terminal(Progress);

impl Terminal {
    pub fn open(progress: &Progress) -> Option<Self> {
        let is_there = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        (is_there && MAY_ASK.load(Ordering::Relaxed)).then(|| Self(progress.clone()))
    }

    /// From now on kmend acts as it would under a timer.
    pub fn forbid() {
        MAY_ASK.store(false, Ordering::Relaxed);
    }
}

impl Prompt for Terminal {
    fn secret(&self, question: &str) -> Option<Secret> {
        self.0.suspend(|| {
            Term::stderr().write_str(&format!("{}: ", plain(question))).ok()?;
            Term::stderr().read_secure_line().ok().map(Secret::new)
        })
    }

    fn confirm(&self, question: &str) -> bool {
        self.0.suspend(|| {
            let mut answer = String::new();
            let asked = Term::stderr().write_str(&format!("{} Only `yes` goes on: ", plain(question)));
            asked.and_then(|()| std::io::stdin().read_line(&mut answer)).is_ok() && answer.trim() == "yes"
        })
    }
}

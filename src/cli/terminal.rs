//! Asks the person at the terminal.

use std::io::IsTerminal;

use console::Term;

use crate::model::Secret;
use crate::report::{Progress, plain};
use crate::ssh::Prompt;

#[derive(Clone)]
pub struct Terminal(Progress);

impl Terminal {
    pub fn open(progress: &Progress) -> Option<Self> {
        (std::io::stdin().is_terminal() && std::io::stderr().is_terminal()).then(|| Self(progress.clone()))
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

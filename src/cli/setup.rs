//! What must be known before any of the user's files is read: `ansible.cfg` and the vault's passwords.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::terminal::Terminal;
use crate::model::{Error, Result};
use crate::playbook::{Config, vault};
use crate::report::Progress;
use crate::ssh::Prompt;

#[derive(clap::Args)]
pub struct Setup {
    /// Read a vault's password from this file, or from what it prints if it is executable
    #[arg(long, alias = "vault-pass-file", value_name = "FILE")]
    vault_password_file: Vec<PathBuf>,
    /// A vault's password file, or `prompt`, with an optional label
    #[arg(long, value_name = "[LABEL@]FILE")]
    vault_id: Vec<String>,
    /// Ask for a vault's password
    #[arg(short = 'J', long, alias = "ask-vault-password")]
    ask_vault_pass: bool,
}

/// In place of a file, these mean that the password is asked for.
const PROMPTS: [&str; 2] = ["prompt", "prompt_ask_vault_pass"];

fn label_and_source(vault_id: &str) -> (&str, &str) {
    vault_id.split_once('@').unwrap_or(("default", vault_id))
}

impl Setup {
    pub fn asks_for_a_password(&self) -> bool {
        self.ask_vault_pass || self.vault_id.iter().any(|id| PROMPTS.contains(&label_and_source(id).1))
    }

    /// Reads and asks only the first time.
    pub fn config(&self) -> Result<&'static Config> {
        static DONE: OnceLock<Result<&Config>> = OnceLock::new();
        DONE.get_or_init(|| self.run()).clone()
    }

    fn run(&self) -> Result<&'static Config> {
        let (config, progress) = (Config::activate()?, Progress::new(false));
        if config.passed_over {
            progress.events().done("ansible.cfg", "not read, since anyone can write to this folder");
        }
        for file in self.vault_password_file.iter().chain(&config.vault_password_file) {
            vault::add_password_file(file, "default")?;
        }
        let ask = |question: &str| {
            let password = Terminal::open(&progress).and_then(|terminal| terminal.secret(question));
            let error = || {
                Error::input("asking for a vault's password needs a terminal").hint("use --vault-password-file instead")
            };
            vault::add_password(password.ok_or_else(error)?.expose().trim().as_bytes())
        };
        for id in config.vault_ids.iter().chain(&self.vault_id) {
            match label_and_source(id) {
                (label, source) if PROMPTS.contains(&source) => ask(&format!("Vault password ({label})"))?,
                // The shell leaves a `~` after the label as it is.
                (label, file) => match file.strip_prefix("~/").zip(std::env::home_dir()) {
                    Some((file, home)) => vault::add_password_file(&home.join(file), label)?,
                    None => vault::add_password_file(Path::new(file), label)?,
                },
            }
        }
        if self.ask_vault_pass || config.ask_vault_pass {
            ask("Vault password")?;
        }
        Ok(config)
    }
}

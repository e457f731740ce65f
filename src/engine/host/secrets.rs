//! Keeps secrets out of the journal.
//!
//! A key that a person or the model wrote has to reach the file or command that it was meant for,
//! so its text goes to a file beside the journal, which no export includes.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use anyhow::Result;

use crate::config::Config;
use crate::context::{PLACEHOLDER, Redactor};
use crate::domain::RunId;
use crate::engine::Agent;
use crate::exec::is_credential;

const VAULT: &str = "secrets";

pub struct Secrets {
    pub redactor: Redactor,
    vault: PathBuf,
}

impl Secrets {
    pub fn new(agent: &Agent, config: &Config, run: &RunId) -> Self {
        let keys = config.key_variables();
        // `AUTH_MODE=disabled` and a socket's path are named like secrets, and are none.
        let looks_random = |value: &str| {
            !value.starts_with('/')
                && (value.len() >= 16 || value.contains(|c: char| c.is_ascii_digit()))
        };
        let variables = agent
            .variables
            .0
            .clone()
            .into_iter()
            .chain(config.dot_env());
        let known = variables.filter(|(name, value)| {
            keys.contains(name) || is_credential(name, value) && looks_random(value)
        });
        Self {
            redactor: Redactor::new(known.map(|(_, value)| value.trim().to_owned())),
            vault: agent.dirs.run(run).join(VAULT),
        }
    }

    pub fn copy(agent: &Agent, from: &RunId, to: &RunId) -> Result<()> {
        let [from, to] = [from, to].map(|run| agent.dirs.run(run).join(VAULT));
        Ok(from
            .exists()
            .then(|| fs::copy(from, to))
            .transpose()
            .map(drop)?)
    }

    /// `text` without its secrets, which [`Secrets::restore`] can put back.
    pub fn keep(&self, text: &str) -> Result<String> {
        let clean = self.redactor.redact(text);
        if clean != text {
            let mut vault = File::options()
                .append(true)
                .create(true)
                .mode(0o600)
                .open(&self.vault)?;
            writeln!(vault, "{text}")?;
            vault.sync_data()?;
        }
        Ok(clean.into_owned())
    }

    /// Puts back the secrets that were kept, and those that `file` holds.
    pub fn restore(&self, text: &str, file: &str) -> String {
        if !text.contains(PLACEHOLDER) {
            return text.to_owned();
        }
        self.redactor.restore(
            &self.redactor.restore(text, file),
            &fs::read_to_string(&self.vault).unwrap_or_default(),
        )
    }
}

//! Providers' keys: the environment, then a trusted repository's `.env`, then the OS keyring.

use anyhow::Result;
use secrecy::SecretString;

use super::Config;
use super::file::read_limited;
use crate::domain::{Model, Problem};

const KEYRING_SERVICE: &str = "codeagent";
const OVERRIDE: &str = "CODEAGENT_API_KEY";
const SEARCH_KEY: &str = "SERPER_API_KEY";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum KeySource {
    #[strum(serialize = "environment")]
    Environment,
    #[strum(serialize = ".env")]
    DotEnv,
    #[strum(serialize = "keyring")]
    Keyring,
}

impl Config {
    /// Nothing from here ever enters a command's environment.
    pub fn dot_env(&self) -> Vec<(String, String)> {
        let text = read_limited(&self.root.join(".env"))
            .ok()
            .flatten()
            .unwrap_or_default();
        // Line by line, so that one that only the application understands hides no other.
        text.lines()
            .flat_map(|line| {
                dotenvy::from_read_iter(line.trim().as_bytes())
                    .flatten()
                    .collect::<Vec<_>>()
            })
            .collect()
    }

    /// Leaves out the keyring, which can take time and show a dialog.
    pub fn plain_key(&self, variable: &str) -> Option<(SecretString, KeySource)> {
        let from_file = || {
            self.dot_env()
                .into_iter()
                .rfind(|(name, value)| name == variable && !value.is_empty())
        };
        match self.variables.get(variable) {
            Some(key) => Some((key.into(), KeySource::Environment)),
            None if self.trusted => from_file().map(|(_, key)| (key.into(), KeySource::DotEnv)),
            None => None,
        }
    }

    pub fn find_key(&self, variable: &str) -> Option<(SecretString, KeySource)> {
        let stored = || {
            keyring::Entry::new(KEYRING_SERVICE, variable)
                .and_then(|entry| entry.get_password())
                .ok()
        };
        self.plain_key(variable)
            .or_else(|| Some((stored()?.into(), KeySource::Keyring)))
    }

    /// The override is for the main model's provider, and goes to no other.
    pub fn key_for(&self, model: &Model, main_provider: &str) -> Result<Option<SecretString>> {
        if model.provider == main_provider
            && let Some(key) = self.variables.get(OVERRIDE)
        {
            return Ok(Some(key.into()));
        }
        let Some(variable) = &model.key_variable else {
            return Ok(None);
        };
        let in_file = || self.dot_env().iter().any(|(name, _)| name == variable);
        match self.find_key(variable) {
            Some((key, _)) => Ok(Some(key)),
            None if in_file() && !self.trusted => Err(Problem::usage(
                format!(
                    "{variable} is only in this repository's .env, where it may be the application's own"
                ),
                "`codeagent trust` lets us use it",
            )),
            None => Err(Problem::usage(
                format!("there is no key for {}", model.provider),
                format!(
                    "export {variable}, or store one with `codeagent key set {}`",
                    model.provider
                ),
            )),
        }
    }

    pub fn search_key(&self) -> Option<SecretString> {
        self.plain_key(SEARCH_KEY).map(|(key, _)| key)
    }

    pub fn key_variables(&self) -> Vec<String> {
        let providers = self
            .providers()
            .into_iter()
            .filter_map(|(_, provider)| provider.key_variable);
        providers
            .chain([OVERRIDE, SEARCH_KEY].map(String::from))
            .collect()
    }
}

fn unavailable(variable: &str, error: keyring::Error) -> anyhow::Error {
    Problem::failure(
        format!("the OS keyring cannot be used: {error}"),
        format!("on a machine without one, export {variable}"),
    )
}

pub fn store_key(variable: &str, key: &str) -> Result<()> {
    keyring::Entry::new(KEYRING_SERVICE, variable)
        .and_then(|entry| entry.set_password(key))
        .map_err(|error| unavailable(variable, error))
}

/// Returns whether there was one.
pub fn delete_key(variable: &str) -> Result<bool> {
    match keyring::Entry::new(KEYRING_SERVICE, variable).and_then(|entry| entry.delete_credential())
    {
        Ok(()) => Ok(true),
        Err(keyring::Error::NoEntry) => Ok(false),
        Err(error) => Err(unavailable(variable, error)),
    }
}

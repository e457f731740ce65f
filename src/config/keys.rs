//! Finds providers' keys: in the environment, then a trusted repository's `.env`, then the OS
//! keyring.

use anyhow::Result;
use secrecy::SecretString;

use super::Config;
use super::dirs::REPO_DOT_ENV;
use super::reading::read_or_empty;
use crate::domain::{Model, Problem};

const KEYRING_SERVICE: &str = "codeagent";
/// Replaces the key of the main model's provider, and goes to no other provider.
const MAIN_KEY: &str = "CODEAGENT_API_KEY";
const SEARCH_KEY: &str = "SERPER_API_KEY";

/// Where a key was found.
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
    /// The variables in the repository's `.env`. None of them ever enters a command's environment.
    pub fn dot_env(&self) -> Vec<(String, String)> {
        let text = read_or_empty(&self.root.join(REPO_DOT_ENV));
        let mut variables = Vec::new();
        // Each line is parsed alone, so that one in a syntax unknown to us hides no other.
        for line in text.lines() {
            variables.extend(dotenvy::from_read_iter(line.trim().as_bytes()).flatten());
        }
        variables
    }

    /// Like [`Self::find_key`] without the keyring, which can take time and show a dialog.
    pub fn plain_key(&self, variable: &str) -> Option<(SecretString, KeySource)> {
        if let Some(key) = self.variables.get(variable) {
            return Some((key.into(), KeySource::Environment));
        }
        if !self.trusted {
            return None;
        }
        let (_, key) = self
            .dot_env()
            .into_iter()
            .rfind(|(name, value)| name == variable && !value.is_empty())?;
        Some((key.into(), KeySource::DotEnv))
    }

    /// The key that goes by the name of this variable, from any source.
    pub fn find_key(&self, variable: &str) -> Option<(SecretString, KeySource)> {
        if let Some(found) = self.plain_key(variable) {
            return Some(found);
        }
        let entry = keyring::Entry::new(KEYRING_SERVICE, variable).ok()?;
        let key = entry.get_password().ok()?;
        Some((key.into(), KeySource::Keyring))
    }

    /// The key to send with requests for `model`. `None` if its provider needs none.
    pub fn key_for(&self, model: &Model, main_provider: &str) -> Result<Option<SecretString>> {
        if model.provider == main_provider
            && let Some(key) = self.variables.get(MAIN_KEY)
        {
            return Ok(Some(key.into()));
        }
        let Some(variable) = &model.key_variable else {
            return Ok(None);
        };
        if let Some((key, _)) = self.find_key(variable) {
            return Ok(Some(key));
        }
        let is_in_dot_env = self.dot_env().iter().any(|(name, _)| name == variable);
        if is_in_dot_env && !self.trusted {
            return Err(Problem::usage(
                format!(
                    "{variable} is only in this repository's .env, \
                     where it may be the application's own"
                ),
                "`codeagent trust` lets us use it",
            ));
        }
        let provider = &model.provider;
        Err(Problem::usage(
            format!("there is no key for {provider}"),
            format!("export {variable}, or store one with `codeagent key set {provider}`"),
        ))
    }

    /// The id of the default model of the first provider that has a key, and why it was chosen.
    pub fn model_with_a_key(&self) -> Option<(String, String)> {
        // The keyring is asked only if no provider has a key elsewhere.
        self.first_model_with_a_key(Self::plain_key)
            .or_else(|| self.first_model_with_a_key(Self::find_key))
    }

    fn first_model_with_a_key(
        &self,
        find: impl Fn(&Self, &str) -> Option<(SecretString, KeySource)>,
    ) -> Option<(String, String)> {
        for (provider, entry) in self.providers() {
            if let Some(variable) = &entry.key_variable
                && let Some(model) = &entry.default_model
                && let Some((_, source)) = find(self, variable)
            {
                let why = format!("{variable} is in the {source}");
                return Some((format!("{provider}/{model}"), why));
            }
        }
        None
    }

    /// The key of the web search service.
    pub fn search_key(&self) -> Option<SecretString> {
        self.plain_key(SEARCH_KEY).map(|(key, _)| key)
    }

    /// The names of all variables that may hold one of our keys.
    pub fn key_variables(&self) -> Vec<String> {
        let mut names = Vec::new();
        for (_, provider) in self.providers() {
            if let Some(variable) = provider.key_variable {
                names.push(variable);
            }
        }
        names.push(MAIN_KEY.to_owned());
        names.push(SEARCH_KEY.to_owned());
        names
    }
}

fn keyring_problem(variable: &str, error: keyring::Error) -> anyhow::Error {
    Problem::failure(
        format!("the OS keyring cannot be used: {error}"),
        format!("on a machine without one, export {variable}"),
    )
}

/// Saves a key in the OS keyring.
pub fn store_key(variable: &str, key: &str) -> Result<()> {
    keyring::Entry::new(KEYRING_SERVICE, variable)
        .and_then(|entry| entry.set_password(key))
        .map_err(|error| keyring_problem(variable, error))
}

/// Removes a key from the OS keyring, and returns whether there was one.
pub fn delete_key(variable: &str) -> Result<bool> {
    match keyring::Entry::new(KEYRING_SERVICE, variable).and_then(|entry| entry.delete_credential())
    {
        Ok(()) => Ok(true),
        Err(keyring::Error::NoEntry) => Ok(false),
        Err(error) => Err(keyring_problem(variable, error)),
    }
}

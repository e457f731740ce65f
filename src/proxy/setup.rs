//! What the proxy knows of the user.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::ecosystem::UserSetup;

/// It has no `Debug`, because the variables hold credentials.
#[derive(Clone, Serialize, Deserialize)]
pub struct ProxySetup {
    /// The user's variables. Their PATH leads to nothing that the model could have written.
    pub variables: Vec<(String, String)>,
    pub home: PathBuf,
    /// An empty folder, in which no project's settings can name a registry.
    pub folder: PathBuf,
}

impl ProxySetup {
    /// An empty value counts as none.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        let (_, value) = self.variables.iter().rfind(|(key, _)| key == name)?;
        if value.is_empty() {
            return None;
        }
        Some(value.clone())
    }

    pub fn as_user<T>(&self, read: impl FnOnce(&UserSetup) -> T) -> T {
        let variable = |name: &str| self.variable(name);
        let names = self.variables.iter().map(|(name, _)| name.clone());
        let names: Vec<String> = names.collect();
        read(&UserSetup {
            home: &self.home,
            variable: &variable,
            variable_names: &names,
        })
    }
}

//! What the permission table said about a call.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Scope, is_default};

/// Ordered from the loosest to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Allow,
    Ask,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub decision: Verdict,
    pub rule: String,
    pub reason: String,
    /// What the sandbox opens for this call, should it run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: BTreeSet<Grant>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Reach,
    /// The narrow rules that "always" would save.
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrow_rules: Vec<String>,
    /// It is a package manager's command to install something.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    Network,
    /// Credential folders and secret files become readable.
    Secrets,
    /// The user's own git folder becomes writable, except hooks and settings.
    Git,
}

/// What a call can change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Nothing, and it can run beside others like it.
    Reads,
    /// Nothing, but it has to wait its turn.
    Nothing,
    Files(Vec<PathBuf>),
    #[default]
    Anything,
}

impl Reach {
    /// The files to save around the call.
    pub fn scope(&self) -> Option<Scope> {
        match self {
            Self::Reads | Self::Nothing => None,
            // New rules can bring any file into view.
            Self::Files(paths) if paths.iter().any(|path| path.ends_with(".gitignore")) => {
                Some(Scope::Everything)
            }
            Self::Files(paths) => Some(Scope::Paths(paths.clone())),
            Self::Anything => Some(Scope::Everything),
        }
    }
}

/// A person's answer to an ask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    /// `rules` are allowed for the rest of the run.
    Approve {
        rules: Vec<String>,
    },
    Deny {
        note: Option<String>,
    },
}

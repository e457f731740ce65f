//! What the permission table said about a call.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Scope, is_default};

/// Whether a call may run. Ordered from the loosest to the strictest.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// It runs.
    Allow,
    /// It runs if a person approves.
    Ask,
    /// It does not run.
    Deny,
}

/// The permission table's verdict on one call, with its grounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// Whether the call may run.
    pub decision: Verdict,
    /// The name of the rule that decided.
    pub rule: String,
    /// Why, in words for a person and the model.
    pub reason: String,
    /// What the sandbox opens for this call, should it run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: BTreeSet<Grant>,
    /// What the call can change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reach: Reach,
    /// The rules that would allow just such calls, to be saved if a person answers "always".
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrow_rules: Vec<String>,
    /// Whether the call is a package manager's command to install something.
    #[serde(default, skip_serializing_if = "is_default")]
    pub installs: bool,
    /// The hosts that the call asks for. Once it starts, they are open for the rest of the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Vec<String>,
}

/// Something that the sandbox opens for one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Grant {
    /// The call may use the network.
    Network,
    /// Credential folders and secret files become readable.
    Secrets,
    /// The user's own git folder becomes writable, except hooks and settings.
    Git,
}

/// What a call can change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reach {
    /// Nothing, and it can run beside others like it.
    Reads,
    /// Nothing, but it has to wait its turn.
    Nothing,
    /// Only these files.
    Files(Vec<PathBuf>),
    /// Any file, as a shell command can.
    #[default]
    Anything,
}

impl Reach {
    /// The files to save around the call.
    pub(crate) fn scope(&self) -> Option<Scope> {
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

/// A person's answer to a call that needs approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Answer {
    /// The call may run.
    Approve {
        /// Rules that are allowed for the rest of the run. Empty approves this call only.
        rules: Vec<String>,
    },
    /// The call may not run.
    Deny {
        /// Passed on to the model.
        note: Option<String>,
    },
}

//! The part of a run's settings that follows the settings files, and the part that is its own.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Digest;

/// What the settings files allow and forbid. A run takes it up afresh when it is resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Rights {
    /// `permissions.allow`
    pub allow: Vec<String>,
    /// `permissions.ask`
    pub ask: Vec<String>,
    /// `permissions.deny`
    pub deny: Vec<String>,
    /// `network.allow`
    pub hosts: Vec<String>,
    /// `sandbox.readable`
    pub readable: Vec<PathBuf>,
    /// `sandbox.writable`
    pub writable: Vec<PathBuf>,
    /// `sandbox.hidden`
    pub hidden: Vec<PathBuf>,
    /// Whether the user trusts the repository.
    pub trusted: bool,
    /// Changes with the repository's settings file, and with trust in it.
    pub stamp: Option<Digest>,
}

/// What a person has allowed one run. It holds whatever the settings files come to say.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OwnRights {
    /// The rules that they approved for the run. `permissions.allow` ends with them.
    pub rules: Vec<String>,
    /// The paths that they named. `sandbox.readable` ends with them.
    pub paths: Vec<PathBuf>,
}

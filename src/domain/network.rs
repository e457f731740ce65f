//! The hosts that a run's commands may reach, and those that they have tried.

use serde::{Deserialize, Serialize};

/// The hosts that commands may reach besides the user's registries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    /// From the user's settings: `host`, `host:port` or `*.domain`.
    pub allow: Vec<String>,
    /// Approved for this run.
    pub approved: Vec<String>,
}

/// A command's request to a host.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HostVisit {
    /// `name`, or `name:port` if the port is not 80 or 443.
    pub host: String,
    /// Whether it was let through.
    pub outcome: VisitOutcome,
}

/// What the proxy did with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum VisitOutcome {
    /// It was let through.
    Contacted,
    /// Refused: the host is no registry, and is neither listed nor approved.
    Unlisted,
    /// Refused: it was no download.
    Upload,
    /// Refused: the host's address is private.
    Private,
}

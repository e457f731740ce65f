//! Checks, their results, and the one proof that finishes a run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{TreeId, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub kind: CheckKind,
    pub command: String,
    /// Tried if the program that `command` needs is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<String>,
    /// Where it runs, relative to the root.
    pub dir: PathBuf,
    /// Detected checks run only for packages that changed; given ones always do.
    pub detected: bool,
    pub trusted: bool,
}

impl Check {
    /// See [`CheckResult::advisory`].
    pub fn is_advisory(&self) -> bool {
        self.detected && self.kind != CheckKind::Test
    }
}

/// In the order in which they run: cheap ones first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckKind {
    Lint,
    Types,
    Build,
    /// A given command of no known kind.
    Check,
    Test,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CheckStatus {
    Pass,
    Fail,
    #[default]
    Skipped,
    Unavailable,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
pub struct Counts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Counts {
    pub fn ran(self) -> usize {
        self.passed + self.failed
    }
}

/// Which tree a check ran on, and so what its result shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trial {
    Setup,
    Current,
    Retry,
    Baseline,
    OldTestsOnNewCode,
    NewTestsOnOldCode,
    /// The current tree again, without ignored files that the run made.
    Clean,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct CheckResult {
    pub name: String,
    pub command: String,
    pub status: CheckStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Option<Counts>,
    #[serde(skip_serializing_if = "is_default")]
    pub fixed: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub newly_failing: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub already_failing: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub flaky: Vec<String>,
    /// It failed at the start too, and has got no worse.
    #[serde(skip_serializing_if = "is_default")]
    pub no_worse: bool,
    /// A detected lint, type or build check: it cannot finish a run by itself, and it blocks
    /// one only by getting worse.
    #[serde(skip_serializing_if = "is_default")]
    pub advisory: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
}

impl CheckResult {
    pub fn blocks(&self) -> bool {
        self.status == CheckStatus::Fail && !(self.advisory && self.no_worse)
    }
}

/// All that one pass of the gate found out about one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub tree: TreeId,
    /// Whether `tree` differs from the start.
    pub changed: bool,
    pub checks: Vec<CheckResult>,
    /// Ways in which the tests or checks now demand less than at the start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test_changes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_tests_fail_without_change: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Doubt {
    ChecksFailed,
    AlreadyFailing,
    NoChecks,
    NoChanges,
    TestsChanged,
    Skipped,
}

/// Names a changed tree on which the checks passed. Only [`Report::verdict`] makes one, and the
/// machine refuses a stored one that its own journal does not bear out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified(TreeId);

impl Verified {
    pub fn tree(&self) -> &TreeId {
        &self.0
    }
}

impl Report {
    pub fn verdict(&self, test_changes_accepted: bool) -> Result<Verified, Doubt> {
        let blocking = || self.checks.iter().filter(|check| check.blocks());
        let decisive = |status| {
            self.checks
                .iter()
                .any(|c| !c.advisory && c.status == status)
        };
        if blocking().any(|check| !check.no_worse) {
            Err(Doubt::ChecksFailed)
        } else if blocking().next().is_some() {
            Err(Doubt::AlreadyFailing)
        } else if !self.changed {
            Err(Doubt::NoChanges)
        } else if !self.test_changes.is_empty() && !test_changes_accepted {
            Err(Doubt::TestsChanged)
        } else if !decisive(CheckStatus::Pass) || decisive(CheckStatus::Unavailable) {
            Err(Doubt::NoChecks)
        } else {
            Ok(Verified(self.tree.clone()))
        }
    }
}

//! The verdict of the gate, which runs a project's checks before a run may finish.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CheckStatus, Counts, Obstacle, TreeId, is_default};

/// What the gate concluded about one check, from all its trials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckResult {
    /// The check's name.
    pub name: String,
    /// Its command.
    pub command: String,
    /// How it turned out on the changed files.
    pub status: CheckStatus,
    /// Its tests, if its output is a test runner's.
    #[serde(skip_serializing_if = "is_default")]
    pub counts: Option<Counts>,
    /// Tests that failed at the start, and pass now.
    #[serde(skip_serializing_if = "is_default")]
    pub fixed: Vec<String>,
    /// Tests that fail now, and did not at the start.
    #[serde(skip_serializing_if = "is_default")]
    pub newly_failing: Vec<String>,
    /// Tests that fail now, as they did at the start.
    #[serde(skip_serializing_if = "is_default")]
    pub already_failing: Vec<String>,
    /// Tests that failed, and passed when run again.
    #[serde(skip_serializing_if = "is_default")]
    pub flaky: Vec<String>,
    /// It failed at the start too, and has got no worse.
    #[serde(skip_serializing_if = "is_default")]
    pub no_worse: bool,
    /// It cannot finish a run by itself, and blocks one only by getting worse. Detected lint, type
    /// and build checks are such.
    #[serde(skip_serializing_if = "is_default")]
    pub advisory: bool,
    /// The part of its output that shows the failure, or why it did not run.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
    /// It fails only as it did at the start, and a person has accepted that.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: bool,
    /// The model added it to the run's checks.
    #[serde(skip_serializing_if = "is_default")]
    pub added: bool,
    /// The restriction of ours that the check seems to have run into.
    #[serde(skip_serializing_if = "is_default")]
    pub obstacle: Option<Obstacle>,
}

impl CheckResult {
    /// Whether it keeps the run from finishing.
    pub fn blocks(&self) -> bool {
        let is_excused = self.no_worse && (self.advisory || self.accepted);
        self.status == CheckStatus::Fail && !is_excused
    }

    /// Whether the change has broken it.
    pub fn is_worse(&self) -> bool {
        self.status == CheckStatus::Fail && !self.no_worse
    }

    /// Whether it is enough to finish a run that nothing blocks.
    fn vouches(&self) -> bool {
        !self.advisory && (self.status == CheckStatus::Pass || self.accepted)
    }
}

/// All that one pass of the gate found out about one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Report {
    /// The tree that was judged.
    pub tree: TreeId,
    /// Whether `tree` differs from the start.
    pub changed: bool,
    /// How each check turned out.
    pub checks: Vec<CheckResult>,
    /// Ways in which the tests or checks now demand less than at the start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test_changes: Vec<String>,
    /// Remarks for the person.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Whether the new tests fail on the old code, if that was tried.
    #[serde(default, skip_serializing_if = "is_default")]
    pub new_tests_fail_without_change: Option<bool>,
    /// Changed source files that no build or test check exercised.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_covered: Vec<PathBuf>,
    /// `not_covered` does not block, as a person has accepted those files or named the checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub coverage_waived: bool,
}

/// Why the gate does not vouch for a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[cfg_attr(test, derive(strum::EnumIter))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Doubt {
    /// A check fails, and is worse than at the start.
    ChecksFailed,
    /// A check fails, though no worse than at the start.
    AlreadyFailing,
    /// No test or named check passed, or one could not run.
    NoChecks,
    /// The files are as they were at the start.
    NoChanges,
    /// The tests or checks demand less than at the start.
    TestsChanged,
    /// No check exercised one of the changed source files.
    NotCovered,
    /// The checks were not run: `--no-verify` was given, or only prose has changed.
    Skipped,
}

impl Doubt {
    /// Whether a person's word can settle it.
    pub(crate) fn can_be_approved(self) -> bool {
        matches!(
            self,
            Self::AlreadyFailing | Self::TestsChanged | Self::NotCovered
        )
    }
}

/// Names a changed tree on which the checks passed. Only the verdict on a [`Report`] makes one, and
/// a stored one is refused unless its own journal bears it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verified(TreeId);

impl Verified {
    /// The tree on which the checks passed.
    pub fn tree(&self) -> &TreeId {
        &self.0
    }
}

impl Report {
    /// The proof that finishes the run, or the gravest doubt.
    pub(crate) fn verdict(&self, test_changes_accepted: bool) -> Result<Verified, Doubt> {
        let checks = &self.checks;
        let is_missing =
            |check: &CheckResult| !check.advisory && check.status == CheckStatus::Unavailable;
        if checks.iter().any(CheckResult::is_worse) {
            Err(Doubt::ChecksFailed)
        } else if !self.changed {
            Err(Doubt::NoChanges)
        } else if !self.test_changes.is_empty() && !test_changes_accepted {
            Err(Doubt::TestsChanged)
        } else if checks.iter().any(CheckResult::blocks) {
            Err(Doubt::AlreadyFailing)
        } else if !checks.iter().any(CheckResult::vouches) || checks.iter().any(is_missing) {
            Err(Doubt::NoChecks)
        } else if !self.not_covered.is_empty() && !self.coverage_waived {
            Err(Doubt::NotCovered)
        } else {
            Ok(Verified(self.tree.clone()))
        }
    }

    /// Takes a person's word for the old failures and the files that nothing exercised.
    pub(crate) fn accept(&mut self) {
        for check in &mut self.checks {
            if check.blocks() && check.no_worse {
                check.accepted = true;
            }
        }
        self.coverage_waived = true;
    }
}

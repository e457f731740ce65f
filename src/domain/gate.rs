//! Checks, their results, and the one proof that finishes a run.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Obstacle, ProjectCommand, TreeId, is_default};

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
    #[serde(default, skip_serializing_if = "is_default")]
    pub standing: Standing,
    /// What `command` stands for, if it only names a script of the project's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub script: String,
    /// How the names of its language's sources and manifests end. Empty if it may be any language.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: Vec<String>,
    /// The folders of the packages on which its own depends.
    #[serde(default, skip_serializing_if = "is_default")]
    pub depends_on: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    #[default]
    Usual,
    /// It repeats the tests in another configuration, which this machine may not support.
    Extra,
    /// The model added it.
    Added,
}

impl Check {
    /// One that someone has named.
    pub fn given(name: String, kind: CheckKind, given: &ProjectCommand) -> Self {
        Self {
            name,
            kind,
            command: given.command.clone(),
            fallback: None,
            dir: given.dir.clone(),
            detected: false,
            trusted: given.trusted,
            standing: Standing::Usual,
            script: String::new(),
            sources: Vec::new(),
            depends_on: Vec::new(),
        }
    }

    /// See [`CheckResult::advisory`].
    pub fn is_advisory(&self) -> bool {
        self.detected && (self.kind != CheckKind::Test || self.standing == Standing::Extra)
    }

    pub(crate) fn is_for(&self, path: &std::path::Path) -> bool {
        let name = path.to_string_lossy();
        self.sources.iter().any(|ending| name.ends_with(ending))
    }

    /// Two languages in one folder have checks of one name.
    pub(crate) fn label(&self) -> String {
        format!("{}: {}", self.name, self.command)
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
    /// The tests that newly failed, in a clean copy.
    Retry,
    /// They passed alone, so all tests run again with them.
    Confirm,
    Baseline,
    /// The tests that failed in a baseline which ran beside other commands, with none beside them.
    BaselineRetry,
    /// One of them passed then, so the whole baseline runs again.
    BaselineConfirm,
    OldTestsOnNewCode,
    NewTestsOnOldCode,
    /// In place of `Current`, in a copy without what the run or a check has left lying about.
    Clean,
    /// With one changed file made to fail, to see whether the check notices.
    Spoiled,
}

impl Trial {
    /// Whether it shows what the run's own files do.
    pub fn decides(self) -> bool {
        matches!(
            self,
            Self::Current | Self::Clean | Self::Retry | Self::Confirm
        )
    }

    pub(crate) fn is_on_starting_tree(self) -> bool {
        matches!(
            self,
            Self::Baseline | Self::BaselineRetry | Self::BaselineConfirm
        )
    }

    pub(crate) fn is_in_workspace(self) -> bool {
        matches!(self, Self::Setup | Self::Current)
    }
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
    /// Such as a detected lint, type or build check: it cannot finish a run by itself, and it blocks
    /// one only by getting worse.
    #[serde(skip_serializing_if = "is_default")]
    pub advisory: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
    /// It fails only as it did at the start, and a person has accepted that.
    #[serde(skip_serializing_if = "is_default")]
    pub accepted: bool,
    /// The model added it to the run's checks.
    #[serde(skip_serializing_if = "is_default")]
    pub added: bool,
    /// What of ours the check seems to have run into.
    #[serde(skip_serializing_if = "is_default")]
    pub obstacle: Option<Obstacle>,
}

impl CheckResult {
    pub fn blocks(&self) -> bool {
        self.status == CheckStatus::Fail && !(self.no_worse && (self.advisory || self.accepted))
    }

    /// Whether the change has broken it.
    pub fn is_worse(&self) -> bool {
        self.status == CheckStatus::Fail && !self.no_worse
    }

    fn vouches(&self) -> bool {
        !self.advisory && (self.status == CheckStatus::Pass || self.accepted)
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
    /// Changed source files that no build or test check exercised.
    #[serde(default, skip_serializing_if = "is_default")]
    pub not_covered: Vec<PathBuf>,
    /// A person has accepted those, or has named the checks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub coverage_waived: bool,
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
    NotCovered,
    Skipped,
}

impl Doubt {
    /// Whether a person's word can settle it.
    pub fn can_be_approved(self) -> bool {
        matches!(
            self,
            Self::AlreadyFailing | Self::TestsChanged | Self::NotCovered
        )
    }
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
            check.accepted |= check.blocks() && check.no_worse;
        }
        self.coverage_waived = true;
    }
}

//! What the gate learns on its way to a report, by running checks on several trees.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CheckStatus, Counts, Obstacle, TreeId, is_default};

/// Which tree a check ran on, and so what its result shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Trial {
    /// The project's set-up command, in the workspace.
    Setup,
    /// The workspace as it is.
    Current,
    /// The tests that newly failed, in a clean copy.
    Retry,
    /// The tests of a `Retry` passed alone, so all tests run again with them.
    Confirm,
    /// The starting tree, to learn what failed before the change.
    Baseline,
    /// The tests that failed in a baseline which ran beside other commands, now by themselves.
    BaselineRetry,
    /// A test passed in a `BaselineRetry`, so the whole baseline runs again.
    BaselineConfirm,
    /// The tests from the start on the changed code, to see whether they were weakened.
    OldTestsOnNewCode,
    /// The changed tests on the code from the start, to see whether they need the change.
    NewTestsOnOldCode,
    /// In place of `Current`, in a copy without what the run or a check has left lying about.
    Clean,
    /// With one changed file made to fail, to see whether the check notices.
    Spoiled,
}

impl Trial {
    /// Whether it shows what the run's own files do.
    pub(crate) fn decides(self) -> bool {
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

/// How one test turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TestStatus {
    /// It ran and passed.
    Passed,
    /// It ran and failed.
    Failed,
    /// The runner skipped it.
    Skipped,
}

/// The tests that a check's output reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Results {
    /// By an id such as `group::name`. Some runners name only the failures.
    pub tests: BTreeMap<String, TestStatus>,
    /// `None` if the output is not a test runner's.
    pub counts: Option<Counts>,
}

impl Results {
    /// The ids of the tests that have this status.
    pub(crate) fn with(&self, status: TestStatus) -> impl Iterator<Item = &String> {
        self.tests
            .iter()
            .filter(move |(_, found)| **found == status)
            .map(|(id, _)| id)
    }

    pub(crate) fn passed(&self, id: &str) -> bool {
        self.tests.get(id) == Some(&TestStatus::Passed)
    }

    pub(crate) fn failed(&self, id: &str) -> bool {
        self.tests.get(id) == Some(&TestStatus::Failed)
    }

    /// Whether this run shows that a test of the same check passes. A runner that names only its
    /// failures shows that by silence.
    pub(crate) fn shows_a_pass(&self, id: &str) -> bool {
        match self.tests.get(id) {
            Some(status) => *status == TestStatus::Passed,
            None => self.counts.is_some_and(|counts| counts.passed > 0) && !self.is_complete(),
        }
    }

    pub(crate) fn ran(&self) -> usize {
        self.counts.unwrap_or_default().ran()
    }

    /// Whether every test that ran is named.
    pub(crate) fn is_complete(&self) -> bool {
        let named = self.tests.len() - self.with(TestStatus::Skipped).count();
        self.counts.is_some_and(|counts| counts.ran() == named)
    }
}

/// One run of one check on one tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckRun {
    /// How it turned out.
    pub status: CheckStatus,
    /// The tests that it reported.
    #[serde(skip_serializing_if = "is_default")]
    pub results: Results,
    /// The part of its output that shows the failure, or why it did not run.
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
    /// How often a linter said each thing.
    #[serde(skip_serializing_if = "is_default")]
    pub findings: BTreeMap<String, usize>,
    /// It ran into its time limit.
    #[serde(skip_serializing_if = "is_default")]
    pub timed_out: bool,
    /// The restriction of ours that it seems to have run into.
    #[serde(skip_serializing_if = "is_default")]
    pub obstacle: Option<Obstacle>,
    /// The changed files that it opened.
    #[serde(skip_serializing_if = "is_default")]
    pub used: BTreeMap<String, Use>,
    /// A signal killed it.
    #[serde(skip_serializing_if = "is_default")]
    pub was_killed: bool,
    /// Other commands ran at the same time, and may have got in its way.
    #[serde(skip_serializing_if = "is_default")]
    pub had_company: bool,
    /// We know how to make it run a chosen few of its tests.
    #[serde(skip_serializing_if = "is_default")]
    pub can_narrow: bool,
    /// How long it took.
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: i64,
}

/// What is known of a check's use of a file, from the weakest sign to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Use {
    /// It was opened, which proves little: a linter or a coverage report does as much.
    Opened,
    /// It was opened by a runner that opens files only to load them, though a test may read one as
    /// text.
    Requested,
    /// It is in a compiled language, so a check that opened it has built it.
    Compiled,
    /// Its interpreter has left a trace of loading it.
    Loaded,
}

impl CheckRun {
    pub(crate) fn unavailable(why: String) -> Self {
        Self {
            status: CheckStatus::Unavailable,
            evidence: why,
            ..Self::default()
        }
    }
}

/// The change that the gate is to judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// The files without the change.
    pub base: TreeId,
    /// The files with the change.
    pub tree: TreeId,
    /// The paths that differ.
    #[serde(default)]
    pub files: Vec<PathBuf>,
    /// Nothing but prose has changed since the gate last ran.
    #[serde(default, skip_serializing_if = "is_default")]
    pub only_prose: bool,
    /// What lies in the workspace and would not be handed over: ignored files that the run or a
    /// check made, and dependencies that the run changed by hand.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strays: Vec<PathBuf>,
    /// Tests whose failure a person has accepted for the repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub known_failures: BTreeSet<String>,
    /// What each check took last time, by its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub durations_ms: BTreeMap<String, i64>,
    /// The files that changed under the checks, if they have run already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten: Vec<String>,
}

/// What reading the old and the new tests showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TestReading {
    /// The new code with the tests and check definitions from the start.
    pub old_tests: TreeId,
    /// The old code with the new tests. `None` if only tests or prose changed.
    pub new_tests: Option<TreeId>,
    /// The changed files that define checks.
    pub definitions: Vec<String>,
    /// One of `definitions` was there at the start.
    #[serde(default)]
    pub edits_a_definition: bool,
    /// The tests did nothing but follow a new interface.
    pub only_follows: bool,
    /// The file and name of each test that was removed, or expects something else.
    pub changed_expectations: Vec<(String, String)>,
    /// For each check, by its label: facts about tests that ran at the start and do not now.
    pub no_longer_run: BTreeMap<String, Vec<String>>,
    /// The labels of the checks in which a failure keeps later tests from running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stop_early: Vec<String>,
    /// The changed files that a check has to exercise.
    #[serde(default)]
    pub sources: Vec<ChangedSource>,
    /// Packages that the run has installed and uses, and that no manifest lists.
    #[serde(default, skip_serializing_if = "is_default")]
    pub undeclared: Vec<String>,
}

/// A changed file that a check has to exercise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChangedSource {
    /// Relative to the root.
    pub path: String,
    /// The tree in which this file cannot be built or loaded. `None` for a test, which only has to
    /// be opened, and for a file of which we know enough.
    pub spoiled: Option<TreeId>,
}

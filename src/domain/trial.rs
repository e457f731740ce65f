//! What the gate learns on its way to a report.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CheckStatus, Counts, TreeId, is_default};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestStatus {
    Passed,
    Failed,
    Skipped,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Results {
    /// By an id such as `group::name`. Some runners name only the failures.
    pub tests: BTreeMap<String, TestStatus>,
    /// `None` if the output is not a test runner's.
    pub counts: Option<Counts>,
}

impl Results {
    pub fn with(&self, status: TestStatus) -> impl Iterator<Item = &String> {
        self.tests
            .iter()
            .filter(move |(_, found)| **found == status)
            .map(|(id, _)| id)
    }

    pub fn passed(&self, id: &str) -> bool {
        self.tests.get(id) == Some(&TestStatus::Passed)
    }

    pub fn ran(&self) -> usize {
        self.counts.map_or(0, Counts::ran)
    }

    /// Whether every test that ran is named.
    pub fn is_complete(&self) -> bool {
        let named = self.tests.len() - self.with(TestStatus::Skipped).count();
        self.counts.is_some_and(|counts| counts.ran() == named)
    }
}

/// One run of one check on one tree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckRun {
    pub status: CheckStatus,
    #[serde(skip_serializing_if = "is_default")]
    pub results: Results,
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: String,
    /// How often a linter said each thing.
    #[serde(skip_serializing_if = "is_default")]
    pub findings: BTreeMap<String, usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub timed_out: bool,
}

impl CheckRun {
    pub fn unavailable(why: String) -> Self {
        Self {
            status: CheckStatus::Unavailable,
            evidence: why,
            ..Self::default()
        }
    }
}

/// The change that the gate is to judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Survey {
    pub base: TreeId,
    pub tree: TreeId,
    /// Those that hold a changed file.
    pub folders: Vec<PathBuf>,
    /// Ignored paths that the run made, which are no part of the tree.
    #[serde(default, skip_serializing_if = "is_default")]
    pub strays: Vec<PathBuf>,
    /// What each check took last time, by its name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub durations_ms: BTreeMap<String, i64>,
    /// The files that changed under the checks, if they have run already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewritten: Vec<String>,
}

/// What reading the old and the new tests showed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestReading {
    /// The new code with the tests and check definitions from the start.
    pub old_tests: TreeId,
    /// The old code with the new ones. `None` if only tests or prose changed.
    pub new_tests: Option<TreeId>,
    /// The changed files that define checks.
    pub definitions: Vec<String>,
    /// The tests did nothing but follow a new interface.
    pub only_follows: bool,
    /// The file and name of each test that was removed, or expects something else.
    pub changed_expectations: Vec<(String, String)>,
    /// For each check, by its name: facts about tests that ran at the start and do not now.
    pub no_longer_run: BTreeMap<String, Vec<String>>,
}

/// A test's own name, which stays the same when it moves.
pub fn leaf(id: &str) -> &str {
    let id = id
        .rsplit_once(" #")
        .filter(|(_, twin)| twin.parse::<u32>().is_ok())
        .map_or(id, |(id, _)| id);
    let parameters = id.find('[').unwrap_or(id.len());
    &id[id[..parameters].rfind("::").map_or(0, |at| at + 2)..]
}

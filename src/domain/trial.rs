//! What the gate learns on its way to a report.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CheckStatus, Counts, Millis, TreeId, is_default};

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

    pub fn failed(&self, id: &str) -> bool {
        self.tests.get(id) == Some(&TestStatus::Failed)
    }

    /// Whether this run shows that a test of the same check passes. A runner that names only its
    /// failures shows that by silence.
    pub fn shows_a_pass(&self, id: &str) -> bool {
        match self.tests.get(id) {
            Some(status) => *status == TestStatus::Passed,
            None => self.counts.is_some_and(|counts| counts.passed > 0) && !self.is_complete(),
        }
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
    #[serde(skip_serializing_if = "is_default")]
    pub obstacle: Option<Obstacle>,
    /// The changed files that it opened.
    #[serde(skip_serializing_if = "is_default")]
    pub used: BTreeMap<String, Use>,
    #[serde(skip_serializing_if = "is_default")]
    pub was_killed: bool,
    /// Other commands ran at the same time, and may have got in its way.
    #[serde(skip_serializing_if = "is_default")]
    pub had_company: bool,
    /// We know how to run only some of its tests.
    #[serde(skip_serializing_if = "is_default")]
    pub can_narrow: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub duration_ms: i64,
}

/// What is known of a check's use of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    /// A linter or a coverage report does as much.
    Opened,
    /// By a runner that opens files only to load them, though a test may read one as text.
    Requested,
    /// If it was the check that opened the file, it has built it.
    Compiled,
    /// Its interpreter has left a trace.
    Loaded,
}

/// Something that we keep from commands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Obstacle {
    Network,
    Writing,
    Variable { name: String },
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Network => out.write_str(
                "Our sandbox has no network. `verify.setup` can download what the check needs, \
                 and `--sandbox off` lets it through.",
            ),
            Self::Writing => out.write_str(
                "Our sandbox lets a check write only in the project. `sandbox.writable` adds folders.",
            ),
            Self::Variable { name } => write!(
                out,
                "We withhold {name} from commands, as it looks like a credential. \
                 `sandbox.pass_env = [\"{name}\"]` passes it on."
            ),
        }
    }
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
    /// Those that have changed.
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
pub struct TestReading {
    /// The new code with the tests and check definitions from the start.
    pub old_tests: TreeId,
    /// The old code with the new ones. `None` if only tests or prose changed.
    pub new_tests: Option<TreeId>,
    /// The changed files that define checks.
    pub definitions: Vec<String>,
    /// One of those was there at the start.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedSource {
    pub path: String,
    /// The tree in which this file cannot be built or loaded. `None` for a test, which only has to
    /// be opened, and for a file of which we know enough.
    pub spoiled: Option<TreeId>,
}

/// A test's id without what tells its cases apart: parameters, subtests and numbers.
pub fn family(id: &str) -> &str {
    let name = leaf(id);
    let start = id.rfind(name).unwrap_or(0);
    // In a title, these are only punctuation.
    let word = name.find(' ').unwrap_or(name.len());
    let end = name[..word].find(['[', '/', '(']).filter(|end| *end > 0);
    &id[..start + end.unwrap_or(name.len())]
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

/// A command of the run's that had the network, and so may have filled the folders of dependencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Install {
    /// `None` unless it is a package manager's, and has not failed.
    pub command: Option<String>,
    pub began: Millis,
    /// `None` while it runs.
    pub ended: Option<Millis>,
}

impl Install {
    pub(crate) fn was_at_work(&self, time: Millis) -> bool {
        // The kernel dates files by a clock that lags a little.
        const LAG_MS: Millis = 4;
        self.began - LAG_MS <= time && self.ended.is_none_or(|ended| time <= ended)
    }
}

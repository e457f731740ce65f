//! The commands with which a project checks itself, and how one can turn out.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{ProjectCommand, is_default};

/// A command that tests, builds or lints the project.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Check {
    /// What receipts call it.
    pub name: String,
    /// What it does.
    pub kind: CheckKind,
    /// A shell command.
    pub command: String,
    /// Tried if the program that `command` needs is missing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback: Option<String>,
    /// Where it runs, relative to the root.
    pub dir: PathBuf,
    /// Whether we found it ourselves. Detected checks run only for packages that changed; given
    /// ones always do.
    pub detected: bool,
    /// Whether the user wrote or trusted the command.
    pub trusted: bool,
    /// Whether it is one of the project's usual checks.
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

impl Check {
    /// A check that someone has named, as opposed to a detected one.
    pub(crate) fn given(name: String, kind: CheckKind, given: &ProjectCommand) -> Self {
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
    pub(crate) fn is_advisory(&self) -> bool {
        self.detected && (self.kind != CheckKind::Test || self.standing == Standing::Extra)
    }

    /// Whether the file is a source or a manifest of the check's language.
    pub(crate) fn is_for(&self, path: &Path) -> bool {
        let name = path.to_string_lossy();
        self.sources.iter().any(|ending| name.ends_with(ending))
    }

    /// Tells checks apart. The name would not do: two languages in one folder have checks of one
    /// name.
    pub(crate) fn label(&self) -> String {
        format!("{}: {}", self.name, self.command)
    }
}

/// A check's place among the project's checks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// One of the project's own.
    #[default]
    Usual,
    /// It repeats the tests in another configuration, which this machine may not support.
    Extra,
    /// The model added it.
    Added,
}

/// What a check does. In the order in which they run: cheap ones first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum CheckKind {
    /// Runs a linter.
    Lint,
    /// Runs a type checker.
    Types,
    /// Compiles the project.
    Build,
    /// A given command of no known kind.
    Check,
    /// Runs tests.
    Test,
}

/// How a check turned out.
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
#[non_exhaustive]
pub enum CheckStatus {
    /// It succeeded.
    Pass,
    /// Its exit code or its output shows a failure.
    Fail,
    /// It was not run.
    #[default]
    Skipped,
    /// It could not run, for example because its program is missing.
    Unavailable,
}

/// How many tests a check reported.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[non_exhaustive]
pub struct Counts {
    /// Those that passed.
    pub passed: usize,
    /// Those that failed.
    pub failed: usize,
    /// Those that the runner skipped.
    pub skipped: usize,
}

impl Counts {
    pub(crate) fn ran(self) -> usize {
        self.passed + self.failed
    }
}

/// Something that we keep from commands, and that a check may fail without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Obstacle {
    /// The network.
    Network,
    /// Writing outside the project.
    Writing,
    /// An environment variable that looks like a credential.
    Variable {
        /// The variable's name.
        name: String,
    },
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Network => out.write_str(
                "Our sandbox has no network but for downloads. `network.allow` adds hosts, \
                 `verify.setup` can fetch what the check needs, and `--sandbox off` lets it through.",
            ),
            Self::Writing => out.write_str(
                "Our sandbox lets a check write only in the project. \
                 `sandbox.writable` adds folders.",
            ),
            Self::Variable { name } => write!(
                out,
                "We withhold {name} from commands, as it looks like a credential. \
                 `sandbox.pass_env = [\"{name}\"]` passes it on."
            ),
        }
    }
}

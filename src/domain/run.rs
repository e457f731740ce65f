//! What a run was asked to do, and where. Stored with the run.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Image, Role, RunId, Settings, is_default};

const SUBJECT_CHARS_MAX: usize = 72;

/// All that a run starts from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunSpec {
    /// Names the run.
    pub id: RunId,
    /// What the person asked for.
    pub task: String,
    /// The pictures that they attached.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// How the run is driven.
    #[serde(default)]
    pub kind: RunKind,
    /// The batch that it belongs to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub batch: Option<Batch>,
    /// Where it works.
    pub place: Place,
    /// The bounds within which it works.
    pub settings: Settings,
}

impl RunSpec {
    /// For a commit: the task's first line, cut at a word.
    pub(crate) fn subject(&self) -> String {
        let line = self.task.trim().lines().next().unwrap_or_default().trim();
        let Some((end, _)) = line.char_indices().nth(SUBJECT_CHARS_MAX) else {
            return line.to_owned();
        };
        let start = &line[..end];
        match start.rsplit_once(' ') {
            Some((whole_words, _)) => format!("{whole_words}…"),
            None => format!("{start}…"),
        }
    }
}

/// How a run is driven.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunKind {
    /// One task, which the process that created it works through.
    #[default]
    Task,
    /// A server starts it, and wakes it when it can go on.
    Queued,
    /// A person takes turns with the model. Budgets count per turn, and a turn that changed nothing
    /// skips the gate.
    Conversation,
    /// A sub-agent. It works in its parent's workspace, and its parent's gate judges its changes.
    Child {
        /// The run that started it.
        parent: RunId,
        /// What kind of sub-agent it is.
        role: Role,
    },
}

impl RunKind {
    pub(crate) fn category(&self) -> RunCategory {
        match self {
            Self::Task => RunCategory::Task,
            Self::Queued => RunCategory::Queued,
            Self::Conversation => RunCategory::Conversation,
            Self::Child { .. } => RunCategory::Child,
        }
    }
}

/// A [`RunKind`] without its details, as summaries and the run index give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RunCategory {
    /// See [`RunKind::Task`].
    Task,
    /// See [`RunKind::Queued`].
    Queued,
    /// See [`RunKind::Conversation`].
    Conversation,
    /// See [`RunKind::Child`].
    Child,
}

/// Runs that were started together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Batch {
    /// Names the batch.
    pub name: String,
    /// The budget in US dollars, for all its runs together.
    pub cost_usd: Option<f64>,
    /// The budget in tokens, for all its runs together.
    pub tokens: Option<u64>,
}

/// Where a run works.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Place {
    /// The root of the user's checkout.
    pub origin: PathBuf,
    /// The root of the tree that the run works in.
    pub workdir: PathBuf,
    /// The working folder, relative to either root.
    pub subdir: PathBuf,
    /// The commit that the checkout was on.
    pub head: Option<String>,
    /// The branch that gets the run's changes, if it has one.
    pub branch: Option<String>,
}

impl Place {
    /// Whether the run works in the user's checkout, and not in a worktree of its own.
    pub fn in_place(&self) -> bool {
        self.origin == self.workdir
    }

    pub(crate) fn root(&self, side: Side) -> &Path {
        match side {
            Side::Checkout => &self.origin,
            Side::Workspace => &self.workdir,
        }
    }

    /// The folder in which the run's commands start.
    pub fn cwd(&self) -> PathBuf {
        self.workdir.join(&self.subdir).components().collect()
    }
}

/// The folder in which an operation moves files. In place, both are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Checkout,
    Workspace,
}

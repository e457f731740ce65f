//! What a caller asks for, from which a run is created.

use std::path::PathBuf;

use anyhow::Result;

use super::Options;
use crate::domain::{Batch, Image, Problem, RunId, RunKind};

const TEXT_BYTES_MAX: usize = 1 << 20;

/// What to do, and where. Start from [`Task::new`], and then set the fields that you need.
#[derive(Clone, Debug, Default)]
pub struct Task {
    /// The first message to the model.
    pub text: String,
    /// A folder in the project. The model's commands start in the matching folder of the run.
    pub dir: PathBuf,
    /// Images that go with the first message.
    pub images: Vec<Image>,
    /// Work in the checkout itself, not in a worktree.
    pub in_place: bool,
    /// Read and plan, and change nothing.
    pub dry_run: bool,
    /// Choices that override the user's settings.
    pub options: Options,
    pub(crate) kind: RunKind,
    pub(crate) batch: Option<Batch>,
    pub(crate) evaluation: Option<EvalConditions>,
    /// From `Agent::reserve_id`, for a caller that has to name the run before it exists.
    pub(crate) id: Option<RunId>,
}

/// Makes a run comparable with others: one model, and none of the user's rules, hooks or servers.
#[derive(Clone, Debug, Default)]
pub struct EvalConditions {
    /// Paths that hold the task's solution, and that the model may not see.
    pub hidden: Vec<PathBuf>,
    /// A smaller context window than the model's own, in tokens.
    pub window: Option<u64>,
}

impl Task {
    /// A task for the project around `dir`, to be done in a worktree under the user's settings.
    pub fn new(text: impl Into<String>, dir: impl Into<PathBuf>) -> Self {
        Self {
            text: text.into(),
            dir: dir.into(),
            ..Self::default()
        }
    }
}

/// Refuses a task or a message that is empty or too long.
pub(super) fn check_text(text: &str) -> Result<()> {
    match text.trim().len() {
        0 => Err(Problem::usage(
            "the text is empty",
            "say what to do, as in: codeagent run \"fix the failing test\"",
        )),
        1..=TEXT_BYTES_MAX => Ok(()),
        _ => Err(Problem::usage(
            "the text is over 1 MB",
            "put it in a file in the repository, and name that file",
        )),
    }
}

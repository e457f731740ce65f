//! A tool call on its way from intent to result.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Digest, HostVisit, Image, Millis, PlanItem, RunId, Usage, is_default};

/// What is about to happen, with all that recovery needs to learn whether it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intent {
    /// Only looks, so it can be repeated.
    Read,
    /// Runs the project's checks.
    Checks,
    /// Edits files.
    Write {
        /// Each file's hash before and after, which show whether the edit happened.
        files: Vec<FileChange>,
        /// What the model is told once it has.
        report: String,
    },
    /// Runs a command.
    Shell {
        /// Names the record of the command's output and exit status.
        job: u64,
        /// Names this boot of the machine. After a reboot, a missing record may have been lost, and
        /// so does not show that the command never started.
        boot: String,
    },
    /// Starts a sub-agent, which has a journal of its own.
    Child {
        /// The sub-agent's run.
        run: RunId,
        /// Whether the sub-agent keeps checkpoints that tell its changes from the user's. In place
        /// it does, except in journals of format 1.
        #[serde(default)]
        own_checkpoints: bool,
    },
    /// Something beyond our sight, such as an MCP call.
    External,
}

impl Intent {
    /// The files that an edit creates or changes.
    pub(crate) fn written(&self) -> Vec<&Path> {
        let Self::Write { files, .. } = self else {
            return Vec::new();
        };
        let kept = files.iter().filter(|file| file.after.is_some());
        kept.map(|file| file.path.as_path()).collect()
    }
}

/// One file of an edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileChange {
    /// Relative to the workspace, unless it lies outside.
    pub path: PathBuf,
    /// The hash of its content before. `None` if it does not exist yet.
    pub before: Option<Digest>,
    /// The hash of its content afterwards. `None` if the edit removes it.
    pub after: Option<Digest>,
}

/// What came of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// What the model reads.
    pub output: String,
    /// Whether the call went wrong or was refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    /// Pictures for the model.
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    /// What the run itself learns from the call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub memos: Vec<Memo>,
}

impl ToolResult {
    pub(crate) fn ok(output: impl Into<String>) -> Self {
        Self {
            output: output.into(),
            ..Self::default()
        }
    }

    pub(crate) fn with(mut self, memo: Memo) -> Self {
        self.memos.push(memo);
        self
    }

    pub(crate) fn error(output: impl Into<String>) -> Self {
        Self {
            failed: true,
            ..Self::ok(output)
        }
    }
}

/// What a result teaches the run, beyond what the model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Memo {
    /// The model knows this file's whole content.
    Seen(PathBuf, Digest),
    /// The model's new to-do list.
    Plan(Vec<PlanItem>),
    /// An AGENTS.md below the root, for the folder that the model has entered.
    Instructions(PathBuf, String),
    /// A command goes on in the background: its job's number, and the command.
    JobStarted(u64, String),
    /// The background job with this number has ended.
    JobEnded(u64),
    /// The job with this number runs on a terminal, and so may outlive a crash.
    OnTerminal(u64),
    /// What a sub-agent has spent.
    Spent(Spent),
    /// When a command ended that had outlived the process driving the run.
    EndedAt(Millis),
    /// The command downloaded something, or a sub-agent ran one that may have installed packages.
    Installed(Install),
    /// The hosts that a sub-agent's commands have tried.
    Visited(Vec<HostVisit>),
}

/// What counts toward a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// The model's turns.
    pub steps: u32,
    /// The model's calls.
    pub tool_calls: u32,
    /// Tokens.
    pub usage: Usage,
    /// US dollars. `None` while no price is known.
    pub cost_usd: Option<f64>,
    /// Working time, without waits.
    pub work_ms: i64,
}

impl Spent {
    pub(crate) fn pay(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.usage += usage;
        if let Some(cost) = cost_usd {
            self.cost_usd = Some(cost + self.cost_usd.unwrap_or(0.0));
        }
    }
}

/// A command of the run's that had the network, and so may have filled the folders of dependencies.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Install {
    /// The command. `None` unless it is a package manager's, and has not failed.
    pub command: Option<String>,
    /// When it started.
    pub began: Millis,
    /// When it ended. `None` while it runs.
    pub ended: Option<Millis>,
}

impl Install {
    pub(crate) fn was_at_work(&self, time: Millis) -> bool {
        // The kernel dates files by a clock that lags a little.
        const LAG_MS: Millis = 4;
        self.began - LAG_MS <= time && self.ended.is_none_or(|ended| time <= ended)
    }
}

/// What the disk says about an effect that was in flight at a crash.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Evidence {
    /// The effect leaves no trace that we could read.
    None,
    /// The hash that each file of an edit has now.
    Files(Vec<Option<Digest>>),
    /// The keeper, the process that commands run under, saw the command end.
    Finished(ToolResult),
    /// The keeper has no record of it, and would have kept one.
    NeverStarted,
    /// What a sub-agent has spent so far.
    Child(Spent),
    /// It may have started, and no one saw it end.
    Lost { files_changed: Option<Vec<String>> },
}

/// Which files a checkpoint has to look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Scope {
    Paths(Vec<PathBuf>),
    Everything,
}

impl Scope {
    /// The folders above a named file count too.
    pub(crate) fn covers(&self, path: &Path) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().any(|named| named.starts_with(path)),
            Self::Everything => true,
        }
    }
}

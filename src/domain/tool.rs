//! A tool call on its way from intent to result.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Digest, Image, Millis, RunId, Usage, is_default};

/// What is about to happen, with all that recovery needs to learn whether it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect", rename_all = "snake_case")]
pub enum Intent {
    Read,
    Checks,
    Write {
        files: Vec<FileChange>,
        report: String,
    },
    /// `boot` tells a lost page cache from a command that never started.
    Shell {
        job: u64,
        boot: String,
    },
    /// A sub-agent, which has a journal of its own.
    Child {
        run: RunId,
        /// It tells its changes from the user's by itself, as it does in place since format 2.
        #[serde(default)]
        own_checkpoints: bool,
    },
    /// Something beyond our sight, such as an MCP call.
    External,
}

impl Intent {
    /// The files that an edit creates or changes.
    pub fn written(&self) -> Vec<&Path> {
        let Self::Write { files, .. } = self else {
            return Vec::new();
        };
        let kept = files.iter().filter(|file| file.after.is_some());
        kept.map(|file| file.path.as_path()).collect()
    }
}

/// `None` stands for a file that does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    /// Relative to the workspace, unless it lies outside.
    pub path: PathBuf,
    pub before: Option<Digest>,
    pub after: Option<Digest>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub output: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub memos: Vec<Memo>,
}

/// What a result teaches the run, beyond what the model reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Memo {
    /// The model knows this file's whole content.
    Seen(PathBuf, Digest),
    Plan(Vec<PlanItem>),
    /// An AGENTS.md below the root, for the folder that the model has entered.
    Instructions(PathBuf, String),
    JobStarted(u64, String),
    JobEnded(u64),
    /// By a sub-agent.
    Spent(Spent),
    /// When a command ended that had outlived its agent.
    EndedAt(Millis),
    /// By a sub-agent.
    Installed(super::Install),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct PlanItem {
    #[serde(alias = "content", alias = "text")]
    pub step: String,
    #[serde(default)]
    pub status: PlanStatus,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PlanStatus {
    #[default]
    #[serde(alias = "pending")]
    Todo,
    #[serde(alias = "in_progress")]
    Doing,
    #[serde(alias = "completed")]
    Done,
}

impl std::fmt::Display for PlanItem {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = match self.status {
            PlanStatus::Todo => ' ',
            PlanStatus::Doing => '>',
            PlanStatus::Done => 'x',
        };
        write!(out, "[{mark}] {}", self.step)
    }
}

/// What counts toward a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub steps: u32,
    pub tool_calls: u32,
    pub usage: Usage,
    /// `None` while no price is known.
    pub cost_usd: Option<f64>,
    pub work_ms: i64,
}

impl Spent {
    pub fn pay(&mut self, usage: Usage, cost_usd: Option<f64>) {
        self.usage += usage;
        self.cost_usd = cost_usd
            .map(|cost| cost + self.cost_usd.unwrap_or(0.0))
            .or(self.cost_usd);
    }
}

impl ToolResult {
    pub fn ok(output: impl Into<String>) -> Self {
        Self {
            output: output.into(),
            ..Self::default()
        }
    }

    pub fn with(mut self, memo: Memo) -> Self {
        self.memos.push(memo);
        self
    }

    pub fn error(output: impl Into<String>) -> Self {
        Self {
            failed: true,
            ..Self::ok(output)
        }
    }
}

/// What the disk says about an effect that was in flight at a crash.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    None,
    Files(Vec<Option<Digest>>),
    /// The keeper saw the command end.
    Finished(ToolResult),
    /// The keeper has no record of it, and would have kept one.
    NeverStarted,
    /// What a sub-agent has spent so far.
    Child(Spent),
    /// It may have started, and no one saw it end.
    Lost {
        files_changed: Option<Vec<String>>,
    },
}

/// Which files a checkpoint has to look at.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    Paths(Vec<PathBuf>),
    Everything,
}

impl Scope {
    /// The folders above a named file count too.
    pub fn covers(&self, path: &Path) -> bool {
        match self {
            Self::Paths(paths) => paths.iter().any(|named| named.starts_with(path)),
            Self::Everything => true,
        }
    }
}

//! A run at a glance: the object that `--json` prints last, and that `status` lists.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::*;

const TASK_BYTES_MAX: usize = 300;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename = "result")]
pub struct Summary {
    pub run_id: RunId,
    pub status: Phase,
    pub reason: Option<String>,
    pub answer: Option<String>,
    pub workdir: PathBuf,
    pub branch: Option<String>,
    pub files_changed: Vec<String>,
    pub checks: Vec<CheckResult>,
    pub usage: Usage,
    pub cost_usd: Option<f64>,
    #[schemars(with = "Option<String>")]
    pub resume_at: Option<Timestamp>,
    /// The start of the task.
    pub task: String,
    pub model: String,
    /// The root of the user's checkout.
    pub dir: PathBuf,
    pub kind: String,
    pub batch: Option<String>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    pub steps: u32,
    pub tool_calls: u32,
    pub work_ms: i64,
    /// The provider's or the system's words, for a run that failed or waits for quota.
    pub message: Option<String>,
    pub request: Option<ApprovalRequest>,
    /// The tree that the checks ran on.
    pub tree: Option<TreeId>,
    pub test_changes: Vec<String>,
    pub new_tests_fail_without_change: Option<bool>,
    pub diff: Vec<DiffStat>,
    pub not_on_branch: Vec<PathBuf>,
    pub plan: Vec<PlanItem>,
    pub notes: Vec<String>,
    pub disposal: Option<Disposal>,
    /// An apply, discard, rollback or undo that has begun to move files, and has not ended.
    #[serde(default)]
    pub unfinished: Option<Unfinished>,
    #[serde(default)]
    pub unclear: Vec<Unclear>,
    /// Changed source files that no build or test check exercised.
    #[serde(default)]
    pub not_covered: Vec<PathBuf>,
    /// The commands with which the run installed packages in its worktree.
    #[serde(default)]
    pub installs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ApprovalRequest {
    pub call: String,
    pub tool: String,
    pub arguments: String,
    pub rule: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct DiffStat {
    pub path: String,
    pub added: usize,
    pub removed: usize,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Disposal {
    Applied,
    Discarded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Unfinished {
    pub operation: String,
    /// It completes the operation.
    pub command: String,
}

impl Summary {
    /// Before anything has happened.
    pub(crate) fn new(run: &RunSpec, at: Millis) -> Self {
        let kind = match run.kind {
            RunKind::Task => "task",
            RunKind::Queued => "queued",
            RunKind::Conversation => "conversation",
            RunKind::Child { .. } => "child",
        };
        Self {
            run_id: run.id.clone(),
            status: Phase::Queued,
            reason: None,
            answer: None,
            workdir: run.place.workdir.clone(),
            branch: run.place.branch.clone(),
            files_changed: Vec::new(),
            checks: Vec::new(),
            usage: Usage::default(),
            cost_usd: None,
            resume_at: None,
            task: run.task[..run.task.floor_char_boundary(TASK_BYTES_MAX)].to_owned(),
            model: String::new(),
            dir: run.place.origin.clone(),
            kind: kind.to_owned(),
            batch: run.batch.as_ref().map(|batch| batch.name.clone()),
            created_at: timestamp(at),
            updated_at: timestamp(at),
            steps: 0,
            tool_calls: 0,
            work_ms: 0,
            message: None,
            request: None,
            tree: None,
            test_changes: Vec::new(),
            new_tests_fail_without_change: None,
            diff: Vec::new(),
            not_on_branch: Vec::new(),
            plan: Vec::new(),
            notes: Vec::new(),
            disposal: None,
            unfinished: None,
            unclear: Vec::new(),
            not_covered: Vec::new(),
            installs: Vec::new(),
        }
    }

    pub(crate) fn with_report(mut self, report: &Report) -> Self {
        self.checks.clone_from(&report.checks);
        self.tree = Some(report.tree.clone());
        self.not_covered.clone_from(&report.not_covered);
        self.test_changes.clone_from(&report.test_changes);
        self.new_tests_fail_without_change = report.new_tests_fail_without_change;
        self.notes.extend_from_slice(&report.notes);
        self
    }

    pub fn exit_code(&self) -> u8 {
        match self.status {
            Phase::Unverified if self.reason.as_deref() == Some("skipped") => 0,
            Phase::Failed => 1,
            Phase::Unverified => 3,
            Phase::Stopped => 4,
            Phase::WaitingApproval => 5,
            Phase::WaitingQuota => 75,
            Phase::Interrupted | Phase::Cancelled => 130,
            _ => 0,
        }
    }

    pub fn in_place(&self) -> bool {
        self.workdir == self.dir
    }

    pub fn lines_changed(&self) -> usize {
        self.diff.iter().map(|file| file.added + file.removed).sum()
    }
}

pub fn timestamp(at: Millis) -> Timestamp {
    Timestamp::from_millisecond(at).unwrap_or(Timestamp::MAX)
}

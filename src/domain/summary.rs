//! A run at a glance: the object that `--json` prints last, and that `status` lists.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::*;

const TASK_BYTES_MAX: usize = 300;

/// A run at a glance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "type", rename = "result")]
#[non_exhaustive]
pub struct Summary {
    /// Names the run.
    pub run_id: RunId,
    /// Where it stands.
    pub status: Phase,
    /// Why it is unverified, was stopped or has failed; or `crashed`, if its process is gone.
    #[schemars(with = "Option<String>")]
    pub reason: Option<Reason>,
    /// The model's closing words.
    pub answer: Option<String>,
    /// The root of the tree that it works in.
    pub workdir: PathBuf,
    /// The branch that gets its changes, if it has one.
    pub branch: Option<String>,
    /// The paths that it changed.
    pub files_changed: Vec<String>,
    /// How each check turned out.
    pub checks: Vec<CheckResult>,
    /// The tokens that it has used.
    pub usage: Usage,
    /// What it has cost, if the price is known.
    pub cost_usd: Option<f64>,
    /// When a run that waits for quota can go on.
    #[schemars(with = "Option<String>")]
    pub resume_at: Option<Timestamp>,
    /// The task's first 300 bytes.
    pub task: String,
    /// The model in use, as `provider/name`.
    pub model: String,
    /// The root of the user's checkout.
    pub dir: PathBuf,
    /// `task`, `queued`, `conversation` or `child`.
    #[schemars(with = "String")]
    pub kind: RunCategory,
    /// The name of the batch that it belongs to.
    pub batch: Option<String>,
    /// When it was created.
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// When its journal last grew.
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// How many turns the model has taken.
    pub steps: u32,
    /// How many calls the model has made.
    pub tool_calls: u32,
    /// How long it has worked, without waits.
    pub work_ms: i64,
    /// The provider's or the system's words, for a run that failed or waits for quota.
    pub message: Option<String>,
    /// The call that waits for approval.
    pub request: Option<ApprovalRequest>,
    /// The tree that the checks ran on.
    pub tree: Option<TreeId>,
    /// Ways in which the tests or checks now demand less than at the start.
    pub test_changes: Vec<String>,
    /// Whether the new tests fail on the old code, if that was tried.
    pub new_tests_fail_without_change: Option<bool>,
    /// How much each file has changed.
    pub diff: Vec<DiffStat>,
    /// Changed files that the branch does not hold.
    pub not_on_branch: Vec<PathBuf>,
    /// The model's to-do list.
    pub plan: Vec<PlanItem>,
    /// Remarks for the person.
    pub notes: Vec<String>,
    /// Whether its changes were applied or discarded.
    pub disposal: Option<Disposal>,
    /// An apply, discard, rollback or undo that has begun to move files, and has not ended.
    #[serde(default)]
    pub unfinished: Option<Unfinished>,
    /// Files that either the run or the user changed.
    #[serde(default)]
    pub unclear: Vec<Unclear>,
    /// Changed source files that no build or test check exercised.
    #[serde(default)]
    pub not_covered: Vec<PathBuf>,
    /// The commands with which the run installed packages in its worktree.
    #[serde(default)]
    pub installs: Vec<String>,
    /// The hosts that its commands reached through the proxy.
    #[serde(default)]
    pub hosts_contacted: Vec<String>,
    /// The hosts to which the proxy refused a request.
    #[serde(default)]
    pub hosts_refused: Vec<String>,
}

/// A call that waits for a person's approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The call's id.
    pub call: String,
    /// The tool's name as the model wrote it.
    pub tool: String,
    /// JSON as the model wrote it.
    pub arguments: String,
    /// The name of the rule that asks.
    pub rule: String,
    /// Why it asks.
    pub reason: String,
}

/// What a person has done with a run's changes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Disposal {
    /// They were merged into the checkout.
    Applied,
    /// They were dropped.
    Discarded,
}

/// An operation that was cut short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[non_exhaustive]
pub struct Unfinished {
    /// `apply`, `discard`, `rollback` or `undo`.
    #[schemars(with = "String")]
    pub operation: OperationKind,
    /// The command that completes it.
    pub command: String,
}

/// The commands that move a run's files.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum OperationKind {
    /// `codeagent apply`
    Apply,
    /// `codeagent discard`
    Discard,
    /// `codeagent rollback`
    Rollback,
    /// `codeagent undo`
    Undo,
}

impl From<super::Goal> for OperationKind {
    fn from(goal: super::Goal) -> Self {
        use super::Goal;
        match goal {
            Goal::Apply => Self::Apply,
            Goal::Discard => Self::Discard,
            Goal::Rollback { .. } => Self::Rollback,
            Goal::Undo | Goal::UndoRollback => Self::Undo,
        }
    }
}

impl Summary {
    /// The summary of a run to which nothing has happened yet.
    pub(crate) fn new(run: &RunSpec, at: Millis) -> Self {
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
            kind: run.kind.category(),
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
            hosts_contacted: Vec::new(),
            hosts_refused: Vec::new(),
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

    /// The status with which `codeagent run` exits for this run.
    pub fn exit_code(&self) -> u8 {
        match self.status {
            Phase::Unverified if self.reason == Some(Reason::Doubt(Doubt::Skipped)) => 0,
            Phase::Failed => 1,
            Phase::Unverified => 3,
            Phase::Stopped => 4,
            Phase::WaitingApproval => 5,
            Phase::WaitingQuota => 75,
            Phase::Interrupted | Phase::Cancelled => 130,
            _ => 0,
        }
    }

    /// Whether the run works in the user's checkout, and not in a worktree of its own.
    pub fn in_place(&self) -> bool {
        self.workdir == self.dir
    }

    /// Lines added and removed, in all files.
    pub fn lines_changed(&self) -> usize {
        self.diff.iter().map(|file| file.added + file.removed).sum()
    }
}

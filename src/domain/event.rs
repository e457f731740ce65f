//! The journal's entries. This is the stored format: what a release wrote must keep reading.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(flatten)]
    pub event: Event,
    pub seq: u64,
    pub at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    RunCreated {
        run: Box<RunSpec>,
    },
    /// The run starts from another's past.
    Forked {
        from: RunId,
        messages: Vec<Arc<Message>>,
        /// The other run's starting tree, and its tree at that step.
        trees: Option<(TreeId, TreeId)>,
    },
    /// The run arrived in a file. Whatever was decided or approved elsewhere is void.
    Imported {
        place: Place,
        settings: Box<Settings>,
    },
    Relocated {
        place: Place,
    },
    SettingsChanged {
        settings: Box<Settings>,
    },
    ModeChanged {
        mode: Mode,
    },
    /// A process took the run up, for the first time or again.
    Started,
    Prepared {
        prompt: Prompt,
        checks: Vec<Check>,
    },
    MessageSent {
        text: String,
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
    },
    /// Something that the model should know and need not answer, such as a change of mode.
    Told {
        text: String,
    },
    /// A person asks for the gate now, slow checks included.
    VerifyRequested,
    HookStarted {
        event: HookPoint,
        command: String,
    },
    /// All hooks for a run's start, or for its finish, have run.
    HooksFinished {
        event: HookPoint,
        /// What they have to say to the model. Before a finish, that is an objection.
        output: Option<String>,
    },
    /// A provider's headers or errors showed other limits than we assumed.
    LimitsLearned {
        limits: RateLimits,
    },
    Noted {
        text: String,
    },
    ModelReplied {
        #[serde(flatten)]
        reply: Reply,
        usage: Usage,
        #[serde(default, skip_serializing_if = "is_default")]
        cost_usd: Option<f64>,
    },
    ModelFailed {
        #[serde(flatten)]
        error: ModelError,
    },
    ModelSwitched {
        model: String,
    },
    /// Time spent waiting for a provider, which no budget counts.
    Waited,
    Compacted {
        #[serde(flatten)]
        compaction: Compaction,
        /// What a summary cost.
        usage: Usage,
        cost_usd: Option<f64>,
    },
    /// The call was malformed, so it was neither judged nor run.
    ToolRejected {
        call: String,
        error: String,
    },
    ToolDecided {
        call: String,
        #[serde(flatten)]
        decision: Decision,
    },
    AskAnswered {
        call: String,
        #[serde(flatten)]
        answer: Answer,
    },
    ToolStarted {
        call: String,
        #[serde(flatten)]
        intent: Intent,
    },
    /// Recovery found that the call had no effect, so it starts again.
    ToolReset {
        call: String,
    },
    ToolFinished {
        call: String,
        #[serde(flatten)]
        result: ToolResult,
    },
    Checkpointed {
        tree: TreeId,
    },
    /// Files that a check left behind; checkpoints leave them out from now on.
    ByproductsFound {
        paths: Vec<PathBuf>,
    },
    CheckStarted {
        name: String,
        command: String,
        trial: Trial,
        tree: TreeId,
        decision: Decision,
    },
    CheckFinished {
        name: String,
        trial: Trial,
        status: CheckStatus,
        counts: Option<Counts>,
        duration_ms: i64,
    },
    GateClosed {
        #[serde(flatten)]
        report: Report,
    },
    /// The gate's evidence went back to the model.
    SentBack {
        reason: Doubt,
    },
    TestChangesAccepted,
    /// The run's own changes, as it comes to rest.
    ChangesListed {
        files: Vec<DiffStat>,
        /// Those that the branch does not hold.
        #[serde(default, skip_serializing_if = "is_default")]
        not_on_branch: Vec<PathBuf>,
    },
    Ended {
        #[serde(flatten)]
        ending: Ending,
    },
    /// Files are about to go from one tree to another; whoever holds the run next completes it.
    MoveStarted {
        #[serde(flatten)]
        plan: Move,
    },
    MoveFinished,
    /// The move was taken back before it counted.
    MoveAbandoned,
    Discarded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub from: TreeId,
    pub to: TreeId,
    #[serde(flatten)]
    pub goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "goal", rename_all = "snake_case")]
pub enum Goal {
    Apply,
    Rollback { step: u32 },
    UndoRollback,
}

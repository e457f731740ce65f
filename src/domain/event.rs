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
    /// The run only reads until a person accepts its plan.
    PlanRequested {
        /// The mode from then on.
        then: Mode,
    },
    /// A process took the run up, for the first time or again.
    Started,
    /// The process that drove the run died, and another has it now.
    Recovered,
    /// What the other runs of its batch have spent.
    BatchTallied {
        tokens: u64,
        cost_usd: f64,
    },
    /// A person gave the run a budget of its own, in place of its batch's.
    BatchLeft,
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
    HookFinished {
        event: HookPoint,
        passed: bool,
        /// With the reason, if it did not pass.
        said: String,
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
    /// Time spent waiting for a provider or for the checkout, which no budget counts.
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
        /// The name that rules and hooks know it by.
        #[serde(default)]
        tool: String,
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
    /// The call has its result, and hooks have yet to see it.
    ToolRan {
        call: String,
        #[serde(flatten)]
        result: ToolResult,
    },
    ToolFinished {
        call: String,
        #[serde(flatten)]
        result: ToolResult,
    },
    Checkpointed {
        tree: TreeId,
        /// The way from the last checkpoint to `tree`. Format 1 has none.
        #[serde(default, skip_serializing_if = "is_default")]
        layers: Vec<Layer>,
        #[serde(default, skip_serializing_if = "is_default")]
        displaced: Vec<Displaced>,
        #[serde(default, skip_serializing_if = "is_default")]
        unclear: Vec<Unclear>,
    },
    /// `gc` has removed the checkpoints of a run in place, so they start afresh.
    CheckpointsDropped,
    /// The run has taken over a sub-agent's checkpoints, up to this entry of its journal.
    ChildFollowed {
        child: RunId,
        until: u64,
        /// When its commands were at work, each from one time to another.
        #[serde(default, skip_serializing_if = "is_default")]
        spells: Vec<(Millis, Millis)>,
    },
    /// The run has copied ignored files of the user's to these. No commit gets them.
    CopiesFound {
        files: Vec<(PathBuf, Version)>,
    },
    /// Another run has a job at work in the checkout, so a command's changes are unclear until the
    /// next checkpoint.
    CheckoutShared,
    /// Files that a check left behind; checkpoints leave them out from now on.
    ByproductsFound {
        paths: Vec<PathBuf>,
    },
    GateOpened {
        #[serde(flatten)]
        survey: Survey,
    },
    /// The run has written to these, so they are its own from now on.
    ByproductsTaken {
        paths: Vec<PathBuf>,
    },
    /// These checks, each by its command, run on the starting tree while the run goes on.
    BaselinesStarted {
        checks: Vec<(String, Decision)>,
    },
    /// A check has a result without running now: it was remembered, ran meanwhile, or may not run.
    CheckSettled {
        name: String,
        command: String,
        trial: Trial,
        #[serde(default)]
        tree: Option<TreeId>,
        run: CheckRun,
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
        #[serde(default)]
        run: CheckRun,
    },
    TestsRead {
        #[serde(flatten)]
        reading: TestReading,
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
    /// A person has accepted the latest report's old failures, and the files that it does not cover.
    GapsAccepted,
    /// The run's own changes, as it comes to rest.
    ChangesListed {
        files: Vec<DiffStat>,
        /// Those that the branch does not hold.
        #[serde(default, skip_serializing_if = "is_default")]
        not_on_branch: Vec<PathBuf>,
        /// The commit at which we left the branch.
        #[serde(default, skip_serializing_if = "is_default")]
        tip: Option<String>,
    },
    Ended {
        #[serde(flatten)]
        ending: Ending,
    },
    /// An operation's plan. No file has moved yet.
    MoveStarted {
        #[serde(flatten)]
        plan: Move,
    },
    /// What is left to do of an operation that was cut short, given the files as they are now.
    MoveResumed {
        files: FileMove,
    },
    Committed {
        #[serde(flatten)]
        commit: Commit,
    },
    MoveFinished,
    /// The move was taken back before it counted.
    MoveAbandoned,
    /// A discard that has no files to move.
    Discarded,
}

impl Event {
    /// Whether it alone tells where a file of the user's was kept.
    pub(crate) fn names_copies(&self) -> bool {
        match self {
            Self::Checkpointed {
                displaced, unclear, ..
            } => !displaced.is_empty() || !unclear.is_empty(),
            _ => false,
        }
    }
}

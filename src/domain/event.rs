//! The journal's entries. This is the stored format: what a release wrote must keep reading.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::*;

/// One line of a run's journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// What happened.
    #[serde(flatten)]
    pub event: Event,
    /// Its place in the journal. Each entry's is one higher than the last.
    pub seq: u64,
    /// When it was recorded.
    pub at: Millis,
}

/// Something that happened to a run. A run's state follows from its events alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Event {
    /// The first event of every journal.
    RunCreated {
        /// What the run is to do.
        run: Box<RunSpec>,
    },
    /// The run starts from another's past.
    Forked {
        /// The other run.
        from: RunId,
        /// Its conversation up to the step at which the two part.
        messages: Vec<Arc<Message>>,
        /// The other run's starting tree, and its tree at that step.
        trees: Option<(TreeId, TreeId)>,
    },
    /// The run arrived in a file. Whatever was decided or approved elsewhere is void.
    Imported {
        /// Where it works now.
        place: Place,
        /// The settings that hold here.
        settings: Box<Settings>,
    },
    /// The run's folders have moved, or it stands on another commit.
    Relocated {
        /// Where it works now.
        place: Place,
    },
    /// The run goes on under other settings.
    SettingsChanged {
        /// All of them, not only those that changed.
        settings: Box<Settings>,
    },
    /// The settings files allow or forbid other things than before.
    RightsChanged {
        /// What they say now.
        rights: Box<Rights>,
    },
    /// A person has chosen another permission mode.
    ModeChanged {
        /// The new mode.
        mode: Mode,
    },
    /// The run only reads until a person accepts its plan.
    PlanRequested {
        /// The mode once the plan is accepted.
        then: Mode,
    },
    /// A process took the run up, for the first time or again.
    Started,
    /// The process that drove the run died, and another has it now.
    Recovered,
    /// What the other runs of its batch have spent.
    BatchTallied {
        /// Their tokens, in all.
        tokens: u64,
        /// Their cost, in all.
        cost_usd: f64,
    },
    /// A person gave the run a budget of its own, in place of its batch's.
    BatchLeft,
    /// The run is ready for its first request.
    Prepared {
        /// The start of every request.
        prompt: Prompt,
        /// The checks that were given or detected.
        checks: Vec<Check>,
    },
    /// A person has written to the model.
    MessageSent {
        /// What they wrote.
        text: String,
        /// The pictures that they attached.
        #[serde(default, skip_serializing_if = "is_default")]
        images: Vec<Image>,
        /// The paths outside the checkout that they named, which the run may read from now on.
        #[serde(default, skip_serializing_if = "is_default")]
        paths: Vec<PathBuf>,
    },
    /// Something that the model should know and need not answer, such as a change of mode.
    Told {
        /// What the model is told.
        text: String,
    },
    /// A person asks for the gate now, slow checks included.
    VerifyRequested,
    /// One of the user's hooks is about to run.
    HookStarted {
        /// The occasion.
        event: HookPoint,
        /// The hook's command.
        command: String,
    },
    /// That hook has ended.
    HookFinished {
        /// The occasion.
        event: HookPoint,
        /// Whether it succeeded.
        passed: bool,
        /// Its output, with the reason if it did not pass.
        said: String,
    },
    /// All hooks for a run's start, or for its finish, have run.
    HooksFinished {
        /// The occasion.
        event: HookPoint,
        /// What they have to say to the model. Before a finish, that is an objection.
        output: Option<String>,
    },
    /// A provider's headers or errors showed other limits than we assumed.
    LimitsLearned {
        /// The limits from now on.
        limits: RateLimits,
    },
    /// A remark for the person, which the model does not see.
    Noted {
        /// The remark.
        text: String,
    },
    /// The model has taken a turn.
    ModelReplied {
        /// What it said and called.
        #[serde(flatten)]
        reply: Reply,
        /// The tokens of this request.
        usage: Usage,
        /// Their cost, if the price is known.
        #[serde(default, skip_serializing_if = "is_default")]
        cost_usd: Option<f64>,
    },
    /// A request to the model has failed. It may be tried again.
    ModelFailed {
        /// Why.
        #[serde(flatten)]
        error: ModelError,
    },
    /// The run goes on with its next fallback model.
    ModelSwitched {
        /// That model's id.
        model: String,
    },
    /// The time since the last entry was spent waiting for a provider or for the checkout, so no
    /// budget counts it.
    Waited,
    /// The history is shortened for the requests that follow.
    Compacted {
        /// How.
        #[serde(flatten)]
        compaction: Compaction,
        /// The tokens spent on writing a summary.
        usage: Usage,
        /// Their cost, if the price is known.
        cost_usd: Option<f64>,
    },
    /// The call was malformed, so it was neither judged nor run.
    ToolRejected {
        /// The call's id.
        call: String,
        /// What the model is told.
        error: String,
    },
    /// The permission table has judged a call.
    ToolDecided {
        /// The call's id.
        call: String,
        /// The name by which rules and hooks know the tool. Empty in format 1.
        #[serde(default)]
        tool: String,
        /// The verdict and its grounds.
        #[serde(flatten)]
        decision: Decision,
    },
    /// A person has approved or denied a call.
    AskAnswered {
        /// The call's id.
        call: String,
        /// What they said.
        #[serde(flatten)]
        answer: Answer,
    },
    /// No one was there to approve a call, so the model is told and may find another way. Neither
    /// that call nor the later ones of its reply have run.
    DetourOffered {
        /// The call's id.
        call: String,
    },
    /// The model found no other way. Its last reply and what it was told leave the conversation,
    /// and the calls are open again.
    DetourDropped,
    /// A call is about to run.
    ToolStarted {
        /// The call's id.
        call: String,
        /// What it is going to do.
        #[serde(flatten)]
        intent: Intent,
    },
    /// Recovery found that the call had no effect, so it starts again.
    ToolReset {
        /// The call's id.
        call: String,
    },
    /// The call has its result, and hooks have yet to see it.
    ToolRan {
        /// The call's id.
        call: String,
        /// The result before the hooks.
        #[serde(flatten)]
        result: ToolResult,
    },
    /// The call has its final result.
    ToolFinished {
        /// The call's id.
        call: String,
        /// What goes back to the model.
        #[serde(flatten)]
        result: ToolResult,
    },
    /// Commands have tried to reach hosts.
    HostsVisited {
        /// Each host, and what the proxy did.
        visits: Vec<HostVisit>,
    },
    /// The workspace's files were saved.
    Checkpointed {
        /// The files as they are now.
        tree: TreeId,
        /// The way from the last checkpoint to `tree`. Format 1 has none.
        #[serde(default, skip_serializing_if = "is_default")]
        layers: Vec<Layer>,
        /// Files outside the checkpoints that the run has overwritten or removed.
        #[serde(default, skip_serializing_if = "is_default")]
        displaced: Vec<Displaced>,
        /// Files that either the run or the user has changed.
        #[serde(default, skip_serializing_if = "is_default")]
        unclear: Vec<Unclear>,
    },
    /// `gc` has removed the checkpoints of a run in place, so they start afresh.
    CheckpointsDropped,
    /// The run has taken over a sub-agent's checkpoints.
    ChildFollowed {
        /// The sub-agent.
        child: RunId,
        /// The `seq` in the sub-agent's journal up to which they were taken.
        until: u64,
        /// When the sub-agent's commands were at work, each as a start and an end.
        #[serde(default, skip_serializing_if = "is_default")]
        spells: Vec<(Millis, Millis)>,
    },
    /// The run has copied ignored files of the user's. No commit gets the copies.
    CopiesFound {
        /// Where each copy is, and what it holds.
        files: Vec<(PathBuf, Version)>,
    },
    /// Another run has a job at work in the checkout, so a command's changes are unclear until the
    /// next checkpoint.
    CheckoutShared,
    /// A check has left files behind. Checkpoints leave them out from now on.
    ByproductsFound {
        /// Those files.
        paths: Vec<PathBuf>,
    },
    /// The gate begins to judge a change.
    GateOpened {
        /// The change.
        #[serde(flatten)]
        survey: Survey,
    },
    /// The run has written to files that a check left behind, so they are its own from now on.
    ByproductsTaken {
        /// Those files.
        paths: Vec<PathBuf>,
    },
    /// Checks have begun to run on the starting tree, while the run goes on.
    BaselinesStarted {
        /// Each one's command, and the decision that lets it run.
        checks: Vec<(String, Decision)>,
    },
    /// A check has a result without running now: it was remembered, ran meanwhile, or may not run.
    CheckSettled {
        /// The check's name.
        name: String,
        /// Its command.
        command: String,
        /// The question that the result answers.
        trial: Trial,
        /// The tree that the result is about. Older journals do not say.
        #[serde(default)]
        tree: Option<TreeId>,
        /// The result.
        run: CheckRun,
    },
    /// A check is about to run.
    CheckStarted {
        /// The check's name.
        name: String,
        /// The command that runs.
        command: String,
        /// The question that it is to answer.
        trial: Trial,
        /// The tree that it runs on.
        tree: TreeId,
        /// What lets it run.
        decision: Decision,
    },
    /// The check that started last has ended.
    CheckFinished {
        /// The check's name.
        name: String,
        /// The question that it answers.
        trial: Trial,
        /// How it turned out.
        status: CheckStatus,
        /// Its tests, if its output is a test runner's.
        counts: Option<Counts>,
        /// How long it took.
        duration_ms: i64,
        /// The whole result.
        #[serde(default)]
        run: CheckRun,
    },
    /// The gate has compared the tests with those at the start.
    TestsRead {
        /// What it found.
        #[serde(flatten)]
        reading: TestReading,
    },
    /// The gate has judged the change.
    GateClosed {
        /// What it found.
        #[serde(flatten)]
        report: Report,
    },
    /// The gate's evidence went back to the model.
    SentBack {
        /// Why the work is not accepted.
        reason: Doubt,
    },
    /// A person has accepted that the tests demand less than at the start.
    TestChangesAccepted,
    /// A person has accepted the latest report's old failures, and the files that it does not
    /// cover.
    GapsAccepted,
    /// The run's own changes, as it comes to rest.
    ChangesListed {
        /// The files that it changed.
        files: Vec<DiffStat>,
        /// Those that the branch does not hold.
        #[serde(default, skip_serializing_if = "is_default")]
        not_on_branch: Vec<PathBuf>,
        /// The commit at which we left the branch.
        #[serde(default, skip_serializing_if = "is_default")]
        tip: Option<String>,
    },
    /// The run has come to rest. Unless it was cancelled, it can be taken up again.
    Ended {
        /// How.
        #[serde(flatten)]
        ending: Ending,
    },
    /// An operation is about to move files. None has moved yet.
    MoveStarted {
        /// What it will do.
        #[serde(flatten)]
        plan: Move,
    },
    /// An operation that was cut short goes on.
    MoveResumed {
        /// What is left to do, given the files as they are now.
        files: FileMove,
    },
    /// The operation has dealt with the commit that its plan asks for.
    Committed {
        /// What came of it.
        #[serde(flatten)]
        commit: Commit,
    },
    /// The operation is complete.
    MoveFinished,
    /// The operation was taken back before it was complete.
    MoveAbandoned,
    /// A discard that has no files to move.
    Discarded,
}

impl Event {
    /// Whether the event is the only record of where a file of the user's was kept.
    pub(crate) fn names_copies(&self) -> bool {
        match self {
            Self::Checkpointed {
                displaced, unclear, ..
            } => !displaced.is_empty() || !unclear.is_empty(),
            _ => false,
        }
    }
}

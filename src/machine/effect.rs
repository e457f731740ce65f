//! What the machine can ask of the world.

use super::gate::{ReadingOrder, TrialOrder};
use crate::domain::*;

/// One thing for the world to do. Each comment names the events that answer it.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The event itself: the machine has decided, and needs nothing from the world.
    Record(Event),
    /// `Prepared`.
    Prepare,
    /// `Checkpointed`.
    Checkpoint(Look),
    /// `BatchTallied`.
    TallyBatch(Batch),
    /// `ModelReplied` or `ModelFailed`, or `Waited` if the request had to wait its turn. Or else
    /// `CheckSettled`, for baselines that have ended meanwhile.
    CallModel,
    /// `Compacted`, with a model's summary if one can be had.
    Summarise(Compaction),
    /// `Waited`.
    Wait {
        until: Millis,
        why: String,
    },
    /// `ToolDecided` or `ToolRejected`.
    Decide(ToolCall),
    /// `AskAnswered`, or nothing if no one is there.
    Ask(ToolCall, Decision),
    /// For each, `ToolStarted`, or `ToolFinished` if it cannot even start. Nothing changes yet.
    Intend(Vec<Permit>),
    /// For each, [`State::result_event`](super::State::result_event). More than one only if none
    /// of them changes anything.
    RunTools(Vec<(Permit, Intent)>),
    /// `ToolFinished`, for a call whose hooks have had their say.
    CloseCall(ToolCall, ToolResult),
    /// [`State::recover`](super::State::recover), given what the disk shows.
    Recover(ToolCall, Intent),
    /// `HookFinished`.
    RunHook(Hook),
    /// `CheckSettled` for those that are remembered, and `BaselinesStarted`. The others start with
    /// the next effect that takes time, and each is answered with a `CheckSettled` later on. A
    /// check's fallback follows it, and runs only if the check is unavailable.
    StartBaselines(Vec<TrialOrder>),
    /// `GateOpened` or `ByproductsTaken`. `checked` is a tree on which the checks have run already.
    Survey {
        checked: Option<TreeId>,
    },
    /// `CheckStarted` or `CheckSettled`.
    PlanTrial(TrialOrder),
    /// `CheckFinished`.
    RunTrial(TrialOrder, Decision),
    /// `TestsRead`.
    ReadTests(ReadingOrder),
    /// `ChangesListed`, once the run's changes are on its branch.
    HandOver,
    /// Nothing, once no other run or operation is changing the checkout. It stays so until
    /// [`Effect::ReleaseCheckout`].
    LockCheckout,
    ReleaseCheckout,
    /// [`State::plan`](super::State::plan).
    Plan(Wish, Overlap),
    /// Nothing.
    MoveFiles(FileMove, Side),
    /// `Committed`.
    Commit(CommitPlan),
    /// Nothing, or a note if the commit has to stay.
    Uncommit(CommitPlan),
    /// The worktree and the branch go. A note names whatever is kept.
    PutAway,
}

/// Why the files are compared with the last checkpoint.
#[derive(Clone, Debug, PartialEq)]
pub enum Look {
    /// In place, no one else may change the checkout from now until the look after the change, and
    /// what no checkpoint holds is copied first.
    BeforeChange(Scope),
    AfterChange(Scope),
    Plain,
}

impl Look {
    pub fn scope(&self) -> Scope {
        match self {
            Self::BeforeChange(scope) | Self::AfterChange(scope) => scope.clone(),
            Self::Plain => Scope::Everything,
        }
    }
}

/// What of the journal has to be safe before an effect starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Safety {
    /// The effect only looks, so the journal can wait for the next effect that acts.
    None,
    /// The effect only looks, but may take long, so a reply that has been paid for is written
    /// first.
    ReplyWritten,
    /// The effect acts, so all that came before has to be on disk.
    Synced,
}

impl Effect {
    pub fn safety(&self) -> Safety {
        match self {
            Self::Checkpoint(look) if look.scope() == Scope::Everything => Safety::ReplyWritten,
            Self::Record(_)
            | Self::Prepare
            | Self::Checkpoint(_)
            | Self::TallyBatch(_)
            | Self::Decide(_)
            | Self::Intend(_)
            | Self::Survey { .. }
            | Self::StartBaselines(_)
            | Self::PlanTrial(_)
            | Self::ReadTests(_)
            | Self::LockCheckout
            | Self::ReleaseCheckout
            | Self::Plan(..) => Safety::None,
            Self::CallModel
            | Self::Summarise(_)
            | Self::Wait { .. }
            | Self::Ask(..)
            | Self::RunTools(_)
            | Self::CloseCall(..)
            | Self::Recover(..)
            | Self::RunHook(_)
            | Self::RunTrial(..)
            | Self::HandOver
            | Self::MoveFiles(..)
            | Self::Commit(_)
            | Self::Uncommit(_)
            | Self::PutAway => Safety::Synced,
        }
    }

    /// Whether the effect goes ahead although a person is asking to stop. What has been recorded as
    /// started has to start, and then notices the interrupt by itself.
    pub fn is_owed(&self) -> bool {
        match self {
            Self::Record(event) => !matches!(event, Event::HookStarted { .. }),
            Self::Recover(..) | Self::RunTools(_) | Self::RunHook(_) => true,
            _ => false,
        }
    }

    /// Whether a message that has come in meanwhile may change what is to be done.
    pub fn listens(&self) -> bool {
        matches!(
            self,
            Self::CallModel
                | Self::Decide(_)
                | Self::Survey { checked: None }
                | Self::Record(Event::Ended { .. })
        )
    }
}

/// A call together with the recorded decision that allows it. Only the machine makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    pub(super) call: ToolCall,
    pub(super) decision: Decision,
}

impl Permit {
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}

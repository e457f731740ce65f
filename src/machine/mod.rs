//! The state machine. [`State::apply`] folds one journal entry in, and [`State::next`] says what
//! to do now. It knows no disk, network, clock or randomness, so resuming a run is the same
//! code as running it.

mod calls;
mod children;
mod effect;
mod gate;
mod guards;
mod hooks;
mod next;
mod operation;
mod ownership;
mod phases;
mod recovery;
mod requests;
mod summary;
mod timeline;
mod transitions;

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;

pub use effect::{Effect, Look, Permit, Safety};
#[cfg(test)]
pub use gate::relevant_checks;
pub use gate::{Depth, GateStep, ReadingOrder, Terms, TrialOrder, Trials, given_checks, survey};
#[cfg(test)]
pub use gate::{Tried, compare};
pub use operation::{Checkout, require_step};
pub use ownership::{Ledger, OwnChanges, Timeliness, Uncommitted, is_edited_copy};
pub use recovery::result_after_crash;
pub use requests::SHORT_WAIT_MS_MAX;
pub use timeline::{Checkpoint, Timeline};
pub use transitions::Illegal;

use guards::BatchBudget;

use crate::context::Gauge;
use crate::domain::*;

#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub run: RunSpec,
    pub phase: Phase,
    /// Why the run is at rest, while it is.
    pub ending: Option<Ending>,
    /// The number of entries folded in.
    pub seq: u64,
    pub created_at: Millis,
    pub updated_at: Millis,
    pub prompt: Option<Arc<Prompt>>,
    pub checks: Vec<Check>,
    pub timeline: Timeline,
    /// Changes whenever requests stop extending the ones before.
    pub epoch: u32,
    /// A rollback refunds nothing.
    pub spent: Spent,
    /// Commands that go on in the background, by job number.
    pub jobs: BTreeMap<u64, String>,
    pub gauge: Gauge,
    /// The hash of each file as the model last saw it whole.
    pub seen: HashMap<PathBuf, Digest>,
    pub ledger: Ledger,
    pub notes: Vec<String>,
    pub rollbacks: u32,
    pub installs: Vec<Install>,
    pub disposal: Option<Disposal>,
    /// While the run is planning: the mode that follows once a person accepts its plan.
    pub planning: Option<Mode>,
    /// The commit at which we left the run's branch.
    pub tip: Option<String>,
    /// Of the latest apply. `None` if it did not get as far as a commit.
    pub commit: Option<Commit>,
    /// The tree whose changes `diff` lists, and the branch holds.
    listed: Option<TreeId>,
    diff: Vec<DiffStat>,
    not_on_branch: Vec<PathBuf>,
    unclear: Vec<Unclear>,
    spent_before_turn: Spent,
    batch: BatchBudget,
    hooks: hooks::Hooks,
    setup: gate::Setup,
    memory: gate::Memory,
    /// Its sub-agents, and how far the checkpoints of each have been taken over.
    followed: BTreeMap<RunId, u64>,
    /// Things that the model is told with the next message.
    asides: Vec<String>,
    model_index: usize,
    /// The last reply's calls that have no result yet.
    calls: VecDeque<OpenCall>,
    /// Words that have to wait until every call has its result.
    queued: Vec<Message>,
    /// No process has been at work in the workspace since the last rest or crash.
    away: bool,
    /// The last entry is a checkpoint that was taken just now, not while the model thought.
    just_looked: bool,
    failure: Option<Failure>,
    streaks: guards::Streaks,
    /// Each time that the gate sent the model back since a person last spoke.
    sent_back: Vec<(Doubt, TreeId)>,
    /// Those that can be undone, the latest last.
    operations: Vec<operation::Operation>,
    pending: Option<operation::Pending>,
}

#[derive(Clone, Debug, PartialEq)]
struct OpenCall {
    call: ToolCall,
    /// The name that rules and hooks know it by.
    tool: String,
    stage: Stage,
    /// If it has started, the process that started it has let go of it.
    orphaned: bool,
    /// A person has said something else since, so it does not start again.
    unwanted: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    New,
    Asking(Decision),
    Allowed(Decision),
    Started(Decision, Intent),
    /// Hooks have yet to see its result.
    Ran(Intent, ToolResult),
    /// It waits for the calls before it, because results go to the model in order.
    Done(ToolResult),
}

/// The latest of a row of failed requests.
#[derive(Clone, Debug, PartialEq)]
struct Failure {
    error: ModelError,
    at: Millis,
    attempts: u32,
    /// The wait that it called for is over.
    handled: bool,
}

impl State {
    /// Rebuilds a run from its journal alone.
    pub fn fold<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Result<Self, Illegal> {
        let mut entries = entries.into_iter();
        let mut state = match entries.next() {
            Some(Entry {
                event: Event::RunCreated { run },
                seq: 1,
                at,
            }) => Self::new((**run).clone(), *at),
            _ => return Err(Illegal("a journal must open with run_created".into())),
        };
        for entry in entries {
            state.apply(entry)?;
        }
        Ok(state)
    }

    fn new(run: RunSpec, at: Millis) -> Self {
        let mut timeline = Timeline::default();
        timeline.push(Message::User {
            text: run.task.clone(),
            images: run.images.clone(),
        });
        Self {
            run,
            phase: Phase::Queued,
            ending: None,
            seq: 1,
            created_at: at,
            updated_at: at,
            prompt: None,
            checks: Vec::new(),
            timeline,
            epoch: 0,
            spent: Spent::default(),
            seen: HashMap::new(),
            ledger: Ledger::default(),
            notes: Vec::new(),
            rollbacks: 0,
            disposal: None,
            planning: None,
            tip: None,
            commit: None,
            jobs: BTreeMap::new(),
            listed: None,
            diff: Vec::new(),
            not_on_branch: Vec::new(),
            unclear: Vec::new(),
            gauge: Gauge::default(),
            spent_before_turn: Spent::default(),
            batch: BatchBudget::Untallied,
            hooks: hooks::Hooks::default(),
            setup: gate::Setup::Due,
            memory: gate::Memory::default(),
            installs: Vec::new(),
            followed: BTreeMap::new(),
            asides: Vec::new(),
            model_index: 0,
            calls: VecDeque::new(),
            queued: Vec::new(),
            away: true,
            just_looked: false,
            failure: None,
            streaks: guards::Streaks::default(),
            sent_back: Vec::new(),
            operations: Vec::new(),
            pending: None,
        }
    }

    pub fn model(&self) -> Option<&Model> {
        self.run.settings.models.get(self.model_index)
    }

    /// The call that waits for a person.
    pub fn question(&self) -> Option<(&ToolCall, &Decision)> {
        match self.calls.front()? {
            OpenCall {
                call,
                stage: Stage::Asking(decision),
                ..
            } => Some((call, decision)),
            _ => None,
        }
    }

    /// A call of the latest reply that has not been answered yet.
    pub fn open_call(&self, id: &str) -> Option<&ToolCall> {
        self.calls
            .iter()
            .map(|open| &open.call)
            .find(|call| call.id == id)
    }

    /// The look at the files that is owed.
    pub fn checkpoint_due(&self) -> Option<Look> {
        if !self.keeps_checkpoints() {
            return None;
        }
        match &self.ledger.watch {
            _ if self.timeline.tree().is_none() => Some(Look::Plain),
            Some(watch) => Some(Look::AfterChange(watch.scope.clone())),
            None => None,
        }
    }

    /// The look to take before the run rests, unless a call that is cut short may still be at work.
    pub fn checkpoint_before_rest(&self) -> Option<Look> {
        self.timeline.tree()?;
        match self.in_flight() {
            None | Some((_, Intent::Checks)) => self.checkpoint_due(),
            Some(_) => None,
        }
    }

    /// Names the look that is owed, so that whoever takes it can leave it for a later process.
    pub fn watch_name(&self) -> Option<String> {
        let watch = self.ledger.watch.as_ref()?;
        Some(format!("{} {}", self.run.id, watch.seq))
    }

    /// Whether a look that is taken now follows straight on the changes that it is about.
    pub fn timeliness(&self) -> Timeliness {
        if self.ledger.is_late() {
            Timeliness::Late
        } else {
            Timeliness::Prompt
        }
    }

    /// Whether something may have changed files that no checkpoint holds yet.
    pub fn has_unsettled_changes(&self) -> bool {
        self.ledger.watch.is_some() || self.in_flight().is_some()
    }

    pub fn is_handed_over(&self) -> bool {
        self.listed.as_ref() == self.timeline.tree()
    }

    pub fn children(&self) -> impl Iterator<Item = &RunId> {
        self.followed.keys()
    }

    pub fn is_setting_up(&self) -> bool {
        let watch = self.ledger.watch.as_ref();
        watch.is_some_and(|watch| watch.actor == ownership::Actor::Setup)
    }

    /// A read-only run in place has nothing to undo. A child in a worktree leaves it to its parent.
    pub fn keeps_checkpoints(&self) -> bool {
        let in_place = self.run.place.in_place();
        if self.is_child() {
            return in_place && !self.read_only();
        }
        !in_place || !self.read_only() || self.is_conversation() || self.timeline.tree().is_some()
    }

    pub fn is_child(&self) -> bool {
        matches!(self.run.kind, RunKind::Child { .. })
    }

    pub fn is_conversation(&self) -> bool {
        self.run.kind == RunKind::Conversation
    }

    /// The next request's size in tokens, as far as we can tell.
    pub fn request_tokens(&self) -> u64 {
        self.gauge.tokens(self.timeline.view_bytes)
    }

    pub fn read_only(&self) -> bool {
        self.run.settings.permissions.mode == Mode::ReadOnly
    }

    /// Whether only a new message can make the run go on.
    pub fn is_done(&self) -> bool {
        let answered = self.timeline.claim().is_some() && !self.timeline.verify_requested;
        matches!(self.phase, Phase::Finished | Phase::Answered) && answered
    }

    /// Whether a call has started and has no recorded result.
    pub fn in_flight(&self) -> Option<(&ToolCall, &Intent)> {
        match self.calls.front()? {
            OpenCall {
                call,
                stage: Stage::Started(_, intent),
                ..
            } => Some((call, intent)),
            _ => None,
        }
    }

    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Every tree that a rollback, or the undoing of one, may need.
    pub fn trees(&self) -> impl Iterator<Item = &TreeId> {
        let earlier = self
            .operations
            .iter()
            .filter_map(|operation| operation.timeline.as_deref());
        earlier
            .chain([&self.timeline])
            .flat_map(|t| &t.checkpoints)
            .map(|point| &point.tree)
    }
}

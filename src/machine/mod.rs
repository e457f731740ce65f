//! The state machine. [`State::apply`] folds one journal entry in, and [`State::next`] says what
//! to do now. It knows no disk, network, clock or randomness, so resuming a run is the same
//! code as running it.

mod calls;
mod guards;
mod next;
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

pub use next::{Effect, Permit};
pub use recovery::{recover, result_after_crash};
pub use requests::SHORT_WAIT_MS_MAX;
pub use timeline::{Checkpoint, Timeline};
pub use transitions::Illegal;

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
    pub byproducts: Vec<PathBuf>,
    pub notes: Vec<String>,
    pub set_up: bool,
    /// A check has started in the workspace, and no one has looked at what it left there.
    pub checking: bool,
    pub rollbacks: u32,
    pub pending_move: Option<Move>,
    pub disposal: Option<Disposal>,
    changes: (Vec<DiffStat>, Vec<PathBuf>),
    spent_before_turn: Spent,
    start_hooks_ran: bool,
    /// The hook that started last, unless its point has been passed.
    hook_in_flight: Option<(HookPoint, String)>,
    objections: u32,
    /// Things that the model is told with the next message.
    asides: Vec<String>,
    model_index: usize,
    /// The last reply's calls that have no result yet.
    calls: VecDeque<OpenCall>,
    /// Words that have to wait until every call has its result.
    queued: Vec<Message>,
    /// What the run may have changed since the last checkpoint, and in which step.
    unsaved: Option<(Scope, u32)>,
    /// The last entry is a checkpoint that was taken just now, not while the model thought.
    just_looked: bool,
    failure: Option<Failure>,
    streaks: guards::Streaks,
    /// Each time that the gate sent the model back since a person last spoke.
    sent_back: Vec<(Doubt, TreeId)>,
    /// For each rollback: what it replaced, and the tree that it led to.
    before_rollbacks: Vec<(Timeline, Option<Ending>, TreeId)>,
}

#[derive(Clone, Debug, PartialEq)]
struct OpenCall {
    call: ToolCall,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    New,
    Asking(Decision),
    Allowed(Decision),
    Started(Decision, Intent),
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
    #[expect(clippy::disallowed_methods)]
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
        entries.try_for_each(|entry| state.apply(entry))?;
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
            byproducts: Vec::new(),
            notes: Vec::new(),
            set_up: false,
            checking: false,
            rollbacks: 0,
            pending_move: None,
            disposal: None,
            jobs: BTreeMap::new(),
            changes: Default::default(),
            gauge: Gauge::default(),
            spent_before_turn: Spent::default(),
            start_hooks_ran: false,
            hook_in_flight: None,
            objections: 0,
            asides: Vec::new(),
            model_index: 0,
            calls: VecDeque::new(),
            queued: Vec::new(),
            unsaved: None,
            just_looked: false,
            failure: None,
            streaks: guards::Streaks::default(),
            sent_back: Vec::new(),
            before_rollbacks: Vec::new(),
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

    /// What a checkpoint taken now has to look at, if one is due.
    pub fn checkpoint_due(&self) -> Option<Scope> {
        match &self.unsaved {
            _ if !self.keeps_checkpoints() => None,
            _ if self.timeline.tree().is_none() => Some(Scope::Everything),
            unsaved => unsaved.as_ref().map(|(scope, _)| scope.clone()),
        }
    }

    /// A read-only run in place has nothing to undo, and a child leaves that to its parent.
    pub fn keeps_checkpoints(&self) -> bool {
        let may_change =
            !self.read_only() || self.is_conversation() || self.timeline.tree().is_some();
        !self.is_child() && (may_change || !self.run.place.in_place())
    }

    pub fn is_child(&self) -> bool {
        matches!(self.run.kind, RunKind::Child { .. })
    }

    pub fn is_conversation(&self) -> bool {
        self.run.kind == RunKind::Conversation
    }

    /// Whether a hook has run for the call in flight.
    pub fn hooked(&self) -> bool {
        self.hook_in_flight.is_some()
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
            } => Some((call, intent)),
            _ => None,
        }
    }

    /// The trees just before and just after the latest rollback.
    pub fn latest_rollback(&self) -> Option<(&TreeId, &TreeId)> {
        self.before_rollbacks
            .last()
            .and_then(|(timeline, _, after)| Some((timeline.tree()?, after)))
    }

    pub fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Every tree that a rollback, or the undoing of one, may need.
    pub fn trees(&self) -> impl Iterator<Item = &TreeId> {
        let earlier = self.before_rollbacks.iter().map(|(timeline, ..)| timeline);
        earlier
            .chain([&self.timeline])
            .flat_map(|t| &t.checkpoints)
            .map(|point| &point.tree)
    }
}

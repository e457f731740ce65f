//! Small questions that the rest of the program asks about a run.

use super::State;
use super::open_call::Stage;
use super::ownership::Actor;
use crate::domain::*;

impl State {
    /// A call of the latest reply that has not been answered yet.
    pub(crate) fn open_call(&self, id: &str) -> Option<&ToolCall> {
        self.calls
            .iter()
            .map(|open| &open.call)
            .find(|call| call.id == id)
    }

    /// Whether the latest checkpoint's changes have been listed, and put on the run's branch.
    pub(crate) fn is_handed_over(&self) -> bool {
        self.listed.as_ref() == self.timeline.tree()
    }

    /// The sub-agents that the run has started.
    pub(crate) fn children(&self) -> impl Iterator<Item = &RunId> {
        self.followed.keys()
    }

    /// Whether the worktree's set-up command has started, and no checkpoint holds its changes yet.
    pub(crate) fn is_setting_up(&self) -> bool {
        let watch = self.ledger.watch.as_ref();
        watch.is_some_and(|watch| watch.actor == Actor::Setup)
    }

    pub(crate) fn is_child(&self) -> bool {
        matches!(self.run.kind, RunKind::Child { .. })
    }

    pub(crate) fn is_conversation(&self) -> bool {
        self.run.kind == RunKind::Conversation
    }

    /// The next request's size in tokens, as far as we can tell.
    pub(crate) fn request_tokens(&self) -> u64 {
        self.gauge.tokens(self.timeline.view_bytes)
    }

    pub(crate) fn read_only(&self) -> bool {
        self.run.settings.permissions.mode == Mode::ReadOnly
    }

    /// Whether only a new message can make the run go on.
    pub(crate) fn is_done(&self) -> bool {
        let answered = self.timeline.claim().is_some() && !self.timeline.verify_requested;
        matches!(self.phase, Phase::Finished | Phase::Answered) && answered
    }

    /// The call that has started and has no recorded result.
    pub(crate) fn in_flight(&self) -> Option<(&ToolCall, &Intent)> {
        let open = self.calls.front()?;
        match &open.stage {
            Stage::Started(_, intent) => Some((&open.call, intent)),
            _ => None,
        }
    }

    pub(crate) fn has_open_calls(&self) -> bool {
        !self.calls.is_empty()
    }
}

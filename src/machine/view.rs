//! What a user of the library can read of a run. [`State::summary`] gives the rest.

use super::State;
use super::open_call::Stage;
use crate::domain::{Decision, Ending, Message, Model, Phase, PlanItem, RunId, Spent, ToolCall};

impl State {
    /// The id by which the run is resumed, applied or discarded.
    pub fn id(&self) -> &RunId {
        &self.run.id
    }

    /// The message with which the run began.
    pub fn task(&self) -> &str {
        &self.run.task
    }

    /// What the run is doing, or how it came to rest.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Why the run is at rest. `None` while it is queued or at work.
    pub fn ending(&self) -> Option<&Ending> {
        self.ending.as_ref()
    }

    /// The steps, calls, tokens, money and time that the run and its sub-agents have spent.
    pub fn spent(&self) -> Spent {
        self.spent
    }

    /// The model that gets the next request, which may be a fallback.
    pub fn model(&self) -> Option<&Model> {
        self.run.settings.models.get(self.model_index)
    }

    /// The model's own list of what it means to do.
    pub fn plan_items(&self) -> &[PlanItem] {
        &self.timeline.plan
    }

    /// The whole conversation, oldest first. Requests may show the model a shortened form of it.
    pub fn messages(&self) -> impl Iterator<Item = &Message> {
        self.timeline.messages.iter().map(|message| &**message)
    }

    /// The call that waits for a person's approval, and the decision that asked for it.
    pub fn question(&self) -> Option<(&ToolCall, &Decision)> {
        let open = self.calls.front()?;
        match &open.stage {
            Stage::Asking(decision) => Some((&open.call, decision)),
            _ => None,
        }
    }
}

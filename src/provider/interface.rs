//! What the engine asks of a model, and what it gets back.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use super::headers::Allowance;
use super::text_calls;
use crate::domain::*;
use crate::exec::Interrupt;

/// Something that continues a conversation. Implement it to bring a model of your own.
pub trait Provider: Send {
    /// Blocks until the reply is whole, and shows its text through `stream` as it comes.
    fn complete(
        &mut self,
        request: &Request,
        stream: &mut dyn FnMut(Delta),
    ) -> Result<Completion, ModelError>;

    /// What the provider said of its rate limits in the last response.
    fn allowance(&self) -> Option<Allowance> {
        None
    }
}

/// A piece of a reply, to be shown as it arrives.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// Part of the answer.
    Text(&'a str),
    /// Part of the model's thinking.
    Reasoning(&'a str),
}

/// All that a provider needs for one call of a model.
#[non_exhaustive]
pub struct Request<'a> {
    /// The model to call.
    pub model: &'a Model,
    /// The system prompt and the tools on offer.
    pub prompt: &'a Prompt,
    /// The whole history; [`Request::messages`] is what the model should get.
    pub history: &'a [Arc<Message>],
    /// What has been trimmed from the history, or summarised.
    pub compaction: &'a Compaction,
    /// While this stays the same, each request extends the one before.
    pub epoch: u32,
    /// The run that is asking.
    pub run: &'a RunId,
    /// The run's limits, among them how long to wait for the model.
    pub limits: &'a Limits,
    /// Raised when a person stops the run.
    pub interrupt: &'a Interrupt,
}

impl Request<'_> {
    /// The history as the model should see it, with the compaction applied.
    pub fn messages(&self) -> impl Iterator<Item = Cow<'_, Message>> {
        crate::context::view(self.history, self.compaction, 0)
    }
}

/// A model's whole reply, and what it cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    /// What the model said, and the tools that it called.
    pub reply: Reply,
    /// `None` if the provider gave no counts.
    pub usage: Option<Usage>,
}

impl Completion {
    /// Makes any provider's reply fit for the journal: calls written as text become real calls,
    /// and each call gets an id of its own. An empty reply is an error.
    pub(crate) fn settle(mut self, request: &Request) -> Result<Self, ModelError> {
        let reply = &mut self.reply;
        text_calls::recover(reply, request.prompt);
        if reply.calls.is_empty() && reply.text.trim().is_empty() {
            return Err(ModelError::new(
                ErrorClass::EmptyReply,
                "the model's reply was empty",
            ));
        }
        let mut taken = HashSet::new();
        for (index, call) in reply.calls.iter_mut().enumerate() {
            if call.id.is_empty()
                || !taken.insert(call.id.clone())
                || has_result(request.history, &call.id)
            {
                call.id = format!("call_{}_{index}", request.history.len());
            }
            if call.arguments.trim().is_empty() {
                call.arguments = "{}".into();
            }
        }
        Ok(self)
    }
}

/// Whether an earlier call has used this id.
fn has_result(history: &[Arc<Message>], id: &str) -> bool {
    history
        .iter()
        .any(|message| matches!(&**message, Message::Tool { call, .. } if call == id))
}

//! Models: three wire formats over HTTP, and a transcript that stands in for one.

mod body;
mod chat;
mod errors;
mod headers;
mod http;
mod local;
mod messages;
pub mod pace;
mod replay;
mod responses;
mod text_calls;

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::sync::Arc;

pub use headers::Allowance;
pub use http::Http;
pub use local::{local_models, local_window};
pub use replay::{Replay, transcript_of};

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Delta<'a> {
    Text(&'a str),
    Reasoning(&'a str),
}

pub struct Request<'a> {
    pub model: &'a Model,
    pub prompt: &'a Prompt,
    /// The whole history; [`Request::messages`] is what the model should get.
    pub history: &'a [Arc<Message>],
    pub compaction: &'a Compaction,
    /// While this stays the same, each request extends the one before.
    pub epoch: u32,
    pub run: &'a RunId,
    pub limits: &'a Limits,
    pub interrupt: &'a Interrupt,
}

impl Request<'_> {
    pub fn messages(&self) -> impl Iterator<Item = std::borrow::Cow<'_, Message>> {
        crate::context::view(self.history, self.compaction, 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Completion {
    pub reply: Reply,
    /// `None` if the provider gave no counts.
    pub usage: Option<Usage>,
}

impl Completion {
    /// Makes any provider's reply fit for the journal: calls are calls, each with an id of its own.
    pub fn settle(mut self, request: &Request) -> Result<Self, ModelError> {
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
            let used = |message: &Arc<Message>| matches!(&**message, Message::Tool { call: id, .. } if *id == call.id);
            if call.id.is_empty()
                || !taken.insert(call.id.clone())
                || request.history.iter().any(used)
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

//! What a run remembers of calls that no one was there to approve.

use std::collections::VecDeque;

use serde_json::Value;

use super::open_call::OpenCall;
use crate::domain::{Compaction, Digest, ToolCall};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct DetourLog {
    /// The calls that the model has been told of, or a person asked about.
    raised: Vec<Digest>,
    /// How often the model has been told since a person last spoke or answered.
    pub count: u32,
    /// Until the model's next reply: where the run stood before the model was told.
    pub way_back: Option<WayBack>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct WayBack {
    /// The length of the conversation.
    pub messages: usize,
    pub compaction: Compaction,
    /// The call that asks, and those behind it.
    pub calls: VecDeque<OpenCall>,
}

impl DetourLog {
    pub fn was_raised(&self, call: &ToolCall) -> bool {
        self.raised.contains(&identity(call))
    }

    pub fn raise(&mut self, call: &ToolCall) {
        if !self.was_raised(call) {
            self.raised.push(identity(call));
        }
    }
}

/// The same for a call that is repeated, whatever its id, spacing and order of arguments.
fn identity(call: &ToolCall) -> Digest {
    let arguments = match serde_json::from_str::<Value>(&call.arguments) {
        Ok(mut value) => {
            value.sort_all_objects();
            value.to_string()
        }
        Err(_) => call.arguments.clone(),
    };
    Digest::of(format!("{} {arguments}", call.name))
}

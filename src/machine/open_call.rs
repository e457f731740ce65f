//! A tool call that has no result in the conversation yet, and how far it has got.

use super::Permit;
use crate::domain::{Decision, Intent, Reach, ToolCall, ToolResult};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenCall {
    pub call: ToolCall,
    /// The name that rules and hooks know it by.
    pub tool: String,
    pub stage: Stage,
    /// The process that was driving the run has died or come to rest. If the call had started,
    /// it has to be recovered.
    pub orphaned: bool,
    /// A person has said something else since it started, so it does not start again.
    pub unwanted: bool,
    /// While it is judged again under other rules: what a person has approved of it.
    pub approved: Option<Decision>,
}

/// The stages of a call, in order. A call can skip some.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Stage {
    /// The permission table has yet to judge it.
    New,
    /// It waits for a person's approval.
    Asking(Decision),
    Allowed(Decision),
    Started(Decision, Intent),
    /// Hooks have yet to see its result.
    Ran(Intent, ToolResult),
    /// It waits for the calls before it, because results go to the model in order.
    Done(ToolResult),
}

impl OpenCall {
    pub fn new(call: &ToolCall) -> Self {
        Self {
            call: call.clone(),
            tool: call.name.clone(),
            stage: Stage::New,
            orphaned: false,
            unwanted: false,
            approved: None,
        }
    }

    /// Whether it is an editing tool's call, which names the files that it changes. That is known
    /// from its decision until it is done.
    pub fn is_an_edit(&self) -> bool {
        match &self.stage {
            Stage::Asking(decision) | Stage::Allowed(decision) | Stage::Started(decision, _) => {
                matches!(decision.reach, Reach::Files(_))
            }
            Stage::Ran(intent, _) => matches!(intent, Intent::Write { .. }),
            Stage::New | Stage::Done(_) => false,
        }
    }

    pub fn permit(&self, decision: &Decision) -> Permit {
        Permit {
            call: self.call.clone(),
            decision: decision.clone(),
        }
    }
}

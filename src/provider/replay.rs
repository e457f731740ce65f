//! A transcript in place of a model. It proves the harness, never a model's skill.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Completion, Delta, Provider, Request};
use crate::domain::{ErrorClass, Message, ModelError, Problem, Reply, ToolCall, Usage};
use crate::text::read_text;

const EXPECTED_BYTES_MAX: usize = 80;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ScriptedCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScriptedCall {
    pub name: String,
    pub arguments: Value,
    /// Text that the result has to hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expect: Option<String>,
    /// Whether the call has to fail. Unset, it has to succeed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails: bool,
}

pub struct Replay {
    turns: Vec<Turn>,
}

impl Replay {
    pub fn load(path: &Path) -> Result<Self> {
        let turns = read_text(path)
            .map_err(anyhow::Error::from)
            .and_then(|text| Ok(serde_json::from_str(&text)?));
        let hint = r#"a transcript is a JSON list of turns: {"text": "…", "calls": [{"name": "…", "arguments": {…}}]}"#;
        Ok(Self {
            turns: turns
                .map_err(|error| Problem::usage(format!("{}: {error}", path.display()), hint))?,
        })
    }
}

/// Each turn with the results of its calls.
fn turns_in(
    history: &[Arc<Message>],
) -> impl DoubleEndedIterator<Item = (&Reply, Vec<(&str, bool)>)> {
    history.iter().enumerate().filter_map(|(index, message)| {
        let Message::Assistant(reply) = &**message else {
            return None;
        };
        let results = history[index + 1..]
            .iter()
            .map_while(|message| match &**message {
                Message::Tool { output, failed, .. } => Some((output.as_str(), *failed)),
                _ => None,
            });
        Some((reply, results.collect()))
    })
}

impl Provider for Replay {
    fn complete(
        &mut self,
        request: &Request,
        stream: &mut dyn FnMut(Delta),
    ) -> Result<Completion, ModelError> {
        let mismatch = |why: String| {
            ModelError::new(
                ErrorClass::Rejected,
                format!("the transcript no longer fits: {why}"),
            )
        };
        if request.prompt.tools.is_empty() {
            return Err(mismatch("it holds no summaries".into()));
        }
        let done = request
            .history
            .iter()
            .filter(|message| matches!(***message, Message::Assistant(_)))
            .count();
        let scripted = done
            .checked_sub(1)
            .and_then(|last| self.turns.get(last))
            .map_or(&[][..], |turn| &turn.calls);
        for (call, (output, failed)) in scripted.iter().zip(
            turns_in(request.history)
                .next_back()
                .map(|(_, results)| results)
                .unwrap_or_default(),
        ) {
            if failed != call.fails
                || call
                    .expect
                    .as_ref()
                    .is_some_and(|expected| !output.contains(expected))
            {
                let wanted = if call.fails { "a failure" } else { "a result" };
                let with = call
                    .expect
                    .as_ref()
                    .map(|text| format!(" with {text:?}"))
                    .unwrap_or_default();
                return Err(mismatch(format!(
                    "in turn {done}, {} should give {wanted}{with}, and gave: {}",
                    call.name,
                    crate::context::clip(output, 600)
                )));
            }
        }
        // A model that is sent back and has nothing to add says the same again.
        let closing = self.turns.last().filter(|turn| turn.calls.is_empty());
        let turn = self
            .turns
            .get(done)
            .or(closing)
            .ok_or_else(|| mismatch(format!("it has no turn {}", done + 1)))?;
        stream(Delta::Text(&turn.text));
        let call = |call: &ScriptedCall| {
            let arguments = call
                .arguments
                .as_str()
                .map_or_else(|| call.arguments.to_string(), str::to_owned);
            ToolCall {
                id: String::new(),
                name: call.name.clone(),
                arguments,
            }
        };
        let reply = Reply {
            text: turn.text.clone(),
            calls: turn.calls.iter().map(call).collect(),
            reasoning: None,
        };
        Ok(Completion {
            reply,
            usage: Some(Usage::default()),
        })
    }
}

/// A run's conversation as a transcript. Reads expect their first line; commands, whose output
/// tends to vary, only their success or failure.
pub fn transcript_of(history: &[Arc<Message>]) -> Vec<Turn> {
    let turn = |(reply, results): (&Reply, Vec<(&str, bool)>)| {
        let call = |(call, (output, fails)): (&ToolCall, (&str, bool))| {
            let first_line = output
                .lines()
                .next()
                .map(|line| line[..line.floor_char_boundary(EXPECTED_BYTES_MAX)].to_owned());
            let stable =
                !fails && ["read_file", "grep", "glob", "symbols"].contains(&call.name.as_str());
            let arguments =
                serde_json::from_str(&call.arguments).unwrap_or(call.arguments.clone().into());
            ScriptedCall {
                name: call.name.clone(),
                arguments,
                expect: if stable { first_line } else { None },
                fails,
            }
        };
        Turn {
            text: reply.text.clone(),
            calls: reply.calls.iter().zip(results).map(call).collect(),
        }
    };
    turns_in(history).map(turn).collect()
}

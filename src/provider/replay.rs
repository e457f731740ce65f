//! A transcript in place of a model. It proves the harness, never a model's skill.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::interface::{Completion, Delta, Provider, Request};
use super::json::text_or_json;
use crate::context::clip;
use crate::domain::{ErrorClass, Message, ModelError, Problem, Reply, ToolCall, Usage};
use crate::text::read_text;

const EXPECTED_BYTES_MAX: usize = 80;

/// One reply of the model in a transcript.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    pub text: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ScriptedCall>,
}

/// A tool call in a transcript, and what its result has to be.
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

/// A provider that gives a transcript's turns in order, for as long as the results fit it.
pub struct Replay {
    turns: Vec<Turn>,
}

impl Replay {
    pub fn load(path: &Path) -> Result<Self> {
        let turns: Result<Vec<Turn>> = read_text(path)
            .map_err(anyhow::Error::from)
            .and_then(|text| Ok(serde_json::from_str(&text)?));
        let hint = concat!(
            "a transcript is a JSON list of turns: ",
            r#"{"text": "…", "calls": [{"name": "…", "arguments": {…}}]}"#,
        );
        match turns {
            Ok(turns) => Ok(Self { turns }),
            Err(error) => Err(Problem::usage(format!("{}: {error}", path.display()), hint)),
        }
    }

    /// Checks the results of the latest turn's calls. `done` turns have been given.
    fn check_results(&self, history: &[Arc<Message>], done: usize) -> Result<(), ModelError> {
        let Some((_, results)) = turns_in(history).next_back() else {
            return Ok(());
        };
        let Some(turn) = self.turns.get(done - 1) else {
            return Ok(());
        };
        for (call, (output, failed)) in turn.calls.iter().zip(results) {
            let has_expected = call
                .expect
                .as_ref()
                .is_none_or(|text| output.contains(text));
            if failed != call.fails || !has_expected {
                return Err(mismatch(&format!(
                    "in turn {done}, {} should give {}, and gave: {}",
                    call.name,
                    call.expectation(),
                    clip(output, 600)
                )));
            }
        }
        Ok(())
    }

    /// The turn that follows the first `done`.
    fn next_turn(&self, done: usize) -> Result<&Turn, ModelError> {
        if let Some(turn) = self.turns.get(done) {
            return Ok(turn);
        }
        // A model that is sent back and has nothing to add says the same again.
        match self.turns.last() {
            Some(closing) if closing.calls.is_empty() => Ok(closing),
            _ => Err(mismatch(&format!("it has no turn {}", done + 1))),
        }
    }
}

impl ScriptedCall {
    /// What the result has to be, in words.
    fn expectation(&self) -> String {
        let wanted = if self.fails { "a failure" } else { "a result" };
        match &self.expect {
            Some(text) => format!("{wanted} with {text:?}"),
            None => wanted.to_owned(),
        }
    }

    fn to_call(&self) -> ToolCall {
        ToolCall {
            id: String::new(),
            name: self.name.clone(),
            arguments: text_or_json(&self.arguments),
        }
    }
}

fn mismatch(why: &str) -> ModelError {
    let message = format!("the transcript no longer fits: {why}");
    ModelError::new(ErrorClass::Rejected, message)
}

/// Each turn with the results of its calls: their output, and whether they failed.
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
        // Only a request for a summary offers no tools.
        if request.prompt.tools.is_empty() {
            return Err(mismatch("it holds no summaries"));
        }
        let done = request
            .history
            .iter()
            .filter(|message| matches!(***message, Message::Assistant(_)))
            .count();
        self.check_results(request.history, done)?;
        let turn = self.next_turn(done)?;
        stream(Delta::Text(&turn.text));
        let reply = Reply {
            text: turn.text.clone(),
            calls: turn.calls.iter().map(ScriptedCall::to_call).collect(),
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
    let mut turns = Vec::new();
    for (reply, results) in turns_in(history) {
        let mut calls = Vec::new();
        for (call, (output, fails)) in reply.calls.iter().zip(results) {
            calls.push(scripted_call(call, output, fails));
        }
        turns.push(Turn {
            text: reply.text.clone(),
            calls,
        });
    }
    turns
}

fn scripted_call(call: &ToolCall, output: &str, fails: bool) -> ScriptedCall {
    let mut expect = None;
    if !fails
        && crate::tools::kind_of(&call.name).only_looks()
        && let Some(line) = output.lines().next()
    {
        expect = Some(line[..line.floor_char_boundary(EXPECTED_BYTES_MAX)].to_owned());
    }
    let arguments = serde_json::from_str(&call.arguments);
    ScriptedCall {
        name: call.name.clone(),
        arguments: arguments.unwrap_or(call.arguments.clone().into()),
        expect,
        fails,
    }
}

//! What a wire format has to implement, and the rules for past replies that all formats share.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::interface::{Completion, Delta, Request};
use super::json::is_json;
use crate::domain::{Digest, Message, Model, ModelError, Quirk, Reply, ToolCall};

const CALL_ID_CHARS_MAX: usize = 40;
const CALL_NAME_CHARS_MAX: usize = 64;

/// One wire format.
pub trait Format: Sync {
    /// The endpoint, below the model's base URL.
    fn path(&self) -> &'static str;
    /// The body's fields, ending with the list that the history continues.
    fn head(&self, request: &Request) -> Map<String, Value>;
    /// One of the model's own turns, as items of that list.
    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value>;
    /// Everything between two of the model's turns, as items of that list.
    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value>;
    fn assembler(&self) -> Box<dyn Assembler>;
}

/// Puts a reply together from a stream's events.
pub trait Assembler {
    /// Returns whether the stream is complete.
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError>;
    fn finish(self: Box<Self>, model: &Model) -> Result<Completion, ModelError>;
}

/// A call's id in a form that `model` accepts. Another provider may have issued the id.
pub fn call_id<'a>(model: &Model, id: &'a str) -> Cow<'a, str> {
    let is_accepted = if model.has(Quirk::NineCharacterIds) {
        id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())
    } else {
        (1..=CALL_ID_CHARS_MAX).contains(&id.len()) && id.chars().all(is_name_character)
    };
    if is_accepted {
        id.into()
    } else {
        Digest::of(id).as_str()[..9].to_owned().into()
    }
}

/// The model may have made a name up, and servers check names in the history too.
pub fn call_name(call: &ToolCall) -> String {
    if call.name.is_empty() {
        return "unnamed".into();
    }
    let characters = call.name.chars().take(CALL_NAME_CHARS_MAX);
    characters
        .map(|c| if is_name_character(c) { c } else { '_' })
        .collect()
}

fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Some servers refuse a history with malformed arguments in it.
pub fn call_arguments(call: &ToolCall) -> &str {
    let valid = call.arguments.trim_start().starts_with('{') && is_json(&call.arguments);
    if valid { &call.arguments } else { "{}" }
}

/// The reply's reasoning, which goes back only to the model that produced it. Null for any other.
pub fn own_reasoning<'a>(model: &Model, reply: &'a Reply) -> &'a Value {
    match &reply.reasoning {
        Some(reasoning) if reasoning.model == model.id() => &reasoning.data,
        _ => &Value::Null,
    }
}

/// Takes the next `bytes` off `rest`: one block's share of a reply's text.
pub fn take_text<'a>(rest: &mut &'a str, bytes: u64) -> &'a str {
    let (taken, left) = rest.split_at(rest.floor_char_boundary(bytes as usize));
    *rest = left;
    taken
}

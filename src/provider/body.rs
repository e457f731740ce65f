//! Builds request bodies. A turn is serialised once, so a request costs only what is new.

use std::borrow::Cow;

use serde_json::{Map, Value};

use super::{Completion, Delta, Request};
use crate::context::view;
use crate::domain::{Digest, Message, Model, ModelError, Quirk, Reply, ToolCall};

const CALL_ID_CHARS_MAX: usize = 40;

/// One wire format.
pub trait Format: Sync {
    fn path(&self) -> &'static str;
    /// The body's fields, ending with the list that the history continues.
    fn head(&self, request: &Request) -> Map<String, Value>;
    fn assistant(&self, model: &Model, reply: &Reply) -> Vec<Value>;
    /// Everything between two of the model's turns.
    fn between(&self, model: &Model, messages: &[Cow<Message>]) -> Vec<Value>;
    fn assembler(&self) -> Box<dyn Assembler>;
}

/// Puts a reply together from a stream's events.
pub trait Assembler {
    /// Returns whether the stream is complete.
    fn feed(&mut self, event: &Value, stream: &mut dyn FnMut(Delta)) -> Result<bool, ModelError>;
    fn finish(self: Box<Self>, model: &Model) -> Result<Completion, ModelError>;
}

#[derive(Default)]
pub struct Body {
    /// The epoch and the number of messages that `turns` stands for.
    covers: (u32, usize),
    /// List items, each with a comma before it.
    turns: Vec<u8>,
}

impl Body {
    pub fn build(&mut self, format: &dyn Format, request: &Request) -> Vec<u8> {
        if self.covers.0 != request.epoch || self.covers.1 > request.history.len() {
            *self = Self {
                covers: (request.epoch, 0),
                turns: Vec::new(),
            };
        }
        // What follows the model's last turn can still grow, and may be merged into one message.
        let settled = request
            .history
            .iter()
            .rposition(|message| matches!(**message, Message::Assistant(_)))
            .map_or(0, |last| last + 1);
        let settled = settled.max(self.covers.1);
        let encode = |range: std::ops::Range<usize>, out: &mut Vec<u8>| {
            let messages: Vec<_> = view(
                &request.history[..range.end],
                request.compaction,
                range.start,
            )
            .collect();
            let is_turn = |message: &Cow<Message>| matches!(**message, Message::Assistant(_));
            for group in messages.chunk_by(|a, b| !is_turn(a) && !is_turn(b)) {
                let items = match &*group[0] {
                    Message::Assistant(reply) => format.assistant(request.model, reply),
                    _ => format.between(request.model, group),
                };
                for item in items {
                    out.push(b',');
                    serde_json::to_writer(&mut *out, &item).expect("a value always serialises");
                }
            }
        };
        encode(self.covers.1..settled, &mut self.turns);
        self.covers.1 = settled;
        let mut body = Value::Object(format.head(request)).to_string().into_bytes();
        body.truncate(body.len() - "]}".len());
        let start = body.len();
        let empty = body.ends_with(b"[");
        body.extend_from_slice(&self.turns);
        encode(settled..request.history.len(), &mut body);
        if empty && body.len() > start {
            body[start] = b' ';
        }
        body.extend_from_slice(b"]}");
        body
    }
}

/// A JSON object's fields without the null ones, which strict servers refuse.
pub fn fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else {
        return Map::new();
    };
    fields.retain(|_, value| !value.is_null());
    fields
}

/// Another provider may have issued the id.
pub fn call_id<'a>(model: &Model, id: &'a str) -> Cow<'a, str> {
    let (length, extra): (_, &[char]) = if model.has(Quirk::NineCharacterIds) {
        (9..=9, &[])
    } else {
        (1..=CALL_ID_CHARS_MAX, &['_', '-'])
    };
    if length.contains(&id.len())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || extra.contains(&c))
    {
        id.into()
    } else {
        Digest::of(id).as_str()[..9].to_owned().into()
    }
}

/// The model may have made a name up, and servers check names in the history too.
pub fn call_name(call: &ToolCall) -> String {
    let name: String = call
        .name
        .chars()
        .take(64)
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .collect();
    if name.is_empty() {
        "unnamed".into()
    } else {
        name
    }
}

/// Some servers refuse a history with malformed arguments in it.
pub fn call_arguments(call: &ToolCall) -> &str {
    let valid = call.arguments.trim_start().starts_with('{')
        && serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments).is_ok();
    if valid { &call.arguments } else { "{}" }
}

/// Reasoning goes back only to the model that produced it.
pub fn own_reasoning<'a>(model: &Model, reply: &'a Reply) -> Option<&'a Value> {
    reply
        .reasoning
        .as_ref()
        .filter(|reasoning| reasoning.model == model.id())
        .map(|reasoning| &reasoning.data)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Appends to a string field, or starts one.
pub fn append(target: &mut Value, more: &str) {
    match target {
        Value::String(text) => text.push_str(more),
        _ => *target = more.into(),
    }
}

/// Takes the next block's share of a reply's text.
pub fn take_text<'a>(rest: &mut &'a str, bytes: u64) -> &'a str {
    let (taken, left) = rest.split_at(rest.floor_char_boundary(bytes as usize));
    *rest = left;
    taken
}

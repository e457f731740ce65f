//! Builds request bodies. A turn is serialised once, so a request costs only what is new.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::Value;

use super::format::Format;
use super::interface::Request;
use crate::context::view;
use crate::domain::Message;

/// The start of a conversation as JSON, kept from one request to the next.
#[derive(Default)]
pub struct Body {
    /// The [`Request::epoch`] in which `encoded` was written.
    epoch: u32,
    /// How many messages of the history `encoded` stands for.
    encoded_messages: usize,
    /// List items, each with a comma before it.
    encoded: Vec<u8>,
}

impl Body {
    pub fn build(&mut self, format: &dyn Format, request: &Request) -> Vec<u8> {
        let history = request.history;
        if self.epoch != request.epoch || self.encoded_messages > history.len() {
            *self = Self {
                epoch: request.epoch,
                ..Self::default()
            };
        }
        // What follows the model's last turn can still grow, and may be merged into one message.
        let settled = match history.iter().rposition(|message| is_turn(message)) {
            Some(last_turn) => self.encoded_messages.max(last_turn + 1),
            None => self.encoded_messages,
        };
        encode(
            format,
            request,
            self.encoded_messages..settled,
            &mut self.encoded,
        );
        self.encoded_messages = settled;

        // The head ends with the list of messages. Reopen that list, and add the history to it.
        let mut body = Value::Object(format.head(request)).to_string().into_bytes();
        body.truncate(body.len() - "]}".len());
        let history_start = body.len();
        let list_was_empty = body.ends_with(b"[");
        body.extend_from_slice(&self.encoded);
        encode(format, request, settled..history.len(), &mut body);
        if list_was_empty && body.len() > history_start {
            // The first item of a list has no comma before it.
            body[history_start] = b' ';
        }
        body.extend_from_slice(b"]}");
        body
    }
}

fn is_turn(message: &Message) -> bool {
    matches!(message, Message::Assistant(_))
}

/// Writes a range of the history as list items, each with a comma before it.
fn encode(format: &dyn Format, request: &Request, range: Range<usize>, out: &mut Vec<u8>) {
    let history = &request.history[..range.end];
    let messages: Vec<Cow<Message>> = view(history, request.compaction, range.start).collect();
    // A group is one turn of the model, or all that lies between two.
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
}

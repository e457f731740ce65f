//! The history as a request shows it.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value;

use super::clip;
use crate::domain::{Compaction, Message, Reply, ToolCall};

/// `read_file` serves an old result at this path, followed by the message's index.
pub const OUTPUT_PATH: &str = "output:";
/// Shorter output is no longer than the pointer that would replace it.
const MASKED_BYTES_MIN: usize = 120;

/// The messages from `from` on, shortened as `compaction` says.
pub fn view<'a>(
    messages: &'a [Arc<Message>],
    compaction: &'a Compaction,
    from: usize,
) -> impl Iterator<Item = Cow<'a, Message>> {
    let numbered = messages.iter().enumerate().skip(from);
    numbered.flat_map(move |(index, message)| shown_at(index, message, compaction))
}

/// One message as the view has it, after the compaction's notices that belong before it.
fn shown_at<'a>(
    index: usize,
    message: &'a Message,
    compaction: &Compaction,
) -> impl Iterator<Item = Cow<'a, Message>> + use<'a> {
    let mut summary = None;
    if index == compaction.dropped_before {
        summary = notice(
            "Earlier turns were left out to save room. In short:",
            &compaction.summary,
        );
    }
    let mut kept = None;
    if index == compaction.masked_before {
        kept = notice("This still holds. Go on with the task.", &compaction.kept);
    }
    [summary, kept, shorten(index, message, compaction)]
        .into_iter()
        .flatten()
}

fn notice<'a>(heading: &str, text: &str) -> Option<Cow<'a, Message>> {
    if text.is_empty() {
        return None;
    }
    let text = format!("{heading}\n{text}");
    Some(Cow::Owned(Message::notice(text)))
}

pub fn view_bytes(messages: &[Arc<Message>], compaction: &Compaction, from: usize) -> usize {
    view(messages, compaction, from)
        .map(|message| message.bytes())
        .sum()
}

/// `None` for a message that is left out. The user's own words never are.
fn shorten<'a>(
    index: usize,
    message: &'a Message,
    compaction: &Compaction,
) -> Option<Cow<'a, Message>> {
    let is_dropped = index < compaction.dropped_before;
    let is_masked = index < compaction.masked_before;
    // What was added after the compaction stays whole.
    let is_older = index < compaction.reasoning_from;
    let cut_to = match compaction.output_bytes_max {
        Some(max) if is_older && message.bytes() > max => Some(max),
        _ => None,
    };
    let shortened = match message {
        Message::User { text, images } if is_dropped && !images.is_empty() => Some(Message::User {
            text: text.clone(),
            images: Vec::new(),
        }),
        Message::User { .. } => None,
        _ if is_dropped => return None,
        Message::Tool {
            call,
            output,
            failed,
            ..
        } => {
            let is_worth_masking = is_masked && message.bytes() > MASKED_BYTES_MIN;
            if !is_worth_masking && cut_to.is_none() {
                return Some(Cow::Borrowed(message));
            }
            let start = match cut_to {
                Some(max) if !is_masked => format!("{}\n", clip(output, max)),
                _ => String::new(),
            };
            let output = format!("{start}[To see it all, read_file {OUTPUT_PATH}{index}]");
            Some(Message::Tool {
                call: call.clone(),
                output,
                failed: *failed,
                images: Vec::new(),
            })
        }
        Message::Notice { text, topic } => cut_to.map(|max| Message::Notice {
            text: clip(text, max).into(),
            topic: *topic,
        }),
        Message::Assistant(reply) => match cut_to {
            Some(max) => Some(Message::Assistant(clip_reply(reply, max))),
            None if is_older && reply.reasoning.is_some() => Some(Message::Assistant(Reply {
                reasoning: None,
                ..reply.clone()
            })),
            None => None,
        },
    };
    Some(match shortened {
        Some(shortened) => Cow::Owned(shortened),
        None => Cow::Borrowed(message),
    })
}

fn clip_reply(reply: &Reply, bytes_max: usize) -> Reply {
    let calls = reply
        .calls
        .iter()
        .map(|call| clip_arguments(call, bytes_max));
    Reply {
        text: clip(&reply.text, bytes_max).into(),
        calls: calls.collect(),
        reasoning: None,
    }
}

/// The arguments stay valid JSON, which some servers insist on.
fn clip_arguments(call: &ToolCall, bytes_max: usize) -> ToolCall {
    let mut arguments: serde_json::Map<String, Value> =
        serde_json::from_str(&call.arguments).unwrap_or_default();
    for value in arguments.values_mut() {
        let text = match value.as_str() {
            Some(text) => text.to_owned(),
            None => value.to_string(),
        };
        if text.len() > bytes_max / 2 {
            *value = clip(&text, bytes_max / 2).into();
        }
    }
    ToolCall {
        arguments: Value::Object(arguments).to_string(),
        ..call.clone()
    }
}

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
    messages
        .iter()
        .enumerate()
        .skip(from)
        .flat_map(move |(index, message)| {
            let notice = |at: usize, heading: &str, text: &str| {
                (index == at && !text.is_empty()).then(|| {
                    Cow::Owned(Message::Notice {
                        text: format!("{heading}\n{text}"),
                    })
                })
            };
            let summary = notice(
                compaction.dropped_before,
                "Earlier turns were left out to save room. In short:",
                &compaction.summary,
            );
            let kept = notice(
                compaction.masked_before,
                "This still holds. Go on with the task.",
                &compaction.kept,
            );
            [summary, kept, shorten(index, message, compaction)]
                .into_iter()
                .flatten()
        })
}

pub fn view_bytes(messages: &[Arc<Message>], compaction: &Compaction, from: usize) -> usize {
    view(messages, compaction, from)
        .map(|message| message.bytes())
        .sum()
}

fn shorten<'a>(
    index: usize,
    message: &'a Message,
    compaction: &Compaction,
) -> Option<Cow<'a, Message>> {
    let bytes_max = if index < compaction.reasoning_from {
        compaction.output_bytes_max
    } else {
        None
    };
    let too_long = bytes_max.filter(|max| message.bytes() > *max);
    Some(Cow::Owned(match (message, too_long) {
        (Message::User { text, images }, _)
            if index < compaction.dropped_before && !images.is_empty() =>
        {
            Message::User {
                text: text.clone(),
                images: Vec::new(),
            }
        }
        (Message::User { .. }, _) => return Some(Cow::Borrowed(message)),
        _ if index < compaction.dropped_before => return None,
        (
            Message::Tool {
                call,
                output,
                failed,
                ..
            },
            _,
        ) if index < compaction.masked_before && message.bytes() > MASKED_BYTES_MIN
            || too_long.is_some() =>
        {
            let start = match too_long {
                Some(max) if index >= compaction.masked_before => clip(output, max) + "\n",
                _ => "".into(),
            };
            let output = format!("{start}[To see it all, read_file {OUTPUT_PATH}{index}]");
            Message::Tool {
                call: call.clone(),
                output,
                failed: *failed,
                images: Vec::new(),
            }
        }
        (Message::Notice { text }, Some(max)) => Message::Notice {
            text: clip(text, max).into(),
        },
        (Message::Assistant(reply), Some(max)) => Message::Assistant(Reply {
            text: clip(&reply.text, max).into(),
            calls: reply
                .calls
                .iter()
                .map(|call| clip_arguments(call, max))
                .collect(),
            reasoning: None,
        }),
        (Message::Assistant(reply), None)
            if index < compaction.reasoning_from && reply.reasoning.is_some() =>
        {
            Message::Assistant(Reply {
                reasoning: None,
                ..reply.clone()
            })
        }
        _ => return Some(Cow::Borrowed(message)),
    }))
}

/// The arguments stay valid JSON, which some servers insist on.
fn clip_arguments(call: &ToolCall, bytes_max: usize) -> ToolCall {
    let mut arguments: serde_json::Map<String, Value> =
        serde_json::from_str(&call.arguments).unwrap_or_default();
    for value in arguments.values_mut() {
        let text = value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned);
        if text.len() > bytes_max / 2 {
            *value = clip(&text, bytes_max / 2).into();
        }
    }
    ToolCall {
        arguments: Value::Object(arguments).to_string(),
        ..call.clone()
    }
}

//! What stands in for the turns that a compaction leaves out: our outline, or a model's summary.

use std::fmt::Write;
use std::sync::Arc;

use super::clip;
use super::view::view;
use crate::domain::{Compaction, Message, Prompt};

const SUMMARY_BYTES_MAX: usize = 8000;
const SUMMARY_RULES: &str = include_str!("summary.txt");

pub fn summary_bytes_max(room_bytes: usize) -> usize {
    (room_bytes / 8).min(SUMMARY_BYTES_MAX)
}

/// A summary that needs no model: the `earlier` one, then the start of each call and reply.
pub fn outline(earlier: &str, left_out: &[Arc<Message>], room_bytes: usize) -> String {
    let start = |text: &str| text[..text.floor_char_boundary(120)].replace('\n', " ");
    let mut text = earlier.to_owned();
    for message in left_out {
        let Message::Assistant(reply) = &**message else {
            continue;
        };
        for call in &reply.calls {
            _ = write!(text, "\n- {} {}", call.name, start(&call.arguments));
        }
        if !reply.text.is_empty() {
            _ = write!(text, "\n- {}", start(&reply.text));
        }
    }
    clip(text.trim(), summary_bytes_max(room_bytes)).into()
}

/// The prompt and the message that ask a model to sum up what `planned` leaves out.
pub fn summary_request(
    messages: &[Arc<Message>],
    now: &Compaction,
    planned: &Compaction,
    room_bytes: usize,
) -> (Prompt, Message) {
    let unmasked = Compaction {
        masked_before: now.dropped_before,
        kept: String::new(),
        ..now.clone()
    };
    let mut log = String::new();
    for message in view(&messages[..planned.dropped_before], &unmasked, 0) {
        _ = match &*message {
            Message::User { text, .. } => writeln!(log, "USER: {text}"),
            Message::Notice { text, .. } => {
                writeln!(log, "NOTE: {}", clip(text, SUMMARY_BYTES_MAX))
            }
            Message::Tool { output, .. } => writeln!(log, "RESULT: {}", clip(output, 600)),
            Message::Assistant(reply) => {
                let calls: Vec<_> = reply
                    .calls
                    .iter()
                    .map(|call| format!("{} {}", call.name, clip(&call.arguments, 600)))
                    .collect();
                writeln!(log, "AGENT: {} {}", reply.text, calls.join("; "))
            }
        };
    }
    let prompt = Prompt {
        system: SUMMARY_RULES.to_owned(),
        tools: Vec::new(),
    };
    let request = Message::User {
        text: clip(&log, room_bytes).into(),
        images: Vec::new(),
    };
    (prompt, request)
}

/// `planned` with a model's summary in place of the outline.
pub fn with_summary(planned: Compaction, summary: &str, room_bytes: usize) -> Compaction {
    Compaction {
        summary: clip(summary.trim(), summary_bytes_max(room_bytes)).into(),
        ..planned
    }
}

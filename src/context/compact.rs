//! Decides how to shorten a history that no longer fits.
//!
//! There are three tiers, each used only if the one before frees too little: mask the output of old
//! calls, leave old turns out for a summary, and cut the long messages of recent turns too.
//!
//! Each compaction frees a good half of the room at once, because each one costs the provider's
//! cache of everything after the system prompt.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::clip;
use super::notices::instructions;
use super::summary::{outline, summary_bytes_max};
use super::view::view_bytes;
use crate::domain::{Compaction, Message, NoticeTopic, PlanItem, Tier};

/// No message is cut shorter than this.
const CUT_BYTES_MIN: usize = 200;

/// The history to shorten, and what the model must still know afterwards.
pub struct Situation<'a> {
    pub messages: &'a [Arc<Message>],
    /// How the history is shortened so far.
    pub now: &'a Compaction,
    /// How much history a request can hold.
    pub room_bytes: usize,
    pub plan: &'a [PlanItem],
    /// The instruction files that the model has been shown, with their text.
    pub instructions: &'a BTreeMap<PathBuf, String>,
    /// The command of each running job, by its id.
    pub jobs: &'a BTreeMap<u64, String>,
}

/// A strictly shorter view, or `None` when nothing more can go.
pub fn compact(situation: &Situation) -> Option<Compaction> {
    let &Situation {
        messages,
        now,
        room_bytes,
        ..
    } = situation;
    let size = |compaction: &Compaction| view_bytes(messages, compaction, 0);
    let recent = recent_turns(situation)?;
    // An earlier cut lapses once the output that it was for is masked.
    let output_bytes_max = if recent == now.masked_before {
        now.output_bytes_max
    } else {
        None
    };
    let masked = Compaction {
        tier: Tier::Mask,
        masked_before: recent,
        reasoning_from: messages.len(),
        output_bytes_max,
        kept: kept(situation, recent, now.dropped_before),
        ..now.clone()
    };
    if recent > now.masked_before && size(&masked) <= room_bytes * 3 / 5 {
        return Some(masked);
    }
    let left_out = &messages[now.dropped_before..recent];
    let dropped = Compaction {
        tier: Tier::Summary,
        dropped_before: recent,
        summary: outline(&now.summary, left_out, room_bytes),
        kept: kept(situation, recent, recent),
        ..masked
    };
    let has_turns = left_out
        .iter()
        .any(|message| matches!(**message, Message::Assistant(_)));
    // The room for a model's summary counts, as it may be longer than our outline.
    if has_turns && size(&dropped) + summary_bytes_max(room_bytes) < size(now) {
        return Some(dropped);
    }
    cut(situation, &dropped)
}

/// Halves the limit on a message's size until the view fits well, or else as far as it goes.
fn cut(situation: &Situation, dropped: &Compaction) -> Option<Compaction> {
    let bytes_now = view_bytes(situation.messages, situation.now, 0);
    let mut limit = situation
        .now
        .output_bytes_max
        .unwrap_or(situation.room_bytes);
    let mut shorter = None;
    loop {
        limit = (limit / 2).max(CUT_BYTES_MIN);
        let candidate = Compaction {
            tier: Tier::Cut,
            output_bytes_max: Some(limit),
            ..dropped.clone()
        };
        let bytes = view_bytes(situation.messages, &candidate, 0);
        if bytes < bytes_now {
            if bytes <= situation.room_bytes * 4 / 5 {
                return Some(candidate);
            }
            shorter = Some(candidate);
        }
        if limit == CUT_BYTES_MIN {
            return shorter;
        }
    }
}

/// Where the turns begin that stay whole: the last, and as many before it as fill a quarter of the
/// room.
fn recent_turns(situation: &Situation) -> Option<usize> {
    let mut bytes = 0;
    let mut start = None;
    for index in (situation.now.masked_before..situation.messages.len()).rev() {
        let message = &*situation.messages[index];
        bytes += message.bytes();
        if start.is_some() && bytes > situation.room_bytes / 4 {
            break;
        }
        if matches!(message, Message::Assistant(_)) {
            start = Some(index);
        }
    }
    start
}

/// What the view must not lose: instructions, the plan, running jobs and the latest failure.
fn kept(situation: &Situation, masked_before: usize, dropped_before: usize) -> String {
    let mut text = String::new();
    if dropped_before > 0 {
        for (path, rules) in situation.instructions {
            _ = writeln!(text, "{}", instructions(path, rules));
        }
    }
    if !situation.plan.is_empty() {
        text.push_str("Your plan:\n");
        for item in situation.plan {
            _ = writeln!(text, "{item}");
        }
    }
    for (id, command) in situation.jobs {
        _ = writeln!(text, "Job {id} is running: {}", clip(command, 200));
    }
    if let Some(failure) = hidden_failure(situation.messages, masked_before, dropped_before) {
        let failure = clip(failure, situation.room_bytes / 4);
        _ = writeln!(text, "The latest failure:\n{failure}");
    }
    text
}

/// The text of the latest failed call or check, if the view no longer shows it.
fn hidden_failure(
    messages: &[Arc<Message>],
    masked_before: usize,
    dropped_before: usize,
) -> Option<&str> {
    for (index, message) in messages.iter().enumerate().rev() {
        let (failure, shown_from) = match &**message {
            Message::Tool {
                output,
                failed: true,
                ..
            } => (output, masked_before),
            Message::Notice {
                text,
                topic: NoticeTopic::SentBack,
            } => (text, dropped_before),
            _ => continue,
        };
        return if index < shown_from {
            Some(failure.as_str())
        } else {
            None
        };
    }
    None
}

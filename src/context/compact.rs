//! Decides how to shorten a history that no longer fits.
//!
//! Each compaction frees a good half of the room at once, because each one costs the provider's
//! cache of everything after the system prompt.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::view::{view, view_bytes};
use super::{clip, instructions};
use crate::domain::{Compaction, Message, PlanItem, Prompt, Tier};

const CUT_BYTES_MIN: usize = 200;
const SUMMARY_BYTES_MAX: usize = 8000;
const SUMMARY_RULES: &str = include_str!("summary.txt");

/// Turns bytes into tokens, at the rate that the provider's own counts have shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gauge {
    pub prompt_bytes: usize,
    tokens_per_byte: f64,
}

impl Default for Gauge {
    fn default() -> Self {
        Self {
            prompt_bytes: 0,
            tokens_per_byte: 0.3,
        }
    }
}

impl Gauge {
    pub fn tokens(&self, view_bytes: usize) -> u64 {
        ((self.prompt_bytes + view_bytes) as f64 * self.tokens_per_byte) as u64
    }

    pub fn learn(&mut self, view_bytes: usize, input_tokens: u64) {
        if input_tokens > 0 {
            self.tokens_per_byte =
                (input_tokens as f64 / (self.prompt_bytes + view_bytes) as f64).clamp(0.15, 1.5);
        }
    }

    /// How much history fits in `tokens`, with slack for text that is denser than the rest.
    pub fn room_bytes(&self, tokens: u64) -> usize {
        ((tokens as f64 * 0.88 / self.tokens_per_byte) as usize).saturating_sub(self.prompt_bytes)
    }
}

pub struct Situation<'a> {
    pub messages: &'a [Arc<Message>],
    pub now: &'a Compaction,
    pub room_bytes: usize,
    pub plan: &'a [PlanItem],
    pub instructions: &'a BTreeMap<PathBuf, String>,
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
    let masked = Compaction {
        tier: Tier::Mask,
        masked_before: recent,
        reasoning_from: messages.len(),
        ..now.clone()
    };
    // An earlier cut was for output that is masked by now.
    let output_bytes_max = if recent == now.masked_before {
        now.output_bytes_max
    } else {
        None
    };
    let masked = Compaction {
        output_bytes_max,
        ..masked
    };
    let masked = Compaction {
        kept: kept(situation, recent, now.dropped_before),
        ..masked
    };
    if recent > now.masked_before && size(&masked) <= room_bytes * 3 / 5 {
        return Some(masked);
    }
    let dropped = Compaction {
        tier: Tier::Summary,
        dropped_before: recent,
        summary: outline(situation, recent),
        kept: kept(situation, recent, recent),
        ..masked
    };
    let has_turns = messages[now.dropped_before..recent]
        .iter()
        .any(|message| matches!(**message, Message::Assistant(_)));
    // The room for a model's summary counts, as it may be longer than our outline.
    if has_turns && size(&dropped) + summary_bytes_max(room_bytes) < size(now) {
        return Some(dropped);
    }
    let start = now.output_bytes_max.unwrap_or(room_bytes);
    let limits = std::iter::successors(Some(start / 2), |max| Some(max / 2))
        .take_while(|max| *max >= CUT_BYTES_MIN);
    let cuts = limits.chain([CUT_BYTES_MIN]).map(|max| Compaction {
        tier: Tier::Cut,
        output_bytes_max: Some(max),
        ..dropped.clone()
    });
    let mut shorter = cuts.filter(|cut| size(cut) < size(now));
    shorter
        .clone()
        .find(|cut| size(cut) <= room_bytes * 4 / 5)
        .or_else(|| shorter.by_ref().last())
}

fn summary_bytes_max(room_bytes: usize) -> usize {
    (room_bytes / 8).min(SUMMARY_BYTES_MAX)
}

/// Where the turns begin that stay whole: the last, and as many before it as fill a quarter.
fn recent_turns(situation: &Situation) -> Option<usize> {
    let mut bytes = 0;
    let mut start = None;
    for (index, message) in situation
        .messages
        .iter()
        .enumerate()
        .skip(situation.now.masked_before)
        .rev()
    {
        bytes += message.bytes();
        if start.is_some() && bytes > situation.room_bytes / 4 {
            break;
        }
        start = matches!(**message, Message::Assistant(_))
            .then_some(index)
            .or(start);
    }
    start
}

/// What the view would otherwise lose and must not.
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
    let latest_failure =
        situation
            .messages
            .iter()
            .enumerate()
            .rev()
            .find_map(|(index, message)| match &**message {
                Message::Tool {
                    output,
                    failed: true,
                    ..
                } => Some((output, index < masked_before)),
                Message::Notice { text } if super::notices::is_evidence(text) => {
                    Some((text, index < dropped_before))
                }
                _ => None,
            });
    if let Some((failure, true)) = latest_failure {
        _ = writeln!(
            text,
            "The latest failure:\n{}",
            clip(failure, situation.room_bytes / 4)
        );
    }
    text
}

/// A summary that needs no model: the one before, then the latest calls.
fn outline(situation: &Situation, end: usize) -> String {
    let mut text = situation.now.summary.clone();
    for message in &situation.messages[situation.now.dropped_before..end] {
        if let Message::Assistant(reply) = &**message {
            let start = |text: &str| text[..text.floor_char_boundary(120)].replace('\n', " ");
            let calls = reply
                .calls
                .iter()
                .map(|call| format!("{} {}", call.name, start(&call.arguments)));
            for call in calls {
                _ = write!(text, "\n- {call}");
            }
            if !reply.text.is_empty() {
                _ = write!(text, "\n- {}", start(&reply.text));
            }
        }
    }
    clip(text.trim(), summary_bytes_max(situation.room_bytes)).into()
}

/// The request for a model's summary of what `planned` leaves out, and the most it may say.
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
            Message::Notice { text } => writeln!(log, "NOTE: {}", clip(text, SUMMARY_BYTES_MAX)),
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
    (
        prompt,
        Message::User {
            text: clip(&log, room_bytes).into(),
            images: Vec::new(),
        },
    )
}

/// `planned` with a model's summary in place of the outline.
pub fn with_summary(planned: Compaction, summary: &str, room_bytes: usize) -> Compaction {
    Compaction {
        summary: clip(summary.trim(), summary_bytes_max(room_bytes)).into(),
        ..planned
    }
}

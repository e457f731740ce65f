//! The signs of a model that is getting nowhere: repeated, denied and malformed calls.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::domain::{Guard, ToolCall};

/// How many of the latest calls are searched for repeats.
const REPEAT_WINDOW: usize = 18;
const REPEATS_BEFORE_NUDGE: usize = 3;
/// A call that failed for the same reason twice will not work a third time.
const FAILURES_BEFORE_NUDGE: usize = 2;
const REPEATS_BEFORE_STOP: usize = 6;
const DENIALS_MAX: u32 = 5;
const REJECTIONS_MAX: u32 = 6;

/// Added to the result of a call that the model keeps repeating.
pub const NUDGE: &str = "\n[You have made this call before, with the same result. \
    Change your approach, or say what blocks you.]";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Streaks {
    /// The signatures of the latest calls since the files last changed.
    recent: VecDeque<u64>,
    /// How often the latest signature occurs among them.
    repeats: usize,
    /// Calls that were not permitted, since a call last finished.
    pub denials: u32,
    /// Calls that were malformed, since a call last finished.
    pub rejections: u32,
}

impl Streaks {
    /// Counts a call with its result. Returns whether the model has earned a nudge.
    pub fn observe(&mut self, call: &ToolCall, output: &str, failed: bool) -> bool {
        let latest = signature(call, output, failed);
        if self.recent.len() == REPEAT_WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(latest);
        self.repeats = self.recent.iter().filter(|one| **one == latest).count();
        let nudge_at = if failed {
            FAILURES_BEFORE_NUDGE
        } else {
            REPEATS_BEFORE_NUDGE
        };
        self.repeats == nudge_at
    }

    pub fn files_changed(&mut self) {
        self.recent.clear();
        self.repeats = 0;
    }

    /// The guard that stops the run, if a streak has grown too long.
    pub fn tripped_guard(&self) -> Option<Guard> {
        if self.denials >= DENIALS_MAX {
            Some(Guard::Denials)
        } else if self.repeats >= REPEATS_BEFORE_STOP || self.rejections >= REJECTIONS_MAX {
            Some(Guard::Loop)
        } else {
            None
        }
    }
}

/// A hash of a call and its result.
fn signature(call: &ToolCall, output: &str, failed: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&call.name, &call.arguments).hash(&mut hasher);
    // A failure is the same failure whatever its timings and process ids.
    for byte in output.bytes() {
        if !(failed && byte.is_ascii_digit()) {
            hasher.write_u8(byte);
        }
    }
    hasher.finish()
}

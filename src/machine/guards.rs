//! Budgets, and the signs of a model that is getting nowhere.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::State;
use crate::domain::{Batch, Budget, Guard, ToolCall};

const REPEAT_WINDOW: usize = 18;
const REPEATS_BEFORE_NUDGE: usize = 3;
const REPEATS_BEFORE_STOP: usize = 6;
const DENIALS_MAX: u32 = 5;
const REJECTIONS_MAX: u32 = 6;

/// A call that failed for the same reason twice will not work a third time.
const FAILURES_BEFORE_NUDGE: usize = 2;

pub const NUDGE: &str = "\n[You have made this call before, with the same result. \
    Change your approach, or say what blocks you.]";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Streaks {
    /// Calls with their results since the files last changed.
    recent: VecDeque<u64>,
    repeats: usize,
    pub denials: u32,
    pub rejections: u32,
}

impl Streaks {
    /// Returns whether the model has earned a nudge.
    pub fn observe(&mut self, call: &ToolCall, output: &str, failed: bool) -> bool {
        let mut hasher = DefaultHasher::new();
        (&call.name, &call.arguments).hash(&mut hasher);
        // A failure is the same failure whatever its timings and process ids.
        for byte in output.bytes() {
            if !(failed && byte.is_ascii_digit()) {
                hasher.write_u8(byte);
            }
        }
        let signature = hasher.finish();
        if self.recent.len() == REPEAT_WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back(signature);
        self.repeats = self
            .recent
            .iter()
            .filter(|earlier| **earlier == signature)
            .count();
        self.repeats
            == if failed {
                FAILURES_BEFORE_NUDGE
            } else {
                REPEATS_BEFORE_NUDGE
            }
    }

    pub fn files_changed(&mut self) {
        self.recent.clear();
        self.repeats = 0;
    }
}

/// What is known of the budget that the run shares with others.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BatchBudget {
    Untallied,
    /// What the others had spent, since this run's last request.
    Tallied {
        tokens: u64,
        cost_usd: f64,
    },
    /// The run has a budget of its own.
    Left,
}

impl BatchBudget {
    pub fn go_stale(&mut self) {
        if *self != Self::Left {
            *self = Self::Untallied;
        }
    }
}

impl State {
    /// The batch whose budget binds the run.
    pub fn binding_batch(&self) -> Option<&Batch> {
        let batch = self.run.batch.as_ref()?;
        let has_budget = batch.tokens.is_some() || batch.cost_usd.is_some();
        (has_budget && self.batch != BatchBudget::Left).then_some(batch)
    }

    pub(super) fn untallied_batch(&self) -> Option<&Batch> {
        if self.batch == BatchBudget::Untallied {
            self.binding_batch()
        } else {
            None
        }
    }

    fn tripped_batch_guard(&self) -> Option<Guard> {
        let batch = self.binding_batch()?;
        let BatchBudget::Tallied { tokens, cost_usd } = self.batch else {
            return None;
        };
        let tokens = tokens.saturating_add(self.spent.usage.total());
        let cost = cost_usd + self.spent.cost_usd.unwrap_or(0.0);
        if batch.tokens.is_some_and(|max| tokens >= max) {
            Some(Guard::Tokens)
        } else if batch.cost_usd.is_some_and(|max| cost >= max && cost > 0.0) {
            Some(Guard::Cost)
        } else {
            None
        }
    }

    /// What the run may still spend. A conversation's budget starts afresh with each message.
    pub fn budget_left(&self) -> Budget {
        let budget = &self.run.settings.budget;
        let now = &self.spent;
        let before = &self.spent_before_turn;
        let worked = Duration::from_millis((now.work_ms - before.work_ms).max(0) as u64);
        Budget {
            steps: budget.steps.saturating_sub(now.steps - before.steps),
            tool_calls: budget
                .tool_calls
                .map(|max| max.saturating_sub(now.tool_calls - before.tool_calls)),
            tokens: budget
                .tokens
                .map(|max| max.saturating_sub(now.usage.total() - before.usage.total())),
            cost: budget.cost - (now.cost_usd.unwrap_or(0.0) - before.cost_usd.unwrap_or(0.0)),
            time: budget.time.saturating_sub(worked),
        }
    }

    /// The guard that forbids another model request.
    pub(super) fn tripped_guard(&self) -> Option<Guard> {
        let left = self.budget_left();
        let streaks = &self.streaks;
        let priced = self.spent.cost_usd.is_some()
            || self.model().is_some_and(|model| model.price.is_some());
        [
            (streaks.denials >= DENIALS_MAX, Guard::Denials),
            (streaks.repeats >= REPEATS_BEFORE_STOP, Guard::Loop),
            (streaks.rejections >= REJECTIONS_MAX, Guard::Loop),
            (left.steps == 0, Guard::Steps),
            (left.tokens == Some(0), Guard::Tokens),
            (priced && left.cost <= 0.0, Guard::Cost),
            (left.time.is_zero(), Guard::Time),
        ]
        .into_iter()
        .find_map(|(tripped, guard)| tripped.then_some(guard))
        .or_else(|| self.tripped_batch_guard())
    }

    /// The guard that forbids another tool call.
    pub(super) fn tripped_tool_guard(&self) -> Option<Guard> {
        let left = self.budget_left();
        if left.tool_calls == Some(0) {
            Some(Guard::ToolCalls)
        } else {
            left.time.is_zero().then_some(Guard::Time)
        }
    }
}

//! What is left of a run's budget, and which guard stops the run.

use std::time::Duration;

use super::State;
use super::batch_budget::BatchBudget;
use crate::domain::{Batch, Budget, Guard};

impl State {
    /// The batch whose budget binds the run.
    pub(crate) fn binding_batch(&self) -> Option<&Batch> {
        let batch = self.run.batch.as_ref()?;
        let has_budget = batch.tokens.is_some() || batch.cost_usd.is_some();
        if has_budget && self.batch != BatchBudget::Left {
            Some(batch)
        } else {
            None
        }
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
    pub(crate) fn budget_left(&self) -> Budget {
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
        if let Some(guard) = self.streaks.tripped_guard() {
            return Some(guard);
        }
        let left = self.budget_left();
        let is_priced = self.spent.cost_usd.is_some()
            || self.model().is_some_and(|model| model.price.is_some());
        if left.steps == 0 {
            Some(Guard::Steps)
        } else if left.tokens == Some(0) {
            Some(Guard::Tokens)
        } else if is_priced && left.cost <= 0.0 {
            Some(Guard::Cost)
        } else if left.time.is_zero() {
            Some(Guard::Time)
        } else {
            self.tripped_batch_guard()
        }
    }

    /// The guard that forbids another tool call.
    pub(super) fn tripped_tool_guard(&self) -> Option<Guard> {
        let left = self.budget_left();
        if left.tool_calls == Some(0) {
            Some(Guard::ToolCalls)
        } else if left.time.is_zero() {
            Some(Guard::Time)
        } else {
            None
        }
    }
}

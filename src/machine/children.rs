//! Sub-agents: runs of their own, in the parent's workspace and on the parent's budget.

use super::{Permit, State};
use crate::context::clip;
use crate::domain::*;

/// The most steps that one sub-agent gets.
const STEPS_MAX: u32 = 50;
/// The one read-only role that does not get the cheap model.
const REVIEWER_ROLE: &str = "reviewer";

impl State {
    /// The intent of a call that starts a sub-agent. The child's id is the same after a crash, so
    /// that it is resumed and not started again.
    pub(crate) fn child_intent(&self, permit: &Permit) -> Intent {
        let call = permit.call();
        let messages = &self.timeline.messages;

        let turn = messages
            .iter()
            .rposition(|message| matches!(**message, Message::Assistant(_)))
            .unwrap_or(messages.len());
        let hash = Digest::of(format!(
            "{} {turn} {} {}",
            self.run.id, self.rollbacks, call.id
        ));
        let run = RunId::try_from(format!("0{}", &hash.as_str()[..9]));
        Intent::Child {
            run: run.expect("a hash is alphanumeric"),
            own_checkpoints: self.run.place.in_place() && permit.decision().reach.scope().is_some(),
        }
    }

    /// A child never has more rights or budget than its parent. It shares what is left of the
    /// budget with those that start beside it: `siblings` in all.
    pub(crate) fn child_spec(
        &self,
        id: &RunId,
        task: &str,
        role: Role,
        model: Option<Model>,
        siblings: u32,
    ) -> RunSpec {
        let mut settings = self.run.settings.clone();
        let left = self.budget_left();
        settings.budget = Budget {
            steps: (left.steps / siblings).min(STEPS_MAX),
            tool_calls: left.tool_calls.map(|calls| calls / siblings),
            tokens: left.tokens.map(|tokens| tokens / u64::from(siblings)),
            cost: left.cost / f64::from(siblings),
            time: left.time,
        };
        // No one is there to approve; the parent can ask in its own name.
        settings.permissions.on_ask = OnAsk::Deny;
        let mut own = model;
        if role.read_only {
            settings.permissions.mode = Mode::ReadOnly;
            if own.is_none() && role.name != REVIEWER_ROLE {
                own.clone_from(&settings.cheap_model);
            }
        }
        // The parent's model is the fallback.
        settings.models = [own, self.model().cloned()].into_iter().flatten().collect();
        RunSpec {
            id: id.clone(),
            task: task.to_owned(),
            images: Vec::new(),
            kind: RunKind::Child {
                parent: self.run.id.clone(),
                role,
            },
            batch: None,
            place: self.run.place.clone(),
            settings,
        }
    }

    /// What a child at rest reports. The error stops the parent too, and both can be resumed.
    pub(crate) fn report_to_parent(&self, bytes_max: usize) -> Result<ToolResult, Ending> {
        let summary = self.summary();
        let report = clip(
            summary.answer.as_deref().unwrap_or("(no report)"),
            bytes_max,
        );
        let result = match &self.ending {
            Some(Ending::Answered) => ToolResult::ok(report),
            Some(
                ending @ (Ending::WaitingQuota { .. } | Ending::Interrupted | Ending::Cancelled),
            ) => {
                return Err(ending.clone());
            }
            _ => {
                let reason = summary.reason.map(|reason| reason.to_string());
                let why = summary.message.clone().or(reason);
                ToolResult::error(format!(
                    "The sub-agent {} early ({}). Its last words: {report}",
                    summary.status,
                    why.unwrap_or_default()
                ))
            }
        };
        let mut result = result.with(Memo::Spent(self.spent));
        for install in &self.installs {
            result.memos.push(Memo::Installed(install.clone()));
        }
        let visits = self.visited.all();
        if !visits.is_empty() {
            result.memos.push(Memo::Visited(visits));
        }
        Ok(result)
    }

    /// The events that copy a child's new checkpoints into the parent. In place, a child takes
    /// checkpoints of its own, to tell its changes from the user's.
    pub(crate) fn follow_child(&self, child: &Self, entries: &[Entry]) -> Vec<Event> {
        let followed = self.followed.get(&child.run.id).copied().unwrap_or(0);
        let mut events = Vec::new();
        let mut until = followed;
        for entry in entries.iter().filter(|entry| entry.seq > followed) {
            if matches!(
                entry.event,
                Event::Checkpointed { .. }
                    | Event::CopiesFound { .. }
                    | Event::ByproductsFound { .. }
            ) {
                events.push(entry.event.clone());
                until = entry.seq;
            }
        }
        if until > followed {
            events.push(Event::ChildFollowed {
                child: child.run.id.clone(),
                until,
                spells: child.ledger.periods_beyond(&self.ledger),
            });
        }
        events
    }
}

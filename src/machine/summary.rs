//! The state as people and scripts see it.

use super::State;
use crate::domain::*;

impl State {
    pub fn summary(&self) -> Summary {
        let timeline = &self.timeline;
        let mut summary = Summary {
            status: self.phase,
            reason: self.ending.as_ref().and_then(Ending::reason),
            answer: self.last_words(),
            files_changed: self.diff.iter().map(|file| file.path.clone()).collect(),
            usage: self.spent.usage,
            cost_usd: self.spent.cost_usd,
            model: self.model().map(Model::id).unwrap_or_default(),
            updated_at: timestamp(self.updated_at),
            steps: self.spent.steps,
            tool_calls: self.spent.tool_calls,
            work_ms: self.spent.work_ms,
            request: self.approval_request(),
            diff: self.diff.clone(),
            not_on_branch: self.not_on_branch.clone(),
            plan: timeline.plan.clone(),
            notes: self.notes.clone(),
            disposal: self.disposal,
            unclear: self.unclear.clone(),
            ..Summary::new(&self.run, self.created_at)
        };
        let mut report = timeline.current_report();
        match &self.ending {
            Some(Ending::WaitingQuota { until, message }) => {
                summary.resume_at = Some(timestamp(*until));
                summary.message = Some(message.clone());
            }
            Some(Ending::Failed { message, .. }) => summary.message = Some(message.clone()),
            // In place, the user may have worked on.
            Some(Ending::Finished { .. }) => report = timeline.report.as_ref(),
            _ => {}
        }
        if let Some(plan) = self.unfinished() {
            summary.unfinished = Some(Unfinished {
                operation: plan.goal.to_string(),
                command: self.completing_command().unwrap_or_default(),
            });
        }
        match report {
            Some(report) => summary.with_report(report),
            None => summary,
        }
    }

    fn approval_request(&self) -> Option<ApprovalRequest> {
        if self.phase == Phase::Cancelled {
            return None;
        }
        let (call, decision) = self.question()?;
        Some(ApprovalRequest {
            call: call.id.clone(),
            tool: call.name.clone(),
            arguments: call.arguments.clone(),
            rule: decision.rule.clone(),
            reason: decision.reason.clone(),
        })
    }

    /// The model's latest words since a person last spoke.
    fn last_words(&self) -> Option<String> {
        for message in self.timeline.messages.iter().rev() {
            match &**message {
                Message::User { .. } => break,
                Message::Assistant(reply) if !reply.text.is_empty() => {
                    return Some(reply.text.clone());
                }
                _ => {}
            }
        }
        None
    }
}

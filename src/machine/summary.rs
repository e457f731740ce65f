//! The state as people and scripts see it.

use super::State;
use crate::domain::*;

impl State {
    /// The run in one record, as `--json` prints it: its status, answer, changes, checks and cost.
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
            hosts_contacted: self.visited.contacted(),
            hosts_refused: self.visited.refused(),
            ..Summary::new(&self.run, self.created_at)
        };
        if !self.run.place.in_place() {
            summary.installs = self.install_commands();
        }
        let mut report = timeline.current_report();
        match &self.ending {
            Some(Ending::WaitingQuota { until, message }) => {
                summary.resume_at = Some(timestamp(*until));
                summary.message = Some(message.clone());
            }
            Some(Ending::Failed { message, .. }) => summary.message = Some(message.clone()),
            // In place, the user may have changed files since, and the report still stands.
            Some(Ending::Finished { .. }) => report = timeline.report.as_ref(),
            _ => {}
        }
        if let Some(plan) = self.unfinished() {
            summary.unfinished = Some(Unfinished {
                operation: plan.goal.into(),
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

    /// The model's latest words since a person last spoke, after its earlier claims to be done: an
    /// answer to the gate seldom repeats what the work was.
    fn last_words(&self) -> Option<String> {
        let mut words: Vec<&str> = Vec::new();
        let mut was_sent_back = false;
        for message in self.timeline.messages.iter().rev() {
            match &**message {
                Message::User { .. } => break,
                Message::Notice { topic, .. } => was_sent_back |= *topic == NoticeTopic::SentBack,
                Message::Assistant(reply) => {
                    let counts = words.is_empty() || was_sent_back;
                    if counts && !reply.text.is_empty() && !words.contains(&reply.text.as_str()) {
                        words.push(&reply.text);
                    }
                    was_sent_back = false;
                }
                Message::Tool { .. } => {}
            }
        }
        words.reverse();
        if words.is_empty() {
            None
        } else {
            Some(words.join("\n\n"))
        }
    }
}

//! The state as people and scripts see it.

use super::State;
use crate::domain::*;

const TASK_BYTES_MAX: usize = 300;

impl State {
    pub fn summary(&self) -> Summary {
        let (run, timeline) = (&self.run, &self.timeline);
        let report = timeline.current_report();
        let (resume_at, message) = match &self.ending {
            Some(Ending::WaitingQuota { until, message }) => {
                (Some(timestamp(*until)), Some(message.clone()))
            }
            Some(Ending::Failed { message, .. }) => (None, Some(message.clone())),
            _ => (None, None),
        };
        let request = self
            .question()
            .filter(|_| self.phase != Phase::Cancelled)
            .map(|(call, decision)| ApprovalRequest {
                call: call.id.clone(),
                tool: call.name.clone(),
                arguments: call.arguments.clone(),
                rule: decision.rule.clone(),
                reason: decision.reason.clone(),
            });
        let last_words = timeline
            .messages
            .iter()
            .rev()
            .take_while(|m| !matches!(***m, Message::User { .. }))
            .find_map(|message| match &**message {
                Message::Assistant(reply) if !reply.text.is_empty() => Some(reply.text.clone()),
                _ => None,
            });
        let kind = match run.kind {
            RunKind::Task => "task",
            RunKind::Queued => "queued",
            RunKind::Conversation => "conversation",
            RunKind::Child { .. } => "child",
        };
        Summary {
            run_id: run.id.clone(),
            status: self.phase,
            reason: self.ending.as_ref().and_then(Ending::reason),
            answer: last_words,
            workdir: run.place.workdir.clone(),
            branch: run.place.branch.clone(),
            files_changed: self
                .changes
                .0
                .iter()
                .map(|file| file.path.clone())
                .collect(),
            checks: report
                .map(|report| report.checks.clone())
                .unwrap_or_default(),
            usage: self.spent.usage,
            cost_usd: self.spent.cost_usd,
            resume_at,
            task: run.task[..run.task.floor_char_boundary(TASK_BYTES_MAX)].to_owned(),
            model: self.model().map(Model::id).unwrap_or_default(),
            dir: run.place.origin.clone(),
            kind: kind.to_owned(),
            batch: run.batch.as_ref().map(|batch| batch.name.clone()),
            created_at: timestamp(self.created_at),
            updated_at: timestamp(self.updated_at),
            steps: self.spent.steps,
            tool_calls: self.spent.tool_calls,
            work_ms: self.spent.work_ms,
            message,
            request,
            tree: report.map(|report| report.tree.clone()),
            test_changes: report
                .map(|report| report.test_changes.clone())
                .unwrap_or_default(),
            new_tests_fail_without_change: report
                .and_then(|report| report.new_tests_fail_without_change),
            diff: self.changes.0.clone(),
            not_on_branch: self.changes.1.clone(),
            plan: timeline.plan.clone(),
            notes: self
                .notes
                .iter()
                .chain(report.iter().flat_map(|report| &report.notes))
                .cloned()
                .collect(),
            disposal: self.disposal,
        }
    }
}

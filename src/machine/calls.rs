//! A tool call's way from the model's reply to its result.

use super::transitions::{Illegal, require};
use super::{OpenCall, Stage, State, guards};
use crate::domain::*;

impl State {
    #[expect(clippy::disallowed_methods)]
    pub(super) fn advance_call(&mut self, id: &str, event: &Event) -> Result<(), Illegal> {
        let index = self.calls.iter().position(|open| open.call.id == id);
        let index = index.ok_or_else(|| Illegal(format!("call {id} is not open")))?;
        let stage = std::mem::replace(&mut self.calls[index].stage, Stage::New);
        self.hook_in_flight = None;
        self.calls[index].stage = match (stage, event) {
            (Stage::New, Event::ToolRejected { error, .. }) => {
                self.streaks.rejections += 1;
                Stage::Done(ToolResult::error(error))
            }
            (Stage::New, Event::ToolDecided { decision, .. }) => match decision.decision {
                Verdict::Allow => Stage::Allowed(decision.clone()),
                Verdict::Ask => Stage::Asking(decision.clone()),
                Verdict::Deny => self.deny(&format!("{}: {}", decision.rule, decision.reason)),
            },
            (Stage::Asking(decision), Event::AskAnswered { answer, .. }) => match answer {
                Answer::Approve { rules } => {
                    self.run.settings.permissions.allow.extend_from_slice(rules);
                    Stage::Allowed(decision)
                }
                Answer::Deny { note: Some(note) } => self.deny(&format!("the user says: {note}")),
                Answer::Deny { note: None } => self.deny("the user did not approve it"),
            },
            (Stage::Allowed(decision), Event::ToolStarted { intent, .. }) => {
                require(
                    index == 0 || decision.reach == Reach::Reads,
                    "changes run in order",
                )?;
                self.expect_changes(intent, &decision.reach);
                Stage::Started(decision, intent.clone())
            }
            // A person's approval holds, as it was never used. Anything else is judged afresh.
            (Stage::Started(decision, _), Event::ToolReset { .. }) => match decision.decision {
                Verdict::Ask => Stage::Allowed(decision),
                _ => Stage::New,
            },
            (Stage::Allowed(_) | Stage::Started(..), Event::ToolFinished { result, .. }) => {
                self.spent.tool_calls += 1;
                (self.streaks.denials, self.streaks.rejections) = (0, 0);
                result.memos.iter().for_each(|memo| self.take_memo(memo));
                Stage::Done(result.clone())
            }
            (stage, _) => return Err(Illegal(format!("call {id} is at {stage:?}: {event:?}"))),
        };
        self.deliver_results();
        Ok(())
    }

    fn take_memo(&mut self, memo: &Memo) {
        match memo {
            Memo::Seen(path, digest) => _ = self.seen.insert(path.clone(), digest.clone()),
            Memo::Plan(items) => self.timeline.plan.clone_from(items),
            Memo::Instructions(path, text) => {
                if self
                    .timeline
                    .instructions
                    .insert(path.clone(), text.clone())
                    .is_none()
                {
                    self.queued.push(Message::Notice {
                        text: crate::context::instructions(path, text),
                    });
                }
            }
            Memo::JobStarted(id, command) => _ = self.jobs.insert(*id, command.clone()),
            Memo::JobEnded(id) => _ = self.jobs.remove(id),
            Memo::Spent(child) => {
                self.spent.pay(child.usage, child.cost_usd);
                self.spent.steps = self.spent.steps.saturating_add(child.steps);
                self.spent.tool_calls = self.spent.tool_calls.saturating_add(child.tool_calls);
            }
        }
    }

    fn expect_changes(&mut self, intent: &Intent, reach: &Reach) {
        if let Intent::Write { files, .. } = intent {
            self.byproducts
                .retain(|byproduct| files.iter().all(|file| file.path != *byproduct));
        }
        if let Some(scope) = reach
            .scope()
            .filter(|_| *intent != Intent::Checks && self.keeps_checkpoints())
        {
            let scope = if self.unsaved.is_some() {
                Scope::Everything
            } else {
                scope
            };
            self.unsaved = Some((scope, self.timeline.step));
        }
    }

    fn deny(&mut self, why: &str) -> Stage {
        self.streaks.denials += 1;
        Stage::Done(ToolResult::error(format!("Denied, not run ({why}).")))
    }

    /// Answers every call that has not started.
    #[expect(clippy::disallowed_methods)]
    pub(super) fn drop_calls(&mut self, why: &str) {
        let unstarted = self
            .calls
            .iter_mut()
            .filter(|open| !matches!(open.stage, Stage::Started(..) | Stage::Done(_)));
        unstarted.for_each(|open| open.stage = Stage::Done(ToolResult::error(why)));
        self.deliver_results();
    }

    pub(super) fn deliver_results(&mut self) {
        while let Some(OpenCall {
            call,
            stage: Stage::Done(result),
        }) = self
            .calls
            .pop_front_if(|open| matches!(open.stage, Stage::Done(_)))
        {
            let ToolResult {
                mut output,
                failed,
                images,
                ..
            } = result;
            if self.streaks.observe(&call, &output, failed) {
                output.push_str(guards::NUDGE);
            }
            self.timeline.push(Message::Tool {
                call: call.id,
                output,
                failed,
                images,
            });
        }
    }
}

//! A tool call's way from the model's reply to its result.

use super::hooks::Round;
use super::ownership::Actor;
use super::transitions::{Illegal, require};
use super::{OpenCall, Stage, State, guards};
use crate::domain::*;

impl State {
    pub(super) fn advance_call(&mut self, id: &str, event: &Event) -> Result<(), Illegal> {
        let index = self.calls.iter().position(|open| open.call.id == id);
        let index = index.ok_or_else(|| Illegal(format!("call {id} is not open")))?;
        let stage = std::mem::replace(&mut self.calls[index].stage, Stage::New);
        self.calls[index].stage = match (stage, event) {
            (Stage::New, Event::ToolRejected { error, .. }) => {
                self.streaks.rejections += 1;
                Stage::Done(ToolResult::error(error))
            }
            (Stage::New, Event::ToolDecided { tool, decision, .. }) => {
                self.take_decision(index, tool, decision.clone())
            }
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
                self.calls[index].orphaned = false;
                self.expect_changes(intent, &decision.reach);
                self.note_inputs(index, intent, &decision);
                Stage::Started(decision, intent.clone())
            }
            (Stage::Started(decision, intent), Event::ToolReset { .. }) => {
                if !matches!(intent, Intent::Child { .. } | Intent::Checks) {
                    self.ledger.withdraw();
                }
                // A person's approval holds, as it was never used. Anything else is judged afresh.
                match decision.decision {
                    Verdict::Ask => Stage::Allowed(decision),
                    Verdict::Allow | Verdict::Deny => Stage::New,
                }
            }
            (Stage::Started(_, intent), Event::ToolRan { result, .. }) => {
                self.take_result(Some(&intent), result);
                Stage::Ran(intent, result.clone())
            }
            (Stage::Started(_, intent), Event::ToolFinished { result, .. }) => {
                self.take_result(Some(&intent), result);
                self.finish_call(result)
            }
            (Stage::Allowed(_) | Stage::Ran(..), Event::ToolFinished { result, .. }) => {
                self.take_result(None, result);
                self.finish_call(result)
            }
            (stage, _) => return Err(Illegal(format!("call {id} is at {stage:?}: {event:?}"))),
        };
        self.deliver_results();
        Ok(())
    }

    fn take_decision(&mut self, index: usize, tool: &str, mut decision: Decision) -> Stage {
        // Format 1 does not name the tool.
        if !tool.is_empty() {
            tool.clone_into(&mut self.calls[index].tool);
            if decision.reach == Reach::Reads && self.is_hooked(&self.calls[index]) {
                decision.reach = Reach::Nothing;
            }
        }
        match decision.decision {
            Verdict::Allow => Stage::Allowed(decision),
            Verdict::Ask => Stage::Asking(decision),
            Verdict::Deny => self.deny(&format!("{}: {}", decision.rule, decision.reason)),
        }
    }

    /// Sees to it that no result of a check outlives what it rested on.
    fn note_inputs(&mut self, index: usize, intent: &Intent, decision: &Decision) {
        let argument = |name: &str| {
            let arguments: serde_json::Value =
                serde_json::from_str(&self.calls[index].call.arguments).ok()?;
            Some(arguments[name].as_str()?.trim().to_owned()).filter(|text| !text.is_empty())
        };
        if *intent == Intent::Checks {
            let added = &mut self.timeline.added_checks;
            if let Some(command) = argument("add").filter(|command| !added.contains(command)) {
                added.push(command);
            }
        } else if matches!(intent, Intent::Shell { .. })
            && (decision.installs || decision.grants.contains(&Grant::Network))
        {
            let command = if decision.installs {
                argument("command")
            } else {
                None
            };
            self.take_install(Install {
                command,
                began: self.updated_at,
                ended: None,
            });
        } else if decision.reach == Reach::Anything {
            self.memory.forget_all_but_baselines();
        }
    }

    fn take_install(&mut self, install: Install) {
        self.installs.push(install);
        self.memory.forget_all_but_passed_baselines();
    }

    fn expect_changes(&mut self, intent: &Intent, reach: &Reach) {
        if let Intent::Child { run, .. } = intent {
            self.followed.entry(run.clone()).or_default();
        }
        let has_own_checkpoints = match intent {
            Intent::Checks => true,
            Intent::Child {
                own_checkpoints, ..
            } => *own_checkpoints,
            Intent::Read | Intent::Write { .. } | Intent::Shell { .. } | Intent::External => false,
        };
        if let Some(scope) = reach.scope()
            && !has_own_checkpoints
        {
            self.watch(Actor::Run, scope);
        }
        self.ledger.expect_writes(&intent.written());
    }

    /// `intent` is that of the effect which has just ended, if one has.
    fn take_result(&mut self, intent: Option<&Intent>, result: &ToolResult) {
        if let Some(install) = self.installs.last_mut()
            && install.ended.is_none()
        {
            install.ended = Some(self.updated_at);
            install.command.take_if(|_| result.failed);
        }
        for memo in &result.memos {
            self.take_memo(memo);
        }
        match intent {
            Some(Intent::Checks) => self.close_gate(),
            Some(_) if !self.ledger.is_late() => self.ledger.pause(self.updated_at),
            Some(Intent::Write { files, .. }) if !result.failed => self
                .ledger
                .confirm(files.iter().map(|file| file.path.clone())),
            Some(_) | None => {}
        }
    }

    fn finish_call(&mut self, result: &ToolResult) -> Stage {
        self.ledger.seal();
        self.spent.tool_calls += 1;
        self.streaks.denials = 0;
        self.streaks.rejections = 0;
        Stage::Done(result.clone())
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
                    let text = crate::context::instructions(path, text);
                    self.queued.push(Message::Notice { text });
                }
            }
            Memo::JobStarted(id, command) => _ = self.jobs.insert(*id, command.clone()),
            Memo::JobEnded(id) => _ = self.jobs.remove(id),
            Memo::Spent(child) => {
                self.spent.pay(child.usage, child.cost_usd);
                self.spent.steps = self.spent.steps.saturating_add(child.steps);
                self.spent.tool_calls = self.spent.tool_calls.saturating_add(child.tool_calls);
            }
            Memo::Installed(install) => self.take_install(install.clone()),
            Memo::EndedAt(at) => self.ledger.pause(*at),
        }
    }

    fn deny(&mut self, why: &str) -> Stage {
        self.streaks.denials += 1;
        Stage::Done(ToolResult::error(format!("Denied, not run ({why}).")))
    }

    /// Answers every call that is not in flight, and sees to it that none starts again.
    pub(super) fn drop_calls(&mut self, why: &str) {
        for open in &mut self.calls {
            match &open.stage {
                Stage::New | Stage::Asking(_) | Stage::Allowed(_) => {
                    open.stage = Stage::Done(ToolResult::error(why));
                }
                Stage::Ran(_, result) => open.stage = Stage::Done(result.clone()),
                Stage::Started(..) => open.unwanted = true,
                Stage::Done(_) => {}
            }
        }
        self.deliver_results();
    }

    pub(super) fn deliver_results(&mut self) {
        while let Some(OpenCall {
            call,
            stage: Stage::Done(result),
            ..
        }) = self
            .calls
            .pop_front_if(|open| matches!(open.stage, Stage::Done(_)))
        {
            self.hooks.forget(&[Round::BeforeCall, Round::AfterCall]);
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

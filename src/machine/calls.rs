//! A tool call's way from the model's reply to its result.

use super::hook_progress::Round;
use super::illegal::require;
use super::open_call::Stage;
use super::ownership::Actor;
use super::streaks::NUDGE;
use super::{Illegal, State};
use crate::domain::*;

impl State {
    /// The table of a call's stages: which event may follow which stage, and where it leads.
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
            (Stage::Asking(decision), Event::AskAnswered { answer, .. }) => {
                self.take_answer(index, decision, answer)
            }
            (Stage::Allowed(decision), Event::ToolStarted { intent, .. }) => {
                require(
                    index == 0 || decision.reach == Reach::Reads,
                    "changes run in order",
                )?;
                self.calls[index].orphaned = false;
                self.open_hosts(&decision.hosts);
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
            // Hooks run one at a time, so a read that has some cannot run beside others.
            if decision.reach == Reach::Reads && self.is_hooked(&self.calls[index]) {
                decision.reach = Reach::Nothing;
            }
        }
        let is_approved = self.calls[index].approved.take().is_some_and(|approved| {
            decision.grants.is_subset(&approved.grants)
                && decision
                    .hosts
                    .iter()
                    .all(|host| approved.hosts.contains(host))
        });
        match decision.decision {
            Verdict::Allow => Stage::Allowed(decision),
            Verdict::Ask if is_approved => Stage::Allowed(decision),
            Verdict::Ask => Stage::Asking(decision),
            Verdict::Deny => self.deny(&format!("{}: {}", decision.rule, decision.reason)),
        }
    }

    fn take_answer(&mut self, index: usize, decision: Decision, answer: &Answer) -> Stage {
        self.detours.raise(&self.calls[index].call);
        self.detours.count = 0;
        match answer {
            Answer::Approve { rules } => {
                let settings = &mut self.run.settings;
                settings.permissions.allow.extend_from_slice(rules);
                settings.own_rights.rules.extend_from_slice(rules);
                Stage::Allowed(decision)
            }
            Answer::Deny { note: Some(note) } => self.deny(&format!("the user says: {note}")),
            Answer::Deny { note: None } => self.deny("the user did not approve it"),
        }
    }

    /// One approval of a host holds for the rest of the run.
    fn open_hosts(&mut self, hosts: &[String]) {
        for host in hosts {
            let approved = &mut self.run.settings.network.approved;
            if !approved.contains(host) {
                approved.push(host.clone());
                self.memory.forget_all_but_passed_baselines();
            }
        }
    }

    /// Notes how a call that starts bears on the checks: it may add one, or change what their
    /// results rested on.
    fn note_inputs(&mut self, index: usize, intent: &Intent, decision: &Decision) {
        let call = &self.calls[index].call;
        let may_install = decision.installs
            || decision.grants.contains(&Grant::Network)
            || !decision.hosts.is_empty();
        if *intent == Intent::Checks {
            if let Some(command) = text_argument(call, "add")
                && !self.timeline.added_checks.contains(&command)
            {
                self.timeline.added_checks.push(command);
            }
        } else if matches!(intent, Intent::Shell { .. }) && may_install {
            let command = if decision.installs {
                text_argument(call, "command")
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

    /// Tells the ledger which files a call that starts may change.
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
            if result.failed {
                install.command = None;
            }
        }
        for memo in &result.memos {
            self.take_memo(memo);
        }
        match intent {
            Some(Intent::Checks) => self.close_gate(),
            Some(_) if !self.ledger.is_late() => self.ledger.pause(self.updated_at),
            // Recovery has found the files as the edit leaves them.
            Some(Intent::Write { files, .. }) if !result.failed => {
                let paths = files.iter().map(|file| file.path.clone());
                self.ledger.confirm(paths);
            }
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
                let known = &mut self.timeline.instructions;
                let is_new = known.insert(path.clone(), text.clone()).is_none();
                if is_new {
                    let text = crate::context::instructions(path, text);
                    self.queued.push(Message::notice(text));
                }
            }
            Memo::JobStarted(id, command) => _ = self.jobs.insert(*id, command.clone()),
            Memo::OnTerminal(id) => _ = self.terminals.insert(*id),
            Memo::JobEnded(id) => _ = self.jobs.remove(id),
            Memo::Spent(child) => {
                self.spent.pay(child.usage, child.cost_usd);
                self.spent.steps = self.spent.steps.saturating_add(child.steps);
                self.spent.tool_calls = self.spent.tool_calls.saturating_add(child.tool_calls);
            }
            Memo::Installed(install) => self.take_install(install.clone()),
            Memo::Visited(visits) => self.visited.add(visits),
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

    /// Moves the results at the head of the line into the conversation, in the order of the calls.
    pub(super) fn deliver_results(&mut self) {
        while let Some(open) = self.calls.pop_front() {
            let Stage::Done(mut result) = open.stage else {
                self.calls.push_front(open);
                return;
            };
            self.hooks.forget(&[Round::BeforeCall, Round::AfterCall]);
            if self
                .streaks
                .observe(&open.call, &result.output, result.failed)
            {
                result.output.push_str(NUDGE);
            }
            self.timeline.push(Message::Tool {
                call: open.call.id,
                output: result.output,
                failed: result.failed,
                images: result.images,
            });
        }
    }
}

/// A call's argument of this name, unless it is missing, blank or no string.
fn text_argument(call: &ToolCall, name: &str) -> Option<String> {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).ok()?;
    let text = arguments[name].as_str()?.trim();
    if text.is_empty() {
        None
    } else {
        Some(text.to_owned())
    }
}

//! Which hook is due, and what the hooks' outcomes lead to.

use super::hook_progress::{HookOutcome, Round};
use super::open_call::{OpenCall, Stage};
use super::ownership::Actor;
use super::{Effect, State};
use crate::domain::*;

/// How often `pre_finish` hooks may send the model back before the run ends unverified.
pub(super) const OBJECTIONS_MAX: u32 = 3;

impl OpenCall {
    fn concerns(&self, hook: &Hook) -> bool {
        let names_it = |pattern: &String| {
            glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&self.tool))
        };
        let fits = match hook.event {
            HookPoint::PreTool | HookPoint::PostTool => true,
            HookPoint::PostEdit => self.is_an_edit(),
            HookPoint::RunStart | HookPoint::PreFinish | HookPoint::RunEnd => false,
        };
        fits && (hook.tools.is_empty() || hook.tools.iter().any(names_it))
    }
}

impl State {
    fn all_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.run.settings.extensions.hooks.iter()
    }

    /// Whether any hook is for this call.
    pub(super) fn is_hooked(&self, open: &OpenCall) -> bool {
        self.all_hooks().any(|hook| open.concerns(hook))
    }

    /// The effect for the next of these hooks. `None` once all have run.
    fn next_hook(&self, round: Round, hooks: &[&Hook]) -> Option<Effect> {
        let hook = *hooks.get(self.hooks.outcomes(round).len())?;
        if self.hooks.is_in_flight() {
            return Some(Effect::RunHook(hook.clone()));
        }
        if round != Round::End {
            if let Some(effect) = self.workspace_missing() {
                return Some(effect);
            }
            if let Some(effect) = self.before_change(Scope::Everything) {
                return Some(effect);
            }
        }
        Some(Effect::Record(Event::HookStarted {
            event: hook.event,
            command: hook.command.clone(),
        }))
    }

    /// The hooks for a point in the run's own life. A sub-agent has none.
    fn hooks_at(&self, point: HookPoint) -> Vec<&Hook> {
        if self.is_child() {
            return Vec::new();
        }
        self.all_hooks()
            .filter(|hook| hook.event == point)
            .collect()
    }

    /// The next effect of the hooks for the run's start or finish. `None` if there are no such
    /// hooks.
    pub(super) fn consult_hooks(&self, point: HookPoint) -> Option<Effect> {
        let round = Round::of(point);
        let hooks = self.hooks_at(point);
        if hooks.is_empty() {
            return None;
        }
        if let Some(effect) = self.next_hook(round, &hooks) {
            return Some(effect);
        }
        let mut said = Vec::new();
        for outcome in self.hooks.outcomes(round) {
            if !outcome.said.is_empty() && (!outcome.passed || round == Round::Start) {
                said.push(outcome.said.as_str());
            }
        }
        let output = if said.is_empty() {
            None
        } else {
            Some(said.join("\n"))
        };
        Some(Effect::Record(Event::HooksFinished {
            event: point,
            output,
        }))
    }

    /// The next effect of the `run_end` hooks, which cannot change the ending.
    pub(super) fn announce_rest(&self) -> Option<Effect> {
        if !self.hooks.end_is_news {
            return None;
        }
        self.next_hook(Round::End, &self.hooks_at(HookPoint::RunEnd))
    }

    /// The next effect of the `pre_tool` hooks. `None` once all have let the call pass.
    pub(super) fn hooks_before(&self, open: &OpenCall) -> Option<Effect> {
        let outcomes = self.hooks.outcomes(Round::BeforeCall);
        if let Some(refusal) = outcomes.iter().find(|outcome| !outcome.passed) {
            let result = ToolResult::error(format!("Blocked, not run. {}", refusal.said));
            return Some(Effect::Record(Event::ToolFinished {
                call: open.call.id.clone(),
                result,
            }));
        }
        let hooks: Vec<&Hook> = self
            .all_hooks()
            .filter(|hook| hook.event == HookPoint::PreTool && open.concerns(hook))
            .collect();
        self.next_hook(Round::BeforeCall, &hooks)
    }

    /// The hooks that have to see this result.
    fn hooks_following(&self, open: &OpenCall, intent: &Intent, result: &ToolResult) -> Vec<&Hook> {
        let wrote = !result.failed && !intent.written().is_empty();
        let mut hooks = Vec::new();
        for hook in self.all_hooks() {
            let follows =
                hook.event == HookPoint::PostTool || (hook.event == HookPoint::PostEdit && wrote);
            if follows && open.concerns(hook) {
                hooks.push(hook);
            }
        }
        hooks
    }

    /// The event for a call's result, which hooks may have to see first.
    pub(crate) fn result_event(&self, call: &str, result: ToolResult) -> Event {
        let hooks_follow = self.calls.iter().any(|open| match &open.stage {
            Stage::Started(_, intent) if open.call.id == call => {
                !self.hooks_following(open, intent, &result).is_empty()
            }
            _ => false,
        });
        let call = call.to_owned();
        if hooks_follow {
            Event::ToolRan { call, result }
        } else {
            Event::ToolFinished { call, result }
        }
    }

    /// Runs the hooks that follow a call, and then closes it with what they said.
    pub(super) fn hooks_after(
        &self,
        open: &OpenCall,
        intent: &Intent,
        result: &ToolResult,
    ) -> Effect {
        let hooks = self.hooks_following(open, intent, result);
        if let Some(effect) = self.next_hook(Round::AfterCall, &hooks) {
            return effect;
        }
        // The memos were taken in when the call ran.
        let mut result = ToolResult {
            memos: Vec::new(),
            ..result.clone()
        };
        for outcome in self.hooks.outcomes(Round::AfterCall) {
            // What a `post_edit` hook says when it passes is a formatter's chatter.
            let has_news = outcome.point == HookPoint::PostTool && !outcome.said.is_empty();
            if !outcome.passed || has_news {
                result.output.push_str(&format!("\n[{}]", outcome.said));
            }
        }
        Effect::CloseCall(open.call.clone(), result)
    }

    /// The call that the hook in flight is about, and what came of it if it has run.
    pub(crate) fn hooked_call(&self) -> Option<(&ToolCall, Option<(&Intent, &ToolResult)>)> {
        let open = self.calls.front()?;
        match &open.stage {
            Stage::Ran(intent, result) => Some((&open.call, Some((intent, result)))),
            _ => Some((&open.call, None)),
        }
    }

    pub(super) fn take_hook_start(&mut self, point: HookPoint, command: &str) {
        self.hooks.start(point, command);
        if point != HookPoint::RunEnd {
            self.watch(Actor::Run, Scope::Everything);
        }
    }

    pub(super) fn take_hook_end(&mut self, point: HookPoint, passed: bool, said: &str) {
        self.hooks.finish(HookOutcome {
            point,
            passed,
            said: said.to_owned(),
        });
        if point != HookPoint::RunEnd {
            self.ledger.pause(self.updated_at);
        } else if !passed {
            self.notes.push(said.to_owned());
        }
    }

    /// All hooks for the run's start or finish have run. Before a finish, output is an objection.
    pub(super) fn take_hooks(&mut self, point: HookPoint, output: Option<&str>) {
        self.hooks.forget(&[Round::of(point)]);
        self.hooks.started = true;
        self.timeline.hooks_consulted = point == HookPoint::PreFinish;
        self.ledger.seal();
        let Some(text) = output else { return };
        if point == HookPoint::PreFinish {
            self.hooks.objections += 1;
        }
        if self.hooks.objections > OBJECTIONS_MAX {
            self.notes.push(text.to_owned());
        } else {
            self.queued.push(Message::notice(text.to_owned()));
        }
    }
}

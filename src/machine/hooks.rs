//! Which hook is due, and what the hooks' outcomes lead to.

use std::collections::BTreeMap;

use super::{Effect, OpenCall, Stage, State};
use crate::domain::*;

pub(super) const OBJECTIONS_MAX: u32 = 3;
const EDITING_TOOLS: &[&str] = &["write_file", "edit_file", "apply_patch"];

/// The hooks that run one after another at one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Round {
    Start,
    BeforeCall,
    AfterCall,
    Finish,
    End,
}

impl Round {
    fn of(point: HookPoint) -> Self {
        match point {
            HookPoint::RunStart => Self::Start,
            HookPoint::PreTool => Self::BeforeCall,
            HookPoint::PostTool | HookPoint::PostEdit => Self::AfterCall,
            HookPoint::PreFinish => Self::Finish,
            HookPoint::RunEnd => Self::End,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Outcome {
    point: HookPoint,
    passed: bool,
    said: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Hooks {
    /// Of the rounds that are under way.
    outcomes: BTreeMap<Round, Vec<Outcome>>,
    in_flight: Option<(HookPoint, String)>,
    pub started: bool,
    /// The run has just come to rest, which its `run_end` hooks have yet to hear.
    pub end_is_news: bool,
    pub objections: u32,
}

impl Hooks {
    fn outcomes(&self, round: Round) -> &[Outcome] {
        self.outcomes.get(&round).map_or(&[], Vec::as_slice)
    }

    pub fn forget(&mut self, rounds: &[Round]) {
        self.outcomes.retain(|round, _| !rounds.contains(round));
        self.in_flight
            .take_if(|(point, _)| rounds.contains(&Round::of(*point)));
    }

    pub fn start(&mut self, point: HookPoint, command: &str) {
        self.in_flight = Some((point, command.to_owned()));
    }

    pub fn finish(&mut self, point: HookPoint, passed: bool, said: &str) {
        self.in_flight = None;
        let outcome = Outcome {
            point,
            passed,
            said: said.to_owned(),
        };
        self.outcomes
            .entry(Round::of(point))
            .or_default()
            .push(outcome);
    }

    /// A hook that was cut short is never repeated.
    pub fn cut_short(&mut self) {
        let Some((point, command)) = self.in_flight.take() else {
            return;
        };
        let said = if point == HookPoint::PreTool {
            "The run was interrupted after a hook, before this call had any effect. Call it again."
                .into()
        } else {
            format!(
                "The run was interrupted during the {point} hook `{command}`; its outcome is unknown."
            )
        };
        self.finish(point, false, &said);
    }
}

impl OpenCall {
    fn concerns(&self, hook: &Hook) -> bool {
        let names_it = |pattern: &String| {
            glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&self.tool))
        };
        let fits = match hook.event {
            HookPoint::PreTool | HookPoint::PostTool => true,
            HookPoint::PostEdit => EDITING_TOOLS.contains(&self.tool.as_str()),
            HookPoint::RunStart | HookPoint::PreFinish | HookPoint::RunEnd => false,
        };
        fits && (hook.tools.is_empty() || hook.tools.iter().any(names_it))
    }
}

impl State {
    fn all_hooks(&self) -> impl Iterator<Item = &Hook> {
        self.run.settings.extensions.hooks.iter()
    }

    pub(super) fn is_hooked(&self, open: &OpenCall) -> bool {
        self.all_hooks().any(|hook| open.concerns(hook))
    }

    /// The effect for the next of these hooks. `None` once all have run.
    fn next_hook(&self, round: Round, hooks: &[&Hook]) -> Option<Effect> {
        let hook = *hooks.get(self.hooks.outcomes(round).len())?;
        if self.hooks.in_flight.is_some() {
            return Some(Effect::RunHook(hook.clone()));
        }
        if round != Round::End
            && let Some(effect) = self
                .workspace_missing()
                .or_else(|| self.before_change(Scope::Everything))
        {
            return Some(effect);
        }
        Some(Effect::Record(Event::HookStarted {
            event: hook.event,
            command: hook.command.clone(),
        }))
    }

    fn stage_hooks(&self, point: HookPoint) -> Vec<&Hook> {
        if self.is_child() {
            return Vec::new();
        }
        self.all_hooks()
            .filter(|hook| hook.event == point)
            .collect()
    }

    /// For the run's start, or its finish. `None` if there are no hooks for this point.
    pub(super) fn consult_hooks(&self, point: HookPoint) -> Option<Effect> {
        let round = Round::of(point);
        let hooks = self.stage_hooks(point);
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
        let output = (!said.is_empty()).then(|| said.join("\n"));
        Some(Effect::Record(Event::HooksFinished {
            event: point,
            output,
        }))
    }

    /// They cannot change the outcome.
    pub(super) fn announce_rest(&self) -> Option<Effect> {
        if !self.hooks.end_is_news {
            return None;
        }
        self.next_hook(Round::End, &self.stage_hooks(HookPoint::RunEnd))
    }

    /// `None` once every guard has let the call pass.
    pub(super) fn hooks_before(&self, open: &OpenCall) -> Option<Effect> {
        let outcomes = self.hooks.outcomes(Round::BeforeCall);
        if let Some(refusal) = outcomes.iter().find(|outcome| !outcome.passed) {
            let result = ToolResult::error(format!("Blocked, not run. {}", refusal.said));
            return Some(Effect::Record(Event::ToolFinished {
                call: open.call.id.clone(),
                result,
            }));
        }
        let guards = self
            .all_hooks()
            .filter(|hook| hook.event == HookPoint::PreTool && open.concerns(hook));
        self.next_hook(Round::BeforeCall, &guards.collect::<Vec<_>>())
    }

    fn hooks_following(&self, open: &OpenCall, intent: &Intent, result: &ToolResult) -> Vec<&Hook> {
        let wrote = !result.failed && !intent.written().is_empty();
        let follows = |hook: &&Hook| {
            hook.event == HookPoint::PostTool || hook.event == HookPoint::PostEdit && wrote
        };
        self.all_hooks()
            .filter(|hook| open.concerns(hook))
            .filter(follows)
            .collect()
    }

    /// The event for a call's result, which hooks may have to see first.
    pub fn result_event(&self, call: &str, result: ToolResult) -> Event {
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

    pub(super) fn hooks_after(
        &self,
        open: &OpenCall,
        intent: &Intent,
        result: &ToolResult,
    ) -> Effect {
        if let Some(effect) = self.next_hook(
            Round::AfterCall,
            &self.hooks_following(open, intent, result),
        ) {
            return effect;
        }
        let mut result = ToolResult {
            memos: Vec::new(),
            ..result.clone()
        };
        for Outcome {
            point,
            passed,
            said,
        } in self.hooks.outcomes(Round::AfterCall)
        {
            // A formatter's chatter is of no use to the model.
            if !passed || *point == HookPoint::PostTool && !said.is_empty() {
                result.output.push_str(&format!("\n[{said}]"));
            }
        }
        Effect::CloseCall(open.call.clone(), result)
    }

    /// The call that the hook in flight is about, and what came of it if it has run.
    pub fn hooked_call(&self) -> Option<(&ToolCall, Option<(&Intent, &ToolResult)>)> {
        let open = self.calls.front()?;
        match &open.stage {
            Stage::Ran(intent, result) => Some((&open.call, Some((intent, result)))),
            _ => Some((&open.call, None)),
        }
    }

    pub(super) fn take_hooks(&mut self, point: HookPoint, output: Option<&str>) {
        self.hooks.forget(&[Round::of(point)]);
        self.hooks.started = true;
        self.timeline.hooks_consulted = point == HookPoint::PreFinish;
        self.ledger.seal();
        let Some(text) = output else { return };
        self.hooks.objections += u32::from(point == HookPoint::PreFinish);
        if self.hooks.objections > OBJECTIONS_MAX {
            self.notes.push(text.to_owned());
        } else {
            self.queued.push(Message::Notice {
                text: text.to_owned(),
            });
        }
    }
}

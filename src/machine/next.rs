//! What to do now, as a function of the state.

use super::gate::Gate;
use super::open_call::{OpenCall, Stage};
use super::{Effect, Look, State};
use crate::domain::*;

/// How many reads run side by side.
const TOGETHER_MAX: u32 = 8;

impl State {
    /// The next effect. `None` when the run is at rest.
    pub(crate) fn next(&self) -> Option<Effect> {
        match (self.phase, self.calls.front()) {
            (Phase::Preparing, _) => Some(Effect::Prepare),
            (Phase::Thinking, _) => Some(self.think()),
            (Phase::Acting, Some(open)) => Some(self.act(open)),
            (Phase::Verifying, _) => Some(self.verify()),
            _ => self.announce_rest(),
        }
    }

    /// The next effect that settles what an earlier process left in flight, or else a look at the
    /// files as they are now.
    pub(crate) fn next_to_catch_up(&self) -> Option<Effect> {
        if let Some((call, intent)) = self.in_flight() {
            return Some(Effect::Recover(call.clone(), intent.clone()));
        }
        if self.timeline.tree().is_none() || self.disposal.is_some() {
            return None;
        }
        let look = self.checkpoint_due().unwrap_or(Look::Plain);
        Some(Effect::Checkpoint(look))
    }

    /// Ends the run, or first looks at the files: no run comes to rest with changes that no
    /// checkpoint holds.
    pub(super) fn end(&self, ending: Ending) -> Effect {
        let judged = matches!(self.timeline.gate, Gate::Judged(_));
        match self.checkpoint_due() {
            Some(look) => Effect::Checkpoint(look),
            None if self.just_looked || judged || !self.keeps_checkpoints() => {
                Effect::Record(Event::Ended { ending })
            }
            None => Effect::Checkpoint(Look::Plain),
        }
    }

    fn think(&self) -> Effect {
        if self.is_at_dead_end() {
            return Effect::Record(Event::DetourDropped);
        }
        if let Some(reason) = self.tripped_guard() {
            return self.end(Ending::Stopped { reason });
        }
        if !self.hooks.started
            && let Some(effect) = self.consult_hooks(HookPoint::RunStart)
        {
            return effect;
        }
        if let Some(effect) = self.early_baselines() {
            return effect;
        }
        match self.untallied_batch() {
            Some(batch) => Effect::TallyBatch(batch.clone()),
            None => self.request(),
        }
    }

    /// Moves the first open call on by one stage.
    fn act(&self, open: &OpenCall) -> Effect {
        if let Stage::Started(_, intent) = &open.stage {
            if open.orphaned {
                return Effect::Recover(open.call.clone(), intent.clone());
            }
            return self.run_started(open, intent);
        }
        if let Some(effect) = self.workspace_missing() {
            return effect;
        }
        match &open.stage {
            Stage::Asking(decision) => match self.checkpoint_due() {
                Some(look) => Effect::Checkpoint(look),
                None => Effect::Ask(open.call.clone(), decision.clone()),
            },
            Stage::Allowed(decision) if decision.reach == Reach::Reads => self.read_together(),
            Stage::Allowed(decision) => self.start(open, decision),
            Stage::Ran(intent, result) => self.hooks_after(open, intent, result),
            Stage::New | Stage::Started(..) | Stage::Done(_) => match self.tripped_tool_guard() {
                Some(reason) => self.end(Ending::Stopped { reason }),
                None => Effect::Decide(open.call.clone()),
            },
        }
    }

    /// Takes an allowed call through its hooks and a look at the files, and then records its
    /// intent.
    fn start(&self, open: &OpenCall, decision: &Decision) -> Effect {
        if let Some(effect) = self.hooks_before(open) {
            return effect;
        }
        // A call that changes no file, such as a question, can wait for hours. What the user does
        // meanwhile must not count as the doing of the hooks that ran before it.
        if self.run.place.in_place()
            && decision.reach.scope().is_none()
            && self.is_hooked(open)
            && let Some(look) = self.checkpoint_due()
        {
            return Effect::Checkpoint(look);
        }
        // The hooks that follow can change any file.
        let scope = if self.is_hooked(open) {
            Some(Scope::Everything)
        } else {
            decision.reach.scope()
        };
        if let Some(scope) = scope
            && let Some(effect) = self.before_change(scope)
        {
            return effect;
        }
        Effect::Intend(vec![open.permit(decision)])
    }

    /// Runs the calls whose intents are recorded.
    fn run_started(&self, open: &OpenCall, intent: &Intent) -> Effect {
        if *intent == Intent::Checks {
            return match self.run_gate() {
                Ok(report) => {
                    let result = self.checks_result(&report);
                    Effect::Record(self.result_event(&open.call.id, result))
                }
                Err(effect) => *effect,
            };
        }
        // The child's own checkpoints start where the parent's end.
        if matches!(intent, Intent::Child { .. })
            && self.run.place.in_place()
            && let Some(look) = self.checkpoint_due()
        {
            return Effect::Checkpoint(look);
        }
        let mut started = Vec::new();
        for open in &self.calls {
            if let Stage::Started(decision, intent) = &open.stage
                && !open.orphaned
            {
                started.push((open.permit(decision), intent.clone()));
            }
        }
        Effect::RunTools(started)
    }

    /// Gathers the reads at the head of the line.
    fn read_together(&self) -> Effect {
        let room = self.budget_left().tool_calls.unwrap_or(u32::MAX);
        let mut permits = Vec::new();
        for open in self.calls.iter().take(room.clamp(1, TOGETHER_MAX) as usize) {
            match &open.stage {
                Stage::New => return Effect::Decide(open.call.clone()),
                Stage::Allowed(decision) if decision.reach == Reach::Reads => {
                    permits.push(open.permit(decision));
                }
                Stage::Done(_) => {}
                _ => break,
            }
        }
        Effect::Intend(permits)
    }

    /// The next effect that makes the workspace ready. The first request does not wait for that;
    /// the first tool or check does.
    pub(super) fn workspace_missing(&self) -> Option<Effect> {
        match self.timeline.tree() {
            Some(tree) => self.set_up(tree),
            None => self.checkpoint_due().map(Effect::Checkpoint),
        }
    }
}

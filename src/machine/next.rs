//! What to do now, as a function of the state.

use super::gate::Gate;
use super::hooks::OBJECTIONS_MAX;
use super::{Effect, Look, OpenCall, Permit, Stage, State};
use crate::domain::*;

const TOGETHER_MAX: u32 = 8;

impl OpenCall {
    fn permit(&self, decision: &Decision) -> Permit {
        Permit {
            call: self.call.clone(),
            decision: decision.clone(),
        }
    }
}

impl State {
    /// `None` when the run is at rest.
    pub fn next(&self) -> Option<Effect> {
        match (self.phase, self.calls.front()) {
            (Phase::Preparing, _) => Some(Effect::Prepare),
            (Phase::Thinking, _) => Some(self.think()),
            (Phase::Acting, Some(open)) => Some(self.act(open)),
            (Phase::Verifying, _) => Some(self.verify()),
            _ => self.announce_rest(),
        }
    }

    /// What it takes to settle what an earlier owner left, and to see the files as they are now.
    pub fn next_to_catch_up(&self) -> Option<Effect> {
        if let Some((call, intent)) = self.in_flight() {
            return Some(Effect::Recover(call.clone(), intent.clone()));
        }
        if self.timeline.tree().is_none() || self.disposal.is_some() {
            return None;
        }
        Some(Effect::Checkpoint(
            self.checkpoint_due().unwrap_or(Look::Plain),
        ))
    }

    /// No run comes to rest with changes that no checkpoint holds.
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

    fn act(&self, open: &OpenCall) -> Effect {
        match &open.stage {
            Stage::Started(_, intent) if open.orphaned => {
                return Effect::Recover(open.call.clone(), intent.clone());
            }
            Stage::Started(_, intent) => return self.run_started(open, intent),
            _ => {}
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

    fn start(&self, open: &OpenCall, decision: &Decision) -> Effect {
        if let Some(effect) = self.hooks_before(open) {
            return effect;
        }
        // A question can wait for hours, and what the user does meanwhile is not the hooks' doing.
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
        if let Some(effect) = scope.and_then(|scope| self.before_change(scope)) {
            return effect;
        }
        Effect::Intend(vec![open.permit(decision)])
    }

    fn run_started(&self, open: &OpenCall, intent: &Intent) -> Effect {
        match (intent, self.checkpoint_due()) {
            (Intent::Checks, _) => {
                return match self.run_gate() {
                    Ok(report) => Effect::Record(
                        self.result_event(&open.call.id, self.checks_result(&report)),
                    ),
                    Err(effect) => *effect,
                };
            }
            // The child's own checkpoints start where the parent's end.
            (Intent::Child { .. }, Some(look)) if self.run.place.in_place() => {
                return Effect::Checkpoint(look);
            }
            _ => {}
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

    /// The look that has to come before a change. `None` if the change may start.
    pub(super) fn before_change(&self, scope: Scope) -> Option<Effect> {
        if self
            .ledger
            .watch
            .as_ref()
            .is_some_and(|watch| watch.goes_on())
        {
            return None;
        }
        if let Some(look) = self.checkpoint_due() {
            return Some(Effect::Checkpoint(look));
        }
        // In place, the user may have edited a file that is about to change.
        let is_exposed = self.run.place.in_place() && self.keeps_checkpoints() && !self.just_looked;
        is_exposed.then_some(Effect::Checkpoint(Look::BeforeChange(scope)))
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

    /// The first request does not wait for the workspace; the first tool or check does.
    pub(super) fn workspace_missing(&self) -> Option<Effect> {
        match self.timeline.tree() {
            Some(tree) => self.set_up(tree),
            None => self.checkpoint_due().map(Effect::Checkpoint),
        }
    }

    fn verify(&self) -> Effect {
        let timeline = &self.timeline;
        let requested = timeline.verify_requested;
        if self.hooks.objections > OBJECTIONS_MAX {
            return self.end(Ending::Unverified {
                reason: Doubt::ChecksFailed,
            });
        }
        if !requested {
            if !timeline.hooks_consulted
                && let Some(effect) = self.consult_hooks(HookPoint::PreFinish)
            {
                return effect;
            }
            if self.read_only() || self.is_child() {
                return self.end(Ending::Answered);
            }
            if self.is_conversation() && !timeline.changed_this_turn {
                return self.end(Ending::Answered);
            }
            if self.run.settings.verify.skip {
                return self.end(Ending::Unverified {
                    reason: Doubt::Skipped,
                });
            }
        }
        if let Some(effect) = self.workspace_missing() {
            return effect;
        }
        if self.is_spared_the_gate() {
            return self.end(Ending::Unverified {
                reason: Doubt::Skipped,
            });
        }
        let Gate::Judged(report) = &timeline.gate else {
            return match self.run_gate() {
                Ok(report) => Effect::Record(Event::GateClosed { report }),
                Err(effect) => *effect,
            };
        };
        match self.verdict(report) {
            Ok(tree) => self.end(Ending::Finished { tree }),
            Err(reason) if !requested && self.worth_sending_back(reason, &report.tree) => {
                Effect::Record(Event::SentBack { reason })
            }
            Err(reason) => self.end(Ending::Unverified { reason }),
        }
    }

    pub fn verdict(&self, report: &Report) -> Result<Verified, Doubt> {
        let accepted = self.timeline.test_changes_accepted;
        report.verdict(accepted || self.run.settings.verify.allow_test_changes)
    }

    fn worth_sending_back(&self, reason: Doubt, tree: &TreeId) -> bool {
        let times_max = match reason {
            Doubt::ChecksFailed => 3,
            // These may be the task itself, or nothing to do with it.
            Doubt::AlreadyFailing => 2,
            Doubt::TestsChanged | Doubt::NotCovered => 1,
            Doubt::NoChecks | Doubt::NoChanges | Doubt::Skipped => 0,
        };
        let times = self
            .sent_back
            .iter()
            .filter(|(earlier, _)| *earlier == reason)
            .count();
        times < times_max && self.sent_back.iter().all(|(_, earlier)| earlier != tree)
    }

    /// What the model hears when it has asked for the checks: all that the gate would say.
    fn checks_result(&self, report: &Report) -> ToolResult {
        if report.checks.is_empty() {
            return ToolResult::ok("This project has no checks that we know of.");
        }
        let doubt = self.verdict(report).err();
        let is_refused = doubt.is_some_and(|doubt| doubt != Doubt::NoChanges);
        let mut text = crate::context::describe_report(report, doubt);
        if is_refused && let Some(doubt) = doubt {
            text = format!("Not done: {doubt}.\n{text}");
        }
        ToolResult {
            failed: is_refused || report.checks.iter().any(CheckResult::blocks),
            ..ToolResult::ok(text.trim_end())
        }
    }
}

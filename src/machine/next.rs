//! What to do now, as a function of the state.

use super::{OpenCall, Stage, State};
use crate::domain::*;

pub(super) const OBJECTIONS_MAX: u32 = 3;
const TOGETHER_MAX: u32 = 8;

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// The machine has decided by itself.
    Record(Event),
    Prepare,
    Checkpoint(Scope),
    SetUp,
    RunHooks(HookPoint),
    CallModel,
    /// Replace the summary in this compaction with a model's, if one can be had.
    Summarise(Compaction),
    Wait {
        until: Millis,
        error: ModelError,
    },
    Decide(ToolCall),
    Ask(ToolCall, Decision),
    /// More than one only if none of them changes anything.
    RunTools(Vec<Permit>),
    Recover(ToolCall, Intent),
    Verify,
    Rest,
}

/// A call together with the recorded decision that allows it. Only the machine makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Permit {
    call: ToolCall,
    decision: Decision,
}

impl Permit {
    pub fn call(&self) -> &ToolCall {
        &self.call
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}

impl State {
    pub fn next(&self) -> Effect {
        match (self.phase, self.calls.front()) {
            (Phase::Preparing, _) => Effect::Prepare,
            (Phase::Thinking, _) => self.think(),
            (Phase::Acting, Some(open)) => self.act(open),
            (Phase::Verifying, _) => self.verify(),
            _ => Effect::Rest,
        }
    }

    /// No run comes to rest with changes that no checkpoint holds.
    pub(super) fn end(&self, ending: Ending) -> Effect {
        let saved = self.just_looked || self.timeline.judged || !self.keeps_checkpoints();
        match self.checkpoint_due() {
            Some(scope) => Effect::Checkpoint(scope),
            None if saved => Effect::Record(Event::Ended { ending }),
            None => Effect::Checkpoint(Scope::Everything),
        }
    }

    fn think(&self) -> Effect {
        if let Some(reason) = self.tripped_guard() {
            return self.end(Ending::Stopped { reason });
        }
        let starting = if self.start_hooks_ran {
            None
        } else {
            self.hooks(HookPoint::RunStart)
        };
        starting.unwrap_or_else(|| self.request())
    }

    /// `None` if there are no hooks for this point.
    fn hooks(&self, point: HookPoint) -> Option<Effect> {
        let hooks = &self.run.settings.extensions.hooks;
        if self.is_child() || hooks.iter().all(|hook| hook.event != point) {
            return None;
        }
        Some(match &self.hook_in_flight {
            Some((event, command)) if *event == point => {
                let output = Some(format!(
                    "The run was interrupted during the {point} hook `{command}`; its outcome is unknown."
                ));
                Effect::Record(Event::HooksFinished {
                    event: point,
                    output,
                })
            }
            _ => self.workspace_missing().unwrap_or(Effect::RunHooks(point)),
        })
    }

    fn act(&self, OpenCall { call, stage }: &OpenCall) -> Effect {
        if let Stage::Started(_, intent) = stage {
            return Effect::Recover(call.clone(), intent.clone());
        }
        if let Some(effect) = self.workspace_missing() {
            return effect;
        }
        match stage {
            Stage::Asking(decision) => match self.checkpoint_due() {
                Some(scope) => Effect::Checkpoint(scope),
                None => Effect::Ask(call.clone(), decision.clone()),
            },
            Stage::Allowed(decision) if decision.reach == Reach::Reads => self.read_together(),
            Stage::Allowed(decision) => match (decision.reach.scope(), self.checkpoint_due()) {
                (Some(_), Some(due)) => Effect::Checkpoint(due),
                // In place, the user may have edited a file that this call is about to change.
                (Some(scope), None)
                    if self.run.place.in_place()
                        && self.keeps_checkpoints()
                        && !self.just_looked =>
                {
                    Effect::Checkpoint(scope)
                }
                _ => {
                    let permit = Permit {
                        call: call.clone(),
                        decision: decision.clone(),
                    };
                    Effect::RunTools(vec![permit])
                }
            },
            _ => match self.tripped_tool_guard() {
                Some(reason) => self.end(Ending::Stopped { reason }),
                None => Effect::Decide(call.clone()),
            },
        }
    }

    /// Gathers the reads at the head of the line.
    fn read_together(&self) -> Effect {
        let room = self.budget_left().tool_calls.unwrap_or(u32::MAX);
        let mut permits = Vec::new();
        for OpenCall { call, stage } in self.calls.iter().take(room.clamp(1, TOGETHER_MAX) as usize)
        {
            match stage {
                Stage::New => return Effect::Decide(call.clone()),
                Stage::Allowed(decision) if decision.reach == Reach::Reads => {
                    permits.push(Permit {
                        call: call.clone(),
                        decision: decision.clone(),
                    });
                }
                Stage::Done(_) => {}
                _ => break,
            }
        }
        Effect::RunTools(permits)
    }

    /// The first request does not wait for the workspace; the first tool or check does.
    fn workspace_missing(&self) -> Option<Effect> {
        if self.keeps_checkpoints() && self.timeline.tree().is_none() {
            return Some(Effect::Checkpoint(Scope::Everything));
        }
        let wanted = self.run.settings.verify.setup.is_some()
            && !self.run.place.in_place()
            && !self.is_child();
        (wanted && !self.set_up).then_some(Effect::SetUp)
    }

    fn verify(&self) -> Effect {
        let (timeline, requested) = (&self.timeline, self.timeline.verify_requested);
        if self.objections > OBJECTIONS_MAX {
            return self.end(Ending::Unverified {
                reason: Doubt::ChecksFailed,
            });
        }
        if let Some(effect) = self
            .hooks(HookPoint::PreFinish)
            .filter(|_| !timeline.hooks_consulted && !requested)
        {
            return effect;
        }
        let only_talked = self.is_conversation() && !timeline.changed_this_turn;
        if !requested && (self.read_only() || self.is_child() || only_talked) {
            return self.end(Ending::Answered);
        }
        if !requested && self.run.settings.verify.skip {
            return self.end(Ending::Unverified {
                reason: Doubt::Skipped,
            });
        }
        if let Some(effect) = self.workspace_missing() {
            return effect;
        }
        let Some(report) = self
            .timeline
            .current_report()
            .filter(|_| self.timeline.judged)
        else {
            return match self.checkpoint_due() {
                None if self.just_looked => Effect::Verify,
                due => Effect::Checkpoint(due.unwrap_or(Scope::Everything)),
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
            Doubt::TestsChanged => 1,
            Doubt::NoChecks | Doubt::NoChanges | Doubt::Skipped => 0,
        };
        let times = self
            .sent_back
            .iter()
            .filter(|(earlier, _)| *earlier == reason)
            .count();
        times < times_max && self.sent_back.iter().all(|(_, earlier)| earlier != tree)
    }
}

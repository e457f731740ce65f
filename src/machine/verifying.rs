//! What follows when the model claims to be done: hooks, the gate, and then an ending or more work.

use super::gate::Gate;
use super::hooks::OBJECTIONS_MAX;
use super::{Effect, State};
use crate::domain::*;

impl State {
    pub(super) fn verify(&self) -> Effect {
        let requested = self.timeline.verify_requested;
        if self.hooks.objections > OBJECTIONS_MAX {
            return self.end_unverified(Doubt::ChecksFailed);
        }
        if !requested && let Some(effect) = self.before_the_gate() {
            return effect;
        }
        if let Some(effect) = self.workspace_missing() {
            return effect;
        }
        if self.is_spared_the_gate() {
            return self.end_unverified(Doubt::Skipped);
        }
        let Gate::Judged(report) = &self.timeline.gate else {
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
            Err(reason) => self.end_unverified(reason),
        }
    }

    /// The `pre_finish` hooks, and then the ending of a run that needs no gate.
    fn before_the_gate(&self) -> Option<Effect> {
        if !self.timeline.hooks_consulted
            && let Some(effect) = self.consult_hooks(HookPoint::PreFinish)
        {
            return Some(effect);
        }
        let has_only_talked = self.is_conversation() && !self.timeline.changed_this_turn;
        if self.read_only() || self.is_child() || has_only_talked {
            return Some(self.end(Ending::Answered));
        }
        if self.run.settings.verify.skip {
            return Some(self.end_unverified(Doubt::Skipped));
        }
        None
    }

    fn end_unverified(&self, reason: Doubt) -> Effect {
        self.end(Ending::Unverified { reason })
    }

    /// Whether the report finishes the run, given what a person has accepted.
    pub(crate) fn verdict(&self, report: &Report) -> Result<Verified, Doubt> {
        let accepted = self.timeline.test_changes_accepted;
        report.verdict(accepted || self.run.settings.verify.allow_test_changes)
    }

    /// The model gets a few tries for each doubt, and never two on the same tree.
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
    pub(super) fn checks_result(&self, report: &Report) -> ToolResult {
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

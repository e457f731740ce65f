//! The checks on the starting tree, which run beside the model's work.

use std::sync::Arc;

use super::choice::builds_for;
use super::order::TrialKey;
use super::{SetupStage, TrialOrder, Trials, relevant_checks};
use crate::context;
use crate::domain::*;
use crate::machine::{Effect, State};

impl State {
    /// Starts the baselines that the gate is likely to need, while the model works.
    pub(in crate::machine) fn early_baselines(&self) -> Option<Effect> {
        let may_finish = !self.read_only() && !self.is_child() && !self.run.settings.verify.skip;
        let is_set_up = self.run.settings.verify.setup.is_none()
            || self.run.place.in_place()
            || self.setup == SetupStage::Passed;
        if self.memory.has_planned_baselines || !may_finish || !is_set_up || self.is_conversation()
        {
            return None;
        }
        let checks = self.gate_checks();
        let here = [self.run.place.subdir.clone()];
        let mut wanted = relevant_checks(&checks, &here);
        // Of the other packages, we cannot tell yet which will change.
        wanted.retain(|check| !check.detected || here[0].starts_with(&check.dir));
        self.plan_baselines(&wanted, self.timeline.base()?)
    }

    /// `None` if running them in the background is unsafe, or saves no run of a test suite.
    fn plan_baselines(&self, checks: &[&Check], base: &TreeId) -> Option<Effect> {
        // Without a network of their own, two runs of a suite would share ports and databases.
        let sandbox = &self.run.settings.sandbox;
        if sandbox.kind != SandboxKind::Os || !sandbox.ports.is_empty() {
            return None;
        }
        let mut orders = Vec::new();
        for (index, check) in checks.iter().enumerate() {
            let mut order = TrialOrder::new(check, Trial::Baseline, base);
            // The baseline of a command of no known kind is needed only if it fails.
            let is_needed = check.standing != Standing::Added && check.kind != CheckKind::Check;
            if !is_needed || self.memory.has(&order.key(), self.updated_at) {
                continue;
            }
            for &earlier in &checks[..index] {
                if builds_for(earlier, check) {
                    order.after.push(earlier.clone());
                }
            }
            orders.push(order.clone());
            if let Some(fallback) = order.check.fallback.take() {
                order.check.command = fallback;
                orders.push(order);
            }
        }
        let has_tests = orders
            .iter()
            .any(|order| order.check.kind == CheckKind::Test);
        if has_tests {
            Some(Effect::StartBaselines(orders))
        } else {
            None
        }
    }

    /// Starts the baselines beside the gate's first trial, unless they were started early.
    pub(super) fn late_baselines(&self, trials: &Trials) -> Option<Effect> {
        let survey = &trials.survey;
        if self.memory.has_planned_baselines || survey.base == survey.tree {
            return None;
        }
        let mut checks = relevant_checks(&trials.checks, &survey.files);
        checks.retain(|check| !trials.is_put_off(check));
        self.plan_baselines(&checks, &survey.base)
    }

    /// Keeps a baseline that has ended, whether the gate is open or not.
    pub(super) fn take_baseline(&mut self, event: &Event) {
        if let Event::CheckSettled {
            trial: Trial::Baseline,
            command,
            run,
            ..
        } = event
            && let Some(key) = TrialKey::named_by(event)
        {
            self.memory
                .keep(key, Arc::new(run.clone()), self.updated_at);
            self.tell_of_old_failures(command, run);
        }
    }

    fn tell_of_old_failures(&mut self, command: &str, run: &CheckRun) {
        let failures: Vec<&String> = run.results.with(TestStatus::Failed).collect();
        let is_news = !self.memory.told.iter().any(|told| told == command);
        if self.phase == Phase::Thinking && is_news && !failures.is_empty() {
            self.memory.told.push(command.to_owned());
            let text = context::old_failures(command, &failures);
            self.queued.push(Message::notice(text));
        }
    }
}

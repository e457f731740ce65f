//! The checks on the starting tree, which run beside the model's work.

use std::sync::Arc;

use super::choice::builds_for;
use super::{Setup, TrialKey, TrialOrder, Trials, relevant_checks};
use crate::context;
use crate::domain::*;
use crate::machine::{Effect, State};

impl State {
    /// Starts on the starting tree what the gate will need, while the model works.
    pub(in crate::machine) fn early_baselines(&self) -> Option<Effect> {
        let may_finish = !self.read_only() && !self.is_child() && !self.run.settings.verify.skip;
        let is_set_up = self.run.settings.verify.setup.is_none()
            || self.run.place.in_place()
            || self.setup == Setup::Passed;
        if self.memory.has_planned_baselines || !may_finish || !is_set_up || self.is_conversation()
        {
            return None;
        }
        let checks = self.gate_checks();
        let here = [self.run.place.subdir.clone()];
        let wanted = relevant_checks(&checks, &here);
        // Of the other packages, we cannot tell yet which will change.
        let is_here = |check: &&Check| !check.detected || here[0].starts_with(&check.dir);
        let wanted: Vec<&Check> = wanted.into_iter().filter(is_here).collect();
        self.plan_baselines(&wanted, self.timeline.base()?)
    }

    fn plan_baselines(&self, checks: &[&Check], base: &TreeId) -> Option<Effect> {
        let mut orders = Vec::new();

        for (index, check) in checks.iter().enumerate() {
            let mut order = TrialOrder::new(check, Trial::Baseline, base);
            if check.standing == Standing::Added || self.memory.has(&order.key(), self.updated_at) {
                continue;
            }
            let earlier = checks[..index]
                .iter()
                .filter(|other| builds_for(other, check));
            order.after = earlier.map(|other| (*other).clone()).collect();
            // The baseline of a command of no known kind is needed only if it fails.
            if check.kind == CheckKind::Check {
                continue;
            }
            orders.push(order.clone());
            if let Some(fallback) = order.check.fallback.take() {
                order.check.command = fallback;
                orders.push(order);
            }
        }
        // Without a network of their own, two runs of a suite would share ports and databases.
        let sandbox = &self.run.settings.sandbox;
        let are_apart = sandbox.kind == SandboxKind::Os && sandbox.ports.is_empty();
        if !are_apart
            || orders
                .iter()
                .all(|order| order.check.kind != CheckKind::Test)
        {
            return None;
        }
        Some(Effect::StartBaselines(orders))
    }

    /// Those that have not started earlier run beside the first trial.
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
            self.queued.push(Message::Notice { text });
        }
    }
}

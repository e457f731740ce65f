//! The gate as a part of a run: when it opens, what it remembers, and the set-up command.

use std::sync::Arc;

use super::choice::{added_check, builds_for};
use super::{
    Depth, Gate, GateStep, Terms, TrialKey, TrialOrder, Trials, given_checks, relevant_checks,
};
use crate::context;
use crate::domain::*;
use crate::machine::{Effect, Look, State};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Setup {
    #[default]
    Due,
    Started(Decision),
    Passed,
    Failed(String),
}

impl State {
    pub fn gate_checks(&self) -> Vec<Check> {
        let given = &self.run.settings.verify.checks;
        let mut checks = if given.is_empty() {
            self.checks.clone()
        } else {
            given_checks(given)
        };
        for command in &self.timeline.added_checks {
            if checks.iter().all(|check| check.command != *command) {
                checks.push(added_check(command, &self.run.place.subdir));
            }
        }
        checks
    }

    pub(in crate::machine) fn install_commands(&self) -> Vec<String> {
        let mut commands = Vec::new();
        for command in self.installs.iter().flat_map(|install| &install.command) {
            if !commands.contains(command) {
                commands.push(command.clone());
            }
        }
        commands
    }

    fn terms(&self) -> Terms {
        let mut task = String::new();
        for message in &self.timeline.messages {
            if let Message::User { text, .. } = &**message {
                task.push_str(text);
                task.push('\n');
            }
        }
        Terms {
            settings: self.run.settings.verify.clone(),
            task,
            waived: self.timeline.waived.clone(),
            kept_checks: self.timeline.kept_checks.clone(),
            installs: self.install_commands(),
        }
    }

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

    /// In a conversation, prose is not worth a wait.
    pub(in crate::machine) fn is_spared_the_gate(&self) -> bool {
        let Gate::Running(trials) = &self.timeline.gate else {
            return false;
        };
        trials.depth == Depth::Brisk && trials.survey.only_prose
    }

    /// The gate's report, or else the effect that brings it nearer.
    pub(in crate::machine) fn run_gate(&self) -> Result<Report, Box<Effect>> {
        let (Gate::Running(trials), Some(tree)) = (&self.timeline.gate, self.timeline.tree())
        else {
            return Err(Box::new(self.open_gate(None)));
        };
        let effect = match (trials.next(tree), self.checkpoint_due()) {
            (GateStep::Plan(order), _) if order.trial.decides() => self
                .late_baselines(trials)
                .unwrap_or(Effect::PlanTrial(order)),
            (GateStep::Plan(order), _) => Effect::PlanTrial(order),
            (GateStep::Run(order, decision), _) => Effect::RunTrial(order, decision),
            (GateStep::ReadTests(order), _) => Effect::ReadTests(order),
            (GateStep::Resurvey(checked), _) => self.open_gate(Some(checked)),
            (GateStep::Close(_), Some(look)) => Effect::Checkpoint(look),
            (GateStep::Close(report), None) => return Ok(report),
        };
        Err(Box::new(effect))
    }

    /// Those that have not started earlier run beside the first trial.
    fn late_baselines(&self, trials: &Trials) -> Option<Effect> {
        let survey = &trials.survey;
        if self.memory.has_planned_baselines || survey.base == survey.tree {
            return None;
        }
        let mut checks = relevant_checks(&trials.checks, &survey.files);
        checks.retain(|check| !trials.is_put_off(check));
        self.plan_baselines(&checks, &survey.base)
    }

    fn open_gate(&self, checked: Option<TreeId>) -> Effect {
        match self.checkpoint_due() {
            Some(look) => Effect::Checkpoint(look),
            None if !self.just_looked => Effect::Checkpoint(Look::BeforeChange(Scope::Everything)),
            None => Effect::Survey { checked },
        }
    }

    pub(in crate::machine) fn take_gate_event(&mut self, event: &Event) {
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
        match (&mut self.timeline.gate, event) {
            (Gate::Running(trials), _) => trials.take(event),
            (_, Event::GateOpened { survey }) => self.timeline.gate = self.new_gate(survey),
            (
                _,
                Event::CheckStarted {
                    trial: Trial::Setup,
                    decision,
                    ..
                },
            ) => {
                self.setup = Setup::Started(decision.clone());
            }
            (
                _,
                Event::CheckFinished {
                    trial: Trial::Setup,
                    status: CheckStatus::Pass,
                    ..
                },
            ) => {
                self.setup = Setup::Passed;
            }
            (
                _,
                Event::CheckFinished {
                    trial: Trial::Setup,
                    run,
                    ..
                }
                | Event::CheckSettled {
                    trial: Trial::Setup,
                    run,
                    ..
                },
            ) => {
                self.setup = Setup::Failed(run.evidence.clone());
            }
            _ => {}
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

    fn new_gate(&mut self, survey: &Survey) -> Gate {
        let depth = if self.has_open_calls() || self.timeline.verify_requested {
            Depth::Requested
        } else if self.is_conversation() {
            Depth::Brisk
        } else {
            Depth::Thorough
        };
        if self.timeline.verify_requested {
            self.memory.forget_all_but_passed_baselines();
        }
        let mut trials = Trials::new(self.gate_checks(), depth, self.terms(), survey.clone());
        trials.results = self.memory.recall(self.updated_at);
        Gate::Running(Box::new(trials))
    }

    /// Ends the trials, and remembers their results. Those in the workspace count only if its files
    /// stayed as they were.
    pub(in crate::machine) fn close_gate(&mut self) {
        let Gate::Running(trials) = std::mem::take(&mut self.timeline.gate) else {
            return;
        };
        let is_steady = self.timeline.tree() == Some(&trials.survey.tree);
        for (key, run) in trials.results {
            if key.trial.decides() && key.tree == trials.survey.tree {
                self.timeline.settle_added_check(&key.command, run.status);
            }
            if is_steady || key.trial.is_on_starting_tree() {
                self.memory.keep(key, run, self.updated_at);
            }
        }
    }

    /// `None` once the worktree is set up, or if it need not be.
    pub(in crate::machine) fn set_up(&self, tree: &TreeId) -> Option<Effect> {
        let setup = self.run.settings.verify.setup.as_ref()?;
        if self.run.place.in_place() || self.is_child() {
            return None;
        }
        let check = Check::given("setup".into(), CheckKind::Build, setup);
        let order = || TrialOrder::new(&check, Trial::Setup, tree);
        match &self.setup {
            Setup::Due => Some(match self.checkpoint_due() {
                Some(look) => Effect::Checkpoint(look),
                None => Effect::PlanTrial(order()),
            }),
            Setup::Started(decision) => Some(Effect::RunTrial(order(), decision.clone())),
            Setup::Passed if self.is_setting_up() => self.checkpoint_due().map(Effect::Checkpoint),
            Setup::Passed => None,
            Setup::Failed(evidence) => Some(self.end(Ending::Failed {
                reason: "setup".into(),
                message: format!("the set-up command `{}` failed: {evidence}", setup.command),
            })),
        }
    }
}

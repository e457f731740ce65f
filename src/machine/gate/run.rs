//! The gate as a part of a run: when it opens, on what terms, and what is left when it closes.

use super::choice::added_check;
use super::{Depth, Gate, GateStep, Terms, Trials, given_checks};
use crate::domain::*;
use crate::machine::illegal::require;
use crate::machine::{Effect, Illegal, Look, State};

impl State {
    /// The checks that a person named, or else the detected ones, and those that the model added.
    pub(crate) fn gate_checks(&self) -> Vec<Check> {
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
        let mut request = String::new();
        for message in &self.timeline.messages {
            if let Message::User { text, .. } = &**message {
                request.clone_from(text);
                task.push_str(text);
                task.push('\n');
            }
        }
        Terms {
            settings: self.run.settings.verify.clone(),
            task,
            request,
            waived: self.timeline.waived.clone(),
            kept_checks: self.timeline.kept_checks.clone(),
            installs: self.install_commands(),
        }
    }

    /// In a conversation, a change to prose alone is not worth the wait for the checks.
    pub(in crate::machine) fn is_spared_the_gate(&self) -> bool {
        let Gate::Running(trials) = &self.timeline.gate else {
            return false;
        };
        trials.depth == Depth::Brisk && trials.survey.only_prose
    }

    /// The gate's report, or else the effect that brings it nearer.
    pub(in crate::machine) fn run_gate(&self) -> Result<Report, Box<Effect>> {
        let Gate::Running(trials) = &self.timeline.gate else {
            return Err(Box::new(self.open_gate(None)));
        };
        let Some(tree) = self.timeline.tree() else {
            return Err(Box::new(self.open_gate(None)));
        };
        let effect = match trials.next(tree) {
            GateStep::Plan(order) => {
                if order.trial.decides()
                    && let Some(baselines) = self.late_baselines(trials)
                {
                    baselines
                } else {
                    Effect::PlanTrial(order)
                }
            }
            GateStep::Run(order, decision) => Effect::RunTrial(order, decision),
            GateStep::ReadTests(order) => Effect::ReadTests(order),
            GateStep::Resurvey(checked) => self.open_gate(Some(checked)),
            GateStep::Close(report) => match self.checkpoint_due() {
                Some(look) => Effect::Checkpoint(look),
                None => return Ok(report),
            },
        };
        Err(Box::new(effect))
    }

    /// Surveys the change, once the files have just been looked at.
    fn open_gate(&self, checked: Option<TreeId>) -> Effect {
        match self.checkpoint_due() {
            Some(look) => Effect::Checkpoint(look),
            None if !self.just_looked => Effect::Checkpoint(Look::BeforeChange(Scope::Everything)),
            None => Effect::Survey { checked },
        }
    }

    pub(in crate::machine) fn take_gate_event(&mut self, event: &Event) {
        self.take_baseline(event);
        match (&mut self.timeline.gate, event) {
            (Gate::Running(trials), _) => trials.take(event),
            (_, Event::GateOpened { survey }) => self.timeline.gate = self.new_gate(survey),
            _ => self.setup.take(event),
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

    pub(in crate::machine) fn take_report(&mut self, report: &Report) -> Result<(), Illegal> {
        require(
            self.timeline.tree() == Some(&report.tree),
            "the gate judges the files",
        )?;
        let has_moved = self.timeline.checkpoints.len() > 1;
        require(
            has_moved || !report.changed,
            "the starting tree is no change",
        )?;
        // Format 1 records no look after checks that changed nothing.
        self.ledger.close();
        self.close_gate();
        self.timeline.report = Some(report.clone());
        self.timeline.gate = Gate::Judged(report.clone());
        Ok(())
    }

    /// Ends the trials, and remembers their results. If the files have changed meanwhile, only
    /// those on the starting tree are remembered.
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
}

//! Drives a pass of the gate: names its next step, and takes in the events that answer it.

use std::sync::Arc;

use super::order::{GateStep, TrialKey};
use super::trials::Trials;
use crate::domain::*;

impl Trials {
    /// `now` is the tree in the workspace. It has to be up to date only when no trial is left.
    pub fn next(&self, now: &TreeId) -> GateStep {
        let report = match self.report() {
            Ok(report) => report,
            Err(step) => return self.run_if_allowed(*step),
        };
        match &self.unsteady {
            Some(survey) => GateStep::Close(fail_as_unsteady(report, survey)),
            None if *now == report.tree => GateStep::Close(report),
            None => GateStep::Resurvey(report.tree),
        }
    }

    /// A trial that has been planned and allowed is run, not planned again.
    fn run_if_allowed(&self, step: GateStep) -> GateStep {
        match (step, &self.started) {
            (GateStep::Plan(order), Some((_, decision))) => GateStep::Run(order, decision.clone()),
            (step, _) => step,
        }
    }

    /// Events that are not the gate's change nothing.
    pub fn take(&mut self, event: &Event) {
        match event {
            // A check such as a formatter may change the files once, so the checks get one more
            // try on the new tree.
            Event::GateOpened { survey }
                if self.survey.rewritten.is_empty() || survey.rewritten.is_empty() =>
            {
                self.results
                    .retain(|key, _| key.trial.is_on_starting_tree());
                self.survey = survey.clone();
                self.reading = None;
                self.started = None;
                self.unsteady = None;
            }
            Event::GateOpened { survey } => self.unsteady = Some(survey.clone()),
            Event::CheckSettled { run, .. } => {
                if let Some(key) = TrialKey::named_by(event) {
                    self.results.insert(key, Arc::new(run.clone()));
                }
            }
            Event::CheckStarted { decision, .. } => {
                self.started = TrialKey::named_by(event).map(|key| (key, decision.clone()));
            }
            Event::CheckFinished { run, .. } => {
                if let Some((key, _)) = self.started.take() {
                    self.results.insert(key, Arc::new(run.clone()));
                }
            }
            Event::TestsRead { reading } => self.reading = Some(reading.clone()),
            _ => {}
        }
    }
}

/// Fails a report whose checks keep changing the files. A result is about the tree that it ran on,
/// and that tree is gone.
fn fail_as_unsteady(mut report: Report, now: &Survey) -> Report {
    report.checks.push(CheckResult {
        name: "stable".into(),
        command: "files stay as they were checked".into(),
        status: CheckStatus::Fail,
        evidence: format!(
            "these files changed each time that the checks ran, so no result holds for them: {}",
            first_few(&now.rewritten, 8)
        ),
        ..CheckResult::default()
    });
    report.changed = now.tree != now.base;
    report.tree = now.tree.clone();
    report
}

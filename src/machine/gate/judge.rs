//! Do the checks pass, and did they at the start?

use std::sync::Arc;

use super::choice::{builds_for, is_for_other_files};
use super::compare::compare;
use super::weakening::could_not_start;
use super::{Depth, GateStep, ReadingOrder, TrialKey, TrialOrder, Trials, Tried, relevant_checks};
use crate::domain::*;

/// In a conversation, a check that took longer than this waits for `/verify`.
const SLOW_MS: i64 = 30_000;

/// The error is the step that has to come first.
pub(super) type Known<T> = Result<T, Box<GateStep>>;

impl Trials {
    pub(super) fn result(&self, order: TrialOrder) -> Known<Arc<CheckRun>> {
        match self.results.get(&order.key()) {
            Some(run) => Ok(run.clone()),
            None => Err(Box::new(GateStep::Plan(order))),
        }
    }

    pub(super) fn baseline(&self, tried: &Tried) -> Known<Arc<CheckRun>> {
        self.result(tried.order(Trial::Baseline, &self.survey.base))
    }

    pub(super) fn is_put_off(&self, check: &Check) -> bool {
        self.depth == Depth::Brisk && self.survey.durations_ms.get(&check.name) > Some(&SLOW_MS)
    }

    pub(super) fn report(&self) -> Known<Report> {
        let survey = &self.survey;
        let mut report = Report {
            tree: survey.tree.clone(),
            changed: survey.tree != survey.base,
            checks: Vec::new(),
            test_changes: Vec::new(),
            notes: Vec::new(),
            new_tests_fail_without_change: None,
            not_covered: Vec::new(),
            coverage_waived: false,
        };
        if !report.changed && self.depth != Depth::Requested {
            return Ok(report);
        }
        let checks = relevant_checks(&self.checks, &survey.files);
        let mut tried = Vec::new();
        for check in &checks {
            let mut result = CheckResult {
                name: check.name.clone(),
                command: check.command.clone(),
                advisory: check.is_advisory(),
                added: check.standing == Standing::Added,
                ..CheckResult::default()
            };

            if report.checks.iter().any(CheckResult::is_worse) {
                result.evidence = "an earlier check failed".into();
            } else if self.is_put_off(check) {
                result.status = CheckStatus::Unavailable;
                result.evidence = "it is slow, so it waits for /verify".into();
            } else {
                tried.push(self.try_check(check, &tried, &mut result)?);
            }
            report
                .notes
                .extend(self.terms.objection(&result, &survey.known_failures));
            report.checks.push(result);
        }
        for one in &tried {
            if one.before.as_deref().is_some_and(could_not_start) && !could_not_start(&one.now) {
                report.notes.push(format!(
                    "On the starting tree, `{}` needs the network, so that trial proves nothing.",
                    one.check.command
                ));
            }
        }
        if !report.changed || report.checks.iter().any(CheckResult::is_worse) {
            return Ok(report);
        }
        let Some(reading) = &self.reading else {
            return Err(Box::new(GateStep::ReadTests(ReadingOrder {
                base: survey.base.clone(),
                tree: survey.tree.clone(),
                checks: checks.into_iter().cloned().collect(),
                tried,
                installs: self.terms.installs.clone(),
            })));
        };
        if !reading.undeclared.is_empty() {
            report.checks.push(CheckResult {
                name: "declared".into(),
                command: "the packages in use are declared".into(),
                status: CheckStatus::Fail,
                evidence: format!(
                    "the code now uses these, which were installed here but are in no manifest: {}",
                    first_few(&reading.undeclared, 8)
                ),
                ..CheckResult::default()
            });
            return Ok(report);
        }
        self.examine(reading, &tried, &mut report)?;
        if !report.checks.iter().any(CheckResult::is_worse) {
            self.cover(reading, &tried, &mut report)?;
        }
        Ok(report)
    }

    fn try_check(
        &self,
        check: &Check,
        earlier: &[Tried],
        result: &mut CheckResult,
    ) -> Known<Tried> {
        let mut after = Vec::new();
        for other in earlier {
            let has_built =
                other.now.status == CheckStatus::Pass && other.now.results.counts.is_none();
            if has_built && builds_for(&other.check, check) {
                after.push(other.check.clone());
            }
        }
        let mut tried = Tried {
            check: check.clone(),
            after,
            now: Arc::default(),
            before: None,
        };
        let mut trial = self.decide(&mut tried)?;
        if tried.now.status == CheckStatus::Unavailable
            && let Some(fallback) = tried.check.fallback.take()
        {
            result.command.clone_from(&fallback);
            tried.check.command = fallback;
            trial = self.decide(&mut tried)?;
        }
        let has_tests = check.kind == CheckKind::Test || tried.now.results.counts.is_some();
        if result.added {
            // It has to pass, whatever it did before.
            result.newly_failing = tried
                .now
                .results
                .with(TestStatus::Failed)
                .cloned()
                .collect();
            result.advisory = !self.can_vouch(&tried, earlier)?;
        } else if self.survey.base == self.survey.tree {
            tried.before = Some(tried.now.clone());
        } else if has_tests || tried.now.status != CheckStatus::Pass {
            tried.before = Some(self.sure_baseline(&tried)?);
        }
        if let Some(before) = tried.before.clone() {
            result.flaky = self.retry(&mut tried, &before)?;
            // A program that was there at the start has not gone missing by itself.
            let was_there = matches!(before.status, CheckStatus::Pass | CheckStatus::Fail);
            if tried.now.status == CheckStatus::Unavailable && was_there {
                Arc::make_mut(&mut tried.now).status = CheckStatus::Fail;
            }
            compare(result, &tried.now, &before);
            result.no_worse &= !could_not_start(&before) || could_not_start(&tried.now);
        }
        self.describe(&tried, trial, result);
        Ok(tried)
    }

    /// A command of the model's choice could be `true`. It finishes a run by itself only if it has
    /// tests, and does not pass on the starting tree.
    fn can_vouch(&self, added: &Tried, earlier: &[Tried]) -> Known<bool> {
        let decides = |other: &Tried| {
            !other.check.is_advisory()
                && other.check.standing != Standing::Added
                && other.now.status == CheckStatus::Pass
        };
        if earlier.iter().any(decides)
            || added.now.status != CheckStatus::Pass
            || added.now.results.ran() == 0
        {
            return Ok(false);
        }
        Ok(self.baseline(added)?.status != CheckStatus::Pass)
    }

    /// Gets the result that counts: in the workspace, unless more than the tree lies there.
    fn decide(&self, tried: &mut Tried) -> Known<Trial> {
        let tree = &self.survey.tree;
        let has_run = |trial| {
            self.results
                .contains_key(&TrialKey::of(&tried.check, trial, tree))
        };
        let is_clean = self.survey.strays.is_empty() && !has_run(Trial::Clean);
        // The model's own command gets no chance to change what the other checks rest on.
        let is_added = tried.check.standing == Standing::Added;
        let trial = if is_clean && !is_added || has_run(Trial::Current) {
            Trial::Current
        } else {
            Trial::Clean
        };
        let mut order = tried.order(trial, tree);
        if tried.check.kind != CheckKind::Lint {
            order.watched.clone_from(&self.survey.files);
        }
        tried.now = self.result(order)?;
        Ok(trial)
    }

    fn describe(&self, tried: &Tried, trial: Trial, result: &mut CheckResult) {
        let now = &tried.now;
        result.status = now.status;
        result.counts = now.results.counts;
        result.evidence.clone_from(&now.evidence);
        result.obstacle.clone_from(&now.obstacle);
        result.accepted =
            !result.advisory && self.terms.accepts(result, &self.survey.known_failures);
        if now.status == CheckStatus::Unavailable {
            result.advisory |= result.added || is_for_other_files(&tried.check, &self.survey.files);
        }
        if trial == Trial::Clean && result.blocks() && !self.survey.strays.is_empty() {
            result.evidence = format!(
                "{}\n[It ran in a clean copy, without what would not be handed over: {}]",
                result.evidence,
                first_paths(&self.survey.strays, 5)
            );
        }
    }
}

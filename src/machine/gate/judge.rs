//! Do the checks pass, and did they at the start?

use std::sync::Arc;

use super::compare::compare;
use super::{Depth, GateStep, ReadingOrder, TrialOrder, Trials, Tried, relevant_checks};
use crate::domain::*;

/// In a conversation, a check that took longer than this waits for `/verify`.
const SLOW_MS: i64 = 30_000;

/// The error is the step that has to come first.
pub(super) type Known<T> = Result<T, Box<GateStep>>;

impl Trials {
    pub(super) fn result(
        &self,
        check: &Check,
        trial: Trial,
        tree: &TreeId,
    ) -> Known<Arc<CheckRun>> {
        let key = (check.name.clone(), check.command.clone(), trial);
        match self.results.get(&key) {
            Some(run) => Ok(run.clone()),
            None => Err(Box::new(GateStep::Plan(TrialOrder {
                check: check.clone(),
                trial,
                tree: tree.clone(),
            }))),
        }
    }

    pub(super) fn baseline(&self, check: &Check) -> Known<Arc<CheckRun>> {
        self.result(check, Trial::Baseline, &self.survey.base)
    }

    pub(super) fn report(&self) -> Known<Report> {
        let survey = &self.survey;
        let checks = relevant_checks(&self.checks, &survey.folders);
        let mut report = Report {
            tree: survey.tree.clone(),
            changed: survey.tree != survey.base,
            checks: Vec::new(),
            test_changes: Vec::new(),
            notes: Vec::new(),
            new_tests_fail_without_change: None,
        };
        let mut tried = Vec::new();
        for check in &checks {
            let mut result = CheckResult {
                name: check.name.clone(),
                command: check.command.clone(),
                advisory: check.is_advisory(),
                ..CheckResult::default()
            };
            let is_slow = survey.durations_ms.get(&check.name) > Some(&SLOW_MS);
            if report
                .checks
                .iter()
                .any(|earlier| earlier.blocks() && !earlier.no_worse)
            {
                result.evidence = "an earlier check failed".into();
            } else if is_slow && self.depth == Depth::Brisk {
                result.status = CheckStatus::Unavailable;
                result.evidence = "it is slow, so it waits for /verify".into();
            } else {
                tried.push(self.try_check((*check).clone(), &mut result)?);
            }
            report.checks.push(result);
        }
        let blocked = report.checks.iter().any(CheckResult::blocks);
        if self.depth == Depth::Quick || !report.changed || blocked {
            return Ok(report);
        }
        let Some(reading) = &self.reading else {
            return Err(Box::new(GateStep::ReadTests(ReadingOrder {
                base: survey.base.clone(),
                tree: survey.tree.clone(),
                checks: checks.into_iter().cloned().collect(),
                tried,
            })));
        };
        self.examine(reading, &tried, &mut report)?;
        Ok(report)
    }

    fn try_check(&self, mut check: Check, result: &mut CheckResult) -> Known<Tried> {
        let tree = &self.survey.tree;
        let mut now = self.result(&check, Trial::Current, tree)?;
        if now.status == CheckStatus::Unavailable
            && let Some(fallback) = check.fallback.take()
        {
            result.command.clone_from(&fallback);
            check.command = fallback;
            now = self.result(&check, Trial::Current, tree)?;
        }
        if now.status == CheckStatus::Fail && !result.advisory && !now.timed_out {
            let again = self.result(&check, Trial::Retry, tree)?;
            result.flaky = flaky_tests(&check, &now, &again);
            now = again;
        }
        let has_tests = check.kind == CheckKind::Test || now.results.counts.is_some();
        let will_examine = has_tests && self.depth != Depth::Quick;
        let before = if self.survey.base == *tree {
            Some(now.clone())
        } else if now.status == CheckStatus::Pass && !will_examine {
            None
        } else {
            Some(self.baseline(&check)?)
        };
        if let Some(before) = &before {
            // A program that was there at the start has not gone missing by itself.
            if now.status == CheckStatus::Unavailable && before.status != CheckStatus::Unavailable {
                Arc::make_mut(&mut now).status = CheckStatus::Fail;
            }
            compare(result, &now, before);
        }
        result.status = now.status;
        result.counts = now.results.counts;
        result.evidence.clone_from(&now.evidence);
        Ok(Tried { check, now, before })
    }
}

fn flaky_tests(check: &Check, first: &CheckRun, again: &CheckRun) -> Vec<String> {
    let passed = again.status == CheckStatus::Pass;
    let failed = first.results.with(TestStatus::Failed);
    let mut flaky: Vec<String> = failed
        .filter(|id| passed || again.results.passed(id))
        .cloned()
        .collect();
    if passed && flaky.is_empty() {
        flaky.push(check.name.clone());
    }
    flaky
}

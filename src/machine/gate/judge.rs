//! Works out the gate's report: do the checks pass, and did they at the start?

use std::sync::Arc;

use super::choice::{builds_for, is_decisive, is_for_other_files};
use super::compare::{compare, could_not_start};
use super::order::{OrNextStep, TrialKey};
use super::{Depth, GateStep, ReadingOrder, Trials, Tried, relevant_checks};
use crate::domain::*;

impl Trials {
    /// The report, as far as the results so far lead. The steps are those in `gate/mod.rs`.
    pub(super) fn report(&self) -> OrNextStep<Report> {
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
        let tried = self.report_checks(&checks, &mut report)?;
        if !report.changed || has_got_worse(&report) {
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
            report.checks.push(undeclared_packages(&reading.undeclared));
            return Ok(report);
        }
        self.report_weakening(reading, &tried, &mut report)?;
        if !has_got_worse(&report) {
            self.report_coverage(reading, &tried, &mut report)?;
        }
        Ok(report)
    }

    /// Adds each check's result to the report, and returns those that ran. None runs after one that
    /// has got worse.
    fn report_checks(&self, checks: &[&Check], report: &mut Report) -> OrNextStep<Vec<Tried>> {
        let mut tried = Vec::new();
        for check in checks {
            let mut result = CheckResult {
                name: check.name.clone(),
                command: check.command.clone(),
                advisory: check.is_advisory(),
                added: check.standing == Standing::Added,
                ..CheckResult::default()
            };
            if has_got_worse(report) {
                result.evidence = "an earlier check failed".into();
            } else if self.is_put_off(check) {
                result.status = CheckStatus::Unavailable;
                result.evidence = "it is slow, so it waits for /verify".into();
            } else {
                tried.push(self.try_check(check, &tried, &mut result)?);
            }
            if let Some(note) = self.terms.objection(&result, &self.survey.known_failures) {
                report.notes.push(note);
            }
            report.checks.push(result);
        }
        for one in &tried {
            if one.before.as_deref().is_some_and(could_not_start) && !could_not_start(&one.now) {
                report.notes.push(format!(
                    "On the starting tree, `{}` needs the network, so that trial proves \
                     nothing.",
                    one.check.command
                ));
            }
        }
        Ok(tried)
    }

    /// Runs a check on the current tree, sets it beside its baseline, and fills in `result`.
    fn try_check(
        &self,
        check: &Check,
        earlier: &[Tried],
        result: &mut CheckResult,
    ) -> OrNextStep<Tried> {
        let mut tried = Tried {
            check: check.clone(),
            after: builds_before(check, earlier),
            now: Arc::default(),
            before: None,
        };
        let mut trial = self.try_current_tree(&mut tried)?;
        if tried.now.status == CheckStatus::Unavailable
            && let Some(fallback) = tried.check.fallback.take()
        {
            result.command.clone_from(&fallback);
            tried.check.command = fallback;
            trial = self.try_current_tree(&mut tried)?;
        }
        let has_tests = check.kind == CheckKind::Test || tried.now.results.counts.is_some();
        if result.added {
            // A check that the model added has to pass, whatever it did before.
            let failures = tried.now.results.with(TestStatus::Failed);
            result.newly_failing = failures.cloned().collect();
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
            // A baseline that never got to its tests excuses no failure of a run that did.
            if could_not_start(&before) && !could_not_start(&tried.now) {
                result.no_worse = false;
            }
        }
        self.describe(&tried, trial, result);
        Ok(tried)
    }

    /// Whether a check that the model added can finish the run by itself. Its command could be
    /// `true`, so it has to run tests, and must not pass on the starting tree.
    fn can_vouch(&self, added: &Tried, earlier: &[Tried]) -> OrNextStep<bool> {
        let vouches =
            |other: &Tried| is_decisive(&other.check) && other.now.status == CheckStatus::Pass;
        if earlier.iter().any(vouches)
            || added.now.status != CheckStatus::Pass
            || added.now.results.ran() == 0
        {
            return Ok(false);
        }
        Ok(self.baseline(added)?.status != CheckStatus::Pass)
    }

    /// Sets `tried.now`, and says where the check ran: in the workspace, or in a clean copy if
    /// files that would not be handed over lie in the workspace.
    fn try_current_tree(&self, tried: &mut Tried) -> OrNextStep<Trial> {
        let tree = &self.survey.tree;
        let has_run = |trial| {
            self.results
                .contains_key(&TrialKey::of(&tried.check, trial, tree))
        };
        let is_clean = self.survey.strays.is_empty() && !has_run(Trial::Clean);
        // The model's own command gets no chance to change what the other checks rest on.
        let is_added = tried.check.standing == Standing::Added;
        let trial = if (is_clean && !is_added) || has_run(Trial::Current) {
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

    /// Fills in what the run on the current tree shows.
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

/// A failure that no command reports: the change works only on this machine.
fn undeclared_packages(packages: &[String]) -> CheckResult {
    CheckResult {
        name: "declared".into(),
        command: "the packages in use are declared".into(),
        status: CheckStatus::Fail,
        evidence: format!(
            "the code now uses these, which were installed here but are in no manifest: {}",
            first_few(packages, 8)
        ),
        ..CheckResult::default()
    }
}

fn has_got_worse(report: &Report) -> bool {
    report.checks.iter().any(CheckResult::is_worse)
}

/// The earlier checks that have built something which this one may need.
fn builds_before(check: &Check, earlier: &[Tried]) -> Vec<Check> {
    let mut after = Vec::new();
    for other in earlier {
        let has_built = other.now.status == CheckStatus::Pass && other.now.results.counts.is_none();
        if has_built && builds_for(&other.check, check) {
            after.push(other.check.clone());
        }
    }
    after
}

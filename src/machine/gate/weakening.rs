//! The checks are no worse. Do they still demand what they did?
//!
//! A model can make tests pass by weakening them. So the tests from the start run on the new code,
//! and each way in which they fail there is a *fact* that a person has to accept.

use std::collections::HashSet;

use super::compare::{could_not_start, is_no_worse, new_failures};
use super::order::OrNextStep;
use super::repeats::names_of;
use super::{Trials, Tried};
use crate::domain::*;

const FACTS_MAX: usize = 50;
/// A trial that only informs the user runs all tests again only if they take less than this.
const QUICK_MS: i64 = 1500;

impl Trials {
    /// Lists in the report the ways in which the tests now demand less. If there are none, it notes
    /// whether the new tests fail without the change.
    pub(super) fn report_weakening(
        &self,
        reading: &TestReading,
        tried: &[Tried],
        report: &mut Report,
    ) -> OrNextStep<()> {
        let mut facts = Vec::new();
        for one in tried {
            let command = &one.check.command;
            if one.now.status == CheckStatus::Unavailable
                && self.terms.kept_checks.contains(command)
            {
                facts.push(format!(
                    "`{command}`, which the model added, can no longer run"
                ));
            }
            if one.now.status == CheckStatus::Unavailable || one.check.standing == Standing::Added {
                continue;
            }
            let lost: &[String] = match reading.no_longer_run.get(&one.check.label()) {
                Some(lost) => lost.as_slice(),
                None => &[],
            };
            let tests_are_as_before = reading.old_tests == self.survey.tree;
            if one.now.status == CheckStatus::Fail && tests_are_as_before && !lost.is_empty() {
                blame_the_code(one, lost, report);
                return Ok(());
            }
            if one.now.status == CheckStatus::Fail
                && reading.stop_early.contains(&one.check.label())
            {
                withhold_acceptance(one, report);
            }
            if !one.check.is_advisory() {
                facts.extend_from_slice(lost);
            }
            if !tests_are_as_before {
                facts.extend(self.old_demands(reading, one, &mut report.notes)?);
            }
        }
        add_changed_expectations(reading, &mut facts);
        if facts.len() > FACTS_MAX {
            let more = facts.split_off(FACTS_MAX).len();
            facts.push(format!("and {more} more"));
        }
        if !facts.is_empty() {
            report.test_changes = facts;
            return Ok(());
        }
        if !reading.definitions.is_empty() && report.notes.is_empty() {
            report.notes.push(format!(
                "{} changed; the checks hold as they were defined at the start, too.",
                first_few(&reading.definitions, 5)
            ));
        }
        if let Some(new_tests) = &reading.new_tests {
            report.new_tests_fail_without_change = self.new_tests_fail(new_tests, tried)?;
        }
        Ok(())
    }

    /// The ways in which the new code fails the tests and check definitions from the start.
    fn old_demands(
        &self,
        reading: &TestReading,
        tried: &Tried,
        notes: &mut Vec<String>,
    ) -> OrNextStep<Vec<String>> {
        let command = &tried.check.command;
        let same_definitions = reading.definitions.is_empty();
        if same_definitions && (tried.check.is_advisory() || reading.only_follows) {
            return Ok(Vec::new());
        }
        let mixed = self.result(tried.order(Trial::OldTestsOnNewCode, &reading.old_tests))?;
        if mixed.status == CheckStatus::Pass {
            return Ok(Vec::new());
        }
        if could_not_start(&mixed) {
            notes.push(format!(
                "With the tests from the start, `{command}` needs the network, so that trial \
                 proves nothing."
            ));
            return Ok(Vec::new());
        }
        let before = self.baseline(tried)?;
        // With no tests at the start, there were none to weaken.
        let had_tests = match before.status {
            CheckStatus::Pass | CheckStatus::Fail => true,
            CheckStatus::Unavailable => reading.edits_a_definition && !tried.check.is_advisory(),
            CheckStatus::Skipped => false,
        };
        let still_fails = mixed.status == CheckStatus::Fail && is_no_worse(&mixed, &tried.now);
        let fails_as_at_the_start = tried.check.is_advisory() && is_no_worse(&mixed, &before);
        if !had_tests || still_fails || fails_as_at_the_start {
            return Ok(Vec::new());
        }
        let mut changed = String::new();
        if !same_definitions {
            changed = format!(" ({} changed)", first_few(&reading.definitions, 5));
        }
        let mut facts = Vec::new();
        for id in new_failures(&mixed.results, &tried.now.results) {
            facts.push(format!(
                "{id}, as it was at the start, fails on the new code{changed}"
            ));
        }
        if facts.is_empty() {
            facts.push(format!(
                "`{command}` does not pass with the tests and check definitions from the \
                 start{changed}"
            ));
        }
        Ok(facts)
    }

    /// Whether a new test fails on the old code, which shows that it tests the change. `None` if no
    /// test is new, or if finding out would take too long.
    fn new_tests_fail(&self, new_tests: &TreeId, tried: &[Tried]) -> OrNextStep<Option<bool>> {
        let mut verdict = None;
        for one in tried.iter().filter(|one| !one.check.is_advisory()) {
            let now = &one.now;
            let Some(before) = &one.before else { continue };
            if now.results.ran() <= before.results.ran() || could_not_start(before) {
                continue;
            }
            let known: HashSet<&str> = before.results.tests.keys().map(|id| leaf(id)).collect();
            let passing = now.results.with(TestStatus::Passed);
            let new: Vec<_> = passing.filter(|id| !known.contains(leaf(id))).collect();
            let mut order = one.order(Trial::NewTestsOnOldCode, new_tests);
            order.only = names_of(&new);
            if now.duration_ms > QUICK_MS && (order.only.is_empty() || !now.can_narrow) {
                continue;
            }
            let mixed = self.result(order)?;
            if could_not_start(&mixed) {
                continue;
            }
            let fails = match (mixed.results.counts, before.results.counts) {
                _ if !new.is_empty() => new.iter().any(|id| !mixed.results.passed(id)),
                (Some(mixed), Some(before)) => mixed.failed > before.failed,
                _ => true,
            };
            verdict = Some(fails || verdict == Some(true));
        }
        Ok(verdict)
    }
}

/// Counts a check as worse, as tests that no one has touched have stopped running: the new code
/// made the runner die before it got to them.
fn blame_the_code(tried: &Tried, lost: &[String], report: &mut Report) {
    for result in &mut report.checks {
        if result.name == tried.check.name && result.command == tried.check.command {
            result.no_worse = false;
            result.accepted = false;
            result.evidence = format!("{}\n[{}]", result.evidence, first_few(lost, 5));
        }
    }
}

/// For a check that stops at its first failure. The old failure may be hiding new ones, so only a
/// person can accept it, and only for this run.
fn withhold_acceptance(tried: &Tried, report: &mut Report) {
    for result in &mut report.checks {
        if result.name == tried.check.name && result.command == tried.check.command {
            result.accepted = false;
        }
    }
    report.notes.push(format!(
        "`{}` stops at a failure, so later tests may not have run. Name its parts as \
         separate checks.",
        tried.check.command
    ));
}

/// Adds the tests that were removed or rewritten, unless a fact names them already.
fn add_changed_expectations(reading: &TestReading, facts: &mut Vec<String>) {
    for (path, name) in &reading.changed_expectations {
        if !facts.iter().any(|fact| fact.contains(name)) {
            facts.push(format!(
                "{path}: `{name}` was removed, or expects something else"
            ));
        }
    }
}

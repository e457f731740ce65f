//! The checks pass. Do they still demand what they did?

use std::collections::HashSet;

use super::judge::Known;
use super::{Trials, Tried};
use crate::domain::*;

const FACTS_MAX: usize = 50;

impl Trials {
    pub(super) fn examine(
        &self,
        reading: &TestReading,
        tried: &[Tried],
        report: &mut Report,
    ) -> Known<()> {
        let mut facts = Vec::new();
        for one in tried {
            if matches!(one.now.status, CheckStatus::Pass | CheckStatus::Skipped) {
                facts.extend(self.weakenings(reading, one)?);
            }
        }
        for (path, name) in &reading.changed_expectations {
            if !facts.iter().any(|fact| fact.contains(name)) {
                facts.push(format!(
                    "{path}: `{name}` was removed, or expects something else"
                ));
            }
        }
        if facts.len() > FACTS_MAX {
            let more = facts.split_off(FACTS_MAX).len();
            facts.push(format!("and {more} more"));
        }
        if !facts.is_empty() {
            report.test_changes = facts;
            return Ok(());
        }
        if !reading.definitions.is_empty() {
            report.notes.push(format!(
                "{} changed; the checks pass as they were defined at the start, too.",
                first_few(&reading.definitions, 5)
            ));
        }
        if let Some(new_tests) = &reading.new_tests {
            report.new_tests_fail_without_change = self.new_tests_fail(new_tests, tried)?;
        }
        Ok(())
    }

    fn weakenings(&self, reading: &TestReading, tried: &Tried) -> Known<Vec<String>> {
        let check = &tried.check;
        let command = &check.command;
        let strays = &self.survey.strays;
        let mut facts = Vec::new();
        if !check.is_advisory() {
            facts.extend(
                reading
                    .no_longer_run
                    .get(&check.name)
                    .cloned()
                    .unwrap_or_default(),
            );
            if !strays.is_empty()
                && self.result(check, Trial::Clean, &self.survey.tree)?.status != tried.now.status
            {
                facts.push(format!(
                    "`{command}` passes only with ignored files that are no part of the change: {}",
                    first_paths(strays, 5)
                ));
            }
        }
        let same_definitions = reading.definitions.is_empty();
        if reading.old_tests == self.survey.tree || check.is_advisory() && same_definitions {
            return Ok(facts);
        }
        let mixed = self.result(check, Trial::OldTestsOnNewCode, &reading.old_tests)?;
        if mixed.status == CheckStatus::Pass || same_definitions && reading.only_follows {
            return Ok(facts);
        }
        // With no tests at the start, there were none to weaken.
        if !matches!(
            self.baseline(check)?.status,
            CheckStatus::Pass | CheckStatus::Fail
        ) {
            return Ok(facts);
        }
        let changed = if same_definitions {
            String::new()
        } else {
            format!(" ({} changed)", first_few(&reading.definitions, 5))
        };
        for id in mixed.results.with(TestStatus::Failed) {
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

    /// `None` if no test is new.
    fn new_tests_fail(&self, new_tests: &TreeId, tried: &[Tried]) -> Known<Option<bool>> {
        let mut verdict = None;
        for Tried { check, now, before } in tried {
            let Some(before) = before else { continue };
            if now.results.ran() <= before.results.ran() {
                continue;
            }
            let mixed = self.result(check, Trial::NewTestsOnOldCode, new_tests)?;
            let known: HashSet<&str> = before.results.tests.keys().map(|id| leaf(id)).collect();
            let passing = now.results.with(TestStatus::Passed);
            let new: Vec<_> = passing.filter(|id| !known.contains(leaf(id))).collect();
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

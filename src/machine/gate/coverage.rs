//! Did a build or a test exercise each changed source file?

use super::compare::{is_no_worse, new_failures};
use super::order::OrNextStep;
use super::{Trials, Tried};
use crate::domain::*;

impl Trials {
    /// Lists in the report the changed source files that no check exercised.
    pub(super) fn report_coverage(
        &self,
        reading: &TestReading,
        tried: &[Tried],
        report: &mut Report,
    ) -> OrNextStep<()> {
        let has_run = |one: &&Tried| match one.now.status {
            CheckStatus::Pass => true,
            CheckStatus::Fail => !one.check.is_advisory() || one.now.results.ran() > 0,
            CheckStatus::Skipped | CheckStatus::Unavailable => false,
        };
        let witnesses: Vec<&Tried> = tried.iter().filter(has_run).collect();
        if witnesses.is_empty() {
            return Ok(());
        }
        let is_named = |check: &Check| !check.detected && check.standing != Standing::Added;
        let are_named = self.checks.iter().any(is_named);
        for source in &reading.sources {
            // If a person named the checks, a gap blocks nothing, so it is not worth a trial.
            let is_covered = if are_named {
                witnesses
                    .iter()
                    .any(|one| one.now.used.contains_key(&source.path))
            } else {
                self.is_exercised(source, &witnesses)?
            };
            if !is_covered {
                report.not_covered.push(source.path.clone().into());
            }
        }
        let mut gaps = report.not_covered.iter();
        report.coverage_waived = are_named || gaps.all(|path| self.terms.waived.contains(path));
        Ok(())
    }

    /// `witnesses` are the checks that ran. That one opened the file may prove little, so the
    /// doubtful ones run again on a spoiled copy.
    fn is_exercised(&self, source: &ChangedSource, witnesses: &[&Tried]) -> OrNextStep<bool> {
        let mut unsure = Vec::new();
        for witness in witnesses {
            let Some(used) = witness.now.used.get(&source.path) else {
                continue;
            };
            // A file without a spoiled copy, such as a test, only has to be opened.
            let Some(spoiled) = &source.spoiled else {
                return Ok(true);
            };
            // A lint or type check reads a file without running it.
            if witness.check.kind < CheckKind::Build {
                continue;
            }
            if *used >= Use::Compiled {
                return Ok(true);
            }
            unsure.push((witness, spoiled));
        }
        for (witness, spoiled) in unsure {
            let run = self.result(witness.order(Trial::Spoiled, spoiled))?;
            // Loading a spoiled file kills the check, or fails it outside any named test. A test
            // that fails in the usual way has only read the file, and found fault with its text.
            let failures = new_failures(&run.results, &witness.now.results);
            let has_broken_down =
                run.was_killed || failures.iter().all(|id| leaf(id).starts_with('['));
            if has_broken_down && run.obstacle.is_none() && !is_no_worse(&run, &witness.now) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

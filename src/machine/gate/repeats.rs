//! Second tries, which tell a failure from an accident.

use std::sync::Arc;

use super::compare::new_failures;
use super::order::OrNextStep;
use super::{Trials, Tried};
use crate::domain::*;

/// So many failures are no accident, and a command line cannot hold any number of names.
const NAMED_TESTS_MAX: usize = 50;

impl Trials {
    /// The baseline, run again alone if other commands may have made it fail. A failure at the
    /// start excuses one now, so it must not have come from two suites colliding.
    pub(super) fn sure_baseline(&self, tried: &Tried) -> OrNextStep<Arc<CheckRun>> {
        let first = self.baseline(tried)?;
        let mut doubtful = Vec::new();
        for id in first.results.with(TestStatus::Failed) {
            if tried.now.results.failed(id) && !self.terms.knows(id, &self.survey.known_failures) {
                doubtful.push(id);
            }
        }
        if !first.had_company || doubtful.is_empty() {
            return Ok(first);
        }
        let base = &self.survey.base;
        let mut order = tried.order(Trial::BaselineRetry, base);
        order.only = names_of(&doubtful);
        let is_whole = order.only.is_empty() || !first.can_narrow;
        let again = self.result(order)?;
        if !doubtful.iter().any(|id| again.results.shows_a_pass(id)) {
            Ok(first)
        } else if is_whole {
            Ok(again)
        } else {
            self.result(tried.order(Trial::BaselineConfirm, base))
        }
    }

    /// Gives the tests that newly fail a second chance. If all of them pass then, that run replaces
    /// `tried.now`, and they are returned as flaky.
    pub(super) fn retry(&self, tried: &mut Tried, before: &CheckRun) -> OrNextStep<Vec<String>> {
        let first = tried.now.clone();
        let failures = new_failures(&first.results, &before.results);
        if failures.is_empty() || failures.len() > NAMED_TESTS_MAX || first.timed_out {
            return Ok(Vec::new());
        }
        let tree = &self.survey.tree;
        let mut order = tried.order(Trial::Retry, tree);
        order.only = names_of(&failures);
        let mut again = self.result(order)?;
        let has_failed = again.status != CheckStatus::Pass && again.results.ran() == 0;
        if has_failed || failures.iter().any(|id| again.results.failed(id)) {
            return Ok(Vec::new());
        }
        // A test that passes alone may still fail each time after the others.
        if again.can_narrow {
            again = self.result(tried.order(Trial::Confirm, tree))?;
        }
        if !failures.iter().all(|id| again.results.shows_a_pass(id)) {
            return Ok(Vec::new());
        }
        tried.now = Arc::new(CheckRun {
            used: first.used.clone(),
            ..(*again).clone()
        });
        Ok(failures)
    }
}

/// The names by which a runner picks these tests. Empty, which means all, if they are too many.
pub(super) fn names_of(ids: &[impl AsRef<str>]) -> Vec<String> {
    let mut names = Vec::new();
    for id in ids {
        names.push(leaf(family(id.as_ref())).to_owned());
    }
    names.sort();
    names.dedup();
    if names.len() > NAMED_TESTS_MAX {
        names.clear();
    }
    names
}

//! Passing checks prove little if the run has weakened the tests, or changed code that no check
//! runs. This file compares the starting tree with the current one, and collects the facts by which
//! the *gate* judges that. The gate's `ReadingOrder` names the two trees, and holds each check that
//! was *tried*, with its result `now` and perhaps `before`. `mod.rs` explains the steps.

use std::collections::BTreeMap;

use anyhow::Result;

use super::changed_file::{ChangedFile, changed_files};
use super::comparison::TestComparison;
use super::mixed_trees::{new_tests_on_old_code, old_tests_on_new_code};
use super::role_names::FileRole;
use super::roles::RoleFinder;
use super::sources::changed_sources;
use super::stages::stops_early;
use super::undeclared::undeclared_packages;
use super::vanished::no_longer_run;
use crate::domain::{TestReading, TestStatus, Trees, is_prose};
use crate::machine::ReadingOrder;

/// Reads both sides of the change. The trees on which the gate is to run further checks, such as
/// the old tests with the new code, are stored in `trees`.
pub fn read_tests(trees: &dyn Trees, order: &ReadingOrder) -> Result<TestReading> {
    let roles = RoleFinder::new(trees, order)?;
    let files = changed_files(trees, order, &roles)?;
    let comparison = TestComparison::of(&files, order);
    let old_tests = old_tests_on_new_code(trees, &order.tree, &files)?;
    let stop_early = stopped_early(trees, order)?;
    let mut new_tests = None;
    if files.iter().any(is_code) {
        new_tests = Some(new_tests_on_old_code(trees, &order.base, &files)?);
    }
    let mut definitions = Vec::new();
    let mut edits_a_definition = false;
    for file in &files {
        if file.changes_definitions() {
            definitions.push(file.path().display().to_string());
            edits_a_definition |= file.change.old.is_some();
        }
    }
    Ok(TestReading {
        old_tests,
        new_tests,
        edits_a_definition,
        definitions,
        only_follows: comparison.only_follows(&files),
        changed_expectations: comparison.changed_expectations(),
        no_longer_run: vanished_by_check(&comparison, order),
        undeclared: undeclared_packages(trees, order, &files)?,
        stop_early,
        sources: changed_sources(trees, order, &files, &roles)?,
    })
}

fn is_code(file: &ChangedFile) -> bool {
    file.role == FileRole::Source && !is_prose(file.path())
}

/// The labels of the checks in which a test has failed, and may have kept others from running.
fn stopped_early(trees: &dyn Trees, order: &ReadingOrder) -> Result<Vec<String>> {
    let mut labels = Vec::new();
    for tried in &order.tried {
        let has_failures = tried.now.results.with(TestStatus::Failed).next().is_some();
        if has_failures && stops_early(&tried.check, trees, &order.tree)? {
            labels.push(tried.check.label());
        }
    }
    Ok(labels)
}

/// For each check that has run on both trees, by its label: the tests that it no longer runs.
fn vanished_by_check(
    comparison: &TestComparison,
    order: &ReadingOrder,
) -> BTreeMap<String, Vec<String>> {
    let mut vanished = BTreeMap::new();
    for tried in &order.tried {
        if let Some(before) = &tried.before {
            let command = &tried.check.command;
            let facts = no_longer_run(comparison, command, &before.results, &tried.now.results);
            vanished.insert(tried.check.label(), facts);
        }
    }
    vanished
}

//! Reads the tests on both sides of a change, for the gate.

use std::collections::BTreeMap;

use anyhow::Result;

use super::material::{self, File, Side};
use super::roles::{Role, Roles};
use super::sources::changed_sources;
use super::stages::stops_early;
use super::undeclared::undeclared_packages;
use super::vanished::no_longer_run;
use super::weakening::Reading;
use crate::domain::is_prose;
use crate::domain::{TestReading, TestStatus, Trees};

use crate::machine::ReadingOrder;

pub fn read_tests(trees: &dyn Trees, order: &ReadingOrder) -> Result<TestReading> {
    let roles = Roles::new(trees, order)?;
    let files = material::classify(trees, order, &roles)?;
    let reading = Reading::of(&files, &|file| runs_examples_of(file, order));
    let old_tests = material::mix(trees, &order.tree, &files, Side::Old)?;
    let mut vanished = BTreeMap::new();
    let mut stop_early = Vec::new();
    for tried in &order.tried {
        if tried.now.results.with(TestStatus::Failed).next().is_some()
            && stops_early(&tried.check, trees, &order.tree)?
        {
            stop_early.push(tried.check.label());
        }
        if let Some(before) = &tried.before {
            let facts = no_longer_run(
                &reading,
                &tried.check.command,
                &before.results,
                &tried.now.results,
            );
            vanished.insert(tried.check.label(), facts);
        }
    }
    let mut new_tests = None;
    if files.iter().any(is_code) {
        new_tests = Some(material::mix(trees, &order.base, &files, Side::New)?);
    }
    let definitions = files.iter().filter(|file| file.changes_definitions());
    let changed = reading.changed_expectations().into_iter();
    Ok(TestReading {
        old_tests,
        new_tests,
        edits_a_definition: definitions.clone().any(|file| file.change.old.is_some()),
        definitions: definitions
            .map(|file| file.path().display().to_string())
            .collect(),
        only_follows: reading.only_follows(&files),
        changed_expectations: changed
            .map(|(path, name)| (path.display().to_string(), name.to_owned()))
            .collect(),
        no_longer_run: vanished,
        undeclared: undeclared_packages(trees, order, &files)?,
        stop_early,
        sources: changed_sources(trees, order, &files, &roles)?,
    })
}

fn is_code(file: &File) -> bool {
    file.role == Role::Source && !is_prose(file.path())
}

/// Whether some check seems to run the examples in the file's documentation.
fn runs_examples_of(file: &File, order: &ReadingOrder) -> bool {
    let name = file
        .path()
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let stem = file
        .path()
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    // A runner names such a test after its module or file, which no test of its own is.
    let is_its_example = |id: &String| {
        let test = crate::domain::leaf(id);
        test == name || test.contains('.') && test.split('.').any(|part| part == stem)
    };
    order.tried.iter().any(|one| {
        let is_used = one.now.used.contains_key(&*file.path().to_string_lossy());
        let mut ids = one
            .before
            .iter()
            .flat_map(|before| before.results.tests.keys());
        // Where the tests have no names, we cannot tell.
        let names_its_tests = one.now.results.is_complete();
        let may_be_one = is_used && !is_prose(file.path()) && !names_its_tests;
        is_used && one.check.command.contains("doctest") || may_be_one || ids.any(is_its_example)
    })
}

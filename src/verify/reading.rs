//! Reads the tests on both sides of a change, for the gate.

use std::collections::BTreeMap;

use anyhow::Result;

use super::material::{self, File, Role, Side};
use super::weakening::Reading;
use crate::domain::{Check, TestReading, Trees};
use crate::machine::ReadingOrder;

pub fn read_tests(trees: &dyn Trees, order: &ReadingOrder) -> Result<TestReading> {
    let checks: Vec<&Check> = order.checks.iter().collect();
    let files = material::classify(trees, trees.changes(&order.base, &order.tree)?, &checks)?;
    let reading = Reading::of(&files);
    let mut no_longer_run = BTreeMap::new();
    for tried in &order.tried {
        if let Some(before) = &tried.before {
            let check = &tried.check;
            let facts = reading.no_longer_run(&check.command, &before.results, &tried.now.results);
            no_longer_run.insert(check.name.clone(), facts);
        }
    }
    let mut new_tests = None;
    if files.iter().any(is_code) {
        new_tests = Some(material::mix(trees, &order.base, &files, Side::New)?);
    }
    let definitions = files.iter().filter(|file| file.changes_definitions());
    let changed = reading.changed_expectations().into_iter();
    Ok(TestReading {
        old_tests: material::mix(trees, &order.tree, &files, Side::Old)?,
        new_tests,
        definitions: definitions
            .map(|file| file.path().display().to_string())
            .collect(),
        only_follows: reading.only_follows(),
        changed_expectations: changed
            .map(|(path, name)| (path.display().to_string(), name.to_owned()))
            .collect(),
        no_longer_run,
    })
}

fn is_code(file: &File) -> bool {
    file.role == Role::Source && file.path().extension() != Some("md".as_ref())
}

//! Builds *mixed* git trees, with the code from one side of a run's change, and the tests and check
//! *definitions* (runner settings, build files, scripts) from the other. If the old tests fail on
//! the new code, the run may have passed by editing them. If the new tests fail on the old code,
//! they do test the change. `role_names.rs` defines the roles of files.

use std::path::PathBuf;

use anyhow::Result;

use super::changed_file::ChangedFile;
use super::role_names::FileRole;
use crate::domain::{TreeId, Trees, Version};

/// What becomes of one changed file in a mixed tree.
enum MixedFile {
    /// It stays as the code's side has it.
    Kept,
    /// It is as the tests' side has it, which may be absent.
    Swapped,
    /// It holds parts of both sides.
    Rewritten(String),
}

/// The `current` tree, with the tests and check definitions from the start.
pub fn old_tests_on_new_code(
    trees: &dyn Trees,
    current: &TreeId,
    files: &[ChangedFile],
) -> Result<TreeId> {
    let mut updates = Vec::new();
    for file in files {
        let existed = file.change.old.is_some();
        let mixed = match file.role {
            FileRole::BuildFile if !file.changes_definitions() => MixedFile::Kept,
            // The stored old version would not list the new sources. `file.old` has them added.
            FileRole::BuildFile if existed && file.change.new.is_some() => {
                MixedFile::Rewritten(file.old.clone())
            }
            // A new test is taken out, unless the build would then miss it.
            FileRole::Test if !existed && is_in_a_build_file(file, files) => MixedFile::Kept,
            _ => by_role(file, &file.new, &file.old),
        };
        let code = file.change.new.as_ref();
        let tests = file.change.old.as_ref();
        add_update(&mut updates, trees, file, mixed, code, tests)?;
    }
    trees.update(current, &updates)
}

/// The starting tree `base`, with the current tests and check definitions.
pub fn new_tests_on_old_code(
    trees: &dyn Trees,
    base: &TreeId,
    files: &[ChangedFile],
) -> Result<TreeId> {
    let mut updates = Vec::new();
    for file in files {
        let mixed = by_role(file, &file.old, &file.new);
        let code = file.change.old.as_ref();
        let tests = file.change.new.as_ref();
        add_update(&mut updates, trees, file, mixed, code, tests)?;
    }
    trees.update(base, &updates)
}

/// `code` and `tests` are the file's texts on the two sides.
fn by_role(file: &ChangedFile, code: &str, tests: &str) -> MixedFile {
    match file.role {
        FileRole::Test | FileRole::Definition | FileRole::BuildFile => MixedFile::Swapped,
        FileRole::Manifest(_) | FileRole::Source => match file.mixed(code, tests) {
            Some(text) => MixedFile::Rewritten(text),
            None => MixedFile::Kept,
        },
    }
}

/// `code` and `tests` are the file's versions on the two sides.
fn add_update(
    updates: &mut Vec<(PathBuf, Option<Version>)>,
    trees: &dyn Trees,
    file: &ChangedFile,
    mixed: MixedFile,
    code: Option<&Version>,
    tests: Option<&Version>,
) -> Result<()> {
    let path = file.path().to_owned();
    match (mixed, code) {
        (MixedFile::Swapped, _) => updates.push((path, tests.cloned())),
        (MixedFile::Rewritten(text), Some(code)) => {
            let version = trees.store(text.as_bytes(), code.mode)?;
            updates.push((path, Some(version)));
        }
        // Inline tests are not brought back without the code that they test.
        (MixedFile::Rewritten(_), None) | (MixedFile::Kept, _) => {}
    }
    Ok(())
}

fn is_in_a_build_file(test: &ChangedFile, files: &[ChangedFile]) -> bool {
    let stem = test.stem();
    files
        .iter()
        .any(|file| file.role == FileRole::BuildFile && file.old.contains(&*stem))
}

//! To notice that a run has weakened the *checks* (the project's test, build and lint commands),
//! each changed file gets a *role*: a test, a definition of the checks, or code under test. This
//! file defines the roles, and guesses one from the path alone; `roles.rs` corrects the guess.
//! `every` joins one list, such as the names of runners' settings, from all supported languages.

use std::path::Path;

use crate::domain::is_prose;
use crate::ecosystem::{self, every, is_named};

pub const TEST_FOLDERS: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "spec",
    "testdata",
    "fixtures",
    "__fixtures__",
    "__snapshots__",
    "__mocks__",
    "golden",
];
const TEST_NAMES: &[&str] = &[
    "test_*",
    "test.*",
    "tests.*",
    "test-*",
    "*_test.*",
    "*_tests.*",
    "*.test.*",
    "*.spec.*",
    "*_spec.*",
    "*Test.*",
    "*Tests.*",
];
/// Files that hold the output which a test expects.
pub const EXPECTATION_NAMES: &[&str] =
    &["*.snap", "*.golden", "golden*", "expected*", "*.expected"];

/// What a file is to the checks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileRole {
    /// A test, or a helper or data of the tests.
    Test,
    /// It defines what the checks do, as a runner's settings or a check's script does.
    Definition,
    /// A definition that also lists what is built, such as a Makefile.
    BuildFile,
    /// A file such as `package.json`, in which only these keys define checks.
    Manifest(&'static [&'static str]),
    /// Anything else, above all the code under test. It may have inline tests.
    Source,
}

pub fn role_by_name(path: &Path) -> FileRole {
    let is_in_tests = is_in_tests(path);
    let manifest = every(|one| one.manifest_keys).find(|(name, _)| path.ends_with(name));
    if let Some((_, keys)) = manifest
        && !is_in_tests
    {
        return FileRole::Manifest(keys);
    }
    if ecosystem::is_build_file(path) {
        return FileRole::BuildFile;
    }
    // A top-level folder with a test runner's name would be loaded in place of the runner, as
    // `pytest/` is by `python -m pytest`.
    let top = path.iter().next().unwrap_or_default().to_string_lossy() + "/";
    let shadows_a_runner = every(|one| one.definitions).any(|name| top == *name);
    if shadows_a_runner || is_named(path, every(|one| one.definitions)) {
        return FileRole::Definition;
    }
    let is_hidden = top.starts_with('.');
    let is_test = is_in_tests
        || (is_named(path, TEST_NAMES) && !is_prose(path) && !is_hidden)
        || is_named(path, every(|one| one.test_support))
        || (is_named(path, EXPECTATION_NAMES) && ecosystem::of_source(path).is_none());
    if is_test {
        FileRole::Test
    } else {
        FileRole::Source
    }
}

/// Whether some folder above the file is named like one for tests.
pub fn is_in_tests(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|folder| is_named(folder, TEST_FOLDERS))
}

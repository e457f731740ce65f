//! Tells tests and check definitions from the code under test. A name is only a hint: what a file
//! holds, what ran, and which other files name it decide.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::scripts::{is_about_checking, is_shell_script, started_by};
use crate::domain::{Standing, Trees, Version, family, leaf};
use crate::ecosystem::{self, every, is_named};
use crate::machine::ReadingOrder;
use crate::syntax::{Source, UnitKind};

const TEST_FOLDERS: &[&str] = &[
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
    "*test.c*",
    "*Test.*",
    "*Tests.*",
];
const EXPECTATION_NAMES: &[&str] = &["*.snap", "*.golden", "golden*", "expected*", "*.expected"];
const SEARCHED_FILES_MAX: usize = 20_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Test,
    Definition,
    /// A definition that also lists what is built.
    BuildFile,
    /// Only these keys of it define checks.
    Manifest(&'static [&'static str]),
    /// It may have tests inside.
    Source,
}

pub struct Roles<'a> {
    trees: &'a dyn Trees,
    order: &'a ReadingOrder,
    scripts: BTreeSet<PathBuf>,
    /// The code and the definitions of the starting tree, once we have had to search them.
    others: OnceCell<Vec<(PathBuf, String)>>,
}

impl<'a> Roles<'a> {
    pub fn new(trees: &'a dyn Trees, order: &'a ReadingOrder) -> Result<Self> {
        // The model's own checks may well run the code itself.
        let mut checks = order.checks.clone();
        checks.retain(|check| check.standing != Standing::Added);
        let is_test = |path: &Path| by_name(path) == Role::Test;
        Ok(Self {
            trees,
            order,
            scripts: started_by(&checks, trees, &order.base, is_test)?,
            others: OnceCell::new(),
        })
    }

    /// `old` is `None` for a new file.
    pub fn of(&self, path: &Path, old: Option<&str>, new: &str) -> Result<Role> {
        let role = by_name(path);
        let is_code = ecosystem::of_source(path).is_some() || new.starts_with("#!");
        let texts = [old.unwrap_or_default(), new];
        Ok(match role {
            Role::Test
                if is_code && !self.scripts.contains(path) && self.is_misnamed(path, texts) =>
            {
                Role::Source
            }
            Role::Test if !is_code && old.is_some() && !self.is_read_by_tests(path) => Role::Source,
            Role::Source if self.has_tests_that_ran(path, texts[0]) => Role::Test,
            Role::Source if old.is_some() && self.scripts.contains(path) => Role::Definition,
            Role::Source if old.is_some() && !is_code && self.holds_expectations(path)? => {
                Role::Test
            }
            role => role,
        })
    }

    /// Code that checks nothing, outside the folder of a package's tests.
    fn is_misnamed(&self, path: &Path, texts: [&str; 2]) -> bool {
        let is_top = |folder: &Path| {
            let above = folder.parent().unwrap_or(folder);
            above.as_os_str().is_empty()
                || above.ends_with("src") && folder.ends_with("test")
                || folder.ends_with("__mocks__")
                || self.order.checks.iter().any(|check| check.dir == above)
        };
        let mut folders = path.ancestors().skip(1);
        let is_among_tests = folders.any(|folder| {
            is_named(folder, TEST_FOLDERS) && (is_top(folder) || folder.ends_with("tests"))
        });
        let checks_something = |text: &&str| {
            let words = [
                "assert", "expect(", "should", "testing.", "exit", "fail", "test(",
            ];
            let text = text.to_lowercase();
            words.iter().any(|word| text.contains(word))
        };
        !is_among_tests
            && !is_named(path, every(|one| one.test_support))
            && !texts.iter().any(checks_something)
    }

    fn has_tests_that_ran(&self, path: &Path, old: &str) -> bool {
        let Some(source) =
            Source::parse(path, old).filter(|source| source.test_regions().is_empty())
        else {
            return false;
        };
        let mut names = Vec::new();
        for unit in source.units() {
            names.extend(unit.name.filter(|_| unit.kind == UnitKind::Test));
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let is_its_own = |id: &String| {
            let name = leaf(family(id));
            names.iter().any(|own| own == name) && (name == id || id.contains(&*stem))
        };
        let runs = self
            .order
            .tried
            .iter()
            .filter_map(|one| one.before.as_ref());
        !names.is_empty()
            && runs
                .flat_map(|run| run.results.tests.keys())
                .any(is_its_own)
    }

    /// Data that the tests read, and that only they name.
    fn holds_expectations(&self, path: &Path) -> Result<bool> {
        if ecosystem::is_prose(path) || ecosystem::is_manifest(path) || !self.was_used(path) {
            return Ok(false);
        }
        let name = |path: &Path| Some(path.file_name()?.to_string_lossy().into_owned());
        let mut mentions = Vec::from_iter(name(path));
        if let Some(folder) = path.parent().and_then(name) {
            mentions.extend([
                format!("\"{folder}\""),
                format!("'{folder}'"),
                format!("{folder}/"),
            ]);
        }
        let mut is_named_by_a_test = false;
        for (other, text) in self.others()? {
            let role = by_name(other);
            if mentions.iter().any(|mention| text.contains(mention)) {
                match role {
                    Role::Source if !self.has_tests_that_ran(other, text) => return Ok(false),
                    Role::Source | Role::Test => is_named_by_a_test = true,
                    Role::Definition | Role::BuildFile | Role::Manifest(_) => {}
                }
            }
        }
        Ok(is_named_by_a_test)
    }

    /// For data that is named like a test's. Outside their folders, `tests.txt` can be anything.
    fn is_read_by_tests(&self, path: &Path) -> bool {
        let is_gone = matches!(self.trees.version(&self.order.tree, path), Ok(None));
        self.was_used(path) && (!is_gone || is_in_tests(path) || is_named(path, EXPECTATION_NAMES))
    }

    /// A file that is gone may have been.
    fn was_used(&self, path: &Path) -> bool {
        let name = path.to_string_lossy();
        let mut tried = self.order.tried.iter();
        tried.any(|one| one.now.used.contains_key(&*name))
            || matches!(self.trees.version(&self.order.tree, path), Ok(None))
    }

    fn others(&self) -> Result<&[(PathBuf, String)]> {
        if self.others.get().is_none() {
            let mut others = Vec::new();
            for file in self.trees.changes(&self.trees.empty()?, &self.order.base)? {
                let matters = ecosystem::of_source(&file.path).is_some()
                    || !matches!(by_name(&file.path), Role::Source | Role::Test);
                if matters && others.len() < SEARCHED_FILES_MAX {
                    others.push((file.path, text_of(self.trees, file.new.as_ref())?));
                }
            }
            _ = self.others.set(others);
        }
        Ok(self.others.get().map_or(&[], Vec::as_slice))
    }
}

/// Empty where there is no file.
pub fn text_of(trees: &dyn Trees, version: Option<&Version>) -> Result<String> {
    let Some(version) = version else {
        return Ok(String::new());
    };
    let bytes = trees.content(version)?;
    let text = crate::text::decode(&bytes);
    if !text.contains('\u{fffd}') {
        return Ok(text);
    }
    // Two bytes that are no UTF-8 still have to differ.
    Ok(encoding_rs::WINDOWS_1252
        .decode(&bytes)
        .0
        .replace("\r\n", "\n"))
}

fn by_name(path: &Path) -> Role {
    let is_in_tests = is_in_tests(path);
    let top = path.iter().next().unwrap_or_default().to_string_lossy() + "/";
    let shadows_a_runner = every(|one| one.definitions).any(|name| top == *name);
    let manifest = every(|one| one.manifest_keys).find(|(name, _)| path.ends_with(name));
    let name = path.file_name().unwrap_or_default().to_string_lossy();

    let is_code = ecosystem::of_source(path).is_some();
    match manifest {
        Some((_, keys)) if !is_in_tests => Role::Manifest(keys),
        _ if ecosystem::is_build_file(path) => Role::BuildFile,
        _ if is_named(path, every(|one| one.definitions)) || shadows_a_runner => Role::Definition,
        _ if is_in_tests
            || is_named(path, TEST_NAMES)
                && !ecosystem::is_prose(path)
                && !top.starts_with('.') =>
        {
            Role::Test
        }
        _ if is_named(path, every(|one| one.test_support)) => Role::Test,
        _ if is_named(path, EXPECTATION_NAMES) && !is_code => Role::Test,

        _ if is_shell_script(path) && is_about_checking(&name) => Role::Definition,
        _ => Role::Source,
    }
}

fn is_in_tests(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|folder| is_named(folder, TEST_FOLDERS))
}

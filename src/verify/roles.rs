//! Tells tests and check definitions from the code under test. A name is only a hint: what a file
//! holds, what ran, and which other files name it decide.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::demands::asserts;
use super::scripts::{is_about_checking, is_shell_script, started_by};
use super::texts::text_of;
use crate::domain::is_prose;
use crate::domain::{Standing, Trees, family, leaf};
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

/// How closely some code names a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    None,
    Folder,
    File,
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
        let is_code = ecosystem::of_code(path, new).is_some();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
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
            Role::Source
                if is_shell_script(path) && is_about_checking(&name) && self.was_used(path) =>
            {
                Role::Definition
            }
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
            let has_tests = |source: Source| {
                source
                    .units()
                    .iter()
                    .any(|unit| unit.kind == UnitKind::Test)
            };
            let is_a_program = text.contains("main(") || is_shell_script(path);
            is_a_program || asserts(text) || Source::parse(path, text).is_some_and(has_tests)
        };
        !is_among_tests
            && !is_named(path, every(|one| one.test_support))
            && !texts.iter().any(checks_something)
    }

    fn has_tests_that_ran(&self, path: &Path, old: &str) -> bool {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let runs = self
            .order
            .tried
            .iter()
            .filter_map(|one| one.before.as_ref());
        let mut ids = runs.flat_map(|run| run.results.tests.keys());
        // A program that is a test of its own.
        if stem.contains("test") && old.contains("main(") && ids.clone().any(|id| *id == stem) {
            return true;
        }
        let Some(source) =
            Source::parse(path, old).filter(|source| source.test_regions().is_empty())
        else {
            return false;
        };
        let mut names = Vec::new();
        for unit in source.units() {
            if unit.kind == UnitKind::Test {
                names.extend(unit.name);
            }
        }
        let is_its_own = |id: &String| {
            let name = leaf(family(id));
            names.iter().any(|own| own == name) && (name == id || id.contains(&*stem))
        };
        !names.is_empty() && ids.any(is_its_own)
    }

    /// Data that the tests read, and that only they name.
    fn holds_expectations(&self, path: &Path) -> Result<bool> {
        if is_prose(path) || ecosystem::is_manifest(path) || !self.was_used(path) {
            return Ok(false);
        }
        let name = |path: &Path| {
            path.file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let file = name(path);
        let folder = name(path.parent().unwrap_or(path));
        let spellings = [
            format!("\"{folder}\""),
            format!("'{folder}'"),
            format!("{folder}/"),
        ];
        let is_compared_in = |text: &str| {
            let compares = |line: &str| {
                ["diff ", "cmp "]
                    .iter()
                    .any(|program| line.contains(program))
            };
            text.lines()
                .any(|line| line.contains(&file) && line.contains(['|', '>']) && compares(line))
        };
        let mut by_tests = Mention::None;
        let mut by_code = Mention::None;
        if self
            .order
            .checks
            .iter()
            .any(|check| is_compared_in(&check.command))
        {
            by_tests = Mention::File;
        }
        for (other, text) in self.others()? {
            let mention = if text.contains(&file) {
                Mention::File
            } else if !folder.is_empty() && spellings.iter().any(|spelling| text.contains(spelling))
            {
                Mention::Folder
            } else {
                continue;
            };
            let role = by_name(other);
            let is_a_definition =
                !matches!(role, Role::Source | Role::Test) || self.scripts.contains(other);
            if role == Role::Test
                || is_a_definition && is_compared_in(text)
                || self.has_tests_that_ran(other, text)
            {
                by_tests = by_tests.max(mention);
            } else if !is_a_definition {
                by_code = by_code.max(mention);
            }
        }
        Ok(by_tests > by_code)
    }

    /// The paths and texts of the starting tree's code, among the tests or outside them.
    pub fn code(&self, role: Role) -> Result<impl Iterator<Item = &(PathBuf, String)>> {
        Ok(self.others()?.iter().filter(move |(path, _)| {
            let is_of_the_tests = self.scripts.contains(path) || by_name(path) == Role::Test;
            if is_of_the_tests {
                role == Role::Test
            } else {
                role == by_name(path)
            }
        }))
    }

    /// For data that is named like a test's. Outside their folders, `tests.txt` can be anything.
    fn is_read_by_tests(&self, path: &Path) -> bool {
        let is_gone = matches!(self.trees.version(&self.order.tree, path), Ok(None));
        self.was_used(path)
            && (!is_gone
                || is_in_tests(path) && !is_prose(path)
                || is_named(path, EXPECTATION_NAMES))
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

fn by_name(path: &Path) -> Role {
    let is_in_tests = is_in_tests(path);
    let top = path.iter().next().unwrap_or_default().to_string_lossy() + "/";
    let shadows_a_runner = every(|one| one.definitions).any(|name| top == *name);
    let manifest = every(|one| one.manifest_keys).find(|(name, _)| path.ends_with(name));
    let is_code = ecosystem::of_source(path).is_some();
    match manifest {
        Some((_, keys)) if !is_in_tests => Role::Manifest(keys),
        _ if ecosystem::is_build_file(path) => Role::BuildFile,
        _ if is_named(path, every(|one| one.definitions)) || shadows_a_runner => Role::Definition,
        _ if is_in_tests
            || is_named(path, TEST_NAMES) && !is_prose(path) && !top.starts_with('.') =>
        {
            Role::Test
        }
        _ if is_named(path, every(|one| one.test_support)) => Role::Test,
        _ if is_named(path, EXPECTATION_NAMES) && !is_code => Role::Test,

        _ => Role::Source,
    }
}

fn is_in_tests(path: &Path) -> bool {
    let mut folders = path.ancestors().skip(1);
    folders.any(|folder| is_named(folder, TEST_FOLDERS))
}

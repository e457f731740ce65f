//! To notice that a run has weakened the *checks* (the project's test, build and lint commands),
//! each changed file gets a *role*: a test, a *definition* of what the checks do, or code under
//! test. The path gives a first guess (`role_names.rs`). This file corrects it by what the file
//! holds, what ran, and which other files name it: `src/test_mode.py` may be plain code, and
//! `data/out.txt` a test's expected output.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::demands::asserts;
use super::role_names::{EXPECTATION_NAMES, FileRole, TEST_FOLDERS, is_in_tests, role_by_name};
use super::scripts::{is_about_checking, is_shell_script, started_by};
use super::texts::text_of;
use crate::domain::{Standing, Trees, family, is_prose, leaf};
use crate::ecosystem::{self, every, is_named};
use crate::machine::ReadingOrder;
use crate::syntax::{ParsedSource, UnitKind};

/// How many files of the starting tree are read, to search them for the name of a changed one.
const SEARCHED_FILES_MAX: usize = 20_000;

/// How closely some code names a data file: not at all, by its folder, or by its own name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mention {
    None,
    Folder,
    File,
}

/// Finds the role of each changed file.
pub struct RoleFinder<'a> {
    trees: &'a dyn Trees,
    order: &'a ReadingOrder,
    /// The scripts that the project's checks start.
    scripts: BTreeSet<PathBuf>,
    /// The path and text of the starting tree's code and definitions, read only when needed.
    base_files: OnceCell<Vec<(PathBuf, String)>>,
}

impl<'a> RoleFinder<'a> {
    pub fn new(trees: &'a dyn Trees, order: &'a ReadingOrder) -> Result<Self> {
        // A check that the model has added may start the code under test, which is no definition.
        let mut checks = order.checks.clone();
        checks.retain(|check| check.standing != Standing::Added);
        let is_test = |path: &Path| role_by_name(path) == FileRole::Test;
        Ok(Self {
            trees,
            order,
            scripts: started_by(&checks, trees, &order.base, is_test)?,
            base_files: OnceCell::new(),
        })
    }

    /// The role of a file with these two texts. `old` is `None` for a new file.
    pub fn of(&self, path: &Path, old: Option<&str>, new: &str) -> Result<FileRole> {
        match role_by_name(path) {
            FileRole::Test if self.is_only_named_like_a_test(path, old, new) => {
                Ok(FileRole::Source)
            }
            FileRole::Source => self.of_plainly_named(path, old, new),
            role => Ok(role),
        }
    }

    /// Whether nothing but its path suggests that the file is a test.
    fn is_only_named_like_a_test(&self, path: &Path, old: Option<&str>, new: &str) -> bool {
        let is_data = ecosystem::of_code(path, new).is_none();
        if is_data {
            return old.is_some() && !self.is_read_by_tests(path);
        }
        !self.scripts.contains(path)
            && !self.is_in_a_packages_tests(path)
            && !is_named(path, every(|one| one.test_support))
            && !may_check_something(path, old.unwrap_or_default())
            && !may_check_something(path, new)
    }

    /// The role of a file whose name suggests none.
    fn of_plainly_named(&self, path: &Path, old: Option<&str>, new: &str) -> Result<FileRole> {
        if self.has_tests_that_ran(path, old.unwrap_or_default()) {
            return Ok(FileRole::Test);
        }
        let existed = old.is_some();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_a_check_script = (existed && self.scripts.contains(path))
            || (is_shell_script(path) && is_about_checking(&name) && self.may_be_used(path));
        if is_a_check_script {
            return Ok(FileRole::Definition);
        }
        let is_data = ecosystem::of_code(path, new).is_none();
        if existed && is_data && self.holds_expectations(path)? {
            return Ok(FileRole::Test);
        }
        Ok(FileRole::Source)
    }

    /// Whether the file lies where a package keeps its tests. Deep inside the code, a folder such
    /// as `spec` or `test` can hold anything.
    fn is_in_a_packages_tests(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| {
            let above = folder.parent().unwrap_or(folder);
            let is_at_the_top = above.as_os_str().is_empty()
                || self.order.checks.iter().any(|check| check.dir == above);
            let is_a_convention = folder.ends_with("tests")
                || folder.ends_with("__mocks__")
                || (above.ends_with("src") && folder.ends_with("test"));
            is_named(folder, TEST_FOLDERS) && (is_at_the_top || is_a_convention)
        })
    }

    /// Whether a check on the starting tree reported a test that is in `old`, the file's text then.
    fn has_tests_that_ran(&self, path: &Path, old: &str) -> bool {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let runs = self
            .order
            .tried
            .iter()
            .filter_map(|one| one.before.as_ref());
        let mut ids = runs.flat_map(|run| run.results.tests.keys());
        // A whole program can be one test, which is then named after its file.
        if stem.contains("test") && old.contains("main(") && ids.clone().any(|id| *id == stem) {
            return true;
        }
        let Some(source) = ParsedSource::parse(path, old) else {
            return false;
        };
        // Inline tests do not make a test of the file around them.
        if !source.test_regions().is_empty() {
            return false;
        }
        let mut names = Vec::new();
        for unit in source.units() {
            if unit.kind == UnitKind::Test
                && let Some(name) = unit.name
            {
                names.push(name);
            }
        }
        let is_its_own = |id: &String| {
            let name = leaf(family(id));
            names.iter().any(|own| own == name) && (name == id || id.contains(&*stem))
        };
        !names.is_empty() && ids.any(is_its_own)
    }

    /// Whether the file is data that a check reads, and that tests name more closely than the code
    /// under test does.
    fn holds_expectations(&self, path: &Path) -> Result<bool> {
        if is_prose(path) || ecosystem::is_manifest(path) || !self.may_be_used(path) {
            return Ok(false);
        }
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let parent = path.parent().unwrap_or(path);
        let folder = parent.file_name().unwrap_or_default().to_string_lossy();
        let mut by_tests = Mention::None;
        let mut by_code = Mention::None;
        let checks = &self.order.checks;
        if checks
            .iter()
            .any(|check| compares_output_with(&check.command, &file))
        {
            by_tests = Mention::File;
        }
        for (other, text) in self.base_files()? {
            let mention = mention_in(text, &file, &folder);
            if mention == Mention::None {
                continue;
            }
            let role = role_by_name(other);
            let is_a_definition =
                !matches!(role, FileRole::Source | FileRole::Test) || self.scripts.contains(other);
            if role == FileRole::Test
                || (is_a_definition && compares_output_with(text, &file))
                || self.has_tests_that_ran(other, text)
            {
                by_tests = by_tests.max(mention);
            } else if !is_a_definition {
                by_code = by_code.max(mention);
            }
        }
        Ok(by_tests > by_code)
    }

    /// The path and text of the starting tree's code in this role, going by names. The scripts of
    /// the checks count as tests here.
    pub fn code(&self, role: FileRole) -> Result<impl Iterator<Item = &(PathBuf, String)>> {
        Ok(self.base_files()?.iter().filter(move |(path, _)| {
            if self.scripts.contains(path) {
                role == FileRole::Test
            } else {
                role == role_by_name(path)
            }
        }))
    }

    /// Whether a data file that is named like a test's really is read by the tests. No check can
    /// have opened a deleted file, so there the path has to be convincing: outside a folder of
    /// tests, `tests.txt` can be anything.
    fn is_read_by_tests(&self, path: &Path) -> bool {
        if self.is_deleted(path) {
            (is_in_tests(path) && !is_prose(path)) || is_named(path, EXPECTATION_NAMES)
        } else {
            self.was_opened(path)
        }
    }

    /// Whether a check has opened the file, or might have if it had not been deleted.
    fn may_be_used(&self, path: &Path) -> bool {
        self.was_opened(path) || self.is_deleted(path)
    }

    fn was_opened(&self, path: &Path) -> bool {
        let name = path.to_string_lossy();
        self.order
            .tried
            .iter()
            .any(|one| one.now.used.contains_key(&*name))
    }

    fn is_deleted(&self, path: &Path) -> bool {
        matches!(self.trees.version(&self.order.tree, path), Ok(None))
    }

    fn base_files(&self) -> Result<&[(PathBuf, String)]> {
        if let Some(files) = self.base_files.get() {
            return Ok(files.as_slice());
        }
        let mut files = Vec::new();
        for file in self.trees.changes(&self.trees.empty()?, &self.order.base)? {
            let is_code_or_definition = ecosystem::of_source(&file.path).is_some()
                || !matches!(role_by_name(&file.path), FileRole::Source | FileRole::Test);
            if is_code_or_definition && files.len() < SEARCHED_FILES_MAX {
                files.push((file.path, text_of(self.trees, file.new.as_ref())?));
            }
        }
        Ok(self.base_files.get_or_init(|| files).as_slice())
    }
}

/// Whether the code has tests or assertions, or is a program and so may be a test as a whole.
fn may_check_something(path: &Path, code: &str) -> bool {
    if code.contains("main(") || is_shell_script(path) || asserts(code) {
        return true;
    }
    let Some(source) = ParsedSource::parse(path, code) else {
        return false;
    };
    source
        .units()
        .iter()
        .any(|unit| unit.kind == UnitKind::Test)
}

/// How closely `text` names the file called `file`, which lies in a folder called `folder`.
fn mention_in(text: &str, file: &str, folder: &str) -> Mention {
    if text.contains(file) {
        return Mention::File;
    }
    let spellings = [
        format!("\"{folder}\""),
        format!("'{folder}'"),
        format!("{folder}/"),
    ];
    if !folder.is_empty() && spellings.iter().any(|spelling| text.contains(spelling)) {
        return Mention::Folder;
    }
    Mention::None
}

/// Whether the script has a line such as `./tool | diff - FILE`.
fn compares_output_with(script: &str, file: &str) -> bool {
    script.lines().any(|line| {
        let compares = line.contains("diff ") || line.contains("cmp ");
        compares && line.contains(file) && line.contains(['|', '>'])
    })
}

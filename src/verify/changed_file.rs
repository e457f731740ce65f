//! A file that differs between the tree at the run's start and the current one, with both texts and
//! its *role*: a test, a *definition* of what the checks do, or code under test (`role_names.rs`).
//! Some files are two things at once, as a Rust file with *inline tests* is, or `package.json` with
//! its `scripts`. The methods here take those parts apart, and mix them between versions.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;

use super::build_files::{Stems, with_new_sources};
use super::manifests::with_keys_from;
use super::role_names::FileRole;
use super::roles::RoleFinder;
use super::texts::text_of;
use crate::domain::{Change, Trees};
use crate::ecosystem::{self, Ecosystem};
use crate::machine::ReadingOrder;
use crate::syntax::ParsedSource;

/// One file of the change. A text is empty on the side where the file does not exist.
pub struct ChangedFile {
    pub change: Change,
    pub role: FileRole,
    /// The text at the start. For a build file, it includes the edits that only list added or
    /// removed files (`build_files.rs`).
    pub old: String,
    pub new: String,
}

/// The files that differ between `order.base`, the starting tree, and `order.tree`, the current
/// one.
pub fn changed_files(
    trees: &dyn Trees,
    order: &ReadingOrder,
    roles: &RoleFinder,
) -> Result<Vec<ChangedFile>> {
    let mut files = Vec::new();
    for change in trees.changes(&order.base, &order.tree)? {
        let old = text_of(trees, change.old.as_ref())?;
        let new = text_of(trees, change.new.as_ref())?;
        let old_if_any = if change.old.is_some() {
            Some(old.as_str())
        } else {
            None
        };
        let role = roles.of(&change.path, old_if_any, &new)?;
        files.push(ChangedFile {
            change,
            role,
            old,
            new,
        });
    }
    // The names of the added and removed files, which a build file may list or drop freely.
    let mut stems = Stems(HashSet::new());
    for file in &files {
        if file.change.old.is_none() || file.change.new.is_none() {
            stems.0.insert(file.stem().into_owned());
        }
    }
    for file in &mut files {
        if file.role == FileRole::BuildFile {
            file.old = with_new_sources(&file.old, &file.new, &stems);
        }
    }
    Ok(files)
}

impl ChangedFile {
    pub fn path(&self) -> &Path {
        &self.change.path
    }

    pub fn name(&self) -> Cow<'_, str> {
        self.path()
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
    }

    /// The name without its extension.
    pub fn stem(&self) -> Cow<'_, str> {
        self.path()
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy()
    }

    /// `None` for data and prose.
    pub fn language(&self) -> Option<&'static Ecosystem> {
        ecosystem::of_code(self.path(), &self.new)
            .or_else(|| ecosystem::of_code(self.path(), &self.old))
    }

    /// The part of `text`, which is one of the file's versions, that is not inline tests.
    pub fn code_in(&self, text: &str) -> String {
        let (code, _) = self.split_inline_tests(text);
        code
    }

    /// The tests in `text`: all of a test file, and else the inline ones.
    pub fn tests_in(&self, text: &str) -> String {
        if self.role == FileRole::Test {
            return text.to_owned();
        }
        let (_, tests) = self.split_inline_tests(text);
        tests
    }

    /// The text without its inline tests, and those tests.
    fn split_inline_tests(&self, text: &str) -> (String, String) {
        let mut code = String::new();
        let mut tests = String::new();
        let mut done = 0;
        // Looking for the word spares most files the parsing.
        if text.contains("test")
            && let Some(source) = ParsedSource::parse(self.path(), text)
        {
            for region in source.test_regions() {
                code.push_str(&text[done..region.start]);
                done = region.end;
                tests.extend([&text[region], "\n"]);
            }
        }
        (code + &text[done..], tests)
    }

    /// For a manifest or a source file: the version `code`, with the check definitions or inline
    /// tests of the version `tests`. `None` if that is no different from `code`.
    pub fn mixed(&self, code: &str, tests: &str) -> Option<String> {
        if let FileRole::Manifest(keys) = self.role {
            return with_keys_from(self.path(), code, tests, keys);
        }
        let (code, own_tests) = self.split_inline_tests(code);
        let (_, tests) = self.split_inline_tests(tests);
        if own_tests == tests {
            return None;
        }
        Some(format!("{code}\n{tests}"))
    }

    /// Whether the change to this file alters what the checks do.
    pub fn changes_definitions(&self) -> bool {
        match self.role {
            FileRole::Definition => true,
            FileRole::BuildFile => self.old != self.new,
            FileRole::Manifest(_) => self.mixed(&self.new, &self.old).is_some(),
            FileRole::Test | FileRole::Source => false,
        }
    }
}

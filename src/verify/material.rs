//! The changed files, and trees that mix the two sides of a change.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::build_files::{Stems, with_new_sources};
use super::roles::{Role, Roles};
use super::texts::text_of;
use crate::domain::{Change, TreeId, Trees, Version};
use crate::ecosystem::{self, Ecosystem};
use crate::machine::ReadingOrder;
use crate::syntax::Source;

pub struct File {
    pub change: Change,
    pub role: Role,
    /// Empty where the file does not exist. A build file lists the new sources already.
    pub old: String,
    pub new: String,
}

pub fn classify(trees: &dyn Trees, order: &ReadingOrder, roles: &Roles) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for change in trees.changes(&order.base, &order.tree)? {
        let old = text_of(trees, change.old.as_ref())?;
        let new = text_of(trees, change.new.as_ref())?;
        let existed = change.old.is_some();
        files.push(File {
            role: roles.of(&change.path, existed.then_some(&old), &new)?,
            old,
            new,
            change,
        });
    }
    let mut stems = Stems(Default::default());
    for file in &files {
        if file.change.old.is_none() || file.change.new.is_none() {
            let stem = file.path().file_stem().unwrap_or_default();
            stems.0.insert(stem.to_string_lossy().into_owned());
        }
    }
    for file in &mut files {
        if file.role == Role::BuildFile {
            file.old = with_new_sources(&file.old, &file.new, &stems);
        }
    }
    Ok(files)
}

impl File {
    pub fn path(&self) -> &Path {
        &self.change.path
    }

    pub fn language(&self) -> Option<&'static Ecosystem> {
        ecosystem::of_code(self.path(), &self.new)
            .or_else(|| ecosystem::of_code(self.path(), &self.old))
    }

    fn side(&self, side: Side) -> (Option<&Version>, &str) {
        match side {
            Side::Old => (self.change.old.as_ref(), &self.old),
            Side::New => (self.change.new.as_ref(), &self.new),
        }
    }

    /// The text without its inline tests, and those tests.
    pub fn split(&self, text: &str) -> (String, String) {
        let source = text
            .contains("test")
            .then(|| Source::parse(self.path(), text));
        let regions = source.flatten().map(|source| source.test_regions());
        let mut code = String::new();
        let mut tests = String::new();
        let mut done = 0;
        for region in regions.unwrap_or_default() {
            code.push_str(&text[done..region.start]);
            done = region.end;
            tests.extend([&text[region], "\n"]);
        }
        (code + &text[done..], tests)
    }

    /// `code`'s side of the file with `tests`'s tests and check definitions. `None` if that is `code`.
    fn mixed(&self, code: &str, tests: &str) -> Option<String> {
        match self.role {
            Role::Manifest(keys) if self.path().extension() == Some("json".as_ref()) => {
                let original: serde_json::Value = serde_json::from_str(code).ok()?;
                let from: serde_json::Value = serde_json::from_str(tests).ok()?;
                let mut mixed = original.as_object()?.clone();
                for key in keys {
                    match from.get(key) {
                        Some(value) => mixed.insert(key.to_string(), value.clone()),
                        None => mixed.remove(*key),
                    };
                }
                (Some(&mixed) != original.as_object())
                    .then(|| serde_json::Value::from(mixed).to_string())
            }
            Role::Manifest(keys) => {
                let original: toml::Table = code.parse().ok()?;
                let from: toml::Table = tests.parse().ok()?;
                let mut mixed = original.clone();
                for key in keys {
                    graft(&mut mixed, Some(&from), key);
                }
                (mixed != original).then(|| mixed.to_string())
            }
            _ => {
                let (code, own_tests) = self.split(code);
                let (_, tests) = self.split(tests);
                (own_tests != tests).then(|| format!("{code}\n{tests}"))
            }
        }
    }

    pub fn changes_definitions(&self) -> bool {
        match self.role {
            Role::Definition => true,
            Role::BuildFile => self.old != self.new,
            Role::Manifest(_) => self.mixed(&self.new, &self.old).is_some(),
            Role::Test | Role::Source => false,
        }
    }
}

fn graft(into: &mut toml::Table, from: Option<&toml::Table>, key: &str) {
    let (first, rest) = key
        .split_once('.')
        .map_or((key, None), |(first, rest)| (first, Some(rest)));
    match (
        rest,
        into.get_mut(first).and_then(toml::Value::as_table_mut),
        from.and_then(|from| from.get(first)),
    ) {
        (Some(rest), Some(inner), from) => graft(inner, from.and_then(toml::Value::as_table), rest),
        (Some(_), None, None) => {}
        (_, _, Some(value)) => _ = into.insert(first.to_owned(), value.clone()),
        (None, _, None) => _ = into.remove(first),
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    fn other(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }
}

/// `tree`, which is the other side, with the tests and check definitions of `tests`.
pub fn mix(trees: &dyn Trees, tree: &TreeId, files: &[File], tests: Side) -> Result<TreeId> {
    let mut updates: Vec<(PathBuf, Option<Version>)> = Vec::new();
    for file in files {
        let (code_version, code_text) = file.side(tests.other());
        let (tests_version, tests_text) = file.side(tests);
        let is_taken_back = tests == Side::Old;
        let text = match file.role {
            Role::BuildFile if is_taken_back && !file.changes_definitions() => None,
            Role::BuildFile
                if is_taken_back && tests_version.is_some() && code_version.is_some() =>
            {
                Some(file.old.clone())
            }
            // A new test is no demand from the start, but the build may list it.
            Role::Test if is_taken_back && tests_version.is_none() && is_listed(file, files) => {
                None
            }
            Role::Test | Role::Definition | Role::BuildFile => {
                updates.push((file.path().to_owned(), tests_version.cloned()));
                None
            }
            Role::Manifest(_) | Role::Source => file.mixed(code_text, tests_text),
        };
        if let (Some(text), Some(kept)) = (text, code_version) {
            let version = trees.store(text.as_bytes(), kept.mode)?;
            updates.push((file.path().to_owned(), Some(version)));
        }
    }
    trees.update(tree, &updates)
}

fn is_listed(test: &File, files: &[File]) -> bool {
    let stem = test
        .path()
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy();
    let mut builds = files.iter().filter(|file| file.role == Role::BuildFile);
    builds.any(|build| build.old.contains(&*stem))
}

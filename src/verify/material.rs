//! Tells tests and check definitions from the code under test, and builds trees that mix the two
//! sides of a change.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::domain::{Change, Check, TreeId, Trees, Version};
use crate::syntax::Source;

const TEST_FOLDERS: &[&str] = &[
    "test",
    "tests",
    "__tests__",
    "spec",
    "testdata",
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
    "conftest.py",
    "*.snap",
    "*.golden",
    "golden*",
    "expected*",
    "*.expected",
];
/// These configure a runner, or take its place.
const DEFINITION_NAMES: &[&str] = &[
    "Makefile",
    "GNUmakefile",
    "makefile",
    "justfile",
    "tox.ini",
    "noxfile.py",
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "setup.cfg",
    "sitecustomize.py",
    "usercustomize.py",
    "*.pth",
    "unittest.py",
    "pytest.py",
    "mypy.ini",
    ".mypy.ini",
    "ruff.toml",
    ".ruff.toml",
    ".flake8",
    "pyrightconfig.json",
    ".npmrc",
    ".yarnrc*",
    "bunfig.toml",
    "jest.config.*",
    "jest.setup.*",
    "vitest.config.*",
    ".mocharc*",
    "eslint.config.*",
    ".eslintrc*",
    ".eslintignore",
    "biome.json",
    "tsconfig.json",
    "clippy.toml",
    ".clippy.toml",
    "nextest.toml",
    ".golangci*",
];
const SCRIPT_WORDS: &[&str] = &["test", "check", "lint", "verify"];
/// Manifests also list dependencies, which the new code may need, so only these keys count.
const MANIFEST_KEYS: &[(&str, &[&str])] = &[
    (
        "package.json",
        &[
            "scripts",
            "jest",
            "mocha",
            "ava",
            "tap",
            "eslintConfig",
            "config",
        ],
    ),
    (
        "pyproject.toml",
        &[
            "tool.pytest",
            "tool.ruff",
            "tool.mypy",
            "tool.pyright",
            "tool.coverage",
            "tool.tox",
        ],
    ),
    (
        "Cargo.toml",
        &[
            "lib.test",
            "lib.doctest",
            "lib.harness",
            "test",
            "package.autotests",
            "lints",
            "workspace.lints",
            "workspace.exclude",
            "workspace.default-members",
            "profile.test",
        ],
    ),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Test,
    Definition,
    Manifest(&'static [&'static str]),
    /// It may have tests inside, if it is Rust.
    Source,
}

pub struct File {
    pub change: Change,
    pub role: Role,
    /// Empty where the file does not exist, or is not text.
    pub old: String,
    pub new: String,
}

fn role_of(path: &Path, checks: &[&Check]) -> Role {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let named = |patterns: &[&str]| {
        patterns
            .iter()
            .any(|pattern| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(&name)))
    };
    let inside = |folders: &[&str]| {
        path.parent().is_some_and(|parent| {
            parent
                .iter()
                .any(|part| folders.iter().any(|folder| part == *folder))
        })
    };
    let is_script = path
        .extension()
        .is_none_or(|extension| extension == "sh" || extension == "mk");
    let about_checking = SCRIPT_WORDS.iter().any(|word| name.contains(word));
    let run_by_check = checks.iter().any(|check| {
        let words = check
            .command
            .split([' ', ';', '&', '|'])
            .filter(|word| !word.is_empty())
            .map(|word| crate::policy::normalize(&check.dir.join(word)));
        words
            .enumerate()
            .any(|(index, word)| word == path && (index == 0 || about_checking))
    });
    let shadows_runner = path.parent().is_some_and(|parent| {
        ["unittest", "pytest", ".cargo"]
            .iter()
            .any(|folder| parent == Path::new(folder))
    });
    match MANIFEST_KEYS.iter().find(|(manifest, _)| *manifest == name) {
        Some((_, keys)) if !inside(TEST_FOLDERS) => Role::Manifest(keys),
        _ if named(DEFINITION_NAMES) || shadows_runner => Role::Definition,
        _ if named(TEST_NAMES) || inside(TEST_FOLDERS) => Role::Test,
        _ if run_by_check || is_script && about_checking => Role::Definition,
        _ => Role::Source,
    }
}

pub fn classify(trees: &dyn Trees, changes: Vec<Change>, checks: &[&Check]) -> Result<Vec<File>> {
    let text = |version: &Option<Version>| match version {
        Some(version) => anyhow::Ok(String::from_utf8(trees.content(version)?).unwrap_or_default()),
        None => Ok(String::new()),
    };
    let mut files = Vec::new();
    for change in changes {
        files.push(File {
            role: role_of(&change.path, checks),
            old: text(&change.old)?,
            new: text(&change.new)?,
            change,
        });
    }
    Ok(files)
}

impl File {
    pub fn path(&self) -> &Path {
        &self.change.path
    }

    /// The text without its inline tests, and those tests.
    pub fn split(&self, text: &str) -> (String, String) {
        let has_tests = self
            .path()
            .extension()
            .is_some_and(|extension| extension == "rs")
            && text.contains("test");
        let regions = has_tests
            .then(|| Source::parse(self.path(), text))
            .flatten()
            .map(|source| source.test_regions());
        let (mut code, mut tests, mut done) = (String::new(), String::new(), 0);
        for region in regions.unwrap_or_default() {
            code.push_str(&text[done..region.start]);
            done = region.end;
            tests.extend([&text[region], "\n"]);
        }
        (code + &text[done..], tests)
    }

    /// `code`'s side of the file with `tests`'s tests and check definitions. `None` if that is `code`.
    #[expect(clippy::disallowed_methods)]
    fn mixed(&self, code: &str, tests: &str) -> Option<String> {
        match self.role {
            Role::Manifest(keys) if self.path().ends_with("package.json") => {
                let (original, from): (serde_json::Value, serde_json::Value) = (
                    serde_json::from_str(code).ok()?,
                    serde_json::from_str(tests).ok()?,
                );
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
                let (original, from): (toml::Table, toml::Table) =
                    (code.parse().ok()?, tests.parse().ok()?);
                let mut mixed = original.clone();
                keys.iter()
                    .for_each(|key| graft(&mut mixed, Some(&from), key));
                (mixed != original).then(|| mixed.to_string())
            }
            _ => {
                let ((code, own_tests), (_, tests)) = (self.split(code), self.split(tests));
                (own_tests != tests).then(|| format!("{code}\n{tests}"))
            }
        }
    }

    pub fn changes_definitions(&self) -> bool {
        self.role == Role::Definition
            || matches!(self.role, Role::Manifest(_)) && self.mixed(&self.new, &self.old).is_some()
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

/// `tree`, which is the other side, with the tests and check definitions of `tests`.
pub fn mix(trees: &dyn Trees, tree: &TreeId, files: &[File], tests: Side) -> Result<TreeId> {
    let mut updates: Vec<(PathBuf, Option<Version>)> = Vec::new();
    for file in files {
        let (mut blobs, mut texts) = (
            [file.change.old.clone(), file.change.new.clone()],
            [&file.old, &file.new],
        );
        if tests == Side::Old {
            blobs.reverse();
            texts.reverse();
        }
        match (file.role, blobs) {
            (Role::Test | Role::Definition, [_, wanted]) => {
                updates.push((file.path().to_owned(), wanted));
            }
            (_, [Some(kept), _]) => {
                if let Some(text) = file.mixed(texts[0], texts[1]) {
                    updates.push((
                        file.path().to_owned(),
                        Some(trees.store(text.as_bytes(), kept.mode)?),
                    ));
                }
            }
            _ => {}
        }
    }
    trees.update(tree, &updates)
}

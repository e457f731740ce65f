//! Finds a project's checks, from one table.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::domain::CheckKind::{Build, Lint, Test, Types};
use crate::domain::{Check, CheckKind};
use crate::exec::platform::find_program;
use crate::workspace::read_text;

const DEPTH_MAX: usize = 3;
const FOLDERS_MAX: usize = 300;
/// What lies in these is not one of the project's own packages.
const FOREIGN_FOLDERS: &[&str] = &[
    "node_modules",
    "target",
    "vendor",
    "third_party",
    "venv",
    "dist",
    "build",
    "test",
    "tests",
    "testdata",
    "fixtures",
    "examples",
    "docs",
    "evals",
    "fuzz",
    "__pycache__",
];

struct Row {
    toolchain: &'static str,
    kind: CheckKind,
    /// Any one of these. A sign is `file`, `file:text in it`, `script:name` in package.json, or
    /// `python-tests`; `&` joins signs that must all hold.
    signs: &'static [&'static str],
    command: &'static str,
}

const fn row(
    toolchain: &'static str,
    kind: CheckKind,
    signs: &'static [&'static str],
    command: &'static str,
) -> Row {
    Row {
        toolchain,
        kind,
        signs,
        command,
    }
}

const PYTEST_SIGNS: &[&str] = &[
    "pytest.ini",
    "pytest.toml",
    "conftest.py",
    "tests/conftest.py",
    "pyproject.toml:pytest",
    "setup.cfg:pytest",
    "tox.ini:pytest",
    "setup.py:pytest",
    "requirements.txt:pytest",
    "requirements-dev.txt:pytest",
    "python-tests:pytest",
];

/// For each toolchain and kind, the first row that fits. Make is for projects that have no other test.
const TABLE: &[Row] = &[
    row(
        "Rust",
        Lint,
        &[
            "Cargo.toml&clippy.toml",
            "Cargo.toml&.clippy.toml",
            "Cargo.toml:lints.clippy",
        ],
        "cargo clippy --all-targets",
    ),
    row(
        "Rust",
        Test,
        &["Cargo.toml:[workspace]&Cargo.toml:members"],
        "cargo test --workspace --no-fail-fast",
    ),
    row("Rust", Test, &["Cargo.toml"], "cargo test --no-fail-fast"),
    row(
        "Python",
        Lint,
        &["ruff.toml", ".ruff.toml", "pyproject.toml:[tool.ruff"],
        "ruff check --no-fix --output-format concise .",
    ),
    row(
        "Python",
        Lint,
        &[".flake8", "setup.cfg:[flake8]"],
        "{python} -m flake8 --extend-exclude .venv,venv",
    ),
    row(
        "Python",
        Types,
        &[
            "pyproject.toml:[tool.mypy]&pyproject.toml:\nfiles =",
            "mypy.ini:\nfiles =",
        ],
        "{python} -m mypy",
    ),
    row(
        "Python",
        Types,
        &["mypy.ini", ".mypy.ini", "pyproject.toml:[tool.mypy]"],
        "{python} -m mypy .",
    ),
    row(
        "Python",
        Types,
        &["pyrightconfig.json", "pyproject.toml:[tool.pyright]"],
        "pyright",
    ),
    row("Python", Test, PYTEST_SIGNS, "{python} -m pytest"),
    row(
        "Python",
        Test,
        &["manage.py:django"],
        "{python} manage.py test -v 2",
    ),
    row("Python", Test, &["python-tests"], "{unittest}"),
    row("JavaScript", Lint, &["script:lint"], "{manager} run lint"),
    row(
        "JavaScript",
        Types,
        &["script:typecheck"],
        "{manager} run typecheck",
    ),
    row(
        "JavaScript",
        Types,
        &["script:type-check"],
        "{manager} run type-check",
    ),
    row(
        "JavaScript",
        Types,
        &["tsconfig.json&package.json:\"typescript\""],
        "npx --no-install tsc --noEmit",
    ),
    row(
        "JavaScript",
        Build,
        &["script:build"],
        "{manager} run build",
    ),
    row(
        "JavaScript",
        Test,
        &["script:test&bun.lock", "script:test&bun.lockb"],
        "bun run test",
    ),
    row("JavaScript", Test, &["script:test"], "{manager} test"),
    row("JavaScript", Test, &["bun.lock", "bun.lockb"], "bun test"),
    row("Go", Lint, &["go.mod"], "go vet ./..."),
    row("Go", Build, &["go.mod"], "go build -o /dev/null ./..."),
    row("Go", Test, &["go.mod"], "go test -v ./..."),
    row("Maven", Test, &["pom.xml&mvnw"], "./mvnw -B test"),
    row("Maven", Test, &["pom.xml"], "mvn -B test"),
    row(
        "Gradle",
        Test,
        &["gradlew"],
        "./gradlew --console=plain test",
    ),
    row(
        "Gradle",
        Test,
        &["build.gradle", "build.gradle.kts"],
        "gradle --console=plain test",
    ),
    row(
        "Make",
        Test,
        &[
            "Makefile:\ntest:",
            "GNUmakefile:\ntest:",
            "makefile:\ntest:",
        ],
        "make test",
    ),
    row("Make", Test, &["Makefile:\ncheck:"], "make check"),
];
/// One command at the top tests the members too, and so those that depend on a changed one.
const COVERING: &[&str] = &[
    "cargo test --workspace",
    "mvn",
    "./mvnw",
    "gradle",
    "./gradlew",
];
const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "pyproject.toml",
    "setup.py",
    "package.json",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
];

#[derive(Debug, Default, PartialEq)]
pub struct Project {
    pub toolchains: Vec<String>,
    pub checks: Vec<Check>,
}

struct Folder {
    root: PathBuf,
    dir: PathBuf,
    names: HashSet<String>,
    texts: HashMap<String, String>,
}

pub fn detect(root: &Path) -> Project {
    let mut project = Project::default();
    let (mut queue, mut visited) = (std::collections::VecDeque::from([PathBuf::new()]), 0);
    while let Some(dir) = queue.pop_front().filter(|_| visited < FOLDERS_MAX) {
        visited += 1;
        let (mut names, mut below) = (HashSet::new(), Vec::new());
        for entry in root.join(&dir).read_dir().into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if entry.file_type().is_ok_and(|kind| kind.is_dir())
                && !name.starts_with('.')
                && !FOREIGN_FOLDERS.contains(&name.as_str())
            {
                below.push(dir.join(&name));
            }
            names.insert(name);
        }
        below.sort();
        queue.extend(
            below
                .into_iter()
                .filter(|dir| dir.iter().count() <= DEPTH_MAX && !names.contains("pyvenv.cfg")),
        );
        if visited == 1 || MANIFESTS.iter().any(|manifest| names.contains(*manifest)) {
            Folder {
                root: root.to_owned(),
                dir,
                names,
                texts: HashMap::new(),
            }
            .add_checks(&mut project);
        }
    }
    project.checks.sort_by_key(|check| check.kind);
    project
}

impl Folder {
    fn add_checks(&mut self, project: &mut Project) {
        let mut chosen: Vec<(&Row, String)> = Vec::new();
        for row in TABLE {
            let taken = chosen
                .iter()
                .any(|(other, _)| (other.toolchain, other.kind) == (row.toolchain, row.kind));
            if !taken
                && row
                    .signs
                    .iter()
                    .any(|sign| sign.split('&').all(|part| self.shows(part)))
            {
                chosen.push((row, self.fill(row.command)));
            }
        }
        let make = chosen.iter().position(|(row, _)| row.toolchain == "Make");
        let others_test = chosen
            .iter()
            .any(|(row, _)| row.kind == Test && row.toolchain != "Make");
        let make = make
            .filter(|_| others_test)
            .map(|index| chosen.remove(index).1);
        let covered = |toolchain: &str| {
            let covers = |check: &Check| {
                COVERING.iter().any(|start| {
                    check.command.starts_with(start)
                        && (toolchain == "Rust") == start.starts_with("cargo")
                })
            };
            ["Rust", "Maven", "Gradle"].contains(&toolchain)
                && project
                    .checks
                    .iter()
                    .any(|check| self.dir.starts_with(&check.dir) && covers(check))
        };
        chosen.retain(|(row, _)| !covered(row.toolchain));
        for (row, command) in chosen {
            let unittest = (command.ends_with("pytest") && self.shows("python-tests:unittest"))
                .then(|| self.fill("{unittest}"));
            let name = if self.dir.as_os_str().is_empty() {
                row.kind.to_string()
            } else {
                format!("{} {}", row.kind, self.dir.display())
            };
            let fallback = make.clone().or(unittest).filter(|_| row.kind == Test);
            project.checks.push(Check {
                name,
                kind: row.kind,
                command,
                fallback,
                dir: self.dir.clone(),
                detected: true,
                trusted: true,
            });
            if !project
                .toolchains
                .iter()
                .any(|known| known == row.toolchain)
            {
                project.toolchains.push(row.toolchain.into());
            }
        }
    }

    fn text(&mut self, name: &str) -> &str {
        let path = self.root.join(&self.dir).join(name);
        let listed = self.names.contains(name);
        let read = || {
            path.metadata()
                .is_ok_and(|m| m.is_file() && m.len() < 1 << 20)
                .then(|| read_text(&path).ok())
                .flatten()
        };
        self.texts.entry(name.to_owned()).or_insert_with(|| {
            if listed {
                format!("\n{}", read().unwrap_or_default())
            } else {
                String::new()
            }
        })
    }

    fn shows(&mut self, sign: &str) -> bool {
        match sign.split_once(':') {
            Some(("script", name)) => {
                let package: serde_json::Value =
                    serde_json::from_str(self.text("package.json")).unwrap_or_default();
                // A lint script that rewrites files is no check.
                package["scripts"][name].as_str().is_some_and(|script| {
                    !script.contains("no test specified")
                        && !script
                            .split([' ', '='])
                            .any(|word| ["--fix", "--write"].contains(&word))
                })
            }
            Some(("python-tests", style)) => self
                .python_tests()
                .iter()
                .take(3)
                .flat_map(|path| read_text(path))
                .any(|text| match style {
                    "pytest" => {
                        text.contains("import pytest")
                            || text.contains("\ndef test_")
                            || text.starts_with("def test_")
                    }
                    _ => text.contains("unittest"),
                }),
            Some((file, text)) => self.text(file).contains(text),
            None if sign == "python-tests" => !self.python_tests().is_empty(),
            None if sign.contains('/') => {
                self.names.contains("tests") && self.root.join(&self.dir).join(sign).exists()
            }
            None => self.names.contains(sign),
        }
    }

    fn python_tests(&self) -> Vec<PathBuf> {
        let base = self.root.join(&self.dir);
        let is_test = |name: &str| {
            name.ends_with(".py") && (name.starts_with("test") || name.ends_with("_test.py"))
        };
        let folders = ["tests", "test"]
            .into_iter()
            .filter(|name| self.names.contains(*name));
        let below = folders.flat_map(|name| {
            walkdir::WalkDir::new(base.join(name))
                .max_depth(2)
                .into_iter()
                .flatten()
                .take(500)
        });
        let below = below
            .filter(|entry| is_test(&entry.file_name().to_string_lossy()))
            .map(walkdir::DirEntry::into_path);
        let mut tests: Vec<_> = self
            .names
            .iter()
            .filter(|name| is_test(name))
            .map(|name| base.join(name))
            .chain(below)
            .collect();
        tests.sort();
        tests
    }

    /// Lock files and environments may lie in any folder up to the root.
    fn above(&self, name: &str) -> bool {
        self.dir
            .ancestors()
            .any(|dir| self.root.join(dir).join(name).exists())
    }

    fn fill(&self, command: &str) -> String {
        if !command.contains('{') {
            return command.to_owned();
        }
        let has = |lock: &str, program: &str| self.above(lock) && find_program(program).is_some();
        let python = match () {
            () if has("uv.lock", "uv") && self.above(".venv") => "uv run --no-sync python",
            () if has("uv.lock", "uv") => "uv run python",
            () if has("poetry.lock", "poetry") => "poetry run python",
            () => "python3",
        };
        let managers = [
            ("pnpm-lock.yaml", "pnpm"),
            ("yarn.lock", "yarn"),
            ("bun.lock", "bun"),
            ("bun.lockb", "bun"),
        ];
        let manager = managers
            .iter()
            .find(|(lock, _)| self.above(lock))
            .map_or("npm", |(_, manager)| manager);
        let base = self.root.join(&self.dir);
        // Discovery enters only folders that are packages.
        let start = ["tests", "test"].into_iter().find(|name| {
            self.python_tests()
                .iter()
                .all(|test| test.starts_with(base.join(name)))
                && !base.join(name).join("__init__.py").exists()
        });
        let unittest = format!(
            "{python} -m unittest discover -v{}",
            start.map(|name| format!(" -s {name}")).unwrap_or_default()
        );
        command
            .replace("{unittest}", &unittest)
            .replace("{python}", python)
            .replace("{manager}", manager)
    }
}

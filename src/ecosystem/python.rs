//! pytest, unittest and Django, with uv, Poetry, tox and nox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::folder::{Folder, Found, read_small};
use super::{
    BLANK, Ecosystem, Inherited, ProjectCopy, Selection, Spoiler, Tally, Variables, has_word,
    quoted, variable,
};
use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Use};

const MANIFESTS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];
const ENVIRONMENT_NAMES: &[&str] = &[".venv", "venv", "env", ".env"];
const OWN_PROGRAMS: &[&str] = &[".venv/bin", "venv/bin", "env/bin"];
const MAY_NAME_PYTEST: &[&str] = &[
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "noxfile.py",
    "setup.py",
    "requirements.txt",
    "requirements-dev.txt",
];

pub static PYTHON: Ecosystem = Ecosystem {
    name: "Python",
    manifests: &["pyproject.toml", "setup.py"],
    checks,
    package_name,
    read_results,
    narrow,
    check_variables,
    missing_program: &[
        "No module named pytest",
        "No module named mypy",
        "No module named flake8",
    ],
    sources: &["py", "pyx"],
    // Only an import writes bytecode, and we have removed what was there.
    use_of: |path| {
        if bytecode_of(path).is_empty() {
            Use::Opened
        } else {
            Use::Loaded
        }
    },
    spoiler: Spoiler::First("__import__('os').kill(0, 9)"),
    example_prompt: Some(">>> "),
    test_support: &["conftest.py"],
    definitions: &[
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
        "unittest/",
        "pytest/",
        "mypy.ini",
        ".mypy.ini",
        "ruff.toml",
        ".ruff.toml",
        ".flake8",
        "pyrightconfig.json",
    ],
    task_files: &["tox.ini"],
    manifest_keys: &[(
        "pyproject.toml",
        &[
            "tool.pytest",
            "tool.ruff",
            "tool.mypy",
            "tool.pyright",
            "tool.coverage",
            "tool.tox",
        ],
    )],
    is_installed: |folder| is_environment(folder) || super::is_named(folder, &[".tox", ".nox"]),
    // An editable install writes `_version.py`, and the package imports it.
    carried: &[
        ".python-version",
        "_version.py",
        "*.egg-info",
        "*.so",
        "*.pyd",
    ],
    caches: &[
        "__pycache__",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
        ".hypothesis",
        "*.pyc",
    ],
    always_ignored: &[".venv", ".tox", ".nox"],
    path_holders: &[
        "*.pth",
        "*.egg-link",
        "*_finder.py",
        "_editable*",
        "pyvenv.cfg",
        "direct_url.json",
    ],
    // The cache cannot tell two versions of one size and one second apart.
    forget_compiled: |path| {
        for file in bytecode_of(path) {
            _ = std::fs::remove_file(file);
        }
    },
    own_programs: OWN_PROGRAMS,
    path_variables: &[
        "PYTHONPATH",
        "VIRTUAL_ENV",
        "UV_PROJECT_ENVIRONMENT",
        "CONDA_PREFIX",
    ],
    copy_variables,
    container_variables: &["PYTHONPATH"],
    movable_caches: &[
        ("UV_CACHE_DIR", ".cache/uv"),
        ("PIP_CACHE_DIR", ".cache/pip"),
    ],
    fixed_caches: &[".cache/pypoetry/cache"],
    failure_headings: &[
        "= FAILURES =",
        "= ERRORS =",
        "\n======================================================================\n",
    ],
    idle_headings: &["warnings summary", "slowest ", "tests coverage", "= PASSES"],
    idle_lines: &[
        "PASSED *",
        "SKIPPED *",
        "XFAIL *",
        "XPASS *",
        "* ... ok",
        "* ... skipped*",
    ],
    interpreters: &["python", "python3"],
    language_servers: &["pyright-langserver --stdio", "ty server", "pylsp"],
    language_ids: &[("py", "python"), ("pyi", "python")],
    dependency_lists: &["*requirements*", "setup.cfg", "Pipfile", "environment.y*"],
    locks: &["uv.lock", "poetry.lock"],
    runner_names: &["pytest", "unittest", "tox", "nox"],
    stopping_flags: &["-x", "-f", "--exitfirst", "--failfast", "--maxfail*"],
    unknown_task: &[
        "can't open file",
        "file or directory not found",
        "ERROR: not found: ",
        "unittest.loader._FailedTest",
    ],
    preparations: &["ruff", "mypy", "flake8", "black", "pyright"],
    ..BLANK
};

pub fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

fn package_name(folder: &Folder) -> Option<String> {
    let manifest = folder.toml("pyproject.toml");
    let declared = manifest["project"]["name"].as_str();
    if let Some(name) = declared.or(manifest["tool"]["poetry"]["name"].as_str()) {
        return Some(name.to_owned());
    }
    let setup = folder.text("setup.py");
    let (_, rest) = setup.split_once("name=")?;
    rest.split(['"', '\'']).nth(1).map(str::to_owned)
}

fn interpreter(folder: &Folder) -> &'static str {
    let uses = |lock: &str, program: &str| folder.has_above(lock) && folder.has_program(program);
    if uses("uv.lock", "uv") && folder.has_above(".venv") {
        "uv run --no-sync python"
    } else if uses("uv.lock", "uv") {
        "uv run python"
    } else if uses("poetry.lock", "poetry") {
        "poetry run python"
    } else {
        "python3"
    }
}

fn checks(folder: &Folder) -> Vec<Found> {
    let python = interpreter(folder);
    let configures = |tool: &str| folder.mentions("pyproject.toml", &format!("[tool.{tool}"));
    let mut checks = Vec::new();
    let mut add = |kind, program: &str, command: String| {
        let found = Found::new(kind, command);
        // uv and Poetry may keep their programs anywhere.
        if python == "python3" {
            checks.push(found.needing(program, folder, OWN_PROGRAMS));
        } else {
            checks.push(found);
        }
    };
    if folder.has_any(&["ruff.toml", ".ruff.toml"]) || configures("ruff") {
        let command = "ruff check --no-fix --output-format concise .";
        add(CheckKind::Lint, "ruff", command.into());
    } else if folder.has(".flake8") || folder.mentions("setup.cfg", "[flake8]") {
        let command = format!("{python} -m flake8 --extend-exclude .venv,venv");
        add(CheckKind::Lint, "flake8", command);
    }
    if folder.has_any(&["mypy.ini", ".mypy.ini"]) || configures("mypy]") {
        let lists_files = ["pyproject.toml", "mypy.ini"]
            .iter()
            .any(|name| folder.has_line(name, "files ="));
        let files = if lists_files { "" } else { " ." };
        add(CheckKind::Types, "mypy", format!("{python} -m mypy{files}"));
    } else if folder.has("pyrightconfig.json") || configures("pyright]") {
        add(CheckKind::Types, "pyright", "pyright".into());
    }
    checks.extend(test_check(folder, python));
    checks
}

/// tox and nox make environments from the network, so they come last.
fn test_check(folder: &Folder, python: &str) -> Option<Found> {
    let files = test_files(folder);
    let samples: Vec<String> = files.iter().take(3).map(|path| read_small(path)).collect();
    let is_pytest_style = |text: &String| {
        text.contains("import pytest") || text.lines().any(|line| line.starts_with("def test_"))
    };
    let uses_pytest = folder.has_any(&[
        "pytest.ini",
        "pytest.toml",
        "conftest.py",
        "tests/conftest.py",
    ]) || MAY_NAME_PYTEST
        .iter()
        .any(|name| folder.mentions(name, "pytest"))
        || samples.iter().any(is_pytest_style);
    if uses_pytest {
        let mut found = Found::test(format!("{python} -m pytest"));
        found.fallback = if samples.iter().any(|text| text.contains("unittest")) {
            Some(unittest(folder, python, &files))
        } else {
            session_runner(folder)
        };
        Some(found)
    } else if folder.mentions("manage.py", "django") {
        Some(Found::test(format!("{python} manage.py test -v 2")))
    } else if samples
        .iter()
        .any(|text| text.contains("unittest") || text.contains("TestCase"))
    {
        Some(Found::test(unittest(folder, python, &files)))
    } else {
        session_runner(folder).map(Found::test)
    }
}

fn session_runner(folder: &Folder) -> Option<String> {
    if folder.mentions("tox.ini", "[testenv")
        || folder.has("tox.toml")
        || folder.mentions("pyproject.toml", "[tool.tox")
    {
        return Some("tox -e py".into());
    }
    let mut sessions = ["tests", "test", "unit"].into_iter();
    let session = sessions.find(|name| folder.has_line("noxfile.py", &format!("def {name}(")))?;
    Some(format!("nox -R -s {session}"))
}

fn test_files(folder: &Folder) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for pattern in ["test*.py", "*_test.py"] {
        files.extend(
            folder
                .matching(pattern)
                .map(|name| folder.path().join(name)),
        );
        files.extend(folder.files_in("tests", pattern));
        files.extend(folder.files_in("test", pattern));
    }
    files
}

fn unittest(folder: &Folder, python: &str, files: &[PathBuf]) -> String {
    let command = format!("{python} -m unittest discover -v");
    for name in ["tests", "test"] {
        let start = folder.path().join(name);
        // Discovery enters only folders that are packages.
        if files.iter().all(|file| file.starts_with(&start)) && !start.join("__init__.py").exists()
        {
            return format!("{command} -s {name}");
        }
    }
    command
}

fn check_variables(report: &Path, inherited: Inherited) -> Variables {
    let own = inherited("PYTEST_ADDOPTS").unwrap_or_default();
    let report = quoted(&report.to_string_lossy());
    // No failure may keep the other tests from running, not even a module that does not load.
    let options =
        format!("--tb=short --continue-on-collection-errors {own} --maxfail=0 --junitxml={report}");
    vec![
        variable("PYTEST_ADDOPTS", options),
        variable("PYTHONDONTWRITEBYTECODE", ""),
    ]
}

fn narrow(selection: &Selection) -> Option<String> {
    let Selection { command, names, .. } = *selection;

    if has_word(command, "-k") || !selection.has_only_identifiers() {
        return None;
    }
    if has_word(command, "pytest") {
        Some(format!("{command} -k {}", quoted(&names.join(" or "))))
    } else if has_word(command, "unittest") || command.contains("manage.py test") {
        Some(format!("{command} -k {}", names.join(" -k ")))
    } else {
        None
    }
}

fn read_results(output: &str, tally: &mut Tally) {
    read_unittest(output, tally);
    // pytest names its tests in a report, and closes with `3 passed, 1 failed in 2s`.
    for line in output.lines().map(|line| line.trim_matches(['=', ' '])) {
        if line.starts_with("no tests ran") {
            tally.state(0, 0, 0);
        } else if line.starts_with(|c: char| c.is_ascii_digit())
            && let Some((counts, time)) = line.rsplit_once(" in ")
            && time.starts_with(|c: char| c.is_ascii_digit())
            && time.contains('s')
        {
            tally.state_words(counts);
        }
    }
}

fn read_unittest(output: &str, tally: &mut Tally) {
    let mut found = BTreeMap::new();
    let mut running = None;
    let mut total = None;
    let mut has_ended = false;
    for line in output.lines() {
        if let Some(rest) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")) {
            found.extend(unittest_id(rest).map(|id| (id, Failed)));
        } else if let Some(id) = unittest_id(line) {
            found.insert(id.clone(), Passed);
            running = Some(id);
        }
        let result = line.rsplit(" ... ").next().unwrap_or(line);
        if (result.starts_with("skipped ") || result == "expected failure")
            && let Some(id) = running.take()
        {
            found.insert(id, Skipped);
        }
        if let Some(rest) = line.strip_prefix("Ran ")
            && let Some((number, _)) = rest.split_once(" test")
            && rest.contains(" in ")
        {
            total = number.parse::<u32>().ok();
        } else if ["OK", "FAILED", "NO TESTS RAN"]
            .iter()
            .any(|word| line.starts_with(word))
            && let Some(total) = total.take()
        {
            state_counts(line, total as usize, tally);
            has_ended = true;
        }
    }
    // Without its closing line, the runner died on the way.
    if has_ended {
        tally.tests.extend(found);
    }
}

/// From a line such as `FAILED (failures=1, skipped=2)`.
fn state_counts(line: &str, total: usize, tally: &mut Tally) {
    let mut failed = 0;
    let mut skipped = 0;
    for part in line.split(['(', ')', ',']) {
        let Some((name, number)) = part.trim().split_once('=') else {
            continue;
        };
        // Failed subtests can outnumber the tests.
        let number = number.parse().unwrap_or(0).min(total - failed - skipped);
        match name {
            "skipped" | "expected failures" => skipped += number,
            _ => failed += number,
        }
    }
    tally.state(total, failed, skipped);
}

/// `name (module.Class.name)`, or before Python 3.11 `name (module.Class)`.
fn unittest_id(line: &str) -> Option<String> {
    let (name, rest) = line.split_once(" (")?;
    let (place, _) = rest.split_once(')')?;
    let is_path = |text: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|c| c.is_alphanumeric() || "_.".contains(c))
    };
    let group = place
        .strip_suffix(name)
        .unwrap_or(place)
        .trim_end_matches('.');
    (is_path(name) && is_path(place) && place.contains('.')).then(|| format!("{group}::{name}"))
}

fn bytecode_of(source: &Path) -> Vec<PathBuf> {
    let stem = source.file_stem().unwrap_or_default().to_string_lossy();
    let pattern = format!("{stem}.*.pyc");
    let entries = source.with_file_name("__pycache__").read_dir();
    let files = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    files
        .filter(|file| super::is_named(file, [&pattern.as_str()]))
        .collect()
}

fn copy_variables(copy: &ProjectCopy) -> Variables {
    let mut variables = Vec::new();
    let mut candidates = Vec::new();
    let mut sources = Vec::new();
    for package in copy.packages {
        candidates.extend(ENVIRONMENT_NAMES.iter().map(|name| package.join(name)));
        if MANIFESTS.iter().any(|name| package.join(name).exists()) {
            sources.push(import_root(package));
        }
    }
    let mut environment = candidates.into_iter().find(|folder| is_environment(folder));
    // An environment outside the project may hold an editable install of the checkout.
    if environment.is_none() && copy.root != copy.origin && !sources.is_empty() {
        variables.push(copy.prepend("PYTHONPATH", &sources));
    }
    if environment.is_none() && (copy.inherited)("VIRTUAL_ENV").is_none() {
        environment = poetry_environment(copy.origin);
    }
    if let Some(folder) = environment {
        variables.push(copy.prepend("PATH", &[folder.join("bin")]));
        variables.push(variable("VIRTUAL_ENV", folder.display()));
    }
    variables
}

fn import_root(package: &Path) -> PathBuf {
    let is_importable = |entry: std::fs::DirEntry| {
        let path = entry.path();
        path.extension() == Some("py".as_ref()) || path.join("__init__.py").exists()
    };
    for name in ["src", "lib", "python"] {
        let folder = package.join(name);
        let mut entries = folder.read_dir().into_iter().flatten().flatten();
        if !folder.join("__init__.py").exists() && entries.any(is_importable) {
            return folder;
        }
    }
    package.to_owned()
}

/// Poetry names an environment after the project's path, so a copy would get an empty one.
fn poetry_environment(origin: &Path) -> Option<PathBuf> {
    // A project's own plugins and settings could make Poetry run its code outside the sandbox.
    let has_own_settings = origin.join(".poetry").exists() || origin.join("poetry.toml").exists();
    if !origin.join("poetry.lock").exists() || has_own_settings {
        return None;
    }
    let output = Command::new("poetry")
        .args(["--no-plugins", "env", "info", "--path"])
        .current_dir(origin)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    let folder = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim());
    is_environment(&folder).then_some(folder)
}

//! Python, with pytest, unittest or Django, and uv, Poetry, tox or nox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Use};
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::patterns::is_named;
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::tally::Tally;
use crate::ecosystem::variables::{Inherited, ProjectCopy, VariableList, variable};

/// A folder with one of these can be installed as a package.
const INSTALLABLE_SIGNS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];
/// The usual names of a virtual environment.
const ENVIRONMENT_NAMES: &[&str] = &[".venv", "venv", "env", ".env"];
/// The interpreter of a project that uses neither uv nor Poetry.
const PLAIN_PYTHON: &str = "python3";
const OWN_PROGRAMS: &[&str] = &[".venv/bin", "venv/bin", "env/bin"];
/// A project that uses pytest is likely to name it in one of these.
const MAY_NAME_PYTEST: &[&str] = &[
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "noxfile.py",
    "setup.py",
    "requirements.txt",
    "requirements-dev.txt",
];

pub const ECOSYSTEM: Ecosystem = Ecosystem {
    name: "Python",
    manifests: &["pyproject.toml", "setup.py"],
    foreign_folders: &["venv", "__pycache__"],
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
    breaking_line: BreakingLine::First("__import__('os').kill(0, 9)"),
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
    is_installed: |folder| is_environment(folder) || is_named(folder, &[".tox", ".nox"]),
    is_scaffolding: |folder, file| {
        is_environment(folder) && !file.iter().any(|part| part == "site-packages")
    },
    marks_itself_generated: is_environment,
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
    // Bytecode counts as fresh if the source has the same size and was saved in the same second.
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

/// Whether the folder is a virtual environment.
fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists()
}

fn package_name(folder: &ProjectFolder) -> Option<String> {
    let manifest = folder.toml("pyproject.toml");
    let declared = manifest["project"]["name"].as_str();
    if let Some(name) = declared.or(manifest["tool"]["poetry"]["name"].as_str()) {
        return Some(name.to_owned());
    }
    let setup = folder.text("setup.py");
    let (_, rest) = setup.split_once("name=")?;
    rest.split(['"', '\'']).nth(1).map(str::to_owned)
}

/// The command that starts Python in the project's environment.
fn interpreter(folder: &ProjectFolder) -> &'static str {
    let uses = |lock: &str, program: &str| folder.has_above(lock) && folder.has_program(program);
    if uses("uv.lock", "uv") && folder.has_above(".venv") {
        "uv run --no-sync python"
    } else if uses("uv.lock", "uv") {
        "uv run python"
    } else if uses("poetry.lock", "poetry") {
        "poetry run python"
    } else {
        PLAIN_PYTHON
    }
}

fn checks(folder: &ProjectFolder) -> Vec<FoundCheck> {
    let python = interpreter(folder);
    let configures = |tool: &str| folder.mentions("pyproject.toml", &format!("[tool.{tool}"));
    let mut checks = Vec::new();
    let mut add = |kind, program: &str, command: String| {
        let found = FoundCheck::new(kind, command);
        // uv and Poetry may keep their programs anywhere.
        if python == PLAIN_PYTHON {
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
    if let Some(found) = test_check(folder, python) {
        checks.push(found);
    }
    checks
}

/// tox and nox make environments from the network, so they come last.
fn test_check(folder: &ProjectFolder, python: &str) -> Option<FoundCheck> {
    let files = test_files(folder);
    let samples: Vec<String> = files.iter().take(3).map(|path| read_small(path)).collect();
    let a_sample_has = |sign: &str| samples.iter().any(|text| text.contains(sign));
    if uses_pytest(folder, &samples) {
        let mut found = FoundCheck::test(format!("{python} -m pytest"));
        found.fallback = if a_sample_has("unittest") {
            Some(unittest(folder, python, &files))
        } else {
            session_runner(folder)
        };
        Some(found)
    } else if folder.mentions("manage.py", "django") {
        Some(FoundCheck::test(format!("{python} manage.py test -v 2")))
    } else if a_sample_has("unittest") || a_sample_has("TestCase") {
        Some(FoundCheck::test(unittest(folder, python, &files)))
    } else {
        session_runner(folder).map(FoundCheck::test)
    }
}

/// `samples` are the texts of a few test files.
fn uses_pytest(folder: &ProjectFolder, samples: &[String]) -> bool {
    let own_files = [
        "pytest.ini",
        "pytest.toml",
        "conftest.py",
        "tests/conftest.py",
    ];
    let is_pytest_style = |text: &String| {
        text.contains("import pytest") || text.lines().any(|line| line.starts_with("def test_"))
    };
    folder.has_any(&own_files)
        || MAY_NAME_PYTEST
            .iter()
            .any(|name| folder.mentions(name, "pytest"))
        || samples.iter().any(is_pytest_style)
}

/// The command for tox or nox, if the project is set up for one.
fn session_runner(folder: &ProjectFolder) -> Option<String> {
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

fn test_files(folder: &ProjectFolder) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for pattern in ["test*.py", "*_test.py"] {
        for name in folder.matching(pattern) {
            files.push(folder.path().join(name));
        }
        files.extend(folder.files_in("tests", pattern));
        files.extend(folder.files_in("test", pattern));
    }
    files
}

/// The command with which unittest finds these test files.
fn unittest(folder: &ProjectFolder, python: &str, files: &[PathBuf]) -> String {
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

fn check_variables(report: &Path, inherited: Inherited) -> VariableList {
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

fn narrow(selection: &TestSelection) -> Option<String> {
    let TestSelection { command, names, .. } = *selection;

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
    // What a test prints can put its result on a later line than its name.
    let mut running = None;
    let mut total = None;
    let mut has_ended = false;
    for line in output.lines() {
        if let Some(rest) = line.strip_prefix("FAIL: ").or(line.strip_prefix("ERROR: ")) {
            if let Some(id) = unittest_id(rest) {
                found.insert(id, Failed);
            }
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

/// Adds the counts in a line such as `FAILED (failures=1, skipped=2)`.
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

/// The id in `name (module.Class.name)`, or before Python 3.11 `name (module.Class)`.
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
    if !is_path(name) || !is_path(place) || !place.contains('.') {
        return None;
    }
    Some(format!("{group}::{name}"))
}

/// The files in `__pycache__` that were compiled from this source file.
fn bytecode_of(source: &Path) -> Vec<PathBuf> {
    let stem = source.file_stem().unwrap_or_default().to_string_lossy();
    let pattern = format!("{stem}.*.pyc");
    let Ok(entries) = source.with_file_name("__pycache__").read_dir() else {
        return Vec::new();
    };
    let mut files = Vec::new();
    for entry in entries.flatten() {
        let file = entry.path();
        if is_named(&file, [&pattern.as_str()]) {
            files.push(file);
        }
    }
    files
}

/// Activates the copy's virtual environment. Without one, it puts the copy's sources first.
fn copy_variables(copy: &ProjectCopy) -> VariableList {
    let mut variables = Vec::new();
    let mut candidates = Vec::new();
    let mut sources = Vec::new();
    for package in copy.packages {
        candidates.extend(ENVIRONMENT_NAMES.iter().map(|name| package.join(name)));
        if INSTALLABLE_SIGNS
            .iter()
            .any(|name| package.join(name).exists())
        {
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

/// The folder that has to be on `PYTHONPATH` for the package to be imported.
fn import_root(package: &Path) -> PathBuf {
    let is_importable = |entry: std::fs::DirEntry| {
        let path = entry.path();
        path.extension() == Some("py".as_ref()) || path.join("__init__.py").exists()
    };
    for name in ["src", "lib", "python"] {
        let folder = package.join(name);
        if !folder.join("__init__.py").exists()
            && let Ok(entries) = folder.read_dir()
            && entries.flatten().any(is_importable)
        {
            return folder;
        }
    }
    package.to_owned()
}

/// The checkout's environment. Poetry names one after the project's path, so a copy would get an
/// empty one.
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
    if is_environment(&folder) {
        Some(folder)
    } else {
        None
    }
}

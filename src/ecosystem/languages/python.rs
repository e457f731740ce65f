//! Python, with pytest, unittest or Django, and uv, Poetry, tox or nox.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use url::Url;

use crate::domain::TestStatus::{Failed, Passed, Skipped};
use crate::domain::{CheckKind, Use};
use crate::ecosystem::addresses::{anonymous, urls_in};
use crate::ecosystem::description::{BLANK, BreakingLine, Ecosystem, TestSelection};
use crate::ecosystem::folder::ProjectFolder;
use crate::ecosystem::formats::{sift_lines, sift_toml, sift_yaml, verbatim};
use crate::ecosystem::found::FoundCheck;
use crate::ecosystem::patterns::is_named;
use crate::ecosystem::registry::{
    FileHosts, LoginScope, Registry, RegistryQuery, StatedLogin, basic, registries_in,
};
use crate::ecosystem::shell::{has_word, quoted};
use crate::ecosystem::sieve::{
    NO_SETTINGS, PLACEHOLDER, Sieve, StatedSetting, ToolSettings, value_of,
};
use crate::ecosystem::small_file::read_small;
use crate::ecosystem::tally::Tally;
use crate::ecosystem::user_setup::UserSetup;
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
    is_installed: |folder| {
        is_environment(folder)
            || is_named(folder, &[".tox", ".nox", ".pixi"])
            || folder.join("conda-meta").is_dir()
    },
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
        "UV_PROJECT",
        "PIXI_PROJECT_ROOT",
        "PIXI_PROJECT_MANIFEST",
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
    locks: &["uv.lock", "poetry.lock", "pixi.lock"],
    runner_names: &["pytest", "unittest", "tox", "nox"],
    stopping_flags: &["-x", "-f", "--exitfirst", "--failfast", "--maxfail*"],
    unknown_task: &[
        "can't open file",
        "file or directory not found",
        "ERROR: not found: ",
        "unittest.loader._FailedTest",
    ],
    preparations: &["ruff", "mypy", "flake8", "black", "pyright"],
    toolchain_places: &[
        "$PYENV_ROOT|~/.pyenv",
        "$UV_PYTHON_INSTALL_DIR|$XDG_DATA_HOME/uv/python",
        "$UV_TOOL_DIR|$XDG_DATA_HOME/uv/tools",
        "$PIPX_HOME|$XDG_DATA_HOME/pipx",
        "~/.local/pipx",
        "$XDG_DATA_HOME/pypoetry/venv",
        "$XDG_CACHE_HOME/pypoetry/virtualenvs",
        "$VIRTUAL_ENV",
        "$PYTHONHOME",
        "$PYTHONPATH",
        "$PYTHONUSERBASE/lib",
        "$CONDA_PREFIX",
        "$CONDA_EXE/../..",
        "$CONDA_ENVS_PATH",
        "~/.conda/envs",
        "$MAMBA_EXE",
        "$MAMBA_ROOT_PREFIX/envs|~/micromamba/envs",
        "$PIXI_HOME/envs|~/.pixi/envs",
    ],
    layered_caches: &[
        "$CONDA_PKGS_DIRS",
        "$CONDA_EXE/../../pkgs",
        "~/.conda/pkgs",
        "$MAMBA_ROOT_PREFIX/pkgs|~/micromamba/pkgs",
        "$PIXI_CACHE_DIR|$XDG_CACHE_HOME/rattler",
        "$XDG_CACHE_HOME/pypoetry/artifacts",
        "$XDG_CACHE_HOME/pdm",
        "$XDG_DATA_HOME/virtualenv",
    ],
    settings_files: &[
        PIP_SETTINGS,
        UV_SETTINGS,
        CONDA_SETTINGS,
        ToolSettings {
            places: &["~/.python-version", "$XDG_CONFIG_HOME/uv/.python-version"],
            sift: verbatim,
            ..NO_SETTINGS
        },
    ],
    placeholders: &[
        ("$uv_index_*_password", PLACEHOLDER),
        ("$uv_index_*_username", PLACEHOLDER),
    ],
    registry_keys: &[
        "index_url",
        "extra_index_url",
        "find_links",
        "*.index_url",
        "*.extra_index_url",
        "*.find_links",
        "index.*.url",
        "$pip_*index_url",
        "$pip_find_links",
        "$uv_*index_url",
        "$uv_index",
        "$uv_default_index",
        "$uv_find_links",
        "channels",
        "default_channels",
        "channel_alias",
        "custom_channels.*",
        "$conda_channels",
        "$conda_channel_alias",
    ],
    certificate_keys: &[
        "*.cert",
        "$pip_cert",
        "ssl_verify",
        "$conda_ssl_verify",
        "$mamba_ssl_verify",
        "$requests_ca_bundle",
    ],
    cache_keys: &["cache_dir", "*.cache_dir", "pkgs_dirs"],
    harmless_variables,
    registry_queries: &[
        PIP_QUERY,
        PIP_MODULE_QUERY,
        UV_QUERY,
        CONDA_QUERY,
        MICROMAMBA_QUERY,
    ],
    logins,
    authority_variables: &["PIP_CERT", "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"],
    // With a proxy of its own, pip would ignore `NO_PROXY`. It takes an empty value for none.
    hindering_variables: &["UV_NO_SYNC"],
    proxy_variables: |_| {
        vec![
            variable("PIP_PROXY", ""),
            // A layer over the cache is another filesystem, so uv would warn at every install.
            variable("UV_LINK_MODE", "copy"),
            variable("PIP_DISABLE_PIP_VERSION_CHECK", "1"),
        ]
    },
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
    // uv takes the new dates of a copy for changes, and would build the project again.
    if let Some(folder) = &environment
        && let Ok(inner) = folder.strip_prefix(copy.root)
        && copy.root != copy.origin
        && is_environment(&copy.origin.join(inner))
    {
        variables.push(variable("UV_NO_SYNC", "1"));
    }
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

const PIP_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$PIP_CONFIG_FILE",
        "$XDG_CONFIG_HOME/pip/pip.conf",
        "~/.pip/pip.conf",
        "~/Library/Application Support/pip/pip.conf",
        "/etc/pip.conf",
        "$XDG_CONFIG_DIRS/pip/pip.conf|/etc/xdg/pip/pip.conf",
    ],
    sift: sift_pip,
    kept: &[
        "*index_url",
        "*.find_links",
        "*.no_index",
        "*.trusted_host",
        "*timeout",
        "*.retries",
        "*cache_dir",
        "*_binary",
        "*.pre",
        "*.user",
        "*.require_*",
        "*.break_system_packages",
        "*.root_user_action",
        "*.disable_pip_version_check",
        "*.no_build_isolation",
        "*.progress_bar",
    ],
    ..NO_SETTINGS
};

const UV_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$UV_CONFIG_FILE",
        "$XDG_CONFIG_HOME/uv/uv.toml",
        "$XDG_CONFIG_DIRS/uv/uv.toml|/etc/xdg/uv/uv.toml",
        "/etc/uv/uv.toml",
    ],
    sift: sift_toml,
    kept: &[
        "*index_url",
        "*find_links",
        "*no_index",
        "*index_strategy",
        "index.*.url",
        "index.*.name",
        "index.*.default",
        "index.*.explicit",
        "index.*.format",
        "allow_insecure_host",
        "cache_dir",
        "no_cache",
        "offline",
        "concurrent_*",
        "python_preference",
        "python_downloads",
        "*link_mode",
        "*compile_bytecode",
        "*exclude_newer*",
        "*resolution",
        "*prerelease",
        "*no_build*",
        "*_binary",
        "pip.system",
        "pip.break_system_packages",
    ],
    ..NO_SETTINGS
};

const CONDA_SETTINGS: ToolSettings = ToolSettings {
    places: &[
        "$CONDARC",
        "$MAMBARC",
        "~/.condarc",
        "~/.mambarc",
        "~/.conda/.condarc",
        "~/.conda/condarc",
        "$XDG_CONFIG_HOME/conda/.condarc",
        "$XDG_CONFIG_HOME/conda/condarc",
        "$CONDA_EXE/../../.condarc",
        "$PATH/../.condarc",
        "/etc/conda/.condarc",
        "/etc/conda/condarc",
    ],
    sift: |text, sieve| {
        let text = without_channel_tokens(text, &mut sieve.secrets);
        sift_yaml(&text, sieve)
    },
    kept: &[
        "channels",
        "default_channels",
        "channel_alias",
        "channel_priority",
        "custom_channels.*",
        "custom_multichannels.*",
        "mirrored_channels.*",
        "envs_dirs",
        "pkgs_dirs",
        "pinned_packages",
        "solver",
        "subdir",
        "offline",
        "always_yes",
        "auto_activate*",
        "auto_update_conda",
    ],
    ..NO_SETTINGS
};

/// The help names the index that is in force, even the built-in one, but masks its password.
const PIP_QUERY: RegistryQuery = RegistryQuery {
    program: "pip",
    script: "exec 2>/dev/null; pip config list; COLUMNS=2000 pip install --help",
    read: read_pip,
};

const PIP_MODULE_QUERY: RegistryQuery = RegistryQuery {
    program: "python3",
    script: "exec 2>/dev/null; pip --version >/dev/null && exit
python3 -m pip config list; COLUMNS=2000 python3 -m pip install --help",
    read: read_pip,
};

/// With nothing to resolve, uv only prints its indexes.
const UV_QUERY: RegistryQuery = RegistryQuery {
    program: "uv",
    script: "uv pip compile - --offline --no-cache --no-header --color never \
--emit-index-url --emit-find-links </dev/null 2>/dev/null",
    read: |output| registries_in(output, Some(WHEEL_HOSTS)),
};

const CONDA_QUERY: RegistryQuery = RegistryQuery {
    program: "conda",
    script: "CONDA_OFFLINE=true conda info --json 2>/dev/null",
    read: read_channels,
};

const MICROMAMBA_QUERY: RegistryQuery = RegistryQuery {
    program: "micromamba",
    script: "micromamba info --offline --json 2>/dev/null",
    read: read_channels,
};

const WHEEL_HOSTS: FileHosts = FileHosts {
    sample: "pip/",
    accept: "application/vnd.pypi.simple.v1+json, text/html;q=0.5",
    is_listing: |path| {
        let name = path.strip_suffix('/').unwrap_or_default();
        !name.is_empty() && !name.contains('/')
    },
    read: read_file_links,
};

/// A line that is indented deeper than its key goes on with the value.
fn sift_pip(text: &str, sieve: &mut Sieve) -> Option<String> {
    let mut joined = String::new();
    let mut key_indent = usize::MAX;
    for line in text.lines() {
        let content = line.trim_start();
        if content.is_empty() || content.starts_with(['#', ';']) {
            continue;
        }
        let indent = line.len() - content.len();
        if indent > key_indent {
            joined.push(' ');
        } else {
            joined.push('\n');
            key_indent = if content.starts_with('[') {
                usize::MAX
            } else {
                indent
            };
        }
        joined.push_str(content);
    }
    Some(sift_lines(&joined, &['=', ':'], sieve))
}

/// A channel's token is a part of its path, as in `https://host/t/TOKEN/channel`.
fn without_channel_tokens(text: &str, secrets: &mut Vec<String>) -> String {
    let mut result = text.to_owned();
    for url in urls_in(text) {
        if let Some(rest) = url.path().strip_prefix("/t/") {
            let token = rest.split('/').next().unwrap_or(rest);
            result = result.replace(&format!("/t/{token}"), "");
            secrets.push(token.to_owned());
        }
    }
    result
}

fn harmless_variables(setup: &UserSetup) -> VariableList {
    let mut variables = Vec::new();
    let mut sieve = Sieve::default();
    for name in ["CONDA_CHANNELS", "CONDA_CHANNEL_ALIAS"] {
        if let Some(value) = (setup.variable)(name)
            && value.contains("/t/")
        {
            let value = without_channel_tokens(&value, &mut sieve.secrets);
            variables.push(variable(name, sieve.clean(&value)));
        }
    }
    variables
}

fn read_pip(output: &str) -> Vec<Registry> {
    let mut registries = Vec::new();
    let mut stated = Vec::new();
    let mut in_force = None;
    for line in output.lines() {
        if line.contains("--index-url <")
            && let Some((_, default)) = line.split_once("(default")
        {
            in_force = urls_in(default).first().map(anonymous);
        } else if let Some((key, value)) = line.split_once('=') {
            if key.ends_with(".index-url") {
                stated.extend(urls_in(value));
            } else if key.ends_with(".extra-index-url") || key.ends_with(".find-links") {
                registries.extend(registries_in(value, Some(WHEEL_HOSTS)));
            }
        }
    }
    if let Some(url) = in_force {
        stated.retain(|other| anonymous(other) == url);
        if stated.is_empty() {
            stated.push(url);
        }
    }
    for url in stated {
        registries.push(Registry::new(url, Some(WHEEL_HOSTS)));
    }
    registries
}

fn read_channels(output: &str) -> Vec<Registry> {
    let info: serde_json::Value = serde_json::from_str(output).unwrap_or_default();
    let mut registries = registries_in(&info["channels"].to_string(), None);
    for registry in &mut registries {
        // One login is enough for all of a channel, and the settings have it.
        registry.url = anonymous(&registry.url);
    }
    registries
}

/// The files in a page of the simple index, which is JSON or HTML.
fn read_file_links(page: &str) -> Vec<Url> {
    let mut links = Vec::new();
    let listing: serde_json::Value = serde_json::from_str(page).unwrap_or_default();
    if listing.is_null() {
        links = anchor_targets(page);
    } else if let Some(files) = listing["files"].as_array() {
        links.extend(files.iter().filter_map(|file| file["url"].as_str()));
    }
    let mut urls = Vec::new();
    for link in links {
        if let Ok(url) = Url::parse(link)
            && matches!(url.scheme(), "http" | "https")
        {
            urls.push(url);
        }
    }
    urls
}

/// The `href` of each `<a>`. Quotes are followed, as a package's author words some attributes.
fn anchor_targets(page: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    let mut rest = page;
    while let Some((_, tag)) = rest.split_once('<') {
        let is_anchor = tag.split(char::is_whitespace).next() == Some("a");
        rest = tag;
        while let Some(at) = rest.find(['>', '"', '\'']) {
            let before = &rest[..at];
            let mark = &rest[at..at + 1];
            rest = &rest[at + 1..];
            if mark == ">" {
                break;
            }
            let Some((value, after)) = rest.split_once(mark) else {
                return targets;
            };
            if is_anchor && before.split_whitespace().next_back() == Some("href=") {
                targets.push(value);
            }
            rest = after;
        }
    }
    targets
}

/// uv finds the login of an index in variables that have the index's name.
fn logins(stated: &[StatedSetting]) -> Vec<StatedLogin> {
    let mut indexes = Vec::new();
    for (at, setting) in stated.iter().enumerate() {
        if setting.is_any(&["$uv_index", "$uv_default_index"]) {
            indexes.extend(
                setting
                    .value
                    .split_whitespace()
                    .filter_map(|word| word.split_once('=')),
            );
        } else if let Some(number) = setting.between("index.", ".name") {
            // Each file numbers its indexes from zero, so the nearest URL is the one.
            let key = format!("index.{number}.url");
            let urls = stated.iter().enumerate().filter(|other| other.1.key == key);
            if let Some((_, url)) = urls.min_by_key(|other| other.0.abs_diff(at)) {
                indexes.push((setting.value.as_str(), url.value.as_str()));
            }
        }
    }
    let mut logins = Vec::new();
    for (name, address) in indexes {
        let name = name.replace('.', "_");
        let user = value_of(stated, &format!("$uv_index_{name}_username"));
        let password = value_of(stated, &format!("$uv_index_{name}_password"));
        if user.is_none() && password.is_none() {
            continue;
        }
        let authorization = basic(user.unwrap_or_default(), password.unwrap_or_default());
        for url in urls_in(address) {
            logins.push(LoginScope::below(url.as_str()).with(authorization.clone()));
            let server = url.origin().ascii_serialization();
            logins.push(LoginScope::Below(server).with(authorization.clone()));
        }
    }
    logins
}

//! The variables that make a project's tools use a copy of it, not the user's checkout.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::relocate;

/// They can point into the checkout.
const PATH_VARIABLES: &[&str] = &[
    "PATH",
    "PYTHONPATH",
    "VIRTUAL_ENV",
    "NODE_PATH",
    "GOBIN",
    "GOWORK",
    "UV_PROJECT_ENVIRONMENT",
    "CONDA_PREFIX",
];
const ENVIRONMENT_NAMES: &[&str] = &[".venv", "venv", "env", ".env"];
const PYTHON_MANIFESTS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg"];

/// `root` is the copy, and `packages` are the folders in it that hold a project.
pub fn project_variables(
    origin: &Path,
    root: &Path,
    packages: &[PathBuf],
    inherited: impl Fn(&str) -> Option<String>,
) -> Vec<(String, String)> {
    let moved =
        |name: &str| inherited(name).map(|value| relocate(&value, origin, root).unwrap_or(value));
    let mut variables: Vec<(String, String)> = PATH_VARIABLES
        .iter()
        .filter_map(|name| Some((name.to_string(), relocate(&inherited(name)?, origin, root)?)))
        .collect();
    let mut prepend = |name: &str, folders: Vec<PathBuf>| {
        let list = folders
            .iter()
            .map(|folder| folder.display().to_string())
            .chain(moved(name))
            .collect::<Vec<_>>()
            .join(":");
        variables.extend((!folders.is_empty()).then(|| (name.to_owned(), list)));
    };
    let folders = || {
        packages
            .iter()
            .map(|package| root.join(package).components().collect::<PathBuf>())
    };
    let own = folders()
        .flat_map(|folder| ENVIRONMENT_NAMES.iter().map(move |name| folder.join(name)))
        .find(|folder| folder.join("pyvenv.cfg").exists());
    let environment = own
        .clone()
        .or_else(|| poetry_environment(origin).filter(|_| inherited("VIRTUAL_ENV").is_none()));
    prepend(
        "PATH",
        environment
            .iter()
            .map(|folder| folder.join("bin"))
            .collect(),
    );
    // An environment outside the project may hold an editable install of the checkout. This comes first.
    if own.is_none() && root != origin {
        let projects = folders().filter(|folder| {
            PYTHON_MANIFESTS
                .iter()
                .any(|manifest| folder.join(manifest).exists())
        });
        let sources = projects.map(|folder| {
            ["src", "lib", "python"]
                .map(|name| folder.join(name))
                .into_iter()
                .find(|inner| holds_packages(inner))
                .unwrap_or(folder)
        });
        prepend("PYTHONPATH", sources.collect());
    }
    variables
        .extend(environment.map(|folder| ("VIRTUAL_ENV".to_owned(), folder.display().to_string())));
    // Copies that share a target folder would run each other's binaries.
    if root != origin && shares_cargo_target(&inherited) {
        variables.extend(
            ["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"]
                .map(|name| (name.to_owned(), root.join("target").display().to_string())),
        );
    }
    variables
}

fn holds_packages(folder: &Path) -> bool {
    let is_python = |entry: std::fs::DirEntry| {
        entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "py")
            || entry.path().join("__init__.py").exists()
    };
    !folder.join("__init__.py").exists()
        && folder
            .read_dir()
            .is_ok_and(|entries| entries.flatten().any(is_python))
}

/// Poetry names an environment after the project's path, so a copy would get an empty one.
fn poetry_environment(origin: &Path) -> Option<PathBuf> {
    // A project's own plugins and settings could make Poetry run its code outside the sandbox.
    (origin.join("poetry.lock").exists()
        && !origin.join(".poetry").exists()
        && !origin.join("poetry.toml").exists())
    .then_some(())?;
    let output = Command::new("poetry")
        .args(["--no-plugins", "env", "info", "--path"])
        .current_dir(origin)
        .stdin(Stdio::null())
        .output()
        .ok()?;
    Some(PathBuf::from(String::from_utf8(output.stdout).ok()?.trim()))
        .filter(|folder| folder.join("pyvenv.cfg").exists())
}

fn shares_cargo_target(inherited: &impl Fn(&str) -> Option<String>) -> bool {
    let home = inherited("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(Path::new(&inherited("HOME")?).join(".cargo")));
    let settings = home
        .and_then(|home| std::fs::read_to_string(home.join("config.toml")).ok())
        .unwrap_or_default();
    [
        "CARGO_TARGET_DIR",
        "CARGO_BUILD_TARGET_DIR",
        "CARGO_BUILD_BUILD_DIR",
    ]
    .iter()
    .any(|name| inherited(name).is_some())
        || settings.contains("target-dir")
        || settings.contains("build-dir")
}

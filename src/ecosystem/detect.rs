//! Finds a project's packages, their checks, and which depends on which.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::description::{BLANK, Ecosystem};
use super::files::marks_itself_generated;
use super::folder::{ProjectFolder, SearchedProject};
use super::found::{FoundCheck, Members};
use super::languages::{ALL, every};
use super::patterns::fits;
use super::task_runners;
use crate::domain::{Check, CheckKind};

const DEPTH_MAX: usize = 3;
const FOLDERS_MAX: usize = 300;
/// What lies in these is not one of the project's own packages. Each ecosystem adds its
/// `foreign_folders`.
const FOREIGN_FOLDERS: &[&str] = &[
    "vendor",
    "third_party",
    "third-party",
    "deps",
    "external",
    "dist",
    "build",
    "test",
    "tests",
    "testdata",
    "fixtures",
    "templates",
    "examples",
    "docs",
    "evals",
    "fuzz",
];

/// What [`detect`] finds.
#[derive(Debug, Default, PartialEq)]
pub struct DetectedProject {
    /// The names of the ecosystems that have a check here.
    pub toolchains: Vec<String>,
    /// Cheap ones first.
    pub checks: Vec<Check>,
    /// Those of `checks` that are only advisory, and whose program is not installed.
    pub uninstalled: Vec<Check>,
}

/// A folder as one ecosystem sees it. A folder with two languages is two packages.
struct Package {
    /// `BLANK` for a package whose only check is that of a task runner.
    ecosystem: &'static Ecosystem,
    /// Relative to the root.
    dir: PathBuf,
    name: Option<String>,
    /// The text of its manifests.
    manifests: String,
    checks: Vec<FoundCheck>,
}

/// Finds the checks of the project at `root`. Programs are looked for on `search_path`.
pub fn detect(root: &Path, search_path: &[PathBuf]) -> DetectedProject {
    let packages = find_packages(root, search_path);
    let mut project = DetectedProject::default();
    for package in &packages {
        let depends_on = dependencies(package, &packages);
        for found in &package.checks {
            let check = package.check(found, &depends_on);
            if found.lacks.is_some() && check.is_advisory() {
                project.uninstalled.push(check.clone());
            }
            project.checks.push(check);
        }
        let name = package.ecosystem.name.to_owned();
        if !package.checks.is_empty() && !name.is_empty() && !project.toolchains.contains(&name) {
            project.toolchains.push(name);
        }
    }
    project.checks.sort_by_key(|check| check.kind);
    project
}

/// Searches breadth first, so that a package comes before those below it.
fn find_packages(root: &Path, search_path: &[PathBuf]) -> Vec<Package> {
    let project = SearchedProject {
        root,
        search_path,
        ci: Default::default(),
    };
    let mut packages = Vec::new();
    let mut queue = VecDeque::from([PathBuf::new()]);
    for _ in 0..FOLDERS_MAX {
        let Some(dir) = queue.pop_front() else { break };
        let (folder, below) = read_folder(&project, dir);
        queue.extend(below);
        let here = packages_in(&folder, &packages);
        packages.extend(here);
    }
    packages
}

/// The folder, and those in it that may hold packages.
fn read_folder<'a>(
    project: &'a SearchedProject,
    dir: PathBuf,
) -> (ProjectFolder<'a>, Vec<PathBuf>) {
    let path = project.root.join(&dir);
    let mut names = BTreeSet::new();
    let mut below = Vec::new();
    if let Ok(entries) = path.read_dir() {
        for entry in entries.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if !is_foreign(&name) && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                below.push(dir.join(&name));
            }
            names.insert(name);
        }
    }
    below.sort();
    let is_too_deep = dir.iter().count() >= DEPTH_MAX;
    if !below.is_empty() && (is_too_deep || marks_itself_generated(&path)) {
        below.clear();
    }
    let folder = ProjectFolder {
        project,
        dir,
        names,
        texts: Default::default(),
    };
    (folder, below)
}

fn is_foreign(name: &str) -> bool {
    name.starts_with('.')
        || FOREIGN_FOLDERS.contains(&name)
        || every(|ecosystem| ecosystem.foreign_folders).any(|foreign| *foreign == name)
}

/// The packages in this folder, but for those that the checks of an `earlier` one cover.
fn packages_in(folder: &ProjectFolder, earlier: &[Package]) -> Vec<Package> {
    let is_root = folder.dir.as_os_str().is_empty();
    // One pass picks out the few manifests, so that no ecosystem goes through a large folder.
    let patterns: Vec<&str> = every(|ecosystem| ecosystem.manifests).copied().collect();
    let names: Vec<&String> = folder
        .names
        .iter()
        .filter(|name| fits_any(name, &patterns))
        .collect();
    let mut here = Vec::new();
    for &ecosystem in ALL {
        let mut manifests = Vec::new();
        for name in &names {
            if fits_any(name, ecosystem.manifests) {
                manifests.push(folder.text(name));
            }
        }
        // Every ecosystem is asked about the root, where a project may have tests and no manifest.
        if manifests.is_empty() && !is_root {
            continue;
        }
        if earlier.iter().any(|above| above.covers(ecosystem, folder)) {
            continue;
        }
        here.push(Package {
            ecosystem,
            dir: folder.dir.clone(),
            name: (ecosystem.package_name)(folder),
            manifests: manifests.concat(),
            checks: (ecosystem.checks)(folder),
        });
    }
    if !here.is_empty() {
        add_task_runner(folder, &mut here);
    }
    here
}

fn fits_any(name: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| fits(name, pattern))
}

/// A task runner often installs or deploys as well as testing. So its task is only the fallback of
/// a language's own test command, and a check of its own only where there is no such command.
fn add_task_runner(folder: &ProjectFolder, here: &mut Vec<Package>) {
    for package in here.iter_mut() {
        for found in &mut package.checks {
            if found.kind == CheckKind::Test {
                if let Some(command) = task_runners::test_target(folder) {
                    found.fallback = Some(command);
                }
                return;
            }
        }
    }
    if let Some(command) = task_runners::test_command(folder) {
        here.push(Package {
            ecosystem: &BLANK,
            dir: folder.dir.clone(),
            name: None,
            manifests: String::new(),
            checks: vec![FoundCheck::test(command)],
        });
    }
}

/// The folders of the other packages that `package` needs, directly or through others.
fn dependencies(package: &Package, packages: &[Package]) -> Vec<PathBuf> {
    let mut needed = vec![package];
    let mut next = 0;
    while let Some(&dependent) = needed.get(next) {
        next += 1;
        for other in packages {
            let is_new = !needed.iter().any(|known| std::ptr::eq(*known, other));
            if is_new && dependent.refers_to(other) {
                needed.push(other);
            }
        }
    }
    let mut folders = BTreeSet::new();
    for other in needed {
        if other.dir != package.dir {
            folders.insert(other.dir.clone());
        }
    }
    folders.into_iter().collect()
}

impl Package {
    /// Whether its checks also cover that ecosystem's package in `folder`.
    fn covers(&self, ecosystem: &Ecosystem, folder: &ProjectFolder) -> bool {
        self.ecosystem.name == ecosystem.name
            && folder.dir.starts_with(&self.dir)
            && self
                .checks
                .iter()
                .any(|found| found.members == Members::Covered)
    }

    /// Whether its manifests hold the other's name, or a relative path to it.
    fn refers_to(&self, other: &Self) -> bool {
        if self.ecosystem.name == other.ecosystem.name
            && let Some(name) = &other.name
            && self.manifests_hold(name)
        {
            return true;
        }
        match other.dir.file_name() {
            Some(folder) => self.manifests_hold(&format!("../{}", folder.to_string_lossy())),
            None => false,
        }
    }

    /// Whether `name` stands in its manifests whole, and not as a part of a longer name.
    fn manifests_hold(&self, name: &str) -> bool {
        let is_part_of_a_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
        self.manifests.match_indices(name).any(|(at, _)| {
            let before = &self.manifests[..at];
            let after = &self.manifests[at + name.len()..];
            !before.ends_with(is_part_of_a_name) && !after.starts_with(is_part_of_a_name)
        })
    }

    fn check(&self, found: &FoundCheck, depends_on: &[PathBuf]) -> Check {
        let mut name = found.kind.to_string();
        if !self.dir.as_os_str().is_empty() {
            name = format!("{name} {}", self.dir.display());
        }
        Check {
            name,
            kind: found.kind,
            command: found.command.clone(),
            fallback: found.fallback.clone(),
            dir: self.dir.clone(),
            detected: true,
            trusted: true,
            standing: found.standing,
            script: found.script.clone(),
            sources: source_endings(self.ecosystem),
            depends_on: depends_on.to_vec(),
        }
    }
}

/// How the names of the files end that an ecosystem's checks are built from.
fn source_endings(ecosystem: &Ecosystem) -> Vec<String> {
    let mut endings = Vec::new();
    for extension in ecosystem.sources {
        endings.push(format!(".{extension}"));
    }
    for name in ecosystem.manifests.iter().chain(ecosystem.build_files) {
        endings.push(name.trim_start_matches('*').to_owned());
    }
    endings
}

//! Finds a project's packages, their checks, and which depends on which.

use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use super::files::fits;
use super::folder::{Checkout, Folder, Found, Members};
use super::{ALL, Ecosystem, runners};
use crate::domain::{Check, CheckKind};

const DEPTH_MAX: usize = 3;
const FOLDERS_MAX: usize = 300;
/// What lies in these is not one of the project's own packages.
const FOREIGN_FOLDERS: &[&str] = &[
    "node_modules",
    "target",
    "vendor",
    "third_party",
    "third-party",
    "deps",
    "external",
    "subprojects",
    "venv",
    "dist",
    "build",
    "build-check",
    "_build",
    "test",
    "tests",
    "testdata",
    "fixtures",
    "templates",
    "examples",
    "docs",
    "evals",
    "fuzz",
    "__pycache__",
];

#[derive(Debug, Default, PartialEq)]
pub struct Project {
    pub toolchains: Vec<String>,
    /// Cheap ones first.
    pub checks: Vec<Check>,
    /// Those of `checks` that decide nothing, and whose program is not installed.
    pub uninstalled: Vec<Check>,
}

struct Package {
    ecosystem: &'static Ecosystem,
    dir: PathBuf,
    name: Option<String>,
    /// The text of its manifests.
    manifests: String,
    checks: Vec<Found>,
}

pub fn detect(root: &Path, search_path: &[PathBuf]) -> Project {
    let checkout = Checkout {
        root,
        search_path,
        ci: Default::default(),
    };
    let mut packages = Vec::new();
    let mut queue = VecDeque::from([PathBuf::new()]);
    for _ in 0..FOLDERS_MAX {
        let Some(dir) = queue.pop_front() else { break };
        let (folder, below) = list(&checkout, dir);
        queue.extend(below);
        add_packages(&folder, &mut packages);
    }
    let mut project = Project::default();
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

/// The folder, and those in it that may hold packages.
fn list<'a>(checkout: &'a Checkout, dir: PathBuf) -> (Folder<'a>, Vec<PathBuf>) {
    let path = checkout.root.join(&dir);
    let mut names = BTreeSet::new();
    let mut below = Vec::new();
    for entry in path.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_foreign = name.starts_with('.') || FOREIGN_FOLDERS.contains(&name.as_str());
        if !is_foreign && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            below.push(dir.join(&name));
        }
        names.insert(name);
    }
    below.sort();
    if dir.iter().count() >= DEPTH_MAX || !below.is_empty() && super::marks_itself_generated(&path)
    {
        below.clear();
    }
    let folder = Folder {
        checkout,
        dir,
        names,
        texts: Default::default(),
    };
    (folder, below)
}

fn add_packages(folder: &Folder, packages: &mut Vec<Package>) {
    let is_root = folder.dir.as_os_str().is_empty();
    let patterns: Vec<&str> = super::every(|one| one.manifests).copied().collect();
    let is_a_manifest = |name: &&String| patterns.iter().any(|pattern| fits(name, pattern));
    let names: Vec<&String> = folder.names.iter().filter(is_a_manifest).collect();
    let mut here = Vec::new();
    for ecosystem in ALL {
        let mut manifests = Vec::new();
        for name in &names {
            if ecosystem
                .manifests
                .iter()
                .any(|manifest| fits(name, manifest))
            {
                manifests.push(folder.text(name));
            }
        }
        let is_covered = packages.iter().any(|above| above.covers(ecosystem, folder));
        if is_covered || manifests.is_empty() && !is_root {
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
        add_runner(folder, &mut here);
    }
    packages.extend(here);
}

/// A task runner often installs or deploys as well, so the language's own test command comes first.
fn add_runner(folder: &Folder, here: &mut Vec<Package>) {
    let checks = here.iter_mut().flat_map(|package| &mut package.checks);
    let mut tests: Vec<_> = checks
        .filter(|found| found.kind == CheckKind::Test)
        .collect();
    if let Some(first) = tests.first_mut() {
        if let Some(command) = runners::test_target(folder) {
            first.fallback = Some(command);
        }
    } else if let Some(command) = runners::test_command(folder) {
        here.push(Package {
            ecosystem: &runners::RUNNERS,
            dir: folder.dir.clone(),
            name: None,
            manifests: String::new(),
            checks: vec![Found::test(command)],
        });
    }
}

/// The folders of the packages that it needs, directly or through others.
fn dependencies(package: &Package, packages: &[Package]) -> Vec<PathBuf> {
    let mut needed = vec![package];
    let mut next = 0;
    while let Some(&user) = needed.get(next) {
        next += 1;
        for other in packages {
            let is_new = !needed.iter().any(|known| std::ptr::eq(*known, other));
            if is_new && user.names(other) {
                needed.push(other);
            }
        }
    }
    let folders: BTreeSet<_> = needed.iter().map(|needed| &needed.dir).collect();
    let others = folders.into_iter().filter(|dir| **dir != package.dir);
    others.cloned().collect()
}

impl Package {
    fn covers(&self, ecosystem: &Ecosystem, folder: &Folder) -> bool {
        std::ptr::eq(self.ecosystem, ecosystem)
            && folder.dir.starts_with(&self.dir)
            && self
                .checks
                .iter()
                .any(|found| found.members == Members::Covered)
    }

    /// Whether its manifests hold the other's name, or a relative path to it.
    fn names(&self, other: &Self) -> bool {
        let is_part_of_a_name = |c: char| c.is_alphanumeric() || "-_".contains(c);
        let holds = |text: &str| {
            self.manifests.match_indices(text).any(|(at, _)| {
                !self.manifests[..at].ends_with(is_part_of_a_name)
                    && !self.manifests[at + text.len()..].starts_with(is_part_of_a_name)
            })
        };
        let is_kin = std::ptr::eq(self.ecosystem, other.ecosystem);
        let by_name = is_kin && other.name.as_deref().is_some_and(holds);
        let folder = other.dir.file_name().map(|name| name.to_string_lossy());
        by_name || folder.is_some_and(|folder| holds(&format!("../{folder}")))
    }

    fn check(&self, found: &Found, depends_on: &[PathBuf]) -> Check {
        let mut name = found.kind.to_string();
        if !self.dir.as_os_str().is_empty() {
            name = format!("{name} {}", self.dir.display());
        }
        let mut sources = Vec::new();
        if !self.ecosystem.name.is_empty() {
            let Ecosystem {
                sources: extensions,
                manifests,
                build_files,
                ..
            } = self.ecosystem;
            sources.extend(extensions.iter().map(|extension| format!(".{extension}")));
            for name in manifests.iter().chain(*build_files) {
                sources.push(name.trim_start_matches('*').to_owned());
            }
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
            sources,
            depends_on: depends_on.to_vec(),
        }
    }
}

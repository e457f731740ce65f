//! What a path is, by what all ecosystems say of it.

use std::path::Path;

use super::{ALL, BuildFolder, Ecosystem, every};

/// Marks a folder of build output, for any tool.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// Whether the file's name fits one of the patterns, in which one or two `*` stand for anything.
pub fn is_named<'a>(path: &Path, patterns: impl IntoIterator<Item = &'a &'a str>) -> bool {
    let Some(name) = path.file_name().and_then(|name| name.to_str()) else {
        return false;
    };
    patterns.into_iter().any(|pattern| fits(name, pattern))
}

pub fn fits(name: &str, pattern: &str) -> bool {
    // Most names part from the pattern at once.
    if !pattern.starts_with('*') && name.as_bytes().first() != pattern.as_bytes().first() {
        return false;
    }
    let Some((start, rest)) = pattern.split_once('*') else {
        return name == pattern;
    };
    let Some(name) = name.strip_prefix(start) else {
        return false;
    };
    match rest.strip_suffix('*') {
        Some(middle) => name.contains(middle),
        None => name.ends_with(rest),
    }
}

/// `None` for a file that is no source code.
pub fn of_source(path: &Path) -> Option<&'static Ecosystem> {
    let extension = path.extension()?.to_str()?;
    let mut ecosystems = ALL.into_iter();
    ecosystems.find(|ecosystem| ecosystem.sources.contains(&extension))
}

/// Also for a script without an extension.
pub fn of_code(path: &Path, text: &str) -> Option<&'static Ecosystem> {
    if let Some(ecosystem) = of_source(path) {
        return Some(ecosystem);
    }
    let first_line = text.strip_prefix("#!")?.lines().next()?;
    let words: Vec<&str> = first_line.split(['/', ' ']).collect();
    let runs_it = |ecosystem: &&Ecosystem| {
        ecosystem
            .interpreters
            .iter()
            .any(|name| words.contains(name))
    };
    ALL.into_iter().find(runs_it)
}

/// Keeps the folders of our own builds out of the user's `git status`.
pub fn hide_builds(package: &Path) {
    let folder = package.join(super::c::BUILD);
    if folder.symlink_metadata().is_ok_and(|found| found.is_dir())
        && let Ok(mut file) = std::fs::File::create_new(folder.join(".gitignore"))
    {
        _ = std::io::Write::write_all(&mut file, b"*\n");
    }
}

pub fn is_manifest(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.manifests))
}

pub fn lists_dependencies(path: &Path) -> bool {
    let is_a_list = |part: &Path| is_named(part, every(|ecosystem| ecosystem.dependency_lists));
    is_manifest(path) || path.ancestors().take(2).any(is_a_list)
}

pub fn is_build_file(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.build_files))
}

pub fn cache_names() -> impl Iterator<Item = &'static &'static str> {
    every(|ecosystem| ecosystem.caches).chain(&[".DS_Store"])
}

/// Never worth a question or a checkpoint.
pub fn is_cache(path: &Path) -> bool {
    is_named(path, cache_names())
}

pub fn always_ignored() -> impl Iterator<Item = &'static &'static str> {
    every(|ecosystem| ecosystem.always_ignored).chain(&[".env", ".env.local"])
}

/// Whether a package manager fills this absolute path.
pub fn is_installed(path: &Path) -> bool {
    ALL.iter().any(|ecosystem| (ecosystem.is_installed)(path))
}

/// Whether this file in an installed folder is no part of any package.
pub fn is_scaffolding(folder: &Path, file: &Path) -> bool {
    super::python::is_environment(folder) && !file.iter().any(|part| part == "site-packages")
}

pub fn is_lock(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.locks))
}

pub fn build_folder(path: &Path) -> Option<BuildFolder> {
    ALL.iter()
        .find_map(|ecosystem| (ecosystem.build_folder)(path))
}

/// Whether a copy of the project needs this absolute, ignored path to build warm and offline.
pub fn is_dependency(path: &Path) -> bool {
    is_lock(path)
        || is_named(path, every(|ecosystem| ecosystem.carried))
        || is_installed(path)
        || matches!(build_folder(path), Some(BuildFolder::Movable { .. }))
}

/// Whether it lies in something that is a dependency by its name alone.
pub fn has_dependency_name(path: &Path) -> bool {
    path.iter().any(|part| {
        is_lock(part.as_ref()) || every(|ecosystem| ecosystem.carried).any(|name| part == *name)
    })
}

/// Virtual environments and build folders say what they are.
pub fn marks_itself_generated(folder: &Path) -> bool {
    folder.join(CACHE_TAG).exists() || super::python::is_environment(folder)
}

/// Whether a build can make this folder again, with no download.
pub fn is_build_output(folder: &Path) -> bool {
    !is_installed(folder) && (folder.join(CACHE_TAG).is_file() || build_folder(folder).is_some())
}

/// Whether no one edits what is in this folder by hand.
pub fn is_rebuilt(folder: &Path) -> bool {
    marks_itself_generated(folder)
        || build_folder(folder).is_some()
        || folder.ends_with(super::javascript::MODULES)
}

pub fn forget_compiled(path: &Path) {
    if let Some(ecosystem) = of_source(path) {
        (ecosystem.forget_compiled)(path);
    }
}

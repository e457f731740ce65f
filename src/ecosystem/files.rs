//! Says what kind of file or folder a path is, by asking every ecosystem.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use super::description::{BuildFolder, Ecosystem};
use super::languages::{ALL, every};
use super::patterns::is_named;

/// Marks a folder of build output, for any tool.
const CACHE_TAG: &str = "CACHEDIR.TAG";

/// The ecosystem of a source file, by its extension. `None` for any other file.
pub fn of_source(path: &Path) -> Option<&'static Ecosystem> {
    let extension = path.extension()?.to_str()?;
    let mut ecosystems = ALL.iter().copied();
    ecosystems.find(|ecosystem| ecosystem.sources.contains(&extension))
}

/// Like [`of_source`], but it also knows a script by the `#!` line of its text.
pub fn of_code(path: &Path, text: &str) -> Option<&'static Ecosystem> {
    if let Some(ecosystem) = of_source(path) {
        return Some(ecosystem);
    }
    let first_line = text.strip_prefix("#!")?.lines().next()?;
    let words: Vec<&str> = first_line.split(['/', ' ']).collect();
    let mut ecosystems = ALL.iter().copied();
    ecosystems.find(|ecosystem| {
        words
            .iter()
            .any(|word| ecosystem.interpreters.contains(word))
    })
}

/// Keeps the folders of our own builds out of the user's `git status`.
pub fn hide_builds(package: &Path) {
    for ecosystem in ALL {
        let Some(name) = ecosystem.own_build_folder else {
            continue;
        };
        let folder = package.join(name);
        if folder.symlink_metadata().is_ok_and(|found| found.is_dir())
            && let Ok(mut file) = File::create_new(folder.join(".gitignore"))
        {
            _ = file.write_all(b"*\n");
        }
    }
}

/// Whether this file makes its folder a package.
pub fn is_manifest(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.manifests))
}

/// Whether this file is a manifest or a list of dependencies, or lies in a folder of such lists.
pub fn lists_dependencies(path: &Path) -> bool {
    let is_a_list = |part: &Path| is_named(part, every(|ecosystem| ecosystem.dependency_lists));
    is_manifest(path) || path.ancestors().take(2).any(is_a_list)
}

/// Whether this file lists what is built, as a Makefile does.
pub fn is_build_file(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.build_files))
}

/// The patterns that [`is_cache`] looks for.
pub fn cache_names() -> impl Iterator<Item = &'static &'static str> {
    every(|ecosystem| ecosystem.caches).chain(&[".DS_Store"])
}

/// Whether tools make this again by themselves, so that it is not worth a question or a checkpoint.
pub fn is_cache(path: &Path) -> bool {
    is_named(path, cache_names())
}

/// Names that count as ignored, even where the project forgot to ignore them.
pub fn always_ignored() -> impl Iterator<Item = &'static &'static str> {
    every(|ecosystem| ecosystem.always_ignored).chain(&[".env", ".env.local"])
}

/// Whether a package manager fills this absolute path.
pub fn is_installed(path: &Path) -> bool {
    ALL.iter().any(|ecosystem| (ecosystem.is_installed)(path))
}

/// Whether this file in an installed folder is no part of any package.
pub fn is_scaffolding(folder: &Path, file: &Path) -> bool {
    ALL.iter()
        .any(|ecosystem| (ecosystem.is_scaffolding)(folder, file))
}

/// Whether a package manager notes in this file what it has chosen.
pub fn is_lock(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.locks))
}

/// `None` unless this is the folder of a build that notices every change to its sources.
pub fn build_folder(path: &Path) -> Option<BuildFolder> {
    ALL.iter()
        .find_map(|ecosystem| (ecosystem.build_folder)(path))
}

/// Whether a copy of the project needs this absolute, ignored path to build quickly and offline.
pub fn is_dependency(path: &Path) -> bool {
    is_lock(path)
        || is_named(path, every(|ecosystem| ecosystem.carried))
        || is_installed(path)
        || matches!(build_folder(path), Some(BuildFolder::Movable { .. }))
}

/// Whether some part of the path names a dependency. It does not look at the disk.
pub fn has_dependency_name(path: &Path) -> bool {
    path.iter().any(|part| {
        is_lock(part.as_ref()) || every(|ecosystem| ecosystem.carried).any(|name| part == *name)
    })
}

/// Whether a file in this folder says that it is generated, as in virtual environments and builds.
pub fn marks_itself_generated(folder: &Path) -> bool {
    folder.join(CACHE_TAG).exists()
        || ALL
            .iter()
            .any(|ecosystem| (ecosystem.marks_itself_generated)(folder))
}

/// Whether a build can make this folder again, with no download.
pub fn is_build_output(folder: &Path) -> bool {
    !is_installed(folder) && (folder.join(CACHE_TAG).is_file() || build_folder(folder).is_some())
}

/// Whether no one edits what is in this folder by hand.
pub fn is_rebuilt(folder: &Path) -> bool {
    marks_itself_generated(folder)
        || build_folder(folder).is_some()
        || every(|ecosystem| ecosystem.generated_folders).any(|name| folder.ends_with(name))
}

/// Removes the compiled forms of a source file that its tools would not see are stale.
pub fn forget_compiled(path: &Path) {
    if let Some(ecosystem) = of_source(path) {
        (ecosystem.forget_compiled)(path);
    }
}

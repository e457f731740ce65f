//! What a path is, by what all ecosystems say of it.

use std::path::Path;

use super::{ALL, BuildFolder, Ecosystem, every};

const PROSE_EXTENSIONS: &[&str] = &["md", "markdown", "mdx", "rst", "adoc", "rdoc"];
const PROSE_NAMES: &[&str] = &[
    "README",
    "LICENSE",
    "LICENCE",
    "COPYING",
    "NOTICE",
    "AUTHORS",
    "CHANGES",
    "CHANGELOG",
    "NEWS",
    "HISTORY",
    "CONTRIBUTORS",
    "TODO",
    "NOTES",
];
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

pub fn is_prose(path: &Path) -> bool {
    let extension = path.extension().unwrap_or("txt".as_ref());
    if extension != "txt" {
        return PROSE_EXTENSIONS.iter().any(|prose| extension == *prose);
    }
    let stem = path.file_stem().unwrap_or_default();
    PROSE_NAMES
        .iter()
        .any(|name| stem.eq_ignore_ascii_case(name))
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

pub fn build_folder(path: &Path) -> Option<BuildFolder> {
    ALL.iter()
        .find_map(|ecosystem| (ecosystem.build_folder)(path))
}

/// Whether a copy of the project needs this absolute, ignored path to build warm and offline.
pub fn is_dependency(path: &Path) -> bool {
    is_named(path, every(|ecosystem| ecosystem.carried))
        || is_installed(path)
        || matches!(build_folder(path), Some(BuildFolder::Movable { .. }))
}

/// Whether it lies in something that is a dependency by its name alone.
pub fn has_dependency_name(path: &Path) -> bool {
    path.iter()
        .any(|part| every(|ecosystem| ecosystem.carried).any(|name| part == *name))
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

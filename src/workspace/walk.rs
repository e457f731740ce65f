//! Walks the files that belong to a project, as opposed to what is ignored.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::scanner::FILE_BYTES_MAX;
use crate::ecosystem::{always_ignored, is_cache, marks_itself_generated};

fn is_noise(name: &OsStr) -> bool {
    name == ".git" || is_cache(name.as_ref()) || always_ignored().any(|noise| name == *noise)
}

/// Hidden files count; ignored ones do not, with or without a repository.
pub fn walker(root: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(root);
    // A stray ignore file above the project, such as in a home folder, says nothing about it.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    builder
        .hidden(false)
        .require_git(in_repository)
        .parents(in_repository);
    builder.filter_entry(|entry| entry.depth() == 0 || !is_noise(entry.file_name()));
    builder
}

/// The topmost ignored paths at or below `target`, caches aside, for a search that has no scanner.
pub fn ignored_paths(root: &Path, target: &Path) -> Vec<PathBuf> {
    if target.symlink_metadata().is_err() || target.ancestors().any(is_cache) {
        return Vec::new();
    }
    let mut builder = walker(root);
    let along = target.to_owned();
    builder.ignore(false).filter_entry(move |entry| {
        let path = entry.path();
        let is_folder = entry.file_type().is_some_and(|kind| kind.is_dir());
        let fits = || {
            if is_folder {
                !marks_itself_generated(path)
            } else {
                entry.metadata().is_ok_and(|m| m.len() <= FILE_BYTES_MAX)
            }
        };
        (path.starts_with(&along) || along.starts_with(path))
            && !is_noise(entry.file_name())
            && fits()
    });
    let saved: HashSet<PathBuf> = builder
        .build()
        .flatten()
        .map(ignore::DirEntry::into_path)
        .collect();
    if !saved.contains(target) {
        return vec![target.to_owned()];
    }
    let folders = saved
        .iter()
        .filter(|path| path.starts_with(target) && !path.is_symlink());
    let entries = folders
        .flat_map(|folder| folder.read_dir())
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    let mut missing: Vec<_> = entries
        .filter(|path| !saved.contains(path) && !is_cache(path) && *path != root.join(".git"))
        .collect();
    missing.sort();
    missing
}

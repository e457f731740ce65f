//! Tells the files that belong to a project from the ignored ones, without a scanner.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;

use super::blob::FILE_BYTES_MAX;
use super::disk::{entries_of, remove_tree};
use crate::ecosystem::{always_ignored, is_build_output, is_cache, marks_itself_generated};

/// Whether a name is ignored in every project.
fn is_noise(name: &OsStr) -> bool {
    name == ".git" || is_cache(name.as_ref()) || always_ignored().any(|noise| name == *noise)
}

/// Walks a project's files. Hidden ones count; ignored ones do not, with or without a repository.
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

/// The topmost ignored paths at or below `target`, caches aside.
pub fn ignored_paths(root: &Path, target: &Path) -> Vec<PathBuf> {
    if target.symlink_metadata().is_err() || target.ancestors().any(is_cache) {
        return Vec::new();
    }
    let held = held_paths(root, target);
    if !held.contains(target) {
        return vec![target.to_owned()];
    }
    let mut ignored = Vec::new();
    for folder in &held {
        if !folder.starts_with(target) || folder.is_symlink() {
            continue;
        }
        for entry in entries_of(folder) {
            let path = entry.path();
            if !held.contains(&path) && !is_cache(&path) && path != root.join(".git") {
                ignored.push(path);
            }
        }
    }
    ignored.sort();
    ignored
}

/// The files and folders that a checkpoint would hold, on the way to `target` and below it.
fn held_paths(root: &Path, target: &Path) -> HashSet<PathBuf> {
    let target = target.to_owned();
    let mut builder = walker(root);
    // Checkpoints follow git, which reads no `.ignore` files.
    builder.ignore(false);
    builder.filter_entry(move |entry| {
        let path = entry.path();
        let is_on_the_way = path.starts_with(&target) || target.starts_with(path);
        if !is_on_the_way || is_noise(entry.file_name()) {
            return false;
        }
        if entry.file_type().is_some_and(|kind| kind.is_dir()) {
            !marks_itself_generated(path)
        } else {
            entry
                .metadata()
                .is_ok_and(|file| file.len() <= FILE_BYTES_MAX)
        }
    });
    let entries = builder.build().flatten();
    entries.map(ignore::DirEntry::into_path).collect()
}

/// Removes the ignored paths that a build can make again.
pub fn remove_build_output(workdir: &Path) -> anyhow::Result<()> {
    for path in ignored_paths(workdir, workdir) {
        if is_build_output(&path) {
            remove_tree(&path)?;
        }
    }
    Ok(())
}

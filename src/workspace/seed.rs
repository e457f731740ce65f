//! Gives a copy of a project the ignored files that it needs to build: dependencies, warm build
//! output, and whatever `.worktreeinclude` names.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use walkdir::{DirEntry, WalkDir};

use super::disk::in_parallel;
use crate::ecosystem::{self, BuildFolder};
use crate::text::read_text;

/// A larger file is not searched for the project's path.
const SCRIPT_BYTES_MAX: u64 = 1 << 20;
/// Beyond this, a cold build is likely to be quicker than the copy.
const BUILD_OUTPUT_BYTES_MAX: u64 = 8 << 30;

pub fn is_dependency(root: &Path, path: &Path) -> bool {
    ecosystem::is_dependency(&root.join(path))
}

/// Which of the ignored paths, or of the files below them, a worktree gets.
pub fn wanted<'a>(root: &Path, ignored: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let patterns = read_text(&root.join(".worktreeinclude")).unwrap_or_default();
    let mut builder = GitignoreBuilder::new(root);
    for line in patterns.lines() {
        _ = builder.add_line(None, line.trim());
    }
    let include = builder.build().unwrap_or_else(|_| Gitignore::empty());
    let included =
        |path: &Path| include.matched_path_or_any_parents(path, root.join(path).is_dir());
    let mut wanted = Vec::new();
    for path in ignored {
        let rule = included(path);
        // A line with `!` in front keeps a dependency out.
        if rule.is_ignore() || (is_dependency(root, path) && !rule.is_whitelist()) {
            wanted.push(path.clone());
            continue;
        }
        if !patterns
            .lines()
            .any(|pattern| may_match_below(pattern, path))
        {
            continue;
        }
        for entry in WalkDir::new(root.join(path)).into_iter().flatten() {
            if !entry.file_type().is_dir()
                && let Ok(file) = entry.path().strip_prefix(root)
                && included(file).is_ignore()
            {
                wanted.push(file.to_owned());
            }
        }
    }
    wanted
}

fn may_match_below(pattern: &str, folder: &Path) -> bool {
    let path = Path::new(pattern.trim().trim_start_matches('/'));
    path.starts_with(folder) || pattern.contains("**")
}

/// Copies these paths from the project at `from` to its copy at `to`. Build output that would not
/// work in another place stays behind.
pub fn copy<'a>(
    from: &Path,
    to: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
    notes: &mut Vec<String>,
) -> Result<()> {
    for path in paths {
        let source = from.join(path);
        let build = ecosystem::build_folder(&source);
        let left_out: &[&str] = match build {
            Some(BuildFolder::Fixed) => continue,
            Some(BuildFolder::Movable { without }) => without,
            None => &[],
        };
        let (folders, files) = folders_and_files(&source, left_out);
        if build.is_some() && size_of_files(&files) > BUILD_OUTPUT_BYTES_MAX {
            notes.push(format!(
                "{} is over {} GB, so the first build starts cold.",
                path.display(),
                BUILD_OUTPUT_BYTES_MAX >> 30
            ));
            continue;
        }
        let moved = |path: &Path| to.join(path.strip_prefix(from).unwrap_or(path));
        fs::create_dir_all(moved(&source).parent().unwrap_or(to))?;
        for folder in &folders {
            fs::create_dir_all(moved(folder.path()))?;
        }
        let results = in_parallel(&files, |file| {
            copy_file(file.path(), &moved(file.path()), from, to)
        });
        for result in results {
            if let Err(error) = &result
                && matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists
                )
            {
                continue;
            }
            result.with_context(|| format!("cannot copy {}", source.display()))?;
        }
    }
    Ok(())
}

/// All at or below `top`, apart from the names in `left_out`.
fn folders_and_files(top: &Path, left_out: &[&str]) -> (Vec<DirEntry>, Vec<DirEntry>) {
    let entries = WalkDir::new(top)
        .into_iter()
        .filter_entry(|entry| !ecosystem::is_named(entry.path(), left_out));
    // `top` itself may be a link to a folder.
    entries
        .flatten()
        .partition(|entry| entry.file_type().is_dir() || (entry.depth() == 0 && top.is_dir()))
}

fn size_of_files(files: &[DirEntry]) -> u64 {
    let found = files.iter().flat_map(|file| file.metadata());
    found.map(|metadata| metadata.len()).sum()
}

/// Copies one file or link. Paths in it that lead into the project at `from` come to lead into
/// `to`.
pub fn copy_file(source: &Path, target: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    if metadata.is_symlink() {
        let link = source.read_link()?;
        return match link.strip_prefix(from) {
            Ok(inner) => symlink(to.join(inner), target),
            Err(_) => symlink(&link, target),
        };
    }
    if !metadata.is_file() {
        return Ok(());
    }
    fs::copy(source, target)?;

    let is_script = source
        .parent()
        .is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"));
    let holds_paths =
        is_script || ecosystem::is_named(source, ecosystem::every(|one| one.path_holders));
    if holds_paths
        && metadata.len() <= SCRIPT_BYTES_MAX
        && let Ok(text) = fs::read_to_string(source)
        && let Some(text) = relocate(&text, from, to)
    {
        fs::remove_file(target)?;
        fs::write(target, text)?;
        return fs::set_permissions(target, metadata.permissions());
    }
    // Build tools compare these dates.
    File::open(target)?.set_modified(metadata.modified()?)
}

/// `text` with the folder `from` replaced by `to`, if it names it.
pub fn relocate(text: &str, from: &Path, to: &Path) -> Option<String> {
    let from = std::str::from_utf8(from.as_os_str().as_bytes()).ok()?;
    let continues_name =
        |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || "-_.".contains(c));
    let mut result = String::new();
    let mut done = 0;
    for (at, _) in text.match_indices(from) {
        let end = at + from.len();
        if continues_name(&text[end..]) {
            continue;
        }
        result.push_str(&text[done..at]);
        result.push_str(to.to_str()?);
        done = end;
    }
    if done == 0 {
        return None;
    }
    Some(result + &text[done..])
}

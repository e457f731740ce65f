//! Gives a copy of a project the ignored files that it needs to build: dependencies, warm build
//! output, and whatever `.worktreeinclude` names.

use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::gitignore::GitignoreBuilder;
use walkdir::WalkDir;

use super::disk::in_parallel;
use crate::ecosystem::{self, BuildFolder};
use crate::text::read_text;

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
    let include = builder
        .build()
        .unwrap_or_else(|_| ignore::gitignore::Gitignore::empty());
    let included =
        |path: &Path| include.matched_path_or_any_parents(path, root.join(path).is_dir());
    let mut wanted = Vec::new();
    for path in ignored {
        if included(path).is_ignore() || is_dependency(root, path) && !included(path).is_whitelist()
        {
            wanted.push(path.clone());
        } else if patterns.lines().any(|line| {
            Path::new(line.trim().trim_start_matches('/')).starts_with(path) || line.contains("**")
        }) {
            let files = WalkDir::new(root.join(path))
                .into_iter()
                .flatten()
                .filter(|entry| !entry.file_type().is_dir());
            let files =
                files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned()));
            wanted.extend(files.filter(|file| included(file).is_ignore()));
        }
    }
    wanted
}

pub fn copy<'a>(
    from: &Path,
    to: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
    notes: &mut Vec<String>,
) -> Result<()> {
    for path in paths {
        let source = from.join(path);
        let left_out = match ecosystem::build_folder(&source) {
            Some(BuildFolder::Fixed) => continue,
            Some(BuildFolder::Movable { without }) => Some(without),
            None => None,
        };
        let is_target = left_out.is_some();
        let entries = WalkDir::new(&source)
            .into_iter()
            .filter_entry(|entry| !ecosystem::is_named(entry.path(), left_out.unwrap_or_default()));
        let (folders, files): (Vec<_>, Vec<_>) = entries
            .flatten()
            .partition(|entry| entry.file_type().is_dir() || entry.depth() == 0 && source.is_dir());
        if is_target
            && files
                .iter()
                .flat_map(|file| file.metadata())
                .map(|m| m.len())
                .sum::<u64>()
                > BUILD_OUTPUT_BYTES_MAX
        {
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
        let copied = in_parallel(&files, |file| {
            match copy_file(file.path(), &moved(file.path()), from, to) {
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists
                    ) =>
                {
                    Ok(())
                }
                other => other,
            }
        });
        copied
            .into_iter()
            .collect::<io::Result<()>>()
            .with_context(|| format!("cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// Paths into the project at `from` come to lead into `to`.
pub fn copy_file(source: &Path, target: &Path, from: &Path, to: &Path) -> io::Result<()> {
    let metadata = source.symlink_metadata()?;
    if metadata.is_symlink() {
        let link = source.read_link()?;
        return symlink(
            link.strip_prefix(from)
                .map_or(link.clone(), |inner| to.join(inner)),
            target,
        );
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
        && let Some(text) = fs::read_to_string(source)
            .ok()
            .and_then(|text| relocate(&text, from, to))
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
    for (at, _) in text
        .match_indices(from)
        .filter(|(at, _)| !continues_name(&text[at + from.len()..]))
    {
        result.push_str(&text[done..at]);
        result.push_str(to.to_str()?);
        done = at + from.len();
    }
    (done > 0).then(|| result + &text[done..])
}

//! Gives a copy of a project the ignored paths that the user's environment points to, such as the
//! tools that direnv has installed, and the skills. Secret files stay behind.

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind::{AlreadyExists, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::disk::{file_metadata, in_parallel};
use super::secret_files::is_secret_file;
use super::seed;
use super::transplant::obstacle_above;
use super::user_paths::UserPaths;
use crate::ecosystem;
use crate::policy::CREDENTIAL_PATHS;

/// More than this is data, and no environment.
const BYTES_MAX: u64 = 8 << 30;

/// The topmost paths to copy, relative to `root`, apart from those that are `carried` anyway.
pub fn wanted(
    root: &Path,
    user: &UserPaths,
    ignored: &BTreeSet<PathBuf>,
    carried: &[PathBuf],
) -> Vec<PathBuf> {
    let mut found = BTreeSet::new();
    for path in user.pointed_at.iter().chain(&user.skill_folders) {
        if let Some(top) = path.ancestors().find(|above| ignored.contains(*above))
            && is_folder_or_program(&root.join(path))
            // These have rules of their own, by which some stay behind.
            && !seed::is_dependency(root, top)
            && ecosystem::build_folder(&root.join(top)).is_none()
        {
            found.insert(whole_installation(root, top, path).to_owned());
        }
    }
    for top in ignored {
        if user
            .skill_folders
            .iter()
            .any(|folder| top.starts_with(folder))
        {
            found.insert(top.clone());
        }
    }
    for path in found.clone() {
        // A folder may ignore itself, and its copy must not enter a checkpoint.
        for above in path.ancestors().skip(1) {
            let rules = above.join(".gitignore");
            let is_ignored = rules.ancestors().any(|top| ignored.contains(top));
            if is_ignored && file_metadata(&root.join(&rules)).is_some() {
                found.insert(rules);
            }
        }
    }
    let mut wanted: Vec<PathBuf> = Vec::new();
    for path in found {
        let is_covered = carried
            .iter()
            .chain(&wanted)
            .any(|above| path.starts_with(above));
        if !is_covered && !path.starts_with(".git") {
            wanted.push(path);
        }
    }
    wanted
}

/// Any other file that a variable names is most often settings with a password.
fn is_folder_or_program(path: &Path) -> bool {
    let is_in_bin = path.parent().is_some_and(|folder| folder.ends_with("bin"));
    path.is_dir() || (is_in_bin && path.exists())
}

/// A program needs what was installed with it. The result lies at or below the ignored `top`.
fn whole_installation<'a>(root: &Path, top: &Path, path: &'a Path) -> &'a Path {
    let mut whole = path;
    for above in path.ancestors().take_while(|above| above.starts_with(top)) {
        let absolute = root.join(above);
        let is_prefix = path.starts_with(above.join("bin"));
        // A link is copied as a link, so nothing is reached through it.
        if is_prefix || absolute.is_symlink() || ecosystem::is_installed(&absolute) {
            whole = above;
        }
    }
    whole
}

/// Whether this file of the project at `root` stays out of its copies.
pub fn stays_behind(root: &Path, path: &Path) -> bool {
    is_secret_file(root, path) || CREDENTIAL_PATHS.iter().any(|known| path.ends_with(known))
}

/// Copies `path` from the project at `from` to its copy at `to`.
pub fn copy(from: &Path, to: &Path, path: &Path, notes: &mut Vec<String>) -> Result<()> {
    if obstacle_above(from, path).is_some() || obstacle_above(to, path).is_some() {
        return Ok(());
    }
    let mut folders = Vec::new();
    let mut files = Vec::new();
    let mut bytes = 0;
    let entries = WalkDir::new(from.join(path))
        .follow_root_links(false)
        .into_iter();
    for entry in entries
        .filter_entry(|entry| !stays_behind(from, entry.path()))
        .flatten()
    {
        let inner = entry.path().strip_prefix(from)?.to_owned();
        if entry.file_type().is_dir() {
            folders.push(inner);
            continue;
        }
        files.push(inner);
        if let Ok(found) = entry.metadata() {
            bytes += found.len();
        }
        if bytes > BYTES_MAX {
            let gigabytes = BYTES_MAX >> 30;
            notes.push(format!(
                "{} is over {gigabytes} GB, so the run has no copy of it.",
                path.display()
            ));
            return Ok(());
        }
    }
    if folders.is_empty() && files.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(to.join(path).parent().unwrap_or(to))?;
    for folder in &folders {
        fs::create_dir_all(to.join(folder))?;
    }
    let results = in_parallel(&files, |file| {
        let target = to.join(file);
        if target.symlink_metadata().is_ok() {
            return Ok(());
        }
        seed::copy_file(&from.join(file), &target, from, to)
    });
    for result in results {
        if let Err(error) = &result
            && matches!(error.kind(), NotFound | AlreadyExists | PermissionDenied)
        {
            continue;
        }
        result.with_context(|| format!("cannot copy {}", path.display()))?;
    }
    Ok(())
}

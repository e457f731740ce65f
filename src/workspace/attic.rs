//! The attic keeps what is left of a worktree after apply or discard: all that neither a checkpoint
//! nor the checkout could bring back. Its files return with `undo`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::Site;
use super::disk::{file_metadata, in_parallel, remove_tree};
use crate::ecosystem;

fn attic(site: &Site) -> PathBuf {
    site.store.join("attic")
}

/// Moves the worktree to the attic, whose path is returned. `is_held` tells whether a checkpoint
/// has a file as it is.
pub fn move_worktree(site: &Site, is_held: &dyn Fn(&Path) -> bool) -> Result<PathBuf> {
    let attic = attic(site);
    let place = &site.place;
    remove_tree(&attic)?;
    fs::rename(&place.workdir, &attic)
        .with_context(|| format!("cannot move {} away", place.workdir.display()))?;
    thin_out(&attic, &place.origin, is_held);
    Ok(attic)
}

/// Removes what can be had again. A failure only costs space.
fn thin_out(attic: &Path, checkout: &Path, is_held: &dyn Fn(&Path) -> bool) {
    let mut files = Vec::new();
    let mut folders = Vec::new();
    let mut entries = WalkDir::new(attic).min_depth(1).into_iter();
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        let Ok(path) = entry.path().strip_prefix(attic) else {
            continue;
        };
        if !entry.file_type().is_dir() {
            if is_held(path)
                || ecosystem::is_cache(path)
                || is_same_file(entry.path(), &checkout.join(path))
            {
                files.push(entry.into_path());
            }
        } else if entry.file_name() == ".git" {
            entries.skip_current_dir();
        } else if ecosystem::is_cache(path) || ecosystem::is_rebuilt(entry.path()) {
            entries.skip_current_dir();
            _ = remove_tree(entry.path());
        } else {
            folders.push(entry.into_path());
        }
    }
    in_parallel(&files, |file| fs::remove_file(file).is_ok());
    // Inner folders come first, and only the empty ones go.
    for folder in folders.iter().rev() {
        _ = fs::remove_dir(folder);
    }
}

/// Whether both are plain files with the same content.
fn is_same_file(one: &Path, other: &Path) -> bool {
    let size = |path: &Path| file_metadata(path).map(|file| file.len());
    let Some(own_size) = size(one) else {
        return false;
    };
    size(other) == Some(own_size) && digest(one).is_some_and(|own| Some(own) == digest(other))
}

fn digest(path: &Path) -> Option<blake3::Hash> {
    let file = fs::File::open(path).ok()?;
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(file).ok()?;
    Some(hasher.finalize())
}

/// Moves the attic's content into a worktree that has been made again.
pub fn bring_back(site: &Site) -> Result<()> {
    let attic = attic(site);
    if attic.is_dir() {
        move_into(&attic, &site.place.workdir)
            .context("cannot bring back the worktree's other files")?;
    }
    Ok(())
}

/// Folders that both sides have are merged, except for `.git`. Anything else is replaced.
fn move_into(from: &Path, to: &Path) -> std::io::Result<()> {
    for entry in from.read_dir()? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        match target.symlink_metadata() {
            Ok(found)
                if found.is_dir() && entry.file_type()?.is_dir() && entry.file_name() != ".git" =>
            {
                move_into(&entry.path(), &target)?;
                continue;
            }
            Ok(found) if found.is_dir() => remove_tree(&target)?,
            Ok(_) => fs::remove_file(&target)?,
            Err(_) => {}
        }
        fs::rename(entry.path(), target)?;
    }
    fs::remove_dir(from)
}

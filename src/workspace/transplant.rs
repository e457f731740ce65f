//! Takes a folder from one tree to another: all of it or nothing, and safe to repeat after a crash.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::disk::{STAGED_ENDING, remove_tree};
use super::objects::{Blob, Change, EXECUTABLE, Objects, SYMLINK, path_of};
use super::scanner::{content_of, mode_of};
use crate::domain::{TreeId, first_few};

/// Files that were changed on both sides.
#[derive(Debug)]
pub struct Conflict(pub Vec<PathBuf>);

impl std::fmt::Display for Conflict {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self.0.iter().map(|path| path.to_string_lossy()).collect();
        write!(out, "conflicting changes in {}", first_few(&names, 20))
    }
}

impl std::error::Error for Conflict {}

/// A file that is neither as `from` nor as `to` has it is a [`Conflict`], and nothing changes.
#[expect(clippy::disallowed_methods)]
pub fn transplant(
    objects: &Objects,
    root: &Path,
    from: &TreeId,
    to: &TreeId,
    durable: bool,
) -> Result<()> {
    let changes = outstanding(objects, root, objects.changes(from, to)?)?;
    let staging = root.join(STAGED_ENDING);
    remove_tree(&staging)?;
    if changes.is_empty() {
        return Ok(());
    }
    fs::create_dir_all(&staging)?;
    // Whatever needs disk space comes before the first file changes.
    let staged = changes.iter().enumerate().try_for_each(|(index, change)| {
        let Some(blob) = change.new else {
            return Ok(());
        };
        stage(
            objects,
            blob,
            &root.join(&change.path),
            &staging.join(index.to_string()),
            durable,
        )
        .with_context(|| format!("cannot write {}", change.path.display()))
    });
    let moved = staged.and_then(|()| swap(root, &staging, &changes));
    remove_tree(&staging)?;
    moved
}

/// The changes that have yet to be made.
fn outstanding(objects: &Objects, root: &Path, changes: Vec<Change>) -> Result<Vec<Change>> {
    let leaving: std::collections::HashSet<PathBuf> = changes
        .iter()
        .filter(|c| c.new.is_none())
        .map(|c| c.path.clone())
        .collect();
    let (mut outstanding, mut conflicts) = (Vec::new(), Vec::new());
    for change in changes {
        // An imported tree can name any path.
        let plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
        ensure!(
            change.path.components().all(plain),
            "refusing the path {}",
            change.path.display()
        );
        let path = root.join(&change.path);
        let not_a_folder = |above: &&Path| {
            root.join(above)
                .symlink_metadata()
                .is_ok_and(|m| !m.is_dir())
        };
        let obstacle = change.path.ancestors().skip(1).filter(not_a_folder).last();
        let metadata = path.symlink_metadata().ok().filter(|_| obstacle.is_none());
        let found = match metadata.as_ref().and_then(mode_of) {
            Some(mode) => Some(Blob {
                id: objects.hash(&content_of(&path, mode)?)?,
                mode,
            }),
            None => None,
        };
        if found == change.new {
            continue;
        }
        let stays = |entry: &walkdir::DirEntry| {
            let inner = entry.path().strip_prefix(root).unwrap_or(entry.path());
            !entry.file_type().is_dir()
                && !leaving.contains(inner)
                && !inner.ancestors().any(super::walk::is_cache)
        };
        let folder_in_the_way = metadata.is_some_and(|m| m.is_dir())
            && walkdir::WalkDir::new(&path)
                .into_iter()
                .flatten()
                .any(|entry| stays(&entry));
        if found != change.old
            || folder_in_the_way
            || obstacle.is_some_and(|above| !leaving.contains(above))
        {
            conflicts.push(change.path);
        } else {
            outstanding.push(change);
        }
    }
    if conflicts.is_empty() {
        Ok(outstanding)
    } else {
        Err(Conflict(conflicts).into())
    }
}

fn stage(objects: &Objects, blob: Blob, target: &Path, staged: &Path, durable: bool) -> Result<()> {
    let content = objects.read(blob)?;
    if blob.mode == SYMLINK {
        return Ok(symlink(path_of(&content), staged)?);
    }
    let mut file = File::create_new(staged)?;
    // Git knows only the executable bit; the file keeps its other permissions.
    let existing = target.symlink_metadata().ok().filter(fs::Metadata::is_file);
    let mode = existing
        .map_or_else(|| file.metadata(), Ok)?
        .permissions()
        .mode()
        & 0o666;
    let executable = if blob.mode == EXECUTABLE {
        (mode & 0o444) >> 2
    } else {
        0
    };
    file.set_permissions(fs::Permissions::from_mode(mode | executable))?;
    file.write_all(&content)?;
    if durable {
        file.sync_data()?;
    }
    Ok(())
}

fn swap(root: &Path, staging: &Path, changes: &[Change]) -> Result<()> {
    for change in changes.iter().filter(|change| change.new.is_none()) {
        fs::remove_file(root.join(&change.path))?;
        let folders = change
            .path
            .ancestors()
            .skip(1)
            .filter(|folder| !folder.as_os_str().is_empty());
        _ = folders
            .map(|folder| fs::remove_dir(root.join(folder)))
            .find(Result::is_err);
    }
    for (index, change) in changes
        .iter()
        .enumerate()
        .filter(|(_, change)| change.new.is_some())
    {
        let path = root.join(&change.path);
        if path
            .symlink_metadata()
            .is_ok_and(|metadata| metadata.is_dir())
        {
            remove_tree(&path)?;
        }
        fs::create_dir_all(path.parent().unwrap_or(root))?;
        fs::rename(staging.join(index.to_string()), &path)
            .with_context(|| format!("cannot replace {}", path.display()))?;
    }
    Ok(())
}

//! Takes a folder from one tree to another. It is safe to repeat after a crash.
//!
//! The new files are first written to a staging folder, and only then renamed into place.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Objects;
use super::blob::mode_of;
use super::disk::{STAGED_ENDING, file_metadata, permissions_of, remove_tree};
use super::git::path_of;
use super::stat::Stat;
use crate::domain::*;
use crate::ecosystem;

/// Whether the moved files have to survive a power cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    /// For a copy that can be made again.
    Scratch,
}

/// Where a file's new content comes from.
#[derive(Clone, Copy, PartialEq)]
enum ContentSource {
    Tree,
    /// A kept copy, whose version has the file's whole mode.
    Kept,
}

/// A change to one file that has yet to be made.
struct FileStep {
    change: Change,
    source: ContentSource,
    /// As the file was when its content was compared.
    stat: Option<Stat>,
}

/// Makes the move `files` in the folder `root`. An error before the first file has changed is
/// [`Untouched`].
pub fn transplant(
    objects: &Objects,
    root: &Path,
    files: &FileMove,
    durability: Durability,
) -> Result<()> {
    let staging = root.join(format!(".{}{STAGED_ENDING}", objects.label()));
    let steps = prepare(objects, root, &staging, files, durability);
    let moved = match steps {
        Ok(steps) => {
            swap(root, &staging, &steps, durability).and_then(|()| set_bits(root, &files.bits))
        }
        Err(error) => Err(Untouched(error).into()),
    };
    remove_tree(&staging)?;
    moved
}

/// Writes the new files to `staging`, each named by the index of its step. Whatever can fail for
/// want of space or because of a conflict fails here.
fn prepare(
    objects: &Objects,
    root: &Path,
    staging: &Path,
    files: &FileMove,
    durability: Durability,
) -> Result<Vec<FileStep>> {
    let held = objects.changes(&files.from, &files.to)?;
    let held = held.into_iter().map(|change| (change, ContentSource::Tree));
    let kept = files
        .unheld
        .iter()
        .map(|change| (change.clone(), ContentSource::Kept));
    let steps = outstanding(objects, root, held.chain(kept).collect())?;
    remove_tree(staging)?;
    if steps.is_empty() {
        return Ok(steps);
    }
    fs::create_dir_all(staging)?;
    // Should we die, the folder must not show up in the user's next commit.
    fs::write(staging.join(".gitignore"), "*\n")?;
    let bits: HashMap<&PathBuf, Option<Bits>> = files
        .bits
        .iter()
        .map(|bits| (&bits.path, bits.to))
        .collect();
    for (index, step) in steps.iter().enumerate() {
        let path = &step.change.path;
        let Some(version) = &step.change.new else {
            continue;
        };
        let staged = staging.join(index.to_string());
        let wanted = match (step.source, bits.get(path)) {
            (ContentSource::Kept, _) => Some(version.mode & 0o7777),
            (ContentSource::Tree, Some(Some(Bits::File(bits)))) => Some(*bits),
            (ContentSource::Tree, _) => None,
        };
        let file = stage(objects, step, version, &staged)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let Some(file) = file else { continue };
        set_owner_and_permissions(&file, &root.join(path), wanted, version.mode)?;
        if durability == Durability::Synced {
            file.sync_data()?;
        }
    }
    Ok(steps)
}

/// Gives a staged file the owner of the file that it `replaces`. Unless others are `wanted`, it
/// gets the permissions of that file too.
fn set_owner_and_permissions(
    file: &File,
    replaces: &Path,
    wanted: Option<u32>,
    git_mode: u32,
) -> Result<()> {
    let present = match file_metadata(replaces) {
        Some(existing) => {
            // Only root may give a file away.
            _ = fchown(file, Some(existing.uid()), Some(existing.gid()));
            permissions_of(&existing)
        }
        None => permissions_of(&file.metadata()?),
    };
    let permissions = wanted.unwrap_or(with_git_mode(present, git_mode));
    file.set_permissions(fs::Permissions::from_mode(permissions))?;
    Ok(())
}

/// Git knows only the executable bit; the file keeps its other permissions.
fn with_git_mode(bits: u32, mode: u32) -> u32 {
    let is_executable = bits & 0o100 != 0;
    if is_executable == (mode == EXECUTABLE) {
        bits
    } else if is_executable {
        bits & !0o111
    } else {
        Modes::with_execute(bits)
    }
}

/// The changes that have yet to be made. A file that is as neither side has it is a conflict.
fn outstanding(
    objects: &Objects,
    root: &Path,
    changes: Vec<(Change, ContentSource)>,
) -> Result<Vec<FileStep>> {
    let leaving = changes.iter().filter(|(change, _)| change.new.is_none());
    let leaving: HashSet<PathBuf> = leaving.map(|(change, _)| change.path.clone()).collect();
    let mut steps = Vec::new();
    let mut conflicts = Vec::new();
    for (change, source) in changes {
        ensure!(
            may_write(&change.path, source),
            "refusing the path {}",
            change.path.display()
        );
        let path = root.join(&change.path);
        let obstacle = obstacle_above(root, &change.path);
        let metadata = if obstacle.is_none() {
            path.symlink_metadata().ok()
        } else {
            None
        };
        let mut found = None;
        if let Some(metadata) = &metadata
            && let Some(mode) = mode_of(metadata)
        {
            found = objects.identify(&path)?;
            if let (Some(found), ContentSource::Tree) = (&mut found, source) {
                found.mode = mode;
            }
        }
        if found == change.new {
            continue;
        }
        let is_blocked = match (&metadata, obstacle) {
            (_, Some(above)) => !leaving.contains(above),
            (Some(metadata), _) if metadata.is_dir() => holds_others(root, &path, &leaving),
            (Some(_), _) => found.is_none(),
            (None, None) => false,
        };
        if found != change.old || is_blocked {
            conflicts.push(change.path);
        } else {
            let stat = match &metadata {
                Some(metadata) if !metadata.is_dir() => Some(Stat::of(metadata)),
                _ => None,
            };
            steps.push(FileStep {
                change,
                source,
                stat,
            });
        }
    }
    ensure!(
        conflicts.is_empty(),
        "conflicting changes in {}",
        first_paths(&conflicts, 20)
    );
    Ok(steps)
}

/// An imported tree can name any path, but ours stay below the root and out of git's folders. Only
/// the kept files of a nested repository may be git's.
fn may_write(path: &Path, source: ContentSource) -> bool {
    for (depth, part) in path.components().enumerate() {
        let Component::Normal(name) = part else {
            return false;
        };
        let may_be_git = source == ContentSource::Kept && depth > 0;
        if name.eq_ignore_ascii_case(".git") && !may_be_git {
            return false;
        }
    }
    true
}

/// The topmost file or link that stands where the path needs a folder.
pub(super) fn obstacle_above<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_no_folder = |above: &&Path| {
        let found = root.join(above).symlink_metadata();
        !above.as_os_str().is_empty() && found.is_ok_and(|found| !found.is_dir())
    };
    path.ancestors().skip(1).filter(is_no_folder).last()
}

/// Whether the folder has files that are neither `leaving` nor caches.
fn holds_others(root: &Path, folder: &Path, leaving: &HashSet<PathBuf>) -> bool {
    walkdir::WalkDir::new(folder).into_iter().any(|entry| {
        let Ok(entry) = entry else { return true };
        let inner = entry.path().strip_prefix(root).unwrap_or(entry.path());
        !entry.file_type().is_dir()
            && !leaving.contains(inner)
            && !inner.ancestors().any(ecosystem::is_cache)
    })
}

/// Writes the new content to `staged`, and returns the open file. `None` for a link.
fn stage(
    objects: &Objects,
    step: &FileStep,
    version: &Version,
    staged: &Path,
) -> Result<Option<File>> {
    let copy = objects.copy_path(version);
    if version.mode == SYMLINK {
        let target = if step.source == ContentSource::Kept {
            fs::read(copy)?
        } else {
            objects.content(version)?
        };
        symlink(path_of(&target), staged)?;
        return Ok(None);
    }
    let mut file = File::create_new(staged)?;
    match step.source {
        ContentSource::Tree => file.write_all(&objects.content(version)?)?,
        ContentSource::Kept => _ = std::io::copy(&mut File::open(copy)?, &mut file)?,
    }
    Ok(Some(file))
}

/// Removes the old files, and renames the staged ones into place.
fn swap(root: &Path, staging: &Path, steps: &[FileStep], durability: Durability) -> Result<()> {
    let mut order: Vec<(usize, &FileStep)> = steps.iter().enumerate().collect();
    // Deletions come first, as they may make room for a folder.
    order.sort_by_key(|(_, step)| step.change.new.is_some());
    for (index, step) in order {
        let name = step.change.path.display();
        let path = root.join(&step.change.path);
        let now = path.symlink_metadata().ok();
        let is_folder = now.as_ref().is_some_and(fs::Metadata::is_dir);
        let stat_now = now.as_ref().map(|now| Stat::of(now).of_content());
        if !is_folder && stat_now != step.stat.map(Stat::of_content) {
            bail!("{name} was edited just now");
        }
        if step.change.new.is_none() {
            fs::remove_file(&path).with_context(|| format!("cannot remove {name}"))?;
        } else {
            if is_folder {
                remove_tree(&path)?;
            }
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::rename(staging.join(index.to_string()), &path)
                .with_context(|| format!("cannot replace {name}"))?;
        }
        ecosystem::forget_compiled(&path);
    }
    remove_emptied_folders(root, steps);
    if durability == Durability::Synced {
        sync_folders(root, steps);
    }
    Ok(())
}

fn remove_emptied_folders(root: &Path, steps: &[FileStep]) {
    for step in steps.iter().filter(|step| step.change.new.is_none()) {
        for folder in step.change.path.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || fs::remove_dir(root.join(folder)).is_err() {
                break;
            }
        }
    }
}

fn sync_folders(root: &Path, steps: &[FileStep]) {
    let folders: BTreeSet<&Path> = steps
        .iter()
        .flat_map(|step| step.change.path.ancestors().skip(1))
        .collect();
    for folder in folders {
        _ = File::open(root.join(folder)).and_then(|folder| folder.sync_all());
    }
}

/// Makes and removes empty folders, and sets modes. Inner paths come first.
pub(super) fn set_bits(root: &Path, moves: &[BitsMove]) -> Result<()> {
    let mut moves: Vec<&BitsMove> = moves.iter().collect();
    moves.sort_by(|a, b| b.path.cmp(&a.path));
    for BitsMove {
        path: inner,
        from,
        to,
    } in moves
    {
        let is_plain = inner
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
            && !inner.starts_with(".git");
        if !is_plain || inner.as_os_str().is_empty() || obstacle_above(root, inner).is_some() {
            continue;
        }
        let path = root.join(inner);
        match (from, to) {
            (_, Some(Bits::EmptyFolder(_))) => _ = fs::create_dir_all(&path),
            // This fails unless it is empty.
            (Some(Bits::EmptyFolder(_) | Bits::Folder(_)), None | Some(Bits::Folder(_))) => {
                _ = fs::remove_dir(&path);
            }
            _ => {}
        }
        let Some(to) = to else { continue };
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        let fits = if matches!(to, Bits::File(_)) {
            found.is_file()
        } else {
            found.is_dir()
        };
        if fits && permissions_of(&found) != to.permissions() {
            fs::set_permissions(&path, fs::Permissions::from_mode(to.permissions()))
                .with_context(|| format!("cannot set the mode of {}", inner.display()))?;
        }
    }
    Ok(())
}

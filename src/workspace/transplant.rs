//! Takes a folder from one tree to another. It is safe to repeat after a crash.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::disk::{STAGED_ENDING, remove_tree};
use super::objects::{Objects, path_of};
use super::scanner::{Stat, mode_of};
use crate::domain::*;
use crate::ecosystem;

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    /// For a copy that can be made again.
    Scratch,
}

#[derive(Clone, Copy, PartialEq)]
enum Source {
    Tree,
    /// A kept copy, whose version has the file's whole mode.
    Kept,
}

struct Step {
    change: Change,
    source: Source,
    /// As the file was when its content was compared.
    stat: Option<Stat>,
}

/// An error before the first file has changed is [`Untouched`].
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

/// Whatever can fail for want of space or because of a conflict.
fn prepare(
    objects: &Objects,
    root: &Path,
    staging: &Path,
    files: &FileMove,
    durability: Durability,
) -> Result<Vec<Step>> {
    let held = objects.changes(&files.from, &files.to)?;
    let held = held.into_iter().map(|change| (change, Source::Tree));
    let kept = files
        .unheld
        .iter()
        .map(|change| (change.clone(), Source::Kept));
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
            (Source::Kept, _) => Some(version.mode & 0o7777),
            (Source::Tree, Some(Some(Bits::File(bits)))) => Some(*bits),
            (Source::Tree, _) => None,
        };
        let file = stage(objects, step, version, &staged)
            .with_context(|| format!("cannot write {}", path.display()))?;
        let Some(file) = file else { continue };
        let existing = root
            .join(path)
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_file);
        if let Some(existing) = &existing {
            // Only root may give a file away.
            use std::os::unix::fs::MetadataExt;
            _ = std::os::unix::fs::fchown(&file, Some(existing.uid()), Some(existing.gid()));
        }
        let now = existing
            .map_or_else(|| file.metadata(), Ok)?
            .permissions()
            .mode()
            & 0o7777;
        file.set_permissions(fs::Permissions::from_mode(
            wanted.unwrap_or(with_git_mode(now, version.mode)),
        ))?;
        if durability == Durability::Synced {
            file.sync_data()?;
        }
    }
    Ok(steps)
}

/// Git knows only the executable bit; the file keeps its other permissions.
fn with_git_mode(bits: u32, mode: u32) -> u32 {
    match (bits & 0o100 != 0, mode == EXECUTABLE) {
        (false, true) => Modes::with_execute(bits),
        (true, false) => bits & !0o111,
        _ => bits,
    }
}

/// The changes that have yet to be made. A file that is as neither side has it is a conflict.
fn outstanding(
    objects: &Objects,
    root: &Path,
    changes: Vec<(Change, Source)>,
) -> Result<Vec<Step>> {
    let leaving = changes.iter().filter(|(change, _)| change.new.is_none());
    let leaving: HashSet<PathBuf> = leaving.map(|(change, _)| change.path.clone()).collect();
    let mut steps = Vec::new();
    let mut conflicts = Vec::new();
    for (change, source) in changes {
        // An imported tree can name any path. Only a nested repository's own files may be git's.
        let is_plain = |(depth, part): (usize, Component)| match part {
            Component::Normal(name) => {
                !name.eq_ignore_ascii_case(".git") || source == Source::Kept && depth > 0
            }
            _ => false,
        };
        ensure!(
            change.path.components().enumerate().all(is_plain),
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
            if let (Some(found), Source::Tree) = (&mut found, source) {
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
            let stat = metadata
                .filter(|found| !found.is_dir())
                .as_ref()
                .map(Stat::of);
            steps.push(Step {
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

/// The topmost file or link that stands where the path needs a folder.
pub(super) fn obstacle_above<'a>(root: &Path, path: &'a Path) -> Option<&'a Path> {
    let is_no_folder = |above: &&Path| {
        let found = root.join(above).symlink_metadata();
        !above.as_os_str().is_empty() && found.is_ok_and(|found| !found.is_dir())
    };
    path.ancestors().skip(1).filter(is_no_folder).last()
}

fn holds_others(root: &Path, folder: &Path, leaving: &HashSet<PathBuf>) -> bool {
    walkdir::WalkDir::new(folder).into_iter().any(|entry| {
        let Ok(entry) = entry else { return true };
        let inner = entry.path().strip_prefix(root).unwrap_or(entry.path());
        !entry.file_type().is_dir()
            && !leaving.contains(inner)
            && !inner.ancestors().any(ecosystem::is_cache)
    })
}

/// `None` for a link.
fn stage(objects: &Objects, step: &Step, version: &Version, staged: &Path) -> Result<Option<File>> {
    let copy = objects.copy_path(version);
    if version.mode == SYMLINK {
        let target = if step.source == Source::Kept {
            fs::read(copy)?
        } else {
            objects.content(version)?
        };
        symlink(path_of(&target), staged)?;
        return Ok(None);
    }
    let mut file = File::create_new(staged)?;
    match step.source {
        Source::Tree => file.write_all(&objects.content(version)?)?,
        Source::Kept => _ = std::io::copy(&mut File::open(copy)?, &mut file)?,
    }
    Ok(Some(file))
}

fn swap(root: &Path, staging: &Path, steps: &[Step], durability: Durability) -> Result<()> {
    let mut order: Vec<(usize, &Step)> = steps.iter().enumerate().collect();
    // Deletions come first, as they may make room for a folder.
    order.sort_by_key(|(_, step)| step.change.new.is_some());
    for (index, step) in order {
        let name = step.change.path.display();
        let path = root.join(&step.change.path);
        let now = path.symlink_metadata().ok();
        let is_folder = now.as_ref().is_some_and(fs::Metadata::is_dir);
        if !is_folder
            && step.stat.map(Stat::of_content) != now.as_ref().map(Stat::of).map(Stat::of_content)
        {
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
    for step in steps.iter().filter(|step| step.change.new.is_none()) {
        for folder in step.change.path.ancestors().skip(1) {
            if folder.as_os_str().is_empty() || fs::remove_dir(root.join(folder)).is_err() {
                break;
            }
        }
    }
    if durability == Durability::Synced {
        let folders: BTreeSet<&Path> = steps
            .iter()
            .flat_map(|step| step.change.path.ancestors().skip(1))
            .collect();
        for folder in folders {
            _ = File::open(root.join(folder)).and_then(|folder| folder.sync_all());
        }
    }
    Ok(())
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
        let (Some(to), Ok(found)) = (to, path.symlink_metadata()) else {
            continue;
        };
        let fits = if matches!(to, Bits::File(_)) {
            found.is_file()
        } else {
            found.is_dir()
        };
        if fits && found.permissions().mode() & 0o7777 != to.permissions() {
            fs::set_permissions(&path, fs::Permissions::from_mode(to.permissions()))
                .with_context(|| format!("cannot set the mode of {}", inner.display()))?;
        }
    }
    Ok(())
}

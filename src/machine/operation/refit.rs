//! A `FileMove` takes files from one git tree to another. By the time that one is resumed after a
//! crash, or reversed by `undo`, the user may have edited those files. This file *refits* the move:
//! it merges it into the files as they are now. *Unheld* files are those that the run's saved trees
//! (*checkpoints*) leave out, such as ignored ones.

use std::path::PathBuf;

use anyhow::Result;

use super::CheckoutAccess;
use crate::domain::*;

/// A move, made to fit the files as they are now.
pub(super) struct Refitted {
    pub files: FileMove,
    /// Edited since in the same places, and so left as they are.
    pub conflicts: Vec<PathBuf>,
    pub notes: Vec<Event>,
}

/// Merges the wanted move into the files. Any part of it may have been made already, and any file
/// may have been edited since.
pub(super) fn refit(disk: &dyn CheckoutAccess, side: Side, wanted: &FileMove) -> Result<Refitted> {
    let trees = disk.trees();
    let changes = trees.changes(&wanted.from, &wanted.to)?;
    let mut found = Vec::new();
    for change in &changes {
        found.push((change.path.clone(), disk.read(side, &change.path)?));
    }
    let isolated = isolate(trees, &changes)?;
    let now = trees.update(&trees.empty()?, &found)?;
    let merged = trees.merge(&isolated.from, &now, &isolated.to)?;
    let mut files = FileMove::between(&now, &merged.tree);
    for bits in &wanted.bits {
        let actual = disk.bits(side, &bits.path);
        // Permissions that someone has changed since stay as they are.
        let was_changed = match (actual, bits.from) {
            (Some(actual), Some(expected)) => actual.permissions() != expected.permissions(),
            _ => false,
        };
        if !was_changed && !merged.conflicts.contains(&bits.path) {
            files.bits.push(BitsMove {
                from: actual,
                ..bits.clone()
            });
        }
    }
    let mut notes = Vec::new();
    for change in &wanted.unheld {
        fit_unheld(disk, change, &mut files, &mut notes)?;
    }
    Ok(Refitted {
        files,
        conflicts: merged.conflicts,
        notes,
    })
}

/// Adds a file that no checkpoint holds to the move. It cannot be merged, so if it has changed
/// since, it stays as it is.
pub(super) fn fit_unheld(
    disk: &dyn CheckoutAccess,
    wanted: &Change,
    files: &mut FileMove,
    notes: &mut Vec<Event>,
) -> Result<()> {
    let now = disk.set_aside(&wanted.path)?;
    if now == wanted.new {
        return Ok(());
    }
    if now == wanted.old {
        files.unheld.push(wanted.clone());
    } else if let Some(version) = &wanted.new {
        let text = format!(
            "{} has changed since, so it stays as it is. Its earlier content is in {}.",
            wanted.path.display(),
            disk.trees().copy_path(version).display()
        );
        notes.push(Event::Noted { text });
    }
    Ok(())
}

/// A move between two trees that hold only the files of these changes. Their contents are stored
/// anew, so that the move outlives whatever they came from.
pub(super) fn isolate(trees: &dyn Trees, changes: &[Change]) -> Result<FileMove> {
    let own = |version: &Option<Version>| match version {
        Some(version) => trees
            .store(&trees.content(version)?, version.mode)
            .map(Some),
        None => Ok(None),
    };
    let mut old = Vec::new();
    let mut new = Vec::new();
    for change in changes {
        old.push((change.path.clone(), own(&change.old)?));
        new.push((change.path.clone(), own(&change.new)?));
    }
    let empty = trees.empty()?;
    Ok(FileMove::between(
        &trees.update(&empty, &old)?,
        &trees.update(&empty, &new)?,
    ))
}
